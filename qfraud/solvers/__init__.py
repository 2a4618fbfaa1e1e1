"""Quadratic optimization problems and the solvers that minimize them."""

import lazy_loader

# The exports are listed in __init__.pyi and imported on first use, so a solver loads only its dependencies.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
