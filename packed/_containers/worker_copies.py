"""Warns when a part of a writable mapping or a shared container goes to a worker as a copy."""

from __future__ import annotations

import copyreg
from typing import Any

from packed import _core
from packed._core import TypeInfo
from packed._types.factory import parts
from packed._types.registry import slice_class
from packed._types.warning import warn


def watch_parts(element: TypeInfo) -> None:
    """For multiprocessing's pickler alone, as a copy is what any other pickle is for."""
    from multiprocessing.reduction import ForkingPickler

    classes = [element.cls] if element.kind == "record" else []
    if element.element is not None:
        classes = [element.cls, slice_class(element.cls)]
    for cls in classes:
        if cls not in ForkingPickler._extra_reducers:  # type: ignore[attr-defined]
            ForkingPickler.register(cls, _reduce_part)
    for part in parts(element):
        watch_parts(part)


def _reduce_part(part: Any) -> Any:
    root: Any = _core.storage_of(part)
    backing = root._backing if isinstance(root, _core.Container) else None
    if getattr(backing, "is_shared", False) and not root._readonly:
        warn(
            f"this {type(part).__name__} is part of a shared or mapped {type(root).__name__}, but "
            "another process gets a copy, so its writes are lost: send the slice [i : i + 1] to "
            "share the record, or copy.copy() of it if a copy is meant"
        )
    reduce = copyreg.dispatch_table.get(type(part))
    # 4 is the oldest protocol that multiprocessing uses.
    return reduce(part) if reduce else part.__reduce_ex__(4)
