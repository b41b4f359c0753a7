"""NumPy's single numbers, and its ufuncs on them.

Integers and `float64` read as Python's; `float32` keeps its width.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from functools import partial
from typing import Self

import numpy as np

from packed._columns.checked.array import CheckedArray
from packed._compiler import ir
from packed._compiler.infer import Context, Value, boolean, constant, need, rule, ty
from packed._compiler.ops.arrays.numpy_arrays import item_of
from packed._compiler.ops.arrays.strided import Item
from packed._compiler.ops.numbers.floats import compute, is_finite, is_not_infinite, negative
from packed._compiler.ops.numbers.integers import COMPARISONS, OPERATORS, with_in_place
from packed._compiler.ops.storage.places import Location

Number = ty.Float | ty.Single | ty.Int
Formula = Callable[..., ir.Atom]
_FLOATS = {4: ty.F32_FIELD, 8: ty.F64_FIELD}
_VALUE = object.__basicsize__  # where a scalar object has its number
_ARITHMETIC = with_in_place("add", "sub", "mul", "truediv", "floordiv", "mod", "pow")
_LOGICAL = {"and": "and", "or": "or", "xor": "xor", "add": "or", "mul": "and"}


class Float32(ty.Single):
    cls = np.float32

    def reboxed(self) -> ty.Type:
        return Scalar(np.float32)

    def box(self, c: Context, value: Value) -> ir.Atom:
        return c.invoke(np.float32, c.as_float(value))


class NumPyBool(ty.Bool):
    """It reads as Python's, except that `~`, `+` and `*` are logical."""

    family = ty.family_by()

    def merged(self, other: Self) -> ty.Type:
        return self if self == other else NumPyBool()


class NumPyInt(ty.Int):
    """An item as it was read. It is Python's int, except to `~`, a comparison and NumPy itself."""

    def widened(self) -> ty.Type:
        return self  # so that it is still an item in a loop, or as an argument


class ColumnInt(NumPyInt):
    """An item of a checked column. Only NumPy takes it for one of its own."""


class Scalar(ty.Type):
    """Says how to unbox one of NumPy's scalars. No value has this type."""

    exact: type[np.generic]

    def reboxed(self) -> ty.Type:
        return self

    def unbox(self, c: Context, reference: ir.Atom, otherwise: ir.Block) -> Value:
        item = SCALARS[self.exact]
        c.leave_unless(c.has_class(reference, self.exact), otherwise)
        found = item.codec.load(c, Location.at(c, c.offset(reference, _VALUE), ir.FIXED), None)
        if self.exact is np.float64:
            c.assumptions.refute("no float64 is unboxed")
        number = c.standing_for(reference, from_item(c, found, item))
        c.do("keep", reference)
        return number


SCALARS: dict[type[np.generic], Item] = {
    np.dtype(letter).type: item for letter in "?bhilqBHILQfd" if (item := item_of(np.dtype(letter)))
}


@ty.classifier
def scalar_type(value: object, depth: int) -> ty.Type | None:
    if isinstance(value, np.dtype) and value.isbuiltin == 1:
        return ty.Known(value)
    return Scalar(type(value)) if isinstance(value, np.generic) and type(value) in SCALARS else None


def from_item(c: Context, number: Value, item: Item, is_column: bool = False) -> Value:
    """A number that fits the item, with the type that compiled code reads such an item as."""
    c.assumptions.refute("no numbers from NumPy")
    if item.kind in "iu":
        cls = ColumnInt if is_column else NumPyInt
        return c.coerce(number, cls(item.interval.low, item.interval.high))
    return from_float(c, number if item.kind == "b" else c.as_float(number, _FLOATS[item.size]))


def from_float(c: Context, number: Value) -> Value:
    """The result of arithmetic on `as_operand`s."""
    if isinstance(number.type, ty.Bool):
        return Value(NumPyBool(), number.atom)
    is_single = number.type == ty.F32_FIELD and not c.options.float32
    return Value(Float32(), number.atom) if is_single else number


def as_operand(c: Context, value: Value) -> Value:
    """Floats of each rank widen one another as NumPy's do, and so does a wide integer item."""
    if isinstance(value.type, NumPyInt) and value.type.high >= 2**16:
        return c.as_float(value, ty.F64_FIELD)
    return Value(ty.F32_FIELD, value.atom) if isinstance(value.type, ty.Single) else value


