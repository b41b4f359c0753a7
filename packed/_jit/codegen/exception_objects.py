"""The Python side of csrc/bridge/exceptions.c: exceptions from pickles, which caches can hold."""

import functools
import pickle
import sys
import threading
import uuid
from collections.abc import Iterator
from typing import Any

from packed._jit.codegen.emit import BRIDGE
from packed._jit.numba_compat import fill_in_arguments

_classes: dict[str, type] = {}
_delivered = threading.local()


def _descendants(cls: Any) -> Iterator[type]:
    for subclass in reversed(cls.__subclasses__()):
        yield from _descendants(subclass)
    yield cls


def _find_class(token: str, module: str, name: str) -> type:
    """In the process that compiled the code, by its token. In a later one, by its name."""
    if token in _classes:
        return _classes[token]
    found = functools.reduce(
        lambda owner, part: getattr(owner, part, None), name.split("."), sys.modules.get(module)
    )
    if isinstance(found, type):
        return found
    for cls in _descendants(BaseException):
        if (cls.__module__, cls.__qualname__) == (module, name):
            return cls
    raise RuntimeError(f"cached code needs {module}.{name}, which is not there: delete the cache")


class _ClassName:
    """Pickles as an exception class. Numba would copy one from `__main__` or from a function."""

    def __init__(self, cls: type) -> None:
        self.arguments = (uuid.uuid4().hex, cls.__module__, cls.__qualname__)
        _classes[self.arguments[0]] = cls

    def __reduce__(self) -> tuple[Any, ...]:
        return _find_class, self.arguments


@functools.cache
def by_name(cls: type) -> object:
    return cls if cls.__module__ == "builtins" else _ClassName(cls)


class _Delivery:
    """Pickles as the description of the exception that this thread has just delivered."""

    def __reduce__(self) -> tuple[Any, ...]:
        return _take_delivery, ()


DELIVERY = _Delivery()


def _deliver(exception: BaseException) -> tuple[()]:
    _delivered.exception = exception
    return ()


def _take_delivery() -> tuple[Any, ...]:
    return vars(_delivered).pop("exception"), (), None


_load = functools.cache(pickle.loads)


def _rebuild(pickled: bytes, arguments: tuple[Any, ...] | None) -> BaseException:
    cls, args, _ = _load(pickled) if arguments is None else fill_in_arguments(pickled, arguments)
    if cls is None:
        return sys.exception() or RuntimeError("No active exception to reraise")
    exception: BaseException = cls(*args or ())
    return exception


def _new_exception(recipe: bytes, values: tuple[Any, ...]) -> object:
    function, names = _load(recipe)
    count = len(values) - len(names)
    return function(*values[:count], **dict(zip(names, values[count:], strict=True)))


def with_cause(exception: BaseException, cause: BaseException | None) -> BaseException:
    exception.__cause__ = cause
    return exception


def _matches(subject: bytes | BaseException, classes: bytes) -> bool:
    if isinstance(subject, bytes):
        cls = _load(subject)[0] or type(_rebuild(subject, None))
    else:
        cls = type(subject)
    return any(each in cls.__mro__ for each in _load(classes))


BRIDGE.update(deliver=_deliver, rebuild=_rebuild, new_exception=_new_exception, matches=_matches)
