"""Variants, optional fields, text and enums in compiled code."""

import enum
import math
from typing import Annotated

import pytest

import packed
from compiling import agree, both_families
from packed import Array, AssignmentError, Encoding, Length, PackedObject, f64, i32, u8, u16

pytestmark = pytest.mark.compiled


class Circle(PackedObject):
    radius: f64

    def area(self):
        return 3 * self.radius**2


class Rect(PackedObject):
    width: i32
    height: i32

    def area(self):
        return self.width * self.height


class Dot(PackedObject, frozen=True):
    weight: u8

    def area(self):
        return 0


Shape = Circle | Rect | Dot


def shapes_in(family):
    return family[Shape]([Circle(2), Rect(2, 3), Dot(1)])


@both_families
def test_methods_and_isinstance_dispatch_on_the_tag(family):
    def measure(shapes):
        total, largest = 0.0, shapes[-1]
        for shape in shapes:
            if isinstance(shape, Circle):
                shape.radius += 1
            elif isinstance(shape, Rect | Circle):
                shape.width += 1
            if shape.area() > largest.area():
                largest = shape
            total += shape.area()
        return total, largest, isinstance(largest, (Rect, Dot))

    assert agree(measure, shapes_in(family)) == (36, Circle(3), False)


def test_a_missing_attribute_raises_when_it_is_reached():
    radius = packed.jit(lambda shapes, i: shapes[i].radius)
    assert [agree(radius, shapes_in(Array), i) for i in range(3)] == [2] + [AttributeError] * 2


def test_a_view_is_stale_while_the_tag_is_not_its_own():
    @packed.jit
    def replace(shapes, shape, restore):
        shapes.store(0, Rect(1, 1))
        if restore:
            shapes.store(0, Circle(5.0))
        return shape.area()

    inner = packed.jit(lambda shapes, restore: replace(shapes, shapes[0], restore))
    for function in (inner, lambda shapes, restore: replace(shapes, shapes[0], restore)):
        assert function(shapes_in(Array), True) == 75
        with pytest.raises(packed.StaleViewError):
            function(shapes_in(Array), False)


def test_variants_are_built_copied_and_assigned():
    @packed.jit
    def build(shapes, plainly):
        made = Array[Circle | Rect | Dot]()
        for i in range(4):
            made.append(Circle(i) if i % 2 else Rect(i, i))
        made.append(shapes.pop())
        made.store(0, shapes[0])
        made[1] = Dot(9)
        made[2] = made[2]
        if plainly:
            made[3] = shapes[0]
        return made, made.load(2), made[0] == shapes[0]

    assert agree(build, shapes_in(Array), False)[0][1] == Dot(9)
    assert agree(build, shapes_in(Array), True) is AssignmentError


def test_a_tag_that_names_no_member_raises():
    shapes = Array[Shape].from_buffer(bytearray([7]) + bytes(packed.sizeof(Shape) - 1))
    with pytest.raises(ValueError, match="names no member"):
        packed.jit(lambda shapes: shapes[0].area())(shapes)


def test_a_bad_tag_is_reported_under_the_name_of_its_field():
    class Slot(PackedObject):
        count: u8 | None

    slots = Array[Slot].from_buffer(bytearray([7, 0]))
    for read in (lambda slots: slots[0].count, packed.jit(lambda slots: slots[0].count)):
        with pytest.raises(ValueError, match=r"Slot\.count has the tag 7"):
            read(slots)


class Reading(PackedObject):
    value: f64 | None
    number: i32 | f64
    shape: Circle | Rect | None


@both_families
def test_optional_fields(family):
    def tidy(readings):
        total = 0.0
        for reading in readings:
            total += reading.number * 2 + (reading.value == 1.5)
            if reading.value is not None:
                total += reading.value
                reading.value = None
            else:
                reading.value = reading.number
            if reading.shape:
                total += reading.shape.area()
                reading.shape = None
            else:
                packed.store(reading, "shape", Rect(1, 2))
        return total, readings[0].value, readings[1].number, readings[1].shape

    readings = family[Reading]([(1.5, 2.5, Circle(1)), (None, 3, None)])
    assert agree(tidy, readings) == (16.5, None, 3, Rect(1, 2))
    assert agree(lambda readings: readings[1].shape.area(), readings) is AttributeError


