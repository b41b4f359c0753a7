"""Side exits: code that repeats is compiled as if all its guesses were right.

A wrong guess leaves it, taking the live variables to the same point in the general form of the
function, which has every arm and runs to the end. That form is compiled when it is first needed.
So the slow arms cost no time to compile, and hide nothing from the passes that follow.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field

from packed._compiler.ir.control_flow import (
    blocks_of,
    operations_in,
    operations_of,
    reachable_functions,
)
from packed._compiler.ir.editing import copy_blocks, cut_at, fresh, jumping_to, rename_uses, renamed
from packed._compiler.ir.emitter import Emitter, word
from packed._compiler.ir.liveness import Liveness
from packed._compiler.ir.loops import Flow
from packed._compiler.ir.nodes import (
    Access,
    Atom,
    Block,
    Edge,
    Function,
    Literal,
    ObjectAddress,
    Operation,
    Region,
    Unowned,
    Variable,
    words_in,
)

_PASSED = Access(Region.FIXED)


@dataclass(eq=False)
class General:
    """A function as it was before it had exits. C calls `compile` while `address` is 0."""

    function: Function
    # For each exit: where it goes on, what it passes, and the offsets to compute from that again.
    entries: list[tuple[Block, list[Variable], list[Operation]]] = field(default_factory=list)
    address: int = 0
    compile: Callable[[General], None] | None = None
    owner: object = None  # of the code at that address


def drop_doubts(function: Function) -> None:
    for block in blocks_of(function):
        block.operations = [each for each in block.operations if each.opcode != "doubt"]


def add_side_exits(function: Function, is_hot: bool) -> bool:
    """Tells whether it had doubts. Unless the function is called often, only loops get exits."""
    flow = Flow(function)
    if not any(each.opcode == "doubt" for each in operations_in(flow.blocks)):
        return False
    looping = (block for loop in flow.loops.values() for block in loop.blocks)
    doubts: dict[Block, Operation] = {}  # by the block that they now end
    for block in flow.blocks if is_hot else dict.fromkeys(looping):
        for doubt in [each for each in block.operations if each.opcode == "doubt"]:
            doubts[block], rest = doubt, cut_at(block, doubt)
            block.operations.append(doubt)
            Emitter(block).jump(rest)
            block = rest
    if doubts:
        flow, names = Flow(function), dict[Atom, Atom]()
        liveness, copies = Liveness(flow.blocks), copy_blocks(flow.blocks, names)
        general = General(Function(function.name, function.entry, function.results))
        holder, function.entry = ObjectAddress("ref", general), copies[function.entry]
        for number, block in enumerate(doubts):
            rest, fast = block.edges[0].block, copies[block]
            passed, offsets = _roots(liveness.members(liveness.live_in[rest]), flow)
            general.entries.append((rest, passed, offsets))
            doubt, operands = fast.operations[-2], (holder, word(number), *renamed(passed, names))
            leaving = Block([], [Operation("leave", (), operands, "", doubt.on_error)])
            del fast.operations[-2:]
            Emitter(fast).end(doubt.operands[0], fast.edges[0], Edge(leaving), True)
        drop_doubts(general.function)
    drop_doubts(function)
    return True


def _roots(live: list[Variable], flow: Flow) -> tuple[list[Variable], list[Operation]]:
    """What is to be passed, and the operations that give the fixed addresses within that."""
    roots, offsets = dict[Variable, None](), dict[Operation, None]()
    for variable in live:
        atom: Atom = variable
        steps = []
        while (step := flow.definitions.get(atom)) and step.opcode == "offset":
            if not isinstance(step.operands[1], Literal):
                break
            atom = step.operands[0]
            steps.append(step)
        offsets |= dict.fromkeys(reversed(steps))
        if isinstance(atom, Variable):
            roots[atom] = None
    return list(roots), list(offsets)


def generals_of(entry: Function) -> list[General]:
    operations = (each for f in reachable_functions(entry) for each in operations_of(f))
    holders = (each.operands[0] for each in operations if each.opcode == "leave")
    found = (each.value for each in holders if isinstance(each, ObjectAddress))
    return list(dict.fromkeys(each for each in found if isinstance(each, General)))


def detach(generals: list[General], compiled: list[Function]) -> dict[Function, Function]:
    """Has them keep alive neither the compiled functions' IR, nor any object that is watched.

    Gives the compiled functions that they call, each with the stub that now stands for it.
    """
    stubs, known = dict[Function, Function](), set(compiled)
    waiting = {each.function: None for each in generals}
    pending = list(waiting)
    while pending:
        blocks = blocks_of(pending.pop())
        weak = (a for block in blocks for a in block.used() if isinstance(a, ObjectAddress))
        names: dict[Atom, Atom] = {
            each: ObjectAddress("ptr", Unowned(each.address)) for each in weak if each.kind == "ptr"
        }
        if names:
            rename_uses(blocks, names)
        for call in (each for block in blocks for each in block.operations):
            if isinstance(callee := call.detail, Function) and callee in known:
                heading = callee.name, Block(callee.entry.parameters), callee.results
                call.detail = stubs.setdefault(callee, Function(*heading, callee.effects))
            elif isinstance(callee, Function) and callee not in waiting:
                waiting[callee] = None
                pending.append(callee)
    return stubs


def entered_from_exits(general: General) -> Function:
    """A copy, of what it calls too. It takes the address of an exit's number and variables."""
    functions = [each for each in reachable_functions(general.function) if not each.address]
    twins = {each: Function(each.name, results=each.results) for each in functions}
    for function in reversed(functions):  # so that the last `names` and `copies` are its own
        names: dict[Atom, Atom] = {}
        copies = copy_blocks(blocks_of(function), names)
        twins[function].entry = copies[function.entry]
        for call in (each for block in copies.values() for each in block.operations):
            if isinstance(call.detail, Function):
                call.detail = twins.get(call.detail, call.detail)
    whole = twins[general.function]
    _unweigh_loop_ends(Flow(whole))
    chooser, starts = Emitter(Block([passed := Variable("ptr")])), []
    whole.entry = chooser.block
    number = chooser.emit(
        "load", "i64", chooser.emit("offset", "ptr", passed, word(8)), detail=_PASSED
    )
    for index, (rest, variables, offsets) in enumerate(general.entries):
        start, at = Emitter(Block()), 2
        own: dict[Atom, Atom] = {}
        for variable in variables:
            address = start.emit("offset", "ptr", passed, word(8 * at))
            kind, at = variable.kind.replace("ref", "ptr"), at + words_in(variable.kind)
            value = start.emit("load", kind, address, detail=_PASSED)
            own[variable] = value if kind == variable.kind else start.emit("adopt", "ref", value)
        for step in offsets:
            own[step.results[0]] = start.emit("offset", "ptr", *renamed(step.operands, own))
        start.jump(copies[rest])
        starts.append((start.block, {names[old]: new for old, new in own.items()}))
        further = Block()
        chooser.end(chooser.compare("eq", number, index), Edge(start.block), Edge(further), None)
        chooser.block = further
    chooser.do("unreachable")
    _mend_definitions(list(copies.values()), dict(starts))
    return whole


def _unweigh_loop_ends(flow: Flow) -> None:
    """A loop with several ways in is no longer seen as one, so its end must not look unlikely."""
    for loop in flow.loops.values():
        for block in loop.blocks:
            onward = [edge.block for edge in block.edges if edge.block not in loop.blocks]
            if not flow.returning.isdisjoint(onward):
                block.operations[-1].detail = None


def _mend_definitions(blocks: list[Block], starts: dict[Block, dict[Atom, Atom]]) -> None:
    """Makes each variable that the starts give a new value a parameter, wherever it is live."""
    liveness = Liveness(blocks)
    given = liveness.set_of({variable for names in starts.values() for variable in names})
    taken = {block: liveness.members(liveness.live_in[block] & given) for block in blocks}
    for block in (*blocks, *starts):
        names = starts.get(block, {})
        block.parameters += fresh(taken.get(block, ()), names)
        for edge in block.edges:
            edge.arguments += tuple(taken[edge.block])
        for each in block.operations:
            if each.on_error and (needed := taken[each.on_error]):
                each.on_error = jumping_to(Edge(each.on_error, renamed(needed, names)))
        rename_uses([block], names)
