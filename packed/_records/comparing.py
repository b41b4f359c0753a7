"""The generated ==, hash and order of records."""

from __future__ import annotations

import operator
from collections.abc import Callable
from types import FunctionType, MethodType
from typing import Any

from packed import _core
from packed._core import Field, LayoutError, TypeInfo
from packed._records.members import compared_fields, ordered_fields
from packed._types.factory import parts
from packed._types.memo import per_type


def info_of_record(record: object) -> TypeInfo:
    info = _core.class_info(type(record))
    if info is None:
        raise TypeError(f"expected a packed record, not {type(record).__name__}")
    return info


def compares_by_identity(info: TypeInfo) -> bool:
    """Whether == on this record class means `packed.same`."""
    method = (info.ordinary or info.cls).__eq__
    if method is equal_fields:
        return info.members.compared is None
    return method is equal_places or method is object.__eq__


def holds_identities(info: TypeInfo) -> bool:
    """Whether some record within the type compares by identity, so that no copy equals it."""
    return any(
        (part.kind == "record" and compares_by_identity(part)) or holds_identities(part)
        for part in parts(info)
    )


def has_own_equality(info: TypeInfo) -> bool:
    """Whether comparing values of this type is more than comparing all that they store."""
    if info.kind == "record" and info.cls.__eq__ is not equal_fields:
        return True
    return _needs_python(info)


def _needs_python(info: TypeInfo) -> bool:
    """`has_own_equality`, as it would be with the generated __eq__."""
    skips_fields, classes = info.memo.get(_needs_python) or _equality_within(info)
    # Asked each time, since nothing tells of an assignment to a plain mixin's __eq__.
    for cls in classes:
        if cls.__eq__ is not equal_fields:
            return True
    return bool(skips_fields)


def _equality_within(info: TypeInfo) -> tuple[bool, tuple[type, ...]]:
    """Whether this or a record within it leaves fields out of ==, and the classes within it."""
    if _needs_python not in info.memo:
        inner = [] if info.is_union else parts(info)
        found = list(map(_equality_within, inner))
        skips_fields = any(skips for skips, _ in found)
        if info.kind == "record":
            compared = info.members.compared
            skips_fields |= compared is None or len(compared) < len(info.fields)
        classes = {part.cls for part in inner if part.kind == "record"}
        info.memo[_needs_python] = skips_fields, tuple(classes.union(*(each for _, each in found)))
    return info.memo[_needs_python]  # type: ignore[no-any-return]


def is_generated(method: object) -> bool:
    """Whether `dataclasses` wrote it."""
    code = getattr(method, "__code__", None)
    return code is not None and code.co_qualname.startswith("__create_fn__")


def hashes_by_fields(info: TypeInfo) -> bool:
    """Whether a record's own == and hash go by all of its fields and by nothing else."""
    cls = info.ordinary or info.cls
    stock = (equal_fields, _hash, tuple.__eq__, tuple.__hash__)
    is_stock = all(each in stock or is_generated(each) for each in (cls.__eq__, cls.__hash__))
    return is_stock and len(compared_fields(info)) == len(info.fields)


def ordered_numbers(info: TypeInfo) -> bytes | None:
    """If a record's < compares plain numbers and nothing else: which of its fields, in order."""
    method = (info.ordinary or info.cls).__lt__
    return (
        _numbers_in_order(info) if method is ORDERINGS["__lt__"] or is_generated(method) else None
    )


@per_type
def _numbers_in_order(info: TypeInfo) -> bytes | None:
    fields, cls = ordered_fields(info), info.ordinary or info.cls
    is_plain = all(
        f.info.is_number and f.info.logical is None and f.info.kind != "bool" for f in fields
    )
    is_read_plainly = not hasattr(cls.__getattribute__, "__code__")
    if not (fields and is_plain and is_read_plainly) or len(info.fields) > 255:
        return None
    return bytes(map(info.fields.index, fields))


def _values(record: object, fields: list[Field]) -> list[Any]:
    return [getattr(record, field.name) for field in fields]


def equal_fields(self: object, other: object) -> Any:
    info = info_of_record(self)
    if type(other) is not type(self) or not _needs_python(info):
        return _core.records_equal(self, other)
    if info.members.compared is None:
        return _core.same(self, other)
    fields = compared_fields(info)
    return _values(self, fields) == _values(other, fields)


def equal_places(self: object, other: object) -> Any:
    """Stands for `object.__eq__`, to which two views of one record would differ."""
    return (type(other) is type(self) and _core.same(self, other)) or NotImplemented


class InheritedEquality:
    """The `__eq__` of a class whose plain mixin could be given `object.__eq__` at any time."""

    def __init__(self, owner: Any = None) -> None:
        self.owner = owner

    def __get__(self, record: Any, cls: Any = None) -> Any:
        found: Any = super(self.owner, cls or type(record)).__eq__  # type: ignore[misc]
        if found is object.__eq__:
            found = equal_places
        if record is None:
            return found
        is_function = type(found) is FunctionType
        return MethodType(found, record) if is_function else super(self.owner, record).__eq__

    def __reduce__(self) -> tuple[Any, ...]:
        return InheritedEquality, ()  # `tune` gives it its owner


def _hash(record: object) -> int:
    info = info_of_record(record)
    if not _needs_python(info):
        return _core.record_hash(record)
    if not compares_by_identity(info):
        return hash(tuple(map(_hashable, _values(record, compared_fields(info)))))
    return hash_address(record)


def hash_address(record: object) -> int:
    """Stands for `object.__hash__`."""
    if _core.is_view(record):
        raise TypeError(
            f"a view of {type(record).__name__} is unhashable, since each read makes a new one: "
            "use the record's index or a field as the key"
        )
    return object.__hash__(record)


def _hashable(value: Any) -> Any:
    if isinstance(value, _core.Container):
        return tuple(map(_hashable, value))
    return 0 if isinstance(value, float) and value != value else value  # NaN hashes by identity


def check_keeps_identity(label: str, info: TypeInfo) -> None:
    """Refuses to store inline a type that compares by identity and yet reads as a copy."""
    if info.kind == "variant":
        for member in parts(info):
            check_keeps_identity(label, member)
    elif info.kind == "record" and info.frozen and info.fields and compares_by_identity(info):
        raise LayoutError(
            f"{label}: {info.name} is frozen, so it would read as a copy, and it compares by "
            "identity, so that copy would equal nothing: give it eq=True, or hold it in a Ref[...]"
        )


def _orderable(value: Any) -> Any:
    return list(map(_orderable, value)) if isinstance(value, _core.Container) else value


def _ordering(compare: Callable[[Any, Any], Any]) -> Callable[[object, object], Any]:
    def method(self: object, other: object) -> Any:
        if type(other) is not type(self):
            return NotImplemented
        fields = ordered_fields(info_of_record(self))
        return compare(*(list(map(_orderable, _values(each, fields))) for each in (self, other)))

    method.__name__ = method.__qualname__ = f"__{compare.__name__}__"
    return method


ORDERINGS = {
    method.__name__: method
    for method in map(_ordering, (operator.lt, operator.le, operator.gt, operator.ge))
}
