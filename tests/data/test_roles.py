import json

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from qfraud import QBoostClassifier
from qfraud.data import Columns, check_data, load_dataset
from qfraud.data.sources import SAMPLE
from qfraud.errors import InputError
from qfraud.evaluation.detector import FraudDetector


def test_sample_weights_sum_to_full_row_count():
    sample = load_dataset()
    assert SAMPLE.stat().st_size < 3_000_000
    assert "ODbL" in SAMPLE.with_name("NOTICE").read_text()
    assert (sample.is_fraud.sum(), round(sample.weight.sum())) == (492, 284_807)
    assert sample.schema.features == [*(f"V{n}" for n in range(1, 29)), "Amount"]


def test_draw_sample_reproduces_bundled_sample(full_data):
    from data.draw_sample import draw_sample

    assert_frame_equal(draw_sample(full_data / "creditcard.csv.gz"), pl.read_parquet(SAMPLE))


@pytest.mark.parametrize(
    ("name", "columns", "counts"),
    [
        ("creditcard.csv.gz", Columns(), (284_807, 492, 29)),
        ("vehicle_claims.csv", Columns("FraudFound_P"), (15_420, 923, 31)),
        ("bank_marketing.csv", Columns("y", drop="duration"), (4_119, 451, 19)),
        ("audit_risk.csv", Columns("Risk", drop="Audit_Risk"), (776, 305, 24)),
    ],
)
def test_public_files_load(full_data, name, columns, counts):
    dataset = load_dataset(full_data / name, columns)
    assert (len(dataset), dataset.is_fraud.sum(), dataset.features.width) == counts
    if name.startswith("creditcard"):
        assert (dataset.duplicate_of != dataset.source_indices).sum() == 1_081


@pytest.mark.parametrize(
    ("name", "label", "leak"),
    [("audit_risk.csv", "Risk", "Audit_Risk"), ("handbook_transactions.parquet", None, "TX_FRAUD_SCENARIO")],
)
def test_load_detects_leaks_in_public_files(full_data, name, label, leak):
    with pytest.raises(InputError, match=f"`drop='{leak}'`"):
        load_dataset(full_data / name, Columns(label))


@pytest.mark.parametrize(
    "leak",
    [
        pl.when("fraud").then(pl.col("amount")).otherwise(0.0),
        pl.when("fraud").then(pl.col("transaction_id") + " reported"),
        pl.when("fraud").then(pl.col("timestamp")),
        pl.when("fraud").then(2).otherwise(pl.int_range(200) % 2 * 2 + 1),
    ],
)
def test_load_rejects_leak_unless_dropped_or_kept(clean, leak):
    frame = clean.with_columns(fraud=pl.col("is_fraud") == "yes").with_columns(after=leak).drop("fraud")
    with pytest.raises(InputError, match="'after' alone gives the label"):
        load_dataset(frame)
    assert "after" not in load_dataset(frame, Columns(drop="after")).schema.features
    assert "after" in load_dataset(frame, Columns(keep="after")).schema.features


def test_load_excludes_ids_and_monotonic_columns(clean):
    shuffled = np.random.default_rng(0).permutation(200)
    frame = clean.with_columns(
        n=shuffled,
        card=4_000_000_000_000_000 + shuffled % 7,
        memo=pl.Series([f"ref {number}x" for number in shuffled]),
        week=pl.col("timestamp").dt.week(),
    )
    assert load_dataset(frame).schema.features == ["amount", "balance", "city", "verified"]
    assert "n" in load_dataset(frame, Columns(keep="n")).schema.features


def test_load_distinguishes_ids_from_features():
    rng, rows = np.random.default_rng(0), 400
    ids = {
        "account_number": rng.integers(10_000, 10_050, rows),
        "customer": rng.integers(10_000, 10_050, rows),
        "card_id": rng.integers(5, size=rows),
        "voucher": np.cumsum(rng.integers(1, 900, rows)),
    }
    features = {
        "income": rng.integers(20_000, 200_000, rows),
        "claims_num": rng.poisson(2, rows),
        "has_id": rng.integers(2, size=rows),
        "channel_id": rng.integers(5, size=rows),
        "Amount ($)": rng.permutation(rows),
    }
    schema = load_dataset(pl.DataFrame(ids | features | {"label": rng.random(rows) < 0.1})).schema
    assert (schema.ids, schema.features) == (list(ids), list(features))
    assert (schema.amount, schema.kinds["channel_id"]) == ("Amount ($)", "text")


