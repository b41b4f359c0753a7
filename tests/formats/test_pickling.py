"""pickle, copy and deepcopy."""

import copy
import pickle
import random
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import pytest

import packed
from interop_samples import (
    SAMPLES,
    Box,
    City,
    Country,
    Note,
    Place,
    Point,
    Wire,
    both_containers,
    every_sample,
    record_class,
    sample,
)
from packed import Array, Bits, Length, PackedObject, Pile, f32, f64, i32, i64, u8, u16

FIXTURES = Path(__file__).parents[1] / "fixtures"


def repickled(value, protocol=5):
    return pickle.loads(pickle.dumps(value, protocol))


deep_copiers = pytest.mark.parametrize("duplicate", [repickled, copy.deepcopy])
all_copiers = pytest.mark.parametrize("duplicate", [repickled, copy.deepcopy, copy.copy])


class Node(PackedObject):
    id: i32
    link: object


class Key(PackedObject, frozen=True):
    id: i32
    owner: object


class Owner:
    pass


@dataclass
class Link:
    id: int
    link: object = None


class Route(Array[Point]):
    def __init__(self, title):
        super().__init__([(1, 2)])
        self.title = title


class Forgetful(Pile[Point]):
    __slots__ = ("cache",)

    def __getstate__(self):
        return 0

    def __setstate__(self, state):
        self.cache = state


class Cached(PackedObject):
    id: i32
    cache: object

    def __getstate__(self):
        return self.id

    def __setstate__(self, state):
        self.id = state


class Reduced(PackedObject):
    id: i32

    def __reduce__(self):
        return int, (self.id,)


@both_containers
@every_sample
def test_containers_and_elements_in_every_protocol(kind, name):
    rows = sample(kind, name)
    for protocol in range(pickle.HIGHEST_PROTOCOL + 1):
        for part in (rows, rows[::-2], rows[:0]):
            twin = repickled(part, protocol)
            assert type(twin) is type(rows) and twin == part.copy()
            twin.resize(50)
        assert repickled(list(rows), protocol) == list(rows)


@both_containers
@every_sample
@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy])
def test_copies(kind, name, duplicate):
    rows = sample(kind, name)
    twin, elements = duplicate(rows[1:]), [duplicate(row) for row in rows]
    rows.clear()
    assert twin == sample(kind, name)[1:].copy() and elements == list(sample(kind, name))


@both_containers
@all_copiers
def test_views_and_fields_become_free_standing(kind, duplicate):
    boxes, countries, cities = (sample(kind, name) for name in ("nested", "lists", "dataclass"))
    origin, rings, city = map(duplicate, (boxes[1].origin, countries[2].rings, cities[1]))
    origin.x = 9
    rings[1].points.clear()
    assert boxes[1].origin.x == 1 and len(countries[2].rings[1].points) == 1
    assert (type(city), type(city.place)) == (City, Place)


def test_a_slice_pickles_only_its_rows():
    wires = Array[Wire].zeros(100_000)
    wires[500].price = 7
    data = pickle.dumps(wires[499:502])
    assert len(data) < 1000 and pickle.loads(data)["price"].tolist() == [0, 7, 0]


@both_containers
def test_out_of_band_buffers(kind):
    points, buffers = kind[Point]((i, -i) for i in range(1000)), []
    data = pickle.dumps(points, 5, buffer_callback=buffers.append)
    assert len(data) < 1000 and sum(buffer.raw().nbytes for buffer in buffers) == 8000
    twin = pickle.loads(data, buffers=buffers)
    twin.append(Point())
    twin[1].x = 5
    assert points[1].x == 1 and twin[999] == Point(999, -999)


@all_copiers
def test_a_copy_is_writable_and_unlocked(duplicate):
    duplicate(Array[Point].from_buffer(bytes(8))).append(Point())
    counters = sample(Array, "lock")
    with counters[0].lock:
        twin, one = duplicate(counters), duplicate(counters[0])
    assert bytes(twin[0]) == bytes(one) == bytes(counters[0])


@both_containers
@deep_copiers
@pytest.mark.parametrize("cls", [Node, Link])
def test_cycles_and_sharing(kind, duplicate, cls):
    nodes, shared = kind[cls].zeros(4), [1]
    nodes[0].link = nodes
    nodes[1].link = nodes[2].link = shared
    view = nodes[3]
    view.link = view
    twin = duplicate(nodes)
    assert twin[0].link is twin and twin[3].link.link is twin[3].link
    assert twin[1].link is twin[2].link is not shared
    assert copy.copy(nodes)[1].link is shared


@deep_copiers
def test_a_frozen_key_within_a_cycle(duplicate):
    owner = Owner()
    key = Key(1, owner)
    owner.table = {key: "found"}
    twin = duplicate(key)
    assert twin.owner is not owner and twin.owner.table[twin] == "found"


@all_copiers
def test_a_subclass_keeps_its_class_and_attributes(duplicate):
    twin = duplicate(Route("home"))
    assert (type(twin), twin.title, list(twin)) == (Route, "home", [Point(1, 2)])
    forgetful = Forgetful([(3, 4)])
    forgetful.cache = lambda: 0
    twin = duplicate(forgetful)
    assert (twin.cache, list(twin)) == (0, [Point(3, 4)])


def test_a_class_may_pickle_itself():
    assert repickled(Cached(3, lambda: 0)) == copy.deepcopy(Cached(3, [])) == Cached(3, None)
    assert repickled(Reduced(4)) == 4


