"""Option groups that commands share, each a frozen dataclass."""
