import copy
import dataclasses
import errno
import mmap
import multiprocessing
import os
import pickle
import random
import struct
import sys
import zlib
from multiprocessing.reduction import ForkingPickler
from pathlib import Path
from typing import Annotated, Final

import pytest

from packed import (
    Array,
    AssignmentError,
    Bits,
    ByteOrder,
    LayoutError,
    Length,
    PackedObject,
    Pile,
    f32,
    i16,
    i32,
    u8,
    u32,
)
from packed._platform import open_shared_memory
from platforms import KILLED, linux_only, posix_only

SEGMENTS = Path("/dev/shm")


def exists(name):
    try:
        Array[Point].attach(name)
    except FileNotFoundError:
        return False
    except LayoutError:
        pass
    return True


class Point(PackedObject):
    x: i32
    y: i32


class Mixed(PackedObject):
    key: Final[u8]
    at: Point
    low: Annotated[u8, Bits(3)]
    text: Annotated[str, Length(5)]
    samples: Annotated[Array[i16], Length(2)]
    maybe: f32 | None


class Empty(PackedObject):
    pass


@dataclasses.dataclass
class Ordinary:
    count: int
    weight: float


@pytest.fixture(params=[Array, Pile])
def kind(request):
    return request.param


@pytest.fixture
def points(kind):
    with kind[Point].shared((i, -i) for i in range(6)) as container:
        yield container


@pytest.fixture
def free_name():
    return f"packed_test_{os.urandom(6).hex()}"


def test_both_sides_see_the_same_records(points):
    with type(points).attach(points.name) as other:
        other[2].x = 70
        points["y"] = 5
        assert other == points
        assert (points[2], other.name) == (Point(70, 5), points.name)


@pytest.mark.parametrize(
    ("element", "rows"),
    [
        (Mixed, [Mixed(i, Point(i, 2), i, "abc", [i, 4], i or None) for i in range(3)]),
        (Point | None, [Point(1, 2), None]),
        (i16, [1, -2, 3]),
        (Ordinary, [Ordinary(1, 2.5)]),
        (Empty, [Empty(), Empty()]),
        (Point, []),
    ],
)
def test_records_are_copied_in_from_any_source(kind, element, rows):
    sources = [rows, Array[element](rows), Pile[element](rows), kind[element](rows[::-1])[::-1]]
    for source in sources:
        with kind[element].shared(source) as made:
            assert list(kind[element].attach(made.name)) == rows


def test_a_count_gives_zero_records_of_fixed_length(kind):
    with kind[Point].shared(3) as points:
        for change in (lambda: points.append(Point()), points.clear, points.pop):
            with pytest.raises(AssignmentError):
                change()
        assert list(points) == [Point()] * 3


def test_attaching_read_only(points):
    reader = type(points).attach(points.name, readonly=True)
    for container in (reader, pickle.loads(ForkingPickler.dumps(reader))):
        with pytest.raises(AssignmentError):
            container[0].x = 1
    points[0].x = 8
    assert reader[0].x == 8


def test_only_the_creator_removes_the_name(points):
    cls, name = type(points), points.name
    cls.attach(name).close()
    other = cls.attach(name)
    points.close()
    with pytest.raises(FileNotFoundError, match=name):
        cls.attach(name)
    assert other[5] == Point(5, -5)


def test_closing_with_views_and_exports(points):
    view, column = points[0], points["x"]
    with pytest.raises(BufferError):
        points.close()
    assert exists(points.name)
    del column
    points.close()
    if sys.platform == "linux":
        assert points.name not in Path("/proc/self/maps").read_text()
    for use in (lambda: view.x, lambda: pickle.dumps(points)):
        with pytest.raises(ValueError, match="closed"):
            use()


def test_a_chosen_name(kind, free_name):
    with kind[Point].shared([(1, 2)], name=free_name) as first:
        with pytest.raises(FileExistsError):
            kind[Point].shared(1, name=free_name)
        assert kind[Point].attach(free_name) == first
    with kind[Point].shared(2, name=free_name):
        first.close()
        assert len(kind[Point].attach(free_name)) == 2


@pytest.mark.parametrize("name", ["", "a/b", "..", "a:b", "a\0", "x" * 300])
def test_impossible_names(name):
    with pytest.raises(ValueError, match="cannot name"):
        Array[Point].attach(name)
    with pytest.raises(ValueError, match="cannot name"):
        Array[Point].shared(1, name=name)


def test_only_a_whole_shared_container_has_a_name(points):
    assert not any(hasattr(c, "name") for c in (points[1:], points.copy(), copy.copy(points)))


@pytest.mark.parametrize("count", [2**45, 2**62, 2**200])
def test_more_than_there_is(kind, count, free_name):
    with pytest.raises(OSError, match="shared memory") as caught:
        kind[Point].shared(count, name=free_name)
    assert caught.value.errno == errno.ENOSPC
    assert not exists(free_name)


@linux_only
def test_pages_are_reserved_at_creation():
    with Array[Point].shared(100_000) as points:
        assert (SEGMENTS / points.name).stat().st_blocks * 512 >= 800_000


