"""The codecs of text and bytes, fixed or growable. Their layouts are in csrc/core/bytes.h."""

from __future__ import annotations

import sys
from dataclasses import replace
from functools import partial
from typing import NoReturn

from packed._compiler.infer.builder import DATA, FALSE, TRUE, address_of, word
from packed._compiler.infer.context import Context, known
from packed._compiler.infer.values.lattice import NONE, Type, Value
from packed._compiler.infer.values.scalars import Tuple, boolean
from packed._compiler.ir.nodes import Atom, Effect, Kind, Literal, Routine
from packed._compiler.ops.logical.stored import check_lazily, label_of
from packed._compiler.ops.logical.text import (
    ALLOCATES,
    ASCII,
    BYTES,
    CODECS,
    HEAD_SIZE,
    LATIN_1,
    TEXT,
    UNLIMITED,
    UTF_8,
    Parts,
    Text,
    bytes_of_constant,
    each_byte,
    head_of_object,
    lent,
    mask_of,
    parts_of,
    short_text,
    words_of,
)
from packed._compiler.ops.storage.blobs import has_moved_out
from packed._compiler.ops.storage.codecs import Codec, codec_maker
from packed._compiler.ops.storage.places import Location, Slot
from packed._compiler.ops.storage.vectors import branch
from packed._compiler.ops.strings import is_ascii, length_of, start_of
from packed._compiler.ops.tables.keys import Encoded, encode_member
from packed._schema.logical import text as definitions

_STORES = Effect.READS | Effect.WRITES
_IS_UTF_8 = Routine("is_utf8_head", "i32", ("ref", "i64", "i64"), Effect.READS)
_SIZE = Routine("fixed_text_size", "i64", ("ref", "ptr", "i64"), Effect.READS)
_FITS = Routine("text_fits", "i32", ("ref", *TEXT), Effect.READS)
_STORE_FIXED = Routine("store_fixed_text", None, ("ref", "ptr", *TEXT), _STORES)
_STORE_GROWABLE = Routine(
    "store_growable_text", "i32", ("ref", "ptr", *TEXT), _STORES | Effect.FAILS
)
_ENCODE = Routine("encode_str", "ref", ("ref", "i64"), ALLOCATES)


class TextCodec(Codec):
    def __init__(self, slot: Slot, highest: int) -> None:
        super().__init__(slot)
        most = UNLIMITED if self.info.kind == "blob" else self.info.size
        self.type = Text(highest, most, self.info)

    def accepts(self, given: Type) -> bool:
        return given.cls is self.type.cls

    def encoded(self, c: Context, value: Value) -> tuple[Value, Atom]:
        """The text in the field's encoding, and whether that has all its characters."""
        highest, given = self.type.highest, value.type
        if isinstance(given, Text) and given.highest in (highest, ASCII):
            return Value(replace(given, highest=highest), *value.atoms), TRUE
        if (data := bytes_of_constant(known(value), highest)) is not None:
            return short_text(data, highest) or self._held_by(c, bytes, address_of(data)), TRUE
        reference = c.box(value)
        if highest == BYTES:
            return self._held_by(c, bytes, reference), TRUE

        def as_it_is() -> Value:
            return Tuple.of([self._held_by(c, str, reference), boolean(True)])

        def anew() -> Value:
            data = c.routine(_ENCODE, reference, word(highest))
            is_whole = c.compare("ne", length_of(c, bytes, data), 0)
            return Tuple.of([self._held_by(c, bytes, data), boolean(is_whole)])

        text, is_whole = c.either(is_ascii(c, reference), as_it_is, anew, likely=True).parts
        return text, is_whole.atom

    def convert(self, c: Context, value: Value) -> Value:
        text, is_whole = self.encoded(c, value)
        check_lazily(c, is_whole, self.refusal, value)
        return text

    def _held_by(self, c: Context, cls: type, reference: Atom) -> Value:
        head, size = head_of_object(c, cls, reference)
        start = start_of(c, cls, reference)
        return Value(Text(self.type.highest, UNLIMITED), head, size, start, reference)


