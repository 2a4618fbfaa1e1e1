"""Compilation, files, frames, logging and validation, which know nothing of fraud."""
