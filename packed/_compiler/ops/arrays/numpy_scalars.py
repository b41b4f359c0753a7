"""NumPy's single numbers. Integers and `float64` read as Python's; `float32` keeps its width."""

from __future__ import annotations

import operator
from collections.abc import Hashable
from typing import Self

import numpy as np

from packed._columns.checked.array import CheckedArray
from packed._compiler.infer.builder import FIXED, TRUE
from packed._compiler.infer.context import Context, constant, known
from packed._compiler.infer.table import classifier, rule, rule_for_each
from packed._compiler.infer.values.functions import Method
from packed._compiler.infer.values.lattice import ANY, NONE, Known, Type, Value
from packed._compiler.infer.values.scalars import (
    BOOL,
    F32_FIELD,
    F64_FIELD,
    FLOAT,
    I64,
    WIDE,
    Bool,
    Float,
    Int,
    Tuple,
    boolean,
)
from packed._compiler.ir.nodes import Atom, Block
from packed._compiler.ops.arrays.numpy_arrays import by_numpy, item_of
from packed._compiler.ops.arrays.strided import Item
from packed._compiler.ops.numbers.floats import Real, Single, as_float, is_not_infinite
from packed._compiler.ops.numbers.integers import (
    COMPARISONS,
    OPERATORS,
    Whole,
    as_int,
    bounds,
    clipped,
    with_in_place,
)
from packed._compiler.ops.storage.codecs import Integer
from packed._compiler.ops.storage.places import Location

_VALUE = object.__basicsize__  # where a scalar object has its number
_ARITHMETIC = with_in_place("add", "sub", "mul", "truediv", "floordiv", "mod", "pow")
_LOGICAL = {"and": "and", "or": "or", "xor": "xor", "add": "or", "mul": "and"}


class Float32(Single):
    cls = np.float32

    def reboxed(self) -> Type:
        return Scalar(np.float32)

    def box(self, c: Context, value: Value) -> Atom:
        return c.invoke(np.float32, as_float(c, value))


class NumPyBool(Bool):
    """It reads as Python's, except that `~`, `+` and `*` are logical."""

    @property
    def family(self) -> Hashable:
        return NumPyBool

    def merged(self, other: Self) -> Type:
        return self if self == other else NumPyBool()


class NumPyInt(Int):
    """An item as it was read. It is Python's int, except to `~`, a comparison and NumPy itself."""


class Scalar(Type):
    """Says how to unbox one of NumPy's scalars. No value has this type."""

    exact: type[np.generic]

    @property
    def cls(self) -> type:
        return self.exact

    def reboxed(self) -> Type:
        return self

    def unbox(self, c: Context, reference: Atom, otherwise: Block) -> Value:
        item = SCALARS[self.exact]
        c.leave_unless(c.has_class(reference, self.exact), otherwise)
        found = item.codec.load(c, Location.at(c, c.offset(reference, _VALUE), FIXED), None)
        c.do("keep", reference)
        return from_item(c, found, item)


SCALARS: dict[type[np.generic], Item] = {
    np.dtype(letter).type: item for letter in "?bhilqBHILQfd" if (item := item_of(np.dtype(letter)))
}


@classifier
def scalar_type(value: object, depth: int) -> Type | None:
    if isinstance(value, np.dtype) and value.isbuiltin == 1:
        return Known(value)
    return Scalar(type(value)) if isinstance(value, np.generic) and type(value) in SCALARS else None


def from_item(c: Context, number: Value, item: Item) -> Value:
    """A number that fits the item, with the type that compiled code reads such an item as."""
    c.assumptions.refute("no numbers from NumPy")
    codec = item.codec
    if item.kind == "b":
        return Value(NumPyBool(), number.atom)
    if isinstance(codec, Integer):
        return c.coerce(number, NumPyInt(codec.interval.low, codec.interval.high))
    return from_float(c, as_float(c, number, F32_FIELD if item.size == 4 else F64_FIELD))


