"""The features of `qfraud features` as a scikit-learn transformer."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import polars as pl
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from qfraud.data.columns import DEFAULT_LABEL_DELAY, DEFAULT_WINDOWS
from qfraud.data.features.batch import compute_features
from qfraud.data.features.history import Transactions
from qfraud.data.features.settings import FeatureSettings
from qfraud.data.io.cell_parser import CellParser
from qfraud.data.sources import open_table


class TransactionFeatures(TransformerMixin, BaseEstimator):
    """Transforms raw transactions into calendar and history features.

    `fit` stores its rows and their labels as the history, and `transform` returns the feature columns alone.
    The parameters are those of `FeatureSettings`.

    Attributes:
        config_: The feature configuration; its `settings` name the inferred columns.
        history_: The parsed events of `fit`.
        conventions_: How the history spells numbers and dates.
    """

    def __init__(
        self,
        time: str | None = None,
        amount: str | None = None,
        entities: Sequence[str] = (),
        counterparty: str | None = None,
        *,
        label: str | None = None,
        positive: Any = None,
        label_delay: str | float = DEFAULT_LABEL_DELAY,
        windows: Sequence[str] = DEFAULT_WINDOWS,
        currency: str | None = None,
        home_currency: str | None = None,
        payment_type: str | None = None,
        location: str | None = None,
        latitude: str | None = None,
        longitude: str | None = None,
        time_of_day: str | None = None,
        decimal: str | None = None,
        date_order: str | None = None,
        label_time: str | None = None,
    ) -> None:
        self.time = time
        self.amount = amount
        self.entities = entities
        self.counterparty = counterparty
        self.label = label
        self.positive = positive
        self.label_delay = label_delay
        self.windows = windows
        self.currency = currency
        self.home_currency = home_currency
        self.payment_type = payment_type
        self.location = location
        self.latitude = latitude
        self.longitude = longitude
        self.time_of_day = time_of_day
        self.decimal = decimal
        self.date_order = date_order
        self.label_time = label_time

    def fit(self, X: Any, y: Any = None) -> Self:
        """Store `X` as the history.

        Args:
            X: A data frame of raw transactions.
            y: Their labels. Defaults to the label column of `X`, if it has one.

        Returns:
            This transformer.

        Raises:
            InputError: A role cannot be resolved, or a cell cannot be parsed.
        """
        labels = None if y is None else _to_series(y)
        transactions = Transactions.fit(X, FeatureSettings(**self.get_params()), labels)
        self.config_, self.history_ = transactions.name_features(), transactions.events
        self.conventions_ = transactions.conventions
        return self

    def transform(self, X: Any) -> Any:
        """Compute features from strictly earlier rows of the history and of `X`.

        Args:
            X: A data frame of raw transactions.

        Returns:
            The features: a pandas frame if `X` is one, and otherwise a polars frame.

        Raises:
            InputError: A column is missing, or a cell cannot be parsed.
        """
        check_is_fitted(self)
        parser = CellParser(open_table(X), self.decimal, self.date_order, self.conventions_)
        events = Transactions.read(self.config_, parser).events
        return _match_container(compute_features(self.config_, events, self.history_), X)

    def fit_transform(self, X: Any, y: Any = None) -> Any:
        """Store `X` as the history and compute its features, parsing it once.

        Args:
            X: A data frame of raw transactions.
            y: Their labels, as in `fit`.

        Returns:
            The features, as from `transform`.
        """
        self.fit(X, y)
        return _match_container(compute_features(self.config_, self.history_), X)

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Get the names of the features.

        Args:
            input_features: Ignored.

        Returns:
            The names, in output order.
        """
        check_is_fitted(self)
        return np.array(self.config_.feature_names, object)


def _to_series(labels: Any) -> pl.Series:
    """Convert array-like labels to a series."""
    values = np.asarray(labels).ravel()
    if values.dtype != object:
        return pl.Series("label", values)
    return pl.Series("label", [None if value is None else str(value) for value in values], pl.String)


def _match_container(features: pl.DataFrame, X: Any) -> Any:
    """Convert `features` to a pandas frame with the index of `X`, if `X` is one."""
    if not hasattr(X, "iloc"):
        return features
    return type(X)({column.name: column.to_numpy() for column in features}, index=X.index)
