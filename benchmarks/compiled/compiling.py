"""How long the first call takes, and how that grows with the size of the function."""

import subprocess
import sys
import time

import packed
from benchmarks.harness import Session, footprint, in_fresh_process

ONE_LINE = {
    "packed": """
import packed
class Point(packed.PackedObject):
    x: packed.i32
    y: packed.i32
    z: packed.i32
@packed.jit
def accumulate(points):
    for p in points:
        p.x += p.y * p.z
accumulate(packed.Pile[Point].zeros(8))
""",
    "Numba on arrays": """
import numba, numpy
@numba.njit
def accumulate(x, y, z):
    for i in range(len(x)):
        x[i] += y[i] * z[i]
accumulate(*numpy.zeros((3, 8), numpy.int32))
""",
}


def branches(count: int) -> str:
    tests = (f"    if n % {i + 2} == 1:\n        total += {i}\n" for i in range(count))
    return f"def run(n):\n    total = 0\n{''.join(tests)}    return total"


def branches_on_items(count: int) -> str:
    tests = (
        f"        if items[{i % 3}] == {i}:\n            total += items[1]\n" for i in range(count)
    )
    start = "def run(n):\n    items, total = [n, 2, 3], 0\n    for _ in range(n):\n"
    return f"{start}{''.join(tests)}    return total"


def try_blocks(count: int) -> str:
    block = (
        "    try:\n        total += 99 // (n - {})\n    except ZeroDivisionError:\n        n += 1\n"
    )
    return f"def run(n):\n    total = 0\n{''.join(map(block.format, range(count)))}    return total"


def helpers(count: int) -> str:
    chain = (f"def step{i + 1}(n):\n    return step{i}(n + {i}) % 1000\n" for i in range(count))
    return f"def step0(n):\n    return n\n{''.join(chain)}def run(n):\n    return step{count}(n)"


def recursive_methods(count: int) -> str:
    methods = (
        f"    def visit{i}(self, n):\n        if n <= 0:\n            return self.value\n"
        f"        return self.visit{(i + 1) % count}(n - 1) + self.visit{(i + 2) % count}(n - 2)\n"
        for i in range(count)
    )
    return (
        f"class Node(PackedObject):\n    value: int\n{''.join(methods)}"
        "def run(n):\n    return Node(1).visit0(n)"
    )


# What there is more of, the source with so many of them, and the smaller number.
SHAPES = [
    ("branches", branches, 100),
    ("branches", branches, 500),
    ("branches on a list's items", branches_on_items, 40),
    ("`try` blocks", try_blocks, 20),
    ("`try` blocks", try_blocks, 100),
    ("helpers", helpers, 80),
    ("recursive methods", recursive_methods, 30),
]


def cost_of_compiling(source: str) -> tuple[float, float]:
    """In seconds and in megabytes, once the compiler has started."""
    packed.jit(lambda n: n + 1)(1)
    names = {"PackedObject": packed.PackedObject, "__name__": "generated"}
    exec(source, names)
    compiled = packed.jit(names["run"])
    cost = footprint(lambda: compiled(5))
    assert compiled.signatures and cost.result == names["run"](5)
    return cost.seconds, cost.peak / 1e6


def race_first_call(session: Session) -> None:
    times = {way: [] for way in ONE_LINE}
    for way in [*ONE_LINE] * (1 if session.quick else 7):
        start = time.perf_counter()
        subprocess.run([sys.executable, "-c", ONE_LINE[way]], check=True)
        times[way].append(time.perf_counter() - start)
    row = session.record("A process that compiles and runs a one-line loop", "s", times)
    row.at_most("packed", 0.35, "Numba on arrays")


def run(session: Session) -> None:
    race_first_call(session)
    for name, source, count in SHAPES:
        count = max(count // 25, 2) if session.quick else count
        many, few = f"{10 * count:,} {name}", f"{count} {name}"
        costs = {
            many: in_fresh_process(cost_of_compiling, source(10 * count)),
            few: in_fresh_process(cost_of_compiling, source(count)),
        }
        for at, (measure, unit) in enumerate([("time", "s"), ("memory", "MB")]):
            samples = {size: [cost[at]] for size, cost in costs.items()}
            row = session.record(f"Compiling ten times {few}: {measure}", unit, samples)
            row.at_most(many, 15, few)
