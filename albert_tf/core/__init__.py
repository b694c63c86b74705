"""Errors, and writing files safely."""
