"""An `IntEnum` or `IntFlag`, held as its number. `numbers/integers.py` does its arithmetic."""

from __future__ import annotations

import enum
import operator
from collections.abc import Hashable, Sequence
from dataclasses import replace
from functools import lru_cache, partial, reduce
from typing import Self

from packed._compiler import ir
from packed._compiler.infer import Context, Value, constant, integer, rule, ty
from packed._compiler.infer.calls import call_class
from packed._compiler.ops.attributes import from_class
from packed._compiler.ops.logical import choice_values
from packed._compiler.ops.logical.choice_values import (
    is_plain_lookup,
    members_of_enum,
    position_among,
)
from packed._compiler.ops.logical.stored_numbers import OverInteger, Unboxed
from packed._compiler.ops.numbers import integers
from packed._compiler.ops.numbers.integers import as_int, clipped, within
from packed._compiler.ops.storage.codecs import codec_of
from packed._compiler.ops.storage.places import Location
from packed._schema.logical.enums import IntegerEnum

_BITWISE = ("and", "or", "xor")
_ARITHMETIC = ("add", "sub", "mul", "truediv", "floordiv", "mod", "divmod", "pow")
_OPERATORS = (*_BITWISE, *_ARITHMETIC, "lshift", "rshift")
_COMBINING = [function for name in _BITWISE for function in integers.with_in_place(name)]
# A class that gives any of these a meaning of its own is left to CPython.
_SPECIAL_METHODS = (
    *(f"__{side}{name}__" for name in _OPERATORS for side in ("", "r", "i")),
    *(f"__{name}__" for name in ("lt", "le", "gt", "ge", "eq", "ne", "bool", "contains")),
    *(f"__{name}__" for name in ("neg", "pos", "abs", "invert", "int", "float", "index", "round")),
)


class Numbered(ty.IntSubclass, Unboxed):
    """Unless `is_member`, it is a plain int if its number has no member, as a field then reads."""

    enum: type[enum.IntEnum | enum.IntFlag]
    is_member: bool = True

    @property
    def cls(self) -> type | None:
        return self.enum if self.is_member else None

    @property
    def family(self) -> Hashable:
        return Numbered, self.enum

    @property
    def is_flag(self) -> bool:
        return issubclass(self.enum, enum.Flag)

    def overrides(self, operation: str) -> bool:
        return self.is_flag and operation in (*_BITWISE, "invert")

    def merged(self, other: Self) -> ty.Type:
        number = self.number.merged(other.number)
        return Numbered(number, self.enum, self.is_member and other.is_member)

    def widened(self) -> ty.Type:
        return self.merged(replace(self, number=_reach(self.enum, self.number)))

    def reboxed(self) -> ty.Type:
        return Numbered(_reach(self.enum), self.enum)

    def convert(self, c: Context, value: Value) -> Value:
        return Value(self, c.resized(value.atom, self.kinds[0]))

    def box(self, c: Context, value: Value) -> ir.Atom:
        reading, number = lru_cache(4096)(IntegerEnum(self.enum).load), as_int(c, value)
        if self.is_member and self.number.low == self.number.high:
            return ir.address_of(reading(self.number.low))
        if self.is_member and not self.is_flag and (member := _by_position(c, self, number)):
            return member
        return c.invoke(reading, number)

    def unbox(self, c: Context, reference: ir.Atom, otherwise: ir.Block) -> Value:
        c.leave_unless(c.has_class(reference, self.enum), otherwise)
        wider = self.number.reboxed()
        assert isinstance(wider, ty.Int)
        number = wider.number_in(c, reference, otherwise)
        c.leave_unless(within(c, number, self.number), otherwise)
        return self.convert(c, number)

    def __str__(self) -> str:
        return self.enum.__name__


def _numbers(cls: type[enum.Enum]) -> list[int]:
    return [int.__int__(member) for member in members_of_enum(cls)]  # type: ignore[arg-type]


def _reach(cls: type[enum.Enum], present: ty.Int = ty.Int(0, 0)) -> ty.Int:  # noqa: B008
    """An interval with room for every member, which is the same whichever of them is present."""
    numbers = [present.low, present.high, *_numbers(cls)]
    wide = ty.I64 if max(numbers) <= ty.I64.high else ty.WIDE
    return wide if min(numbers) < 0 else ty.Int(0, wide.high)


def _by_position(c: Context, numbered: Numbered, number: Value) -> ir.Atom | None:
    members = members_of_enum(numbered.enum)
    if len(members) > 16 or not is_plain_lookup(c, numbered.enum):
        return None
    position = position_among(c, _numbers(numbered.enum), number)
    return c.box(Value(choice_values.Choice(choice_values.Options(members)), position))


