"""What is known to be in memory at a point in a function, for value numbering."""

from __future__ import annotations

from collections.abc import Hashable, Mapping

from packed._compiler import ir
from packed._compiler.transforms.effects import written_by_all

# By address and kind: the memory that the entry depends on, and the value.
Entries = dict[Hashable, tuple[ir.Access, ir.Atom]]

_MOST_ENTRIES = 96  # so that each store and each join takes constant time


class Contents:
    """Until counts are written out it learns nothing, since a release may be hidden anywhere."""

    def __init__(self, function: ir.Function) -> None:
        self.entries: Entries = {}
        self._learns = function.uncounted is not None
        self._parameters = set[ir.Atom](function.entry.parameters)
        self.sources: dict[ir.Atom, ir.Operation] = {}  # which value numbering fills in

    def start(self, ways_in: list[Entries]) -> None:
        """Keeps what holds on every way into a block."""
        self.entries = dict(ways_in[0]) if ways_in else {}
        for other in ways_in[1:]:
            self.entries = {
                key: each for key, each in self.entries.items() if other.get(key) == each
            }

    def find_or_add(self, key: Hashable, access: ir.Access, value: ir.Atom) -> ir.Atom | None:
        if key in self.entries:
            return self.entries[key][1]
        if self._learns and access.region is not ir.Region.COUNT:
            if len(self.entries) == _MOST_ENTRIES:
                del self.entries[next(iter(self.entries))]
            self.entries[key] = access, value
        return None

    def outlast(self, operations: list[ir.Operation]) -> None:
        """Forgets what these may change. Each poll is given the STEADY values to vouch for."""
        polls = [each for each in operations if each.opcode == "poll"]
        written = written_by_all(each for each in operations if each.opcode != "poll")
        if any(each.opcode == "give" for each in operations):  # which may part with an owner
            written |= {ir.Access(ir.Region.SHAPE, ir.STEADY)}
        if written:
            self.entries = {
                k: e for k, e in self.entries.items() if not ir.may_overlap(e[0], written)
            }
        if not polls:
            return
        entries, self.entries, addresses = self.entries, {}, dict[ir.Atom, ir.Atom]()
        for key, (access, value) in entries.items():
            load = self.sources.get(value)
            if access.lane == ir.STEADY and load and load.detail == access:
                address = load.operands[0]
                if self._is_safe_to_read(address, addresses):
                    self.entries[key], addresses[value] = (access, value), address
        for poll in polls:
            new = [value for value in addresses if value not in poll.operands[1::2]]
            poll.operands += tuple(atom for value in new for atom in (addresses[value], value))

    def _is_safe_to_read(self, address: ir.Atom, vouched: Mapping[ir.Atom, ir.Atom]) -> bool:
        """Whether it is in an object that no handler can free, or where a tested value points."""
        while (source := self.sources.get(address)) and source.opcode == "offset":
            address = source.operands[0]
        if address.kind != "ref":
            return address in vouched
        if source:
            return source.opcode != "borrow" or source.is_constant_borrow
        return address in self._parameters or isinstance(address, ir.ObjectAddress)
