import enum
import math
from concurrent.futures import ThreadPoolExecutor
from typing import Annotated, Final

import numpy as np
import pytest

import packed
from packed import (
    Array,
    AssignmentError,
    Bits,
    ByteOrder,
    LayoutError,
    Length,
    PackedObject,
    Pile,
    StaleViewError,
    atomic_add,
    compare_exchange,
    f32,
    f64,
    i8,
    i16,
    i32,
    i64,
    u8,
    u16,
    u32,
    u64,
)


class State(enum.IntEnum):
    IDLE = 0
    BUSY = 1


class Numbers(PackedObject, layout="c"):
    i1: i8
    u1: u8
    i2: i16
    u2: u16
    i4: i32
    u4: u32
    i8_: i64
    u8_: u64
    single: f32
    double: f64
    network: Annotated[u32, ByteOrder("big")]
    flag: bool
    state: Annotated[State, u8]


class Counter(PackedObject, layout="c"):
    hits: i64


class Nested(PackedObject, layout="c"):
    mark: u8
    counter: Counter
    pair: Annotated[Array[Counter], Length(2)]
    choice: Counter | None
    more: Array[Counter]


class Ragged(PackedObject):
    hits: i64
    mark: u8


RANGES = {
    "i1": (-(2**7), 2**7 - 1),
    "u1": (0, 2**8 - 1),
    "i2": (-(2**15), 2**15 - 1),
    "u2": (0, 2**16 - 1),
    "i4": (-(2**31), 2**31 - 1),
    "u4": (0, 2**32 - 1),
    "i8_": (-(2**63), 2**63 - 1),
    "u8_": (0, 2**64 - 1),
    "network": (0, 2**32 - 1),
}


@pytest.fixture(params=["alone", "array", "pile"])
def record(request):
    if request.param == "alone":
        return Numbers()
    return {"array": Array, "pile": Pile}[request.param][Numbers].zeros(3)[1]


@pytest.mark.parametrize("name", RANGES)
def test_adding_spans_the_range_and_never_wraps(record, name):
    low, high = RANGES[name]
    assert atomic_add(record, name, low) == 0
    with pytest.raises(OverflowError, match=f"Numbers.{name}"):
        atomic_add(record, name, -1)
    assert atomic_add(record, name, high - low) == low
    with pytest.raises(OverflowError, match=f"Numbers.{name}"):
        atomic_add(record, name, np.int8(1))
    assert record == Numbers(**{name: high})


@pytest.mark.parametrize("name", ["single", "double"])
def test_adding_floats(record, name):
    assert atomic_add(record, name, 1.5) == 0.0
    assert atomic_add(record, name, 2) == 1.5
    assert record == Numbers(**{name: 3.5})


def test_a_narrow_numpy_amount_does_not_narrow_the_sum():
    record = Numbers(double=1e-9, i4=1000)
    atomic_add(record, "double", np.float32(1))
    atomic_add(record, "i4", np.int8(100))
    assert (record.double, record.i4) == (1 + 1e-9, 1100)


@pytest.mark.parametrize("name", [*RANGES, "single", "double"])
def test_exchange_happens_only_on_a_match(record, name):
    assert compare_exchange(record, name, 1, 7) == 0
    assert record == Numbers()
    assert compare_exchange(record, name, 0, 7) == 0
    assert record == Numbers(**{name: 7})


def test_exchange_of_flags_and_enums(record):
    assert compare_exchange(record, "flag", False, True) is False
    assert compare_exchange(record, "state", State.IDLE, State.BUSY) is State.IDLE
    assert record == Numbers(flag=True, state=State.BUSY)


def test_exchange_compares_values_rather_than_bytes():
    record = Numbers(double=-0.0, single=math.nan)
    compare_exchange(record, "double", 0.0, 2.0)
    compare_exchange(record, "single", math.nan, 2.0)
    assert record.double == 2.0
    assert math.isnan(record.single)


def test_every_route_to_a_nested_field():
    for outer in (Nested(), Array[Nested].zeros(2)[1], Pile[Nested].zeros(2)[1]):
        packed.store(outer, "choice", Counter())
        outer.more.resize(3)
        for counter in (outer.counter, outer.pair[1], outer.choice, outer.more[2]):
            assert atomic_add(counter, "hits", 4) == 0
            assert counter.hits == 4


