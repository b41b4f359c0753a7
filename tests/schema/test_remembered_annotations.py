"""A subscript such as `Array[i64]` reads its annotation once."""

import dataclasses
import gc
import weakref
from typing import Annotated, Literal

from packed import Array, Pile, i64, u8


def test_equal_annotations_in_another_order_stay_apart():
    orders = Annotated[Literal["up", "down"], u8], Annotated[Literal["down", "up"], u8]
    for _ in range(2):
        assert [Array[each].zeros(1)[0] for each in orders] == ["up", "down"]


def test_a_class_that_was_an_element_is_collected():
    cls = dataclasses.make_dataclass("Gone", [("x", i64)])
    assert Pile[cls] is Pile[cls] and Pile[cls | None] is not Pile[cls]
    gone = weakref.ref(cls)
    del cls
    gc.collect()
    assert gone() is None