def from_float(c: Context, number: Value) -> Value:
    """The result of arithmetic on `as_operand`s."""
    if isinstance(number.type, Bool):
        return Value(NumPyBool(), number.atom)
    is_single = number.type == F32_FIELD and not c.options.float32
    return Value(Float32(), number.atom) if is_single else number


def as_operand(c: Context, value: Value) -> Value:
    """Floats of each rank widen one another as NumPy's do, and so does a wide integer item."""
    if isinstance(value.type, NumPyInt) and value.type.high >= 2**16:
        return as_float(c, value, F64_FIELD)
    return Value(F32_FIELD, value.atom) if isinstance(value.type, Single) else value


def _held(item: Item, column: CheckedArray | None, value: object) -> object:
    """What an array reads after the value has been stored in it."""
    cell = np.empty(1, f"{item.kind}{item.size}")
    cell = cell if column is None else column._adopted(cell)
    cell[0] = value
    return np.ndarray.item(cell)


def converted(c: Context, value: Value, item: Item, column: Value | None = None) -> Value:
    """The value as NumPy would store it, or as one of our checked columns would."""
    context = constant(item), column or Value(NONE)
    is_float = isinstance(value.type, Float | Single)
    if not isinstance(value.type, Real) or (is_float and column and item.kind != "f"):
        held = by_numpy(c, _held, *context, value)
        expected = {"b": BOOL, "f": FLOAT, "i": I64, "u": WIDE}[item.kind]
        value, is_float = c.expect(held, expected), item.kind == "f"
    codec = item.codec
    if not isinstance(codec, Integer):
        rounded = as_float(c, value, F32_FIELD if item.size == 4 else F64_FIELD)
        if column and item.size == 4 and c.options.checked and isinstance(value.type, Float):
            was_infinite = c.negated(is_not_infinite(c, as_float(c, value).atom))
            fits = c.any_of(is_not_infinite(c, rounded.atom), was_infinite)
            c.check(fits, _held, *map(c.box, context), c.passed(value))
        return rounded
    if item.kind == "b":
        return c.apply(operator.truth, value)
    value = _truncated(c, value, item) if is_float else as_int(c, value)
    if not c.options.checked:
        return codec.convert(c, value)
    c.check(item.holds(c, value), _held, *map(c.box, context), c.passed(value))
    return clipped(c, value, codec.interval)


def _truncated(c: Context, value: Value, item: Item) -> Value:
    real = as_float(c, value)
    is_signed = c.compare("ult", real.atom, 2.0**63) if item[:2] == ("u", 8) else TRUE
    return c.usually(is_signed, lambda: c.compute(int, real), WIDE, int, real)


@rule_for_each(SCALARS, Real)
def construct(cls: type[np.generic], c: Context, value: Value) -> Value:
    return from_item(c, converted(c, value, SCALARS[cls]), SCALARS[cls])


@rule_for_each([*_ARITHMETIC, *COMPARISONS], Single, Real)
@rule_for_each([*_ARITHMETIC, *COMPARISONS], Real, Single)
@rule_for_each([min, max], Single, Single)
@rule_for_each([operator.neg, operator.pos, abs], Single)
def on_singles(function: object, c: Context, *operands: Value) -> Value:
    """An int that meets a `float32` becomes one, even in a comparison."""
    given = (as_operand(c, each) for each in operands)
    floats = (each if isinstance(each.type, Float) else as_float(c, each) for each in given)
    return from_float(c, c.apply(function, *floats))


rule(operator.truth, NumPyBool, first=True)(lambda c, value: boolean(value.atom))
rule(operator.truth, Single)(lambda c, value: c.apply(operator.truth, as_operand(c, value)))


