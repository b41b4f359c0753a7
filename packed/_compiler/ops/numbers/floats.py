"""Python's floats, alone and beside ints, and the `math` module."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from functools import partial

from packed._compiler import ir
from packed._compiler.infer import Context, Value, boolean, constant, integer, need, rule, ty
from packed._compiler.ops.numbers import integers
from packed._compiler.ops.numbers.integers import COMPARISONS, OPERATORS, UNSIGNED, with_in_place
from packed._compiler.runtime import failures
from packed._compiler.stdlib import numbers

Number = ty.Float | ty.Whole
EXACT = ty.Int(-(2**53), 2**53)  # the ints that a float holds
_MOST_EXACT_DIGITS = 22  # 10.0 ** 22 is the last power of ten that a float holds
_OPCODES = {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}
_ROUNDINGS: dict[object, str] = {math.floor: "floor", math.ceil: "ceil", round: "rint"}


def _alike(c: Context, *values: Value) -> tuple[ty.Float, list[ir.Atom]]:
    ranks = (each.type.rank for each in values if isinstance(each.type, ty.Float))
    wanted = ty.Float(max(ranks, default=0))
    return wanted, [c.as_float(value, wanted).atom for value in values]


def math_operands(c: Context, *values: Value) -> tuple[ty.Float, list[ir.Atom]]:
    """The `math` module gives Python's floats, whatever it is given."""
    if c.options.float32:
        return _alike(c, *values)
    return ty.FLOAT, [c.as_float(value).atom for value in values]


def compute(c: Context, opcode: str, left: ir.Atom, right: ir.Atom) -> ir.Atom:
    """An instruction on two floats, with the freedoms that `fastmath` gives."""
    return c.binary(opcode, left, right, c.options.fastmath or None)


def negative(c: Context, real: ir.Atom) -> ir.Atom:
    return c.emit("fneg", real.kind, real)


def is_finite(c: Context, *reals: ir.Atom) -> ir.Atom:
    return c.all_of(*(c.compare("olt", c.math("fabs", each), math.inf) for each in reals))


def is_not_infinite(c: Context, *reals: ir.Atom) -> ir.Atom:
    return c.all_of(*(c.compare("une", c.math("fabs", each), math.inf) for each in reals))


def has_not_overflowed(c: Context, result: ir.Atom, *operands: ir.Atom) -> ir.Atom:
    return c.any_of(is_finite(c, result), c.negated(is_finite(c, *operands)))


def is_strict(c: Context) -> bool:
    """Whether floats give Python's answer to the last bit, and raise where it does."""
    options = c.options
    return options.exact and not (options.fastmath or options.float32 or options.divides_as_numpy)


def check_domain(c: Context, holds: Callable[[], ir.Atom], called: object, *reals: ir.Atom) -> None:
    """Where Python would raise."""
    if is_strict(c):
        passed = (each if each.kind == "f64" else c.emit("fpext", "f64", each) for each in reals)
        c.check(holds(), failures.replay, ir.address_of(called), *passed)


def _check_divisor(c: Context, function: object, divisor: ir.Atom) -> None:
    if not c.options.divides_as_numpy and not (isinstance(divisor, ir.Literal) and divisor.value):
        c.check(c.compare("une", divisor, 0.0), function, constant(0.0), constant(0.0))


@rule.for_each(with_in_place(*_OPCODES), ty.Float, Number, either_order=True)
def arithmetic(function: object, c: Context, left: Value, right: Value) -> Value:
    result, (first, second) = _alike(c, left, right)
    opcode = _OPCODES[OPERATORS[function]]
    if opcode == "fdiv":
        _check_divisor(c, operator.truediv, second)
    return Value(result, compute(c, opcode, first, second))


@rule.for_each(with_in_place(*_OPCODES), ty.Union, ty.Float)
def on_int_or_float(function: object, c: Context, left: Value, right: Value) -> Value:
    """For a total that starts as the int 0. Without a branch on its type, it can be vectorised."""
    members = {type(member.type): member for member in left.parts}
    need(members.keys() == {ty.Int, ty.Float})
    whole, real = members[ty.Int], members[ty.Float]
    need(whole.atom.kind == "i64" and real.atom.kind == right.atom.kind)
    # The member that is not in use is zero.
    is_real = c.compare("eq", whole.atom, 0)
    number = c.select(is_real, real.atom, c.as_float(whole, real.type_as(ty.Float)).atom)
    return arithmetic(function, c, Value(real.type, number), right)


@rule(with_in_place("truediv"), ty.Whole, ty.Whole)
def divide_ints(c: Context, left: Value, right: Value) -> Value:
    left, right = c.as_int(left), c.as_int(right)

    def natively() -> Value:
        _, (first, second) = _alike(c, left, right)
        integers.check_divisor(c, right, operator.truediv, left, right)
        return Value(ty.FLOAT, compute(c, "fdiv", first, second))

    # Python rounds the quotient of larger ints only once.
    is_exact = c.all_of(c.fits(left, EXACT), c.fits(right, EXACT))
    is_plain = ir.TRUE if c.options.fastmath else is_exact
    return c.usually(is_plain, natively, ty.FLOAT, operator.truediv, left, right)


