"""A million sheep and wolves that are born, chase one another through a grid, and die.

Each wolf remembers its prey by a handle, which outlasts every birth and death but the prey's own.
The pool is the whole state of the run, so a checkpoint is one call of `packed.save`.
"""

import argparse
import math
from pathlib import Path

import packed
from packed import Array, Handle, PackedObject, Pool, f32, i16, i32, u32

BIRTH_ENERGY = 20  # an animal that has twice this gives half of it to a new one
MEAL = 6
WOLF_SPEED = 0.9
SHEEP_SPEED = 0.5
BITE = 0.3  # a wolf's reach


class Animal(PackedObject):
    x: f32
    y: f32
    is_wolf: bool
    energy: i16
    seed: u32  # its own random numbers, so that the order of the threads does not matter
    dx: f32 = 0.0
    dy: f32 = 0.0
    prey: Handle["Animal"] | None = None

    def draw(self):
        """A number from 0 up to 1."""
        self.seed = (self.seed * 1664525 + 1013904223) & 0xFFFFFFFF
        return self.seed / 2**32

    def wander(self, speed):
        self.dx = speed * (2 * self.draw() - 1)
        self.dy = speed * (2 * self.draw() - 1)

    def cell(self, side):
        return int(self.y) * side + int(self.x)


def scrambled(number):
    bits = number * 0x2C1B3C6D & 0xFFFFFFFF
    bits = (bits ^ bits >> 15) * 0x297A2D39 & 0xFFFFFFFF
    return bits ^ bits >> 15


@packed.jit
def populate(herd, count, side):
    for serial in range(count):
        animal = Animal(0.0, 0.0, serial % 10 == 0, 0, scrambled(serial + 1))
        animal.x, animal.y = animal.draw() * (side - 0.5), animal.draw() * (side - 0.5)
        animal.energy = 1 + int(animal.draw() * 2 * BIRTH_ENERGY)
        herd.add(animal)


def hunt(herd, wolf, sighted):
    if wolf.prey not in herd:
        wolf.prey = sighted
    prey = herd.get(wolf.prey)
    if prey is None:
        wolf.wander(WOLF_SPEED)
    else:
        dx, dy = prey.x - wolf.x, prey.y - wolf.y
        pace = WOLF_SPEED / max(math.sqrt(dx * dx + dy * dy), WOLF_SPEED)
        wolf.dx, wolf.dy = dx * pace, dy * pace
    wolf.energy -= 1


@packed.jit(parallel=True)
def decide(herd, side):
    """Each animal reads where the others are, and changes only itself."""
    sheep_at = Array[Handle | None].zeros(side * side)
    grazers = Array[i32].zeros(side * side)
    for handle, animal in herd.items():
        if not animal.is_wolf:
            sheep_at[animal.cell(side)] = handle
            grazers[animal.cell(side)] += 1
    for i in packed.prange(len(herd)):
        animal = herd.at(i)
        if animal.is_wolf:
            hunt(herd, animal, sheep_at[animal.cell(side)])
        else:
            animal.wander(SHEEP_SPEED)
            animal.energy += 2 if grazers[animal.cell(side)] == 1 else -1


@packed.jit
def act(herd, side):
    for animal in herd:
        animal.x = min(max(animal.x + animal.dx, 0.0), side - 0.5)
        animal.y = min(max(animal.y + animal.dy, 0.0), side - 0.5)
    for animal in herd:
        prey = herd.get(animal.prey)
        if prey is not None and prey.energy > 0:
            dx, dy = prey.x - animal.x, prey.y - animal.y
            if dx * dx + dy * dy < BITE * BITE:
                prey.energy = 0
                animal.energy += MEAL
    herd.keep(lambda each: each.energy > 0)
    for parent in herd:
        if parent.energy >= 2 * BIRTH_ENERGY:
            parent.energy -= BIRTH_ENERGY
            herd.add(
                Animal(parent.x, parent.y, parent.is_wolf, BIRTH_ENERGY, scrambled(parent.seed))
            )


def census(herd):
    wolves = int(herd["is_wolf"].sum())
    return len(herd) - wolves, wolves


def draw_picture(path, herd, counts):
    from matplotlib.figure import Figure

    figure = Figure(figsize=(11, 5), layout="constrained")
    history, land = figure.subplots(1, 2)
    history.plot(counts, label=["sheep", "wolves"])
    history.set(xlabel="step", ylabel="animals")
    history.legend()
    is_wolf = herd["is_wolf"]
    land.hist2d(herd["x"][is_wolf], herd["y"][is_wolf], bins=100)
    land.set(title="Where the wolves are", aspect="equal")
    figure.savefig(path)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--side", type=int, default=1000, help="of the grid (default: 1000)")
    parser.add_argument("--steps", type=int, default=100, help="to take now (default: 100)")
    parser.add_argument("--resume", type=Path, metavar="FILE", help="start from this checkpoint")
    parser.add_argument("--checkpoint", type=Path, metavar="FILE", help="save the herd at the end")
    parser.add_argument("--picture", type=Path, metavar="FILE", help="draw the run, as a PNG")
    arguments = parser.parse_args()
    side = arguments.side
    if side < 1 or arguments.steps < 0:
        parser.error("--side must be at least 1, and --steps at least 0")
    try:
        herd = packed.load(arguments.resume, Pool[Animal]) if arguments.resume else Pool[Animal]()
    except (OSError, ValueError) as error:
        raise SystemExit(f"cannot resume: {error}") from None
    if not arguments.resume:
        populate(herd, side * side, side)
    elif herd and max(herd["x"].max(), herd["y"].max()) >= side:
        raise SystemExit(f"cannot resume: {arguments.resume} was saved with a larger --side")
    counts = [census(herd)]
    for _ in range(arguments.steps):
        decide(herd, side)
        act(herd, side)
        counts.append(census(herd))
    print("{:,} sheep and {:,} wolves".format(*counts[-1]))
    print(f"{int(herd['energy'].sum()):,} units of energy")
    if arguments.checkpoint:
        packed.save(arguments.checkpoint, herd)
    if arguments.picture:
        draw_picture(arguments.picture, herd, counts)


if __name__ == "__main__":
    main()
