"""Compiled decimals, with Python's `decimal` as the oracle for value, exponent and sign."""

import decimal
import operator
from decimal import Decimal
from typing import Annotated

import pytest
from hypothesis import given
from hypothesis import strategies as st

import packed
from packed import Array, ByteOrder, HashMap, PackedObject, Pile, Scale, i32, i64, prange, u64
from packed._platform import HAS_GIL
from platforms import SOON
from tests.jit.agreement import outcome

pytestmark = pytest.mark.compiled

Price = Annotated[Decimal, Scale(4)]
Cents = Annotated[Decimal, Scale(2)]
FEE = Decimal("0.125")


class Trade(PackedObject):
    price: Price
    fee: Annotated[Decimal, Scale(2), ByteOrder("big")]
    size: i64
    limit: Price | None = None


def counts(digits):
    most = 10**digits - 1
    return st.integers(-most, most) | st.sampled_from([0, 0, 1, -1, most, -most])


def decimals(scale, digits=18):
    return counts(digits).map(lambda count: Decimal(f"{count}e-{scale}"))


def trades(digits, size_digits):
    price = decimals(4, digits)
    rows = st.tuples(price, decimals(2, digits), counts(size_digits), st.none() | price)
    return st.lists(rows, max_size=6).map(Pile[Trade])


def agree(compiled, *arguments):
    """`repr` shows the class, the exponent and the sign of a zero."""
    expected = outcome(compiled.py_func, *arguments)
    assert repr(outcome(compiled, *arguments)) == repr(expected)
    return expected


def pile_of(*prices, size=3):
    return Pile[Trade]([(Decimal(price), 0, size) for price in prices])


@packed.jit(strict=True)
def formulas(pile, out):
    for t in pile:
        value = t.price * t.size
        out.append((value, t.price + t.fee, t.fee - t.price, t.size - t.fee, t.price * t.fee))
        out.append(
            (-value, +value, abs(value), value + value, value - 0, value - value, value * -1)
        )
        out.append((t.price * FEE, Decimal("1.5") - t.fee, Decimal(t.size) * t.fee, t.fee * True))
        out.append((min(t.price, t.fee), max(t.size, t.price), max(t.price, -t.price), bool(value)))
        out.append((t.price < t.fee, t.fee >= t.size, value == 0, t.price != FEE, t.limit == t.fee))
    return out


@given(trades(13, 13))
def test_arithmetic_and_comparisons_equal_pythons(pile):
    assert repr(formulas(pile, [])) == repr(formulas.py_func(pile, []))


@packed.jit(strict=True)
def totals(pile):
    from_int, from_decimal, finer, best = 0, Decimal(0), Decimal("0.000000"), Decimal(-1)
    for t in pile:
        from_int += t.price * t.size
        if t.size > 0:
            from_decimal -= t.fee
        finer = finer + t.fee
        best = max(best, t.price)
    return from_int, from_decimal, finer, best, sum(t.fee * t.size for t in pile)


@given(trades(18, 8))
def test_totals_equal_pythons_whatever_they_start_from(pile):
    agree(totals, pile)


@packed.jit
def turnover(pile):
    total = 0
    for t in pile:
        total += t.price * t.size
    return total


@pytest.mark.parametrize("large", [None, 0, 40, 299])
def test_a_long_total_may_have_large_terms_anywhere(large):
    pile = Pile[Trade]([(Decimal(i - 99) / 16, 0, i % 7 - 2) for i in range(300)])
    if large is not None:
        pile[large].price, pile[large].size = Decimal("-99999999999999.9999"), 10**9
    agree(turnover, pile)


def test_a_total_is_vectorised_whatever_it_starts_from():
    @packed.jit
    def of_large_trades(pile):
        total = Decimal(0)
        for t in pile:
            if t.size > 200:
                total -= t.price + t.size
        return total

    pile = Pile[Trade]([(Decimal(i) / 8, 0, i) for i in range(600)])
    pile[400].price = Decimal("99999999999999.9999")
    for compiled in (packed.jit(turnover.py_func), of_large_trades):
        agree(compiled, pile)
        agree(compiled, pile[:200])
        assert "llvm.vector.reduce.add" in str(compiled.inspect_llvm())


