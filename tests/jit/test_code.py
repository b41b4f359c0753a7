"""Reads the generated code: loops over a pile are vectorised, and count and allocate nothing."""

import re

import numpy as np
import pytest

import packed
from compiling import numba
from packed import PackedObject, Pile, f64, i32

pytestmark = [
    pytest.mark.compiled,
    pytest.mark.skipif(
        numba.config.OPT < 2 or not numba.config.LOOP_VECTORIZE, reason="optimisation is turned off"
    ),
]


class Vector(PackedObject):
    x: f64
    y: f64

    def __add__(self, other):
        return Vector(self.x + other.x, self.y + other.y)

    def __mul__(self, scale):
        return Vector(self.x * scale, self.y * scale)


class Particle(PackedObject):
    a: i32
    b: i32
    c: i32
    position: Vector
    velocity: Vector

    def step(self, dt):
        self.position.copy_from(self.position + self.velocity * dt)


def iterate(particles, out):
    for p in particles:
        p.a += p.b * p.c


def index(particles, out):
    for i in range(len(particles)):
        particles[i].a = i
        particles[i].b = i * 2


def nested(particles, out):
    for p in particles[1:]:
        p.position.x += p.velocity.y


def into_array(particles, out):
    for i, p in enumerate(particles):
        out[i] = p.b * p.c


def temporaries(particles, out):
    for p in particles:
        p.step(0.5)


def to_a_count(particles, out):
    for i in range(out[0]):
        out[i] = i


def by_hand(particles, out):
    i = 0
    while i < len(particles):
        particles[i].a = i
        i += 1


def around_a_short_loop(particles, out):
    for p in particles:
        value = p.b
        for turn in range(3):
            value = value * value ^ turn
        p.a = value


def body_of(compiled):
    compiled(Pile[Particle].zeros(3), np.zeros(3, np.int64))
    (signature,) = compiled.signatures
    name = compiled.overloads[signature].fndesc.mangled_name
    module = compiled.inspect_llvm(signature)
    (body,) = re.findall(rf"^define [^\n]*@{re.escape(name)}\(.*?^}}", module, re.M | re.S)
    return body


@pytest.mark.parametrize("compiler", [packed.jit(checked=False), numba.njit], ids=["jit", "njit"])
@pytest.mark.parametrize(
    "loop",
    [iterate, index, nested, into_array, temporaries, to_a_count, by_hand, around_a_short_loop],
)
def test_an_unchecked_pile_loop_is_vectorised_and_calls_nothing(loop, compiler):
    body = body_of(compiler(loop))
    assert re.search(r"store <(vscale x )?\d+ x (i32|i64|double)>", body)
    assert re.findall(r"call [^@\n]*@(?!llvm\.)([\w.]+)", body) == []
    assert "alloca" not in body


@pytest.mark.parametrize("loop", [iterate, nested, into_array, temporaries])
def test_a_pile_loop_is_vectorised_with_every_check(loop):
    assert re.search(r"store <(vscale x )?\d+ x (i32|i64|double)>", body_of(packed.jit(loop)))


def test_a_loop_of_any_length_is_vectorised_between_its_polls():
    def add_up(particles, out):
        total = 0
        for i in range(out[0], out[1], 3):
            total += i ^ 5
        return total

    compiled = packed.jit(exact=False)(add_up)
    body = body_of(compiled)
    assert re.search(r"xor <(vscale x )?\d+ x i64>", body) and "@packed.rarely.poll" in body
    for bounds in ([5, 2], [-7, 3 * 2**16 - 7], [1, 500_000]):
        assert compiled(Pile[Particle](), np.array(bounds)) == add_up(None, bounds)
