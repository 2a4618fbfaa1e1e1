"""Exported models score as the library does."""

from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest
from scipy.special import expit

import qfraud
from qfraud import Baseline, FraudDetector, QBoostClassifier
from qfraud.core.encoding import Encoder
from qfraud.data import Columns, add_features, load_dataset
from qfraud.errors import InputError
from qfraud.evaluation.training import Preparation
from qfraud.production.export.constants import DIALECT_NAMES
from qfraud.qboost.constants import BIN_COUNT
from qfraud.qboost.features.expressions import Binned, Column, Comparison, Lookup, Projection
from qfraud.qboost.pair_tables.tables import WeightedTables
from tests import tables, transactions
from tests.production.export.runtimes import TABLE_NAME, run_export
from tests.storage.make_fixtures import FIXTURE_DIRECTORY

SPECIAL_TEXTS = [
    "it's",
    'a"b',
    "x'); DROP TABLE t; --",
    "back\\slash\\",
    "100%s",
    "Zürich",
    "two\nlines",
    "{1,?}",
]
SPECIAL_NAME = 'amount "net"; --'


@pytest.fixture(params=["onnx", *DIALECT_NAMES])
def score_export(request, tmp_path):
    """A function that exports a model and runs the export on a frame."""

    def export_and_run(model, frame):
        is_onnx = request.param == "onnx"
        path = tmp_path / ("model.onnx" if is_onnx else "model.sql")
        qfraud.export_model(
            model, path, **({} if is_onnx else {"dialect": request.param, "table": TABLE_NAME})
        )
        return run_export(request.param, path, frame, lambda: request.getfixturevalue("postgresql"))

    return export_and_run


def make_transactions(row_count, seed):
    frame, _ = tables.make_mixed_frame(row_count, seed)
    generator = np.random.default_rng(seed)
    note_indices, account_ages = (
        generator.integers(8, size=row_count),
        generator.integers(400, size=row_count),
    )
    times = [datetime(2024, 1, 1) + timedelta(hours=hour) for hour in range(row_count)]
    frame = frame.with_columns(
        note=np.array(SPECIAL_TEXTS)[note_indices],
        branch=pl.Series(generator.integers(4, size=row_count)).cast(pl.String).str.zfill(3),
        score=generator.normal(size=row_count).round(1),
        timestamp=pl.Series(times),
        signup_time=pl.Series(
            [time - timedelta(days=int(age)) for time, age in zip(times, account_ages, strict=True)]
        ),
    )
    effects = (
        pl.col("amount").log()
        + pl.col("score")
        + 2 * (pl.col("channel") == "phone")
        + 2 * (pl.col("branch") == "001")
    )
    margin = (
        frame.select(effects + 2 * pl.col("abroad")).to_series().to_numpy()
        + note_indices % 3
        - account_ages / 100
    )
    is_fraud = margin + generator.logistic(size=row_count) > 7
    return frame.rename({"amount": SPECIAL_NAME}).with_columns(is_fraud=is_fraud)


@pytest.fixture(scope="module")
def detector():
    dataset = load_dataset(make_transactions(3000, seed=0), Columns(categories=("branch",)))
    return FraudDetector(QBoostClassifier(), preparation=Preparation(undersample=2)).fit(dataset)


def test_detector_export_matches_batch(detector, score_export):
    frame = make_transactions(300, seed=1).drop("is_fraud")
    position = pl.int_range(pl.len())
    frame = frame.with_columns(
        channel=pl.when(position % 3 == 0).then(pl.col("channel").str.to_uppercase()).otherwise("channel"),
        merchant=pl.when(position % 4 == 0).then(pl.lit("unseen")).otherwise("merchant"),
        branch=pl.col("branch").cast(pl.Int64),
    )
    frame = frame.with_columns(
        pl.when(position % 17 != index).then(name).alias(name) for index, name in enumerate(frame.columns)
    )
    assert detector.schema_.date_differences
    np.testing.assert_allclose(score_export(detector, frame), detector.scores(frame), atol=1e-6)