def test_check_data_distinguishes_leaks_from_strong_features(caplog):
    rng, rows = np.random.default_rng(0), 20_000
    is_fraud = rng.random(rows) < 0.05
    noise = rng.normal(size=rows)
    frame = pl.DataFrame(
        {
            "strong": noise + 3 * is_fraud,
            "rule_hit": rng.random(rows) < np.where(is_fraud, 0.8, 0.01),
            "postcode": rng.integers(5_000, size=rows).astype(str),
            "charged_back": is_fraud & (rng.random(rows) < 0.6),
            "code": np.where(is_fraud, rng.choice([10, 50], rows), 1 + 2 * rng.integers(200, size=rows)),
            "label": is_fraud,
        }
    )
    actual = {leak["column"]: leak["stops_training"] for leak in check_data(frame)["leaks"]}
    assert actual == {"charged_back": False, "code": True}
    load_dataset(frame, Columns(drop="code"))
    assert f"has values in {frame['charged_back'].sum():,} rows" in caplog.text


@pytest.mark.parametrize("pair", [(1, 0), (1, -1), (2, 1), (True, False), ("fraud", "ok"), ("Y", "N")])
def test_load_label_pairs(clean, save_file, pair):
    is_fraud = (clean["is_fraud"] == "yes").to_numpy()
    frame = clean.with_columns(is_fraud=np.where(is_fraud, *pair))
    np.testing.assert_array_equal(load_dataset(save_file(frame)).is_fraud, is_fraud)
    np.testing.assert_array_equal(load_dataset(frame, Columns(positive=pair[1])).is_fraud, ~is_fraud)


def test_load_excludes_unlabeled_rows(clean, caplog):
    frame = clean.with_columns(clean["is_fraud"].clone().scatter([0, 1, 2], [None, "", "pending"]))
    with caplog.at_level("INFO", "qfraud"):
        dataset = load_dataset(frame)
    assert (len(dataset), dataset.source_row_count, dataset.source_indices[0]) == (197, 200, 3)
    assert "Left out 3 of 200 rows" in caplog.text


def test_load_rejects_third_label(clean):
    with pytest.raises(InputError, match=r"3 distinct values.*'maybe'"):
        load_dataset(clean.with_columns(clean["is_fraud"].clone().scatter(7, "maybe")))


def test_load_joins_label_file_by_id(clean, save_file):
    rows, expected = save_file(clean.drop("is_fraud")), (clean["is_fraud"] == "yes").to_numpy()
    labels = save_file(clean["transaction_id", "amount", "is_fraud"].reverse(), "labels.csv")
    np.testing.assert_array_equal(load_dataset(rows, Columns(labels=labels)).is_fraud, expected)
    frauds = save_file(clean.filter(expected)[["transaction_id"]], "frauds.csv")
    listed = load_dataset(rows, Columns(labels=frauds, unlabelled="legitimate"))
    np.testing.assert_array_equal(listed.is_fraud, expected)
    conflicting = save_file("transaction_id,is_fraud\n00003,1\n00003,0\n", "torn.csv")
    with pytest.raises(InputError, match="two different labels"):
        load_dataset(rows, Columns(labels=conflicting))


def test_column_options_match_normalized_names(clean):
    assert load_dataset(clean, Columns("Is Fraud", drop="CITY")).schema.unused["city"] == "dropped"
    with pytest.raises(InputError, match="Did you mean 'balance'"):
        load_dataset(clean, Columns(drop="balanse"))


