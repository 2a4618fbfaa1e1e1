"""Stored classes shared by all estimators."""

from qfraud.storage.registry.declaration import StoredClass

STORED_CLASSES = {
    "encoder": StoredClass(
        "qfraud.core.encoding:Encoder",
        "has_names is_pandas names categories column_labels",
        added={"column_labels": None},
    ),
    "target_encoder": StoredClass(
        "qfraud.preprocessing.target_encoding:TargetEncoder", "columns lifts", renamed={"lifts": "log_lifts"}
    ),
    "standardizer": StoredClass(
        "qfraud.preprocessing.standardization:Standardizer",
        "rates median mean spread low high outlier_limits",
        added={"outlier_limits": {"dict": []}},
        renamed={"rates": "target_encoder", "spread": "scale"},
    ),
}
