"""scan, load of many files and streams, and save of many containers."""

import datetime as dt
import gc
import io
import mmap
import os
import random
import sys
import threading
import weakref
from decimal import Decimal
from typing import Annotated, Literal

import numpy as np
import pytest

import packed
from interop_samples import Point, both_containers, every_sample, record_class, sample
from packed import Array, HashMap, PackedObject, Pile, Pool, Unit, _progress, f64, i32, i64, u8
from platforms import posix_only

pa = pytest.importorskip("pyarrow")
parquet, feather = pytest.importorskip("pyarrow.parquet"), pytest.importorskip("pyarrow.feather")
both_formats = pytest.mark.parametrize("suffix", [".arrow", ".parquet"])


def points(start, stop):
    return Pile[Point]((i, -i) for i in range(start, stop))


def write(path, table, **options):
    """As another program would."""
    path.parent.mkdir(parents=True, exist_ok=True)
    table = pa.table(table)
    if path.suffix == ".arrows":
        with pa.ipc.new_stream(path, table.schema) as writer:
            writer.write_table(table, 2)
    elif path.suffix == ".arrow":
        feather.write_feather(table, path, **options)
    else:
        parquet.write_table(table, path, **options)
    return path


def xs(source):
    return [part["x"].tolist() for part in packed.scan(source, Pile[Point], rows=4)]


@pytest.mark.parametrize("rows", [1, 3, 10, 10**30])
def test_containers_have_the_rows_asked_for_whatever_the_files_have(tmp_path, rows):
    write(tmp_path / "a.parquet", points(0, 3), row_group_size=2)
    write(tmp_path / "b.parquet", points(0, 0))
    write(tmp_path / "c.arrow", points(3, 5))
    write(tmp_path / "d.arrows", points(5, 10))
    parts = list(packed.scan(tmp_path, Array[Point], rows))
    assert parts == [points(i, min(i + rows, 10)) for i in range(0, 10, rows)]
    assert {type(part) for part in parts} == {Array[Point]}
    parts[0].append((1, 2))
    assert packed.load(tmp_path, Pile[Point]) == points(0, 10)


@both_containers
@every_sample
def test_every_type_is_saved_and_scanned_in_parts(kind, name, tmp_path):
    rows, path = sample(kind, name), tmp_path / "rows.arrow"
    packed.save(path, (rows[i : i + 1] for i in range(len(rows) + 1)))
    assert packed.load(path, type(rows)) == rows
    assert packed.load([path, path], type(rows)) == rows + rows
    assert list(packed.scan(path, type(rows), 2)) == [
        rows[i : i + 2] for i in range(0, len(rows), 2)
    ]


@both_formats
def test_a_file_larger_than_a_batch(tmp_path, suffix):
    class Row(PackedObject):
        number: i64
        name: packed.text | None
        side: Literal["buy", "sell"]

    class Outer(PackedObject):
        row: Row

    numbers, path = np.arange(400_000), tmp_path / f"rows{suffix}"
    names = pa.array(["A", None, "a name that is not inline"]).take(numbers % 3)
    sides = pa.array(["sell", "buy"]).take(numbers % 2)
    rows = Pile[Outer].from_columns({"row.number": numbers, "row.name": names, "row.side": sides})
    packed.save(path, [rows[:300_000], rows[300_000:]])
    assert list(packed.scan(path, Pile[Outer], 250_000)) == [rows[:250_000], rows[250_000:]]


def test_numbers_in_names_sort_as_numbers(tmp_path):
    names = ["9/part-9", "9/part-10", "10/part-2", "10.parquet"]
    for number, name in enumerate(names):
        write(tmp_path / name, points(number, number + 1))
    assert xs(tmp_path) == xs(tmp_path / "**") == xs(tmp_path / "**" / "*") == [[0, 1, 2, 3]]
    assert xs(tmp_path / "*" / "part-?") == [[0, 2]]
    assert xs([tmp_path / "10", str(tmp_path / "9" / "part-9")] * 2) == [[2, 0, 2, 0]]


