"""Conversion of the inputs of `FraudDetector` to data sets and feature frames."""

import os
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from qfraud import data
from qfraud.core.encoding import validate_table
from qfraud.core.labels import find_classes, validate_labels, validate_sample_weight
from qfraud.data import Columns, Dataset, FeatureSettings, Schema
from qfraud.data.loader import read_dataset
from qfraud.errors import InputError
from qfraud.utils.frames import convert_column, is_frame, to_polars


def load_training_rows(
    X: Any,
    y: ArrayLike | None,
    sample_weight: ArrayLike | None,
    pos_label: Any,
    features: FeatureSettings | bool,
) -> tuple[Dataset, np.ndarray, Any]:
    """Convert the arguments of `FraudDetector.fit` to a data set.

    Args:
        X: A `Dataset`, or a file or frame with a label column. With `y`, a frame or an array.
        y: One of two labels for each row.
        sample_weight: Weights of the rows of `y`.
        pos_label: The label that means fraud, or None to infer it.
        features: The settings of history features; True for the defaults, False for none.

    Returns:
        The labeled rows, the sorted labels to predict, and the one that means fraud.

    Raises:
        InputError: The input is invalid, or a row has no label.
    """
    if y is None and (isinstance(X, Dataset) or _is_table_source(X)):
        if sample_weight is not None:
            raise InputError(
                "sample_weight requires y. For a labeled table, name its weight column in Columns."
            )
        dataset = X if isinstance(X, Dataset) else _load_table(X, Columns(positive=pos_label), features)
        check_feature_settings(dataset, features)
        return dataset, np.array([False, True]), True
    frame = _convert_to_frame(X)
    labels = validate_labels(y, len(frame))
    weight = validate_sample_weight(sample_weight, len(frame))
    classes, pos_label = find_classes(labels, weight, pos_label)
    label_name = "label"
    while label_name in map(str.lower, frame.columns):
        label_name += "_y"
    columns = Columns(label=label_name, positive=1, keep=() if is_frame(X) else frame.columns)
    frame = frame.with_columns(pl.Series(label_name, labels == pos_label).cast(pl.Int8))
    # The caller has selected the features, so they are not checked for leaks.
    dataset = _load_table(frame, columns, features) if features else read_dataset(frame, columns)
    return replace(dataset, weight=dataset.weight * weight[dataset.source_indices]), classes, pos_label


def check_feature_settings(dataset: Dataset, features: FeatureSettings | bool) -> None:
    """Check that a data set has the history features that a detector asks for.

    Args:
        dataset: The training rows.
        features: The detector's parameter.

    Raises:
        InputError: `features` is set, but `dataset` was loaded without history features.
    """
    if features and dataset.schema.feature_config is None:
        raise InputError(
            "`features` requires raw transactions. Pass the file or frame, or load it with "
            "qfraud.data.load_dataset_with_features."
        )


def read_features(schema: Schema, X: Any, history: Any) -> pl.DataFrame:
    """Convert the arguments of `FraudDetector.scores` to parsed features.

    Args:
        schema: The training schema.
        X: A `Dataset`, or a file, frame or array with the training columns.
        history: Earlier raw transactions, for a schema with history features.

    Returns:
        The features in training order.

    Raises:
        InputError: A feature is missing or cannot be parsed, or `history` does not apply.
    """
    if isinstance(X, Dataset):
        return X.features
    if schema.feature_config is not None or history is not None:
        from qfraud.data.feature_loader import attach_features  # imports numba

        return schema.read_features(attach_features(schema, X, history))
    if not _is_table_source(X):
        X = _convert_to_frame(X)
        if X.width != len(schema.features):
            raise InputError(
                f"X has {X.width} features, but FraudDetector is expecting "
                f"{len(schema.features)} features as input."
            )
        X.columns = schema.features
    return schema.read_features(X)


def _is_table_source(X: Any) -> bool:
    """Return whether `X` is a path or a frame."""
    return isinstance(X, str | os.PathLike) or is_frame(X)


def _load_table(source: Any, columns: Columns, features: FeatureSettings | bool) -> Dataset:
    """Load a labeled table, with history features if `features` asks for them."""
    if not features:
        return data.load_dataset(source, columns)
    return data.load_dataset_with_features(source, columns, None if features is True else features)


def _convert_to_frame(X: Any) -> pl.DataFrame:
    """Convert a frame, or an array with the column names x0, x1, ..., to polars."""
    table = validate_table(X)
    if is_frame(table):
        return to_polars(table)
    return pl.DataFrame({f"x{index}": convert_column(table, index) for index in range(table.shape[1])})
