"""Racing threads get a value or an exception, and never freed memory.

Every number that is stored is MARK or 0, so any other that is read came from the wrong place.
Without a GIL these tests run in parallel for real, and they are what `make sanitize` watches.
"""

import copy
import gc
import pickle
import sys
import sysconfig
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Annotated

import pytest

import packed
from packed import Array, Inline, PackedObject, Pile, StaleViewError, i64

MARK = 0x0101010101010101


class Point(PackedObject):
    x: i64
    y: i64


class Other(PackedObject):
    z: i64


class Shape(PackedObject):
    centre: Point
    label: object
    points: Annotated[Array[Point], Inline(2)]
    choice: Point | Other


def point():
    return Point(MARK, MARK)


def shape():
    return Shape(point(), [MARK], [point()] * 5, point())


def check(*points):
    assert all(p.x in (0, MARK) and p.y in (0, MARK) for p in points)


def check_shape(found):
    check(found.centre, *found.points)
    assert found.label in (None, [MARK])


@pytest.fixture(params=[Array, Pile])
def kind(request):
    return request.param


def churn(container, make):
    def grow_and_clear():
        container.clear()
        container.shrink_to_fit()
        for _ in range(40):
            container.append(make())
        time.sleep(0)

    return grow_and_clear


@pytest.mark.skipif(not sysconfig.get_config_var("Py_GIL_DISABLED"), reason="has a GIL anyway")
def test_importing_leaves_the_gil_off(run_script):
    result = run_script("import sys, packed; print(sys._is_gil_enabled())", PYTHON_GIL="")
    assert (result.stdout, result.stderr) == ("False\n", "")


def test_no_append_is_lost(kind):
    points = kind[Point]()

    def fill(thread):
        for i in range(3000):
            points.append(Point(thread, i))
            points.emplace(thread, i)
            points.extend([(thread, i)])

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(fill, range(4)))
    expected = [(thread, i) for thread in range(4) for i in range(3000) for _ in range(3)]
    assert sorted((p.x, p.y) for p in points) == expected


def test_each_record_is_popped_once(kind):
    points = kind[Point]((i, i) for i in range(20_000))
    with ThreadPoolExecutor(4) as pool:
        batches = list(pool.map(lambda _: [points.pop().x for _ in range(5000)], range(4)))
    assert sorted(x for batch in batches for x in batch) == list(range(20_000))


USES = {
    "read": lambda a: check(a[-1], a[0]),
    "write": lambda a: setattr(a[-1], "x", MARK),
    "iterate": lambda a: check(*a, *reversed(a)),
    "slice": lambda a: check(*a[::-2]),
    "load and store": lambda a: a.store(0, a.load(-1, into=point())),
    "cursor": lambda a: check(a.cursor(3)),
    "copy": lambda a: check(*a.copy(), *Pile[Point](a), *Array[Point](a)),
    "pickle": lambda a: check(*pickle.loads(pickle.dumps(a))),
    "take": lambda a: check(*a.take([0, 5])),
    "filter": lambda a: check(*a.filter(lambda p: p.x)),
    "search": lambda a: (Point(1, 1) in a, a.count(point()), a == a.copy()),
    "column": lambda a: check(*(Point(x, 0) for x in a["x"].tolist())),
    "store column": lambda a: a.__setitem__("y", MARK),
    "sort": lambda a: a.sort(by="x"),
    "shuffle": lambda a: (a.shuffle(1), a.reverse(), a.swap(0, -1)),
    "remove": lambda a: (a.swap_remove(0), check(a.pop()), a.keep(lambda p: p.x)),
    "insert": lambda a: a.insert(1, a[0]),
    "extend": lambda a: a.extend(a[:2]),
    "resize": lambda a: a.resize(100),
    "atomic": lambda a: packed.compare_exchange(a[-1], "x", 0, MARK),
    "bytes": lambda a: check(packed.view(Point, bytes(a[-1]))),
    "repr": repr,
}


@pytest.mark.parametrize("use", USES)
def test_using_a_container_that_another_thread_grows_and_clears(race, kind, use):
    points = kind[Point]()
    race(churn(points, point), lambda: USES[use](points), lambda: USES[use](points))


class Labelled(PackedObject):
    first: str
    second: str