def _is_usual(cls: type) -> bool:
    if not (issubclass(cls, enum.Enum) and issubclass(cls, int) and cls.__members__):
        return False
    own = (each for each in cls.__mro__ if each.__module__ not in ("enum", "builtins"))
    methods = (vars(each)[name] for each in own for name in _SPECIAL_METHODS if name in vars(each))
    if any(getattr(method, "__module__", None) != "enum" for method in methods):
        return False
    return all(
        type(member._value_) is int
        and member._value_ == member
        and ty.WIDE.low <= member <= ty.WIDE.high
        for member in cls.__members__.values()
    )


def enum_type(cls: type) -> Numbered | None:
    return Numbered(_reach(cls), cls) if _is_usual(cls) else None


ty.class_classifier(enum_type)


@ty.classifier
def member_type(value: object, depth: int) -> ty.Type | None:
    whole = enum_type(type(value))
    if whole is None or not isinstance(value, int):
        return None
    return whole if whole.number.low <= value <= whole.number.high else ty.Object(type(value))


@ty.folder
def member_literal(value: object) -> Value | None:
    whole = member_type(value, 0)
    if not (isinstance(whole, Numbered) and isinstance(value, int)):
        return None
    return _member(whole.enum, integer(int(value)))


def _member(cls: type[enum.IntEnum | enum.IntFlag], number: Value) -> Value:
    return Value(Numbered(number.bounds, cls), number.atom)


def _single_bits(cls: type[enum.Enum]) -> int:
    return reduce(operator.or_, (n for n in _numbers(cls) if n > 0 and n.bit_count() == 1), 0)


def _is_plain_combination(c: Context, cls: type[enum.Enum], number: Value) -> ir.Atom:
    """Whether the number has only bits that flags stand for."""
    others = c.apply(operator.and_, number, constant(_single_bits(cls)))
    return c.apply(operator.eq, others, number).atom


def _has_member(c: Context, cls: type[enum.Enum], number: Value) -> ir.Atom:
    """Whether the class is sure to have a member for the number. A flag may have one even so."""
    if issubclass(cls, enum.Flag):
        if getattr(cls, "_boundary_", None) is enum.KEEP:
            return within(c, number, ty.Int(0, ty.WIDE.high))
        return _is_plain_combination(c, cls, number)
    runs: list[ty.Int] = []
    for each in sorted(_numbers(cls)):
        is_next = runs and runs[-1].high + 1 == each
        runs.append(ty.Int(runs.pop().low if is_next else each, each))
    return c.any_of(*(within(c, number, run) for run in runs))


def _is_member(c: Context, value: Value) -> ir.Atom:
    assert isinstance(value.type, Numbered)
    return ir.TRUE if value.type.is_member else _has_member(c, value.type.enum, as_int(c, value))


@rule(call_class)
def member_by_value(
    c: Context, cls: type, arguments: Sequence[Value], keywords: dict[str, Value]
) -> Value | None:
    whole = enum_type(cls) if len(arguments) == 1 and not keywords else None
    if whole is None or not isinstance(arguments[0].type, ty.Whole):
        return None
    if type(cls).__call__ is not enum.EnumType.__call__:
        return None
    number = as_int(c, arguments[0])
    exists = _has_member(c, whole.enum, number)
    member = _member(whole.enum, clipped(c, number, _reach(whole.enum, number.bounds)))
    if whole.is_flag and not is_plain_lookup(c, cls):
        return None
    if whole.is_flag or not is_plain_lookup(c, cls):
        return c.usually(exists, lambda: member, ty.UNEXPECTED, cls, *arguments)
    c.check(exists, cls, number)
    return member


def _no_attribute(name: str, number: int) -> None:
    getattr(number, name)


@rule(getattr, Numbered, ty.Known)
def attribute(c: Context, value: Value, given: Value) -> Value | None:
    assert isinstance(value.type, Numbered)
    cls, name, number = value.type.enum, str(given.known), as_int(c, value)
    is_standard = choice_values.is_standard_attribute(c, cls, name)
    if not (is_standard or choice_values.is_from_class(c, cls, name)) or not is_plain_lookup(
        c, cls
    ):
        return None
    members = members_of_enum(cls)
    if is_standard and "name" in name and len(members) > choice_values.MOST_TESTED:
        return None

    def of_member() -> Value:
        if not is_standard:
            return from_class(c, _member(cls, number), name)
        if "value" in name:
            return number
        position = position_among(c, _numbers(cls), number)
        listed = partial(choice_values.looked_up, c, [each._name_ for each in members], position)
        is_listed = c.compare("sge", position, 0) if issubclass(cls, enum.Flag) else ir.TRUE
        return c.usually(is_listed, listed, ty.UNEXPECTED, getattr, value, given)

    if value.type.is_flag or hasattr(int, name):
        return c.usually(_is_member(c, value), of_member, ty.UNEXPECTED, getattr, value, given)
    c.check(_is_member(c, value), _no_attribute, name, number)
    return of_member()


