"""Runs loops without the GIL, where nothing in them needs it except on the way to raising.

`release_gil` brackets such loops before counts are written out, so that later passes know where
other threads may run. `take_gil` comes last of all, and has whatever needs the GIL take it.
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from types import BuiltinFunctionType

from packed import _core
from packed._compiler import ir
from packed._compiler.ir import markers

_CHANGES = ir.Effect.RESHAPES | ir.Effect.RUNS_PYTHON  # a wait has both, and itself changes nothing
_DRAWS = ("draw_float", "draw_bits", "is_plain_generator")
_INVOKED_DRAWS = ("randint", "randrange", "_randbelow_with_getrandbits")


def calling(routine: ir.Routine | str, *operands: ir.Atom | int) -> ir.Operation:
    """A call of C, whose failure leaves the function."""
    code = ir.Emitter(ir.Block())
    code.routine(routine, *operands)
    return code.block.operations[0]


def needs_gil(operation: ir.Operation) -> bool:
    """For a call, only whether the call itself does. A returned reference has to be counted."""
    if operation.opcode == "call":
        return any(result.kind == "ref" for result in operation.results)
    if isinstance(operation.detail, ir.Access) and operation.opcode == "store":
        return operation.detail.region is not ir.Region.DATA
    if isinstance(operation.detail, ir.Access):  # nothing pins the insides of Python's own objects
        return operation.detail.region is ir.Region.OBJECT and operation.result.kind == "ptr"
    if operation.opcode == "poll" or operation.detail is markers.PLAN:
        return False
    effects = ir.Effect.NONE if operation.is_constant_borrow else operation.effects
    return ir.Effect.NEEDS_GIL in effects or effects & _CHANGES == ir.Effect.RESHAPES


def _is_shared_generator(atom: ir.Atom) -> bool:
    """Whether it is the `Random` whose methods are the module's functions."""
    module = sys.modules.get("random")
    if module is None or not isinstance(atom, ir.ObjectAddress):
        return False
    return atom.value is getattr(module.seed, "__self__", module)


def is_draw(operation: ir.Operation) -> bool:
    is_named = operation.name.removesuffix("_in_chunk") in _DRAWS
    return is_named and _is_shared_generator(operation.operands[0])


def is_arithmetic(operation: ir.Operation) -> bool:
    """Whether it has CPython work out a number from others, as where a machine word will not do."""
    if operation.opcode != "invoke" or not isinstance(operation.operands[0], ir.ObjectAddress):
        return False
    function, arguments = operation.operands[0].value, operation.operands[1:]
    if arguments and _is_shared_generator(arguments[0]):
        return getattr(function, "__name__", "") in _INVOKED_DRAWS
    if any(each.kind in ("ptr", "ref") for each in arguments):
        return False
    if type(function) is BuiltinFunctionType and function.__module__ in ("_operator", "math"):
        return True
    return type(function) is markers.OnNumbers or any(function is f for f in (pow, float, round))


def usual_operations(blocks: Iterable[ir.Block]) -> list[ir.Operation]:
    """All but rare arithmetic and the uses of its result, which take the GIL for themselves.

    Stores to the stack are left out too.
    """
    found, rare, numbers = [], set(), set[ir.Atom]()
    on_stack: set[ir.Atom] = set()
    for block in blocks:
        for each in block.operations:
            is_on_stack = each.opcode in ("offset", "store") and each.operands[0] in on_stack
            if is_on_stack or each.opcode == "slot":
                on_stack.update(each.results)
            elif block in rare and is_arithmetic(each):
                numbers.update(each.results)
            elif not (each.opcode == "routine" and each.operands and {*each.operands} <= numbers):
                found.append(each)
        if isinstance(likelier := block.terminator.detail, bool):
            rare.add(block.edges[likelier].block)
    return found


