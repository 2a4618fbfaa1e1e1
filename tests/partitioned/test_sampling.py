import json

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from sklearn.metrics import average_precision_score

from qfraud import QBoostClassifier
from qfraud.data import Columns, load_dataset
from qfraud.errors import InputError
from qfraud.evaluation.experiment import run_experiment
from qfraud.evaluation.parts import Splitting
from qfraud.evaluation.scoring import score_file
from qfraud.partitioned import is_large, sampled_parts, score_partitions
from tests.partitioned.support import make_transactions, write_directory

ROWS_IN_MEMORY = 8_000


def sample_split(source, *arguments, **options):
    return sampled_parts(source, *arguments, rows_in_memory=ROWS_IN_MEMORY, **options)


def get_ids(dataset):
    return dataset.ids["transaction_id"].cast(pl.Int64).to_list()


@pytest.fixture(scope="module")
def data_split(directory):
    return sample_split(directory)


@pytest.fixture(scope="module")
def detector(data_split):
    return run_experiment(QBoostClassifier(), data_split).detector


def test_sample_keeps_rare_frauds_and_total_weight(data_split, frame):
    train, test, fraud_count = data_split.train, data_split.test, frame["is_fraud"].sum()
    assert len(train) + len(test) == data_split.metadata["sampled_rows"] < ROWS_IN_MEMORY
    assert (train.source_row_count, train.source_fraud_count) == (len(frame), fraud_count)
    assert train.is_fraud.sum() + test.is_fraud.sum() == fraud_count
    assert train.weight.sum() == pytest.approx(0.8 * len(frame), rel=0.1)
    assert test.weight.sum() == pytest.approx(0.2 * len(frame), rel=0.15)
    assert not set(get_ids(train)) & set(get_ids(test))


@pytest.mark.parametrize("layout", ["one file in slices", "csv"])
def test_sample_is_independent_of_file_layout(data_split, frame, tmp_path, monkeypatch, layout):
    monkeypatch.setattr("qfraud.partitioned.partitions.MAX_PARTITION_CELLS", 50_000)
    other = sample_split(write_directory(tmp_path, frame, *([[9_999], "csv"] if layout == "csv" else [[]])))
    for expected, actual in ((data_split.train, other.train), (data_split.test, other.test)):
        assert get_ids(expected) == get_ids(actual)
        assert np.array_equal(expected.weight, actual.weight)


def test_sample_depends_on_seed(data_split, directory):
    assert get_ids(sample_split(directory, seed=1).train) != get_ids(data_split.train)


def test_sampled_training_matches_full_training(directory, tmp_path):
    new_rows = make_transactions(60_000, seed=1)
    sampled = run_experiment(
        QBoostClassifier(), sample_split(directory, test=write_directory(tmp_path, new_rows, [500]))
    )
    rows = load_dataset(directory)
    full_model = QBoostClassifier().fit(rows.features, rows.is_fraud)
    scores = sampled.detector.scores(new_rows)
    actual_ap = average_precision_score(new_rows["is_fraud"], scores)
    full_model_ap = average_precision_score(
        new_rows["is_fraud"], full_model.fraud_margin(rows.schema.read_features(new_rows))
    )
    assert actual_ap > full_model_ap - 0.02
    assert sampled.metrics["average_precision"] == pytest.approx(actual_ap, abs=0.01)
    assert scores.mean() == pytest.approx(new_rows["is_fraud"].mean(), rel=0.15)


def test_sample_limits_common_frauds(tmp_path):
    frame = make_transactions(40_000, intercept=-2)
    data_split = sample_split(write_directory(tmp_path, frame, [20_000]))
    assert data_split.metadata["sampled_rows"] < ROWS_IN_MEMORY < frame["is_fraud"].sum()
    fraud_count = sum(rows.weight[rows.is_fraud].sum() for rows in (data_split.train, data_split.test))
    assert fraud_count == pytest.approx(frame["is_fraud"].sum(), rel=0.06)


def test_test_sample_is_bounded_under_distribution_shift(directory, tmp_path):
    shifted = make_transactions(40_000, seed=1).with_columns(pl.col("a") + 3)
    test = sample_split(directory, test=write_directory(tmp_path, shifted, [10_000, 20_000])).test
    assert len(test) < ROWS_IN_MEMORY
    assert test.weight.sum() == pytest.approx(len(shifted), rel=0.1)


def test_split_keeps_duplicates_together(frame, tmp_path):
    data_split = sample_split(write_directory(tmp_path, pl.concat([frame[:15_000]] * 2), [15_000]))
    assert not set(get_ids(data_split.train)) & set(get_ids(data_split.test))
    assert (data_split.train.weight[data_split.train.is_fraud] == 2).all()


def test_group_split_keeps_cards_together(directory, frame):
    data_split = sample_split(directory, Columns(group="card_id"), Splitting("group"))
    train, test = (set(frame["card_id"][get_ids(rows)]) for rows in (data_split.train, data_split.test))
    assert test
    assert not train & test


def test_time_split_is_independent_of_later_rows(directory, frame, tmp_path):
    start = 24 * 86_400
    splitting = Splitting("time", label_delay="2d", test_from=str(start))
    data_split = sample_split(directory, None, splitting)
    assert data_split.train.time.max() < start - 2 * 86_400 < start <= data_split.test.time.min()
    changed = frame.with_columns(b=pl.when(pl.col("Time") >= start).then(-pl.col("b")).otherwise("b"))
    other = sample_split(write_directory(tmp_path, changed, [100]), None, splitting)
    assert get_ids(other.train) == get_ids(data_split.train)
    assert np.array_equal(other.train.weight, data_split.train.weight)


