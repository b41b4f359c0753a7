"""How each type of field is loaded, stored and made a key. The core sees to the other types."""

from __future__ import annotations

import math
import sys
from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple, NoReturn, TypeVar, cast

from packed import _core
from packed._compiler import ir, ops
from packed._compiler.infer import Context, Value, boolean, ty
from packed._compiler.ops.classes.instances import Fields
from packed._compiler.ops.storage import places, rows
from packed._compiler.ops.storage.places import Instance, Location, Payload, Slot, locate
from packed._containers.sequences import Array, array_class
from packed._core import Field, TypeInfo
from packed._records.comparing import compares_fields, holds_identities
from packed._records.dialects import is_named_tuple

_EXACT_AS_FLOATS = ty.Int(-(2**53), 2**53)


class Encoded(NamedTuple):
    """What is known of a value that has been written as a table's key."""

    fits: ir.Atom  # whether the type has a value that equals the given one
    has_one_form: ir.Atom = ir.TRUE  # whether all keys that equal it have the same bytes
    holders: tuple[ir.Atom, ...] = ()  # the references that own the text which its row points at


class Codec:
    """A store has two steps, so that one that fails changes nothing: `convert`, then `store`.

    A subclass is given no unions. `takes`, `converted`, `put` and `put_key` split them first.
    """

    def __init__(self, slot: Slot) -> None:
        self.slot, self.info = slot, slot.info

    def is_native(self) -> bool:
        """False if this slot is left to the core, although others of its sort are not."""
        return True

    def load(self, c: Context, at: Location, place: Value | None = None) -> Value:
        """`place` names the value, if it is one that can have views."""
        raise NotImplementedError

    def accepts(self, given: ty.Type) -> bool:
        """Whether `convert` takes this type."""
        return False

    def convert(self, c: Context, value: Value) -> Value:
        """The value as it would be loaded. It raises if it does not fit."""
        return value

    def store(self, c: Context, at: Location, value: Value) -> None:
        """Stores what `convert` gave. It cannot fail, and takes it that no reference is there."""
        raise NotImplementedError

    def store_key(self, c: Context, at: Location, value: Value) -> Encoded | None:
        """Writes a key into zeroed memory, so that keys are equal just when Python says so.

        It never raises. None leaves the key to the core.
        """
        return None

    def gives(self, loaded: ty.Type) -> bool:
        """Whether a value of no one class, as an enum field reads, is of this type of field."""
        return False

    def takes(self, given: ty.Type) -> bool:
        return all(map(self.accepts, given.members))

    def converted(self, c: Context, value: Value) -> Value:
        return c.split(value, lambda member: self.convert(c, member))

    def put(self, c: Context, at: Location, value: Value) -> None:
        c.split(value, lambda member: self.store(c, at, member) or Value(ty.NONE))  # type: ignore[func-returns-value]

    def put_key(self, c: Context, at: Location, value: Value) -> Encoded | None:
        results: list[Encoded | None] = []

        def store(member: Value) -> Value:
            results.append(self.store_key(c, at, member))
            fits, has_one_form, holders = results[-1] or Encoded(ir.TRUE)
            held = ty.Tuple.of(Value(ty.ANY, each) for each in holders)
            return ty.Tuple.of([boolean(fits), boolean(has_one_form), held])

        fits, has_one_form, *rest = c.split(value, store).atoms
        holders = tuple(atom for atom in rest if atom.kind == "ref")
        return Encoded(fits, has_one_form, holders) if all(results) else None

    def refuse(self, value: object) -> NoReturn:
        """Has the core refuse a value that does not fit, in its own words."""
        owner, field = self.slot.owner, self.slot.field
        if isinstance(owner, TypeInfo) and field:
            _core.store_field(_core.blank(owner), field.name, value, True)
        elif owner:
            self._namesake().append(value)
        raise AssertionError(f"compiled code has refused to store {value!r}, which the core takes")

    @cached_property
    def _namesake(self) -> type[Array[object]]:
        """A class of array with the sequence's name, and none of the code that a subclass adds."""
        return type(self.slot.label, (array_class(self.info),), {})


Maker = Callable[[Slot], Codec | None]
_M = TypeVar("_M", bound=Maker)
_makers: dict[object, Maker] = {}


def codec_of(*sorts: str | type) -> Callable[[_M], _M]:
    """Has a class or a function make the codecs for some kinds of storage, or a logical type."""

    def add(make: _M) -> _M:
        _makers.update(dict.fromkeys(sorts, make))
        return make

    return add


def codec_for(slot: Slot) -> Codec | None:
    for cls in slot.info.logical.classes if slot.info.logical else ():
        ops.notice(cls)
    make = _makers.get(slot.info.kind if slot.info.logical is None else type(slot.info.logical))
    codec = make(slot) if make else None
    return codec if codec and codec.is_native() else None


