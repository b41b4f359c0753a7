"""Maps, sets and heaps in compiled code give what they give interpreted."""

import enum
import random
import re
from dataclasses import dataclass
from datetime import datetime
from fractions import Fraction
from typing import Annotated, Final, Literal, NamedTuple

import numpy as np
import pytest

import packed
from compiling import agree, both_families, outcome
from packed import (
    Array,
    AssignmentError,
    Encoding,
    HashMap,
    HashSet,
    Length,
    PackedObject,
    StaleViewError,
    f32,
    f64,
    i8,
    i32,
    i64,
    u8,
    u64,
)
from packed._platform import HAS_GIL
from tests.safety.intricate import leaked_by, reference_counts
from tests.waiting import PATIENCE, in_background, wait_until

pytestmark = pytest.mark.compiled
NAN = float("nan")
Symbol = Annotated[str, Length(11), Encoding("ascii", pad=" ")]


class Order(PackedObject):
    shares: i32 = 100
    price: f64


class Noted(PackedObject):
    number: Final[i32]
    note: object
    marks: Array[i32]


class Cell(PackedObject, frozen=True, layout="c"):
    on: bool
    x: f64
    name: Symbol


class Wide(PackedObject, frozen=True):
    numbers: Annotated[Array[i64], Length(9)]


class Named(PackedObject, frozen=True):
    name: str


@dataclass(frozen=True)
class Spot:
    x: f32
    y: i8


class Pair(NamedTuple):
    a: i8
    b: i8


class Suit(enum.Enum):
    HEARTS = 1
    SPADES = 2


class Titled(PackedObject, frozen=True):
    title: packed.text
    x: f64


LONG = "a text that does not fit in its field"
NOON = datetime(2024, 3, 1, 12)


class Desk(PackedObject):
    orders: HashMap[u64, Order]
    seen: HashSet[i32]


Book = HashMap[u64, Order]


def book(count=4):
    return Book({key: (key, key / 2) for key in range(count)})


def test_the_methods_of_a_map():
    def use(orders):
        orders.store(9, orders[1])
        orders[9].shares += 1
        orders.setdefault(10).price = 2
        orders.setdefault(10, Order(1, 1)).shares += 1
        del orders[0]
        absent = orders.get(0) is None and 0 not in orders and -1 not in orders
        keys = [key for key in reversed(orders)]  # noqa: C416
        total = sum(key * order.shares for key, order in orders.items())
        taken = orders.pop(2), orders.pop(2, None), orders.popitem()
        return absent, keys, total, taken, len(orders.values()), bool(orders), orders.copy()

    agree(use, book())
    assert packed.jit(lambda orders: orders[3].shares + len(orders))(book()) == 7


def test_long_turnover_through_full_groups_and_closed_gaps():
    @packed.jit
    def toggle(m, keys):
        for turn in range(len(keys)):
            key = keys[turn]
            if m.pop(key, None) is None:
                m[key] = turn

    dice, ours, plain = np.random.default_rng(1), HashMap[i64, i64](), {}
    for turn, spread in enumerate([6600, 3300, 40, 26_000, 200, 26_000]):
        keys = np.concatenate(
            [np.fromiter(plain, np.int64)[turn:], dice.integers(0, spread, 30_000) << 32]
        )
        (toggle if turn % 3 else toggle.py_func)(ours, keys)
        toggle.py_func(plain, keys.tolist())
        assert list(ours.items()) == list(plain.items())


def test_whole_maps():
    def use(rates, other):
        rates.update(other)
        rates |= [(7, 0.5), (1, 2.0)]
        rates[7] += 1
        joined = other | rates
        made = HashMap[i32, f64]((key, 2 * rate) for key, rate in rates.items())
        other.copy_from(made)
        same = made == other, made != rates, 1.5 in rates.values(), 7 in rates.keys()  # noqa: SIM118
        made.clear()
        return list(joined.items()), same, made, HashMap[i32, Order].fromkeys(range(2))

    agree(use, HashMap[i32, f64]({1: 1, 2: 2}), HashMap[i32, f64]({3: 3, 2: 0}))


def test_the_methods_of_a_set():
    def use(one, other):
        results = [list(each) for each in (one | other, one & other, one - other, one ^ other)]
        relations = one <= other, one < other, one >= other, one > other, one == other
        tests = one.isdisjoint([9]), one.issubset(range(9)), one.issuperset((1, 2.0))
        one ^= other
        one.update(key * key for key in other)
        one.discard(3)
        other -= one
        other.add(8)
        return results, relations, tests, one.pop(), list(one)

    compiled = packed.jit(use)
    for other in ([5, 2, 7], [], [1, 2, 3, 5], [1, 2, 3, 4, 5]):
        agree(compiled, HashSet[i32]([3, 1, 2, 5]), HashSet[i32](other))


