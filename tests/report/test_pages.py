import base64
import json
import re
import shutil
import subprocess
from html.parser import HTMLParser
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import polars as pl
import pytest

from qfraud.evaluation.metrics import rank_scores
from qfraud.qboost.pair_tables.tables import PairTable
from qfraud.report import plots
from qfraud.report.html.page import write_report
from qfraud.report.plots import models as model_plots
from qfraud.report.tables.table import ResultTable
from tests.evaluation.support import ROLE_OPTIONS, make_ledger

MARKUP_NAME = "<b>$risk_{$ & 危険</b>"


class ParsedPage(HTMLParser):
    """A page's tags, its text and the text of its SVG images."""

    def __init__(self, path):
        super().__init__()
        self.tags, self.text, self.svg_text = set(), [], []
        self.feed(Path(path).read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        for uri in (value for name, value in attributes if name in ("src", "href")):
            svg = base64.b64decode(re.fullmatch(r"data:image/svg\+xml;base64,(.+)", uri)[1])
            self.svg_text += [text.strip() for text in ElementTree.fromstring(svg).itertext()]

    def handle_data(self, data):
        self.text += [data.strip()] if data.strip() else []


def test_pages_contain_sections_and_escape_names(qfraud, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = make_ledger(1200).rename({"risk": MARKUP_NAME})
    rows.write_csv("rows.csv")
    rows.with_columns(fraud=0, ref="<i>" + pl.col("ref")).write_csv("legitimate.csv")
    qfraud("qboost", "rows.csv", *ROLE_OPTIONS, "--save", "model", "--report", "run.html")
    qfraud("evaluate", "model", "legitimate.csv", "--report", "evaluation.html")
    qfraud("score", "model", "legitimate.csv", "-o", "out.csv", "--report", "scores.html")
    run, evaluation, scores = pages = [ParsedPage(f"{name}.html") for name in ("run", "evaluation", "scores")]
    for page in pages:
        assert not page.tags & {"b", "i", "script", "link"}
        assert any(MARKUP_NAME in text for text in page.text) and str(tmp_path) not in "".join(page.text)
    order = ["Frauds caught", "Money caught", "Alerts raised", "Precision and recall", "Calibration", "Data"]
    assert [text for text in run.text if text in order] == order
    assert MARKUP_NAME in run.svg_text and "XGBoost" in run.svg_text and "scikit-learn" in run.text[-1]
    assert "Drift" in evaluation.text and "Precision and recall" not in evaluation.text
    assert pl.read_csv("out.csv").sort("score", descending=True)["ref"][0] in scores.text


def test_precision_recall_area_equals_average_precision():
    generator = np.random.default_rng(0)
    is_fraud = generator.random(5000) < 0.05
    ranking = rank_scores(is_fraud, generator.normal(size=5000) + 2 * is_fraud)
    recall, precision = plots.precision_recall({"model": ranking}).axes[0].lines[0].get_data()
    assert np.diff(recall) @ precision[1:] == pytest.approx(ranking.average_precision)


def test_pair_table_plot_labels_every_category():
    shops, ranges = [f"shop {index}" for index in range(30)], ["< 1", *(f"≥ {n}" for n in range(1, 30))]
    values = np.arange(900.0).reshape(30, 30)
    axes = plots.pair_table(PairTable("Shop", "Amount", shops, ranges, values)).axes[0]
    assert [label.get_text() for label in axes.get_yticklabels()] == shops
    assert [label.get_text() for label in axes.get_xticklabels()] == ranges[::3]
    assert np.array_equal(axes.images[0].get_array(), values)


def test_complementarity_plot_is_small_and_keeps_isolated_fraud(tmp_path):
    generator = np.random.default_rng(0)
    scores = {name: generator.beta(0.5, 50, 200_000) for name in ("a", "b", "c")}
    scores["a"][0], scores["b"][0] = 0.9, 0.001
    figures = model_plots.build_complementarity_plots(
        scores, np.arange(200_000) == 0, dict.fromkeys(scores, 0.5)
    )
    assert [plot.title for plot in figures] == ["a against b", "a against c", "b against c"]
    assert figures[0].figure.axes[0].lines[1].get_xydata().tolist() == [[0.9, 0.001]]
    write_report(tmp_path / "page.html", "Members", figures[:1])
    assert (tmp_path / "page.html").stat().st_size < 400_000


OVERFLOW_SCRIPT = """<script>
const overflows = [];
for (let width = 320; width <= 1000; width += 20) {
  document.body.style.width = `${width}px`;
  for (const section of document.querySelectorAll("section"))
    overflows.push(section.scrollWidth - section.clientWidth);
}
document.title = JSON.stringify(overflows);
</script>"""


@pytest.mark.skipif(shutil.which("chromium") is None, reason="requires Chromium")
def test_wide_tables_fit_every_window_width(tmp_path):
    tables = [
        ResultTable(
            "Numbers", [f"Metric {index}" for index in range(count)], [["model", *[12345.678] * (count - 1)]]
        )
        for count in (3, 9, 30)
    ]
    tables.append(
        ResultTable("Text", ["Id", "Reasons", "Code"], [["x" * 200, "amount = 950; " * 20, "1" * 90]])
    )
    path = tmp_path / "page.html"
    write_report(path, "Wide tables", tables)
    page = re.sub(r'<meta http-equiv="Content-Security-Policy".*', "", path.read_text())
    path.write_text(page.replace("</body>", OVERFLOW_SCRIPT))
    flags = ["--headless", "--no-sandbox", "--disable-background-networking", f"--user-data-dir={tmp_path}"]
    dom = subprocess.run(
        ["chromium", *flags, "--dump-dom", path.as_uri()], capture_output=True, text=True, timeout=120
    ).stdout
    assert set(json.loads(re.search("<title>(.*)</title>", dom)[1])) == {0}


def test_bar_labels_keep_the_end_of_long_names():
    names = [f"counterparty_id_legitimate_{statistic}_30d" for statistic in ("mean", "ratio")]
    labels = plots.plot_bars(dict.fromkeys(names, 1.0), "Share").axes[0].get_yticklabels()
    assert [label.get_text().replace("\n", "") for label in labels] == names
