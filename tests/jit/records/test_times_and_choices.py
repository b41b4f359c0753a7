"""Times and choices, compiled."""

import enum
import itertools
import operator
from datetime import UTC, date, datetime, time, timedelta, timezone
from typing import Annotated, Literal

import numpy as np
import pytest

import packed
from compiling import agree, outcome
from logical_samples import PARIS, Day, InParis, Instant, Nanos, Side, Span, Suit
from packed import Array, Bits, PackedObject, Pile, Unit, u8
from tests.jit.native import agree_natively

pytestmark = pytest.mark.compiled

START, MINUTE = datetime(2024, 1, 1), timedelta(minutes=1)
SPANS = [
    timedelta(),
    timedelta(microseconds=-1),
    timedelta(1),
    -MINUTE * 90,
    timedelta(10**6, 0, 1),
]
# Around both changes of the clock, with the hour that it shows twice.
ZONED = [
    (datetime(2024, month, day, tzinfo=UTC) + n * 30 * MINUTE).astimezone(PARIS)
    for month, day in ((3, 31), (10, 27))
    for n in (-48, 1, 2, 3)
]


def same(function, compiled, *arguments):
    """By repr, which shows a zone and a fold."""
    assert repr(outcome(compiled, *arguments)) == repr(outcome(function, *arguments)), arguments


def instants(values, i, other, span):
    a, b = values[i], values[-1]
    return (
        (
            a,
            a == other,
            a < other,
            other <= a,
            a != b,
            a >= b,
            a - other,
            b - a,
            span + a,
            a - span,
        ),
        (a.year, a.month, a.day, a.weekday(), hash(a) == hash(values[i]), a == None),  # noqa: E711
    )


@pytest.mark.parametrize(
    ("annotation", "values", "others"),
    [
        (
            Instant,
            [datetime.min, START - SPANS[2] * 20000, datetime(2000, 2, 29, 1), datetime.max],
            [],
        ),
        (Day, [date.min, date(1969, 12, 31), date(2024, 2, 29), date.max], []),
        (InParis, ZONED, [each.astimezone(timezone(-timedelta(hours=5))) for each in ZONED]),
    ],
    ids=["naive", "date", "zoned"],
)
def test_instants(annotation, values, others):
    compiled, stored = packed.jit(instants), Array[annotation](values)
    for i, other, span in itertools.product(range(len(values)), values + others, SPANS):
        same(instants, compiled, stored, i, other, span)


def test_durations():
    def facts(spans, i, other, n):
        a = spans[i]
        parts = a.days, a.seconds, a.microseconds, a.total_seconds(), bool(a), a < other
        sums = a + other, other - a, -a, abs(a), a * n, n * a, timedelta(n, minutes=5)
        return parts, sums, a // other, a / other, a % other, a // n

    compiled = packed.jit(facts)
    for i, other, n in itertools.product(range(len(SPANS)), SPANS, (-7, 0, 3)):
        same(facts, compiled, Array[Span](SPANS), i, other, n)
    assert outcome(compiled, Array[Span](SPANS), 4, MINUTE, 1000) is OverflowError


class Event(PackedObject):
    at: Annotated[datetime, Unit("s")] = START
    zoned: InParis | None = None
    clock: Annotated[time, Unit("ms")] = time(9, 30)
    suit: Annotated[Suit, Bits(2)] = Suit.HEARTS
    side: Side = "buy"
    level: Annotated[Literal[30, 10], u8] | None = 10