def test_what_writers_leave_beside_their_data_is_passed_over(tmp_path):
    write(tmp_path / "part-0.parquet", points(0, 1))
    write(tmp_path / "_late.parquet", points(1, 2))
    write(tmp_path / "_kind=a" / "000000_0", points(2, 3))
    (tmp_path / "empty").mkdir()
    for name in (
        "_SUCCESS",
        ".DS_Store",
        "._part-0.parquet",
        "README.md",
        "Thumbs.db",
        "a_$folder$",
    ):
        (tmp_path / name).touch()
    for name in ("_metadata", "_temporary/0/a.parquet", "part-1.parquet.tmp", ".git/a.parquet"):
        write(tmp_path / name, points(7, 8))
    assert xs(tmp_path) == xs(tmp_path / "*") == [[2, 1, 0]]
    assert xs(tmp_path / "*.tmp") == xs(tmp_path / "_temporary") == [[7]]


def test_a_folder_is_not_taken_for_a_note_or_a_temporary_file(tmp_path, monkeypatch):
    for number, name in enumerate(["license", "page=a.md", "page=b.tmp", "unfinished.tmp"]):
        write(tmp_path / name / "a.parquet", points(number, number + 1))
    monkeypatch.chdir(tmp_path)
    assert xs(".") == xs("**") == xs("*/*") == xs("./**/*.parquet") == [[0, 1, 2]]


def test_brackets_in_a_name_that_exists_are_no_pattern(tmp_path):
    write(tmp_path / "run [1]" / "a.parquet", points(0, 1))
    write(tmp_path / "run 1" / "a.parquet", points(1, 2))
    assert xs(tmp_path / "run [1]") == xs(tmp_path / "run [1]" / "*.parquet") == [[0]]


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("b.csv", b"x,y\n1,2\n", "b.csv is not an Arrow .*open_csv"),
        ("b.parquet", b"", "b.parquet .* it is empty"),
        ("b.parquet.crdownload", b"PAR1 and no more", "crdownload is damaged: it is cut short"),
        ("_delta_log", b"", "Delta Lake table"),
    ],
)
def test_a_file_that_may_hold_rows_is_never_passed_over(tmp_path, name, content, cause):
    write(tmp_path / "a.parquet", points(0, 1))
    (tmp_path / name).write_bytes(content)
    with pytest.raises(ValueError, match=cause):
        xs(tmp_path)


def test_a_source_with_no_files_raises_at_once(tmp_path):
    (tmp_path / "_SUCCESS").touch()
    for source in (tmp_path, tmp_path / "*.parquet", tmp_path / "absent", [tmp_path / "absent"]):
        with pytest.raises(FileNotFoundError, match=tmp_path.name):
            packed.scan(source, Pile[Point])
    assert xs([]) == [] and packed.load([], Pile[Point]) == []


@posix_only
def test_links_neither_repeat_rows_nor_lose_them(tmp_path):
    write(tmp_path / "elsewhere" / "a.parquet", points(0, 1))
    (data := tmp_path / "data").mkdir()
    (data / "day").symlink_to(tmp_path / "elsewhere")
    assert xs(data) == xs(data / "**" / "*.parquet") == [[0]]
    for target, error in [("day", ValueError), (".", ValueError), ("gone", FileNotFoundError)]:
        (data / "latest").symlink_to(target)
        for source in (data, data / "**"):
            with pytest.raises(error, match="latest"):
                xs(source)
        (data / "latest").unlink()


def test_a_folder_that_cannot_be_listed_raises(tmp_path, monkeypatch):
    def listdir(folder, listdir=os.listdir):
        if folder.endswith("locked"):
            raise PermissionError(folder)
        return listdir(folder)

    for name in ("open", "locked"):
        write(tmp_path / name / "a.parquet", points(0, 1))
    monkeypatch.setattr(os, "listdir", listdir)
    for source in (tmp_path, tmp_path / "*" / "*.parquet", tmp_path / "**" / "*.parquet"):
        with pytest.raises(PermissionError):
            xs(source)


