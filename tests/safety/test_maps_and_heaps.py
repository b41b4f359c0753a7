"""Maps, sets and heaps stay whole and leak nothing, whatever fails or interrupts them."""

import copy
import enum
import itertools
import pickle
import threading
from concurrent.futures import ThreadPoolExecutor
from typing import Annotated

import pytest

import packed
from packed import Array, HashMap, HashSet, PackedObject, Pile, i32, i64
from tests.safety.failing import sweep
from tests.safety.intricate import Item, item, leaked_by, reference_counts

NOTE = object()
LARGE = item(2, NOTE)
Items = HashMap[i32, Item]


class Name(PackedObject, frozen=True):
    text: object


class Holder(PackedObject):
    items: Items
    names: HashSet[Name]
    heap: Array[Item]
    words: HashSet[packed.text]
    numbers: HashSet[i32]


NAMES = [Name((NOTE, number)) for number in range(14)]
MORE = Items({0: LARGE, 50: LARGE, 51: LARGE})
WORDS = [f"a word that moves out, number {number}" for number in range(150)]
MORE_WORDS, ONE_WORD = HashSet[packed.text](WORDS[10:]), HashSet[packed.text](WORDS[:1])
NUMBERS = list(range(300))


def holders():
    """The next key makes each index grow."""
    items = {key: item(key % 3, NOTE) for key in range(13)}
    return Array[Holder]([(items, NAMES[:13], [item(1, NOTE), item(3, NOTE)], WORDS[:13]), ()])


OPERATIONS = {
    "store": lambda a: a[0].items.store(99, LARGE),
    "store first": lambda a: a[1].items.store(99, LARGE),
    "store own": lambda a: a[0].items.store(99, a[0].items[2]),
    "store over": lambda a: a[0].items.store(1, LARGE),
    "setdefault": lambda a: a[0].items.setdefault(99, LARGE),
    "pop": lambda a: a[0].items.pop(2),
    "popitem": lambda a: a[0].items.popitem(),
    "delete": lambda a: a[0].items.__delitem__(2),
    "clear": lambda a: a[0].items.clear(),
    "merge": lambda a: a[0].items._merge(MORE),
    "copy_from": lambda a: a[0].items.copy_from(MORE),
    "add": lambda a: a[0].names.add(NAMES[13]),
    "discard": lambda a: a[0].names.discard(NAMES[1]),
    "update": lambda a: a[0].words.update(MORE_WORDS),
    "update the empty": lambda a: a[1].words.update(MORE_WORDS),
    "update by numbers": lambda a: a[0].numbers.update(NUMBERS),
    "toggle": lambda a: a[0].words.symmetric_difference_update(MORE_WORDS),
    "intersect": lambda a: a[0].words.intersection_update(MORE_WORDS),
    "copy": lambda a: (a[0].words.copy(), a[0].items.copy()),
    "head": lambda a: (a[0].words.head(-1), a[0].items.head(3)),
    "union": lambda a: a[0].words | MORE_WORDS,
    "intersection": lambda a: MORE_WORDS & a[0].words,
    "difference": lambda a: a[0].words - ONE_WORD,
    "symmetric difference": lambda a: a[0].words ^ MORE_WORDS,
    "copy the holder": lambda a: a.append(a[0]),
    "heappush": lambda a: a[0].heap.heappush(LARGE),
    "heappop": lambda a: a[0].heap.heappop(),
    "heapify": lambda a: a[0].heap.heapify(),
}


@pytest.fixture
def ordered(monkeypatch):
    monkeypatch.setattr(Item, "__lt__", lambda one, other: one.x < other.x, raising=False)


@pytest.mark.usefixtures("no_collection", "ordered")
@pytest.mark.parametrize("operation", OPERATIONS.values(), ids=OPERATIONS)
def test_each_failed_allocation_is_clean(operation):
    original = holders()
    before = reference_counts(NOTE)
    assert sweep(operation, original.copy) > 0
    assert reference_counts(NOTE) == before


def refuse_a_key(a):
    with pytest.raises(OverflowError):
        a[0].items.update({1: LARGE, 2**40: LARGE})


LEAKY = OPERATIONS | {
    "read": lambda a: (list(a[0].items.items()), list(a[0].names), a[0].items.get(2.0)),
    "default": lambda a: a[0].items.setdefault(77),
    "compare": lambda a: a[0] == a.load(0),
    "copy": lambda a: (copy.deepcopy(a[1].items | MORE), a[0].names ^ {NAMES[0]}),
    "pickle": lambda a: pickle.loads(pickle.dumps(Array[Holder]([({1: item(2)}, [Name("a")])]))),
    "refuse": refuse_a_key,
}


@pytest.mark.usefixtures("ordered")
@pytest.mark.parametrize("operation", LEAKY.values(), ids=LEAKY)
def test_nothing_leaks(operation):
    original = holders()
    operation(original.copy())
    before = reference_counts(NOTE, Items, Name, *NAMES)
    assert leaked_by(lambda: operation(original.copy())) <= 0
    assert reference_counts(NOTE, Items, Name, *NAMES) == before


class Meddler(PackedObject, frozen=True):
    """All of them collide, and the nth call of a hook runs `Meddler.meddle`."""

    number: i32

    def __hash__(self):
        Meddler.tick()
        return 0

    def __eq__(self, other):
        Meddler.tick()
        return self.number == other.number

    @staticmethod
    def tick():
        if next(Meddler.countdown, None) == 0:
            Meddler.meddle()


