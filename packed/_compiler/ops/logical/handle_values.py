"""A `Handle` as its 64 bits, in variables, fields and keys."""

from __future__ import annotations

import operator
from collections.abc import Callable

from packed._compiler import ir
from packed._compiler.infer import Context, Value, boolean, rule, ty
from packed._compiler.ops.logical.stored_numbers import EQUALITIES, OverInteger, Unboxed
from packed._compiler.ops.numbers.integers import COMPARISONS
from packed._compiler.ops.storage.codecs import codec_of
from packed._compiler.ops.storage.places import Location
from packed._core import Handle
from packed._schema.logical.handles import Handles

_U64 = ty.Int(0, 2**64 - 1)


class HandleType(Unboxed):
    cls = Handle

    def reboxed(self) -> ty.Type:
        return self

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
    return c.split(
        value, lambda each: Value(ty.I64, ir.word(0) if each.type == ty.NONE else each.atom)
    ).atom


@codec_of(Handles)
class HandleField(OverInteger):
    @property
    def is_optional(self) -> bool:
        return self.info.logical is not None and self.info.logical.zero_is_none

    def load(self, c: Context, at: Location, place: Value | None = None) -> Value:
        handle = Value(HANDLE, self.integer.load_bits(c, at))
        if not self.is_optional:
            return handle
        return c.either(c.compare("ne", handle.atom, 0), lambda: handle, lambda: Value(ty.NONE))

    def accepts(self, given: ty.Type) -> bool:
        return given == HANDLE or (given == ty.NONE and self.is_optional)

    def fitted(self, c: Context, value: Value) -> tuple[Value, ir.Atom]:
        """Zero would read back as None."""
        is_checked = self.is_optional and value.type == HANDLE
        return value, c.compare("ne", value.atom, 0) if is_checked else ir.TRUE

    def number_for(self, c: Context, converted: Value) -> ir.Atom:
        return bits_of(c, converted)


@rule.for_each(COMPARISONS, HandleType, HandleType)
def compare(function: Callable[[int, int], bool], c: Context, left: Value, right: Value) -> Value:
    predicate = function.__name__ if function in EQUALITIES else f"u{function.__name__}"
    return boolean(c.compare(predicate, left.atom, right.atom))


rule(operator.truth, HandleType)(lambda c, handle: boolean(True))


@rule(getattr, HandleType, ty.Known)
def bits(c: Context, handle: Value, name: Value) -> Value | None:
    if name.known != "bits":
        return None
    return Value(_U64, c.resized(handle.atom, _U64.kinds[0], signed=False))