class Sale(PackedObject):
    units: i32
    month: u8 = 0
    shop: packed.text | None = None
    day: dt.date | None = None


def test_partitions_are_columns_of_their_fields_types(tmp_path):
    write(tmp_path / "Month=02" / "shop=007" / "day=2024-02-03" / "a.parquet", {"units": [1]})
    write(tmp_path / "Month=9" / "shop=a%2Fb" / "units=0" / "a.parquet", {"units": [2]})
    last = write(tmp_path / "Month=10/shop=__HIVE_DEFAULT_PARTITION__/a.arrow", {"units": [3]})
    expected = [Sale(1, 2, "007", dt.date(2024, 2, 3)), Sale(2, 9, "a/b"), Sale(3, 10)]
    assert packed.load(tmp_path, Pile[Sale]) == expected
    assert packed.load(last, Pile[Sale]) == packed.load([last], Pile[Sale]) == expected[2:]
    assert [packed.astuple(row) for row in packed.load(tmp_path)] == [
        (1, "02", "007", "2024-02-03"),
        (2, "9", "a/b", None),
        (3, "10", None, None),
    ]
    assert packed.asdict(packed.load(last)[0]) == {"units": 3}
    write(tmp_path / "Month=May" / "a.parquet", {"units": [4]})
    with pytest.raises(ValueError, match=r"May.a\.parquet: row 0: Sale\.month.*'May'"):
        packed.load(tmp_path, Pile[Sale])


def test_each_file_imports_by_its_own_schema(tmp_path):
    write(tmp_path / "1.parquet", {"units": pa.array([1], "int8"), "other": ["a"]})
    write(tmp_path / "2.parquet", {"SHOP": pa.array(["b"]).dictionary_encode(), "Units": [2.0]})
    write(tmp_path / "3.parquet", {})
    write(tmp_path / "3a.parquet", {"units": [], "shop": pa.array([], "float64"), "day": []})
    assert packed.load(tmp_path, Pile[Sale]) == [Sale(1), Sale(2, 0, "b")]
    write(tmp_path / "4.parquet", {"amount": [1], "month": [2]})
    with pytest.raises(ValueError, match=r"4\.parquet: Sale\.units is missing.*'amount'"):
        packed.load(tmp_path, Pile[Sale])
    renamed = packed.scan(tmp_path / "4.parquet", Pile[Sale], rename={"Amount": "units"})
    assert list(renamed) == [[Sale(1, 2)]]


def test_without_a_class_every_column_of_every_file_is_kept(tmp_path):
    write(
        tmp_path / "1.parquet",
        {"n": pa.array([1], "int8"), "a": pa.array(["x"]).dictionary_encode()},
    )
    write(tmp_path / "2.parquet", {"b": [True], "n": [2.5], "a": ["y"]})
    rows = [packed.asdict(row) for row in packed.load(tmp_path)]
    assert rows == [{"n": 1, "a": "x", "b": None}, {"n": 2.5, "a": "y", "b": True}]
    write(tmp_path / "3.parquet", {})
    assert len(packed.load(tmp_path)) == 2
    write(tmp_path / "3.parquet", {"n": [2**53 + 1]})
    with pytest.raises(ValueError, match=r"3\.parquet.*9007199254740993"):
        packed.load(tmp_path)
    for value in ("text", Decimal("0.1")):
        write(tmp_path / "3.parquet", {"n": [value]})
        with pytest.raises(TypeError, match=r"3\.parquet.*needs a class"):
            packed.load(tmp_path)


