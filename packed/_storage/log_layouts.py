"""The record of a log's layout, which lies beside the log as NAME.layout. The rows stay bare.

It is UTF-8 text: a title, the offset of the first row, and then the lines of `layout_lines`.
This form must be read for ever.
"""

from __future__ import annotations

import os
import re

from packed import _platform
from packed._core import LayoutError, TypeInfo
from packed._storage.layout_text import first_difference, layout_lines

_TITLE = "packed log layout 1"
_RECORD = re.compile(rf"{_TITLE}\nrows from byte ([0-9]{{1,19}})\n(.+?)\n*", re.DOTALL)


def _record_path(log: str) -> str:
    return log + ".layout"


def _read(log: str) -> tuple[int, list[str]] | None:
    """The offset of the first row and the lines of the layout, if the log has a record."""
    path = _record_path(log)
    if not os.path.isfile(path):
        return None
    with open(path, encoding="utf-8-sig", errors="replace") as file:
        record = _RECORD.fullmatch(file.read())
    if record is None:
        raise ValueError(
            f"{path} should describe the rows of {log}, but is damaged or of another kind: "
            "restore it, or move it away to open the log unchecked"
        )
    return int(record[1]), record[2].split("\n")


def check_layout(log: str, element: TypeInfo, offset: int, end: int | None) -> None:
    """Raises unless the log's record, if it has one, agrees with rows from `offset` to `end`."""
    record = _read(log)
    if record is None or (end is not None and end <= record[0]):  # the header has no record
        return
    start, lines = record
    if difference := first_difference(lines, layout_lines(element)):
        raise LayoutError(
            f"{log} holds {difference[0]!r}, but {element.name} has {difference[1]!r}: open it "
            f"with the class that wrote it, or delete {_record_path(log)} to read it regardless"
        )
    if offset < start or (offset - start) % element.size:
        raise LayoutError(
            f"{log} has rows of {element.size} bytes from byte {start}, so none starts at "
            f"offset {offset}: give offset={start}"
        )


def record_layout(log: str, element: TypeInfo, offset: int, is_new: bool) -> None:
    """Describes a log with no rows. Only a new one replaces a record that another left behind."""
    if _read(log) is not None and not is_new:
        return
    path = _record_path(log)
    lines = [_TITLE, f"rows from byte {offset}", *layout_lines(element), ""]
    temporary = path + "~"  # the writer's lock keeps others from this name
    try:
        with open(temporary, "wb") as file:
            file.write("\n".join(lines).encode())
            file.flush()
            _platform.sync_file(file.fileno())
        os.replace(temporary, path)
    finally:
        if os.path.exists(temporary):
            os.unlink(temporary)
