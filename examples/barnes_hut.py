"""Gravity in a disc of stars by the Barnes-Hut method, with a quadtree rebuilt at each step."""

from __future__ import annotations

import argparse
import math
import random
from typing import Final

import packed
from packed import PackedObject, Ref

THETA: Final = 0.5  # a square that looks smaller than this is taken as one mass
SOFTENING: Final = 0.0025


class Body(PackedObject, eq=False):
    x: float
    y: float
    vx: float
    vy: float
    mass: float

    def __init__(self, x: float, y: float, vx: float, vy: float, mass: float) -> None:
        self.x = x
        self.y = y
        self.vx = vx
        self.vy = vy
        self.mass = mass


class Square(PackedObject, eq=False):
    """Empty, or a leaf with one body, or split into four."""

    x: float
    y: float
    half: float
    mass: float
    moment_x: float
    moment_y: float
    body: Ref[Body] | None
    children: list[Square]

    def __init__(self, x: float, y: float, half: float) -> None:
        self.x = x
        self.y = y
        self.half = half
        self.mass = self.moment_x = self.moment_y = 0.0
        self.body = None
        self.children = []

    def quadrant_of(self, body: Body) -> Square:
        return self.children[(body.x >= self.x) + 2 * (body.y >= self.y)]

    def split(self) -> None:
        step = self.half / 2
        for dy in (-step, step):
            for dx in (-step, step):
                self.children.append(Square(self.x + dx, self.y + dy, step))

    def insert(self, body: Body) -> None:
        if self.body is not None:
            self.split()
            self.quadrant_of(self.body).insert(self.body)
            self.body = None
        if self.children:
            self.quadrant_of(body).insert(body)
        else:
            self.body = body
        self.mass += body.mass
        self.moment_x += body.mass * body.x
        self.moment_y += body.mass * body.y

    def pull(self, body: Body, dt: float) -> None:
        if self.mass == 0 or self.body is body:
            return
        dx = self.moment_x / self.mass - body.x
        dy = self.moment_y / self.mass - body.y
        squared = dx * dx + dy * dy + SOFTENING
        if self.children and 4 * self.half * self.half > THETA * THETA * squared:
            for child in self.children:
                child.pull(body, dt)
        else:
            kick = self.mass * dt / (squared * math.sqrt(squared))
            body.vx += dx * kick
            body.vy += dy * kick


@packed.jit
def simulate(bodies: list[Body], steps: int, dt: float) -> None:
    for _ in range(steps):
        root = Square(0.0, 0.0, max(max(abs(body.x), abs(body.y)) for body in bodies))
        for body in bodies:
            root.insert(body)
        for body in bodies:
            root.pull(body, dt)
        for body in bodies:
            body.x += body.vx * dt
            body.y += body.vy * dt


def galaxy(count: int, seed: int) -> list[Body]:
    random.seed(seed)
    bodies = []
    for _ in range(count):
        radius, angle = math.sqrt(random.random()), random.uniform(0, math.tau)
        x, y = radius * math.cos(angle), radius * math.sin(angle)
        bodies.append(Body(x, y, -y, x, 1 / count))
    return bodies


def kinetic_energy(bodies: list[Body]) -> float:
    return sum(body.mass * (body.vx**2 + body.vy**2) / 2 for body in bodies)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bodies", type=int, default=1000, help="default: 1000")
    parser.add_argument("--steps", type=int, default=50, help="default: 50")
    parser.add_argument("--seed", type=int, default=1)
    arguments = parser.parse_args()
    if arguments.bodies < 1:
        parser.error("--bodies must be at least 1")
    bodies = galaxy(arguments.bodies, arguments.seed)
    simulate(bodies, arguments.steps, 0.01)
    print(f"kinetic energy {kinetic_energy(bodies):.12f}")
    print(f"the first star is at {bodies[0].x:.12f}, {bodies[0].y:.12f}")


if __name__ == "__main__":
    main()
