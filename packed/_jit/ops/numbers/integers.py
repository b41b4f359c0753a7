"""Integer operators but division. A result's type holds whatever its operands' ranges allow."""

from typing import Any

from numba.core import cgutils, types

from packed._jit.codegen.emit import FALSE, WORD, Code, Value
from packed._jit.types.base import WIDE
from packed._jit.types.wholes import (
    DOUBLE_WORD,
    Whole,
    from_parts,
    kind_for,
    narrowed,
    require_room,
    whole,
)

_INSTRUCTIONS = {"add": "add", "sub": "sub", "mul": "mul", "and": "and_", "or": "or_", "xor": "xor"}


def literal(number: int) -> Whole:
    return Whole(WORD(number), FALSE.type(number < 0), number < 0, number >= 2**63, number)


def combine(code: Code, name: str, left: Whole, right: Whole) -> Value:
    """`+`, `-`, `*`, `&`, `|` or `^`."""
    signs = left.is_signed, right.is_signed
    is_signed = all(signs) if name == "and" else any(signs) or name == "sub"
    kind = kind_for(is_signed, left.is_large or right.is_large)
    instruction = getattr(code.builder, _INSTRUCTIONS[name])
    bits = instruction(left.bits, right.bits)
    if kind != WIDE and not code.options.exact:
        return Value(kind, bits)
    return narrowed(code, kind, instruction(left.doubled(code), right.doubled(code)), bits)


def absolute(code: Code, number: Whole) -> Value:
    kind = kind_for(False, number.is_large)
    size = number.magnitude(code)
    return narrowed(code, kind, code.builder.zext(size, DOUBLE_WORD), size)


def _growing_kind(code: Code, number: Whole) -> Any:
    """Where overflow raises, `1 << 63` and `2 ** 63` get the top bit, as a u64 field has it."""
    is_unsigned_literal = number.literal is not None and not number.is_signed
    is_large = number.is_large or (code.options.exact and is_unsigned_literal)
    return kind_for(number.is_signed, is_large)


def shift(code: Code, name: str, number: Whole, count: Whole) -> Value:
    builder = code.builder
    if count.is_signed:
        code.require(builder.not_(count.negative), ValueError, "negative shift count")
    is_short = builder.icmp_unsigned("<", count.bits, WORD(64))
    steps = builder.select(is_short, count.bits, WORD(63))
    if name == "rshift":
        kind = kind_for(number.is_signed, number.is_large)
        signed = builder.ashr(number.bits, steps)
        if not number.is_large:
            return Value(kind, signed)
        unsigned = builder.select(is_short, builder.lshr(number.bits, steps), WORD(0))
        bits = builder.select(number.negative, signed, unsigned)
        return from_parts(code, kind, bits, number.negative)
    kind = _growing_kind(code, number)
    bits = builder.select(is_short, builder.shl(number.bits, steps), WORD(0))
    if not code.options.exact:
        return from_parts(code, kind, bits, number.negative)
    require_room(code, builder.or_(is_short, code.compare(number.bits, "==", 0)))
    doubled = builder.shl(number.doubled(code), builder.zext(steps, DOUBLE_WORD))
    return narrowed(code, kind, doubled, bits)


def power(code: Code, base: Whole, exponent: Whole) -> Value:
    """`base` to the power of the exponent's magnitude, by repeated squaring."""
    builder, kind = code.builder, _growing_kind(code, base)
    result = code.variable(from_parts(code, kind, WORD(1), FALSE).ll)
    square = code.variable(from_parts(code, kind, base.bits, base.negative).ll)

    def multiply(slot: Any) -> None:
        factors = [whole(code, Value(kind, builder.load(each))) for each in (slot, square)]
        builder.store(combine(code, "mul", *factors).ll, slot)

    if exponent.literal is not None:
        digits = f"{abs(exponent.literal):b}"[::-1]
        for place, digit in enumerate(digits):
            if place:
                multiply(square)
            if digit == "1":
                multiply(result)
        return Value(kind, builder.load(result))
    size = exponent.magnitude(code)
    with cgutils.for_range(builder, WORD(64)) as loop:
        rest = builder.lshr(size, loop.index)
        with builder.if_then(code.has_bits(rest, 1)):
            multiply(result)
        with builder.if_then(builder.icmp_unsigned("<=", rest, WORD(1))):
            loop.do_break()
        multiply(square)
    return Value(kind, builder.load(result))


def compare(code: Code, symbol: str, left: Whole, right: Whole) -> Any:
    if not (left.is_large or right.is_large):
        return code.compare(left.bits, symbol, right.bits)
    builder = code.builder
    unsigned = builder.icmp_unsigned(symbol, left.bits, right.bits)
    if not (left.is_signed or right.is_signed):
        return unsigned
    # Negative numbers are in order as unsigned ones too.
    by_sign = builder.icmp_unsigned(symbol, right.negative, left.negative)
    return builder.select(builder.xor(left.negative, right.negative), by_sign, unsigned)


def as_value(code: Code, number: Whole) -> Value:
    kind = kind_for(number.is_signed, number.is_large)
    return from_parts(code, kind, number.bits, number.negative)


def clamped(code: Code, number: Whole, limit: int) -> Value:
    """The nearest int64 from -limit to limit."""
    builder = code.builder
    size = number.magnitude(code)
    size = builder.select(builder.icmp_unsigned("<", size, WORD(limit)), size, WORD(limit))
    return Value(types.int64, builder.select(number.negative, builder.neg(size), size))
