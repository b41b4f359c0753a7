"""`packed.jit`. Numba is imported when the first function is decorated."""

from __future__ import annotations

from collections.abc import Callable
from types import FunctionType
from typing import Any, TypeVar, overload

from packed._jit import register

_F = TypeVar("_F", bound=Callable[..., Any])


@overload
def jit(function: _F, /, **options: Any) -> _F: ...
@overload
def jit(signatures: str | list[Any] | None = None, /, **options: Any) -> Callable[[_F], _F]: ...
def jit(target: Any = None, /, **options: Any) -> Any:
    """Compiles a function with Numba, along with the methods and plain functions that it calls.

    Arithmetic gives Python's answer or raises, and stores and indexes are checked. With
    `exact=False`, integers wrap at 64 bits and `math` gives NaN. With `checked=False`, stores wrap
    too, and a NumPy array's indexes go unchecked unless `boundscheck=True`. With `float32=True`,
    arithmetic on `f32` fields is done in 32 bits. Numba's options, such as `parallel`, `cache`,
    `fastmath` and `nogil`, are taken too.
    """
    try:
        import numba
    except ImportError as error:
        raise ImportError(
            'packed.jit needs Numba: install the "jit" extra, packed-objects[jit]', name="numba"
        ) from error
    register()
    from packed._jit.dispatcher import compile_function

    is_signature = isinstance(target, str | list | tuple | numba.core.typing.Signature)
    signatures = (target if isinstance(target, list) else [target]) if is_signature else []

    def decorate(function: Any) -> Any:
        if not isinstance(function, FunctionType):
            raise TypeError(f"packed.jit takes a Python function, not {type(function).__name__}")
        return compile_function(function, signatures, options)

    return decorate if target is None or is_signature else decorate(target)
