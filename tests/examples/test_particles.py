import pytest

from packed import Array, Pile
from tests.examples.example_programs import load_example, output_of

particles = load_example("particles")


def test_free_flight_follows_the_closed_form():
    speeds = [4 + 2 * particles.noise(4 * serial + 1) for serial in range(20)]
    heights = [0.01 * n * (v - 0.0981 * (n + 1) / 2) for n, v in enumerate(speeds[::-1], 1)]
    assert output_of(particles, "--steps", 20, "--births", 1) == [
        "20 of 20 particles are alive",
        f"mean height {sum(heights) / 20:.6f}",
    ]


@pytest.mark.parametrize("kind", [Array, Pile])
def test_compiled_and_interpreted_fountains_agree(kind):
    compiled, interpreted = kind[particles.Particle](), kind[particles.Particle]()
    particles.simulate(compiled, 100, 3, 0.05)
    particles.simulate.py_func(interpreted, 100, 3, 0.05)
    assert compiled == interpreted
    lives = [1 + 2 * particles.noise(4 * n + 3) - 0.05 * (100 - n // 3) for n in range(300)]
    assert sorted(compiled["life"]) == pytest.approx(sorted(life for life in lives if life > 0))
    assert compiled["position.y"].min() > -0.5
