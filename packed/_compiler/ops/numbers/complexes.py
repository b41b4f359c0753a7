"""Python's complex numbers, as two floats. CPython does what is not plain arithmetic."""

from __future__ import annotations

import operator
import sys
from collections.abc import Callable
from functools import partial

from packed._compiler import ir
from packed._compiler.infer import Context, Value, boolean, constant, need, rule, ty
from packed._compiler.ops.numbers import floats
from packed._compiler.ops.numbers.floats import compute, is_strict, negative
from packed._compiler.ops.numbers.integers import OPERATORS, with_in_place
from packed._compiler.stdlib import numbers

Pair = tuple[ir.Atom, ir.Atom]
_ZERO, _LARGEST = constant(0.0), sys.float_info.max
# From 3.14 on, a real operand is not first given an imaginary part of zero, and a product
# or a quotient that comes out as two NaNs may be an infinity after all.
_KEEPS_REALS = _RECOVERS_INFINITIES = sys.version_info >= (3, 14)


class Complex(ty.Type):
    kinds, cls = ("f64", "f64"), complex

    def reboxed(self) -> ty.Type:
        return self

    def box(self, c: Context, value: Value) -> ir.Atom:
        return c.invoke(complex, *(Value(ty.FLOAT, part) for part in c.afresh(value).atoms))

    def unbox(self, c: Context, reference: ir.Atom, otherwise: ir.Block) -> Value:
        c.leave_unless(c.has_class(reference, complex), otherwise)
        parts = [c.load("f64", reference, object.__basicsize__ + at, ir.FIXED) for at in (0, 8)]
        return c.standing_for(reference, Value(self, *parts))


COMPLEX = Complex()
Number = Complex | floats.Number
ty.class_classifier(lambda cls: COMPLEX if cls is complex else None)


@ty.folder
def literal(value: object) -> Value | None:
    if type(value) is not complex or value != value:  # a NaN must keep its object
        return None
    return Value(COMPLEX, ir.Literal("f64", value.real), ir.Literal("f64", value.imag))


def _pair(c: Context, value: Value) -> Pair:
    if value.type == COMPLEX:
        return value.atoms[0], value.atoms[1]
    return c.as_float(value).atom, _ZERO.atom


def _recovered(c: Context, plain: Value, afresh: Callable[[], Value]) -> Value:
    """A product or a quotient, which is found again if it may be an infinity after all."""
    if not (_RECOVERS_INFINITIES and is_strict(c)):
        return plain
    are_nans = c.all_of(*(c.compare("uno", part, part) for part in plain.atoms))
    return c.either(are_nans, afresh, lambda: plain, likely=False)


@rule.for_each(with_in_place("add", "sub"), Complex, Number, either_order=True)
def total(function: object, c: Context, left: Value, right: Value) -> Value:
    (a, b), (x, y), opcode = _pair(c, left), _pair(c, right), f"f{OPERATORS[function]}"
    if _KEEPS_REALS and left.type != COMPLEX:
        imaginary = y if opcode == "fadd" else negative(c, y)
    else:
        imaginary = b if _KEEPS_REALS and right.type != COMPLEX else compute(c, opcode, b, y)
    return c.afresh(Value(COMPLEX, compute(c, opcode, a, x), imaginary))


@rule.for_each(with_in_place("mul"), Complex, Number, either_order=True)
def product(function: object, c: Context, left: Value, right: Value) -> Value:
    (a, b), (x, y), times = _pair(c, left), _pair(c, right), partial(compute, c, "fmul")
    if _KEEPS_REALS and left.type != right.type:
        number, scale = (left, x) if left.type == COMPLEX else (right, a)
        return Value(COMPLEX, *(times(part, scale) for part in number.atoms))
    real = compute(c, "fsub", times(a, x), times(b, y))
    plain = Value(COMPLEX, real, compute(c, "fadd", times(a, y), times(b, x)))
    parts = (Value(ty.FLOAT, part) for part in (a, b, x, y))
    return _recovered(c, plain, partial(c.apply, numbers.infinite_product, *parts))