def test_what_cannot_be_shared(kind, free_name):
    class Named(PackedObject):
        label: str

    for error, words, cls, records in [
        (TypeError, "label", kind[Named], 1),
        (TypeError, "element type", kind, 1),
        (ValueError, "-1", kind[Point], -1),
        (TypeError, "float", kind[Point], 1.5),
        (OverflowError, "Point.x", kind[Point], [(2**40, 0)]),
    ]:
        with pytest.raises(error, match=words):
            cls.shared(records, name=free_name)
        assert not exists(free_name)


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"y": i32, "x": i32}, r"record\.x.*record\.y"),
        ({"x": i32, "y": u32}, r"record\.y: 4-byte int.*4-byte uint"),
        ({"x": i32, "y": f32}, "float"),
        ({"x": i32, "y": Annotated[i32, ByteOrder("big")]}, "big-endian"),
        ({"x": i32, "y": Annotated[i32, Bits(31)]}, "31 bits"),
        ({"x": i32}, r"record\.y"),
        ({"x": i32, "y": i32, "z": i32}, r"record\.z"),
    ],
)
def test_another_layout_is_refused_at_its_first_difference(points, kind, fields, words):
    other = type(PackedObject)("Point", (PackedObject,), {"__annotations__": fields})
    with pytest.raises(LayoutError, match=words):
        kind[other].attach(points.name)


def test_rows_and_columns_do_not_mix(points, kind):
    with pytest.raises(LayoutError, match=r"Array.*Pile|Pile.*Array"):
        (Pile if kind is Array else Array)[Point].attach(points.name)


def test_the_class_name_does_not_matter(points, kind):
    class Renamed(PackedObject):
        x: i32
        y: i32

    assert kind[Renamed].attach(points.name)[1] == Renamed(1, -1)


def test_format_1_is_unchanged():
    description = (
        b"a Pile\nrecord.x: 4-byte int at 0\nrecord.y: 4-byte int at 4\nrecords of 8 bytes"
    )
    rest = struct.pack("<QQ", 2, len(description)) + description
    header = b"PACKEDSM" + struct.pack("<II", 1, zlib.crc32(rest)) + rest
    xs, ys = struct.pack("2i", 1, 3), struct.pack("2i", 2, 4)
    with Pile[Point].shared([(1, 2), (3, 4)]) as points:
        stored = bytes(open_shared_memory(points.name, readonly=True))
    expected = header.ljust(128, b"\0") + xs.ljust(64, b"\0") + ys
    assert stored in (expected, expected.ljust(mmap.PAGESIZE, b"\0"))  # some systems round it up


@linux_only
def test_a_segment_that_was_cut_short_is_noticed(points):
    path = SEGMENTS / points.name
    whole = path.read_bytes()
    try:
        for length in range(len(whole)):
            path.write_bytes(whole[:length])
            with pytest.raises(ValueError, match=points.name):
                type(points).attach(points.name)
    finally:
        path.write_bytes(whole)


def test_any_damage_to_the_header_is_noticed(points, effort):
    memory = open_shared_memory(points.name, readonly=False)
    whole = bytes(memory)
    header_size = whole.index(b"records of 8 bytes") + len(b"records of 8 bytes")
    chance = random.Random(0)
    for _ in range(300 * effort):
        for position in chance.sample(range(header_size), chance.randint(1, 4)):
            memory[position] ^= chance.randint(1, 255)
        with pytest.raises(ValueError, match=points.name):
            type(points).attach(points.name)
        memory[:] = whole


@pytest.mark.parametrize(
    "count", [7 if sys.platform == "linux" else mmap.PAGESIZE, 2**61, 2**64 - 1]
)
def test_a_count_past_the_end_is_refused_even_with_a_right_checksum(points, count):
    header = open_shared_memory(points.name, readonly=False)
    (length,) = struct.unpack_from("<Q", header, 24)
    struct.pack_into("<Q", header, 16, count)
    struct.pack_into("<I", header, 12, zlib.crc32(header[16 : 32 + length]))
    with pytest.raises(ValueError, match=f"{count} records need"):
        type(points).attach(points.name)


@pytest.mark.parametrize("protocol", [2, 5])
@pytest.mark.parametrize(
    "cut",
    [
        lambda a: a,
        lambda a: a[2:],
        lambda a: a[::-1],
        lambda a: a[4:0:-3],
        lambda a: a[1:][::2][1:],
        lambda a: a[-100::-1],
    ],
)
def test_containers_and_slices_are_sent_by_name(points, cut, protocol):
    received = pickle.loads(ForkingPickler.dumps(cut(points), protocol))
    points["y"] = 99
    assert list(received) == cut([Point(i, 99) for i in range(6)])


def test_records_fields_and_copies_pickle_by_value(kind):
    with kind[Mixed].shared([Mixed(1, samples=[3, 4])]) as made:
        data = pickle.dumps((made[0], made[0].samples, made[0].samples[1:], made.copy()))
    record, samples, tail, container = pickle.loads(data)
    assert (list(samples), list(tail)) == ([3, 4], [4])
    assert record == container[0] == Mixed(1, samples=[3, 4])