WHOLE_COPIES = {
    "pickle": (None, lambda a, path: pickle.dumps(a)),
    "deepcopy": (None, lambda a, path: copy.deepcopy(a)),
    "pandas": ("pandas", lambda a, path: a.to_pandas()),
    "arrow": ("pyarrow", lambda a, path: a.to_arrow()),
    "save": ("pyarrow", lambda a, path: packed.save(path, a)),
}


@pytest.mark.parametrize("change", ["reverse", "pop"])
@pytest.mark.parametrize(("needs", "use"), WHOLE_COPIES.values(), ids=WHOLE_COPIES)
def test_a_copy_made_column_by_column_notices_moved_records(kind, needs, use, change, tmp_path):
    if needs:
        pytest.importorskip(needs)
    rows = kind[Labelled]([("a", "a"), ("b", "b")])
    changes = [getattr(rows, change)]

    def between_columns(frame, event, function):
        if event == "c_return" and getattr(function, "__self__", None) is rows:
            while changes and function.__name__ == "_values":
                changes.pop()()

    sys.setprofile(between_columns)
    try:
        with pytest.raises(StaleViewError):
            use(rows, tmp_path / "rows")
    finally:
        sys.setprofile(None)
    assert list(tmp_path.iterdir()) == []


def test_references_and_lists_outlive_their_readers(race, kind):
    shapes = kind[Shape]()
    race(
        churn(shapes, shape),
        lambda: check_shape(shapes[-1]),
        lambda: check_shape(copy.copy(shapes[0])),
        lambda: shapes.store(0, shape()),
        lambda: (setattr(shapes[-1], "label", [MARK]), shapes[-1].points.append(point())),
        lambda: (shapes.compact(), gc.collect(0)),
    )


def test_one_free_standing_record(race):
    shared = shape()
    race(
        churn(shared.points, point),
        lambda: setattr(shared, "label", [MARK]),
        lambda: shared.copy_from(shape()),
        lambda: check_shape(shared),
        lambda: check_shape(copy.copy(shared)),
        lambda: shared == shape(),
    )


def test_a_variant_that_changes_member(race, kind):
    choices = kind[Point | Other]([point()])

    def read():
        found = choices[0]
        assert found.x == MARK if isinstance(found, Point) else found.z == 0

    race(lambda: choices.store(0, point()), lambda: choices.store(0, Other()), read)


def test_copying_both_ways_cannot_deadlock(race, kind):
    first, second = kind[Shape]([shape()] * 3), kind[Shape]([shape()] * 3)
    race(
        lambda: first.copy_from(second),
        lambda: second.copy_from(first),
        lambda: first.store(0, second[1]),
        lambda: second[0].copy_from(first[1]),
        lambda: (first == second, second[0] == first[0]),
    )
    assert list(first) == list(second) == [shape()] * 3


def test_one_cursor_and_one_iterator_in_many_threads(race, kind):
    points = kind[Point]([point()] * 1000)
    cursor = points.cursor()
    race(lambda: points.seek(cursor, 0), lambda: points.seek(cursor, 999), lambda: check(cursor))
    iterator = iter(points)
    with ThreadPoolExecutor(4) as pool:
        batches = list(pool.map(list, [iterator] * 4))
    assert sum(map(len, batches)) == 1000


def test_closing_under_a_reader(race, kind):
    current = [kind[Point].shared([point()] * 1000)]

    def replace():
        fresh = kind[Point].shared([point()] * 1000)
        current[0], old = fresh, current[0]
        old.close()

    def read():
        try:
            check(current[0][999], *current[0][::100].copy())
        except ValueError as error:
            assert "closed" in str(error)

    race(replace, read, read)
    current[0].close()


def test_threads_agree_on_generated_classes():
    def first_use(cls):
        start.wait()
        return Array[cls], Pile[cls], type(Pile[cls].zeros(1)[0])

    start = threading.Barrier(4, timeout=60)
    with ThreadPoolExecutor(4) as pool:
        for _ in range(20):

            class Fresh(PackedObject):
                x: i64

            @dataclass
            class Plain:
                x: int

            for cls in (Fresh, Plain):
                assert len(set(pool.map(first_use, [cls] * 4))) == 1
