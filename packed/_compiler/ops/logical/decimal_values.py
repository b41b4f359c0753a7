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

from packed._compiler import ir
from packed._compiler.infer import Context, Value, boolean, integer, rule, ty
from packed._compiler.infer.table import Form
from packed._compiler.ops.logical import decimal_context
from packed._compiler.ops.logical.decimal_context import EXACT, EXACT_DIGITS
from packed._compiler.ops.logical.stored_numbers import EQUALITIES, OverInteger
from packed._compiler.ops.numbers import integers
from packed._compiler.ops.numbers.integers import as_int, clipped, unbounded, within
from packed._compiler.ops.storage.codecs import codec_of
from packed._compiler.ops.storage.places import Location
from packed._schema.logical.decimals import DIGITS, LARGEST, Decimals, multiplier

_STORABLE = ty.Int(-LARGEST, LARGEST)


class Scaled(ty.Type):
    """A count of `10 ** -scale`. If it may be a negative zero, its sign follows as an i1."""

    count: ty.Int
    scale: int
    has_sign: bool = False
    cls = Decimal

    @property
    def kinds(self) -> tuple[ir.Kind, ...]:
        return self.count.kinds + ("i1",) * self.has_sign

    @property
    def family(self) -> Hashable:
        return Scaled, self.scale

    def merged(self, other: Self) -> ty.Type:
        return Scaled(self.count.merged(other.count), self.scale, self.has_sign or other.has_sign)

    def widened(self) -> ty.Type:
        return replace(self, count=ty.I64 if self.count.lies_within(ty.I64) else EXACT)

    def reboxed(self) -> ty.Type:
        return self.widened() if self.kinds == ("i64",) else ty.ANY

    def convert(self, c: Context, value: Value) -> Value:
        count = c.resized(value.atom, self.kinds[0])
        return Value(self, count, *[_terms(c, value).sign(c)] if self.has_sign else ())

    def box(self, c: Context, value: Value) -> ir.Atom:
        terms, (quantum, multiply) = _terms(c, value), multiplier(self.scale)

        def made(count: Value, factor: Decimal) -> Value:
            return Value(ty.ANY, c.invoke(multiply, count, Value(ty.Known(factor))))

        is_minus_zero = c.all_of(terms.own_sign or ir.FALSE, c.compare("eq", value.atom, 0))
        return c.either(
            is_minus_zero,
            lambda: made(integer(0), _constant(f"-{quantum}")),
            lambda: made(terms.count, quantum),
            likely=False,
        ).atom

    def unbox(self, c: Context, reference: ir.Atom, otherwise: ir.Block) -> Value:
        return Value(Scaled(ty.I64, self.scale), _counted(c, reference, self.scale, otherwise))


class Given(ty.Type):
    """A Decimal object with this scale, and then its count."""

    scale: int
    cls, kinds = Decimal, ("ref", "i64")

    def box(self, c: Context, value: Value) -> ir.Atom:
        return value.atom

    def unbox(self, c: Context, reference: ir.Atom, otherwise: ir.Block) -> Value:
        return Value(self, reference, _counted(c, reference, self.scale, otherwise))


def _counted(c: Context, reference: ir.Atom, scale: int, otherwise: ir.Block) -> ir.Atom:
    c.leave_unless(c.has_class(reference, Decimal), otherwise)
    count = c.routine("count_of_decimal", reference, scale)
    c.leave_unless(c.compare("ne", count, ty.I64.low), otherwise)
    return count


def _count_and_scale(value: object) -> tuple[int, int] | None:
    """Of a Decimal that `count_of_decimal` takes, in csrc/runtime/decimal_values.c."""
    if type(value) is not Decimal:
        return None
    sign, digits, exponent = value.as_tuple()
    if not isinstance(exponent, int) or not -DIGITS <= exponent <= 0 or len(digits) > DIGITS:
        return None
    return None if sign and not value else (int(Decimal((sign, digits, 0))), -exponent)


@ty.classifier
def decimal_type(value: object, depth: int) -> ty.Type | None:
    """The items of a collection seldom share a scale, so they stay objects."""
    found = None if depth else _count_and_scale(value)
    return Given(found[1]) if found else None


