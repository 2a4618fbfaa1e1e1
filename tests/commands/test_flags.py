"""Translation of library parameters to command flags."""

import logging

import pytest

from qfraud.cli import main
from qfraud.commands import jobs
from qfraud.commands.flags import replace_parameters_with_flags
from qfraud.errors import InputError


@pytest.mark.parametrize(
    ("command", "message", "expected"),
    [
        ("qboost", "`label_delay='7d'` requires `kind='time'`.", "--label-delay 7d requires --split time."),
        ("qboost", "Set `random_state`.", "Set --seed."),
        ("qboost", "Set `skip_known=True`.", "Set --skip-known."),
        ("qboost", "Set `keep=['a b', 'c']`.", "Set --keep 'a b' --keep c."),
        ("qboost", "Set `time=COLUMN`.", "Set --time COLUMN."),
        ("qboost", "Set `n_jobs=2`; run `qfraud jobs`.", "Set `n_jobs=2`; run `qfraud jobs`."),
        ("score", "`output` exists.", "--output exists."),
        ("data", "Set `date_order`.", "Set --date-order."),
    ],
)
def test_replace_parameters_with_flags(command, message, expected):
    assert replace_parameters_with_flags(message, main.get_command(None, command)) == expected


def test_errors_and_log_messages_name_flags(qfraud, monkeypatch):
    def log_and_raise(**_):
        logging.getLogger("qfraud").info("Using `as_json`.")
        raise InputError("Omit `as_json=True`.")

    monkeypatch.setattr(jobs.command, "callback", log_and_raise)
    assert qfraud("jobs").stderr == "Using --json.\nError: Omit --json.\n"
