"""Conversion of other libraries' frames."""

from datetime import datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest

from qfraud.core.encoding import Encoder
from qfraud.data import load_dataset


@pytest.mark.parametrize("offsets", [["+05:30"], ["-08:00", "+01:00"]])
def test_timestamps_with_offsets_keep_local_time(offsets):
    times = [
        datetime.fromisoformat(f"2024-01-{day:02}T23:00{offsets[day % len(offsets)]}") for day in range(1, 29)
    ]
    frame = pd.DataFrame(
        {"timestamp": times, "amount": np.arange(28) * 7 % 11 / 2, "is_fraud": np.arange(28) % 4 == 0}
    )
    dataset = load_dataset(frame)
    assert dataset.time.tolist() == [time.timestamp() for time in times]
    assert set(dataset.local_time % 86_400) == {23 * 3600}


def test_column_name_that_is_a_pattern():
    frame = pl.DataFrame({"^x$": ["a", "b", "a"], "*": [1, 2, 3]})
    assert Encoder(frame).transform(frame).tolist() == [[0, 1], [1, 2], [0, 3]]
