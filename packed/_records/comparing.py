"""The generated ==, hash and order of records."""

from __future__ import annotations

from collections.abc import Callable
from types import FunctionType, MethodType, WrapperDescriptorType
from typing import Any

from packed import _core
from packed._core import LayoutError, TypeInfo
from packed._records.dialects import has_simple_attrs_method, is_named_tuple
from packed._records.members import compared_fields, ordered_fields
from packed._schema.factory import parts
from packed._schema.memo import per_type

# In the order in which Python numbers them.
_OPERATORS = ("__lt__", "__le__", "__eq__", "__ne__", "__gt__", "__ge__")
_EQ = _OPERATORS.index("__eq__")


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
        (part.is_record and compares_by_identity(part)) or holds_identities(part)
        for part in parts(info)
    )


def has_own_equality(info: TypeInfo) -> bool:
    """Whether comparing values of this type is more than comparing all that they store."""
    skips_fields, classes = _equality_within(info)
    # Asked each time, since nothing tells of an assignment to a plain mixin's __eq__.
    return skips_fields or (
        bool(classes) and any(cls.__eq__ is not equal_fields for cls in classes)
    )


@per_type
def _equality_within(info: TypeInfo) -> tuple[bool, tuple[Any, ...]]:
    """Whether this or a record within it leaves fields out of ==, and the classes of them all."""
    found = [] if info.is_union else list(map(_equality_within, parts(info)))
    skips_fields = any(skips for skips, _ in found)
    classes = {cls for _, each in found for cls in each}
    if info.is_record:
        compared = info.members.compared
        skips_fields |= compared is None or len(compared) < len(info.fields)
        classes.add(info.cls)
    return skips_fields, tuple(classes)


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


def equal_fields(self: object, other: object) -> Any:
    if type(other) is type(self) and info_of_record(self).members.compared is None:
        return _core.same(self, other)
    return _core.compare_records(self, other, _EQ)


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
    is_identity = compares_by_identity(info_of_record(record))
    return hash_address(record) if is_identity else _core.record_hash(record)


def has_generated_hash(info: TypeInfo) -> bool:
    """Whether the class's hash is the one that goes by its fields."""
    return info.cls.__hash__ is _hash and not compares_by_identity(info)


def hash_address(record: object) -> int:
    """Stands for `object.__hash__`."""
    if _core.is_view(record):
        raise TypeError(
            f"a view of {type(record).__name__} is unhashable, since each read makes a new one: "
            "use the record's index or a field as the key"
        )
    return object.__hash__(record)


def check_keeps_identity(label: str, info: TypeInfo) -> None:
    """Refuses to store inline a type that compares by identity and yet reads as a copy."""
    if info.is_variant:
        for member in parts(info):
            check_keeps_identity(label, member)
    elif info.is_record and info.frozen and info.fields and compares_by_identity(info):
        raise LayoutError(
            f"{label}: {info.name} is frozen, so it would read as a copy, and it compares by "
            "identity, so that copy would equal nothing: give it eq=True, or hold it in a Ref[...]"
        )


def _ordering(name: str) -> Callable[[object, object], Any]:
    number = _OPERATORS.index(name)

    def method(self: object, other: object) -> Any:
        return _core.compare_records(self, other, number)

    method.__name__ = method.__qualname__ = name
    return method


ORDERINGS = {name: _ordering(name) for name in ("__lt__", "__le__", "__gt__", "__ge__")}


def compares_fields(info: TypeInfo, name: str) -> bool:
    """Whether this method of the class is a generated one that compares fields."""
    cls = info.ordinary or info.cls
    method = getattr(cls, name)
    if name == "__ne__":
        return method is object.__ne__ and compares_fields(info, "__eq__")
    if cls is tuple or is_named_tuple(cls):
        return method is getattr(tuple, name)
    if (info.members.compared if name == "__eq__" else info.members.ordered) is None:
        return False
    if info.ordinary is None:
        is_stock = method is ORDERINGS.get(name, equal_fields)
        return is_stock and (name == "__eq__" or not _has_read_hook(cls))
    is_stock = is_generated(method) or has_simple_attrs_method(cls, name)
    return is_stock and method.__name__ == name and not _has_read_hook(cls)


def _has_read_hook(cls: type) -> bool:
    return not isinstance(cls.__getattribute__, WrapperDescriptorType)


def _mixins_end(cls: type) -> int:
    """The place in the method resolution order of the generated == that a mixin could override."""
    found = [vars(base).get("__eq__") for base in cls.__mro__]
    is_exposed = isinstance(found[0], InheritedEquality) and equal_fields in found
    return found.index(equal_fields) if is_exposed else 0


def tune_comparisons(info: TypeInfo) -> None:
    """Tells the extension which methods it may stand in for, as the class's attributes are now."""
    cls = info.ordinary or info.cls
    compared = {field.name for field in compared_fields(info)}
    ordered = compared if is_named_tuple(cls) else {field.name for field in ordered_fields(info)}
    generated = sum(compares_fields(info, name) << op for op, name in enumerate(_OPERATORS))
    # The extension knows them by address, so they are kept alive.
    methods = info.memo[tune_comparisons] = tuple(getattr(cls, name) for name in _OPERATORS)
    _core.tune_comparisons(
        info.cls,
        bytes(field.name in compared for field in info.fields),
        bytes(field.name in ordered for field in info.fields),
        generated,
        methods,
        _mixins_end(cls),
        _has_read_hook(cls),
        has_generated_hash(info),
    )
