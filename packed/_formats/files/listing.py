"""The files that a name stands for: itself, those in a folder, or those that match a pattern.

Whatever is not known to hold no rows is listed, so a file of another format raises when it is
read. So does a folder that cannot be read, which `glob` and `os.walk` would pass over.
"""

from __future__ import annotations

import errno
import os
import re
import stat
from collections.abc import Iterator, Sequence
from fnmatch import fnmatch
from pathlib import PurePath

_WILDCARD = re.compile(r"[*?[]")
_URL = re.compile(r"[a-z][a-z0-9+]+://")
_NOT_DATA = re.compile(
    r"""
      \..*                                                          # hidden
    | _ (?! .*= | .*\.(parquet|parq|pq|arrows?|feather|ipc)$ ) .*   # _SUCCESS, _temporary
    | [^=]* \.(tmp|temp)
    """,
    re.VERBOSE | re.IGNORECASE | re.DOTALL,
)
# A folder of such a name may be data, as the partition `page=index.md` is.
_NOT_DATA_FILE = re.compile(
    r"""
      .* ( \.(tmp|temp|bak|crc|lock|md) | ~ | _\$folder\$ )
    | (readme|licen[cs]e)(\.txt|\.rst)? | thumbs\.db | desktop\.ini
    """,
    re.VERBOSE | re.IGNORECASE | re.DOTALL,
)
# Such a table keeps the files of its earlier versions, and only its log tells which are current.
_TABLE_LOGS = {"_delta_log": "Delta Lake", ".hoodie": "Hudi"}


def files_at(name: str) -> list[str]:
    """At least one file, in the order in which part-10 follows part-9."""
    if os.path.lexists(name):
        found, cause = list(_files_in(name, {})), "this folder holds no data files"
    elif _URL.match(name):
        raise FileNotFoundError(
            errno.ENOENT, "a URL is no file: give pyarrow.dataset.dataset(url) instead", name
        )
    elif _WILDCARD.search(name):
        found, cause = _matching(PurePath(name)), "no data files match this pattern"
    else:
        os.stat(name)  # raises, with the cause
        found, cause = [name], ""
    if not found:
        raise FileNotFoundError(errno.ENOENT, cause, name)
    return found


def require_regular(status: os.stat_result, name: str) -> None:
    if stat.S_ISDIR(status.st_mode):
        raise IsADirectoryError(errno.EISDIR, os.strerror(errno.EISDIR), name)
    if not stat.S_ISREG(status.st_mode):
        raise ValueError(f"{name} is not a regular file")


def _files_in(name: str, seen: dict[str, str]) -> Iterator[str]:
    """`seen` maps the real path of all that was reached to the name that it was reached by."""
    status = os.stat(name)
    if not _is_new(name, seen):
        return
    if stat.S_ISDIR(status.st_mode):
        for entry in _entries(name):
            if not _is_passed_over(name, entry):
                yield from _files_in(os.path.join(name, entry), seen)
    else:
        require_regular(status, name)
        yield name


def _is_passed_over(folder: str, entry: str) -> bool:
    if _NOT_DATA.fullmatch(entry):
        return True
    return bool(_NOT_DATA_FILE.fullmatch(entry)) and not os.path.isdir(os.path.join(folder, entry))


def _is_new(name: str, seen: dict[str, str]) -> bool:
    """False if a pattern has matched the name before. Raises if a link leads to it again."""
    real = os.path.realpath(name)
    if real not in seen:
        seen[real] = name
        return True
    if PurePath(seen[real]) != PurePath(name):
        raise ValueError(
            f"{name} is also {seen[real]}, by a link, so its rows would be read twice: give a "
            "pattern or a list of files that has only one of them"
        )
    return False


def _entries(folder: str) -> list[str]:
    entries = os.listdir(folder or os.curdir)
    for log, kind in _TABLE_LOGS.items():
        if log in entries:
            raise ValueError(
                f"{folder or os.curdir} is a {kind} table, whose files may hold rows that were "
                "deleted: give the Arrow stream of a reader for that format instead"
            )
    return sorted(entries, key=_natural_order)


def _natural_order(name: str) -> tuple[list[str | int], str]:
    pieces = re.split(r"([0-9]+)", name)
    return [int(piece) if i % 2 else piece for i, piece in enumerate(pieces)], name


def _matching(pattern: PurePath) -> list[str]:
    seen: dict[str, str] = {}
    matches = _matches(pattern.anchor, pattern.parts[bool(pattern.anchor) :], {})
    files = [file for match in matches for file in _files_in(match or os.curdir, seen)]
    return sorted(files, key=lambda file: list(map(_natural_order, PurePath(file).parts)))


def _matches(name: str, parts: Sequence[str], entered: dict[str, str]) -> Iterator[str]:
    """What `parts` lead to from `name`. `entered` has the folders that a `**` went through."""
    if not parts:
        yield name
        return
    part, rest = parts[0], parts[1:]
    if not stat.S_ISDIR(os.stat(name or os.curdir).st_mode):
        return
    if part == "**":
        if not _is_new(name, entered):
            return
        yield from _matches(name, rest, {})
        for entry in _entries(name):
            if not _is_passed_over(name, entry):
                yield from _matches(os.path.join(name, entry), parts, entered)
    elif not _WILDCARD.search(part) or os.path.lexists(os.path.join(name, part)):
        try:
            os.lstat(path := os.path.join(name, part))
        except FileNotFoundError:
            return
        yield from _matches(path, rest, entered)
    else:
        is_asked = _is_passed_over(name, part)  # as in "*.tmp"
        for entry in _entries(name):
            if fnmatch(entry, part) and (is_asked or not _is_passed_over(name, entry)):
                yield from _matches(os.path.join(name, entry), rest, entered)
