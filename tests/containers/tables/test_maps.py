"""HashMap and HashSet: dict's and set's methods, views, fields, copies and files."""

import copy
import gc
import operator
import pickle
import sys
import weakref
from collections.abc import MutableMapping, MutableSet
from dataclasses import dataclass, field
from typing import Annotated, Final

import pytest

import packed
from packed import (
    Array,
    AssignmentError,
    HashMap,
    HashSet,
    LayoutError,
    Length,
    PackedObject,
    Pile,
    StaleViewError,
    f64,
    i32,
    i64,
    u8,
    u32,
    u64,
)


class Order(PackedObject):
    shares: u32 = 100
    price: f64 = 1.5


class Noted(PackedObject):
    note: object
    marks: Array[i32]


class Ticket(PackedObject):
    number: Final[i32]
    uses: i32


@dataclass
class Plain:
    x: i32 = 3


class Desk(PackedObject):
    orders: HashMap[u64, Order]
    seen: HashSet[i32] = field(default_factory=set)
    rates: HashMap[u8, f64] = {1: 0.5}  # noqa: RUF012


class Counts(HashMap[i64, i64]):
    def __missing__(self, key):
        return 0


def book(count=3):
    return HashMap[u64, Order]({key: (key, key / 2) for key in range(count)})


def round_trip(value):
    return pickle.loads(pickle.dumps(value))


def test_a_record_goes_in_by_copy_and_reads_as_a_view():
    orders, order = book(0), Order(7)
    with pytest.raises(AssignmentError, match=r"store\(key, value\)"):
        orders[1] = order
    orders.store(1, order)
    orders[1].shares -= 2
    orders.setdefault(2).shares += 1
    orders[1] = orders[1]
    assert orders == {1: Order(5), 2: Order(101)}
    assert order.shares == 7
    assert packed.same(orders.setdefault(1, Order(0)), orders[1])


def test_the_methods_of_dict():
    for made in (dict, HashMap[i64, f64]):
        m = made([(3, 1.0), (1, 2.0)])
        m.update({2: 3.0, 3: 4.0})
        m |= [(9, 0.5)]
        m[1] += 1
        assert list(m.items()) == [(3, 4.0), (1, 3.0), (2, 3.0), (9, 0.5)]
        assert (m.get(5), m.get(5, 1), m.get(9), m.setdefault(9, 7), m.pop(5, None)) == (
            None,
            1,
            0.5,
            0.5,
            None,
        )
        assert (m.pop(1), m.popitem(), len(m)) == (3.0, (9, 0.5), 2)
        assert (list(reversed(m)), list(reversed(m.values()))) == ([2, 3], [3.0, 4.0])
        assert (m.keys() & {2, 7}, m.items() - {(2, 3.0)}) == ({2}, {(3, 4.0)})
        assert (3, 4.0) in m.items() and 3 not in m.items() and 4.0 in m.values()
        assert list(m | {1: 0}) == [3, 2, 1]
        assert list({1: 0} | m) == [1, 3, 2]
        assert m == {2: 3, 3: 4} != made.fromkeys([2, 3], 3)
        match m:
            case {2: rate}:
                assert rate == 3.0
            case _:
                raise AssertionError
        m.clear()
        assert not m
        assert isinstance(m, MutableMapping)
        for missing in (m.popitem, lambda m=m: m.pop(1), lambda m=m: m.__delitem__(1)):
            with pytest.raises(KeyError):
                missing()
        with pytest.raises(KeyError) as caught:
            m[1, 2]
        assert caught.value.args == ((1, 2),)
        with pytest.raises(TypeError, match="unhashable"):
            hash(m)


