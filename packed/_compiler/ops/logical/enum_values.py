"""The members of enums. An `IntEnum` or `IntFlag` is held as its number, and any other as a choice.

`numbers/integers.py` does the arithmetic of the first sort.
"""

from __future__ import annotations

import enum
import operator
from dataclasses import replace
from functools import lru_cache, partial
from typing import Self, cast

from packed._compiler import ir
from packed._compiler.infer import Arguments, Context, Keywords, Value, constant, need, rule, ty
from packed._compiler.infer.calls import call_class
from packed._compiler.ops.attributes import from_class
from packed._compiler.ops.logical import choice_values
from packed._compiler.ops.logical.choice_values import Choice, is_own_method, members_of
from packed._compiler.ops.logical.stored_numbers import OverInteger, Unboxed
from packed._compiler.ops.numbers.integers import with_in_place
from packed._compiler.ops.storage.codecs import codec_of
from packed._compiler.ops.storage.places import Location
from packed._schema.logical.enums import IntegerEnum

_BITWISE = ("and", "or", "xor")
_ARITHMETIC = ("add", "sub", "mul", "truediv", "floordiv", "mod", "divmod", "pow")
_OPERATORS = (*_BITWISE, *_ARITHMETIC, "lshift", "rshift")
_NATURAL = ty.Int(0, ty.WIDE.high)
# A class that gives any of these a meaning of its own is left to CPython.
_SPECIAL_METHODS = (
    *(f"__{side}{name}__" for name in _OPERATORS for side in ("", "r", "i")),
    *(f"__{name}__" for name in ("lt", "le", "gt", "ge", "eq", "ne", "bool", "contains")),
    *(f"__{name}__" for name in ("neg", "pos", "abs", "invert", "int", "float", "index", "round")),
    *(f"__{name}__" for name in ("floor", "ceil", "trunc", "complex")),
)


class Numbered(ty.IntSubclass, Unboxed):
    """Unless `is_member`, it is a plain int if its number has no member, as a field then reads."""

    enum: type[enum.Enum]
    is_member: bool = True
    family = ty.family_by("enum")

    @property
    def cls(self) -> type | None:
        return self.enum if self.is_member else None

    @property
    def is_flag(self) -> bool:
        return issubclass(self.enum, enum.Flag)

    @property
    def numbers(self) -> list[int]:
        """Those of the members."""
        return [member._value_ for member in members_of(self.enum)]

    @property
    def single_bits(self) -> int:
        return sum({number for number in self.numbers if number > 0 and number.bit_count() == 1})

    @property
    def keeps_all_bits(self) -> bool:
        return getattr(self.enum, "_boundary_", None) is enum.KEEP

    def of(self, number: Value) -> Value:
        """The member that has this number."""
        return Value(Numbered(number.bounds, self.enum), number.atom)

    def is_combination(self, c: Context, number: Value) -> ir.Atom:
        """Whether the number has only bits that flags stand for."""
        return c.apply(operator.eq, c.apply(operator.and_, number, self.single_bits), number).atom

    def has_member(self, c: Context, number: Value) -> ir.Atom:
        """Whether the class is sure to have a member for the number. A flag may have one anyway."""
        if self.is_flag and self.keeps_all_bits:
            return c.fits(number, _NATURAL)
        if self.is_flag:
            return self.is_combination(c, number)
        runs: list[ty.Int] = []
        for each in sorted(self.numbers):
            is_next = runs and runs[-1].high + 1 == each
            runs.append(ty.Int(runs.pop().low if is_next else each, each))
        return c.any_of(*(c.fits(number, run) for run in runs))

    def overrides(self, operation: str) -> bool:
        return self.is_flag and operation in (*_BITWISE, "invert")

    def refuse(self, failure: object, *given: int) -> None:
        assert callable(failure)
        failure(*given[:-1], IntegerEnum(self.enum).load(given[-1]))

    def merged(self, other: Self) -> ty.Type:
        number = self.number.merged(other.number)
        return Numbered(number, self.enum, self.is_member and other.is_member)

    def widened(self) -> Self:
        """With room for every member, which is the same whichever of them is present."""
        numbers = [self.number.low, self.number.high, *self.numbers]
        wide = ty.I64 if max(numbers) <= ty.I64.high else ty.WIDE
        room = wide if min(numbers) < 0 else ty.Int(0, wide.high)
        return replace(self, number=self.number.merged(room))

    def reboxed(self) -> ty.Type:
        return Numbered(ty.Int(0, 0), self.enum).widened()

    def convert(self, c: Context, value: Value) -> Value:
        return Value(self, c.resized(value.atom, self.kinds[0]))

    def box(self, c: Context, value: Value) -> ir.Atom:
        reading, number = lru_cache(4096)(IntegerEnum(self.enum).load), c.as_int(value)
        if self.is_member and self.number.low == self.number.high:
            return ir.address_of(reading(self.number.low))
        is_few = self.is_member and not self.is_flag and len(self.numbers) <= 16
        if is_few and _is_plain_lookup(c, self.enum):
            position = choice_values.position_among(c, self.numbers, number)
            return c.box(Value(Choice.among(members_of(self.enum)), position))
        return c.invoke(reading, number)

    def unbox(self, c: Context, reference: ir.Atom, otherwise: ir.Block) -> Value:
        c.leave_unless(c.has_class(reference, self.enum), otherwise)
        wider = ty.I64 if self.number.lies_within(ty.I64) else ty.WIDE
        number = wider.number_in(c, reference, otherwise)
        c.leave_unless(c.fits(number, self.number), otherwise)
        return self.convert(c, number)

    def __str__(self) -> str:
        return self.enum.__name__