def test_a_field_must_be_aligned_in_every_row():
    class Shifted(PackedObject):
        mark: u8
        counter: Counter

    for misaligned in (
        Array[Ragged].zeros(2)[0],
        Array[Ragged].zeros(2)[1],
        Array[Shifted].zeros(8)[7].counter,
        Shifted().counter,
        packed.view(Counter, np.zeros(2, np.int64).view("u1"), 1),
    ):
        with pytest.raises(LayoutError, match=r'hits.*layout="c"'):
            atomic_add(misaligned, "hits", 1)
        with pytest.raises(LayoutError, match='layout="c"'):
            compare_exchange(misaligned, "hits", 0, 1)
        assert misaligned.hits == 0


def test_a_column_is_aligned_whatever_its_class():
    pile = Pile[Ragged].zeros(3)
    atomic_add(pile[1], "hits", 2)
    assert pile["hits"].tolist() == [0, 2, 0]


def test_what_cannot_be_written_is_refused():
    class Fixed(PackedObject, layout="c"):
        hits: Final[i64]

    class Frozen(PackedObject, layout="c", frozen=True):
        hits: i64

    for target in (Fixed(0), Frozen(0), packed.view(Counter, bytes(8))):
        with pytest.raises(AssignmentError, match="hits"):
            atomic_add(target, "hits", 1)
        with pytest.raises(AssignmentError, match="hits"):
            compare_exchange(target, "hits", 0, 1)


def test_bad_arguments():
    class Bitfield(PackedObject, layout="c"):
        low: Annotated[u32, Bits(8)]

    for error, words, arguments in [
        (TypeError, "bitfield", (Bitfield(), "low", 1)),
        (TypeError, "Nested.counter", (Nested(), "counter", 1)),
        (TypeError, "Numbers.flag", (Numbers(), "flag", 1)),
        (TypeError, "Counter.hits", (Counter(), "hits", 1.0)),
        (TypeError, "Numbers.double", (Numbers(), "double", "1")),
        (AttributeError, "Counter has no field 'misses'", (Counter(), "misses", 1)),
        (TypeError, "a record", (object(), "hits", 1)),
        (TypeError, "field name", (Counter(), 0, 1)),
        (TypeError, "3 arguments", (Counter(), "hits")),
    ]:
        with pytest.raises(error, match=words):
            atomic_add(*arguments)
    with pytest.raises(OverflowError, match=r"Numbers\.u1"):
        compare_exchange(Numbers(), "u1", 0, 256)


@pytest.mark.parametrize("kind", [Array, Pile])
def test_an_amount_that_changes_the_container(kind):
    counters = kind[Counter].zeros(1)

    class Amount:
        def __init__(self, change):
            self.change = change

        def __index__(self):
            self.change()
            return 3

    atomic_add(counters[0], "hits", Amount(lambda: counters.resize(10_000)))
    assert counters[0].hits == 3
    with pytest.raises(StaleViewError):
        atomic_add(counters[0], "hits", Amount(counters.clear))


def test_an_amount_that_moves_the_cursor_off_its_list():
    outer = Nested(more=[Counter(), Counter()])
    cursor = outer.more.cursor(0)

    class Amount:
        def __index__(self):
            outer.more.seek(cursor, 1)  # drops the only other reference to the first `outer.more`
            return 3

    atomic_add(cursor, "hits", Amount())
    assert list(outer.more) == [Counter(3), Counter(0)]


def test_threads_lose_no_update(record):
    def work(_):
        tickets = [atomic_add(record, "i8_", 1) for _ in range(2000)]
        for _ in tickets:
            seen = record.network
            while (found := compare_exchange(record, "network", seen, seen + 1)) != seen:
                seen = found
        return tickets

    with ThreadPoolExecutor(4) as pool:
        tickets = [ticket for batch in pool.map(work, range(4)) for ticket in batch]
    assert sorted(tickets) == list(range(8000))
    assert record.network == 8000
