"""The names of a table's columns: in errors, and changed by `rename=`."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence

from packed._columns.spellings import loose, only
from packed._columns.tree import Column, Struct

Members = list[tuple[str, Column]]

_MOST_LISTED = 30


def listed(members: Sequence[tuple[str, Column]]) -> str:
    shown = [f"{name!r:.80}" for name, _ in members[:_MOST_LISTED]]
    return ", ".join(shown + ["..."] * (len(members) > _MOST_LISTED)) or "none"


def _covers(path: str, name: str) -> bool:
    return name == path or name.startswith(path + ".")


def _spread(members: Sequence[tuple[str, Column]], paths: Collection[str]) -> Members:
    """With dotted columns in place of each struct that one of the paths leads into."""
    spread: Members = []
    for name, column in members:
        is_entered = any(path.startswith(name + ".") for path in paths)
        if is_entered and isinstance(struct := column.opened(), Struct):
            spread += _spread([(f"{name}.{inner}", each) for inner, each in struct.members], paths)
        else:
            spread.append((name, column))
    return spread


def renamed(
    struct: Struct, rename: Mapping[str, str], paths: Collection[str], label: str
) -> Members:
    """The columns under the names that `rename` gives.

    A renamed column displaces one that had the name. `paths` are those of all the fields.
    """
    if not isinstance(rename, Mapping) or not all(isinstance(v, str) for v in rename.values()):
        raise TypeError(f"rename= maps the names of columns to those of fields, unlike {rename!r}")
    members = _spread(struct.members, [*map(str, rename), *rename.values()])
    names, known = [name for name, _ in members], set(map(loose, paths))
    moves: dict[str, str] = {}
    for given, new in rename.items():
        old: str | None = str(given)
        if not any(_covers(str(given), name) for name in names):
            old = only({name for name in names if loose(name) == loose(str(given))}, repr(given))
        if old is None:
            raise ValueError(f"rename= names no column with {given!r}: there are {listed(members)}")
        if loose(new) not in known and loose(old) not in known:  # the latter is moved aside
            raise ValueError(
                f"rename= gives {old!r} the name {new!r}, which is no field of {label}"
            )
        moves[old] = new
    result: Members = []
    for name, column in members:
        old = max((old for old in moves if _covers(old, name)), key=len, default=None)
        if old is not None:
            result.append((moves[old] + name[len(old) :], column))
        elif not any(_covers(new, name) for new in moves.values()):
            result.append((name, column))
    return result
