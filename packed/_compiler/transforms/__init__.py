"""Passes from IR to IR, and their order."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from packed._compiler import ir
from packed._compiler.options import Options
from packed._compiler.transforms import side_exits
from packed._compiler.transforms.deferred_squares import defer_squares
from packed._compiler.transforms.effects import drop_needless_handlers, infer_effects
from packed._compiler.transforms.escapes import stack_records
from packed._compiler.transforms.fast_loops import add_fast_loops
from packed._compiler.transforms.fast_loops.prefetching import prefetch_look_ups
from packed._compiler.transforms.hoisting import hoist_loads
from packed._compiler.transforms.inlining import Inliner
from packed._compiler.transforms.polls import drop_needless_polls, guard_recursion
from packed._compiler.transforms.refcounts import insert_refcounts
from packed._compiler.transforms.serials import add_serials
from packed._compiler.transforms.side_exits import add_side_exits, drop_doubts
from packed._compiler.transforms.simplify import remove_dead_code, simplify
from packed._compiler.transforms.threads import Threads
from packed._compiler.transforms.unrolling import unroll_short_loops
from packed._platform import HAS_GIL

Observer = Callable[[str, ir.Function], None]
Pass = Callable[[ir.Function], None]


def run(
    entry: ir.Function,
    options: Options,
    after_each: Observer,
    if_serial: Callable[[ir.Place, str], None] | None = None,
) -> None:
    """Transforms `entry` and all that it calls. `after_each` is told each pass and function.

    `if_serial` is told why a `prange` loop stays on one thread, in place of a warning.
    """
    add_serials(entry)
    threads = Threads(entry, options)
    threads.outline()
    hot = _inline(entry, threads, after_each)

    def leave_if_wrong(function: ir.Function) -> None:
        if add_side_exits(function, function in hot):
            simplify(function)

    def callees_with_exits(function: ir.Function) -> list[ir.Function]:
        _apply(after_each, function, leave_if_wrong, stack_records)
        return function.callees()

    ir.reachable([entry], callees_with_exits)  # what only a general form calls is left for later
    threads.let_others_run(if_serial)
    _finish(entry, threads, after_each)


def _inline(entry: ir.Function, threads: Threads, after_each: Observer) -> set[ir.Function]:
    """Takes each function after those that it calls. Gives the hot ones that are still called."""
    functions = ir.reachable_functions(entry)
    inliner = Inliner(functions, threads.bodies)
    for function in reversed(functions):
        if not HAS_GIL or threads.has_prange or threads.options.nogil:
            drop_doubts(function)
        _apply(after_each, function, inliner.inline_calls, simplify, unroll_short_loops)
    return inliner.hot.intersection(ir.reachable_functions(entry))


def run_on_general(general: side_exits.General, after_each: Observer) -> ir.Function:
    """Gives the function that the exits are to call."""
    entry = side_exits.entered_from_exits(general)
    for function in ir.reachable_functions(entry):
        if not function.address:
            _apply(after_each, function, drop_doubts, simplify, stack_records)
    _finish(entry, Threads(entry, Options()), after_each)
    entry.effects = ir.Effect.ANY  # as the exits expect
    return entry


def _finish(entry: ir.Function, threads: Threads, after_each: Observer) -> None:
    def count_references(function: ir.Function) -> None:
        insert_refcounts(function, may_be_lazy=threads.keeps_gil)

    functions = ir.reachable_functions(entry)
    elsewhere = {each for each in functions if each.address}  # which may lead back here
    recursive = ir.recursive_functions(functions) | elsewhere
    for function in (each for each in reversed(functions) if each not in elsewhere):
        apply = partial(_apply, after_each, function)
        guard_recursion(function, recursive)
        apply(drop_needless_handlers, defer_squares, drop_needless_polls, count_references)
        if function not in recursive:
            infer_effects(function)
        apply(simplify, prefetch_look_ups, add_fast_loops)
        apply(hoist_loads, remove_dead_code, threads.take_gil)


def _apply(after_each: Observer, function: ir.Function, *passes: Pass) -> None:
    for each in passes:
        each(function)
        after_each(each.__name__, function)