@ty.folder
def decimal_literal(value: object) -> Value | None:
    return Value(ty.Known(value)) if _count_and_scale(value) else None


@functools.cache
def _constant(written: str | int) -> Decimal:
    """One object for each, since a `Known` goes by identity. Bad text gives a NaN."""
    return Decimal(written, DecimalContext(traps=[]))


@rule(Decimal, ty.Known | ty.Int | Scaled)
def make_decimal(c: Context, value: Value) -> Value | None:
    written = value.known
    if isinstance(written, str | int) and type(written) in (str, int):
        return decimal_literal(_constant(written))
    if isinstance(value.type, ty.Int) and value.type.lies_within(EXACT):
        return Value(Scaled(ty.Int(value.type.low, value.type.high), 0), value.atom)
    return value if isinstance(value.type, Scaled) else None


@dataclass(frozen=True)
class Terms:
    """A Decimal or an int, taken apart."""

    count: Value
    scale: int
    own_sign: ir.Atom | None = None  # only if it may be a negative zero

    def sign(self, c: Context) -> ir.Atom:
        return self.own_sign or within(c, self.count, ty.Int(min(self.count.bounds.low, -1), -1))

    def at(self, c: Context, scale: int) -> Value:
        """The count at a scale that is no less than its own."""
        if scale == self.scale:
            return self.count
        return unbounded(c, "mul", self.count, integer(10 ** (scale - self.scale)))


def _is_decimal(given: ty.Type) -> bool:
    """Whether its values are Decimals that can be taken apart."""
    is_constant = isinstance(given, ty.Known) and _count_and_scale(given.value) is not None
    return is_constant or isinstance(given, Scaled | Given)


def adds_in_any_order(given: ty.Type) -> bool:
    """Whether it is a Decimal that adding 0 leaves as it is, as it does not a negative zero."""
    return _is_decimal(given) and not (isinstance(given, Scaled) and given.has_sign)


def _terms(c: Context, value: Value) -> Terms:
    if isinstance(value.type, Scaled):
        return Terms(Value(value.type.count, value.atom), value.type.scale, *value.atoms[1:])
    if isinstance(value.type, Given):
        return Terms(Value(_STORABLE, value.atoms[1]), value.type.scale)
    if found := _count_and_scale(value.known):
        return Terms(integer(found[0]), found[1])
    number = as_int(c, value)
    return Terms(Value(ty.Int(number.bounds.low, number.bounds.high), number.atom), 0)


def _is_term(given: ty.Type) -> bool:
    return _is_decimal(given) or (isinstance(given, ty.Whole) and given.cls in (int, bool))


def _too_long() -> NoReturn:
    raise OverflowError(
        f"a Decimal in compiled code has reached {EXACT_DIGITS} digits, where Python may round it: "
        "packed.jit(bigint=True) lets it"
    )


def _result(c: Context, count: Value, scale: int, sign: ir.Atom | None = None) -> Value:
    c.check(within(c, count, EXACT), _too_long)
    count = clipped(c, count, EXACT)
    return Value(Scaled(count.bounds, scale, sign is not None), count.atom, *filter(None, [sign]))


def _sum(name: str, c: Context, left: Terms, right: Terms) -> Value:
    """A sum is a negative zero only if both of its terms are."""
    scale = max(left.scale, right.scale)
    count = unbounded(c, name, left.at(c, scale), right.at(c, scale))
    if left.own_sign is None or (name == "add" and right.own_sign is None):
        return _result(c, count, scale)
    both = c.all_of(left.own_sign, right.sign(c) if name == "add" else c.negated(right.sign(c)))
    return _result(c, count, scale, c.any_of(both, Terms(count, scale).sign(c)))


def _product(c: Context, left: Terms, right: Terms) -> Value | None:
    """One with many places has little room before the point, so Python is to compute it."""
    scale = left.scale + right.scale
    if scale > DIGITS:
        return None
    count = unbounded(c, "mul", left.count, right.count)
    first, second = left.count.bounds, right.count.bounds
    is_plain = not any(
        a.low <= 0 <= a.high and b.low < 0 for a, b in ((first, second), (second, first))
    )
    if is_plain and left.own_sign is None and right.own_sign is None:
        return _result(c, count, scale)
    return _result(c, count, scale, c.binary("xor", left.sign(c), right.sign(c)))


