"""Prefetches for later passes of a loop: through handles or indexes, and in large tables."""

from __future__ import annotations

from collections.abc import Sequence

from packed._compiler import ir
from packed._compiler.transforms.fast_loops.prelude import Prelude
from packed._compiler.transforms.fast_loops.usual_path import State

_NEAR, _FAR = 32, 64  # passes ahead
_LEAST_LENGTH = 1 << 17  # of what the first step indexes. A shorter one is likely to be in cache
_MOST_LOADS = 4
_BATCH, _PAGE = 64, 4096  # of keys, and of bytes
_LEAST_ENTRIES = 200_000  # a table of fewer is likely to be in cache


class Prefetcher:
    """Prefetches for a load that is two steps from the counter, as in `pool[handles[i]].x`.

    Each step may miss the cache, and the second must wait for the first. A processor overlaps few
    such chains by itself. So a pass first runs the start of two later ones, checks included: the
    farther for the address of its first step, and the nearer for that of its second.
    """

    def __init__(self, prelude: Prelude) -> None:
        """The path's invariants and settled checks must have been replaced."""
        self.prelude, path = prelude, prelude.analysis.path
        self.definitions, self.written = dict(path.own.definitions), ir.written_by(path.operations)
        self.parameters = list(path.results)
        self.steps = [prelude.analysis.step(each) for each in self.parameters]
        self.unforeseen: set[ir.Atom] = {p for block in path.own.blocks for p in block.parameters}
        self.unforeseen -= {each for each in self.parameters if prelude.analysis.is_linear(each)}
        # What a pass in between may replace, and so is no safe index until it has been checked.
        self.unchecked: set[ir.Atom] = set()
        self.depths: dict[ir.Atom, int] = {}  # how many loads lead to each value, one after another
        self.guards: dict[ir.Operation, list[ir.Condition]] = {}  # on the way to each load
        self.length: ir.Atom | None = None
        ways: dict[ir.Block, list[ir.Condition]] = {path.entry: []}
        for block in path.own.blocks:
            conditions = self._scan(block, ways[block]) if block in ways else None
            if conditions is None:
                self.unforeseen.update(r for each in block.operations for r in each.results)
                continue
            for edge, truth in zip(block.edges, (True, False), strict=False):
                taken = [ir.Condition(each, truth) for each in block.terminator.operands]
                if len(path.own.predecessors[edge.block]) == 1:
                    ways[edge.block] = conditions + taken
            if block.edges and path.own.predecessors[block.edges[0].block] == [block, block]:
                ways[block.edges[0].block] = conditions
                self._note_choices(block, conditions)

    def _note_choices(self, block: ir.Block, conditions: list[ir.Condition]) -> None:
        """Of a branch whose edges lead to one block, as after reading `Handle | None`."""
        yes, no = block.edges
        for result, *choices in zip(yes.block.parameters, yes.arguments, no.arguments, strict=True):
            if self.unforeseen.isdisjoint(choices) and result.kind != "ref":
                operands = *block.terminator.operands, *choices
                self.definitions[result] = choice = ir.Operation("select", (result,), operands)
                self.unforeseen.remove(result)
                self._note_value(choice, conditions)

    def _scan(self, block: ir.Block, conditions: list[ir.Condition]) -> list[ir.Condition] | None:
        """Gives the conditions for reaching its end, or None if they cannot all be foreseen."""
        for each in block.operations:
            is_foreseen = self.unforeseen.isdisjoint(each.operands)
            if each.opcode in ("check", "branch") and each.operands[0] in self.unforeseen:
                return None
            if each.opcode == "check":
                conditions = [*conditions, ir.Condition(each.operands[0], True)]
            elif is_foreseen and each.opcode in ir.VALUES:
                self._note_value(each, conditions)
            elif is_foreseen and each.opcode == "load":
                self._note_load(each, conditions)
            else:
                self.unforeseen.update(each.results)
        return conditions

    def _note_value(self, operation: ir.Operation, conditions: list[ir.Condition]) -> None:
        (result,), operands = operation.results, operation.operands
        self.depths[result] = max((self.depths.get(atom, 0) for atom in operands), default=0)
        if self.unchecked and self._any_unchecked(operands, conditions):
            self.unchecked.add(result)
        if operation.detail == "ult" and self.depths[result] == 1 and self._is_fixed(operands[1]):
            self.length = self.length or operands[1]

    def _note_load(self, load: ir.Operation, conditions: list[ir.Condition]) -> None:
        (result,), (address,) = load.results, load.operands
        self.depths[result], self.guards[load] = self.depths.get(address, 0) + 1, conditions
        if self.depths[result] > 2 or address in self.unchecked:
            self.unforeseen.add(result)
        elif ir.may_overlap(load.access, self.written):
            self.unchecked.add(result)

    def _any_unchecked(self, atoms: Sequence[ir.Atom], conditions: list[ir.Condition]) -> bool:
        parts = (part for each in conditions for part in each.necessary(self.definitions.get))
        tests = filter(None, (self.definitions.get(atom) for atom, truth in parts if truth))
        indexes = (test.operands[0] for test in tests if test.detail == "ult")
        return bool(self.unchecked.intersection(atoms).difference(indexes))

    def _is_fixed(self, atom: ir.Atom) -> bool:
        return atom.kind == "i64" and atom not in self.depths and atom not in self.parameters

    def _loads_at(self, depth: int) -> list[ir.Operation]:
        return [each for each in self.guards if self.depths[each.result] == depth][:_MOST_LOADS]

    def write(self, block: ir.Block, state: State) -> ir.Block:
        """For the passes that are made at once from `state`. It gives the block to go on in."""
        if self.length is None or not self._loads_at(3):
            return block
        code, after, count = ir.Appender(block), ir.Block(), self.prelude.at_once
        at = self.steps.index(1)  # a limit's counter is one
        done = code.binary("sub", state[at], self.prelude.first(self.parameters[at]))
        code.go_on_if(code.compare("ugt", self.length, _LEAST_LENGTH), True, after)
        reach = code.binary("add", done, _FAR + count)
        code.go_on_if(code.compare("sle", reach, self.prelude.passes), True, after)
        for depth, distance in (2, _FAR), (3, _NEAR):
            for ahead in range(distance, distance + count):
                code.block = self._write_pass(code.block, state, ahead, depth)
        code.jump(after)
        return after

    def _write_pass(self, block: ir.Block, state: State, ahead: int, depth: int) -> ir.Block:
        code = ir.Appender(block)
        names: dict[ir.Atom, ir.Atom] = {
            parameter: code.binary("add", value, step * ahead) if step else value
            for parameter, value, step in zip(self.parameters, state, self.steps, strict=True)
        }

        def value_of(atom: ir.Atom) -> ir.Atom:
            if atom not in names and (each := self.definitions.get(atom)):
                names[atom] = code.repeat(each, *map(value_of, each.operands))
            return names.get(atom, atom)

        after, tested = ir.Block(), set[ir.Condition]()
        for load in self._loads_at(depth):
            for each in self.guards[load]:
                if each not in tested:
                    tested.add(each)
                    code.go_on_if(value_of(each.atom), each.truth, after)
            code.do("prefetch", value_of(load.operands[0]))
        code.jump(after)
        return after


