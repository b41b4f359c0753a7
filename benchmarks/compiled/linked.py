"""Programs of linked objects, beside their plain versions under CPython and under mypyc."""

import gc
import importlib
import importlib.util
import random
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
import tracemalloc
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

from benchmarks.harness import SLOTS, Entrant, Row, Session, footprint

PLAIN = Path(__file__).parents[2] / "examples" / "plain"


class Program(NamedTuple):
    title: str
    length: int  # of a timed run, in units
    unit: str
    build: Callable[[ModuleType], Any]
    advance: Callable[[Callable[..., Any], Any, int], Any]  # given `simulate`, state and length
    answer: Callable[[Any], Any]


PROGRAMS = {
    "barnes_hut": Program(
        "Barnes-Hut, 1,000 bodies",
        4,
        "step",
        lambda module: module.galaxy(1000, 1),
        lambda simulate, bodies, steps: simulate(bodies, steps, 0.01),
        lambda bodies: [body.vx for body in bodies],
    ),
    "predators": Program(
        "Predators and prey, 60 by 60",
        100,
        "step",
        lambda module: module.World(60),
        lambda simulate, world, steps: simulate(world, steps),
        lambda world: (world.births, len(world.animals)),
    ),
    "job_shop": Program(
        "Job shop, 100 machines",
        500,
        "unit of time",
        lambda module: module.Shop(100),
        lambda simulate, shop, span: simulate(shop, shop.now + span),
        lambda shop: (shop.finished, shop.time_in_shop),
    ),
}


def load(name: str, path: Path) -> ModuleType:
    spec = importlib.util.spec_from_file_location(name, path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def with_mypyc(sources: list[Path], folder: Path) -> dict[str, ModuleType]:
    copies = [Path(shutil.copy(source, folder)) for source in sources]
    command = [sys.executable, "-m", "mypyc", *(copy.name for copy in copies)]
    subprocess.run(command, cwd=folder, check=True, stdout=subprocess.DEVNULL)
    sys.path.insert(0, str(folder))
    try:
        return {copy.stem: importlib.import_module(copy.stem) for copy in copies}
    finally:
        sys.path.remove(str(folder))


def with_slots(name: str) -> ModuleType:
    """The plain program, with each class's annotated fields as its `__slots__`."""

    def build_class(body, title, *bases):
        names = __build_class__(body, title, *bases).__annotations__
        fields = [field for field, kind in names.items() if not kind.startswith("ClassVar")]

        def slotted(title, bases, namespace):
            return type(title, bases, {**namespace, "__slots__": fields})

        return __build_class__(body, title, *bases, metaclass=slotted)

    module = ModuleType(name)
    module.__builtins__ = {**vars(sys.modules["builtins"]), "__build_class__": build_class}
    exec((PLAIN / f"{name}.py").read_text(), vars(module))
    return module


def started(program: Program, module: ModuleType) -> Any:
    random.seed(1)
    return program.build(module)


def entrant(program: Program, module: ModuleType, simulate: Any, length: int) -> Entrant:
    state = None

    def prepare():
        nonlocal state
        state = started(program, module)
        gc.collect(1)
        gc.enable()  # these programs make cycles, so collecting is part of their work

    return Entrant(
        lambda: program.advance(simulate, state, length),
        lambda _: program.answer(state),
        prepare=prepare,
    )


def race(session: Session, name: str, ours: ModuleType, mypyc: ModuleType) -> Row:
    program, plain = PROGRAMS[name], load(name, PLAIN / f"{name}.py")
    length = session.size(program.length)
    entrants = {
        "compiled": entrant(program, ours, ours.simulate, length),
        "mypyc": entrant(program, mypyc, mypyc.simulate, length),
        "CPython": entrant(program, plain, plain.simulate, length),
        "interpreted": entrant(program, ours, ours.simulate.py_func, length),
    }
    row = session.race(program.title, length, program.unit, entrants)
    row.at_most("compiled", 1.25, "mypyc")
    row.at_most("interpreted", 1.5, "CPython")
    if name == "barnes_hut":
        row.faster("compiled", 20, "CPython")
    return row


def peak_kilobytes(program: Program, module: ModuleType, length: int) -> float:
    gc.collect()
    tracemalloc.start()
    program.advance(module.simulate, started(program, module), length)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1000


def measure_memory(session: Session, name: str, ours: ModuleType) -> None:
    program = PROGRAMS[name]
    length = max(session.size(program.length) // 2, 2)
    ways = {"compiled": ours, SLOTS: with_slots(name)}
    peaks = {way: [peak_kilobytes(program, module, length)] for way, module in ways.items()}
    session.record(f"{program.title}: peak allocated", "kB", peaks).at_most("compiled", 1, SLOTS)

    def long_run():
        gc.enable()
        program.advance(ours.simulate, state, 100 * length)

    state = started(program, ours)
    program.advance(ours.simulate, state, 2 * length)
    growth = {"compiled": [footprint(long_run).peak / 1e6]}
    work = f"{program.title}: resident growth during one call 50 times as long"
    session.record(work, "MB", growth).at_most("compiled", 1)


def run(session: Session) -> None:
    session.repeats = min(session.repeats, 7)
    with tempfile.TemporaryDirectory() as folder:
        peers = with_mypyc([PLAIN / f"{name}.py" for name in PROGRAMS], Path(folder))
    ratios = []
    for name, program in PROGRAMS.items():
        ours = importlib.import_module(f"examples.{name}")
        state, start = started(program, ours), time.perf_counter()
        program.advance(ours.simulate, state, 1)
        compiling = {"compiled": [time.perf_counter() - start]}
        row = race(session, name, ours, peers[name])
        ratios.append(row["compiled"] / row["mypyc"])
        session.record(f"{program.title}: the first call, which compiles", "s", compiling)
        measure_memory(session, name, ours)
    mean = {"compiled": [statistics.geometric_mean(ratios)]}
    session.record("The three, as a geometric mean", "times mypyc", mean).at_most("compiled", 1)
