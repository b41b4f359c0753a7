"""A value that is one of a few known objects, held as its position among them.

Such are a choice field, and a member of an enum that is no int. An operation on choices and
constants is done for every case while compiling, and becomes a look-up in a table of the results.
"""

from __future__ import annotations

import enum
import operator
import sys
from collections.abc import Callable, Sequence
from dataclasses import field, replace
from functools import cached_property, partial
from itertools import product
from math import prod
from struct import pack
from types import FunctionType
from typing import Self

from packed._compiler import ir
from packed._compiler.infer import Context, Value, boolean, constant, need, rule, ty
from packed._compiler.ops.logical.stored_numbers import EQUALITIES, OverInteger
from packed._compiler.ops.logical.text_values import HEAD_SIZE, UTF_8, Text, bytes_of_constant
from packed._compiler.ops.numbers.integers import COMPARISONS, OPERATORS
from packed._compiler.ops.storage.codecs import Encoded, codec_of
from packed._compiler.ops.storage.places import Location
from packed._compiler.ops.strings import start_of
from packed._schema.logical import choices as definitions

_PLAIN = (bool, int, float, str, bytes, type(None))
_MOST_CASES = 4096
MOST_TESTED = 256  # options that a value is compared with, one by one
# The functions that are tabulated, and the special methods that each may call.
_CALLED: dict[object, Sequence[str]] = {
    **dict.fromkeys((operator.is_, operator.is_not), ()),
    **dict.fromkeys(COMPARISONS, tuple(f"__{name}__" for name in COMPARISONS.values())),
    **dict.fromkeys((*EQUALITIES, str.startswith, str.endswith), ("__eq__", "__ne__")),
    **{
        function: (f"__{name}__", f"__r{name}__", f"__i{name}__", "_missing_")
        for function, name in OPERATORS.items()
        if name in ("and", "or", "xor")
    },
    operator.contains: ("__contains__", "__eq__"),
    operator.truth: ("__bool__", "__len__"),
    operator.invert: ("__invert__", "_missing_"),
    len: ("__len__",),
}
_TESTS_OF_TEXT = (*COMPARISONS, operator.contains, str.startswith, str.endswith)


class Choice(ty.Type):
    options: tuple[object, ...] = field(compare=False)
    addresses: tuple[int, ...]  # by which the options are told apart
    only: int | None = None  # the position, if that is known
    kinds = ("i64",)
    family = ty.family_by("addresses")

    @classmethod
    def among(cls, options: Sequence[object]) -> Self:
        return cls(tuple(options), tuple(map(id, options)))

    @property
    def objects(self) -> tuple[object, ...]:
        """Those that it may be."""
        return self.options if self.only is None else (self.options[self.only],)

    @cached_property
    def cls(self) -> type | None:
        """Never `int`, since a union takes one word of that class for the number itself."""
        classes = set(map(type, self.options))
        return classes.pop() if len(classes) == 1 and int not in classes else None

    def merged(self, other: Self) -> ty.Type:
        return self if self == other else replace(self, only=None)

    def reboxed(self) -> ty.Type:
        return members_type(self.cls) or ty.Object(self.cls)

    def box(self, c: Context, value: Value) -> ir.Atom:
        if self.only is not None:
            return ir.address_of(self.objects[0])
        first = c.offset(ir.address_of(self.options), "PyTupleObject.ob_item")
        return c.borrow(c.element(first, value.atom, 8), 0, ir.FIXED)

    def unbox(self, c: Context, reference: ir.Atom, otherwise: ir.Block) -> Value:
        tests = [c.compare("eq", reference, ir.address_of(each)) for each in self.options]
        position = _first_of(c, tests)
        c.leave_unless(c.compare("sge", position, 0), otherwise)
        return Value(self, position)


def _first_of(c: Context, tests: Sequence[ir.Atom]) -> ir.Atom:
    """The position of the first test that holds, or -1."""
    position: ir.Atom = ir.word(-1)
    for index in reversed(range(len(tests))):
        position = c.select(tests[index], index, position)
    return position


def members_of(cls: type[enum.Enum]) -> tuple[enum.Enum, ...]:
    return tuple({id(member): member for member in cls.__members__.values()}.values())