@pytest.mark.parametrize("template", ["^{}$", "^.*{}|x$", "* {}", "{}"])
def test_load_regex_like_column_names(clean, save_file, template):
    names = {name: template.format(name) for name in clean.columns}
    rows = clean.with_columns(clean["city"].clone().scatter(0, None)).rename(names)
    columns = Columns(names["is_fraud"], ids=names["transaction_id"], keep=names["city"])
    dataset = load_dataset(save_file(rows), columns)
    assert dataset.schema.features == [names[name] for name in ("amount", "balance", "city", "verified")]
    assert dataset.take_subsets([np.arange(200)])[0].features.rows() == rows[dataset.schema.features].rows()
    assert dataset.schema.load(rows).features.rows() == dataset.features.rows()
    assert dataset.ids.columns == [names["transaction_id"]]
    assert [column["name"] for column in check_data(rows, columns)["columns"]] == rows.columns


def test_period_keeps_source_counts(clean):
    dataset = load_dataset(clean, Columns(start="2024-01-10", end="2024-01-20"))
    is_in_period = clean["timestamp"].dt.day().is_between(10, 20) & (clean["timestamp"].dt.month() == 1)
    np.testing.assert_array_equal(dataset.source_indices, is_in_period.arg_true())
    assert (dataset.source_row_count, dataset.source_fraud_count) == (200, 20)


def test_batches_match_columns_by_name(clean, save_file):
    dataset = load_dataset(clean)
    other = clean.with_columns(extra=1).drop("is_fraud")
    (batch,) = dataset.schema.batches(save_file(other[other.columns[::-1]].rename(str.upper)))
    assert_frame_equal(batch.features, dataset.features)
    assert batch.ids["TRANSACTION_ID"].to_list() == clean["transaction_id"].to_list()
    with pytest.raises(InputError, match="lacks columns that the model learned from: 'balance'"):
        list(dataset.schema.batches(clean.drop("balance")))


@pytest.mark.parametrize("trained", [("Y", "N"), ("yes", "no"), (1, 0), (True, False)])
@pytest.mark.parametrize("scored", [("Yes", "No"), (1.0, 0.0), (True, False)])
def test_schema_normalizes_boolean_spellings(clean, save_file, trained, scored):
    is_set = (clean["verified"] == "true").to_numpy()
    dataset = load_dataset(save_file(clean.with_columns(verified=np.where(is_set, *trained))))
    other = clean.with_columns(verified=np.where(is_set, *scored))
    assert_frame_equal(dataset.schema.read_features(other), dataset.features)


def test_unseen_category_scores_as_missing(clean):
    frame = clean.with_columns(is_fraud=(pl.col("city") == "Zürich") & (pl.col("balance") > 0))
    detector = FraudDetector(QBoostClassifier(random_state=0)).fit(load_dataset(frame))
    row = frame["is_fraud"].arg_true()[0]
    before, unseen, missing = (
        detector.scores(frame.with_columns(frame["city"].clone().scatter(row, city)))
        for city in ("Zürich", "Atlantis", None)
    )
    np.testing.assert_array_equal(unseen, missing)
    assert np.flatnonzero(unseen != before).tolist() == [row]


def test_check_command_reports_leak_without_failing(clean, save_file, qfraud):
    frame = clean.with_columns(clean["balance"].clone().scatter([4, 5], None), after=pl.col("is_fraud"))
    path = save_file(pl.concat([frame, frame[:3]]))
    summary = json.loads(qfraud("data", "check", path, "--json").stdout)
    columns = {column["name"]: column for column in summary["columns"]}
    assert (summary["repeats"], columns["balance"]["missing"], columns["city"]["distinct"]) == (3, 2, 3)
    assert columns["amount"]["roles"] == ["feature", "amount"]
    assert [(leak["column"], leak["stops_training"]) for leak in summary["leaks"]] == [("after", True)]
    assert "it is named as an id" in qfraud("data", "check", path).stdout


def test_digit_strings_are_codes_only_if_typed_and_unordered(tmp_path):
    generator = np.random.default_rng(0)
    frame = pl.DataFrame(
        {
            "store": generator.permutation(5000)[generator.zipf(1.3, 4000) % 300].astype(str),
            "age": generator.poisson(40, 4000).astype(str),
            "is_fraud": (generator.random(4000) < 0.1).astype(int),
        }
    )
    frame.write_csv(tmp_path / "rows.csv")
    assert load_dataset(frame).schema.kinds == {"store": "text", "age": "number"}
    assert load_dataset(tmp_path / "rows.csv").schema.kinds == {"store": "number", "age": "number"}