def _is_usual(cls: type) -> bool:
    if not (issubclass(cls, enum.Enum) and issubclass(cls, int) and cls.__members__):
        return False
    own = (each for each in cls.__mro__ if each.__module__ not in ("enum", "builtins"))
    methods = (vars(each)[name] for each in own for name in _SPECIAL_METHODS if name in vars(each))
    if any(getattr(method, "__module__", None) != "enum" for method in methods):
        return False
    members = cls.__members__.values()
    are_ints = all(type(each._value_) is int and each._value_ == each for each in members)
    return are_ints and all(ty.WIDE.low <= each <= ty.WIDE.high for each in members)


@ty.class_classifier
def enum_type(cls: type) -> ty.Type | None:
    if _is_usual(cls):
        return Numbered(ty.Int(0, 0), cls).widened()
    return choice_values.members_type(cls)


@ty.folder
def member_literal(value: object) -> Value | None:
    whole = enum_type(type(value))
    if isinstance(whole, Choice) and id(value) in whole.addresses:
        position = whole.addresses.index(id(value))
        return Value(replace(whole, only=position), ir.word(position))
    if isinstance(whole, Numbered) and isinstance(value, int):
        number = ty.integer(int(value))
        return whole.of(number) if number.bounds.lies_within(whole.number) else None
    return None


@ty.classifier
def member_type(value: object, depth: int) -> ty.Type | None:
    """A combination of flags may be none of the values that its class's type has."""
    whole = enum_type(type(value))
    return whole and (whole if member_literal(value) else ty.Object(type(value)))


@rule(getattr, type, str, first=True)
def member_by_name(c: Context, cls: type, name: str) -> Value:
    """An enum's members cannot be replaced, so this needs no watch."""
    need(isinstance(cls, enum.EnumType) and name in cls.__members__)
    return constant(getattr(cls, name))


def _is_plain_lookup(c: Context, cls: type) -> bool:
    """Whether calling the enum with a value gives the member that has it, or else raises."""
    return type(cls).__call__ is enum.EnumType.__call__ and not is_own_method(c, cls, "_missing_")


@rule(call_class)
def member_by_value(c: Context, cls: type, arguments: Arguments, keywords: Keywords) -> Value:
    need(len(arguments) == 1 and not keywords and type(cls).__call__ is enum.EnumType.__call__)
    whole, (given,) = need(enum_type(cls)), arguments
    if isinstance(whole, Numbered):
        return _by_number(c, whole, given)
    values = [member._value_ for member in members_of(cls)]
    need(not issubclass(cls, enum.Flag) and set(map(type, values)) == {given.type.cls})
    need(choice_values.can_be_among(given.type, values) and _is_plain_lookup(c, cls))
    position = choice_values.position_among(c, values, given)
    c.require(c.compare("sge", position, 0), cls, given)
    return Value(whole, position)


def _by_number(c: Context, whole: Numbered, given: Value) -> Value:
    need(isinstance(given.type, ty.Whole))
    is_plain, number = _is_plain_lookup(c, whole.enum), c.as_int(given)
    need(is_plain or not whole.is_flag)
    exists = whole.has_member(c, number)
    member = whole.of(c.clipped(number, ty.WIDE))
    if whole.is_flag or not is_plain:
        return c.usually(exists, lambda: member, ty.UNEXPECTED, whole.enum, given)
    c.check(exists, whole.enum, given)
    return member


def _are_members(c: Context, *values: Value) -> ir.Atom:
    """Whether none that has an enum's type is in fact a plain int."""
    unsure = (v for v in values if isinstance(v.type, Numbered) and not v.type.is_member)
    return c.all_of(*(each.type_as(Numbered).has_member(c, c.as_int(each)) for each in unsure))


def _is_standard(c: Context, cls: type[enum.Enum], name: str) -> bool:
    """Whether an attribute is the name or value that `enum` gives to a member.

    Any other is declined, unless every member has it from its class.
    """
    need(not is_own_method(c, cls, "__getattribute__"))
    if name in ("name", "value", "_name_", "_value_") and not is_own_method(c, cls, name):
        return True
    need(not any(name in vars(member) for member in members_of(cls)))
    return False


@rule(getattr, Choice, str)
def attribute_of_choice(c: Context, member: Value, name: str) -> Value | None:
    cls = need(member.type.cls)
    need(issubclass(cls, enum.Enum))
    if _is_standard(c, cls, name):
        return choice_values.tabulated(operator.attrgetter(name), (), c, member)
    return from_class(c, member, name)


def _no_attribute(name: str, number: int) -> None:
    getattr(number, name)