def prefetch_look_ups(function: ir.Function) -> None:
    """Has a loop that looks up `keys[i]` in a large table prefetch for a batch of keys at a time.

    A batch is the rest of an aligned window of memory, short of the loop's limit and of the end of
    the keys. What is read serves only as a hint.
    """
    flow = ir.Flow(function)
    for loop in flow.loops.values():
        for each in loop.operations():
            if each.opcode == "found" and (counter := flow.counter(loop)):
                _prefetch_batches(ir.Flow(function), counter, each)


def _prefetch_batches(flow: ir.Flow, counter: ir.Counter, hit: ir.Operation) -> None:
    """The code goes where a key has been found, so a loop of misses pays nothing."""
    size, table, info, key = hit.operands
    while (load := flow.definitions.get(key)) and load.opcode in ("sext", "zext", "trunc"):
        key = load.operands[0]
    if not (load and load.opcode == "load" and key.kind in ("i32", "i64")):
        return
    row = ir.derivation(load.operands[0], flow.definitions, fixed=True)
    base, stride = _stepping(flow, row.base, counter)
    width, start, end = load.size, flow.block_of(load), flow.block_of(hit)
    blocks = ir.reachable([end], lambda each: () if each is start else flow.predecessors[each])
    may_free_keys = any(it.opcode != "store" and it.written for it in ir.operations_in(blocks))
    if may_free_keys or not width <= stride <= _PAGE // 8:
        return
    window = min(_BATCH << stride.bit_length() - 1, _PAGE)
    limits = _limits(flow, counter, load)
    code, rest = ir.Emitter(end), end.cut_at(hit)
    code.go_on_if(code.compare("uge", size, _LEAST_ENTRIES), True, rest, is_usual=False)
    # No change. Given the plain counter, LLVM steps more registers, at a small table's expense.
    index = code.binary("or", counter.variable, code.binary("lshr", size, 32))
    distance = code.binary("add", code.binary("mul", index, stride), row.distance)
    address = code.offset(base, distance)
    within = code.binary("and", code.emit("ptrtoint", "i64", address), window - 1)
    code.go_on_if(code.compare("ult", within, stride), True, rest, is_usual=False)
    count = code.binary("udiv", code.binary("sub", window, within), stride)
    for limit in limits:
        count = code.math("umin", count, code.binary("sub", limit, index))
    fetched = code.routine("fetch_keys", table, info, address, width, stride, count)
    code.do("prefetch", fetched)  # LLVM would drop a call that only reads, if nothing used it
    code.jump(rest)


def _limits(flow: ir.Flow, counter: ir.Counter, load: ir.Operation) -> dict[ir.Atom, None]:
    """The loop's own, and each length that the counter has been tested against before the load."""
    start = flow.block_of(load)
    earlier = ir.operations_in(b for b in flow.blocks if flow.dominators.completes_before(b, start))
    earlier += start.operations[: start.operations.index(load)]
    tests = (each.operands for each in earlier if each.detail in ("ult", "slt"))
    return dict.fromkeys(
        [counter.limit, *(end for index, end in tests if index is counter.variable)]
    )


def _stepping(flow: ir.Flow, address: ir.Atom, counter: ir.Counter) -> tuple[ir.Atom, int]:
    """An address as `base + counter * stride`."""
    if (step := flow.definitions.get(address)) and step.opcode == "offset":
        match flow.definitions.get(step.operands[1]):
            case ir.Operation("mul", _, (counter.variable, ir.Literal(_, size))):
                return step.operands[0], int(size)
    return address, 0
