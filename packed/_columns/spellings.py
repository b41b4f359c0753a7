"""Which name in the data stands for each field, where it is not spelt as the field is."""

from __future__ import annotations

import functools
import keyword
import re
import unicodedata
from collections.abc import Collection, Sequence
from typing import TypeVar

_T = TypeVar("_T")

# A class attribute, from `record_class`: the field for each column whose name is no identifier.
COLUMN_NAMES = "__packed_columns__"


def loose(name: str) -> str:
    """The name without regard to case, surrounding space, or how its words are separated."""
    return name.strip().casefold().replace(" ", "_").replace("-", "_")


def _words(column: str) -> str:
    """With underscores between its words, and no other punctuation."""
    name = unicodedata.normalize("NFKC", column)  # as Python reads an attribute's name
    if name.isidentifier() and not name.startswith("__"):
        return name
    name = "".join(char if f"_{char}".isidentifier() else " " for char in name)
    return re.sub(" +", "_", name.strip(" _"))


def identifier(column: str) -> str:
    """A name that a field can have: `mass (g)` gives `mass_g`, and `class` gives `class_`."""
    name = _words(column)
    name = name if name.isidentifier() else f"column_{name}".rstrip("_")
    return name + "_" * (keyword.iskeyword(name) or name == "copy_from")


def _looser(name: str) -> str:
    return _words(name).casefold().rstrip("_")


def only(candidates: Collection[str], label: str) -> str | None:
    """The one column that `label` could be, or None. Raises if there are several."""
    if len(candidates) > 1:
        names = " or ".join(map(repr, sorted(candidates)))
        raise ValueError(f"{label} could be the column {names}: choose with rename=")
    return next(iter(candidates), None)


def _head(name: str) -> str:
    return name.partition(".")[0]


@functools.lru_cache(1024)
def spellings(name: str) -> frozenset[str]:
    """A column can stand for a field, or a name in `rename=`, only if they share one of these."""
    return frozenset({loose(name), loose(_head(name)), _looser(name), _looser(_head(name))})


def respelt(
    members: Sequence[tuple[str, _T]], fields: Sequence[str], label: str
) -> list[tuple[str, _T]]:
    """Gives the name of each field that has no column to the spare one that is spelt like it."""
    heads = {_head(name) for name, _ in members}
    if heads.issuperset(fields):
        return list(members)
    taken = {field: field for field in fields if field in heads}  # from names in the data
    # A dot most often leads into a nested record, so it is read as punctuation last.
    for simplify, part_of in ((loose, _head), (_looser, _head), (_looser, str)):
        spare: dict[str, set[str]] = {}
        for name, _ in members:
            if _head(name) not in taken:
                spare.setdefault(simplify(part_of(name)), set()).add(part_of(name))
        served = set(taken.values())
        for field in (field for field in fields if field not in served):
            found = only(spare.get(simplify(field), ()), f"{label}.{field}")
            if found is not None and taken.setdefault(found, field) != field:
                raise ValueError(
                    f"the column {found!r} could be {label}.{taken[found]} or {label}.{field}: "
                    "choose with rename="
                )

    def spelt(name: str) -> str:
        head, dot, rest = name.partition(".")
        return taken.get(name) or taken.get(head, head) + dot + rest

    return [(spelt(name), column) for name, column in members]
