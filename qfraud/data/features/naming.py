"""What the names and values of feature columns tell about a table, whichever way it was built."""

import re
from collections.abc import Collection

import numpy as np
import polars as pl

from qfraud.data.columns import DEFAULT_LABEL_DELAY

_WINDOW = r"\d+(?:\.\d+)? ?[smhdw]"
_LABEL_FEATURE_PATTERN = re.compile(rf".+_fraud_(rate_{_WINDOW}|streak(_days)?)")
_MEAN_PATTERN = re.compile(rf"(?P<entity>.+?)(?P<subset>_legitimate)?_mean_(?P<window>{_WINDOW})")


def infer_label_delay(features: pl.DataFrame) -> str | None:
    """Infer the label delay with which `add_features` built a table.

    Args:
        features: The table's feature columns.

    Returns:
        The age of the most recent known fraud in whole days, or in hours if that is less than a day; the
        default delay if no fraud is known; None if no feature uses labels.
    """
    names = list(filter(_LABEL_FEATURE_PATTERN.fullmatch, features.columns))
    if not names:
        return None
    ages = [
        features[name].cast(pl.Float64)
        for name in names
        if name.endswith("_days") and features[name].dtype.is_numeric()
    ]
    days = min((np.nanmin(age.to_numpy(), initial=np.inf) for age in ages), default=np.inf)
    if not np.isfinite(days):
        return DEFAULT_LABEL_DELAY
    return f"{int(days)}d" if days >= 1 else f"{int(days * 24)}h"


def find_mean_amount_features(names: Collection[str], amount: str | None) -> dict[str, tuple[str, str]]:
    """Find the feature with an entity's usual amount, for each feature that describes the amount.

    Args:
        names: A table's feature names, in the order of `add_features`.
        amount: The amount column.

    Returns:
        For each such feature, the entity's column and the feature with its mean amount. The amount itself is
        compared with the first entity's last window.
    """
    means = [match for match in map(_MEAN_PATTERN.fullmatch, names) if match]
    result: dict[str, tuple[str, str]] = {}
    for mean in means:
        prefix, usual = mean["entity"] + (mean["subset"] or ""), (mean["entity"], mean[0])
        result |= {
            f"{prefix}_{statistic}_{mean['window']}": usual
            for statistic in ("mean", "std", "ratio", "zscore")
        }
        if mean["entity"] == means[0]["entity"] and not mean["subset"]:
            result |= dict.fromkeys(filter(None, [amount, "log_amount"]), usual)
    return result