class Growable(TextCodec):
    """It needs no check for valid UTF-8, since its bytes cannot be reached as bytes."""

    @property
    def count(self) -> tuple[int, Kind]:
        """Where the count of the bytes that are in the field lies, and its kind."""
        width = 1 if self.info.size <= 255 else 4
        return self.info.size - width, f"i{8 * width}"

    def load(self, c: Context, at: Location, place: Value | None) -> Value:
        (room, kind), (field, access) = self.count, at.finder(at)
        at = Location.at(c, field, access)
        is_moved = has_moved_out(c, self.info, at)
        count = c.resized(at.further(room).load(c, kind), "i64", signed=False)
        size = c.select(
            is_moved, c.binary("and", at.further(8).load(c, "i64"), UNLIMITED - 1), count
        )
        address = c.select(is_moved, at.load(c, "ptr"), field)
        head = c.load("i128", address, 0, access)
        if room < HEAD_SIZE:  # so the count follows the text
            head = c.select(is_moved, head, c.binary("and", head, 2 ** (8 * room) - 1))
        return lent(c, self.type, head, size, address)

    def store(self, c: Context, at: Location, value: Value) -> None:
        """Only a want of memory makes it fail."""
        self.store_parts(c, at, parts_of(c, value))

    def store_parts(self, c: Context, at: Location, parts: Parts) -> None:
        def in_head() -> Value:
            count = c.binary("shl", c.resized(parts.size, "i128", signed=False), 120)
            at.store(c, c.binary("or", parts.head, count))
            return Value(NONE)

        def in_core() -> Value:
            c.routine(_STORE_GROWABLE, address_of(self.info), at.address(), *parts.plain(c))
            parts.release(c)
            return Value(NONE)

        is_small = TRUE if parts.most < HEAD_SIZE else c.compare("slt", parts.size, HEAD_SIZE)
        c.either(is_small if self.info.size == HEAD_SIZE else FALSE, in_head, in_core, likely=True)


def _nonzero_bytes(c: Context, bits: Atom) -> Atom:
    """The top bit of each byte that is not zero."""
    lower = each_byte(0x7F, bits.kind)
    carried = c.binary("add", c.binary("and", bits, lower), lower)
    return c.binary("and", c.binary("or", carried, bits), each_byte(0x80, bits.kind))


def _not_text(label: str, encoding: str, field: object = None, *head: int) -> NoReturn:
    raise ValueError(f"{label} holds bytes that are not {encoding} text")


