"""Foxes, rabbits and grass on a grid that wraps round, with births and deaths."""

from __future__ import annotations

import argparse
import random
from typing import ClassVar, Final

import packed
from packed import PackedObject, Ref

REGROWTH: Final = 12  # steps until eaten grass is back


class Cell(PackedObject, eq=False):
    bare_for: int
    neighbours: list[Cell]
    animals: list[Animal]

    def __init__(self, bare_for: int) -> None:
        self.bare_for = bare_for
        self.neighbours = []
        self.animals = []


class Animal(PackedObject, eq=False):
    fertility: ClassVar[float] = 0.0
    cell: Ref[Cell]
    energy: int
    alive: bool

    def __init__(self, cell: Cell, energy: int) -> None:
        self.cell = cell
        self.energy = energy
        self.alive = True
        cell.animals.append(self)

    def destination(self) -> Cell:
        return random.choice(self.cell.neighbours)

    def eat(self) -> None:
        raise NotImplementedError

    def offspring(self) -> Animal:
        raise NotImplementedError

    def die(self) -> None:
        self.alive = False
        self.cell.animals.remove(self)

    def act(self, newborn: list[Animal]) -> None:
        target = self.destination()
        self.cell.animals.remove(self)
        target.animals.append(self)
        self.cell = target
        self.energy -= 1
        self.eat()
        if self.energy <= 0:
            self.die()
        elif self.energy > 3 and random.random() < self.fertility:
            self.energy //= 2
            newborn.append(self.offspring())


class Rabbit(Animal):
    fertility: ClassVar[float] = 0.15

    def destination(self) -> Cell:
        if any(isinstance(animal, Fox) for animal in self.cell.animals):
            return super().destination()
        return min(self.cell.neighbours, key=lambda cell: cell.bare_for)

    def eat(self) -> None:
        if self.cell.bare_for == 0:
            self.cell.bare_for = REGROWTH
            self.energy += 4

    def offspring(self) -> Animal:
        return Rabbit(self.cell, self.energy)


class Fox(Animal):
    fertility: ClassVar[float] = 0.04

    def eat(self) -> None:
        rabbits = [animal for animal in self.cell.animals if isinstance(animal, Rabbit)]
        if rabbits:
            random.choice(rabbits).die()
            self.energy += 6

    def offspring(self) -> Animal:
        return Fox(self.cell, self.energy)


class World(PackedObject, eq=False):
    cells: list[Cell]
    animals: list[Animal]
    births: int

    def __init__(self, side: int) -> None:
        self.cells = [Cell(random.randrange(REGROWTH)) for _ in range(side * side)]
        for i, cell in enumerate(self.cells):
            row, column = divmod(i, side)
            for down, right in (-1, 0), (0, 1), (1, 0), (0, -1):
                beside = (row + down) % side * side + (column + right) % side
                cell.neighbours.append(self.cells[beside])
        self.animals = [Rabbit(random.choice(self.cells), 6) for _ in range(side * side // 5)]
        self.animals += [Fox(random.choice(self.cells), 12) for _ in range(side * side // 25)]
        self.births = 0

    def step(self) -> None:
        random.shuffle(self.animals)
        newborn: list[Animal] = []
        for animal in self.animals:
            if animal.alive:
                animal.act(newborn)
        self.animals = [animal for animal in self.animals if animal.alive]
        self.animals.extend(newborn)
        self.births += len(newborn)
        for cell in self.cells:
            if cell.bare_for > 0:
                cell.bare_for -= 1


@packed.jit
def simulate(world: World, steps: int) -> tuple[int, int]:
    """The numbers of rabbits and foxes at the end."""
    for _ in range(steps):
        world.step()
    foxes = sum(1 for animal in world.animals if isinstance(animal, Fox))
    return len(world.animals) - foxes, foxes


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--side", type=int, default=60, help="of the grid (default: 60)")
    parser.add_argument("--steps", type=int, default=1000, help="default: 1000")
    parser.add_argument("--seed", type=int, default=1)
    arguments = parser.parse_args()
    if arguments.side < 1:
        parser.error("--side must be at least 1")
    random.seed(arguments.seed)
    world = World(arguments.side)
    rabbits, foxes = simulate(world, arguments.steps)
    print(f"{rabbits:,} rabbits and {foxes:,} foxes, after {world.births:,} births")


if __name__ == "__main__":
    main()
