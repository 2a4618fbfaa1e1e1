"""Encoding of objects as JSON nodes. Any node but a scalar or a list is a dict whose keys give its type."""

import io
import math
import pkgutil
from collections.abc import Callable
from typing import Any

import numpy as np

from qfraud.errors import InputError
from qfraud.storage.registry import STORED_CLASSES
from qfraud.utils.stored import Stored

_TAGS = {declaration.path: tag for tag, declaration in STORED_CLASSES.items()}


class Writer:
    """Encodes values. Arrays and other libraries' objects become members of the archive.

    Args:
        write_member: Called with the name and the content of each member.
    """

    def __init__(self, write_member: Callable[[str, bytes], None]) -> None:
        self._write_member = write_member
        self._member_count = 0
        # id -> (index, object). The reference keeps the id from being reused.
        self._written_objects: dict[int, tuple[int, Stored]] = {}

    def encode(self, value: Any) -> Any:
        """Encode a value.

        Args:
            value: Any value that `qfraud.save` takes.

        Returns:
            The JSON node.

        Raises:
            InputError: If the value could not be loaded again.
        """
        if isinstance(value, np.generic):
            return {"scalar": self.encode(value.item()), "dtype": value.dtype.str}
        if value is None or type(value) in (bool, int, str):
            return value
        if type(value) is float:
            return value if math.isfinite(value) else {"float": repr(value)}
        if type(value) is list:
            return [self.encode(item) for item in value]
        if type(value) is tuple:
            return {"tuple": self.encode(list(value))}
        if type(value) is dict:
            return {"dict": [[self.encode(key), self.encode(item)] for key, item in value.items()]}
        if type(value) is np.ndarray:
            return self._encode_array(value)
        if tag := _get_tag(value):
            return self._encode_object(tag, value)
        if _may_hold_credentials(value):
            return getattr(value, "name", type(value).__name__)
        if _is_frozen_distribution(value):  # a randomized search holds these, and skops cannot write them
            return {"distribution": value.dist.name, "arguments": self.encode((value.args, value.kwds))}
        return self._encode_foreign(value)

    def _encode_array(self, array: np.ndarray) -> dict[str, Any]:
        if array.dtype == object:
            return {"cells": self.encode(array.ravel().tolist()), "shape": array.shape}
        buffer = io.BytesIO()
        np.save(buffer, array, allow_pickle=False)
        return {"array": self._add_member("npy", buffer.getvalue())}

    def _encode_object(self, tag: str, value: Stored) -> dict[str, Any]:
        if id(value) in self._written_objects:
            return {"same": self._written_objects[id(value)][0]}
        self._written_objects[id(value)] = (len(self._written_objects), value)
        attributes, declaration = value._get_stored_state(), STORED_CLASSES[tag]
        state = {
            key: self.encode(attributes[name])
            for key, name in declaration.attribute_names.items()
            if name in attributes
        }
        if missing_keys := declaration.find_missing_keys(state):
            raise InputError(f"Cannot save a {type(value).__name__} that lacks {missing_keys}; fit it again.")
        return {"object": tag, "state": state}

    def _encode_foreign(self, value: Any) -> dict[str, Any]:
        from qfraud.storage.foreign import dump_foreign  # slow to import, and no default model needs it

        content, extracted = dump_foreign(value, _is_extracted_from_foreign)
        return {"skops": self._add_member("skops", content), "extracted": self.encode(extracted)}

    def _add_member(self, suffix: str, content: bytes) -> str:
        self._member_count += 1
        name = f"{self._member_count}.{suffix}"
        self._write_member(name, content)
        return name


class Reader:
    """Decodes the nodes of a `Writer`.

    Args:
        read_member: Returns the content of the archive member with a given name.
        trusted: Full names of types that may be built, besides those of qfraud, scikit-learn and XGBoost.
    """

    def __init__(self, read_member: Callable[[str], bytes], trusted: list[str]) -> None:
        self._read_member = read_member
        self._trusted = trusted
        self._objects: list[Stored] = []

    def decode(self, node: Any) -> Any:
        """Decode a node.

        Args:
            node: A JSON node in the current format.

        Returns:
            The value.

        Raises:
            ModelFileError: If the node holds an untrusted type.
            ValueError: If the node is malformed.
        """
        match node:
            case None | bool() | int() | float() | str():
                return node
            case list():
                return [self.decode(item) for item in node]
            case {"scalar": value, "dtype": dtype}:
                return np.array(self.decode(value), dtype)[()]
            case {"float": text}:
                return float(text)
            case {"tuple": items}:
                return tuple(self.decode(items))
            case {"dict": pairs}:
                return {self.decode(key): self.decode(item) for key, item in pairs}
            case {"array": member}:
                return np.load(io.BytesIO(self._read_member(member)), allow_pickle=False)
            case {"cells": cells, "shape": shape}:
                return np.fromiter(self.decode(cells), object).reshape(shape)
            case {"object": tag, "state": state}:
                return self._decode_object(tag, state)
            case {"same": index}:
                return self._objects[index]
            case {"distribution": name, "arguments": arguments}:
                positional, keywords = self.decode(arguments)
                return getattr(pkgutil.resolve_name("scipy.stats"), name).freeze(*positional, **keywords)
            case {"skops": member}:
                from qfraud.storage.foreign import load_foreign

                return load_foreign(
                    self._read_member(member), self.decode(node.get("extracted", [])), self._trusted
                )
        raise ValueError("unknown node type")

    def _decode_object(self, tag: str, state: dict[str, Any]) -> Stored:
        if tag not in STORED_CLASSES:
            raise ValueError(f"unknown tag {tag!r}")
        declaration = STORED_CLASSES[tag]
        if missing_keys := declaration.find_missing_keys(state):
            raise ValueError(f"{tag} lacks {missing_keys}")
        stored_class = pkgutil.resolve_name(declaration.path)
        instance = stored_class.__new__(stored_class)
        self._objects.append(instance)
        # Undeclared keys are decoded too, since later nodes may refer to objects inside them.
        values = {key: self.decode(node) for key, node in state.items()}
        instance._restore_state(
            {name: values[key] for key, name in declaration.attribute_names.items() if key in values}
        )
        return instance


def _get_tag(value: Any) -> str | None:
    return _TAGS.get(f"{type(value).__module__}:{type(value).__qualname__}")


def _may_hold_credentials(value: Any) -> bool:
    """Whether the value is a user's solver or a dimod sampler, of which only the name is saved."""
    is_solver_or_sampler = isinstance(value, Stored) or hasattr(type(value), "sample_qubo")
    return is_solver_or_sampler and hasattr(type(value), "sample")


def _is_frozen_distribution(value: Any) -> bool:
    return type(value).__module__.startswith("scipy.stats.") and hasattr(value, "kwds")


def _is_extracted_from_foreign(value: Any) -> bool:
    return bool(_get_tag(value)) or _may_hold_credentials(value) or _is_frozen_distribution(value)