def field_codec(owner: TypeInfo, field: Field) -> Codec | None:
    return codec_for(Slot(field.info, owner, field))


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

    def _ordered(self, c: Context, bits: ir.Atom) -> ir.Atom:
        if not self.is_swapped:
            return bits
        if self.size % 2 == 0:
            return c.math("bswap", bits)
        even = c.math("bswap", c.resized(bits, f"i{8 * self.size + 8}", signed=False))
        return c.resized(c.binary("lshr", even, 8), bits.kind)

    def forbids(self, given: ty.Type) -> bool:
        """Whether the field is `Strict`, and the number is of another class than it reads as."""
        own = {"float": ty.Float, "bool": ty.Bool}.get(self.info.kind, ty.Int)
        return self.info.is_strict and not isinstance(given, own)

    def check_class(self, c: Context, value: Value) -> None:
        if self.forbids(value.type):
            c.check(ir.FALSE, self.refuse, value)

    def load_bits(self, c: Context, at: Location) -> ir.Atom:
        bits = self._ordered(c, at.load(c, f"i{8 * self.size}"))
        shifted = c.binary("lshr", bits, self.shift) if self.shift else bits
        return c.resized(shifted, f"i{self.width}")

    def store_bits(self, c: Context, at: Location, value: ir.Atom) -> None:
        kind = f"i{8 * self.size}"
        bits = c.resized(c.resized(value, f"i{self.width}"), kind, signed=False)
        if self.width < 8 * self.size:
            others = c.resized(ir.Literal("i128", ~((2**self.width - 1) << self.shift)), kind)
            kept = c.binary("and", self._ordered(c, at.load(c, kind)), others)
            bits = c.binary("or", kept, c.binary("shl", bits, self.shift))
        at.store(c, self._ordered(c, bits))


@codec_of("int", "uint", "bool")
class Integer(Bits):
    @property
    def interval(self) -> ty.Int:
        low = -(2 ** (self.width - 1)) if self.info.kind == "int" else 0
        return ty.Int(0, 1) if self.info.kind == "bool" else ty.Int(low, low + 2**self.width - 1)

    def _loaded(self, c: Context, bits: ir.Atom) -> Value:
        """The value of a field that holds these bits. An int keeps only as many as it has."""
        if self.info.kind == "bool":
            return boolean(bits if bits.kind == "i1" else c.nonzero(bits))
        interval, bits = self.interval, c.resized(bits, f"i{self.width}")
        return Value(interval, c.resized(bits, interval.kinds[0], signed=interval.low < 0))

    def load(self, c: Context, at: Location, place: Value | None = None) -> Value:
        return self._loaded(c, self.load_bits(c, at))

    def accepts(self, given: ty.Type) -> bool:
        return isinstance(given, ty.Whole) and not (self.info.is_strict and given.cls is None)

    def convert(self, c: Context, value: Value) -> Value:
        self.check_class(c, value)
        if isinstance(value.type, ty.Bool) and self.info.kind == "bool":
            return boolean(value.atom)
        if c.options.checked:
            c.check(c.fits(value, self.interval), self.refuse, value)
            if self.info.kind != "bool":
                return c.clipped(value, self.interval)
        return self._loaded(c, c.as_int(value).atom)

    def store(self, c: Context, at: Location, value: Value) -> None:
        self.store_bits(c, at, c.as_int(value).atom)

    def store_key(self, c: Context, at: Location, value: Value) -> Encoded | None:
        if not self.accepts(value.type) or self.forbids(value.type):
            return None
        self.store(c, at, value)
        return Encoded(c.fits(value, self.interval))


