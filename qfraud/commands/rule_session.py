"""The interactive session of `qfraud rules --assist`. It prints to stderr, so stdout holds only results."""

from collections.abc import Callable
from typing import TYPE_CHECKING

import click

from qfraud.errors import InputError

if TYPE_CHECKING:
    from qfraud.baselines import RuleBuilder

_HELP = """\
  Enter        accept the proposal
  a number     accept it with this threshold
  a condition  add your own, such as: amount > 500 and channel is web
  undo         remove the rule's last condition
  next         finish the rule and start another
  auto         accept all further proposals, and quit
  quit         finish the rule, and quit"""


def run_session(
    builder: RuleBuilder, accept_proposals: Callable[[], None], save_rules: Callable[[], None]
) -> None:
    """Propose conditions and apply the analyst's answers, until they quit or the input ends.

    Args:
        builder: The builder, on the training rows.
        accept_proposals: Completes the list without the analyst.
        save_rules: Writes the finished rules. Called after every answer.
    """
    click.echo(_HELP, err=True)
    answer = ""
    while answer not in ("auto", "quit"):
        proposal = builder.propose_condition()
        answer = _prompt_for_answer(builder, proposal)
        try:
            if answer == "auto":
                accept_proposals()
            elif answer == "undo":
                del builder.conditions[-1:]
            elif answer not in ("next", "quit"):
                builder.add_conditions(_resolve_answer(answer, proposal))
        except InputError as error:
            click.echo(error, err=True)
        if answer in ("next", "auto", "quit"):
            builder.finish_rule()
        save_rules()


def _prompt_for_answer(builder: RuleBuilder, proposal: str | None) -> str:
    """Show the unfinished rule and the proposal; return the answer, or "quit" at the end of the input."""

    def describe_matches(text: str) -> str:
        row_count, fraud_count = builder.count_matches(text)
        return f"{fraud_count:,.0f} frauds in {row_count:,.0f} rows"

    rule = builder.current_rule or "(no condition yet)"
    click.echo(f"\nRule {len(builder.rules) + 1}: {rule}: {describe_matches('')}", err=True)
    if proposal is None:
        prompt, default = "No condition improves it", "next" if builder.conditions else "quit"
    else:
        prompt, default = f"Proposal: {proposal}: {describe_matches(proposal)}", proposal
    try:
        return click.prompt(
            prompt, default, show_default=proposal is None, prompt_suffix="\n> ", err=True
        ).strip()
    except click.Abort:
        return "quit"


def _resolve_answer(answer: str, proposal: str | None) -> str:
    """Return the answer, or for a number the proposal with that threshold."""
    try:
        float(answer)
    except ValueError:
        return answer
    return f"{proposal.rpartition(' ')[0]} {answer}" if proposal else answer
