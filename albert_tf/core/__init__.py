"""Errors, stopping, and writing files safely."""
