"""Measure a binary STL mesh with one function, run three ways."""

import argparse
import math
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import numpy as np

import packed
from packed import Array, Length, PackedObject, Pile, f32, u16, u32


class Header(PackedObject, byteorder="little"):
    comment: Annotated[bytes, Length(80)]
    count: u32


class Vertex(PackedObject, byteorder="little"):
    x: f32
    y: f32
    z: f32


class Triangle(PackedObject, byteorder="little"):
    normal: Vertex
    a: Vertex
    b: Vertex
    c: Vertex
    attribute: u16


@dataclass(slots=True)
class PlainVertex:
    x: float
    y: float
    z: float


@dataclass(slots=True)
class PlainTriangle:
    normal: PlainVertex
    a: PlainVertex
    b: PlainVertex
    c: PlainVertex
    attribute: int


def measure(triangles):
    """The area of a closed surface, and the volume inside it."""
    area = volume = 0.0
    for triangle in triangles:
        a, b, c = triangle.a, triangle.b, triangle.c
        ux, uy, uz = b.x - a.x, b.y - a.y, b.z - a.z
        vx, vy, vz = c.x - a.x, c.y - a.y, c.z - a.z
        nx, ny, nz = uy * vz - uz * vy, uz * vx - ux * vz, ux * vy - uy * vx
        area += math.sqrt(nx * nx + ny * ny + nz * nz)
        volume += a.x * nx + a.y * ny + a.z * nz
    return area / 2, volume / 6


def read_stl(path: Path) -> Pile[Triangle]:
    start, size = packed.sizeof(Header), path.stat().st_size
    with path.open("rb") as file:
        head = file.read(start)
    # Binary files may say "solid" too, but their triangle count has a zero byte.
    if b"solid" in head.lower() and b"\0" not in head:
        raise ValueError("this is ASCII STL; export the mesh as binary STL")
    if size < start:
        raise ValueError(f"truncated: an STL header takes {start} bytes and the file has {size}")
    count = packed.view(Header, head).count
    needed = start + count * packed.sizeof(Triangle)
    if not needed <= size < needed + packed.sizeof(Triangle):
        cause = "truncated, or not binary STL" if size < needed else "not binary STL"
        raise ValueError(f"{cause}: {count:,} triangles take {needed:,} bytes, not {size:,}")
    if count == 0:
        raise ValueError("the mesh has no triangles")
    with Array[Triangle].map_file(path, offset=start, count=count) as rows:
        return Pile[Triangle](rows)


def write_torus(path: Path, around: int = 1000, across: int = 500) -> float:
    """Writes a faceted torus with radii 3 and 1, and returns its exact volume."""
    i, j = np.divmod(np.arange(around * across), across)
    triangles = Array[Triangle].zeros(2 * around * across)
    for corner, steps in {"a": (0, 0, 0, 0), "b": (1, 0, 1, 1), "c": (1, 1, 0, 1)}.items():
        turn = np.concatenate([i + steps[0], i + steps[2]]) * math.tau / around
        tube = np.concatenate([j + steps[1], j + steps[3]]) * math.tau / across
        triangles[f"{corner}.x"] = (3 + np.cos(tube)) * np.cos(turn)
        triangles[f"{corner}.y"] = (3 + np.cos(tube)) * np.sin(turn)
        triangles[f"{corner}.z"] = np.sin(tube)
    with path.open("wb") as file:
        file.write(Header(b"torus".ljust(80), len(triangles)))
        file.write(triangles)
    return 3 * around * math.sin(math.tau / around) * across / 2 * math.sin(math.tau / across)


def progress(text: str = "") -> None:
    if sys.stderr.isatty():
        print(f"\r{text:50}\r", end="", file=sys.stderr, flush=True)
    elif text:
        print(text, file=sys.stderr, flush=True)


def as_objects(pile: Pile[Triangle]) -> list[PlainTriangle]:
    objects = []
    for t in pile:
        if len(objects) % 200_000 == 0:
            progress(f"making __slots__ objects: {len(objects) / len(pile):.0%}")
        vertices = [PlainVertex(v.x, v.y, v.z) for v in (t.normal, t.a, t.b, t.c)]
        objects.append(PlainTriangle(*vertices, t.attribute))
    return objects


def compare(pile: Pile[Triangle]) -> None:
    objects = as_objects(pile)
    first, size = objects[0], sys.getsizeof
    object_bytes = size([first]) - size([]) + size(first) + 4 * (size(first.a) + 3 * size(0.0))
    progress("compiling")
    compiled = packed.jit(measure)
    compiled(pile)
    print(f"{'':20}{'area':>14}{'volume':>14}{'bytes/triangle':>16}{'time':>13}")
    for name, function, triangles, each in [
        ("__slots__ objects", measure, objects, object_bytes),
        ("pile, interpreted", measure, pile, pile.nbytes // len(pile)),
        ("pile, compiled", compiled, pile, pile.nbytes // len(pile)),
    ]:
        progress(f"measuring: {name}")
        start = time.perf_counter()
        area, volume = function(triangles)
        elapsed = time.perf_counter() - start
        progress()
        print(f"{name:20}{area:14.6f}{volume:14.6f}{each:16}{elapsed * 1000:10.3f} ms", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", nargs="?", type=Path, help="default: a million-triangle torus")
    path = parser.parse_args().file
    if path is None:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "torus.stl")
            volume = write_torus(path)
            pile = read_stl(path)
        print(f"A torus of {len(pile):,} triangles, whose volume is {volume:.6f}", flush=True)
    else:
        try:
            pile = read_stl(path)
        except (OSError, ValueError) as error:
            sys.exit(f"{path}: {getattr(error, 'strerror', error)}")
        print(f"{path}: {len(pile):,} triangles", flush=True)
    compare(pile)


if __name__ == "__main__":
    main()
