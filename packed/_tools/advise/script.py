"""Runs a script as `__main__`, profiling every class that it defines."""

from __future__ import annotations

import ast
import contextlib
import os
import sys
import traceback
import types
from collections.abc import Iterator
from typing import Any

from packed._tools.advise.report import Report
from packed._tools.recording.classes import refusal
from packed._tools.recording.recorder import Recorder

_WATCHER = "__packed_watch__"


def compile_script(path: str) -> types.CodeType:
    """Gives each class an outermost decorator: taps must go on after `@dataclass` has run."""
    with open(path, "rb") as file:
        module = ast.parse(file.read(), path)
    for node in ast.walk(module):
        if isinstance(node, ast.ClassDef):
            first = node.decorator_list[0] if node.decorator_list else node
            node.decorator_list.insert(0, ast.copy_location(ast.Name(_WATCHER, ast.Load()), first))
    return compile(module, path, "exec", dont_inherit=True)


@contextlib.contextmanager
def _as_main(path: str, arguments: list[str]) -> Iterator[dict[str, Any]]:
    module = types.ModuleType("__main__")
    module.__file__ = path
    saved = sys.modules["__main__"], sys.argv, sys.path[0]
    sys.modules["__main__"], sys.argv, sys.path[0] = (
        module,
        [path, *arguments],
        os.path.dirname(path),
    )
    try:
        yield vars(module)
    finally:
        sys.modules["__main__"], sys.argv, sys.path[0] = saved


def run_script(code: types.CodeType, arguments: list[str]) -> tuple[Report, int]:
    """The report, and the status that the script would have exited with."""
    path = code.co_filename
    with _as_main(path, arguments) as namespace, Recorder() as recorder:

        def watch(defined: Any) -> Any:
            if refusal(defined) is None:
                recorder.watch(defined)
            return defined

        namespace[_WATCHER] = watch
        return Report(recorder, path), _status_of(code, namespace)


def _status_of(code: types.CodeType, namespace: dict[str, Any]) -> int:
    try:
        exec(code, namespace)
    except SystemExit as request:
        if request.code is None or isinstance(request.code, int):
            return request.code or 0
        print(request.code, file=sys.stderr)
        return 1
    except (Exception, KeyboardInterrupt) as error:
        scripts_frames = error.__traceback__ and error.__traceback__.tb_next
        traceback.print_exception(error.with_traceback(scripts_frames))
        return 130 if isinstance(error, KeyboardInterrupt) else 1
    return 0
