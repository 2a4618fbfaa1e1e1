"""Tests of the audit, on tables with labeled fraud and an injected cluster that is labeled legitimate."""

import json

import numpy as np
import polars as pl
import pytest

from qfraud.audit import Audit, AuditSettings, summarise
from qfraud.audit.queue import QueueSource, fill_queue
from qfraud.data import load_dataset
from qfraud.data.synthetic import ledger
from qfraud.errors import InputError


def make_table(
    seed,
    row_count=2000,
    column_count=8,
    cluster_size=30,
    dimension=3,
    shift=3.0,
    scale=0.3,
    background="normal",
):
    """Return a frame, the injected cluster's row indices, and the names of its columns."""
    generator = np.random.default_rng(seed)
    X = (
        generator.standard_t(4, (row_count, column_count)) * 0.8
        if background == "heavy"
        else generator.normal(size=(row_count, column_count))
    )
    if background == "correlated":
        X = (X + generator.normal(size=(row_count, 1))) / np.sqrt(2)
    fraud_indices, cluster_indices = np.split(generator.permutation(row_count)[: 60 + cluster_size], [60])
    X[fraud_indices, :2] += [3, -3]
    cluster_columns = generator.choice(np.arange(2, column_count), dimension, replace=False)
    X[np.ix_(cluster_indices, cluster_columns)] = generator.normal(
        shift * generator.choice([-1, 1], dimension), scale, (cluster_size, dimension)
    )
    frame = pl.DataFrame(
        np.exp(X) if background == "skewed" else X, [f"c{i}" for i in range(column_count)], orient="row"
    )
    return (
        frame.with_columns(is_fraud=np.isin(np.arange(row_count), fraud_indices)),
        cluster_indices,
        {f"c{i}" for i in cluster_columns},
    )


def run_audit(frame, **settings):
    return Audit(load_dataset(frame, require_label=False), AuditSettings(**settings))


def find_best_match(clusters, cluster_indices):
    """Return the index and the Jaccard index of the cluster that best matches the injected one."""
    jaccard = [
        len(np.intersect1d(rows, cluster_indices)) / len(np.union1d(rows, cluster_indices))
        for rows in clusters
    ]
    return int(np.argmax(jaccard)), max(jaccard)


SCENARIOS = {
    "default": {},
    "two columns": {"dimension": 2},
    "one column": {"dimension": 1, "shift": 6},
    "small shift and scale": {"shift": 2, "scale": 0.15},
    "large shift and scale": {"shift": 5, "scale": 0.6},
    "large": {"cluster_size": 100},
    "small table": {"row_count": 500, "cluster_size": 20},
    "wide table": {"column_count": 20},
    "long table": {"row_count": 60_000, "column_count": 6, "cluster_size": 40, "shift": 3.5},
    "heavy tails": {"background": "heavy"},
    "skewed": {"background": "skewed"},
    "correlated": {"background": "correlated"},
}


@pytest.mark.parametrize(("seed", "scenario"), list(enumerate(SCENARIOS, 100)))
def test_screening_finds_injected_cluster_without_labels(seed, scenario):
    frame, cluster_indices, columns = make_table(seed, **SCENARIOS[scenario])
    audit = run_audit(frame.drop("is_fraud"))
    index, jaccard = find_best_match(audit.clusters, cluster_indices)
    assert jaccard > 0.7
    assert {trait["column"] for trait in audit.traits[index][: len(columns)]} == columns
    assert np.isin(cluster_indices, audit.queue["row"] - 1).mean() > 0.7
    assert summarise(audit)["mode"] == "one-class"


@pytest.mark.parametrize("background", ["normal", "heavy", "skewed", "correlated"])
def test_screening_reports_no_cluster_in_background(background):
    frame, _, _ = make_table(7, cluster_size=0, background=background)
    assert run_audit(frame.filter(~pl.col("is_fraud")).drop("is_fraud")).clusters == []


def make_heavy_tailed_ledger(seed, tail):
    generator, row_count = np.random.default_rng(seed), 5000
    amounts = generator.lognormal(4.5, 1.8, (2, row_count))
    if tail == "pareto":
        amounts = 20 * generator.pareto(1.1, (2, row_count)) + 1
    return {
        "amount": amounts[0].round(2),
        "balance": amounts[1] * generator.choice([10, -10], row_count, p=[0.85, 0.15]),
        "hour": generator.uniform(0, 24, row_count),
        "channel": generator.choice(["web", "shop", "wire"], row_count),
    }


@pytest.mark.parametrize(
    ("tail", "ranges"),
    [
        ("lognormal", {"amount": (9900, 9999)}),
        ("lognormal", {"amount": (480, 499), "hour": (2, 3)}),
        ("pareto", {"amount": (2400, 2500), "hour": (16, 18)}),
    ],
)
def test_screening_finds_small_cluster_among_heavy_tailed_amounts(tail, ranges):
    columns = make_heavy_tailed_ledger(0, tail)
    assert run_audit(pl.DataFrame(columns)).clusters == []
    for name, bounds in ranges.items():
        columns[name][:25] = np.random.default_rng(bounds).uniform(*bounds, 25)
    audit = run_audit(pl.DataFrame(columns))
    assert find_best_match(audit.clusters[:1], np.arange(25))[1] > 0.7
    assert audit.traits[0][0]["column"] == "amount"


