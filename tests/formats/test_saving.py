"""save and load."""

import contextlib
import errno
import os
import random
import signal
import subprocess
import sys
import tracemalloc
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
import pytest

import packed
from interop_samples import (
    Box,
    Country,
    Point,
    both_containers,
    every_byte_form,
    every_sample,
    everything,
    record_class,
    sample,
)
from packed import Array, AssignmentError, Length, PackedObject, Pile, f64, i32, i64, u8
from platforms import IS_WINDOWS, posix_only

pa = pytest.importorskip("pyarrow")
FIXTURES = Path(__file__).parents[1] / "fixtures"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "données.arrow"


@both_containers
@every_sample
def test_round_trip(kind, name, path):
    rows = sample(kind, name)
    for part in (slice(None), slice(None, None, -2), slice(0)):
        packed.save(path, rows[part])
        assert packed.load(path, type(rows)) == rows[part].copy()
    rows.resize(100)
    assert os.listdir(path.parent) == [path.name]


@both_containers
def test_a_file_from_the_first_release_still_opens(kind):
    expected = everything(kind)
    assert packed.load(FIXTURES / "samples-1.arrow", type(expected)) == expected


def test_other_libraries_read_and_write_the_files(path):
    polars = pytest.importorskip("polars")
    packed.save(path, sample(Pile, "lists"))
    assert pa.ipc.open_file(path.read_bytes()).read_all()["name"].to_pylist() == ["A", "B", "C"]
    polars.read_ipc(path.read_bytes()).write_ipc(path, compression="zstd")
    assert packed.load(path, Pile[Country]) == sample(Pile, "lists")


@pytest.mark.parametrize("mmap", [False, True])
def test_files_outlive_changed_fields(path, mmap):
    old = record_class("Row", {"a": i32, "gone": u8, "b": u8})
    packed.save(path, Array[old]([(1, 2, 3)]))
    new = record_class("Row", {"b": i64, "a": i32, "added": f64}, {"added": 0.5})
    assert list(packed.load(path, Pile[new], mmap=mmap)) == [new(3, 1, 0.5)]


@every_byte_form
def test_mapped_round_trip(name, path):
    for rows in (sample(Pile, name), sample(Pile, name)[:0].copy()):
        packed.save(path, rows)
        with packed.load(path, type(rows), mmap=True) as mapped:
            assert mapped == rows


def test_a_mapped_pile_is_the_file_and_is_read_only(path):
    packed.save(path, Pile[Box]([Box(Point(0x41414141, 0))]))
    boxes = packed.load(path, Pile[Box], mmap=True)
    with path.open("r+b") as file:
        file.seek(path.read_bytes().index(b"AAAA"))
        file.write(b"BBBB")
    assert boxes[0].origin.x == 0x42424242
    with pytest.raises(AssignmentError):
        boxes[0].shade = 1
    with pytest.raises(PermissionError) if IS_WINDOWS else contextlib.nullcontext():
        packed.save(path, boxes[:0])
    assert boxes[0].origin.x == 0x42424242


class Quote(PackedObject):
    price: f64
    symbol: Annotated[str, Length(6)]
    side: Annotated[Literal["bid", "ask", "cross"], u8]
    size: i32 | None
    is_late: bool


def quotes(count):
    rows = np.arange(count)
    return pa.table(
        {
            "price": rows / 4,
            "symbol": pa.array(["A", "BCDEFG", ""]).take(rows % 3),
            "side": pa.array(["ask", "bid"]).take(rows % 2),
            "size": pa.array(rows, pa.int32(), mask=rows % 5 == 0),
            "is_late": rows % 7 == 0,
        }
    )


@pytest.mark.parametrize("batch", [None, 100_000])
def test_what_a_mapped_pile_converts_stays_off_the_heap(path, batch):
    expected = Pile[Quote](quotes(300_001))
    with pa.ipc.new_file(path, expected[:0].to_arrow().schema) as writer:
        writer.write_table(expected.to_arrow(), batch)
    packed.load(path, Pile[Quote], mmap=True).close()  # which imports all that it needs
    tracemalloc.start()
    try:
        mapped = packed.load(path, Pile[Quote], mmap=True)
        kept = tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()
    assert mapped == expected and kept < len(expected) / 4


def test_an_error_in_a_large_mapped_file_names_its_row(path):
    table = quotes(100_000)
    table = table.set_column(1, "symbol", pa.array(["A"] * 99_999 + ["too long"]))
    with pa.ipc.new_file(path, table.schema) as writer:
        writer.write_table(table)
    with pytest.raises(ValueError, match=r"row 99999: Quote\.symbol"):
        packed.load(path, Pile[Quote], mmap=True)