@pytest.mark.parametrize("other", [{5, 2, 7}, set(), {1, 2, 3, 5}, {2}, {1, 2, 3, 4, 5}], ids=str)
def test_the_methods_of_set(other):
    plain, make = {3, 1, 2, 5}, lambda: HashSet[i32]([3, 1, 2, 5, 1])
    for name in "or_ and_ sub xor ior iand isub ixor le lt ge gt eq ne".split():  # noqa: SIM905
        function = getattr(operator, name)
        for right in (other, HashSet[i64](other)):
            assert function(make(), right) == function(set(plain), other), name
        assert function(set(other), make()) == function(set(other), plain), name
    names = ["union", "intersection", "difference", "symmetric_difference"]
    for name in [
        *names,
        *(f"{name}_update" for name in names[1:]),
        "update",
        "isdisjoint",
        "issubset",
        "issuperset",
    ]:
        ours, theirs = make(), set(plain)
        assert getattr(ours, name)(iter(other)) == getattr(theirs, name)(other), name
        assert ours == theirs, name


def test_a_set_keeps_its_order():
    keys = HashSet[i32]([3, 1, 2, 5])
    assert isinstance(keys, MutableSet)
    assert [list(keys & {5, 3}), list(keys.union([0, 1])), keys.pop()] == [
        [3, 5],
        [3, 1, 2, 5, 0],
        5,
    ]
    with pytest.raises(KeyError):
        keys.remove(5)
    with pytest.raises(TypeError):
        keys | [1]
    keys ^= keys
    assert not keys


def test_what_does_not_fit_changes_nothing():
    orders, tickets = book(), HashMap[i32, Ticket]({1: (1, 0), 2: (2, 0)})
    for change, error in [
        (lambda: orders.store(-1, Order()), OverflowError),
        (lambda: orders.store(9, 5), TypeError),
        (lambda: orders.setdefault(9, 5), TypeError),
        (lambda: orders.update({0: (9,), 7: (), 8: (-1,)}), OverflowError),
        (lambda: orders.update([(7, ()), (8,)]), ValueError),
        (lambda: orders.copy_from({"a": ()}), TypeError),
        (lambda: tickets.update({3: (3, 0), 1: (1, 5), 2: (9, 0)}), AssignmentError),
    ]:
        with pytest.raises(error):
            change()
        assert orders == book()
        assert tickets == {1: Ticket(1, 0), 2: Ticket(2, 0)}
    with pytest.raises(OverflowError, match=r"HashMap\[u64, Order\].key is u64 and cannot hold -1"):
        orders.setdefault(-1)


def test_a_view_survives_growth_and_never_shows_another_value():
    orders = book(50)
    del orders[0]
    view = orders[7]
    orders.update(dict.fromkeys(range(50, 5000), ()))
    view.shares = 1
    assert orders[7].shares == 1
    taken = orders.pop(7)
    with pytest.raises(StaleViewError):
        view.shares  # noqa: B018
    assert taken == Order(1, 3.5)


@pytest.mark.parametrize("change", [lambda m: m.setdefault(9), lambda m: m.pop(2), HashMap.clear])
def test_iteration_raises_after_a_change_of_keys(change):
    orders = book()
    steps = iter(orders.items())
    next(steps)
    orders.store(1, Order())
    assert next(steps) == (1, Order())
    change(orders)
    with pytest.raises(RuntimeError, match="changed size during iteration"):
        next(steps)


def test_an_export_holds_the_entries_in_place():
    orders = book()
    with memoryview(orders[1]):
        for change in (orders.clear, orders.popitem, lambda: orders.setdefault(9)):
            with pytest.raises(BufferError):
                change()
    assert orders == book()


def test_a_queue_keeps_to_its_size_and_its_first_entry_is_at_hand():
    queue = HashSet[i64](range(1000))
    for key in range(1000, 60_000):
        queue.add(key)
        queue.remove(next(iter(queue)))
    assert list(queue) == list(range(59_000, 60_000))
    assert sys.getsizeof(queue) < 60 * 1000


