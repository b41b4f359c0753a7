"""The fast forms of Python's operations, by the types of their operands.

Importing a module adds its rules to the table in `infer/table.py`.
"""

from __future__ import annotations

import functools
import importlib
import pkgutil


@functools.cache
def load() -> None:
    for module in pkgutil.walk_packages(__path__, f"{__name__}."):
        importlib.import_module(module.name)
