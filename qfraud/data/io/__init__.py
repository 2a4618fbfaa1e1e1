"""Readers and writers of table file formats."""
