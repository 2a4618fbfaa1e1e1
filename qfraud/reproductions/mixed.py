"""Grossi et al.: quantum feature selection, and a meta-classifier over a QSVM and XGBoost."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import expit

from qfraud.baselines import Baseline
from qfraud.data import Dataset
from qfraud.data.splits import split
from qfraud.ensemble import DisagreementEnsemble
from qfraud.ensemble.registry import make_model
from qfraud.qkernel import QSVMClassifier, QuantumFeatureSelector
from qfraud.qkernel.selection.constants import parse_feature_map_name
from qfraud.qkernel.selection.summary import (
    compute_feature_correlation,
    select_classical_features,
    summarize_search,
)
from qfraud.reproductions.devices import build_circuit_charts, divide_budget, select_backend
from qfraud.reproductions.results import Chart, PaperResults, Section
from qfraud.reproductions.scores import ScoredRows, fit_and_score, score_rows
from qfraud.reproductions.subsets import (
    MAX_FOREST_CLASS_SIZE,
    limit_class_size,
    limit_training_rows,
    sample_classes,
)
from qfraud.reproductions.trials import (
    RepeatedTrials,
    ReproductionConfig,
    Trial,
    bootstrap_metrics,
    repeat_trial,
)
from qfraud.utils.progress import track_step

TEST_FRACTION = 0.375
# Table I's balanced set: legitimate rows and frauds, to train on and to test on.
BALANCED_CLASS_SIZES = ((984, 515), (521, 478))
FEATURE_COUNT, SHOT_COUNT, DEVICE = 7, 8_192, "cairo"
QUICK_CLASS_SIZE, QUICK_COLUMN_COUNT, QUICK_FEATURE_COUNT = 150, 5, 4

METRICS = ("accuracy", "roc_auc")
FULL_DATA_METRICS = (*METRICS, "average_precision", "hit_rate_at_5", "hit_rate_at_25")
FULL_DATA_MODELS = {
    "Rules": ("rules", {"hit_rate_at_5": 0.30, "hit_rate_at_25": 0.65}),
    "Forest": ("forest", {"accuracy": 0.998, "roc_auc": 0.818}),
    "XGBoost": ("xgboost", {"accuracy": 0.998, "roc_auc": 0.824}),
}
# Table V: the accuracy of each map's best three features, and of its best seven.
PUBLISHED_BY_MAP = {
    "zz:2": (0.772, 0.788),
    "zz:1": (0.759, 0.786),
    "z:1": (0.749, 0.782),
    "z:2": (0.748, 0.775),
}
BEST_MAP = "zz:2"
# Table II's training rows, and Table IX by meta-classifier.
PUBLISHED_TRAINING = {
    "Forest": {"accuracy": 0.999, "roc_auc": 0.999},
    "XGBoost": {"accuracy": 0.998, "roc_auc": 0.813},
}
META_CLASSIFIERS = {
    "svm": ("Mixed", {"accuracy": 0.810, "disputed": 0.055}),
    "logistic": ("Mixed, logistic", {"accuracy": 0.799}),
}
DIAGRAM_FEATURE_COUNT = 3


def run_experiments(config: ReproductionConfig) -> PaperResults:
    """Run the paper's experiments.

    Args:
        config: The data, seeds and size.

    Returns:
        The sections and charts.
    """
    if config.quick:
        dataset = limit_class_size(config.dataset, QUICK_CLASS_SIZE, config.seeds[0])
        config = replace(config, dataset=replace(dataset, features=dataset.features[:, :QUICK_COLUMN_COUNT]))
    config, skip_reason = select_backend(config, f"noisy:{DEVICE}")
    train, test = _split_dataset(config)
    balanced_train, balanced_test = _sample_balanced_sets(train, test, config.seeds[0])
    if not skip_reason:
        kernel = _create_qsvm([], backend=config.backend, mitigation=True).build_quantum_kernel()
        config = divide_budget(config, kernel, len(balanced_train), len(balanced_test), len(config.seeds))
        kernel.check_ready(_count_features(config))
    full_data_section, full_data_charts = _run_full_data_experiment(train, test, config.seeds[0])
    repeats = repeat_trial("Balanced trials", _run_trial, config, TEST_FRACTION / (1 - TEST_FRACTION))
    sections = {
        "whole": full_data_section,
        "maps": _summarize_maps(repeats),
        "picks": _summarize_selection(repeats, balanced_train, balanced_test),
        "backends": _summarize_backends(repeats, config, skip_reason),
        "mixed": _summarize_ensemble(repeats),
    }
    return sections, [*full_data_charts, *_build_balanced_charts(repeats, balanced_train)]


def _run_full_data_experiment(train: Dataset, test: Dataset, seed: int) -> tuple[Section, list[Chart]]:
    """Fit rules, a forest and XGBoost on all training rows, and evaluate them on both sets."""
    lines, train_rankings, test_rankings = [], {}, {}
    with track_step("Rules, forest and XGBoost"):
        for label, (name, published) in FULL_DATA_MODELS.items():
            model, model_train = make_model(name), limit_training_rows(name, train, seed)
            test_scores = fit_and_score(model, model_train, test, seed)
            train_scores = score_rows(model, model_train)
            lines.append(bootstrap_metrics(label, test_scores, FULL_DATA_METRICS, published, seed))
            if label in PUBLISHED_TRAINING:
                training_label = f"{label}, training rows"
                lines.append(
                    bootstrap_metrics(training_label, train_scores, METRICS, PUBLISHED_TRAINING[label], seed)
                )
            train_rankings[label], test_rankings[label] = train_scores.rank_rows(), test_scores.rank_rows()
    note = (
        f"Tested on {'a stratified' if train.time is None else 'the latest'} {TEST_FRACTION:.1%} of the "
        "rows; the intervals come from a bootstrap of those. Hit rates are within 5 and 25 false alerts for "
        "each true one, by amount if the rows have one. The forest learns from at most "
        f"{MAX_FOREST_CLASS_SIZE:,} rows of each class. On other data than the paper's, compare the order "
        "of the models and their differences, not the levels."
    )
    rule_rankings = {"Training": train_rankings["Rules"], "Test": test_rankings["Rules"]}
    return Section("All rows (Table II, Figure 1)", lines, note), [
        Chart(
            "Hit rate of the rules (Figure 1)", "hit_rate", (rule_rankings,), "Automatically generated rules."
        ),
        Chart(
            "Hit rate, all rows (Figure 2)", "hit_rate", (test_rankings,), "The paper's modified ROC curve."
        ),
    ]


def _build_balanced_charts(repeats: RepeatedTrials, first_train: Dataset) -> list[Chart]:
    """Describe Figures 3 to 11."""
    first_trial = repeats.trials[0]
    selection = first_trial[BEST_MAP].extra_metrics
    features = selection["features"]
    best_scores = {
        _format_map_name(name): np.mean(repeats.get_values(name, "best_scores"), axis=0)
        for name in PUBLISHED_BY_MAP
    }
    feature_counts = np.arange(1 - len(selection["best_scores"]), 1) + len(features)
    xgboost_rankings = {
        f"Trial {number}": trial["xgboost"].rank_rows() for number, trial in enumerate(repeats.trials[:5], 1)
    }
    members = {"XGBoost": expit(first_trial["xgboost"].margin), "QSVM": expit(first_trial[BEST_MAP].margin)}
    correlation = compute_feature_correlation(first_train.features[features], first_train.is_fraud)
    kernel = _create_qsvm(features).build_quantum_kernel()
    return [
        Chart(
            "Hit rate of XGBoost, balanced (Figure 3)",
            "hit_rate",
            (xgboost_rankings,),
            "False alerts are counted among the sampled legitimate rows.",
        ),
        Chart(
            "FAMD components (Figure 4)",
            "components",
            (first_trial["famd"].extra_metrics["components"], first_train.is_fraud),
            "The first trial's training rows. Without text columns, FAMD is PCA.",
        ),
        Chart(
            "Accuracy by selection stage (Figure 6)",
            "score_distributions",
            (selection["search"],),
            "All subsets of the first trial, on the rows that chose the features.",
        ),
        Chart(
            "Accuracy by features (Figure 7)",
            "lines",
            (feature_counts, best_scores, "Features", "Accuracy"),
            "Means, on the rows that chose the features.",
        ),
        Chart(
            "Correlation of the selected features (Figure 8)",
            "correlation",
            (features, correlation),
            "The first trial.",
        ),
        Chart(
            "Hit rate, balanced (Figure 9)",
            "hit_rate",
            (repeats.get_first_rankings({"XGBoost": "xgboost", "QSVM": BEST_MAP, "Mixed": "svm"}),),
            "The first trial.",
        ),
        *build_circuit_charts("Transpiled circuit (Figure 10)", kernel, DIAGRAM_FEATURE_COUNT, DEVICE),
        Chart(
            "Complementarity (Figure 11)",
            "complementarity",
            (members, first_trial["xgboost"].is_fraud, dict.fromkeys(members, 0.5)),
            "The first trial's test rows. The models disagree in the upper left and lower right.",
        ),
    ]


def _summarize_maps(repeats: RepeatedTrials) -> Section:
    """Build the section of Table V."""
    metrics = ("chosen_first", "chosen_last", "accuracy")
    return Section(
        "Feature search by map (Table V)",
        [
            repeats.summarize_model(_format_map_name(name), name, metrics, published)
            for name, published in PUBLISHED_BY_MAP.items()
        ],
        "The paper selects features by their test accuracy and reports that same accuracy, which is the "
        "best of thousands of candidates. The first two columns have the same selection bias: they are "
        "measured on the validation rows that made the choice. The last is of test rows that the search "
        "never saw.",
    )


def _summarize_selection(repeats: RepeatedTrials, train: Dataset, test: Dataset) -> Section:
    """Build the section of Tables III and VI."""
    selections = "; ".join(
        f"{title}: {', '.join(repeats.trials[0][key].extra_metrics['features'])}"
        for title, key in (("XGBoost", "xgboost picks"), ("forest", "forest picks"), ("quantum", BEST_MAP))
    )
    return Section(
        "QSVM by feature selection method (Tables III and VI)",
        [
            repeats.summarize_model("XGBoost's picks", "xgboost picks", METRICS, (0.76, 0.81)),
            repeats.summarize_model("The forest's picks", "forest picks", METRICS, (0.76, 0.81)),
            repeats.summarize_model("Quantum picks", BEST_MAP, METRICS, (0.78, 0.81)),
            repeats.summarize_model("FAMD components", "famd", METRICS),
            repeats.summarize_model(
                "Quantum less XGBoost's", BEST_MAP, METRICS, (0.02, 0.0), baseline="xgboost picks"
            ),
        ],
        f"Each trial trains on {len(train):,} rows ({train.is_fraud.sum():,} frauds) and tests on "
        f"{len(test):,} ({test.is_fraud.sum():,}), in the paper's proportions. The QSVM has the ZZ map at "
        "depth 2, fully entangled, on inputs from -1 to 1. Features are selected on training rows. As in the "
        "paper, trials share their frauds, so the intervals of the balanced trials do not cover other "
        f"frauds. The first trial's features, in order, are {selections}.",
    )


def _summarize_backends(repeats: RepeatedTrials, config: ReproductionConfig, skip_reason: str) -> Section:
    """Build the section of Table VII."""
    lines = [
        repeats.summarize_model("Exact", BEST_MAP, METRICS, (0.78, 0.81)),
        repeats.summarize_model(f"{SHOT_COUNT:,} shots", "shots", METRICS, (0.77, 0.79)),
    ]
    if not skip_reason:
        lines.append(repeats.summarize_model("Noisy", "device", METRICS, (0.55, 0.74)))
    note = (
        f"The last line's backend is {config.backend}, with any readout errors mitigated; the paper "
        "simulates the noise of ibm_cairo. Noise degrades the ranking, and can also shift the threshold on "
        "which accuracy depends."
    )
    return Section("Backends (Table VII)", lines, skip_reason or note)


def _summarize_ensemble(repeats: RepeatedTrials) -> Section:
    """Build the section of Tables IV, VIII and IX."""
    return Section(
        "The mixed model (Tables IV, VIII and IX)",
        [
            repeats.summarize_model("XGBoost", "xgboost", METRICS, (0.800, 0.834)),
            repeats.summarize_model("QSVM", BEST_MAP, METRICS, (0.788, 0.81)),
            *(
                replace(repeats.summarize_model(label, meta, (*METRICS, "disputed")), published=published)
                for meta, (label, published) in META_CLASSIFIERS.items()
            ),
            repeats.summarize_model("Mixed less XGBoost", "svm", METRICS, (0.010,), baseline="xgboost"),
        ],
        "In the line Mixed an SVM decides the rows on which the members disagree. The paper pairs it with "
        "a tuned XGBoost, and a logistic regression with an untuned one (accuracy 0.777); ours use the same "
        "XGBoost. The paper's meta-classifier learns from disagreements on the members' training rows, "
        "where a member that overfits is always right. Ours learns from out-of-fold disagreements, and "
        "falls back to a blend if they are too few.",
    )


def _run_trial(config: ReproductionConfig, seed: int) -> Trial:
    """Select features and evaluate every model on one pair of balanced sets."""
    train, test = _sample_balanced_sets(*_split_dataset(config), seed)
    feature_count = _count_features(config)
    selector = QuantumFeatureSelector(
        feature_count,
        feature_maps=list(PUBLISHED_BY_MAP),
        metric="accuracy",
        sampling="balanced",
        scaling=(-1, 1),
        bandwidth=1,
    )
    selector.set_params(pos_label=True, random_state=seed).fit(train.features, train.is_fraud)

    def evaluate_model(model: Any, **extra_metrics: Any) -> ScoredRows:
        return replace(fit_and_score(model, train, test, seed), extra_metrics=extra_metrics)

    trial, search = {"xgboost": evaluate_model(Baseline("xgboost"))}, summarize_search(selector)
    for name, rounds in selector.history_.items():
        features, scores = rounds[-1]["features"], [result["score"] for result in rounds]
        trial[name] = evaluate_model(
            _create_qsvm(features, name),
            features=features,
            search=search,
            best_scores=scores,
            chosen_first=scores[0],
            chosen_last=scores[-1],
        )
    for method, features in select_classical_features(
        train.features, train.is_fraud, feature_count, seed
    ).items():
        trial[f"{method} picks"] = evaluate_model(_create_qsvm(features), features=features)
    famd = _create_qsvm("famd", qubits=feature_count)
    trial["famd"] = replace(
        evaluate_model(famd), extra_metrics={"components": famd.compute_kernel_inputs(train.features)}
    )
    features = selector.history_[BEST_MAP][-1]["features"]
    trial["shots"] = evaluate_model(_create_qsvm(features, backend="shots"))
    if config.backend is not None:
        model = _create_qsvm(features, backend=config.backend, mitigation=True, budget=config.budget)
        trial["device"] = evaluate_model(model)
    for meta in META_CLASSIFIERS:
        members = [("qsvm", _create_qsvm(features, random_state=seed)), "xgboost"]
        trial[meta] = _evaluate_ensemble(DisagreementEnsemble(members, meta=meta), train, test, seed)
    return trial


def _evaluate_ensemble(
    ensemble: DisagreementEnsemble, train: Dataset, test: Dataset, seed: int
) -> ScoredRows:
    """Fit an ensemble, and take its accuracy from its own verdicts instead of the sign of its margin."""
    scores, verdicts = fit_and_score(ensemble, train, test, seed), ensemble.verdicts(test.features)
    metrics = {
        "accuracy": np.mean(ensemble.predict_alerts(test.features) == test.is_fraud),
        "disputed": np.mean(verdicts.any(axis=1) & ~verdicts.all(axis=1)),
    }
    return replace(scores, extra_metrics=metrics)


def _create_qsvm(
    reduction: list[str] | str, feature_map: str = BEST_MAP, **parameters: Any
) -> QSVMClassifier:
    """Create the paper's QSVM, which tunes nothing, on the given features."""
    family, reps = parse_feature_map_name(feature_map)
    return QSVMClassifier(
        family,
        reps=reps,
        entanglement="full",
        reduction=reduction,
        scaling=(-1, 1),
        shots=SHOT_COUNT,
        bandwidth=1.0,
        C=1.0,
        loss="hinge",
        landmarks=None,
        max_rows=sum(BALANCED_CLASS_SIZES[0]),
        **parameters,
    )