class Fixed(TextCodec):
    def load(self, c: Context, at: Location, place: Value | None) -> Value:
        info, highest = self.info, self.type.highest
        failure = partial(_not_text, label_of(self.slot), CODECS.get(highest, ""))
        if not self.type.is_short:
            address, access = at.finder(at)
            found: Atom = word(info.size)
            if highest != BYTES:
                found = c.routine(_SIZE, address_of(info), address, word(highest))
                c.check(c.compare("sge", found, 0), failure)
            head = c.binary("and", c.load("i128", address, 0, access), mask_of(c, found))
            return lent(c, self.type, head, found, address)
        bits = at.load(c, f"i{8 * info.size}")
        head = c.resized(bits, "i128", signed=False)
        if highest == BYTES:
            return Value(self.type, head, word(info.size))
        found = self._size_of(c, bits)
        if info.is_terminated or info.pad != b"\0":
            head = c.binary("and", head, mask_of(c, found))
        if highest != LATIN_1:
            is_plain = c.compare("eq", c.binary("and", head, each_byte(0x80)), 0)
            rescue = _IS_UTF_8 if highest == UTF_8 else None
            c.check(is_plain, failure, address_of(info), *words_of(c, head), rescue=rescue)
        return Value(self.type, head, found)

    def _size_of(self, c: Context, bits: Atom) -> Atom:
        width = 64 if self.info.size <= 8 else 128
        bits = c.resized(bits, f"i{width}", signed=False)
        if self.info.is_terminated:
            zeros = c.binary("xor", _nonzero_bytes(c, bits), each_byte(0x80, bits.kind))
            return c.binary("lshr", c.resized(c.math("cttz", zeros), "i64"), 3)
        if self.info.pad != b"\0":
            unpadded = c.binary("xor", bits, each_byte(self.info.pad[0], bits.kind))
            bits = c.binary("and", _nonzero_bytes(c, bits), _nonzero_bytes(c, unpadded))
        unused = c.binary("lshr", c.resized(c.math("ctlz", bits), "i64"), 3)
        return c.binary("sub", word(width // 8), unused)

    def convert(self, c: Context, value: Value) -> Value:
        value = super().convert(c, value)
        assert isinstance(value.type, Text)
        if value.type.fits is self.info:
            return value
        value = c.coerce(value, value.type.widened())  # the failure needs an object for long text
        parts = parts_of(c, value)
        failure = partial(_refuse_text, self)
        c.check(self.fits(c, parts), failure, parts.head, parts.size, *parts.holders)
        if self.type.is_short:
            return Value(self.type, parts.head, parts.size)
        return Value(replace(value.type, fits=self.info), *value.atoms)  # type: ignore[call-arg]

    def fits(self, c: Context, parts: Parts) -> Atom:
        if self.type.highest == BYTES:
            return c.compare("eq", parts.size, self.info.size)
        if not self.type.is_short:
            return c.compare("ne", c.routine(_FITS, address_of(self.info), *parts.plain(c)), 0)
        read_back = self._size_of(c, c.resized(parts.head, f"i{8 * self.info.size}"))
        return c.compare("eq", read_back, parts.size)

    def store(self, c: Context, at: Location, value: Value) -> None:
        parts, info = parts_of(c, value), self.info
        if not self.type.is_short:
            c.routine(_STORE_FIXED, address_of(info), at.address(), *parts.plain(c))
            parts.release(c)
            return
        bits = parts.head
        if self.type.highest != BYTES and info.pad != b"\0" and not info.is_terminated:
            rest = c.binary("xor", mask_of(c, parts.size), -1)
            bits = c.binary("or", bits, c.binary("and", rest, each_byte(info.pad[0])))
        at.store(c, c.resized(bits, f"i{8 * info.size}"))


def _refuse_text(codec: Fixed, head: int, size: int, whole: object = None) -> NoReturn:
    highest = codec.type.highest
    if size <= HEAD_SIZE:
        whole = head.to_bytes(HEAD_SIZE, "little", signed=True)[:size]
    value = whole.decode(CODECS[highest]) if highest and isinstance(whole, bytes) else whole
    codec.refusal(value)


def _key_text(codec: TextCodec, c: Context, value: Value) -> tuple[Value, Atom]:
    """A key is searched for after its row is written, so its text cannot be borrowed."""
    text, is_whole = codec.encoded(c, value)
    return c.coerce(text, text.type.widened()), is_whole


@encode_member.register
def _fixed_key(codec: Fixed, c: Context, at: Location, value: Value) -> Encoded | None:
    if not codec.accepts(value.type):
        return None
    text, is_whole = _key_text(codec, c, value)
    fits = c.all_of(is_whole, codec.fits(c, parts_of(c, text)))
    branch(c, TRUE if codec.type.is_short else fits, lambda: codec.store(c, at, text), likely=True)
    return Encoded(fits)


@encode_member.register
def _growable_key(codec: Growable, c: Context, at: Location, value: Value) -> Encoded | None:
    """A key that is too long for its row only points at its text."""
    if not codec.accepts(value.type):
        return None
    text, is_whole = _key_text(codec, c, value)
    parts, room = parts_of(c, text), codec.count[0]

    def inside() -> Value:
        codec.store_parts(c, at, parts._replace(most=min(parts.most, room)))
        return Value(NONE)

    def outside() -> Value:
        head = c.emit("slot", "ptr", detail=HEAD_SIZE)
        c.store(parts.head, head, 0, DATA)
        at.store(c, c.select(parts.is_short(c), head, parts.address))
        at.further(8).store(c, c.resized(parts.size, "i48"))
        at.further(codec.info.size - 1).store(c, Literal("i8", -1))
        return Value(NONE)

    is_inside = TRUE if parts.most <= room else c.compare("sle", parts.size, room)
    c.either(is_inside, inside, outside, likely=True)
    return Encoded(is_whole, is_inside, parts.holders)


@codec_maker
def text_codec(slot: Slot) -> Codec | None:
    """Other encodings are left to the core."""
    logical = slot.info.logical
    if not slot.info.stores_string or sys.byteorder != "little":
        return None
    if logical is not None and type(logical) is not definitions.Text:
        return None
    encoding = getattr(logical, "encoding", None)
    highest = BYTES if encoding is None else definitions.HIGHEST_CODE_POINT.get(encoding)
    if highest is None:
        return None
    return (Growable if slot.info.kind == "blob" else Fixed)(slot, highest)
