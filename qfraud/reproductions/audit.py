"""The audit case study: an 8-qubit kernel against XGBoost on a synthetic set."""

import numpy as np
from sklearn.feature_selection import mutual_info_classif
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import MinMaxScaler
from xgboost import XGBClassifier

from qfraud.audit import Audit, AuditSettings
from qfraud.data import Dataset, add_features, load_dataset
from qfraud.data.synthetic import MIN_LEDGER_ROWS, PAPER_SEED, generate_paper_dataset, ledger
from qfraud.parallel import get_thread_count
from qfraud.qkernel import QSVMClassifier, QuantumKernel
from qfraud.reproductions.devices import divide_budget
from qfraud.reproductions.results import Chart, PaperResults, Section
from qfraud.reproductions.scores import ScoredRows, fit_and_score, fit_and_score_svc
from qfraud.reproductions.subsets import replace_features, split_stratified
from qfraud.reproductions.trials import ReproductionConfig, Trial, bootstrap_metrics, repeat_trial

QUBIT_COUNT = 8
LEDGER_ROW_COUNT = 6_000
PRINTED_TRAIN_SIZE, PRINTED_TEST_SIZE = 100, 50
PUBLISHED = {"QSVM": {"roc_auc": 0.942}, "XGBoost": {"roc_auc": 0.948}}
METRICS = ("roc_auc", "average_precision")
MODEL_BY_LABEL = {
    "QSVM, inputs 0 to pi": "paper",
    "QSVM, bandwidth tuned": "fidelity",
    "RBF, bandwidth tuned": "rbf",
    "XGBoost": "xgboost",
}


def run_experiments(config: ReproductionConfig) -> PaperResults:
    """Run the paper's experiments.

    Args:
        config: The data, seeds and size.

    Returns:
        The sections and charts.
    """
    printed_scores, kernel_train = _run_printed_code(config)
    repeats = repeat_trial("Synthetic sets", _run_trial, config, test_train_ratio=0)
    published = {"paper": (PUBLISHED["QSVM"]["roc_auc"],), "xgboost": (PUBLISHED["XGBoost"]["roc_auc"],)}
    order = np.argsort(~kernel_train.is_fraud, kind="stable")
    gram = _create_kernel()(kernel_train.features.to_numpy()[order])
    sections = {
        "printed": Section(
            "The code as printed",
            [
                bootstrap_metrics(label, scores, METRICS, PUBLISHED.get(label, {}), config.seeds[0])
                for label, scores in printed_scores.items()
            ],
            "One run on the paper's own rows and split; the intervals come from a bootstrap of the test "
            "rows. The code scales before it splits, and takes the first 8 columns though its comment says "
            f"mutual information. The QSVM gets {PRINTED_TRAIN_SIZE} training rows and {PRINTED_TEST_SIZE} "
            f"test rows ({printed_scores['QSVM'].is_fraud.sum()} frauds), XGBoost 400 and 100. With inputs "
            "from 0 to pi, two different rows have a mean kernel entry of "
            f"{gram[np.triu_indices(len(gram), 1)].mean():.3f}, where random states have "
            f"{2.0**-QUBIT_COUNT:.3f}.",
        ),
        "sound": Section(
            "The same rows for every model",
            [
                *(
                    repeats.summarize_model(label, name, METRICS, published.get(name, ()))
                    for label, name in MODEL_BY_LABEL.items()
                ),
                repeats.summarize_model(
                    "Tuned QSVM less XGBoost", "fidelity", METRICS, (-0.006,), baseline="xgboost"
                ),
                repeats.summarize_model("Tuned QSVM less RBF", "fidelity", METRICS, baseline="rbf"),
            ],
            "Each repeat generates a new set by the paper's method: 400 rows to train and 100 to test. The "
            "scale, the kernels' 8 features (by mutual information) and the bandwidth come from training "
            "rows. XGBoost has all 12 features and the paper's settings.",
        ),
        "clusters": _run_screening_experiment(config),
    }
    return sections, [
        Chart("ROC", "roc", (repeats.get_first_rankings(MODEL_BY_LABEL), False), "The first synthetic set."),
        Chart(
            "Gram matrix, as printed",
            "gram",
            (gram, kernel_train.is_fraud[order]),
            "Off-diagonal entries near zero mean that the kernel finds no two rows similar.",
        ),
    ]


