"""Import of optional dependencies."""

import importlib
import importlib.util
from types import ModuleType

from qfraud.errors import MissingExtraError


def import_optional(module: str, extra: str) -> ModuleType:
    """Import a module that an extra provides.

    Args:
        module: The module's full name.
        extra: The extra of qfraud that installs it.

    Returns:
        The module.

    Raises:
        MissingExtraError: If the module's package is not installed.
    """
    package = module.partition(".")[0]
    if importlib.util.find_spec(package) is None:
        raise MissingExtraError(
            f'This needs the package {package}. In the qfraud checkout, run: pip install ".[{extra}]" '
            "(see docs/install.md)."
        )
    return importlib.import_module(module)
