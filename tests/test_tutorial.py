"""The tutorial's daily loop, which needs the Handbook data."""

import json
import re
import shlex
import shutil

import polars as pl

from tests.test_docs import ROOT, find_blocks


def test_daily_loop_on_handbook_data(qfraud, full_data, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "handbook_transactions.parquet").symlink_to(full_data / "handbook_transactions.parquet")
    [(_, preparation), *console_blocks] = find_blocks(ROOT / "docs" / "tutorial.md", "py", "console")
    exec(preparation, {})
    for _, code in console_blocks:
        for line in re.findall(r"^\$ (.*)", code.replace("\\\n", " "), re.MULTILINE):
            program, *arguments = shlex.split(line)
            if program == "cp":
                shutil.copy(*arguments)
            else:
                result = qfraud(*arguments)
                assert result.exit_code == 0, result.output

    labels = pl.read_parquet("labeled-09.parquet")
    queue = pl.read_csv("queue-09.csv").join(labels, on="TRANSACTION_ID")
    assert len(queue) == 100 and queue["TX_FRAUD"].sum() > 0.6 * labels["TX_FRAUD"].sum()
    summary = json.loads(result.stdout)
    assert summary["challenger"]["rows"] == len(labels) and summary["metrics"]["average_precision"] > 0.6
