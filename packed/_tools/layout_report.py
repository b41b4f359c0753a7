"""`packed.layout`: where a type's bytes lie, as a table and as a picture."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import islice
from typing import TYPE_CHECKING, Any, NamedTuple

from packed._c.c_source import has_order, innermost
from packed._records.annotations import info_of
from packed._schema.factory import number

if TYPE_CHECKING:
    from packed._core import Field, TypeInfo

_MAX_ROWS = 200
_MAX_LABEL = 60


class Piece(NamedTuple):
    """A field, or padding if `info` is None. Bits count in the order that bitfields fill them."""

    path: str
    info: TypeInfo | None
    start: int
    bits: int
    is_bitfield: bool = False

    @property
    def end(self) -> int:
        return self.start + self.bits

    @property
    def type_name(self) -> str:
        if self.info is None:
            return ""
        is_ordered = has_order(self.info, self.bits if self.is_bitfield else 0)
        is_big = is_ordered and innermost(self.info).big_endian
        return self.info.name + (" big-endian" if is_big else "")

    @property
    def offset_text(self) -> str:
        byte, bit = divmod(self.start, 8)
        return f"{byte}.{bit}" if bit or self.is_bitfield else str(byte)

    @property
    def size_text(self) -> str:
        if self.is_bitfield or self.bits % 8 or self.start % 8:
            return counted(self.bits, "bit")
        return str(self.bits // 8)


def layout(cls: Any) -> Layout:
    """The offsets, sizes and padding of a type. It prints as a table and draws in a notebook."""
    return Layout(info_of(cls))


class Layout:
    __slots__ = ("_info",)

    def __init__(self, info: TypeInfo) -> None:
        self._info = info

    def __repr__(self) -> str:
        whole = Piece("", self._info, 0, 8 * self._info.size)
        pieces = list(islice(_descendants(whole), _MAX_ROWS + 1)) if self._info.fields else [whole]
        rows = [("offset", "size", "field", "type")]
        rows += [
            (
                piece.offset_text,
                piece.size_text,
                printable(piece.path if piece.info else "(padding)"),
                printable(piece.type_name),
            )
            for piece in pieces[:_MAX_ROWS]
        ]
        offsets, sizes, paths = (max(len(row[column]) for row in rows) for column in range(3))
        lines = [summary(self._info)]
        lines += [
            f"{offset:>{offsets}}  {size:>{sizes}}  {path:<{paths}}  {kind}".rstrip()
            for offset, size, path, kind in rows
        ]
        if len(pieces) > _MAX_ROWS:
            lines.append(f"... and more, from offset {pieces[-1].offset_text}")
        return "\n".join(lines)

    def _repr_svg_(self) -> str:
        from packed._tools.layout_picture import draw

        return draw(self._info)

    def _repr_html_(self) -> str:
        from html import escape

        table = f"<details><summary>As a table</summary><pre>{escape(repr(self))}</pre></details>"
        return f"<div>{self._repr_svg_()}{table}</div>"


def summary(info: TypeInfo) -> str:
    text = f"{printable(info.name)}: {counted(info.size, 'byte')}, alignment {info.align}"
    whole, bits = divmod(_padding_bits(info, {}), 8)
    amounts = [counted(n, unit) for n, unit in ((whole, "byte"), (bits, "bit")) if n]
    padding = f"{' and '.join(amounts)} of padding" if amounts else "no padding"
    return f"{text}, {padding}" + (", union" if info.is_union else "")


def overlaps(info: TypeInfo) -> bool:
    return info.is_union or info.is_variant


def children(parent: Piece) -> Iterator[Piece]:
    """The fields directly inside a piece, and the padding between and after them."""
    info = parent.info
    if info is None or not info.has_fields:
        return
    prefix = parent.path + "." if parent.path else ""
    reached = parent.start
    if info.is_variant:
        yield Piece(prefix + "(tag)", number("u8"), reached, 8)
        reached += 8
    for field in info.fields:
        if field.info.is_none:
            continue
        piece = _piece(field, prefix, parent.start)
        if piece.start > reached:
            yield Piece("", None, reached, piece.start - reached)
        yield piece
        reached = max(reached, piece.end)
    if parent.end > reached:
        yield Piece("", None, reached, parent.end - reached)


def printable(text: str) -> str:
    """One short line, whatever a name holds."""
    if len(text) > _MAX_LABEL:
        text = text[: _MAX_LABEL // 2 - 2] + "..." + text[-_MAX_LABEL // 2 + 1 :]
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def counted(amount: int, unit: str) -> str:
    return f"{amount} {unit}{'' if amount == 1 else 's'}"


def _piece(field: Field, prefix: str, origin: int) -> Piece:
    start = origin + 8 * field.offset + field.bit_offset
    bits = field.bit_width or 8 * field.size
    return Piece(prefix + field.name, field.info, start, bits, field.bit_width > 0)


def _descendants(parent: Piece) -> Iterator[Piece]:
    for piece in children(parent):
        yield piece
        yield from _descendants(piece)


def _padding_bits(info: TypeInfo, known: dict[TypeInfo, int]) -> int:
    """Padding at any depth, except within a member of a union: another member may use that."""
    if info.is_fixed_array and info.element is not None:
        return info.length * _padding_bits(info.element, known)
    if info not in known:
        total = 0
        for piece in children(Piece("", info, 0, 8 * info.size)):
            if piece.info is None:
                total += piece.bits
            elif not overlaps(info):
                total += _padding_bits(piece.info, known)
        known[info] = total
    return known[info]
