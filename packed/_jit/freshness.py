"""Keeps the code of a `packed.jit` function up to date with what it reads.

Before each call, csrc/bridge/calls.c checks the function's watches, and comes here if one fails.
"""

import collections
import contextlib
import sys
from collections.abc import Iterator
from typing import Any

from numba.core import errors, types

from packed._jit.codegen import slots
from packed._jit.codegen.survey import Linked, Survey
from packed._jit.numba_compat import DispatcherBase, global_compiler_lock, sigutils
from packed._jit.ops import calls
from packed._jit.types.base import held_types, parts_of
from packed._jit.types.objects import Items, layouts_in

Facts = dict[slots.Place, tuple[object, Any]]

_VERSIONS_KEPT = 8
# What the helpers, which all functions share, were compiled for.
_assumed: Facts = {}
# Another thread may still be running it, and Numba never frees machine code anyway.
_old_code: list[Any] = []
# The latest code of unpickled functions. A survey keeps alive what its key names by address.
_shared: collections.deque[tuple[object, "FreshDispatcher", Survey, Any]] = collections.deque(
    maxlen=64
)


def _is_same(one: object, other: object) -> bool:
    if one is other or type(one) is not type(other):
        return one is other
    if type(one) is tuple and isinstance(other, tuple):
        return len(one) == len(other) and all(map(_is_same, one, other))
    return type(one) in (int, float, complex, str, bytes) and repr(one) == repr(other)


def _changed(old: Facts, new: Facts) -> list[slots.Place]:
    return [place for place in old if place in new and not _is_same(old[place][1], new[place][1])]


def _agree(old: Facts, new: Facts) -> bool:
    return old.keys() == new.keys() and not _changed(old, new)


def _roots_in(kind: Any) -> list[object]:
    if isinstance(kind, types.Dispatcher):
        return [kind.dispatcher]
    if isinstance(kind, Items):
        return [*(Linked(info.cls) for info in layouts_in(kind)), *_roots_in(kind.item)]
    if isinstance(kind, types.EnumMember | types.BaseNamedTuple):
        own = [kind.instance_class]
    else:
        own = [*layouts_in(kind)]
    return own + [root for part in parts_of(kind) + held_types(kind) for root in _roots_in(part)]


def _teach_autoreload() -> None:
    """IPython gives the new code to each function that it has reloaded, but knows none of ours."""
    reloader = sys.modules.get("IPython.extensions.autoreload")
    rules = getattr(reloader, "UPDATE_RULES", None)
    if reloader is not None and rules is not None and _are_ours not in dict(rules):
        rules.append(
            (_are_ours, lambda old, new: reloader.update_function(old.py_func, new.py_func))
        )


def _are_ours(*functions: object) -> bool:
    return all(isinstance(function, FreshDispatcher) for function in functions)


class FreshDispatcher(DispatcherBase):
    """A helper's is never called from Python, so it has no survey and `follows_changes` is off."""

    follows_changes = False
    shares_code = False
    survey: Survey | None = None

    def start_following(self) -> None:
        self.follows_changes = True
        self._roots: dict[int, object] = {}
        self._donors: list[FreshDispatcher] = []
        self._versions: collections.deque[Any] = collections.deque(maxlen=_VERSIONS_KEPT)
        _teach_autoreload()

    def _look(self) -> Survey:
        return Survey([self.py_func, *self._roots.values()])

    def _adopt(self, survey: Survey) -> None:
        self.survey, self._watches = survey, survey.watches()

    def refresh(self) -> Any:
        """Gives the watches, once they hold."""
        with global_compiler_lock:
            if self.survey is None or self._watches.hold():
                return self._watches
            old, new = self.survey.facts, self._look()
            fresh = [p for p in _changed(old, new.facts) if slots.type_in_slot(new.facts[p][1])]
            if fresh := [place for place in fresh if place not in slots.changing]:
                slots.changing.update({place: (new.facts[place][0], None) for place in fresh})
                new = self._look()
            if _agree(old, new.facts):
                self._adopt(new)
            else:
                self._replace_code(new)
            return self._watches

    def _replace_code(self, survey: Survey) -> None:
        assert self.survey is not None
        watches, before = self._watches, (self.survey, list(self.overloads.values()))
        fixed = [] if self.can_compile else [each.signature for each in before[1]]
        self._versions.append(before)
        _old_code.extend(before[1])
        kept = [code for earlier, code in self._versions if _agree(earlier.facts, survey.facts)]
        self.start_afresh(kept[-1] if kept else [])
        self._adopt(survey)
        if fixed and not kept:
            try:
                self.compile_only(fixed)
            except BaseException:  # the next call finds the change again
                self.start_afresh(before[1])
                self.survey, self._watches = before[0], watches
                raise

    @contextlib.contextmanager
    def _surveyed(self) -> Iterator[None]:
        """Around a compilation: makes the slots that it needs, and drops outdated helpers."""
        for callee in self._look().dispatchers:
            if callee is not self and not callee.is_compiling:
                callee.refresh()
        self._adopt(survey := self._look())
        is_outermost = not slots.surveyed
        if is_outermost and _changed(_assumed, survey.facts):
            _assumed.clear()
            calls.forget_helpers()
        slots.surveyed.update(survey.codes)
        pinned = set(slots.pinned)
        try:
            yield
        finally:
            if is_outermost:
                slots.surveyed.clear()
            if slots.pinned != pinned:
                self._adopt(survey := self._look())
            _assumed.update(survey.facts)

    def compile(self, signature: Any) -> Any:
        if not self.follows_changes or self.is_compiling:
            return super().compile(signature)
        with global_compiler_lock:
            self.refresh()
            kinds = tuple(sigutils.normalize_signature(signature)[0])
            if kinds in self.overloads or not self.can_compile:
                return super().compile(signature)
            self._roots.update({id(root): root for kind in kinds for root in _roots_in(kind)})
            try:
                with self._surveyed():
                    return self._compile_or_share(signature, kinds)
            except errors.TypingError:
                if calls.in_progress or (entry := self._compile_with_constants(signature)) is None:
                    raise
                return entry

    def _compile_or_share(self, signature: Any, kinds: tuple[Any, ...]) -> Any:
        """Each task brings a worker a new copy of the function, so equal copies share code."""
        if not self.shares_code:
            return super().compile(signature)
        assert self.survey is not None
        outline = self.survey.outline(self.py_func)
        key = (outline, kinds, signature, self.targetoptions, self.own_options, self.locals)
        for earlier, donor, _, result in _shared:
            if earlier == key:
                self._donors.append(donor)  # Numba forgets code once its first dispatcher has gone
                self.add_overload(result)
                return result.entry_point
        entry = super().compile(signature)
        # An `objmode` block goes on reading the globals of the copy that it was compiled for.
        if not self.overloads[kinds].lifted:
            _shared.append((key, self, self.survey, self.overloads[kinds]))
        return entry

    def _compile_with_constants(self, signature: Any) -> Any:
        """A value that changes may be needed while compiling, as the index of a tuple is."""
        assert self.survey is not None
        places = [p for p in self.survey.facts if p in slots.changing and p not in slots.pinned]
        for trial in [[place] for place in places] + [places] * (len(places) > 1):
            slots.pinned.update(trial)
            self.forget_failures()
            with contextlib.suppress(errors.TypingError), self._surveyed():
                return super().compile(signature)
            slots.pinned.difference_update(trial)
        self._adopt(self._look())
        return None
