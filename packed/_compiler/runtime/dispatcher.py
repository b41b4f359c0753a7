"""What `packed.jit` returns. Its calls are handled in csrc/runtime/dispatch/dispatcher.c."""

from __future__ import annotations

import functools
import importlib
import operator
import os
import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from time import monotonic
from types import FunctionType
from typing import TYPE_CHECKING, Final, Self, SupportsIndex, TypeAlias, TypeVar, overload
from weakref import WeakValueDictionary

from packed import _core
from packed._compiler.errors import CompileError
from packed._compiler.options import Options
from packed._compiler.runtime.watches import Change, Watch
from packed._progress import run_with_progress

if TYPE_CHECKING:

    class _Base:
        def __new__(cls, function: FunctionType, is_disabled: bool, /) -> Self: ...
        def __call__(self, *args: object, **keywords: object) -> object: ...
        def __init__(self, function: FunctionType) -> None:
            self.py_func: Final = function

        def _versions(self) -> dict[int, Version]: ...

else:
    _Base = _core.runtime["Dispatcher"]

_T = TypeVar("_T")
Signature: TypeAlias = tuple[str, ...]


@dataclass(frozen=True, slots=True, eq=False)
class Version:
    """A function's machine code for some kinds of arguments.

    At `address` is a `PyObject *(PyObject *const *args)`, which borrows an argument for each
    parameter, in the order of `co_varnames`. If they are not for it, it does nothing and returns a
    new reference to `_core.runtime["mismatch"]`.
    """

    address: int
    watches: tuple[Watch, ...]
    signature: Signature
    llvm: Callable[[], str]
    owner: object  # keeps the code alive
    runs_python: bool = True  # if not, a change that races with a call may as well come after it


# It is given the bound arguments, and a change for each watch that has ever failed. It returns
# None for code that is to be interpreted. Only one thread is in it at a time, and only once.
# A pickle refers to it, so it is a function of a module.
Compiler: TypeAlias = Callable[
    [FunctionType, tuple[object, ...], Options, frozenset[Change]], Version | None
]

_TWIN = "._twin"
_REST = 2.0  # seconds
_arrivals: WeakValueDictionary[tuple[int, Options], Dispatcher] = WeakValueDictionary()


