"""Programs in Python's everyday style, beside CPython, and PyPy and mypyc if they are installed.

Each file in `programs` is plain Python. For `packed.jit`, only its declarations are changed.
"""

import gc
import importlib.util
import json
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any

import packed
from benchmarks.compiled.linked import load, with_mypyc
from benchmarks.harness import Entrant, Row, Session

FOLDER = Path(__file__).parent / "programs"
PROGRAMS = {
    "routes": "Flooding and shortest paths, with sets and a heap",
    "formulas": "Parsing and evaluating formulas",
    "clinic": "An event simulation with callbacks",
    "visits": "Grouping a log by text",
    "spelling": "Correcting words with a trie and a recursive generator",
    "baskets": "Filling orders, with exceptions and itertools",
}
SIZE = 20_000


def declared(name: str) -> ModuleType:
    """The program, with its classes made records and the fields that hold them references."""
    path = FOLDER / f"{name}.py"
    source = re.sub(r"(?m)^(class \w+):", r"\1(PackedObject, eq=False):", path.read_text())
    for cls in re.findall(r"(?m)^class (\w+)", source):
        source = re.sub(rf"(?m)^(    \w+): {cls}$", rf"\1: Ref[{cls}]", source)
    module = sys.modules[f"declared_{name}"] = ModuleType(f"declared_{name}")
    vars(module).update(PackedObject=packed.PackedObject, Ref=packed.Ref)
    exec(compile(source, path, "exec"), vars(module))
    return module


def entrant(work: Callable[[Any], Any], given: Any) -> Entrant:
    return Entrant(lambda: work(given), prepare=gc.enable)  # collecting is part of the work


def on_pypy(session: Session, name: str, size: int, expected: Any) -> list[float]:
    """The seconds that each run takes."""
    warm_up = 0.1 if session.quick else 1.5
    arguments = Path(__file__).with_name("timer.py"), FOLDER, name, size, session.clock.__name__
    output = subprocess.check_output(["pypy3", "-B", *map(str, (*arguments, warm_up))])
    answer, seconds = json.loads(output)
    # From Python 3.12 on, a sum of floats is rounded differently.
    if not all(abs(a - b) <= 1e-9 * abs(b) for a, b in zip(answer, expected, strict=True)):
        raise AssertionError(f"{name}: PyPy gives {answer}, and CPython gives {expected}")
    return seconds


def race(session: Session, name: str, mypyc: ModuleType | None) -> Row:
    plain, size = load(name, FOLDER / f"{name}.py"), session.size(SIZE)
    given, compiled = plain.prepare(size), packed.jit(declared(name).work)
    start = time.perf_counter()
    compiled(given)
    compiling = {"compiled": [time.perf_counter() - start]}
    ways = {"compiled": compiled, "CPython": plain.work, "mypyc": mypyc and mypyc.work}
    entrants = {way: entrant(work, given) for way, work in ways.items() if work}
    row = session.race(PROGRAMS[name], size, "item", entrants)
    row.at_most("compiled", 0.8, "CPython")
    if shutil.which("pypy3"):
        seconds = on_pypy(session, name, size, plain.work(given))
        row.samples["PyPy"] = [round(1e9 * each / size, 2) for each in seconds]
    session.record(f"{PROGRAMS[name]}: the first call, which compiles", "s", compiling)
    return row


def run(session: Session) -> None:
    session.repeats = min(session.repeats, 7)
    peers = {}
    if importlib.util.find_spec("mypyc"):
        with tempfile.TemporaryDirectory() as folder:
            peers = with_mypyc([FOLDER / f"{name}.py" for name in PROGRAMS], Path(folder))
    rows = [race(session, name, peers.get(name)) for name in PROGRAMS]
    for peer, bound in ("PyPy", 0.5), ("mypyc", 1):
        if peer in rows[0].samples:
            mean = statistics.geometric_mean(row["compiled"] / row[peer] for row in rows)
            row = session.record(
                "The six, as a geometric mean", f"times {peer}", {"compiled": [mean]}
            )
            row.at_most("compiled", bound)
