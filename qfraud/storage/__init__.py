"""Model files: JSON and arrays in one zip archive, with no pickle."""

from qfraud.storage.archive import FORMAT_VERSION, is_model_file, load, save

__all__ = ["FORMAT_VERSION", "is_model_file", "load", "save"]
