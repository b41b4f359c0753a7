"""Work on many elements at once gives what one at a time would, in time and room that fit it."""

import array
import itertools
import math
import sys
import tracemalloc
from typing import Annotated

import numpy as np
import pytest

import packed
from packed import Array, Bits, ByteOrder, Length, PackedObject, Pile, f32, f64, i16, i32, u8, u64

both_families = pytest.mark.parametrize("family", [Array, Pile])
NUMBERS = [u8, i16, i32, u64, f32, f64, bool, Annotated[i32, ByteOrder("big")]]


class Point(PackedObject):
    x: i32
    y: u8
    z: f64


class Tagged(PackedObject):
    x: i32
    tag: object


def outcome(function, *arguments):
    try:
        return list(function(*arguments))
    except (OverflowError, TypeError, ValueError) as error:
        return type(error), str(error), getattr(error, "__notes__", None)


def peak_of(job):
    tracemalloc.start()
    try:
        job()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("element", NUMBERS, ids=map(str, range(len(NUMBERS))))
def test_a_buffer_gives_what_its_items_would(element):
    def overwritten(values):
        target = Array[element].zeros(len(source))
        target.copy_from(values)
        return target

    edges = [1, 0, 2, -1, 256, 2**31, 2**53 + 1]
    wide = [np.array([0] * 1500 + [edge]) for edge in edges] + [np.array([0.1, 1e300] * 700)]
    sources = [b"\0\1", bytes(range(256)) * 5, bytearray(b"\1"), array.array("i", [1, 0]), *wide]
    sources += [
        np.arange(9).astype(code)[::-2] for code in ("u1", "i2", "i4", ">i4", "u8", "f4", "?")
    ]
    sources += [np.zeros(3, "u1, i4")["f1"], np.broadcast_to(np.int32(1), 3), np.ones((2, 2), "i4")]
    sources += [memoryview(b"ab").cast("c"), np.ma.array([1, 2], "i4", mask=[0, 1]), b""]
    sources += [np.full(1100, 1, "f8"), np.full(1100, True), np.zeros(2, "M8[s]")]
    for source in sources:
        if isinstance(source, np.ma.MaskedArray) and element in (f32, f64):
            continue  # NumPy warns as it makes a NaN of the masked item
        expected = outcome(Array[element], iter(source))
        assert outcome(Array[element], source) == outcome(overwritten, source) == expected, source


@both_families
@pytest.mark.parametrize("cls", [i32, Point, Tagged])
def test_overlapping_copies_are_right(family, cls):
    tags = [object() for _ in range(7)]
    rows = [i if cls is i32 else cls(i, tag if cls is Tagged else 0) for i, tag in enumerate(tags)]
    counts = list(map(sys.getrefcount, tags))
    windows = [slice(i, i + n) for n in (2, 5) for i in range(8 - n)]
    windows += [slice(4, None, -1), slice(0, 4, 2), slice(1, 5, 2), slice(0, 0)]
    for target, source in itertools.product(windows, windows):
        if len(rows[target]) == len(rows[source]):
            items, expected = family[cls](rows), list(rows)
            items[target].copy_from(items[source])
            expected[target] = expected[source]
            assert items == expected
    del items
    assert list(map(sys.getrefcount, tags)) == counts


def test_copies_from_other_names_for_the_same_memory_are_right(tmp_path):
    items = Array[i32](range(6))
    items[1:].copy_from(np.asarray(items)[:-1])
    items.copy_from(np.asarray(items)[::-1])
    assert items == [4, 3, 2, 1, 0, 0]
    path = tmp_path / "numbers"
    path.write_bytes(np.arange(50_000, dtype="i4").tobytes())
    with Array[i32].map_file(path, "r+") as one, Array[i32].map_file(path) as other:
        one[1:].copy_from(other[:-1])
        assert one == [0, *range(49_999)]


@both_families
@pytest.mark.parametrize("cls", [Point, Tagged])
def test_a_shift_makes_no_second_copy(family, cls):
    items = family[cls].zeros(100_000)
    items[:1].copy_from(items[1:2])
    assert peak_of(lambda: items[1:].copy_from(items[:-1])) < 10_000


class Mixed(PackedObject, layout="c"):
    small: u8
    inner: Point
    flag: bool
    bits: Annotated[u8, Bits(3)]
    turned: Annotated[f32, ByteOrder("big")]
    grid: Annotated[Array[f32], Length(2)]
    raw: Annotated[bytes, Length(3)]


