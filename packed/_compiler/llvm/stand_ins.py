"""Code objects that stand for a line of a compiled function, in a traceback."""

from __future__ import annotations

from types import CodeType

_EMPTY = compile("", "", "exec")
_LINE_ONLY = 0x80 | 13 << 3  # starts an entry of a location table that has no columns


def empty_code_at(source: CodeType, line: int) -> CodeType:
    """It starts where the source does, and all its instructions are on the line."""
    distance = line - source.co_firstlineno
    number, table = abs(distance) << 1 | (distance < 0), [_LINE_ONLY | len(_EMPTY.co_code) // 2 - 1]
    while number >= 64:  # in six bits at a time
        table.append(64 | number & 63)
        number >>= 6
    return _EMPTY.replace(
        co_filename=source.co_filename,
        co_name=source.co_name,
        co_qualname=source.co_qualname,
        co_firstlineno=source.co_firstlineno,
        co_linetable=bytes([*table, number]),
    )
