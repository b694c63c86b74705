"""Rows as users have them: text tables, workbooks, Parquet, JSON, and lists in Python."""