def _negated(c: Context, value: Terms) -> Value:
    return _result(c, unbounded(c, "sub", integer(0), value.count), value.scale)


def _magnitude(c: Context, value: Terms) -> Value:
    most = max(-value.count.bounds.low, value.count.bounds.high)
    size = c.math("abs", c.resized(value.count.atom, ty.Int(0, most).kinds[0]))
    return _result(c, Value(ty.Int(0, most), size), value.scale)


_FORMS: dict[object, Form] = {
    **dict.fromkeys(integers.with_in_place("add"), partial(_sum, "add")),
    **dict.fromkeys(integers.with_in_place("sub"), partial(_sum, "sub")),
    **dict.fromkeys(integers.with_in_place("mul"), _product),
}
_UNARY_FORMS: dict[object, Form] = {
    operator.neg: _negated,
    operator.pos: lambda c, value: _result(c, value.count, value.scale),
    abs: _magnitude,
}


@rule.for_each(_UNARY_FORMS, _is_decimal)
@rule.for_each(_FORMS, _is_term, _is_term)
def arithmetic(function: object, c: Context, *values: Value) -> Value | None:
    if not (any(_is_decimal(each.type) for each in values) and decimal_context.is_exact(c)):
        return None
    return (_FORMS | _UNARY_FORMS)[function](c, *(_terms(c, each) for each in values))


@rule.for_each(integers.COMPARISONS, _is_decimal, _is_term)
@rule.for_each(integers.COMPARISONS, _is_term, _is_decimal)
def compare(function: object, c: Context, *values: Value) -> Value:
    both = [_terms(c, each) for each in values]
    return c.apply(function, *(each.at(c, max(both[0].scale, both[1].scale)) for each in both))


@rule.for_each([*_FORMS, *integers.COMPARISONS], _is_decimal, ty.Known)
@rule.for_each([*_FORMS, *integers.COMPARISONS], ty.Known, _is_decimal)
def with_none(function: object, c: Context, left: Value, right: Value) -> Value | None:
    """So that nothing follows from the None in an optional field."""
    if ty.NONE not in (left.type, right.type):
        return None
    if function in EQUALITIES:
        return boolean(function is operator.ne)
    raise c.fail(function, c.box(left), c.box(right))


rule(operator.truth, _is_decimal)(lambda c, value: compare(operator.ne, c, value, integer(0)))


@rule.for_each((min, max), Scaled, Scaled)
def extreme(choose: object, c: Context, left: Value, right: Value) -> Value | None:
    """With no branch, where equal values cannot be told apart."""
    first, second = (_terms(c, each) for each in (left, right))
    if first.scale != second.scale or first.own_sign or second.own_sign:
        return None
    count = c.apply(choose, first.count, second.count)
    return Value(Scaled(count.bounds, first.scale), count.atom)


@codec_of(Decimals)
class DecimalField(OverInteger):
    @property
    def scale(self) -> int:
        assert isinstance(self.info.logical, Decimals)
        return self.info.logical.scale

    def load(self, c: Context, at: Location, place: Value | None = None) -> Value:
        decimal_context.note_field(c)
        return Value(Scaled(ty.I64, self.scale), self.integer.load_bits(c, at))

    def accepts(self, given: ty.Type) -> bool:
        return _is_term(given)

    def fitted(self, c: Context, value: Value) -> tuple[Value, ir.Atom]:
        terms = _terms(c, value)
        is_whole: ir.Atom = ir.TRUE
        if (places := terms.scale - self.scale) <= 0:
            count = terms.at(c, self.scale)
        else:  # an exact division is a product with the inverse, which needs no 128-bit divider
            halved = c.resized(c.binary("ashr", terms.count.atom, places), "i64")
            count = Value(
                ty.I64, c.binary("mul", halved, ir.signed(pow(5**places, -1, 2**64), "i64"))
            )
            quotient = Value(Scaled(ty.I64, self.scale), count.atom)
            is_whole = c.apply(operator.eq, quotient, value).atom
        fits = c.all_of(is_whole, within(c, count, _STORABLE))
        return Value(Scaled(_STORABLE, self.scale), c.resized(count.atom, "i64")), fits
