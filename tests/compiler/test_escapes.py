"""Which new records are made on the stack."""

import pytest

import packed
from compiling import agree
from packed import Array, HashMap, PackedObject, i32
from packed._platform import HAS_GIL

pytestmark = pytest.mark.compiled


class Point(PackedObject):
    x: i32
    y: i32


class Shifted(Point):
    def __init__(self, by):
        self.x = self.y = by + 1


def allocates(function, *arguments):
    compiled = packed.jit(function)
    assert not isinstance(agree(compiled, *arguments), type)
    return "@blank_record" in str(compiled.inspect_llvm())


def spawn(number):
    return Point(number, -number)


def test_a_record_that_is_only_read_and_written_is_not_allocated():
    def total(count):
        result = 0
        for i in range(count):
            point, shifted = spawn(i), Shifted(i)
            point.x += shifted.y
            result += point.x * point.y
        return result

    assert not allocates(total, 5)


@pytest.mark.skipif(not HAS_GIL, reason="the core copies it")
def test_nor_is_one_that_is_copied_in_or_out():
    def move(points, table):
        for i in range(9):
            points.append(spawn(i))
            table.store(i, points.pop() if i % 2 else Point(0, i))
            old = table.pop(i - 2, None)
            if old is not None:
                points.append(old)

    assert not allocates(move, Array[Point](), HashMap[i32, Point]())


def test_a_record_of_an_earlier_pass_keeps_its_values():
    def pairs(count):
        previous, result = Point(0, 0), 0
        for i in range(count):
            current = Point(i, 1)
            result += previous.x * current.x
            previous = current
        return result

    assert allocates(pairs, 5)


def test_a_record_that_escapes_on_one_path_is_allocated():
    def chosen(given, is_new):
        point = Point(1, 2) if is_new else given
        point.x += 1
        return point.x

    def kept(number):
        point = spawn(number)
        return point if number else point.x

    assert allocates(chosen, Point(5, 5), True) and allocates(kept, 1)