def test_wrong_arguments(path):
    packed.save(path, sample(Pile, "lists"))
    with pytest.raises(TypeError, match="name"):
        packed.load(path, Pile[Country], mmap=True)
    with pytest.raises(TypeError, match=r"Pile\[Point\]"):
        packed.load(path, Array[Point], mmap=True)
    with pytest.raises(TypeError, match="container class"):
        packed.load(path, Point)
    with pytest.raises(TypeError, match="not list"):
        packed.save(path, [Point()])
    with pytest.raises(ValueError, match=r"Point\.x is missing"):
        packed.load(path, Pile[Point])
    with pytest.raises(FileNotFoundError, match=r"absent\W+out"):
        packed.save(path.parent / "absent" / "out", Array[Point]())
    with pytest.raises(IsADirectoryError):
        packed.save(path.parent, Array[Point]())


@pytest.mark.parametrize("mmap", [False, True])
def test_foreign_and_cut_files(path, mmap):
    with pytest.raises(FileNotFoundError):
        packed.load(path, Pile[Box], mmap=mmap)
    packed.save(path, sample(Pile, "nested"))
    whole = path.read_bytes()
    for data, cause in [
        (b"", "empty"),
        (b"x,y\n1,2\n", "not an Arrow IPC file"),
        (whole[:-20], "cut short"),
        (whole[:8] + whole[-10:], "damaged"),
    ]:
        path.write_bytes(data)
        with pytest.raises(ValueError, match=f"{path.name}.*{cause}"):
            packed.load(path, Pile[Box], mmap=mmap)


both_formats = pytest.mark.parametrize("suffix", [".arrow", ".parquet"])


def assert_refused(path, versions):
    with path.open("r+b", buffering=0) as file:
        for data in versions:
            file.seek(0)
            file.write(data)
            with pytest.raises(ValueError, match=path.name):
                packed.load(path, Pile[Point])


@both_formats
def test_any_flipped_bit_is_refused(path, suffix):
    path = path.with_suffix(suffix)
    packed.save(path, Pile[Point]([(1, 2), (3, 4)]))
    whole = path.read_bytes()
    number = int.from_bytes(whole)
    assert_refused(
        path, ((number ^ 1 << bit).to_bytes(len(whole)) for bit in range(8 * len(whole)))
    )


@both_formats
@pytest.mark.parametrize("size", [24, 64, 512])
def test_any_overwritten_stretch_is_refused(path, suffix, size):
    path = path.with_suffix(suffix)
    packed.save(path, Pile[Point]((i, -i) for i in range(40)))
    whole = path.read_bytes()
    starts = range(0, len(whole) - size + 1, 4)
    versions = (whole[:start] + bytes(size) + whole[start + size :] for start in starts)
    assert_refused(path, filter(whole.__ne__, versions))


@both_formats
def test_a_file_with_a_checksum_still_opens_and_is_still_verified(path, suffix):
    whole = (FIXTURES / f"checksum-2{suffix}").read_bytes()
    path.write_bytes(whole)
    assert packed.load(path, Pile[Point]) == [Point(0x41414141, 2), Point(3, 4)]
    path.write_bytes(whole.replace(b"AAAA", b"AAAB", 1))
    with pytest.raises(ValueError, match="checksum"):
        packed.load(path, Pile[Point])


@both_formats
@pytest.mark.parametrize("library", ["pyarrow.dataset", "polars", "pandas", "duckdb"])
def test_other_readers_ignore_the_checksum(tmp_path, suffix, library):
    module, path = pytest.importorskip(library), tmp_path / f"points{suffix}"
    packed.save(path, Pile[Point]([(1, 2), (3, 4)]))
    is_parquet = suffix == ".parquet"
    if library == "pyarrow.dataset":
        table = module.dataset(path, format=suffix[1:]).to_table()
    elif library == "duckdb" and not is_parquet:
        pytest.skip("DuckDB reads IPC files only through an extension")
    elif is_parquet:
        table = module.read_parquet(str(path))
    else:
        table = (module.read_ipc if library == "polars" else module.read_feather)(path)
    assert pa.table(table).to_pydict() == {"x": [1, 3], "y": [2, 4]}


@both_formats
def test_a_file_that_another_program_changed_and_wrote_again_loads(path, suffix):
    from pyarrow import feather, parquet

    path = path.with_suffix(suffix)
    packed.save(path, Pile[Point]([(1, 2), (3, 4)]))
    if suffix == ".parquet":
        parquet.write_table(parquet.read_table(path).take([1, 0]), path)
    else:
        feather.write_feather(feather.read_table(path, memory_map=False).take([1, 0]), path)
    assert packed.load(path, Pile[Point]) == [Point(3, 4), Point(1, 2)]


