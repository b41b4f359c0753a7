"""Python's floats, alone and beside ints."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from packed._compiler.infer.builder import TRUE, address_of
from packed._compiler.infer.context import Context, known
from packed._compiler.infer.table import rule
from packed._compiler.infer.values.lattice import Type, Union, Value
from packed._compiler.infer.values.scalars import (
    BOOL,
    F32_FIELD,
    FLOAT,
    I64,
    WIDE,
    Float,
    Int,
    Tuple,
    boolean,
    integer,
)
from packed._compiler.ir.nodes import Atom, Effect, Kind, Literal, Routine
from packed._compiler.ops.numbers.integers import (
    COMPARISONS,
    Whole,
    as_int,
    bounds,
    with_in_place,
    within,
)
from packed._compiler.runtime import failures
from packed._compiler.stdlib import numbers


@dataclass(frozen=True)
class Single(Type):
    """A float of 32 bits that is not Python's. Whatever asks for a float widens it."""

    @property
    def kinds(self) -> tuple[Kind, ...]:
        return ("f32",)


Real = Float | Single | Whole
EXACT = Int(-(2**53), 2**53)  # the ints that a float holds
_FLOOR_DIVIDE = Routine("floor_divide", "f64", ("f64", "f64"), Effect.NONE)


def as_float(c: Context, value: Value, wanted: Float = FLOAT) -> Value:
    if isinstance(value.type, Float):
        return c.coerce(value, wanted)
    if isinstance(value.type, Single):
        return c.coerce(Value(F32_FIELD, value.atom), wanted)
    value = as_int(c, value)
    if isinstance(number := known(value), int):
        return c.coerce(Value(FLOAT, Literal("f64", float(number))), wanted)
    is_small = bounds(value).lies_within(Int(-(2**31), 2**31 - 1))
    if not bounds(value).lies_within(WIDE):
        return c.coerce(c.expect(c.invoke(float, value), FLOAT, failures.overflow), wanted)
    bits = c.resized(value.atom, "i32" if is_small else "i64")
    real: Atom = c.emit("sitofp", "f64", bits)
    if not bounds(value).lies_within(I64):
        real = c.select(c.compare("slt", value.atom, 0), real, c.emit("uitofp", "f64", bits))
    return c.coerce(Value(FLOAT, real), wanted)


def _alike(c: Context, *values: Value) -> tuple[Float, list[Atom]]:
    wanted = Float(
        max((each.type.rank for each in values if isinstance(each.type, Float)), default=0)
    )
    return wanted, [as_float(c, value, wanted).atom for value in values]


def math_operands(c: Context, *values: Value) -> tuple[Float, list[Atom]]:
    """The `math` module gives Python's floats, whatever it is given."""
    if c.options.float32:
        return _alike(c, *values)
    return FLOAT, [as_float(c, value).atom for value in values]


def _flags(c: Context) -> frozenset[str] | None:
    return c.options.fastmath or None


def is_finite(c: Context, real: Atom) -> Atom:
    return c.compare("olt", c.math("fabs", real), math.inf)


def is_strict(c: Context) -> bool:
    """Whether floats give Python's answer to the last bit, and raise where it does."""
    options = c.options
    return options.exact and not (options.fastmath or options.float32 or options.divides_as_numpy)


def check_domain(
    c: Context, is_valid: Callable[[], Atom], function: object, *operands: Atom
) -> None:
    """Where Python would raise."""
    if is_strict(c):
        passed = (each if each.kind == "f64" else c.emit("fpext", "f64", each) for each in operands)
        c.check(is_valid(), failures.replay, address_of(function), *passed)


def _check_divisor(c: Context, function: object, divisor: Atom) -> None:
    if not c.options.divides_as_numpy and not (isinstance(divisor, Literal) and divisor.value):
        zeros = Literal("f64", 0.0), Literal("f64", 0.0)
        c.check(c.compare("une", divisor, 0.0), function, *zeros)


def _mixed(functions: list[object], form: Callable[..., Value | None]) -> None:
    """Adds a rule for two numbers, of which at least one is a float."""
    for function in functions:
        rule(function, Float, Float | Whole)(form)
        rule(function, Whole, Float)(form)


def _arithmetic(opcode: str, c: Context, left: Value, right: Value) -> Value:
    result, (first, second) = _alike(c, left, right)
    if opcode == "fdiv":
        _check_divisor(c, operator.truediv, second)
    return Value(result, c.binary(opcode, first, second, _flags(c)))


