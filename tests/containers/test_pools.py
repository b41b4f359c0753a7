"""Pools, and handles as values, fields and keys."""

import copy
import dataclasses
import gc
import operator
import pickle
import sys
import weakref
from typing import Annotated, Optional

import numpy as np
import pytest

import packed
from packed import Array, Handle, HashMap, HashSet, PackedObject, Pile, Pool, i32, i64
from packs import Den, Hunter, hunters


def test_a_handle_finds_its_record_until_that_is_removed():
    pack = Pool[Hunter]()
    first = pack.add(Hunter(10))
    second = pack.add((20, first))
    pack[pack[second].prey].hp -= 1
    assert [(handle, each.hp) for handle, each in pack.items()] == [(first, 9), (second, 20)]
    del pack[first]
    third = pack.add({"hp": 30})
    assert first not in pack and pack.get(first) is None and pack.get(first, 5) == 5
    for absent in (pack.__getitem__, pack.__delitem__, pack.pop, pack.load):
        with pytest.raises(KeyError) as raised:
            absent(first)
        assert raised.value.args == (first,)
    assert pack.pop(first, None) is None
    assert (pack.pop(second), list(pack.handles())) == (Hunter(20, first), [third])


def test_none_is_absent_and_other_keys_are_refused():
    pack = Pool[Hunter]([(1,)])
    assert pack.get(None) is None and None not in pack
    with pytest.raises(KeyError, match="None"):
        pack[None]
    for look_up in (pack.get, pack.__getitem__, pack.__contains__, pack.pop):
        for key in (0, pack.handles()[0].bits, Hunter(1), slice(1)):
            with pytest.raises(TypeError, match=r"Pool\[Hunter\] finds a record by its Handle"):
                look_up(key)


def test_another_pools_handles_are_absent():
    one, other = hunters(), hunters()
    assert not any(handle in other for handle in one.handles())


def test_a_copy_gives_new_handles_of_its_own():
    """Each round collides once in a million."""
    shared = 0
    for _ in range(5):
        pack = hunters()
        twins = [pack.copy(), copy.deepcopy(pack), pickle.loads(pickle.dumps(pack))]
        added = []
        for each in (pack, *twins):
            del each[each.handles()[0]]
            added += each.extend([(0,)] * 9)
        shared += len(set(added)) < len(added)
    assert shared <= 1


def test_a_slot_is_retired_before_its_stamp_would_wrap():
    pack = packed._core.Pool.__new__(Pool[i32])
    pack._adopt(Pile[i32](), 1, b"", (2**32 - 3 + 1).to_bytes(8, sys.byteorder), 0)
    given = []
    for number in range(6):
        given.append(pack.add(number))
        assert [handle in pack for handle in given] == [False] * number + [True]
        del pack[given[-1]]
        pack = pickle.loads(pickle.dumps(pack))
    assert [(handle.bits - 1) >> 32 for handle in given] == [0, 0, 1, 1, 1, 1]


def test_a_view_goes_stale_rather_than_name_another_record():
    pack = Pool[Hunter]([(1,), (2,), (3,)])
    view = pack[pack.handles()[1]]
    del pack[pack.handles()[1]]
    with pytest.raises(packed.StaleViewError, match=r"Pool\[Hunter\]"):
        view.hp = 0
    for start in (iter, Pool.items):
        loop = start(pack)
        next(loop)
        pack.sort(by="hp", reverse=pack["hp"][0] == 1)
        with pytest.raises(packed.StaleViewError):
            next(loop)


def test_assignment_copies_only_values():
    pack, numbers = Pool[Hunter](), Pool[i32]()
    hunter, number = pack.add((1,)), numbers.add(1)
    with pytest.raises(packed.AssignmentError, match=r"store\(handle, value\)"):
        pack[hunter] = Hunter(2)
    pack.store(hunter, Hunter(3))
    numbers[number] += 4
    assert (pack[hunter].hp, numbers[number]) == (3, 5)


def test_a_conversion_may_change_the_pool():
    numbers = Pool[i32]()
    first, second = numbers.extend([1, 2])

    class Removing:
        def __index__(self):
            numbers.pop(first, None)
            return 7

    numbers[second] = Removing()
    assert dict(numbers.items()) == {second: 7}


@pytest.mark.parametrize(
    "remove", [Pool.clear, lambda p: p.keep([0, 0, 1]), lambda p: p.__delitem__(p.handles()[0])]
)
def test_a_finalizer_finds_the_pool_whole(remove):
    dens, seen = Pool[Den](), []

    class Watcher:
        def __del__(self):
            seen.append(dens[dens.add(("new",))].name)

    dens.extend([("a", Watcher()), ("b", None), ("c", None)])
    remove(dens)
    assert seen == ["new"]
    assert [dens[handle].name for handle in dens.handles()] == [den.name for den in dens]


