"""How each type of field is loaded and stored. A type that has no codec is left to the C core."""

from __future__ import annotations

import math
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NoReturn

from packed import _core
from packed._compiler.infer.builder import address_of
from packed._compiler.infer.context import Context
from packed._compiler.infer.values.lattice import (
    MOST_MEMBERS,
    NONE,
    Composite,
    Type,
    Value,
    members_of,
)
from packed._compiler.infer.values.scalars import (
    F32_FIELD,
    F64_FIELD,
    FLOAT,
    Bool,
    Float,
    Int,
    Tuple,
    boolean,
)
from packed._compiler.ir.nodes import Atom, Effect, Kind, Literal, Routine
from packed._compiler.ops.classes.values import Fields
from packed._compiler.ops.numbers.floats import Single, as_float
from packed._compiler.ops.numbers.integers import Whole, as_int, clipped, within
from packed._compiler.ops.storage.places import (
    Instance,
    Location,
    Payload,
    Slot,
    Stored,
    locate,
)
from packed._core import TypeInfo

BLANK_RECORD = Routine(
    "blank_record", "ref", ("ref",), Effect.NEEDS_GIL | Effect.FAILS | Effect.WRITES
)
LARGEST_IN_REGISTERS = 512


class Codec:
    """A store has two steps, so that one that fails changes nothing: `convert`, then `store`."""

    def __init__(self, slot: Slot) -> None:
        self.slot, self.info = slot, slot.info

    def load(self, c: Context, at: Location, place: Value | None) -> Value:
        """`place` names the value, if it is one that can have views."""
        raise NotImplementedError

    def accepts(self, given: Type) -> bool:
        """Whether `convert` takes this type, which is no union."""
        return False

    def convert(self, c: Context, value: Value) -> Value:
        """The value as it would be loaded. It raises if it does not fit."""
        return value

    def store(self, c: Context, at: Location, value: Value) -> None:
        """Stores what `convert` gave. It cannot fail, and takes it that no reference is there."""
        raise NotImplementedError

    def gives(self, loaded: Type) -> bool:
        """Whether a value of no one class, as an enum field reads, is of this type of field."""
        return False

    def takes(self, given: Type) -> bool:
        return all(map(self.accepts, members_of(given)))

    def converted(self, c: Context, value: Value) -> Value:
        return c.split(value, lambda member: self.convert(c, member))

    def put(self, c: Context, at: Location, value: Value) -> None:
        c.split(value, lambda member: self.store(c, at, member) or Value(NONE))  # type: ignore[func-returns-value]

    @property
    def refusal(self) -> Callable[[object], NoReturn]:
        """What raises for a value that does not fit."""
        return partial(_refuse, self.slot.owner, self.slot.field and self.slot.field.name)  # type: ignore[arg-type]

    def refuse_unless(self, c: Context, fits: Atom, value: Value) -> None:
        name = self.slot.field and self.slot.field.name
        c.check(fits, _refuse, address_of(self.slot.owner), address_of(name), c.passed(value))


def _refuse(
    owner: TypeInfo | Callable[[], list[object]], name: str | None, value: object
) -> NoReturn:
    """Has the core refuse the value, in its own words."""
    if isinstance(owner, TypeInfo):
        _core.store_field(_core.blank(owner), str(name), value, True)
    else:
        owner().append(value)
    raise AssertionError(f"compiled code has refused to store {value!r}, which the core takes")


Maker = Callable[[Slot], Codec | None]
_makers: list[Maker] = []


def codec_maker(make: Maker) -> Maker:
    """Adds a function that gives the codec for some slots, and None for the others."""
    _makers.append(make)
    return make


def codec_for(slot: Slot) -> Codec | None:
    return next(filter(None, (make(slot) for make in _makers)), None)


