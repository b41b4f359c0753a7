"""Where a value's bytes are.

A position is resolved, and checked, at every access, as an interpreted view is. In a loop that
reshapes nothing LLVM hoists all of that out. Offsets are members and not parameters, so
the fields of a record share a type; they are constants again once a call is inlined.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

from llvmlite import ir
from numba.core import cgutils, types

from packed._core import AssignmentError, Field, StaleViewError, TypeInfo
from packed._jit.codegen import fingerprints
from packed._jit.codegen.emit import (
    BRIDGE,
    BYTE,
    FALSE,
    INT,
    NULL,
    POINTER,
    TRUE,
    WORD,
    Code,
    Value,
)
from packed._jit.numba_compat import PARALLEL_BODY, datamodel, models
from packed._jit.types.base import ADDRESS, NUMBER, Keyed, StructType

# A root's rights.
WRITE = 1
RESHAPE = 2

STALE = "this view is stale: its record was moved or removed, so index the container again"


def is_splittable(info: TypeInfo) -> bool:
    return info.kind == "record" and not info.is_union


def _one_call_deeper(code: Code, value: Value) -> Value:
    depth = code.builder.add(code.get(value, "depth"), WORD(1), flags=["nuw", "nsw"])
    # Never negative in fact; saying so lets LLVM drop the bookkeeping for borrowed values.
    return code.change(value, depth=code.builder.and_(depth, WORD((1 << 63) - 1)))


class Root(StructType):
    """What storage hangs from. `pin` is a bridge Pin; see lifetimes.py for the last two."""

    def members(self) -> dict[str, Any]:
        return {"pin": ADDRESS, "rights": NUMBER, "keeper": ADDRESS, "depth": NUMBER}

    def received(self, code: Code, value: Value) -> Value:
        if PARALLEL_BODY in code.builder.function.name:
            value = code.change(
                value, rights=code.builder.and_(code.get(value, "rights"), WORD(~RESHAPE))
            )
        return _one_call_deeper(code, value)


_MOST_IN_REGISTERS = 64


class Payload(types.Type):
    """A value's row form, held in registers."""

    def __init__(self, key: str) -> None:
        super().__init__(key)


@functools.cache
def payload_type(key: str) -> Any:
    """Cut where the fields are, so that LLVM can keep each in a register of its own kind."""
    info = fingerprints.info_for(key)
    pieces: list[Any] = []
    end = 0
    if len(info.fields) > _MOST_IN_REGISTERS and is_splittable(info) and info.size < 1 << 17:
        # LLVM takes time in the square of a struct's members, but splits a vector quickly.
        words, rest = divmod(info.size, 8)
        vector = [
            ir.VectorType(WORD, 1 << bit) for bit in range(words.bit_length()) if words >> bit & 1
        ]
        return ir.LiteralStructType(vector + [BYTE] * rest, packed=True)
    for field in info.fields if is_splittable(info) else ():
        if field.bit_width or field.offset < end:
            continue
        pieces += [BYTE] * (field.offset - end)
        pieces.append(payload_type(fingerprints.key_of(field.info)))
        end = field.offset + field.size
    if info.kind == "float" and not info.big_endian:
        return ir.FloatType() if info.size == 4 else ir.DoubleType()
    if info.kind == "array":
        assert info.element is not None
        return ir.ArrayType(payload_type(fingerprints.key_of(info.element)), info.length)
    if not pieces and info.size in (1, 2, 4, 8):
        return ir.IntType(8 * info.size)
    words, rest = divmod(info.size - end, 8)
    pieces += [ir.ArrayType(WORD, words)] * bool(words) + [BYTE] * rest
    return ir.LiteralStructType(pieces, packed=True)


@datamodel.register_default(Payload)
class _PayloadModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Payload) -> None:
        super().__init__(manager, kind, payload_type(kind.name))


class Span(NamedTuple):
    """One value as the bridge takes it: `rows`, or else row `index` of `columns`."""

    rows: Any
    columns: Any = NULL
    row: Any = WORD(0)


class Position(StructType):
    split = False
    # Whether `split` is only a possibility, and `address` finds any byte of the row either way.
    finds_columns = False

    def address(self, code: Code, position: Value) -> Any:
        raise NotImplementedError

    def span(self, code: Code, position: Value) -> Span:
        return Span(self.address(code, position))

    def root(self, code: Code, position: Value) -> Value:
        return code.part(position, "root")

    def moved(self, code: Code, position: Value, offset: Any) -> Value:
        return code.change(position, offset=code.add(code.get(position, "offset"), offset))

    def field(self, code: Code, position: Value, record: TypeInfo, field: Field) -> Value:
        return self.moved(code, position, field.offset)

    def writable(self, code: Code, position: Value) -> Any:
        return code.has_bits(code.get(self.root(code, position), "rights"), WRITE)


