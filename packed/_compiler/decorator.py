"""`packed.jit`. The compiler is imported when the first function is compiled."""

from __future__ import annotations

from collections.abc import Callable
from importlib.util import find_spec
from types import FunctionType
from typing import TYPE_CHECKING, TypeVar, overload

if TYPE_CHECKING:
    from packed._compiler.options import Options
    from packed._compiler.runtime.dispatcher import Version
    from packed._compiler.runtime.watches import Change

_F = TypeVar("_F", bound=Callable[..., object])


@overload
def jit(function: _F, /, **options: object) -> _F: ...
@overload
def jit(**options: object) -> Callable[[_F], _F]: ...
def jit(function: object = None, /, **options: object) -> object:
    """Compiles a function, along with the methods and plain functions that it calls.

    With no options it gives Python's answer, or raises where an integer grows past 64 bits.
    `exact=False` lets integers wrap, and `checked=False` lets stores wrap too. `fastmath`,
    `float32` and `error_model="numpy"` relax floats and division. `parallel=True` splits `prange`
    loops among threads, `nogil=True` lets other threads run, and `cache=True` keeps machine code
    between processes.
    """
    from packed._compiler.options import parse
    from packed._compiler.runtime.dispatcher import Dispatcher

    if find_spec("llvmlite") is None:
        message = 'packed.jit needs llvmlite: install the "jit" extra, packed-objects[jit]'
        raise ImportError(message, name="llvmlite")
    parsed = parse(**options)

    def decorate(plain: FunctionType) -> Dispatcher:
        return Dispatcher(plain, parsed, compile_version)

    return decorate if function is None else decorate(function)  # type: ignore[arg-type]


def compile_version(
    function: FunctionType,
    arguments: tuple[object, ...],
    options: Options,
    changed: frozenset[Change],
) -> Version | None:
    """Pickles name this function."""
    from packed._compiler.runtime.interrupts import holding_back_ctrl_c

    with holding_back_ctrl_c():
        from packed._compiler import pipeline

        return pipeline.compile_version(function, arguments, options, changed)
