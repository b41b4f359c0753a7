"""The generated comparisons and all that relies on them, with dataclasses as the oracle."""

import dataclasses
import enum
import heapq
import itertools
import math
import operator
import random
from datetime import UTC, date, datetime
from typing import Annotated, Literal, NamedTuple
from zoneinfo import ZoneInfo

import pytest

import packed
from packed import Array, Bits, ByteOrder, Encoding, Length, PackedObject, Pile, Unit, f32, i32, u8

both_families = pytest.mark.parametrize("family", [Array, Pile])
OPERATORS = [operator.eq, operator.ne, operator.lt, operator.le, operator.gt, operator.ge]


class Suit(enum.Enum):
    SPADES = 1
    HEARTS = 2


class Backwards(enum.IntEnum):
    ONE = 1
    TWO = 2

    def __lt__(self, other):
        return int(self) > int(other)


class Pair(PackedObject, frozen=True, order=True):
    a: i32
    b: f32


class Parity(PackedObject, frozen=True):
    n: i32

    def __eq__(self, other):
        return self.n % 2 == other.n % 2

    def __lt__(self, other):
        return self.n % 2 > other.n % 2

    def __hash__(self):
        return self.n % 2


FIELDS = {
    "signed": (i32, [-5, 0, 7]),
    "wide": (packed.u64, [0, 2**63, 2**64 - 1]),
    "swapped": (Annotated[packed.i16, ByteOrder("big")], [-1, 1, 256]),
    "bits": (Annotated[packed.i8, Bits(3)], [-4, 0, 3]),
    "real": (f32, [-math.inf, -0.0, 0.0, 1.5]),
    "flag": (bool, [False, True]),
    "text": (packed.text, ["", "a", "é", "a long text that has moved out", "a long text"]),
    "padded": (Annotated[str, Length(3), Encoding(pad=" ")], ["a", "a\t", "b"]),
    "code page": (Annotated[str, Length(2), Encoding("cp1252")], ["€", "é", "a"]),
    "day": (Annotated[date, Unit("D")], [date(1960, 1, 1), date(2024, 3, 8)]),
    "sorted choice": (Annotated[Literal["a", "b"], u8], ["a", "b"]),
    "unsorted choice": (Annotated[Literal["b", "a"], u8], ["a", "b"]),
    "unordered choice": (Annotated[Suit, u8], list(Suit)),
    "enum with an order": (Annotated[Backwards, u8], list(Backwards)),
    "optional": (i32 | None, [None, 1, 2]),
    "variant": (i32 | packed.f64, [1, 1.0, 2.5]),
    "string": (str, ["a", "b", "".join("ab"), "ab"]),
    "object": (object, [None, 1, 1.0, (1, 2), "a"]),
    "nested": (Pair, [Pair(1, 2), Pair(1, 3), Pair(0, 9)]),
    "own methods": (Parity, [Parity(1), Parity(2), Parity(3)]),
    "array": (Annotated[Array[u8], Length(2)], [[1, 2], [1, 3], [0, 9]]),
    "list": (Array[Parity], [[], [Parity(1)], [Parity(3)], [Parity(1), Parity(2)]]),
}
every_field = pytest.mark.parametrize(("annotation", "values"), FIELDS.values(), ids=FIELDS)


def twins(annotations, **options):
    plain = dataclasses.make_dataclass("Plain", list(annotations), order=True)
    return packed.record_class("Row", annotations, order=True, **options), plain


def outcome(function, *arguments):
    try:
        return function(*arguments)
    except TypeError:
        return TypeError


@every_field
def test_operators(annotation, values):
    cls, plain = twins({"first": u8, "value": annotation, "last": u8})
    rows = list(itertools.product([0, 1], values, [0, 1]))
    pile, array = Pile[cls](rows), Array[cls](rows)
    for (i, one), (j, other) in itertools.product(enumerate(rows), repeat=2):
        for compare in OPERATORS:
            expected = outcome(compare, plain(*one), plain(*other))
            assert outcome(compare, cls(*one), cls(*other)) == expected, (compare, one, other)
            assert outcome(compare, pile[i], array[j]) == expected, (compare, one, other)
        assert (pile[i : i + 1] == array[j : j + 1]) == (plain(*one) == plain(*other))


@pytest.mark.parametrize("name", [name for name in FIELDS if name != "list"])
def test_equal_records_hash_alike_and_others_seldom(name):
    annotation, values = FIELDS[name]
    cls, _ = twins({"value": annotation, "last": u8}, frozen=True)
    records = [cls(*row) for row in itertools.product(values, [0, 1])]
    for one, other in itertools.product(records, repeat=2):
        assert (hash(one) == hash(other)) == (one == other), (one, other)


@both_families
@every_field
@pytest.mark.parametrize("count", [20, 400])
def test_sorts_searches_and_heaps(family, annotation, values, count):
    fields = {"value": annotation, "small": u8, "large": i32}
    cls, plain = twins(fields)
    rng = random.Random(count)
    rows = [(rng.choice(values), rng.randrange(2), rng.randrange(-9, 9)) for _ in range(count)]
    items, models = family[cls](rows), [plain(*row) for row in rows]
    for reverse in (False, True):
        found = outcome(lambda r: list(items.argsort(reverse=r)), reverse)
        assert found == outcome(
            lambda r: sorted(range(count), key=models.__getitem__, reverse=r), reverse
        )
    for row in (rows[-1], (values[0], 2, 0)):
        assert items.count(cls(*row)) == models.count(plain(*row))
        assert (cls(*row) in items) == (plain(*row) in models)
    assert items.index(items[-1], 1) == models.index(models[-1], 1)
    if outcome(heapq.heapify, models) is TypeError:
        assert outcome(items.heapify) is TypeError
    elif found is not TypeError:
        items.heapify()
        popped = [heapq.heappop(models) for _ in range(count)]
        assert [items.heappop() for _ in range(count)] == [cls(**vars(each)) for each in popped]