def members_type(cls: type | None) -> Choice | None:
    """For an enum that is no int."""
    if cls is None or not issubclass(cls, enum.Enum) or issubclass(cls, int):
        return None
    members = members_of(cls)
    return Choice.among(members) if 0 < len(members) <= MOST_TESTED else None


def _loaded(c: Context, data: bytes, kind: ir.Kind, position: ir.Atom) -> ir.Atom:
    first = start_of(c, bytes, ir.address_of(data))
    return c.load(kind, c.element(first, position, int(kind[1:]) // 8), 0, ir.FIXED)


def looked_up(c: Context, results: Sequence[object], position: ir.Atom) -> Value:
    """`results[position]`, as a number if they are all of one sort."""
    classes = set(map(type, results))
    if all(each is results[0] for each in results):
        return constant(results[0])
    if type(None) in classes:  # which only a union is expected to hold
        some = next(each for each in results if each is not None)
        others = partial(looked_up, c, [some if e is None else e for e in results], position)
        is_none = looked_up(c, [each is None for each in results], position).atom
        return c.either(is_none, lambda: Value(ty.NONE), others)
    if classes == {bool}:
        if len(results) > 64:
            return boolean(c.nonzero(_loaded(c, bytes(map(bool, results)), "i8", position)))
        if results.count(True) == 1:
            return boolean(c.compare("eq", position, results.index(True)))
        bits = ir.word(sum(1 << index for index, result in enumerate(results) if result))
        return boolean(c.resized(c.binary("lshr", bits, position), "i1"))
    numbers = [each for each in results if type(each) is int and ty.I64.low <= each <= ty.I64.high]
    if len(numbers) == len(results):
        interval = ty.Int(min(numbers), max(numbers))
        if numbers == list(range(numbers[0], numbers[0] + len(numbers))):
            return Value(interval, c.binary("add", position, numbers[0], "nsw"))
        return Value(interval, _loaded(c, pack(f"{len(numbers)}q", *numbers), "i64", position))
    if classes == {float}:
        return Value(ty.FLOAT, _loaded(c, pack(f"{len(results)}d", *results), "f64", position))
    found = Choice.among(results)
    whole = members_type(found.cls)
    if whole and whole != found and set(found.addresses) <= set(whole.addresses):
        positions = [*map(whole.addresses.index, found.addresses)]
        return Value(whole, looked_up(c, positions, position).atom)
    return Value(found, position)


def is_own_method(c: Context, cls: type, name: str) -> bool:
    """Whether the program, and not Python's library, defines what the class has by this name."""
    c.class_attribute(cls, name)
    holder = next((each for each in cls.__mro__ if name in vars(each)), object)
    found = vars(holder).get(name)
    origin = found if isinstance(found, FunctionType) else holder
    return origin.__module__ not in ("builtins", "enum") and not hasattr(found, "__objclass__")


def _cases_of(value: Value) -> tuple[object, ...] | None:
    if isinstance(value.type, Choice):
        return value.type.objects
    if isinstance(value.type, ty.Tuple):
        parts = [_cases_of(part) for part in value.parts]
        items = tuple(cases[0] for cases in parts if cases and len(cases) == 1)
        return (items,) if len(items) == len(parts) else None
    return (value.known,) if type(value.known) in _PLAIN else None


def _is_pure(c: Context, case: object, methods: Sequence[str]) -> bool:
    if type(case) is tuple:
        return all(_is_pure(c, item, methods) for item in case)
    if not isinstance(case, enum.Enum):
        return type(case) in _PLAIN or not methods
    return not any(is_own_method(c, type(case), name) for name in methods)


def tabulated(
    function: Callable[..., object], methods: Sequence[str], c: Context, *operands: Value
) -> Value | None:
    """A function that only calls these special methods. None unless it works for every case."""
    found = [cases for each in operands if (cases := _cases_of(each))]
    if len(found) < len(operands) or prod(map(len, found)) > _MOST_CASES:
        return None
    if not all(_is_pure(c, case, methods) for cases in found for case in cases):
        return None
    try:
        results = [function(*cases) for cases in product(*found)]
    except (TypeError, ValueError, ArithmeticError):
        return None
    position: ir.Atom = ir.word(0)
    for operand, cases in zip(operands, found, strict=True):
        if len(cases) > 1:
            position = c.binary("add", c.binary("mul", position, len(cases)), operand.atom)
    return looked_up(c, results, position)


@rule.for_each((operator.is_, operator.is_not, *EQUALITIES), Choice, Choice, first=True)
def same_member(function: object, c: Context, left: Value, right: Value) -> Value:
    """Two members of one enum, which are equal only if they are one."""
    cls = need(left.type.cls)
    need(need(members_type(cls)).family == left.type.family == right.type.family)
    for name in _CALLED[function]:
        need(c.class_attribute(cls, name) is vars(object)[name])
    is_same = function in (operator.is_, operator.eq)
    return boolean(c.compare("eq" if is_same else "ne", left.atom, right.atom))


@rule.for_each(_CALLED, Choice, ..., first=True)
@rule.for_each(_CALLED, ty.Type, Choice, first=True)
def by_table(function: Callable[..., object], c: Context, *operands: Value) -> Value | None:
    return tabulated(function, _CALLED[function], c, *operands)


def _as_text(c: Context, value: Value) -> Value:
    """A choice of short strs as text in registers, and any other str as it is."""
    need(value.type.cls is str)
    if not isinstance(value.type, Choice):
        return value
    found = [bytes_of_constant(each, UTF_8) for each in value.type.options]
    encoded = [data for data in found if data is not None and len(data) <= HEAD_SIZE]
    need(len(encoded) == len(found) and sys.byteorder == "little")
    heads = b"".join(data.ljust(HEAD_SIZE, b"\0") for data in encoded)
    head = _loaded(c, heads, "i128", value.atom)
    return Value(Text(UTF_8, HEAD_SIZE), head, looked_up(c, [*map(len, encoded)], value.atom).atom)


@rule.for_each(_TESTS_OF_TEXT, Choice, ty.Type, either_order=True, first=True)
def on_text(function: object, c: Context, left: Value, right: Value) -> Value:
    return c.apply(function, _as_text(c, left), _as_text(c, right))


def position_among(c: Context, objects: Sequence[object], value: Value) -> ir.Atom:
    """Of the first that equals the value and has its class, or -1."""

    def position(case: object) -> int:
        alike = (it is case or (type(it) is type(case) in _PLAIN and it == case) for it in objects)
        return next((index for index, is_it in enumerate(alike) if is_it), -1)

    def test(option: object) -> ir.Atom:
        is_alike = type(option) is value.type.cls
        return c.apply(operator.eq, value, constant(option)).atom if is_alike else ir.FALSE

    found = tabulated(position, (), c, value)
    return c.as_int(found).atom if found else _first_of(c, [*map(test, objects)])


def can_be_among(given: ty.Type, objects: Sequence[object]) -> bool:
    if isinstance(given, Choice):
        return len(given.objects) <= _MOST_CASES
    is_alike = given.cls in _PLAIN and given.cls in set(map(type, objects))
    is_number = given.cls in (bool, int, float)
    return is_alike and len(objects) <= MOST_TESTED and not (is_number and "ref" in given.kinds)


@codec_of(definitions.Choice)
class ChoiceField(OverInteger[definitions.Choice]):
    def load(self, c: Context, at: Location, place: Value | None = None) -> Value:
        position = self.load_within(c, at, ty.Int(0, len(self.logical.values) - 1))
        return looked_up(c, self.logical.values, position.atom)

    def accepts(self, given: ty.Type) -> bool:
        return can_be_among(given, self.logical.values)

    def gives(self, loaded: ty.Type) -> bool:
        return loaded.family == Choice.among(self.logical.values).family

    def store_key(self, c: Context, at: Location, value: Value) -> Encoded | None:
        """Options of another class could equal the key, as 1.0 equals 1."""
        is_alike = set(map(type, self.logical.values)) == {value.type.cls}
        return super().store_key(c, at, value) if is_alike else None

    def fitted(self, c: Context, value: Value) -> tuple[Value, ir.Atom]:
        position = self.number_for(c, value)
        if (known := ir.integer_in(position)) is not None:
            return constant(self.logical.values[known]), boolean(known >= 0).atom
        if self.gives(value.type):
            return value, ir.TRUE
        found = looked_up(c, self.logical.values, c.math("smax", position, 0))
        return found, c.compare("sge", position, 0)

    def number_for(self, c: Context, converted: Value) -> ir.Atom:
        return position_among(c, self.logical.values, converted)