class Survey:
    """What functions usually do, with all that they call."""

    def __init__(self, is_obstacle: Callable[[ir.Operation], bool] = needs_gil) -> None:
        self._is_obstacle = is_obstacle
        self._usual: dict[ir.Function, list[ir.Operation]] = {}

    def usual(self, function: ir.Function) -> list[ir.Operation]:
        if function not in self._usual:
            flow = ir.Flow(function)
            self._usual[function] = usual_operations(b for b in flow.blocks if b in flow.returning)
        return self._usual[function]

    def reached(self, operations: list[ir.Operation]) -> list[ir.Function]:
        """The functions that these operations usually lead to."""
        return ir.reachable(_callees(operations), lambda each: _callees(self.usual(each)))

    def with_callees(self, operations: list[ir.Operation]) -> Iterator[ir.Operation]:
        yield from operations
        for each in self.reached(operations):
            yield from self.usual(each)

    def obstacle(self, operations: list[ir.Operation]) -> ir.Operation | None:
        """The first obstacle among these operations, or in what they call."""
        return next(filter(self._is_obstacle, self.with_callees(operations)), None)


def _callees(operations: list[ir.Operation]) -> list[ir.Function]:
    return [each.callee for each in operations if each.is_call]


def hold_buffers(
    code: ir.Emitter, given: Sequence[ir.Atom], operations: Iterable[ir.Operation]
) -> list[ir.Atom]:
    """Stops any buffer or NumPy array from moving, until a `keep` of what it gives."""
    atoms = [*given, *(atom for each in operations for atom in each.operands)]
    objects = [each for each in atoms if isinstance(each, ir.ObjectAddress)]
    buffers = {id(o.value): o for o in objects if _core.runtime["is_movable_buffer"](o.value)}
    variables = dict.fromkeys(a for a in given if isinstance(a, ir.Variable) and a.kind == "ref")
    holder, kept = ir.Emitter(code.block), list[ir.Atom]()
    for each in list[ir.Atom]([*variables, *buffers.values()]):
        kept += holder.routine("hold_buffer", each), each
    return [each for each in kept if isinstance(each, ir.Variable)]


def release_gil(entry: ir.Function, free: set[ir.Function]) -> bool:
    """Brackets the outermost loops and long calls that can do without it. False if there are none.

    Adds to `free` the functions that may now be called without it.
    """
    functions, survey = ir.reachable_functions(entry), Survey()
    recursive, repeated, is_released = ir.recursive_functions(functions), set(), False

    def may_be_long(call: ir.Operation) -> bool:
        return any(each in recursive or ir.Flow(each).loops for each in survey.reached([call]))

    for function in functions:
        if function is not entry and survey.obstacle(survey.usual(function)) is None:
            continue
        flow = ir.Flow(function)
        held: set[ir.Block] = set()  # in loops that keep the GIL
        released: set[ir.Block] = set()
        is_repeated = function in repeated or function in recursive
        chosen = []
        for loop in reversed(flow.loops.values()):
            if loop.header in released:
                continue
            operations = usual_operations(loop.blocks)
            if (entries := flow.entries(loop)) and survey.obstacle(operations) is None:
                chosen.append((loop, entries, is_repeated or loop.header in held))
                released.update(loop.blocks)
                free.update(survey.reached(operations))
            else:
                held.update(loop.blocks)
        for loop, entries, is_often in chosen:
            is_released = True
            _bracket(survey, list(loop.blocks), entries, is_often)
        for block in (each for each in flow.blocks if each not in released):
            for call in [each for each in reversed(block.operations) if each.opcode == "call"]:
                if block in flow.returning and not survey.obstacle([call]) and may_be_long(call):
                    is_released = True
                    free.update(survey.reached([call]))
                    alone = ir.jumping_to(ir.Edge(block.cut_at(call)), [call])
                    ir.Emitter(block).jump(alone)
                    _bracket(survey, [alone], block.edges, is_repeated or block in held)
                elif is_repeated or block in held:
                    repeated.add(call.callee)
    return is_released


