"""Stored classes of `qfraud.data`."""

from qfraud.storage.registry.declaration import StoredClass

STORED_CLASSES = {
    "schema": StoredClass(
        "qfraud.data.dataset:Schema",
        "names features kinds spellings unused ids label positive negative unlabelled "
        "amount time weight group separator decimal date_order labels_source leaks date_differences "
        "is_group_inferred explicit_decimal explicit_date_order quantiles rounded_columns percent_columns "
        "scales_percent feature_config",
        added={
            "leaks": [],
            "date_differences": {"dict": []},
            "is_group_inferred": False,
            "explicit_decimal": None,
            "explicit_date_order": None,
            "quantiles": {"dict": []},
            "rounded_columns": [],
            "percent_columns": [],
            "scales_percent": False,
            "feature_config": None,
        },
    ),
}
