"""Reading users' files, the roles of their columns, splits, resampling and history features."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
