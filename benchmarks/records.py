"""The record of three i32 that several groups use, in each of its forms."""

from dataclasses import dataclass

import numpy as np

from packed import PackedObject, i32

DTYPE = np.dtype([("x", "i4"), ("y", "i4"), ("z", "i4")])


class Point(PackedObject):
    x: i32
    y: i32
    z: i32


@dataclass(slots=True)
class SlotsPoint:
    x: int
    y: int
    z: int


def random_rows(count: int) -> np.ndarray:
    return np.random.default_rng(0).integers(-(2**31), 2**31, 3 * count, np.int32).view(DTYPE)
