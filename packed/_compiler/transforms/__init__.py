"""Passes from IR to IR, and their order."""

from __future__ import annotations

from collections.abc import Callable

from packed._compiler.ir.control_flow import reachable_functions, recursive_functions
from packed._compiler.ir.nodes import Function, Place
from packed._compiler.options import Options
from packed._compiler.transforms.deferred_squares import defer_squares
from packed._compiler.transforms.effects import drop_needless_handlers, infer_effects
from packed._compiler.transforms.escapes import stack_records
from packed._compiler.transforms.fast_loops import add_fast_loops
from packed._compiler.transforms.hoisting import hoist_loads
from packed._compiler.transforms.inlining import Inliner
from packed._compiler.transforms.polls import drop_needless_polls, guard_recursion
from packed._compiler.transforms.refcounts import insert_refcounts
from packed._compiler.transforms.simplify import remove_dead_code, simplify
from packed._compiler.transforms.threads import Threads
from packed._compiler.transforms.unrolling import unroll_short_loops


def run(
    entry: Function,
    options: Options,
    after_each: Callable[[str, Function], None] | None = None,
    if_serial: Callable[[Place, str], None] | None = None,
) -> None:
    """Transforms `entry` and all that it calls. `after_each` is told each pass and function.

    `if_serial` is told why a `prange` loop stays on one thread, in place of a warning.
    """

    def apply(function: Function, *passes: Callable[[Function], None]) -> None:
        for each in passes:
            each(function)
            if after_each:
                after_each(each.__name__, function)

    threads = Threads(entry, options)
    threads.outline()

    # Each round takes a function after those that it calls.
    functions = reachable_functions(entry)
    inliner = Inliner(functions, threads.bodies)
    for function in reversed(functions):
        apply(function, inliner.inline_calls, simplify, unroll_short_loops, stack_records)
    del inliner  # and with it the functions that are no longer called

    threads.let_others_run(if_serial)

    def count_references(function: Function) -> None:
        insert_refcounts(function, may_be_lazy=threads.keeps_gil)

    functions = reachable_functions(entry)
    recursive = recursive_functions(functions)
    for function in reversed(functions):
        guard_recursion(function, recursive)
        apply(function, drop_needless_handlers, defer_squares)
        apply(function, drop_needless_polls, count_references)
        if function not in recursive:
            infer_effects(function)
        apply(function, simplify, add_fast_loops, hoist_loads, remove_dead_code)
        apply(function, threads.take_gil)