def _bracket(
    survey: Survey, blocks: list[ir.Block], entries: list[ir.Edge], is_repeated: bool
) -> None:
    """From the edges into the first block to each way out, holds buffers and lets go of the GIL."""
    operations, members = ir.operations_in(blocks), set(blocks)
    inside = {each for block in blocks for each in block.defined()}
    code = ir.Emitter(ir.Block(ir.fresh(blocks[0].parameters, {})))
    given = [*code.block.parameters, *(a for b in blocks for a in b.used() if a not in inside)]
    kept = hold_buffers(code, given, survey.with_callees(operations))
    state = code.emit("slot", "ptr", detail=_core.runtime["sizeof(Release)"])
    code.routine("release_gil", state, is_repeated)
    code.jump(blocks[0], *code.block.parameters)
    for edge in entries:
        edge.block = code.block

    def closing() -> list[ir.Operation]:
        return [calling("restore_gil", state), ir.statement("keep", *kept)]

    for edge in (edge for block in blocks for edge in block.edges if edge.block not in members):
        edge.insert(closing())
    handlers = {each.on_error for each in operations if each.on_error} - members
    closed = {each: ir.jumping_to(ir.Edge(each), closing()) for each in handlers}
    for each in operations:
        each.on_error = each.on_error and closed.get(each.on_error, each.on_error)


def take_gil(function: ir.Function, is_free: bool) -> None:
    """`is_free` says whether the function may be called without the GIL."""
    flow, state = ir.Flow(function), ir.Variable("ptr")
    take, give_back = partial(calling, "take_gil", state), partial(calling, "give_back_gil", state)
    if is_free:
        usual = [block for block in flow.blocks if block in flow.returning]
        takers = set(filter(_must_take, ir.operations_in(usual)))
    else:
        takers = _takers_between_brackets(flow)
    if not (is_free or takers):
        return
    for block in flow.blocks:
        block.operations = [
            step
            for each in block.operations
            for step in ((take(), each, give_back()) if each in takers else (each,))
        ]
    if is_free:
        doomed = [block for block in flow.blocks if block not in flow.returning]
        ways_in = {b: ir.jumping_to(ir.Edge(b), [take()]) for b in doomed if not b.parameters}
        for block in usual:
            for edge in block.edges:
                if edge.block not in flow.returning:
                    edge.insert([take()])
            for each in block.operations:
                each.on_error = each.on_error and ways_in.get(each.on_error, each.on_error)
        for block in doomed:
            if block.terminator.opcode == "unwind":
                block.operations.insert(-1, give_back())
        if not usual:
            function.entry.operations.insert(0, take())
    for each in takers:
        each.on_error = each.on_error and ir.jumping_to(ir.Edge(each.on_error), [give_back()])
    function.entry.operations.insert(0, ir.Operation("slot", (state,), (), 8))


def _takers_between_brackets(flow: ir.Flow) -> set[ir.Operation]:
    """What needs the GIL where it is let go. A loop that counts in each pass keeps it instead."""
    found: dict[ir.Operation, list[ir.Operation]] = {}
    at_start: dict[ir.Block, ir.Operation | None] = {}
    for block in flow.blocks:
        release = at_start.get(block)
        for each in block.operations:
            if each.name in ("release_gil", "restore_gil"):
                release = each if each.name == "release_gil" else None
            elif release and _must_take(each):
                found.setdefault(release, []).append(each)
            if each.on_error:
                at_start[each.on_error] = release
        at_start.update((edge.block, release) for edge in block.edges)
    inner = (e for e in flow.loops.values() if e.is_innermost and at_start.get(e.header))
    hot = {each for loop in inner for each in usual_operations(loop.blocks)}
    numbers = {result for result, each in flow.definitions.items() if is_arithmetic(each)}
    takers: set[ir.Operation] = set()
    for release, within in found.items():
        if any(each in hot and numbers.isdisjoint(each.operands) for each in within):
            release.operands = (release.operands[0], ir.word(ir.from_runtime("NEVER")))
        else:
            takers.update(within)
    return takers


def _must_take(operation: ir.Operation) -> bool:
    return operation.opcode in ("incref", "decref", "invoke", "routine") and needs_gil(operation)