def _on_int_or_float(opcode: str, c: Context, left: Value, right: Value) -> Value | None:
    """For a total that starts as the int 0. Without a branch on its type, it can be vectorised."""
    members = {type(member.type): member for member in left.parts}
    if members.keys() != {Int, Float} or members[Int].atom.kind != "i64":
        return None
    whole, real = members[Int], members[Float]
    if real.atom.kind != right.atom.kind:
        return None
    # The member that is not in use is zero.
    is_real = c.compare("eq", whole.atom, 0)
    number = c.select(is_real, real.atom, as_float(c, whole, _alike(c, real)[0]).atom)
    return _arithmetic(opcode, c, Value(real.type, number), right)


for _name, _opcode in (("add", "fadd"), ("sub", "fsub"), ("mul", "fmul"), ("truediv", "fdiv")):
    _mixed(with_in_place(_name), partial(_arithmetic, _opcode))
    for _function in with_in_place(_name):
        rule(_function, Union, Float)(partial(_on_int_or_float, _opcode))


@rule(operator.truediv, Whole, Whole)
@rule(operator.itruediv, Whole, Whole)
def divide_ints(c: Context, left: Value, right: Value) -> Value:
    left, right = as_int(c, left), as_int(c, right)

    def natively() -> Value:
        _, (first, second) = _alike(c, left, right)
        if not c.options.divides_as_numpy and bounds(right).low <= 0 <= bounds(right).high:
            failure = operator.truediv, c.passed(left), c.passed(right)
            c.check(c.compare("ne", right.atom, 0), *failure)
        return Value(FLOAT, c.binary("fdiv", first, second, _flags(c)))

    def rounded_once() -> Value:
        return c.expect(c.invoke(operator.truediv, left, right), FLOAT, failures.overflow)

    is_exact = c.all_of(within(c, left, EXACT), within(c, right, EXACT))
    return c.either(TRUE if c.options.fastmath else is_exact, natively, rounded_once, likely=True)


def _remainder(c: Context, left: Value, right: Value) -> Value:
    result, (first, second) = _alike(c, left, right)
    _check_divisor(c, operator.mod, second)
    rest, zero = c.math("fmod", first, second), Literal(first.kind, 0.0)
    differs = c.binary("xor", c.compare("olt", second, zero), c.compare("olt", rest, zero))
    rest_or_next = c.select(differs, c.binary("fadd", rest, second), rest)
    signed_zero = c.math("copysign", zero, second)
    return Value(result, c.select(c.compare("une", rest, zero), rest_or_next, signed_zero))


def _floor_divide(c: Context, left: Value, right: Value) -> Value:
    first, second = as_float(c, left).atom, as_float(c, right).atom
    _check_divisor(c, operator.floordiv, second)
    quotient = Value(FLOAT, c.routine(_FLOOR_DIVIDE, first, second))
    return c.coerce(quotient, _alike(c, left, right)[0])


def _divmod(c: Context, left: Value, right: Value) -> Value:
    _check_divisor(c, divmod, as_float(c, right).atom)
    return Tuple.of([_floor_divide(c, left, right), _remainder(c, left, right)])


_mixed(with_in_place("mod"), _remainder)
_mixed(with_in_place("floordiv"), _floor_divide)
_mixed([divmod], _divmod)


def _power(function: object, c: Context, left: Value, right: Value) -> Value:
    result, (base, exponent) = _alike(c, left, right)

    def by_library() -> Value:
        power = c.math("pow", base, exponent, flags=_flags(c))

        def is_valid() -> Atom:
            is_special = c.negated(c.all_of(is_finite(c, base), is_finite(c, exponent)))
            return c.any_of(is_finite(c, power), is_special)

        check_domain(c, is_valid, function, base, exponent)
        return Value(result, power)

    if not (isinstance(exponent, Literal) and exponent.value == 2) and known(right) != 2:
        return by_library()
    product = c.binary("fmul", base, base, _flags(c))
    if not is_strict(c) or base.kind == "f32":
        return Value(result, product)
    fits = c.compare("olt", product, math.inf)  # they overflow together, from a base of 2**512
    check_domain(c, lambda: c.any_of(fits, c.negated(is_finite(c, base))), function, base, exponent)
    return Value(result, c.emit("square", "f64", base))


_mixed([*with_in_place("pow"), pow], partial(_power, operator.pow))
rule(math.pow, Real, Real)(
    lambda c, x, y: _power(math.pow, c, c.apply(float, x), c.apply(float, y))
)


