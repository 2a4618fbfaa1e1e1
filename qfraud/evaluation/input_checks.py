"""Feature drift of rows to score, and rejection of input that is evidently broken."""

from collections.abc import Collection, Sequence

import numpy as np
import polars as pl

from qfraud.core.base import FraudClassifier
from qfraud.core.encoding import Encoder
from qfraud.data.features.calendar import DAY_FEATURES
from qfraud.errors import InputError
from qfraud.evaluation.drift import Drift, Histogram
from qfraud.utils.progress import logger

SAMPLE_SIZE = 5_000
_MAX_PARSED_FEATURE_COUNT = 64
_MIN_ROW_COUNT = 50
_MIN_BROKEN_FRACTION, _MAX_TRAINING_MISSING_FRACTION = 0.9, 0.5
# A column is rescaled if its deciles moved by this factor in the median, and each by a third of it.
_MIN_SCALE_FACTOR = 30
_MIN_DISTINCT_EDGE_COUNT = 6
_DECILES = np.arange(1, 10) / 10
# A feature is important if it moves the margin by this fraction of what the strongest feature does.
_MIN_RELATIVE_EFFECT = 0.2
_PROBE_ROW_COUNT = 24


def select_features_to_parse(model: FraudClassifier) -> list[str] | None:
    """Select the features that batch scoring parses and monitors.

    Args:
        model: The fitted model.

    Returns:
        Those that affect the score, if the model knows them and has more than 64; otherwise None, for all.
    """
    names, indices = model.encoder_.names, getattr(model, "used_feature_indices_", None)
    return (
        None
        if indices is None or len(names) <= _MAX_PARSED_FEATURE_COUNT
        else [names[index] for index in indices]
    )


def measure_feature_drift(
    encoder: Encoder, histograms: Sequence[Histogram], features: pl.DataFrame, weight: np.ndarray
) -> dict[str, Drift]:
    """Measure each feature's drift from the training rows.

    Args:
        encoder: The model's encoder.
        histograms: The training distribution of each feature.
        features: Parsed features of the new rows.
        weight: Their sample weights.

    Returns:
        The drift by feature name, in order of decreasing PSI. Features of the date are omitted, since those
        of any few days differ from training.
    """
    columns = zip(encoder.names, histograms, encoder.transform(features).T, strict=True)
    drifts = {
        name: histogram.measure_drift(values, weight)
        for name, histogram, values in columns
        if name not in DAY_FEATURES
    }
    return dict(sorted(drifts.items(), key=lambda item: -item[1].psi))


