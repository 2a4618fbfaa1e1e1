"""Stored classes that scoring and monitoring use."""

from qfraud.storage.registry.declaration import StoredClass

STORED_CLASSES = {
    "feature_settings": StoredClass(
        "qfraud.data.features.settings:FeatureSettings",
        "time amount entities counterparty label positive labels unlabelled ids label_delay windows currency "
        "home_currency payment_type location latitude longitude time_of_day decimal date_order label_time",
    ),
    "feature_config": StoredClass(
        "qfraud.data.features.config:FeatureConfig",
        "settings has_dates has_hours has_labels event_id start_time max_gap max_label_gap column_names",
    ),
    "usual_values": StoredClass("qfraud.evaluation.reasons:UsualValues", "category_column medians"),
    "drift_profile": StoredClass(
        "qfraud.evaluation.drift:Histogram",
        "edges shares rows",
        renamed={"shares": "fractions", "rows": "effective_row_count"},
    ),
}
