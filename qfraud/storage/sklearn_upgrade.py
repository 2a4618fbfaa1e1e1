"""Conversion of estimators that an earlier scikit-learn wrote, which scikit-learn itself does not do."""

import inspect
import io
import json
import zipfile
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.tree._tree import NODE_DTYPE, TREE_LEAF, Tree

_SCHEMA_NAME = "schema.json"
_HAS_CATEGORICAL_SPLITS = "split_kind" in NODE_DTYPE.names  # since scikit-learn 1.10
_NUMERIC_SPLIT, _NO_SPLIT = 0, -1


def defer_numeric_trees(content: bytes) -> bytes:
    """Rewrite each tree without categorical splits as plain data, from which `upgrade_estimator` builds it.

    Args:
        content: A skops archive.

    Returns:
        The archive, in which such a tree is a tuple of its constructor arguments and its state.
    """

    def convert_node(node: dict[str, Any]) -> dict[str, Any]:
        if node.get("__loader__") != "TreeNode" or len(node["__reduce__"]["args"]["content"]) != 3:
            return node
        arguments = node["__reduce__"]["args"]
        return arguments | {"content": [arguments, node["content"]], "__id__": node["__id__"]}

    if not _HAS_CATEGORICAL_SPLITS:
        return content
    buffer = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(content)) as source, zipfile.ZipFile(buffer, "w") as target:
        schema = json.loads(source.read(_SCHEMA_NAME), object_hook=convert_node)
        for name in source.namelist():
            target.writestr(name, json.dumps(schema) if name == _SCHEMA_NAME else source.read(name))
    return buffer.getvalue()


def upgrade_estimator(estimator: BaseEstimator) -> None:
    """Build an estimator's deferred tree, and give the parameters that it lacks their defaults.

    Args:
        estimator: A loaded estimator; changed in place.
    """
    attributes = estimator.__dict__
    for name, parameter in inspect.signature(type(estimator)).parameters.items():
        if parameter.default is not parameter.empty:
            attributes.setdefault(name, parameter.default)
    if isinstance(attributes.get("tree_"), tuple):
        attributes.update(tree_=_build_tree(*attributes["tree_"]), is_categorical_=None)


def _build_tree(arguments: tuple[Any, ...], state: dict[str, Any]) -> Tree:
    nodes = np.zeros(len(state["nodes"]), NODE_DTYPE)
    for name in state["nodes"].dtype.names:
        nodes[name] = state["nodes"][name]
    nodes["split_kind"] = np.where(nodes["left_child"] == TREE_LEAF, _NO_SPLIT, _NUMERIC_SPLIT)
    category_counts = np.full(arguments[0], -1, np.intp)  # -1 marks a numeric feature
    tree = Tree(*arguments, category_counts)
    tree.__setstate__(state | {"nodes": nodes})
    return tree
