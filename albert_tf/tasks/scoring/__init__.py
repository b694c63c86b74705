"""Scores, their intervals and baselines, and how answers are shown."""