@pytest.mark.parametrize(
    ("name", "remedy"),
    [
        ("x.csv", "write_csv"),
        ("X.CSV", "write_csv"),
        ("x.jsonl", "lines=True"),
        ("x.npy", "numpy.save"),
        ("x.pkl", "pickle"),
        ("x.arrows", "new_stream"),
        ("x.parquet.gz", "compressor"),
    ],
)
def test_a_name_that_promises_another_format_is_refused(tmp_path, name, remedy):
    with pytest.raises(ValueError, match=remedy):
        packed.save(tmp_path / name, Pile[Point]([(1, 2)]))
    assert os.listdir(tmp_path) == []


@pytest.mark.parametrize(
    ("name", "magic"),
    [("csv", b"ARRO"), ("x.csv.arrow", b"ARRO"), ("x.1", b"ARRO"), ("x.PQ", b"PAR1")],
)
def test_any_other_name_chooses_the_format(tmp_path, name, magic):
    packed.save(tmp_path / name, Pile[Point]([(1, 2)]))
    assert (tmp_path / name).read_bytes().startswith(magic)


@pytest.mark.parametrize("name", ["lists", "variants", "text"])
def test_damage_to_a_file_without_a_checksum_loads_or_raises(name, path):
    rows = sample(Pile, name)
    table = rows.to_arrow()
    with pa.ipc.new_file(path, table.schema) as writer:
        writer.write_table(table)
    whole, chance, refused = path.read_bytes(), random.Random(1), 0
    for _ in range(200):
        data = bytearray(whole)
        data[chance.randrange(len(data))] = chance.choice([0, 1, 0x7F, 0xFF])
        path.write_bytes(data)
        try:
            packed.load(path, type(rows))
        except (ValueError, TypeError, OverflowError):
            refused += 1
    assert refused > 20


@posix_only
def test_permissions_and_links_are_kept(path):
    packed.save(path, Array[Point]())
    plain = path.with_name("plain")
    plain.touch()
    assert path.stat().st_mode == plain.stat().st_mode
    path.chmod(0o640)
    link = path.with_name("link")
    link.symlink_to(path)
    packed.save(link, Array[Point].zeros(2))
    assert link.is_symlink() and path.stat().st_mode & 0o777 == 0o640
    assert len(packed.load(path, Array[Point])) == 2


SAVE_PAST_A_SIZE_LIMIT = """
import resource, signal, sys, packed
numbers = packed.Array[packed.i64].zeros(100_000)
numbers.to_arrow()
signal.signal(signal.SIGXFSZ, getattr(signal, sys.argv[2]))
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))
try:
    packed.save(sys.argv[1], numbers)
except OSError as error:
    sys.exit(error.errno)
"""


def can_hide_files(folder):
    try:
        os.close(os.open(folder, os.O_TMPFILE | os.O_RDWR))
    except (AttributeError, OSError):
        return False
    return True


def test_saving_where_a_file_must_have_a_name(path, monkeypatch):
    monkeypatch.setattr("packed._platform.open_unnamed", lambda folder, mode: None)
    packed.save(path, Array[i64]([1, 2]))
    with pytest.raises(TypeError, match="one type"):
        packed.save(path, [Array[i64]([3]), Array[i32]([4])])
    assert list(packed.load(path, Array[i64])) == [1, 2]
    assert os.listdir(path.parent) == [path.name]


@pytest.mark.parametrize("killed", [False, True], ids=["no room", "killed"])
def test_an_interrupted_save_leaves_the_old_file(path, killed):
    pytest.importorskip("resource")
    packed.save(path, Array[i64]([1, 2]))
    command = [
        sys.executable,
        "-c",
        SAVE_PAST_A_SIZE_LIMIT,
        path,
        "SIG_DFL" if killed else "SIG_IGN",
    ]
    assert subprocess.run(command).returncode == (-signal.SIGXFSZ if killed else errno.EFBIG)
    assert list(packed.load(path, Array[i64])) == [1, 2]
    if not killed or can_hide_files(path.parent):
        assert os.listdir(path.parent) == [path.name]


def test_parquet_is_decoded_from_memory_that_arrow_can_free_without_the_gil(tmp_path, monkeypatch):
    path, points = tmp_path / "points.parquet", Pile[Point]([(1, 2), (3, 4)])
    packed.save(path, points)
    allocate, reader = pa.allocate_buffer, pa.BufferReader
    arrows, decoded = [], []
    monkeypatch.setattr(pa, "allocate_buffer", lambda n: arrows.append(allocate(n)) or arrows[-1])
    monkeypatch.setattr(pa, "BufferReader", lambda data: decoded.append(data) or reader(data))
    assert packed.load(path, Pile[Point]) == points
    assert [data.address for data in decoded] == [arrows[0].address]
