"""Tests of the validation of XGBoost's serialized models."""

import numpy as np
import pytest

import qfraud
from qfraud.baselines.booster_validation import validate_booster
from qfraud.errors import ModelFileError
from tests.tables import make_mixed_frame


@pytest.fixture(scope="module")
def booster():
    return qfraud.Baseline().fit(*make_mixed_frame(400)).model_.boosters[0]


def overwrite_array_element(raw_model, name, value):
    """Replace the first element of every non-empty int32 array `name`."""
    header, edited, start = name.encode() + b"[$l#L", bytearray(raw_model), 0
    while (start := raw_model.find(header, start)) >= 0:
        start += len(header) + 8
        if any(raw_model[start - 8 : start]):
            edited[start : start + 4] = value.to_bytes(4, signed=True)
    return bytes(edited)


@pytest.mark.parametrize("value", [10**8, -7])
@pytest.mark.parametrize(
    "name", ["left_children", "right_children", "parents", "split_indices", "categories_nodes", "categories"]
)
def test_validate_booster_rejects_index_out_of_range(booster, name, value):
    raw_model, feature_count = bytes(booster.save_raw("ubj")), booster.num_features()
    validate_booster(raw_model, feature_count)
    with pytest.raises(ValueError, match="out of range"):
        validate_booster(overwrite_array_element(raw_model, name, value), feature_count)


def test_validate_booster_rejects_truncated_document(booster):
    raw_model, feature_count = bytes(booster.save_raw("ubj")), booster.num_features()
    for length in range(0, len(raw_model), len(raw_model) // 20):
        with pytest.raises(ValueError):
            validate_booster(raw_model[:length], feature_count)


def test_load_rejects_cyclic_tree(tmp_path):
    model = qfraud.Baseline().fit(*make_mixed_frame(400))
    edited = overwrite_array_element(model.model_.raw_models.tobytes(), "left_children", 0)
    model.model_.raw_models = np.frombuffer(edited, np.uint8)
    qfraud.save(model, tmp_path / "model.qfraud")
    with pytest.raises(ModelFileError):
        qfraud.load(tmp_path / "model.qfraud")
