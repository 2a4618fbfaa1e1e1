"""Arora, Swarnkar and Cherukuri: three feature maps on 150 rows of ULB, beside classical tiers."""

import time
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.decomposition import PCA

from qfraud.baselines.classifier import MAX_SVM_CLASS_SIZES, Baseline
from qfraud.core.encoding import Encoder
from qfraud.core.samples import EncodedSamples
from qfraud.data import Dataset
from qfraud.preprocessing.resampling import apply_smote
from qfraud.preprocessing.standardization import Standardizer
from qfraud.qkernel import QSVMClassifier, QuantumKernel
from qfraud.reproductions.devices import build_circuit_charts, divide_budget, select_backend
from qfraud.reproductions.results import Chart, PaperResults, ResultLine, Section
from qfraud.reproductions.scores import ScoredRows, fit_and_score, fit_and_score_svc
from qfraud.reproductions.subsets import (
    MAX_FOREST_CLASS_SIZE,
    limit_class_size,
    limit_training_rows,
    replace_features,
    sample_classes,
    split_stratified,
)
from qfraud.reproductions.trials import (
    RepeatedTrials,
    ReproductionConfig,
    Trial,
    repeat_trial,
)

QUBIT_COUNT, QUANTUM_TRAIN_SIZE, CLASSICAL_TRAIN_SIZE = 4, 150, 500
NOISY_BACKEND, SHOT_COUNT, DEVICE_TEST_CLASS_SIZE = "noisy:kingston", 1_024, 500
TIMING_SIZES = (100, 300, 1_000, 3_000)
QUICK_CLASS_SIZE, QUICK_TIMING_SIZES = 200, (50, 100)

METRICS = ("precision", "recall", "f1", "roc_auc", "average_precision", "true_rate_ap")
AP = ("average_precision",)
BASELINE_TITLES = {"logistic": "Logistic", "svm-rbf": "RBF SVM", "forest": "Forest"}
FEATURE_MAPS = {"angle": ("Angle", "linear"), "zz": ("ZZ", "linear"), "iqp": ("IQP", "full")}
# Table 4, by tier and model, in the order of METRICS.
PUBLISHED_CLASSICAL = {
    ("all", "logistic"): (0.92, 0.85, 0.88, 0.978, 0.983),
    ("all", "svm-rbf"): (0.91, 0.84, 0.87, 0.974, 0.981),
    ("all", "forest"): (0.94, 0.87, 0.90, 0.979, 0.983),
    ("4 PCA", "logistic"): (0.89, 0.81, 0.85, 0.960, 0.960),
    ("4 PCA", "forest"): (0.91, 0.83, 0.87, 0.965, 0.965),
    ("500 rows", "logistic"): (0.78, 0.73, 0.75, 0.840, 0.740),
    ("500 rows", "svm-rbf"): (0.79, 0.74, 0.76, 0.850, 0.750),
    ("500 rows", "forest"): (0.80, 0.75, 0.77, 0.850, 0.750),
}
PUBLISHED_QUANTUM = {
    "angle": (0.70, 0.68, 0.69, 0.700, 0.700),
    "zz": (0.70, 0.68, 0.69, 0.700, 0.700),
    "iqp": (0.73, 0.71, 0.72, 0.730, 0.730),
}
# Table 5: AP without SMOTE, and its gain.
PUBLISHED_WITHOUT_SMOTE = {"angle": ((0.66,), (0.04,)), "zz": ((0.67,), (0.03,)), "iqp": ((), ())}
PUBLISHED_NOISE_EFFECT = {"angle": (-0.08,), "zz": (-0.08,)}  # Table 3


