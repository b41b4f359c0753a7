"""The `math` module, and `round` to some digits."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from functools import partial

from packed._compiler import ir
from packed._compiler.infer import Context, Value, boolean, constant, need, rule, ty
from packed._compiler.ops.numbers import floats
from packed._compiler.ops.numbers.floats import check_domain, is_not_infinite, math_operands
from packed._compiler.stdlib import numbers

_MOST_EXACT_DIGITS = 22  # 10.0 ** 22 is the last power of ten that a float holds

# For each function of libm: given the result y, whether Python accepts the operand x.
Domain = Callable[[Context, ir.Atom, ir.Atom], ir.Atom]
_DOMAINS: dict[str, Domain | None] = {
    **dict.fromkeys(("fabs", "atan", "tanh", "asinh", "erf", "erfc", "cbrt")),
    **dict.fromkeys(("exp", "exp2", "expm1", "sinh", "cosh"), floats.has_not_overflowed),
    **dict.fromkeys(("sin", "cos", "tan"), lambda c, y, x: is_not_infinite(c, x)),
    **dict.fromkeys(("log", "log2", "log10"), lambda c, y, x: c.compare("ugt", x, 0.0)),
    **dict.fromkeys(("asin", "acos"), lambda c, y, x: c.compare("ule", c.math("fabs", x), 1.0)),
    "sqrt": lambda c, y, x: c.compare("uge", x, 0.0),
    "log1p": lambda c, y, x: c.compare("ugt", x, -1.0),
    "acosh": lambda c, y, x: c.compare("uge", x, 1.0),
    "atanh": lambda c, y, x: c.compare("ult", c.math("fabs", x), 1.0),
}


@rule.for_each([vars(math)[name] for name in _DOMAINS], ty.Real)
@rule.for_each([math.atan2, math.copysign], ty.Real, ty.Real)
def by_libm(function: Callable[..., float], c: Context, *given: Value) -> Value:
    result, operands = math_operands(c, *given)
    found = c.math(function.__name__, *operands, flags=None if given[1:] else c.options.fastmath)
    if domain := _DOMAINS.get(function.__name__):
        check_domain(c, lambda: domain(c, found, *operands), function, *operands)
    return Value(result, found)


rule(math.isfinite, ty.Real)(lambda c, x: boolean(floats.is_finite(c, c.as_float(x).atom)))
rule(math.isnan, ty.Real)(lambda c, x: boolean(c.compare("uno", c.as_float(x).atom, 0.0)))
rule(math.isinf, ty.Real)(lambda c, x: boolean(c.negated(is_not_infinite(c, c.as_float(x).atom))))


@rule.for_each([math.degrees, math.radians], ty.Real)
def angle(function: Callable[[float], float], c: Context, value: Value) -> Value:
    return c.apply(operator.mul, c.apply(float, value), function(1.0))


@rule(math.log, ty.Real, ty.Real)
def logarithm_to_base(c: Context, value: Value, base: Value) -> Value:
    return c.apply(operator.truediv, c.apply(math.log, value), c.apply(math.log, base))


@rule.for_each([math.gamma, math.lgamma, math.ulp], ty.Real)
@rule.for_each([math.remainder, math.ldexp, math.nextafter], ty.Real, ty.Real)
def by_python(function: object, c: Context, *operands: Value) -> Value:
    """For what CPython has its own code for. The result is still a float."""
    return c.invoke_as(ty.FLOAT, function, *operands)


@rule(math.fmod, ty.Real, ty.Real)
def remainder_toward_zero(c: Context, left: Value, right: Value) -> Value:
    result, (x, y) = math_operands(c, left, right)
    rest = c.math("fmod", x, y)
    is_valid = c.any_of(c.compare("ord", rest, rest), c.compare("uno", x, y))
    check_domain(c, lambda: is_valid, math.fmod, x, y)
    return Value(result, rest)


@rule(math.hypot, ty.Real, ...)
def hypot(c: Context, *sides: Value) -> Value:
    """CPython's result is the nearest float, unless the true one is next to a tie."""
    need(all(isinstance(side.type, ty.Real) for side in sides))
    result, lengths = math_operands(c, *sides)
    if not floats.is_strict(c) and len(lengths) == 2:
        return Value(result, c.math("hypot", *lengths))
    add, subtract, times = (partial(c.binary, opcode) for opcode in ("fadd", "fsub", "fmul"))

    def excess(x: ir.Atom, square: ir.Atom) -> ir.Atom:
        return c.math("fma", x, x, floats.negative(c, square))

    total: ir.Atom = ir.Literal("f64", 0.0)
    lost: ir.Atom = total  # by the roundings in `total`
    exact = [c.as_float(side).atom for side in sides]
    for x in exact:
        square = times(x, x)
        larger = c.compare("oge", total, square)
        high, low = c.select(larger, total, square), c.select(larger, square, total)
        total = add(high, low)
        lost = add(lost, add(add(subtract(high, total), low), excess(x, square)))
    root = c.math("sqrt", total)
    step = c.binary("fdiv", subtract(lost, excess(root, total)), add(root, root))
    below, above = (add(root, times(step, constant(by).atom)) for by in (0.999999, 1.000001))
    is_zero = c.all_of(*(c.compare("oeq", x, 0.0) for x in exact))
    is_clear = c.all_of(c.compare("oeq", below, above), c.compare("ogt", total, 1e-250))
    nearest = partial(Value, ty.FLOAT, c.select(is_zero, total, below))
    operands = (Value(ty.FLOAT, x) for x in exact)
    found = c.usually(c.any_of(is_clear, is_zero), nearest, ty.FLOAT, math.hypot, *operands)
    return c.coerce(found, result)


@rule(round, ty.Float, ty.Whole)
def round_to_digits(c: Context, value: Value, digits: Value) -> Value:
    """Python rounds the exact decimal, which scaling agrees with unless it is next to a tie."""
    count, x = digits.known, c.as_float(value)
    if not isinstance(count, int) or not 0 <= count <= _MOST_EXACT_DIGITS:
        return c.invoke_as(ty.FLOAT, round, x, digits)
    scale = ir.Literal("f64", float(10**count))
    scaled = c.binary("fmul", x.atom, scale)
    whole = c.math("rint", scaled)
    distance = c.math("fabs", c.binary("fsub", scaled, whole))
    is_small = c.compare("olt", c.math("fabs", scaled), 2.0**40)
    is_clear = c.all_of(c.compare("olt", distance, 0.499), is_small)
    rounded = Value(ty.FLOAT, c.binary("fdiv", whole, scale))
    return c.usually(is_clear, lambda: rounded, ty.FLOAT, round, x, digits)


@rule.for_each([math.gcd, math.lcm], ty.Whole, ty.Whole)
@rule.for_each([math.isqrt], ty.Whole)
def on_words(function: Callable[..., int], c: Context, *given: Value) -> Value:
    operands = [c.as_int(each) for each in given]
    need(all(each.bounds.lies_within(ty.I64) for each in operands))
    return c.apply(vars(numbers)[function.__name__], *operands)
