"""The value of a text or bytes field, and what can be done with it."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types

from packed._core import TypeInfo
from packed._jit.codegen import fingerprints
from packed._jit.codegen.emit import BYTE, FALSE, INT, POINTER, TRUE, WORD, Code, Options, Value
from packed._jit.codegen.errors import Missing, Refusal
from packed._jit.numba_compat import Conversion, lower_cast
from packed._jit.types.base import Visible, Wide, each_case
from packed._jit.types.copies import Copied, copy_of_row, spill
from packed._jit.types.invocables import Emitter, call_numba
from packed._jit.types.leaves import Slot, constant_row
from packed._jit.types.strings import (
    Run,
    count_points,
    decoded,
    encoded,
    matches_at,
    order_of,
    same_bytes,
)
from packed._types.logical.text import HIGHEST_CODE_POINT

_MOVED_OUT = BYTE(0xFF)  # see csrc/core/bytes.h
_SHORT = ir.IntType(16)
_ORDERS = {"lt": "<", "le": "<=", "gt": ">", "ge": ">="}
# Others may equal a text in Python, as a bytearray and NumPy's strings do.
_UNLIKE_TEXT = (
    Visible,
    types.UnicodeType,
    types.Bytes,
    types.NoneType,
    types.Number,
    types.Boolean,
    types.EnumMember,
    Wide,
    types.BaseTuple,
)


def encoding_of(info: TypeInfo) -> str | None:
    """None for bytes."""
    return getattr(info.logical, "encoding", None)


class Text(Copied, types.Hashable):
    """Equal values of one type have equal payloads, unless they have moved out."""

    @property
    def python_class(self) -> type:
        return str if encoding_of(self.info) else bytes

    @property
    def is_decodable(self) -> bool:
        return encoding_of(self.info) in HIGHEST_CODE_POINT

    def unify(self, context: Any, other: Any) -> Any:
        if types.unliteral(other) == types.unicode_type and self.is_decodable:
            return types.unicode_type
        return super().unify(context, other)

    def can_convert_to(self, context: Any, other: Any) -> Any:
        return Conversion.safe if other == types.unicode_type and self.is_decodable else None

    def can_convert_from(self, context: Any, other: Any) -> Any:
        """So that a string can look up a dict whose keys are text."""
        takes_any = self.info.kind == "blob" and self.python_class is str
        return (
            Conversion.safe if takes_any and types.unliteral(other) == types.unicode_type else None
        )

    def special(self, code: Code, name: str, this: Value, *args: Value) -> Value | None:
        if name == "eq":
            return _equal(code, this, *args)
        if name in _ORDERS and _is_like(this, *args):
            order = order_of(code, *(_comparable(code, each) for each in (this, *args)))
            return Value(types.boolean, code.compare(order, _ORDERS[name], 0))
        if name in ("contains", "rcontains"):
            return _contains(code, *(this, *args)[:: 1 if name == "contains" else -1])
        if name == "bool":
            return Value(types.boolean, code.compare(run_of(code, this).length, ">", 0))
        unary = {"len": _length, "hash": _hash}.get(name)
        return unary(code, this) if unary else None

    @property
    def methods(self) -> dict[str, Emitter]:
        return {"startswith": _startswith, "endswith": _endswith}


def has_moved(code: Code, info: TypeInfo, row: Any) -> Any:
    return code.compare(code.load(code.at(row, info.size - 1), BYTE), "==", _MOVED_OUT)


def _scan(code: Code, info: TypeInfo, row: Any) -> Any:
    """The length of fixed text."""
    builder, length = code.builder, code.variable(WORD(info.size if info.is_terminated else 0))
    with cgutils.for_range(builder, WORD(info.size)) as loop:
        at = loop.index if info.is_terminated else builder.sub(WORD(info.size - 1), loop.index)
        byte = code.load(code.at(row, at), BYTE)
        blank = builder.or_(code.compare(byte, "==", info.pad[0]), code.compare(byte, "==", 0))
        with builder.if_then(blank if info.is_terminated else builder.not_(blank)):
            builder.store(at if info.is_terminated else code.add(at, 1), length)
            loop.do_break()
    return builder.load(length)


def fill(code: Code, info: TypeInfo, run: Run) -> Any:
    """A row that holds a run which is not too long for it. A blob may borrow the run."""
    builder, row = code.builder, code.scratch(info.size)
    cgutils.memset(builder, row, WORD(info.size), info.pad[0])
    if info.kind != "blob":
        cgutils.raw_memcpy(builder, row, run.data, run.length, 1)
        return row
    with builder.if_else(code.compare(run.length, "<=", info.length), likely=True) as (short, long):
        with short:
            cgutils.raw_memcpy(builder, row, run.data, run.length, 1)
            for at in range(info.length, info.size):
                count = builder.lshr(run.length, WORD(8 * (at - info.length)))
                code.store(code.at(row, at), builder.trunc(count, BYTE))
        with long:
            code.store(row, run.data)
            code.store(code.at(row, 8), builder.trunc(run.length, INT))
            code.store(code.at(row, 12), builder.trunc(builder.lshr(run.length, WORD(32)), _SHORT))
            code.store(code.at(row, info.size - 1), _MOVED_OUT)
    return row


def load_text(code: Code, slot: Slot, pointer: Any) -> Value:
    info = slot.info
    kind = Text(fingerprints.key_of(info))
    if info.kind == "blob":
        return copy_of_row(code, kind, pointer, has_moved(code, info, pointer))
    if info.is_terminated or info.pad != b"\0":
        pointer = fill(code, info, Run(pointer, _scan(code, info, pointer)))
    return copy_of_row(code, kind, pointer)


def run_of(code: Code, text: Value) -> Run:
    builder, info, row = code.builder, text.type.info, spill(code, text)
    if info.kind != "blob":
        return Run(row, _scan(code, info, row) if info.kind == "text" else WORD(info.size))

    def number(at: int, kind: Any, shift: int) -> Any:
        return builder.shl(builder.zext(code.load(code.at(row, at), kind), WORD), WORD(shift))

    count = WORD(0)
    for at in range(info.length, info.size):
        count = builder.or_(count, number(at, BYTE, 8 * (at - info.length)))
    is_moved, long = (
        has_moved(code, info, row),
        builder.or_(number(8, INT, 0), number(12, _SHORT, 32)),
    )
    return Run(
        builder.select(is_moved, code.load(row, POINTER), row),
        builder.select(is_moved, long, count),
    )


def _class_of(kind: Any) -> type | None:
    if isinstance(kind, Text):
        return kind.python_class
    is_string = isinstance(kind, types.UnicodeType | types.StringLiteral)
    return str if is_string else bytes if isinstance(kind, types.Bytes) else None


def _is_like(first: Value, second: Value) -> bool:
    return _class_of(first.type) is _class_of(second.type)


def _known_encoding(info: TypeInfo) -> str:
    encoding = encoding_of(info)
    if encoding is None or encoding not in HIGHEST_CODE_POINT:
        raise Refusal(
            f"compiled code can copy {encoding} text, and assign a literal to it or test it for "
            "one; anything else needs UTF-8, Latin-1 or ASCII"
        )
    return encoding


def as_str(code: Code, text: Value, lasts: bool = True) -> Value:
    return decoded(code, run_of(code, text), _known_encoding(text.type.info), lasts)


def _comparable(code: Code, value: Value) -> Run:
    """Bytes as they are, and any text as UTF-8."""
    if isinstance(value.type, types.Bytes):
        return Run(
            code.builder.bitcast(code.get(value, "data"), POINTER), code.get(value, "nitems")
        )
    if isinstance(value.type, Text):
        if encoding_of(value.type.info) in (None, "utf-8", "ascii"):
            return run_of(code, value)
        value = as_str(code, value, lasts=False)
    return encoded(code, value, "utf-8")[1]


def _literal_row(info: TypeInfo, text: str) -> bytes | None:
    """The payload that is this text, unless there is none, or it would move out."""
    try:
        data = text.encode(encoding_of(info) or "")
    except UnicodeError:
        return None
    if info.kind == "blob":
        if len(data) > info.length:
            return None
        return data.ljust(info.length, b"\0") + len(data).to_bytes(
            info.size - info.length, "little"
        )
    is_cut = b"\0" in data if info.is_terminated else data.endswith((info.pad, b"\0"))
    return None if is_cut or len(data) > info.size else data.ljust(info.size, info.pad)


def text_row(code: Code, slot: Slot, value: Value) -> tuple[Any, Any]:
    """Whether the slot can hold a value, and if so its bytes then. A blob may borrow its block."""
    info, kind = slot.info, value.type
    encoding = encoding_of(info)
    if not is_text_for(info, kind):
        raise Missing(TypeError, f"{slot.summary} and cannot hold a {types.unliteral(kind)}")
    if isinstance(kind, Text) and kind.info is info:
        return TRUE, spill(code, value)
    if isinstance(kind, types.StringLiteral) and (row := _literal_row(info, kind.literal_value)):
        return TRUE, constant_row(code, row)
    if encoding is None:
        fits, run = TRUE, _comparable(code, value)
    elif isinstance(kind, Text) and encoding_of(kind.info) == encoding:
        fits, run = TRUE, run_of(code, value)
        if info.kind == "blob" and kind.info.kind != "blob":  # growable text is always valid
            count_points(code, run, encoding)
    elif isinstance(kind, types.StringLiteral):
        fits, run = encoded(code, value, encoding)
    else:
        string = as_str(code, value, lasts=False) if isinstance(kind, Text) else value
        fits, run = encoded(code, string, _known_encoding(info))
    builder = code.builder
    if info.kind != "blob":
        fits = builder.and_(fits, code.compare(run.length, "<=" if encoding else "==", info.size))
    row = fill(code, info, Run(run.data, builder.select(fits, run.length, WORD(0))))
    if info.kind == "text":
        fits = builder.and_(fits, code.compare(_scan(code, info, row), "==", run.length))
    return fits, row


def row_for(code: Code, slot: Slot, value: Value) -> Any:
    fits, row = text_row(code, slot, value)
    cause = {"bytes": "of another length", "blob": "that UTF-8 cannot encode"}.get(
        slot.info.kind, "that does not fit or ends in padding"
    )
    code.require(fits, ValueError, f"{slot.summary} and cannot hold a value {cause}")
    return row


def is_text_for(info: TypeInfo, kind: Any) -> bool:
    return _class_of(kind) is (str if encoding_of(info) else bytes)


def _equal(code: Code, text: Value, other: Value) -> Value | None:
    info = text.type.info
    if not _is_like(text, other):
        if isinstance(types.unliteral(other.type), _UNLIKE_TEXT):
            return None
        raise Refusal(f"{info.name} cannot be compared with {other.type}: use a str or bytes")
    row = None
    if isinstance(other.type, types.StringLiteral):
        data = _literal_row(info, other.type.literal_value)
        if data is None and info.kind != "blob":
            return Value(types.boolean, FALSE)
        row = data and constant_row(code, data)
    elif other.type == text.type and info.kind != "blob":
        row = spill(code, other)
    if row is not None:
        return Value(types.boolean, same_bytes(code, spill(code, text), row, info.size))
    is_direct = isinstance(other.type, Text) and encoding_of(other.type.info) == encoding_of(info)
    one, two = ((run_of if is_direct else _comparable)(code, each) for each in (text, other))
    fits = code.compare(one.length, "==", two.length)
    return Value(types.boolean, matches_at(code, one, WORD(0), two, fits))


def _length(code: Code, text: Value) -> Value:
    run = run_of(code, text)
    if text.type.python_class is bytes:
        return Value(types.int64, run.length)
    return Value(types.int64, count_points(code, run, _known_encoding(text.type.info))[0])


def _hash(code: Code, text: Value) -> Value:
    """Python hashes bytes as it does the same Latin-1 characters."""
    encoding = _known_encoding(text.type.info) if text.type.python_class is str else "iso8859-1"
    return call_numba(code, hash, decoded(code, run_of(code, text), encoding, lasts=False))


def _test_parts(code: Code, whole: Value, parts: Value, test: Callable[[Run, Run], Any]) -> Value:
    def test_case(part: Value) -> Value:
        if not _is_like(whole, part):
            wanted = "a str" if _class_of(whole.type) is str else "bytes"
            raise Missing(TypeError, f"{whole.type} can be searched for {wanted}, not {part.type}")
        return Value(types.boolean, test(_comparable(code, whole), _comparable(code, part)))

    return each_case(code, parts, test_case)


def _contains(code: Code, whole: Value, part: Value) -> Value:
    def holds(one: Run, other: Run) -> Any:
        return code.compare(code.call("text_holds", WORD, *one, *other), "!=", 0)

    return _test_parts(code, whole, part, holds)


def _has_affix(code: Code, text: Value, affixes: Value, at_end: bool) -> Value:
    def test(whole: Run, part: Run) -> Any:
        spare = code.builder.sub(whole.length, part.length)
        start = spare if at_end else WORD(0)
        return matches_at(code, whole, start, part, code.compare(spare, ">=", 0))

    found = FALSE
    for each in code.items(affixes) if isinstance(affixes.type, types.BaseTuple) else [affixes]:
        found = code.builder.or_(found, _test_parts(code, text, each, test).ll)
    return Value(types.boolean, found)


def _startswith(code: Code, text: Value, prefix: Value, /) -> Value:
    return _has_affix(code, text, prefix, at_end=False)


def _endswith(code: Code, text: Value, suffix: Value, /) -> Value:
    return _has_affix(code, text, suffix, at_end=True)


@lower_cast(Text, types.UnicodeType)
def _to_string(context: Any, builder: Any, source: Any, target: Any, value: Any) -> Any:
    return as_str(Code(context, builder, Options()), Value(source, value)).ll


@lower_cast(types.UnicodeType, Text)
@lower_cast(types.StringLiteral, Text)
def _from_string(context: Any, builder: Any, source: Any, target: Any, value: Any) -> Any:
    code, slot = Code(context, builder, Options()), Slot(target.info, "a key")
    text = load_text(code, slot, row_for(code, slot, Value(source, value)))
    return code.change(text, lent=FALSE).ll
