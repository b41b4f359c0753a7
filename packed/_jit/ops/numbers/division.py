"""`/`, `//`, `%` and `divmod`. Each goes through `divide`, and each divisor through one check."""

from typing import Any

from llvmlite import ir
from numba.core import cgutils, types

from packed._jit.codegen.emit import WORD, Code, Value
from packed._jit.ops.numbers.reals import DOUBLE, intrinsic, is_exact, real, real_kind, test
from packed._jit.types.wholes import (
    DOUBLE_WORD,
    Whole,
    from_parts,
    is_whole,
    kind_for,
    narrowed,
    require_room,
    whole,
)


def require_divisor(code: Code, is_nonzero: Any) -> None:
    if code.options.error_model == "python":
        code.require(is_nonzero, ZeroDivisionError, "division by zero")


def _signed_parts(code: Code, left: Whole, right: Whole, divisor: Any) -> tuple[Any, Any]:
    builder = code.builder
    if (size := right.literal or 0) > 0 and size.bit_count() == 1:
        steps = WORD(size.bit_length() - 1)
        return builder.ashr(left.bits, steps), builder.and_(left.bits, WORD(size - 1))
    # The processor traps on -2**63 // -1. Dividing by 1 instead gives its wrapped result.
    traps = code.compare(left.bits, "==", -(2**63)), code.compare(divisor, "==", -1)
    divisor = builder.select(builder.and_(*traps), WORD(1), divisor)
    quotient, rest = builder.sdiv(left.bits, divisor), builder.srem(left.bits, divisor)
    is_opposed = code.compare(builder.xor(rest, divisor), "<", 0)
    rounds = builder.and_(code.compare(rest, "!=", 0), is_opposed)
    return (
        builder.sub(quotient, builder.zext(rounds, WORD)),
        builder.select(rounds, builder.add(rest, divisor), rest),
    )


def _whole_parts(code: Code, name: str, left: Whole, right: Whole, is_nonzero: Any) -> list[Value]:
    """The floored quotient and the remainder. With NumPy's error model a zero divisor gives 0."""
    builder, is_large = code.builder, left.is_large or right.is_large
    kind = kind_for(left.is_signed or right.is_signed, is_large)
    stays_unsigned = left.is_large and not (left.is_signed or right.is_signed)
    rest_kind = kind_for(right.is_signed, right.is_large or stays_unsigned)
    checks_room = code.options.exact and name != "mod"
    negative = builder.xor(left.negative, right.negative)
    if not is_large:
        divisor = builder.select(is_nonzero, right.bits, WORD(1))
        quotient, rest = _signed_parts(code, left, right, divisor)
        if checks_room:
            require_room(code, builder.or_(negative, code.compare(quotient, ">=", 0)))
    else:
        size, divisor = left.magnitude(code), right.magnitude(code)
        divisor = builder.select(is_nonzero, divisor, WORD(1))
        quotient, rest = builder.udiv(size, divisor), builder.urem(size, divisor)
        rounds = builder.and_(negative, code.compare(rest, "!=", 0))
        quotient = builder.add(quotient, builder.zext(rounds, WORD))
        if checks_room:
            size = builder.zext(quotient, DOUBLE_WORD)
            narrowed(code, kind, builder.select(negative, builder.neg(size), size))
        quotient = builder.select(negative, builder.neg(quotient), quotient)
        rest = builder.select(rounds, builder.sub(divisor, rest), rest)
        rest = builder.select(right.negative, builder.neg(rest), rest)
    return [
        from_parts(code, kind, builder.select(is_nonzero, quotient, WORD(0)), negative),
        from_parts(code, rest_kind, rest, right.negative),
    ]


def _real_parts(code: Code, left: Any, right: Any) -> list[Any]:
    builder, zero, one = code.builder, left.type(0), left.type(1)
    rest = builder.frem(left, right)
    is_inexact = test(code, rest, "!=", 0)
    is_opposed = builder.xor(test(code, rest, "<", 0), test(code, right, "<", 0))
    rounds = builder.and_(is_inexact, is_opposed)
    # This is whole but for rounding, so the quotient is the nearest whole number.
    near = builder.fdiv(builder.fsub(left, rest), right)
    near = builder.select(rounds, builder.fsub(near, one), near)
    below = intrinsic(code, "floor", near)
    is_past_half = test(code, builder.fsub(near, below), ">", 0.5)
    quotient = builder.select(is_past_half, builder.fadd(below, one), below)
    ratio = builder.fdiv(left, right)
    signed_zero = intrinsic(code, "copysign", zero, ratio)
    quotient = builder.select(test(code, near, "!=", 0), quotient, signed_zero)
    rest = builder.select(rounds, builder.fadd(rest, right), rest)
    return [
        builder.select(test(code, right, "!=", 0), quotient, ratio),
        builder.select(is_inexact, rest, intrinsic(code, "copysign", zero, right)),
    ]


