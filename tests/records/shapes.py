"""Record classes that several test files use."""

from typing import Annotated

from packed import Array, Inline, PackedObject, f64, i32, u8


class Point(PackedObject):
    x: i32
    y: i32


class Colour(PackedObject):
    red: u8
    green: u8
    blue: u8


class Box(PackedObject):
    origin: Point
    extent: Point
    frame: Colour
    fill: Colour

    def area(self):
        return self.extent.x * self.extent.y


class Vec(PackedObject, frozen=True):
    x: f64
    y: f64

    def __add__(self, other):
        return Vec(self.x + other.x, self.y + other.y)


class Named(PackedObject):
    key: i32
    item: object


class Ring(PackedObject):
    points: Annotated[Array[Point], Inline(2)]


class Country(PackedObject):
    name: str
    rings: Array[Ring]


class Token:
    """Something to watch with a weak reference."""


def points(family, count):
    return family[Point]((i, -i) for i in range(count))


def xs(container):
    return [point.x for point in container]
