"""Evaluates annotations in the scope that defines their class."""

from __future__ import annotations

import builtins
import sys
from collections.abc import Mapping
from types import FrameType
from typing import Any


class Undefined(type):
    """Stands for a name that does not exist yet, which only a reference may mention."""

    def __getattr__(cls, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return Undefined(f"{cls.__name__}.{name}", (), {})

    def __getitem__(cls, arguments: object) -> Any:
        return cls


class Scope:
    """Made while the defining code is on the stack, so that its local names can be found."""

    def __init__(self, module: str, qualname: str, own_names: Mapping[str, Any]) -> None:
        self._own_names = own_names
        self._module = getattr(sys.modules.get(module), "__dict__", {})
        self._frames = _defining_frames(module, qualname)

    def __getitem__(self, name: str) -> Any:
        if name in self._own_names:
            return self._own_names[name]
        scopes = [frame.f_locals for frame in self._frames]
        scopes += [frame.f_globals for frame in self._frames]
        for names in (*scopes, self._module, vars(builtins)):
            if name in names:
                return names[name]
        if name.startswith("__") and name.endswith("__"):
            raise KeyError(name)  # a debugger or test runner is looking through a frame's locals
        return Undefined(name, (), {})

    def evaluate(self, source: str) -> Any:
        return eval(source, {}, self)  # type: ignore[arg-type]


def _defining_frames(module: str, qualname: str) -> list[FrameType]:
    """The running functions that enclose the class, innermost first, and then its module."""
    frames = []
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        if frame.f_globals.get("__name__", "builtins") == module:
            function = frame.f_code.co_qualname
            if function == "<module>" or qualname.startswith(f"{function}.<locals>."):
                frames.append(frame)
            if function == "<module>":
                break
        frame = frame.f_back
    return frames


def own_annotations(namespace: Mapping[str, Any], cls: type | None = None) -> dict[str, Any]:
    """The annotations of one class body. Any that cannot be evaluated yet come as strings."""
    if sys.version_info >= (3, 14) and "__annotations__" not in namespace:
        import annotationlib

        annotate = annotationlib.get_annotate_from_class_namespace(namespace)
        if annotate is None:
            return {} if cls is None else dict(annotationlib.get_annotations(cls))
        try:
            return dict(annotate(annotationlib.Format.VALUE))
        except NameError:
            return annotationlib.call_annotate_function(annotate, annotationlib.Format.STRING)
    annotations = namespace.get("__annotations__")
    return dict(annotations) if isinstance(annotations, dict) else {}
