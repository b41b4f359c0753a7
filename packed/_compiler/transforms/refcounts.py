"""Writes out the counts of the references that `ownership.py` finds to need one.

`give`, `return` and an edge to an owned parameter each take a count: the variable's own if it dies
there, and otherwise a new one. Every other use borrows. A lazy reference is named by whatever may
free it while it lives, and its last use is followed by a `sweep`.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from packed._compiler import ir
from packed._compiler.transforms.ownership import Ownership, find_ownership

_TAKE_A_COUNT = ("give", "return")
_MOST_UNWOUND = 24  # references in one `unwind`. More share chains, so that the code stays linear


def insert_refcounts(function: ir.Function, may_be_lazy: bool = True) -> None:
    """Counts can be lazy only where the GIL is held throughout."""
    writer = _Writer(find_ownership(function, may_be_lazy))
    for block in function.blocks():
        writer.rewrite(block)
    writer.add_cleanups()
    function.uncounted = {*writer.liveness.variables} - {*writer.liveness.members(writer.owned)}


def _increfs(atoms: Iterable[ir.Atom]) -> list[ir.Operation]:
    return [ir.Operation("incref", (), (atom,)) for atom in atoms]


class _Writer:
    def __init__(self, ownership: Ownership) -> None:
        self.liveness, self.owned, self.lazy, self.fragile = ownership
        self.failures: list[tuple[int, ir.Operation]] = []  # with what each must release

    def release(self, dying: int, spared: Sequence[ir.Atom] = ()) -> list[ir.Operation]:
        """`spared` are the lazy references that live on."""
        members = self.liveness.members(dying & ~self.lazy)
        released = [ir.Operation("decref", (), (atom, *spared)) for atom in members]
        return released + [ir.Operation("sweep", (), tuple(spared))] * bool(dying & self.lazy)

    def lazy_in(self, live: int) -> list[ir.Variable]:
        return self.liveness.members(live & self.lazy)

    def hand_over(self, atoms: Iterable[ir.Atom], dying: int) -> tuple[list[ir.Operation], int]:
        """The increfs that give each atom a count to part with, and what is left to release."""
        copied = []
        for atom in atoms:
            if bit := self.liveness.set_of([atom]) & dying & self.owned:
                dying ^= bit
            elif atom.kind == "ref" and not isinstance(atom, ir.Literal):
                copied.append(atom)
        return _increfs(copied), dying

    def rewrite(self, block: ir.Block) -> None:
        liveness, counted = self.liveness, self.owned | self.lazy
        live = liveness.before_each(block)
        unused = liveness.set_of(block.parameters) & counted & ~live[0]
        written, held = self.release(unused, self.lazy_in(live[0])), 0
        for operation, before, after in zip(block.operations, live, live[1:], strict=False):
            results, lent = liveness.set_of(operation.results), 0
            if operation.runs_python:
                # Unlike a routine, these count their own operands.
                needed = before & after if operation.opcode in ("invoke", "leave") else before
                if needed & self.lazy & ~held:
                    held = before & self.lazy
                    written.append(ir.Operation("hold", (), tuple(self.lazy_in(held))))
                # A fragile operand's last use has a count just for that.
                lent = needed & self.fragile
                written += _increfs(liveness.members(lent))
            dying = (before | results) & counted & ~after | lent
            lost = before & counted & ~liveness.on_error(operation) | lent
            if operation.on_error and lost:
                # One `sweep` does for all the lazy ones, so the first of them stands for any.
                first = self.lazy & -self.lazy if lost & self.lazy else 0
                self.failures.append((lost & ~self.lazy | first, operation))
            if operation.opcode in _TAKE_A_COUNT:
                increfs, dying = self.hand_over(operation.operands, dying)
                written += increfs
            elif operation.opcode == "leave":  # which also sweeps
                self.settle(operation, dying & self.owned)
                dying = 0
            written.append(operation)
            if operation.opcode == "borrow" and results & self.owned:
                written += _increfs(operation.results)
            if dying:
                is_held = not (after & self.lazy & ~held or dying & self.lazy)
                held *= is_held
                at = len(written) - (operation.opcode == "return")
                written[at:at] = self.release(dying, () if is_held else self.lazy_in(after))
        for index, edge in enumerate(block.edges):
            changes = self.cross(edge, live[-1] & counted & ~liveness.live_in[edge.block])
            if len(block.edges) == 1:
                written[-1:-1] = changes
            elif changes:
                block.edges[index] = ir.Edge(ir.jumping_to(edge, changes))
        block.operations = written

    def settle(self, leave: ir.Operation, dying: int) -> None:
        """Gives each operand its letter. Those that only the handler needs are added."""
        letters = ""
        for atom in leave.operands:
            bit = self.liveness.set_of([atom]) & dying
            letters, dying = letters + ("t" if bit else "b"), dying ^ bit
        leave.operands += tuple(self.liveness.members(dying))
        leave.detail = letters.ljust(len(leave.operands), "r")

    def cross(self, edge: ir.Edge, dying: int) -> list[ir.Operation]:
        """What must come before an edge."""
        set_of, borrows, arguments = self.liveness.set_of, [], list(edge.arguments)
        taken, spared = [], list[ir.Atom](self.lazy_in(self.liveness.live_in[edge.block]))
        for index, (to, atom) in enumerate(zip(edge.block.parameters, arguments, strict=True)):
            if set_of([to]) & self.owned:
                taken.append(atom)
            elif set_of([to]) & self.lazy and isinstance(atom, ir.Variable):
                dying &= ~(set_of([atom]) & self.lazy)
                if set_of([atom]) & self.owned:
                    arguments[index] = borrowed = ir.Variable("ref")
                    borrows.append(ir.Operation("borrow", (borrowed,), (atom,)))
                spared.append(arguments[index])
        edge.arguments = tuple(arguments)
        increfs, dying = self.hand_over(taken, dying)
        return borrows + increfs + self.release(dying, spared)

    def add_cleanups(self) -> None:
        """Has each error's `unwind` release what it loses, or else a chain of blocks, one for each.

        The traceback is written first, so that errors on different lines can share a chain.
        """
        unwind = ir.Block([], [ir.Operation("unwind", (), ())])
        chains: dict[ir.Block, dict[int, ir.Block]] = {}
        starts: dict[tuple[ir.Block, int], ir.Block] = {}
        for lost, operation in sorted(self.failures, key=lambda pair: pair[0].bit_count()):
            handler = operation.on_error
            assert handler is not None
            if (handler, lost) not in starts:
                traces, target = _skip_traces(handler, unwind)
                if target is unwind and lost.bit_count() <= _MOST_UNWOUND:
                    places = tuple(each.detail for each in traces)
                    released = tuple(self.liveness.members(lost & ~self.lazy))
                    start = ir.Block([], [ir.Operation("unwind", (), released, places)])
                else:
                    chain = self.chain(lost, chains.setdefault(target, {0: target}))
                    start = ir.jumping_to(ir.Edge(chain), traces) if traces else chain
                starts[handler, lost] = start
            operation.on_error = starts[handler, lost]

    def chain(self, lost: int, known: dict[int, ir.Block]) -> ir.Block:
        steps, rest = [], lost
        while rest not in known:
            bit = next(
                (bit for bit in ir.bits_in(rest) if rest ^ bit in known), next(ir.bits_in(rest))
            )
            steps.append(bit)
            rest ^= bit
        for bit in reversed(steps):
            known[rest | bit] = ir.jumping_to(ir.Edge(known[rest]), self.release(bit))
            rest |= bit
        return known[lost]


def _skip_traces(block: ir.Block, unwind: ir.Block) -> tuple[list[ir.Operation], ir.Block]:
    """Copies of the traces that a handler starts with, and the block where it goes on."""
    traces, seen = [], set()
    while block not in seen and all(each.opcode == "trace" for each in block.operations[:-1]):
        seen.add(block)
        last = block.operations[-1]
        if last.opcode != "unwind" and (last.opcode != "jump" or block.edges[0].arguments):
            break
        traces += [ir.Operation("trace", (), (), each.detail) for each in block.operations[:-1]]
        if last.opcode == "unwind":
            return traces + ir.traces_of(last), unwind
        block = block.edges[0].block
    return traces, block
