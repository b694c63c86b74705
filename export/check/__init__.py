"""Checks an export against its model, and chooses the texts for that check."""
