"""Decimals as counts of their last place, and their codec.

The scale is part of the type, so a result has Python's exponent. Arithmetic is exact, as Python's
is up to the context's precision; `decimal_context.py` says when that can be relied on.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Hashable
from dataclasses import dataclass, replace
from decimal import Context as DecimalContext
from decimal import Decimal
from functools import partial
from typing import NoReturn, Self

from packed._compiler.infer.builder import FALSE, TRUE, word
from packed._compiler.infer.context import Context, folder, known
from packed._compiler.infer.table import Form, classifier, rule
from packed._compiler.infer.values.lattice import ANY, NONE, Known, Type, Value
from packed._compiler.infer.values.scalars import I64, Int, boolean, integer
from packed._compiler.ir.nodes import Atom, Block, Effect, Kind, Routine, signed, width_of
from packed._compiler.ops.logical import decimal_context
from packed._compiler.ops.logical.decimal_context import EXACT, EXACT_DIGITS
from packed._compiler.ops.logical.stored import OverInteger
from packed._compiler.ops.numbers.integers import (
    COMPARISONS,
    Whole,
    as_int,
    bounds,
    clipped,
    with_in_place,
    within,
)
from packed._compiler.ops.storage.codecs import Codec, codec_maker
from packed._compiler.ops.storage.places import Location, Slot
from packed._schema.logical.decimals import DIGITS, LARGEST, Decimals, multiplier

_STORABLE = Int(-LARGEST, LARGEST)
_COUNT_OF = Routine("count_of_decimal", "i64", ("ref", "i64"), Effect.ANY & ~Effect.FAILS)


@dataclass(frozen=True)
class Scaled(Type):
    """A count of `10 ** -scale`. If it may be a negative zero, its sign follows as an i1."""

    count: Int
    scale: int
    has_sign: bool = False

    @property
    def kinds(self) -> tuple[Kind, ...]:
        return self.count.kinds + ("i1",) * self.has_sign

    @property
    def cls(self) -> type:
        return Decimal

    @property
    def family(self) -> Hashable:
        return Scaled, self.scale

    def merged(self, other: Self) -> Type:
        return Scaled(self.count.merged(other.count), self.scale, self.has_sign or other.has_sign)

    def widened(self) -> Type:
        return replace(self, count=I64 if self.count.lies_within(I64) else EXACT)

    def reboxed(self) -> Type:
        return self.widened() if self.kinds == ("i64",) else ANY

    def convert(self, c: Context, value: Value) -> Value:
        count = c.resized(value.atom, self.kinds[0])
        return Value(self, count, *[_terms(c, value).sign(c)] if self.has_sign else ())

    def box(self, c: Context, value: Value) -> Atom:
        terms, (quantum, multiply) = _terms(c, value), multiplier(self.scale)

        def made(count: Value, factor: Decimal) -> Value:
            return Value(ANY, c.invoke(multiply, count, Value(Known(factor))))

        is_minus_zero = c.all_of(terms.own_sign or FALSE, c.compare("eq", value.atom, 0))
        return c.either(
            is_minus_zero,
            lambda: made(integer(0), _constant(f"-{quantum}")),
            lambda: made(terms.count, quantum),
            likely=False,
        ).atom

    def unbox(self, c: Context, reference: Atom, otherwise: Block) -> Value:
        return Value(Scaled(I64, self.scale), _counted(c, reference, self.scale, otherwise))


@dataclass(frozen=True)
class Given(Type):
    """A Decimal object with this scale, and then its count."""

    scale: int

    @property
    def kinds(self) -> tuple[Kind, ...]:
        return "ref", "i64"

    @property
    def cls(self) -> type:
        return Decimal

    def box(self, c: Context, value: Value) -> Atom:
        return value.atom

    def unbox(self, c: Context, reference: Atom, otherwise: Block) -> Value:
        return Value(self, reference, _counted(c, reference, self.scale, otherwise))


def _counted(c: Context, reference: Atom, scale: int, otherwise: Block) -> Atom:
    c.leave_unless(c.has_class(reference, Decimal), otherwise)
    count = c.routine(_COUNT_OF, reference, word(scale))
    c.leave_unless(c.compare("ne", count, I64.low), otherwise)
    return count


def _count_and_scale(value: object) -> tuple[int, int] | None:
    """Of a Decimal that `count_of_decimal` takes, in csrc/runtime/decimals.c."""
    if type(value) is not Decimal:
        return None
    sign, digits, exponent = value.as_tuple()
    if not isinstance(exponent, int) or not -DIGITS <= exponent <= 0 or len(digits) > DIGITS:
        return None
    return None if sign and not value else (int(Decimal((sign, digits, 0))), -exponent)


@classifier
def decimal_type(value: object, depth: int) -> Type | None:
    """The items of a collection seldom share a scale, so they stay objects."""
    found = None if depth else _count_and_scale(value)
    return Given(found[1]) if found else None


@folder
def decimal_literal(value: object) -> Value | None:
    return Value(Known(value)) if _count_and_scale(value) else None


@functools.cache
def _constant(written: str | int) -> Decimal:
    """One object for each, since a `Known` goes by identity. Bad text gives a NaN."""
    return Decimal(written, DecimalContext(traps=[]))


@rule(Decimal, Known | Int | Scaled)
def make_decimal(c: Context, value: Value) -> Value | None:
    written = known(value)
    if isinstance(written, str | int) and type(written) in (str, int):
        return decimal_literal(_constant(written))
    if isinstance(value.type, Int) and value.type.lies_within(EXACT):
        return Value(Scaled(Int(value.type.low, value.type.high), 0), value.atom)
    return value if isinstance(value.type, Scaled) else None


@dataclass(frozen=True)
class Terms:
    """A Decimal or an int, taken apart."""

    count: Value
    scale: int
    own_sign: Atom | None = None  # only if it may be a negative zero

    def sign(self, c: Context) -> Atom:
        return self.own_sign or within(c, self.count, Int(min(bounds(self.count).low, -1), -1))

    def at(self, c: Context, scale: int) -> Value:
        """The count at a scale that is no less than its own."""
        if scale == self.scale:
            return self.count
        return _exactly(c, "mul", self.count, integer(10 ** (scale - self.scale)))


def is_decimal(given: Type) -> bool:
    """Whether its values are Decimals that can be taken apart."""
    is_constant = isinstance(given, Known) and _count_and_scale(given.value) is not None
    return is_constant or isinstance(given, Scaled | Given)


def adds_in_any_order(given: Type) -> bool:
    """Whether it is a Decimal that adding 0 leaves as it is, as it does not a negative zero."""
    return is_decimal(given) and not (isinstance(given, Scaled) and given.has_sign)


def _terms(c: Context, value: Value) -> Terms:
    if isinstance(value.type, Scaled):
        return Terms(Value(value.type.count, value.atom), value.type.scale, *value.atoms[1:])
    if isinstance(value.type, Given):
        return Terms(Value(_STORABLE, value.atoms[1]), value.type.scale)
    if found := _count_and_scale(known(value)):
        return Terms(integer(found[0]), found[1])
    return Terms(as_int(c, value), 0)


def _are_operands(*values: Value) -> bool:
    """Whether they are such Decimals, or one and an int."""
    others = [each.type for each in values if not is_decimal(each.type)]
    return (
        len(others) < len(values)
        and all(isinstance(each, Whole) for each in others)
        and all(each.cls in (int, bool) for each in others)
    )


def _exactly(c: Context, name: str, left: Value, right: Value) -> Value:
    """The sum, difference or product of two counts, in as many words as it may need."""
    first, second = bounds(left), bounds(right)
    combine = getattr(operator, name)
    ends = [combine(a, b) for a in (first.low, first.high) for b in (second.low, second.high)]
    result = Int(min(ends), max(ends))
    if result.low == result.high:
        return integer(result.low)
    kind = max((each.kinds[0] for each in (first, second, result)), key=width_of)
    count = c.binary(name, c.resized(left.atom, kind), c.resized(right.atom, kind), "nsw")
    return Value(result, c.resized(count, result.kinds[0]))


def _too_long() -> NoReturn:
    raise OverflowError(
        f"a Decimal in compiled code has reached {EXACT_DIGITS} digits, where Python may round it: "
        "packed.jit(bigint=True) lets it"
    )


def _result(c: Context, count: Value, scale: int, sign: Atom | None = None) -> Value:
    c.check(within(c, count, EXACT), _too_long)
    count = clipped(c, count, EXACT)
    return Value(Scaled(bounds(count), scale, sign is not None), count.atom, *filter(None, [sign]))


def _sum(name: str, c: Context, left: Terms, right: Terms) -> Value:
    """A sum is a negative zero only if both of its terms are."""
    scale = max(left.scale, right.scale)
    count = _exactly(c, name, left.at(c, scale), right.at(c, scale))
    if left.own_sign is None or (name == "add" and right.own_sign is None):
        return _result(c, count, scale)
    both = c.all_of(left.own_sign, right.sign(c) if name == "add" else c.negated(right.sign(c)))
    return _result(c, count, scale, c.any_of(both, Terms(count, scale).sign(c)))


def _product(c: Context, left: Terms, right: Terms) -> Value | None:
    """One with many places has little room before the point, so Python is to compute it."""
    scale = left.scale + right.scale
    if scale > DIGITS:
        return None
    count = _exactly(c, "mul", left.count, right.count)
    first, second = bounds(left.count), bounds(right.count)
    is_plain = not any(
        a.low <= 0 <= a.high and b.low < 0 for a, b in ((first, second), (second, first))
    )
    if is_plain and left.own_sign is None and right.own_sign is None:
        return _result(c, count, scale)
    return _result(c, count, scale, c.binary("xor", left.sign(c), right.sign(c)))


def _negated(c: Context, value: Terms) -> Value:
    return _result(c, _exactly(c, "sub", integer(0), value.count), value.scale)


def _magnitude(c: Context, value: Terms) -> Value:
    most = max(-bounds(value.count).low, bounds(value.count).high)
    size = c.math("abs", c.resized(value.count.atom, Int(0, most).kinds[0]))
    return _result(c, Value(Int(0, most), size), value.scale)


def _arithmetic(form: Form, c: Context, *values: Value) -> Value | None:
    if not (_are_operands(*values) and decimal_context.is_exact(c)):
        return None
    return form(c, *(_terms(c, each) for each in values))


def _compare(name: str, c: Context, *values: Value) -> Value | None:
    if not _are_operands(*values):
        return None
    both = [_terms(c, each) for each in values]
    counts = [each.at(c, max(both[0].scale, both[1].scale)).atom for each in both]
    kind = max((each.kind for each in counts), key=width_of)
    predicate = name if name in ("eq", "ne") else f"s{name}"
    return boolean(c.compare(predicate, *(c.resized(each, kind) for each in counts)))


def _with_none(function: object, c: Context, left: Value, right: Value) -> Value | None:
    """So that nothing follows from the None in an optional field."""
    if NONE not in (left.type, right.type) or not (is_decimal(left.type) or is_decimal(right.type)):
        return None
    if function in (operator.eq, operator.ne):
        return boolean(function is operator.ne)
    raise c.fail(function, c.box(left), c.box(right))


_Operand = Scaled | Given | Known | Whole
_FORMS: dict[str, Form] = {
    "add": partial(_sum, "add"),
    "sub": partial(_sum, "sub"),
    "mul": _product,
}
_BINARY: dict[object, Form] = {
    **{f: partial(_arithmetic, form) for name, form in _FORMS.items() for f in with_in_place(name)},
    **{function: partial(_compare, name) for function, name in COMPARISONS.items()},
}
for _function, _form in _BINARY.items():
    rule(_function, _Operand, _Operand)(_form)
    rule(_function, _Operand, _Operand)(partial(_with_none, _function))
rule(operator.neg, _Operand)(partial(_arithmetic, _negated))
rule(operator.pos, _Operand)(partial(_arithmetic, lambda c, v: _result(c, v.count, v.scale)))
rule(abs, _Operand)(partial(_arithmetic, _magnitude))
rule(operator.truth, Scaled | Given | Known)(lambda c, v: _compare("ne", c, v, integer(0)))


def _extreme(choose: object, c: Context, left: Value, right: Value) -> Value | None:
    """With no branch, where equal values cannot be told apart."""
    first, second = (_terms(c, each) for each in (left, right))
    if first.scale != second.scale or first.own_sign or second.own_sign:
        return None
    count = c.apply(choose, first.count, second.count)
    return Value(Scaled(bounds(count), first.scale), count.atom)


rule(min, Scaled, Scaled)(partial(_extreme, min))
rule(max, Scaled, Scaled)(partial(_extreme, max))


class DecimalField(OverInteger):
    def __init__(self, slot: Slot, scale: int) -> None:
        super().__init__(slot)
        self.scale = scale

    def load(self, c: Context, at: Location, place: Value | None) -> Value:
        decimal_context.note_field(c)
        return Value(Scaled(I64, self.scale), self.integer.load_bits(c, at))

    def accepts(self, given: Type) -> bool:
        return is_decimal(given) or (isinstance(given, Whole) and given.cls in (int, bool))

    def fitted(self, c: Context, value: Value) -> tuple[Value, Atom]:
        terms = _terms(c, value)
        is_whole: Atom = TRUE
        if (places := terms.scale - self.scale) <= 0:
            count = terms.at(c, self.scale)
        else:  # an exact division is a product with the inverse, which needs no 128-bit divider
            halved = c.resized(c.binary("ashr", terms.count.atom, places), "i64")
            count = Value(I64, c.binary("mul", halved, signed(pow(5**places, -1, 2**64), "i64")))
            quotient = Value(Scaled(I64, self.scale), count.atom)
            is_whole = c.apply(operator.eq, quotient, value).atom
        fits = c.all_of(is_whole, within(c, count, _STORABLE))
        return Value(Scaled(_STORABLE, self.scale), c.resized(count.atom, "i64")), fits

    def store(self, c: Context, at: Location, value: Value) -> None:
        self.integer.store_bits(c, at, _terms(c, value).count.atom)


@codec_maker
def decimal_codec(slot: Slot) -> Codec | None:
    logical = slot.info.logical
    return DecimalField(slot, logical.scale) if isinstance(logical, Decimals) else None
