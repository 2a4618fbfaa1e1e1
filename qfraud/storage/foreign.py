"""Other libraries' objects in a model file, such as a forest or a pipeline, serialized by skops."""

import io
import pickle
import pkgutil
from collections.abc import Callable
from typing import Any

import numpy as np
import skops.io
from sklearn.base import BaseEstimator
from sklearn.tree._tree import TREE_LEAF, Tree

from qfraud.errors import InputError, ModelFileError
from qfraud.storage.sklearn_upgrade import defer_numeric_trees, upgrade_estimator

_TRUSTED_CLASS_PREFIXES = ("sklearn.", "xgboost.")
# Metrics and score functions, which searches and selectors hold. Other functions stay untrusted, because
# an estimator in a crafted file can be made to call one.
_TRUSTED_FUNCTION_PREFIXES = ("sklearn.metrics.", "sklearn.feature_selection.")
_TRUSTED_NAMES = {"numpy.dtype", f"{__name__}.Placeholder"}


class Placeholder:
    """Marks the position of an extracted object. Its full name is part of the file format.

    Args:
        index: The object's index among the extracted ones.
    """

    def __init__(self, index: int) -> None:
        self.index = index


def dump_foreign(value: Any, is_extracted: Callable[[Any], bool]) -> tuple[bytes, list[Any]]:
    """Serialize an object, except for the nested objects that the caller serializes itself.

    Args:
        value: The object.
        is_extracted: Whether a nested object is replaced by a `Placeholder`.

    Returns:
        The skops archive, and the extracted objects.

    Raises:
        InputError: If the object cannot be serialized, or could not be loaded again.
    """
    extracted: list[Any] = []

    def extract(item: Any) -> Placeholder | None:
        if not is_extracted(item):
            return None
        extracted.append(item)
        return Placeholder(len(extracted) - 1)

    try:
        content = skops.io.dumps(_copy_replacing(value, extract))
        skops.io.loads(content, trusted=skops.io.get_untrusted_types(data=content))
    except Exception as error:  # pickle and skops raise many types
        raise InputError(f"A model file cannot hold this {type(value).__name__}: {error}") from error
    return content, extracted


def load_foreign(content: bytes, extracted: list[Any], trusted: list[str]) -> Any:
    """Reverse `dump_foreign`.

    Args:
        content: The skops archive.
        extracted: The objects that replace its placeholders.
        trusted: Full names of types that may be built, besides those of scikit-learn and XGBoost.

    Returns:
        The object.

    Raises:
        ModelFileError: If the archive holds an untrusted type.
        ValueError: If it holds a malformed decision tree.
    """

    def insert(item: Any) -> Any:
        if isinstance(item, BaseEstimator):
            upgrade_estimator(item)
        if isinstance(item, Tree):
            _check_tree(item)
        elif isinstance(getattr(item, "tree_", None), Tree) and item.tree_.n_features != item.n_features_in_:
            raise ValueError("a decision tree has the wrong number of features")
        return extracted[item.index] if isinstance(item, Placeholder) else None

    type_names = skops.io.get_untrusted_types(data=content)
    if untrusted := [name for name in type_names if name not in trusted and not _is_trusted(name)]:
        raise ModelFileError(
            f"it holds other code's types. If you trust it, use load(path, trusted={untrusted})."
        )
    return _copy_replacing(skops.io.loads(defer_numeric_trees(content), trusted=type_names), insert)


def _copy_replacing(value: Any, replace: Callable[[Any], Any]) -> Any:
    """Deep-copy `value`, substituting `replace(item)` for each nested item where that is not None.

    pickle's persistent ids reach into every kind of container. Its bytes never leave this function.
    """
    replacements: list[Any] = []

    class Pickler(pickle.Pickler):
        def persistent_id(self, item: Any) -> int | None:
            if (replacement := replace(item)) is None:
                return None
            replacements.append(replacement)
            return len(replacements) - 1

    class Unpickler(pickle.Unpickler):
        def persistent_load(self, index: int) -> Any:
            return replacements[index]

    buffer = io.BytesIO()
    Pickler(buffer).dump(value)
    return Unpickler(io.BytesIO(buffer.getvalue())).load() if replacements else value


def _is_trusted(name: str) -> bool:
    if name in _TRUSTED_NAMES:
        return True
    if not name.startswith(_TRUSTED_CLASS_PREFIXES) or "__" in name:
        return False
    target = pkgutil.resolve_name(name)
    prefixes = _TRUSTED_CLASS_PREFIXES if isinstance(target, type) else _TRUSTED_FUNCTION_PREFIXES
    return getattr(target, "__module__", "").startswith(prefixes)


def _check_tree(tree: Tree) -> None:
    """scikit-learn follows a tree's indices without bounds checks, so an invalid one crashes the process."""
    if not 0 < tree.node_count <= tree.capacity:
        raise ValueError("a decision tree has the wrong number of nodes")
    parents = np.flatnonzero(tree.children_left != TREE_LEAF)
    children = np.stack([tree.children_left[parents], tree.children_right[parents]])
    features = tree.feature[parents]
    has_valid_children = ((parents < children) & (children < tree.node_count)).all()
    if not (has_valid_children and ((features >= 0) & (features < tree.n_features)).all()):
        raise ValueError("a decision tree has an index out of range")
