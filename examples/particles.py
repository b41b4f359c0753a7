"""A fountain of particles that are born, bounce and die, all in one compiled call."""

import argparse

import packed
from packed import Array, PackedObject, f64


class Vec3(PackedObject, frozen=True):
    x: f64
    y: f64
    z: f64

    def __add__(self, other):
        return Vec3(self.x + other.x, self.y + other.y, self.z + other.z)

    def __mul__(self, factor):
        return Vec3(self.x * factor, self.y * factor, self.z * factor)


class Particle(PackedObject):
    position: Vec3
    velocity: Vec3
    life: f64

    def advance(self, gravity, dt):
        self.velocity = self.velocity + gravity * dt
        self.position = self.position + self.velocity * dt
        if self.position.y < 0 and self.velocity.y < 0:
            self.velocity = Vec3(self.velocity.x, -self.velocity.y, self.velocity.z) * 0.8
        self.life -= dt


def noise(seed):
    """A repeatable number from 0 up to 1."""
    bits = seed * 0x2C1B3C6D & 0xFFFFFFFF
    bits = (bits ^ bits >> 15) * 0x297A2D39 & 0xFFFFFFFF
    return (bits ^ bits >> 15) / 2**32


def spawn(serial):
    seed = 4 * serial
    velocity = Vec3(2 * noise(seed) - 1, 4 + 2 * noise(seed + 1), 2 * noise(seed + 2) - 1)
    return Particle(Vec3(0.0, 0.0, 0.0), velocity, 1 + 2 * noise(seed + 3))


@packed.jit
def simulate(particles, steps, births, dt):
    gravity = Vec3(0.0, -9.81, 0.0)
    for step in range(steps):
        for birth in range(births):
            particles.append(spawn(step * births + birth))
        for particle in particles:
            particle.advance(gravity, dt)
        for i in range(len(particles) - 1, -1, -1):
            if particles[i].life <= 0:
                particles.swap_remove(i)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=1000, help="of 0.01 s (default: 1000)")
    parser.add_argument("--births", type=int, default=500, help="in each step (default: 500)")
    arguments = parser.parse_args()
    if arguments.steps < 1 or arguments.births < 1:
        parser.error("--steps and --births must be at least 1")
    particles = Array[Particle]()
    simulate(particles, arguments.steps, arguments.births, 0.01)
    print(f"{len(particles):,} of {arguments.steps * arguments.births:,} particles are alive")
    print(f"mean height {particles['position.y'].mean():.6f}")


if __name__ == "__main__":
    main()
