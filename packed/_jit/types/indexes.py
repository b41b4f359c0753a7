"""Searching and editing the index of a table, inline, exactly as csrc/core/table.h does."""

from typing import Any, NamedTuple

from llvmlite import ir

from packed._jit.codegen.emit import BRIDGE, BYTE, INT, NULL, POINTER, VOID, WORD, Code
from packed._jit.types.leaves import constant_row
from packed._jit.types.strings import same_bytes
from packed._jit.types.wholes import DOUBLE_WORD

_GROUP = 16
_TAGS = ir.VectorType(BYTE, _GROUP)
_GOLDEN = 0x9E3779B97F4A7C15


class Found(NamedTuple):
    """Where a search ended. The slot and the position mean something only if the key is there."""

    is_there: Any
    slot: Any
    position: Any


def _fold(code: Code, first: Any, second: Any) -> Any:
    builder = code.builder
    product = builder.mul(builder.zext(first, DOUBLE_WORD), builder.zext(second, DOUBLE_WORD))
    high = builder.lshr(product, DOUBLE_WORD(64))
    return builder.xor(builder.trunc(product, WORD), builder.trunc(high, WORD))


def _seed(code: Code, member: str) -> Any:
    """Read through a symbol, so that cached code has the seed of the process that it runs in."""
    module, name = code.builder.module, "packed_hash_seed"
    if name not in module.globals:
        ir.GlobalVariable(module, ir.ArrayType(WORD, 2), name).global_constant = True
    return code.header(code.builder.bitcast(module.globals[name], POINTER), f"seed.{member}")


def hash_bytes(code: Code, key: Any, size: int) -> Any:
    builder, state = code.builder, _seed(code, "start")
    for start in range(0, size, 8):
        if start:
            state = _fold(code, state, _seed(code, "factor"))
        piece = code.load(code.at(key, start), ir.IntType(8 * min(8, size - start)))
        state = builder.xor(state, builder.zext(piece, WORD))
    return _fold(code, state, WORD(_GOLDEN))


def _lowest_bit(code: Code, bits: Any) -> Any:
    return code.builder.zext(code.builder.cttz(bits, ir.IntType(1)(1)), WORD)


