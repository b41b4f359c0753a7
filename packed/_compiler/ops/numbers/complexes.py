"""Python's complex numbers, as two floats. CPython does what is not plain arithmetic."""

from __future__ import annotations

import math
import operator
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from packed._compiler.infer.builder import FIXED
from packed._compiler.infer.context import Context, folder, known
from packed._compiler.infer.table import class_classifier, rule
from packed._compiler.infer.values.lattice import Known, Type, Value
from packed._compiler.infer.values.scalars import FLOAT, Float, boolean
from packed._compiler.ir.nodes import Atom, Block, Kind, Literal
from packed._compiler.ops.numbers.floats import as_float, is_finite, is_strict
from packed._compiler.ops.numbers.integers import Whole, with_in_place
from packed._compiler.runtime import failures
from packed._compiler.stdlib import numbers

Pair = tuple[Atom, Atom]
_ZERO, _ONE = Literal("f64", 0.0), Literal("f64", 1.0)
# From 3.14 on, a real operand is not first given an imaginary part of zero, and a product
# or a quotient that comes out as two NaNs may be an infinity after all.
_KEEPS_REALS = _RECOVERS_INFINITIES = sys.version_info >= (3, 14)


@dataclass(frozen=True)
class Complex(Type):
    @property
    def kinds(self) -> tuple[Kind, ...]:
        return "f64", "f64"

    @property
    def cls(self) -> type:
        return complex

    def reboxed(self) -> Type:
        return self

    def box(self, c: Context, value: Value) -> Atom:
        return c.invoke(complex, *(Value(FLOAT, part) for part in value.atoms))

    def unbox(self, c: Context, reference: Atom, otherwise: Block) -> Value:
        c.leave_unless(c.has_class(reference, complex), otherwise)
        parts = [c.load("f64", reference, object.__basicsize__ + at, FIXED) for at in (0, 8)]
        c.do("keep", reference)
        return Value(self, *parts)


COMPLEX = Complex()
class_classifier(lambda cls: COMPLEX if cls is complex else None)


@folder
def literal(value: object) -> Value | None:
    if type(value) is not complex:
        return None
    return Value(COMPLEX, Literal("f64", value.real), Literal("f64", value.imag))


def _pair(c: Context, value: Value) -> Pair:
    if value.type == COMPLEX:
        return value.atoms[0], value.atoms[1]
    return as_float(c, value).atom, _ZERO


def _do(c: Context, opcode: str, left: Atom, right: Atom) -> Atom:
    return c.binary(opcode, left, right, c.options.fastmath or None)


def _by_python(c: Context, function: object, *operands: Value) -> Value:
    return c.expect(c.invoke(function, *operands), COMPLEX, failures.changed_type)


def _sum(opcode: str, c: Context, left: Value, right: Value) -> Value:
    (a, b), (x, y) = _pair(c, left), _pair(c, right)
    if _KEEPS_REALS and left.type != COMPLEX:
        imaginary = y if opcode == "fadd" else c.emit("fneg", "f64", y)
    else:
        imaginary = b if _KEEPS_REALS and right.type != COMPLEX else _do(c, opcode, b, y)
    return Value(COMPLEX, _do(c, opcode, a, x), imaginary)


def _times(c: Context, left: Pair, right: Pair) -> Pair:
    (a, b), (x, y), times = left, right, partial(_do, c, "fmul")
    plain = _do(c, "fsub", times(a, x), times(b, y)), _do(c, "fadd", times(a, y), times(b, x))
    if not (_RECOVERS_INFINITIES and is_strict(c)):
        return plain
    real, imaginary = c.either(
        c.all_of(*(c.compare("uno", part, part) for part in plain)),
        lambda: c.apply(numbers.infinite_product, *(Value(FLOAT, p) for p in (*left, *right))),
        lambda: Value(COMPLEX, *plain),
        likely=False,
    ).atoms
    return real, imaginary


def _product(c: Context, left: Value, right: Value) -> Value:
    if _KEEPS_REALS and left.type != right.type:
        number, real = (left, right) if left.type == COMPLEX else (right, left)
        return Value(COMPLEX, *(_do(c, "fmul", x, _pair(c, real)[0]) for x in number.atoms))
    return Value(COMPLEX, *_times(c, _pair(c, left), _pair(c, right)))