def _count_features(config: ReproductionConfig) -> int:
    """Get the number of features to select."""
    return min(QUICK_FEATURE_COUNT if config.quick else FEATURE_COUNT, config.dataset.features.width)


def _split_dataset(config: ReproductionConfig) -> tuple[Dataset, Dataset]:
    """Split by time if the rows have one, and otherwise stratified by label."""
    kind = "stratified" if config.dataset.time is None else "time"
    train, test = split(config.dataset, kind, TEST_FRACTION, config.seeds[0])
    return config.dataset.take(train), config.dataset.take(test)


def _sample_balanced_sets(train: Dataset, test: Dataset, seed: int) -> tuple[Dataset, Dataset]:
    """Sample the paper's balanced sets, scaled down in proportion if there are too few frauds."""

    def sample_split(dataset: Dataset, class_sizes: tuple[int, int]) -> Dataset:
        fraction = min(1.0, dataset.is_fraud.sum() / class_sizes[1])
        return sample_classes(dataset, [round(fraction * size) for size in class_sizes], seed)

    return sample_split(train, BALANCED_CLASS_SIZES[0]), sample_split(test, BALANCED_CLASS_SIZES[1])


def _format_map_name(feature_map: str) -> str:
    """Format a name such as "zz:2" as in the paper."""
    family, reps = parse_feature_map_name(feature_map)
    return f"{family.upper()}, depth {reps}"
