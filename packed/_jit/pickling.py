"""A compiled function pickles as its plain function and its options.

The user's own pickler carries the function, so it goes by name or by value as it would undecorated,
and its classes and globals are those of the rest of the pickle. Pickles name `rebuild_function`:
never rename it or change what it accepts.
"""

import functools
import sys
from types import FunctionType
from typing import Any

from packed._jit.decorator import jit

# A decorator takes the plain function's name, so pickle finds it under this attribute instead.
_PLAIN = "._plain"


def _found(module: str, qualified_name: str) -> Any:
    names = qualified_name.split(".")
    return functools.reduce(lambda o, n: getattr(o, n, None), names, sys.modules.get(module))


class FunctionPickling:
    def plain_function(self) -> FunctionType:
        function: FunctionType = vars(self)["py_func"]
        return function

    def settings(self) -> tuple[list[Any], dict[str, Any]]:
        """The signatures that are fixed, and the options."""
        raise NotImplementedError

    def arrive(self, signatures: list[Any]) -> None:
        """Called once the unpickled function is whole."""
        raise NotImplementedError

    @property
    def _plain(self) -> object:
        """A copy of the function as it is now. Pickle needs it to be the same object each time."""
        function = self.plain_function()
        new = FunctionType(function.__code__, function.__globals__, closure=function.__closure__)
        twin: FunctionType = vars(self).setdefault("_plain", new)
        for name in ("code", "defaults", "kwdefaults", "annotations", "module", "name", "doc"):
            setattr(twin, f"__{name}__", getattr(function, f"__{name}__"))
        twin.__qualname__ = function.__qualname__ + _PLAIN
        return twin

    def __reduce_ex__(self, protocol: Any) -> str | tuple[Any, ...]:
        function, (signatures, options) = self.plain_function(), self.settings()
        named = _found(function.__module__, function.__qualname__)
        if named is self and protocol < 4:  # these would pickle this again to reach its attribute
            return function.__qualname__
        sent = function if named is function else self._plain
        return rebuild_function, (sent, sent is not function, signatures, options)

    def __copy__(self) -> Any:
        return self

    def __deepcopy__(self, memo: dict[int, Any]) -> Any:
        return self


def rebuild_function(
    function: FunctionType, is_copy: bool, signatures: list[Any], options: dict[str, Any]
) -> Any:
    """A function that refers to itself comes here twice, at first without its name or globals."""
    name = function.__qualname__.removesuffix(_PLAIN)
    if is_copy and name == function.__qualname__:
        return vars(function).setdefault("_compiled", jit(function, **options))
    named = _found(function.__module__, name)
    if isinstance(named, FunctionPickling) and named._plain is function:
        return named
    function.__qualname__ = name
    compiled = vars(function).pop("_compiled", None) or jit(function, **options)
    if isinstance(compiled, FunctionPickling):  # unless compiling is turned off here
        compiled.arrive(signatures)
    return compiled
