"""Text and bytes that have been read from a field, and are held in registers.

The head is the first 16 bytes, as a little-endian integer that is zero after the text ends. Longer
text also has the address of all its bytes. A value must not change when its field does, so that
address is in a copy, unless inference finds that it is only used before anything is written.
"""

from __future__ import annotations

import operator
from collections.abc import Hashable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from types import MethodDescriptorType
from typing import NamedTuple, Self

from packed._compiler import ir
from packed._compiler.frontend import intrinsics
from packed._compiler.infer import Context, Value, boolean, need, rule, ty
from packed._compiler.ops.numbers.integers import COMPARISONS
from packed._compiler.ops.strings import is_ascii, length_of, start_of
from packed._compiler.ops.tuples import from_start
from packed._core import TypeInfo

HEAD_SIZE, UNLIMITED = 16, 2**48
# An encoding is known by its highest code point.
BYTES, ASCII, LATIN_1, UTF_8 = 0, 0x7F, 0xFF, 0x10FFFF
CODECS = {ASCII: "ascii", LATIN_1: "latin-1", UTF_8: "utf-8"}
_AN_OBJECT = -1

_CHANGES = ir.Effect.WRITES | ir.Effect.RESHAPES | ir.Effect.RUNS_PYTHON


class Text(ty.Type):
    """Its atoms are the head and the size; if it may be long, the address; and then the copy."""

    highest: int
    most: int  # bytes
    fits: TypeInfo | None = None  # a type of field that is known to hold it
    lender: Hashable = None  # the statement that read it, if the address is still the field's
    family = ty.family_by("highest")

    @property
    def is_short(self) -> bool:
        return self.most <= HEAD_SIZE

    @property
    def kinds(self) -> tuple[ir.Kind, ...]:
        return ("i128", "i64", "ptr", "ref")[: 2 if self.is_short else 3 if self.lender else 4]

    @property
    def cls(self) -> type:
        return str if self.highest else bytes

    def merged(self, other: Self) -> ty.Type:
        fits = self.fits if self.fits is other.fits else None
        return self if self == other else Text(self.highest, max(self.most, other.most), fits)

    def widened(self) -> ty.Type:
        return replace(self, lender=None)

    def reboxed(self) -> ty.Type:
        return ty.Object(self.cls)

    def convert(self, c: Context, value: Value) -> Value:
        head, size, *rest = value.atoms
        if self.is_short or (rest and not value.type_as(Text).lender):
            return Value(self, *value.atoms)
        source, short = parts_of(c, value), Value(self, head, size, ir.NULL, ir.NO_OBJECT)

        def copied() -> Value:
            made = source.used_by(c, "new_bytes", source.address, size)
            return Value(self, head, size, start_of(c, bytes, made), made)

        return c.either(source.is_short(c), lambda: short, copied, likely=True)

    def box(self, c: Context, value: Value) -> ir.Atom:
        return _on_texts(c, "box_text", parts_of(c, value))


class Parts(NamedTuple):
    """Any str or bytes, taken apart. Like a `Location`, it dies as soon as anything is written."""

    head: ir.Atom
    size: ir.Atom
    address: ir.Atom
    highest: int
    most: int
    holders: tuple[ir.Atom, ...] = ()  # the references that keep the address valid
    has_head: ir.Atom = ir.TRUE  # else its head and size mean nothing, as for a str beyond ASCII

    def is_short(self, c: Context) -> ir.Atom:
        return ir.TRUE if self.most <= HEAD_SIZE else c.compare("sle", self.size, HEAD_SIZE)

    def plain(self, c: Context) -> tuple[ir.Atom, ...]:
        return *words_of(c, self.head), self.address, self.size

    def used_by(self, c: Context, routine: str, *arguments: ir.Atom) -> ir.Atom:
        """Calls a routine that is the last use of the address."""
        result = c.routine(routine, *arguments)
        if holders := [each for each in self.holders if isinstance(each, ir.Variable)]:
            c.do("keep", *holders)
        return result


