"""The options that configure QBoost."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

import click

from qfraud.commands.options.groups import declare_option, find_given_flags
from qfraud.commands.options.solver import SolverOptions
from qfraud.errors import InputError
from qfraud.qboost.constants import LEARNERS, MAX_LEARNERS, VOTES, WEIGHTS
from qfraud.solvers.constants import SOLVER_NAMES
from qfraud.utils.progress import logger

if TYPE_CHECKING:
    from qfraud.qboost import QBoostClassifier
    from qfraud.solvers import Solver

_ORDER_BY_NAME = {"singles": 1, "pairs": 2, "triples": 3}
_TABLE_LEARNER_OPTIONS = ("rounds", "learning_rate", "monotonic_cst")
_PUBLISHED_LEARNER_OPTIONS = ("votes", "majority")
_DIRECTION_BY_NAME = {"increasing": 1, "decreasing": -1, "1": 1, "+1": 1, "-1": -1, "0": 0}


def _parse_constraints(
    context: click.Context, option: click.Parameter, values: tuple[str, ...]
) -> dict[str, int] | None:
    """Convert COLUMN=DIRECTION arguments to `monotonic_cst`."""
    constraints: dict[str, int] = {}
    for value in values:
        column, _, name = value.rpartition("=")
        if not column or name not in _DIRECTION_BY_NAME:
            raise click.BadParameter(
                f"expected COLUMN=1 (increasing) or COLUMN=-1 (decreasing); got {value!r}."
            )
        if constraints.setdefault(column, _DIRECTION_BY_NAME[name]) != _DIRECTION_BY_NAME[name]:
            raise click.BadParameter(f"{column!r} is given two directions.")
    return constraints or None


@dataclass(frozen=True, kw_only=True)
class LearnerOptions:
    """The options that define QBoost's weak learners and its weight problem."""

    learner: str = declare_option(
        type=click.Choice(LEARNERS),
        default="table",
        help="The weak learner. All but table follow the published method.",
    )
    max_learners: int = declare_option(
        type=click.IntRange(1, MAX_LEARNERS),
        default=100,
        help="The maximum number of variables in the weight problem; 100 fits Dirac-3's free tier.",
    )
    orders: tuple[str, ...] = declare_option(
        "--order",
        type=click.Choice(tuple(_ORDER_BY_NAME)),
        multiple=True,
        default=("singles", "pairs"),
        help="How many features a learner uses. Repeatable.",
    )
    weights: str = declare_option(
        type=click.Choice(WEIGHTS), default="simplex", help="Weights that sum to one, or each 0 or 1."
    )
    penalty: float | None = declare_option(
        type=click.FloatRange(0),
        help="Lambda: on squared weights or, if binary, per selected learner. [default: from the data]",
    )
    max_nonzero: int | None = declare_option(
        type=click.IntRange(1), help="Select at most this many learners."
    )
    rounds: int | None = declare_option(
        type=click.IntRange(1), help="table: boosting rounds. [default: early stopping]"
    )
    learning_rate: float | None = declare_option(
        type=click.FloatRange(0.001, 1), help="table: the learning rate. [default: adaptive]"
    )
    monotonic_cst: Mapping[str, int] | None = declare_option(
        "--monotonic",
        "--monotonic-cst",
        multiple=True,
        callback=_parse_constraints,
        metavar="COLUMN=1|-1",
        help="table: the score never falls (1), or never rises (-1), as COLUMN increases. Repeatable.",
    )
    votes: str | None = declare_option(
        type=click.Choice(VOTES), help="Published method: the learners' outputs. [default: hard]"
    )
    majority: float | None = declare_option(
        type=click.FloatRange(0),
        metavar="RATIO",
        help="Published method: majority rows kept per minority row; 0 keeps all. [default: 1]",
    )

    def build_classifier(self, solver: Solver | str, seed: int) -> QBoostClassifier:
        """Build the unfitted classifier.

        Args:
            solver: The solver of the weight problem, or its name.
            seed: The classifier's `random_state`.

        Returns:
            The classifier.

        Raises:
            InputError: An option does not apply to the chosen learner.
        """
        from qfraud.qboost.classifier import QBoostClassifier

        for name in _PUBLISHED_LEARNER_OPTIONS if self.learner == "table" else _TABLE_LEARNER_OPTIONS:
            if getattr(self, name) is not None:
                raise InputError(f"`{name}` does not apply to --learner {self.learner}. Omit it.")
        return QBoostClassifier(
            solver,
            learner=self.learner,
            max_learners=self.max_learners,
            orders=tuple(_ORDER_BY_NAME[name] for name in self.orders),
            weights=self.weights,
            penalty=self.penalty,
            max_nonzero=self.max_nonzero,
            rounds=self.rounds,
            learning_rate=self.learning_rate,
            monotonic_cst=self.monotonic_cst,
            votes=self.votes or "hard",
            undersample=1.0 if self.majority is None else self.majority or None,
            random_state=seed,
        )


@dataclass(frozen=True, kw_only=True)
class QBoostOptions:
    """The options of QBoost's learners and of its solver."""

    learners: LearnerOptions
    solver: str = declare_option(
        type=click.Choice(SOLVER_NAMES), default="exact", help="The solver for the learners' weights."
    )
    solver_settings: SolverOptions

    def build_classifier(self, seed: int) -> QBoostClassifier:
        """Build the unfitted classifier with its solver.

        Args:
            seed: The classifier's `random_state`.

        Returns:
            The classifier. Without `--solver`, a combinatorial problem gets the annealer.

        Raises:
            InputError: An option does not apply to the chosen learner or solver.
        """
        solver_name = self.solver
        is_combinatorial = self.learners.weights == "binary" or self.learners.max_nonzero is not None
        if is_combinatorial and "--solver" not in find_given_flags(QBoostOptions):
            logger.info("No --solver was given and the problem is combinatorial, so the solver is anneal.")
            solver_name = "anneal"
        [solver] = self.solver_settings.build_solvers([solver_name])
        return self.learners.build_classifier(solver, seed)
