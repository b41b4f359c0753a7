"""Functions that measure, copy and unpack records. As methods they would use up field names."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar, cast

from packed import _core
from packed._core import TypeInfo
from packed._core import replace as replace
from packed._core import store as store
from packed._records.annotations import info_of
from packed._records.comparing import info_of_record
from packed._records.constructor import has_generated_init
from packed._records.declaration import snapshot
from packed._records.dialects import is_attrs_class, is_dataclass, is_named_tuple
from packed._schema.memo import per_type
from packed._schema.paths import locate, require_bytes
from packed._schema.registry import bare_array

if TYPE_CHECKING:
    import numpy as np

_T = TypeVar("_T")


def _info(described: Any) -> TypeInfo:
    if info := _core.class_info(described):
        return info
    if isinstance(described, _core.Record):
        return info_of_record(described)
    return info_of(type(described) if _is_instance(described) else described)


def _is_instance(value: object) -> bool:
    """Whether it is a real instance of an ordinary class, as a frozen element reads."""
    return any(test(type(value)) for test in (is_dataclass, is_attrs_class, is_named_tuple))


def info_of_instance(record: object) -> TypeInfo:
    return _info(record) if _is_instance(record) else info_of_record(record)


def sizeof(cls: Any, /) -> int:
    """The bytes that a record, or a value of any other inline type, takes in an `Array`."""
    return _info(cls).size


def alignof(cls: Any, /) -> int:
    """The alignment that the type asks of a C layout that holds it."""
    return _info(cls).align


def offsetof(cls: Any, path: str, /) -> int:
    """Where a field such as "extent.y" starts; for a bitfield, the byte with its first bit."""
    return locate(_info(cls), path).offset


class FieldInfo(NamedTuple):
    """A default or a factory that the field lacks is `dataclasses.MISSING`."""

    name: str
    annotation: Any
    default: Any
    default_factory: Any
    offset: int
    size: int  # of a bitfield: the bytes that hold its bits
    bit_offset: int
    bit_width: int  # 0 unless a bitfield


def fields(cls: Any, /) -> tuple[FieldInfo, ...]:
    """The fields of a record or record class in order, with their defaults and places in a row."""
    info = _info(cls)
    if not info.is_record:
        raise TypeError(f"fields() takes a record or a record class, and {info.name} is neither")
    return _shared_fields(info) or _fields(info)


@per_type
def _shared_fields(info: TypeInfo) -> tuple[FieldInfo, ...] | None:
    """None if a default is copied for each caller, who might change it."""
    found = _fields(info)
    given = (each for each in found if each.name in info.defaults)
    return found if all(each.default is info.defaults[each.name] for each in given) else None


def _fields(info: TypeInfo) -> tuple[FieldInfo, ...]:
    from dataclasses import MISSING

    return tuple(
        FieldInfo(
            f.name,
            info.members.by_name[f.name].annotation,
            snapshot(f.info, info.defaults[f.name]) if f.name in info.defaults else MISSING,
            info.factories.get(f.name, MISSING),
            *(f.offset, f.size, f.bit_offset, f.bit_width),
        )
        for f in info.fields
    )


def dtype(element: Any, /) -> np.dtype[Any]:
    """The NumPy dtype with the layout of a record class or any other element type."""
    from packed._columns.dtypes import dtype_of

    info = info_of(element)
    require_bytes(info)
    return dtype_of(info)


def zero(cls: type[_T], /) -> _T:
    """The all-zero value. No constructor runs and defaults are ignored."""
    info = _core.class_info(cls) or info_of(cls)
    if info.is_record and info.ordinary is None:
        return _core.blank(info)  # type: ignore[no-any-return]
    rows = bare_array(info)()
    rows.resize(1)
    return cast("_T", rows.load(0))


def _real(record: Any) -> Any:
    return _core.copy_record(record) if isinstance(record, _core.Record) else record


def replace_other(record: _T, /, **changes: Any) -> _T:
    """`replace`, for a union, an ordinary class, or a constructor that takes more than fields."""
    info = info_of_instance(record)
    names = [field.name for field in info.fields]
    if info.ordinary is not None and is_attrs_class(info.ordinary):
        return cast("_T", sys.modules["attr"].evolve(_real(record), **changes))
    for name in changes.keys() - info.members.by_name.keys():
        raise TypeError(f"{info.name} has no field {name!r}")
    if is_named_tuple(info.ordinary):
        return cast("_T", _real(record)._replace(**changes))
    if info.ordinary is not None and is_dataclass(info.ordinary):
        import dataclasses

        return cast("_T", dataclasses.replace(_real(record), **changes))
    if has_generated_init(info.cls) and not info.is_union:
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
