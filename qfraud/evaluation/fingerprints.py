"""Hashes that identify rows and data sets, and are equal across file formats and library versions."""

import hashlib
import math
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from qfraud.data import Dataset
from qfraud.data.duplicates import estimate_cardinality
from qfraud.errors import InputError
from qfraud.parallel import map_in_threads
from qfraud.utils.progress import logger
from qfraud.utils.stored import Stored

_MIN_FEATURE_COUNT, _MAX_CANDIDATE_COUNT = 8, 64
_LAST_ROW_COUNT = 20
#: Rows count as the source of a sample if they have this fraction of the matches that the source would have.
_MIN_SOURCE_OVERLAP = 0.25
#: Bounds on the expected share of new rows that equal a training row by chance.
_TARGET_MATCH_RATE = 1e-12
_MAX_MATCH_RATE_WITHOUT_IDS, _MAX_MATCH_RATE_WITHOUT_CONTEXT = 1e-6, 0.01
#: Mixing in the hashes at these lags makes each hash depend on the 31 preceding rows.
_CONTEXT_LAGS = (1, 2, 4, 8, 16)
#: Hashes keep this many bits more than the row count has, so sorted hashes differ by less than 2**32.
_EXTRA_BIT_COUNT = 24


@dataclass(frozen=True)
class RowKey(Stored):
    """The columns that identify a row. The label is not among them, since it can be revised.

    Attributes:
        feature_names: Raw features.
        has_time: Whether the event time is included.
        id_names: Id columns, included only if features and time could match by chance.
        has_context: Whether the preceding rows are included, since even the ids could match by chance.
    """

    feature_names: list[str]
    has_time: bool
    id_names: list[str]
    has_context: bool

    def is_available(self, dataset: Dataset) -> bool:
        """Check for the time and id columns, which a file to score may lack.

        Args:
            dataset: Rows with the training schema.

        Returns:
            Whether `dataset` has all columns of the key.
        """
        return (dataset.time is not None or not self.has_time) and set(self.id_names) <= set(
            dataset.ids.columns
        )

    def hash_rows(self, dataset: Dataset, seed: int = 0) -> np.ndarray:
        """Hash rows.

        Args:
            dataset: Rows for which `is_available` holds.
            seed: Seed of the hash.

        Returns:
            A 64-bit hash of each row.
        """
        columns = [dataset.features[name] for name in self.feature_names]
        columns += [dataset.ids[name].alias("").cast(pl.String) for name in self.id_names]
        if self.has_time:
            columns.append((pl.Series(dataset.time) * 1000).round().cast(pl.Int64, strict=False))
        hashes = hash_columns(columns, seed)
        for lag in _CONTEXT_LAGS if self.has_context else ():
            hashes = _mix_bits(_mix_bits(hashes) ^ np.pad(hashes, (lag, 0))[: len(hashes)])
        return hashes


@dataclass(frozen=True)
class RowFingerprints(Stored):
    """A set of truncated row hashes, which tells whether a row was a training row without storing any.

    Attributes:
        key: The hashed columns.
        bit_count: Bits kept of each hash.
        differences: Differences between consecutive sorted hashes.
        sampled_until: For a sample of a larger source, a bound on the source's times; infinite without any.
        sampling_rate: The share of the source's rows that are in the set.
    """

    key: RowKey
    bit_count: int
    differences: np.ndarray
    sampled_until: float | None = None
    sampling_rate: float = 1.0

    def mark_as_sample(self, sample: Dataset) -> RowFingerprints:
        """Record that the hashed rows are a weighted sample of a larger source.

        Args:
            sample: The hashed rows.

        Returns:
            A set that excludes the source's whole period from a data set that largely repeats it.
        """
        end = math.inf
        if sample.time is not None:
            # The source ends later than the sample, almost surely by less than the span of these rows.
            last_times = np.sort(sample.time[~np.isnan(sample.time)])[-_LAST_ROW_COUNT:]
            end = float(last_times[-1] + np.ptp(last_times))
        return replace(self, sampled_until=end, sampling_rate=float(len(sample) / sample.weight.sum()))

    def exclude_rows(self, dataset: Dataset) -> tuple[Dataset, int]:
        """Remove the rows that are in this set.

        Args:
            dataset: Rows with the training schema.

        Returns:
            The other rows, and the number of rows removed.

        Raises:
            InputError: No row remains.
        """
        if not self.key.is_available(dataset):
            logger.warning(
                "The rows lack the time or id columns of training, so training rows are not detected."
            )
            return dataset, 0
        hashes = self.key.hash_rows(dataset)
        members = pl.Series(np.cumsum(self.differences, dtype=np.uint64)).implode()
        is_seen = pl.Series(hashes >> np.uint64(64 - self.bit_count)).is_in(members).to_numpy()
        if not is_seen.any():
            return dataset, 0
        if self.sampled_until is not None:
            in_period = (
                np.ones_like(is_seen) if dataset.time is None else ~(dataset.time > self.sampled_until)
            )
            if is_seen.sum() >= _MIN_SOURCE_OVERLAP * self.sampling_rate * in_period.sum():
                is_seen = (
                    in_period  # the sample took the frauds and the difficult rows, so the rest is biased
                )
        if is_seen.all():
            raise InputError(
                f"All {len(dataset):,} rows were used in training, so they cannot measure the model. "
                "Give rows that it has not seen."
            )
        logger.info(f"Excluded {is_seen.sum():,} of {len(dataset):,} rows that were used in training.")
        return dataset.take(~is_seen), int(is_seen.sum())


