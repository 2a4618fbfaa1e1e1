"""Parameters and limits of an audit. This module imports no numeric library."""

from dataclasses import dataclass

from qfraud.ensemble.constants import MEMBER_NAMES
from qfraud.qkernel.circuits.feature_maps import FEATURE_MAPS
from qfraud.utils.validation import check_choice, check_number

MIN_ROW_COUNT = 50
MAX_FEATURE_COUNT = 500
MAX_QUEUE_SIZE = 100_000
MAX_CLUSTER_COUNT = 50
MAX_QUBIT_COUNT = 8
# The primary model is never a quantum-kernel model, so that the screening is independent of it.
PRIMARY_NAMES = tuple(name for name in MEMBER_NAMES if name != "qsvm")


@dataclass(frozen=True)
class AuditSettings:
    """Parameters of an audit.

    Attributes:
        primary: Name of the primary model.
        queue: Number of rows in the review queue.
        reserve: Fraction of the queue reserved for rows on which the primary model raises no alert.
        clusters: Maximum number of anomaly clusters to report.
        skip_frauds: Whether to exclude rows labeled as fraud from the queue.
        feature_map: "angle", "z", "zz" or "iqp".
        qubits: Number of columns in a view of the one-class screening.
        seed: Seed of the folds and samples.

    Raises:
        InputError: A parameter is out of range.
    """

    primary: str = "xgboost"
    queue: int = 200
    reserve: float = 0.5
    clusters: int = 8
    skip_frauds: bool = False
    feature_map: str = "zz"
    qubits: int = 4
    seed: int = 0

    def __post_init__(self) -> None:
        check_choice("primary", self.primary, PRIMARY_NAMES)
        check_number("queue", self.queue, 1, MAX_QUEUE_SIZE, integer=True)
        check_number("reserve", self.reserve, 0, 1)
        check_number("clusters", self.clusters, 1, MAX_CLUSTER_COUNT, integer=True)
        check_choice("feature_map", self.feature_map, FEATURE_MAPS)
        check_number("qubits", self.qubits, 2, MAX_QUBIT_COUNT, integer=True)
        check_number("seed", self.seed, 0, 2**31 - 1, integer=True)