def test_queue_includes_cluster_missed_by_primary_model():
    frame, cluster_indices, _ = make_table(1)
    audit, other = (
        run_audit(frame, queue=100),
        run_audit(frame, primary="logistic", queue=100, reserve=0, skip_frauds=True),
    )
    assert audit.is_passed[cluster_indices].mean() > 0.9
    assert np.isin(cluster_indices, audit.queue["row"] - 1).mean() > 0.8
    assert (audit.queue["source"] == "primary").to_list() == [True, False] * 50
    assert audit.queue.filter(source="primary")["labelled_fraud"].sum() > 35
    assert find_best_match(audit.clusters_by_kernel["rbf"], cluster_indices)[1] > 0.7
    np.testing.assert_array_equal(other.scores["one_class"], audit.scores["one_class"])
    assert np.isin(cluster_indices, other.queue["row"] - 1).mean() < 0.3
    assert other.queue["labelled_fraud"].sum() == 0


def test_scores_are_out_of_fold_with_duplicate_rows():
    frame, _, _ = make_table(2, row_count=300)
    frame = frame.with_columns(is_fraud=np.random.default_rng(0).random(300) < 0.3)
    models = summarise(run_audit(pl.concat([frame, frame])))["models"]
    assert all(0.35 < result["roc_auc"] < 0.65 for result in models.values())


def test_too_few_frauds_fall_back_to_one_class(caplog):
    frame, cluster_indices, _ = make_table(3, row_count=600)
    audit = run_audit(frame.with_columns(is_fraud=np.arange(600) < 2))
    assert "found 2 frauds in 600 labeled rows" in caplog.text
    assert find_best_match(audit.clusters, cluster_indices)[1] > 0.7


def test_invalid_input_error_names_limit():
    with pytest.raises(InputError, match=r"at least 50 rows; got 20"):
        run_audit(make_table(0)[0].head(20).drop("is_fraud"))
    with pytest.raises(InputError, match=r"reserve.*1\.5"):
        AuditSettings(reserve=1.5)


def test_fill_queue_allocates_by_weight_and_reassigns_unused_entries():
    candidates = [QueueSource("a", np.arange(100, 200)), QueueSource("b", np.arange(200, 300), 0.5)]
    sources = list(fill_queue(np.arange(100), candidates, 100, 0.3).values())
    assert [sources.count(source) for source in ("primary", "a", "b")] == [70, 20, 10]
    assert sources[:10].count("primary") == 7
    assert list(fill_queue(np.arange(3), [QueueSource("a", np.array([7, 1]))], 9, 0.5)) == [0, 7, 1, 2]


def test_command_with_partially_labeled_ledger(qfraud, tmp_path):
    rows = ledger(6_000)
    is_new = pl.int_range(pl.len()) >= 5_000
    rows.drop("pattern").with_columns(
        transaction_id="=" + pl.col("transaction_id"), is_fraud=pl.when(~is_new).then("is_fraud")
    ).rename({"type": "<i>type"}).write_csv(source := tmp_path / "ledger.csv")
    outputs = [
        "-o",
        tmp_path / "queue.csv",
        "--members",
        tmp_path / "members.csv",
        "--report",
        tmp_path / "page.html",
    ]
    summary = json.loads(qfraud("audit", source, "--primary", "qboost", *outputs, "--json").stdout)
    cluster = summary["clusters"][0]
    assert (rows["pattern"][np.array(cluster["rows"]) - 1] == "round trip").mean() > 0.6
    assert {trait["column"]: trait["values"] for trait in cluster["traits"]}["<i>type"] == "wire"
    queue = pl.read_csv(tmp_path / "queue.csv")
    assert queue["rank"].to_list() == list(range(1, 201))
    assert queue["transaction_id"].to_list() == ("'=" + rows["transaction_id"][queue["row"] - 1]).to_list()
    assert (queue["labelled_fraud"].is_null() == (queue["row"] > 5_000)).all()
    assert pl.read_csv(tmp_path / "members.csv").filter(cluster=1)["row"].to_list() == cluster["rows"]
    assert "&lt;i&gt;type" in (tmp_path / "page.html").read_text()
    assert "also an input" in qfraud("audit", source, "-o", source).stderr


def test_command_without_labels_or_clusters(qfraud, tmp_path):
    pl.DataFrame(np.random.default_rng(0).normal(size=(80, 2))).write_csv(source := tmp_path / "rows.csv")
    stdout = qfraud(
        "audit", source, "--members", tmp_path / "m.csv", "--report", tmp_path / "page.html"
    ).stdout
    assert "No anomaly cluster was found" in stdout
    assert "80, without labels" in stdout
    assert "80 from outlier" in stdout
