import subprocess
import sys
from datetime import datetime

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from qfraud.data.io.table import ROW_NUMBER
from qfraud.data.io.writer import open_table_writer, write_table
from qfraud.data.sources import open_table
from qfraud.errors import InputError


@pytest.mark.parametrize("name", ["t.csv", "t.tsv.gz", "t.parquet"])
def test_table_writer_appends_in_order(tmp_path, name):
    frame = pl.DataFrame({"id": ["007", "a,b", "x\ny", None], "score": [0.1, 1e-9, None, -2.0]})
    with open_table_writer(tmp_path / name) as write:
        write(frame[:1])
        write(frame[1:])
    if name.endswith("parquet"):
        actual = pl.read_parquet(tmp_path / name)
    else:
        actual = pl.read_csv(tmp_path / name, separator="\t" if "tsv" in name else ",", schema=frame.schema)
    assert_frame_equal(actual, frame)
    assert [path.name for path in tmp_path.iterdir()] == [name]


def test_write_table_escapes_formulas(tmp_path):
    write_table(tmp_path / "t.csv", pl.DataFrame({"=h": ["=1+1", "@A1", "-2+3", "-2.5", "+44"]}))
    assert (tmp_path / "t.csv").read_text().split() == ["'=h", "'=1+1", "'@A1", "'-2+3", "-2.5", "+44"]


@pytest.mark.parametrize("name", ["t.csv", "t.parquet"])
def test_interrupted_write_preserves_existing_file(tmp_path, name):
    (tmp_path / name).write_text("old")
    with pytest.raises(KeyboardInterrupt), open_table_writer(tmp_path / name) as write:
        write(pl.DataFrame({"a": [1]}))
        raise KeyboardInterrupt
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {name: "old"}


@pytest.mark.parametrize("name", ["t.csv.gz", "t.parquet"])
def test_full_disk_preserves_existing_file(tmp_path, name):
    (tmp_path / name).write_text("old")
    code = (
        "import resource, sys; from qfraud.cli import main;"
        "resource.setrlimit(resource.RLIMIT_FSIZE, (9_000, 9_000)); main(sys.argv[1:])"
    )
    command = [
        sys.executable,
        "-B",
        "-c",
        code,
        "data",
        "generate",
        "--rows",
        "2000",
        "--force",
        "-o",
        tmp_path / name,
    ]
    process = subprocess.run(command, capture_output=True, text=True)
    assert (process.returncode, process.stderr[:6]) == (1, "Error:")
    assert "File too large" in process.stderr
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {name: "old"}


def test_escaped_formulas_are_restored_by_the_reader(tmp_path):
    frame = pl.DataFrame(
        {"@name": ["@web", "=1+1", "'=x", "'quoted", "-5", "'-5", "- item"], "^a$": ["x"] * 7}
    )
    write_table(tmp_path / "a.csv", frame)
    rows = open_table(tmp_path / "a.csv").read_all().drop(ROW_NUMBER)
    assert rows.rows() == frame.rows()
    write_table(tmp_path / "b.csv", rows)
    assert (tmp_path / "b.csv").read_text() == (tmp_path / "a.csv").read_text()


def test_timestamps_keep_their_offset(tmp_path):
    times = pl.Series([datetime(2024, 1, 1, 22)]).dt.replace_time_zone("America/Los_Angeles")
    write_table(tmp_path / "t.csv", pl.DataFrame({"time": times}))
    assert (tmp_path / "t.csv").read_text() == "time\n2024-01-01 22:00:00-08:00\n"


@pytest.mark.parametrize("name", ["t.json", "t.xlsx", "t.qfraud", "t.parquet.gz"])
def test_unsupported_suffix_is_rejected(tmp_path, name):
    with pytest.raises(InputError, match="outputs are"):
        write_table(tmp_path / name, pl.DataFrame({"a": [1]}))
