"""A str of one character, which is kept as its code point until an object is needed."""

from __future__ import annotations

import operator
from collections.abc import Callable

from packed._compiler import ir
from packed._compiler.infer import Context, Value, boolean, integer, rule, ty
from packed._compiler.ops.numbers.integers import COMPARISONS, within

STR = ty.Object(str)
CODE_POINT = ty.Int(0, 0x10FFFF)
_ASCII = [chr(point) for point in range(128)]


class Character(ty.Type):
    kinds, cls, family = ("i64",), str, STR

    def merged(self, other: ty.Type) -> ty.Type:
        return self if other == self else STR

    def reboxed(self) -> ty.Type:
        return STR

    def box(self, c: Context, value: Value) -> ir.Atom:
        return c.routine("box_character", value)


CHARACTER = Character()

rule(len, Character)(lambda c, letter: integer(1))
rule(operator.truth, Character)(lambda c, letter: boolean(True))
rule(ord, Character)(lambda c, letter: Value(CODE_POINT, letter.atom))


@rule(chr, ty.Int)
def character(c: Context, point: Value) -> Value:
    c.check(within(c, point, CODE_POINT), chr, point)
    return Value(CHARACTER, c.resized(point.atom, "i64"))


def _point_of(letter: Value) -> Value | None:
    if isinstance(letter.type, Character):
        return Value(CODE_POINT, letter.atom)
    text = letter.known
    return integer(ord(text)) if type(text) is str and len(text) == 1 else None


@rule.for_each(COMPARISONS, Character, Character | ty.Known)
@rule.for_each(COMPARISONS, ty.Known, Character)
def compare(function: object, c: Context, left: Value, right: Value) -> Value | None:
    first, second = _point_of(left), _point_of(right)
    return first and second and c.apply(function, first, second)


def _passes(c: Context, letter: Value, test: Callable[[str], bool]) -> ir.Atom:
    """Whether the character is one of those in ASCII for which the test is true."""
    bits = ir.Literal("i128", sum(test(each) << point for point, each in enumerate(_ASCII)))
    shifted = c.binary("lshr", bits, c.resized(c.binary("and", letter.atom, 127), "i128"))
    is_set = c.compare("ne", c.binary("and", c.resized(shifted, "i64"), 1), 0)
    return c.all_of(c.compare("ult", letter.atom, len(_ASCII)), is_set)


@rule(operator.contains, ty.Known, Character)
def among(c: Context, given: Value, letter: Value) -> Value | None:
    text = given.known
    is_ascii = type(text) is str and text.isascii()
    return boolean(_passes(c, letter, str(text).__contains__)) if is_ascii else None


@rule.for_each([test for name, test in vars(str).items() if name.startswith("is")], Character)
def predicate(test: Callable[[str], bool], c: Context, letter: Value) -> Value:
    return c.either(
        c.compare("ult", letter.atom, len(_ASCII)),
        lambda: boolean(_passes(c, letter, test)),
        lambda: boolean(c.compare("eq", c.invoke(test, letter), ir.address_of(True))),
        likely=True,
    )