def _held(item: Item, column: CheckedArray | None, value: object) -> object:
    """What an array reads after the value has been stored in it."""
    cell = np.empty(1, f"{item.kind}{item.size}")
    cell = cell if column is None else column._adopted(cell)
    cell[0] = value
    return np.ndarray.item(cell)


def converted(c: Context, value: Value, item: Item, column: Value | None = None) -> Value:
    """The value as NumPy would store it, or as one of our checked columns would."""
    context = constant(item), column or Value(ty.NONE)
    is_float = isinstance(value.type, ty.Float | ty.Single)
    if not isinstance(value.type, ty.Real) or (is_float and column and item.kind != "f"):
        held = c.interpret(_held, *context, value).atom
        expected = {"b": ty.BOOL, "f": ty.FLOAT, "i": ty.I64, "u": ty.WIDE}[item.kind]
        value, is_float = c.expect(held, expected), item.kind == "f"
    if item.kind == "f":
        rounded = c.as_float(value, _FLOATS[item.size])
        if column and item.size == 4 and c.options.checked and isinstance(value.type, ty.Float):
            was_infinite = c.negated(is_not_infinite(c, c.as_float(value).atom))
            fits = c.any_of(is_not_infinite(c, rounded.atom), was_infinite)
            c.check(fits, _held, *context, value)
        return rounded
    if item.kind == "b":
        return c.apply(operator.truth, value)
    value = _truncated(c, value, item) if is_float else value
    if not c.options.checked:
        return item.codec.convert(c, value)
    return c.limited(value, item.interval, _held, *context, value)


def _truncated(c: Context, value: Value, item: Item) -> Value:
    real = c.as_float(value)
    is_signed = c.compare("ult", real.atom, 2.0**63) if item[:2] == ("u", 8) else ir.TRUE
    return c.usually(is_signed, lambda: c.compute(int, real), ty.WIDE, int, real)


@rule.for_each(SCALARS, ty.Real)
def construct(cls: type[np.generic], c: Context, value: Value) -> Value:
    return c.afresh(from_item(c, converted(c, value, SCALARS[cls]), SCALARS[cls]))


@rule.for_each([*_ARITHMETIC, *COMPARISONS], ty.Single, ty.Real, either_order=True)
@rule.for_each([operator.neg, operator.pos, abs], ty.Single)
def on_singles(function: object, c: Context, *operands: Value) -> Value:
    """An int that meets a `float32` becomes one, even in a comparison."""
    given = (as_operand(c, each) for each in operands)
    floats = (each if isinstance(each.type, ty.Float) else c.as_float(each) for each in given)
    return c.afresh(from_float(c, c.apply(function, *floats)))


@rule.for_each([min, max], ty.Single, ty.Single)
def extreme(function: object, c: Context, first: Value, second: Value) -> Value:
    """It is one of the two, which matters for a NaN."""
    is_better = c.compare("olt" if function is min else "ogt", second.atom, first.atom)
    return Value(first.type, c.select(is_better, second.atom, first.atom))


rule(abs, NumPyBool, first=True)(lambda c, value: value)
rule(operator.truth, NumPyBool, first=True)(lambda c, value: boolean(value.atom))
rule(operator.truth, ty.Single)(lambda c, value: c.apply(operator.truth, as_operand(c, value)))


@rule(round, ty.Float, ty.Whole, first=True)
def round_as_numpy(c: Context, value: Value, digits: Value) -> Value:
    """NumPy scales before it rounds, and so can differ from Python in the last digit kept."""
    need(value.type == ty.F64_FIELD and not c.options.float32)
    rounded = c.interpret(round, with_its_width(c, value), digits).atom
    return c.expect(rounded, Scalar(np.float64))


def scalar_class(number: ty.Type) -> type[np.generic] | None:
    """The class that NumPy would have given a number which compiled code has read from it."""
    if isinstance(number, NumPyInt):
        size = (number.high - number.low).bit_length() // 8
        return np.dtype(f"{'i' if number.low else 'u'}{size}").type
    if isinstance(number, NumPyBool):
        return np.bool_
    return np.float32 if number == ty.F32_FIELD else np.float64 if number == ty.F64_FIELD else None


def with_its_width(c: Context, value: Value) -> Value:
    """A number that came from an array goes back to NumPy as NumPy's, and not as Python's."""
    if isinstance(value.type, ty.Tuple):
        return ty.Tuple.of(with_its_width(c, part) for part in value.parts)
    cls = scalar_class(value.type)
    return value if cls is None else Value(ty.ANY, c.invoke(cls, value))


