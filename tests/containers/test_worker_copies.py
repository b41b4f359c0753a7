"""Parts of shared storage that reach another process as copies."""

import copy
import pickle
from multiprocessing.reduction import ForkingPickler
from typing import Annotated

import pytest

from packed import Array, Length, PackedObject, PackedWarning, Pile, i32

pytestmark = pytest.mark.filterwarnings("error::packed.PackedWarning")


class Point(PackedObject):
    x: i32


class Shape(PackedObject):
    centre: Point
    corners: Annotated[Array[Point], Length(2)]


SHAPE = Shape(Point(1), [Point(2), Point(3)])


def sent(value):
    return pickle.loads(ForkingPickler.dumps(value))


@pytest.fixture(params=[Array, Pile, "file"])
def shapes(request, tmp_path):
    (tmp_path / "f").write_bytes(bytes(SHAPE))
    is_file = request.param == "file"
    with (
        Array[Shape].map_file(tmp_path / "f", "r+")
        if is_file
        else request.param[Shape].shared([SHAPE]) as shapes
    ):
        yield shapes


def test_a_part_warns(shapes):
    shape = shapes[0]
    for part in (shape, shape.centre, shape.corners, shape.corners[1:], shape.corners[0]):
        with pytest.warns(PackedWarning, match="its writes are lost"):
            assert sent(part) == part


def test_what_is_shared_or_meant_as_a_copy_does_not(shapes, tmp_path):
    with Array[Shape].map_file(tmp_path / "f") as read_only:
        for shape in (copy.copy(shapes[0]), Pile[Shape]([SHAPE])[0], read_only[0]):
            assert (sent(shape), sent(shape.corners)) == (SHAPE, SHAPE.corners)
    assert pickle.loads(pickle.dumps(shapes[0])) == SHAPE
    sent(shapes[:1])[0].centre.x = 5
    assert shapes[0].centre.x == 5
