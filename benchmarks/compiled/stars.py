"""The gravity program. It imports no compiler, so that a fresh process can time that too."""

import math
import time
from functools import partial

import numpy as np

import packed
from benchmarks.harness import Entrant
from packed import PackedObject, Pile, f64


def star_class(real, with_prange=False):
    class Vec3(PackedObject, frozen=True):
        x: real
        y: real
        z: real

        def __add__(self, other):
            return Vec3(self.x + other.x, self.y + other.y, self.z + other.z)

        def __sub__(self, other):
            return Vec3(self.x - other.x, self.y - other.y, self.z - other.z)

        def __mul__(self, factor):
            return Vec3(self.x * factor, self.y * factor, self.z * factor)

        def dot(self, other):
            return self.x * other.x + self.y * other.y + self.z * other.z

    class Star(PackedObject):
        position: Vec3
        acceleration: Vec3
        mass: real

    def acceleration(star, stars):
        total = Vec3(0.0, 0.0, 0.0)
        for other in stars:
            gap = other.position - star.position
            square = gap.dot(gap) + 0.01
            total = total + gap * (other.mass / (square * math.sqrt(square)))
        return total

    def gravity(stars):
        for star in stars:
            star.acceleration = acceleration(star, stars)

    def gravity_by_index(stars):
        for i in packed.prange(len(stars)):
            stars[i].acceleration = acceleration(stars[i], stars)

    return Star, gravity_by_index if with_prange else gravity


def random_stars(cls, count):
    stars, generator = Pile[cls].zeros(count), np.random.default_rng(0)
    for path in "position.x", "position.y", "position.z", "mass":
        stars[path] = generator.random(count)
    return stars


def in_taichi(stars):
    from benchmarks.peers.taichi_gravity import prepare

    positions = np.stack([stars[f"position.{axis}"] for axis in "xyz"], axis=1)
    return Entrant(*prepare(positions, np.array(stars["mass"])))


def first_call(way: str, is_started: bool) -> float:
    """From before the compiler is imported, or from once it has started up."""
    start = time.perf_counter()
    cls, gravity = star_class(f64)
    stars = random_stars(cls, 64)
    if way == "Taichi":
        run = in_taichi(stars).run
    else:
        run = partial(packed.jit(fastmath=True)(gravity), stars)
        if is_started:
            packed.jit(lambda stars: len(stars))(stars)
    start = time.perf_counter() if is_started else start
    run()
    return time.perf_counter() - start