def run_experiments(config: ReproductionConfig) -> PaperResults:
    """Run the paper's experiments.

    Args:
        config: The data, seeds and size.

    Returns:
        The sections and charts.
    """
    if config.quick:
        config = replace(config, dataset=limit_class_size(config.dataset, QUICK_CLASS_SIZE, config.seeds[0]))
    config, skip_reason = select_backend(config, NOISY_BACKEND)
    if not skip_reason:
        kernel = _create_kernel("zz", backend=config.backend)
        fit_count = len(FEATURE_MAPS) * len(config.seeds)
        test_size = min(2 * DEVICE_TEST_CLASS_SIZE, len(split_stratified(config.dataset, config.seeds[0])[1]))
        config = divide_budget(config, kernel, QUANTUM_TRAIN_SIZE, test_size, fit_count)
        kernel.check_ready(QUBIT_COUNT)
    repeats = repeat_trial("Classical tiers and feature maps", _run_trial, config, test_train_ratio=0.25)
    timings = repeat_trial("Timing", _run_timing_trial, config, test_train_ratio=0)
    sizes = list(timings.trials[0]["QSVM"].extra_metrics)
    sections = {
        "classical": _summarize_classical(repeats),
        "quantum": _summarize_quantum(repeats),
        "smote": _summarize_smote(repeats),
        "device": _summarize_device(repeats, config, skip_reason),
        "runtime": Section(
            "Milliseconds to fit, by training rows (Figure 6)",
            [timings.summarize_model(model, model, sizes) for model in timings.trials[0]],
            "The paper gives a curve and no figures. It simulates a circuit for each pair of rows, as a "
            "device must. qfraud simulates each row once and takes one matrix product. The classical times "
            "include the calibration of probabilities.",
        ),
    }
    classical_models = {"Forest, all": "all forest", "RBF SVM, 500 rows": "500 rows svm-rbf"}
    curves = repeats.get_first_rankings(
        classical_models | {f"QSVM, {title}": name for name, (title, _) in FEATURE_MAPS.items()}
    )
    lines = [*sections["classical"].lines, *sections["quantum"].lines]
    times = {line.label: [value.mean for value in line.ours.values()] for line in sections["runtime"].lines}
    caption = "The first split, with both classes weighted equally."
    circuit_charts = [
        chart
        for number, (name, (title, _)) in enumerate(FEATURE_MAPS.items(), 1)
        for chart in build_circuit_charts(
            f"{title} circuit (Figure {number}, Table 2)", _create_kernel(name), QUBIT_COUNT
        )
    ]
    return sections, [
        *circuit_charts,
        Chart("Precision and recall (Figure 4a)", "precision_recall", (curves,), caption),
        Chart("ROC (Figure 4b)", "roc", (curves, False), caption),
        *(
            Chart(title, "bars", ({line.label: line.ours[key].mean for line in lines}, "AP"), "Our means.")
            for title, key in (
                ("AP, balanced (Figure 5)", AP[0]),
                ("AP at the true fraud rate", "true_rate_ap"),
            )
        ),
        Chart(
            "Runtime (Figure 6)",
            "lines",
            (_get_timing_sizes(config), times, "Training rows", "Milliseconds to fit", "xy"),
            "On this machine.",
        ),
    ]


def _summarize_classical(repeats: RepeatedTrials) -> Section:
    """Build the section of Table 4's classical models."""
    lines = [
        repeats.summarize_model(f"{BASELINE_TITLES[kind]}, {tier}", f"{tier} {kind}", METRICS, published)
        for (tier, kind), published in PUBLISHED_CLASSICAL.items()
    ]
    return Section(
        "Classical tiers (Table 4)",
        [*lines, repeats.summarize_model("Logistic, other PCA", "other PCA logistic", METRICS)],
        "80/20 splits; the tiers are all features, 4 principal components, and 500 balanced rows of those. "
        "The paper describes a test set at the true fraud rate, where an AP of 0.98 is not attainable: see "
        "the last column. The other columns weight both classes equally, as a balanced test set would. ULB's "
        "columns are uncorrelated already, so once standardized their leading components are nearly "
        "arbitrary; the last line takes the components of balanced rows, which follow fraud. Scaling and "
        "PCA see training rows only, where the paper's see all. A forest learns from at most "
        f"{MAX_FOREST_CLASS_SIZE:,} rows of each class, and an SVM from {max(MAX_SVM_CLASS_SIZES):,}.",
    )


def _summarize_quantum(repeats: RepeatedTrials) -> Section:
    """Build the section of Table 4's quantum models."""
    titles = {name: title for name, (title, _) in FEATURE_MAPS.items()}
    return Section(
        f"Feature maps on {QUANTUM_TRAIN_SIZE} rows, with SMOTE (Table 4)",
        [
            *(
                repeats.summarize_model(title, name, METRICS, PUBLISHED_QUANTUM[name])
                for name, title in titles.items()
            ),
            *(
                repeats.summarize_model(f"{title}, tuned", f"tuned {name}", METRICS)
                for name, title in titles.items()
            ),
            repeats.summarize_model("RBF SVM, 150 rows", "150 rows svm-rbf", METRICS),
            repeats.summarize_model("qfraud qsvm", "default", METRICS),
        ],
        "The paper states no scale and no tuning, so the components are the circuits' angles as they are, "
        "and C is 1. Such angles wrap around, which can reduce a map to random ranking; the tuned lines "
        "choose the scale and C on the same 150 rows. The last line is qfraud's default QSVM on the same "
        "split. The paper's quantum rows give one figure for both ROC AUC and AP, which suggests that they "
        "come from binary predictions; ours come from scores.",
    )


