"""Sends shared memory and writable mappings to other processes by name, so that writes land.

This is for multiprocessing's pickler alone: any other pickle may outlive the name.
"""

from __future__ import annotations

import copyreg
from typing import Any

from packed import _core
from packed._core import StaleViewError, TypeInfo
from packed._formats.pickles.locations import Path, locate, part_at
from packed._formats.pickles.pickling import overrides, restore_container
from packed._schema.factory import parts
from packed._schema.registry import slice_class


def send_by_name(container: Any) -> None:
    """Has multiprocessing ask about this container's class, and the classes of its parts."""
    _register(type(container), slice_class(type(container)))
    _register_parts(container._info)


def _register_parts(info: TypeInfo) -> None:
    if info.element is not None:
        _register(info.cls, slice_class(info.cls))
    elif info.is_record:
        _register(info.cls)
    for part in parts(info):
        _register_parts(part)


def _register(*classes: type) -> None:
    from multiprocessing.reduction import ForkingPickler

    for cls in classes:
        if cls not in ForkingPickler._extra_reducers:  # type: ignore[attr-defined]
            ForkingPickler.register(cls, _reduce)


def _reduce(value: Any) -> Any:
    whole: Any = _core.storage_of(value)
    backing = whole._backing if isinstance(whole, _core.Container) else None
    if getattr(backing, "travels_by_name", False):
        if value is not whole and (location := locate(value)):
            return _part_at, (whole, *location)
        if value is whole and not overrides(type(whole), "__reduce__"):
            len(whole)  # raises if closed
            state = None, whole.__getstate__()
            return *whole._backing.reduce_by_name(whole), state, None, None, restore_container
    reduce = copyreg.dispatch_table.get(type(value))
    # 4 is the oldest protocol that multiprocessing uses.
    return reduce(value) if reduce else value.__reduce_ex__(4)


def _part_at(whole: Any, path: Path, info: TypeInfo | None) -> Any:
    part = part_at(whole, path, info)
    if part is None:
        raise StaleViewError(
            f"a view of this {type(whole).__name__} went stale on its way from another process"
        )
    return part
