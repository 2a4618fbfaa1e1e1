"""Files of every released format open and score as they did when they were written."""

import json
import zipfile

import numpy as np
import pytest

import qfraud
from qfraud.data import load_with_history
from qfraud.storage.migration import migrate_v1_to_v2
from qfraud.storage.registry import STORED_CLASSES
from tests import tables
from tests.storage.make_fixtures import FIXTURE_DIRECTORY, KERNEL_INPUTS, describe_parameters


def make_test_id(path):
    return "-".join(path.relative_to(FIXTURE_DIRECTORY).with_suffix("").parts)


def read_expected(path):
    return json.loads(path.with_name("expected.json").read_text())


@pytest.mark.parametrize("path", sorted(FIXTURE_DIRECTORY.glob("*/*/*.qfraud")), ids=make_test_id)
def test_stored_detector_scores_unchanged(path, tmp_path):
    expected = read_expected(path)[path.stem]
    detector = qfraud.load(path)
    rows = load_with_history(detector.schema_, path.with_name("rows.csv"))
    scores = detector.scores(rows)
    np.testing.assert_allclose(scores, expected["scores"], rtol=1e-4)
    assert detector.predict(rows).tolist() == expected["alerts"]
    assert [[reason[0] for reason in row[:1]] for row in detector.reasons(rows)] == expected["first_reasons"]

    qfraud.save(detector, tmp_path / "copy.qfraud")
    np.testing.assert_array_equal(qfraud.load(tmp_path / "copy.qfraud").scores(rows), scores)


@pytest.mark.parametrize("path", sorted(FIXTURE_DIRECTORY.glob("*/objects/objects.zip")), ids=make_test_id)
def test_stored_objects_unchanged(path):
    objects, expected = qfraud.load(path), read_expected(path)
    assert list(objects["selector"].get_feature_names_out()) == expected["selected"]
    assert objects["selector"].transform(tables.make_mixed_frame(9)[0]).columns == expected["selected"]
    np.testing.assert_allclose(objects["kernel"](KERNEL_INPUTS), expected["gram"], atol=1e-12)
    for estimator, parameters in zip(objects["estimators"], expected["parameters"], strict=True):
        assert parameters.items() <= describe_parameters(estimator).items()


def test_every_tag_has_fixture():
    tags = set()
    for path in [*FIXTURE_DIRECTORY.glob("*/*/*.qfraud"), *FIXTURE_DIRECTORY.glob("*/*/*.zip")]:
        header = json.loads(zipfile.Path(path, "model.json").read_text())
        tree = migrate_v1_to_v2(header["model"]) if header["version"] == 1 else header["model"]
        json.loads(json.dumps(tree), object_hook=lambda node: tags.add(node.get("object")))
    assert tags - {None} == set(STORED_CLASSES)
