"""Values as the bytes of a table's keys, so that keys are equal just when Python says so."""

from __future__ import annotations

from functools import singledispatch
from typing import NamedTuple

from packed._compiler.infer.builder import TRUE
from packed._compiler.infer.context import Context
from packed._compiler.infer.values.lattice import ANY, NONE, Value
from packed._compiler.infer.values.scalars import F32_FIELD, Float, Int, Tuple, boolean
from packed._compiler.ir.nodes import Atom, Literal
from packed._compiler.ops.numbers.floats import as_float
from packed._compiler.ops.numbers.integers import Whole, as_int, bounds, within
from packed._compiler.ops.storage.codecs import (
    Codec,
    FrozenRecord,
    Integer,
    Nothing,
    Real,
    Variant,
)
from packed._compiler.ops.storage.places import Location
from packed._records.dialects import is_named_tuple

_EXACT_AS_FLOATS = Int(-(2**53), 2**53)


class Encoded(NamedTuple):
    fits: Atom  # whether the type has a value that equals the given one
    has_one_form: Atom = TRUE  # whether all keys that equal it have the same bytes
    holders: tuple[Atom, ...] = ()  # the references that own the text which its row points at


def encode_key(c: Context, codec: Codec, at: Location, value: Value) -> Encoded | None:
    """Writes a value into zeroed memory, and never raises. None leaves it to the core."""
    results: list[Encoded | None] = []

    def encode(member: Value) -> Value:
        results.append(encode_member(codec, c, at, member))
        fits, has_one_form, holders = results[-1] or Encoded(TRUE)
        held = Tuple.of(Value(ANY, each) for each in holders)
        return Tuple.of([boolean(fits), boolean(has_one_form), held])

    fits, has_one_form, *rest = c.split(value, encode).atoms
    holders = tuple(atom for atom in rest if atom.kind == "ref")
    return Encoded(fits, has_one_form, holders) if all(results) else None


@singledispatch
def encode_member(codec: Codec, c: Context, at: Location, value: Value) -> Encoded | None:
    """`encode_key`, for a value that is no union."""
    return None


@encode_member.register
def _integer(codec: Integer, c: Context, at: Location, value: Value) -> Encoded | None:
    if not isinstance(value.type, Whole) or codec.info.logical is not None:
        return None
    codec.store(c, at, value)
    return Encoded(within(c, as_int(c, value), codec.interval))


@encode_member.register
def _real(codec: Real, c: Context, at: Location, value: Value) -> Encoded | None:
    is_whole = isinstance(value.type, Whole)
    is_exact = is_whole and bounds(as_int(c, value)).lies_within(_EXACT_AS_FLOATS)
    if not (is_exact or isinstance(value.type, Float)):
        return None
    real = as_float(c, value)
    stored = as_float(c, real, F32_FIELD) if codec.size == 4 else real
    codec.store(c, at, stored)
    is_kept = c.compare("oeq", as_float(c, stored).atom, real.atom)
    return Encoded(is_kept, c.compare("une", real.atom, 0.0))


@encode_member.register
def _nothing(codec: Nothing, c: Context, at: Location, value: Value) -> Encoded | None:
    return Encoded(TRUE) if value.type == NONE else None


@encode_member.register
def _record(codec: FrozenRecord, c: Context, at: Location, value: Value) -> Encoded | None:
    is_plain = codec.info.ordinary is tuple
    is_tuple = isinstance(value.type, Tuple) and (is_plain or is_named_tuple(codec.info.ordinary))
    if codec.has_its_fields(value.type) or (is_tuple and len(value.parts) == len(codec.fields)):
        items = value.parts  # as they are, since converting one could round it or raise
    elif codec.accepts(value.type):
        items = codec.convert(c, value).parts
    else:
        return None
    pairs = zip(codec.fields, items, strict=True)
    found = [encode_key(c, part, at.field(field), each) for (field, part), each in pairs]
    parts = [each for each in found if each]
    if len(parts) < len(found):
        return None
    fits = c.all_of(*(each.fits for each in parts))
    holders = tuple(holder for each in parts for holder in each.holders)
    return Encoded(fits, c.all_of(*(each.has_one_form for each in parts)), holders)


@encode_member.register
def _variant(codec: Variant, c: Context, at: Location, value: Value) -> Encoded | None:
    member = codec.member_for(value.type)
    if member is None:
        return None
    tag, held = member
    at.store(c, Literal("i8", tag))
    return encode_member(held, c, at.further(codec.info.fields[tag].offset), value)
