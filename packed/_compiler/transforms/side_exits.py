"""Side exits: code that repeats is compiled as if all its guesses were right.

A wrong guess leaves it, taking the live variables to the same point in the general form of the
function, which has every arm and runs to the end. That form is compiled when it is first needed.
So the slow arms cost no time to compile, and hide nothing from the passes that follow.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from packed._compiler import ir

# Each variable that each exit passes costs a store, and a parameter in the general form. So that
# compiling stays linear, a function may pass this many, and some more for each of its operations.
_FEW_PASSED, _PASSED_PER_OPERATION = 1000, 3
# Where an exit goes on, what it passes, and the offsets to compute from that again.
Entry = tuple[ir.Block, list[ir.Variable], list[ir.Operation]]


@dataclass(eq=False, repr=False)
class General:
    """A function as it was before it had exits. C calls `compile` while `address` is 0."""

    function: ir.Function
    entries: list[Entry] = field(default_factory=list)
    address: int = 0
    compile: Callable[[General], None] | None = None
    owner: object = None  # of the code at that address
    is_begun: bool = False


def drop_doubts(function: ir.Function) -> None:
    _drop_doubts_in(function.blocks())


def _drop_doubts_in(blocks: Iterable[ir.Block]) -> None:
    for block in blocks:
        block.operations = [each for each in block.operations if each.opcode != "doubt"]


def add_side_exits(function: ir.Function, is_hot: bool) -> bool:
    """Tells whether it had doubts. Unless the function is called often, only loops get exits."""
    flow = ir.Flow(function)
    if not any(each.opcode == "doubt" for each in ir.operations_in(flow.blocks)):
        return False
    doubts: dict[ir.Block, ir.Operation] = {}  # by the block that they now end
    for block in flow.blocks if is_hot else _serving_loops(flow):
        for doubt in [each for each in block.operations if each.opcode == "doubt"]:
            doubts[block], rest = doubt, block.cut_at(doubt)
            block.operations.append(doubt)
            ir.Emitter(block).jump(rest)
            block = rest
    flow, names = ir.Flow(function), dict[ir.Atom, ir.Atom]()
    if doubts and (live := _live_into([block.edges[0].block for block in doubts], flow)):
        copies = ir.copy_blocks(flow.blocks, names)
        general = General(ir.Function(function.name, function.entry, function.results))
        holder, function.entry = ir.address_of(general), copies[function.entry]
        for number, block in enumerate(doubts):
            rest, fast = block.edges[0].block, copies[block]
            passed, offsets = _roots(live[rest], flow)
            general.entries.append((rest, passed, offsets))
            doubt, operands = fast.operations[-2], ir.renamed([ir.word(number), *passed], names)
            leave = ir.statement("leave", holder, *operands, detail="", on_error=doubt.on_error)
            fast.operations[-2:] = [ir.statement("branch", *doubt.operands, detail=True)]
            fast.edges.append(ir.Edge(ir.Block([], [leave])))
        _drop_doubts_in(copies.values())
    _drop_doubts_in(flow.blocks)
    return True


def _serving_loops(flow: ir.Flow) -> list[ir.Block]:
    """The blocks of loops, and those before them that make the unions which they take apart."""
    looping = [block for loop in flow.loops.values() for block in loop.blocks]
    tested = (atom for block in looping for atom in block.used() if atom.kind == "i32")
    tags = set(ir.reachable(tested, lambda atom: flow.inputs.get(atom, ())))
    joins = (block for block in flow.blocks if not tags.isdisjoint(block.parameters))
    arms = ir.reachable(
        joins, lambda b: [it for it in flow.predecessors[b] if it not in flow.usual]
    )
    return list(dict.fromkeys([*looping, *arms]))


def _live_into(rests: list[ir.Block], flow: ir.Flow) -> dict[ir.Block, list[ir.Variable]] | None:
    """None if that is too much to pass. Addresses are not counted, as they are computed again."""
    spare = _FEW_PASSED + _PASSED_PER_OPERATION * len(ir.operations_in(flow.blocks))
    found: dict[ir.Block, list[ir.Variable]] = {rest: [] for rest in rests}
    for variable, blocks in ir.live_ranges(flow.blocks):
        is_counted = getattr(flow.definitions.get(variable), "opcode", None) != "offset"
        for rest in filter(found.__contains__, blocks):
            found[rest].append(variable)
            spare -= is_counted
        if spare < 0:
            return None
    return found


def _roots(live: list[ir.Variable], flow: ir.Flow) -> tuple[list[ir.Variable], list[ir.Operation]]:
    """What is to be passed, and the operations that give the fixed addresses within that."""
    found = [ir.derivation(variable, flow.definitions, fixed=True) for variable in live]
    roots = dict.fromkeys(base for base, _ in found if isinstance(base, ir.Variable))
    return list(roots), list(dict.fromkeys(step for _, steps in found for step in steps))


def detach(entry: ir.Function) -> tuple[list[General], dict[ir.Function, ir.Function]]:
    """Has the general forms keep alive neither finished IR, nor any object that is watched.

    Gives those forms; and the finished functions that they call, each with the stub that now stands
    for it. The entry may not reach one of those, if its own call has been folded away.
    """
    generals, stubs = dict[General, None](), dict[ir.Function, ir.Function]()

    def detached(function: ir.Function) -> list[ir.Function]:
        operations = ir.operations_in(blocks := function.blocks())
        following = [each.callee for each in operations if each.is_call]
        if function.uncounted is None:
            _weaken(blocks, stubs)
        else:
            found = _generals_in(operations)
            generals.update(dict.fromkeys(found))
            following += [each.function for each in found]
        return following

    ir.reachable([entry], detached)
    return list(generals), stubs


def _generals_in(operations: list[ir.Operation]) -> list[General]:
    holders = (each.operands[0] for each in operations if each.opcode == "leave")
    found = (each.value for each in holders if isinstance(each, ir.ObjectAddress))
    return [each for each in found if isinstance(each, General)]


def _weaken(blocks: list[ir.Block], stubs: dict[ir.Function, ir.Function]) -> None:
    objects = (a for block in blocks for a in block.used() if isinstance(a, ir.ObjectAddress))
    weak = {a: ir.ObjectAddress("ptr", ir.Unowned(a.address)) for a in objects if a.kind == "ptr"}
    if weak:
        ir.rename_uses(blocks, dict[ir.Atom, ir.Atom](weak.items()))
    for call in ir.operations_in(blocks):
        if isinstance(callee := call.detail, ir.Function) and callee.uncounted is not None:
            heading = callee.name, ir.Block(callee.entry.parameters), callee.results
            call.detail = stubs.setdefault(callee, ir.Function(*heading, callee.effects))


def entered_from_exits(general: General) -> ir.Function:
    """A copy, of what it calls too. It takes the address of an exit's number and variables."""
    functions = [each for each in ir.reachable_functions(general.function) if not each.address]
    twins = {each: ir.Function(each.name, results=each.results) for each in functions}
    for function in reversed(functions):  # so that the last `names` and `copies` are its own
        names: dict[ir.Atom, ir.Atom] = {}
        copies = ir.copy_blocks(function.blocks(), names)
        twins[function].entry = copies[function.entry]
        for call in ir.operations_in(copies.values()):
            if isinstance(call.detail, ir.Function):
                call.detail = twins.get(call.detail, call.detail)
    whole = twins[general.function]
    _unweigh_loop_ends(ir.Flow(whole))
    whole.entry, starts = ir.Block([passed := ir.Variable("ptr")]), {}
    chooser = ir.Emitter(whole.entry)
    number = chooser.load("i64", passed, 8, ir.FIXED)
    for index, (rest, variables, offsets) in enumerate(general.entries):
        start, own, at = ir.Emitter(ir.Block()), dict[ir.Atom, ir.Atom](), 2
        for variable in variables:
            value = start.load(variable.kind.replace("ref", "ptr"), passed, 8 * at, ir.FIXED)
            own[variable] = start.emit("adopt", "ref", value) if variable.kind == "ref" else value
            at += ir.words_in(variable.kind)
        for step in offsets:
            own[step.result] = start.offset(*ir.renamed(step.operands, own))
        start.jump(copies[rest])
        starts[start.block] = {names[old]: new for old, new in own.items()}
        is_this, further = chooser.compare("eq", number, index), ir.Block()
        chooser.end(is_this, ir.Edge(start.block), ir.Edge(further), None)
        chooser.block = further
    chooser.do("unreachable")
    _mend_definitions(list(copies.values()), starts)
    return whole


