"""Prediction from a model folder or from an export."""