def _long_division(module: Any) -> Any:
    """A function that gives the float nearest to the ratio of two u64 that are not zero."""
    kind = ir.FunctionType(DOUBLE, [WORD, WORD])
    function = cgutils.get_or_insert_function(module, kind, "packed.ratio")
    if function.blocks:
        return function
    function.linkage = "linkonce_odr"
    for attribute in ("noinline", "nounwind", "readnone", "cold"):
        function.attributes.add(attribute)
    builder = ir.IRBuilder(function.append_basic_block())
    zeros = [builder.ctlz(each, cgutils.false_bit) for each in function.args]
    dividend, divisor = (
        builder.zext(builder.shl(each, count), DOUBLE_WORD)
        for each, count in zip(function.args, zeros, strict=True)
    )
    rest, digits = (cgutils.alloca_once_value(builder, each) for each in (dividend, WORD(0)))
    with cgutils.for_range(builder, WORD(60)):
        now = builder.load(rest)
        digit = builder.icmp_unsigned(">=", now, divisor)
        now = builder.select(digit, builder.sub(now, divisor), now)
        builder.store(builder.add(now, now), rest)
        shifted = builder.shl(builder.load(digits), WORD(1))
        builder.store(builder.or_(shifted, builder.zext(digit, WORD)), digits)
    # A remainder sets the last digit, far below those that are kept, so that no false tie is seen.
    is_inexact = builder.icmp_unsigned("!=", builder.load(rest), DOUBLE_WORD(0))
    scaled = builder.or_(builder.load(digits), builder.zext(is_inexact, WORD))
    exponent = builder.add(builder.sub(zeros[1], zeros[0]), WORD(1023 - 59))
    scale = builder.bitcast(builder.shl(exponent, WORD(52)), DOUBLE)
    builder.ret(builder.fmul(builder.sitofp(scaled, DOUBLE), scale))
    return function


def _whole_ratio(code: Code, left: Whole, right: Whole, is_nonzero: Any) -> Any:
    """Rounding a large operand first would round twice."""
    builder = code.builder
    ratio = builder.fdiv(left.rounded(code, DOUBLE), right.rounded(code, DOUBLE))
    if code.options.fastmath or (right.literal or 0).bit_count() == 1:
        return ratio
    result = code.variable(ratio)
    with code.unless(builder.and_(is_exact(code, left), is_exact(code, right))):  # noqa: SIM117
        with builder.if_then(builder.and_(is_nonzero, code.compare(left.bits, "!=", 0))):
            sizes = [left.magnitude(code), right.magnitude(code)]
            size = builder.call(_long_division(builder.module), sizes)
            builder.store(intrinsic(code, "copysign", size, ratio), result)
    return builder.load(result)


def divide(code: Code, name: str, left: Value, right: Value) -> Value:
    """`name` is "truediv", "floordiv", "mod" or "divmod"."""
    if is_whole(left.type) and is_whole(right.type):
        wholes = whole(code, left), whole(code, right)
        is_nonzero = code.compare(wholes[1].bits, "!=", 0)
        require_divisor(code, is_nonzero)
        if name == "truediv":
            return Value(real_kind(code), _whole_ratio(code, *wholes, is_nonzero))
        parts = _whole_parts(code, name, *wholes, is_nonzero)
    else:
        kind = real_kind(code, left.type, right.type)
        dividend, divisor = real(code, left, kind), real(code, right, kind)
        require_divisor(code, test(code, divisor, "!=", 0))
        if name == "truediv":
            return Value(kind, code.builder.fdiv(dividend, divisor))
        parts = [Value(kind, part) for part in _real_parts(code, dividend, divisor)]
    if name != "divmod":
        return parts[name == "mod"]
    pair = types.BaseTuple.from_types([part.type for part in parts])
    return Value(pair, code.context.make_tuple(code.builder, pair, [part.ll for part in parts]))