def test_values_of_every_sort():
    lists, nested = HashMap[i32, Array[i32]](), HashMap[i32, HashSet[u8]]()
    lists.setdefault(1).append(4)
    lists[1] += [5]
    nested.setdefault(1).add(2)
    nested[1] |= {3}
    assert (lists, nested, nested.pop(1)) == ({1: [4, 5]}, {}, {2, 3})
    options = HashMap[i32, Order | i32 | None].fromkeys([1, 2])
    options[1] = 5
    options.store(3, Order())
    options[3].shares = 0
    assert options == {1: 5, 2: None, 3: Order(0)}
    plain = HashMap[i32, Plain]()
    plain.setdefault(1).x += 1
    assert (type(plain.copy().pop(1)), plain) == (Plain, {1: Plain(4)})


def test_as_fields():
    desk = Desk({1: (2,)}, [4, 4])
    desk.orders.setdefault(2).shares += 1
    desk.seen |= {5}
    assert repr(desk) == (
        "Desk(orders={1: Order(shares=2, price=1.5), 2: Order(shares=101, price=1.5)}, "
        "seen={4, 5}, rates={1: 0.5})"
    )
    assert packed.asdict(desk)["orders"] == {
        1: {"shares": 2, "price": 1.5},
        2: {"shares": 101, "price": 1.5},
    }
    assert desk == Desk({2: (101,), 1: (2,)}, [5, 4]) != Desk()
    with pytest.raises(AssignmentError, match="copy_from"):
        desk.orders = book()
    view = desk.orders[1]
    desk.copy_from(Desk(book()))
    with pytest.raises(StaleViewError):
        view.shares  # noqa: B018
    assert "HashMap[u64, Order]" in str(packed.layout(Desk))


@pytest.mark.parametrize("family", [Array, Pile])
def test_fields_of_elements(family, tmp_path):
    desks = family[Desk]([(book(40), range(9)), (), (book(1),)])
    orders = desks[0].orders
    for key in range(0, 40, 3):
        del orders[key]
    desks.extend(desks)
    desks.compact()
    orders.setdefault(99)
    assert (len(desks[0].orders), len(desks[3].orders), desks[3].orders[38].shares) == (27, 26, 38)
    assert round_trip(desks) == copy.deepcopy(desks) == desks
    pytest.importorskip("pyarrow")
    packed.save(tmp_path / "desks.arrow", desks)
    assert packed.load(tmp_path / "desks.arrow", family[Desk]) == desks
    assert family[Desk].from_columns({"orders": [{1: Order()}], "seen": [{2}]}) == [
        Desk({1: ()}, [2])
    ]
    pytest.importorskip("pandas")
    assert desks.to_pandas()["rates"][1] == {1: 0.5}
    assert family[Desk].from_columns(desks.to_pandas()) == desks


@pytest.mark.parametrize("route", [copy.copy, copy.deepcopy, round_trip, lambda m: m.copy()])
def test_copies_keep_the_class_and_the_order(route):
    counts = Counts({5: 1, 2: 1, 4: 1})
    counts.label = "a"
    del counts[2]
    counts[1] += 7
    twin = route(counts)
    counts.clear()
    assert (type(twin), twin.label, list(twin.items())) == (Counts, "a", [(5, 1), (4, 1), (1, 7)])
    assert route(HashSet[Annotated[str, Length(3)]]("ba")) == {"a", "b"}


@pytest.mark.parametrize("route", [copy.deepcopy, round_trip])
def test_a_map_that_refers_to_itself(route):
    notes = HashMap[i32, Noted]()
    notes.store(1, Noted(notes, [1, 2]))
    twin = route(notes)
    assert (twin[1].note is twin, twin[1].marks) == (True, [1, 2])
    assert "..." in repr(twin)
    gone = weakref.ref(twin)
    del twin
    gc.collect()
    assert gone() is None


def test_classes_pickle_by_their_types():
    cloudpickle = pytest.importorskip("cloudpickle")
    assert round_trip(HashMap[u64, Order]) is pickle.loads(cloudpickle.dumps(HashMap[u64, Order]))

    class Local(PackedObject):
        parts: HashMap[i32, Plain]

    twin = pickle.loads(cloudpickle.dumps(HashMap[i32, Local]({1: ({2: ()},)})))
    assert twin[1].parts == {2: Plain()}