@given(trades(18, 18))
def test_what_python_might_round_raises(pile):
    with decimal.localcontext(prec=60):
        exact = turnover.py_func(pile)
    try:
        assert repr(turnover(pile)) == repr(exact) == repr(turnover.py_func(pile))
    except OverflowError as error:
        assert "bigint=True" in str(error)
        assert sum(abs(t.price * t.size) for t in pile) > Decimal("9.9e23")


def test_a_total_of_small_terms_raises_where_python_starts_to_round():
    pile = pile_of("99035203142830.4219", *["400000"] * 300, size=2**20)
    pile[0].size = 10**10 - 1
    with pytest.raises(OverflowError, match="28 digits"):
        turnover(pile)


def test_bigint_rounds_as_python_does():
    rounded = packed.jit(bigint=True)(turnover.py_func)
    total = agree(rounded, pile_of("99999999999999.9999", size=2**62 + 1))
    assert len(total.as_tuple().digits) == 28


@pytest.mark.parametrize(
    "settings", [{"prec": 5}, {"rounding": decimal.ROUND_FLOOR}, {"Emax": 2}, {"prec": 50}]
)
def test_each_call_follows_the_threads_context(settings):
    @packed.jit
    def spread(t):
        return t.price * t.size, t.price - t.price

    trade = pile_of("1234.5678")[0]
    assert agree(spread, trade)[0] == Decimal("3703.7034")
    with decimal.localcontext(**settings):
        agree(spread, trade)
    agree(spread, trade)


def test_a_context_that_is_set_within_the_call_is_followed():
    @packed.jit
    def within(t):
        with decimal.localcontext(prec=3):
            return t.price * t.size

    @packed.jit
    def assigned(t):
        decimal.getcontext().prec = 3
        return t.price * t.size

    trade = pile_of("1234.5678")[0]
    assert str(within(trade)) == "3.70E+3"
    with decimal.localcontext():
        assert str(assigned(trade)) == "3.70E+3"


def test_a_context_that_is_changed_out_of_sight_raises():
    @packed.jit
    def after(t, manager):
        with manager:
            return t.price * t.size

    with decimal.localcontext(), pytest.raises(RuntimeError, match="context has changed"):
        after(pile_of("1234.5678")[0], decimal.localcontext(prec=3))


def rounding_meanwhile():
    with decimal.localcontext(prec=3):
        yield 1


def test_a_context_that_a_generator_sets_and_restores_raises():
    @packed.jit
    def each(t, steps):
        return [t.price * t.size for _ in steps]

    with decimal.localcontext(), pytest.raises(RuntimeError, match="context has changed"):
        each(pile_of("1234.5678")[0], rounding_meanwhile())


def test_a_context_that_next_sets_and_restores_raises():
    @packed.jit
    def between(t, steps):
        next(steps)
        product = t.price * t.size
        next(steps, None)
        return product

    with decimal.localcontext(), pytest.raises(RuntimeError, match="context has changed"):
        between(pile_of("1234.5678")[0], rounding_meanwhile())


def test_a_context_that_a_callback_from_c_changes_raises():
    class Hasty:
        def __index__(self):
            decimal.getcontext().prec = 3
            return 0

    @packed.jit
    def after(t, index):
        return t.price * t.size if operator.index(index) == 0 else None

    with decimal.localcontext(), pytest.raises(RuntimeError, match="context has changed"):
        after(pile_of("1234.5678")[0], Hasty())


INTERRUPTED = """
    import decimal, packed
    from typing import Annotated

    class Till(packed.PackedObject):
        price: Annotated[decimal.Decimal, packed.Scale(2)]
        is_closed: bool

    @packed.jit
    def wait(till):
        while not till.is_closed:
            pass
        return till.price * 3

    def handler(*_):
        decimal.getcontext().prec = 3
        till.is_closed = True

    till = Till(decimal.Decimal("12.34"), True)
    wait(till)
    till.is_closed = False
    soon(handler)
    try:
        print(wait(till))
    except RuntimeError as error:
        print(error)
"""


