"""Searching and editing the index of a table inline, exactly as csrc/core/table.h does."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from packed._compiler.infer.builder import DATA, FIXED, from_runtime, word
from packed._compiler.infer.context import Context
from packed._compiler.ir.nodes import Atom, Block, Literal, Symbol, Variable

_GROUP = 16


class Found(NamedTuple):
    slot: Atom
    position: Atom


def words_at(c: Context, key: Atom, size: int) -> list[Atom]:
    """Eight bytes at a time, and then the rest."""
    return [c.load(f"i{8 * min(8, size - at)}", key, at, DATA) for at in range(0, size, 8)]


def _fold(c: Context, first: Atom, second: Atom) -> Atom:
    product = c.binary("mul", *(c.resized(each, "i128", signed=False) for each in (first, second)))
    high = c.resized(c.binary("lshr", product, 64), "i64")
    return c.binary("xor", c.resized(product, "i64"), high)


def hash_words(c: Context, words: list[Atom]) -> Atom:
    seed = Symbol("pk_hash_seed")
    state = c.load("i64", seed, "pk_seed.start", FIXED)
    for number, bits in enumerate(words):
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

    def _visit(self, hashed: Atom, try_group: Callable[[Atom, Atom], None]) -> None:
        """Goes through the groups for a hash, until `try_group(first slot, tag)` jumps away.

        The first is written apart from the loop, whose set-up would otherwise slow every search.
        """
        c = self.c
        tag = c.math("umax", c.resized(hashed, "i8"), Literal("i8", 1))
        home = c.binary("and", c.binary("lshr", hashed, self.get("shift")), self.get("mask"))
        try_group(home, tag)
        last, step = Variable("i64"), Variable("i64")
        loop = Block([last, step])
        c.jump(loop, home, word(_GROUP))
        c.block = loop
        group = c.binary("and", c.binary("add", last, step), self.get("mask"))
        try_group(group, tag)
        c.jump(loop, group, c.binary("add", step, _GROUP))

    def _overflow(self, group: Atom, tag: Atom) -> tuple[Atom, Atom]:
        """The address of a group's last byte, and the tag's bit in it."""
        c = self.c
        bit = c.binary("shl", Literal("i8", 1), c.binary("and", tag, 7))
        return c.offset(self._tag_at(group), _GROUP - 1), bit

    def find(
        self, hashed: Atom, is_wanted: Callable[[Atom], Atom], found: Block, absent: Block
    ) -> None:
        """Ends in `absent`, or in `found` with the slot and a position that `is_wanted`."""
        c = self.c
        c.leave_unless(c.compare("ne", self.block, 0), absent)

        def try_group(group: Atom, tag: Atom) -> None:
            slots = Variable("i64")
            tagged, candidate, wrong, done = (
                self._tagged(group, tag),
                Block([slots]),
                Block(),
                Block(),
            )
            c.leave_unless(c.compare("ne", tagged, 0), done, None)
            positions, position_bits = self._positions(), self.get("position_bits")
            # Where hits are the rule this runs speculatively, before the tags have arrived.
            c.do("prefetch", c.element(positions, group, 4))
            c.jump(candidate, tagged)
            c.block = candidate
            slot = c.binary("add", group, c.math("cttz", slots))
            mark = self._mark(hashed, position_bits)
            unmarked = c.binary("xor", self._marked(positions, slot), mark)
            position = c.resized(unmarked, "i64", signed=False)
            c.leave_unless(c.compare("ule", position, position_bits), wrong)
            c.leave_unless(is_wanted(position), wrong)
            c.jump(found, slot, position)
            c.block = wrong
            others = c.binary("and", slots, c.binary("sub", slots, 1))
            c.leave_unless(c.compare("ne", others, 0), done, False)
            c.jump(candidate, others)
            c.block = done
            byte, bit = self._overflow(group, tag)
            was_full = c.compare("ne", c.binary("and", c.load("i8", byte, 0, DATA), bit), 0)
            c.leave_unless(was_full, absent, False)

        self._visit(hashed, try_group)

    def place(self, hashed: Atom, position: Atom) -> None:
        """Gives a new entry a slot. There must be room."""
        c, (slot, its_tag) = self.c, (Variable("i64"), Variable("i8"))
        placed = Block([slot, its_tag])

        def try_group(group: Atom, tag: Atom) -> None:
            vacant = self._tagged(group, Literal("i8", 0))
            has_room, c.block = c.branch(c.compare("ne", vacant, 0), True)
            with c.within(has_room):
                c.jump(placed, c.binary("add", group, c.math("cttz", vacant)), tag)
            byte, bit = self._overflow(group, tag)
            c.store(c.binary("or", c.load("i8", byte, 0, DATA), bit), byte, 0, DATA)

        self._visit(hashed, try_group)
        c.block = placed
        mark = self._mark(hashed, self.get("position_bits"))
        marked = c.binary("or", mark, c.resized(position, "i32"))
        c.store(marked, c.element(self._positions(), slot, 4), 0, DATA)
        c.store(its_tag, self._tag_at(slot), 0, DATA)
        c.store(c.binary("sub", self.get("room"), 1), self.block, "pk_index.room", DATA)

    def _gap_bit(self, position: Atom) -> tuple[Atom, Atom]:
        c = self.c
        at = c.element(c.offset(self.block, self.get("gaps")), c.binary("lshr", position, 6), 8)
        return at, c.binary("shl", word(1), c.binary("and", position, 63))

    def is_gap(self, position: Atom) -> Atom:
        c, (at, bit) = self.c, self._gap_bit(position)
        return c.compare("ne", c.binary("and", c.load("i64", at, 0, DATA), bit), 0)

    def vacate(self, found: Found) -> None:
        c, (at, bit) = self.c, self._gap_bit(found.position)
        c.store(Literal("i8", 0), self._tag_at(found.slot), 0, DATA)
        c.store(c.binary("or", c.load("i64", at, 0, DATA), bit), at, 0, DATA)