@packed.jit
def probe(keys, key):
    found = key in keys
    try:
        keys.add(key)
    except (OverflowError, TypeError, ValueError):
        return found, False
    return found, True


NUMBERS = [0, 1, -1, 256, 2**53 + 1, np.uint64(2**64 - 1), -0.0, 1.0, 0.1, 0.5, 2.0**63, 1e300, NAN]


@pytest.mark.parametrize(
    ("key_type", "held", "probes"),
    [
        (u8, [0, 1], NUMBERS),
        (u64, [2**63, 2**64 - 1], NUMBERS),
        (f64, [0.0, 2**53, 0.1], NUMBERS),
        (f32, [0.0, 0.5], [0.1, 0.5, -0.0, NAN]),
        (i8 | None, [None, 0], [None, 0, 1, 300]),
        (Symbol, ["", "ab"], ["", "ab", "ab ", "é", "a" * 12, "c"]),
        (
            Cell,
            [Cell(True, 0.0, "a"), Cell(x=1)],
            [Cell(True, -0.0, "a"), Cell(x=1), Cell(x=NAN), Cell()],
        ),
        (Wide, [Wide(range(9))], [Wide(range(9)), Wide()]),
        (packed.text, ["", LONG], ["", "é", LONG, LONG + "."]),
        (Titled, [Titled(LONG, 0.0)], [Titled(LONG, -0.0), Titled(LONG, 1), Titled("a", 1)]),
        (Annotated[Suit, u8], [Suit.SPADES], list(Suit)),
        (Annotated[Literal["a", "b"], u8], ["b"], ["a", "b", "c"]),
        (
            Annotated[datetime, packed.Unit("s")],
            [NOON],
            [NOON, NOON.replace(microsecond=1), NOON.replace(day=2)],
        ),
        (Pair, [Pair(1, 2)], [(1, 2), (1, 258), Pair(2, 1)]),
    ],
    ids=lambda each: "" if isinstance(each, list) else HashSet[each].__name__,
)
def test_keys_are_found_as_the_interpreter_finds_them(key_type, held, probes):
    keys = HashSet[key_type](held)
    for key in probes:
        twin = keys.copy()
        assert (probe(keys, key), keys) == (probe.py_func(twin, key), twin), key
    assert all(key in keys for key in list(keys))


def test_a_dataclass_key_is_not_rounded():
    def use(spots, x):
        return Spot(x, 1) in spots, Spot(x, 257) in spots, "a" in spots, None in spots

    compiled = packed.jit(use)
    spots = HashSet[Spot]([Spot(float(np.float32(0.1)), 1), Spot(0.0, 1)])
    assert [agree(compiled, spots, x)[0] for x in (0.1, -0.0)] == [False, True]


def test_errors():
    @packed.jit
    def fail(orders, case):
        if case == 0:
            return orders[77].shares
        if case == 1:
            orders[1] = Order()
        if case == 2:
            orders.store(-case, Order())
        if case == 3:
            for key in orders:
                orders.setdefault(key + 1)
        if case == 4:
            view = orders[1]
            del orders[1]
            return view.shares
        if case == 5:
            orders.update(((9, Order()), (-case, Order())))
        return Book().popitem()[1].shares

    errors = [
        KeyError,
        AssignmentError,
        OverflowError,
        StaleViewError,
        StaleViewError,
        OverflowError,
    ]
    assert [agree(fail, book(), case) for case in range(7)] == [*errors, KeyError]
    with pytest.raises(KeyError, match=r"^77$"):
        fail(book(), 0)
    orders = book()
    with memoryview(orders[0]):
        assert outcome(fail, orders, 4) is BufferError


def test_a_global_map_and_values_that_hold_references():
    class Link(PackedObject):
        desk: packed.Ref[Desk] | None

    links = HashMap[i32, Link]()

    @packed.jit
    def use(desk):
        for key in range(99):
            links.store(key, Link(desk))
            links[key].desk.seen.add(key)
        for key in range(98):
            del links[key]

    use(desk := Desk())
    assert (list(links), links[98].desk is desk, len(desk.seen)) == ([98], True, 99)


