"""Functions that measure, copy and unpack records. As methods they would use up field names."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar, cast

from packed import _core
from packed._core import TypeInfo
from packed._records.metaclass import info_of_record
from packed._types.annotations import info_of
from packed._types.paths import locate
from packed._types.registry import array_class

_T = TypeVar("_T")


def _info(described: Any) -> TypeInfo:
    return info_of_record(described) if isinstance(described, _core.Record) else info_of(described)


def sizeof(cls: Any, /) -> int:
    """The bytes that a record, or a value of any other inline type, takes in an `Array`."""
    return _info(cls).size


def alignof(cls: Any, /) -> int:
    """The alignment that the type asks of a C layout that holds it."""
    return _info(cls).align


def offsetof(cls: Any, path: str, /) -> int:
    """Where a field such as "extent.y" starts; for a bitfield, the byte with its first bit."""
    return locate(_info(cls), path).offset


def zero(cls: type[_T], /) -> _T:
    """The all-zero value. No constructor runs and defaults are ignored."""
    return cast("_T", array_class(info_of(cls)).zeros(1).load(0))


def store(record: object, path: str, value: object, /) -> None:
    """Copies a value into a field of any kind, such as a nested record or a variant."""
    *parents, name = path.split(".")
    for parent in parents:
        record = getattr(record, parent)
    _core.store_field(record, name, value, False)


def replace(record: _T, /, **changes: Any) -> _T:
    """A new record like this one, but for the given fields."""
    info = info_of_record(record)
    names = [field.name for field in info.fields]
    for name in changes.keys() - set(names):
        raise TypeError(f"{info.name} has no field {name!r}")
    if info.ordinary is not None and hasattr(info.ordinary, "__dataclass_fields__"):
        import dataclasses

        return cast("_T", dataclasses.replace(cast(Any, _core.copy_record(record)), **changes))
    if info.cls.__init__ is _core.Record.__init__ and not info.is_union:
        kept = {name: getattr(record, name) for name in names if name not in changes}
        return cast("_T", info.cls(**kept, **changes))
    # The class's own __init__ may take anything, so it cannot be called.
    twin = _core.copy_record(record)
    for name, value in changes.items():
        if info.ordinary is None:
            _core.store_field(twin, name, value, True)
        else:
            setattr(twin, name, value)
    return twin


def _unpack(value: Any, info: TypeInfo, make: Callable[[dict[str, Any]], Any]) -> Any:
    if info.kind == "variant":
        members = (member.info for member in info.fields)
        info = next(
            (each for each in members if value.__class__ in (each.cls, each.ordinary)), info
        )
    if info.element is not None:
        return [_unpack(item, info.element, make) for item in value]
    if info.kind != "record":
        return None if info.kind == "lock" else value
    return make({f.name: _unpack(getattr(value, f.name), f.info, make) for f in info.fields})


def asdict(record: object, /) -> dict[str, Any]:
    """The fields by name: nested records as dicts, arrays as lists, references as they are."""
    return cast("dict[str, Any]", _unpack(record, info_of_record(record), dict))


def astuple(record: object, /) -> tuple[Any, ...]:
    """The fields in order: nested records as tuples, arrays as lists, references as they are."""
    unpacked = _unpack(record, info_of_record(record), lambda fields: tuple(fields.values()))
    return cast("tuple[Any, ...]", unpacked)
