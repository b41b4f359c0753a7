"""Runs a program as if a patch had been applied, without touching its files.

`timing.py` starts it as `python -m ... FOLDER script [args]`. FOLDER has the changed files, and
gets the outcome.
"""

from __future__ import annotations

import importlib.util
import linecache
import marshal
import os
import sys
import time
from pathlib import Path
from types import CodeType, FunctionType
from typing import TYPE_CHECKING, NamedTuple

from packed._tools.advise.running import as_main, loading_with, status_of

if TYPE_CHECKING:
    from packed._compiler.options import Options
    from packed._compiler.runtime.dispatcher import Version
    from packed._compiler.runtime.watches import Change

FILES, OUTCOME = "files", "outcome"


class Outcome(NamedTuple):
    """Times are the processor's, since other work on the machine disturbs those least."""

    seconds: float
    compiling: float  # the part of `seconds` that does not grow with the input
    slow_lines: list[str]


def _clock() -> float:
    times = os.times()
    return time.process_time() + times.children_user + times.children_system


class _Compilations:
    """Stands in for the compiler's entry, to time it and to ask what it leaves to CPython."""

    def __init__(self) -> None:
        self.compiling = self.explaining = 0.0
        self.slow_lines: dict[str, None] = {}

    def install(self) -> None:
        start = _clock()
        from packed._compiler import pipeline

        self._compile, pipeline.compile_version = pipeline.compile_version, self
        self.compiling += _clock() - start

    def __call__(
        self,
        function: FunctionType,
        arguments: tuple[object, ...],
        options: Options,
        changed: frozenset[Change],
    ) -> Version | None:
        start = _clock()
        version = self._compile(function, arguments, options, changed)
        middle = _clock()
        self.slow_lines |= dict.fromkeys(_slow_lines(function, arguments))
        self.compiling += middle - start
        self.explaining += _clock() - middle
        return version


def _slow_lines(function: FunctionType, arguments: tuple[object, ...]) -> list[str]:
    from inspect import BoundArguments, signature

    from packed._tools.explanation import explain

    named = dict(zip(function.__code__.co_varnames, arguments, strict=False))
    bound = BoundArguments(signature(function, follow_wrapped=False), named)
    return [
        f"{os.path.basename(line.file)}, line {line.number}: {line.source.strip()}\n    "
        + ", ".join(what for what, repeats in line.fallbacks.items() if repeats)
        for line in explain(function, *bound.args, **bound.kwargs).slow_lines
    ]


def _main(folder: Path, script: str, arguments: list[str]) -> int:
    files: dict[str, bytes] = marshal.loads((folder / FILES).read_bytes())

    def compiled(path: str) -> CodeType:
        source = files.get(os.path.realpath(path)) or Path(path).read_bytes()
        lines = importlib.util.decode_source(source).splitlines(keepends=True)
        linecache.cache[path] = (len(source), None, lines, path)
        return compile(source, path, "exec", dont_inherit=True)

    start, compilations = _clock(), _Compilations()
    if files:
        compilations.install()
    try:
        with (
            as_main(script, arguments) as namespace,
            loading_with(compiled, lambda path: os.path.realpath(path) in files),
        ):
            return status_of(compiled(script), namespace)
    finally:
        seconds = _clock() - start - compilations.explaining
        outcome = seconds, compilations.compiling, list(compilations.slow_lines)
        (folder / OUTCOME).write_bytes(marshal.dumps(outcome))


if __name__ == "__main__":
    sys.exit(_main(Path(sys.argv[1]), sys.argv[2], sys.argv[3:]))