@rule.for_each(with_in_place("truediv"), Complex, Number, either_order=True)
def quotient(function: object, c: Context, left: Value, right: Value) -> Value:
    """Smith's method, which divides through by the larger part of the divisor."""
    (a, b), (x, y), do = _pair(c, left), _pair(c, right), partial(compute, c)
    by_python = partial(c.invoke_as, COMPLEX, operator.truediv, left, right)
    if not c.options.divides_as_numpy:
        c.check(c.apply(operator.truth, right).atom, partial(operator.truediv, 1j, 0))
    if _KEEPS_REALS and left.type != COMPLEX:
        return by_python()
    if _KEEPS_REALS and right.type != COMPLEX:
        return Value(COMPLEX, do("fdiv", a, x), do("fdiv", b, x))
    is_wide = c.compare("oge", c.math("fabs", x), c.math("fabs", y))
    large, small = c.select(is_wide, x, y), c.select(is_wide, y, x)
    ratio = do("fdiv", small, large)
    below = do("fadd", large, do("fmul", small, ratio))
    a_scaled, b_scaled = do("fmul", a, ratio), do("fmul", b, ratio)
    real = c.select(is_wide, do("fadd", a, b_scaled), do("fadd", a_scaled, b))
    imaginary = c.select(is_wide, do("fsub", b, a_scaled), do("fsub", b_scaled, a))
    plain = Value(COMPLEX, do("fdiv", real, below), do("fdiv", imaginary, below))
    return _recovered(c, plain, by_python)


@rule.for_each(with_in_place("pow"), Complex, Number)
def power(function: object, c: Context, base: Value, exponent: Value) -> Value:
    """A small whole power is found by squaring, in CPython's order."""
    count, result = exponent.known, constant(1 + 0j)
    if not isinstance(count, int) or not 0 < count <= 100:
        return c.invoke_as(COMPLEX, function, base, exponent)
    for bit in range(count.bit_length()):
        base = c.apply(operator.mul, base, base) if bit else base
        result = c.apply(operator.mul, result, base) if count >> bit & 1 else result
    if is_strict(c):
        c.check(floats.is_not_infinite(c, *result.atoms), partial(pow, complex(_LARGEST), 2))
    return result


@rule(abs, Complex)
def magnitude(c: Context, value: Value) -> Value:
    size = c.math("hypot", *value.atoms)
    if is_strict(c):
        too_large = partial(abs, complex(_LARGEST, _LARGEST))
        c.check(floats.has_not_overflowed(c, size, *value.atoms), too_large)
    return Value(ty.FLOAT, size)


@rule(complex, floats.Number, floats.Number, optional=1)
def make_complex(c: Context, real: Value, imaginary: Value = _ZERO) -> Value:
    return c.afresh(Value(COMPLEX, c.as_float(real).atom, c.as_float(imaginary).atom))


@rule(getattr, Complex, str)
def part(c: Context, value: Value, name: str) -> Value:
    need(name in ("real", "imag"))
    return c.afresh(Value(ty.FLOAT, value.atoms[name == "imag"]))


@rule.for_each([operator.eq, operator.ne], Complex, Complex | ty.Float)
def compare(function: object, c: Context, left: Value, right: Value) -> Value:
    pairs = zip(left.atoms, _pair(c, right), strict=True)
    is_equal = c.all_of(*(c.compare("oeq", *pair) for pair in pairs))
    return boolean(is_equal if function is operator.eq else c.negated(is_equal))


@rule.for_each([operator.is_, operator.is_not], Complex, Complex, first=True)
def is_same(function: object, c: Context, *pair: Value) -> Value:
    bits = ([c.emit("bitcast", "i64", part) for part in each.atoms] for each in pair)
    is_alike = c.all_of(*map(partial(c.compare, "eq"), *bits), c.compare("ord", *pair[0].atoms))
    is_one = c.any_of(is_alike, *map(c.is_one_nan, *(each.atoms for each in pair)))
    return boolean(is_one if function is operator.is_ else c.negated(is_one))


rule(operator.truth, Complex)(lambda c, z: c.apply(operator.ne, z, _ZERO))
rule(operator.neg, Complex)(lambda c, z: Value(COMPLEX, *(negative(c, each) for each in z.atoms)))


@rule(complex.conjugate, Complex)
def conjugate(c: Context, z: Value) -> Value:
    return c.afresh(Value(COMPLEX, z.atoms[0], negative(c, z.atoms[1])))
