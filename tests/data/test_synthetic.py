import numpy as np
import polars as pl

from qfraud.data.synthetic import generate_paper_dataset, ledger


def test_paper_dataset_matches_legacy_generator():
    draws = np.random.RandomState(42).standard_normal((500, 12))
    values = generate_paper_dataset().drop("transaction_id", "is_fraud").to_numpy()
    np.testing.assert_allclose(values[:450], draws[:450] / 2)
    np.testing.assert_allclose(values[450:] - draws[450:] * 1.5, [[1.5, -1, 0.8] + [0] * 9] * 50, atol=1e-12)
    assert generate_paper_dataset()["is_fraud"].to_list() == [0] * 450 + [1] * 50


def test_ledger_is_deterministic_and_labels_round_trips_legitimate():
    rows = ledger(3_000)
    assert rows.equals(ledger(3_000))
    assert not rows.equals(ledger(3_000, seed=1))
    assert len(rows) == 3_000
    assert rows["timestamp"].is_sorted()
    labels = dict(rows.group_by("pattern").agg(pl.mean("is_fraud")).rows())
    assert labels == {"ordinary": 0, "takeover": 1, "bogus vendor": 1, "round trip": 0}


def test_generate_writes_ground_truth_to_separate_file(qfraud, tmp_path):
    qfraud("data", "generate", "--rows", 2_000, "-o", tmp_path / "a.csv", "--truth", tmp_path / "b.csv")
    rows, truth = pl.read_csv(tmp_path / "a.csv"), pl.read_csv(tmp_path / "b.csv")
    assert rows["transaction_id"].str.starts_with("SYNTHETIC").all()
    assert "pattern" not in rows.columns
    assert truth.columns == ["transaction_id", "pattern"]


def test_generate_replaces_only_its_own_output(qfraud, clean, save_file, tmp_path):
    assert "--force" in qfraud("data", "generate", "paper", "-o", save_file(clean)).stderr
    assert [qfraud("data", "generate", "paper", "-o", tmp_path / "a.csv").exit_code for _ in range(2)] == [
        0,
        0,
    ]