def address(code: Code, position: Value) -> Any:
    return position.type.address(code, position)


def require_writable(code: Code, position: Value, label: str) -> None:
    message = f"{label} cannot be written: its storage is read-only"
    code.require(position.type.writable(code, position), AssignmentError, message)


class Held(Position):
    """Within an argument, wherever that lies. `base` holds until `watch` shows a claim."""

    def members(self) -> dict[str, Any]:
        return {"root": Root(), "watch": ADDRESS, "base": ADDRESS, "offset": NUMBER}

    def address(self, code: Code, position: Value) -> Any:
        base = code.variable(code.get(position, "base"))
        state = code.header(code.get(position, "watch"), "guard.state")
        with code.unless(code.builder.not_(code.has_bits(state, BRIDGE["CLAIMED"]))):
            pin = code.get(self.root(code, position), "pin")
            found = code.call("locate", POINTER, pin, reads_only=True)
            code.require(code.compare(found, "!=", NULL), StaleViewError, STALE)
            code.builder.store(found, base)
        return code.at(code.builder.load(base), code.get(position, "offset"))


def require_spared(code: Code, store: Any, epoch: Any, index: Any, message: str = STALE) -> None:
    with code.unless(code.compare(code.header(store, "store.epoch"), "==", epoch)):
        spared = code.call("spares", INT, store, epoch, index, reads_only=True)
        code.require(code.compare(spared, "!=", 0), StaleViewError, message)


class Row(Position):
    """In a container's own storage: within one column or, if split, spread from `column` on."""

    split: bool

    def members(self) -> dict[str, Any]:
        numbers = dict.fromkeys(("index", "epoch", "column", "stride", "offset"), NUMBER)
        return {"root": Root(), "store": ADDRESS, **numbers}

    def _columns(self, code: Code, position: Value) -> Any:
        store = code.get(position, "store")
        require_spared(code, store, code.get(position, "epoch"), code.get(position, "index"))
        return code.at(store, code.multiply(code.get(position, "column"), BRIDGE["pointer.size"]))

    def address(self, code: Code, position: Value) -> Any:
        assert not self.split
        column = code.header(self._columns(code, position), "store.columns", POINTER)
        row = code.at(
            column, code.multiply(code.get(position, "index"), code.get(position, "stride"))
        )
        return code.at(row, code.get(position, "offset"))

    def span(self, code: Code, position: Value) -> Span:
        if not self.split:
            return super().span(code, position)
        columns = code.at(self._columns(code, position), BRIDGE["store.columns"])
        return Span(NULL, columns, code.get(position, "index"))

    def field(self, code: Code, position: Value, record: TypeInfo, field: Field) -> Value:
        if not self.split:
            return super().field(code, position, record, field)
        if is_splittable(field.info):
            return code.change(
                position, column=code.add(code.get(position, "column"), field.column)
            )
        if field.size == 0:
            return code.change(Value(Row(False), position.ll), column=0, stride=0)
        column = self.column(code, position, record, field.column)
        return code.change(column, offset=field.column_offset)

    def column(self, code: Code, position: Value, record: TypeInfo, number: int) -> Value:
        column = code.add(code.get(position, "column"), number)
        whole = Value(Row(False), position.ll)
        return code.change(whole, column=column, stride=record.columns[number][1], offset=0)


class Within(Keyed, Position):
    """Inside the list or variant that lies at `parent`."""

    parent: Any

    def root(self, code: Code, position: Value) -> Value:
        parent = code.part(position, "parent")
        root: Value = parent.type.root(code, parent)
        return root

    def writable(self, code: Code, position: Value) -> Any:
        parent = code.part(position, "parent")
        return parent.type.writable(code, parent)


def list_epoch(code: Code, header: Any) -> Any:
    return code.builder.zext(code.header(header, "list.epoch", INT), WORD)


class Item(Within):
    def members(self) -> dict[str, Any]:
        return {"parent": self.parent, "index": NUMBER, "epoch": NUMBER, "offset": NUMBER}

    def address(self, code: Code, position: Value) -> Any:
        assert self.info.element is not None
        header = address(code, code.part(position, "parent"))
        current = code.compare(list_epoch(code, header), "==", code.get(position, "epoch"))
        code.require(current, StaleViewError, STALE)
        heap = code.header(header, "list.heap", POINTER)
        inline = code.at(header, BRIDGE["list.size"])
        first = code.builder.select(code.compare(heap, "==", NULL), inline, heap)
        row = code.at(first, code.multiply(code.get(position, "index"), self.info.element.size))
        return code.at(row, code.get(position, "offset"))


