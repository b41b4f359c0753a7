"""Arguments that compiled code takes as Python objects: lists, and records that it keeps."""

import builtins
import contextlib
import inspect
from typing import Any

from numba.core import errors, types

from packed._jit.codegen.errors import forget_frames
from packed._jit.numba_compat import (
    DispatcherBase,
    OmittedArg,
    global_compiler_lock,
    python_signature,
)
from packed._jit.ops import calls
from packed._jit.ops.references import type_for, type_of_object
from packed._jit.ops.retyping import object_type, retyped
from packed._jit.types.base import alternatives
from packed._jit.types.objects import NOTHING, PyList, suits_numba
from packed._jit.types.pointers import OBJECT, Demand
from packed._jit.types.views import read_whole
from packed._types.referents import referent_of
from packed._types.scope import Undefined

Kinds = tuple[Any, ...]


class _Scope(dict[str, Any]):
    """The names that a function's annotations can use."""

    def __init__(self, function: Any) -> None:
        super().__init__(vars(builtins) | function.__globals__)
        for name, cell in zip(
            function.__code__.co_freevars, function.__closure__ or (), strict=True
        ):
            with contextlib.suppress(ValueError):  # not bound yet
                self[name] = cell.cell_contents

    def __missing__(self, name: str) -> Any:
        return Undefined(name, (), {})

    def evaluate(self, source: str) -> Any:
        return eval(source, {}, self)


class ObjectArguments(DispatcherBase):
    """A list of numbers is first offered as Numba's copy, which needs no GIL, and a record as a
    view. Whichever the function then demands as an object is passed as one from then on."""

    def __init__(self, *args: Any) -> None:
        self._settled: dict[Kinds, Kinds] = {}
        self._declared: dict[int, Any] = {}
        super().__init__(*args)
        self.read_parameters()

    def read_parameters(self) -> None:
        self._parameters = list(python_signature(self).parameters.values())

    def forget_argument_types(self) -> None:
        self._settled.clear()
        self._declared.clear()

    def _declared_list(self, index: int) -> Any:
        """The type that a parameter's annotation gives, if that is a list of something known."""
        if index not in self._declared:
            scope: Any = _Scope(self.py_func)
            kind = type_for(referent_of(self._parameters[index].annotation, scope))
            lists = (each for each in alternatives(kind) if isinstance(each, PyList))
            self._declared[index] = next(
                (k for k in lists if OBJECT not in alternatives(k.item)), None
            )
        return self._declared[index]

    def _python_list(self, index: int, items: list[Any]) -> Any:
        kind = self._declared_list(index) or type_of_object(items, site=-1 - index)
        earlier = (kinds[index] for kinds in self.overloads if isinstance(kinds[index], PyList))
        return next(earlier, kind) if kind.item == NOTHING else kind

    def _type_for(self, index: int, value: Any) -> Any:
        if isinstance(value, OmittedArg):
            return types.Omitted(value.value)
        if type(value) is not list or index >= len(self._parameters):
            return self.typeof_pyval(value)
        with contextlib.suppress(ValueError, errors.TypingError):
            if (
                value
                and suits_numba(kind := self.typeof_pyval(value[:1]))
                and len(set(map(type, value))) == 1
            ):
                return kind
        return self._python_list(index, value)

    def _first_types(self, args: tuple[Any, ...]) -> Kinds:
        return tuple(self._type_for(index, value) for index, value in enumerate(args))

    def types_for(self, args: tuple[Any, ...]) -> Kinds:
        first = self._first_types(args)
        return self._settled.get(first, first)

    def _meeting(self, error: Exception, kinds: Kinds, args: tuple[Any, ...]) -> Kinds:
        def meet(index: int, old: Any, new: Any) -> Any:
            kind = kinds[index]
            if isinstance(kind, types.List) and isinstance(old, types.List):
                return self._declared_list(index) or object_type(kind, -1 - index)
            return retyped(kind, old, new or object_type(old, -1 - index))

        for demand in Demand.within(error):
            if (met := tuple(meet(index, *demand) for index in range(len(args)))) != kinds:
                return met
        return kinds

    def entry_for(self, args: tuple[Any, ...]) -> Any:
        first = self._first_types(args)
        kinds = self._settled.get(first, first)
        if kinds in self.overloads:
            return self.overloads[kinds].entry_point
        while True:
            try:
                is_numbas = kinds == first and not any(isinstance(k, PyList) for k in kinds)
                entry = super().entry_for(args) if is_numbas else self.compile(kinds)
                break
            except errors.TypingError as error:
                met = self._meeting(error, kinds, args)
                if met == kinds:
                    raise
                kinds = met
        self._settled[first] = kinds
        return entry

    def compile(self, signature: Any) -> Any:
        with global_compiler_lock:
            if calls.in_progress:
                return super().compile(signature)
            try:
                entry = self._compile_whole(signature)
            finally:
                if read_whole:
                    read_whole.clear()
                    calls.forget_helpers()
            forget_frames()
            return entry

    def _compile_whole(self, signature: Any) -> Any:
        """Tries again for as long as more frozen classes turn out to be needed whole."""
        while True:
            count = len(read_whole)
            try:
                return super().compile(signature)
            except errors.TypingError:
                if len(read_whole) == count:
                    raise
            calls.forget_helpers()
            self.forget_failures()

    def _folded(self, args: tuple[Any, ...], named: dict[str, Any] | None) -> tuple[Any, ...]:
        is_starred = self.py_func.__code__.co_flags & inspect.CO_VARARGS
        if named is None and not is_starred and len(args) == len(self._parameters):
            return args
        given = python_signature(self).bind(*args, **(named or {})).arguments
        return tuple(
            given.get(
                each.name, () if each.kind is each.VAR_POSITIONAL else OmittedArg(each.default)
            )
            for each in self._parameters
        )

    def _call_with_lists(self, args: tuple[Any, ...], named: dict[str, Any] | None) -> Any:
        """For csrc/bridge/calls.c. Numba has to match the signatures that a user has fixed."""
        if not self.can_compile:
            return NotImplemented
        args = self._folded(args, named)
        return self.entry_for(args)(*args)
