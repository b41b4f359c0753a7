"""Runs a program with and without its patch, and compares their output and their times."""

from __future__ import annotations

import itertools
import marshal
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from packed._tools.advise import trial

_SLOW_LINES_SHOWN = 20


class Run(NamedTuple):
    status: int
    output: list[str]
    errors: str
    outcome: trial.Outcome | None  # None if it left by `os._exit`, or was killed


class Timing:
    def __init__(self, script: str, arguments: list[str], folder: str) -> None:
        """Runs the original, from `folder`."""
        self._command, self._folder = [script, *arguments], folder
        self.original = self.run({})

    def run(self, files: dict[Path, bytes]) -> Run:
        """Runs the program in a new process, with these contents for some of its files."""
        with tempfile.TemporaryDirectory() as name:
            contents = {str(path): text for path, text in files.items()}
            Path(name, trial.FILES).write_bytes(marshal.dumps(contents))
            done = subprocess.run(
                [sys.executable, "-m", trial.__name__, name, *self._command],
                cwd=self._folder,
                env={"PYTHONHASHSEED": "0", **os.environ},  # so that sets of text keep one order
                stdin=subprocess.DEVNULL,
                capture_output=True,
                text=True,
                errors="backslashreplace",
                check=False,
            )
            path = Path(name, trial.OUTCOME)
            outcome = trial.Outcome(*marshal.loads(path.read_bytes())) if path.exists() else None
        return Run(done.returncode, done.stdout.splitlines(), done.stderr, outcome)

    def difference(self, patched: Run) -> str | None:
        """Lines that differ between two runs of the original, as times do, are not compared."""
        if patched.status != self.original.status:
            return f"The patched program ended with status {patched.status}:\n{patched.errors}"
        if patched.output == self.original.output:
            return None
        lines = itertools.zip_longest(self.original.output, self.run({}).output, patched.output)
        for number, (first, second, new) in enumerate(lines, 1):
            if first == second != new:
                return f"Line {number} of the output was {first!r}, and is now {new!r}."
        return None

    def is_slower(self, patched: Run) -> bool:
        """Whether it is so even without the compiling."""
        old, new = self.original.outcome, patched.outcome
        return old is not None and new is not None and new.seconds - new.compiling > old.seconds

    def summary(self, patched: Run) -> Iterator[str]:
        is_same = patched.output == self.original.output
        yield "The output is the same" + ("." if is_same else ", but for lines that always vary.")
        old, new = self.original.outcome, patched.outcome
        if old is None or new is None:
            yield "The program ended abruptly, so it could not be timed."
            return
        yield f"  original  {old.seconds:6.2f} s"
        yield f"  patched   {new.seconds:6.2f} s, with {new.compiling:.2f} s of compiling"
        if new.seconds > old.seconds and not self.is_slower(patched):
            yield "This run is too short to repay the compiling. cache=True saves part of it."
        if new.slow_lines:
            yield "These lines of the patched program's loops still call the interpreter:"
            yield from (f"  {line}" for line in new.slow_lines[:_SLOW_LINES_SHOWN])
        if len(new.slow_lines) > _SLOW_LINES_SHOWN:
            yield f"  and {len(new.slow_lines) - _SLOW_LINES_SHOWN} more: see packed.explain"