class Bits(Codec):
    """The bits of a number, in either byte order and perhaps a bitfield."""

    def __init__(self, slot: Slot) -> None:
        super().__init__(slot)
        field = slot.field
        self.size = field.size if field and field.bit_width else slot.info.size
        self.width = (field and field.bit_width) or 8 * self.size
        self.shift = field.bit_offset if field and field.bit_width else 0
        if slot.info.big_endian:
            self.shift = 8 * self.size - self.shift - self.width
        self.is_swapped = slot.info.big_endian != (sys.byteorder == "big") and self.size > 1

    def _ordered(self, c: Context, bits: Atom) -> Atom:
        if not self.is_swapped:
            return bits
        if self.size % 2 == 0:
            return c.math("bswap", bits)
        even = c.math("bswap", c.resized(bits, f"i{8 * self.size + 8}", signed=False))
        return c.resized(c.binary("lshr", even, 8), bits.kind)

    def load_bits(self, c: Context, at: Location) -> Atom:
        bits = self._ordered(c, at.load(c, f"i{8 * self.size}"))
        return c.resized(
            c.binary("lshr", bits, self.shift) if self.shift else bits, f"i{self.width}"
        )

    def store_bits(self, c: Context, at: Location, value: Atom) -> None:
        kind = f"i{8 * self.size}"
        bits = c.resized(c.resized(value, f"i{self.width}"), kind, signed=False)
        if self.width < 8 * self.size:
            others = c.resized(Literal("i128", ~((2**self.width - 1) << self.shift)), kind)
            kept = c.binary("and", self._ordered(c, at.load(c, kind)), others)
            bits = c.binary("or", kept, c.binary("shl", bits, self.shift))
        at.store(c, self._ordered(c, bits))


class Integer(Bits):
    @property
    def interval(self) -> Int:
        low = -(2 ** (self.width - 1)) if self.info.kind == "int" else 0
        return Int(0, 1) if self.info.kind == "bool" else Int(low, low + 2**self.width - 1)

    def _widened(self, c: Context, bits: Atom) -> Value:
        if self.info.kind == "bool":
            return boolean(bits if bits.kind == "i1" else c.compare("ne", bits, 0))
        return Value(
            self.interval, c.resized(bits, self.interval.kinds[0], signed=self.interval.low < 0)
        )

    def load(self, c: Context, at: Location, place: Value | None) -> Value:
        return self._widened(c, self.load_bits(c, at))

    def accepts(self, given: Type) -> bool:
        return isinstance(given, Whole)

    def convert(self, c: Context, value: Value) -> Value:
        if isinstance(value.type, Bool) and self.info.kind == "bool":
            return value
        value = as_int(c, value)
        if not c.options.checked:
            return self._widened(
                c,
                value.atom if self.info.kind == "bool" else c.resized(value.atom, f"i{self.width}"),
            )
        self.refuse_unless(c, within(c, value, self.interval), value)
        return (
            self._widened(c, value.atom)
            if self.info.kind == "bool"
            else clipped(c, value, self.interval)
        )

    def store(self, c: Context, at: Location, value: Value) -> None:
        self.store_bits(c, at, as_int(c, value).atom)


class Real(Bits):
    def _loaded(self, c: Context, real: Atom) -> Value:
        if c.options.float32:
            return Value(F32_FIELD if self.size == 4 else F64_FIELD, real)
        return Value(FLOAT, c.emit("fpext", "f64", real) if self.size == 4 else real)

    def load(self, c: Context, at: Location, place: Value | None) -> Value:
        kind = f"f{self.width}"
        real = (
            c.emit("bitcast", kind, self.load_bits(c, at)) if self.is_swapped else at.load(c, kind)
        )
        return self._loaded(c, real)

    def accepts(self, given: Type) -> bool:
        return isinstance(given, Float | Single | Whole)

    def convert(self, c: Context, value: Value) -> Value:
        if self.size == 8 or value.type == F32_FIELD:
            return self._loaded(c, as_float(c, value, FLOAT if self.size == 8 else F32_FIELD).atom)
        real = as_float(c, value)
        single = as_float(c, real, F32_FIELD).atom
        if c.options.checked and isinstance(value.type, Float):
            is_finite = c.compare("une", c.math("fabs", single), math.inf)
            was_infinite = c.compare("oeq", c.math("fabs", real.atom), math.inf)
            self.refuse_unless(c, c.any_of(is_finite, was_infinite), real)
        return self._loaded(c, single)

    def store(self, c: Context, at: Location, value: Value) -> None:
        real = as_float(c, value, F32_FIELD if self.size == 4 else FLOAT).atom
        if self.is_swapped:
            self.store_bits(c, at, c.emit("bitcast", f"i{self.width}", real))
        else:
            at.store(c, real)


