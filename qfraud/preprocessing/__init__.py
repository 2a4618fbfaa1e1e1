"""Transforms of encoded training rows."""