def _on_texts(c: Context, routine: str, *texts: Parts) -> ir.Atom:
    """As `used_by`, for a routine that takes whole texts, each with its encoding."""
    arguments = [atom for each in texts for atom in (*each.plain(c), ir.word(each.highest))]
    holders = tuple(holder for each in texts for holder in each.holders)
    return texts[0]._replace(holders=holders).used_by(c, routine, *arguments)


def words_of(c: Context, head: ir.Atom) -> tuple[ir.Atom, ir.Atom]:
    return c.resized(head, "i64"), c.resized(c.binary("lshr", head, 64), "i64")


def each_byte(byte: int, kind: ir.Kind = "i128") -> ir.Literal:
    return ir.Literal(kind, int.from_bytes(bytes([byte]) * (int(kind[1:]) // 8), "little"))


def in_bits(c: Context, size: ir.Atom, kind: ir.Kind = "i128") -> ir.Atom:
    """A shift by that many bytes, of which there must be fewer than 16 for it to be of use."""
    return c.resized(c.binary("shl", c.binary("and", size, HEAD_SIZE - 1), 3), kind, signed=False)


def mask_of(c: Context, size: ir.Atom) -> ir.Atom:
    """Ones in that many bytes of a head."""
    ones = ir.Literal("i128", -1)
    some = c.binary("xor", c.binary("shl", ones, in_bits(c, size)), ones)
    return c.select(c.compare("sge", size, HEAD_SIZE), ones, some)


def _holders_since(c: Context, address: ir.Atom) -> tuple[ir.Atom, ...] | None:
    """The references in use since the address was loaded, any of which may own it.

    None unless that was in this block, with nothing written since.
    """
    found: dict[ir.Atom, None] = {}
    for operation in reversed(c.block.operations):
        if operation.opcode == "offset" and address in operation.results:
            return tuple(atom for atom in found if atom.kind == "ref")
        if operation.effects & _CHANGES or operation.opcode == "adopt":
            break
        found |= dict.fromkeys((*operation.operands, *operation.results))
    return None


def parts_of(c: Context, value: Value, *, needs_address: bool = True) -> Parts:
    """Of a `Text`."""
    text, (head, size, *rest) = value.type_as(Text), value.atoms
    if text.is_short or not needs_address:
        return Parts(head, size, ir.NULL, text.highest, text.most)
    holders = _holders_since(c, rest[0]) if text.lender else (rest[1],)
    if holders is None:
        c.assumptions.refute("borrows text", text.lender)
    return Parts(head, size, rest[0], text.highest, text.most, holders or ())


def lent(c: Context, text: Text, head: ir.Atom, size: ir.Atom, address: ir.Atom) -> Value:
    """What is read from a field that can hold long text."""
    anew = c.emit("offset", "ptr", address, ir.word(0))
    value = Value(replace(text, lender=c.site or Text), head, size, anew)
    may_borrow = c.site is not None and c.assumptions.holds("borrows text", c.site)
    return value if may_borrow else c.coerce(value, text)


def bytes_of_constant(subject: object, highest: int) -> bytes | None:
    """None unless it is a str or bytes that the encoding can hold."""
    if type(subject) is bytes and highest == BYTES:
        return subject
    if type(subject) is str and highest != BYTES:
        with suppress(UnicodeError):
            return subject.encode(CODECS[highest])
    return None


def short_text(data: bytes | None, highest: int) -> Value | None:
    if data is None or len(data) > HEAD_SIZE:
        return None
    head = ir.Literal("i128", int.from_bytes(data, "little"))
    return Value(Text(highest, len(data)), head, ir.word(len(data)))


def head_of_object(c: Context, cls: type, reference: ir.Atom) -> tuple[ir.Atom, ir.Atom]:
    """The head and size of a bytes object or an ASCII str.

    It loads the 16 bytes that end with the head. Those before it are the object's own header.
    """
    size = length_of(c, cls, reference)
    unused = c.binary("sub", HEAD_SIZE, c.math("umin", size, HEAD_SIZE))
    header = ir.from_runtime("sizeof(PyASCIIObject)" if cls is str else "PyBytesObject.ob_sval")
    window = c.offset(reference, c.binary("sub", header, unused))
    head = c.binary("lshr", c.load("i128", window, 0, ir.FIXED), in_bits(c, unused))
    c.do("keep", reference)
    return c.select(c.compare("eq", size, 0), ir.Literal("i128", 0), head), size


def _operand(c: Context, value: Value, beside: Text) -> Value:
    """A `Text`, or else an object."""
    if isinstance(value.type, Text):
        return value
    literal = short_text(bytes_of_constant(value.known, beside.highest), beside.highest)
    return literal or Value(ty.Object(beside.cls), c.box(value))


def _pair(c: Context, left: Value, right: Value, *deciding: int) -> list[Parts]:
    """The operands' parts. Heads are enough if one at a position in `deciding` is short."""
    need(left.type.cls is right.type.cls)
    text = (left if isinstance(left.type, Text) else right).type_as(Text)
    values = [_operand(c, each, text) for each in (left, right)]
    texts = [each.type for each in values if isinstance(each.type, Text)]
    if {each.highest for each in texts} == {LATIN_1, UTF_8}:  # whose bytes cannot be compared
        return [parts_of(c, each)._replace(has_head=ir.FALSE) for each in values]
    is_decided = len(texts) == 2 and any(texts[at].is_short for at in deciding)

    def taken_apart(value: Value) -> Parts:
        if isinstance(value.type, Text):
            return parts_of(c, value, needs_address=not is_decided)
        with c.early(value):
            head, size = head_of_object(c, text.cls, value.atom)
            has_head = is_ascii(c, value.atom) if text.cls is str else ir.TRUE
        address = c.offset(value.atom, 0)
        return Parts(head, size, address, _AN_OBJECT, UNLIMITED, value.atoms, has_head)

    return [*map(taken_apart, values)]


def _answer(
    c: Context, pair: list[Parts], is_sure: ir.Atom, quickly: ir.Atom, routine: str, predicate: str
) -> Value:
    """`quickly` if heads are sure to be right, and else a comparison of the routine's result."""

    def slowly() -> Value:
        return boolean(c.compare(predicate, _on_texts(c, routine, *pair), 0))

    is_sure = c.all_of(*(each.has_head for each in pair), is_sure)
    return c.either(is_sure, lambda: boolean(quickly), slowly, likely=True)


@rule.for_each(COMPARISONS, Text, ty.Type, either_order=True)
def compare(function: object, c: Context, left: Value, right: Value) -> Value:
    name, is_equality = COMPARISONS[function], function in (operator.eq, operator.ne)
    if is_equality and {left.type.cls, right.type.cls} & {int, float, bool}:
        return boolean(name == "ne")
    first, second = pair = _pair(c, left, right, 0, 1)
    is_tied = c.compare("eq", first.head, second.head)
    one_is_short = c.any_of(first.is_short(c), second.is_short(c))
    if is_equality:
        is_tied = c.all_of(is_tied, c.compare("eq", first.size, second.size))
        quickly = is_tied if name == "eq" else c.negated(is_tied)
    else:
        heads = (c.math("bswap", each.head) for each in (first, second))
        by_size = c.compare(f"s{name}", first.size, second.size)
        quickly = c.select(is_tied, by_size, c.compare(f"u{name}", *heads))
    is_sure = c.any_of(one_is_short, c.negated(is_tied))
    return _answer(c, pair, is_sure, quickly, "text_order", name if is_equality else f"s{name}")


def _starts_with(c: Context, text: Value, start: Value) -> Value:
    whole, part = pair = _pair(c, text, start, 1)
    first = c.binary("and", whole.head, mask_of(c, part.size))
    agrees = c.all_of(c.compare("eq", first, part.head), c.compare("sge", whole.size, part.size))
    is_sure = c.any_of(part.is_short(c), c.negated(agrees))
    return _answer(c, pair, is_sure, agrees, "text_starts_with", "ne")


def _ends_with(c: Context, text: Value, end: Value) -> Value:
    whole, part = pair = _pair(c, text, end, 0)
    last = c.binary("lshr", whole.head, in_bits(c, c.binary("sub", whole.size, part.size)))
    agrees = c.all_of(c.compare("eq", last, part.head), c.compare("sge", whole.size, part.size))
    quickly = c.any_of(agrees, c.compare("eq", part.size, 0))
    return _answer(c, pair, whole.is_short(c), quickly, "text_ends_with", "ne")


@rule.for_each((str.startswith, str.endswith, bytes.startswith, bytes.endswith), Text, ty.Type)
def has_affix(method: MethodDescriptorType, c: Context, text: Value, affix: Value) -> Value:
    given = affix.parts if isinstance(affix.type, ty.Tuple) else [affix]
    need(all(each.type.cls is method.__objclass__ for each in (text, *given)))
    test = _starts_with if method.__name__ == "startswith" else _ends_with
    return boolean(c.any_of(*(test(c, text, each).atom for each in given)))


@rule(operator.contains, Text, ty.Type, either_order=True)
def contains(c: Context, text: Value, part: Value) -> Value:
    return boolean(c.nonzero(_on_texts(c, "text_contains", *_pair(c, text, part))))


@rule(len, Text)
def length(c: Context, value: Value) -> Value:
    lengths = ty.Int(0, value.type_as(Text).most)
    if value.type_as(Text).highest != UTF_8:
        return Value(lengths, value.atoms[1])
    parts = parts_of(c, value)

    def in_head() -> Value:
        """A byte that continues a character has the top bits 10."""
        second_is_clear = c.binary("xor", c.binary("shl", parts.head, 1), each_byte(0x80))
        marks = c.binary("and", c.binary("and", parts.head, each_byte(0x80)), second_is_clear)
        return Value(lengths, c.binary("sub", parts.size, c.resized(c.math("ctpop", marks), "i64")))

    def in_memory() -> Value:
        return Value(lengths, _on_texts(c, "text_length", parts))

    return c.either(parts.is_short(c), in_head, in_memory, likely=True)


@rule.for_each([intrinsics.iterate], Text)
def _on_object(function: object, c: Context, value: Value) -> Value:
    return c.apply(function, Value(value.type.reboxed(), c.box(value)))


@rule(hash, Text)
def hash_text(c: Context, value: Value) -> Value:
    value = c.coerce(value, value.type.widened())
    found = Value(ty.I64, _on_texts(c, "text_hash", parts_of(c, value)))
    slowly = partial(_on_object, hash, c, value)
    return c.either(c.compare("ne", found.atom, -1), lambda: found, slowly, likely=True)


@rule(operator.getitem, Text, ty.Whole)
def byte_at(c: Context, value: Value, given: Value) -> Value:
    need(value.type.cls is bytes)
    parts, index = parts_of(c, value), c.as_index(given)
    position = from_start(c, index, parts.size)
    is_inside = c.compare("ult", position, parts.size)
    c.check(is_inside, operator.getitem, ir.address_of(b""), index.atom)

    def in_head() -> Value:
        byte = c.binary("and", c.binary("lshr", parts.head, in_bits(c, position)), 0xFF)
        return Value(ty.Int(0, 0xFF), c.resized(byte, "i64"))

    def in_memory() -> Value:
        return Value(ty.Int(0, 0xFF), parts.used_by(c, "byte_at", parts.address, position))

    return c.either(parts.is_short(c), in_head, in_memory, likely=True)


rule(operator.truth, Text)(lambda c, value: boolean(c.nonzero(value.atoms[1])))
rule(str, Text)(lambda c, value: value if value.type.cls is str else None)
rule(bytes, Text)(lambda c, value: value if value.type.cls is bytes else None)
