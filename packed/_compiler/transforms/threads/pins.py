"""Has a call pin the storage that it touches. csrc/runtime/threads/pins.c says what a pin does.

A reference is pinned where it comes into being, if any function goes on to look inside it. So no
pin lies in a loop over storage that was there before the loop.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from types import BuiltinFunctionType

from packed import _core
from packed._compiler import ir
from packed._compiler.transforms.threads.streams import is_shared_generator

_DRAWS = ("randint", "randrange", "_randbelow_with_getrandbits")


def insert_pins(entry: ir.Function, has_holds: bool) -> None:
    blocks = [block for function in ir.reachable_functions(entry) for block in function.blocks()]
    wanted = with_sources(blocks, _looked_into(blocks), may_be_storage)
    if not (wanted or has_holds):
        return
    constants = {id(each.value): each for each in wanted if isinstance(each, ir.ObjectAddress)}
    for block in blocks:
        operations, block.operations = block.operations, []
        for each in operations:
            block.operations.append(each)
            if not (each.is_constant_borrow or is_arithmetic(each)):
                may_run_python = ir.Effect.RUNS_PYTHON in each.effects
                block.operations += [_pin(r, may_run_python) for r in each.results if r in wanted]
    first: list[ir.Atom] = [
        *constants.values(),
        *filter(wanted.__contains__, entry.entry.parameters),
    ]
    entry.entry.operations[:0] = [_pin(each, False) for each in first]
    pins = ir.Variable("ptr")
    entry.entry.operations[:0] = [
        ir.Operation("slot", (pins,), (), _core.runtime["sizeof(Pins)"]),
        ir.Operation("routine", (), (pins,), ir.Routine.named("open_pins")),
    ]
    for block in entry.blocks():
        if block.operations[-1].opcode in ("return", "unwind"):
            block.operations.insert(
                -1, ir.Operation("routine", (), (pins,), ir.Routine.named("close_pins"))
            )


def is_arithmetic(operation: ir.Operation) -> bool:
    """Whether it has CPython work out a number from others, as where a machine word will not do."""
    if operation.opcode != "invoke":
        return False
    function, *arguments = operation.operands
    if isinstance(function, ir.ObjectAddress) and arguments and is_shared_generator(arguments[0]):
        return getattr(function.value, "__name__", "") in _DRAWS
    if not isinstance(function, ir.ObjectAddress) or any(
        a.kind in ("ptr", "ref") for a in arguments
    ):
        return False
    is_operator = type(function.value) is BuiltinFunctionType and function.value.__module__ in (
        "_operator",
        "math",
    )
    return is_operator or any(function.value is each for each in (pow, float, round, math.hypot))


def _pin(reference: ir.Atom, may_run_python: bool) -> ir.Operation:
    routine = ir.Routine.named("pin_object", None if may_run_python else ~ir.Effect.RUNS_PYTHON)
    operands = reference, ir.Literal("i64", may_run_python)
    return ir.Operation("routine", (ir.Variable("i32"),), operands, routine, ir.unwinding())


def _looked_into(blocks: list[ir.Block]) -> Iterator[ir.Atom]:
    class_offset = _core.runtime["PyObject.ob_type"]
    for each in ir.operations_in(blocks):
        match each:
            case ir.Operation("offset", _, (_, ir.Literal(_, offset))) if offset == class_offset:
                pass
            case ir.Operation("offset" | "routine") | ir.Operation("check", detail=ir.Routine()):
                yield from each.operands


def with_sources(
    blocks: list[ir.Block], atoms: Iterable[ir.Atom], is_wanted: Callable[[ir.Atom], bool]
) -> dict[ir.Atom, None]:
    """Those of the atoms that are wanted, with the references that they are copies of."""
    used: ir.Atom = ir.Variable("ref")
    sources = defaultdict(list, {used: list(filter(is_wanted, atoms))})
    for block in blocks:
        copies = [edge.bindings() for edge in block.edges]
        for each in block.operations:
            match each:
                case ir.Operation("call", _, arguments):
                    copies.append(zip(each.callee.entry.parameters, arguments, strict=True))
                case ir.Operation("parallel", _, (_, _, *shared)):
                    copies.append(zip(each.callee.entry.parameters[3:], shared, strict=True))
                case ir.Operation("borrow", (result,), (ir.ObjectAddress() as held,)):
                    sources[result] += filter(is_wanted, [held])
        for copy, source in (pair for pairs in copies for pair in pairs):
            if copy.kind == "ref" and is_wanted(source):
                sources[copy].append(source)
    return dict.fromkeys(ir.postorder(used, sources.__getitem__)[:-1])


def may_be_storage(atom: ir.Atom) -> bool:
    if isinstance(atom, ir.ObjectAddress):
        return isinstance(atom.value, _core.Container | _core.Table | _core.Record)
    return isinstance(atom, ir.Variable) and atom.kind == "ref"