class Nothing(Codec):
    def load(self, c: Context, at: Location, place: Value | None) -> Value:
        return Value(NONE)

    def accepts(self, given: Type) -> bool:
        return given == NONE

    def store(self, c: Context, at: Location, value: Value) -> None:
        pass


@dataclass(frozen=True)
class Frozen(Composite):
    """A frozen record in registers. Its parts are its fields."""

    info: TypeInfo

    @property
    def cls(self) -> type:
        cls: type = self.info.ordinary or self.info.cls
        return cls

    def reboxed(self) -> Type:
        return super().reboxed() if self.info.ordinary else Instance((self.info.cls,))

    def box(self, c: Context, value: Value) -> Atom:
        made = Value(Instance((self.info.cls,)), c.routine(BLANK_RECORD, address_of(self.info.cls)))
        FrozenRecord(Slot(self.info, None)).store(c, locate(c, made), value)
        c.do("keep", made.atom)
        return c.invoke(_core.copy_record, made) if self.info.ordinary else made.atom


def field_codecs(info: TypeInfo) -> list[Codec] | None:
    found = [codec_for(Slot.of(info, field)) for field in info.fields]
    return None if None in found or info.is_union else list(filter(None, found))


class FrozenRecord(Codec):
    @property
    def fields(self) -> list[tuple[_core.Field, Codec]]:
        return list(zip(self.info.fields, field_codecs(self.info) or (), strict=True))

    def load(self, c: Context, at: Location, place: Value | None) -> Value:
        parts = [codec.load(c, at.field(field), None) for field, codec in self.fields]
        return Tuple.of(parts) if self.info.ordinary is tuple else Frozen.of(parts, self.info)

    def has_its_fields(self, given: Type) -> bool:
        """Whether it is an instance of the ordinary class that is held in registers."""
        is_alike = isinstance(given, Fields) and given.exact is self.info.ordinary
        return is_alike and given.names == tuple(f.name for f in self.info.fields)  # type: ignore[attr-defined]

    def accepts(self, given: Type) -> bool:
        if isinstance(given, Fields):
            if not self.has_its_fields(given) or self.info.holds_refs:
                return False
            return all(f[1].takes(part) for f, part in zip(self.fields, given.parts, strict=True))
        return isinstance(given, Frozen | Instance) and given.cls is (
            self.info.ordinary or self.info.cls
        )

    def convert(self, c: Context, value: Value) -> Value:
        if isinstance(value.type, Fields):
            pairs = zip(self.fields, value.parts, strict=True)
            return Frozen.of([codec.converted(c, part) for (_, codec), part in pairs], self.info)
        return value if isinstance(value.type, Frozen) else self.load(c, locate(c, value), None)

    def store(self, c: Context, at: Location, value: Value) -> None:
        for (field, codec), part in zip(self.fields, value.parts, strict=True):
            codec.put(c, at.field(field), part)


@dataclass(frozen=True)
class Row(Type):
    """The bytes of a mutable record, on their way from one place to another."""

    info: TypeInfo

    @property
    def kinds(self) -> tuple[Kind, ...]:
        return tuple(kind for _, size in self.info.columns for _, kind in _words(size))

    @property
    def cls(self) -> type:
        cls: type = self.info.cls
        return cls


def _words(size: int) -> list[tuple[int, Kind]]:
    return [(at, f"i{8 * min(8, size - at)}") for at in range(0, size, 8)]


def load_row(c: Context, at: Location, info: TypeInfo) -> Value:
    runs = at.columns(info)
    return Value(
        Row(info), *(run.further(i).load(c, kind) for run, size in runs for i, kind in _words(size))
    )


def store_row(c: Context, at: Location, row: Value) -> None:
    assert isinstance(row.type, Row)
    targets = [run.further(i) for run, size in at.columns(row.type.info) for i, _ in _words(size)]
    for target, bits in zip(targets, row.atoms, strict=True):
        target.store(c, bits)


