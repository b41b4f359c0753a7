import ctypes
import struct

import pytest

from platforms import IS_WINDOWS
from tests.examples.example_programs import load_example, output_of, refusal_of

mesh = load_example("mesh")

A, B, C, D = (1, 1, 1), (3, 1, 1), (1, 4, 1), (1, 1, 7)
FACES = [(A, C, B), (A, B, D), (A, D, C), (B, C, D)]
AREA, VOLUME = 3 + 6 + 9 + 126**0.5, 6


def tetrahedron(comment=b""):
    faces = [struct.pack("<12x9fH", *a, *b, *c, 0) for a, b, c in FACES]
    return struct.pack("<80sI", comment, len(faces)) + b"".join(faces)


@pytest.mark.parametrize(
    "data",
    [tetrahedron(), tetrahedron(b"solid yet binary".ljust(80)) + b"\n"],
    ids=["plain", "odd"],
)
def test_all_three_ways_give_the_area_and_volume(tmp_path, data):
    (tmp_path / "a.stl").write_bytes(data)
    title, _, *rows = output_of(mesh, tmp_path / "a.stl")
    assert title.endswith(": 4 triangles")
    assert [row[20:].split()[:2] for row in rows] == 3 * [[f"{AREA:.6f}", f"{VOLUME:.6f}"]]
    assert [row[20:].split()[2] for row in rows[1:]] == ["50", "50"]


def test_the_torus_has_its_stated_volume_for_another_reader_too(tmp_path):
    stl = pytest.importorskip("stl")
    volume = mesh.write_torus(tmp_path / "a.stl", 12, 7)
    other = stl.Mesh.from_file(tmp_path / "a.stl")
    assert other.get_mass_properties()[0] == pytest.approx(volume, rel=1e-5)
    measured = mesh.measure(mesh.read_stl(tmp_path / "a.stl"))
    assert measured == pytest.approx((other.areas.sum(), volume), rel=1e-5)


ASCII = "solid a\n" + "facet normal 0 0 0\nouter loop\nvertex 0 0 0\nendloop\nendfacet\n" * 3


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (None, ctypes.FormatError(2).rstrip(".") if IS_WINDOWS else "No such file"),
        (b"", "truncated"),
        (tetrahedron()[:-1], "truncated, or not binary STL: 4 triangles take 284 bytes, not 283"),
        (tetrahedron(b"solid".ljust(80))[:-1], "truncated"),
        (ASCII.encode(), "ASCII STL"),
        (ASCII.upper().encode("utf-8-sig"), "ASCII STL"),
        (b"solid a\nendsolid a\n", "ASCII STL"),
        (bytes(1000), "not binary STL"),
        (bytes(84), "no triangles"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_is_refused_in_one_line(tmp_path, data, cause):
    if data is not None:
        (tmp_path / "a.stl").write_bytes(data)
    assert cause in refusal_of(mesh, tmp_path / "a.stl")
