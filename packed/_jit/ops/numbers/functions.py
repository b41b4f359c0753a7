"""`round` and the `math` module, on numbers that are each of one type."""

import inspect
import math
from collections.abc import Callable
from typing import Any

from numba.core import cgutils, types

from packed._jit.codegen.emit import FALSE, TRUE, WORD, Code, Value
from packed._jit.codegen.errors import Missing, Refusal
from packed._jit.ops.numbers import integers, reals
from packed._jit.ops.numbers.arithmetic import is_scalar
from packed._jit.ops.numbers.conversions import plain
from packed._jit.ops.numbers.reals import DOUBLE, intrinsic, test
from packed._jit.types.invocables import call_numba
from packed._jit.types.wholes import DOUBLE_WORD, Whole, is_whole, kind_for, narrowed, whole

_MOST_EXACT_DIGITS = 22  # 1e22 is the last power of ten that a float holds
# Of these, an infinite result is an overflow. Of the others it is a pole.
_OVERFLOWING = (math.exp, math.expm1, math.exp2, math.sinh, math.cosh, math.hypot, math.ldexp)
_NEVER_RAISING = (math.degrees, math.radians, math.nextafter, math.frexp)
_TESTS = (math.isnan, math.isinf, math.isfinite)
# Python has algorithms of its own for these, which differ from C's in the last digit.
_PYTHONS_OWN = (math.hypot, math.gamma, math.lgamma)
_NAMES = """acos acosh asin asinh atan atan2 atanh copysign cos erf erfc fabs gamma lgamma log log10
log1p log2 pow sin sqrt tan tanh"""


def _whole_argument(code: Code, function: str, value: Value) -> Whole:
    if not is_whole(value.type):
        raise Missing(TypeError, f"{function}() needs an integer here, not {value.type}")
    return whole(code, value)


def _power_of_ten(code: Code, count: Any, kind: Any, most: int) -> Any:
    """`count` is taken to be `most` if it is more."""
    number = float if kind == DOUBLE else int
    table = cgutils.create_constant_array(kind, [kind(number(10**n)) for n in range(most + 1)])
    table = (
        cgutils.global_constant(code.builder.module, f".packed.tens.{most}", table)
        if (f".packed.tens.{most}" not in code.builder.module.globals)
        else code.builder.module.globals[f".packed.tens.{most}"]
    )
    count = code.builder.select(code.compare(count, "<", most), count, WORD(most))
    return code.builder.load(code.builder.gep(table, [WORD(0), count]))


def _round_real(code: Code, number: Any, digits: Any) -> Any:
    """Scaling may round to a half that the number was not. A fused multiply shows which way."""
    builder = code.builder
    is_coarse = code.compare(digits, "<", 0)
    count = builder.select(is_coarse, builder.neg(digits), digits)
    scale = _power_of_ten(code, count, DOUBLE, _MOST_EXACT_DIGITS)
    scaled = builder.select(is_coarse, builder.fdiv(number, scale), builder.fmul(number, scale))
    lost = builder.select(
        is_coarse,
        intrinsic(code, "fma", builder.fneg(scaled), scale, number),
        intrinsic(code, "fma", number, scale, builder.fneg(scaled)),
    )
    nearest = intrinsic(code, "rint", scaled)
    is_half = test(code, intrinsic(code, "fabs", builder.fsub(scaled, nearest)), "==", 0.5)
    nudged = builder.fadd(scaled, intrinsic(code, "copysign", DOUBLE(0.5), lost))
    nearest = builder.select(builder.and_(is_half, test(code, lost, "!=", 0)), nudged, nearest)
    back = builder.select(is_coarse, builder.fmul(nearest, scale), builder.fdiv(nearest, scale))
    is_changed = test(code, intrinsic(code, "fabs", scaled), "<", float(reals.EXACT_LIMIT))
    rounded = builder.select(is_changed, intrinsic(code, "copysign", back, number), number)
    result = code.variable(rounded)
    with code.unless(code.compare(count, "<=", _MOST_EXACT_DIGITS)):
        arguments = Value(types.float64, number), Value(types.int64, digits)
        slow = reals.call_python(code, round, *arguments)
        is_finite = reals.is_finite(code, slow), builder.not_(reals.is_finite(code, number))
        code.require(builder.or_(*is_finite), OverflowError, "rounded value too large to represent")
        builder.store(slow, result)
    return builder.load(result)


