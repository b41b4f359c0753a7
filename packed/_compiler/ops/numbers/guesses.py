"""Operators on values that are only likely to be numbers, or may be ints or floats.

Taking each union apart would give an arm for every pair of members. Here all the ways of being
wrong share one call, which is given each operand as an object or else as bits.
"""

from __future__ import annotations

import operator

from packed._compiler import ir
from packed._compiler.infer import Context, Value, need, rule, ty
from packed._compiler.ops.numbers.integers import COMPARISONS, with_in_place

_ON_FLOATS = with_in_place("add", "sub", "mul", "truediv")
_ARITHMETIC = _ON_FLOATS + with_in_place("floordiv", "mod", "and", "or", "xor")
_FUNCTIONS = [*_ARITHMETIC, *COMPARISONS, operator.lshift, operator.rshift]


def _is_word(member: ty.Type) -> bool:
    return (type(member), member.kinds) in ((ty.Int, ("i64",)), (ty.Float, ("f64",)))


def _encoded(c: Context, value: Value) -> tuple[ir.Atom, ir.Atom, ir.Atom]:
    """The object or null, the bits, and whether those are a float's."""
    reference: ir.Atom = ir.NO_OBJECT
    bits: ir.Atom = ir.word(0)
    is_float: ir.Atom = ir.FALSE
    is_union = isinstance(value.type, ty.Union)
    for member in sorted(value.parts if is_union else [value], key=lambda v: v.type.cls is float):
        if member.type == ty.UNEXPECTED:
            reference = member.atom
        elif isinstance(member.type, ty.Float):
            is_float = c.holds(value, member.type) if is_union else ir.TRUE
            bits = c.select(is_float, c.emit("bitcast", "i64", member.atom), bits)
        else:
            bits = member.atom
    return reference, bits, is_float


@rule.for_each(_ON_FLOATS, ty.Union, ty.Union | ty.Float, either_order=True)
def ints_or_floats(function: object, c: Context, *operands: Value) -> Value:
    """Unless both are ints, Python works on floats."""
    unions = [each for each in operands if isinstance(each.type, ty.Union)]
    for members in (each.type.members for each in unions):
        need(len(members) == 2 and ty.FLOAT in members and all(map(_is_word, members)))
    need(not c.options.float32)
    are_ints = c.all_of(*(c.negated(c.holds(each, ty.FLOAT)) for each in unions))
    ints = [part for each in unions for part in each.parts if part.type != ty.FLOAT]
    floats = [c.narrowed(each, lambda member: member == ty.FLOAT) or each for each in operands]
    are_ints = are_ints if len(ints) == len(operands) else ir.FALSE
    return c.either(are_ints, lambda: c.apply(function, *ints), lambda: c.apply(function, *floats))


@rule.for_each(_FUNCTIONS, ty.Union, ty.Union | ty.Int | ty.Float, either_order=True)
def right_or_wrong(function: object, c: Context, *operands: Value) -> Value:
    members = [member for each in operands for member in each.type.members]
    need(ty.UNEXPECTED in members and all(m == ty.UNEXPECTED or _is_word(m) for m in members))
    right = [need(c.narrowed(each, _is_word)) for each in operands]

    def wrong() -> Value:
        c.attempt("doubt", (), ir.FALSE)
        encoded = (atom for each in operands for atom in _encoded(c, each))
        return Value(ty.UNEXPECTED, c.routine("call_on_numbers", ir.address_of(function), *encoded))

    guesses = (each for each in operands if ty.UNEXPECTED in each.type.members)
    are_right = c.all_of(*(c.compare("ne", each.atom, c.tag_of(ty.UNEXPECTED)) for each in guesses))
    return c.either(are_right, lambda: c.apply(function, *right), wrong, likely=True)
