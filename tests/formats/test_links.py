"""A view in a reference stays a view through pickle and deepcopy."""

import copy
import io
import pickle
import threading
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pytest

import packed
from packed import Array, HashMap, PackedObject, Pile, StaleViewError, i32, same
from wolves import Point, Wolf

FIXTURES = Path(__file__).parents[1] / "fixtures"


@dataclass
class Plain:
    hp: int
    target: Any = None


def by_python(value):
    file = io.BytesIO()
    pickle._Pickler(file).dump(value)
    return pickle.loads(file.getvalue())


def by_cloudpickle(value):
    return pickle.loads(pytest.importorskip("cloudpickle").dumps(value))


@pytest.fixture(
    params=[
        copy.deepcopy,
        lambda value: pickle.loads(pickle.dumps(value, 2)),
        lambda value: pickle.loads(pickle.dumps(value, 5)),
        by_python,
        by_cloudpickle,
    ],
    ids=["deepcopy", "protocol 2", "protocol 5", "python", "cloudpickle"],
)
def duplicate(request):
    return request.param


@pytest.fixture(params=[Array, Pile])
def world(request):
    return request.param[Wolf](
        Wolf(hp, Point(1), [(2,), (3,)], [(4,), (5,), (6,)], Point(7), {"a": (8,), "b": (9,)})
        for hp in range(3)
    )


def test_links_within_a_container_hold(world, duplicate):
    world[0].target, world[1].target, world[2].target = world[1], world[0], world[2]
    world[0].friends += [world[2], Wolf(9), world[1]]
    twin = duplicate(world)
    twin[1].hp = 50
    assert (twin[0].target.hp, world[1].hp, twin[0].friends[1].hp) == (50, 1, 9)
    assert same(twin[1].target, twin[0]) and same(twin[2].target, twin[2])
    assert same(twin[0].friends[0], twin[2]) and same(twin[0].friends[2], twin[1])
    target = twin[0].target
    twin.swap(0, 1)
    with pytest.raises(StaleViewError):
        _ = target.hp


PARTS = [
    "[1].home",
    "[1].corners",
    "[1].corners[1]",
    "[1].corners[1:]",
    "[1].trail",
    "[1].trail[2]",
    "[1].trail[::-2]",
    "[1].maybe",
    "[1].finds",
    "[1].finds['b']",
    "[1:]",
    "[::-1]",
]


@pytest.mark.parametrize("path", PARTS)
def test_any_part_can_be_linked_to(world, duplicate, path):
    part = eval("world" + path)
    world[0].note = {"deep": [(0, part)]}
    outside = Wolf(0, note=part)
    twin, later = duplicate((world, outside))
    for link in (twin[0].note["deep"][0][1], later.note):
        assert type(link) is type(part)
        assert same(link, eval("twin" + path)) and not same(link, part)


@pytest.mark.parametrize("path", PARTS[:-2])
def test_a_record_can_link_to_its_own_parts(world, duplicate, path):
    wolf = world.load(1)
    wolf.note = eval("wolf" + path[3:])
    twin = duplicate(wolf)
    assert same(twin.note, eval("twin" + path[3:]))
    assert (twin.trail, twin.finds, twin.maybe) == (wolf.trail, wolf.finds, wolf.maybe)


def test_containers_link_to_each_other_and_to_maps(duplicate):
    pack, prey, named = Pile[Wolf].zeros(1), Array[Wolf].zeros(2), HashMap[i32, Wolf]()
    points = Pile[Point].zeros(3)
    pack[0].target, prey[1].target = prey[1], named.setdefault(7)
    named[7].target, named[7].note = pack[0], (named[7], points[2])
    for order in (1, -1):
        pack2, prey2, named2, points2 = duplicate([pack, prey, named, points][::order])[::order]
        assert same(pack2[0].target, prey2[1]) and same(prey2[1].target, named2[7])
        assert same(named2[7].target, pack2[0])
        assert all(map(same, named2[7].note, (named2[7], points2[2])))


def test_a_list_that_is_shared_stays_one_list(world, duplicate):
    queue = world[0].friends = world[1].friends = [world[2]]
    for order in (1, -1):
        queue2, twin = duplicate([queue, world][::order])[::order]
        assert queue2 is twin[0].friends is twin[1].friends
        assert same(queue2[0], twin[2])


def test_a_link_holds_though_its_view_was_met_earlier(world, duplicate):
    player = world[0].target = world[1]
    world[2].friends, world[2].note = [player], {"best": (1.5, player)}
    _, twin = duplicate((player, world))
    for link in (twin[0].target, twin[2].friends[0], twin[2].note["best"][1]):
        assert same(link, twin[1])


def test_a_view_by_itself_is_a_copy_whose_links_hold(world, duplicate):
    first, second = world[0], world[1]
    first.target, second.target = second, first
    twin = duplicate(first)
    assert not packed._core.is_view(twin)
    assert same(twin.target.target.target, twin.target)


def test_a_long_chain_needs_no_recursion(duplicate):
    chain = Pile[Plain](Plain(n) for n in range(3000))
    for n in range(len(chain)):
        chain[n].target = chain[n - 1]
    twin = duplicate(chain)
    assert all(same(twin[n].target, twin[n - 1]) for n in range(len(twin)))


class World(Pile[Point]):
    pass


def test_an_attribute_of_a_container_links(duplicate):
    points = World.zeros(2)
    points.player = points[1]
    twin = duplicate(points)
    assert same(twin.player, twin[1])


class ByState(PackedObject):
    home: Point
    target: Any = None

    def __getstate__(self):
        return {"home": self.home, "target": self.target}


class ByReduce(PackedObject):
    home: Point

    def __reduce__(self):
        return ByReduce, (self.home,)


class Listed(Array[Wolf]):
    def __reduce__(self):
        return Listed, (list(self),)


def test_parts_that_a_hook_gives_as_data_are_copies(world, duplicate):
    hooked = [ByState(Point(3), world[1]), ByReduce(Point(4)), Listed([Wolf(5)])]
    world[0].note = [*hooked, Pile[ByState](hooked[:1]).load(0)]
    twin = duplicate(world)
    by_state, by_reduce, listed, _ = twin[0].note
    assert (by_state.home.x, by_reduce.home.x, listed[0].hp) == (3, 4, 5)
    assert same(by_state.target, twin[1])


def test_a_link_that_a_hook_cannot_keep_is_refused():
    wolves = Listed.zeros(2)
    wolves[0].target = wolves[1]
    with pytest.raises(TypeError, match="__getstate__"):
        pickle.dumps(wolves)


def test_a_stale_link_is_refused(world, duplicate):
    world[0].target = world[2]
    del world[1]
    with pytest.raises(StaleViewError):
        duplicate(world)


def test_a_failure_leaves_later_views_as_copies(world):
    world[0].target, world[1].note = world[1], threading.Lock()
    for duplicate in (pickle.dumps, copy.deepcopy):
        with pytest.raises(TypeError, match="lock"):
            duplicate(world)
        assert not packed._core.is_view(pickle.loads(pickle.dumps(world[2])))


def test_the_first_pickles_with_links_still_load():
    _, wolves = pickle.loads((FIXTURES / "links-2.pickle").read_bytes())
    player = wolves[1]
    assert same(wolves[0].target, player)
    assert all(map(same, wolves[0].note, [player.trail[1], player.trail[::-1], player.finds["a"]]))