def _round_whole(code: Code, number: Whole, digits: Any) -> Value:
    builder = code.builder
    count = builder.select(code.compare(digits, "<", 0), builder.neg(digits), WORD(0))
    unit, size = _power_of_ten(code, count, WORD, 19), number.magnitude(code)
    units, rest = builder.udiv(size, unit), builder.urem(size, unit)
    # An odd number of units takes a half upward.
    weight = builder.add(rest, builder.and_(units, WORD(1)))
    is_up = builder.icmp_unsigned(">", weight, builder.sub(unit, rest))
    units = builder.add(units, builder.zext(builder.and_(is_up, code.compare(rest, "!=", 0)), WORD))
    units = builder.select(code.compare(count, ">", 19), WORD(0), units)
    size = builder.mul(builder.zext(units, DOUBLE_WORD), builder.zext(unit, DOUBLE_WORD))
    kind = kind_for(number.is_signed, number.is_large)
    return narrowed(code, kind, builder.select(number.negative, builder.neg(size), size))


def _to_whole(how: str) -> Callable[[Code, Value], Value]:
    def convert(code: Code, value: Value) -> Value:
        if is_whole(value.type):
            return integers.as_value(code, whole(code, value))
        return reals.to_integer(code, intrinsic(code, how, value.ll))

    return convert


def _round(code: Code, value: Value, digits: Value | None = None) -> Value:
    if digits is None or digits.type == types.none:
        return _to_whole("rint")(code, value)
    count = integers.clamped(code, _whole_argument(code, "round", digits), 1000).ll
    if is_whole(value.type):
        return _round_whole(code, whole(code, value), count)
    rounded = Value(types.float64, _round_real(code, reals.real(code, value), count))
    return Value(value.type, code.cast(rounded, value.type))


def _gcd(code: Code, left: Value, right: Value) -> Value:
    numbers = [_whole_argument(code, "gcd", each) for each in (left, right)]
    sizes = [Value(types.uint64, number.magnitude(code)) for number in numbers]
    size = call_numba(code, math.gcd, *sizes).ll
    kind = kind_for(False, any(number.is_large for number in numbers))
    return narrowed(code, kind, code.builder.zext(size, DOUBLE_WORD), size)


def _overflows(code: Code, function: Any, first: Any) -> Any:
    if function is math.pow:
        return test(code, first, "!=", 0)
    if function in (math.gamma, math.lgamma):  # the poles are at 0, -1, -2 and so on
        is_fraction = test(code, first, "!=", intrinsic(code, "floor", first))
        return code.builder.or_(test(code, first, ">", 0), is_fraction)
    return TRUE if function in _OVERFLOWING else FALSE


def _on_floats(function: Any) -> Callable[..., Value]:
    def apply(code: Code, *args: Value) -> Value:
        count = 1 if function is math.ldexp else len(args)
        kind = reals.real_kind(code, *(arg.type for arg in args[:count]))
        numbers = [reals.real(code, arg, kind) for arg in args[:count]]
        values = [Value(plain(kind), number) for number in numbers]
        for exponent in args[count:]:
            values.append(integers.clamped(code, _whole_argument(code, "ldexp", exponent), 9999))
        result = call_numba(code, function, *values)
        if result.type == plain(kind):
            result = Value(kind, result.ll)
        if not code.options.exact_floats or function in (*_NEVER_RAISING, *_TESTS):
            return result
        if function is math.pow:
            result = Value(kind, reals.library_power(code, *numbers))
        elif function in _PYTHONS_OWN:
            result = Value(types.float64, reals.call_python(code, function, *values))
        if function is math.gamma:
            code.require(test(code, numbers[0], "!=", -math.inf), ValueError, "math domain error")
        reals.require_domain(code, result.ll, numbers, _overflows(code, function, numbers[0]))
        return result

    return apply


FUNCTIONS: dict[Any, Callable[..., Value]] = {
    round: _round,
    math.floor: _to_whole("floor"),
    math.ceil: _to_whole("ceil"),
    math.trunc: _to_whole("trunc"),
    math.gcd: _gcd,
}
for _function in (*map(vars(math).get, _NAMES.split()), *_OVERFLOWING, *_NEVER_RAISING, *_TESTS):
    FUNCTIONS[_function] = _on_floats(_function)


def call_function(code: Code, function: Any, *args: Value) -> Value:
    for at, arg in enumerate(args):
        if not is_scalar(arg.type) and (function, at, arg.type) != (round, 1, types.none):
            raise Missing(TypeError, f"{function.__name__}() needs a number, not {arg.type}")
    emit = FUNCTIONS[function]
    try:
        inspect.signature(emit).bind(code, *args)
    except TypeError:
        raise Refusal(
            f"{function.__name__}() cannot be compiled with {len(args)} arguments"
        ) from None
    return emit(code, *args)