def test_what_only_python_can_judge():
    class Counts(HashMap[i32, i32]):
        def __missing__(self, key):
            return 0

    assert agree(lambda counts: counts[1], Counts()) == 0
    names = HashSet[Named]([Named("a"), Named("b")])
    assert (
        agree(lambda names: (names.discard(None), names.remove(Named("a")), len(names)), names)[2]
        == 1
    )

    @dataclass
    class Holder:
        counts: HashMap[i32, i32]

    def share(counts):
        Holder(counts).counts.setdefault(1)
        return len(counts)

    assert agree(share, HashMap[i32, i32]()) == 1
    assert agree(lambda keys: Order() in keys, HashSet[i32]()) is TypeError


@both_families
def test_fields_and_results_share_storage(family):
    @packed.jit
    def fill(desks, orders):
        desks.append(Desk(orders, [1, 2]))
        desks[0].seen |= desks[-1].seen
        view = desks[0].orders.setdefault(5)
        for key in range(6, 99):
            desks[0].orders.setdefault(key)
            desks.emplace()
        made = Book()
        return view, desks[0].orders, orders, made.setdefault(1), made

    desks, orders = family[Desk].zeros(1), book()
    view, field, same, own, made = fill(desks, orders)
    view.shares = own.shares = 1
    assert (desks[0].orders[5].shares, made[1].shares, desks[0].seen) == (1, 1, {1, 2})
    assert (same is orders, packed.same(field, desks[0].orders), desks[1].orders) == (
        True,
        True,
        orders,
    )


def test_values_with_pointers_leak_nothing():
    @packed.jit
    def churn(notes, count):
        for key in range(1, count):
            notes.store(key, notes[key - 1])
            notes[key].marks.append(key)
        for key in range(1, count - 1):
            del notes[key]
        groups = HashMap[i32, Array[i32]]()
        for key in range(count):
            groups.setdefault(key % 3).append(key)
        return groups.pop(1), notes.pop(count - 1).marks

    note = object()
    notes = HashMap[i32, Noted]({0: (1, note)})
    assert churn(notes, 5) == ([1, 4], [1, 2, 3, 4])
    before = reference_counts(note)
    assert leaked_by(lambda: churn(notes, 99)) <= 0
    assert reference_counts(note) == before
    others = HashMap[i32, Noted]({5: (1,), 0: (2,)})
    assert (
        agree(lambda one, other: one.update(other), HashMap[i32, Noted]({0: (1,)}), others)
        is AssignmentError
    )


def test_long_text_as_keys_and_values_leaks_nothing():
    @packed.jit
    def turn_over(titles, key):
        titles[key] = titles.get(key, key)
        for held, title in list(titles.items()):
            titles[str(held) + "."] = titles.pop(held)
            titles.setdefault(title, held)
        last = titles.popitem()
        del titles[key + "."]
        return last, titles[key + "?"]

    def use():
        titles = HashMap[packed.text, packed.text]({LONG + "!": LONG + "?", "a": "b"})
        with pytest.raises(KeyError, match=r"^'x\?'$"):
            turn_over(titles.copy(), "x")
        return agree(turn_over, titles, LONG)

    assert use()[1] == LONG + "!"
    titles = HashMap[packed.text, packed.text]({LONG + "!": LONG + "?"})
    assert leaked_by(lambda: turn_over(titles.copy(), LONG)) <= 0


def test_each_failed_allocation_leaves_the_map_whole():
    from tests.safety.failing import attempt

    @packed.jit
    def grow(groups):
        for key in range(1, 40):
            groups.store(key, groups[0])

    failures = 0
    for number in range(70):
        groups = HashMap[i32, Array[i32]]({0: [1, 2]})
        grow(groups.copy())
        failures += attempt(grow, groups, number)
        assert groups == dict.fromkeys(range(len(groups)), [1, 2])  # noqa: RUF024
    assert failures > 40


@pytest.mark.filterwarnings("ignore:a prange loop .* runs on one thread")
def test_threads_read_together_and_reshape_alone():
    @packed.jit(parallel=True)
    def double(rates, extra):
        for key in packed.prange(len(rates) + extra):
            rates[key] = 2 * rates.get(key, 0.0)

    rates = HashMap[i64, f64]({key: key for key in range(999)})
    double(rates, 0)
    assert agree(double, rates, 1) is None
    assert rates == {key: 2 * key for key in range(999)}

    @packed.jit(nogil=True)
    def turn_over(rates):
        for key in range(20_000):
            rates[-1 - key] = rates.pop(-key, 0.0)

    turn_over(rates)
    call = in_background(lambda: [turn_over(rates) for _ in range(20)])
    while not call.done():
        assert outcome(rates.get, 998) in (1996, BufferError)
    call.result()
    assert len(rates) == 999


