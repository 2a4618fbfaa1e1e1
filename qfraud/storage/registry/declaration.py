"""The declaration of one stored class: its location and its fields."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class StoredClass:
    """What a model file holds of one class. Lists of file keys are separated by spaces.

    Attributes:
        path: `module:Class`. The module is imported only when a file holds the class.
        fields: Keys that every instance has.
        fitted: Keys that a fitted instance has, and an unfitted one lacks.
        optional: Keys that any instance may lack.
        renamed: File key -> attribute name, where they differ.
        added: File key -> JSON value, for required keys that format 1 lacks.
    """

    path: str
    fields: str
    fitted: str = ""
    optional: str = ""
    renamed: Mapping[str, str] = field(default_factory=dict)
    added: Mapping[str, Any] = field(default_factory=dict)

    @property
    def attribute_names(self) -> dict[str, str]:
        """File key -> attribute name, for every key."""
        keys = f"{self.fields} {self.fitted} {self.optional}".split()
        return {key: self.renamed.get(key, key) for key in keys}

    def find_missing_keys(self, keys: Collection[str]) -> list[str]:
        """Check an instance's keys against the declaration.

        Args:
            keys: The file keys that the instance has.

        Returns:
            The required keys that are not among `keys`.
        """
        fitted_keys = self.fitted.split()
        is_fitted = any(key in keys for key in fitted_keys)
        return [key for key in self.fields.split() + (fitted_keys if is_fitted else []) if key not in keys]


def declare_classifier(
    path: str,
    fields: str,
    fitted: str,
    optional: str = "",
    renamed: Mapping[str, str] | None = None,
    added: Mapping[str, Any] | None = None,
) -> StoredClass:
    """Declare a subclass of `FraudClassifier`. The arguments are the attributes of `StoredClass`.

    Returns:
        The declaration, with the fitted attributes of `FraudClassifier` included.
    """
    return StoredClass(
        path,
        fields,
        f"classes_ pos_label_ encoder_ n_features_in_ held_out_ {fitted}",
        f"feature_names_in_ {optional}",
        {"held_out_": "out_of_fold_scores_", **(renamed or {})},
        added or {},
    )