@rule(round, Float, Whole, first=True)
def round_as_numpy(c: Context, value: Value, digits: Value) -> Value | None:
    """NumPy scales before it rounds, and so can differ from Python in the last digit kept."""
    if value.type != F64_FIELD or c.options.float32:
        return None
    rounded = by_numpy(c, round, with_its_width(c, value), digits)
    return c.expect(rounded, Scalar(np.float64))


def scalar_class(number: Type) -> type[np.generic] | None:
    """The class that NumPy would have given a number which compiled code has read from it."""
    if isinstance(number, NumPyInt):
        size = (number.high - number.low).bit_length() // 8
        return np.dtype(f"{'i' if number.low else 'u'}{size}").type
    if isinstance(number, NumPyBool):
        return np.bool_
    return np.float32 if number == F32_FIELD else np.float64 if number == F64_FIELD else None


def with_its_width(c: Context, value: Value) -> Value:
    """A number that came from an array goes back to NumPy as NumPy's, and not as Python's."""
    if isinstance(value.type, Tuple):
        return Tuple.of(with_its_width(c, part) for part in value.parts)
    cls = scalar_class(value.type)
    return value if cls is None else Value(ANY, c.invoke(cls, value))


@rule(getattr, NumPyInt | NumPyBool | Float | Single, Known, first=True)
def attribute(c: Context, number: Value, name: Value) -> Value | None:
    """One that only NumPy's scalar has."""
    if known(name) == "item" and (scalar_class(number.type) or isinstance(number.type, Single)):
        return Method.of([constant(np.generic.item), number])
    if scalar_class(number.type) is None or hasattr(number.type.cls, str(known(name))):
        return None
    return Value(ANY, by_numpy(c, getattr, with_its_width(c, number), name))


@rule(operator.getitem, NumPyInt | NumPyBool | Float, Type, first=True)
def subscript(c: Context, number: Value, index: Value) -> Value | None:
    if scalar_class(number.type) is None:
        return None
    return Value(ANY, by_numpy(c, operator.getitem, with_its_width(c, number), index))


@rule(np.generic.item, Real, ...)
def as_pythons(c: Context, number: Value, *others: Value) -> Value:
    if others:
        return Value(ANY, by_numpy(c, np.generic.item, with_its_width(c, number), *others))
    if isinstance(number.type, Int):
        return Value(Int(number.type.low, number.type.high), number.atom)
    return Value(BOOL, number.atom) if isinstance(number.type, Bool) else as_float(c, number)


@rule(isinstance, NumPyInt | NumPyBool | Float, Known, first=True)
def is_numpys(c: Context, number: Value, given: Value) -> Value | None:
    cls, wanted = scalar_class(number.type), known(given)
    is_asked = isinstance(wanted, type) and issubclass(wanted, np.generic)
    return boolean(wanted in cls.__mro__) if cls and is_asked else None


@rule_for_each(with_in_place(*_LOGICAL), NumPyBool, Bool, first=True)
@rule_for_each(with_in_place(*_LOGICAL), Bool, NumPyBool, first=True)
def logical(function: object, c: Context, left: Value, right: Value) -> Value:
    return Value(NumPyBool(), c.binary(_LOGICAL[OPERATORS[function]], left.atom, right.atom))


@rule_for_each(COMPARISONS, Int | Float, Int | Float, first=True)
def compare(function: object, c: Context, *operands: Value) -> Value | None:
    """Of an item with a number. It gives NumPy's bool."""
    has_double = not c.options.float32 and any(each.type == F64_FIELD for each in operands)
    if not (has_double or any(isinstance(each.type, NumPyInt) for each in operands)):
        return None
    return from_float(c, c.apply(function, *(as_pythons(c, each) for each in operands)))


@rule(operator.invert, NumPyInt, first=True)
def complement(c: Context, value: Value) -> Value | None:
    is_unsigned, ones = bounds(value).low == 0, bounds(value).high
    return Value(value.type, c.binary("xor", value.atom, ones)) if is_unsigned else None


@rule(operator.invert, Bool, first=True)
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
