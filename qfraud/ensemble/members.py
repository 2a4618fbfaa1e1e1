"""Parsing of the ensemble's `members` parameter."""

from collections import Counter
from collections.abc import Sequence

from sklearn.base import BaseEstimator, clone

from qfraud.core.base import FraudClassifier
from qfraud.ensemble.adapter import EstimatorAdapter
from qfraud.ensemble.constants import MEMBER_NAMES
from qfraud.ensemble.registry import make_model
from qfraud.errors import InputError
from qfraud.utils.validation import check_choice

type Member = str | BaseEstimator | tuple[str, str | BaseEstimator]


def resolve_members(members: Sequence[Member]) -> dict[str, BaseEstimator]:
    """Give each member a unique name, and construct those that are given by name.

    Args:
        members: Model names, classifiers, or pairs of a name and either.

    Returns:
        The classifiers by name. Those given as objects are not copied; the others have no `random_state`.

    Raises:
        InputError: There are fewer than two members, or one is neither a classifier nor a model name.
    """
    if not isinstance(members, list | tuple) or len(members) < 2:
        raise InputError(f"`members` must list two or more classifiers; got {members!r}.")
    resolved, name_counts = {}, Counter[str]()
    for entry in members:
        is_pair = isinstance(entry, list | tuple) and len(entry) == 2
        name, member = entry if is_pair else (_get_default_name(entry), entry)
        if not hasattr(member, "fit"):
            check_choice("A member", member, MEMBER_NAMES)
            member = make_model(member, seed=None)
        name_counts[name] += 1
        resolved[name if name_counts[name] == 1 else f"{name}-{name_counts[name]}"] = member
    return resolved


def clone_members(members: Sequence[Member], seed: int) -> dict[str, FraudClassifier]:
    """Make an unfitted copy of each member, with the interface of `FraudClassifier`.

    Args:
        members: As for `resolve_members`.
        seed: The `random_state` of members that have none.

    Returns:
        The copies by name.
    """
    clones: dict[str, FraudClassifier] = {}
    for name, member in resolve_members(members).items():
        clones[name] = clone(member) if isinstance(member, FraudClassifier) else EstimatorAdapter(member)
        if clones[name].random_state is None:
            clones[name].set_params(random_state=seed)
    return clones


def _get_default_name(member: object) -> str:
    """Return the model name, the baseline's kind, or the lowercase class name without "classifier"."""
    if isinstance(member, str):
        return member
    return getattr(member, "kind", None) or type(member).__name__.lower().removesuffix("classifier")
