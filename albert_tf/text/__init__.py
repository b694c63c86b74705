"""Vocabularies, the tokenizer and readers of raw text."""
