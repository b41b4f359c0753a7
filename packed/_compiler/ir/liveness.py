"""Which variables may still be used."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator

from packed._compiler.ir.control_flow import predecessors
from packed._compiler.ir.nodes import Atom, Block, Operation, Variable


def live_ranges(blocks: list[Block]) -> Iterator[tuple[Variable, set[Block]]]:
    """Variables, from the last to be defined, each with the later blocks that it is live into.

    Each is followed back from its uses, so the many that live briefly cost little.
    """
    sources, users = predecessors(blocks), dict[Atom, list[Block]]()
    for home in reversed(blocks):
        defined = home.defined()
        for atom in {*home.used()}.difference(defined):
            users.setdefault(atom, []).append(home)
        for variable in filter(users.__contains__, reversed(defined)):
            found, pending = {home}, users.pop(variable)
            while pending:
                if (block := pending.pop()) not in found:
                    found.add(block)
                    pending += sources[block]
            yield variable, found - {home}


def bits_in(members: int) -> Iterator[int]:
    """Each bit that is set, as a set of its own, from the highest."""
    while members:
        bit = 1 << members.bit_length() - 1
        members ^= bit
        yield bit


class Liveness:
    """Follows some variables, or all, through each operation of blocks in reverse postorder.

    A set of them is an int with a bit for each, the lowest for the first to be defined.
    """

    def __init__(
        self, blocks: list[Block], is_followed: Callable[[Atom], bool] | None = None
    ) -> None:
        self.variables: list[Variable] = []
        earlier = {}  # how many are defined before each block: no others can be live into it
        for block in blocks:
            earlier[block] = len(self.variables)
            self.variables += filter(is_followed, block.defined())
        self._positions: dict[Atom, int] = {each: i for i, each in enumerate(self.variables)}
        # What each block needs from those before it, which leaves out its own parameters.
        self.live_in = {b: self.set_of(b.used()) & (1 << earlier[b]) - 1 for b in blocks}
        has_changed = bool(self.variables)
        while has_changed:
            has_changed = False
            for block in reversed(blocks):
                live = before = self.live_in[block]
                for successor in block.successors():
                    live |= self.live_in[successor]
                self.live_in[block] = live = live & (1 << earlier[block]) - 1
                has_changed |= live != before

    def set_of(self, atoms: Iterable[Atom]) -> int:
        members = 0
        for atom in atoms:
            if atom in self._positions:
                members |= 1 << self._positions[atom]
        return members

    def members(self, members: int) -> list[Variable]:
        """The latest to be defined comes first."""
        return [self.variables[bit.bit_length() - 1] for bit in bits_in(members)]

    def on_error(self, operation: Operation) -> int:
        return self.live_in[operation.on_error] if operation.on_error else 0

    def before_each(self, block: Block) -> list[int]:
        """What is live before each of the block's operations, and then what its edges need."""
        live, positions = 0, self._positions
        for edge in block.edges:
            live |= self.live_in[edge.block] | self.set_of(edge.arguments)
        found = [live]
        for operation in reversed(block.operations):
            for result in operation.results:
                if result in positions:
                    live &= ~(1 << positions[result])
            for operand in operation.operands:
                if operand in positions:
                    live |= 1 << positions[operand]
            if operation.on_error:
                live |= self.live_in[operation.on_error]
            found.append(live)
        return found[::-1]
