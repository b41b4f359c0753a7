"""Puts taps on a class's special methods, and takes them off again."""

from __future__ import annotations

import functools
import sys
import threading
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from packed._tools.recording.classes import is_packed

if TYPE_CHECKING:
    from packed._tools.recording.recorder import Recorder

_ABSENT: Any = object()
_tapped: set[type] = set()
_tapped_lock = threading.Lock()


class Hooks:
    """The taps on one class.

    A call may pass through the taps of several bases. Only the one on the object's own class
    reports it, except that every constructor reports, so that nesting is known.
    """

    def __init__(self, cls: type, recorder: Recorder) -> None:
        self._cls = cls
        self._recorder = recorder
        self._originals: dict[str, Any] = {}

    def install(self) -> None:
        cls = self._cls
        with _tapped_lock:
            if cls in _tapped:
                raise RuntimeError(f"{cls.__name__} is already being profiled by another block")
            _tapped.add(cls)
        taps = {
            "__init__": self._init,
            "__getattribute__": self._getattribute,
            "__setattr__": self._setattr,
        }
        if not is_packed(cls):
            # Classes with __slots__ have no weak references, so only __del__ tells of a death.
            taps |= {"__del__": self._del, "__delattr__": self._delattr}
            for name in ("__eq__", "__hash__", "__repr__"):
                if getattr(cls, name) is not None:
                    taps[name] = functools.partial(self._note_use, name)
        try:
            for name, make_tap in taps.items():
                original = vars(cls).get(name, _ABSENT)
                tap = make_tap(self._next_method(name, original))
                if original is not _ABSENT:
                    functools.update_wrapper(tap, original)
                setattr(cls, name, tap)
                self._originals[name] = original
        except BaseException:
            self._restore()
            raise

    def remove(self) -> None:
        if self._originals:
            self._restore()

    def install_instead(self, taps: dict[str, Callable[..., object]]) -> None:
        """Puts these on, once the usual ones have been removed."""
        for name, tap in taps.items():
            self._originals[name] = vars(self._cls).get(name, _ABSENT)
            setattr(self._cls, name, tap)

    def _restore(self) -> None:
        while self._originals:
            name, original = self._originals.popitem()
            if original is _ABSENT:
                delattr(self._cls, name)
            else:
                setattr(self._cls, name, original)
        with _tapped_lock:
            _tapped.discard(self._cls)

    def _next_method(self, name: str, original: Any) -> Callable[..., Any]:
        """What the call would have reached without the tap."""
        cls: Any = self._cls

        def own(instance: Any, /, *args: Any, **kwargs: Any) -> Any:
            return original.__get__(instance, type(instance))(*args, **kwargs)

        def inherited(instance: Any, /, *args: Any, **kwargs: Any) -> Any:
            method = getattr(super(cls, instance), name, None)
            if method is None:  # object has no __del__
                return None
            if name == "__init__" and _new_takes_the_arguments(instance, method):
                return None
            return method(*args, **kwargs)

        return inherited if original is _ABSENT else own

    def _init(self, proceed: Callable[..., Any]) -> Callable[..., Any]:
        recorder = self._recorder

        def __init__(instance: Any, /, *args: Any, **kwargs: Any) -> Any:
            recorder.begin_construction(instance)
            succeeded = False
            try:
                result = proceed(instance, *args, **kwargs)
                succeeded = True
                return result
            finally:
                recorder.end_construction(instance, succeeded)

        return __init__

    def _getattribute(self, proceed: Callable[..., Any]) -> Callable[..., Any]:
        recorder, cls = self._recorder, self._cls

        def __getattribute__(instance: Any, name: str) -> Any:
            if not recorder.is_reported_by(cls, instance):
                return proceed(instance, name)
            try:
                value = proceed(instance, name)
            except AttributeError:
                recorder.missed(instance, name)
                raise
            other_holders = sys.getrefcount([value][0]) - SOLE_REFERENCES
            recorder.read(instance, name, value, other_holders, sys._getframe(1))
            return value

        return __getattribute__

    def _setattr(self, proceed: Callable[..., Any]) -> Callable[..., Any]:
        recorder, cls = self._recorder, self._cls

        def __setattr__(instance: Any, name: str, value: Any) -> None:
            actual = type(instance)
            reports = recorder.is_reported_by(cls, instance)
            if reports:
                recorder.meet(instance)
            proceed(instance, name, value)
            if reports:
                caller = sys._getframe(1)
                recorder.wrote(actual, instance, name, (caller.f_code.co_filename, caller.f_lineno))

        return __setattr__

    def _delattr(self, proceed: Callable[..., Any]) -> Callable[..., Any]:
        def __delattr__(instance: Any, name: str) -> None:
            proceed(instance, name)
            if self._recorder.is_reported_by(self._cls, instance):
                self._recorder.deleted(instance, name)

        return __delattr__

    def _del(self, proceed: Callable[..., Any]) -> Callable[..., Any]:
        def __del__(instance: Any) -> None:
            try:
                proceed(instance)
            finally:
                if self._recorder.is_reported_by(self._cls, instance):
                    self._recorder.died(instance)

        return __del__

    def _note_use(self, name: str, proceed: Callable[..., Any]) -> Callable[..., Any]:
        def method(instance: Any, /, *args: Any) -> Any:
            if self._recorder.is_reported_by(self._cls, instance):
                self._recorder.usages[type(instance)].methods_used.add(name)
            return proceed(instance, *args)

        return method


def _new_takes_the_arguments(instance: object, init: Any) -> bool:
    """Whether the constructor's arguments are for `__new__` alone.

    object.__init__ ignores arguments meant for __new__, but not once a tap overrides it.
    """
    reaches_object = getattr(init, "__objclass__", None) is object
    return reaches_object and type(instance).__new__ is not object.__new__


def _count_sole_references() -> int:
    """What getrefcount says of a local that one other object holds; it varies by version.

    Callers pass `[value][0]`, as here: a bare local is lent or counted as the compiler sees fit.
    """
    holder = [object()]
    value = holder[0]
    return sys.getrefcount([value][0])


SOLE_REFERENCES = _count_sole_references()