@rule.for_each([*with_in_place("floordiv", "mod"), divmod], ty.Float, Number, either_order=True)
def divide(function: object, c: Context, left: Value, right: Value) -> Value:
    """By the steps that CPython and NumPy take, in the operands' own width."""
    result, (x, y) = _alike(c, left, right)
    _check_divisor(c, function, y)
    rest, zero, one = c.math("fmod", x, y), ir.Literal(x.kind, 0.0), ir.Literal(x.kind, 1.0)
    is_inexact, signed_zero = c.compare("une", rest, zero), c.math("copysign", zero, y)
    differs = c.binary("xor", c.compare("olt", y, zero), c.compare("olt", rest, zero))
    part = c.select(is_inexact, c.select(differs, c.binary("fadd", rest, y), rest), signed_zero)
    if OPERATORS.get(function) == "mod":
        return Value(result, part)
    near = c.binary("fdiv", c.binary("fsub", x, rest), y)
    near = c.binary("fsub", near, c.select(c.all_of(is_inexact, differs), one, zero))
    whole = c.math("floor", near)
    is_short = c.compare("ogt", c.binary("fsub", near, whole), 0.5)
    whole = c.binary("fadd", whole, c.select(is_short, one, zero))
    # It has the sign of the true quotient even if it is zero, and is that if the divisor is zero.
    whole = c.math("copysign", whole, c.binary("fmul", x, c.math("copysign", one, y)))
    if c.options.divides_as_numpy:
        whole = c.select(c.compare("oeq", y, zero), c.binary("fdiv", x, y), whole)
    both = Value(result, whole), Value(result, part)
    return ty.Tuple.of(both) if function is divmod else both[0]


@rule.for_each([*with_in_place("pow"), pow], ty.Float, Number, either_order=True)
def power(function: object, c: Context, left: Value, right: Value) -> Value:
    result, (base, exponent) = _alike(c, left, right)
    if not (isinstance(exponent, ir.Literal) and exponent.value == 2) and right.known != 2:
        found = c.math("pow", base, exponent, flags=c.options.fastmath)
        is_valid = partial(has_not_overflowed, c, found, base, exponent)
        check_domain(c, is_valid, function, base, exponent)
        return Value(result, found)
    product = compute(c, "fmul", base, base)
    if not is_strict(c) or base.kind == "f32":
        return Value(result, product)
    fits = c.compare("olt", product, math.inf)  # they overflow together, from a base of 2**512
    check_domain(c, lambda: c.any_of(fits, c.negated(is_finite(c, base))), function, base, exponent)
    return Value(result, c.emit("square", "f64", base))


@rule(math.pow, ty.Real, ty.Real)
def power_of_floats(c: Context, base: Value, exponent: Value) -> Value:
    return power(math.pow, c, c.apply(float, base), c.apply(float, exponent))


@rule([*with_in_place("pow"), pow], ty.Whole, ty.Whole)
def power_of_ints(c: Context, left: Value, right: Value) -> Value:
    left, right = c.as_int(left), c.as_int(right)
    base, exponent = left.known, right.known
    if isinstance(base, int) and isinstance(exponent, int) and exponent >= 0:
        need(exponent * base.bit_length() <= 128 and ty.WIDE.low <= base**exponent <= ty.WIDE.high)
        return integer(base**exponent)
    if isinstance(exponent, int) and 1 <= exponent < 64:
        result = left
        for bit in f"{exponent:b}"[1:]:
            result = c.apply(operator.mul, result, result)
            result = c.apply(operator.mul, result, left) if bit == "1" else result
        return result
    by_squaring = partial(c.apply, numbers.power, left, right)
    as_floats = partial(power, operator.pow, c, left, right)
    return c.either(c.fits(right, UNSIGNED), by_squaring, as_floats, likely=True)


@rule(pow, ty.Whole, ty.Whole, ty.Whole)
def modular_power(c: Context, base: Value, exponent: Value, modulus: Value) -> Value:
    base, exponent, modulus = (c.as_int(each) for each in (base, exponent, modulus))
    is_usual = c.all_of(c.fits(exponent, UNSIGNED), c.fits(modulus, ty.Int(1, ty.WIDE.high)))
    natively = partial(c.apply, numbers.modular_power, base, exponent, modulus)
    return c.usually(is_usual, natively, modulus.type.reboxed(), pow, base, exponent, modulus)


@rule.for_each(COMPARISONS, ty.Float, Number, either_order=True)
def compare(function: object, c: Context, left: Value, right: Value) -> Value:
    predicate = "une" if function is operator.ne else f"o{COMPARISONS[function]}"
    left, right = c.as_int(left), c.as_int(right)  # which leaves a float as it is
    whole = next((each for each in (left, right) if isinstance(each.type, ty.Int)), None)
    if whole is None or whole.bounds.lies_within(EXACT) or c.options.fastmath:
        return boolean(c.compare(predicate, *_alike(c, left, right)[1]))
    first, second = c.as_float(left).atom, c.as_float(right).atom

    def rounded() -> Value:
        return boolean(c.compare(predicate, first, second))

    given = second if whole is left else first
    if isinstance(given, ir.Literal) and abs(given.value) < EXACT.high:
        return rounded()
    # Rounding the int keeps its order, so only a tie leaves doubt.
    is_clear = c.any_of(c.compare("une", first, second), c.fits(whole, EXACT))
    return c.usually(is_clear, rounded, ty.BOOL, function, left, right)