def is_plain_data(info: TypeInfo) -> bool:
    """Whether its bytes are all there is to it, and few enough to pass through registers."""
    return not (info.holds_pointers or info.holds_locks) and info.size <= LARGEST_IN_REGISTERS


def clear(c: Context, at: Location, start: int, stop: int) -> None:
    for offset, kind in _words(stop - start):
        at.further(start + offset).store(c, Literal(kind, 0))


class InPlace(Codec):
    """A mutable record, a list or a fixed array, which is read as a view."""

    def load(self, c: Context, at: Location, place: Value | None) -> Value:
        assert place is not None
        return place

    def accepts(self, given: Type) -> bool:
        is_alike = (
            isinstance(given, Stored) and given.cls is self.info.cls and self.info.kind == "record"
        )
        return is_alike and is_plain_data(self.info)

    def convert(self, c: Context, value: Value) -> Value:
        return load_row(c, locate(c, value), self.info)

    def store(self, c: Context, at: Location, value: Value) -> None:
        store_row(c, at, value)


class Variant(Codec):
    @property
    def members(self) -> list[Codec | None]:
        return [codec_for(self.slot._replace(info=member.info)) for member in self.info.fields]

    def member_for(self, given: Type) -> tuple[int, Codec] | None:
        cls = given.cls and (getattr(_core.class_info(given.cls), "ordinary", None) or given.cls)
        tag = None if cls is None else self.info.tag_for(cls)
        if cls is None:
            tag = next(
                (n for n, each in enumerate(self.members) if each and each.gives(given)), None
            )
        codec = None if tag is None else self.members[tag]
        return None if tag is None or codec is None else (tag, codec)

    def load(self, c: Context, at: Location, place: Value | None) -> Value:
        tag = at.load(c, "i8")
        name = self.slot.field.name if self.slot.field else self.info.name
        is_valid = c.compare("ult", tag, len(self.info.fields))
        c.check(
            is_valid,
            _refuse_tag,
            address_of(self.info),
            address_of(name),
            c.resized(tag, "i64", signed=False),
        )

        def arm(number: int, codec: Codec) -> tuple[Atom, Callable[[], Value]]:
            offset = self.info.fields[number].offset
            inside = place and Payload.of([place], codec.info, number, offset)
            return c.compare("eq", tag, number), lambda: codec.load(c, at.further(offset), inside)

        return c.cases(*(arm(number, codec) for number, codec in enumerate(self.members) if codec))

    def accepts(self, given: Type) -> bool:
        member = self.member_for(given)
        if given.cls is None and sum(each.info.kind != "none" for each in self.info.fields) > 1:
            return False  # its class decides
        return member is not None and member[1].accepts(given)

    def convert(self, c: Context, value: Value) -> Value:
        member = self.member_for(value.type)
        assert member is not None
        return member[1].convert(c, value)

    def store(self, c: Context, at: Location, value: Value) -> None:
        member = self.member_for(value.type)
        assert member is not None
        tag, codec = member
        offset = self.info.fields[tag].offset
        at.store(c, Literal("i8", tag))
        clear(c, at, 1, self.info.size)
        codec.store(c, at.further(offset), value)


def _refuse_tag(variant: TypeInfo, name: str, tag: int) -> NoReturn:
    last = len(variant.fields) - 1
    raise ValueError(
        f"{name} has the tag {tag}, which names no member of {variant.name} (0 to {last})"
    )


@codec_maker
def plain_codec(slot: Slot) -> Codec | None:
    info = slot.info
    if info.logical is not None:
        return None
    if info.stores_number:
        return Integer(slot) if info.stores_whole else Real(slot)
    if info.kind == "none":
        return Nothing(slot)
    if info.kind == "variant":
        variant = Variant(slot)
        is_small = len(info.fields) <= MOST_MEMBERS and info.size <= LARGEST_IN_REGISTERS
        return variant if is_small and all(variant.members) else None
    if info.kind == "record" and info.frozen:
        is_small = info.size <= LARGEST_IN_REGISTERS
        is_small &= not any(field.info.has_views for field in info.fields)
        return FrozenRecord(slot) if is_small and field_codecs(info) is not None else None
    return InPlace(slot) if info.kind in ("record", "list", "array") else None