def test_time_split_infers_test_start(directory):
    assert sample_split(directory, None, Splitting("time")).test.time.min() / 86_400 == pytest.approx(
        24, abs=1.5
    )


def test_sample_applies_weights_period_and_missing_labels(frame, tmp_path):
    label = pl.when(pl.col("transaction_id") % 10 > 0).then(
        pl.col("is_fraud").replace_strict([0, 1], ["n", "y"])
    )
    source = write_directory(tmp_path, frame.with_columns(is_fraud=label, times=3.0), [100])
    data_split = sample_split(source, Columns(weight="times", end=str(15 * 86_400)))
    assert data_split.train.time.max() <= 15 * 86_400
    assert data_split.train.weight.sum() + data_split.test.weight.sum() == pytest.approx(
        3 * 0.9 * 20_000, rel=0.1
    )


@pytest.mark.parametrize(
    ("corrupt", "message"),
    [
        (lambda rows: rows.drop("b"), r"99\.parquet lacks columns .*'b'"),
        (lambda rows: rows.with_columns(is_fraud=2), "is_fraud"),
        (lambda rows: rows.with_columns(is_fraud=pl.col("transaction_id")), "distinct values"),
        (
            lambda rows: rows.with_columns(rows["a"].cast(pl.String).scatter(122, "oops")),
            r"99\.parquet, row 123.*oops",
        ),
    ],
)
def test_error_names_invalid_file(frame, tmp_path, corrupt, message):
    corrupt(frame[:500]).write_parquet(write_directory(tmp_path, frame[500:], []) / "99.parquet")
    with pytest.raises(InputError, match=message):
        sample_split(tmp_path)


def test_truncated_file_raises_without_output(frame, detector, tmp_path):
    source = write_directory(tmp_path / "in", frame, [20_000])
    (source / "01.parquet").write_bytes((source / "01.parquet").read_bytes()[:-100])
    for function in (sample_split, lambda source: score_partitions(detector, source, tmp_path / "out.csv")):
        with pytest.raises(InputError, match=r"01\.parquet is corrupt"):
            function(source)
    assert list(tmp_path.iterdir()) == [source]


def test_score_partitions_matches_score_file(directory, detector, tmp_path):
    summaries = [
        score(detector, directory, tmp_path / f"{score.__name__}.csv")
        for score in (score_file, score_partitions)
    ]
    assert (tmp_path / "score_file.csv").read_bytes() == (tmp_path / "score_partitions.csv").read_bytes()
    assert summaries[0].alerts == summaries[1].alerts > 0
    assert summaries[0].first_reasons == summaries[1].first_reasons
    assert_frame_equal(summaries[0].top_rows, summaries[1].top_rows)


def test_is_large_applies_row_limit(directory, frame, tmp_path, monkeypatch):
    assert not is_large(None, 1_000)
    assert not is_large(directory)
    assert not is_large(directory, len(frame))
    assert is_large(directory, len(frame) - 1)
    assert is_large(directory / "00.parquet", ROWS_IN_MEMORY, test=directory)
    monkeypatch.setattr("qfraud.partitioned.partitions.MAX_MEMORY_CELLS", 100_000)
    assert is_large(directory)


def test_commands_train_and_score_directory(qfraud, directory, frame, detector, tmp_path):
    model, output = tmp_path / "model.qfraud", tmp_path / "scores.parquet"
    result = qfraud("qboost", directory, "--rows-in-memory", ROWS_IN_MEMORY, "--save", model, "--json")
    summary = json.loads(result.stdout)
    assert (summary["data"]["rows"], summary["data"]["positives"]) == (len(frame), frame["is_fraud"].sum())
    assert "estimates" in result.stderr
    assert qfraud("score", model, directory, "-o", output).exit_code == 0
    scored = pl.read_parquet(output)
    assert scored["transaction_id"].equals(frame["transaction_id"])
    assert np.array_equal(scored["score"], detector.scores(frame))


def test_default_split_is_by_time_and_refit_excludes_whole_source(data_split, directory):
    assert data_split.metadata["kind"] == "time" and data_split.train.time.max() < data_split.test.time.min()
    experiment = run_experiment(QBoostClassifier(), data_split, refit=True)
    all_rows = experiment.detector.schema_.load(directory)
    remaining, _ = experiment.detector.exclude_training_rows(all_rows)
    assert len(remaining) == pytest.approx(0.2 * len(all_rows), rel=0.2)
    with pytest.raises(InputError, match="used in training"):
        experiment.final_detector.exclude_training_rows(all_rows)


@pytest.mark.parametrize(("dropped", "kind"), [(["Time"], "group"), (["Time", "card_id"], "stratified")])
def test_default_split_without_time_keeps_reindexed_copies_together(frame, tmp_path, dropped, kind):
    copies = pl.concat([frame[:8_000].drop(dropped)] * 2).with_columns(transaction_id=pl.int_range(16_000))
    data_split = sample_split(write_directory(tmp_path, copies, [8_000]))
    train, test = ({index % 8_000 for index in get_ids(rows)} for rows in (data_split.train, data_split.test))
    assert data_split.metadata["kind"] == kind and test and not train & test
