"""The codecs of text and bytes, fixed or growable. Their layouts are in csrc/core/bytes.h."""

from __future__ import annotations

import sys
from dataclasses import replace
from typing import NoReturn

from packed._compiler import ir
from packed._compiler.infer import Context, Value, boolean, ty
from packed._compiler.ops.logical import text_values
from packed._compiler.ops.logical.text_values import BYTES, HEAD_SIZE, Text, each_byte, parts_of
from packed._compiler.ops.storage.codecs import Codec, Encoded, codec_of
from packed._compiler.ops.storage.places import Location, Slot
from packed._compiler.ops.storage.rows import has_moved_out
from packed._compiler.ops.strings import is_ascii, length_of, start_of
from packed._schema.logical import text as definitions


class TextCodec(Codec):
    def __init__(self, slot: Slot, highest: int) -> None:
        super().__init__(slot)
        most = text_values.UNLIMITED if self.info.kind == "blob" else self.info.size
        self.type = Text(highest, most, self.info)

    def accepts(self, given: ty.Type) -> bool:
        return given.cls is self.type.cls

    def encoded(self, c: Context, value: Value) -> tuple[Value, ir.Atom]:
        """The text in the field's encoding, and whether that has all its characters."""
        highest, given = self.type.highest, value.type
        if isinstance(given, Text) and given.highest in (highest, text_values.ASCII):
            return value.retyped(replace(given, highest=highest)), ir.TRUE
        if (data := text_values.bytes_of_constant(value.known, highest)) is not None:
            short = text_values.short_text(data, highest)
            return short or self._held_by(c, bytes, ir.address_of(data)), ir.TRUE
        reference = c.box(value)
        if highest == BYTES:
            return self._held_by(c, bytes, reference), ir.TRUE

        def as_it_is() -> Value:
            return ty.Tuple.of([self._held_by(c, str, reference), boolean(True)])

        def anew() -> Value:
            data = c.routine("encode_str", reference, highest)
            is_whole = c.nonzero(length_of(c, bytes, data))
            return ty.Tuple.of([self._held_by(c, bytes, data), boolean(is_whole)])

        held, is_whole = c.either(is_ascii(c, reference), as_it_is, anew, likely=True).parts
        return held, is_whole.atom

    def convert(self, c: Context, value: Value) -> Value:
        encoded, is_whole = self.encoded(c, value)
        c.require(is_whole, self.refuse, value)
        return encoded

    def store_key(self, c: Context, at: Location, value: Value) -> Encoded | None:
        """A key is searched for after its row is written, so its text cannot be borrowed."""
        if not self.accepts(value.type):
            return None
        key, is_whole = self.encoded(c, value)
        written = self.write_key(c, at, c.coerce(key, key.type.widened()))
        return written._replace(fits=c.all_of(is_whole, written.fits))

    def write_key(self, c: Context, at: Location, key: Value) -> Encoded:
        raise NotImplementedError

    def _held_by(self, c: Context, cls: type, reference: ir.Atom) -> Value:
        head, size = text_values.head_of_object(c, cls, reference)
        start = start_of(c, cls, reference)
        return Value(Text(self.type.highest, text_values.UNLIMITED), head, size, start, reference)


class Growable(TextCodec):
    """It needs no check for valid UTF-8, since its bytes cannot be reached as bytes."""

    @property
    def count(self) -> tuple[int, ir.Kind]:
        """Where the count of the bytes that are in the field lies, and its kind."""
        width = 1 if self.info.size <= 255 else 4
        return self.info.size - width, f"i{8 * width}"

    def load(self, c: Context, at: Location, place: Value | None = None) -> Value:
        (room, kind), (field, access) = self.count, at.finder(at)
        at = Location.at(c, field, access)
        is_moved = has_moved_out(c, self.info, at)
        count = c.resized(at.further(room).load(c, kind), "i64", signed=False)
        moved_count = c.binary("and", at.further(8).load(c, "i64"), text_values.UNLIMITED - 1)
        size = c.select(is_moved, moved_count, count)
        address = c.select(is_moved, at.load(c, "ptr"), field)
        head = c.load("i128", address, 0, access)
        if room < HEAD_SIZE:  # so the count follows the text
            head = c.select(is_moved, head, c.binary("and", head, 2 ** (8 * room) - 1))
        return text_values.lent(c, self.type, head, size, address)

    def store(self, c: Context, at: Location, value: Value) -> None:
        """Only a want of memory makes it fail."""
        self.store_parts(c, at, parts_of(c, value))

    def store_parts(self, c: Context, at: Location, parts: text_values.Parts) -> None:
        def in_head() -> None:
            count = c.binary("shl", c.resized(parts.size, "i128", signed=False), 120)
            at.store(c, c.binary("or", parts.head, count))

        def in_core() -> None:
            field = ir.address_of(self.info), at.address()
            parts.used_by(c, "store_growable_text", *field, *parts.plain(c))

        is_small = ir.TRUE if parts.most < HEAD_SIZE else c.compare("slt", parts.size, HEAD_SIZE)
        c.when(is_small if self.info.size == HEAD_SIZE else ir.FALSE, in_head, in_core, likely=True)

    def write_key(self, c: Context, at: Location, key: Value) -> Encoded:
        """A key that is too long for its row only points at its text."""
        parts, room = parts_of(c, key), self.count[0]

        def inside() -> None:
            self.store_parts(c, at, parts._replace(most=min(parts.most, room)))

        def outside() -> None:
            head = c.emit("slot", "ptr", detail=HEAD_SIZE)
            c.store(parts.head, head, 0, ir.DATA)
            at.store(c, c.select(parts.is_short(c), head, parts.address))
            at.further(8).store(c, c.resized(parts.size, "i48"))
            at.further(self.info.size - 1).store(c, ir.Literal("i8", -1))

        is_inside = ir.TRUE if parts.most <= room else c.compare("sle", parts.size, room)
        c.when(is_inside, inside, outside, likely=True)
        return Encoded(ir.TRUE, is_inside, parts.holders)