def _run_screening_experiment(config: ReproductionConfig) -> Section:
    """Screen synthetic ledgers for planted round trips."""
    repeats = repeat_trial("Screening ledgers", _run_screening_trial, config, test_train_ratio=0)
    metrics = ("recall", "precision")
    return Section(
        "Unlabeled round trips",
        [
            *(repeats.summarize_model(method, method, metrics) for method in repeats.trials[0]),
            repeats.summarize_model("Quantum less RBF", "Quantum clusters", metrics, baseline="RBF clusters"),
        ],
        "The study reports, without figures, round trips in private data that its kernel separated and "
        "XGBoost and an RBF kernel missed. The substitute is qfraud's synthetic ledger of "
        f"{_get_ledger_size(config):,} rows, generated anew for each repeat and screened by `qfraud audit`. "
        "Its round trips are planted and labeled legitimate, so XGBoost cannot learn them. Recall is the "
        "fraction of them among the rows flagged.",
    )


def _get_ledger_size(config: ReproductionConfig) -> int:
    """Get the number of rows of each synthetic ledger."""
    return MIN_LEDGER_ROWS if config.quick else LEDGER_ROW_COUNT


def _run_screening_trial(config: ReproductionConfig, seed: int) -> Trial:
    """Flag the rows of one ledger by XGBoost and by each kernel's clusters."""
    payments = ledger(_get_ledger_size(config), seed)
    is_round_trip = (payments["pattern"] == "round trip").to_numpy()
    settings = AuditSettings(seed=seed)
    audit = Audit(load_dataset(add_features(payments.drop("pattern")).frame), settings)
    flags_by_method = {"XGBoost's alerts": ~audit.is_passed}
    for method, kernel in (("Quantum clusters", "quantum"), ("RBF clusters", "rbf")):
        members = np.concatenate([[], *audit.clusters_by_kernel[kernel][: settings.clusters]])
        flags_by_method[method] = np.isin(np.arange(len(payments)), members)
    return {
        method: ScoredRows(is_round_trip, flag * 1.0, np.ones(len(flag)))
        for method, flag in flags_by_method.items()
    }


def _run_printed_code(config: ReproductionConfig) -> tuple[Trial, Dataset]:
    """Run the paper's code listing, also on any requested backend; return the kernel's training set too."""
    matrix = MinMaxScaler((0, np.pi)).fit_transform(config.dataset.features.to_numpy())
    dataset, kernel_dataset = (
        replace_features(config.dataset, each) for each in (matrix, matrix[:, :QUBIT_COUNT])
    )
    train, test = train_test_split(
        np.arange(len(dataset)), test_size=0.2, random_state=PAPER_SEED, stratify=dataset.is_fraud
    )
    kernel_sets = (
        kernel_dataset.take(train[:PRINTED_TRAIN_SIZE]),
        kernel_dataset.take(test[:PRINTED_TEST_SIZE]),
    )
    trial = {"QSVM": fit_and_score_svc(_create_kernel(), *kernel_sets)}
    if config.backend is not None:
        kernel = _create_kernel().set_params(backend=config.backend, random_state=config.seeds[0])
        budget = divide_budget(config, kernel, PRINTED_TRAIN_SIZE, PRINTED_TEST_SIZE, fit_count=1).budget
        trial[f"QSVM, {config.backend}"] = fit_and_score_svc(kernel.set_params(budget=budget), *kernel_sets)
    trial["XGBoost"] = _fit_and_score_xgboost(dataset.take(train), dataset.take(test))
    return trial, kernel_sets[0]


def _run_trial(config: ReproductionConfig, seed: int) -> Trial:
    """Evaluate every model on a new synthetic set."""
    train, test = split_stratified(
        load_dataset(generate_paper_dataset(seed=seed).drop("transaction_id")), seed
    )
    mutual_information = mutual_info_classif(train.features.to_numpy(), train.is_fraud, random_state=seed)
    names = [
        train.features.columns[column] for column in np.sort(np.argsort(-mutual_information)[:QUBIT_COUNT])
    ]
    scaler = MinMaxScaler((0, np.pi)).fit(train.features[names].to_numpy())
    scaled = [
        replace_features(dataset, scaler.transform(dataset.features[names].to_numpy()))
        for dataset in (train, test)
    ]
    tuned = {
        kernel: fit_and_score(QSVMClassifier(kernel=kernel, reduction=names), train, test, seed)
        for kernel in ("fidelity", "rbf")
    }
    return {
        "paper": fit_and_score_svc(_create_kernel(), *scaled),
        **tuned,
        "xgboost": _fit_and_score_xgboost(train, test),
    }


def _create_kernel() -> QuantumKernel:
    """Create the paper's kernel."""
    return QuantumKernel("zz", reps=2, entanglement="linear")


def _fit_and_score_xgboost(train: Dataset, test: Dataset) -> ScoredRows:
    """Evaluate XGBoost with the paper's hyperparameters."""
    model = XGBClassifier(n_estimators=200, max_depth=6, learning_rate=0.05, n_jobs=get_thread_count())
    model.fit(train.features.to_numpy(), train.is_fraud)
    return ScoredRows(test.is_fraud, model.predict(test.features.to_numpy(), output_margin=True), test.weight)