def test_a_member_of_a_member_is_returned():
    class Wrapper(PackedObject):
        pad: u8
        reading: Reading | None

    wrappers = packed.Pile[Wrapper]([(0, Reading(None, 0, Rect(1, 2)))])
    rect = packed.jit(lambda wrappers: wrappers[0].reading.shape)(wrappers)
    rect.height = 7
    assert wrappers[0].reading.shape == Rect(1, 7)
    wrappers[0].reading = None
    with pytest.raises(packed.StaleViewError):
        rect.height  # noqa: B018


class Side(enum.IntEnum):
    BUY = 1
    SELL = 2


class Mode(enum.IntFlag):
    FAST = 1
    QUIET = 4


class Order(PackedObject):
    symbol: Annotated[str, Length(6), Encoding("latin-1", pad=" ")]
    note: Annotated[str, Length(8)]
    code: Annotated[bytes, Length(2)]
    side: Annotated[Side, u8]
    mode: Annotated[Mode, u16]


@both_families
def test_text_bytes_and_enums(family):
    @packed.jit
    def inspect(orders, note):
        order, blank = orders[0], orders[1]
        facts = (
            order.symbol == "café",
            order.symbol == "café ",
            order.symbol != "much too long",
            order.symbol in ("a", "café"),
            blank.symbol == "",
            order.note == note,
            order.code == b"A\0",
            order.code == b"A",
            order.side is Side.SELL,
            order.side == Side.BUY,
            bool(order.mode & Mode.QUIET),
        )
        blank.symbol, blank.code, blank.side = order.symbol, b"zz", Side.BUY
        blank.mode |= Mode.FAST | Mode.QUIET
        blank.note = note
        return facts, order.symbol, order.code, order.side

    orders = family[Order]([("café", "€é", b"A\0", Side.SELL, Mode.QUIET)])
    orders.resize(2)
    for note in ("€é", "", "12345678", "𝄞x"):
        assert agree(inspect, orders, note)[1:] == ("café", b"A\0", Side.SELL)
    for note in ("€€€", "a\0"):
        assert agree(inspect, orders, note) is ValueError


class Hit(PackedObject):
    distance: f64


class Target(PackedObject):
    distance: f64

    def hit(self):
        return Hit(self.distance) if self.distance > 0 else None

    def outline(self):
        return Circle(self.distance) if self.distance > 2 else Rect(1, 2)


def test_methods_return_none_or_one_of_several_records():
    @packed.jit
    def nearest(targets):
        best, outline = None, targets[0].outline()
        for target in targets:
            hit = target.hit()
            if hit is not None and (best is None or hit.distance < best.distance):
                best = hit
            other = target.outline()
            if other.area() > outline.area():
                outline = other
        return best, outline

    targets = Array[Target]([(5,), (-1,), (7,), (3,), (4,)])
    assert agree(nearest, targets) == (Hit(3), Circle(7))
    assert agree(nearest, targets[1:2].copy()) == (None, Rect(1, 2))


def test_hasattr_goes_by_the_member():
    has_radius = packed.jit(lambda shapes, i: hasattr(shapes[i], "radius"))
    assert [agree(has_radius, shapes_in(Array), i) for i in range(3)] == [True, False, False]


def test_a_value_is_kept_past_a_choice_whose_arms_turn_out_alike():
    class Reading(packed.PackedObject):
        base: packed.i32
        level: packed.i64 | packed.f64

    def work(reading):
        base, level = reading.base, reading.level
        return [max(level, level, math.pow(base, level))]

    compiled = packed.jit(work)
    assert [compiled(Reading(2, level)) for level in (3, 0.5)] == [[8.0], [2**0.5]]
