"""Under `packed.jit`, `random` gives the interpreter's numbers and leaves the same state."""

import random
from random import gauss
from unittest import mock

import numpy as np
import pytest

import packed
from compiling import outcome
from packed import Array, PackedObject, Pile, i64

pytestmark = pytest.mark.compiled

SHARED = random.Random()


class Walker(PackedObject):
    dice = random.Random()
    place: i64

    def step(self):
        self.place += random.choice((-1, 1)) + self.dice.randrange(3)


class Loaded(random.Random):
    def random(self):
        return 0.75


def both_ways(function, *arguments, **options):
    """With each of several seeds, the outcome and the generators' states are the same."""
    compiled = packed.jit(**options)(function)
    generators = [random, SHARED, Walker.dice]
    generators += [each for each in arguments if isinstance(each, random.Random)]
    answers = 0
    for seed in range(12):
        found = []
        for run in (function, compiled):
            for number, generator in enumerate(generators):
                generator.seed(seed + 100 * number)
            found.append((outcome(run, *arguments, seed), [g.getstate() for g in generators]))
        answers += not isinstance(found[0][0], type)
        assert found[1][0] == found[0][0], seed
        assert found[1][1] == found[0][1], seed
    assert answers >= 8


def test_integers():
    def draw(own, n):
        if n == 11:
            random.seed("text")
            own.seed(-(2**40))
        found = [random.getrandbits(31), own.getrandbits(33), int(own.getrandbits(5 * n))]
        for _ in range(200):
            found += [random.randrange(n), own.randint(-n, 2**62), SHARED.randrange(90, n, -7)]
        wide = own.getrandbits(64), own.randint(0, 2**63 - 1), own.randrange(2**63)
        return found, wide, random.randint(n, 2**63 + 9), own.randrange(0, 9, n - 1)

    both_ways(draw, random.Random())


def test_distributions():
    def draw(own, n):
        shape = n / 4
        return (
            (random.random(), own.uniform(-1, n), random.triangular(), own.triangular(n, 5, 4.5)),
            (gauss(0, 1), own.gauss(), own.gauss(sigma=n), gauss(1, 2), gauss(2, 3)),
            (own.normalvariate(1, n), own.lognormvariate(0, 1), own.vonmisesvariate(1, shape)),
            (own.gammavariate(shape, 2), own.betavariate(shape, 0.5), own.paretovariate(shape)),
            (own.weibullvariate(1, shape), own.expovariate(n - 1)),
        )

    both_ways(draw, random.Random(), fastmath=True)


@pytest.mark.skipif(not hasattr(random, "binomialvariate"), reason="new in Python 3.12")
def test_binomial():
    both_ways(lambda n: random.binomialvariate(n**3, n / 10))


def test_each_generator_that_is_passed_is_told_from_the_one_before():
    draw = packed.jit(lambda dice: dice.random())
    first, second, patched = random.Random(1), random.Random(2), random.Random(3)
    patched.random = lambda: 0.5
    random.seed(4)
    drawn = [draw(dice) for dice in (first, first, second, random.seed.__self__, second)]
    first, second = random.Random(1), random.Random(2)
    assert drawn == [dice.random() for dice in (first, first, second, random.Random(4), second)]
    assert draw(patched) == 0.5


def test_sequences():
    def draw(walkers, n):
        numbers, letters = Array[i64](range(n * n)), list("abcdef")
        random.shuffle(numbers)
        random.shuffle(letters)
        return (
            (list(numbers), letters, random.choice(walkers).place, random.choice(numbers)),
            (random.sample(letters, n // 2), random.sample(range(5, 5000, 3), k=8 * n)),
            (random.choices("xyz", k=n), random.choices(numbers, numbers, k=3)),
            random.choices((1.5, 2.5), cum_weights=(1, n)),
        )

    both_ways(draw, Pile[Walker](map(Walker, range(9))))


def test_methods_and_helpers_draw_from_the_same_generators():
    def roll(generator):
        return generator.randint(1, 6)

    def walk(n):
        walker = Walker(roll(random) + roll(SHARED))
        for _ in range(n):
            walker.step()
        return walker.place

    both_ways(walk)


def test_a_record_can_hold_a_generator():
    class Player(PackedObject):
        dice: random.Random
        score: i64 = 0

    def play(first, n):
        players = [first, Player(Walker.dice)]
        for _ in range(n):
            player = first.dice.choice(players)
            roll = player.dice.randint
            player.score += roll(1, 6)
        return players[1].score, first.dice.gauss(0, 1)

    both_ways(play, Player(SHARED))
    assert packed.jit(play)(Player(Loaded()), 0) == (0, Loaded().gauss(0, 1))


def test_code_that_lets_other_threads_run_draws_pythons_numbers():
    def noise():
        return random.random()

    def fill(n):
        out = np.zeros(4)
        for i in range(len(out)):
            random.seed(n + i)
            out[i] = noise() + random.random()
        return list(out)

    both_ways(fill, nogil=True)


@pytest.mark.filterwarnings("ignore::packed.PackedWarning")
def test_a_parallel_loop_draws_from_a_given_generator_in_order():
    def fill(own, n):
        out = np.zeros(100 * n)
        for i in packed.prange(len(out)):
            out[i] = own.random()
        return list(out)

    both_ways(fill, random.Random(), parallel=True)


def test_the_rarer_ways_to_draw():
    both_ways(lambda n: random.randbytes(n))
    both_ways(lambda n, own=random: own.random())
    assert 0 <= packed.jit(lambda own: own.random())(random.SystemRandom()) < 1


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_range_of_floats_raises():
    def draw():
        return random.randrange(2.5)

    assert outcome(packed.jit(draw)) is outcome(draw) in (TypeError, ValueError)


def test_a_generator_that_compiled_code_makes_is_drawn_from_natively():
    def roll(seed):
        dice = random.Random(seed)
        return [dice.randint(1, 6) + dice.random() for _ in range(9)]

    assert packed.jit(roll, strict=True)(5) == roll(5)


@pytest.mark.parametrize("name", ["randrange", "_randbelow", "getrandbits"])
def test_a_mock_of_a_method_that_draws_is_called(name):
    def roll(dice):
        return dice.randrange(6), dice.randint(0, 5)  # which calls `randrange` before Python 3.14

    with mock.patch.object(random.Random, name, return_value=3):
        rolled = packed.jit(roll)(random.Random(1))
        assert rolled == roll(random.Random(1)) and rolled[0] == 3


def test_what_is_patched_when_the_compiler_loads_is_not_taken_for_the_original(run_script):
    script = """
import math, random, packed
from unittest import mock

random.Random.randrange = lambda *given: 77
with mock.patch("math.floor", return_value=88):
    assert packed.jit(lambda x: (random.Random().randrange(5), math.floor(x)))(1.5) == (77, 88)
"""
    finished = run_script(script)
    assert finished.returncode == 0, finished.stderr
