"""What a shared segment holds: a header, a description of the layout, then the data.

The data is the rows of an Array or each column of a Pile, every block on a 64-byte boundary.
Processes that run different releases read this, so any change needs a new VERSION.
"""

from __future__ import annotations

import struct
import zlib
from typing import Any

from packed._core import LayoutError
from packed._storage.layout_text import first_difference, layout_lines

MAGIC = b"PACKEDSM"
VERSION = 1
_BLOCK_ALIGNMENT = 64
_PREFIX = struct.Struct("<8sII")  # magic, version, CRC-32 of the rest of the header
_SIZES = struct.Struct("<QQ")  # records, bytes of description
_DESCRIPTION_START = _PREFIX.size + _SIZES.size


class Format:
    """The contents of a segment for one container class."""

    def __init__(self, cls: Any) -> None:
        info, family = cls._element, cls._family
        self._class_name: str = cls.__name__
        self._lines = [
            f"{'an' if family.name[0] in 'AEIOU' else 'a'} {family.name}",
            *layout_lines(info),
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
        if difference := first_difference(lines, self._lines):
            theirs, ours = difference
            raise LayoutError(f"{subject} holds {theirs!r}, but {self._class_name} has {ours!r}")
        _, size = self.blocks(count)
        if size > len(memory):
            raise ValueError(f"{subject} has {len(memory)} bytes, but {count} records need {size}")
        return int(count)
