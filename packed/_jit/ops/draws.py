"""The methods of `random.Random` that are on integers and sequences, as plain Python to compile.

Each takes from the generator exactly what the interpreter's method takes. The distributions are not
here, since the standard library's own code for them compiles.
"""

import math
from typing import Any

from numba.core import types

from packed._jit.codegen.emit import Code, Value
from packed._jit.ops.calls import call
from packed._jit.types.invocables import Known, Operation

# Up to this many, and more for a large sample, Python picks from a copy of the population.
_SMALL_POPULATION = 21


def _of_range(numbers: Any, at: int) -> Any:
    return numbers.start + at * numbers.step


def _of_sequence(sequence: Any, at: int) -> Any:
    return sequence[at]


def _item(code: Code, sequence: Value, at: Value) -> Value:
    is_range = isinstance(sequence.type, types.RangeType)
    return call(code, _of_range if is_range else _of_sequence, sequence, at)


item: Any = Known(Operation(_item))


def randrange(generator: Any, start: int, stop: int | None = None, step: int = 1) -> Any:
    if stop is None:
        if step != 1:
            raise TypeError("randrange() takes a step only with a stop")
        first, count = 0, start
    else:
        if step == 0:
            raise ValueError("zero step for randrange()")
        first, count = start, stop - start if step == 1 else -((start - stop) // step)
    if count <= 0:
        raise ValueError("empty range for randrange()")
    return first + step * generator.below(count)


def randint(generator: Any, a: int, b: int) -> Any:
    if b < a:
        raise ValueError("empty range for randint()")
    return a + generator.below(b - a + 1)


def gauss(generator: Any, mu: float = 0.0, sigma: float = 1.0) -> Any:
    """Box and Muller's method gives two numbers, and the generator keeps the second."""
    unit = generator.swap_gauss(math.nan)
    if math.isnan(unit):
        angle = generator.random() * math.tau
        radius = math.sqrt(-2.0 * math.log(1.0 - generator.random()))
        unit = math.cos(angle) * radius
        generator.swap_gauss(math.sin(angle) * radius)
    return mu + unit * sigma


def choice(generator: Any, seq: Any) -> Any:
    if len(seq) == 0:
        raise IndexError("Cannot choose from an empty sequence")
    return item(seq, generator.below(len(seq)))


def shuffle(generator: Any, x: Any) -> None:
    for last in range(len(x) - 1, 0, -1):
        other = generator.below(last + 1)
        x[last], x[other] = x[other], x[last]


def choices(generator: Any, population: Any, k: int = 1) -> Any:
    count = len(population)
    if count == 0 and k > 0:
        raise IndexError("Cannot choose from an empty sequence")
    return [item(population, int(generator.random() * count)) for _ in range(k)]


def choices_by_weight(generator: Any, population: Any, weights: Any, k: int = 1) -> Any:
    totals, total = [], 0.0
    for weight in weights:
        total += float(weight)
        totals.append(total)
    return generator.choices(population, cum_weights=totals, k=k)


def choices_by_total(generator: Any, population: Any, totals: Any, k: int = 1) -> Any:
    if len(totals) != len(population):
        raise ValueError("The number of weights does not match the population")
    if len(totals) == 0:
        raise IndexError("Cannot choose from an empty sequence")
    whole = float(totals[len(totals) - 1])
    if whole <= 0.0 or not math.isfinite(whole):
        raise ValueError("Total of weights must be finite and greater than zero")
    chosen = []
    for _ in range(k):
        point, low, high = generator.random() * whole, 0, len(totals) - 1
        while low < high:
            middle = (low + high) // 2
            if point < totals[middle]:
                high = middle
            else:
                low = middle + 1
        chosen.append(item(population, low))
    return chosen


def sample(generator: Any, population: Any, k: int) -> Any:
    count = len(population)
    if k < 0 or k > count:
        raise ValueError("Sample larger than population or is negative")
    table = 1 if k > 5 else 0
    while 0 < table < 3 * k:
        table *= 4
    chosen = []
    if count <= _SMALL_POPULATION + table:
        left = [at for at in range(count)]  # noqa: C416
        for size in range(count, count - k, -1):
            at = generator.below(size)
            chosen.append(item(population, left[at]))
            left[at] = left[size - 1]
    else:
        taken = {-1}
        while len(chosen) < k:
            at = generator.below(count)
            if at not in taken:
                taken.add(at)
                chosen.append(item(population, at))
    return chosen