def test_a_map_is_pinned_while_it_is_read_without_the_gil():
    @packed.jit(nogil=True)
    def wait(flags):
        flags[0] = 1
        while not flags[1]:
            pass

    flags = HashMap[i64, i64]({0: 0, 1: 0})
    call = in_background(wait, flags)
    try:
        wait_until(lambda: outcome(flags.get, 0) == 1, call)
        assert outcome(flags.store, 2, 2) is BufferError
    finally:
        flags[1] = 1
    call.result(PATIENCE)


def test_cached_code_uses_the_seed_of_its_own_process(run_script, tmp_path):
    source = """
        import packed
        from packed import HashMap, i32, i64

        @packed.jit(cache=True)
        def invert(m):
            return HashMap[i32, i64]((m[key], key) for key in range(50))

        inverse = invert(HashMap[i64, i32]({key: -key for key in range(50)}))
        print(inverse[-49])
    """

    def run():
        assert run_script(source).stdout == "49\n"
        return {path: path.stat().st_ino for path in tmp_path.glob("__pycache__/*")}

    entries = run()
    assert entries and run() == entries


class Job(PackedObject):
    due: i32
    number: i32

    def __lt__(self, other):
        if self.number < 0 or other.number < 0:
            raise ValueError("no order")
        return self.due < other.due


@both_families
def test_heaps(family):
    @packed.jit
    def use(jobs, dues):
        jobs.heapify()
        numbers = []
        for number, due in enumerate(dues):
            jobs.heappush((due, number))
            if number % 3:
                numbers.append(jobs.heappop().number)
        return numbers

    dice = random.Random(1)
    dues = tuple(dice.randint(0, 4) for _ in range(40))
    agree(use, family[Job]((dice.randint(0, 4), number) for number in range(21)), dues)
    push, pop = (
        packed.jit(lambda jobs: jobs.heappush(Job(-1, 0))),
        packed.jit(lambda jobs: jobs.heappop()),
    )
    unordered = family[Job]((due, -1 if due == 3 else 0) for due in range(7))
    assert [agree(each, unordered) for each in (push, pop)] == [ValueError, ValueError]
    assert agree(pop, family[Job]()) is IndexError
    late = family[Job]((9 - at, -1 if at == 0 else 0) for at in range(9))
    assert outcome(packed.jit(lambda jobs: jobs.heapify()), late) is ValueError
    assert [job.due for job in late] == list(range(9, 0, -1))


class Trade(PackedObject):
    price: f64
    key: i32
    side: i32


@pytest.mark.parametrize("key_type", [i32, i64])
def test_loops_over_keys_prefetch_in_a_large_map(key_type):
    @packed.jit
    def take(table, keys, count):
        total = 0
        for i in range(count):
            total += table.pop(keys[i], 0)
        return total

    @packed.jit
    def find(table, trades):
        total = 0
        for trade in trades:
            total += table.get(trade.key, 0)
        return total

    keys = np.arange(-120_000, 120_000)
    table = HashMap[key_type, i64](dict.fromkeys(keys.tolist(), 3))
    trades = Array[Trade]([Trade(0.0, key, 0) for key in range(-130_000, 130_000, 99)])
    assert find(table, trades) == find.py_func(table, trades)
    assert take(table, keys[::-7].copy(), 20_000) == 60_000
    with pytest.raises(IndexError):
        take(table, keys[:700].copy(), 10**9)
    assert len(table) == 240_000 - 20_000 - 700
    for each in [find, take] if HAS_GIL else [find]:  # without one, the core pops
        assert "fetch_keys" in each.inspect_llvm(each.signatures[0])
    if HAS_GIL:  # a batch stops at the end of the keys, as well as at the loop's limit
        text = take.inspect_llvm(take.signatures[0])
        before_call = text[: re.search(r"call .*@.?fetch_keys", text).start()]
        assert before_call.rpartition("\n\n")[2].count("@llvm.umin") == 2


def test_setdefault_does_not_call_the_getitem_of_a_subclass():
    class Opaque(HashMap[i64, f64]):
        def __getitem__(self, key):
            return None

    assert packed.jit(lambda prices, new: prices.setdefault(1, new))(Opaque(), Fraction(2)) == 2
