"""The types of Python's numbers and tuples, which live in registers."""

from __future__ import annotations

import sys
from collections.abc import Callable, Hashable
from typing import TYPE_CHECKING, Self

from packed._compiler import ir
from packed._compiler.infer.ty.lattice import Composite, Type, Value

if TYPE_CHECKING:
    from packed._compiler.infer.context import Context

FLOAT_VALUE = ir.Access(ir.Region.OBJECT, "float")  # not fixed, since a list may reuse its float
_FEW_ITEMS = 5


class Int(Type):
    """An int from `low` to `high`, in as many machine words as that takes."""

    low: int
    high: int

    @property
    def kinds(self) -> tuple[ir.Kind, ...]:
        bits = max(self.high, ~self.low, 0).bit_length() + 1
        return (f"i{-(-bits // 64) * 64}",)

    @property
    def cls(self) -> type:
        return int

    @property
    def family(self) -> Hashable:
        return int

    def only_object(self, default: object) -> object:
        return self.low if self.low == self.high else default

    def lies_within(self, other: Int) -> bool:
        return other.low <= self.low and self.high <= other.high

    def span(self, function: Callable[[int, int], int], other: Int) -> Int:
        """The interval of the results, for a function that is monotonic in each operand."""
        ends = [function(a, b) for a in (self.low, self.high) for b in (other.low, other.high)]
        return Int(min(ends), max(ends))

    def merged(self, other: Self) -> Int:
        return Int(min(self.low, other.low), max(self.high, other.high))

    def widened(self) -> Type:
        return next((wider for wider in (I64, WIDE) if self.lies_within(wider)), self)

    def reboxed(self) -> Type:
        return I64 if self.lies_within(I64) else WIDE

    def convert(self, c: Context, value: Value) -> Value:
        return Value(self, c.resized(value.atom, self.kinds[0]))

    def box(self, c: Context, value: Value) -> ir.Atom:
        if self.low == self.high:
            return ir.address_of(self.low)
        if value.atom.kind == "i64":
            return c.routine("box_int", value)
        shifts = range(0, int(value.atom.kind[1:]), 64)
        words = [c.resized(c.binary("ashr", value.atom, shift), "i64") for shift in shifts]
        return c.attempt("invoke", ("ref",), ir.address_of(_from_words), *words, detail=())[0]

    def unbox(self, c: Context, reference: ir.Atom, otherwise: ir.Block) -> Value:
        c.leave_unless(c.has_class(reference, int), otherwise)
        return self.number_in(c, reference, otherwise)

    def number_in(self, c: Context, reference: ir.Atom, otherwise: ir.Block) -> Value:
        """As `unbox`, for an object that is known to be an int or of a subclass."""
        is_small, small = _single_digit(c, reference)
        return c.either(
            is_small,
            lambda: self.convert(c, Value(I64, small)),
            lambda: self._unbox_large(c, reference, otherwise),
            likely=True,
        )

    def _unbox_large(self, c: Context, reference: ir.Atom, otherwise: ir.Block) -> Value:
        # 0 for an int that fits i64, 1 for one that only fits u64, and else 2.
        width = c.routine("int_width", reference)
        c.leave_unless(c.compare("sle", width, int(self == WIDE)), otherwise)
        bits = c.routine("int_bits", reference)
        if self == I64:
            return Value(I64, bits)
        signed, unsigned = c.resized(bits, "i128"), c.resized(bits, "i128", signed=False)
        return Value(WIDE, c.select(c.compare("eq", width, 0), signed, unsigned))


def _single_digit(c: Context, number: ir.Atom) -> tuple[ir.Atom, ir.Atom]:
    """Whether an int object has one digit or none, and its value if so."""
    header = c.load("i64", number, "PyVarObject.ob_size", ir.FIXED)
    digit = c.load(f"i{ir.from_runtime('DIGIT_BITS')}", number, "PyLongObject.digits", ir.FIXED)
    c.do("keep", number)
    if sys.version_info >= (3, 12):  # the count of digits, over three bits that hold the sign
        is_small, sign = (
            c.compare("ult", header, 16),
            c.binary("sub", 1, c.binary("and", header, 3)),
        )
    else:
        is_small, sign = c.compare("ule", c.binary("add", header, 1), 2), header
    return is_small, c.binary("mul", sign, c.resized(digit, "i64", signed=False))


I64, WIDE = Int(-(2**63), 2**63 - 1), Int(-(2**63), 2**64 - 1)
LENGTH = Int(0, 2**62)


def _from_words(*words: int) -> int:
    result = words[-1]
    for low in reversed(words[:-1]):
        result = result << 64 | low % 2**64
    return result


def integer(number: int) -> Value:
    exactly = Int(number, number)
    return Value(exactly, ir.Literal(exactly.kinds[0], number))