@codec_of("float")
class Real(Bits):
    def _stored(self, c: Context, value: Value) -> Value:
        return c.as_float(value, ty.F32_FIELD if self.size == 4 else ty.FLOAT)

    def _loaded(self, c: Context, real: ir.Atom) -> Value:
        if c.options.float32:
            return Value(ty.F32_FIELD if self.size == 4 else ty.F64_FIELD, real)
        return Value(ty.FLOAT, c.emit("fpext", "f64", real) if self.size == 4 else real)

    def load(self, c: Context, at: Location, place: Value | None = None) -> Value:
        kind = f"f{self.width}"
        if self.is_swapped:
            return self._loaded(c, c.emit("bitcast", kind, self.load_bits(c, at)))
        return self._loaded(c, at.load(c, kind))

    def accepts(self, given: ty.Type) -> bool:
        return isinstance(given, ty.Float | ty.Single | ty.Whole)

    def convert(self, c: Context, value: Value) -> Value:
        self.check_class(c, value)
        if self.size == 8 or value.type == ty.F32_FIELD:
            return self._loaded(c, self._stored(c, value).atom)
        real = c.as_float(value)
        single = self._stored(c, real).atom
        if c.options.checked and isinstance(value.type, ty.Float):
            is_finite = c.compare("une", c.math("fabs", single), math.inf)
            was_infinite = c.compare("oeq", c.math("fabs", real.atom), math.inf)
            c.check(c.any_of(is_finite, was_infinite), self.refuse, real.atom)
        return self._loaded(c, single)

    def store(self, c: Context, at: Location, value: Value) -> None:
        real = self._stored(c, value).atom
        if self.is_swapped:
            self.store_bits(c, at, c.emit("bitcast", f"i{self.width}", real))
        else:
            at.store(c, real)

    def store_key(self, c: Context, at: Location, value: Value) -> Encoded | None:
        is_whole = isinstance(value.type, ty.Whole)
        is_exact = is_whole and c.as_int(value).bounds.lies_within(_EXACT_AS_FLOATS)
        if not (is_exact or isinstance(value.type, ty.Float)) or self.forbids(value.type):
            return None
        real = c.as_float(value)
        stored = self._stored(c, real)
        self.store(c, at, stored)
        is_kept = c.compare("oeq", c.as_float(stored).atom, real.atom)
        return Encoded(is_kept, c.compare("une", real.atom, 0.0))


@codec_of("none")
class Nothing(Codec):
    def load(self, c: Context, at: Location, place: Value | None = None) -> Value:
        return Value(ty.NONE)

    def accepts(self, given: ty.Type) -> bool:
        return given == ty.NONE

    def store(self, c: Context, at: Location, value: Value) -> None:
        pass

    def store_key(self, c: Context, at: Location, value: Value) -> Encoded | None:
        return Encoded(ir.TRUE) if value.type == ty.NONE else None


class Frozen(ty.Unboxed):
    """A frozen record in registers. Its parts are its fields."""

    info: TypeInfo

    @property
    def cls(self) -> type:
        return cast(type, self.info.ordinary or self.info.cls)

    @property
    def field_names(self) -> tuple[str, ...]:
        return tuple(field.name for field in self.info.fields)

    @property
    def equals_its_copies(self) -> bool:
        is_by_value = compares_fields(self.info, "__eq__") and not holds_identities(self.info)
        return is_by_value and not self.has_identity

    def reboxed(self) -> ty.Type:
        return super().reboxed() if self.info.ordinary else Instance((self.info.cls,))

    def box(self, c: Context, value: Value) -> ir.Atom:
        if self.info.ordinary:  # whose fields are objects, and so keep their identity
            return Fields(self.parts, self.cls, self.field_names).box(c, value)
        made = rows.blank_record(c, self.info.cls)
        FrozenRecord(Slot(self.info)).store(c, locate(c, made), value)
        c.do("keep", made.atom)
        return made.atom


class FrozenRecord(Codec):
    @cached_property
    def fields(self) -> list[tuple[Field, Codec]]:
        """Those that have a codec, and are not read as views."""
        plain = (field for field in self.info.fields if not field.info.has_views)
        return [(field, codec) for field in plain if (codec := field_codec(self.info, field))]

    def is_native(self) -> bool:
        is_small = self.info.size <= rows.LARGEST_IN_REGISTERS
        return is_small and not self.info.is_union and len(self.fields) == len(self.info.fields)

    def _beside(self, value: Value) -> list[tuple[Field, Codec, Value]]:
        return [(*each, part) for each, part in zip(self.fields, value.parts, strict=True)]

    def _has_its_fields(self, given: ty.Type) -> bool:
        """Whether it is an instance of the ordinary class that is held in registers."""
        own = self.info.ordinary, tuple(field.name for field in self.info.fields)
        return isinstance(given, Fields) and (given.exact, given.names) == own

    def load(self, c: Context, at: Location, place: Value | None = None) -> Value:
        parts = [codec.load(c, at.field(field)) for field, codec in self.fields]
        return ty.Tuple.of(parts) if self.info.ordinary is tuple else Frozen.of(parts, self.info)

    def accepts(self, given: ty.Type) -> bool:
        if isinstance(given, Fields):
            if not self._has_its_fields(given) or self.info.holds_refs:
                return False
            return all(f[1].takes(part) for f, part in zip(self.fields, given.parts, strict=True))
        cls = self.info.ordinary or self.info.cls
        return isinstance(given, Frozen | Instance) and given.cls is cls

    def convert(self, c: Context, value: Value) -> Value:
        if isinstance(value.type, Fields):
            parts = [codec.converted(c, part) for _, codec, part in self._beside(value)]
            return Frozen.of(parts, self.info)
        return value if isinstance(value.type, Frozen) else self.load(c, locate(c, value))

    def store(self, c: Context, at: Location, value: Value) -> None:
        for field, codec, part in self._beside(value):
            codec.put(c, at.field(field), part)

    def store_key(self, c: Context, at: Location, value: Value) -> Encoded | None:
        """Items are taken as they are, since converting one could round it or raise."""
        is_tuple = self.info.ordinary is tuple or is_named_tuple(self.info.ordinary)
        is_tuple &= isinstance(value.type, ty.Tuple) and len(value.parts) == len(self.fields)
        if not (is_tuple or self._has_its_fields(value.type)):
            if not self.accepts(value.type):
                return None
            value = self.convert(c, value)
        found = [codec.put_key(c, at.field(f), part) for f, codec, part in self._beside(value)]
        parts = [each for each in found if each]
        if len(parts) < len(found):
            return None
        fits = c.all_of(*(each.fits for each in parts))
        holders = tuple(holder for each in parts for holder in each.holders)
        return Encoded(fits, c.all_of(*(each.has_one_form for each in parts)), holders)


