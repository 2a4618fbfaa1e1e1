"""Parsing of cell values: numbers, dates and categories."""
