"""Operators on values that are only likely to be numbers, or may be ints or floats.

Taking each union apart would give an arm for every pair of members. Here all the ways of being
wrong share one call, which is given each operand as an object or else as bits.
"""

from __future__ import annotations

import operator

from packed._compiler.infer.builder import FALSE, TRUE, address_of, word
from packed._compiler.infer.context import Context
from packed._compiler.infer.table import rule_for_each
from packed._compiler.infer.values.lattice import UNEXPECTED, Type, Union, Value, members_of
from packed._compiler.infer.values.scalars import FLOAT, Float, Int
from packed._compiler.ir.emitter import NO_OBJECT
from packed._compiler.ir.nodes import Atom
from packed._compiler.ops.numbers.integers import COMPARISONS, with_in_place

_ARITHMETIC = with_in_place("add", "sub", "mul", "truediv", "floordiv", "mod", "and", "or", "xor")
_FUNCTIONS = [*_ARITHMETIC, *COMPARISONS, operator.lshift, operator.rshift]


def _is_word(member: Type) -> bool:
    return (type(member), member.kinds) in ((Int, ("i64",)), (Float, ("f64",)))


def _encoded(c: Context, value: Value) -> tuple[Atom, Atom, Atom]:
    """The object or null, the bits, and whether those are a float's."""
    reference: Atom = NO_OBJECT
    bits: Atom = word(0)
    is_float: Atom = FALSE
    is_union = isinstance(value.type, Union)
    for member in sorted(value.parts if is_union else [value], key=lambda v: v.type.cls is float):
        if member.type == UNEXPECTED:
            reference = member.atom
        elif isinstance(member.type, Float):
            is_float = c.holds(value, member.type) if is_union else TRUE
            bits = c.select(is_float, c.emit("bitcast", "i64", member.atom), bits)
        else:
            bits = member.atom
    return reference, bits, is_float


@rule_for_each(with_in_place("add", "sub", "mul", "truediv"), Union, Union | Float)
@rule_for_each(with_in_place("add", "sub", "mul", "truediv"), Float, Union)
def ints_or_floats(function: object, c: Context, *operands: Value) -> Value | None:
    """Unless both are ints, Python works on floats."""
    unions = [each for each in operands if isinstance(each.type, Union)]
    for each in unions:
        members = members_of(each.type)
        if not (len(members) == 2 and FLOAT in members and all(map(_is_word, members))):
            return None
    if c.options.float32:
        return None
    are_ints = c.all_of(*(c.negated(c.holds(each, FLOAT)) for each in unions))
    ints = [part for each in unions for part in each.parts if part.type != FLOAT]
    floats = [c.narrowed(each, lambda member: member == FLOAT) or each for each in operands]
    return c.either(
        are_ints if len(ints) == len(operands) else FALSE,
        lambda: c.apply(function, *ints),
        lambda: c.apply(function, *floats),
    )


@rule_for_each(_FUNCTIONS, Union, Union | Int | Float)
@rule_for_each(_FUNCTIONS, Int | Float, Union)
def right_or_wrong(function: object, c: Context, *operands: Value) -> Value | None:
    members = [member for each in operands for member in members_of(each.type)]
    if UNEXPECTED not in members or not all(m == UNEXPECTED or _is_word(m) for m in members):
        return None
    numbers = [c.narrowed(each, _is_word) for each in operands]
    right = [each for each in numbers if each is not None]
    if len(right) < len(operands):
        return None

    def wrong() -> Value:
        c.attempt("doubt", (), FALSE)
        encoded = (atom for each in operands for atom in _encoded(c, each))
        return Value(UNEXPECTED, c.routine("call_on_numbers", address_of(function), *encoded))

    guesses = (each for each in operands if UNEXPECTED in members_of(each.type))
    are_right = c.all_of(*(c.compare("ne", each.atom, c.tag_of(UNEXPECTED)) for each in guesses))
    return c.either(are_right, lambda: c.apply(function, *right), wrong, likely=True)
