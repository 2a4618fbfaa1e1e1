"""QCi's study: QBoost against XGBoost on a balanced subsample of the ULB data."""

from dataclasses import replace

import numpy as np

from qfraud.baselines.classifier import Baseline
from qfraud.data import Dataset
from qfraud.errors import InputError
from qfraud.qboost import QBoostClassifier
from qfraud.reproductions.results import Chart, PaperResults, Section
from qfraud.reproductions.scores import ScoredRows, fit_and_score
from qfraud.reproductions.subsets import limit_class_size, sample_classes, split_stratified
from qfraud.reproductions.trials import ReproductionConfig, Trial, repeat_trial
from qfraud.solvers import solve

METRICS = ("accuracy", "precision", "recall", "f1", "roc_auc")
PUBLISHED_QBOOST = (0.84, 0.96, 0.70, 0.81, 0.87)
PUBLISHED_XGBOOST = (0.84, 0.87, 0.78, 0.82, 0.87)
PUBLISHED_ROW_COUNT = 3_000
LEARNER_TITLES = {"logistic": "logistic", "tree": "tree", "bayes": "naive Bayes", "gp": "Gaussian process"}
# The models of each protocol. A trial's key is the protocol followed by the model.
MODELS_BY_PROTOCOL = {
    "": [*LEARNER_TITLES, "xgboost"],
    "repeated ": ["logistic", "xgboost"],
    "true ": ["logistic", "table", "xgboost"],
}
SOLVER_METRICS = ("gap_percent", "equal_gap_percent", "roc_auc", "equal_roc_auc")

QUICK_FEATURE_COUNT, QUICK_CLASS_SIZE = 3, 120


def run_experiments(config: ReproductionConfig) -> PaperResults:
    """Run the paper's experiments.

    Args:
        config: The data, seeds and size.

    Returns:
        The sections and charts.

    Raises:
        InputError: If the solver is paid and `config.consent` is False.
    """
    _check_solver(config)
    if config.quick:
        dataset = limit_class_size(config.dataset, QUICK_CLASS_SIZE, config.seeds[0])
        config = replace(config, dataset=replace(dataset, features=dataset.features[:, :QUICK_FEATURE_COUNT]))
    repeats = repeat_trial("QBoost and XGBoost", _run_trial, config, test_train_ratio=0.25)
    class_size = _get_class_size(config.dataset)
    ranking_metrics = ("average_precision", "roc_auc")
    sections = {
        "balanced": Section(
            "A balanced subsample (Table 1)",
            [
                *(
                    repeats.summarize_model(f"QBoost, {title}", name, METRICS, PUBLISHED_QBOOST)
                    for name, title in LEARNER_TITLES.items()
                ),
                repeats.summarize_model("XGBoost", "xgboost", METRICS, PUBLISHED_XGBOOST),
                repeats.summarize_model("Logistic less XGBoost", "logistic", METRICS, baseline="xgboost"),
            ],
            f"{class_size:,} distinct frauds and as many legitimate rows, split 80/20. There is a learner "
            f"for each feature and pair, and the solver {config.solver.name} finds their weights. "
            "The study does not say which learner its one QBoost row used.",
        ),
        "solver": Section(
            "What the solver adds (not in the study)",
            [
                repeats.summarize_model(f"QBoost, {title}", name, SOLVER_METRICS)
                for name, title in LEARNER_TITLES.items()
            ],
            f"The solver {config.solver.name} beside equal weights, on the balanced subsample. A gap is the "
            "excess of the objective over the exact optimum, which Dirac-3 can at best match.",
        ),
        "repeated": Section(
            f"{PUBLISHED_ROW_COUNT:,} balanced rows, as described (leaks)",
            [
                repeats.summarize_model("QBoost, logistic", "repeated logistic", METRICS, PUBLISHED_QBOOST),
                repeats.summarize_model("XGBoost", "repeated xgboost", METRICS, PUBLISHED_XGBOOST),
            ],
            "ULB has 492 frauds, so subsampling gives 984 balanced rows at most. 3,000 rows require "
            "duplicates of frauds, which leak across the split and favor a model that overfits. Duplicates "
            "can only raise a figure, so they do not account for a published figure below ours; the study "
            "gives too little of its protocol to explain it.",
        ),
        "true_rate": Section(
            "At the true fraud rate (not in the study)",
            [
                repeats.summarize_model("QBoost, logistic", "true logistic", ranking_metrics),
                repeats.summarize_model("QBoost, pair tables", "true table", ranking_metrics),
                repeats.summarize_model("XGBoost", "true xgboost", ranking_metrics),
                repeats.summarize_model(
                    "Logistic less XGBoost", "true logistic", ranking_metrics, baseline="true xgboost"
                ),
                repeats.summarize_model(
                    "Pair tables less XGBoost", "true table", ranking_metrics, baseline="true xgboost"
                ),
            ],
            "An 80/20 split of all rows. A balanced test understates false alerts, since it omits nearly all "
            "legitimate rows. Pair tables are qfraud's default learner.",
        ),
    }
    balanced_models = {f"QBoost, {title}": name for name, title in LEARNER_TITLES.items()} | {
        "XGBoost": "xgboost"
    }
    true_rate_models = {
        "QBoost, logistic": "true logistic",
        "QBoost, pair tables": "true table",
        "XGBoost": "true xgboost",
    }
    return sections, [
        Chart(
            "ROC (Figure 1)",
            "roc",
            (repeats.get_first_rankings(balanced_models), False),
            "The first balanced subsample.",
        ),
        Chart(
            "At the true fraud rate",
            "precision_recall",
            (repeats.get_first_rankings(true_rate_models),),
            "The first split.",
        ),
    ]