Meddler.countdown = iter(())


def fail(m):
    raise ZeroDivisionError


MEDDLINGS = {
    "raise": fail,
    "clear": HashMap.clear,
    "grow": lambda m: m.update({Meddler(n): n for n in range(100, 130)}),
    "store the same": lambda m: m.update({Meddler(9): 9, Meddler(3): 3}),
    "drain": lambda m: [m.pop(key) for key in list(m)[:-1]],
}
USES = {
    "find": lambda m: m.get(Meddler(3), 3) == 3 or fail(m),
    "store": lambda m: m.store(Meddler(9), 9),
    "setdefault": lambda m: m.setdefault(Meddler(9), 9) == 9 or fail(m),
    "pop": lambda m: m.pop(Meddler(3), 3) == 3 or fail(m),
    "update": lambda m: m.update({Meddler(3): 3, Meddler(9): 9}),
}


@pytest.mark.parametrize("meddling", MEDDLINGS)
@pytest.mark.parametrize("use", USES)
def test_a_hook_that_raises_or_changes_the_map_leaves_it_whole(use, meddling):
    for calls in itertools.count():
        m = HashMap[Meddler, i32]({Meddler(n): n for n in range(5)})
        Meddler.meddle = lambda m=m: MEDDLINGS[meddling](m)
        Meddler.countdown = countdown = iter(range(calls, -1, -1))
        try:
            USES[use](m)
        except ZeroDivisionError:
            assert (meddling, list(m.values())) == ("raise", [0, 1, 2, 3, 4])
        except packed.StaleViewError:
            assert use == "update"
        Meddler.countdown = iter(())
        numbers = [key.number for key in m]
        assert [m[Meddler(n)] for n in numbers] == numbers
        assert len(m) == len(numbers) == len(set(numbers))
        if next(countdown, None) is not None:
            assert calls > 1
            return


class Parting:
    def __init__(self, action):
        self.action = action

    def __del__(self):
        self.action()


@pytest.mark.parametrize(
    "release",
    [
        lambda m: m.store(1, Name(None)),
        lambda m: m.__delitem__(1),
        lambda m: m.update({1: ()}),
        HashMap.clear,
    ],
)
def test_a_released_value_finds_the_map_whole(release):
    m, seen = HashMap[i32, Name](), []
    m[1] = Name(
        Parting(
            lambda: (seen.append(len(list(m)) == len(m)), m.update(dict.fromkeys(range(99), (5,))))
        )
    )
    release(m)
    assert (seen, len(m), m[98]) == ([True], 99, Name(5))


def test_a_conversion_that_clears_the_map():
    class Sly:
        def __index__(self):
            m.clear()
            return 7

    m = HashMap[i32, i32]({1: 1, 2: 2})
    m[2] = Sly()
    assert m == {2: 7}


MARK = 0x0101010101010101


class Marked(PackedObject):
    mark: i64 = MARK
    note: object


def test_racing_threads_see_only_what_was_stored(race):
    m, keys = HashMap[i64, Marked](), itertools.count()

    def read():
        assert all(view.mark == MARK for view in m.values())
        assert getattr(m.get(next(keys) % 99), "mark", MARK) == MARK

    def remove():
        assert m.pop(next(keys) % 99, Marked()).mark == MARK

    def copy_and_clear():
        assert all(view.mark == MARK for view in m.copy().values())
        if next(keys) % 50 == 0:
            m.clear()

    race(lambda: m.store(next(keys) % 99, Marked(note=[])), read, remove, copy_and_clear)
    assert len(m) == len(set(m)) == sum(key in m for key in range(99))


@pytest.mark.parametrize("kind", [HashMap, Array, Pile])
def test_a_store_that_comes_while_a_pop_makes_its_copy_is_not_lost(kind):
    class Zone(enum.IntFlag):
        """Reading a number that has no member yet runs Python code, as another thread could."""

        NORTH = 1

        @classmethod
        def _missing_(cls, value):
            if value == 2:
                rows.store(0, 1)
            return super()._missing_(value)

    zone = Annotated[Zone, i32]
    rows = HashMap[i32, zone]({0: 2}) if kind is HashMap else kind[zone]([2])
    try:
        assert rows.pop(0) == 1
    except packed.StaleViewError:
        assert rows == [1]


def test_threads_lose_no_key_and_pop_none_twice():
    m, start = HashMap[i64, i64](), threading.Barrier(4, timeout=60)

    def work(number):
        start.wait()
        for key in range(3000):
            m.setdefault(key, number)
        start.wait()
        return [key for key in range(3000) if m.pop(key, None) is not None]

    with ThreadPoolExecutor(4) as pool:
        popped = [key for keys in pool.map(work, range(4)) for key in keys]
    assert sorted(popped) == list(range(3000))


def test_set_algebra_beside_changes_to_both_operands(race):
    first, second = HashSet[packed.text](WORDS[:90]), HashSet[packed.text](WORDS[60:])
    extra = HashSet[packed.text](f"another word that moves out, {number}" for number in range(99))

    def churn(words):
        words.update(extra)
        words.difference_update(extra)

    def combine():
        assert list((first & second) - extra) == WORDS[60:90]
        assert (second ^ first) - extra == {*WORDS[:60], *WORDS[90:]}

    race(lambda: churn(first), lambda: churn(second), combine)