@rule(getattr, NumPyInt | NumPyBool | ty.Float | ty.Single, str, first=True)
def attribute(c: Context, number: Value, name: str) -> Value:
    """One that only NumPy's scalar has."""
    if name == "item" and (scalar_class(number.type) or isinstance(number.type, ty.Single)):
        return ty.Method.of([constant(np.generic.item), number])
    need(scalar_class(number.type) and not hasattr(number.type.cls, name))
    return c.interpret(getattr, with_its_width(c, number), name).retyped(ty.ANY)


@rule(operator.getitem, NumPyInt | NumPyBool | ty.Float, ty.Type, first=True)
def subscript(c: Context, number: Value, index: Value) -> Value:
    need(scalar_class(number.type))
    return c.interpret(operator.getitem, with_its_width(c, number), index).retyped(ty.ANY)


@rule([int, operator.index, round, math.floor, math.ceil, math.trunc], NumPyInt, first=True)
@rule(np.generic.item, ty.Real, ...)
def as_pythons(c: Context, number: Value, *others: Value) -> Value:
    if others:
        return Value(ty.ANY, c.interpret(np.generic.item, with_its_width(c, number), *others).atom)
    if isinstance(number.type, ty.Int):
        return Value(ty.Int(number.type.low, number.type.high), number.atom)
    if isinstance(number.type, ty.Bool):
        return Value(ty.BOOL, number.atom)
    return c.afresh(c.as_float(number))


@rule(isinstance, NumPyInt | NumPyBool | ty.Float, type, first=True)
def is_numpys(c: Context, number: Value, wanted: type) -> Value:
    need(issubclass(wanted, np.generic) and not isinstance(number.type, ColumnInt))
    return boolean(wanted in need(scalar_class(number.type)).__mro__)


@rule.for_each(with_in_place(*_LOGICAL), NumPyBool, ty.Bool, either_order=True, first=True)
def logical(function: object, c: Context, left: Value, right: Value) -> Value:
    return Value(NumPyBool(), c.binary(_LOGICAL[OPERATORS[function]], left.atom, right.atom))


@rule.for_each(COMPARISONS, ty.Number, ty.Number, first=True)
def compare(function: object, c: Context, *operands: Value) -> Value:
    """Of an item with a number. It gives NumPy's bool."""
    has_double = not c.options.float32 and any(each.type == ty.F64_FIELD for each in operands)
    need(has_double or any(type(each.type) in (NumPyInt, NumPyBool) for each in operands))
    return from_float(c, c.apply(function, *(as_pythons(c, each) for each in operands)))


@rule(operator.invert, NumPyInt, first=True)
def complement(c: Context, value: Value) -> Value:
    need(type(value.type) is NumPyInt and value.bounds.low == 0)
    return Value(value.type, c.binary("xor", value.atom, value.bounds.high))


@rule(operator.invert, ty.Bool, first=True)
def invert(c: Context, value: Value) -> Value | None:
    """A comparison of what was computed from items gives Python's bool, where NumPy's would be."""
    if isinstance(value.type, NumPyBool):
        return Value(value.type, c.negated(value.atom))
    if not c.assumptions.holds("no numbers from NumPy"):
        raise c.fail(_ambiguous_inversion)
    return None


def _ambiguous_inversion() -> None:
    raise TypeError(
        "compiled code cannot tell whether `~` is given Python's bool or NumPy's: write `not x`, "
        "or `~int(x)`"
    )


def _by_libm(name: str, c: Context, *reals: ir.Atom) -> ir.Atom:
    return c.math(name, *reals, flags=c.options.fastmath)


def _scaled(ufunc: np.ufunc, c: Context, x: ir.Atom) -> ir.Atom:
    factor = float(ufunc(np.float32(1) if x.kind == "f32" else 1.0))
    return c.binary("fmul", x, ir.Literal(x.kind, factor))


def _extreme(predicate: str, c: Context, x: ir.Atom, y: ir.Atom) -> ir.Atom:
    """A NaN wins, and a tie goes to the second."""
    return c.select(c.any_of(c.compare(predicate, x, y), c.compare("uno", x, x)), x, y)


