"""A checksum of a whole IPC or Parquet file, in places that readers of neither look at.

Both formats end in a footer, its length and a magic word, and find all else by offsets.

    data | MARK | footer | MARK | CRC-32 | length | magic

The length takes in the second mark and the CRC, which is that of every other byte of the file. The
marks lie on both sides of the footer, so a stretch of damage that hides both has ruined the footer.
None of this is metadata, which a program that changed the rows would carry over to its own file.
This form must be read for ever.
"""

from __future__ import annotations

import os
import struct
import zlib
from typing import BinaryIO

_MARK = b"packed-crc32"  # with the CRC, a multiple of eight bytes
_FIRST_MARK = bytes(4) + _MARK  # and so is this, which keeps an IPC footer aligned
_WORD = struct.Struct("<I")
_BLOCK = 1 << 18


def add_checksum(file: BinaryIO, magic: bytes) -> None:
    """Rewrites the end of a whole file, which is open to read and write."""
    footer_end = file.seek(-_WORD.size - len(magic), os.SEEK_END)
    (length,) = _WORD.unpack(file.read(_WORD.size))
    file.seek(footer_end - length)
    footer = file.read(length)
    file.seek(footer_end - length)
    file.write(_FIRST_MARK + footer + _MARK)  # longer than what it replaces
    ending = _WORD.pack(length + len(_MARK) + _WORD.size) + magic
    file.seek(0)
    crc = 0
    while block := file.read(_BLOCK):
        crc = zlib.crc32(block, crc)
    file.write(_WORD.pack(zlib.crc32(ending, crc)) + ending)


def verify_checksum(data: memoryview, magic: bytes) -> None:
    """Raises ValueError if a file that has either mark does not match its checksum."""
    data = data.cast("B")
    end = len(data) - _WORD.size - len(magic)
    crc_start = end - _WORD.size
    if crc_start < 0:
        return
    footer_start = max(end - _WORD.unpack_from(data, end)[0], 0)
    if _MARK not in (data[:footer_start][-len(_MARK) :], data[:crc_start][-len(_MARK) :]):
        return
    crc = zlib.crc32(data[end:], zlib.crc32(data[:crc_start]))
    if (crc,) != _WORD.unpack_from(data, crc_start):
        raise ValueError("its bytes do not match the checksum that it was saved with")