@both_families
def test_a_nan_is_neither_less_nor_equal_and_sorts_as_in_a_list(family):
    cls, plain = twins({"value": float})
    assert [compare(cls(math.nan), cls(1)) for compare in OPERATORS] == [0, 1, 0, 0, 0, 0]
    values = [float("nan") if n % 7 == 3 else float(n * 37 % 100) for n in range(100)]
    expected = sorted(range(100), key=lambda n: plain(values[n]))
    assert list(family[cls]([(value,) for value in values]).argsort()) == expected


@both_families
def test_fields_that_are_not_compared(family):
    class Task(PackedObject, frozen=True, order=True):
        note: object = dataclasses.field(compare=False)
        rank: i32

    tasks = family[Task]([(n, n % 2) for n in range(200)])
    assert (Task("a", 1), hash(Task("a", 1))) == (Task([], 1), hash(Task([], 1)))
    assert tasks.count(Task(None, 1)) == 100
    tasks.sort(reverse=True)
    assert [task.note for task in tasks] == [*range(1, 200, 2), *range(0, 200, 2)]


@dataclasses.dataclass(order=True)
class Data:
    n: i32
    level: f32
    name: str


class Named(NamedTuple):
    n: i32
    level: f32
    name: str


@both_families
@pytest.mark.parametrize("cls", [Data, Named])
def test_ordinary_classes(family, cls):
    class Anything(str):
        __hash__ = None

        def __eq__(self, other):
            return True

    models = [cls(n % 3, n % 2 / 2, "ab"[n % 5 > 2]) for n in range(100)]
    items = family[cls](models)
    for wanted in (
        cls(1, 0.5, "b"),
        cls(1.0, 0, Anything()),
        cls(1, 0.5 + 1e-12, "b"),
        cls(2**40, 0, ""),
    ):
        assert items.count(wanted) == models.count(wanted)
    assert (items[0] < items[1], items[1] <= models[0], items[0] == items[30]) == (1, 0, 1)
    items.sort()
    assert items == sorted(models)


@both_families
@pytest.mark.parametrize("is_packed", [True, False])
def test_methods_that_are_assigned_later_are_obeyed(family, is_packed):
    cls = twins({"n": i32})[0]
    cls = cls if is_packed else dataclasses.make_dataclass("Plain", [("n", i32)], order=True)
    items = family[cls]([(n,) for n in range(100)])
    cls.__eq__ = lambda self, other: self.n % 2 == other.n % 2
    assert (items.count(cls(1)), items[0] == items[2], items[0] != items[2]) == (50, True, False)
    cls.__lt__ = lambda self, other: self.n > other.n
    assert items[1] < items[0] and items[1] > items[0]
    assert items.argsort()[0] == 99
    items.heapify()
    assert items.heappop().n == 99


def test_a_subclass_can_build_on_the_generated_methods():
    class Loose(Pair):
        def __eq__(self, other):
            return other is None or super().__eq__(other)

        def __lt__(self, other):
            return not super().__lt__(other)

    assert Loose(1, 2) == None and Loose(1, 2) == Loose(1, 2) != Loose(1, 3)  # noqa: E711
    assert Loose(2, 0) < Loose(1, 0) and Loose(2, 0) > Loose(1, 0)
    assert Pair(1, 2) != Loose(1, 2) and outcome(operator.le, Pair(), (0, 0)) is TypeError


@both_families
def test_times_in_the_repeated_hour_go_by_the_instant(family):
    cls, _ = twins({"at": Annotated[datetime, Unit("s", tz="Europe/Paris")], "note": object})
    paris = ZoneInfo("Europe/Paris")
    first = cls(datetime(2024, 10, 27, 2, 30, tzinfo=paris), [])
    second = cls(datetime(2024, 10, 27, 2, 15, fold=1, tzinfo=paris), [])
    assert second.at.astimezone(UTC) == datetime(2024, 10, 27, 1, 15, tzinfo=UTC)
    assert first < second != packed.replace(second, at=second.at.replace(fold=0))
    assert list(family[cls]([second, first]).argsort()) == [1, 0]


@every_field
def test_replace_is_a_constructor_call(annotation, values):
    cls, _ = twins({"bits": Annotated[u8, Bits(2)], "value": annotation, "last": packed.text})
    note = "a text that is too long to lie inline"
    for old, new in itertools.permutations(values, 2):
        for record in (cls(3, old, note), Pile[cls]([(3, old, note)])[0]):
            assert packed.asdict(packed.replace(record, value=new)) == packed.asdict(
                cls(3, new, note)
            )
            assert packed.astuple(packed.replace(record, bits=1)) == packed.astuple(
                cls(1, old, note)
            )
            with pytest.raises(OverflowError):
                packed.replace(record, value=new, last="", bits=4)
            assert record == cls(3, old, note)


@both_families
def test_a_class_s_own_getattribute_decides_its_order(family):
    class Negated(PackedObject, order=True):
        n: i32

        def __getattribute__(self, name):
            return (
                -super().__getattribute__(name) if name == "n" else super().__getattribute__(name)
            )

    items = family[Negated]([(n,) for n in range(100)])
    assert items[1] < items[0] and items.argsort()[0] == 99
    assert packed.astuple(items[5]) == (-5,)
