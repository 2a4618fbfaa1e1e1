"""Backends that estimate kernel entries from shots."""