PROGRAM = """
import multiprocessing, os, signal, sys, time
import packed

class Tally(packed.PackedObject, layout="c"):
    added: packed.i64
    guarded: packed.i64
    lock: packed.Lock

Tallies = getattr(packed, os.environ.get("KIND", "Array"))[Tally]

def in_children(count, target, *arguments):
    context = multiprocessing.get_context(os.environ["METHOD"])
    children = [context.Process(target=target, args=arguments) for _ in range(count)]
    for child in children:
        child.start()
    for child in children:
        child.join()
        assert child.exitcode == 0

def start_together(tallies, count):
    packed.atomic_add(tallies[0], "added", 1)
    deadline = time.monotonic() + 120
    while tallies[0].added < count:
        assert time.monotonic() < deadline, "another child never started"
        time.sleep(0.001)
"""

METHODS = multiprocessing.get_all_start_methods()


def lines_of(result):
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout.split("\n")[:-1]


@pytest.mark.parametrize("method", METHODS)
def test_processes_lose_no_update_and_leave_nothing_behind(run_forked, kind, method):
    program = """
def work(tallies):
    start_together(tallies, 3)
    tally = tallies[1]
    for _ in range(20_000):
        packed.atomic_add(tally, "added", 1)
        with tally.lock:
            tally.guarded += 1

if __name__ == "__main__":
    tallies = Tallies.shared(3)
    in_children(3, work, tallies[1:])
    last = Tallies.attach(tallies.name)[2]
    print(tallies.name, last.added, last.guarded, sep="\\n")
"""
    name, *totals = lines_of(run_forked(PROGRAM + program, KIND=kind.__name__, METHOD=method))
    assert totals == ["60000", "60000"]
    assert not exists(name)


@pytest.mark.parametrize("method", METHODS)
def test_a_child_removes_what_it_created(run_forked, method, free_name):
    program = """
def create():
    Tallies.shared(1, name=sys.argv[1])

if __name__ == "__main__":
    in_children(1, create)
    Tallies.shared(1, name=sys.argv[1])
    print("the name is free")
"""
    assert lines_of(run_forked(PROGRAM + program, free_name, METHOD=method)) == ["the name is free"]


@pytest.mark.parametrize("ending", ["tallies.close()", "pass"])
@posix_only
def test_a_fork_of_the_creator_leaves_the_name(run_forked, ending):
    program = f"""
tallies = Tallies.shared(1)
if os.fork() == 0:
    tallies[0].added = 4
    {ending}
    # Python 3.12's own resource tracker complains at exit that it is not this process's child.
    if sys.version_info[:2] == (3, 12):
        multiprocessing.resource_tracker.ResourceTracker.__del__ = lambda tracker: None
    sys.exit()
os.wait()
print(Tallies.attach(tallies.name)[0].added)
"""
    assert lines_of(run_forked(PROGRAM + program)) == ["4"]


def test_an_unrelated_process_leaves_the_name(run_forked):
    with Array[i32].shared([1]) as numbers:
        program = "import packed, sys; packed.Array[packed.i32].attach(sys.argv[1])[0] = 2"
        assert lines_of(run_forked(program, numbers.name)) == []
        assert Array[i32].attach(numbers.name)[0] == 2


def test_the_name_outlasts_children_that_are_still_starting(run_forked):
    program = """
def show(tallies):
    print(len(tallies))

if __name__ == "__main__":
    multiprocessing.get_context("spawn").Process(target=show, args=(Tallies.shared(3),)).start()
"""
    assert lines_of(run_forked(PROGRAM + program)) == ["3"]


def test_a_killed_creator_leaks_nothing(run_forked, free_name):
    program = "Tallies.shared(1, name=sys.argv[1]); "
    program += f"os.kill(os.getpid(), {abs(KILLED)})"
    # The resource tracker holds the output pipes, so this waits for it too.
    assert run_forked(PROGRAM + program, free_name).returncode == KILLED
    assert not exists(free_name)


def test_compiled_and_interpreted_processes_lose_no_update(run_forked, kind):
    pytest.importorskip("llvmlite")
    program = """
def count(tallies, times):
    tally = tallies[1]
    for _ in range(times):
        packed.atomic_add(tally, "added", 1)
        with tally.lock:
            tally.guarded += 1

def work(tallies, compiled):
    compiled = packed.atomic_add(tallies[0], "guarded", 1) < compiled
    function, times = (packed.jit(count), 500_000) if compiled else (count, 20_000)
    function(tallies, 0)
    start_together(tallies, 3)
    function(tallies, times)

if __name__ == "__main__":
    with Tallies.shared(2) as tallies:
        in_children(3, work, tallies, 2)
        print(tallies[1].added, tallies[1].guarded)
"""
    result = run_forked(PROGRAM + program, KIND=kind.__name__, METHOD="spawn")
    assert lines_of(result) == ["1020000 1020000"]
