"""The base class of objects that a model file may hold."""

from typing import Any, ClassVar


class Stored:
    """An object that `qfraud.save` writes and `qfraud.load` restores.

    `qfraud.storage.registry` declares each subclass's tag and fields. A field may hold numbers, strings,
    None, arrays, lists, tuples, dicts, other `Stored` objects and scikit-learn estimators.
    """

    #: Attributes that are written as None, such as those that describe training rows.
    _transient: ClassVar[tuple[str, ...]] = ()

    def _get_stored_state(self) -> dict[str, Any]:
        """The attributes to write, by name. Undeclared ones are ignored."""
        return {name: None if name in self._transient else value for name, value in vars(self).items()}

    def _restore_state(self, state: dict[str, Any]) -> None:
        """Initialize a loaded instance. An override raises ValueError if `state` is inconsistent."""
        vars(self).update(state)
