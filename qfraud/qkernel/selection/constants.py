"""Limits and defaults of `QuantumFeatureSelector`, importable without a numeric library."""

from qfraud.errors import InputError
from qfraud.qkernel.circuits.feature_maps import FEATURE_MAPS
from qfraud.utils.validation import check_choice

PAPER_MAPS = ("z:1", "z:2", "zz:1", "zz:2")
METRICS = ("average_precision", "roc_auc", "accuracy")
INITIAL_FEATURE_COUNT = 3
DEFAULT_FEATURE_COUNT, MAX_SELECTED = 7, 12
DEFAULT_CANDIDATE_COUNT, MAX_CANDIDATES = 70, 200
DEFAULT_ROW_COUNT, MAX_SEARCH_ROWS = 2_500, 10_000
DEFAULT_SHORTLIST_SIZE = 60


def parse_feature_map_name(name: object) -> tuple[str, int]:
    """Parse a name such as "zz:2".

    Args:
        name: "FAMILY:REPS", or "FAMILY" for the family's default repetitions.

    Returns:
        The family and the number of repetitions.

    Raises:
        InputError: If the family is unknown or the repetitions are not from 1 to 99.
    """
    family, colon, reps = str(name).partition(":")
    check_choice("A feature map's family", family, FEATURE_MAPS)
    if colon and not (reps.isdecimal() and len(reps) < 3 and int(reps)):
        raise InputError(
            f"`feature_maps` contains {name!r}; the repetitions after the colon must be from 1 to 99."
        )
    return family, int(reps) if colon else FEATURE_MAPS[family].reps
