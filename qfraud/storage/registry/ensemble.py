"""Stored classes of `qfraud.ensemble` and `qfraud.baselines`."""

from qfraud.storage.registry.declaration import StoredClass, declare_classifier

_STANDARDIZER = {"standardiser_": "standardizer_"}

STORED_CLASSES = {
    "ensemble": declare_classifier(
        "qfraud.ensemble.classifier:DisagreementEnsemble",
        "members meta folds alert_rate n_jobs pos_label random_state",
        fitted="members_ blend_ stacking_ referee_ meta_thresholds_ agreement_shifts_ "
        "out_of_fold_ fallback_ threshold_",
        optional="standardiser_",
        renamed=_STANDARDIZER | {"referee_": "meta_classifier_"},
        added={"n_jobs": None, "meta_thresholds_": None},
    ),
    "member_adapter": declare_classifier(
        "qfraud.ensemble.adapter:EstimatorAdapter",
        "estimator pos_label random_state",
        fitted="model_",
        optional="standardiser_",
        renamed=_STANDARDIZER,
    ),
    "blend": StoredClass("qfraud.ensemble.blend:Blend", "slopes intercept thresholds alert_rate"),
    "gating_meta_classifier": StoredClass(
        "qfraud.ensemble.gating:GatingMetaClassifier", "columns slopes intercept local_residuals"
    ),
    "local_residuals": StoredClass(
        "qfraud.ensemble.local_residuals:LocalResiduals", "scales centroids derivative_sums slope"
    ),
    "logistic_meta_classifier": StoredClass(
        "qfraud.ensemble.hard_rule:LogisticMetaClassifier",
        "sides values slopes intercept",
        renamed={"sides": "sign_indices", "values": "value_indices"},
    ),
    "svm_meta_classifier": StoredClass(
        "qfraud.ensemble.hard_rule:SVMMetaClassifier",
        "values machine slopes intercept",
        renamed={"values": "value_indices", "machine": "svm"},
    ),
    "baseline": declare_classifier(
        "qfraud.baselines.classifier:Baseline",
        "kind search n_jobs pos_label random_state",
        fitted="kind_ model_",
        optional="standardiser_ scale_ intercept_",
        added={"n_jobs": None},
        renamed=_STANDARDIZER,
    ),
    "boosted_trees": StoredClass(
        "qfraud.baselines.boosted_trees:BoostedTrees",
        "kinds rates settings saved model_offsets derived_columns column_edges",
        added={
            "model_offsets": [],
            "derived_columns": {"object": "program", "state": {"expressions": []}},
            "column_edges": [],
        },
        renamed={
            "kinds": "feature_types",
            "rates": "target_encoder",
            "settings": "params",
            "saved": "raw_models",
        },
    ),
    "reduced_set_svm": StoredClass(
        "qfraud.baselines.reduced_svm:ReducedSetSVM", "kernel gamma support_vectors_ coefficients"
    ),
    "rule_classifier": declare_classifier(
        "qfraud.baselines.rules:RuleClassifier",
        "max_rules max_conditions rules n_jobs pos_label random_state",
        fitted="rules_",
        added={"rules": None, "n_jobs": None},
    ),
    "rule": StoredClass(
        "qfraud.baselines.rules:Rule",
        "text conditions rows frauds margin",
        renamed={"rows": "row_count", "frauds": "fraud_count"},
    ),
    "rule_condition": StoredClass(
        "qfraud.baselines.rule_syntax:Condition", "column test value", renamed={"test": "operator"}
    ),
}
