"""Damaged, foreign and newer model files get a clear error."""

import json
import os
import zipfile

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.tree import DecisionTreeClassifier

import qfraud
from qfraud.errors import ModelFileError
from qfraud.storage import FORMAT_VERSION
from tests import tables
from tests.storage.make_fixtures import FIXTURE_DIRECTORY

MODEL_PATH = FIXTURE_DIRECTORY / "format-1" / "mixed" / "qboost.qfraud"
with_each_member_type = pytest.mark.parametrize("name", ["qboost", "qboost-tree", "ensemble"])


def replace_header(output_path, **entries):
    with zipfile.ZipFile(MODEL_PATH) as source, zipfile.ZipFile(output_path, "w") as output:
        for name in source.namelist():
            content = source.read(name)
            output.writestr(
                name, json.dumps(json.loads(content) | entries) if name == "model.json" else content
            )
    return output_path


@with_each_member_type
@given(fraction=st.floats(0, 0.999))
def test_load_truncated_file(name, tmp_path_factory, fraction):
    content, path = MODEL_PATH.with_stem(name).read_bytes(), tmp_path_factory.getbasetemp() / "truncated"
    path.write_bytes(content[: int(fraction * len(content))])
    with pytest.raises(ModelFileError, match="damaged"):
        qfraud.load(path)


@with_each_member_type
@given(fraction=st.floats(0, 0.999), bit=st.integers(0, 7))
def test_flipped_bit_is_refused_or_has_no_effect(name, tmp_path_factory, fraction, bit):
    content = bytearray(MODEL_PATH.with_stem(name).read_bytes())
    content[int(fraction * len(content))] ^= 1 << bit
    path = tmp_path_factory.getbasetemp() / "flipped"
    path.write_bytes(content)
    try:
        detector = qfraud.load(path)
    except ModelFileError as error:
        assert "damaged" in str(error)
    else:
        expected = json.loads(MODEL_PATH.with_name("expected.json").read_text())[name]["scores"]
        scores = detector.scores(detector.schema_.load(MODEL_PATH.with_name("rows.csv")))
        np.testing.assert_allclose(scores, expected, rtol=1e-4)


def test_load_newer_format(tmp_path):
    with pytest.raises(ModelFileError, match=r"format 99.*Upgrade"):
        qfraud.load(replace_header(tmp_path / "model", version=99))


@pytest.mark.parametrize("version", [1, FORMAT_VERSION])
@pytest.mark.parametrize("tag", ["subprocess:Popen", "qfraud.errors:InputError", "unknown"])
def test_load_unknown_tag(tmp_path, version, tag):
    with pytest.raises(ModelFileError, match="not a qfraud model"):
        qfraud.load(replace_header(tmp_path / "model", version=version, model={"object": tag, "state": {}}))


def test_load_object_with_missing_key(tmp_path):
    model = {"object": "threshold_rule", "state": {"kind": "f1"}}
    with pytest.raises(ModelFileError, match=r"threshold_rule lacks \['value'\]"):
        qfraud.load(replace_header(tmp_path / "model", version=FORMAT_VERSION, model=model))


def copy_input(X):
    return X.copy()


def test_foreign_function_loads_only_when_trusted(tmp_path):
    X, y = tables.make_numeric_table(200, 2)
    learner = make_pipeline(FunctionTransformer(copy_input), DecisionTreeClassifier(max_depth=2))
    model = qfraud.QBoostClassifier(learner=learner).fit(X, y)
    qfraud.save(model, tmp_path / "model")
    with pytest.raises(ModelFileError, match=r"trusted=.*copy_input"):
        qfraud.load(tmp_path / "model")
    loaded = qfraud.load(tmp_path / "model", trusted=[f"{__name__}.copy_input"])
    np.testing.assert_array_equal(loaded.fraud_margin(X), model.fraud_margin(X))


def test_full_disk_keeps_existing_file(tmp_path, monkeypatch):
    def raise_disk_full(descriptor):
        raise OSError("No space left on device")

    path = tmp_path / "model"
    path.write_bytes(MODEL_PATH.read_bytes())
    monkeypatch.setattr(os, "fsync", raise_disk_full)
    with pytest.raises(OSError, match="No space"):
        qfraud.save(qfraud.load(MODEL_PATH), path)
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [MODEL_PATH.read_bytes()]
