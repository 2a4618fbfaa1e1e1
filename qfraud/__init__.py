"""Fraud detection with QBoost, quantum-kernel SVMs and their ensemble with XGBoost."""

import lazy_loader

# The names are listed in __init__.pyi and load on first use, so `qfraud --help` stays instant.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
