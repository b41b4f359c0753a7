"""Draws a layout as SVG: rows of bytes, with a strip of its own for each member of a union."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator
from html import escape
from itertools import islice
from typing import TYPE_CHECKING

from packed._tools.layout_report import Piece, children, overlaps, printable, summary

if TYPE_CHECKING:
    from packed._core import TypeInfo

_MAX_PIECES = 96
_MAX_STRIPS = 12
_LEFT, _GRID, _RIGHT = 84, 768, 12
_ROW, _LINE = 38, 17
_CHARACTER = 6.7  # the width of one at font size 11
_INK, _FAINT = "#1f2933", "#616e7c"
_CENTRED = f'text-anchor="middle" fill="{_INK}"'
_CENTRED_FAINT = f'text-anchor="middle" fill="{_FAINT}"'
_FILLS = ("#bfdbf7", "#fde3a7", "#c5e8c1", "#f6c6ce", "#d9ccf2", "#b9e8e4")


def draw(info: TypeInfo) -> str:
    whole = Piece("", info, 0, 8 * info.size)
    strips = deque(_member_strips(whole) if info.is_union else [("", _flattened(whole))])

    drawn: list[tuple[str, list[Piece]]] = []
    room = _MAX_PIECES
    is_cut = False
    while strips and room and len(drawn) < _MAX_STRIPS:
        title, source = strips.popleft()
        pieces = list(islice(source, room))
        is_cut = next(source, None) is not None
        room -= len(pieces)
        drawn.append((title, pieces))
        for piece in pieces:
            if piece.info is not None and overlaps(piece.info):
                strips.extend(islice(_member_strips(piece), _MAX_STRIPS))

    bitfields = [p.info for _, pieces in drawn for p in pieces if p.is_bitfield and p.info]
    canvas = _Canvas(row_bytes=8 if bitfields or info.size <= 64 else 16)
    canvas.line(summary(info), bold=True)
    canvas.ruler()
    for title, pieces in drawn:
        canvas.strip(title, pieces)
    if is_cut or strips:
        canvas.line("... the rest is not drawn")
    canvas.legend()
    if any(not number.big_endian for number in bitfields):
        canvas.line("Little-endian bitfields are drawn with each byte's low bit on the left.")
    if any(number.big_endian for number in bitfields):
        canvas.line("Big-endian bitfields are drawn with each byte's high bit on the left.")
    return canvas.finish(summary(info))


def _flattened(parent: Piece) -> Iterator[Piece]:
    """The pieces that tile `parent`. A union inside it stays one piece."""
    if parent.info is not None and parent.info.is_variant:
        tag = next(children(parent))
        start = parent.start + 8 * parent.info.fields[-1].offset
        yield tag
        if start > tag.end:
            yield Piece("", None, tag.end, start - tag.end)
        yield parent._replace(start=start, bits=parent.end - start)
    elif parent.info is not None and parent.info.is_splittable:
        for piece in children(parent):
            yield from _flattened(piece)
    elif parent.bits:
        yield parent


def _member_strips(shared: Piece) -> Iterator[tuple[str, Iterator[Piece]]]:
    assert shared.info is not None
    members = children(shared)
    if shared.info.is_variant:  # `shared` is its payload: step back over the tag
        start = shared.start - 8 * shared.info.fields[-1].offset
        members = islice(children(shared._replace(start=start, bits=shared.end - start)), 1, None)
    for member in members:
        if member.info is not None:
            yield f"as {printable(member.path)}", _flattened(member)


class _Canvas:
    """Collects shapes from the top down."""

    def __init__(self, row_bytes: int) -> None:
        self._row_bits = 8 * row_bytes
        self._bit = _GRID / self._row_bits
        self._shapes: list[str] = []
        self._keyed: list[Piece] = []  # too narrow for their names, so numbered
        self._coloured = 0
        self._y = 6

    def line(self, text: str, bold: bool = False) -> None:
        self._y += _LINE
        style = f'font-weight="bold" font-size="13" fill="{_INK}"' if bold else f'fill="{_FAINT}"'
        self._text(12 if bold else _LEFT, self._y - 4, text, style)

    def ruler(self) -> None:
        self._y += _LINE + 4
        for byte in range(self._row_bits // 8):
            self._text(
                _LEFT + 8 * byte * self._bit + 2, self._y - 4, f"+{byte}", f'fill="{_FAINT}"'
            )

    def strip(self, title: str, pieces: list[Piece]) -> None:
        if title:
            self.line(title)
        # Only rows where a piece starts or ends are drawn, so a huge array takes three at most.
        edges = {bit // self._row_bits for p in pieces for bit in (p.start, p.end - 1)}
        tops: dict[int, int] = {}
        label = f'text-anchor="end" fill="{_FAINT}"'
        for row in sorted(edges):
            if tops and row - 1 not in tops:
                skipped = max(tops) + 1
                text = "..." if row - skipped > 1 else str(skipped * self._row_bits // 8)
                self._text(_LEFT - 8, self._y + 16, text, label)
                tops[skipped] = self._y
                self._y += _ROW
            self._text(_LEFT - 8, self._y + 16, str(row * self._row_bits // 8), label)
            tops[row] = self._y
            self._y += _ROW
        for piece in pieces:
            self._piece(piece, tops)
        self._y += 6

    def legend(self) -> None:
        for number, piece in enumerate(self._keyed, 1):
            self.line(f"{number:>2}: {_description(piece)}")

    def finish(self, title: str) -> str:
        width, height = _LEFT + _GRID + _RIGHT, self._y + 8
        return (
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
            f'viewBox="0 0 {width} {height}" style="max-width:100%;height:auto" role="img" '
            f'aria-label="{escape(title)}" font-family="monospace" font-size="11">'
            '<defs><pattern id="packed-padding" width="6" height="6" patternUnits="userSpaceOnUse" '
            'patternTransform="rotate(45)"><path d="M0 0V6" stroke="#cbd2d9" stroke-width="3"/>'
            f'</pattern></defs><rect width="{width}" height="{height}" fill="#fff"/>'
            f"{''.join(self._shapes)}</svg>"
        )

    def _piece(self, piece: Piece, tops: dict[int, int]) -> None:
        fill = "url(#packed-padding)"
        if piece.info is not None:
            fill = _FILLS[self._coloured % len(_FILLS)]
            self._coloured += 1
        boxes = []
        self._shapes.append(f"<g><title>{escape(_description(piece))}</title>")
        for row, top in tops.items():
            origin = row * self._row_bits
            first, last = max(piece.start - origin, 0), min(piece.end - origin, self._row_bits)
            if first < last:
                left, width = _LEFT + first * self._bit, (last - first) * self._bit
                boxes.append((left, top, width))
                self._shapes.append(
                    f'<rect x="{left:g}" y="{top}" width="{width:g}" height="{_ROW}" '
                    f'fill="{fill}" stroke="{_FAINT}"/>'
                )
        widest, *others = sorted(boxes, key=lambda box: -box[2])
        self._label(piece, *widest)
        sequel = f"({printable(piece.path)})"
        for left, top, width in others:
            if piece.path and len(sequel) * _CHARACTER < width:
                self._text(left + width / 2, top + 23, sequel, _CENTRED_FAINT)
        self._shapes.append("</g>")

    def _label(self, piece: Piece, left: float, top: int, width: float) -> None:
        room = (width - 2) // _CHARACTER
        middle = left + width / 2
        name, kind = printable(piece.path), printable(piece.type_name)
        if piece.info is None:
            if room >= len("padding"):
                self._text(middle, top + 23, "padding", _CENTRED_FAINT)
        elif len(name) > room:
            self._keyed.append(piece)
            self._text(middle, top + 23, str(len(self._keyed)), _CENTRED + ' font-size="9"')
        else:
            self._text(middle, top + 16, name, _CENTRED)
            number, is_big, _ = kind.partition(" big-endian")
            brief = number + (f":{piece.bits}" if piece.is_bitfield else "") + " BE" * bool(is_big)
            if len(brief) <= room:
                self._text(middle, top + 30, brief, _CENTRED_FAINT)

    def _text(self, x: float, y: int, text: str, style: str) -> None:
        self._shapes.append(f'<text x="{x:g}" y="{y}" {style}>{escape(text)}</text>')


def _description(piece: Piece) -> str:
    what = f"{printable(piece.path)} ({printable(piece.type_name)})" if piece.info else "padding"
    return f"{what}, offset {piece.offset_text}, size {piece.size_text}"
