"""Which public methods and functions have no entry."""

import inspect
import re

import packed
from benchmarks.sweep.entries import GROUPS

# Their time does not depend on a container's records, or is the operating system's.
NOT_SWEPT = {
    "describe a class": "alignof c_source dtype layout offsetof record_class sizeof with_byteorder",
    "are tools": "explain jit prange profile set_threads",
    "are timed by the group `files`": "map_file refresh flush close",
    "work between processes": "shared attach name atomic_add compare_exchange",
}


def _attributes(group):
    return {name for entry in GROUPS[group] for name in re.findall(r"\.(\w+)", entry.ours)}


def missing():
    excused = set(" ".join(NOT_SWEPT.values()).split())
    for group in GROUPS:
        cls = getattr(packed, "PackedObject" if group == "record" else group)
        public = {name for name in dir(cls) if not name.startswith("_")}
        yield from (f"{group}.{name}" for name in sorted(public - _attributes(group) - excused))
    statements = " ".join(entry.ours for entries in GROUPS.values() for entry in entries)
    for name in packed.__all__:
        is_swept = name in excused or f"packed.{name}(" in statements
        if inspect.isroutine(getattr(packed, name)) and not is_swept:
            yield f"packed.{name}"
