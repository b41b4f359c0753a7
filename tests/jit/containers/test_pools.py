"""Pools and handles in compiled code give what they give interpreted."""

import random
import sys

import pytest

import packed
from compiling import outcome
from packed import Array, Handle, HashMap, Pool, i32
from packs import Den, Hunter, hunters
from tests.jit.agreement import same_output
from tests.safety.intricate import leaked_by

pytestmark = pytest.mark.compiled
# Without a GIL, the core makes every change.
strict = packed.jit(strict=getattr(sys, "_is_gil_enabled", lambda: True)())


def state(pack):
    """A copy gives other new handles, so each is named by its record's position."""
    places = {handle: n for n, handle in enumerate(pack.handles())}
    assert all(packed.same(pack[handle], each) for handle, each in zip(places, pack, strict=True))
    return [(each.hp, each.prey and places.get(each.prey, "gone")) for each in pack]


def agree(compiled, pack, *arguments):
    ours, theirs = pack.copy(), pack.copy()
    actual = outcome(compiled, ours, *arguments)
    assert actual == outcome(compiled.py_func, theirs, *arguments)
    assert state(ours) == state(theirs)
    return actual


def keys_for(pack):
    return [*pack.handles(), *(each.prey for each in pack), hunters().handles()[0], Handle(0)]


def test_following_handles_calls_no_python():
    @packed.jit(strict=True)
    def bite(pack):
        alive = 0
        for hunter in pack:
            if (prey := pack.get(hunter.prey)) is not None:
                prey.hp -= 1
            if hunter.prey in pack:
                alive += pack[hunter.prey].hp
            elif hunter.prey:
                hunter.prey = None
        for handle, hunter in pack.items():
            if hunter.prey is None or hunter.prey == handle:
                hunter.prey = handle
        return alive, len(pack), [each.hp for each in reversed(pack)]

    assert agree(bite, hunters()) == (5, 5, [7, 4, 3, 1, 6])


def delete(pack, key):
    del pack[key]


def assign(pack, key):
    pack[key] = Hunter(9)


def link(pack, key):
    pack[pack.add((1, None))].prey = key


@pytest.mark.parametrize(
    "function",
    [
        lambda pack, key: (key in pack, pack.get(key, 7), pack.get(key)),
        lambda pack, key: pack.pop(key, None),
        lambda pack, key: (pack[key].hp, pack.load(key), pack.pop(key)),
        lambda pack, key: pack.store(key, Hunter(9, key)),
        lambda pack, key: [(key == h, key != h, key < h, key.bits) for h in pack.handles()],
        delete,
        assign,
        link,
    ],
)
def test_present_absent_and_foreign_keys(function):
    pack, compiled = hunters(), packed.jit(function)
    for key in (*keys_for(pack), 3):
        agree(compiled, pack, key)


def test_an_absent_handle_is_named():
    pack, gone = hunters(), hunters().handles()[0]
    for function in (delete, lambda pack, key: pack[key]):
        with pytest.raises(KeyError) as raised:
            packed.jit(function)(pack, gone)
        assert raised.value.args == (gone,)


def test_a_series_of_changes():
    @strict
    def churn(pack, choices):
        given = pack.handles()
        for choice in choices:
            handle = given[choice % len(given)]
            if choice % 3:
                given.append(pack.add(Hunter(choice, handle)))
            elif handle in pack:
                del pack[handle]
        return sum(handle in pack for handle in given)

    for seed in range(20):
        agree(churn, hunters(), Array[i32](random.Random(seed).choices(range(999), k=300)))


def test_whole_pools():
    @packed.jit
    def rearrange(pack):
        twin = pack.copy()
        pack.keep(lambda each: each.hp != 3)
        pack.sort(key=lambda each: -each.hp)
        twin.sort(by="hp")
        numbers = Pool[i32]()
        added = numbers.extend(each.hp for each in twin)
        numbers[added[1]] += 10
        twin.clear()
        return list(numbers), bool(twin), int(pack["hp"].sum())

    assert agree(rearrange, hunters()) == ([2, 13, 5, 6, 7], False, 20)