@rule(getattr, Numbered, str)
def attribute(c: Context, value: Value, name: str) -> Value:
    whole, number = value.type_as(Numbered), c.as_int(value)
    is_standard = _is_standard(c, whole.enum, name)
    need(_is_plain_lookup(c, whole.enum))
    names = [each._name_ for each in members_of(whole.enum)]
    need(not (is_standard and "name" in name) or len(names) <= choice_values.MOST_TESTED)

    def of_member() -> Value:
        if not is_standard:
            return from_class(c, whole.of(number), name)
        if "value" in name:
            return number
        position = choice_values.position_among(c, whole.numbers, number)
        listed = partial(choice_values.looked_up, c, names, position)
        is_listed = c.compare("sge", position, 0) if whole.is_flag else ir.TRUE
        return c.usually(is_listed, listed, ty.UNEXPECTED, getattr, value, name)

    if whole.is_flag or hasattr(int, name):
        return c.usually(_are_members(c, value), of_member, ty.UNEXPECTED, getattr, value, name)
    c.check(_are_members(c, value), _no_attribute, name, number)
    return of_member()


def _flag_type(c: Context, *operands: Value) -> Numbered:
    """That of the class whose operator is called. The operands must be its flags, or plain ints."""
    first, *others = (each for each in operands if not isinstance(each.type, ty.Int))
    need(all(each.type.family == first.type.family for each in others))
    flag = first.type_as(Numbered)
    need(flag.is_flag and _is_plain_lookup(c, flag.enum))
    return flag


@rule.for_each(with_in_place(*_BITWISE), Numbered, ty.Whole)
@rule.for_each(with_in_place(*_BITWISE), ty.Int, Numbered)
def combine(function: object, c: Context, *pair: Value) -> Value:
    flag, numbers = _flag_type(c, *pair), [*map(c.as_int, pair)]

    def natively() -> Value:
        number = c.compute(function, *numbers)
        is_usual = c.all_of(_are_members(c, *pair), flag.has_member(c, number))
        return c.usually(is_usual, lambda: flag.of(number), ty.UNEXPECTED, function, *pair)

    # A negative number and one past i64 can give 65 bits, of which a flag keeps fewer.
    fit = (c.all_of(*(c.fits(each, room) for each in numbers)) for room in (ty.I64, _NATURAL))
    return c.usually(c.any_of(*fit), natively, ty.UNEXPECTED, function, *pair)


@rule(operator.invert, Numbered)
def invert(c: Context, value: Value) -> Value:
    """Which bits an inverted flag has depends on the version of Python, so that is asked."""
    flag, number = _flag_type(c, value), c.as_int(value)
    need(min(flag.numbers) >= 0)
    cls = cast(type[enum.IntFlag], flag.enum)
    every, named = int(~cls(0)), flag.single_bits
    need(every & named == named and all(int(~each) == every ^ int(each) for each in cls))
    is_sure = named & (named + 1) == 0 and number.bounds.lies_within(ty.Int(0, named))
    is_usual = ir.TRUE if is_sure else flag.is_combination(c, number)

    def natively() -> Value:
        return flag.of(c.compute(operator.xor, number, every))

    return c.usually(is_usual, natively, ty.UNEXPECTED, operator.invert, value)


@rule(operator.contains, Numbered, Numbered)
def contains(c: Context, flags: Value, wanted: Value) -> Value:
    _flag_type(c, flags, wanted)

    def natively() -> Value:
        bits = c.as_int(wanted)
        return c.apply(operator.eq, c.apply(operator.and_, c.as_int(flags), bits), bits)

    is_usual = _are_members(c, flags, wanted)
    return c.usually(is_usual, natively, ty.UNEXPECTED, operator.contains, flags, wanted)


rule(operator.truth, Numbered)(lambda c, value: c.apply(operator.truth, c.as_int(value)))


@codec_of(IntegerEnum)
class EnumField(OverInteger[IntegerEnum]):
    def is_native(self) -> bool:
        return _is_usual(self.logical.cls)

    def _read(self, c: Context, number: Value, is_member: bool = False) -> Value:
        found = Numbered(number.bounds, self.logical.cls)
        keeps_it = found.keeps_all_bits and number.bounds.low >= 0
        is_member |= keeps_it and _is_plain_lookup(c, found.enum)
        return Value(replace(found, is_member=is_member), number.atom)

    def load(self, c: Context, at: Location, place: Value | None = None) -> Value:
        return self._read(c, self.integer.load(c, at))

    def accepts(self, given: ty.Type) -> bool:
        return isinstance(given, ty.Whole)

    def gives(self, loaded: ty.Type) -> bool:
        return isinstance(loaded, Numbered) and loaded.enum is self.logical.cls

    def fitted(self, c: Context, value: Value) -> tuple[Value, ir.Atom]:
        number, interval = c.as_int(value), self.integer.interval
        return self._read(c, c.clipped(number, interval)), c.fits(number, interval)

    def convert(self, c: Context, value: Value) -> Value:
        is_own = c.options.checked and value.type.cls is self.logical.cls
        return self._read(c, self.integer.convert(c, value), is_own)
