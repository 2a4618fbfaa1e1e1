"""The disagreement ensemble, and the classical models that it and the others are measured against."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