def _unweigh_loop_ends(flow: ir.Flow) -> None:
    """A loop with several ways in is no longer seen as one, so its end must not look unlikely."""
    for loop in flow.loops.values():
        for block in loop.blocks:
            onward = [edge.block for edge in block.edges if edge.block not in loop.blocks]
            if not flow.returning.isdisjoint(onward):
                block.terminator.detail = None


def _mend_definitions(
    blocks: list[ir.Block], starts: dict[ir.Block, dict[ir.Atom, ir.Atom]]
) -> None:
    """Makes each variable that the starts give a new value a parameter, wherever it is live."""
    given = {variable for names in starts.values() for variable in names}
    taken: dict[ir.Block, list[ir.Variable]] = {block: [] for block in blocks}
    for variable, live_into in ir.live_ranges(blocks):
        for block in live_into if variable in given else ():
            taken[block].append(variable)
    for block in (*blocks, *starts):
        names = starts.get(block, {})
        block.parameters += ir.fresh(taken.get(block, ()), names)
        for edge in block.edges:
            edge.arguments += tuple(taken[edge.block])
        for each in block.operations:
            if each.on_error and (needed := taken[each.on_error]):
                each.on_error = ir.jumping_to(ir.Edge(each.on_error, ir.renamed(needed, names)))
        ir.rename_uses([block], names)
