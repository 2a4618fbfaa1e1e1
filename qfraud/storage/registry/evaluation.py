"""Stored classes of `qfraud.evaluation`."""

from qfraud.storage.registry.declaration import StoredClass

STORED_CLASSES = {
    "detector": StoredClass(
        "qfraud.evaluation.detector:FraudDetector",
        "model rule preparation seed features",
        fitted="offset_ fit_seconds_ schema_ asked_rate_ threshold_ held_out_measures_ score_profile_ "
        "feature_profiles_ typical_ classes_ pos_label_ validation_scores_ training_rows_ review_ "
        "mean_attributions_ usual_values_",
        renamed={
            "offset_": "margin_offset_",
            "asked_rate_": "target_alert_rate_",
            "held_out_measures_": "validation_metrics_",
            "typical_": "reference_row_",
        },
        added={
            "features": False,
            "classes_": [False, True],
            "pos_label_": True,
            "validation_scores_": None,
            "training_rows_": None,
            "review_": None,
            "usual_values_": {"dict": []},
            "mean_attributions_": None,
        },
    ),
    "threshold_rule": StoredClass("qfraud.evaluation.thresholds:ThresholdRule", "kind value"),
    "preparation": StoredClass("qfraud.evaluation.training:Preparation", "max_correlation undersample smote"),
    "validation_scores": StoredClass(
        "qfraud.evaluation.validation:ValidationScores", "is_fraud score weight amount rows_per_day"
    ),
    "row_key": StoredClass(
        "qfraud.evaluation.fingerprints:RowKey", "feature_names has_time id_names has_context"
    ),
    "row_fingerprints": StoredClass(
        "qfraud.evaluation.fingerprints:RowFingerprints",
        "key bit_count differences sampled_until sampling_rate",
    ),
}