@pytest.mark.parametrize("suffix", [".arrow", ".arrows", ".parquet"])
def test_an_error_names_the_file_and_its_row(tmp_path, suffix):
    write(tmp_path / "a.parquet", points(0, 5))
    bad = write(tmp_path / f"b{suffix}", {"x": [5, 6, 7, 8, 9, 2**40], "y": [0] * 6})
    parts, cause = packed.scan(tmp_path, Pile[Point], 4), rf"b\{suffix}: row 5: Point\.x is i32"
    assert [len(next(parts)), len(next(parts))] == [4, 4]
    for fails in (lambda: next(parts), lambda: packed.load(bad, Pile[Point])):
        with pytest.raises(OverflowError, match=cause):
            fails()


@both_formats
def test_no_row_of_a_damaged_file_is_given(tmp_path, suffix):
    path = tmp_path / f"points{suffix}"
    packed.save(path, [points(0, 2), Pile[Point]([(0x41414141, 0)])])
    path.write_bytes(path.read_bytes().replace(b"AAAA", b"AAAB", 1))
    for read in (lambda: next(packed.scan(path, Pile[Point], 1)), lambda: packed.load(tmp_path)):
        with pytest.raises(ValueError, match=f"{path.name} is damaged.*checksum"):
            read()


@posix_only
@both_formats
def test_a_file_that_changes_during_a_scan(tmp_path, suffix):
    path = tmp_path / f"points{suffix}"
    packed.save(path, points(0, 6))
    packed.save(path, (part[:1] for part in packed.scan(tmp_path, Pile[Point], 2)))
    parts = packed.scan(path, Pile[Point], 2)
    assert next(parts)["x"].tolist() == [0, 2]
    path.write_bytes(b"")
    with pytest.raises(ValueError, match="changed while it was being read"):
        next(parts)


@both_formats
def test_damage_without_a_checksum_raises_in_its_turn(tmp_path, suffix):
    names, path = [b"first"] * 2**18 + [b"\xff"], tmp_path / f"names{suffix}"
    write(path, {"value": pa.array(names).view(pa.string())})
    parts = packed.scan(path, Array[packed.text], 2**18)
    assert next(parts)[-1] == "first"
    with pytest.raises(ValueError, match=f"{path.name}.*UTF-?8"):
        next(parts)
    with pytest.raises(ValueError, match=path.name):
        packed.load([path], Array[record_class("Row", {"value": str})])


def test_small_and_large_batches_keep_their_order(tmp_path):
    sizes, start = [3, 0, 5, 40_000, *[30_000] * 6, 40_000, 1], 0
    with pa.ipc.new_file(tmp_path / "a.arrow", pa.schema({"value": pa.int64()})) as writer:
        for size in sizes:
            writer.write(pa.record_batch({"value": np.arange(start, start := start + size)}))
    assert np.array_equal(packed.load(tmp_path, Array[i64])["value"], np.arange(sum(sizes)))


@pytest.fixture
def mappings(monkeypatch):
    """The mappings that are alive, with no help from the collector."""
    alive, make = weakref.WeakSet(), mmap.mmap

    def noted(*arguments, **options):
        alive.add(pages := make(*arguments, **options))
        return pages

    monkeypatch.setattr(mmap, "mmap", noted)
    gc.disable()
    yield alive
    gc.enable()


@pytest.mark.parametrize("name", ["lists", "variants", "text"])
def test_a_damaged_file_without_a_checksum_is_scanned_or_raises(tmp_path, name, mappings):
    rows, chance = sample(Pile, name), random.Random(1)
    path = write(tmp_path / "a.arrow", rows, compression="uncompressed", chunksize=2)
    whole, refused = path.read_bytes(), 0
    for _ in range(200):
        data = bytearray(whole)
        data[chance.randrange(len(data))] = chance.choice([0, 1, 0x7F, 0xFF])
        path.write_bytes(data)
        try:
            list(packed.scan(path, type(rows)))
        except (ValueError, TypeError, OverflowError):
            refused += 1
        assert not mappings  # on Windows, one would stop the file from being written
    assert refused > 20


