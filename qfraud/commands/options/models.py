"""The options of commands that take models by name."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from qfraud.commands.options.groups import find_given_flags
from qfraud.commands.options.qboost import QBoostOptions
from qfraud.commands.options.qsvm import QSVMOptions
from qfraud.errors import InputError

if TYPE_CHECKING:
    from qfraud.core.base import FraudClassifier


@dataclass(frozen=True, kw_only=True)
class ModelOptions:
    """The option group of each model that has one, under the model's name."""

    qboost: QBoostOptions
    qsvm: QSVMOptions

    def build_classifier(self, name: str, seed: int) -> FraudClassifier:
        """Build an unfitted model.

        Args:
            name: The model's name.
            seed: The model's `random_state`.

        Returns:
            The model, configured by its option group if it has one.
        """
        from qfraud.ensemble.registry import make_model

        group = vars(self).get(name)
        return make_model(name, seed) if group is None else group.build_classifier(seed)

    def check_options_apply(self, names: Collection[str], flag: str) -> None:
        """Check that each given option belongs to a selected model.

        Args:
            names: The selected models' names.
            flag: The option that selects models, for the error message.

        Raises:
            InputError: An option of another model is given.
        """
        for name, group in vars(self).items():
            if name not in names and (given_flags := find_given_flags(type(group))):
                raise InputError(f"{given_flags[0]} configures {name}, which is not a {flag}.")


def split_names(values: Iterable[str]) -> list[str]:
    """Split the values of a repeatable, comma-separated option.

    Args:
        values: The option's values.

    Returns:
        The non-empty names, in lower case.
    """
    return [name.strip().lower() for value in values for name in value.split(",") if name.strip()]