class Member(Within):
    """`offset` counts from the variant's tag."""

    def members(self) -> dict[str, Any]:
        return {"parent": self.parent, "tag": NUMBER, "offset": NUMBER}

    def address(self, code: Code, position: Value) -> Any:
        variant = address(code, code.part(position, "parent"))
        tag = code.builder.trunc(code.get(position, "tag"), BYTE)
        message = f"this view is stale: its {self} now holds another member"
        code.require(code.compare(code.load(variant, BYTE), "==", tag), StaleViewError, message)
        return code.at(variant, code.get(position, "offset"))


class Stack(Keyed, Position):
    """Within a temporary record. `payload` carries it from one function's stack to its caller's."""

    def members(self) -> dict[str, Any]:
        payload = Payload(self.info_key)
        return {"base": ADDRESS, "offset": NUMBER, "depth": NUMBER, "payload": payload}

    def received(self, code: Code, value: Value) -> Value:
        return _one_call_deeper(code, value)

    def address(self, code: Code, position: Value) -> Any:
        return code.at(code.get(position, "base"), code.get(position, "offset"))

    def root(self, code: Code, position: Value) -> Value:
        return code.make(Root(), rights=WRITE | RESHAPE)

    def writable(self, code: Code, position: Value) -> Any:
        return TRUE


class Copy(Keyed, Position):
    """Within a frozen record, which is a value and has no address until one is asked for."""

    def members(self) -> dict[str, Any]:
        return {"payload": Payload(self.info_key), "offset": NUMBER}

    def address(self, code: Code, position: Value) -> Any:
        spilled = code.scratch(self.info.size)
        code.store(spilled, code.get(position, "payload"))
        return code.at(spilled, code.get(position, "offset"))

    def root(self, code: Code, position: Value) -> Value:
        return code.make(Root())

    def writable(self, code: Code, position: Value) -> Any:
        return FALSE


class Overlay(Keyed, Position):
    """Within a record laid over a buffer at `base`. `source` is NULL for a NumPy array."""

    def members(self) -> dict[str, Any]:
        return {"root": Root(), "source": ADDRESS, "base": ADDRESS, "offset": NUMBER}

    def address(self, code: Code, position: Value) -> Any:
        return code.at(code.get(position, "base"), code.get(position, "offset"))


def on_stack(code: Code, info: TypeInfo, base: Any) -> Value:
    return code.make(Stack(fingerprints.key_of(info)), base=base)


def _each_piece(
    code: Code, position: Value, info: TypeInfo, handle: Callable[[Any, Any, Any], None]
) -> None:
    """Gives the address, the offset in the row and the size of each contiguous part of a value."""
    if not position.type.split:
        handle(address(code, position), 0, info.size)
        return
    kind, columns = position.type, info.columns
    span = Span(NULL) if kind.finds_columns else kind.span(code, position)

    def in_column(number: Any, offset: Any, size: Any) -> None:
        if kind.finds_columns:
            handle(address(code, kind.moved(code, position, offset)), offset, size)
            return
        slot = code.at(span.columns, code.multiply(number, BRIDGE["pointer.size"]))
        column = code.header(slot, "pointer.value", POINTER)
        handle(code.at(column, code.multiply(span.row, size)), offset, size)

    if len(columns) <= _MOST_IN_REGISTERS:
        for number, (offset, size) in enumerate(columns):
            in_column(WORD(number), offset, size)
        return
    numbers = cgutils.create_constant_array(WORD, [n for column in columns for n in column])
    table = code.builder.bitcast(
        cgutils.global_constant(code.builder, ".packed.columns", numbers), POINTER
    )
    with cgutils.for_range(code.builder, WORD(len(columns))) as loop:
        entry = code.at(table, code.multiply(loop.index, 16))
        in_column(loop.index, code.load(entry, WORD), code.load(code.at(entry, 8), WORD))


def gather(code: Code, position: Value, info: TypeInfo) -> Any:
    """A bitwise copy of the value, in row form, on the stack."""
    row = code.scratch(info.size, zeroed=position.type.split)
    _each_piece(
        code, position, info, lambda at, offset, size: code.copy(code.at(row, offset), at, size)
    )
    return row


def scatter(code: Code, position: Value, info: TypeInfo, row: Any) -> None:
    _each_piece(
        code, position, info, lambda at, offset, size: code.copy(at, code.at(row, offset), size)
    )


def same_position(code: Code, first: Value, second: Value) -> Any:
    """Whether two values of one type are the same storage."""
    is_known = not first.type.finds_columns and not second.type.finds_columns
    if is_known and first.type.split != second.type.split:
        return FALSE
    spans = zip(first.type.span(code, first), second.type.span(code, second), strict=True)
    return functools.reduce(code.builder.and_, (code.compare(a, "==", b) for a, b in spans))