rule(float, ty.Real)(lambda c, x: c.as_float(c.as_plain_float(x), math_operands(c, x)[0]))
rule(operator.pos, ty.Float)(lambda c, value: c.as_plain_float(value))
rule(operator.neg, ty.Float)(lambda c, x: Value(x.type, negative(c, x.atom)))
rule(operator.truth, ty.Float)(lambda c, value: boolean(c.compare("une", value.atom, 0.0)))
rule(abs, ty.Float)(lambda c, value: Value(value.type, c.math("fabs", value.atom)))


@rule.for_each([min, max], ty.Float, ty.Float)
def extreme(function: object, c: Context, left: Value, right: Value) -> Value:
    result, (first, second) = _alike(c, left, right)
    is_better = c.compare("olt" if function is min else "ogt", second, first)
    return Value(result, c.select(is_better, second, first))


@rule.for_each([int, math.trunc, *_ROUNDINGS], ty.Float | ty.Single)
def to_int(function: object, c: Context, value: Value) -> Value:
    real, name = c.as_float(value).atom, _ROUNDINGS.get(function)
    whole = c.math(name, real) if name else real
    if c.options.checked:
        is_small = c.compare("olt", c.math("fabs", whole), 2.0**63)
        fits = c.any_of(is_small, c.compare("oeq", whole, -(2.0**63)))
        c.check(fits, failures.replay, ir.address_of(function), real)
    return Value(ty.I64, c.emit("fptosi", "i64", whole))


# For each function of libm: given the result y, whether Python accepts the operand x.
_DOMAINS: dict[str, Callable[..., ir.Atom] | None] = {
    **dict.fromkeys(("fabs", "atan", "tanh", "asinh", "erf", "erfc", "cbrt")),
    **dict.fromkeys(("exp", "exp2", "expm1", "sinh", "cosh"), has_not_overflowed),
    **dict.fromkeys(("sin", "cos", "tan"), lambda c, y, x: is_not_infinite(c, x)),
    **dict.fromkeys(("log", "log2", "log10"), lambda c, y, x: c.compare("ugt", x, 0.0)),
    **dict.fromkeys(("asin", "acos"), lambda c, y, x: c.compare("ule", c.math("fabs", x), 1.0)),
    "sqrt": lambda c, y, x: c.compare("uge", x, 0.0),
    "log1p": lambda c, y, x: c.compare("ugt", x, -1.0),
    "acosh": lambda c, y, x: c.compare("uge", x, 1.0),
    "atanh": lambda c, y, x: c.compare("ult", c.math("fabs", x), 1.0),
    "fmod": lambda c, y, x, by: c.any_of(c.compare("ord", y, y), c.compare("uno", x, by)),
}


@rule.for_each([vars(math)[name] for name in _DOMAINS if name != "fmod"], ty.Real)
@rule.for_each([math.atan2, math.copysign, math.fmod], ty.Real, ty.Real)
def by_libm(function: Callable[..., float], c: Context, *given: Value) -> Value:
    result, operands = math_operands(c, *given)
    found = c.math(function.__name__, *operands, flags=None if given[1:] else c.options.fastmath)
    if domain := _DOMAINS.get(function.__name__):
        check_domain(c, lambda: domain(c, found, *operands), function, *operands)
    return Value(result, found)


rule(math.isfinite, ty.Real)(lambda c, x: boolean(is_finite(c, c.as_float(x).atom)))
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


@rule(math.hypot, ty.Real, ...)
def hypot(c: Context, *sides: Value) -> Value:
    """CPython's result is the nearest float, unless the true one is next to a tie."""
    need(all(isinstance(side.type, ty.Real) for side in sides))
    result, lengths = math_operands(c, *sides)
    if not is_strict(c) and len(lengths) == 2:
        return Value(result, c.math("hypot", *lengths))
    add, subtract, times = (partial(c.binary, opcode) for opcode in ("fadd", "fsub", "fmul"))

    def excess(x: ir.Atom, square: ir.Atom) -> ir.Atom:
        return c.math("fma", x, x, negative(c, square))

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


@rule(math.dist, ty.Tuple, ty.Tuple)
def distance(c: Context, start: Value, end: Value) -> Value:
    given = [*start.parts, *end.parts]
    need(len(start.parts) == len(end.parts) and all(isinstance(x.type, ty.Real) for x in given))
    pairs = (math_operands(c, *pair) for pair in zip(start.parts, end.parts, strict=True))
    return hypot(c, *(Value(width, compute(c, "fsub", *ends)) for width, ends in pairs))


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
