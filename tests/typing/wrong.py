"""Both checkers reject exactly the lines that are marked."""

from typing import Final

import packed
from packed import Array, PackedObject, Pile, Pool, f32, i32


class Point(PackedObject):
    x: i32
    y: i32


class Vec(PackedObject, frozen=True):
    x: f32


class Tagged(PackedObject):
    key: Final[i32]
    points: Array[Point]


@packed.jit
def count(points: Pile[Point]) -> int:
    return len(points)


point, points = Point(1, 2), Pile[Point]()
Point("1", 2)  # rejected
Point(1, 2, 3)  # rejected
Point(x=1, y=2, z=3)  # rejected
Tagged(1, [Vec(1)])  # rejected
point.x = 1.5  # rejected
point.z = 1  # rejected
point.copy_from(Vec(1))  # rejected
Vec(1).x = 2  # rejected
Tagged(1, []).key = 2  # rejected
points.append(Vec(1))  # rejected
points.store(0, Vec(1))  # rejected
print(points[0].z)  # rejected
text: str = points.pop().x  # rejected
Pile[Point].attach(3)  # rejected
Pile[Point].map_file("points.bin")  # rejected
packed.atomic_add(point, "x", "1")  # rejected
count(point)  # rejected
packed.HashMap[int, Point]().store(1, Vec(1))  # rejected
print(packed.HashMap[int, Point]()["1"])  # rejected
packed.HashSet[int]().add("1")  # rejected
Pool[Point]()[0]  # rejected
Pool[Point]().get(Pool[Vec]().add(Vec(1)))  # rejected
