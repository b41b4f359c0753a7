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

FILES, OUTCOME = "files", "outcome"


class Outcome(NamedTuple):
    compiling: float  # seconds
    explaining: float  # which a real run would not spend
    slow_lines: list[str]


class _Compilations:
    """Stands in for the compiler's entry, to time it and to ask what it leaves to CPython."""

    def __init__(self) -> None:
        start = time.perf_counter()
        from packed._compiler import pipeline

        self._compile = pipeline.compile_version
        pipeline.compile_version = self
        self.outcome = Outcome(time.perf_counter() - start, 0.0, [])

    def __call__(
        self,
        function: FunctionType,
        arguments: tuple[object, ...],
        options: Options,
        changed: frozenset[tuple[int, str]],
    ) -> Version | None:
        start = time.perf_counter()
        version = self._compile(function, arguments, options, changed)
        middle = time.perf_counter()
        compiling, explaining, lines = self.outcome
        lines += [each for each in _slow_lines(function, arguments) if each not in lines]
        explaining += time.perf_counter() - middle
        self.outcome = Outcome(compiling + middle - start, explaining, lines)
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

    compilations = _Compilations()
    try:
        with (
            as_main(script, arguments) as namespace,
            loading_with(compiled, lambda path: os.path.realpath(path) in files),
        ):
            return status_of(compiled(script), namespace)
    finally:
        (folder / OUTCOME).write_bytes(marshal.dumps(tuple(compilations.outcome)))


if __name__ == "__main__":
    sys.exit(_main(Path(sys.argv[1]), sys.argv[2], sys.argv[3:]))
