"""Typical user code. It passes mypy and pyright in strict mode, and it runs."""

import enum
from collections.abc import MutableMapping
from dataclasses import dataclass
from decimal import Decimal
from typing import Annotated, ClassVar, Final, assert_type

import packed
from packed import (
    Array,
    Bits,
    Handle,
    HashMap,
    HashSet,
    Inline,
    Length,
    PackedObject,
    Pile,
    Pool,
    Ref,
    Scale,
    f32,
    f64,
    i32,
    u8,
    u64,
)


class Side(enum.IntEnum):
    BUY = 0
    SELL = 1


class Point(PackedObject):
    x: i32
    y: i32

    def norm(self) -> int:
        return abs(self.x) + abs(self.y)


class Vec(PackedObject, frozen=True):
    x: f32
    y: f32


class Circle(PackedObject):
    radius: f64


class Order(PackedObject, layout="c"):
    limit: ClassVar[int] = 100

    number: Final[u64]
    side: Annotated[Side, u8]
    stamp: Annotated[u64, Bits(48)] = 0
    symbol: Annotated[str, Length(8)] = ""
    fills: u64 = 0
    price: f64 | None = None
    lock: packed.Lock = packed.ZERO


class Polygon(PackedObject):
    name: str
    corners: Annotated[Array[Point], Inline(4)]
    centre: Point = packed.ZERO
    parent: Ref["Polygon"] | None = None


@dataclass
class Plain:
    weight: float


def total(points: Array[Point] | Pile[Point]) -> int:
    return sum(point.norm() for point in points)


def use_records() -> None:
    polygon = Polygon("square", [Point(0, 0), Point(x=1, y=1)])
    polygon.corners.append(packed.zero(Point))
    polygon.centre.copy_from(polygon.corners[1])
    assert_type(polygon.centre.x, int)
    assert_type(polygon.corners, Array[Point])
    assert_type(polygon.parent, Polygon | None)
    assert_type(packed.replace(polygon.centre, x=2), Point)
    assert_type(packed.sizeof(Point) + packed.offsetof(Polygon, "centre.y"), int)
    assert_type(packed.view(Point, bytes(Point(1, 2))), Point)
    assert_type({Vec(1, 2): "a"}, dict[Vec, str])


def use_containers() -> None:
    points = Pile[Point].zeros(3)
    assert_type(points, Pile[Point])
    assert_type(points[0], Point)
    assert_type(points[1:], Pile[Point])
    assert_type(points.pop(), Point)
    points["x"] = 5
    points.sort(key=lambda point: point.norm())
    assert_type(points.filter(lambda point: point.x > 0), Pile[Point])
    assert total(Array[Point](points)) == points["x"].sum()

    assert_type(Pile[Plain]([Plain(1.5)])[0].weight, float)
    for shape in Array[Circle | Point]([Circle(1.0), Point(1, 2)]):
        if isinstance(shape, Circle):
            assert_type(shape.radius, float)
        else:
            assert_type(shape, Point)


def use_shared_memory() -> None:
    with Array[Order].shared([Order(1, Side.BUY)]) as orders:
        assert_type(Array[Order].attach(orders.name), Array[Order])
        with orders[0].lock:
            orders[0].side = Side.SELL
        assert_type(packed.atomic_add(orders[0], "fills", 1), int)


def use_compiled_code(points: Pile[Point]) -> None:
    @packed.jit
    def count(points: Pile[Point]) -> int:
        return len(points)

    @packed.jit(nogil=True)
    def first(points: Pile[Point]) -> Point:
        return points[0]

    assert_type(count(points), int)
    assert_type(first(points), Point)


def use_maps() -> None:
    points = HashMap[u64, Point]({1: Point(1, 2)})
    points.store(2, Point(3, 4))
    points.setdefault(3).x += points[1].y
    assert_type(points.get(1), Point | None)
    assert_type(points.pop(1, 0), Point | int)
    assert_type(list(points.items()), list[tuple[int, Point]])
    assert_type(points.copy(), HashMap[u64, Point])
    general: MutableMapping[int, Point] = points
    keys = HashSet[u64](general)
    keys |= {7}
    assert_type(keys & {2}, HashSet[u64])
    assert_type(keys.pop(), int)
    levels = HashMap[tuple[u8, Annotated[Decimal, Scale(2)]], i32]({(1, Decimal("1.5")): 3})
    assert_type(levels.popitem(), tuple[tuple[int, Decimal], int])
    heap = Array[f64]([2.0])
    heap.heappush(1.0)
    assert_type(heap.heappop(), float)


class Wolf(PackedObject):
    hp: i32
    prey: Handle["Wolf"] | None = None


def use_pools() -> None:
    pack = Pool[Wolf]([Wolf(1)])
    alpha = pack.add(Wolf(10, pack.handles()[0]))
    assert_type(alpha, Handle[Wolf])
    assert_type(pack.get(pack[alpha].prey), Wolf | None)
    assert_type(dict(pack.items()), dict[Handle[Wolf], Wolf])
    assert_type([wolf.hp for wolf in pack.copy()], list[int])
    assert_type(pack.extend([(2,)]), Array[Handle[Wolf]])
    pack.sort(key=lambda wolf: wolf.hp)
    assert_type(pack.pop(alpha), Wolf)


def use_files(folder: str) -> None:
    parts = packed.scan([folder], Pile[Point], rows=10)
    assert_type(next(parts).head(), Pile[Point])
    packed.save("points.parquet", (part[:1] for part in parts))
    assert_type(packed.load(Pile[Point](), Array[Point]), Array[Point])
    assert_type(Pool[Wolf]().head(2), Pile[Wolf])
    assert_type(HashMap[i32, f64]().head(), HashMap[i32, f64])


if __name__ == "__main__":
    use_records()
    use_containers()
    use_maps()
    use_pools()
    use_shared_memory()
