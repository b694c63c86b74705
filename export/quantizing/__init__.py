"""Rounding a model to int8 or int4 with little loss."""