class Dispatcher(_Base):
    """A function that is compiled for each kind of arguments that it is called with."""

    # Slots, since `functools.wraps` copies a __dict__ to whatever wraps this in turn.
    __slots__ = ("__dict__", "__weakref__", "_compile", "_compiled_at", "_options", "_twin")
    __name__: str
    __qualname__: str

    def __new__(cls, function: FunctionType, options: Options, compile: Compiler) -> Self:
        if not isinstance(function, FunctionType):
            raise TypeError(f"packed.jit takes a Python function, not {type(function).__name__}")
        is_disabled = os.environ.get("PACKED_DISABLE_JIT", "") not in ("", "0")
        return super().__new__(cls, function, is_disabled)

    def __init__(self, function: FunctionType, options: Options, compile: Compiler) -> None:
        self._options, self._compile, self._compiled_at = options, compile, 0.0
        self._twin = FunctionType(
            function.__code__, function.__globals__, closure=function.__closure__
        )
        self._twin.__module__ = function.__module__
        self._twin.__qualname__ = function.__qualname__ + _TWIN
        functools.update_wrapper(self, function)

    @property
    def options(self) -> Options:
        return self._options

    @property
    def signatures(self) -> list[Signature]:
        """The types of the arguments of each version, from the oldest."""
        return list(self._by_signature())

    @overload
    def inspect_llvm(self, signature: None = None) -> dict[Signature, str]: ...
    @overload
    def inspect_llvm(self, signature: Signature) -> str: ...
    def inspect_llvm(self, signature: Signature | None = None) -> str | dict[Signature, str]:
        """The LLVM code for one of `signatures`, or a dict of the code for each."""
        versions = self._by_signature()
        if signature is None:
            return {key: version.llvm() for key, version in versions.items()}
        if signature not in versions:
            raise KeyError(
                f"{self.__qualname__} has not been compiled for {signature!r}; "
                f"its signatures are {list(versions)}"
            )
        return versions[signature].llvm()

    def _by_signature(self) -> dict[Signature, Version]:
        versions = self._versions()
        return {version.signature: version for _, version in sorted(versions.items())}

    def _compile_version(
        self, arguments: tuple[object, ...], changed: set[Change]
    ) -> tuple[int, tuple[object, ...], bool, Version] | None:
        """Called from C when no version fits."""
        given = self.py_func, arguments, self._options, frozenset(changed)
        work = functools.partial(self._compile, *given)
        try:
            version = compiling(work, self.__name__)
        except CompileError as error:
            error.__traceback__ = None  # the compiler's frames would bury the message
            raise
        self._compiled_at = monotonic()
        if version is None:
            return None
        # The watches themselves would keep alive what the weak ones expect.
        watches = tuple(watch.for_c() for watch in sorted(version.watches, key=Watch.rank))
        return version.address, watches, version.runs_python, replace(version, watches=())

    def _may_evict(self) -> bool:
        """Called from C when there is no room. A program that goes round many must not thrash."""
        return monotonic() - self._compiled_at > _REST

    def __repr__(self) -> str:
        return f"<compiled function {self.__qualname__} at {id(self):#x}>"

    def __copy__(self) -> Self:
        return self

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def __reduce_ex__(self, protocol: SupportsIndex) -> tuple[object, ...]:
        """Gives the pickler a plain function, to send by name or by value as its own rules say.

        Where this object has taken the name `f` from that function, a copy goes in its place,
        which can be found under the name `f._twin`.
        """
        function = self.py_func
        if _find(function.__module__, function.__qualname__) is not function:
            if operator.index(protocol) < 4 and _find(self.__module__, self.__qualname__) is self:
                # These protocols would pickle `f` in order to name `f._twin`.
                return _import, (self.__module__, self.__qualname__)
            function = self._updated_twin()
        return _restore, (function, self._options, self._compile)

    def _updated_twin(self) -> FunctionType:
        function, twin = self.py_func, self._twin
        copied = set(functools.WRAPPER_ASSIGNMENTS) - {"__qualname__"}
        for name in copied & vars(self).keys():
            setattr(twin, name, getattr(self, name))
        twin.__qualname__ = self.__qualname__ + _TWIN
        twin.__code__ = function.__code__
        twin.__defaults__, twin.__kwdefaults__ = function.__defaults__, function.__kwdefaults__
        own = vars(self).keys() - {*functools.WRAPPER_ASSIGNMENTS, "__wrapped__"}
        twin.__dict__ = vars(function) | {name: vars(self)[name] for name in own}
        return twin


def compiling(work: Callable[[], _T], name: str) -> _T:
    return run_with_progress(work, f"packed: compiling {name} ...")


def _find(module: str, qualname: str) -> object:
    """What a module that has been imported has under a dotted name, or None."""
    found: object = sys.modules.get(module)
    for name in qualname.split("."):
        found = getattr(found, name, None)
    return getattr(found, "__func__", found)  # of a class method


def _import(module: str, qualname: str) -> object:
    """Pickles name this function."""
    found = operator.attrgetter(qualname)(importlib.import_module(module))
    return getattr(found, "__func__", found)


def _restore(function: FunctionType, options: Options, compile: Compiler) -> Dispatcher:
    """Pickles name this function."""
    named = _find(function.__module__, function.__qualname__.removesuffix(_TWIN))
    if isinstance(named, Dispatcher) and named._twin is function:
        return named
    if named is function:
        return _shared(function, options, compile)
    # A function that refers to its dispatcher arrives twice, the first time without attributes.
    function.__qualname__ = function.__qualname__.removesuffix(_TWIN)
    restored = _arrivals.setdefault((id(function), options), Dispatcher(function, options, compile))
    functools.update_wrapper(restored, function)
    return restored


@functools.lru_cache(maxsize=256)
def _shared(function: FunctionType, options: Options, compile: Compiler) -> Dispatcher:
    """A worker is sent the same function with each task, and should compile it once."""
    return Dispatcher(function, options, compile)


# A fork waits for the compiler, whose state the child would otherwise find half changed.
if sys.platform != "win32":
    _lock = _core.runtime["compiler_lock"]
    os.register_at_fork(
        before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
    )
