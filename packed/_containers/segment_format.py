"""What a shared segment holds: a header, a description of the layout, then the data.

The data is the rows of an Array or each column of a Pile, every block on a 64-byte boundary.
Processes that run different releases read this, so any change needs a new VERSION.
"""

from __future__ import annotations

import struct
import zlib
from collections.abc import Iterator
from itertools import zip_longest
from typing import Any

from packed._core import LayoutError, TypeInfo

MAGIC = b"PACKEDSM"
VERSION = 1
_BLOCK_ALIGNMENT = 64
_PREFIX = struct.Struct("<8sII")  # magic, version, CRC-32 of the rest of the header
_SIZES = struct.Struct("<QQ")  # records, bytes of description
_DESCRIPTION_START = _PREFIX.size + _SIZES.size


def _describe(info: TypeInfo, path: str, offset: int, bits: str = "") -> Iterator[str]:
    """A line for everything that decides what the bytes mean. Only variants go by class name."""
    order = " big-endian" if info.big_endian and (info.size > 1 or bits) else ""
    if info.kind == "record":
        if info.is_union:
            yield f"{path}: union at {offset}"
        for field in info.fields:
            width = f", {field.bit_width} bits from {field.bit_offset}" if field.bit_width else ""
            yield from _describe(field.info, f"{path}.{field.name}", offset + field.offset, width)
    elif info.kind == "variant":
        yield f"{path}: variant at {offset}"
        for tag, member in enumerate(info.fields):
            label = member.info.name if member.info.kind == "record" else member.info.kind
            yield from _describe(member.info, f"{path}<{tag} {label}>", offset + member.offset)
    elif info.element is not None:
        yield f"{path}: {info.length} elements of {info.element.size} bytes at {offset}"
        yield from _describe(info.element, f"{path}[]", 0)
    else:
        yield f"{path}: {info.size}-byte{order} {info.kind}{_meaning(info)} at {offset}{bits}"


def _meaning(info: TypeInfo) -> str:
    if info.logical is None or info.is_number:
        return ""
    if info.kind == "text" and info.logical.tag == "text":
        ending = "terminated" if info.is_terminated else f"padded with {info.pad.hex()}"
        return f" in {info.logical.details()[0]} {ending}"
    return f" as {info.logical.tag} {info.logical.details()!r}"


class Format:
    """The contents of a segment for one container class."""

    def __init__(self, cls: Any) -> None:
        info, family = cls._element, cls._family
        self._class_name: str = cls.__name__
        self._lines = [
            f"{'an' if family.name[0] in 'AEIOU' else 'a'} {family.name}",
            *_describe(info, "record", 0),
            f"records of {info.size} bytes",
        ]
        self._description = "\n".join(self._lines).encode()
        self.parts: tuple[tuple[int, int], ...] = family.parts(info)

    def blocks(self, count: int) -> tuple[list[slice], int]:
        """Where each part's block lies, and the size of the segment."""
        end = _DESCRIPTION_START + len(self._description)
        blocks = []
        for _, size in self.parts:
            start = end + -end % _BLOCK_ALIGNMENT
            end = start + size * count
            blocks.append(slice(start, end))
        return blocks, end

    def write_header(self, memory: memoryview, count: int) -> None:
        rest = _SIZES.pack(count, len(self._description)) + self._description
        memory[_PREFIX.size : _PREFIX.size + len(rest)] = rest
        _PREFIX.pack_into(memory, 0, MAGIC, VERSION, zlib.crc32(rest))

    def read_count(self, memory: memoryview, name: str) -> int:
        """The number of records, once the header has been checked against this format."""
        subject = f"shared memory {name!r}"
        if len(memory) < _DESCRIPTION_START or memory[: len(MAGIC)] != MAGIC:
            raise ValueError(f"{subject} was not made by shared(), or is not filled yet")
        _, version, checksum = _PREFIX.unpack_from(memory)
        if version != VERSION:
            raise ValueError(f"{subject} has format {version}; this release reads format {VERSION}")
        count, length = _SIZES.unpack_from(memory, _PREFIX.size)
        end = _DESCRIPTION_START + length
        if end > len(memory) or zlib.crc32(memory[_PREFIX.size : end]) != checksum:
            raise ValueError(f"{subject} has a damaged header")
        lines = str(memory[_DESCRIPTION_START:end], "utf-8", "replace").split("\n")
        for theirs, ours in zip_longest(lines, self._lines, fillvalue="nothing"):
            if theirs != ours:
                raise LayoutError(
                    f"{subject} holds {theirs!r}, but {self._class_name} has {ours!r}"
                )
        _, size = self.blocks(count)
        if size > len(memory):
            raise ValueError(f"{subject} has {len(memory)} bytes, but {count} records need {size}")
        return int(count)
