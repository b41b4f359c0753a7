"""Searching and editing the index of a table inline, exactly as csrc/core/table/table.h does.

Only a hash's first group is tried here. The core goes on from there, so no search is a loop.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from packed._compiler.infer.builder import DATA, FIXED, from_runtime, word
from packed._compiler.infer.context import Context
from packed._compiler.ir.nodes import Atom, Block, Literal, Symbol
from packed._compiler.ops.storage.rows import words

_GROUP = 16


def words_at(c: Context, key: Atom, size: int) -> list[Atom]:
    return [c.load(kind, key, at, DATA) for at, kind in words(size)]


def _fold(c: Context, first: Atom, second: Atom) -> Atom:
    product = c.binary("mul", *(c.resized(each, "i128", signed=False) for each in (first, second)))
    high = c.resized(c.binary("lshr", product, 64), "i64")
    return c.binary("xor", c.resized(product, "i64"), high)


def hash_words(c: Context, key: list[Atom]) -> Atom:
    seed = Symbol("pk_hash_seed")
    state = c.load("i64", seed, "pk_seed.start", FIXED)
    for number, bits in enumerate(key):
        if number:
            state = _fold(c, state, c.load("i64", seed, "pk_seed.factor", FIXED))
        state = c.binary("xor", state, c.resized(bits, "i64", signed=False))
    return _fold(c, state, word(from_runtime("PK_GOLDEN")))


class Index:
    """The index of a table, until that is next given room or tidied. It may be null."""

    def __init__(self, c: Context, table: Atom) -> None:
        self.c, self.block = c, c.load("ptr", table, "pk_table.index", DATA)

    def get(self, member: str) -> Atom:
        return self.c.load("i64", self.block, f"pk_index.{member}", DATA)

    def _tag_at(self, slot: Atom) -> Atom:
        return self.c.offset(self.c.offset(self.block, "pk_index.tags"), slot)

    def _positions(self) -> Atom:
        return self.c.offset(self.block, self.get("positions"))

    def _marked(self, positions: Atom, slot: Atom) -> Atom:
        c = self.c
        return c.load("i32", c.element(positions, slot, 4), 0, DATA)

    def position_in(self, slot: Atom) -> Atom:
        marked = self.c.resized(self._marked(self._positions(), slot), "i64", signed=False)
        return self.c.binary("and", marked, self.get("position_bits"))

    def _mark(self, hashed: Atom, position_bits: Atom) -> Atom:
        c = self.c
        return c.resized(c.binary("and", hashed, c.binary("xor", position_bits, -1)), "i32")

    def _tagged(self, group: Atom, tag: Atom) -> Atom:
        """A bit for each slot of a group that has this tag."""
        c = self.c
        equal = c.emit("equal_bytes", "i16", c.load("i128", self._tag_at(group), 0, DATA), tag)
        return c.binary("and", c.resized(equal, "i64", signed=False), 0x7FFF)

    def _home(self, hashed: Atom) -> tuple[Atom, Atom]:
        """The first slot of a hash's first group, and its tag."""
        c = self.c
        group = c.binary("and", c.binary("lshr", hashed, self.get("shift")), self.get("mask"))
        return group, c.math("umax", c.resized(hashed, "i8"), Literal("i8", 1))

    def find(
        self,
        hashed: Atom,
        is_wanted: Callable[[Atom], Atom],
        found: Block,
        absent: Block,
        undecided: Block,
    ) -> None:
        """Tries the first slot with the right tag. `found` is given that and its position."""
        c, wrong, done = self.c, Block(), Block()
        c.leave_unless(c.compare("ne", self.block, 0), absent)
        group, tag = self._home(hashed)
        slots = self._tagged(group, tag)
        c.leave_unless(c.compare("ne", slots, 0), done, None)
        positions, position_bits = self._positions(), self.get("position_bits")
        # Where hits are the rule this runs speculatively, before the tags have arrived.
        c.do("prefetch", c.element(positions, group, 4))
        slot = c.binary("add", group, c.math("cttz", slots))
        unmarked = c.binary("xor", self._marked(positions, slot), self._mark(hashed, position_bits))
        position = c.resized(unmarked, "i64", signed=False)
        c.leave_unless(c.compare("ule", position, position_bits), wrong)
        c.leave_unless(is_wanted(position), wrong)
        c.jump(found, slot, position)
        c.block = wrong
        others = c.binary("and", slots, c.binary("sub", slots, 1))
        c.leave_unless(c.compare("eq", others, 0), undecided)
        c.jump(done)
        c.block = done
        overflows = c.load("i8", self._tag_at(group), _GROUP - 1, DATA)
        bit = c.binary("shl", Literal("i8", 1), c.binary("and", tag, 7))
        c.leave_unless(c.compare("eq", c.binary("and", overflows, bit), 0), undecided)
        c.jump(absent)

    def place(self, hashed: Atom, position: Atom) -> None:
        """Gives a new entry a slot. There must be room."""
        c, (group, tag) = self.c, self._home(hashed)
        vacant = self._tagged(group, Literal("i8", 0))

        def at_home() -> None:
            slot = c.binary("add", group, c.math("cttz", vacant))
            mark = self._mark(hashed, self.get("position_bits"))
            marked = c.binary("or", mark, c.resized(position, "i32"))
            c.store(marked, c.element(self._positions(), slot, 4), 0, DATA)
            c.store(tag, self._tag_at(slot), 0, DATA)

        further_on = partial(c.routine, "pk_index_place", self.block, hashed, position)
        c.when(c.compare("ne", vacant, 0), at_home, further_on, likely=True)
        c.store(c.binary("sub", self.get("room"), 1), self.block, "pk_index.room", DATA)

    def _gap_bit(self, position: Atom) -> tuple[Atom, Atom]:
        c = self.c
        at = c.element(c.offset(self.block, self.get("gaps")), c.binary("lshr", position, 6), 8)
        return at, c.binary("shl", word(1), c.binary("and", position, 63))

    def is_gap(self, position: Atom) -> Atom:
        c, (at, bit) = self.c, self._gap_bit(position)
        return c.compare("ne", c.binary("and", c.load("i64", at, 0, DATA), bit), 0)

    def vacate(self, slot: Atom, position: Atom) -> None:
        c, (at, bit) = self.c, self._gap_bit(position)
        c.store(Literal("i8", 0), self._tag_at(slot), 0, DATA)
        c.store(c.binary("or", c.load("i64", at, 0, DATA), bit), at, 0, DATA)
