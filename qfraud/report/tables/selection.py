"""Tables of a feature search."""

from qfraud.report.tables.results import Summary
from qfraud.report.tables.table import METRIC_LABELS, ResultTable

METHOD_TITLES = {"quantum": "Quantum search", "xgboost": "XGBoost", "forest": "Random forest"}
SEARCH_METRIC_TITLES = METRIC_LABELS | {"accuracy": "balanced accuracy"}


def build_selections_table(summary: Summary) -> ResultTable:
    """Compare the selection methods.

    Args:
        summary: The result of `review_selection`.

    Returns:
        Each method's columns, and the test metrics of the same QSVM on them.
    """
    rows = [
        [METHOD_TITLES[method], result["average_precision"], result["roc_auc"], ", ".join(result["features"])]
        for method, result in summary["picks"].items()
    ]
    note = (
        f"A QSVM with the map {summary['search']['feature_map']} was trained on each method's features. "
        "No method used the test rows. A small difference on one split may be noise."
    )
    return ResultTable(
        "Selected features and test results", ["Method", "AP", "ROC AUC", "Features"], rows, note
    )


def build_search_table(summary: Summary) -> ResultTable:
    """List the rounds of the search.

    Args:
        summary: The result of `review_selection`.

    Returns:
        One row per feature map and round.
    """
    search, rows = summary["search"], []
    for name, map_result in search["maps"].items():
        for index, result in enumerate(map_result["rounds"]):
            features = result["features"]
            is_selected = name == search["feature_map"] and features == summary["selected"]
            added = f"+ {features[-1]}" if index else ", ".join(features)
            values = [result[key] for key in ("considered", "svm_fits", "score")]
            rows.append(["" if index else name, added, *values, "selected" if is_selected else ""])
    training, validation = search["training"], search["validation"]
    note = (
        f"The score is {SEARCH_METRIC_TITLES[search['metric']]} on {validation['rows']:,} validation rows "
        f"({validation['positives']:,} fraud), after training on {training['rows']:,} "
        f"({training['positives']:,} fraud). As a maximum over many subsets, it is biased upward."
    )
    return ResultTable("Search", ["Map", "Features", "Subsets", "SVM fits", "Score", ""], rows, note)
