"""Writes out `incref` and `decref`.

An owned variable holds one count from its definition to its last use on each path. `give`,
`return` and an edge to an owned parameter each take a count: the variable's own if it dies there,
and otherwise a new one. Every other use borrows. A `borrow` is owned only if it is used after
Python code may have run.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable

from packed._compiler.ir.control_flow import blocks_of
from packed._compiler.ir.editing import jumping_to, traces_of
from packed._compiler.ir.liveness import Liveness, bits_in
from packed._compiler.ir.nodes import (
    Atom,
    Block,
    Edge,
    Effect,
    Function,
    Literal,
    Operation,
    Variable,
)
from packed._compiler.ir.opcodes import effects_of, is_constant_borrow

_TAKE_A_COUNT = ("give", "return")
_MOST_UNWOUND = 24  # references in one `unwind`. More share chains, so that the code stays linear


def insert_refcounts(function: Function) -> None:
    blocks = blocks_of(function)
    liveness = Liveness(blocks, "ref")
    owned, fragile = _find_owned(blocks, liveness)
    writer = _Writer(liveness, owned, fragile)
    for block in blocks:
        writer.rewrite(block)
    writer.add_cleanups()
    function.uncounted = set(liveness.members(~owned & (1 << len(liveness.variables)) - 1))


def _find_owned(blocks: list[Block], liveness: Liveness) -> tuple[int, int]:
    """New references, borrowed ones that might be freed while in use, and what they flow into.

    Also gives the fragile variables, which only memory keeps alive.
    """
    flows: dict[Atom, list[Variable]] = defaultdict(list)
    owned = borrowed = 0
    for block in blocks:
        for operation in block.operations:
            if is_constant_borrow(operation):
                continue
            if operation.opcode == "borrow":
                borrowed |= liveness.set_of(operation.results)
            else:
                owned |= liveness.set_of(operation.results)
        for edge in block.edges:
            for parameter, argument in zip(edge.block.parameters, edge.arguments, strict=True):
                flows[argument].append(parameter)

    def spread(members: int) -> int:
        pending = liveness.members(members)
        while pending:
            new = liveness.set_of(flows[pending.pop()]) & ~members
            members |= new
            pending += liveness.members(new)
        return members

    owned, borrowed = spread(owned), spread(borrowed)
    # Each variable that becomes owned brings a decref, which may put others at risk.
    while borrowed & ~owned and (more := _at_risk(blocks, liveness, owned) & borrowed & ~owned):
        owned = spread(owned | more)
    return owned, borrowed & ~owned


def _at_risk(blocks: list[Block], liveness: Liveness, owned: int) -> int:
    """What is live after some point where Python code may run."""
    found = 0
    for block in blocks:
        live = liveness.before_each(block)
        if liveness.set_of(block.parameters) & owned & ~live[0]:
            found |= live[0]
        for operation, before, after in zip(block.operations, live, live[1:], strict=False):
            found |= liveness.on_error(operation)
            dying = (before | liveness.set_of(operation.results)) & owned & ~after
            if (dying and operation.opcode != "give") or _runs_python(operation):
                found |= after
        for edge in block.edges:
            needed = liveness.live_in[edge.block]
            if live[-1] & owned & ~needed & ~liveness.set_of(edge.arguments):
                found |= needed | liveness.set_of(edge.block.parameters)
    return found


def _runs_python(operation: Operation) -> bool:
    return Effect.RUNS_PYTHON in effects_of(operation)


def _counts(opcode: str, atoms: Iterable[Atom]) -> list[Operation]:
    return [Operation(opcode, (), (atom,)) for atom in atoms]


class _Writer:
    def __init__(self, liveness: Liveness, owned: int, fragile: int) -> None:
        self.liveness, self.owned, self.fragile = liveness, owned, fragile
        self.failures: list[tuple[int, Operation]] = []  # with what each must release

    def release(self, members: int) -> list[Operation]:
        return _counts("decref", self.liveness.members(members))

    def hand_over(self, atoms: Iterable[Atom], dying: int) -> tuple[list[Operation], int]:
        """The increfs that give each atom a count to part with, and what is left to release."""
        copied = []
        for atom in atoms:
            if bit := self.liveness.set_of([atom]) & dying:
                dying ^= bit
            elif atom.kind == "ref" and not isinstance(atom, Literal):
                copied.append(atom)
        return _counts("incref", copied), dying

    def rewrite(self, block: Block) -> None:
        liveness = self.liveness
        live = liveness.before_each(block)
        written = self.release(liveness.set_of(block.parameters) & self.owned & ~live[0])
        for operation, before, after in zip(block.operations, live, live[1:], strict=False):
            results = liveness.set_of(operation.results)
            # A fragile operand's last use may run Python, and then has a count just for that.
            lent = before & self.fragile
            if lent and (operation.opcode == "invoke" or not _runs_python(operation)):
                lent = 0
            written += _counts("incref", liveness.members(lent))
            dying, held = (
                (before | results) & self.owned & ~after | lent,
                before & self.owned | lent,
            )
            if operation.on_error and (lost := held & ~liveness.on_error(operation)):
                self.failures.append((lost, operation))
            if operation.opcode in _TAKE_A_COUNT:
                increfs, dying = self.hand_over(operation.operands, dying)
                written += increfs
            written.append(operation)
            if operation.opcode == "borrow" and results & self.owned:
                written += _counts("incref", operation.results)
            written += self.release(dying)
        for index, edge in enumerate(block.edges):
            pairs = zip(edge.block.parameters, edge.arguments, strict=True)
            taken = [atom for to, atom in pairs if liveness.set_of([to]) & self.owned]
            dying = live[-1] & self.owned & ~liveness.live_in[edge.block]
            increfs, dying = self.hand_over(taken, dying)
            changes = increfs + self.release(dying)
            if len(block.edges) == 1:
                written[-1:-1] = changes
            elif changes:
                block.edges[index] = Edge(jumping_to(edge, changes))
        block.operations = written

    def add_cleanups(self) -> None:
        """Has each error's `unwind` release what it loses, or else a chain of blocks, one for each.

        The traceback is written first, so that errors on different lines can share a chain.
        """
        unwind = Block([], [Operation("unwind", (), ())])
        chains: dict[Block, dict[int, Block]] = {}
        starts: dict[tuple[Block, int], Block] = {}
        for lost, operation in sorted(self.failures, key=lambda pair: pair[0].bit_count()):
            handler = operation.on_error
            assert handler is not None
            if (handler, lost) not in starts:
                traces, target = _skip_traces(handler, unwind)
                if target is unwind and lost.bit_count() <= _MOST_UNWOUND:
                    places = tuple(each.detail for each in traces)
                    released = tuple(self.liveness.members(lost))
                    start = Block([], [Operation("unwind", (), released, places)])
                else:
                    chain = self.chain(lost, chains.setdefault(target, {0: target}))
                    start = jumping_to(Edge(chain), traces) if traces else chain
                starts[handler, lost] = start
            operation.on_error = starts[handler, lost]

    def chain(self, lost: int, known: dict[int, Block]) -> Block:
        steps, rest = [], lost
        while rest not in known:
            bit = next((bit for bit in bits_in(rest) if rest ^ bit in known), next(bits_in(rest)))
            steps.append(bit)
            rest ^= bit
        for bit in reversed(steps):
            known[rest | bit] = jumping_to(Edge(known[rest]), self.release(bit))
            rest |= bit
        return known[lost]


def _skip_traces(block: Block, unwind: Block) -> tuple[list[Operation], Block]:
    """Copies of the traces that a handler starts with, and the block where it goes on."""
    traces, seen = [], set()
    while block not in seen and all(each.opcode == "trace" for each in block.operations[:-1]):
        seen.add(block)
        last = block.operations[-1]
        if last.opcode != "unwind" and (last.opcode != "jump" or block.edges[0].arguments):
            break
        traces += [Operation("trace", (), (), each.detail) for each in block.operations[:-1]]
        if last.opcode == "unwind":
            return traces + traces_of(last), unwind
        block = block.edges[0].block
    return traces, block