def _summarize_smote(repeats: RepeatedTrials) -> Section:
    """Build the section of Table 5."""
    lines: list[ResultLine] = []
    for name, (title, _) in FEATURE_MAPS.items():
        without, gain = PUBLISHED_WITHOUT_SMOTE[name]
        lines.append(repeats.summarize_model(f"{title}, without", f"real {name}", AP, without))
        lines.append(
            repeats.summarize_model(f"{title}, gain from SMOTE", name, AP, gain, baseline=f"real {name}")
        )
    note = (
        "Without SMOTE the 75 frauds are real ones: 150 rows at ULB's fraud rate would usually hold none. "
        "With it they are drawn from real and synthetic ones. Both classes are weighted equally in the test."
    )
    return Section("SMOTE (Table 5)", lines, note)


def _summarize_device(repeats: RepeatedTrials, config: ReproductionConfig, skip_reason: str) -> Section:
    """Build the section of Table 3."""
    title = "A noisy device (Table 3)"
    if skip_reason:
        return Section(title, [], skip_reason)
    lines: list[ResultLine] = []
    for name, (label, _) in FEATURE_MAPS.items():
        exact, noisy = f"exact {name}", f"device {name}"
        lines.append(repeats.summarize_model(f"{label}, exact", exact, AP, (PUBLISHED_QUANTUM[name][-1],)))
        lines.append(
            repeats.summarize_model(
                f"{label}, noisy less exact", noisy, AP, PUBLISHED_NOISE_EFFECT.get(name, ()), baseline=exact
            )
        )
    note = (
        "The paper falls from 0.70 to 0.62 on ibm_kingston, with the angle or the ZZ map: it does not say "
        f"which. Our backend is {config.backend}, at {SHOT_COUNT:,} shots; a noisy backend simulates a "
        f"calibration snapshot, without drift or crosstalk. The test has at most {DEVICE_TEST_CLASS_SIZE} "
        "rows of each class, weighted equally."
    )
    return Section(title, lines, note)


