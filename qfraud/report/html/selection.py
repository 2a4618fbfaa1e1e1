"""The HTML report of a feature search."""

from qfraud.report.html.page import Headline, format_title, write_report
from qfraud.report.plots import Plot
from qfraud.report.plots.selection import plot_best_scores, plot_feature_correlation, plot_score_distributions
from qfraud.report.tables.results import Summary, build_data_table, build_warning_tables
from qfraud.report.tables.selection import METHOD_TITLES, build_search_table, build_selections_table
from qfraud.report.tables.table import ResultTable, format_number
from qfraud.utils.files import PathLike


def write_selection_page(path: PathLike, summary: Summary) -> None:
    """Write the report of `qfraud select`.

    Args:
        path: Output file.
        summary: The result of `review_selection`, with the command's `data` and `split` items.
    """
    search, selected = summary["search"], summary["selected"]
    selected_count = f"{len(selected)} of {len(summary['data']['features']):,}"
    headlines = [Headline("Features selected", selected_count, f"Map {search['feature_map']}")] + [
        Headline(METHOD_TITLES[method], format_number(result["average_precision"]), "Test AP on its features")
        for method, result in summary["picks"].items()
    ]
    sections: list[ResultTable | Plot] = [
        *build_warning_tables(summary),
        build_selections_table(summary),
        Plot("Score by round", plot_best_scores(search), "The best validation score of each round."),
        Plot(
            "Score distribution by round",
            plot_score_distributions(search),
            "All subsets that the SVM scored. A narrow box means that the choice had little effect.",
        ),
        Plot(
            "Correlation of the selected features",
            plot_feature_correlation(selected, summary["correlation"]),
            "On the training rows. Values near 0 mean that the features carry different information.",
        ),
        build_search_table(summary),
        build_data_table(summary),
    ]
    title = format_title("Feature search", summary)
    write_report(path, title, sections, headlines, f"The search selected {', '.join(selected)}.")
