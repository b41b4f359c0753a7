"""What a member of an `IntEnum` or `IntFlag` has that its integer lacks."""

import dataclasses
import enum
import functools
import operator
from typing import Any

from numba.core import types

from packed._jit.codegen import fingerprints
from packed._jit.codegen.emit import FALSE, TRUE, WORD, Code, Value
from packed._jit.codegen.errors import Missing, Refusal
from packed._jit.ops.numbers import integers
from packed._jit.types.base import each_case, unite
from packed._jit.types.invocables import call_numba
from packed._jit.types.members import (
    LooseFlag,
    Member,
    boundary,
    flag_mask,
    is_flag,
    is_member,
    member_type,
)
from packed._jit.types.wholes import DOUBLE_WORD, Whole, is_whole, require_room, whole

_MOST_NAMED_BITS = 8


def own_attribute(kind: Any, name: str) -> Any:
    """What the enum's author defined under this name, or `dataclasses.MISSING`."""
    for cls in kind.instance_class.__mro__:
        if name in vars(cls) and not fingerprints.is_library(cls):
            return vars(cls)[name]
    return dataclasses.MISSING


def _any_of(code: Code, number: Whole, values: list[int]) -> Any:
    tests = [integers.compare(code, "==", number, integers.literal(each)) for each in values]
    return functools.reduce(code.builder.or_, tests, FALSE)


def is_named(code: Code, member: Value) -> Any:
    """Whether it is a member, and not a number that a field held in place of one."""
    if not is_member(member.type):
        return TRUE
    if isinstance(member.type, LooseFlag):
        cls = member.type.instance_class
        if boundary(cls) is enum.KEEP:
            return code.compare(member.ll, ">=", 0)
        return code.builder.not_(code.has_bits(member.ll, ~flag_mask(cls)))
    if is_flag(member.type):
        return TRUE
    values = [each.value for each in member.type.instance_class]
    return _any_of(code, whole(code, member), values)


def require_named(code: Code, member: Value, attribute: str) -> None:
    name = member.type.instance_class.__name__
    message = f"this number names no member of {name}, and an int has no attribute {attribute!r}"
    code.require(is_named(code, member), AttributeError, message)


def member_or_number(code: Code, member: Value) -> Value:
    """The two cases apart, for the few operations that treat them differently."""
    cases = [
        Value(kind, member.ll)
        for kind in (Member(member.type.instance_class, member.type.dtype), member.type.dtype)
    ]
    kind = unite(case.type for case in cases)
    chosen = code.builder.select(is_named(code, member), *(code.cast(x, kind) for x in cases))
    return Value(kind, chosen)


def _name_by_search(code: Code, member: Value) -> Value:
    value, name = Value(member.type.dtype, member.ll), code.zero(types.unicode_type).ll
    for each in member.type.instance_class:
        is_it = call_numba(code, operator.eq, value, code.constant(each.value)).ll
        name = code.builder.select(
            is_it, code.cast(code.constant(each.name), types.unicode_type), name
        )
    return Value(types.unicode_type, name)


def _name(code: Code, member: Value) -> Value:
    cls, builder = member.type.instance_class, code.builder
    if not isinstance(member.type.dtype, types.Integer):
        return _name_by_search(code, member)
    names = {each.value: each.name for each in cls.__members__.values()}
    if issubclass(cls, enum.Flag):
        mask = flag_mask(cls)
        combinations = range(mask + 1 if mask.bit_length() <= _MOST_NAMED_BITS else 1)
        names |= {bits: cls(bits).name for bits in combinations if bits & mask == bits}
    kind = types.Optional(types.unicode_type) if None in names.values() else types.unicode_type
    result = code.variable(code.zero(kind).ll)
    unnamed, done = builder.append_basic_block("unnamed"), builder.append_basic_block("named")
    switch = builder.switch(member.ll, unnamed)
    for value, name in names.items():
        builder.position_at_end(builder.append_basic_block("name"))
        switch.add_case(WORD(value), builder.block)
        builder.store(code.cast(code.constant(name), kind), result)
        builder.branch(done)
    builder.position_at_end(unnamed)
    code.fail(ValueError, f"compiled code cannot name this {cls.__name__}: use .value")
    builder.position_at_end(done)
    return Value(kind, builder.load(result))


def attribute(code: Code, name: str, member: Value) -> Value:
    if name not in ("value", "name"):
        raise Missing(AttributeError, f"{member.type} has no attribute {name!r} in compiled code")
    require_named(code, member, name)
    if name == "name":
        return _name(code, member)
    code.context.nrt.incref(code.builder, member.type.dtype, member.ll)
    return Value(member.type.dtype, member.ll)


