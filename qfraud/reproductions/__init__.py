"""The experiments of four papers, run with qfraud and reported beside the published figures."""

import lazy_loader

# The names are listed in __init__.pyi and load on first use, so `--help` can list the papers.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
