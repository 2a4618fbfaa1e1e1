"""Construction of models by name. Only the requested model's package is imported."""

from typing import TYPE_CHECKING

import qfraud
from qfraud.baselines.constants import BASELINE_NAMES
from qfraud.ensemble.constants import MODEL_NAMES
from qfraud.utils.validation import check_choice

if TYPE_CHECKING:
    from qfraud.core.base import FraudClassifier

_SEARCH_TRIAL_COUNT = 20
# name -> (class in the top-level package, constructor arguments)
_MODELS: dict[str, tuple[str, dict[str, object]]] = {
    "qboost": ("QBoostClassifier", {}),
    "qsvm": ("QSVMClassifier", {}),
    **{kind: ("Baseline", {"kind": kind}) for kind in BASELINE_NAMES},
    "xgboost-search": ("Baseline", {"kind": "xgboost", "search": _SEARCH_TRIAL_COUNT}),
    "rules": ("RuleClassifier", {}),
    "ensemble": ("DisagreementEnsemble", {}),
}


def make_model(name: str, seed: int | None = 0) -> FraudClassifier:
    """Construct a model with its default parameters.

    Args:
        name: One of `MODEL_NAMES`.
        seed: The model's `random_state`.

    Returns:
        The unfitted model.

    Raises:
        InputError: `name` is unknown.
    """
    check_choice("The model", name, MODEL_NAMES)
    class_name, arguments = _MODELS[name]
    return getattr(qfraud, class_name)(**arguments, random_state=seed)
