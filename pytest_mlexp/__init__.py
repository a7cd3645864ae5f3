"""Reproducible machine-learning experiments as pytest tests.

The public names are listed in `__init__.pyi`, where editors and type checkers read them too. Each
loads on first use, because pytest imports this package in every run, experiments or not.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