def test_int96_times_in_any_year(tmp_path):
    times = [dt.datetime(2024, 1, 1), dt.datetime(9999, 12, 31)]
    path = write(tmp_path / "a.parquet", {"value": times}, use_deprecated_int96_timestamps=True)
    assert packed.load([path], Array[Annotated[dt.datetime, Unit("us")]]) == times


def test_a_scan_keeps_no_container_and_reads_no_further_than_asked():
    class Points(Pile[Point]):
        pass

    read = []
    parts = packed.scan((read.append(i) or pa.table(points(i, i + 2)) for i in range(9)), Points, 2)
    first = weakref.ref(next(parts))
    assert type(next(parts)) is Points and first() is None and read == [0, 1]


def test_under_a_profiler_that_keeps_frames():
    table, frames, before = points(0, 6).to_arrow(), [], sys.getprofile()
    reader = pa.RecordBatchReader.from_batches(table.schema, table.to_batches(max_chunksize=1))
    sys.setprofile(lambda frame, event, argument: frames.append(frame))
    try:
        assert xs(reader) == [[0, 1, 2, 3], [4, 5]]
    finally:
        sys.setprofile(before)


@pytest.mark.parametrize("library", ["pyarrow.dataset", "polars", "duckdb", "pandas"])
def test_streams(library):
    module, table = pytest.importorskip(library), points(0, 6).to_arrow()
    make = {
        "pyarrow.dataset": lambda: module.dataset(table),
        "polars": lambda: module.from_arrow(table),
        "duckdb": lambda: module.from_arrow(table),
        "pandas": lambda: table.to_pandas().set_index("x"),
    }[library]
    assert xs(make()) == [[0, 1, 2, 3], [4, 5]]
    assert packed.load(make(), Pile[Point]) == points(0, 6)
    assert packed.load(make())["x"].tolist() == list(range(6))


def test_errors_in_streams():
    def batches():
        yield from points(0, 5).to_arrow().to_batches()
        raise ConnectionError("the source's own")

    with pytest.raises(ConnectionError, match="own"):
        xs(pa.RecordBatchReader.from_batches(points(0, 0).to_arrow().schema, batches()))
    with pytest.raises(ValueError, match=r"^row 6: Point\.y"):
        xs([points(0, 5), pa.table({"x": [1, 2], "y": [1, None]})])
    with pytest.raises(ValueError, match="line end"):
        xs(pa.table({"x": pa.array([], "int8"), "y\r1": pa.array([], "int8")}))


def test_maps_pools_and_mappings_from_folders(tmp_path):
    packed.save(tmp_path / "1.arrow", HashMap[i64, f64]({1: 0.5}))
    assert packed.load(tmp_path, mmap=True)[0].key == 1
    packed.save(tmp_path / "2.arrow", HashMap[i64, f64]({2: 1.5}))
    assert packed.load(tmp_path, HashMap[i64, f64]) == {1: 0.5, 2: 1.5}
    with pytest.raises(ValueError, match="handles are those of one file"):
        packed.load(tmp_path, Pool[Point])
    with pytest.raises(ValueError, match="maps one file"):
        packed.load(tmp_path, Pile[Point], mmap=True)


def test_wrong_arguments(tmp_path):
    for source in (3, [3], io.BytesIO(), {"x": [1]}):
        with pytest.raises(TypeError, match="the source must be"):
            packed.scan(source, Pile[Point])
    for cls in (Point, Pile, Pool[Point], HashMap[i64, i64]):
        with pytest.raises(TypeError, match="container class"):
            packed.scan([], cls)
    with pytest.raises(ValueError, match="at least 1"):
        packed.scan([], Pile[Point], 0)
    for source in ("", {}, pa.table({}), [Pool[Point]()], [points(0, 1), Array[i64]()]):
        with pytest.raises(TypeError, match=r"save takes|one file holds one type"):
            packed.save(tmp_path / "a.arrow", source)
    assert os.listdir(tmp_path) == []


