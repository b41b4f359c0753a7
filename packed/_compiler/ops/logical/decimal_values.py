"""Decimals as counts of their last place, and their codec.

The scale is part of the type, so a result has Python's exponent. Arithmetic is exact, as Python's
is up to the context's precision. So it can be native while the thread's context would round none
of it. A watch tests the context when a call starts. Code that plainly changes it leaves its
arithmetic to CPython. Other code tests it again after each call of Python, and before it returns.
"""

from __future__ import annotations

import decimal
import operator
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import cache, partial
from itertools import permutations
from typing import NoReturn, Self

from packed import _core
from packed._compiler import ir
from packed._compiler.infer import Context, Value, integer, need, rule, ty
from packed._compiler.infer.calls import after_python
from packed._compiler.ops.logical.stored_numbers import OverInteger, beside_none, counted
from packed._compiler.ops.numbers.integers import COMPARISONS, OPERATORS, with_in_place
from packed._compiler.ops.storage.codecs import codec_of
from packed._compiler.ops.storage.places import Location
from packed._schema.logical.decimals import DIGITS, LARGEST, Decimals, multiplier

_STORABLE = ty.Int(-LARGEST, LARGEST)
EXACT_DIGITS = ir.from_runtime("EXACT_DIGITS")
_BITS = (10**EXACT_DIGITS).bit_length() - 1  # a power of two takes fewer instructions to test
EXACT = ty.Int(-(2**_BITS), 2**_BITS - 1)
_keeps_exact = partial(_core.runtime["keeps_decimals_exact"], decimal.getcontext)
_SETTINGS = ("prec", "rounding", "Emin", "Emax", "clamp", None)  # None is a computed name
_MOST_CHANGES = 8  # of context between calls, each of which costs a compilation


class Scaled(ty.Type):
    """A count of `10 ** -scale`. If it may be a negative zero, its sign follows as an i1."""

    count: ty.Int
    scale: int
    has_sign: bool = False
    cls = Decimal
    family = ty.family_by("scale")

    @property
    def kinds(self) -> tuple[ir.Kind, ...]:
        return self.count.kinds + ("i1",) * self.has_sign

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
        minus_zero = partial(made, integer(0), _constant(f"-{quantum}"))
        otherwise = partial(made, terms.count, quantum)
        return c.either(is_minus_zero, minus_zero, otherwise, likely=False).atom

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
    return counted(c, otherwise, "count_of_decimal", reference, scale)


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


@cache
def _constant(written: str | int) -> Decimal:
    """One object for each, since a `Known` goes by identity. Bad text gives a NaN."""
    return Decimal(written, decimal.Context(traps=[]))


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
        return self.own_sign or c.fits(self.count, ty.Int(min(self.count.bounds.low, -1), -1))

    def at(self, c: Context, scale: int) -> Value:
        """The count at a scale that is no less than its own."""
        if scale == self.scale:
            return self.count
        return c.unbounded("mul", self.count, integer(10 ** (scale - self.scale)))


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
    number = c.as_int(value)
    return Terms(Value(ty.Int(number.bounds.low, number.bounds.high), number.atom), 0)


def _is_term(given: ty.Type) -> bool:
    return _is_decimal(given) or (isinstance(given, ty.Whole) and given.cls in (int, bool))


def _is_exact(c: Context) -> bool:
    """Whether the present operation may take it that results within EXACT are not rounded."""
    claims = c.assumptions
    if c.options.bigint or claims.holds("no decimal fields"):
        return False
    is_steady = all(claims.holds("not stored", None, name) for name in _SETTINGS)
    turns = map(str, range(_MOST_CHANGES))
    turn = next((each for each in turns if claims.holds("kept", id(_keeps_exact), each)), None)
    if turn is None or not (is_steady and claims.holds("one decimal context")):
        return False
    answer: bool = _keeps_exact()
    claims.watch("answer", _keeps_exact, turn, answer)
    if answer:
        claims.refute("no decimal arithmetic")
    return answer


@rule(decimal.localcontext, ..., keywords=True)
@rule(decimal.setcontext, ...)
def note_new_context(c: Context, *given: Value, **settings: Value) -> None:
    c.assumptions.refute("one decimal context")


@rule(after_python)
def check_again(c: Context) -> None:
    if not c.assumptions.holds("no decimal arithmetic") and _is_exact(c):
        c.check(c.compare("eq", c.invoke(_keeps_exact), ir.address_of(True)), _has_changed)


def _has_changed() -> NoReturn:
    raise RuntimeError(
        "the decimal context has changed during a compiled call: set it before the call, or "
        "use packed.jit(bigint=True), which leaves decimal arithmetic to Python"
    )