def _run_trial(config: ReproductionConfig, seed: int) -> Trial:
    """Evaluate every classical tier and feature map on one split."""
    full_split = split_stratified(config.dataset, seed)
    train, test = _project_on_components(full_split[0], full_split, seed)
    classical_train, real_train = (
        sample_classes(train, (size // 2, size // 2), seed)
        for size in (CLASSICAL_TRAIN_SIZE, QUANTUM_TRAIN_SIZE)
    )
    smote_train = _resample_frauds_with_smote(train, real_train, seed)
    tiers: dict[str, Sequence[Dataset]] = {
        "all": full_split,
        "4 PCA": (train, test),
        "500 rows": (classical_train, test),
        "150 rows": (smote_train, test),
    }
    tiers["other PCA"] = _project_on_components(
        sample_classes(full_split[0], [CLASSICAL_TRAIN_SIZE // 2] * 2, seed), full_split, seed
    )
    trial = {
        "default": _balance_classes(
            fit_and_score(QSVMClassifier(), full_split[0], full_split[1], seed), full_split[0]
        )
    }
    for tier, kind in [*PUBLISHED_CLASSICAL, ("150 rows", "svm-rbf"), ("other PCA", "logistic")]:
        tier_train, tier_test = tiers[tier]
        scores = fit_and_score(Baseline(kind), limit_training_rows(kind, tier_train, seed), tier_test, seed)
        trial[f"{tier} {kind}"] = _balance_classes(scores, tier_train)
    device_test = limit_class_size(test, DEVICE_TEST_CLASS_SIZE, seed)
    for name, (_, entanglement) in FEATURE_MAPS.items():
        kernel = _create_kernel(name, random_state=seed)
        trial[name] = _balance_classes(fit_and_score_svc(kernel, smote_train, test), smote_train)
        trial[f"real {name}"] = _balance_classes(fit_and_score_svc(kernel, real_train, test), real_train)
        tuned = QSVMClassifier(name, entanglement=entanglement, reduction=smote_train.features.columns)
        trial[f"tuned {name}"] = _balance_classes(fit_and_score(tuned, smote_train, test, seed), smote_train)
        if config.backend is not None:
            device_kernel = _create_kernel(
                name, random_state=seed, backend=config.backend, budget=config.budget
            )
            for key, each_kernel in ((f"exact {name}", kernel), (f"device {name}", device_kernel)):
                trial[key] = _balance_classes(
                    fit_and_score_svc(each_kernel, smote_train, device_test), smote_train
                )
    return trial


def _create_kernel(name: str, **parameters: Any) -> QuantumKernel:
    """Create one of the paper's kernels."""
    return QuantumKernel(name, entanglement=FEATURE_MAPS[name][1], shots=SHOT_COUNT, **parameters)


def _project_on_components(train: Dataset, datasets: Iterable[Dataset], seed: int) -> list[Dataset]:
    """Project `datasets` on the leading principal components of the standardized rows of `train`."""
    fit_indices = np.arange(len(train))
    if np.ptp(train.weight):  # otherwise the frauds of a weighted sample would dominate the components
        fit_indices = np.random.default_rng(seed).choice(
            fit_indices, len(train), p=train.weight / train.weight.sum()
        )
    encoder = Encoder(train.features)
    samples = EncodedSamples(encoder.transform(train.features), train.is_fraud, train.weight)
    standardize = Standardizer(samples, encoder.is_category, fit_indices).transform
    pca = PCA(min(QUBIT_COUNT, len(encoder.names)), random_state=seed).fit(
        standardize(samples.matrix[fit_indices])
    )
    return [
        replace_features(dataset, pca.transform(standardize(encoder.transform(dataset.features))))
        for dataset in datasets
    ]


def _resample_frauds_with_smote(train: Dataset, real_train: Dataset, seed: int) -> Dataset:
    """Replace the frauds of `real_train` with a sample of those of `train` after SMOTE."""
    oversampled = apply_smote(
        EncodedSamples(train.features.to_numpy(), train.is_fraud, train.weight), 1, seed
    )
    matrix, frauds = real_train.features.to_numpy().copy(), oversampled.matrix[oversampled.is_fraud]
    matrix[real_train.is_fraud] = np.random.default_rng(seed).choice(
        frauds, real_train.is_fraud.sum(), replace=False
    )
    return replace_features(real_train, matrix)


def _balance_classes(scores: ScoredRows, train: Dataset) -> ScoredRows:
    """Shift the margins and reweight the rows, as if training and test sets were balanced."""
    legitimate, frauds = np.bincount(train.is_fraud, train.weight)
    totals = np.bincount(scores.is_fraud, scores.weight)
    return ScoredRows(
        scores.is_fraud,
        scores.margin + np.log(legitimate / frauds),
        scores.weight / totals[scores.is_fraud.astype(np.intp)],
        extra_metrics={"true_rate_ap": scores.rank_rows().average_precision},
    )


def _get_timing_sizes(config: ReproductionConfig) -> tuple[int, ...]:
    """Get the training set sizes to time."""
    return (
        QUICK_TIMING_SIZES
        if config.quick
        else tuple(size for size in TIMING_SIZES if size <= len(config.dataset) / 2)
    )


def _run_timing_trial(config: ReproductionConfig, seed: int) -> Trial:
    """Time each model's fit at each training set size."""
    datasets = split_stratified(limit_class_size(config.dataset, 2 * max(TIMING_SIZES), seed), seed)
    train, test = _project_on_components(datasets[0], datasets, seed)
    test, trial = sample_classes(test, (1, 1), seed), {}
    for label, kind in (("QSVM", None), ("RBF SVM", "svm-rbf"), ("Forest", "forest")):
        times = {}
        for size in _get_timing_sizes(config):
            frauds = min(size // 2, train.is_fraud.sum())
            dataset, start_time = sample_classes(train, (size - frauds, frauds), seed), time.perf_counter()
            if kind is None:
                scores = fit_and_score_svc(_create_kernel("zz"), dataset, test)
            else:
                scores = fit_and_score(Baseline(kind), dataset, test, seed)
            times[f"{size:,}"] = 1000 * (time.perf_counter() - start_time)
        trial[label] = replace(scores, extra_metrics=times)
    return trial