def test_export_with_history_features_reads_feature_columns(score_export, caplog):
    detector, rows = transactions.get_detector(), transactions.make_transactions()
    frame = add_features(rows, transactions.SETTINGS).frame[-60:]
    expected = detector.scores(rows[-60:], history=rows[:-60])
    np.testing.assert_allclose(score_export(detector, frame), expected, atol=1e-6)
    assert "does not compute history features" in caplog.text and "card_id_mean_5d" in caplog.text


def test_every_expression_matches_compiled_evaluator(score_export, monkeypatch):
    generator = np.random.default_rng(0)
    numbers = [0.0, 1.0, -2.5, 0.1, 3.0, np.inf, -np.inf, np.nan, None]
    frame = pl.DataFrame(
        {
            "x": pl.Series(generator.choice(numbers, 600).tolist(), dtype=pl.Float64),
            "y": pl.Series(generator.choice(numbers, 600).tolist(), dtype=pl.Float64),
            "few": generator.choice([*SPECIAL_TEXTS, None], 600).tolist(),
            "many": generator.choice([*SPECIAL_TEXTS, *map(str, range(60)), None], 600).tolist(),
        }
    )
    encoder = Encoder(frame[:100])
    matrix = encoder.transform(frame)
    x, y, few, many = map(Column, range(4))
    edges = np.array([-2.5, 0, 0.1, 0.4, 1, 3])
    binned_x = Binned(x, edges, 0, False)
    codes = np.nan_to_num(matrix[:200, 2:], nan=-1).astype(np.int64)

    def make_lookup(operands, keys, default):
        keys = np.unique(keys, axis=0)
        return Lookup(operands, keys, generator.normal(size=len(keys)), default, "count")

    values = [
        few,
        Comparison(x, y, True),
        Comparison(x, y, False),
        Comparison(x, make_lookup((many,), codes[:50, 1:], np.nan), True),
        make_lookup((few, many), codes[:80], 0.2),
        make_lookup((few, binned_x), np.column_stack([codes[:, 0], generator.integers(8, size=200)]), np.nan),
        Projection(
            (x, y), np.array([-1.0, -9]), np.array([2.0, 9]), np.array([0.3, -1]), np.array([0.7, -0.1])
        ),
    ]
    axes = [binned_x, *(Binned(value, edges, index % 3, False) for index, value in enumerate(values))]
    pairs = np.array([(0, index) for index in range(len(axes))])
    cells = generator.normal(size=(len(pairs), BIN_COUNT, BIN_COUNT)).astype(np.float32)
    weighted_tables = WeightedTables(axes, pairs, cells, -1.0, False)
    model = QBoostClassifier()
    model.encoder_ = encoder
    monkeypatch.setattr(model, "get_weighted_tables", lambda: weighted_tables)
    np.testing.assert_allclose(score_export(model, frame), expit(weighted_tables(matrix)), atol=1e-6)


def test_format_1_model_export_matches_batch(score_export):
    path = FIXTURE_DIRECTORY / "format-1" / "interactions" / "qboost.qfraud"
    detector, frame = qfraud.load(path), pl.read_csv(path.with_name("rows.csv"))
    np.testing.assert_allclose(score_export(detector, frame), detector.scores(frame), atol=1e-5)


@pytest.mark.parametrize(
    ("model", "message"),
    [(Baseline("logistic"), "Baseline"), (QBoostClassifier(learner="logistic"), "logistic")],
)
def test_other_models_are_refused_by_name(model, message, tmp_path):
    with pytest.raises(InputError, match=message):
        qfraud.export_model(model.fit(*tables.make_numeric_table(200)), tmp_path / "model.onnx")
    assert not list(tmp_path.iterdir())


def test_command_replaces_only_an_export(detector, request, tmp_path):
    run_command = request.getfixturevalue("qfraud")
    qfraud.save(detector, tmp_path / "model")
    arguments = ["export", tmp_path / "model", "-o", tmp_path / "query.sql", "--dialect", "sqlite"]
    assert "needs --table" in run_command(*arguments).output
    (tmp_path / "query.sql").write_text("SELECT 1")
    assert "--force" in run_command(*arguments, "--table", "rows").output
    assert run_command(*arguments, "--table", "rows", "--force").exit_code == 0
    assert run_command(*arguments, "--table", "main.rows").exit_code == 0
    assert 'FROM "main"."rows"' in (tmp_path / "query.sql").read_text()
