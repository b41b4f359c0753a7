"""Load shapefiles as countries of rings of points; find their area and the cities inside them."""

import argparse
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import packed
from packed import Array, ByteOrder, Inline, Length, PackedObject, f64, i32, u32

POINT, POLYGON = 1, 5


class Point(PackedObject, frozen=True, byteorder="little"):
    x: f64
    y: f64


class Bounds(PackedObject, frozen=True):
    low: Point
    high: Point

    def contains(self, point: Point) -> bool:
        return self.low.x <= point.x <= self.high.x and self.low.y <= point.y <= self.high.y


class Ring(PackedObject):
    points: Annotated[Array[Point], Inline(8)]

    def area(self) -> float:
        """Positive if the ring runs clockwise; holes run the other way."""
        twice = 0.0
        a = self.points[-1]
        for b in self.points:
            twice += b.x * a.y - a.x * b.y
            a = b
        return twice / 2

    def contains(self, point: Point) -> bool:
        inside = False
        a = self.points[-1]
        for b in self.points:
            if (a.y > point.y) != (b.y > point.y):
                inside ^= point.x < a.x + (b.x - a.x) * (point.y - a.y) / (b.y - a.y)
            a = b
        return inside


class Country(PackedObject):
    bounds: Bounds
    rings: Array[Ring]

    def area(self) -> float:
        total = 0.0
        for ring in self.rings:
            total += ring.area()
        return total

    def contains(self, point: Point) -> bool:
        inside = False
        if self.bounds.contains(point):
            for ring in self.rings:
                inside ^= ring.contains(point)
        return inside


@packed.jit
def total_area(shapes):
    total = 0.0
    for shape in shapes:
        total += shape.area()
    return total


@packed.jit
def count_inside(cities, countries):
    count = 0
    for city in cities:
        for country in countries:
            if country.contains(city):
                count += 1
                break
    return count


class FileHeader(PackedObject, byteorder="big"):
    code: i32
    unused: Annotated[bytes, Length(20)]
    words: u32
    version: Annotated[i32, ByteOrder("little")]
    kind: Annotated[i32, ByteOrder("little")]
    ranges: Annotated[bytes, Length(64)]


class ShapeHeader(PackedObject, byteorder="big"):
    number: i32
    words: u32
    kind: Annotated[i32, ByteOrder("little")]


class PolygonHeader(PackedObject, byteorder="little"):
    bounds: Bounds
    rings: u32
    points: u32


def shapes_in(path: Path, kind: int) -> Iterator[memoryview]:
    """The body of each shape in a .shp file, skipping null shapes."""
    data = memoryview(path.read_bytes())
    at = packed.sizeof(FileHeader)
    if len(data) < at or (header := packed.view(FileHeader, data)).code != 9994:
        raise ValueError("not a shapefile")
    if header.kind != kind:
        raise ValueError(f"holds shapes of type {header.kind}, not {kind}")
    if len(data) < 2 * header.words:
        raise ValueError(f"truncated: {len(data):,} of {2 * header.words:,} bytes")
    while at < 2 * header.words:
        shape = packed.view(ShapeHeader, data, at)
        end = at + 8 + 2 * shape.words
        if shape.kind not in (0, kind) or end > len(data):
            raise ValueError(f"no shape at byte {at}: damaged, or not the .shp file")
        if shape.kind == kind:
            yield data[at + packed.sizeof(ShapeHeader) : end]
        at = end


def read_countries(path: Path) -> Array[Country]:
    countries = Array[Country]()
    for body in shapes_in(path, POLYGON):
        header, at = packed.view(PolygonHeader, body), packed.sizeof(PolygonHeader)
        starts = list(
            Array[Annotated[u32, ByteOrder("little")]].from_buffer(body, at, header.rings)
        )
        points = Array[Point].from_buffer(body, at + 4 * header.rings, header.points)
        country = countries.emplace(header.bounds)
        for start, end in zip(starts, [*starts[1:], len(points)], strict=True):
            if not start < end <= len(points):
                raise ValueError(f"polygon {len(countries)} has a ring from {start} to {end}")
            country.rings.emplace(points[start:end])
    countries.compact()
    return countries


def read_cities(path: Path) -> Array[Point]:
    return Array[Point](packed.view(Point, body) for body in shapes_in(path, POINT))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("countries", type=Path, help="polygons, such as naturalearth_lowres.shp")
    parser.add_argument(
        "cities", type=Path, nargs="?", help="points (default: naturalearth_cities.shp beside it)"
    )
    arguments = parser.parse_args()
    try:
        path = arguments.countries
        countries = read_countries(path)
        path = arguments.cities or path.with_name("naturalearth_cities.shp")
        cities = read_cities(path)
    except (OSError, ValueError) as error:
        sys.exit(f"{path}: {getattr(error, 'strerror', error)}")
    sizes = [len(ring.points) for country in countries for ring in country.rings]
    print(f"{len(countries):,} countries, {len(sizes):,} rings, {sum(sizes):,} points")
    print(f"planar area {total_area(countries):.9f}")
    print(f"{count_inside(cities, countries):,} of {len(cities):,} cities lie inside a country")


if __name__ == "__main__":
    main()
