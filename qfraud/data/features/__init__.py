"""Calendar and history features of raw transactions."""