def _as_ufunc_does(ufunc: np.ufunc, predicate: str, c: Context, x: ir.Atom, y: ir.Atom) -> ir.Atom:
    """`minimum` or `maximum`. On some processors the first of two zeros may win."""
    found = _extreme(predicate, c, x, y)
    for zero in np.array([0.0, -0.0], np.float32 if x.kind == "f32" else np.float64):
        if np.signbit(ufunc(zero, -zero)) == np.signbit(zero):
            sign = c.math("copysign", ir.Literal(x.kind, 1.0), x)
            has_that_sign = c.compare("oeq", sign, math.copysign(1.0, zero))
            found = c.select(c.all_of(c.compare("oeq", x, y), has_that_sign), x, found)
    return found


def _sign(c: Context, x: ir.Atom) -> ir.Atom:
    unit, zero = c.math("copysign", ir.Literal(x.kind, 1.0), x), ir.Literal(x.kind, 0.0)
    return c.select(c.compare("one", x, zero), unit, c.binary("fadd", x, zero))


_LIBM = (
    *("sqrt", "cbrt", "exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "fabs", "hypot"),
    *("sin", "cos", "tan", "sinh", "cosh", "tanh", "copysign", "rint"),
)
_INVERSES = ("sin", "cos", "tan", "tan2", "sinh", "cosh", "tanh")
# These make floats of ints.
_FORMULAS: dict[str, Formula] = {
    **{name: partial(_by_libm, name) for name in _LIBM},
    **{f"arc{name}": partial(_by_libm, f"a{name}") for name in _INVERSES},
    **{f.__name__: partial(_scaled, f) for f in (np.degrees, np.rad2deg, np.radians, np.deg2rad)},
    "divide": lambda c, x, y: compute(c, "fdiv", x, y),
    "isnan": lambda c, x: c.compare("uno", x, x),
    "isinf": lambda c, x: c.compare("oeq", c.math("fabs", x), math.inf),
    "isfinite": is_finite,
}
# Each of these has a formula for floats, and perhaps a function that is compiled for ints.
_BY_TYPE: dict[str, tuple[Formula, object]] = {
    **{name: (partial(_by_libm, name), None) for name in ("floor", "ceil", "trunc", "fmod")},
    "power": (partial(_by_libm, "pow"), None),
    "absolute": (partial(_by_libm, "fabs"), abs),
    "negative": (negative, operator.neg),
    "add": (lambda c, x, y: compute(c, "fadd", x, y), operator.add),
    "subtract": (lambda c, x, y: compute(c, "fsub", x, y), operator.sub),
    "multiply": (lambda c, x, y: compute(c, "fmul", x, y), operator.mul),
    "minimum": (partial(_as_ufunc_does, np.minimum, "olt"), min),
    "maximum": (partial(_as_ufunc_does, np.maximum, "ogt"), max),
    "sign": (_sign, None),
}


@rule.for_each([vars(np)[name] for name in (*_FORMULAS, *_BY_TYPE)], Number, Number, optional=1)
def on_numbers(ufunc: np.ufunc, c: Context, *given: Value) -> Value:
    """Outside its domain a ufunc gives NaN, as in NumPy."""
    need(len(given) == ufunc.nin)
    formula, for_ints = _BY_TYPE.get(ufunc.__name__) or (_FORMULAS[ufunc.__name__], None)
    if ufunc.__name__ in _BY_TYPE and all(isinstance(each.type, ty.Int) for each in given):
        return c.apply(need(for_ints), *given)
    return _on_floats(c, formula, *given)


def _on_floats(c: Context, formula: Formula, *given: Value) -> Value:
    operands = [as_operand(c, each) for each in given]
    types = [each.type for each in operands]
    width = ty.F32_FIELD if ty.F32_FIELD in types and ty.F64_FIELD not in types else ty.F64_FIELD
    result = formula(c, *(c.as_float(each, width).atom for each in operands))
    return from_float(c, boolean(result) if result.kind == "i1" else Value(width, result))


rule(np.square, Number)(lambda c, x: c.apply(np.multiply, x, x))
rule(np.sign, ty.Int)(lambda c, x: c.apply(max, -1, c.apply(min, x, 1)))


@rule(np.clip, Number, Number, Number)
def clip(c: Context, number: Value, low: Value, high: Value) -> Value:
    """The number comes second, so that a zero keeps its sign."""
    if all(isinstance(each.type, ty.Int) for each in (number, low, high)):
        return c.apply(min, high, c.apply(max, low, number))
    raised = _on_floats(c, partial(_extreme, "ogt"), low, number)
    return _on_floats(c, partial(_extreme, "olt"), high, raised)
