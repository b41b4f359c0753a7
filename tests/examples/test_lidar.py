import struct
from pathlib import Path

import pytest

from platforms import posix_only
from tests.fork_server import run_python

EXAMPLES = Path(__file__).parents[2] / "examples"
# x, z, return number, number of returns, class
POINTS = [(2**31 - 1, 100, 1, 2, 2), (2**31 - 1, 301, 2, 2, 2), (-5, 900, 1, 1, 5), (7, 0, 1, 3, 1)]


def las_file(point_size=34, point_format=3, points=POINTS):
    header = bytearray(b"LASF".ljust(240, b"\0"))
    struct.pack_into("<IIBHI", header, 96, len(header), 0, point_format, point_size, len(points))
    struct.pack_into("<6d", header, 131, 1, 1, 0.01, 0, 0, 10)
    rows = (
        struct.pack("<3iH2B", x, 0, z, 9, number | of << 3 | 0xC0, kind | 0xE0)
        for x, z, number, of, kind in points
    )
    return bytes(header) + b"".join(row.ljust(point_size, b"\xff") for row in rows)


def run(script, *arguments):
    return run_python(EXAMPLES / script, *arguments)


@pytest.mark.parametrize(("point_size", "point_format"), [(20, 0), (34, 3)])
def test_statistics(tmp_path, point_size, point_format):
    (tmp_path / "cloud.las").write_bytes(las_file(point_size, point_format))
    result = run("lidar.py", tmp_path / "cloud.las")
    assert result.stdout.splitlines() == [
        "points: 4",
        "sum of X: 4294967296",
        "return numbers: {1: 3, 2: 1}",
        "last returns: 2",
        "mean height of the ground: 12.005000",
    ], result.stderr


@pytest.mark.parametrize("point_format", [1, 6, 7, 8, 9, 10])
def test_las_1_4(tmp_path, point_format):
    laspy = pytest.importorskip("laspy")
    cloud = laspy.create(point_format=point_format, file_version="1.4")
    most = 7 if point_format < 6 else 15
    cloud.X, cloud.Z, cloud.classification = [5, -7, 9], [100, 300, 900], [2, 2, 18]
    cloud.return_number, cloud.number_of_returns = [1, most, 2], [most, most, 2]
    cloud.withheld = [1, 0, 1]
    cloud.write(tmp_path / "cloud.las")
    result = run("lidar.py", tmp_path / "cloud.las")
    assert result.stdout.splitlines() == [
        "points: 3",
        "sum of X: 7",
        f"return numbers: {{1: 1, 2: 1, {most}: 1}}",
        "last returns: 2",
        "mean height of the ground: 2.000000",
    ], result.stderr


def test_a_cloud_without_points(tmp_path):
    (tmp_path / "cloud.las").write_bytes(las_file(points=[]))
    result = run("lidar.py", tmp_path / "cloud.las")
    assert (result.returncode, result.stdout.splitlines()[0]) == (0, "points: 0"), result.stderr


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (None, "No such file"),
        (b"", "not a LAS file"),
        (b"solid cube\n", "not a LAS file"),
        (las_file()[:100], "has 100"),
        (las_file()[:-1], "has 375"),
        (las_file(point_format=0x83), "uncompressed"),
        (las_file(point_format=11), "formats 0 to 10"),
    ],
    ids=["missing", "empty", "foreign", "cut header", "cut points", "compressed", "newer"],
)
def test_a_bad_file_gets_one_line(tmp_path, content, cause):
    if content is not None:
        (tmp_path / "cloud.las").write_bytes(content)
    result = run("lidar.py", tmp_path / "cloud.las")
    assert (result.returncode, result.stdout) == (1, "")
    [line] = result.stderr.splitlines()
    assert cause in line
    assert "cloud.las" in line


@posix_only
def test_the_c_round_trip():
    pytest.importorskip("cffi")
    result = run("c_round_trip.py")
    assert result.stdout.splitlines() == [
        "a billion seconds after 1970: 2001-09-09",
        "finishing order: [3, 5, 7]",
        "C reads the winner: number 3 in 9.8 s",
    ], result.stderr