def check_features(
    model: FraudClassifier,
    histograms: Sequence[Histogram],
    features: pl.DataFrame,
    *,
    allow_drift: bool,
    nullable: Collection[str] = (),
) -> None:
    """Reject rows in which an important feature is nearly all missing, unseen, negated or on another scale.

    Args:
        model: The fitted model, with exact kernels.
        histograms: The training distribution of each feature.
        features: Parsed features of the new rows. Fewer than 50 rows are never rejected.
        allow_drift: Warn instead of raising.
        nullable: Features that may be missing in all rows, such as the mean of an empty window.

    Raises:
        InputError: A feature is evidently broken.
    """
    if len(features) < _MIN_ROW_COUNT:
        return
    features = features.gather_every(max(1, len(features) // SAMPLE_SIZE))
    encoder = model.encoder_
    matrix, faults = encoder.transform(features), {}
    for index in getattr(model, "used_feature_indices_", range(len(histograms))):
        name, histogram = encoder.names[index], histograms[index]
        values, categories = matrix[:, index], encoder.categories[index]
        if name not in nullable and _is_newly_missing(histogram, values):
            faults[index] = _describe_missing(features[name], categories)
        elif categories is None and _has_opposite_sign(histogram, values):
            faults[index] = "has the opposite sign to training in nearly all rows"
        elif categories is None and (factor := _find_scale_factor(histogram, values)) is not None:
            faults[index] = f"has values about {float(f'{factor:.2g}'):,g} times those of training"
    if not faults:
        return
    effects = _measure_effects(model, histograms, matrix)
    descriptions = [
        f"Column {encoder.names[index]!r} {faults[index]}."
        for index in sorted(faults, key=lambda index: encoder.names[index] in nullable)
        if effects[index] >= _MIN_RELATIVE_EFFECT * effects.max() > 0
    ]
    if descriptions:
        message = f"{' '.join(descriptions[:3])} The scores would be unreliable."
        if not allow_drift:
            raise InputError(f"{message} Correct the input, or set `allow_drift=True` to score it as it is.")
        logger.warning(message)


def _is_newly_missing(histogram: Histogram, values: np.ndarray) -> bool:
    """Test whether a column that training mostly had is now nearly all missing or unseen."""
    was_present = histogram.fractions[-1] <= _MAX_TRAINING_MISSING_FRACTION
    return bool(was_present and np.isnan(values).mean() >= _MIN_BROKEN_FRACTION)


def _describe_missing(column: pl.Series, categories: list[str] | None) -> str:
    """Describe a column that is nearly all missing or unseen."""
    unseen = column.clear() if categories is None else column.filter(~column.is_in(categories))
    if categories is None or len(unseen) < len(column) / 2:
        return "is empty in nearly all rows, unlike in training"
    return f"has almost only values that training did not have, such as {unseen[0]!r} for {categories[0]!r}"


def _has_opposite_sign(histogram: Histogram, values: np.ndarray) -> bool:
    """Test whether a continuous column of one sign now has the other, as debits or a sentinel of -999 do."""
    if len(histogram.edges) < _MIN_DISTINCT_EDGE_COUNT:
        return False
    first_sign, last_sign = np.sign(histogram.edges[[0, -1]])
    sign = 0 if first_sign * last_sign < 0 else first_sign or last_sign
    return bool(np.mean(sign * values < 0) >= _MIN_BROKEN_FRACTION)


def _find_scale_factor(histogram: Histogram, values: np.ndarray) -> float | None:
    """Find the factor by which a continuous column was rescaled, or None if it was not.

    A wave of fraud moves one tail of a column, but another unit moves every decile.
    """
    present = values[np.isfinite(values)]
    if len(histogram.edges) < _MIN_DISTINCT_EDGE_COUNT or len(present) < max(_MIN_ROW_COUNT, len(values) / 2):
        return None
    expected = np.sort(np.abs(histogram.compute_quantiles(_DECILES)))
    actual = np.sort(np.abs(np.quantile(present, _DECILES)))
    if not actual.any():  # a column of zeros, which is ordinary if training had zeros or both signs
        return 0.0 if histogram.edges[0] > 0 else None
    is_nonzero = (expected > 0) & (actual > 0)
    if is_nonzero.sum() < 3:
        return None
    # The smallest magnitude of a column with both signs is near zero, so its ratio is noise.
    ratios = (actual[is_nonzero] / expected[is_nonzero])[int(histogram.edges[0] < 0) :]
    factor = float(np.median(ratios))
    changes = ratios if factor > 1 else 1 / ratios
    return (
        factor if np.median(changes) >= _MIN_SCALE_FACTOR and changes.min() >= _MIN_SCALE_FACTOR / 3 else None
    )


def _measure_effects(
    model: FraudClassifier, histograms: Sequence[Histogram], matrix: np.ndarray
) -> np.ndarray:
    """Measure the range of the mean margin as each feature takes its training values and its current ones."""
    rows = matrix[:: len(matrix) // _PROBE_ROW_COUNT]
    current_margin, effects = model._compute_margin(rows).mean(), []
    for index, histogram in enumerate(histograms):
        values = histogram.edges[histogram.fractions[:-2] > 0]
        probes = np.tile(rows, (len(values), 1))
        probes[:, index] = np.repeat(values, len(rows))
        margins = (
            model._compute_margin(probes).reshape(len(values), -1).mean(axis=1)
            if len(values)
            else np.empty(0)
        )
        effects.append(np.ptp([current_margin, *margins]))
    return np.array(effects)