def _check_solver(config: ReproductionConfig) -> None:
    """Check the solver before any training, and require consent for its paid jobs."""
    _create_qboost(config, "logistic").check_ready()
    fit_count = len(config.seeds) * sum(
        name != "xgboost" for names in MODELS_BY_PROTOCOL.values() for name in names
    )
    if config.solver.paid and not config.consent:
        raise InputError(
            f"This reproduction submits up to {fit_count * config.solver.max_job_count:,} paid jobs to "
            f"{config.solver.name}. Nothing was sent. Set `consent=True` to confirm."
        )


def _run_trial(config: ReproductionConfig, seed: int) -> Trial:
    """Evaluate the models under each of the three protocols."""
    class_size = _get_class_size(config.dataset)
    datasets = {
        "": sample_classes(config.dataset, (class_size, class_size), seed),
        "repeated ": _oversample_with_duplicates(config.dataset, seed),
        "true ": config.dataset,
    }
    trial = {}
    for protocol, names in MODELS_BY_PROTOCOL.items():
        train, test = split_stratified(datasets[protocol], seed)
        for name in names:
            model = Baseline("xgboost") if name == "xgboost" else _create_qboost(config, name)
            scores = fit_and_score(model, train, test, seed)
            if isinstance(model, QBoostClassifier) and not protocol:
                scores = replace(scores, extra_metrics=_compare_with_equal_weights(model, test, scores))
            trial[protocol + name] = scores
    return trial


def _create_qboost(config: ReproductionConfig, learner: str) -> QBoostClassifier:
    """Create QBoost with the named weak learner; pair tables keep their default count if that is lower."""
    model = QBoostClassifier(learner=learner, solver=config.solver)
    is_default_count = learner == "table" and model.max_learners < config.max_learners
    return model if is_default_count else model.set_params(max_learners=config.max_learners)


def _compare_with_equal_weights(
    model: QBoostClassifier, test: Dataset, scores: ScoredRows
) -> dict[str, float]:
    """Compute the gaps of the solver and of equal weights, and the test ROC AUC of equal weights."""
    equal = solve(model.problem_, "equal")
    equal_scores = replace(scores, margin=model.margin_with(test.features, equal.weights))
    return {
        "gap_percent": 100 * model.solution_.gap,
        "equal_gap_percent": 100 * equal.gap,
        "equal_roc_auc": equal_scores.metrics["roc_auc"],
    }


def _get_class_size(dataset: Dataset) -> int:
    """Get the rows per class of the balanced subsample."""
    return min(PUBLISHED_ROW_COUNT // 2, int(np.bincount(dataset.is_fraud).min()))


def _oversample_with_duplicates(dataset: Dataset, seed: int) -> Dataset:
    """Fill each class to half of `PUBLISHED_ROW_COUNT` with duplicates that the split treats as distinct."""
    class_size = PUBLISHED_ROW_COUNT // 2
    sample = sample_classes(dataset, (class_size, class_size), seed)
    indices = [
        np.resize(np.flatnonzero(sample.is_fraud == is_fraud), class_size) for is_fraud in (False, True)
    ]
    return replace(sample.take(np.concatenate(indices)), duplicate_of=np.arange(PUBLISHED_ROW_COUNT))