def test_removal_makes_views_and_loops_stale():
    def view(pack):
        first = pack[pack.handles()[0]]
        del pack[pack.handles()[0]]
        return first.hp

    def loop(pack):
        for handle, _ in pack.items():
            del pack[handle]

    for function in (view, loop):
        assert agree(packed.jit(function), hunters()) is packed.StaleViewError


def test_handles_as_keys_and_in_pythons_collections():
    @packed.jit
    def count(pack):
        counts, seen, best = HashMap[Handle, i32](), {}, None
        for handle, hunter in pack.items():
            counts[handle] = counts.get(handle, 0) + hunter.hp
            seen[handle] = hunter.prey
            best = handle if hunter.hp > 6 else best
            if hunter.hp > 6:
                assert best is handle
        return counts, seen, best

    assert len(agree(count, hunters())[0]) == 5


def test_records_that_own_things():
    note = object()

    @packed.jit
    def churn(dens, note):
        made = [dens.add(Den("a name that moves out of its record", note)) for _ in range(9)]
        dens[made[0]].cubs.extend(made)
        del dens[made[1]]
        return dens.pop(made[0]).cubs[2] == made[2], dens[made[2]].note

    assert churn(Pool[Den](), note) == (True, note)
    before = sys.getrefcount(note)
    assert leaked_by(lambda: churn(Pool[Den](), note)) <= 0
    assert sys.getrefcount(note) == before


def test_a_column_stops_growth():
    pack = hunters()
    column = pack["hp"]
    with pytest.raises(BufferError):
        packed.jit(link)(pack, None)
    assert len(pack) == len(column) == 5


def chain(count):
    pack = Pool[Hunter]((hp,) for hp in range(count))
    for hunter, prey in zip(pack, pack.handles()[::-1], strict=True):
        hunter.prey = prey
    pack.keep(pack["hp"] % 3 > 0)
    return pack


@pytest.mark.filterwarnings("error")
def test_threads_follow_handles():
    @packed.jit(parallel=True)
    def forget(pack):
        sizes = Array[i32].zeros(len(pack))
        for i in packed.prange(len(pack)):
            hunter = pack.at(i)
            if hunter.prey not in pack:
                hunter.prey = None
            if (prey := pack.get(hunter.prey)) is not None:
                sizes[i] = prey.hp
        return sizes

    assert sum(agree(forget, chain(20_001))) == 66_670_000


def test_writes_through_handles_keep_a_loop_on_one_thread():
    @packed.jit(parallel=True)
    def bite(pack):
        for i in packed.prange(len(pack)):
            if (prey := pack.get(pack.at(i).prey)) is not None:
                prey.hp -= 1

    with pytest.warns(packed.PackedWarning, match="one thread"):
        bite(hunters())
    agree(bite, chain(2001))


class Seven:
    def __index__(self):
        return 7


@pytest.mark.parametrize("seven", [7, Seven()], ids=["inline", "by the core"])
def test_an_add_that_runs_out_of_memory_adds_nothing(seven):
    from tests.safety.failing import attempt

    @packed.jit
    def add(numbers):
        return numbers.add(seven)

    add(Pool[i32]())
    failures = 0
    for number in [*range(8)] * 2:
        numbers = Pool[i32]()
        has_failed = attempt(add, numbers, number)
        failures += has_failed
        assert list(numbers) == ([] if has_failed else [7])
    assert failures


def test_a_handle_that_python_made_is_read_before_it_is_freed(run_forked):
    source = """
        from packed import Array, Handle, PackedObject, Pool

        class Beast(PackedObject):
            hp: int
            prey: Handle["Beast"] | None
            name: str = ""

        @jit
        def breed(pack, kept):
            kept.append(pack.add((7, None)))

        pack, kept = Pool[Beast](), Array[Handle[Beast]]()
        breed(pack, kept)
        print(pack[kept[0]].hp)
    """
    assert same_output(run_forked, source) == "7"


def test_extend_copies_each_record_as_it_comes():
    def reused():
        hunter = Hunter(0)
        for hp in range(3):
            hunter.hp = hp
            yield hunter

    pack = Pool[Hunter]()
    assert len(packed.jit(lambda pack: pack.extend(reused()))(pack)) == 3
    assert [each.hp for each in pack] == [0, 1, 2]