@pytest.mark.parametrize(("one", "other"), [*itertools.product([Array, Pile], repeat=2)])
def test_containers_differ_in_any_field_of_any_row(one, other):
    changes = [{"small": 1}, {"inner": (0, 1)}, {"inner": (0, 0, 1)}, {"flag": True}, {"bits": 4}]
    changes += [{"turned": 1}, {"grid": [0, 1]}, {"raw": b"\0\0\1"}]
    zeros = one[Mixed].zeros(5000)
    for change, row in itertools.product(changes, [0, 2048, 4999]):
        changed = other[Mixed].zeros(5000)
        changed.store(row, Mixed(**change))
        assert zeros != changed
        assert zeros[::-2] == changed[::-2] or row == 4999
        assert zeros[::-2] != changed[::-2] or row != 4999
    signed = other[Mixed]([Mixed(inner=(0, 0, -0.0), turned=-0.0, grid=[-0.0, 0])])
    assert zeros[:1] == signed
    signed[0].grid[1] = math.nan
    assert signed != one[Mixed](signed)


def test_padding_and_the_byte_of_a_true_bool_do_not_count():
    data = bytearray(bytes(Mixed(flag=True)))
    data[packed.offsetof(Mixed, "flag")] = 7
    data[packed.offsetof(Mixed, "bits")] = 0xF8
    data[packed.offsetof(Mixed, "raw") + 3] = 0xFF
    assert Array[Mixed].from_buffer(data) == Pile[Mixed]([Mixed(flag=True)])


@both_families
def test_reserving_one_more_each_time_reallocates_rarely(family):
    items, capacities = family[Point](), set()
    for _ in range(5000):
        items.reserve(len(items) + 1)
        capacities.add(items.capacity)
        items.append(Point())
    assert len(capacities) < 30
    items.reserve(100_000)
    assert items.capacity == 100_000


def test_a_large_pile_keeps_its_values_as_it_grows_in_place():
    items, step = Pile[Point](), 20_011
    for start in range(0, 200 * step, step):
        numbers = np.arange(start, start + step)
        items.extend(Pile[Point].from_columns({"x": numbers, "y": numbers % 251, "z": -numbers}))
    numbers = np.arange(len(items))
    assert all(map(np.array_equal, (items[n] for n in "xyz"), (numbers, numbers % 251, -numbers)))
    assert items.capacity <= 1.5 * len(items)


def test_shrinking_frees_the_lists_of_records_that_were_compacted():
    class Bag(PackedObject):
        items: Array[u8]

    tracemalloc.start()
    try:
        bags = Array[Bag]([(bytes([i % 256]) * 1000,) for i in range(1000)])
        bags.compact()
        del bags[:-1]
        bags.shrink_to_fit()
        held = tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()
    assert held < 100_000
    assert bytes(bags[0].items) == bytes([999 % 256]) * 1000


@both_families
@pytest.mark.parametrize("length", [10**17, 10**30])
def test_a_length_that_cannot_be_had_is_refused_at_once(family, length):
    items = family[i32]([1])
    for grow in family[i32], items.extend, items.copy_from:
        with pytest.raises(MemoryError):
            grow(range(length))
    with pytest.raises(ValueError, match="exactly 1"):
        items[:].copy_from(range(length))
    assert items == [1]


@both_families
def test_a_large_file_is_loaded_in_parts(family, tmp_path):
    pytest.importorskip("pyarrow")

    class Outer(PackedObject):
        point: Point
        maybe: i32 | None
        flag: bool

    class Narrow(PackedObject):
        maybe: i16 | None

    numbers = np.arange(100_001)
    columns = {"point.x": numbers, "point.y": numbers % 256, "point.z": numbers / 2}
    maybe = np.ma.masked_where(numbers % 7 == 0, numbers * (numbers > 40_000))
    items = family[Outer].from_columns(columns | {"maybe": maybe, "flag": numbers % 3 == 0})
    packed.save(tmp_path / "large.arrow", items)
    assert packed.load(tmp_path / "large.arrow", family[Outer]) == items
    with pytest.raises(OverflowError, match=r"row 40001\b"):
        packed.load(tmp_path / "large.arrow", family[Narrow])


def test_keys_that_are_made_at_run_time_name_the_fields_of_a_wide_class():
    names = [f"field{i}" for i in range(300)]
    body = {"__annotations__": dict.fromkeys(names, i32), **dict.fromkeys(names, -1)}
    items = Pile[type(PackedObject)("Wide", (PackedObject,), body)]()
    items.append({f"field{i}": i for i in range(0, 300, 2)})
    assert [items[f"field{i}"][0] for i in range(300)] == [-1 if i % 2 else i for i in range(300)]
