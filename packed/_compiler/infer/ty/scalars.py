"""The types of Python's numbers and tuples, which live in registers.

They also decide what the objects that are there while compiling become: constants, arguments and
globals. For objects of other classes, `ops/` adds folders and classifiers.
"""

from __future__ import annotations

import sys
from collections.abc import Callable
from functools import partial
from types import BuiltinFunctionType
from typing import TYPE_CHECKING, Self, TypeVar, cast

from packed._compiler import ir
from packed._compiler.infer.ty import lattice
from packed._compiler.infer.ty.lattice import ANY, NONE, Composite, Known, Object, Type, Value

if TYPE_CHECKING:
    from packed._compiler.infer.context import Context

LONGEST_TUPLE = 32
DEEPEST = 5  # levels of tuples and collections that a type describes
_FEW_ITEMS = 5
_OF_PYTHON = ("builtins", "_operator")
_T = TypeVar("_T")
_F = TypeVar("_F", bound=Callable[..., object])


class Int(Type):
    """An int from `low` to `high`, in as many machine words as that takes."""

    low: int
    high: int
    cls, family = int, lattice.family_by()

    @property
    def kinds(self) -> tuple[ir.Kind, ...]:
        bits = max(self.high, ~self.low, 0).bit_length() + 1
        return (f"i{-(-bits // 64) * 64}",)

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
        large = partial(self._unbox_large, c, reference, otherwise)
        return c.either(is_small, lambda: self.convert(c, Value(I64, small)), large, likely=True)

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
        is_small = c.compare("ult", header, 16)
        sign = c.binary("sub", 1, c.binary("and", header, 3))
    else:
        is_small, sign = c.compare("ule", c.binary("add", header, 1), 2), header
    return is_small, c.binary("mul", sign, c.resized(digit, "i64", signed=False))


I64, WIDE = Int(-(2**63), 2**63 - 1), Int(-(2**63), 2**64 - 1)
LENGTH = Int(0, 2**62)  # memory holds no more, and what takes no memory is tested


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
    cls, family = float, lattice.family_by()

    @property
    def kinds(self) -> tuple[ir.Kind, ...]:
        return ("f32" if self.rank == 1 else "f64",)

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
        number = c.load("f64", reference, "PyFloatObject.ob_fval", ir.FLOAT_VALUE)
        c.do("keep", reference)
        return Value(FLOAT, number)


FLOAT, F32_FIELD, F64_FIELD = Float(0), Float(1), Float(2)


class Bool(Type):
    always: bool | None = None
    cls, family = bool, lattice.family_by()
    kinds = ("i1",)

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
    if not isinstance(condition, bool | ir.Literal):
        return Value(BOOL, condition)
    truth = bool(condition.value if isinstance(condition, ir.Literal) else condition)
    return Value(Bool(truth), ir.TRUE if truth else ir.FALSE)


class IntSubclass(Type):
    """An instance of a subclass of int, held as its number. Arithmetic on it gives plain ints."""

    number: Int

    @property
    def kinds(self) -> tuple[ir.Kind, ...]:
        return self.number.kinds

    def overrides(self, operation: str) -> bool:
        """Whether the class has its own meaning for an operator, such as "or"."""
        return False

    def refuse(self, failure: object, *given: int) -> None:
        """Gives a check's failure the instance for its last number, which only now is boxed."""
        raise NotImplementedError


class Single(Type):
    """A float of 32 bits that is not Python's. Whatever asks for a float widens it."""

    kinds = ("f32",)


Number = Int | Float | Bool
Whole = Int | Bool | IntSubclass
Real = Float | Single | Whole


class Tuple(Composite):
    cls = tuple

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
            items.append(part.unbox(c, c.borrow(reference, first + 8 * index, ir.FIXED), otherwise))
        c.do("keep", reference)
        return items

    def __str__(self) -> str:
        return f"tuple[{', '.join(map(str, self.parts))}]"


def can_be_key(cls: object) -> bool:
    """Whether the class is hashed and compared by its identity, as types and tables assume."""
    return type(cls).__eq__ is object.__eq__ and type(cls).__hash__ is object.__hash__


class _Registry(list[Callable[..., _T | None]]):
    """A decorator of functions that each answer for some objects, and give None for the others."""

    def __call__(self, answer: _F) -> _F:
        self.append(cast("Callable[..., _T | None]", answer))
        return answer

    def ask(self, subject: object, *depth: int) -> _T | None:
        if not can_be_key(subject if issubclass(type(subject), type) else type(subject)):
            return None
        return next(filter(None, (answer(subject, *depth) for answer in self)), None)


# These give some immutable objects as literals.
folder = _Registry[Value]()
folded = folder.ask
# These give an object's type. They are also told how deep within collections the object is, and
# should stop at a few levels.
classifier = _Registry[Type]()
# These give the type of any instance of a class.
class_classifier = _Registry[Type]()


def constant(value: object) -> Value:
    if type(value) is bool:
        return boolean(value)
    if type(value) is int and WIDE.low <= value <= WIDE.high:
        return integer(value)
    if type(value) is float:
        return Value(FLOAT, ir.Literal("f64", value))
    if type(value) is tuple and len(value) <= LONGEST_TUPLE:
        return Tuple.of(map(constant, value))
    is_pythons = type(value) is BuiltinFunctionType and value.__module__ in _OF_PYTHON
    is_plain = is_pythons or value is None or type(value) is str  # as most constants are
    return Value(Known(value)) if is_plain else folded(value) or Value(Known(value))


def type_of(value: object, depth: int = 0) -> Type:
    """The type that an argument or a global is unboxed to."""
    if value is None:
        return NONE
    if type(value) is int:
        return next((each for each in (I64, WIDE) if each.low <= value <= each.high), ANY)
    if type(value) in (float, bool):
        return FLOAT if type(value) is float else BOOL
    if type(value) is tuple and len(value) <= LONGEST_TUPLE and depth < DEEPEST:
        return Tuple(tuple(type_of(item, depth + 1) for item in value))
    return classifier.ask(value, depth) or type_of_class(type(value))


def type_of_class(cls: type) -> Type:
    """The type for an object of which only the class is known, as from an annotation."""
    return class_classifier.ask(cls) or (Object(cls) if cls in (str, bytes, bytearray) else ANY)
