"""The record of its layout that a log keeps beside it."""

import shutil
from datetime import datetime
from pathlib import Path
from typing import Annotated, Literal

import pytest

import packed
from packed import Array, Bits, LayoutError, Length, PackedObject, f64, i32, i64, u8
from platforms import posix_only

FIXTURES = Path(__file__).parents[1] / "fixtures"


class Tick(PackedObject):
    at: i64
    price: f64


Ticks = Array[Tick]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "ticks.bin"


def write(path, **options):
    with Ticks.map_file(path, "a", **options) as log:
        log.extend([(1, 1.5), (2, 2.5), (3, 3.5)])
    return path.read_bytes()


def array_of(**fields):
    return Array[packed.record_class("Other", fields)]


@pytest.mark.parametrize(
    "options", [{}, {"mode": "r+"}, {"count": 1}, {"mode": "a"}, {"mode": "a", "partial": "cut"}]
)
@pytest.mark.parametrize(
    ("other", "words"),
    [
        (array_of(at=i32, price=f64), r"record\.at: 8-byte int.*Other has.*4-byte"),
        (array_of(at=i64, price=i64), "8-byte float.*8-byte int"),
        (array_of(price=f64, at=i64), r"record\.at.*record\.price"),
        (array_of(at=i64, price=f64, size=i32), r"record\.size"),
        (Array[packed.with_byteorder(Tick, "big")], "big-endian"),
    ],
)
def test_another_layout_is_refused_and_changes_nothing(path, other, words, options):
    written = write(path)
    with pytest.raises(LayoutError, match=words):
        other.map_file(path, **options)
    with Ticks.map_file(path, "a") as log:
        assert bytes(log) == written == path.read_bytes() == bytes(Ticks(log))


def test_the_name_of_the_class_does_not_matter(path):
    write(path)
    with array_of(at=i64, price=f64).map_file(path, "a") as log:
        assert log[2].price == 3.5


def test_a_file_with_rows_and_no_record_opens_unchecked_and_gets_none(path):
    path.write_bytes(bytes(Tick(1, 1.5)))
    with pytest.raises(ValueError, match=r"16 bytes.*12-byte Other"):
        array_of(at=i32, price=f64).map_file(path, "a")
    with array_of(low=i32, high=i32).map_file(path, "a") as log:
        assert len(log) == 2
    assert [each.name for each in path.parent.iterdir()] == [path.name]
    assert path.read_bytes() == bytes(Tick(1, 1.5))


def test_a_header_is_free_but_rows_are_read_in_step(path):
    path.write_bytes(b"HDR")
    write(path, offset=3)
    with Array[u8].map_file(path, count=3) as header, Ticks.map_file(path, offset=19) as tail:
        assert (bytes(header), tail[0].at) == (b"HDR", 2)
    for offset in (0, 4, 11):
        with pytest.raises(LayoutError, match="give offset=3"):
            Ticks.map_file(path, offset=offset, partial="ignore")
    with pytest.raises(LayoutError):
        Array[u8].map_file(path, "a", offset=path.stat().st_size)
    assert len(Ticks.map_file(path, offset=3)) == 3


def test_a_new_log_replaces_the_record_of_one_that_is_gone(path):
    write(path)
    path.unlink()
    Array[i32].map_file(path, "a").close()
    with pytest.raises(LayoutError):
        Ticks.map_file(path)


def test_a_reader_that_came_before_the_writer_checks_at_the_first_rows(path):
    path.touch()
    with Array[i64].map_file(path) as reader:
        write(path)
        with pytest.raises(LayoutError):
            reader.refresh()
        assert len(reader) == 0


@posix_only
def test_a_link_leads_to_the_record(path):
    write(path)
    path.with_name("latest").symlink_to(path)
    with pytest.raises(LayoutError):
        Array[i64].map_file(path.with_name("latest"))


@pytest.mark.parametrize("text", [b"", b"my notes\n", b"packed log layout 2\n", b"\xff\xfe"])
def test_a_record_that_cannot_be_read_is_reported_and_kept(path, text):
    record = path.with_name("ticks.bin.layout")
    record.write_bytes(text)
    with pytest.raises(ValueError, match=r"ticks\.bin\.layout"):
        Ticks.map_file(path, "a")
    assert (path.exists(), record.read_bytes()) == (False, text)


def test_a_record_that_an_editor_saved_still_counts(path):
    write(path)
    record = path.with_name("ticks.bin.layout")
    record.write_bytes(b"\xef\xbb\xbf" + record.read_bytes().replace(b"\n", b"\r\n").rstrip())
    assert len(Ticks.map_file(path)) == 3


class Event(PackedObject, byteorder="little"):
    at: Annotated[datetime, packed.Unit("us")]
    side: Annotated[Literal["in", "out"], u8]
    level: Annotated[u8, Bits(3)]
    name: Annotated[str, Length(4)]
    pair: Annotated[Array[i32], Length(2)]
    weight: f64 | None


def test_the_first_format_still_opens(tmp_path):
    for name in ("events-1.log", "events-1.log.layout"):
        shutil.copy(FIXTURES / name, tmp_path)
    with Array[Event].map_file(tmp_path / "events-1.log", "a") as log:
        assert log == [Event(datetime(2024, 3, 8), "out", 5, "abc", [1, 2], 0.5)]
    with pytest.raises(LayoutError):
        Array[u8].map_file(tmp_path / "events-1.log")
