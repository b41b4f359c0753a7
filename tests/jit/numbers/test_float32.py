"""`float32=True` gives the bits that NumPy gives with float32 scalars and Python's floats."""

import math
import re

import numpy as np
import pytest

import packed
from packed import PackedObject, Pile, f32, f64, i32

pytest.importorskip("llvmlite")
pytestmark = pytest.mark.compiled

SCALE = 1.7


class Vec(PackedObject, frozen=True):
    x: f32
    y: f32

    def __mul__(self, scale):
        return Vec(self.x * scale, self.y * scale)


class Body(PackedObject):
    drag = 0.3
    at: Vec
    mass: f32
    charge: f64
    count: i32

    def pull(self, softening=0.01):
        return self.mass / math.sqrt(self.at.x**2 + self.at.y * self.at.y + softening)


def bodies():
    return Pile[Body]([((0.1 * n, 1 / n), n / 7, n / 3, n) for n in range(1, 40)])


def mixed(body, dt):
    return (
        body.mass * 0.1 + dt,
        body.mass * body.count / 3 - SCALE * math.pi * body.drag,
        body.mass * body.charge * 0.1,
        body.charge * dt,
        max(body.mass, 0) * dt,
        dt * 0.1,
    )


def test_literals_and_arguments_take_the_width_of_the_fields_that_they_meet():
    body = bodies()[4]

    class Scalars:
        mass, charge, count, drag = np.float32(body.mass), np.float64(body.charge), body.count, 0.3

    expected = tuple(map(float, mixed(Scalars, 0.3)))
    assert packed.jit(float32=True)(mixed)(body, 0.3) == expected
    assert packed.jit(mixed)(body, 0.3) == mixed(body, 0.3) != expected


def test_a_float64_array_widens_its_expression():
    scaled = packed.jit(float32=True)(lambda body, scales: body.mass * scales[0] * 0.1)
    body = bodies()[4]
    assert scaled(body, np.array([0.3])) == body.mass * 0.3 * 0.1


@pytest.mark.parametrize("parallel", [False, True])
def test_methods_and_sums_stay_in_32_bits(parallel):
    @packed.jit(float32=True, fastmath=True, error_model="numpy", parallel=parallel)
    def attract(bodies, dt):
        for i in packed.prange(len(bodies)):
            total = 0.0
            for other in bodies:
                total += other.pull() * 0.5 if other.mass > 0.2 else 0
            bodies[i].charge = total
            bodies[i].count = int((bodies[i].at * dt).x * 10.0)

    ours, theirs = bodies(), bodies()
    attract(ours, 0.31)
    attract.py_func(theirs, 0.31)
    assert np.allclose(ours["charge"], theirs["charge"], rtol=1e-5)
    assert list(ours["count"]) == list(theirs["count"])
    code = attract.inspect_llvm(attract.signatures[0])
    assert re.search(r"= fmul [a-z ]*(<\d+ x )?float", code)
    assert not re.search(r"= f(mul|add|div) [a-z ]*(<\d+ x )?double", code)
