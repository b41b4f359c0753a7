"""A str of one character, which is kept as its code point until an object is needed."""

from __future__ import annotations

import operator
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import partial

from packed._compiler.infer.context import Context, known
from packed._compiler.infer.table import rule
from packed._compiler.infer.values.lattice import Known, Object, Type, Value
from packed._compiler.infer.values.scalars import Int, boolean, integer
from packed._compiler.ir.nodes import Atom, Effect, Kind, Literal, Routine
from packed._compiler.ops.numbers.integers import COMPARISONS

STR = Object(str)
CODE_POINT = Int(0, 0x10FFFF)
_ASCII = [chr(point) for point in range(128)]
_BOX = Routine("box_character", "ref", ("i64",), Effect.NEEDS_GIL | Effect.FAILS, is_boxing=True)


@dataclass(frozen=True)
class Character(Type):
    @property
    def kinds(self) -> tuple[Kind, ...]:
        return ("i64",)

    @property
    def cls(self) -> type:
        return str

    @property
    def family(self) -> Hashable:
        return STR

    def merged(self, other: Type) -> Type:
        return self if other == self else STR

    def reboxed(self) -> Type:
        return STR

    def box(self, c: Context, value: Value) -> Atom:
        return c.routine(_BOX, value.atom)


CHARACTER = Character()

rule(len, Character)(lambda c, letter: integer(1))
rule(operator.truth, Character)(lambda c, letter: boolean(True))
rule(ord, Character)(lambda c, letter: Value(CODE_POINT, letter.atom))


def _point_of(letter: Value) -> Value | None:
    if isinstance(letter.type, Character):
        return Value(CODE_POINT, letter.atom)
    text = known(letter)
    return integer(ord(text)) if type(text) is str and len(text) == 1 else None


def _compare(function: object, c: Context, left: Value, right: Value) -> Value | None:
    first, second = _point_of(left), _point_of(right)
    return first and second and c.apply(function, first, second)


for _function in COMPARISONS:
    rule(_function, Character, Character | Known)(partial(_compare, _function))
    rule(_function, Known, Character)(partial(_compare, _function))


def _passes(c: Context, letter: Value, test: Callable[[str], bool]) -> Atom:
    """Whether the character is one of those in ASCII for which the test is true."""
    bits = Literal("i128", sum(test(each) << point for point, each in enumerate(_ASCII)))
    shifted = c.binary("lshr", bits, c.resized(c.binary("and", letter.atom, 127), "i128"))
    is_set = c.compare("ne", c.binary("and", c.resized(shifted, "i64"), 1), 0)
    return c.all_of(c.compare("ult", letter.atom, len(_ASCII)), is_set)


@rule(operator.contains, Known, Character)
def among(c: Context, given: Value, letter: Value) -> Value | None:
    text = known(given)
    is_ascii = type(text) is str and text.isascii()
    return boolean(_passes(c, letter, str(text).__contains__)) if is_ascii else None


def _predicate(test: Callable[[str], bool], c: Context, letter: Value) -> Value:
    return c.either(
        c.compare("ult", letter.atom, len(_ASCII)),
        lambda: boolean(_passes(c, letter, test)),
        lambda: boolean(c.compare("eq", c.invoke(test, letter), c.box(Value(Known(True))))),
        likely=True,
    )


for _name, _test in vars(str).items():
    if _name.startswith("is"):
        rule(_test, Character)(partial(_predicate, _test))
