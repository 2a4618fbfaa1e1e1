"""Validation of a serialized XGBoost model.

XGBoost does not check the indices in a model: with one out of range, loading or predicting crashes the
process. So the model's UBJSON document is parsed and checked here first.
"""

import struct
from io import BytesIO
from typing import Any

import numpy as np

_NUMBER_FORMATS = {b"i": ">b", b"U": ">B", b"I": ">h", b"l": ">i", b"L": ">q", b"d": ">f", b"D": ">d"}
_NODE_FIELDS = [
    "base_weights",
    "default_left",
    "left_children",
    "loss_changes",
    "parents",
    "right_children",
    "split_conditions",
    "split_indices",
    "split_type",
    "sum_hessian",
]
_MAX_CATEGORY_CODE = 2**24


def validate_booster(raw_model: bytes, feature_count: int) -> None:
    """Check that XGBoost can load a model and predict with it safely.

    Args:
        raw_model: The result of `Booster.save_raw("ubj")`.
        feature_count: The number of input columns.

    Raises:
        ValueError: The document is malformed, is not a single-output tree model, or has an invalid index.
    """
    try:
        learner = _read_value(BytesIO(raw_model))["learner"]
        shape, model = learner["learner_model_param"], learner["gradient_booster"]["model"]
        tree_count = len(model["trees"])
        is_valid = (
            learner["gradient_booster"]["name"] == "gbtree"
            and (shape["num_feature"], shape["num_class"], shape["num_target"])
            == (str(feature_count), "0", "1")
            and model["gbtree_model_param"] == {"num_parallel_tree": "1", "num_trees": str(tree_count)}
            and np.array_equal(model["tree_info"], np.zeros(tree_count))
            and np.array_equal(model["iteration_indptr"], np.arange(tree_count + 1))
            and not any(map(len, model.get("cats", {}).values()))
            and all(_is_valid_tree(tree, index, feature_count) for index, tree in enumerate(model["trees"]))
        )
    except (LookupError, TypeError, OverflowError, RecursionError, struct.error) as error:
        raise ValueError(f"the XGBoost model is malformed ({error!r})") from error
    if not is_valid:
        raise ValueError("the XGBoost model has an index or a size out of range")


def _is_valid_tree(tree: dict[str, Any], tree_index: int, feature_count: int) -> bool:
    """Check that the nodes form a binary tree whose splits refer to existing features and categories."""
    left, right, parents = tree["left_children"], tree["right_children"], tree["parents"]
    splits, node_count = np.flatnonzero(left != -1), len(left)
    children = np.array([left[splits], right[splits]])
    sizes, categories = tree["categories_sizes"], tree["categories"]
    return bool(
        tree["id"] == tree_index
        and int(tree["tree_param"]["num_nodes"]) == node_count > 0
        and (tree["tree_param"]["num_deleted"], tree["tree_param"]["size_leaf_vector"]) == ("0", "1")
        and all(len(tree[name]) == node_count for name in _NODE_FIELDS)
        and np.array_equal(np.sort(children, axis=None), np.arange(1, node_count))
        and (children[0] > splits).all()
        and (children[1] == children[0] + 1).all()
        and (parents[children] == splits).all()
        and parents[0] == np.iinfo(np.int32).max
        and ((tree["split_indices"] >= 0) & (tree["split_indices"] < feature_count)).all()
        and np.array_equal(tree["categories_nodes"], np.flatnonzero(tree["split_type"]))
        and len(sizes) == len(tree["categories_nodes"])
        and (sizes > 0).all()
        and np.array_equal(
            np.append(tree["categories_segments"], len(categories)), np.append(0, sizes).cumsum()
        )
        and ((categories >= 0) & (categories < _MAX_CATEGORY_CODE)).all()
    )


def _read_value(stream: BytesIO) -> Any:
    """Read one value in the subset of UBJSON that XGBoost writes."""
    match stream.read(1):
        case b"{":
            members = {}
            while (key_marker := stream.read(1)) != b"}":
                key = stream.read(_read_number(stream, key_marker)).decode()
                members[key] = _read_value(stream)
            return members
        case b"[":
            if stream.read(1) == b"#":
                return [_read_value(stream) for _ in range(_read_number(stream, stream.read(1)))]
            dtype = np.dtype(_NUMBER_FORMATS[stream.read(2).removesuffix(b"#")])
            return np.frombuffer(stream.read(_read_number(stream, stream.read(1)) * dtype.itemsize), dtype)
        case b"S":
            return stream.read(_read_number(stream, stream.read(1))).decode()
        case number_marker:
            return _read_number(stream, number_marker)


def _read_number(stream: BytesIO, marker: bytes) -> Any:
    number_format = _NUMBER_FORMATS[marker]
    return struct.unpack(number_format, stream.read(struct.calcsize(number_format)))[0]
