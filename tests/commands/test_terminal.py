"""Tables, JSON and confirmation prompts."""

import json
import sys

import click
import numpy as np
import pytest

from qfraud.commands import terminal
from qfraud.errors import InputError
from qfraud.report.tables.table import ResultTable


def test_print_tables_aligns_numbers_and_escapes_control_characters(capsys):
    terminal.print_tables([ResultTable("Title", ["", "Rows"], [["a\tb", 12000], ["危険", np.nan]])])
    assert capsys.readouterr().out == "Title\n          Rows\n  a\\tb  12,000\n  危険     n/a\n"


def test_print_json_converts_non_finite_values_to_null(capsys):
    terminal.print_json({"a": np.float32("nan"), "b": np.array([1, np.inf]), "c": (np.int64(2),)})
    assert json.loads(capsys.readouterr().out) == {"a": None, "b": [1, None], "c": [2]}


def test_confirm_paid_jobs_requires_confirmation_for_several_jobs(monkeypatch):
    terminal.confirm_paid_jobs(1, yes=False)
    terminal.confirm_paid_jobs(3, yes=True)
    with pytest.raises(InputError, match=r"3 jobs.*--yes"):
        terminal.confirm_paid_jobs(3, yes=False)
    monkeypatch.setattr(sys.stdin, "isatty", lambda: True)
    monkeypatch.setattr(click.termui, "visible_prompt_func", lambda prompt: "n")
    with pytest.raises(click.Abort):
        terminal.confirm_paid_jobs(3, yes=False)
