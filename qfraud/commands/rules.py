"""`qfraud rules`."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from qfraud.commands.loading import build_model_and_load_split
from qfraud.commands.model_run import RunOptions, run_model
from qfraud.commands.options.groups import pass_group
from qfraud.commands.options.output import describe_model_output
from qfraud.commands.progress_display import show_progress
from qfraud.commands.rule_session import run_session
from qfraud.errors import InputError
from qfraud.report.tables.rules import build_rule_tables
from qfraud.utils.files import Output, atomic_write
from qfraud.utils.progress import logger

if TYPE_CHECKING:
    from qfraud.baselines import RuleClassifier
    from qfraud.data import Dataset

_FILE_HEADER = "# One rule per line. The first rule that a row matches gives its score.\n"


@click.command("rules")
@click.option(
    "--rules",
    "rules_path",
    type=click.Path(dir_okay=False, path_type=Path),
    metavar="FILE",
    help="Test the rules in this text file instead of learning them.",
)
@click.option(
    "--assist",
    is_flag=True,
    help="Propose conditions for you to accept, edit or replace, and append to --rules.",
)
@click.option(
    "-o",
    "--output",
    "output_path",
    type=click.Path(path_type=Path),
    help="Write the rules as an editable text file.",
)
@click.option(
    "--max-rules", type=click.IntRange(1, 1000), default=20, help="The maximum number of learned rules."
)
@click.option(
    "--max-conditions",
    type=click.IntRange(1, 20),
    default=4,
    help="The maximum number of conditions in a learned rule.",
)
@pass_group("options", RunOptions)
def command(
    rules_path: Path | None, assist: bool, output_path: Path | None, options: RunOptions, **limits: int
) -> None:
    """Build, edit and test a list of rules, one condition at a time."""
    if assist and rules_path is None:
        raise InputError("--assist requires --rules FILE, to which it appends the rules.")
    # A rules file can hold edits by hand, so it is never recognized as replaceable.
    options.experiment.output.check_paths(
        Output(output_path, lambda path: False),
        describe_model_output(options.save),
        inputs=[
            *options.experiment.dataset.input_paths,
            options.loading.test,
            None if rules_path is None else str(rules_path),
        ],
    )
    if assist and rules_path is not None:
        _extend_rules_file(rules_path, options, limits)
    rules = None if rules_path is None else _read_rules(rules_path)

    def build_model(seed: int) -> RuleClassifier:
        from qfraud.baselines import RuleClassifier

        return RuleClassifier(limits["max_rules"], limits["max_conditions"], rules=rules, random_state=seed)

    def summarize_model(model: RuleClassifier, test: Dataset) -> dict[str, Any]:
        from qfraud.baselines import summarize_rules

        if output_path is not None:
            _write_rules(output_path, _FILE_HEADER, [rule.text for rule in model.rules_[:-1]])
            logger.info(f"Wrote the rules to {output_path}.")
        return summarize_rules(model, test.features, test.is_fraud, test.weight)

    run_model("Rules", options, build_model, summarize_model, build_rule_tables, lambda model, test: [])


def _extend_rules_file(path: Path, options: RunOptions, limits: dict[str, int]) -> None:
    """Run an interactive session on the training rows, starting from the file's rules if it exists."""
    from qfraud.baselines import RuleBuilder

    text = _read_rules(path) if path.exists() else _FILE_HEADER
    with show_progress():
        settings = options.experiment
        _, split = build_model_and_load_split(
            lambda: None, settings.dataset, options.loading, settings.features
        )
    train = split.train
    builder = RuleBuilder.from_table(train.features, train.is_fraud, train.weight, True, settings.seed)
    for line in text.split("\n"):
        builder.add_conditions(line)
        builder.finish_rule()
    existing_count = len(builder.rules)

    def save_rules() -> None:
        _write_rules(path, text, builder.rules[existing_count:])

    save_rules()
    run_session(builder, partial(builder.accept_proposals, **limits), save_rules)


def _read_rules(path: Path) -> str:
    try:
        return path.read_text("utf-8-sig")
    except (OSError, UnicodeError) as error:
        raise InputError(f"Cannot read {path} as a UTF-8 file of rules: {error}.") from error


def _write_rules(path: Path, leading_text: str, rules: list[str]) -> None:
    with atomic_write(path) as file:
        file.write("\n".join([leading_text.removesuffix("\n"), *rules, ""]).encode())
