"""A record class's twin in another byte order."""

from __future__ import annotations

import functools
import operator
from enum import EnumType
from types import CellType, FunctionType, new_class
from typing import Annotated, Any, Final, Literal, TypeVar

from packed import _core
from packed._core import Field, LayoutError, TypeInfo
from packed._markers import Bits, ByteOrder, Inline, Length
from packed._records.annotations import info_of
from packed._records.comparing import ORDERINGS, InheritedEquality
from packed._records.constructor import GeneratedInit
from packed._records.declaration import Declaration, is_big
from packed._records.packed_object import PackedObject
from packed._records.recipes import pickle_as_call
from packed._schema.memo import per_type
from packed._schema.registry import annotation_of, array_family, making

_T = TypeVar("_T")

# Names the bitfields that a C header has already placed for the wire, which no twin moves.
PLACED_BITS = "__packed_placed_bits__"
# Names those that it may or may not have placed, so that there is no twin until the user says.
UNSETTLED_BITS = "__packed_unsettled_bits__"
_ORIGINAL = "__packed_original__"
_MADE_BY_CLASS_STATEMENT = frozenset(
    ("__slots__", "__orig_bases__", "__abstractmethods__", "_abc_impl", "__parameters__")
)


def with_byteorder(cls: type[_T], order: Literal["little", "big", "native"]) -> type[_T]:
    """A class like `cls`, methods and defaults too, with every number in it stored in `order`.

    A class that is in that order already is its own twin. Any other twin is not a subclass.
    """
    ByteOrder(order)
    info = _core.class_info(cls)
    if info is None or info.ordinary is not None:
        raise TypeError(f"with_byteorder takes a PackedObject class, not {cls!r}")
    return annotation_in_order(cls, order)  # type: ignore[no-any-return]


def annotation_in_order(annotation: Any, order: str) -> Any:
    """The twin of a class, or of any other inline type. An enum has no order."""
    if isinstance(annotation, EnumType):
        return annotation
    with making:
        big = is_big(order)
        return _annotation(info_of(annotation), big)


def _is_in_order(info: TypeInfo, big: bool, is_bitfield: bool = False) -> bool:
    if info.stores_number:
        return info.big_endian == big or (info.size == 1 and not is_bitfield)
    if info.element is not None:
        return bool(info.keys) or _is_in_order(info.element, big)  # a table has no byte form
    is_declared = info.is_record and info.fields and info.ordinary is None
    if is_declared and is_big(info.options["byteorder"]) != big:
        return False  # the fields of a subclass would not be
    placed = getattr(info.cls, PLACED_BITS, ())
    movable = (f for f in info.fields if f.name not in placed or f.size > 1)
    return all(_is_in_order(field.info, big, field.bit_width > 0) for field in movable)


def _twin(cls: Any, big: bool) -> Any:
    info = _core.class_info(cls)
    if info is None or _is_in_order(info, big):
        return cls
    if info.ordinary is not None:
        raise LayoutError(f"{info.name} is not a PackedObject, so it has no other byte order")
    if _ORIGINAL in vars(cls):
        return _twin(vars(cls)[_ORIGINAL], big)
    twins = _twins(info)
    if big not in twins:
        twins[big] = _new_twin(cls, info, big)
    return twins[big]


@per_type
def _twins(info: TypeInfo) -> dict[bool, Any]:
    return {}


def _new_twin(cls: Any, info: TypeInfo, big: bool) -> Any:
    order = "big" if big else "little"
    for name in getattr(cls, UNSETTLED_BITS, ()):
        raise LayoutError(
            f"the header does not show where the bitfield {info.name}.{name} lies in {order}-"
            'endian data. Give include bitfields="keep" if the header was written for this machine '
            f'to read such data, or bitfields="mirror" if it was written for a {order}-endian one'
        )
    placed = getattr(cls, PLACED_BITS, ())
    for field in info.fields:
        if field.name in placed and field.size > 1 and field.info.big_endian != big:
            raise LayoutError(
                f"{info.name}.{field.name} spans bytes, and its header places it by the machine's "
                f"byte order, so it has no {order}-endian twin"
            )
    bases = tuple(_twin(base, big) for base in cls.__bases__)
    written = vars(cls).get("__orig_bases__", ())
    declared = next((b for b in written if type(b) is Declaration), Declaration({}, {}, {}))
    options = {**declared.options, "byteorder": order}
    annotations, values = dict(declared.annotations), dict(declared.values)
    for field in info.fields:
        if field.name in annotations and not field.info.is_reference:
            is_big_now = field.info.big_endian if field.name in placed else big
            annotations[field.name] = _field_annotation(field, is_big_now)
        if field.name in values:
            values[field.name] = _default(values[field.name], field.info, big)
    cell = CellType()
    body = {
        name: _rebound(value, cls, cell)
        for name, value in vars(cls).items()
        if name not in _MADE_BY_CLASS_STATEMENT
        and (name == PLACED_BITS or not name.startswith(("__packed_", "__annotat")))
        and not isinstance(value, _core.FieldDescriptor | InheritedEquality)
        and not (isinstance(value, GeneratedInit) and value.owner is cls)
    }
    if options.get("order"):  # which makes these anew
        body = {name: body[name] for name in body if name not in ORDERINGS}
    body["__qualname__"] = f"with_byteorder({cls.__qualname__}, {order!r})"
    twin = new_class(
        cls.__name__,
        (*bases, declared._replace(options=options, annotations=annotations, values=values)),
        {"metaclass": type(cls), **options},
        lambda namespace: namespace.update(body),
    )
    cell.cell_contents = twin
    type.__setattr__(twin, _ORIGINAL, cls)
    pickle_as_call(twin, with_byteorder, cls, order)
    return twin


