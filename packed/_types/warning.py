"""Gives a PackedWarning at the line of the user's that caused it."""

import re
import sys
import warnings

from packed._core import PackedWarning

_OURS = re.compile(r"packed\.|types$")  # `types.new_class` makes classes for us


def warn(message: str) -> None:
    """Blames the user's line, however deep in this package the call is."""
    frame, level = sys._getframe(), 1
    while frame.f_back and _OURS.match(frame.f_globals.get("__name__", "")):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, PackedWarning, stacklevel=level)
