"""Records with every kind of part. fixtures/links-2.pickle is `linked_sample()`."""

from dataclasses import field
from typing import Annotated, Any

import packed
from packed import Array, HashMap, Length, PackedObject, Pile, Ref, i32, u8


class Point(PackedObject):
    x: i32


class Wolf(PackedObject):
    hp: u8
    home: Point = Point(0)
    corners: Annotated[Array[Point], Length(2)] = packed.ZERO
    trail: Array[Point] = packed.ZERO
    maybe: Point | None = None
    finds: HashMap[packed.text, Point] = packed.ZERO
    target: Ref["Wolf"] | None = None
    friends: list["Wolf"] = field(default_factory=list)
    note: Any = None


def linked_sample():
    wolves = Pile[Wolf]([Wolf(1), Wolf(2, trail=[(3,), (4,)], finds={"a": (5,)})])
    player = wolves[0].target = wolves[1]
    wolves[0].note = [player.trail[1], player.trail[::-1], player.finds["a"]]
    return player, wolves
