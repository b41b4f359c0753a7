"""The `math` module, and `round` to some digits."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from functools import partial

from packed._compiler.infer.builder import TRUE
from packed._compiler.infer.context import Context, known
from packed._compiler.infer.table import rule
from packed._compiler.infer.values.lattice import Value
from packed._compiler.infer.values.scalars import FLOAT, I64, Float, boolean
from packed._compiler.ir.nodes import Atom, Literal
from packed._compiler.ops.numbers.floats import (
    Real,
    as_float,
    check_domain,
    is_finite,
    is_strict,
    math_operands,
)
from packed._compiler.ops.numbers.integers import Whole, as_int, bounds
from packed._compiler.runtime import failures
from packed._compiler.stdlib import numbers

_MOST_EXACT_DIGITS = 22  # 10.0 ** 22 is the last power of ten that a float holds

# For each function of libm: whether Python accepts the operand x, given the result y.
Domain = Callable[[Context, Atom, Atom], Atom]


def _no_overflow(c: Context, x: Atom, y: Atom) -> Atom:
    return c.any_of(is_finite(c, y), c.negated(is_finite(c, x)))


def _not_infinite(c: Context, x: Atom, y: Atom) -> Atom:
    return c.compare("une", c.math("fabs", x), math.inf)


_DOMAINS: dict[str, Domain | None] = {
    **dict.fromkeys(("fabs", "atan", "tanh", "asinh", "erf", "erfc", "cbrt")),
    **dict.fromkeys(("exp", "exp2", "expm1", "sinh", "cosh"), _no_overflow),
    **dict.fromkeys(("sin", "cos", "tan"), _not_infinite),
    **dict.fromkeys(("log", "log2", "log10"), lambda c, x, y: c.compare("ugt", x, 0.0)),
    **dict.fromkeys(("asin", "acos"), lambda c, x, y: c.compare("ule", c.math("fabs", x), 1.0)),
    "sqrt": lambda c, x, y: c.compare("uge", x, 0.0),
    "log1p": lambda c, x, y: c.compare("ugt", x, -1.0),
    "acosh": lambda c, x, y: c.compare("uge", x, 1.0),
    "atanh": lambda c, x, y: c.compare("ult", c.math("fabs", x), 1.0),
}


def _function_of_one(name: str, c: Context, value: Value) -> Value:
    result, (x,) = math_operands(c, value)
    y, domain = c.math(name, x, flags=c.options.fastmath), _DOMAINS[name]
    if domain is not None:
        check_domain(c, lambda: domain(c, x, y), vars(math)[name], x)
    return Value(result, y)


for _name in _DOMAINS:
    rule(vars(math)[_name], Real)(partial(_function_of_one, _name))


def _function_of_two(name: str, c: Context, left: Value, right: Value) -> Value:
    result, operands = math_operands(c, left, right)
    return Value(result, c.math(name, *operands))


rule(math.atan2, Real, Real)(partial(_function_of_two, "atan2"))
rule(math.copysign, Real, Real)(partial(_function_of_two, "copysign"))
rule(math.isfinite, Real)(lambda c, x: boolean(is_finite(c, as_float(c, x).atom)))
rule(math.isnan, Real)(lambda c, x: boolean(c.compare("uno", as_float(c, x).atom, 0.0)))
rule(math.isinf, Real)(lambda c, x: boolean(c.negated(_not_infinite(c, as_float(c, x).atom, TRUE))))


def _scaled(factor: float, c: Context, value: Value) -> Value:
    return c.apply(operator.mul, c.apply(float, value), Value(FLOAT, Literal("f64", factor)))


rule(math.degrees, Real)(partial(_scaled, 180 / math.pi))
rule(math.radians, Real)(partial(_scaled, math.pi / 180))


@rule(math.log, Real, Real)
def logarithm_to_base(c: Context, value: Value, base: Value) -> Value:
    return c.apply(
        operator.truediv, _function_of_one("log", c, value), _function_of_one("log", c, base)
    )


def _by_python(function: object, c: Context, *operands: Value) -> Value:
    """For what CPython has its own code for. The result is still a float."""
    return c.expect(c.invoke(function, *operands), FLOAT, failures.overflow)


for _name in ("gamma", "lgamma", "ulp"):
    rule(vars(math)[_name], Real)(partial(_by_python, vars(math)[_name]))
for _name in ("remainder", "ldexp", "nextafter"):
    rule(vars(math)[_name], Real, Real)(partial(_by_python, vars(math)[_name]))


@rule(math.fmod, Real, Real)
def remainder_toward_zero(c: Context, left: Value, right: Value) -> Value:
    result, (x, y) = math_operands(c, left, right)
    rest = c.math("fmod", x, y)
    check_domain(
        c, lambda: c.any_of(c.compare("ord", rest, rest), c.compare("uno", x, y)), math.fmod, x, y
    )
    return Value(result, rest)


@rule(math.hypot, Real, ...)
def hypot(c: Context, *sides: Value) -> Value | None:
    """CPython's result is the nearest float, unless the true one is next to a tie."""
    if not all(isinstance(side.type, Real) for side in sides):
        return None
    result, lengths = math_operands(c, *sides)
    if not is_strict(c) and len(lengths) == 2:
        return Value(result, c.math("hypot", *lengths))
    add, subtract, times = (partial(c.binary, opcode) for opcode in ("fadd", "fsub", "fmul"))

    def excess(x: Atom, square: Atom) -> Atom:
        return c.math("fma", x, x, c.emit("fneg", "f64", square))

    total: Atom = Literal("f64", 0.0)
    lost: Atom = total  # by the roundings in `total`
    exact = [as_float(c, side).atom for side in sides]
    for x in exact:
        square = times(x, x)
        larger = c.compare("oge", total, square)
        high, low = c.select(larger, total, square), c.select(larger, square, total)
        total = add(high, low)
        lost = add(lost, add(add(subtract(high, total), low), excess(x, square)))
    root = c.math("sqrt", total)
    step = c.binary("fdiv", subtract(lost, excess(root, total)), add(root, root))
    below, above = (add(root, times(step, Literal("f64", scale))) for scale in (0.999999, 1.000001))
    is_zero = c.all_of(*(c.compare("oeq", x, 0.0) for x in exact))
    is_clear = c.all_of(c.compare("oeq", below, above), c.compare("ogt", total, 1e-250))
    found = c.either(
        c.any_of(is_clear, is_zero),
        lambda: Value(FLOAT, c.select(is_zero, total, below)),
        lambda: _by_python(math.hypot, c, *(Value(FLOAT, x) for x in exact)),
        likely=True,
    )
    return c.coerce(found, result)