@codec_of("list", "array", "lock")
class InPlace(Codec):
    """A mutable record, a list, a fixed array or a lock, which is read as a view."""

    def load(self, c: Context, at: Location, place: Value | None = None) -> Value:
        assert place is not None
        return place

    def accepts(self, given: ty.Type) -> bool:
        is_alike = places.is_place_of("record", given) and given.cls is self.info.cls
        return is_alike and rows.is_plain_data(self.info)

    def convert(self, c: Context, value: Value) -> Value:
        return rows.load_row(c, locate(c, value), self.info)

    def store(self, c: Context, at: Location, value: Value) -> None:
        rows.store_row(c, at, value)


codec_of("record")(lambda slot: FrozenRecord(slot) if slot.info.frozen else InPlace(slot))


@codec_of("variant")
class Variant(Codec):
    @cached_property
    def members(self) -> list[Codec]:
        """Those that have a codec. If all have, each is at its tag."""
        slots = (self.slot._replace(info=member.info) for member in self.info.fields)
        return list(filter(None, map(codec_for, slots)))

    def is_native(self) -> bool:
        is_small = self.info.size <= rows.LARGEST_IN_REGISTERS
        return is_small and len(self.info.fields) == len(self.members) <= ty.MOST_MEMBERS

    def _tag_for(self, given: ty.Type) -> int | None:
        if given.cls is None:
            return next((tag for tag, each in enumerate(self.members) if each.gives(given)), None)
        ordinary = getattr(_core.class_info(given.cls), "ordinary", None)
        return self.info.tag_for(ordinary or given.cls)

    def load(self, c: Context, at: Location, place: Value | None = None) -> Value:
        tag = at.load(c, "i8")
        is_valid = c.compare("ult", tag, len(self.members))
        c.check(is_valid, self._refuse_tag, c.resized(tag, "i64", signed=False))

        def arm(number: int, codec: Codec) -> tuple[ir.Atom, Callable[[], Value]]:
            offset = self.info.fields[number].offset
            inside = place and Payload.of([place], codec.info, number, offset)
            return c.compare("eq", tag, number), lambda: codec.load(c, at.further(offset), inside)

        return c.cases(*(arm(number, codec) for number, codec in enumerate(self.members)))

    def _refuse_tag(self, tag: int) -> NoReturn:
        members = f"{self.info.name} (0 to {len(self.members) - 1})"
        raise ValueError(f"{self.slot.label} has the tag {tag}, which names no member of {members}")

    def accepts(self, given: ty.Type) -> bool:
        if given.cls is None and sum(each.info.kind != "none" for each in self.members) > 1:
            return False  # its class decides
        tag = self._tag_for(given)
        return tag is not None and self.members[tag].accepts(given)

    def convert(self, c: Context, value: Value) -> Value:
        return self.members[cast(int, self._tag_for(value.type))].convert(c, value)

    def store(self, c: Context, at: Location, value: Value) -> None:
        tag = self._tag_for(value.type)
        assert tag is not None
        # Stores that overlap would hold up the next load, so a number's bytes are not cleared.
        field, member = self.info.fields[tag], self.members[tag]
        end = field.offset + (member.info.size if member.info.stores_number else 0)
        at.store(c, ir.Literal("i8", tag))
        rows.zero_bytes(c, at.further(1), field.offset - 1)
        rows.zero_bytes(c, at.further(end), self.info.size - end)
        member.store(c, at.further(field.offset), value)

    def store_key(self, c: Context, at: Location, value: Value) -> Encoded | None:
        if (tag := self._tag_for(value.type)) is None:
            return None
        at.store(c, ir.Literal("i8", tag))
        return self.members[tag].store_key(c, at.further(self.info.fields[tag].offset), value)
