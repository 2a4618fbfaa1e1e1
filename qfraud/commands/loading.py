"""Loading and splitting a command's file while its model is imported."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import TYPE_CHECKING

from qfraud.commands.options.features import TrainingFeatureOptions
from qfraud.commands.options.split import DatasetOptions, LoadingOptions
from qfraud.errors import InputError
from qfraud.utils.progress import track_step

if TYPE_CHECKING:
    from qfraud.data import Dataset
    from qfraud.evaluation.parts import TrainTestSplit


def build_model_and_load_dataset[T](
    build_model: Callable[[], T], options: DatasetOptions, features: TrainingFeatureOptions | None = None
) -> tuple[T, Dataset]:
    """Build a model while another thread reads the file.

    Args:
        build_model: Imports and builds the model.
        options: The file, its column roles and its split.
        features: The options of history features.

    Returns:
        The result of `build_model`, and the labeled rows.

    Raises:
        InputError: The file cannot be read.
    """
    # Imported before the thread starts, since two threads must not import one package concurrently.
    from qfraud.data.loader import load_dataset

    columns = options.columns.build_columns()
    if features is not None and features.enabled:  # imports numba, as the model does
        return build_model(), features.load_dataset(options.file, columns, options.split.label_delay)
    # polars releases the GIL, so reading overlaps the import of scikit-learn and numba.
    with track_step("Reading"), ThreadPoolExecutor(1) as executor:
        future = executor.submit(load_dataset, options.file, columns)
        return build_model(), future.result()


def build_model_and_load_split[T](
    build_model: Callable[[], T],
    options: DatasetOptions,
    loading: LoadingOptions,
    features: TrainingFeatureOptions | None = None,
    *,
    keep_sources: bool = False,
) -> tuple[T, TrainTestSplit]:
    """Build a model, and load a training set and a test set of any size.

    Args:
        build_model: Imports and builds the model.
        options: The file, its column roles and its split.
        loading: The test file and the in-memory row limit.
        features: The options of history features.
        keep_sources: Keep all rows in memory beside the two sets, for a refit.

    Returns:
        The result of `build_model`, and the training and test rows.

    Raises:
        InputError: Options conflict, or a file cannot be read.
    """
    from qfraud import partitioned
    from qfraud.evaluation.parts import Splitting, pair_datasets, split_dataset

    file, seed, splitting = options.file, options.split.seed, options.split.build_splitting()
    has_features = features is not None and features.enabled
    if (
        loading.test is not None
        and (replace(splitting, label_delay=None) if has_features else splitting) != Splitting()
    ):
        raise InputError("--test names the test rows, so split options do not apply. Give one or the other.")
    if has_features and loading.rows_in_memory is not None:
        raise InputError("--features reads all rows into memory, so --rows-in-memory does not apply.")
    if (
        file is not None
        and not has_features
        and partitioned.is_large(file, loading.rows_in_memory, loading.test)
    ):
        return build_model(), partitioned.sampled_parts(
            file,
            options.columns.build_columns(),
            splitting,
            seed,
            test=loading.test,
            rows_in_memory=loading.rows_in_memory,
        )
    model, dataset = build_model_and_load_dataset(build_model, options, features)
    if loading.test is None:
        return model, split_dataset(dataset, splitting, seed, consume=not keep_sources)
    from qfraud.data.feature_loader import load_with_history

    with track_step("Reading the test rows"):
        test = load_with_history(dataset.schema, loading.test, history=file if has_features else None)
    return model, pair_datasets(dataset, test, seed)
