"""The options of named models."""

import pytest


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["qboost", "--votes", "soft"], "--votes does not apply to --learner table"),
        (["qboost", "--weights", "binary", "--max-nonzero", "3"], "--max-nonzero requires"),
        (["ensemble", "--member", "rules"], "two or more"),
        (
            ["ensemble", "--member", "rules", "--member", "forest", "--qubits", "3"],
            "--qubits configures qsvm",
        ),
    ],
)
def test_inapplicable_options_are_rejected(qfraud, table, arguments, message):
    result = qfraud(*arguments, table)
    assert result.exit_code == 1 and message in result.stderr
