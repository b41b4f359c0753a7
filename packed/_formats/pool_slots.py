"""What is stored of a pool beside its rows, so that every handle means the same afterwards.

A handle is `key + (slot << 32 | stamp)`. A pool is stored as its key, the handle of each row, and
its vacancies: the last handle of each empty slot, in the order in which the slots are used again.
A vacancy whose stamp is 2**32 - 1 is never used again. Together these name each slot from 0 once.

A pickle holds the tuple (key, handles, vacancies), with the last two as little-endian u64.

A saved file has one more column, of uint64 handles, whose name no field has. That column's metadata
has "packed.pool": a JSON object with "format" (1), "key" in decimal digits, and "vacancies" as
little-endian u64, compressed by zlib and written in base64.

These forms must be read for ever.
"""

from __future__ import annotations

import os
import sys
from array import array
from typing import Any, NamedTuple

from packed._core import Container, Pool

POOL_FORMAT = 1
_NOTE = b"packed.pool"


class Slots(NamedTuple):
    """The handles and the vacancies are u64, in the machine's byte order."""

    key: int
    handles: bytes
    vacancies: bytes

    def little_endian(self) -> Slots:
        """To the stored order, or back from it."""
        return Slots(self.key, _little_endian(self.handles), _little_endian(self.vacancies))


def _little_endian(data: bytes) -> bytes:
    numbers = array("Q", data)
    if sys.byteorder == "big":
        numbers.byteswap()
    return numbers.tobytes()


def adopt(pool: Pool[Any], rows: Container[Any], slots: Slots) -> None:
    """Gives a blank pool its contents. ValueError if the slots are not those of a pool."""
    pool._adopt(rows, *slots, int.from_bytes(os.urandom(4)))


def with_slots(table: Any, slots: Slots) -> Any:
    """An Arrow table of a pool's rows, with the column of handles."""
    import base64
    import json
    import zlib

    from packed._formats.arrow.arrow_types import pa

    name = "handle"
    while name in table.column_names:
        name += "_"
    vacancies = base64.b64encode(zlib.compress(_little_endian(slots.vacancies), 1)).decode()
    note = {"format": POOL_FORMAT, "key": str(slots.key), "vacancies": vacancies}
    field = pa.field(name, pa.uint64(), False, {_NOTE: json.dumps(note)})
    buffers = [None, pa.py_buffer(slots.handles)]
    handles = pa.Array.from_buffers(field.type, len(slots.handles) // 8, buffers)
    return pa.Table.from_arrays([*table.columns, handles], schema=table.schema.append(field))


def without_slots(table: Any, name: str) -> tuple[Any, Slots]:
    """The reverse of `with_slots`, for the file of that name."""
    import base64
    import json
    import zlib

    noted = [i for i, field in enumerate(table.schema) if _NOTE in (field.metadata or {})]
    if not noted:
        raise ValueError(
            f"{name} was not saved from a Pool, so it has no handles: load it as a Pile, and give "
            "that to Pool[T](...) for new ones"
        )
    column = table.column(noted[0])
    try:
        note = json.loads(table.schema.field(noted[0]).metadata[_NOTE])
        if note["format"] == POOL_FORMAT:
            if column.type != "uint64" or column.null_count:
                raise ValueError("its handles are not all uint64")
            vacancies = _little_endian(zlib.decompress(base64.b64decode(note["vacancies"])))
            slots = Slots(int(note["key"]), column.to_numpy().tobytes(), vacancies)
            return table.remove_column(noted[0]), slots
    except (ValueError, TypeError, KeyError, zlib.error) as error:
        raise ValueError(f"{name} is damaged: {error}") from None
    raise ValueError(
        f"{name} holds a pool of format {note['format']!r}, and this release of packed reads 1"
    )
