"""Runs a program with and without its patch, and compares their output and their times."""

from __future__ import annotations

import itertools
import marshal
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from packed._tools.advise import trial

_SLOW_LINES_SHOWN = 20


class Run(NamedTuple):
    status: int
    output: list[str]
    errors: str
    seconds: float
    compiling: float = 0.0  # the part of `seconds` that does not grow with the input
    slow_lines: tuple[str, ...] = ()


class Timing:
    def __init__(self, script: str, arguments: list[str], folder: str) -> None:
        """Runs the original, from `folder`."""
        self._command, self._folder = [script, *arguments], folder
        self.original = self._run()

    def _run(self, *before: str) -> Run:
        start = time.perf_counter()
        done = subprocess.run(
            [sys.executable, *before, *self._command],
            cwd=self._folder,
            env={"PYTHONHASHSEED": "0", **os.environ},  # so that sets of text keep one order
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="backslashreplace",
            check=False,
        )
        seconds = time.perf_counter() - start
        return Run(done.returncode, done.stdout.splitlines(), done.stderr, seconds)

    def run_patched(self, files: dict[Path, bytes]) -> Run:
        with tempfile.TemporaryDirectory() as name:
            contents = {str(path): text for path, text in files.items()}
            Path(name, trial.FILES).write_bytes(marshal.dumps(contents))
            run = self._run("-m", trial.__name__, name)
            if not Path(name, trial.OUTCOME).exists():  # it left by `os._exit`, or was killed
                return run
            outcome = trial.Outcome(*marshal.loads(Path(name, trial.OUTCOME).read_bytes()))
        return run._replace(
            seconds=run.seconds - outcome.explaining,
            compiling=outcome.compiling,
            slow_lines=tuple(outcome.slow_lines),
        )

    def difference(self, patched: Run) -> str | None:
        """Lines that differ between two runs of the original, as times do, are not compared."""
        if patched.status != self.original.status:
            return f"The patched program ended with status {patched.status}:\n{patched.errors}"
        if patched.output == self.original.output:
            return None
        lines = itertools.zip_longest(self.original.output, self._run().output, patched.output)
        for number, (first, second, new) in enumerate(lines, 1):
            if first == second != new:
                return f"Line {number} of the output was {first!r}, and is now {new!r}."
        return None

    def is_faster(self, patched: Run) -> bool:
        return patched.seconds - patched.compiling < self.original.seconds

    def summary(self, patched: Run) -> Iterator[str]:
        is_same = patched.output == self.original.output
        yield "The output is the same" + ("." if is_same else ", but for lines that always vary.")
        yield f"  original  {self.original.seconds:6.2f} s"
        yield f"  patched   {patched.seconds:6.2f} s, with {patched.compiling:.2f} s of compiling"
        if patched.seconds > self.original.seconds and self.is_faster(patched):
            yield "This run is too short to repay the compiling. cache=True saves part of it."
        if patched.slow_lines:
            yield "These lines of its loops still call the interpreter:"
            yield from (f"  {line}" for line in patched.slow_lines[:_SLOW_LINES_SHOWN])
        if len(patched.slow_lines) > _SLOW_LINES_SHOWN:
            yield f"  and {len(patched.slow_lines) - _SLOW_LINES_SHOWN} more: see packed.explain"
