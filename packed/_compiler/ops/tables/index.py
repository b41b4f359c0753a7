"""Searching and editing the index of a table inline, exactly as csrc/core/table/table.h does.

Only a hash's first group is tried here. The core goes on from there, so no search is a loop.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from packed._compiler import ir
from packed._compiler.infer import Context

_GROUP = 16
_Test = Callable[[ir.Atom], ir.Atom]  # of the entry at a position


def _fold(c: Context, first: ir.Atom, second: ir.Atom) -> ir.Atom:
    product = c.binary("mul", *(c.resized(each, "i128", signed=False) for each in (first, second)))
    high = c.resized(c.binary("lshr", product, 64), "i64")
    return c.binary("xor", c.resized(product, "i64"), high)


def hash_words(c: Context, key: list[ir.Atom]) -> ir.Atom:
    seed = ir.Symbol("pk_hash_seed")
    state = c.load("i64", seed, "pk_seed.start", ir.FIXED)
    for number, bits in enumerate(key):
        if number:
            state = _fold(c, state, c.load("i64", seed, "pk_seed.factor", ir.FIXED))
        state = c.binary("xor", state, c.resized(bits, "i64", signed=False))
    return _fold(c, state, ir.word(ir.from_runtime("PK_GOLDEN")))


class Index:
    """The index of a table, until that is next given room or tidied. It may be null."""

    def __init__(self, c: Context, table: ir.Atom) -> None:
        self.c, self.block = c, c.load("ptr", table, "pk_table.index", ir.DATA)

    def get(self, member: str) -> ir.Atom:
        return self.c.load("i64", self.block, f"pk_index.{member}", ir.DATA)

    def _tag_at(self, slot: ir.Atom) -> ir.Atom:
        return self.c.offset(self.c.offset(self.block, "pk_index.tags"), slot)

    def _positions(self) -> ir.Atom:
        return self.c.offset(self.block, self.get("positions"))

    def _marked(self, positions: ir.Atom, slot: ir.Atom) -> ir.Atom:
        return self.c.load("i32", self.c.element(positions, slot, 4), 0, ir.DATA)

    def position_in(self, slot: ir.Atom) -> ir.Atom:
        marked = self.c.resized(self._marked(self._positions(), slot), "i64", signed=False)
        return self.c.binary("and", marked, self.get("position_bits"))

    def _mark(self, hashed: ir.Atom, position_bits: ir.Atom) -> ir.Atom:
        c = self.c
        return c.resized(c.binary("and", hashed, c.binary("xor", position_bits, -1)), "i32")

    def _tagged(self, group: ir.Atom, tag: ir.Atom) -> ir.Atom:
        """A bit for each slot of a group that has this tag."""
        c = self.c
        equal = c.emit("equal_bytes", "i16", c.load("i128", self._tag_at(group), 0, ir.DATA), tag)
        return c.binary("and", c.resized(equal, "i64", signed=False), 0x7FFF)

    def _home(self, hashed: ir.Atom) -> tuple[ir.Atom, ir.Atom]:
        """The first slot of a hash's first group, and its tag."""
        c = self.c
        group = c.binary("and", c.binary("lshr", hashed, self.get("shift")), self.get("mask"))
        return group, c.math("umax", c.resized(hashed, "i8"), 1)

    def find(
        self, hashed: ir.Atom, is_wanted: _Test, absent: ir.Block, undecided: ir.Block
    ) -> tuple[ir.Atom, ir.Atom]:
        """Tries the first slot with the right tag, and goes on with that and its position."""
        c, wrong, done = self.c, ir.Block(), ir.Block()
        c.leave_unless(c.nonzero(self.block), absent)
        group, tag = self._home(hashed)
        slots = self._tagged(group, tag)
        c.leave_unless(c.nonzero(slots), done, None)
        positions, position_bits = self._positions(), self.get("position_bits")
        # Where hits are the rule this runs speculatively, before the tags have arrived.
        c.do("prefetch", c.element(positions, group, 4))
        slot = c.binary("add", group, c.math("cttz", slots))
        unmarked = c.binary("xor", self._marked(positions, slot), self._mark(hashed, position_bits))
        position = c.resized(unmarked, "i64", signed=False)
        c.leave_unless(c.compare("ule", position, position_bits), wrong)
        c.leave_unless(is_wanted(position), wrong)
        with c.within(wrong):
            others = c.binary("and", slots, c.binary("sub", slots, 1))
            c.leave_unless(c.compare("eq", others, 0), undecided)
            c.jump(done)
        with c.within(done):
            overflows = c.load("i8", self._tag_at(group), _GROUP - 1, ir.DATA)
            bit = c.binary("shl", 1, c.binary("and", tag, 7))
            c.leave_unless(c.compare("eq", c.binary("and", overflows, bit), 0), undecided)
            c.jump(absent)
        return slot, position

    def place(self, hashed: ir.Atom, position: ir.Atom) -> None:
        """Gives a new entry a slot. There must be room."""
        c, (group, tag) = self.c, self._home(hashed)
        vacant = self._tagged(group, ir.Literal("i8", 0))

        def at_home() -> None:
            slot = c.binary("add", group, c.math("cttz", vacant))
            mark = self._mark(hashed, self.get("position_bits"))
            marked = c.binary("or", mark, c.resized(position, "i32"))
            c.store(marked, c.element(self._positions(), slot, 4), 0, ir.DATA)
            c.store(tag, self._tag_at(slot), 0, ir.DATA)

        further_on = partial(c.routine, "pk_index_place", self.block, hashed, position)
        c.when(c.nonzero(vacant), at_home, further_on, likely=True)
        c.store(c.binary("sub", self.get("room"), 1), self.block, "pk_index.room", ir.DATA)

    def _gap_bit(self, position: ir.Atom) -> tuple[ir.Atom, ir.Atom]:
        c = self.c
        at = c.element(c.offset(self.block, self.get("gaps")), c.binary("lshr", position, 6), 8)
        return at, c.binary("shl", 1, c.binary("and", position, 63))

    def is_gap(self, position: ir.Atom) -> ir.Atom:
        c, (at, bit) = self.c, self._gap_bit(position)
        return c.nonzero(c.binary("and", c.load("i64", at, 0, ir.DATA), bit))

    def vacate(self, slot: ir.Atom, position: ir.Atom) -> None:
        c, (at, bit) = self.c, self._gap_bit(position)
        c.store(ir.Literal("i8", 0), self._tag_at(slot), 0, ir.DATA)
        c.store(c.binary("or", c.load("i64", at, 0, ir.DATA), bit), at, 0, ir.DATA)