def as_mixed_in(value: Value) -> Value | None:
    """The str or float that a member also is, if its enum derives from that; else None."""
    is_mixed = issubclass(value.type.instance_class, str | float)
    return Value(value.type.dtype, value.ll) if is_mixed else None


def _made_positive(code: Code, cls: Any, number: Any) -> Any:
    """A flag counts a negative number down from the power of two above the class's members, or
    above the number itself if that has bits which no member has."""
    builder, kind, mask = code.builder, number.type, flag_mask(cls)
    top = 1 << mask.bit_length()
    length = builder.sub(kind(kind.width), builder.ctlz(builder.neg(number), FALSE))
    own = builder.shl(kind(1), builder.and_(length, kind(kind.width - 1)))
    is_foreign = code.compare(number, "<", -top), code.has_bits(number, (top - 1) ^ mask)
    is_own = builder.and_(builder.or_(*is_foreign), builder.icmp_unsigned(">", own, kind(top)))
    raised = builder.add(number, builder.select(is_own, own, kind(top)))
    return builder.select(code.compare(number, "<", 0), raised, number)


def _flag(code: Code, cls: Any, number: Any, is_signed: bool) -> Value:
    """`cls(number)`, of an int64 or else of an integer in 128 bits."""
    builder, mask, rule = code.builder, flag_mask(cls), boundary(cls)
    kind = member_type(cls, types.int64 if number.type == WORD else types.uint64)
    if kind.dtype == types.uint64:
        number = builder.sext(number, DOUBLE_WORD)
    if rule is enum.CONFORM:
        number = builder.and_(number, number.type(mask))
    elif is_signed:
        if code.options.exact:
            require_room(code, code.compare(number, ">", -(2**63)) if number.type == WORD else TRUE)
        number = _made_positive(code, cls, number)
    if rule in (enum.STRICT, enum.EJECT):
        is_known = builder.not_(code.has_bits(number, ~mask))
        code.require(is_known, ValueError, f"this number is not a valid {cls.__name__}")
    if code.options.exact and number.type != WORD:
        require_room(code, code.compare(number, "<", 2**64))
    return Value(kind, builder.trunc(number, WORD))


def _widths(code: Code, *numbers: Whole) -> list[Any]:
    is_large = any(number.is_large for number in numbers)
    return [number.doubled(code) if is_large else number.bits for number in numbers]


def combine_flag(code: Code, name: str, flag: Value, other: Value) -> Value:
    """`&`, `|` or `^`, which give a flag."""
    number = whole(code, other)
    instruction = code.builder.xor if name == "xor" else getattr(code.builder, f"{name}_")
    bits = instruction(*_widths(code, whole(code, flag), number))
    is_signed = name != "and" and number.is_signed and not is_flag(other.type)
    return _flag(code, flag.type.instance_class, bits, is_signed)


def invert_flag(code: Code, flag: Value) -> Value:
    cls = flag.type.instance_class
    inverse = code.builder.not_(*_widths(code, whole(code, flag)))
    if boundary(cls) is enum.KEEP:
        return _flag(code, cls, inverse, True)
    return _flag(code, cls, code.builder.and_(inverse, inverse.type((~cls(0)).value)), False)


def flag_contains(code: Code, flags: Value, wanted: Value) -> Value:
    if not is_flag(flags.type):
        raise Missing(TypeError, "this number is no flag, so `in` cannot search it")
    cls = flags.type.instance_class
    if getattr(wanted.type, "instance_class", None) is not cls:
        raise Missing(TypeError, f"`in` on a {cls.__name__} takes another, not {wanted.type}")
    found = code.compare(code.builder.and_(flags.ll, wanted.ll), "==", wanted.ll)
    return Value(types.boolean, found)


def member_of(code: Code, cls: Any, value: Value) -> Value:
    """`Side(n)`."""
    if own_attribute(member_type(cls), "_missing_") is not dataclasses.MISSING:
        raise Refusal(f"{cls.__name__} has its own _missing_, which compiled code would not call")

    def look_up(case: Value) -> Value:
        if case.type == types.none:
            raise Missing(ValueError, f"None is not a valid {cls.__name__}")
        if not is_whole(case.type):
            raise Refusal(f"in compiled code, {cls.__name__}() takes an integer, not {case.type}")
        number = whole(code, case)
        if issubclass(cls, enum.Flag):
            return _flag(code, cls, _widths(code, number)[0], number.is_signed)
        is_valid = _any_of(code, number, [each.value for each in cls])
        code.require(is_valid, ValueError, f"this number is not a valid {cls.__name__}")
        return Value(member_type(cls), number.bits)

    return each_case(code, value, look_up)
