"""Stored classes of `qfraud.qboost`."""

from qfraud.storage.registry.declaration import StoredClass, declare_classifier

_EXPRESSIONS = "qfraud.qboost.features.expressions"

STORED_CLASSES = {
    "qboost": declare_classifier(
        "qfraud.qboost.classifier:QBoostClassifier",
        "solver learner max_learners weights penalty max_nonzero orders votes undersample "
        "derived_features learning_rate rounds monotonic_cst pos_label n_jobs random_state",
        fitted="problem_ solution_ weights_ learners_ learner_names_ intercept_ learner_importances_",
        added={"monotonic_cst": None},
    ),
    "pair_tables": StoredClass(
        "qfraud.qboost.pair_tables.tables:PairTables",
        "axes pairs tables intercept scale first_axis_shares column_names is_single_precision",
        added={"first_axis_shares": 0.5, "column_names": None, "is_single_precision": True},
    ),
    "column": StoredClass(f"{_EXPRESSIONS}:Column", "index"),
    "binned": StoredClass(f"{_EXPRESSIONS}:Binned", "operand edges missing_bin is_category"),
    "lookup": StoredClass(f"{_EXPRESSIONS}:Lookup", "operands keys values default statistic"),
    "comparison": StoredClass(f"{_EXPRESSIONS}:Comparison", "left right is_ratio"),
    "projection": StoredClass(f"{_EXPRESSIONS}:Projection", "operands low high centers coefficients"),
    "program": StoredClass("qfraud.qboost.features.program:Program", "expressions"),
    "axes": StoredClass(
        "qfraud.qboost.pair_tables.format_1:Format1Axes", "encoder plain comparisons crosses rates derived"
    ),
    "bins": StoredClass(
        "qfraud.qboost.pair_tables.format_1:Format1Bins", "is_category edges missing_bins sizes"
    ),
    "voting_learners": StoredClass(
        "qfraud.qboost.independent.trainer:IndependentLearners",
        "standardiser voters soft names intercept scale",
        renamed={"standardiser": "standardizer", "voters": "subset_learners"},
    ),
    "batched_learners": StoredClass(
        "qfraud.qboost.independent.batched_learners:BatchedLearners", "subsets constant linear square"
    ),
    "separate_learners": StoredClass(
        "qfraud.qboost.independent.estimator_learners:EstimatorLearners", "subsets models"
    ),
}
