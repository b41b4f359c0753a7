"""A `Handle` as its 64 bits, in variables, fields and keys."""

from __future__ import annotations

import operator

from packed._compiler import ir
from packed._compiler.infer import Context, Value, boolean, need, rule, ty
from packed._compiler.ops.logical.stored_numbers import EQUALITIES, OverInteger, Unboxed
from packed._compiler.ops.numbers.integers import COMPARISONS
from packed._compiler.ops.storage.codecs import codec_of
from packed._compiler.ops.storage.places import Location
from packed._core import Handle
from packed._schema.logical.handles import Handles


class HandleType(Unboxed):
    cls = Handle

    def box(self, c: Context, value: Value) -> ir.Atom:
        return c.routine("box_handle", value)

    def unbox(self, c: Context, reference: ir.Atom, otherwise: ir.Block) -> Value:
        c.leave_unless(c.has_class(reference, Handle), otherwise)
        return Value(self, c.load("i64", reference, "Handle.bits", ir.FIXED))


HANDLE = HandleType()
ty.class_classifier(lambda cls: HANDLE if cls is Handle else None)


def is_handle_or_none(given: ty.Type) -> bool:
    return all(member in (HANDLE, ty.NONE) for member in given.members)


def bits_of(c: Context, value: Value) -> ir.Atom:
    """Of a handle or of None, which is zero."""
    zero = Value(HANDLE, ir.word(0))
    return c.split(value, lambda each: zero if each.type == ty.NONE else each).atom


@codec_of(Handles)
class HandleField(OverInteger[Handles]):
    def load(self, c: Context, at: Location, place: Value | None = None) -> Value:
        handle = Value(HANDLE, self.integer.load_bits(c, at))
        if not self.logical.zero_is_none:
            return handle
        return c.either(c.compare("ne", handle.atom, 0), lambda: handle, lambda: Value(ty.NONE))

    def accepts(self, given: ty.Type) -> bool:
        return given == HANDLE or (given == ty.NONE and self.logical.zero_is_none)

    def fitted(self, c: Context, value: Value) -> tuple[Value, ir.Atom]:
        """Zero would read back as None."""
        is_checked = self.logical.zero_is_none and value.type == HANDLE
        return value, c.nonzero(value.atom) if is_checked else ir.TRUE

    def number_for(self, c: Context, converted: Value) -> ir.Atom:
        return bits_of(c, converted)


@rule.for_each(COMPARISONS, HandleType, HandleType)
def compare(function: object, c: Context, left: Value, right: Value) -> Value:
    predicate = ("" if function in EQUALITIES else "u") + COMPARISONS[function]
    return boolean(c.compare(predicate, left.atom, right.atom))


rule(operator.truth, HandleType)(lambda c, handle: boolean(True))


@rule(getattr, HandleType, str)
def bits(c: Context, handle: Value, name: str) -> Value:
    need(name == "bits")
    return Value(ty.Int(0, ty.WIDE.high), c.resized(handle.atom, "i128", signed=False))
