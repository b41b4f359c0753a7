"""How a slice relates to what it was cut from."""

from __future__ import annotations

import operator
from typing import Any


def root_of(container: Any) -> Any:
    return container._window[0] if container._role == "slice" else container


def reduce_slice(container: Any) -> tuple[Any, ...]:
    """Pickles a slice as the same slice of whatever its whole is unpickled as."""
    length = len(container)  # raises if closed
    whole, start, step, _ = container._window
    stop = start + step * length
    window = slice(start, stop if stop >= 0 else None, step) if length else slice(0, 0)
    return operator.getitem, (whole, window)