def test_globals_and_defaults():
    def minutes(events):
        events.append(Event())
        events[0].at += MINUTE
        return [(event.at - START) // MINUTE + event.clock.minute for event in events]

    assert agree(minutes, Pile[Event]([(START + 5 * MINUTE,)])) == [36, 30]


def test_stores_are_checked():
    @packed.jit
    def store(event, moment, span):
        event.zoned = moment + span
        event.at += span

    for moment, span in itertools.product(ZONED, [*SPANS, MINUTE * 60, timedelta(0, 0, 1000)]):
        agree(store, Event(), moment, span)
    assert agree(store, Event(), START, MINUTE) is ValueError


def test_reading_what_the_class_cannot_hold_raises():
    values = Array[Annotated[datetime, Unit("s")]].from_buffer(np.array([2**60]))
    with pytest.raises(OverflowError, match="outside the range of datetime"):
        packed.jit(lambda values: values[0] > START)(values)


def test_numpys_times():
    def facts(values, other, span, out):
        a = values[0]
        values[1] = other + span
        out[0] = a
        return a, a < other, a - other, a + span, (a - other) // span, (other - a) / span

    values = Array[Nanos]([np.datetime64(10**18 + 1, "ns")] * 2)
    arguments = np.datetime64("2024-01-01T00:00:00"), np.timedelta64(7, "ms"), np.zeros(1, "M8[ns]")
    compiled = packed.jit(facts)
    assert compiled(values, *arguments) == facts(values.copy(), *arguments)
    assert values[1] == arguments[0] + arguments[1]
    with pytest.raises(ValueError, match="a missing time is None"):
        compiled(values, np.datetime64("NaT", "s"), *arguments[1:])


@pytest.mark.parametrize("divide", [operator.truediv, operator.floordiv, operator.mod, divmod])
def test_dividing_a_numpy_duration_by_zero(divide):
    compiled = packed.jit(lambda span, by: divide(span, by))
    for count, by in itertools.product((7, 0, -7), (0, 2)):
        pair = np.timedelta64(count, "s"), np.timedelta64(by, "ms")
        with np.errstate(all="ignore"):
            np.testing.assert_equal(compiled(*pair), divide(*pair))
        with np.errstate(all="raise"):
            assert (outcome(compiled, *pair) is FloatingPointError) == (
                outcome(divide, *pair) is FloatingPointError
            )
    assert agree(compiled, MINUTE, timedelta()) is ZeroDivisionError


def test_choices():
    @packed.jit
    def play(events, suit, side, level):
        event = events[0]
        before = event.suit, event.side, event.level, event.suit.name, event.suit.value
        event.suit, event.side, event.level = suit, side, level
        events[1].suit = event.suit
        return before, event.suit is Suit.CLUBS, event.side == "buy", event.suit in (suit,)

    for suit, side, level in itertools.product(Suit, ("sell", "buy", "short"), (30, 20)):
        agree(play, Pile[Event]([(), ()]), suit, side, level)
    damaged = Array[Annotated[Suit, u8]].from_buffer(b"\7")
    with pytest.raises(ValueError, match="not the position of a choice"):
        packed.jit(lambda suits: suits[0])(damaged)


def test_a_choice_of_text_beside_other_text():
    def relate(sides, words, string):
        total = 0
        for side in sides:
            total += (side == string) + 2 * (side < words[0]) + 4 * words[1].startswith(side)
        return total + 8 * (string == "buy")

    sides, words = Array[Side](["buy", "sell"]), Array[packed.text](["hold", "seller"])
    assert [agree_natively(relate, sides, words, each) for each in ("buy", "é")] == [15, 6]


def test_choices_of_mixed_values():
    mixed = Array[Annotated[enum.Enum("Mixed", {"A": 1, "B": "b"}), u8]].from_buffer(b"\0\1")
    assert packed.jit(lambda values: [each.value for each in values])(mixed) == [1, "b"]


def test_sorting_and_extremes():
    def arrange(events):
        events.sort(by=["suit", "zoned"])
        latest = datetime(2000, 1, 1)
        for event in events:
            latest = max(latest, event.at)
        return latest, min(events[0].clock, time(10))

    rows = [
        Event(START + n * MINUTE, at, suit=s)
        for n, at in enumerate([None, *ZONED[::-1]])
        for s in Suit
    ]
    assert agree(arrange, Pile[Event](rows)) == (START + 8 * MINUTE, time(9, 30))


def test_records_and_containers_tell_apart_the_hour_that_a_clock_shows_twice():
    def compare(events, times):
        return events[0] == events[1], times[:1] == times[1:], times[0] == times[1]

    twice = ZONED[5], ZONED[7]
    events = Array[Event](Event(zoned=each) for each in twice)
    assert agree(compare, events, Array[InParis](twice)) == (False, False, True)


def test_records_are_ordered_by_the_instants_that_they_hold():
    class Event(PackedObject, order=True):
        at: InParis
        rank: u8

    def orders(events):
        return [(one < other, one == other) for one in events for other in events]

    agree(orders, Array[Event]([(at, 9 - n) for n, at in enumerate(ZONED)]))


@pytest.mark.parametrize(
    "name", ["Europe/Paris", "Australia/Lord_Howe", "Africa/Monrovia", "-03:30"]
)
def test_the_clock_of_a_zone_around_its_changes(name):
    @packed.jit
    def readings(times, out):
        found = []
        for i, at in enumerate(times):
            out[i] = at + MINUTE
            found.append((at.day, at.hour, at.minute, at.second, at.fold, at.timestamp()))
        return found

    starts = (2024, 3, 30, 22), (2024, 10, 26, 22), (2024, 4, 6, 13), (1972, 1, 6, 23)
    moments = [datetime(*at, tzinfo=UTC) + n * 7.5 * MINUTE for at in starts for n in range(40)]
    times = Array[Annotated[datetime, Unit("s", tz=name)]](moments)
    agree(readings, times, times.copy())


def test_the_calendar():
    @packed.jit
    def facts(days):
        return [(d.year, d.month, d.day, d.isoweekday(), d.toordinal()) for d in days]

    agree(facts, Array[Day](map(date.fromordinal, range(1, date.max.toordinal(), 367))))


@pytest.mark.parametrize(
    "other",
    [timedelta.max, START.replace(fold=1), START.replace(tzinfo=timezone(MINUTE, "odd")), None, 1],
    ids=repr,
)
def test_unusual_times_are_left_to_python(other):
    def facts(events, other):
        at, span = events[0].at, events[0].at - START
        return (
            other,
            at == other,
            span == other,
            span < other if type(other) is timedelta else at < other,
        )

    same(facts, packed.jit(facts), Array[Event]([()]), other)


def test_equal_offsets_share_their_code():
    hour = packed.jit(lambda at: (at + MINUTE).hour)
    assert [hour(datetime.fromisoformat(f"2024-01-01T0{n}:59+05:30")) for n in (1, 2)] == [2, 3]
    assert len(hour.signatures) == 1


def test_times_and_choices_make_no_object():
    def count(events, since, suit):
        total = 0
        for event in events:
            total += (event.at - since) // timedelta(minutes=5) + event.at.weekday()
            total += event.zoned.hour if event.zoned is not None else event.clock.minute
            total += (event.suit is suit) + (event.side in ("buy", "hold")) + (event.level or 0)
            total += event.zoned == datetime(2020, 1, 1, tzinfo=UTC)
            match event.suit:
                case Suit.HEARTS:
                    event.suit, event.side, event.at = Suit.CLUBS, "sell", datetime(2020, 1, 1)
        return total

    events = Pile[Event]([Event(zoned=ZONED[5]), Event(suit=Suit.SPADES, level=None)])
    assert agree_natively(count, events, START - MINUTE, Suit.SPADES) == 45


class Mode(enum.Flag):
    READ = 1
    WRITE = 2


class Odd(enum.Enum):
    ONE = 1.5
    TWO = 2.5

    def __eq__(self, other):
        return True

    __hash__ = enum.Enum.__hash__

    def doubled(self):
        return 2 * self.value


def test_what_an_enum_defines_is_used():
    def facts(modes, odds, letter):
        mode, odd = modes[0], odds[0]
        flags = mode | Mode.WRITE, ~mode, mode & modes[1], Mode.READ in mode, bool(mode & modes[1])
        return flags, odd == Odd.TWO, odd is odds[1], odd.doubled(), Odd(2.5), Suit(letter)

    arguments = Array[Annotated[Mode, u8]](Mode), Array[Annotated[Odd, u8]](Odd)
    compiled = packed.jit(facts)
    for letter in "hx":
        same(facts, compiled, *arguments, letter)


def test_times_and_choices_as_keys():
    def tally(events, by_time, by_suit, by_side):
        for event in events:
            by_time[event.zoned] = by_time.get(event.zoned, 0) + 1
            by_suit[event.suit] = by_suit.get(event.suit, 0) + 1
            by_side[event.side] = by_side.get("short", 1)
        return ZONED[5] + timedelta(0, 0, 1) in by_time, START in by_time

    events = Pile[Event](Event(zoned=at, suit=suit) for at in ZONED for suit in Suit)
    maps = (packed.HashMap[key, u8]() for key in (InParis, Annotated[Suit, u8], Side))
    assert agree(tally, events, *maps) == (False, False)


@pytest.mark.parametrize(
    "function",
    [
        lambda span, n: span * n,
        lambda span, n: timedelta(microseconds=n),
    ],
)
def test_an_int_past_a_word_is_not_cut_down_to_one(function):
    with pytest.raises(OverflowError, match="past 64 bits"):
        packed.jit(function)(timedelta(microseconds=1), 2**63 + 5)


@pytest.mark.parametrize("bigint", [False, True])
def test_a_duration_is_divided_by_an_int_past_a_word(bigint):
    compiled = packed.jit(bigint=bigint)(lambda span, n: span // n)
    longest = timedelta(microseconds=2**63 - 1)
    assert compiled(longest, 2**63 + 5) == timedelta()
    assert compiled(-longest, 2**63 + 5) == timedelta(microseconds=-1)
    assert compiled(longest, 2**62) == timedelta(microseconds=1)


def test_no_time_at_all_is_multiplied_by_an_int_past_a_word():
    compiled = packed.jit(lambda span, n: (span * n, n * span))
    assert compiled(timedelta(), 2**63) == (timedelta(), timedelta())


@pytest.mark.parametrize("divisor", [7, -7, 0])
def test_durations_are_divided_under_bigint(divisor):
    def divide(span, n):
        return span // n, span % (MINUTE * n), divmod(span, MINUTE * n), span // (MINUTE * n)

    agree(packed.jit(bigint=True)(divide), timedelta(1, 1), divisor)