class Float(Type):
    """Under `float32=True` a result takes the highest rank of its operands: see the three below."""

    rank: int

    @property
    def kinds(self) -> tuple[ir.Kind, ...]:
        return ("f32" if self.rank == 1 else "f64",)

    @property
    def cls(self) -> type:
        return float

    @property
    def family(self) -> Hashable:
        return float

    def merged(self, other: Self) -> Type:
        return Float(max(self.rank, other.rank))

    def reboxed(self) -> Type:
        return FLOAT

    def convert(self, c: Context, value: Value) -> Value:
        (kind,) = self.kinds
        if value.atom.kind == kind:
            return Value(self, value.atom)
        return Value(self, c.emit("fpext" if kind == "f64" else "fptrunc", kind, value.atom))

    def box(self, c: Context, value: Value) -> ir.Atom:
        if self == FLOAT and isinstance(value.atom, ir.Literal) and type(value.atom.value) is float:
            return ir.address_of(value.atom.value)  # the very object, which matters for a NaN
        return c.routine("box_float", FLOAT.convert(c, value))

    def unbox(self, c: Context, reference: ir.Atom, otherwise: ir.Block) -> Value:
        c.leave_unless(c.has_class(reference, float), otherwise)
        number = c.load("f64", reference, "PyFloatObject.ob_fval", FLOAT_VALUE)
        c.do("keep", reference)
        return Value(FLOAT, number)


FLOAT, F32_FIELD, F64_FIELD = Float(0), Float(1), Float(2)


class Bool(Type):
    always: bool | None = None

    @property
    def kinds(self) -> tuple[ir.Kind, ...]:
        return ("i1",)

    @property
    def cls(self) -> type:
        return bool

    @property
    def family(self) -> Hashable:
        return bool

    def only_object(self, default: object) -> object:
        return default if self.always is None else self.always

    def merged(self, other: Self) -> Type:
        return self if self == other else BOOL

    def reboxed(self) -> Type:
        return BOOL

    def box(self, c: Context, value: Value) -> ir.Atom:
        chosen = c.select(value.atom, ir.ObjectAddress("ptr", True), ir.ObjectAddress("ptr", False))
        return c.emit("borrow", "ref", chosen)

    def unbox(self, c: Context, reference: ir.Atom, otherwise: ir.Block) -> Value:
        c.leave_unless(c.has_class(reference, bool), otherwise)
        return Value(BOOL, c.compare("eq", reference, ir.address_of(True)))


BOOL = Bool()


def boolean(condition: ir.Atom | bool) -> Value:
    if isinstance(condition, bool):
        return Value(Bool(condition), ir.TRUE if condition else ir.FALSE)
    return (
        boolean(bool(condition.value))
        if isinstance(condition, ir.Literal)
        else Value(BOOL, condition)
    )


class IntSubclass(Type):
    """An instance of a subclass of int, held as its number. Arithmetic on it gives plain ints."""

    number: Int

    @property
    def kinds(self) -> tuple[ir.Kind, ...]:
        return self.number.kinds

    def overrides(self, operation: str) -> bool:
        """Whether the class has its own meaning for an operator, such as "or"."""
        return False


class Single(Type):
    """A float of 32 bits that is not Python's. Whatever asks for a float widens it."""

    kinds = ("f32",)


Whole = Int | Bool | IntSubclass
Real = Float | Single | Whole


class Tuple(Composite):
    @property
    def cls(self) -> type:
        return tuple

    def reboxed(self) -> Type:
        return Tuple(tuple(part.reboxed() for part in self.parts))

    def box(self, c: Context, value: Value) -> ir.Atom:
        items = [c.box(item) for item in value.parts]
        if len(items) <= _FEW_ITEMS:
            return c.routine("box_tuple", *items)
        made = c.routine("new_tuple", len(items))
        for index, item in enumerate(items):
            c.routine("put_in_tuple", made, index, item)
        return made

    def unbox(self, c: Context, reference: ir.Atom, otherwise: ir.Block) -> Value:
        c.leave_unless(c.has_class(reference, tuple), otherwise)
        return Tuple.of(self.items_of(c, reference, otherwise))

    def items_of(self, c: Context, reference: ir.Atom, otherwise: ir.Block) -> list[Value]:
        """Unboxes the items of a tuple, or of an instance of a subclass."""
        length = c.load("i64", reference, "PyVarObject.ob_size", ir.FIXED)
        c.leave_unless(c.compare("eq", length, len(self.parts)), otherwise)
        first, items = ir.from_runtime("PyTupleObject.ob_item"), []
        for index, part in enumerate(self.parts):
            item = c.emit("borrow", "ref", c.load("ptr", reference, first + 8 * index, ir.FIXED))
            items.append(part.unbox(c, item, otherwise))
        c.do("keep", reference)
        return items

    def __str__(self) -> str:
        return f"tuple[{', '.join(map(str, self.parts))}]"
