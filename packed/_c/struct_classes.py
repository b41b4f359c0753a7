"""Record classes and enums for C types whose layout is known already.

Pickles name `included_struct` and `included_enum`: never rename them or change what they accept.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from enum import EnumType, IntEnum
from itertools import count
from operator import attrgetter
from types import new_class
from typing import Annotated, Any, NamedTuple
from weakref import WeakValueDictionary

from packed import _markers
from packed._c.cffi_types import UNNAMED, UNNAMED_FIELD, python_name
from packed._containers.sequences import Array
from packed._core import LayoutError, TypeInfo
from packed._markers import Bits, Length
from packed._platform import IS_WINDOWS
from packed._records.annotations import info_of
from packed._records.byte_order import PLACED_BITS, UNSETTLED_BITS
from packed._records.packed_object import PackedObject
from packed._records.recipes import pickle_as_call
from packed._schema.registry import making

MAX_DEPTH = 64
_MAX_ALIGNMENT = 8
_MODULE = "packed.ffi"
_CHAR = Annotated[bytes, Length(1), "char"]  # marked, or it would be the same as char[1]

# Equal declarations are one class, whichever header they were reached through.
_included: WeakValueDictionary[tuple[Any, ...], Any] = WeakValueDictionary()


class Member(NamedTuple):
    name: str  # as in C; empty for an anonymous member or a filler
    annotation: Any
    start: int  # in bits
    bit_width: int = 0  # 0 unless a bitfield


class Struct(NamedTuple):
    name: str
    is_union: bool
    size: int
    align: int
    members: Sequence[Member]
    byteorder: str = "native"


def number(kind: str, size: int) -> Any:
    """The annotation for a "bool", a "char", or an "int", "uint" or "float" of so many bytes."""
    if kind in ("char", "bool"):
        return bool if kind == "bool" else _CHAR
    return getattr(_markers, f"{kind[0]}{8 * size}")


def array(element: Any, length: int) -> Any:
    if element is _CHAR:
        if length:
            return Annotated[bytes, Length(length)]
        element = _markers.u8
    return Annotated[Array[element], Length(length)]


def enum_members(constants: Iterable[tuple[str, int]]) -> list[tuple[str, int]]:
    """The names and values for an enum of C's constants, in order of value.

    Enum keeps "mro" and some names that start with an underscore for itself.
    """
    return [
        ("c" + name if name[0] == "_" or name == "mro" else python_name(name), value)
        for name, value in sorted(constants, key=lambda constant: constant[1])
    ]


class _IncludedEnumType(EnumType):
    """Lets these enums be pickled in a way of their own."""


class _IncludedEnum(IntEnum, metaclass=_IncludedEnumType):
    pass


def included_enum(name: str, constants: tuple[tuple[str, int], ...]) -> Any:
    with making:
        cls = _included.get((name, constants))
        if cls is None:
            make: Any = _IncludedEnum
            cls = _included[name, constants] = make(name, enum_members(constants), module=_MODULE)
            pickle_as_call(cls, included_enum, name, constants)
        return cls


def included_struct(
    name: str,
    is_union: bool,
    size: int,
    align: int,
    members: tuple[tuple[str, Any, int, int], ...],
    placed_bits: tuple[str, ...],
    unsettled_bits: tuple[str, ...] = (),
) -> Any:
    arguments = name, is_union, size, align, members, placed_bits, unsettled_bits
    with making:
        cls = _included.get(arguments)
        if cls is None:
            struct = Struct(name, is_union, size, align, [Member(*each) for each in members])
            cls = _included[arguments] = struct_class(struct, {"__module__": _MODULE})
            setattr(cls, PLACED_BITS, _with_neighbours(cls, set(map(python_name, placed_bits))))
            setattr(cls, UNSETTLED_BITS, tuple(map(python_name, unsettled_bits)))
            pickle_as_call(cls, included_struct, *arguments)
        return cls


def _with_neighbours(cls: type, names: set[str]) -> tuple[str, ...]:
    """Those bitfields and any, such as fillers, that start in the same bytes."""
    bits = [field for field in info_of(cls).fields if field.bit_width]
    offsets = {field.offset for field in bits if field.name in names}
    return tuple(field.name for field in bits if field.offset in offsets)


def struct_class(struct: Struct, body: dict[str, Any], pack: int | None = None) -> Any:
    """The plainest class that has exactly this layout. `pack` is tried first."""
    if struct.align > _MAX_ALIGNMENT:
        raise LayoutError(
            f"{struct.name} is aligned to {struct.align} bytes, "
            f"and a record to {_MAX_ALIGNMENT} at most"
        )
    tighter = {"layout": "c", "pack": struct.align} if struct.align > 1 else {"layout": "dense"}
    for is_filled in (False, True):
        members = list(_with_fillers(struct, is_dense=False)) if is_filled else struct.members
        for options in ({"layout": "c", "pack": pack}, tighter):
            cls = _attempt(struct, _fields(struct, members), options, body)
            if cls is not None:
                return cls
    # A dense class can put any field anywhere, and a subclass can then ask for the alignment.
    fields = _fields(struct, [*_with_fillers(struct, is_dense=True), _aligner(struct)])
    aligner = dict([fields.popitem()])
    cls = _attempt(struct._replace(align=1), fields, {"layout": "dense"}, body)
    if cls is not None and struct.align > 1:
        cls = _attempt(struct, aligner, {"layout": "c"}, body, cls)
    if cls is None:
        raise LayoutError(f"no class can have the layout of {struct.name}")
    return cls


def _attempt(
    struct: Struct,
    fields: dict[str, Member],
    options: dict[str, Any],
    body: dict[str, Any],
    base: type = PackedObject,
) -> Any:
    """The class, or None if these options lay it out differently."""
    namespace = {**body, "__annotations__": {}}
    for name, member in fields.items():
        bits = member.bit_width
        annotation = Annotated[member.annotation, Bits(bits)] if bits else member.annotation
        namespace["__annotations__"][name] = annotation
        if not member.name and not info_of(member.annotation).is_record:
            namespace[name] = _markers.ZERO  # a row or a table need not give a filler
        if UNNAMED_FIELD.fullmatch(name) and not bits:
            namespace |= {inner: _forward(name, inner) for inner in _reachable(info_of(annotation))}
    options = {**options, "union": struct.is_union, "byteorder": struct.byteorder}
    cls = new_class(struct.name, (base,), options, lambda body: body.update(namespace))
    info = info_of(cls)
    starts = {field.name: 8 * field.offset + field.bit_offset for field in info.fields}
    in_place = all(starts[name] == member.start for name, member in fields.items())
    return cls if in_place and (info.size, info.align) == (struct.size, struct.align) else None


def _fields(struct: Struct, members: Sequence[Member]) -> dict[str, Member]:
    taken = {member.name for member in members}
    spare_names = (f"{UNNAMED}{n}" for n in count(1) if f"{UNNAMED}{n}" not in taken)
    fields: dict[str, Member] = {}
    for member in members:
        name = python_name(member.name) if member.name else next(spare_names)
        if name in fields:
            raise LayoutError(f"two members of {struct.name} would both be named {name}")
        fields[name] = member
    return fields


def _with_fillers(struct: Struct, is_dense: bool) -> Iterator[Member]:
    """The members, and fields for the gaps between them that alignment does not explain."""
    reached, natural = 0, 1
    for member in struct.members:
        info = info_of(member.annotation)
        natural = max(natural, info.align)
        unit = 1 if is_dense else 8 * min(info.align, struct.align)
        if member.bit_width and reached % unit + member.bit_width <= 8 * info.size:
            expected = reached
        else:
            expected = _round_up(reached, unit)
        gap = member.start - reached
        if IS_WINDOWS and member.bit_width and 0 < gap <= member.start % unit:
            # There, only a filler of the same size can share a bitfield's integer.
            yield Member("", number("uint", info.size), reached, gap)
        elif member.start > expected:
            yield from _fillers(reached, member.start)
        yield member
        reached = max(reached, member.start + (member.bit_width or 8 * info.size))
    if 8 * struct.size > _round_up(reached, 8 if is_dense else 8 * struct.align):
        yield from _fillers(0 if struct.is_union else reached, 8 * struct.size)
    if natural < struct.align and not is_dense:
        yield _aligner(struct)


def _round_up(number: int, unit: int) -> int:
    return -(-number // unit) * unit


def _fillers(start: int, end: int) -> Iterator[Member]:
    """Fields that cover a range of bits without raising the alignment of their record."""
    head = min(-start % 8, end - start)
    whole, tail = divmod(end - start - head, 8)
    if head:
        yield Member("", _markers.u8, start, head)
    if whole:
        yield Member("", Annotated[bytes, Length(whole)], start + head)
    if tail:
        yield Member("", _markers.u8, end - tail, tail)


def _aligner(struct: Struct) -> Member:
    """A last field that takes no room, and gives its record the struct's alignment."""
    return Member(
        "", array(number("uint", struct.align), 0), 0 if struct.is_union else 8 * struct.size
    )


def _reachable(info: TypeInfo) -> Iterator[str]:
    """The names that C lets a parent use for the members of its anonymous member."""
    for field in info.fields:
        if UNNAMED_FIELD.fullmatch(field.name):
            yield from _reachable(field.info)
        else:
            yield field.name


def _forward(holder: str, name: str) -> property:
    def assign(record: object, value: object) -> None:
        setattr(getattr(record, holder), name, value)

    return property(attrgetter(f"{holder}.{name}"), assign)
