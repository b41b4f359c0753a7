"""Searching and editing the index of a table, inline, exactly as csrc/core/table.h does."""

from collections.abc import Callable
from typing import Any, NamedTuple

from llvmlite import ir

from packed._jit.codegen.emit import BRIDGE, BYTE, FALSE, INT, NULL, POINTER, TRUE, VOID, WORD, Code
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
    return code.builder.zext(code.builder.cttz(bits, TRUE), WORD)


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

    def _tag_at(self, slot: Any) -> Any:
        return self.code.at(self.block, self.code.add(slot, BRIDGE["index.tags"]))

    def _position_at(self, positions: Any, slot: Any) -> Any:
        return self.code.at(positions, self.code.multiply(slot, 4))

    def _positions(self) -> Any:
        return self.code.at(self.block, self.get("positions"))

    def position_in(self, slot: Any) -> Any:
        at = self._position_at(self._positions(), slot)
        bits = self.code.builder.zext(self.code.load(at, INT), WORD)
        return self.code.builder.and_(bits, self.get("position_bits"))

    def _mark(self, hashed: Any, position_bits: Any) -> Any:
        builder = self.code.builder
        return builder.trunc(builder.and_(hashed, builder.not_(position_bits)), INT)

    def _tagged(self, first_slot: Any, tag: Any) -> Any:
        """A bit for each slot of a group that has this tag."""
        builder = self.code.builder
        one = builder.insert_element(_TAGS(None), tag, INT(0))
        wanted = builder.shuffle_vector(one, one, ir.VectorType(INT, _GROUP)(None))
        equal = builder.icmp_unsigned("==", self.code.load(self._tag_at(first_slot), _TAGS), wanted)
        bits = builder.zext(builder.bitcast(equal, ir.IntType(_GROUP)), INT)
        return builder.and_(bits, INT(0x7FFF))

    def _visit(self, hashed: Any, try_group: Callable[[Any, Any], None]) -> None:
        """Goes through the groups for a hash, until `try_group(first slot, tag)` branches away.

        The first is written apart from the loop, whose set-up would otherwise slow every search.
        """
        code, builder = self.code, self.code.builder
        low = builder.trunc(hashed, BYTE)
        tag = builder.add(low, builder.zext(code.compare(low, "==", 0), BYTE))
        home = builder.and_(builder.lshr(hashed, self.get("shift")), self.get("mask"))
        try_group(home, tag)
        last, steps = code.variable(home), code.variable(WORD(0))
        loop = builder.append_basic_block("group")
        builder.branch(loop)
        builder.position_at_end(loop)
        step = code.add(builder.load(steps), _GROUP)
        group = builder.and_(builder.add(builder.load(last), step), self.get("mask"))
        builder.store(step, steps)
        builder.store(group, last)
        try_group(group, tag)
        builder.branch(loop)

    def _overflow(self, first_slot: Any, tag: Any) -> tuple[Any, Any]:
        """The address of a group's last byte, and the number of the tag's bit in it."""
        builder = self.code.builder
        number = builder.and_(builder.zext(tag, INT), INT(7))
        return self._tag_at(self.code.add(first_slot, _GROUP - 1)), number

    def find(self, hashed: Any, key: Any, key_size: int, entry_size: int) -> Found:
        """Searches for a key whose bytes decide what it equals."""
        code, builder = self.code, self.code.builder
        entries, positions = code.header(self.table, "list.heap", POINTER), self._positions()
        found = Found(*map(code.variable, (FALSE, WORD(0), WORD(0))))
        position_bits, end = self.get("position_bits"), builder.append_basic_block("searched")
        kind = ir.FunctionType(VOID, [POINTER, INT, INT, INT])
        prefetch = builder.module.declare_intrinsic("llvm.prefetch", [POINTER], kind)

        def try_group(first_slot: Any, tag: Any) -> None:
            slots = code.variable(self._tagged(first_slot, tag))
            with builder.if_then(code.compare(builder.load(slots), "!=", 0)):
                line = self._position_at(positions, first_slot)
                builder.call(prefetch, [line, INT(0), INT(3), INT(1)])
                builder.branch(candidate := builder.append_basic_block("candidate"))
                builder.position_at_end(candidate)
                bits = builder.load(slots)
                slot = code.add(first_slot, _lowest_bit(code, bits))
                marked = code.load(self._position_at(positions, slot), INT)
                position = builder.zext(
                    builder.xor(marked, self._mark(hashed, position_bits)), WORD
                )
                with builder.if_then(code.compare(position, "<=", position_bits), likely=True):
                    held = code.at(entries, code.multiply(position, entry_size))
                    with builder.if_then(same_bytes(code, held, key, key_size), likely=True):
                        for variable, value in zip(found, (TRUE, slot, position), strict=True):
                            builder.store(value, variable)
                        builder.branch(end)
                builder.store(builder.and_(bits, builder.sub(bits, INT(1))), slots)
                with code.unless(code.compare(builder.load(slots), "==", 0)):
                    builder.branch(candidate)
            byte, number = self._overflow(first_slot, tag)
            shifted = builder.lshr(builder.zext(code.load(byte, BYTE), INT), number)
            with builder.if_then(builder.not_(builder.trunc(shifted, TRUE.type)), likely=True):
                builder.branch(end)

        self._visit(hashed, try_group)
        builder.position_at_end(end)
        return Found(*map(builder.load, found))

    def place(self, hashed: Any, position: Any) -> None:
        """Gives a new entry a slot. There must be room."""
        code, builder = self.code, self.code.builder
        end = builder.append_basic_block("placed")

        def try_group(first_slot: Any, tag: Any) -> None:
            vacant = self._tagged(first_slot, BYTE(0))
            with builder.if_then(code.compare(vacant, "!=", 0), likely=True):
                slot = code.add(first_slot, _lowest_bit(code, vacant))
                code.store(self._tag_at(slot), tag)
                mark = self._mark(hashed, self.get("position_bits"))
                marked = builder.or_(mark, builder.trunc(position, INT))
                code.store(self._position_at(self._positions(), slot), marked)
                builder.branch(end)
            byte, number = self._overflow(first_slot, tag)
            bit = builder.shl(BYTE(1), builder.trunc(number, BYTE))
            code.store(byte, builder.or_(code.load(byte, BYTE), bit))

        self._visit(hashed, try_group)
        builder.position_at_end(end)
        code.set_header(self.block, "index.room", code.add(self.get("room"), -1))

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