@rule(operator.pow, Whole, Whole)
@rule(operator.ipow, Whole, Whole)
@rule(pow, Whole, Whole)
def power_of_ints(c: Context, left: Value, right: Value) -> Value | None:
    left, right = as_int(c, left), as_int(c, right)
    base, exponent = known(left), known(right)
    if isinstance(base, int) and isinstance(exponent, int) and exponent >= 0:
        is_small = exponent * base.bit_length() <= 128 and WIDE.low <= base**exponent <= WIDE.high
        return integer(base**exponent) if is_small else None
    if isinstance(exponent, int) and 1 <= exponent < 64:
        result = left
        for bit in f"{exponent:b}"[1:]:
            result = c.apply(operator.mul, result, result)
            result = c.apply(operator.mul, result, left) if bit == "1" else result
        return result
    return c.either(
        within(c, right, Int(0, WIDE.high)),
        lambda: c.apply(numbers.power, left, right),
        lambda: _power(operator.pow, c, left, right),
        likely=True,
    )


@rule(pow, Whole, Whole, Whole)
def modular_power(c: Context, base: Value, exponent: Value, modulus: Value) -> Value:
    operands = [as_int(c, each) for each in (base, exponent, modulus)]
    is_usual = c.all_of(
        within(c, operands[1], Int(0, WIDE.high)), within(c, operands[2], Int(1, WIDE.high))
    )
    return c.either(
        is_usual,
        lambda: c.apply(numbers.modular_power, *operands),
        lambda: c.expect(c.invoke(pow, *operands), operands[2].type.reboxed(), failures.overflow),
        likely=True,
    )


def _compare(name: str, c: Context, left: Value, right: Value) -> Value | None:
    predicate = "une" if name == "ne" else f"o{name}"
    left, right = (
        each if isinstance(each.type, Float) else as_int(c, each) for each in (left, right)
    )
    whole = next((each for each in (left, right) if isinstance(each.type, Int)), None)
    if whole is None or bounds(whole).lies_within(EXACT) or c.options.fastmath:
        return boolean(c.compare(predicate, *_alike(c, left, right)[1]))
    first, second = as_float(c, left).atom, as_float(c, right).atom
    if isinstance(first, Literal) or isinstance(second, Literal):
        given = second if whole is left else first
        if isinstance(given, Literal) and abs(given.value) < EXACT.high:
            return boolean(c.compare(predicate, first, second))
    # Rounding the int keeps its order, so only a tie leaves doubt.
    is_clear = c.any_of(c.compare("une", first, second), within(c, whole, EXACT))
    return c.either(
        is_clear,
        lambda: boolean(c.compare(predicate, first, second)),
        lambda: c.expect(c.invoke(vars(operator)[name], left, right), BOOL, failures.overflow),
        likely=True,
    )


for _function, _name in COMPARISONS.items():
    _mixed([_function], partial(_compare, _name))

rule(float, Real)(lambda c, x: as_float(c, x, math_operands(c, x)[0]))
rule(operator.pos, Float)(lambda c, value: value)
rule(operator.neg, Float)(lambda c, x: Value(x.type, c.emit("fneg", x.atom.kind, x.atom)))
rule(operator.truth, Float)(lambda c, value: boolean(c.compare("une", value.atom, 0.0)))
rule(abs, Float)(lambda c, value: Value(value.type, c.math("fabs", value.atom)))


def _extreme(predicate: str, c: Context, left: Value, right: Value) -> Value:
    result, (first, second) = _alike(c, left, right)
    return Value(result, c.select(c.compare(predicate, second, first), second, first))


rule(min, Float, Float)(partial(_extreme, "olt"))
rule(max, Float, Float)(partial(_extreme, "ogt"))


def _rounded(function: object, name: str | None, c: Context, value: Value) -> Value:
    real = as_float(c, value).atom
    whole = c.math(name, real) if name else real
    if c.options.checked:
        fits = c.all_of(c.compare("oge", whole, -(2.0**63)), c.compare("olt", whole, 2.0**63))
        c.check(fits, failures.replay, address_of(function), real)
    return Value(I64, c.emit("fptosi", "i64", whole))


_ROUNDINGS = {
    int: None,
    math.trunc: None,
    math.floor: "floor",
    math.ceil: "ceil",
    round: "rint",
}
for _rounding, _how in _ROUNDINGS.items():
    rule(_rounding, Float | Single)(partial(_rounded, _rounding, _how))
    rule(_rounding, Whole)(as_int)
