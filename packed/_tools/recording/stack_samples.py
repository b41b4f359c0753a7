"""Where a program spends its time, found by looking at the stack now and then."""

from __future__ import annotations

import contextlib
import dis
import functools
import inspect
import itertools
import signal
import sys
import threading
from collections import Counter
from collections.abc import Iterator
from types import CodeType, FrameType

from packed._tools.recording.program_files import is_programs_file

Stack = tuple[CodeType, ...]  # outermost first, without the calls that recursion repeats

_STRIDE = 7  # accesses per sample; odd and prime, so as not to keep step with a loop
_FEWEST_ACCESSES = 2000  # below which no function is worth compiling
_TICK = 0.002  # seconds of the processor's time
_FEWEST_TICKS = 10
_LOOKS = 8  # at the variables of one function
_LOADS = ("LOAD_FAST", "LOAD_DEREF", "LOAD_NAME", "LOAD_GLOBAL", "STORE_FAST_LOAD_FAST")


@functools.cache
def _compared_by_identity(code: CodeType) -> frozenset[str]:
    """The variables that are operands of `is` or of `id`."""
    if code.co_name == "__eq__":  # where `self is other` is only a short cut
        return frozenset()
    names: set[str] = set()
    steps = [each for each in dis.get_instructions(code) if each.opname != "PUSH_NULL"]
    for first, second, third in zip(steps, steps[1:], steps[2:], strict=False):
        is_test = third.opname == "IS_OP" and second.opname.startswith(_LOADS)
        operands = [second] if is_test or first.argval == "id" else []
        if is_test and not isinstance(second.argval, tuple):  # or else it loads both
            operands.append(first)
        for operand in operands:
            if operand.opname.startswith(_LOADS):
                both = isinstance(operand.argval, tuple)
                names.update(operand.argval if both else [operand.argval])
    return frozenset(names)


def _programs_frames(frame: FrameType | None) -> Iterator[FrameType]:
    while frame is not None:
        if is_programs_file(frame.f_code.co_filename):
            yield frame
        frame = frame.f_back


def _variables(frame: FrameType) -> dict[str, object]:
    found = dict(snapshot := frame.f_locals)
    # Before 3.13 the frame keeps this copy of its variables, which would delay their deaths.
    is_copy = type(snapshot) is dict and frame.f_code.co_flags & inspect.CO_OPTIMIZED
    if is_copy and {"locals", "vars", "exec", "eval"}.isdisjoint(frame.f_code.co_names):
        snapshot.clear()
    return found


class Work:
    def __init__(self, caller: FrameType | None) -> None:
        self.compared: set[type] = set()  # the classes whose objects `is` or `id` was used on
        self.with_bigints: set[CodeType] = set()  # on the stack while a variable held one
        self._by_time: Counter[Stack] = Counter()
        self._by_access: Counter[Stack] = Counter()
        self._looks: Counter[CodeType] = Counter()
        self._accesses = itertools.count()
        # What was running before the watching began is no part of the work.
        self._outside = {frame.f_code for frame in _programs_frames(caller)}

    @property
    def stacks(self) -> Counter[Stack]:
        """Samples by time or, from a run too short for that, by field access."""
        if self._by_time.total() >= _FEWEST_TICKS:
            return self._by_time
        is_busy = self._by_access.total() * _STRIDE >= _FEWEST_ACCESSES
        return self._by_access if is_busy else Counter()

    def note_access(self, frame: FrameType) -> None:
        if next(self._accesses) % _STRIDE:
            return
        frames = list(_programs_frames(frame))
        self._by_access[self._stack(frames)] += 1
        for code, each in {each.f_code: each for each in frames}.items():
            if names := _compared_by_identity(code):
                self._looks[code] += 1
                if self._looks[code] <= _LOOKS or self._looks[code].bit_count() == 1:
                    variables = {**each.f_globals, **_variables(each)}
                    self.compared.update(type(variables.get(name)) for name in names)

    @contextlib.contextmanager
    def timed(self) -> Iterator[None]:
        """Samples the main thread by the clock too, where the system has a profiling timer."""
        if sys.platform == "win32" or threading.current_thread() is not threading.main_thread():
            yield
            return
        handler = signal.signal(signal.SIGPROF, self._note_tick)
        signal.siginterrupt(signal.SIGPROF, False)
        timer = signal.setitimer(signal.ITIMER_PROF, _TICK, _TICK)
        try:
            yield
        finally:
            signal.setitimer(signal.ITIMER_PROF, *timer)
            signal.signal(signal.SIGPROF, handler)

    def _note_tick(self, number: int, frame: FrameType | None) -> None:
        frames = list(_programs_frames(frame))
        if not frames or _is_overhead(frame, frames[0]):
            return
        self._by_time[stack := self._stack(frames)] += 1
        numbers = (each for each in _variables(frames[0]).values() if type(each) is int)
        if any(not -(2**63) <= each < 2**64 for each in numbers):
            self.with_bigints.update(stack)

    def _stack(self, frames: list[FrameType]) -> Stack:
        codes = dict.fromkeys(frame.f_code for frame in reversed(frames))
        return tuple(code for code in codes if code not in self._outside)


def _is_overhead(frame: FrameType | None, caller: FrameType) -> bool:
    """Whether the program is waiting for a tap or an import."""
    while frame is not None and frame is not caller:
        is_tap = frame.f_globals.get("__package__") == __package__
        if is_tap or frame.f_code.co_filename.startswith("<frozen importlib"):
            return True
        frame = frame.f_back
    return False
