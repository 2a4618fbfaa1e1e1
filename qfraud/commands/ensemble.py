"""`qfraud ensemble`."""

from typing import TYPE_CHECKING, Any

import click

from qfraud.commands.model_run import RunOptions, run_model
from qfraud.commands.options.cluster import add_scheduler_option
from qfraud.commands.options.groups import pass_group
from qfraud.commands.options.models import ModelOptions
from qfraud.commands.options.solver import catch_dry_run
from qfraud.ensemble.constants import DEFAULT_MEMBERS, MEMBER_NAMES, META_NAMES
from qfraud.report.tables.ensemble import build_ensemble_tables

if TYPE_CHECKING:
    from qfraud.data import Dataset
    from qfraud.ensemble import DisagreementEnsemble
    from qfraud.report.plots import Plot


@click.command("ensemble")
@click.option(
    "--member",
    "members",
    type=click.Choice(MEMBER_NAMES),
    multiple=True,
    default=DEFAULT_MEMBERS,
    help="A member. Repeatable; give two or more.",
)
@click.option(
    "--meta",
    type=click.Choice(META_NAMES),
    default="gating",
    help="What decides rows on which members disagree. logistic and svm are the paper's hard rule.",
)
@click.option(
    "--folds",
    type=click.IntRange(2, 100),
    help="Folds for the members' out-of-fold scores. [default: 8, or 3 forward folds in a time split]",
)
@pass_group("models", ModelOptions)
@pass_group("options", RunOptions)
@add_scheduler_option
def command(
    members: tuple[str, ...], meta: str, folds: int | None, models: ModelOptions, options: RunOptions
) -> None:
    """Train and test an ensemble of QBoost, QSVM and XGBoost."""

    def build_ensemble(seed: int) -> DisagreementEnsemble:
        from qfraud.ensemble.classifier import DisagreementEnsemble

        return DisagreementEnsemble(
            [(name, models.build_classifier(name, seed)) for name in members],
            meta=meta,
            folds=folds,
            alert_rate=options.experiment.threshold.alert_rate,
            random_state=seed,
        )

    models.check_options_apply(members, "--member")
    with catch_dry_run(options.experiment.output.as_json):
        run_model("Ensemble", options, build_ensemble, _summarize_model, build_ensemble_tables, _build_plots)


def _summarize_model(model: DisagreementEnsemble, test: Dataset) -> dict[str, Any]:
    """Summarize the members and the alternative ways to combine them."""
    from qfraud.ensemble.summary import review_ensemble

    return review_ensemble(model, test.features, test.is_fraud, test.weight)


def _build_plots(model: DisagreementEnsemble, test: Dataset) -> list[Plot]:
    """Plot the members' complementarity and QBoost's pair tables."""
    from scipy.special import expit

    from qfraud.report.plots.models import build_complementarity_plots, build_pair_table_plots

    members = model.members_
    scores = dict(zip(members, expit(model.predict_member_margins(test.features)).T, strict=True))
    thresholds = dict(zip(members, expit(model.blend_.thresholds), strict=True))
    tables = members["qboost"].pair_tables() if "qboost" in members else []
    return [*build_complementarity_plots(scores, test.is_fraud, thresholds), *build_pair_table_plots(tables)]