@both_containers
@pytest.mark.parametrize("old_pointers", [{}, {"note": str}], ids=["from bytes", "from pointers"])
@pytest.mark.parametrize("new_pointers", [{}, {"memo": str}], ids=["to bytes", "to pointers"])
def test_pickles_outlive_changed_fields(kind, old_pointers, new_pointers):
    inner = record_class("Inner", {"p": u8, "q": f32})
    fields = {"a": Annotated[u16, Bits(9)], "gone": u8, "s": Annotated[str, Length(2)]}
    fields |= {"inner": inner, "maybe": i32 | None, "pair": Annotated[Array[u8], Length(2)]}
    old = record_class("Row", fields | old_pointers, byteorder="big")
    row = old(300, 1, "é", inner(2, 0.5), 7, [3, 4])
    data = pickle.dumps((row, kind[old]([row, old()])))

    inner = record_class("Inner", {"q": f64, "p": i64, "r": u8}, {"r": 6})
    fields = {"pair": Annotated[Array[i32], Length(2)], "maybe": f64 | None, "inner": inner}
    fields |= {"s": Annotated[str, Length(9)], "a": i32, "added": u8}
    new = record_class(
        "Row", fields | new_pointers, {"added": 5} | dict.fromkeys(new_pointers, "m")
    )
    record, rows = pickle.loads(data)
    assert record == rows[0] == new([3, 4], 7.0, inner(0.5, 2, 6), "é", 300, 5)
    assert rows[1].maybe is None

    record_class("Row", {"a": u8})
    with pytest.raises(OverflowError, match=r"Row\.a"):
        pickle.loads(data)
    record_class("Row", {"a": i32, "needed": u8})
    with pytest.raises(ValueError, match=r"Row\.needed is missing"):
        pickle.loads(data)


def test_variants_are_matched_by_member_name():
    circle, rect = (record_class(name, {"size": u8}) for name in ("Round", "Square"))
    holder = record_class("Holder", {"shape": circle | rect})
    data = pickle.dumps(Pile[holder]([(rect(1),), (circle(2),)]))
    record_class("Holder", {"shape": circle | rect | record_class("Arc", {"size": u8}) | None})
    assert [row.shape for row in pickle.loads(data)] == [rect(1), circle(2)]


def test_a_pickle_from_the_first_release_still_opens():
    stored = pickle.loads((FIXTURES / "samples-1.pickle").read_bytes())
    assert len(stored) >= 22
    for name, (array, pile, rows) in stored.items():
        assert (array, pile, rows) == (sample(Array, name), sample(Pile, name), SAMPLES[name][1])


def test_classes_sent_by_value_to_a_fresh_process():
    cloudpickle = pytest.importorskip("cloudpickle")

    class Local(PackedObject):
        size: i32
        parts: Array[u8]

        def total(self):
            return self.size + sum(self.parts)

    data = cloudpickle.dumps((Local(1, [2]), Pile[Local]([(3, [4, 5])])))
    program = (
        "import pickle, sys; record, pile = pickle.load(sys.stdin.buffer); pile.append(record); "
        "print([row.total() for row in pile])"
    )
    assert (
        subprocess.check_output([sys.executable, "-c", program], input=data).strip() == b"[12, 3]"
    )


def test_bytes_never_become_pointers():
    rebuild, (version, _, layout, *rest) = Array[Box].zeros(1).__reduce_ex__(4)
    size = packed.sizeof(Note)
    from packed._columns.stored_layout import describe

    layout = describe(Array[Note]._element)
    with pytest.raises(pickle.UnpicklingError, match="layout"):
        rebuild(version, Array[Note], layout, 1, ((0, size),), (b"\xaa" * size,))
    with pytest.raises(pickle.UnpicklingError, match="layout"):
        Point().__reduce_ex__(4)[0](version, Note, layout, b"\xaa" * size)
    with pytest.raises(pickle.UnpicklingError, match="format 99"):
        rebuild(99, Array[Box], layout, *rest)


def damage(value, chance):
    """Changes one thing somewhere inside."""
    if isinstance(value, dict) and value and chance.random() < 0.95:
        key = chance.choice(list(value))
        return {**value, key: damage(value[key], chance)}
    if isinstance(value, tuple) and value and chance.random() < 0.95:
        index = chance.randrange(len(value))
        return (*value[:index], damage(value[index], chance), *value[index + 1 :])
    if isinstance(value, str | bytes) and value and chance.random() < 0.8:
        index = chance.randrange(len(value))
        patch = chance.choice(["", "9", "-", "0"] if isinstance(value, str) else [b"", b"\xff"])
        return value[:index] + patch + value[index + 1 :]
    return chance.choice([None, -1, 0, 7, 2**62, 2**70, b"x", "x", (), [], Point, Array[Country]])


@both_containers
@every_sample
def test_damaged_state_loads_or_raises(kind, name):
    chance, refused = random.Random(name), 0
    rows = sample(kind, name)
    rebuild, arguments, *rest = rows.__reduce_ex__(4)
    for _ in range(60):
        try:
            if rest:
                twin = rebuild(*arguments)
                rest[-1](twin, (damage(rest[0][0], chance), {}))
            else:
                twin = rebuild(*damage(arguments, chance))
            repr(list(twin))
        except (pickle.UnpicklingError, ValueError, TypeError, OverflowError):
            refused += 1
    assert refused > 20
