"""Decides which references need a count, and writes those counts out.

A new reference is owned: it holds a count from its definition to its last use. One that is borrowed
from memory needs none, unless it is used after Python code may have run. If that code runs only
seldom, as a finalizer or a wrong guess does, the reference is counted lazily: it takes a count on
that path alone.

`give`, `return` and an edge to an owned parameter each take a count: the variable's own if it dies
there, and otherwise a new one. Every other use borrows. A lazy reference is named by whatever may
free it while it lives, and its last use is followed by a `sweep`.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence

from packed import _core
from packed._compiler import ir
from packed._compiler.transforms.polls import set_poll_aside

_MOST_LAZY = _core.runtime["MOST_HELD"]  # that are live at once
_TAKE_A_COUNT = ("give", "return")
_MOST_UNWOUND = 24  # references in one `unwind`. More share chains, so that the code stays linear


def insert_refcounts(function: ir.Function, may_be_lazy: bool = True) -> None:
    """Counts can be lazy only where the GIL is held throughout."""
    flow = ir.Flow(function)
    # In a loop that follows references, the poll becomes an unusual block of its own.
    if may_be_lazy and (headers := _headers_that_borrow(flow)):
        for header in headers:
            set_poll_aside(header)
        flow = ir.Flow(function)
    writer = _Writer(flow, may_be_lazy)
    for block in flow.blocks:
        writer.rewrite(block)
    writer.add_cleanups()
    function.uncounted = {*writer.variables} - {*writer.members(writer.owned)}


def _is_reference(atom: ir.Atom) -> bool:
    return atom.kind == "ref"


def _borrowed(flow: ir.Flow) -> set[ir.Atom]:
    """The references that may have been borrowed from memory."""
    found = flow.definitions.items()
    borrows = (it for it, by in found if by.opcode == "borrow" and not by.is_constant_borrow)
    return set(ir.reachable(borrows, flow.takers.__getitem__))


def _headers_that_borrow(flow: ir.Flow) -> list[ir.Block]:
    """Those that poll, and have a parameter that may have been borrowed."""
    polling = (header for header, loop in flow.loops.items() if loop.poll)
    headers = [each for each in polling if any(p.kind == "ref" for p in each.parameters)]
    borrowed = _borrowed(flow) if headers else set()
    return [each for each in headers if not borrowed.isdisjoint(each.parameters)]


def _keep_while_accessed(flow: ir.Flow, liveness: ir.Liveness) -> bool:
    """Makes each access to memory within an object a use of it. Gives whether any was not yet."""
    is_changed, given = False, liveness.set_of(flow.blocks[0].parameters)
    for block in flow.blocks:
        live, kept = liveness.before_each(block), given
        for at, each in reversed(list(enumerate(block.operations))):
            for address in each.addresses:
                base = ir.derivation(address, flow.definitions).base
                if missing := liveness.set_of([base]) & ~live[at] & ~kept:
                    block.operations.insert(at + 1, ir.statement("keep", base))
                    is_changed, kept = True, kept | missing
    return is_changed


def _slot_of(loaded: ir.Atom, flow: ir.Flow) -> object:
    """Equal for what was loaded from one field of two records, or from two lists."""
    match flow.definitions.get(loaded):
        case ir.Operation("select", _, (_, _, held)):
            return _slot_of(held, flow)
        case ir.Operation("load", _, (address,), access):
            return access, ir.derivation(address, flow.definitions).distance
    return None


def _steps(block: ir.Block, live: list[int]) -> Iterator[tuple[ir.Operation, int, int]]:
    """Each operation, with what is live before it and after it."""
    return zip(block.operations, live, live[1:], strict=False)


class _Ownership(ir.Liveness):
    """Sets of references. One in none of them is kept alive by the caller, or is a constant."""

    def __init__(self, flow: ir.Flow, may_be_lazy: bool) -> None:
        super().__init__(flow.blocks, _is_reference)
        if _keep_while_accessed(flow, self):
            super().__init__(flow.blocks, _is_reference)  # afresh, with the new uses
        self.flow = flow
        new = self.set_of(it for it, by in flow.definitions.items() if by.opcode != "borrow")
        counted, borrowed = self.spread(new, flow.takers), self.set_of(_borrowed(flow))
        # Each variable that is counted brings a release, which may put others at risk.
        while (rest := borrowed & ~counted) and (more := self.at_risk(counted) & rest):
            counted = self.spread(counted | more, flow.takers)
        self.owned = counted
        if may_be_lazy and counted & borrowed:
            takers, needy = self.usual_takers(borrowed), self.usually_at_risk() | self.taken_out()
            self.owned = self.spread(counted & (~borrowed | needy), takers)
            for block in flow.blocks:
                first, *others = self.before_each(block)
                for live in (first | self.set_of(block.parameters), *others):
                    while (lazy := live & counted & ~self.owned).bit_count() > _MOST_LAZY:
                        self.owned |= self.spread(lazy & -lazy, takers)
        self.lazy = counted & ~self.owned
        self.fragile = borrowed & ~counted  # only memory keeps these alive

    def spread(self, members: int, takers: Mapping[ir.Atom, list[ir.Atom]]) -> int:
        """These, and the parameters that they reach."""
        return self.set_of(ir.reachable(self.members(members), takers.__getitem__))

    def usual_takers(self, borrowed: int) -> Mapping[ir.Atom, list[ir.Atom]]:
        """The parameters that each atom is given to, but for borrowed ones on an unusual way in."""
        takers, usual = defaultdict[ir.Atom, list[ir.Atom]](list), self.flow.usual
        for block in self.flow.blocks:
            for edge in block.edges:
                is_unusual = block not in usual and edge.block in usual
                for parameter, argument in edge.bindings():
                    if not (is_unusual and self.set_of([parameter]) & borrowed):
                        takers[argument].append(parameter)
        return takers

    def at_risk(self, counted: int) -> int:
        """What is live after some point where Python code may run."""
        found = 0
        for block in self.flow.blocks:
            live = self.before_each(block)
            if self.set_of(block.parameters) & counted & ~live[0]:
                found |= live[0]
            for operation, before, after in _steps(block, live):
                found |= self.on_error(operation)
                dying = (before | self.set_of(operation.results)) & counted & ~after
                if (dying and operation.opcode != "give") or operation.runs_python:
                    found |= after
            for edge in block.edges:
                needed = self.live_in[edge.block]
                if live[-1] & counted & ~needed & ~self.set_of(edge.arguments):
                    found |= needed | self.set_of(edge.block.parameters)
        return found

    def usually_at_risk(self) -> int:
        """What must have a true count: for a handler, a usual call, or code that reads counts."""
        found = 0
        for block in self.flow.blocks:
            is_usual = block in self.flow.usual
            for each, _, after in _steps(block, self.before_each(block)):
                found |= self.on_error(each)
                if not is_usual:  # where a count costs less code than a hold
                    found |= self.set_of(each.results)
                reads_count = getattr(each.detail, "region", None) is ir.Region.COUNT
                if reads_count or (is_usual and each.runs_python):
                    found |= after | (self.set_of(each.operands) if each.opcode != "invoke" else 0)
        return found

    def taken_out(self) -> int:
        """What is live while a slot like the one that it came from is overwritten.

        That is often the very slot, as in popping a stack, and the reference is then the last.
        """
        live, borrowed = defaultdict[object, int](int), defaultdict[object, int](int)
        flow, found = self.flow, 0
        for block in flow.blocks:
            for each, before, _ in _steps(block, self.before_each(block)):
                if each.opcode == "borrow":
                    borrowed[_slot_of(each.operands[0], flow)] |= self.set_of(each.results)
                elif each.opcode == "adopt" and block in flow.usual:
                    live[_slot_of(each.operands[0], flow)] |= before
        for slot in live:
            found |= live[slot] & self.spread(borrowed[slot], flow.takers)
        return found


def _increfs(atoms: Iterable[ir.Atom]) -> list[ir.Operation]:
    return [ir.statement("incref", atom) for atom in atoms]


class _Writer(_Ownership):
    def __init__(self, flow: ir.Flow, may_be_lazy: bool) -> None:
        super().__init__(flow, may_be_lazy)
        self.failures: list[tuple[int, ir.Operation]] = []  # with what each must release

    def release(self, dying: int, spared: Sequence[ir.Atom] = ()) -> list[ir.Operation]:
        """`spared` are the lazy references that live on."""
        members = self.members(dying & ~self.lazy)
        released = [ir.statement("decref", atom, *spared) for atom in members]
        return released + [ir.statement("sweep", *spared)] * bool(dying & self.lazy)

    def lazy_in(self, live: int) -> list[ir.Variable]:
        return self.members(live & self.lazy)

    def hand_over(self, atoms: Iterable[ir.Atom], dying: int) -> tuple[list[ir.Operation], int]:
        """The increfs that give each atom a count to part with, and what is left to release."""
        copied = []
        for atom in atoms:
            if bit := self.set_of([atom]) & dying & self.owned:
                dying ^= bit
            elif atom.kind == "ref" and not isinstance(atom, ir.Literal):
                copied.append(atom)
        return _increfs(copied), dying

    def rewrite(self, block: ir.Block) -> None:
        live, counted = self.before_each(block), self.owned | self.lazy
        unused = self.set_of(block.parameters) & counted & ~live[0]
        written, held = self.release(unused, self.lazy_in(live[0])), 0
        for operation, before, after in _steps(block, live):
            results, lent = self.set_of(operation.results), 0
            if operation.runs_python:
                # Unlike a routine, these count their own operands.
                needed = before & after if operation.opcode in ("invoke", "leave") else before
                if needed & self.lazy & ~held:
                    held = before & self.lazy
                    written.append(ir.statement("hold", *self.lazy_in(held)))
                # A fragile operand's last use has a count just for that.
                lent = needed & self.fragile
                written += _increfs(self.members(lent))
            dying = (before | results) & counted & ~after | lent
            lost = before & counted & ~self.on_error(operation) | lent
            if operation.on_error:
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
        for edge in block.edges:
            changes = self.cross(edge, live[-1] & counted & ~self.live_in[edge.block])
            if len(block.edges) == 1:
                written[-1:-1] = changes
            elif changes:
                edge.insert(changes)
        block.operations = written

    def settle(self, leave: ir.Operation, dying: int) -> None:
        """Gives each operand its letter. Those that only the handler needs are added."""
        letters = ""
        for atom in leave.operands:
            bit = self.set_of([atom]) & dying
            letters, dying = letters + ("t" if bit else "b"), dying ^ bit
        leave.operands += tuple(self.members(dying))
        leave.detail = letters.ljust(len(leave.operands), "r")

    def cross(self, edge: ir.Edge, dying: int) -> list[ir.Operation]:
        """What must come before an edge."""
        set_of, borrows, arguments = self.set_of, [], list(edge.arguments)
        taken, spared = [], list[ir.Atom](self.lazy_in(self.live_in[edge.block]))
        for index, (to, atom) in enumerate(edge.bindings()):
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

        The traceback is written first, so that errors on different lines can share a chain. Errors
        that are alike share the whole way.
        """
        unwind = ir.unwinding()
        chains: dict[ir.Block, dict[int, ir.Block]] = {}
        starts: dict[tuple[object, ...], ir.Block] = {}
        for lost, operation in sorted(self.failures, key=lambda pair: pair[0].bit_count()):
            assert operation.on_error is not None
            places, target = _skip_traces(operation.on_error, unwind)
            if (start := starts.get((places, target, lost))) is None:
                if target is unwind and lost.bit_count() <= _MOST_UNWOUND:
                    released = self.members(lost & ~self.lazy)
                    start = ir.Block([], [ir.statement("unwind", *released, detail=places)])
                else:
                    chain = self.chain(lost, chains.setdefault(target, {0: target}))
                    traces = [ir.statement("trace", detail=place) for place in places]
                    start = ir.jumping_to(ir.Edge(chain), traces) if traces else chain
                starts[places, target, lost] = start
            operation.on_error = start

    def chain(self, lost: int, known: dict[int, ir.Block]) -> ir.Block:
        steps, rest = [], lost
        while rest not in known:
            known_without = (bit for bit in ir.bits_in(rest) if rest ^ bit in known)
            steps.append(next(known_without, next(ir.bits_in(rest))))
            rest ^= steps[-1]
        for bit in reversed(steps):
            known[rest | bit] = ir.jumping_to(ir.Edge(known[rest]), self.release(bit))
            rest |= bit
        return known[lost]


def _skip_traces(block: ir.Block, unwind: ir.Block) -> tuple[tuple[ir.Place, ...], ir.Block]:
    """The lines that a handler traces first, and the block where it goes on."""
    places, seen = list[ir.Place](), set()
    while block not in seen and all(each.opcode == "trace" for each in block.operations[:-1]):
        seen.add(block)
        last = block.terminator
        if last.opcode != "unwind" and (last.opcode != "jump" or block.edges[0].arguments):
            break
        places += [place for each in block.operations for place in each.places]
        if last.opcode == "unwind":
            return tuple(places), unwind
        block = block.edges[0].block
    return tuple(places), block