@both_formats
def test_save_is_done_with_each_container_before_it_asks_for_the_next(tmp_path, suffix):
    def refilled(pile):
        for start in range(0, 6, 2):
            pile.clear()
            pile.extend(points(start, start + 2))
            yield pile

    path = tmp_path / f"points{suffix}"
    packed.save(path, refilled(Pile[Point]()))
    assert packed.load(path, Pile[Point]) == points(0, 6)
    packed.save(path, iter(()))
    assert packed.load(path, Pile[Point]) == [] and xs(path) == []


@both_formats
@pytest.mark.parametrize("stop", [KeyboardInterrupt(), FileNotFoundError(2, "absent", "input")])
def test_a_save_that_is_stopped_leaves_the_old_file(tmp_path, suffix, stop):
    def parts():
        yield points(5, 9)
        raise stop

    path = tmp_path / f"points{suffix}"
    packed.save(path, points(0, 2))
    with pytest.raises(type(stop)) as raised:
        packed.save(path, parts())
    assert raised.value is stop
    assert xs(path) == [[0, 1]] and os.listdir(tmp_path) == [path.name]


@both_formats
@pytest.mark.parametrize("is_nested", [False, True])
@pytest.mark.parametrize(
    ("annotation", "values"),
    [
        (Decimal | None, [None, Decimal("1.50"), Decimal("-0.00"), Decimal("2"), Decimal("1E-25")]),
        (object, [None, [], [Decimal("1.0"), Decimal("-0")], [Decimal("12.250")]]),
        (dt.datetime | None, [None, dt.datetime(2024, 1, 1, tzinfo=dt.UTC), None]),
        (object, [None, {"a": None, "b": 1}, {"a": "text", "b": 2}]),
    ],
)
def test_references_come_back_as_they_went_in(tmp_path, suffix, is_nested, annotation, values):
    cls, path = record_class("Row", {"v": annotation}), tmp_path / f"rows{suffix}"
    rows = list(map(cls, values))
    if is_nested:
        cls = record_class("Outer", {"row": cls})
        rows = list(map(cls, rows))
    packed.save(path, (Pile[cls]([row]) for row in rows))
    assert repr(list(packed.load(path, Pile[cls]))) == repr(rows)
    assert repr([row for part in packed.scan(path, Pile[cls], 2) for row in part]) == repr(rows)
    assert os.listdir(tmp_path) == [path.name]


@pytest.mark.parametrize("values", [(1, 1.5), ({"a": 1}, {"b": 1})])
def test_references_that_no_one_type_holds_are_refused(tmp_path, values):
    cls = record_class("Row", {"v": object})
    with pytest.raises(TypeError, match=r"Arrow cannot hold Row\.v"):
        packed.save(tmp_path / "a.arrow", (Pile[cls]([cls(value)]) for value in values))
    assert os.listdir(tmp_path) == []


def test_a_terminal_shows_progress_but_not_while_the_program_runs(tmp_path, monkeypatch):
    class Terminal(io.StringIO):
        def isatty(self):
            return True

        def write(self, text):
            if "2 rows so far" in text:
                drawn.set()
            return super().write(text)

    def tables():
        yield points(0, 2)
        drawn.wait()
        yield points(2, 3)

    def wait_then_sync(descriptor):
        drawn.wait()

    drawn, terminal = threading.Event(), Terminal()
    monkeypatch.setattr(sys, "stderr", terminal)
    monkeypatch.setattr(_progress, "QUIET_SECONDS", 0)
    for _ in packed.scan(tables(), Pile[Point], 3):
        assert terminal.getvalue().endswith(" \r")
    assert "packed: reading 2 rows so far" in terminal.getvalue()
    drawn.clear()
    monkeypatch.setattr("packed._platform.sync_file", wait_then_sync)
    packed.save(tmp_path / "a.arrow", [points(0, 2), points(2, 3)])
    assert "packed: saving, 2 rows so far" in terminal.getvalue()
    assert terminal.getvalue().endswith(" \r")
