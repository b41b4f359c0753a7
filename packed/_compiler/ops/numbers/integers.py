"""Python's ints in machine words. Each result has an interval, which removes most checks."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from functools import partial
from typing import TypeVar

from packed._compiler import ir
from packed._compiler.infer import Context, Value, boolean, constant, integer, need, rule, ty
from packed._compiler.infer.table import Form
from packed._compiler.runtime import failures


class FromWide(ty.Int):
    """A narrow result of arithmetic on a `u64`. What is made from it may use all 64 bits again."""


_F = TypeVar("_F", bound=Form)
UNSIGNED = ty.Int(0, ty.WIDE.high)

# How far a result may grow unchecked, if it only goes on to be masked or taken modulo something.
_UNREDUCED = ty.Int(-(2**255), 2**255 - 1)
_SHORT_SHIFT = ty.Int(0, 63)
_LONGEST_CONSTANT = 1 << 16  # bits
_BITWISE = "and", "or", "xor", "lshift", "rshift"
# The functions of `operator`, each with its name. That of `iadd` is "add".
COMPARISONS = {vars(operator)[name]: name for name in ("lt", "le", "gt", "ge", "eq", "ne")}
OPERATORS = {
    vars(operator)[f"__{prefix}{name}__"]: name
    for name in ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "matmul", *_BITWISE)
    for prefix in ("", "i")
}


def with_in_place(*names: str) -> list[object]:
    """`operator.add` and `operator.iadd`, for "add"."""
    return [function for function, name in OPERATORS.items() if name in names]


def _operators(*names: str) -> Callable[[_F], _F]:
    """Makes a form the rule for these operators. It is given the name, and two plain ints."""

    def add(form: _F) -> _F:
        @rule.for_each(with_in_place(*names), ty.Whole, ty.Whole)
        def on_ints(function: object, c: Context, *given: Value) -> Value:
            a, b = _plain(c, OPERATORS[function], *given)
            result = need(form(OPERATORS[function], c, a, b))
            if isinstance(result.type, ty.Int) and result.atom.kind == "i64":
                low, high = result.type.low, result.type.high
                if 0 <= low < high and _are_from_wide(a, b):
                    return Value(FromWide(low, high), result.atom)
            return result

        return form

    return add


def _are_from_wide(*values: Value) -> bool:
    """Whether one of them is a `u64` or comes from one."""
    return any(isinstance(v.type, FromWide) or v.bounds.high > ty.I64.high for v in values)


def _plain(c: Context, operation: str, *values: Value) -> list[Value]:
    """As plain ints. It declines if a subclass has its own meaning for the operation."""
    for each in values:
        need(not (isinstance(each.type, ty.IntSubclass) and each.type.overrides(operation)))
    return [c.as_int(each) for each in values]


def settled(c: Context, value: Value, allowed: ty.Int = ty.WIDE) -> Value:
    """An int that has been checked to fit a machine word."""
    if value.bounds.lies_within(allowed):
        return value
    if c.options.exact:
        return c.limited(value, allowed, failures.overflow)
    bits = c.resized(value.atom, "i64")
    if allowed != ty.WIDE or value.bounds.high <= ty.I64.high:
        return Value(ty.I64, bits)
    unsigned = c.resized(bits, "i128", signed=False)
    if value.bounds.low >= 0:
        return Value(UNSIGNED, unsigned)
    is_negative = c.compare("slt", value.atom, 0)
    return Value(ty.WIDE, c.select(is_negative, c.resized(bits, "i128"), unsigned))


@_operators("add", "sub", "mul")
def ring(opcode: str, c: Context, left: Value, right: Value) -> Value | None:
    """Addition, subtraction or multiplication."""
    interval = left.bounds.span(getattr(operator, opcode), right.bounds)
    if interval.low == interval.high:
        return integer(interval.low) if interval.lies_within(ty.WIDE) else None
    is_narrow = left.atom.kind == right.atom.kind == "i64"
    is_narrow &= not (_are_from_wide(left, right) and interval.low >= 0)
    is_free = c.is_reduced_later and interval.lies_within(_UNREDUCED)
    if is_narrow and not is_free and not interval.lies_within(ty.I64):
        if not c.options.exact:
            return Value(ty.I64, c.binary(opcode, left.atom, right.atom))
        overflows = c.emit(f"{opcode}_overflows", "i1", left.atom, right.atom)
        c.check(c.negated(overflows), failures.overflow)
        return c.clipped(Value(interval, c.binary(opcode, left.atom, right.atom)), ty.I64)
    result = c.unbounded(opcode, left, right)
    return result if is_free else settled(c, result)


@rule.for_each(with_in_place("and", "or", "xor"), ty.Bool, ty.Bool)
def logical(function: object, c: Context, left: Value, right: Value) -> Value:
    return boolean(c.binary(OPERATORS[function], left.atom, right.atom))


@_operators("and", "or", "xor")
def bitwise(opcode: str, c: Context, left: Value, right: Value) -> Value:
    first, second = left.bounds, right.bounds
    bits = max(first.high, second.high, ~first.low, ~second.low).bit_length()
    interval = ty.Int(0 if min(first.low, second.low) >= 0 else -(2**bits), 2**bits - 1)
    if opcode == "and" and (masks := [each.high for each in (first, second) if each.low >= 0]):
        interval = ty.Int(0, min(masks))
    result = c.int_in(interval, c.binary(opcode, *c.in_one_width(left, right)))
    return result if c.is_reduced_later else settled(c, result)


def _shift_count(c: Context, shift: Callable[..., int], count: Value, most: int) -> Value:
    """The count, which must not be negative, or `most` if that is less."""
    c.check(c.fits(count, ty.Int(0, _UNREDUCED.high)), failures.replay, shift, 0, count)
    have = count.bounds
    capped = c.math("smin", count.atom, most) if have.high > most else count.atom
    return c.int_in(ty.Int(min(max(have.low, 0), most), min(max(have.high, 0), most)), capped)


@_operators("lshift")
def shift_left(name: str, c: Context, left: Value, count: Value) -> Value | None:
    if isinstance(left.known, int) and isinstance(count.known, int) and count.bounds.high > 62:
        # A constant, which only Python can hold. One too large to keep is made each time.
        is_short = count.bounds.high <= _LONGEST_CONSTANT
        return constant(left.bounds.low << count.bounds.low) if is_short else None
    left = settled(c, left)
    if count.bounds.high > 64 and c.is_reduced_later:
        # As in `bits & 1 << n`. What Python makes of a greater count can still be masked.
        return c.either(
            c.fits(count, _SHORT_SHIFT),
            lambda: c.apply(operator.lshift, left, c.clipped(count, _SHORT_SHIFT)),
            lambda: Value(ty.UNEXPECTED, c.invoke(operator.lshift, left, count)),
            likely=True,
        )
    # Anything but 0 that is shifted by 65 overflows, so a greater count need not be told from that.
    count = _shift_count(c, operator.lshift, count, 65)
    interval = left.bounds.span(operator.lshift, count.bounds)
    room = interval.merged(ty.Int(0, 2**count.bounds.high))
    result = c.int_in(interval, c.binary("shl", *c.in_one_width(left, count, room=room)))
    allowed = ty.WIDE if _are_from_wide(left) else ty.I64
    return result if c.is_reduced_later else settled(c, result, allowed)


@_operators("rshift")
def shift_right(name: str, c: Context, left: Value, count: Value) -> Value:
    count = _shift_count(c, operator.rshift, count, int(left.atom.kind[1:]) - 1)
    interval = left.bounds.span(operator.rshift, count.bounds)
    return c.int_in(interval, c.binary("ashr", *c.in_one_width(left, count)))


def may_be_zero(value: Value) -> bool:
    return value.bounds.low <= 0 <= value.bounds.high


def check_divisor(c: Context, divisor: Value, function: object, *given: Value | int) -> None:
    if may_be_zero(divisor) and not c.options.divides_as_numpy:
        c.check(c.nonzero(divisor.atom), function, *given)


@_operators("floordiv", "mod")
def divide(name: str, c: Context, left: Value, right: Value) -> Value:
    """Under `error_model="numpy"`, a divisor of 0 gives 0."""
    check_divisor(c, right, vars(operator)[name], 0, 0)
    is_spared = c.options.divides_as_numpy and may_be_zero(right)
    is_usual = c.nonzero(right.atom) if is_spared else ir.TRUE
    form = partial(_remainder if name == "mod" else _quotient, c, left, right)
    return c.either(is_usual, form, lambda: integer(0), likely=True)


def _divided(c: Context, left: Value, right: Value) -> tuple[Value, Value] | None:
    """The quotient, rounded down, and the remainder, for a divisor that is not zero."""
    first, second = left.bounds, right.bounds
    largest = max(second.high, -second.low, 1)
    rest = ty.Int(0 if second.low >= 0 else 1 - largest, 0 if second.high <= 0 else largest - 1)
    if second.low == second.high and second.low > 0 and second.low.bit_count() == 1:
        shifted = shift_right("rshift", c, left, integer(second.low.bit_length() - 1))
        return shifted, bitwise("and", c, left, integer(rest.high))
    if min(first.low, second.low) >= 0 and max(first.high, second.high) <= ty.WIDE.high:
        narrow = "i32" if max(first.high, second.high) < 2**32 else "i64"
        a, b = c.resized(left.atom, narrow), c.resized(right.atom, narrow)
        quotient = ty.Int(first.low // max(second.high, 1), first.high // max(second.low, 1))
        both = (c.binary(opcode, a, b) for opcode in ("udiv", "urem"))
        whole, part = (c.resized(each, "i128", signed=False) for each in both)
        return c.int_in(quotient, whole), c.int_in(rest, part)
    if not (first.lies_within(ty.I64) and second.lies_within(ty.I64)):
        return None
    # The processor traps on the least number divided by -1, so that is done by negating.
    narrow = "i32" if first.merged(second).lies_within(ty.Int(-(2**31), 2**31 - 1)) else "i64"
    a, b = c.resized(left.atom, narrow), c.resized(right.atom, narrow)
    negates = c.compare("eq", b, -1) if second.low < 0 else ir.FALSE
    b = c.select(negates, 1, b)
    whole, part = c.resized(c.binary("sdiv", a, b), "i64"), c.binary("srem", a, b)
    is_over = c.compare("slt", part if second.low >= 0 else c.binary("xor", part, b), 0)
    is_over = is_over if second.low >= 0 else c.all_of(is_over, c.nonzero(part))
    whole = c.binary("sub", whole, c.resized(is_over, "i64", signed=False))
    part = c.select(is_over, c.binary("add", part, b), part)
    if second.low >= 0:
        return Value(first.merged(ty.Int(0, 0)), whole), c.int_in(rest, part)
    reach = max(first.high, -first.low)
    wide = c.resized(whole, "i128")
    wide = c.select(negates, c.binary("sub", 0, wide), wide)
    return c.int_in(ty.Int(-reach, reach), wide), c.int_in(rest, part)


def _quotient(c: Context, left: Value, right: Value) -> Value:
    if both := _divided(c, left, right):
        return settled(c, both[0], ty.I64 if left.bounds.lies_within(ty.I64) else ty.WIDE)

    def natively() -> Value:
        return c.apply(operator.floordiv, c.clipped(left, UNSIGNED), c.clipped(right, UNSIGNED))

    fits = c.all_of(c.fits(left, UNSIGNED), c.fits(right, UNSIGNED))
    return c.usually(fits, natively, ty.WIDE, operator.floordiv, left, right)


def _remainder(c: Context, left: Value, right: Value) -> Value:
    if both := _divided(c, left, right):
        return both[1]
    moduli, products = ty.Int(1, ty.WIDE.high), ty.Int(1 - 2**128, 2**128 - 1)

    def natively() -> Value:
        modulus = c.clipped(right, moduli)
        (wide,) = c.in_one_width(left, room=products)
        size = c.math("smax", wide, c.binary("sub", 0, wide))
        halves = [c.resized(c.binary("lshr", size, shift), "i64") for shift in (64, 0)]
        bits = c.resized(modulus.atom, "i64")
        part = c.routine("wide_remainder", *halves, bits)
        wraps = c.all_of(c.compare("slt", wide, 0), c.nonzero(part))
        part = c.resized(c.select(wraps, c.binary("sub", bits, part), part), "i128", signed=False)
        return c.int_in(ty.Int(0, modulus.bounds.high - 1), part)

    fits = c.all_of(c.fits(right, moduli), c.fits(left, products))
    return c.usually(fits, natively, right.bounds.reboxed(), operator.mod, left, right)


@rule(with_in_place("mod"), ty.Whole, ty.Known)
def remainder_of_word(c: Context, left: Value, right: Value) -> Value:
    need(type(right.known) is int and right.known == 2**64)
    return bitwise("and", c, c.as_int(left), integer(2**64 - 1))


@rule(divmod, ty.Whole, ty.Whole)
def quotient_and_remainder(c: Context, left: Value, right: Value) -> Value:
    check_divisor(c, c.as_int(right), divmod, 0, 0)
    return ty.Tuple.of(c.apply(each, left, right) for each in (operator.floordiv, operator.mod))


@rule.for_each(COMPARISONS, ty.Whole, ty.Whole)
def compare(function: Callable[[int, int], bool], c: Context, left: Value, right: Value) -> Value:
    left, right, name = c.as_int(left), c.as_int(right), COMPARISONS[function]
    first, second = left.bounds, right.bounds
    is_apart = first.high < second.low or second.high < first.low
    if is_apart or first.low == first.high == second.low == second.high:
        return boolean(function(first.low, second.low))
    predicate = name if name in ("eq", "ne") else f"s{name}"
    return boolean(c.compare(predicate, *c.in_one_width(left, right)))


rule([int, operator.index, operator.pos], ty.Whole)(Context.as_int)
rule([round, math.floor, math.ceil, math.trunc], ty.Whole)(Context.as_int)
rule(operator.neg, ty.Whole)(lambda c, value: ring("sub", c, integer(0), c.as_int(value)))
rule(operator.truth, ty.Bool)(lambda c, value: value)
rule(operator.truth, ty.Int)(lambda c, value: compare(operator.ne, c, value, integer(0)))
rule(operator.invert, ty.Whole)(lambda c, x: ring("sub", c, integer(-1), *_plain(c, "invert", x)))


@rule(abs, ty.Whole)
def magnitude(c: Context, value: Value) -> Value:
    value = c.as_int(value)
    have = value.bounds
    interval = ty.Int(max(have.low, 0), max(have.high, -have.low))
    if have.low == ty.I64.low and have.high <= ty.I64.high:
        fits = c.compare("ne", value.atom, ty.I64.low) if c.options.exact else ir.TRUE
        c.check(fits, failures.overflow)
        interval = ty.Int(0, ty.I64.high) if c.options.exact else ty.I64
    return c.int_in(interval, c.math("smax", value.atom, c.binary("sub", 0, value.atom)))


@rule.for_each([min, max], ty.Int, ty.Int)
def extreme(choose: Callable[[int, int], int], c: Context, left: Value, right: Value) -> Value:
    interval = left.bounds.span(choose, right.bounds)
    return c.int_in(interval, c.math(f"s{choose.__name__}", *c.in_one_width(left, right)))


@rule.for_each([int.bit_length, int.bit_count], ty.Int)
def count_bits(function: object, c: Context, value: Value) -> Value:
    size = c.resized(magnitude(c, Value(ty.WIDE, c.resized(value.atom, "i128"))).atom, "i64")
    if function is int.bit_count:
        return Value(ty.Int(0, 64), c.math("ctpop", size))
    return Value(ty.Int(0, 64), c.binary("sub", 64, c.math("ctlz", size)))
