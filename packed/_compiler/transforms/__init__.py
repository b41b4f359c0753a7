"""Passes from IR to IR, and their order."""

from __future__ import annotations

from collections.abc import Callable

from packed._compiler.ir.control_flow import reachable_functions
from packed._compiler.ir.nodes import Function
from packed._compiler.options import Options
from packed._compiler.transforms.refcounts import insert_refcounts


def run(
    entry: Function, options: Options, after_each: Callable[[str, Function], None] | None = None
) -> None:
    """Transforms `entry` and all that it calls. `after_each` is told each pass and function."""
    for function in reachable_functions(entry):
        insert_refcounts(function)
        if after_each:
            after_each("insert_refcounts", function)