def _exact_terms(c: Context, *operands: Value) -> list[Terms]:
    """Those of an operation on a Decimal, which is declined if the context could round it."""
    need(any(_is_decimal(each.type) for each in operands) and _is_exact(c))
    return [_terms(c, each) for each in operands]


def _too_long() -> NoReturn:
    raise OverflowError(
        f"a Decimal in compiled code has reached {EXACT_DIGITS} digits, where Python may round it: "
        "packed.jit(bigint=True) lets it"
    )


def _result(c: Context, count: Value, scale: int, sign: ir.Atom | None = None) -> Value:
    count = c.limited(count, EXACT, _too_long)
    return Value(Scaled(count.bounds, scale, sign is not None), count.atom, *filter(None, [sign]))


@rule.for_each(with_in_place("add", "sub"), _is_term, _is_term)
def add(function: object, c: Context, *operands: Value) -> Value:
    """A sum is a negative zero only if both of its terms are."""
    name, (left, right) = OPERATORS[function], _exact_terms(c, *operands)
    scale = max(left.scale, right.scale)
    count = c.unbounded(name, left.at(c, scale), right.at(c, scale))
    if left.own_sign is None or (name == "add" and right.own_sign is None):
        return _result(c, count, scale)
    both = c.all_of(left.own_sign, right.sign(c) if name == "add" else c.negated(right.sign(c)))
    return _result(c, count, scale, c.any_of(both, Terms(count, scale).sign(c)))


@rule.for_each(with_in_place("mul"), _is_term, _is_term)
def multiply(function: object, c: Context, *operands: Value) -> Value:
    """One with many places has little room before the point, so Python is to compute it."""
    left, right = _exact_terms(c, *operands)
    scale = left.scale + right.scale
    need(scale <= DIGITS)
    count = c.unbounded("mul", left.count, right.count)
    orders = permutations((left.count.bounds, right.count.bounds))
    may_be_minus_zero = any(a.low <= 0 <= a.high and b.low < 0 for a, b in orders)
    if not (may_be_minus_zero or left.own_sign or right.own_sign):
        return _result(c, count, scale)
    return _result(c, count, scale, c.binary("xor", left.sign(c), right.sign(c)))


@rule.for_each((operator.neg, operator.pos, abs), _is_decimal)
def signed(function: object, c: Context, value: Value) -> Value:
    (terms,) = _exact_terms(c, value)
    count = terms.count
    if function is operator.neg:
        count = c.unbounded("sub", integer(0), count)
    elif function is abs:
        sizes = ty.Int(0, max(-count.bounds.low, count.bounds.high))
        count = Value(sizes, c.math("abs", c.resized(count.atom, sizes.kinds[0])))
    return _result(c, count, terms.scale)


@rule.for_each(COMPARISONS, _is_decimal, _is_term, either_order=True)
def compare(function: object, c: Context, *values: Value) -> Value:
    both = [_terms(c, each) for each in values]
    return c.apply(function, *(each.at(c, max(both[0].scale, both[1].scale)) for each in both))


_BINARY = *with_in_place("add", "sub", "mul"), *COMPARISONS
rule.for_each(_BINARY, _is_decimal, ty.Known, either_order=True)(beside_none)
rule(operator.truth, _is_decimal)(lambda c, value: compare(operator.ne, c, value, integer(0)))


@codec_of(Decimals)
class DecimalField(OverInteger[Decimals]):
    def load(self, c: Context, at: Location, place: Value | None = None) -> Value:
        """Code that reads no such field has only objects, which CPython computes with."""
        c.assumptions.refute("no decimal fields")
        return Value(Scaled(ty.I64, self.logical.scale), self.integer.load_bits(c, at))

    def accepts(self, given: ty.Type) -> bool:
        return _is_term(given)

    def fitted(self, c: Context, value: Value) -> tuple[Value, ir.Atom]:
        terms, scale = _terms(c, value), self.logical.scale
        is_whole: ir.Atom = ir.TRUE
        if (places := terms.scale - scale) <= 0:
            count = terms.at(c, scale)
        else:  # an exact division is a product with the inverse, which needs no 128-bit divider
            halved = c.resized(c.binary("ashr", terms.count.atom, places), "i64")
            inverse = ir.signed(pow(5**places, -1, 2**64), "i64")
            count = Value(ty.I64, c.binary("mul", halved, inverse))
            is_whole = c.apply(operator.eq, Value(Scaled(ty.I64, scale), count.atom), value).atom
        fits = c.all_of(is_whole, c.fits(count, _STORABLE))
        return Value(Scaled(_STORABLE, scale), c.resized(count.atom, "i64")), fits
