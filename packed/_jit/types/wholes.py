"""Integers of every type in one form, from -2**63 to 2**64 - 1, and the casts of `Wide`."""

from typing import Any, NamedTuple

from llvmlite import ir
from numba.core import types
from numba.extending import box

from packed._jit.codegen.emit import FALSE, WORD, Code, Options, Value
from packed._jit.numba_compat import lower_cast
from packed._jit.types.base import WIDE, Either, Wide, each_case
from packed._jit.types.members import Member, is_member

DOUBLE_WORD = ir.IntType(128)
_EITHER_SIGN = Either((types.int64, types.uint64))


class Whole(NamedTuple):
    """An integer, with what its type tells of its range. `negative` implies the top bit."""

    bits: Any
    negative: Any
    is_signed: bool  # it may be negative
    is_large: bool  # it may be 2**63 or more
    literal: int | None = None

    def doubled(self, code: Code) -> Any:
        """In 128 bits, where sums, products and comparisons are exact."""
        builder = code.builder
        if not (self.is_signed and self.is_large):
            return (builder.sext if self.is_signed else builder.zext)(self.bits, DOUBLE_WORD)
        high = builder.shl(builder.sext(self.negative, DOUBLE_WORD), DOUBLE_WORD(64))
        return builder.or_(high, builder.zext(self.bits, DOUBLE_WORD))

    def magnitude(self, code: Code) -> Any:
        return code.builder.select(self.negative, code.builder.neg(self.bits), self.bits)

    def rounded(self, code: Code, kind: Any) -> Any:
        """The nearest float, of this LLVM type."""
        builder = code.builder
        if not self.is_large:
            return builder.sitofp(self.bits, kind)
        unsigned = builder.uitofp(self.bits, kind)
        if not self.is_signed:
            return unsigned
        return builder.select(self.negative, builder.sitofp(self.bits, kind), unsigned)


def is_whole(kind: Any) -> bool:
    return isinstance(kind, types.Integer | types.Boolean | Wide) or is_member(kind)


def whole(code: Code, value: Value) -> Whole:
    kind = value.type.dtype if is_member(value.type) else value.type
    if isinstance(kind, types.Literal):
        number = int(kind.literal_value)
        return Whole(WORD(number), FALSE.type(number < 0), number < 0, number >= 2**63, number)
    if isinstance(kind, Wide):
        return Whole(code.get(value, "bits"), code.get(value, "negative"), True, True)
    if getattr(kind, "signed", False):
        bits = code.builder.sext(value.ll, WORD)
        return Whole(bits, code.compare(bits, "<", 0), True, False)
    return Whole(code.builder.zext(value.ll, WORD), FALSE, False, kind == types.uint64)


def kind_for(is_signed: bool, is_large: bool) -> Any:
    if not is_large:
        return types.int64
    return WIDE if is_signed else types.uint64


def from_parts(code: Code, kind: Any, bits: Any, negative: Any) -> Value:
    """If the number is below -2**63 it wraps."""
    if kind != WIDE:
        return Value(kind, bits)
    negative = code.builder.and_(negative, code.compare(bits, "<", 0))
    return code.make(WIDE, bits=bits, negative=negative)


def fits(code: Code, doubled: Any, kind: Any) -> Any:
    least, most = (-(2**63), 2**64 - 1) if kind == WIDE else (kind.minval, kind.maxval)
    return code.builder.and_(code.compare(doubled, ">=", least), code.compare(doubled, "<=", most))


def require_room(code: Code, has_room: Any) -> None:
    message = "an intermediate result does not fit in 64 bits"
    advice = ": where it may wrap, as in a hash, use packed.jit(exact=False)"
    code.require(has_room, OverflowError, message + advice * code.options.exact)


def narrowed(code: Code, kind: Any, doubled: Any, bits: Any = None) -> Value:
    """An exact result as a `kind`. Its `bits`, if worked out apart, let a loop vectorise."""
    if code.options.exact:
        require_room(code, fits(code, doubled, kind))
    bits = code.builder.trunc(doubled, WORD) if bits is None else bits
    return from_parts(code, kind, bits, code.compare(doubled, "<", 0))


def by_sign(code: Code, value: Value) -> Value:
    """A `Wide` as one of two types that Numba knows. Anything else is left as it is."""
    if value.type != WIDE:
        return value
    bits, negative = code.get(value, "bits"), code.get(value, "negative")
    selector = code.builder.zext(code.builder.not_(negative), WORD)
    return code.make(_EITHER_SIGN, selector=selector, case0=bits, case1=bits)


@lower_cast(types.Integer, Wide)
@lower_cast(types.Boolean, Wide)
@lower_cast(Member, Wide)
def _widen(context: Any, builder: Any, source: Any, target: Any, value: Any) -> Any:
    code = Code(context, builder, Options())
    number = whole(code, Value(source, value))
    return code.make(WIDE, bits=number.bits, negative=number.negative).ll


@lower_cast(Wide, types.Number)
@lower_cast(Wide, types.Boolean)
def _narrow(context: Any, builder: Any, source: Any, target: Any, value: Any) -> Any:
    code = Code(context, builder, Options())
    number = whole(code, Value(source, value))
    if isinstance(target, types.Integer | types.Boolean):
        return code.cast(Value(types.int64, number.bits), target)
    return code.cast(Value(types.float64, number.rounded(code, ir.DoubleType())), target)


@box(Wide)
def _box(kind: Wide, native: Any, c: Any) -> Any:
    code = Code(c.context, c.builder, Options())
    number = by_sign(code, Value(kind, native))
    return each_case(code, number, lambda case: Value(types.pyobject, c.box(case.type, case.ll))).ll
