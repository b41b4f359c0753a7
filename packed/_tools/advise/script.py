"""Runs a script as `__main__`, watching every class that the program's own modules define."""

from __future__ import annotations

import ast
import builtins
import contextlib
import os
import types
from collections.abc import Iterator
from pathlib import Path

from packed._tools.advise.report import Report
from packed._tools.advise.running import as_main, loading_with, status_of
from packed._tools.recording.classes import refusal
from packed._tools.recording.program_files import is_programs_file
from packed._tools.recording.recorder import Recorder

_WATCHER = "__packed_watch__"
# How many accesses to a family of classes are counted. Telling whether a child can be inlined takes
# all of them, while a patch needs only types.
_COUNTED_FOR_INLINING, _COUNTED_FOR_A_PATCH = 300_000, 3000


def compile_script(path: str) -> types.CodeType:
    """Gives each class an outermost decorator: taps must go on after `@dataclass` has run."""
    with open(path, "rb") as file:
        module = ast.parse(file.read(), path)
    for node in ast.walk(module):
        if isinstance(node, ast.ClassDef):
            first = node.decorator_list[0] if node.decorator_list else node
            node.decorator_list.insert(0, ast.copy_location(ast.Name(_WATCHER, ast.Load()), first))
    return compile(module, path, "exec", dont_inherit=True)


def root_of(script: str) -> Path:
    """The folder whose modules are the program's own: the current one, if the script is in it."""
    folder, current = Path(os.path.realpath(script)).parent, Path(os.path.realpath("."))
    return current if folder.is_relative_to(current) else folder


@contextlib.contextmanager
def _watching(recorder: Recorder, root: Path, files: list[str]) -> Iterator[None]:
    def watch(defined: type) -> type:
        if refusal(defined) is None:
            recorder.watch(defined)
        return defined

    def is_own(path: str) -> bool:
        return Path(os.path.realpath(path)).is_relative_to(root) and is_programs_file(path)

    def compiled(path: str) -> types.CodeType:
        files.append(path)
        return compile_script(path)

    setattr(builtins, _WATCHER, watch)
    try:
        with loading_with(compiled, is_own):
            yield
    finally:
        delattr(builtins, _WATCHER)


def run_script(
    code: types.CodeType, arguments: list[str], inlines: bool = True
) -> tuple[Report, int]:
    """The report, and the status that the script would have exited with."""
    path = code.co_filename
    files = [path]
    with (
        as_main(path, arguments) as namespace,
        Recorder(_COUNTED_FOR_INLINING if inlines else _COUNTED_FOR_A_PATCH) as recorder,
        _watching(recorder, root_of(path), files),
        recorder.work.timed(),
    ):
        return Report(recorder, files, inlines), status_of(code, namespace)