def compute_row_fingerprints(dataset: Dataset, indices: np.ndarray | None = None) -> RowFingerprints:
    """Compute the fingerprints of training rows.

    Args:
        dataset: Rows whose duplicates are not merged yet.
        indices: The training rows; all by default.

    Returns:
        The set of their hashes.
    """
    indices = np.arange(len(dataset)) if indices is None else indices
    key, bit_count = choose_row_key(dataset), len(indices).bit_length() + _EXTRA_BIT_COUNT
    hashes = np.sort(key.hash_rows(dataset)[indices] >> np.uint64(64 - bit_count))
    differences = np.diff(hashes, prepend=np.uint64(0))
    return RowFingerprints(key, bit_count, differences.astype(np.min_scalar_type(differences.max())))


def compute_data_fingerprint(dataset: Dataset) -> str:
    """Compute a digest of a data set's features, labels, weights and times.

    Args:
        dataset: Labeled rows.

    Returns:
        16 hexadecimal digits, which change with any value or with the row order.
    """
    arrays = [array for array in (dataset.is_fraud, dataset.weight, dataset.time) if array is not None]
    checksums = map_in_threads(_compute_checksum, dataset.features)
    checksums += [zlib.crc32(np.ascontiguousarray(array).data) for array in arrays]
    return hashlib.sha256(repr((dataset.features.columns, checksums)).encode()).hexdigest()[:16]


def choose_row_key(dataset: Dataset) -> RowKey:
    """Select the most varied raw features, and add ids or preceding rows while chance matches are likely.

    Args:
        dataset: Any rows.

    Returns:
        The key.
    """
    config = dataset.schema.feature_config
    derived_names = set(config.feature_names if config else ())  # these depend on the history
    candidates = [name for name in dataset.features.columns if name not in derived_names][
        :_MAX_CANDIDATE_COUNT
    ]
    cardinalities = {name: estimate_cardinality(dataset.features[name].alias("")) for name in candidates}
    match_rate = len(dataset) / (1 if dataset.time is None else estimate_cardinality(pl.Series(dataset.time)))
    feature_names: list[str] = []
    for name in sorted(candidates, key=lambda name: -cardinalities[name]):
        if len(feature_names) < _MIN_FEATURE_COUNT or match_rate > _TARGET_MATCH_RATE:
            feature_names.append(name)
            match_rate /= cardinalities[name]
    id_names = dataset.ids.columns if match_rate > _MAX_MATCH_RATE_WITHOUT_IDS else []
    match_rate /= math.prod(estimate_cardinality(dataset.ids[name].alias("")) for name in id_names)
    return RowKey(
        feature_names, dataset.time is not None, id_names, match_rate > _MAX_MATCH_RATE_WITHOUT_CONTEXT
    )


def hash_columns(columns: Sequence[pl.Series], seed: int = 0) -> np.ndarray:
    """Hash the rows of some columns.

    Args:
        columns: String, float, integer or temporal columns of equal length.
        seed: Seed of the hash.

    Returns:
        A 64-bit hash of each row.
    """
    hashes = np.repeat(_mix_bits(np.array([seed], np.uint64)), len(columns[0]))
    for column in columns:
        hashes = _mix_bits(hashes ^ _encode_values(column))
    return hashes


def _compute_checksum(column: pl.Series) -> int:
    """Compute the CRC-32 of a column's values."""
    if column.dtype == pl.String:
        return zlib.crc32(column.alias("").fill_null("").str.join("\0").item().encode())
    return zlib.crc32(np.ascontiguousarray(column.alias("").to_physical().to_numpy()).data)


def _encode_values(column: pl.Series) -> np.ndarray:
    """Map values to unsigned integers. Floats are rounded to single precision, which every format keeps."""
    column = column.alias("")  # polars takes a name such as ^x$ for a pattern
    if column.dtype == pl.String:
        distinct = column.unique().drop_nulls()
        codes = pl.Series([zlib.crc32(text.encode()) for text in distinct], dtype=pl.UInt32)
        return column.replace_strict(distinct, codes, default=1, return_dtype=pl.UInt32).to_numpy()
    if column.dtype.is_float():
        return (column.cast(pl.Float32).fill_nan(None).fill_null(math.inf).to_numpy() + 0).view(np.uint32)
    return column.to_physical().cast(pl.Int64).fill_null(-1).to_numpy().view(np.uint64)


def _mix_bits(values: np.ndarray) -> np.ndarray:
    """Apply one round of a multiply-xorshift hash to 64-bit integers."""
    values = (values + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    return (values ^ (values >> np.uint64(32))) * np.uint64(0xBF58476D1CE4E5B9)