def _quotient(c: Context, left: Value, right: Value) -> Value:
    """Smith's method, which divides through by the larger part of the divisor."""
    (a, b), (x, y), do = _pair(c, left), _pair(c, right), partial(_do, c)
    if not c.options.divides_as_numpy:
        c.check(c.apply(operator.truth, right).atom, _divide_by_zero)
    if _KEEPS_REALS and left.type != COMPLEX:
        return _by_python(c, operator.truediv, left, right)
    if _KEEPS_REALS and right.type != COMPLEX:
        return Value(COMPLEX, do("fdiv", a, x), do("fdiv", b, x))

    def scaled(large: Atom, small: Atom, above: Callable[[Atom], Pair]) -> Value:
        ratio = do("fdiv", small, large)
        below = do("fadd", large, do("fmul", small, ratio))
        return Value(COMPLEX, *(do("fdiv", part, below) for part in above(ratio)))

    def by_real(ratio: Atom) -> Pair:
        return do("fadd", a, do("fmul", b, ratio)), do("fsub", b, do("fmul", a, ratio))

    def by_imaginary(ratio: Atom) -> Pair:
        return do("fadd", do("fmul", a, ratio), b), do("fsub", do("fmul", b, ratio), a)

    result = c.either(
        c.compare("oge", c.math("fabs", x), c.math("fabs", y)),
        lambda: scaled(x, y, by_real),
        lambda: scaled(y, x, by_imaginary),
    )
    if not (_RECOVERS_INFINITIES and is_strict(c)):
        return result
    return c.either(
        c.all_of(*(c.compare("uno", part, part) for part in result.atoms)),
        lambda: _by_python(c, operator.truediv, left, right),
        lambda: result,
        likely=False,
    )


def _divide_by_zero() -> None:
    operator.truediv(1j, 0)


_FORMS: dict[str, Callable[[Context, Value, Value], Value]] = {
    "add": partial(_sum, "fadd"),
    "sub": partial(_sum, "fsub"),
    "mul": _product,
    "truediv": _quotient,
}
for _name, _form in _FORMS.items():
    for _function in with_in_place(_name):
        rule(_function, Complex, Complex | Float | Whole)(_form)
        rule(_function, Float | Whole, Complex)(_form)


@rule(operator.pow, Complex, Complex | Float | Whole)
@rule(operator.ipow, Complex, Complex | Float | Whole)
def power(c: Context, base: Value, exponent: Value) -> Value:
    """A small whole power is found by squaring, in CPython's order."""
    count = known(exponent)
    if not isinstance(count, int) or not 0 < count <= 100:
        return _by_python(c, operator.pow, base, exponent)
    result: Pair = _ONE, _ZERO
    square = _pair(c, base)
    for bit in range(count.bit_length()):
        square = _times(c, square, square) if bit else square
        result = _times(c, result, square) if count >> bit & 1 else result
    if is_strict(c):
        sizes = (c.math("fabs", part) for part in result)
        c.check(c.all_of(*(c.compare("une", size, math.inf) for size in sizes)), _power_too_large)
    return Value(COMPLEX, *result)


def _power_too_large() -> None:
    pow(complex(sys.float_info.max), 2)


@rule(abs, Complex)
def magnitude(c: Context, value: Value) -> Value:
    result = Value(FLOAT, c.math("hypot", *value.atoms))
    if is_strict(c):
        is_special = c.negated(c.all_of(*(is_finite(c, part) for part in value.atoms)))
        c.check(c.any_of(is_finite(c, result.atom), is_special), _too_large)
    return result


def _too_large() -> None:
    abs(complex(sys.float_info.max, sys.float_info.max))


@rule(complex, Float | Whole)
@rule(complex, Float | Whole, Float | Whole)
def make_complex(c: Context, real: Value, imaginary: Value = Value(FLOAT, _ZERO)) -> Value:  # noqa: B008
    return Value(COMPLEX, as_float(c, real).atom, as_float(c, imaginary).atom)


@rule(getattr, Complex, Known)
def part(c: Context, value: Value, name: Value) -> Value | None:
    found = dict(zip(("real", "imag"), value.atoms, strict=True)).get(str(known(name)))
    return None if found is None else Value(FLOAT, found)


@rule(operator.eq, Complex, Complex | Float)
def is_equal(c: Context, left: Value, right: Value) -> Value:
    pairs = zip(left.atoms, _pair(c, right), strict=True)
    return boolean(c.all_of(*(c.compare("oeq", *pair) for pair in pairs)))


rule(operator.ne, Complex, Complex | Float)(
    lambda c, left, right: boolean(c.negated(is_equal(c, left, right).atom))
)
rule(operator.truth, Complex)(lambda c, z: c.apply(operator.ne, z, Value(FLOAT, _ZERO)))
rule(operator.neg, Complex)(
    lambda c, z: Value(COMPLEX, *(c.emit("fneg", "f64", each) for each in z.atoms))
)
rule(complex.conjugate, Complex)(
    lambda c, z: Value(COMPLEX, z.atoms[0], c.emit("fneg", "f64", z.atoms[1]))
)