@rule(round, Float, Whole)
def round_to_digits(c: Context, value: Value, digits: Value) -> Value:
    """Python rounds the exact decimal, which scaling agrees with unless it is next to a tie."""
    count, x = known(digits), as_float(c, value)
    if not isinstance(count, int) or not 0 <= count <= _MOST_EXACT_DIGITS:
        return _by_python(round, c, x, digits)
    scale = Literal("f64", float(10**count))
    scaled = c.binary("fmul", x.atom, scale)
    whole = c.math("rint", scaled)
    distance = c.math("fabs", c.binary("fsub", scaled, whole))
    return c.either(
        c.all_of(
            c.compare("olt", distance, 0.499), c.compare("olt", c.math("fabs", scaled), 2.0**40)
        ),
        lambda: Value(FLOAT, c.binary("fdiv", whole, scale)),
        lambda: _by_python(round, c, x, digits),
        likely=True,
    )


def _on_words(plain: object, c: Context, *given: Value) -> Value | None:
    operands = [as_int(c, each) for each in given]
    are_words = all(bounds(each).lies_within(I64) for each in operands)
    return c.apply(plain, *operands) if are_words else None


rule(math.gcd, Whole, Whole)(partial(_on_words, numbers.greatest_common_divisor))
rule(math.lcm, Whole, Whole)(partial(_on_words, numbers.least_common_multiple))
rule(math.isqrt, Whole)(partial(_on_words, numbers.integer_root))
