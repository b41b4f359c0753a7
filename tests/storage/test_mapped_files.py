import errno
import gc
import mmap
import os
import struct
from types import SimpleNamespace

import pytest

from packed import Array, AssignmentError, PackedObject, i32
from platforms import linux_only, posix_only


class Point(PackedObject, byteorder="little"):
    x: i32
    y: i32


Points = Array[Point]


@pytest.fixture
def path(tmp_path):
    path = tmp_path / "points.bin"
    path.write_bytes(struct.pack("<6i", *range(6)))
    return path


def test_reading_is_the_default_and_refuses_writes(path):
    with Points.map_file(path) as points:
        assert list(points) == [Point(0, 1), Point(2, 3), Point(4, 5)]
        with pytest.raises(AssignmentError, match="read-only"):
            points[0].x = 9
        points.flush()


def test_writes_reach_the_file(path):
    with Points.map_file(str(path), "r+", offset=4, count=2) as points:
        points[1].y = -1
        points[1:].flush()
        assert struct.unpack("<6i", path.read_bytes()) == (0, 1, 2, 3, -1, 5)
        points.swap(0, 1)
    assert struct.unpack("<6i", path.read_bytes()) == (0, 3, -1, 1, 2, 5)


@pytest.mark.parametrize("shift", [-5, 0, 3])
def test_offsets_around_a_page_boundary(path, shift):
    offset = mmap.ALLOCATIONGRANULARITY + shift
    path.write_bytes(bytes(offset) + struct.pack("<2i", 7, 8))
    with Points.map_file(path, offset=offset) as points:
        assert list(points) == [Point(7, 8)]


@posix_only
def test_a_sparse_file_of_ten_gigabytes(path):
    size, far = 10 * 2**30, 2**32 + 2**31 + 8
    try:
        os.truncate(path, size)
        with Points.map_file(path, "r+", sparse=True) as points:
            assert (len(points), points.nbytes) == (size // 8, size)
            points[far // 8].y = 11
            points[-1].x = 12
        with open(path, "rb") as file:
            file.seek(far)
            assert struct.unpack("<2i", file.read(8)) == (0, 11)
        with Points.map_file(path, offset=far) as points:
            assert (points[0].y, points[-1].x) == (11, 12)
        with Array[Point | None].map_file(path, count=2**30) as wide:
            assert wide[-1] is None
        assert path.stat().st_blocks * 512 < 2**26
    finally:
        path.unlink()


@linux_only
@pytest.mark.parametrize("mode", ["r+", "a"])
def test_a_writable_mapping_has_disk_for_every_page(path, mode):
    os.truncate(path, 2**22)
    Points.map_file(path).close()
    assert path.stat().st_blocks * 512 < 2**20
    with Points.map_file(path, mode) as points:
        assert path.stat().st_blocks * 512 >= 2**22
        assert (len(points), points[2], points[-1]) == (2**19, Point(4, 5), Point(0, 0))


@posix_only
def test_holes_that_the_disk_cannot_fill_are_refused(path, monkeypatch):
    os.truncate(path, 2**22)
    nearly_full = SimpleNamespace(f_blocks=1000, f_bavail=10, f_frsize=4096)
    monkeypatch.setattr(os, "fstatvfs", lambda descriptor: nearly_full)
    with pytest.raises(OSError, match=r"40960 are free.*sparse=True.*points\.bin") as caught:
        Points.map_file(path, "r+")
    assert caught.value.errno == errno.ENOSPC
    assert path.stat().st_blocks * 512 < 2**20


@pytest.mark.parametrize("mode", ["r", "r+"])
def test_an_empty_file_is_an_empty_array(path, mode):
    path.write_bytes(b"")
    with Points.map_file(path, mode) as points:
        assert list(points) == []
        points.flush()


def test_a_file_cut_inside_a_record_needs_a_count(path):
    os.truncate(path, 21)
    with pytest.raises(ValueError, match=r"points\.bin has 21 bytes.*8-byte Point"):
        Points.map_file(path)
    with pytest.raises(ValueError, match=r"needs 24 bytes, but .*points\.bin has 21"):
        Points.map_file(path, count=3)
    with Points.map_file(path, count=2) as points:
        assert points[1] == Point(2, 3)


def test_what_cannot_be_mapped(path):
    with pytest.raises(FileNotFoundError):
        Points.map_file(path.with_name("missing"), "r+")
    with pytest.raises(IsADirectoryError):
        Points.map_file(path.parent)
    if hasattr(os, "mkfifo"):
        os.mkfifo(path.with_name("pipe"))
        with pytest.raises(ValueError, match="not a regular file"):
            Points.map_file(path.with_name("pipe"))
    with pytest.raises(ValueError, match="mode"):
        Points.map_file(path, "w")
    assert path.stat().st_size == 24


def test_a_file_without_write_permission(path):
    path.chmod(0o444)
    with Points.map_file(path) as points:
        assert points[2].y == 5
    if os.name == "posix" and not os.access(path, os.W_OK):  # root may write anything
        with pytest.raises(PermissionError):
            Points.map_file(path, "r+")


def test_closing_succeeds_while_views_remain_and_then_they_raise(path):
    with Points.map_file(path) as points:
        tail, rows = points[1:], iter(points)
        for point in points:
            assert point.y == point.x + 1
    uses = [lambda: point.x, lambda: tail[0], lambda: next(rows), lambda: memoryview(points)]
    for use in [*uses, points.flush, points.__enter__]:
        with pytest.raises(ValueError, match="closed"):
            use()
    points.close()


def test_an_export_keeps_the_file_open(path):
    points = Points.map_file(path)
    with memoryview(points[1]) as exported:
        with pytest.raises(BufferError):
            points.close()
        assert bytes(exported) == bytes(points[1]) == struct.pack("<2i", 2, 3)
    points.close()


def test_a_slice_cannot_close_the_whole(path):
    with Points.map_file(path) as points:
        with pytest.raises(TypeError, match="whole"):
            points[1:].close()
        assert points[0].y == 1


@posix_only
def test_a_view_outlives_the_array_and_the_name_of_the_file(path):
    point = Points.map_file(path)[2]
    path.unlink()
    gc.collect()
    assert point == Point(4, 5)


@posix_only
def test_no_descriptor_is_left_open(path):
    gc.collect()
    before = len(os.listdir("/dev/fd"))
    closed = Points.map_file(path)
    closed.close()
    Points.map_file(path, "r+")
    with pytest.raises(ValueError, match="needs"):
        Points.map_file(path, count=9)
    assert len(os.listdir("/dev/fd")) == before