def _field_annotation(field: Field, big: bool) -> Any:
    annotation = _annotation(field.info, big)
    if field.bit_width:
        annotation = Annotated[annotation, Bits(field.bit_width)]
    return Final[annotation] if field.final else annotation


def _annotation(info: TypeInfo, big: bool) -> Any:
    if info.is_record:
        return (
            _twin(info.cls, big)
            if info.ordinary is None or not _is_in_order(info, big)
            else info.ordinary
        )
    if info.is_variant:
        return functools.reduce(operator.or_, (_annotation(f.info, big) for f in info.fields))
    if info.keys:
        return info.cls
    if info.element is not None:
        marker = Length(info.length) if info.is_fixed_array else Inline(info.length)
        return Annotated[array_family(info.cls)[_annotation(info.element, big)], marker]
    annotation = annotation_of(info)
    if not info.stores_number:
        return annotation
    kept = [each for each in getattr(annotation, "__metadata__", ()) if type(each) is not ByteOrder]
    base = annotation.__origin__ if hasattr(annotation, "__metadata__") else annotation
    return Annotated[(base, *kept, ByteOrder("big" if big else "little"))]


def _default(value: Any, info: TypeInfo, big: bool) -> Any:
    """A default, with each record in it made anew as its twin."""
    import copy
    import dataclasses

    if info.is_reference:
        return value
    if not isinstance(value, dataclasses.Field):
        return _converted(value, info, big)
    value, make = copy.copy(value), value.default_factory
    if make is not dataclasses.MISSING:
        value.default_factory = lambda: _converted(make(), info, big)
    value.default = _converted(value.default, info, big)
    return value


def _converted(value: Any, info: TypeInfo, big: bool) -> Any:
    if info.element is not None and isinstance(value, tuple | list | _core.Container):
        return [_converted(item, info.element, big) for item in value]
    if info.is_reference or not isinstance(value, PackedObject):
        return value
    twin = _core.blank(info_of(_twin(type(value), big)))
    fields = info_of(type(value)).fields
    if info_of(type(value)).is_union and type(twin) is not type(value):
        if any(bytes(value)):
            raise LayoutError(
                f"a default of the union {info.name} has no twin: which member is set?"
            )
        return twin
    for field in fields:
        if not field.info.is_lock:
            converted = _converted(getattr(value, field.name), field.info, big)
            _core.store_field(twin, field.name, converted, True)
    return twin


def _rebound(value: Any, cls: type, cell: CellType) -> Any:
    """A method whose `super()` and `__class__` mean the class in `cell` instead of `cls`."""
    if type(value) in (classmethod, staticmethod):
        return type(value)(_rebound(value.__func__, cls, cell))
    if type(value) is property:
        accessors = (_rebound(each, cls, cell) for each in (value.fget, value.fset, value.fdel))
        return property(*accessors, doc=value.__doc__)  # type: ignore[misc]
    if not isinstance(value, FunctionType) or "__class__" not in value.__code__.co_freevars:
        return value
    cells = zip(value.__code__.co_freevars, value.__closure__ or (), strict=True)
    closure = tuple(
        cell if name == "__class__" and old.cell_contents is cls else old for name, old in cells
    )
    copy = FunctionType(value.__code__, value.__globals__, None, value.__defaults__, closure)
    copy.__kwdefaults__ = value.__kwdefaults__
    functools.update_wrapper(copy, value)
    del copy.__dict__["__wrapped__"]
    return copy