class Index:
    """The index of a table, until that is next given room or tidied."""

    def __init__(self, code: Code, table: Any) -> None:
        self.code, self.table = code, table
        own = code.header(table, "table.index", POINTER)
        # One empty group with no room stands in for no index, and spares every search a branch.
        empty = constant_row(code, bytes(BRIDGE["index.tags"] + _GROUP))
        self.block = code.builder.select(code.compare(own, "==", NULL), empty, own)

    def get(self, member: str) -> Any:
        load = self.code.header(self.block, f"index.{member}")
        load.align = 1
        return load

    def count_down(self, member: str) -> Any:
        left = self.code.add(self.get(member), -1)
        self.code.set_header(self.block, f"index.{member}", left)
        return left

    def _tag_at(self, slot: Any) -> Any:
        return self.code.at(self.block, self.code.add(slot, BRIDGE["index.tags"]))

    def _position_at(self, positions: Any, slot: Any) -> Any:
        return self.code.at(positions, self.code.multiply(slot, 4))

    def _positions(self) -> Any:
        return self.code.at(self.block, self.get("positions"))

    def position_in(self, slot: Any) -> Any:
        at = self._position_at(self._positions(), slot)
        return self.code.builder.zext(self.code.load(at, INT), WORD)

    def _tagged(self, first_slot: Any, tag: Any) -> Any:
        """A bit for each slot of a group that has this tag."""
        builder = self.code.builder
        one = builder.insert_element(_TAGS(None), tag, INT(0))
        wanted = builder.shuffle_vector(one, one, ir.VectorType(INT, _GROUP)(None))
        equal = builder.icmp_unsigned("==", self.code.load(self._tag_at(first_slot), _TAGS), wanted)
        bits = builder.zext(builder.bitcast(equal, ir.IntType(_GROUP)), INT)
        return builder.and_(bits, INT(0x7FFF))

    def _start(self, hashed: Any) -> tuple[Any, Any, Any]:
        """A hash's tag, and a loop over the groups that it visits: its block and its first slot."""
        code, builder = self.code, self.code.builder
        low = builder.trunc(hashed, BYTE)
        tag = builder.select(code.compare(low, "==", 0), BYTE(1), low)
        self._mask = self.get("mask")
        home = builder.and_(builder.lshr(hashed, self.get("shift")), self._mask)
        self._group, self._step = code.variable(home), code.variable(WORD(0))
        loop = builder.append_basic_block("group")
        builder.branch(loop)
        builder.position_at_end(loop)
        return tag, loop, code.multiply(builder.load(self._group), _GROUP)

    def _go_on(self, loop: Any) -> None:
        builder = self.code.builder
        step = self.code.add(builder.load(self._step), 1)
        builder.store(step, self._step)
        group = builder.add(builder.load(self._group), step)
        builder.store(builder.and_(group, self._mask), self._group)
        builder.branch(loop)

    def _overflow(self, first_slot: Any, tag: Any) -> tuple[Any, Any]:
        """The address of a group's last byte, and the tag's bit in it."""
        builder = self.code.builder
        bit = builder.shl(BYTE(1), builder.and_(tag, BYTE(7)))
        return self._tag_at(self.code.add(first_slot, _GROUP - 1)), bit

    def find(self, hashed: Any, key: Any, key_size: int, entry_size: int) -> Found:
        """Searches for a key whose bytes decide what it equals."""
        code, builder = self.code, self.code.builder
        entries, positions = code.header(self.table, "list.heap", POINTER), self._positions()
        found = Found(*map(code.variable, (ir.IntType(1)(0), WORD(0), WORD(0))))
        tag, loop, first_slot = self._start(hashed)
        fetch, candidate, other, exhausted, onward, hit, end = map(
            builder.append_basic_block,
            ("fetch", "candidate", "other", "exhausted", "onward", "hit", "found"),
        )
        slots = code.variable(self._tagged(first_slot, tag))
        builder.cbranch(code.compare(builder.load(slots), "!=", 0), fetch, exhausted)

        builder.position_at_end(fetch)
        kind = ir.FunctionType(VOID, [POINTER, INT, INT, INT])
        prefetch = builder.module.declare_intrinsic("llvm.prefetch", [POINTER], kind)
        builder.call(prefetch, [self._position_at(positions, first_slot), INT(0), INT(3), INT(1)])
        builder.branch(candidate)

        builder.position_at_end(candidate)
        bits = builder.load(slots)
        slot = code.add(first_slot, _lowest_bit(code, bits))
        position = builder.zext(code.load(self._position_at(positions, slot), INT), WORD)
        held = code.at(entries, code.multiply(position, entry_size))
        builder.cbranch(same_bytes(code, held, key, key_size), hit, other).set_weights([99, 1])

        builder.position_at_end(other)
        rest = builder.and_(bits, builder.sub(bits, INT(1)))
        builder.store(rest, slots)
        builder.cbranch(code.compare(rest, "!=", 0), candidate, exhausted)

        builder.position_at_end(exhausted)
        byte, bit = self._overflow(first_slot, tag)
        was_full = code.compare(builder.and_(code.load(byte, BYTE), bit), "!=", 0)
        builder.cbranch(was_full, onward, end).set_weights([1, 99])

        builder.position_at_end(onward)
        self._go_on(loop)

        builder.position_at_end(hit)
        for variable, value in zip(found, (ir.IntType(1)(1), slot, position), strict=True):
            builder.store(value, variable)
        builder.branch(end)
        builder.position_at_end(end)
        return Found(*map(builder.load, found))

    def place(self, hashed: Any, position: Any) -> None:
        """Gives a new entry a slot. There must be room."""
        code, builder = self.code, self.code.builder
        tag, loop, first_slot = self._start(hashed)
        vacant = self._tagged(first_slot, BYTE(0))
        with code.unless(code.compare(vacant, "!=", 0)):
            byte, bit = self._overflow(first_slot, tag)
            code.store(byte, builder.or_(code.load(byte, BYTE), bit))
            self._go_on(loop)
        slot = code.add(first_slot, _lowest_bit(code, vacant))
        code.store(self._tag_at(slot), tag)
        code.store(self._position_at(self._positions(), slot), builder.trunc(position, INT))
        self.count_down("room")

    def _gap_bit(self, position: Any) -> tuple[Any, Any]:
        code, builder = self.code, self.code.builder
        offset = code.multiply(builder.lshr(position, WORD(6)), 8)
        word = code.at(code.at(self.block, self.get("gaps")), offset)
        return word, builder.shl(WORD(1), builder.and_(position, WORD(63)))

    def is_gap(self, position: Any) -> Any:
        word, bit = self._gap_bit(position)
        return self.code.compare(self.code.builder.and_(self.code.load(word, WORD), bit), "!=", 0)

    def vacate(self, found: Found) -> None:
        code = self.code
        code.store(self._tag_at(found.slot), BYTE(0))
        word, bit = self._gap_bit(found.position)
        code.store(word, code.builder.or_(code.load(word, WORD), bit))
