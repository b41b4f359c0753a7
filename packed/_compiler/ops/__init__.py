"""The fast forms of Python's operations, by the types of their operands.

Importing a module adds its rules to the table in `infer/table.py`.
"""

from __future__ import annotations

import functools
import importlib
import pkgutil
import sys


def load() -> None:
    """NumPy is slow to import, so the modules named after it wait until the program has done so."""
    _load("numpy" in sys.modules)


@functools.cache
def _load(has_numpy: bool) -> None:
    for module in pkgutil.walk_packages(__path__, f"{__name__}."):
        if has_numpy or ".numpy_" not in module.name:
            importlib.import_module(module.name)
