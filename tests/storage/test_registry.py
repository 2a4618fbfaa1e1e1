"""The declared fields agree with the classes."""

import ast
import dataclasses
import inspect
import pkgutil
from functools import cached_property

import pytest

from qfraud.storage.registry import STORED_CLASSES
from qfraud.utils.stored import Stored


def find_assigned_attributes(stored_class):
    """The public attributes that the class or its bases assign to `self`, or list as dataclass fields."""
    names = set()
    if dataclasses.is_dataclass(stored_class):
        names |= {field.name for field in dataclasses.fields(stored_class)}
    for base in stored_class.__mro__:
        if issubclass(base, Stored):
            for node in ast.walk(ast.parse(inspect.getsource(base))):
                match node:
                    case ast.Attribute(ast.Name("self"), name, ast.Store()):
                        names.add(name)
    return {
        name
        for name in names
        if not name.startswith("_") and not isinstance(getattr(stored_class, name, None), cached_property)
    }


@pytest.mark.parametrize("tag", STORED_CLASSES)
def test_every_attribute_is_declared(tag):
    declaration = STORED_CLASSES[tag]
    stored_class = pkgutil.resolve_name(declaration.path)
    assert f"{stored_class.__module__}:{stored_class.__name__}" == declaration.path
    assert find_assigned_attributes(stored_class) <= set(declaration.attribute_names.values())
