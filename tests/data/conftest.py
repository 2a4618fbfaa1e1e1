import numpy as np
import polars as pl
import pytest


@pytest.fixture(scope="session")
def clean():
    """A small table with a column of each kind."""
    rng, row_count = np.random.default_rng(0), 200
    return pl.DataFrame(
        {
            "transaction_id": [f"{number:05d}" for number in range(row_count)],
            "timestamp": np.datetime64("2024-01-05", "us") + np.arange(row_count) * np.timedelta64(433, "m"),
            "amount": rng.lognormal(7, 1, row_count).round(2),
            "balance": rng.normal(0, 2000, row_count).round(2),
            "city": rng.choice(["Zürich", "New York", "O'Fallon, MO"], row_count),
            "verified": rng.choice(["true", "false"], row_count),
            "is_fraud": np.where(np.arange(row_count) % 10 == 3, "yes", "no"),
        }
    )


@pytest.fixture
def save_file(tmp_path):
    """Write text, bytes or a frame to a file and return its path."""

    def save(content, name="data.csv", **options):
        if isinstance(content, pl.DataFrame):
            content = content.write_csv(datetime_format="%Y-%m-%d %H:%M:%S", **options)
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return save