def test_a_context_that_a_signal_handler_changes_raises(run_forked):
    finished = run_forked(SOON + INTERRUPTED)
    assert "context has changed" in finished.stdout, finished.stderr


@packed.jit
def with_argument(t, given):
    return t.price > given, t.price * given, given - t.fee, given


@pytest.mark.parametrize("text", ["1.50", "-2.25", "-0.00", "3", "1E+3", "NaN", "1e-30", "9" * 19])
def test_any_decimal_can_be_an_argument(text):
    agree(with_argument, pile_of("1.75")[0], Decimal(text))


def test_other_operations_go_through_decimal():
    @packed.jit
    def others(pile):
        t, grown = pile[0], pile[0].price
        for _ in range(12):
            grown *= t.price
        rounded = round(t.price, 1), t.price.quantize(FEE)
        return (
            t.price / 3,
            t.price**2,
            float(t.price),
            f"{t.price:.2f}",
            t.price < 1.5,
            rounded,
            grown,
        )

    assert agree(others, pile_of("1.2345"))[0] == Decimal("0.4115")
    assert agree(packed.jit(lambda t: t.price * 1.5), pile_of("1")[0]) is TypeError
    assert agree(packed.jit(lambda t: t.price + t.limit), pile_of("1")[0]) is TypeError


@packed.jit
def restated(t):
    t.limit = t.fee
    t.price = t.price * t.fee
    t.fee = t.size


@given(decimals(4) | decimals(2, 9), decimals(2) | decimals(0, 7), counts(18))
def test_a_store_keeps_every_digit_or_raises(price, fee, size):
    if abs(price * fee) < 10**21:
        ours, theirs = Trade(price, fee, size), Trade(price, fee, size)
        assert outcome(restated, ours) == outcome(restated.py_func, theirs)
        assert repr(ours) == repr(theirs)


def test_keys_are_found_by_value():
    @packed.jit(strict=HAS_GIL)  # without one, the core adds a key, under the lock
    def levels(pile, book):
        for t in pile:
            book[t.price] = book.get(t.price, 0) + 1
        return FEE in book, 2 in book, Decimal("1.500") in book, pile[0].price * FEE in book

    book = HashMap[Cents, i32]()
    assert levels(pile_of("1.5", "2", "1.50"), book) == (False, True, True, False)
    assert dict(book) == {Decimal("1.5"): 2, 2: 1}
    with pytest.raises(ValueError, match="more than 2 decimal places"):
        levels(pile_of("1.505"), book)


def test_decimals_pass_through_pythons_collections():
    @packed.jit
    def by_price(pile):
        totals, seen = {}, []
        for t in pile:
            totals[t.price] = totals.get(t.price, 0) + t.price * t.size
            seen.append(t.limit or t.price)
        return totals, sorted(seen), sum(seen), seen[0] + seen[1], FEE in seen

    agree(by_price, pile_of("1.5", "-0.125", "1.5", "0.125"))


def test_elements_sort_and_sum():
    @packed.jit
    def summary(prices, sizes):
        prices.sort()
        return prices[0], min(prices), max(prices), sum(prices), prices[1] * sizes[0]

    agree(summary, Array[Price]([3, Decimal("-1.5"), 2]), Array[u64]([2**64 - 1]))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("start", ["0", "Decimal('1.5')"])
def test_a_parallel_total_is_exact(start):
    source = f"""
def total_of(pile):
    total = {start}
    for i in prange(len(pile)):
        total += pile[i].price * pile[i].size
    return total
"""
    names = {"prange": prange, "Decimal": Decimal}
    exec(source, names)
    pile = pile_of(*(f"{i}.0625" for i in range(5000)))
    agree(packed.jit(parallel=True)(names["total_of"]), pile)
