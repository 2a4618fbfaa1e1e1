"""`qfraud select`."""

import time
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from qfraud.commands import terminal
from qfraud.commands.loading import build_model_and_load_split
from qfraud.commands.options.cluster import add_scheduler_option
from qfraud.commands.options.groups import declare_option, pass_group
from qfraud.commands.options.models import split_names
from qfraud.commands.options.output import OutputOptions, get_source_name, show_report_progress
from qfraud.commands.options.split import DatasetOptions, LoadingOptions
from qfraud.commands.progress_display import show_progress
from qfraud.commands.startup import optimize_imports
from qfraud.qkernel.selection import constants
from qfraud.report.tables import results
from qfraud.report.tables import selection as selection_tables
from qfraud.utils.files import Output

if TYPE_CHECKING:
    from qfraud.qkernel.selection.selector import QuantumFeatureSelector


@dataclass(frozen=True, kw_only=True)
class SelectorOptions:
    """The selector's options, named as its parameters."""

    n_features_to_select: int | None = declare_option(
        "--features",
        "--qubits",
        type=click.IntRange(1, constants.MAX_SELECTED),
        help="The number of features to select. "
        f"[default: the fewest that score as well as {constants.DEFAULT_FEATURE_COUNT}]",
    )
    feature_maps: tuple[str, ...] = declare_option(
        "--map",
        metavar="FAMILY[:REPS]",
        multiple=True,
        default=[",".join(constants.PAPER_MAPS)],
        help="The candidate feature maps, of angle, z, zz and iqp, separated by commas. Repeatable.",
    )
    metric: str = declare_option(
        type=click.Choice(constants.METRICS),
        default=constants.METRICS[0],
        help="The metric that ranks feature sets.",
    )
    shortlist: int = declare_option(
        type=click.IntRange(0),
        default=constants.DEFAULT_SHORTLIST_SIZE,
        help="The number of triples that a linear fit preselects for the SVM; 0 keeps all.",
    )
    max_candidates: int = declare_option(
        type=click.IntRange(constants.INITIAL_FEATURE_COUNT, constants.MAX_CANDIDATES),
        default=constants.DEFAULT_CANDIDATE_COUNT,
        help="A wider table is first reduced to this many columns, by boosted trees.",
    )
    max_rows: int = declare_option(
        type=click.IntRange(10, constants.MAX_SEARCH_ROWS),
        default=constants.DEFAULT_ROW_COUNT,
        help="The maximum number of rows that the search trains and validates on.",
    )
    checkpoint: str | None = declare_option(
        type=click.Path(), metavar="FILE", help="Store completed trials here, and resume from them."
    )

    def build_selector(self, seed: int) -> QuantumFeatureSelector:
        """Build the unfitted selector.

        Args:
            seed: The selector's `random_state`.

        Returns:
            The selector.

        Raises:
            InputError: A parameter is invalid.
        """
        from qfraud.qkernel.selection.selector import QuantumFeatureSelector

        parsed: dict[str, Any] = {
            "feature_maps": split_names(self.feature_maps),
            "shortlist": self.shortlist or None,
        }
        selector = QuantumFeatureSelector(**vars(self) | parsed, pos_label=True, random_state=seed)
        selector.check_ready()
        return selector


@click.command("select")
@pass_group("options", SelectorOptions)
@pass_group("dataset", DatasetOptions)
@pass_group("loading", LoadingOptions)
@pass_group("output", OutputOptions)
@add_scheduler_option
def command(
    options: SelectorOptions, dataset: DatasetOptions, loading: LoadingOptions, output: OutputOptions
) -> None:
    """Select features by quantum kernel, and compare with XGBoost's selection.

    Evaluates all triples and then adds one feature at a time, scoring on validation rows. Without FILE,
    uses the bundled sample.
    """
    start_time = time.perf_counter()
    with show_progress():
        with optimize_imports():
            # A checkpoint is appended to, and rejects a file of another kind itself.
            output.check_paths(
                Output(options.checkpoint, Path.is_file), inputs=[*dataset.input_paths, loading.test]
            )
            selector, parts = build_model_and_load_split(
                lambda: options.build_selector(dataset.split.seed), dataset, loading
            )
        read_end_time = time.perf_counter()
        selector.fit(parts.train.features, parts.train.is_fraud, parts.train.weight)
        search_end_time = time.perf_counter()
        from qfraud.evaluation.experiment import describe_data
        from qfraud.qkernel.selection.summary import review_selection

        selection_summary = review_selection(selector, parts.train, parts.test)
    timings = {
        "read": read_end_time - start_time,
        "search": search_end_time - read_end_time,
        "test": time.perf_counter() - search_end_time,
    }
    summary = {
        "data": describe_data(parts.train, parts.train.features.columns)
        | {"source": get_source_name(dataset.file)},
        "split": parts.metadata,
        **selection_summary,
        "timings": timings,
        "warnings": terminal.get_warnings(),
    }
    tables = [
        results.build_data_table(summary),
        selection_tables.build_search_table(summary),
        selection_tables.build_selections_table(summary),
        results.build_timings_table(timings),
    ]
    if output.report is not None:
        with show_report_progress(output.report):
            from qfraud.report.html.selection import write_selection_page

            write_selection_page(output.report, summary)
    terminal.print_result(summary, tables, output.as_json)
