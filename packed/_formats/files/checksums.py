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
from collections.abc import Callable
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


def verify_checksum(
    read: Callable[[int, int], bytes | memoryview], size: int, magic: bytes
) -> bool:
    """Whether a file has a checksum, given its bytes from a start to a stop.

    Raises ValueError if it has either mark and does not match.
    """
    end = size - _WORD.size - len(magic)
    crc_start = end - _WORD.size
    if crc_start < 0:
        return False
    stored, length = (word for (word,) in _WORD.iter_unpack(read(crc_start, end + _WORD.size)))
    stops = max(end - length, 0), crc_start
    if all(read(max(stop - len(_MARK), 0), stop) != _MARK for stop in stops):
        return False
    crc = 0
    for start in range(0, crc_start, _BLOCK):
        crc = zlib.crc32(read(start, min(start + _BLOCK, crc_start)), crc)
    if zlib.crc32(read(end, size), crc) != stored:
        raise ValueError("its bytes do not match the checksum that it was saved with")
    return True
