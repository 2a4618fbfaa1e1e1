"""Out-of-core training and scoring, one partition at a time or on a cluster."""

import lazy_loader

# The names in __init__.pyi load on first access, so `is_large` does not import scikit-learn.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
