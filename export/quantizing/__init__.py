"""Rounds a model's weights to int8 or int4 with little loss."""