def test_columns_are_in_the_order_of_the_handles():
    pack = hunters()
    pack["hp"] += 100
    assert pack["hp"].tolist() == [pack[handle].hp for handle in pack.handles()]
    assert pack["hp"].tolist() == [pack.at(position).hp for position in range(-5, 0)]
    assert pack["prey"].tolist() == [each.prey for each in pack]
    pack["prey"] = pack.handles()
    assert all(each.prey == handle for handle, each in pack.items())
    pack["prey"] = None
    assert {each.prey for each in pack} == {None}
    column, before = pack["hp"], pack.copy()
    with pytest.raises(BufferError):
        pack.add((1,))
    assert pack == before and len(column) == len(pack)


def test_records_go_to_other_containers_whole():
    note = object()
    dens = Pool[Den]([("a", note)])
    assert Pile[Den](dens)[0].note is Array[Den](dens)[0].note is note
    assert Pool[Den](Pile[Den](dens)).at(0).note is note
    with pytest.raises(TypeError, match=r"use copy\(\)"):
        Pool[Den](dens)
    assert len(dens.extend(dens)) == 1 and [den.name for den in reversed(dens)] == ["a", "a"]


def test_pools_compare_as_dicts_do():
    pack = hunters()
    twin = pack.copy()
    twin.sort(by="hp", reverse=True)
    assert twin == pack != Pool[Hunter](iter(pack))
    twin["hp"] += 1
    assert twin != pack


def test_the_index_takes_twelve_bytes_a_record():
    pack = Pool[i64](range(100_000))
    for handle in pack.handles()[::2]:
        del pack[handle]
        pack.add(0)
    assert pack.nbytes == 100_000 * (8 + 12)
    pack.shrink_to_fit()
    assert 0 < sys.getsizeof(pack) - pack.nbytes < 1000


def test_display():
    numbers = Pool[i32](range(20))
    assert repr(numbers) == "Pool[i32]([0, 1, 2, ..., 17, 18, 19], length=20)"
    assert "Pool[i32], length 20" in numbers._repr_html_()
    with pytest.raises(TypeError, match="needs an element type"):
        Pool()


def test_a_cycle_through_a_pool_is_collected():
    dens = Pool[Den]()
    dens.add(("a", dens))
    alive = weakref.ref(dens)
    del dens
    gc.collect()
    assert alive() is None


@pytest.mark.parametrize(
    "annotation",
    [Handle["Later"] | None, Optional[Handle[Hunter]], None | Handle],  # noqa: UP045
)
def test_an_optional_handle_is_eight_plain_bytes(annotation):
    cls = packed.record_class("Link", {"to": annotation})
    handle = hunters().handles()[0]
    assert packed.sizeof(cls) == 8
    assert bytes(Array[cls]([(None,), (handle,)])) == bytes(8) + np.uint64(handle.bits).tobytes()
    with pytest.raises(TypeError, match=r"Link\.to is Handle \| None and cannot hold 5"):
        cls(5)


def test_a_handle_keeps_its_byte_order():
    handle = hunters().handles()[0]
    rows = Array[Annotated[Handle, packed.ByteOrder("big")] | None]([handle])
    assert bytes(rows) == handle.bits.to_bytes(8, "big") and rows[0] == handle


def test_a_handle_that_was_never_set_is_in_no_pool():
    class Link(PackedObject):
        to: Handle[Hunter]

    unset = packed.zero(Link).to
    assert unset not in hunters()
    with pytest.raises(TypeError, match="cannot hold None"):
        Link(None)
    with pytest.raises(ValueError, match="never set"):
        Hunter(1, unset)


def test_handles_are_values_keys_and_elements():
    @dataclasses.dataclass
    class Edge:
        ends: Annotated[Array[Handle[Hunter]], packed.Length(2)]
        either: Handle[Hunter] | i32 | None

    handles = list(hunters().handles())
    assert [Handle(each.bits) for each in handles] == pickle.loads(pickle.dumps(handles)) == handles
    assert len({*handles, *map(copy.copy, handles)}) == len(HashSet[Handle](handles * 2)) == 5
    ranks = HashMap[Handle[Hunter] | None, i32]({key: n for n, key in enumerate([None, *handles])})
    assert (ranks[None], ranks[handles[1]], handles[1].bits in ranks) == (0, 2, False)
    edges = Pile[Edge]([(handles[:2], each) for each in (handles[2], 3, None)])
    assert [edge.either for edge in edges] == [handles[2], 3, None]
    for elements in (Array[Handle](handles), Array[Handle | None]([None, *handles])):
        elements.sort()
        assert list(elements) == sorted(handles) + [None] * (len(elements) - 5)
    with pytest.raises(TypeError):
        operator.index(handles[0])