def _flag_class(c: Context, left: Value, right: Value) -> type[enum.IntEnum | enum.IntFlag] | None:
    """The class whose operator is called, if the operands are flags of it and plain ints."""
    types = [each.type for each in (left, right) if not isinstance(each.type, ty.Int)]
    classes = {each.enum if isinstance(each, Numbered) and each.is_flag else None for each in types}
    cls = classes.pop() if len(classes) == 1 else None
    return cls if cls and is_plain_lookup(c, cls) else None


def _are_members(c: Context, *values: Value) -> ir.Atom:
    return c.all_of(*(_is_member(c, each) for each in values if isinstance(each.type, Numbered)))


@rule.for_each(_COMBINING, Numbered, ty.Whole)
@rule.for_each(_COMBINING, ty.Int, Numbered)
def combine(function: object, c: Context, left: Value, right: Value) -> Value | None:
    cls = _flag_class(c, left, right)
    if cls is None:
        return None
    numbers = as_int(c, left), as_int(c, right)

    def natively() -> Value:
        number = c.compute(function, *numbers)
        is_usual = c.all_of(_are_members(c, left, right), _has_member(c, cls, number))
        return c.usually(
            is_usual, lambda: _member(cls, number), ty.UNEXPECTED, function, left, right
        )

    # A negative number and one past i64 can give 65 bits, of which a flag keeps fewer.
    fit = (
        c.all_of(*(within(c, n, room) for n in numbers))
        for room in (ty.I64, ty.Int(0, ty.WIDE.high))
    )
    return c.usually(c.any_of(*fit), natively, ty.UNEXPECTED, function, left, right)


@rule(operator.invert, Numbered)
def invert(c: Context, value: Value) -> Value | None:
    """Which bits an inverted flag has depends on the version of Python, so that is asked."""
    cls = _flag_class(c, value, value)
    if cls is None or min(_numbers(cls)) < 0:
        return None
    every, named = int(~cls(0)), _single_bits(cls)
    if every & named != named or any(int(~each) != every ^ int(each) for each in cls):
        return None
    number = as_int(c, value)
    inverted = partial(c.compute, operator.xor, number, constant(every))
    if named & (named + 1) == 0 and number.bounds.lies_within(ty.Int(0, named)):
        return _member(cls, inverted())
    is_usual = _is_plain_combination(c, cls, number)
    return c.usually(
        is_usual, lambda: _member(cls, inverted()), ty.UNEXPECTED, operator.invert, value
    )


@rule(operator.contains, Numbered, Numbered)
def contains(c: Context, flags: Value, wanted: Value) -> Value | None:
    if _flag_class(c, flags, wanted) is None:
        return None

    def natively() -> Value:
        bits = as_int(c, wanted)
        return c.apply(operator.eq, c.apply(operator.and_, as_int(c, flags), bits), bits)

    is_usual = _are_members(c, flags, wanted)
    return c.usually(is_usual, natively, ty.UNEXPECTED, operator.contains, flags, wanted)


rule(operator.truth, Numbered)(lambda c, value: c.apply(operator.truth, as_int(c, value)))


@codec_of(IntegerEnum)
class EnumField(OverInteger):
    @property
    def enum(self) -> type[enum.IntEnum | enum.IntFlag]:
        assert self.info.logical is not None
        return self.info.logical.classes[0]

    def is_native(self) -> bool:
        return _is_usual(self.enum)

    def _read(self, c: Context, number: Value, is_member: bool = False) -> Value:
        cls = self.enum
        keeps_all = getattr(cls, "_boundary_", None) is enum.KEEP and number.bounds.low >= 0
        is_member |= keeps_all and is_plain_lookup(c, cls)
        return Value(Numbered(number.bounds, cls, is_member), number.atom)

    def load(self, c: Context, at: Location, place: Value | None = None) -> Value:
        return self._read(c, self.integer.load(c, at))

    def accepts(self, given: ty.Type) -> bool:
        return isinstance(given, ty.Whole)

    def gives(self, loaded: ty.Type) -> bool:
        return isinstance(loaded, Numbered) and loaded.enum is self.enum

    def fitted(self, c: Context, value: Value) -> tuple[Value, ir.Atom]:
        number, interval = as_int(c, value), self.integer.interval
        return self._read(c, clipped(c, number, interval)), within(c, number, interval)

    def convert(self, c: Context, value: Value) -> Value:
        is_own = c.options.checked and value.type.cls is self.enum
        return self._read(c, self.integer.convert(c, value), is_own)