def _nonzero_bytes(c: Context, bits: ir.Atom) -> ir.Atom:
    """The top bit of each byte that is not zero."""
    lower = each_byte(0x7F, bits.kind)
    carried = c.binary("add", c.binary("and", bits, lower), lower)
    return c.binary("and", c.binary("or", carried, bits), each_byte(0x80, bits.kind))


class Fixed(TextCodec):
    """Text or bytes that fill a field of one size, with any padding."""

    def load(self, c: Context, at: Location, place: Value | None = None) -> Value:
        info, highest = self.info, self.type.highest
        if not self.type.is_short:
            address, access = at.finder(at)
            found: ir.Atom = ir.word(info.size)
            if highest != BYTES:
                found = c.routine("fixed_text_size", info, address, highest)
                c.check(c.compare("sge", found, 0), self._refuse_bytes)
            first = c.load("i128", address, 0, access)
            head = c.binary("and", first, text_values.mask_of(c, found))
            return text_values.lent(c, self.type, head, found, address)
        bits = at.load(c, f"i{8 * info.size}")
        head = c.resized(bits, "i128", signed=False)
        if highest == BYTES:
            return Value(self.type, head, ir.word(info.size))
        found = self._size_of(c, bits)
        if info.is_terminated or info.pad != b"\0":
            head = c.binary("and", head, text_values.mask_of(c, found))
        if highest != text_values.LATIN_1:
            is_plain = c.compare("eq", c.binary("and", head, each_byte(0x80)), 0)
            rescue = "is_utf8_head" if highest == text_values.UTF_8 else ""
            operands = ir.address_of(info), *text_values.words_of(c, head)
            c.check(is_plain, self._refuse_bytes, *operands, rescue=rescue)
        return Value(self.type, head, found)

    def _refuse_bytes(self, *operands: object) -> NoReturn:
        encoding = text_values.CODECS[self.type.highest]
        raise ValueError(f"{self.slot.label} holds bytes that are not {encoding} text")

    def _size_of(self, c: Context, bits: ir.Atom) -> ir.Atom:
        width = 64 if self.info.size <= 8 else 128
        bits = c.resized(bits, f"i{width}", signed=False)
        if self.info.is_terminated:
            zeros = c.binary("xor", _nonzero_bytes(c, bits), each_byte(0x80, bits.kind))
            return c.binary("lshr", c.resized(c.math("cttz", zeros), "i64"), 3)
        if self.info.pad != b"\0":
            unpadded = c.binary("xor", bits, each_byte(self.info.pad[0], bits.kind))
            bits = c.binary("and", _nonzero_bytes(c, bits), _nonzero_bytes(c, unpadded))
        unused = c.binary("lshr", c.resized(c.math("ctlz", bits), "i64"), 3)
        return c.binary("sub", width // 8, unused)

    def convert(self, c: Context, value: Value) -> Value:
        value = super().convert(c, value)
        if value.type_as(Text).fits is self.info:
            return value
        value = c.coerce(value, value.type.widened())  # the failure needs an object for long text
        parts = parts_of(c, value)
        c.check(self.fits(c, parts), self._refuse_text, parts.head, parts.size, *parts.holders)
        if self.type.is_short:
            return Value(self.type, parts.head, parts.size)
        return value.retyped(replace(value.type_as(Text), fits=self.info))

    def fits(self, c: Context, parts: text_values.Parts) -> ir.Atom:
        if self.type.highest == BYTES:
            return c.compare("eq", parts.size, self.info.size)
        if not self.type.is_short:
            return c.nonzero(c.routine("text_fits", self.info, *parts.plain(c)))
        read_back = self._size_of(c, c.resized(parts.head, f"i{8 * self.info.size}"))
        return c.compare("eq", read_back, parts.size)

    def store(self, c: Context, at: Location, value: Value) -> None:
        parts, info = parts_of(c, value), self.info
        if not self.type.is_short:
            parts.used_by(c, "store_fixed_text", ir.address_of(info), at.address(), *parts.plain(c))
            return
        bits = parts.head
        if self.type.highest != BYTES and info.pad != b"\0" and not info.is_terminated:
            rest = c.binary("xor", text_values.mask_of(c, parts.size), -1)
            bits = c.binary("or", bits, c.binary("and", rest, each_byte(info.pad[0])))
        at.store(c, c.resized(bits, f"i{8 * info.size}"))

    def _refuse_text(self, head: int, size: int, whole: object = None) -> NoReturn:
        if size <= HEAD_SIZE:
            whole = head.to_bytes(HEAD_SIZE, "little", signed=True)[:size]
        encoding = text_values.CODECS.get(self.type.highest)
        self.refuse(whole.decode(encoding) if encoding and isinstance(whole, bytes) else whole)

    def write_key(self, c: Context, at: Location, key: Value) -> Encoded:
        fits = self.fits(c, parts_of(c, key))
        c.when(ir.TRUE if self.type.is_short else fits, lambda: self.store(c, at, key), likely=True)
        return Encoded(fits)


@codec_of("bytes", "text", "blob", definitions.Text)
def text_codec(slot: Slot) -> Codec | None:
    """Other encodings are left to the core."""
    encoding = getattr(slot.info.logical, "encoding", None)
    highest = BYTES if encoding is None else definitions.HIGHEST_CODE_POINT.get(encoding)
    if highest is None or sys.byteorder != "little":
        return None
    return (Growable if slot.info.kind == "blob" else Fixed)(slot, highest)
