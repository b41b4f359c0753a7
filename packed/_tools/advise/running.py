"""Runs a script as Python would, but with a say in how its own modules are compiled."""

from __future__ import annotations

import contextlib
import os
import sys
import traceback
import types
from collections.abc import Callable, Iterator, Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader


@contextlib.contextmanager
def loading_with(
    compiled: Callable[[str], types.CodeType], applies_to: Callable[[str], bool]
) -> Iterator[None]:
    """Both are given the path of a module that is being imported."""

    class Loader(SourceFileLoader):
        def get_code(self, fullname: str) -> types.CodeType:
            return compiled(self.path)

    class Finder:
        def find_spec(
            self, name: str, path: Sequence[str] | None, target: types.ModuleType | None = None
        ) -> ModuleSpec | None:
            spec = PathFinder.find_spec(name, path, target)
            if not spec or type(spec.loader) is not SourceFileLoader:
                return None
            if not applies_to(spec.loader.path):
                return None
            spec.loader = Loader(name, spec.loader.path)
            return spec

    finder = Finder()
    sys.meta_path.insert(sys.meta_path.index(PathFinder), finder)
    try:
        yield
    finally:
        sys.meta_path.remove(finder)


@contextlib.contextmanager
def as_main(path: str, arguments: list[str]) -> Iterator[dict[str, object]]:
    """Sets the interpreter up as `python path arguments` would, and gives the script's globals."""
    module = types.ModuleType("__main__")
    module.__file__ = path
    folder = os.path.dirname(os.path.realpath(path))
    saved = sys.modules["__main__"], sys.argv, sys.path[0]
    sys.modules["__main__"], sys.argv, sys.path[0] = module, [path, *arguments], folder
    try:
        yield vars(module)
    finally:
        sys.modules["__main__"], sys.argv, sys.path[0] = saved


def status_of(code: types.CodeType, namespace: dict[str, object]) -> int:
    """Runs a script's code, and prints what Python would if it fails."""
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