def test_tables_and_files(tmp_path):
    pa, path = pytest.importorskip("pyarrow"), tmp_path / "book.arrow"
    orders = book(4)
    del orders[1]
    assert orders.to_arrow().column_names == ["key", "value"]
    packed.save(path, orders)
    assert list(packed.load(path, HashMap[u64, Order]).items()) == list(orders.items())
    assert list(packed.load(path, HashSet[i32])) == [0, 2, 3]
    with pa.ipc.new_file(path, (table := pa.table({"key": [1, 1]})).schema) as writer:
        writer.write_table(table)
    with pytest.raises(ValueError, match="the key 1 twice"):
        packed.load(path, HashSet[i32])
    with pytest.raises(ValueError, match="value"):
        packed.load(path, HashMap[i32, i32])
    pytest.importorskip("pandas")
    assert HashMap[i32, u8]({2: 3}).to_pandas().to_dict("list") == {"key": [2], "value": [3]}


def test_reprs_are_short():
    assert repr(HashSet[u8]()) == "HashSet[u8]()"
    assert repr(HashMap[u8, u8]({1: 2})) == "HashMap[u8, u8]({1: 2})"
    assert repr(HashSet[u8](range(99))) == "HashSet[u8]({0, 1, 2, ..., 96, 97, 98}, length=99)"


@pytest.mark.parametrize(
    ("declare", "error", "message"),
    [
        (lambda: HashMap[Order, i32], LayoutError, "frozen=True"),
        (lambda: HashSet[Array[i32]], LayoutError, "cannot be a key"),
        (lambda: HashSet[str], LayoutError, "no inline form"),
        (lambda: HashMap[i32], TypeError, "a key type and a value type"),
        (lambda: HashSet[i32][i32], TypeError, "already"),
        (HashMap, TypeError, "needs its types"),
        (
            lambda: type("Bare", (PackedObject,), {"__annotations__": {"m": HashMap}}),
            LayoutError,
            "needs its types",
        ),
    ],
)
def test_declarations_that_are_refused(declare, error, message):
    with pytest.raises(error, match=message):
        declare()


@pytest.mark.parametrize("count", [3, 10_000])
def test_a_map_is_made_from_a_dict_and_compared_with_one(count):
    plain = {7 * i: float(i) for i in range(count)}
    made = HashMap[i64, f64](plain)
    assert list(made.items()) == list(plain.items())
    assert made == {float(key): int(value) for key, value in reversed(plain.items())}
    assert made != plain | {7: 0.5}
    assert made != {(key or "zero"): value for key, value in plain.items()}


def test_a_dict_that_changes_while_it_is_read_leaves_the_map_as_it_was():
    class Meddler:
        def __index__(self):
            plain[3] = 3
            return 1

    plain, made = {1: Meddler(), 2: 2}, HashMap[i64, i64]({0: 0})
    with pytest.raises(RuntimeError, match="changed size"):
        made.update(plain)
    assert made == {0: 0}


@pytest.mark.parametrize(
    ("key_type", "make"),
    [
        (packed.text, lambda n: "é" * (n % 3 == 0) + "key" * (n % 9) + str(n)),
        (tuple[i64, i64], lambda n: divmod(n, 7)),
    ],
    ids=["text", "tuple"],
)
def test_a_large_map_of_any_keys_is_compared_with_a_dict(key_type, make):
    pairs = {make(n): n for n in range(9000)}
    made = HashMap[key_type, i64](pairs)
    assert list(made.items()) == list(pairs.items())
    for key in list(pairs)[:500]:
        del made[key], pairs[key]
    assert made == dict(reversed(pairs.items()))
    pairs[make(-1)] = pairs.pop(make(8999))
    assert made != pairs
