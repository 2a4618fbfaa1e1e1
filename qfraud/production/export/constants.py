"""The export's choices, which the command lists without importing a numeric library."""

DIALECT_NAMES = ("duckdb", "postgresql", "sqlite")
SCORE_COLUMN = "score"
#: The name under which an input column called `SCORE_COLUMN` appears beside the output.
RENAMED_SCORE_COLUMN = "score_input"
#: Every exported file holds this text.
PRODUCER_NAME = "qfraud export"
