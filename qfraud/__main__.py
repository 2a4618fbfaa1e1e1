"""`python -m qfraud`."""

from qfraud.cli import run

run()
