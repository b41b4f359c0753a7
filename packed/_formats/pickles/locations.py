"""Where a part lies in its whole, by names and keys, so that it can be found in a copy.

A part is a view, the container of a field, or a slice. A whole is a container, a map or a
free-standing record. A path is a tuple of steps: a str names a field, a tuple holds an index or a
key, and a range is a slice. Pickles hold paths, so this form must be read for ever.
"""

from __future__ import annotations

from typing import Any, NamedTuple

from packed import _core
from packed._core import TypeInfo

Path = tuple[str | tuple[object] | range, ...]


class Location(NamedTuple):
    path: Path
    info: TypeInfo | None  # of the part or, for a slice, of what it is cut from, unless a whole


def is_slice(part: object) -> bool:
    return isinstance(part, _core.Container) and part._role == "slice"


def locate(part: Any) -> Location | None:
    """Where a view or slice lies in its container.

    Raises if the part is stale. One with no bytes has no location, and nothing to share.
    """
    if is_slice(part):
        count = len(part)
        base, start, step, _ = part._window
        found = locate(base)
        window = range(start, start + step * count, step)
        return found and Location((*found.path, window), found.info)
    place = _core.place_of(part)
    if place is None:
        return Location((), None)
    info, owner, keys, offset = place
    outer = locate(owner)
    if keys:
        is_map = isinstance(owner, _core.Map)
        offset -= _payload(owner._layout.element.fields[1].info if is_map else owner._info)
    inner = (
        _path_within(_item(owner, *keys) if keys else owner, offset, part) if info.size else None
    )
    if outer is None or inner is None:
        return None
    return Location((*outer.path, *([keys] if keys else []), *inner), info)


def _item(container: Any, key: Any) -> Any:
    """`container[key]`, past whatever a subclass does in `__getitem__` or `__missing__`."""
    if isinstance(container, _core.Map):
        return _core.Map.get(container, key)
    return _core.Container.__getitem__(container, key)


def _path_within(value: Any, offset: int, part: Any) -> Path | None:
    """The steps from a value to `part`, which has a byte at `offset` in it."""
    if type(value) is type(part) and _core.same(value, part):
        return ()
    if isinstance(value, _core.Container) and value._role == "fixed":
        index, offset = divmod(offset, value._info.size)
        steps = _path_within(_item(value, index), offset - _payload(value._info), part)
        return None if steps is None else ((index,), *steps)
    info = _core.class_info(type(value))
    for field in info.fields if info else ():
        if field.info.has_parts and 0 <= (inner := offset - field.offset) < field.size:
            steps = _path_within(getattr(value, field.name), inner - _payload(field.info), part)
            if steps is not None:
                return field.name, *steps
    return None


def _payload(info: TypeInfo) -> int:
    """Where the value that reading gives starts: for a variant, after the tag."""
    return info.fields[-1].offset if info.is_variant else 0


def part_at(whole: Any, path: Path, info: TypeInfo | None) -> Any:
    """The part at a location, or None if the whole has no such part now."""
    value = whole
    for step in path:
        if isinstance(step, str):
            value = getattr(value, step, None)
        elif not isinstance(value, _core.Container | _core.Map):
            return None
        elif isinstance(step, range):
            window = slice(step.start, step.stop if step.stop >= 0 else None, step.step)
            value = _item(value, window if step else slice(0, 0))
            return value if len(value) == len(step) else None
        elif isinstance(value, _core.Map) or step[0] in range(len(value)):
            value = _item(value, *step)
        else:
            return None
    is_alike = info is not None and (not info.is_record or type(value) is info.cls)
    return value if is_alike and _core.is_part(value) else None
