"""Tells a program's own files from those of Python and of installed packages."""

from __future__ import annotations

import functools
import os
import sysconfig
from pathlib import Path

_INSTALLED = {"site-packages", "dist-packages"}


@functools.cache
def _libraries() -> tuple[Path, ...]:
    ours = next(folder for folder in Path(__file__).parents if folder.name == "packed")
    return Path(os.path.realpath(sysconfig.get_path("stdlib"))), Path(os.path.realpath(ours))


@functools.cache
def is_programs_file(filename: str) -> bool:
    """True of a notebook's cell too, but not of the methods that `dataclasses` generates."""
    if filename.startswith("<"):
        return not filename.startswith(("<frozen", "<string"))
    path = Path(os.path.realpath(filename))
    return _INSTALLED.isdisjoint(path.parts) and not any(map(path.is_relative_to, _libraries()))
