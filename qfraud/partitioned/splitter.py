"""A train-test assignment that is consistent across samples of the same files."""

from dataclasses import replace

import numpy as np

from qfraud.data.parsing.text import normalize_values
from qfraud.data.splits import SplitIndices, Splitting, check_split
from qfraud.evaluation.fingerprints import choose_row_key, hash_columns
from qfraud.partitioned.sample import WeightedSample


class HashSplitter:
    """Splits rows by time, or by a hash of their group or their content.

    Duplicates in different files stay on one side, and each class has the requested test share in
    expectation.

    Args:
        splitting: The split's parameters.
        sample: A uniform sample of each class. It determines the defaults and the start of a test period.
        seed: Seed of the hash.

    Attributes:
        splitting: The parameters with their defaults resolved.
    """

    def __init__(self, splitting: Splitting, sample: WeightedSample, seed: int) -> None:
        dataset = sample.dataset
        self.splitting, self._seed = splitting.resolve_defaults(dataset), seed
        self._test_start = self.splitting.find_test_start(dataset) if self.splitting.kind == "time" else None
        # A row's neighbors differ between samples.
        self._row_key = replace(choose_row_key(dataset), has_context=False)
        if self.splitting.kind == "group":
            self.splitting.compute_indices(dataset, seed)  # raises without a group column

    def find_train_mask(self, sample: WeightedSample) -> np.ndarray:
        """Find the rows that belong to the training set.

        Args:
            sample: Any sample of the files.

        Returns:
            A Boolean mask.

        Raises:
            InputError: The training rows lack a class, or there are no other rows.
        """
        dataset = sample.dataset
        if self._test_start is not None:
            is_train = np.asarray(dataset.time) < self._test_start - self.splitting.delay_seconds
        else:
            is_train = self._hash_rows(sample) / 2.0**64 >= self.splitting.test_share
        check_split(dataset.is_fraud, is_train, ~is_train, self.splitting.kind)
        return is_train

    def compute_indices(self, sample: WeightedSample) -> SplitIndices:
        """Split a sample.

        Args:
            sample: Any sample of the files.

        Returns:
            The training indices and the test indices.
        """
        if self._test_start is not None:
            return self.splitting.compute_indices(sample.dataset, self._seed, self._test_start)
        is_train = self.find_train_mask(sample)
        return np.flatnonzero(is_train), np.flatnonzero(~is_train)

    def _hash_rows(self, sample: WeightedSample) -> np.ndarray:
        """Hash each row's group or, if it has none, its content."""
        hashes = self._row_key.hash_rows(sample.dataset, self._seed)
        if self.splitting.kind != "group" or sample.groups is None:
            return hashes
        groups = normalize_values(sample.groups, is_id=True)
        return np.where(groups.is_null().to_numpy(), hashes, hash_columns([groups], self._seed))
