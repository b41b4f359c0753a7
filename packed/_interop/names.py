"""Which column each field takes: names as people type them, and `rename=`."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence

from packed._interop.tree import Column, Struct
from packed._types.warning import warn

Members = list[tuple[str, Column]]

# A class attribute, from `record_class`: the field for each column whose name is no identifier.
COLUMN_NAMES = "__packed_columns__"
_MOST_LISTED = 30


def loose(name: str) -> str:
    return name.strip().casefold().replace(" ", "_").replace("-", "_")


def listed(members: Sequence[tuple[str, Column]]) -> str:
    shown = [f"{name!r:.80}" for name, _ in members[:_MOST_LISTED]]
    return ", ".join(shown + ["..."] * (len(members) > _MOST_LISTED)) or "none"


def check_line_ends(struct: Struct, label: str) -> None:
    """Polars does not end a line of CSV at a lone CR, and so makes names of the rows."""
    for name, _ in struct.members:
        if "\r" in (name.rstrip() if struct.count else name).replace("\r\n", ""):
            return warn(
                f"{label} is given {struct.count} rows and a column named {name!r:.80}, as when a "
                "CSV file's lines end in CR and are all read as its header: tell the reader, as "
                "with Polars' eol_char='\\r'"
            )


def _only(candidates: Collection[str], label: str) -> str | None:
    if len(candidates) > 1:
        names = " or ".join(map(repr, sorted(candidates)))
        raise ValueError(f"{label} could be the column {names}: choose with rename=")
    return next(iter(candidates), None)


def respelt(members: Sequence[tuple[str, Column]], fields: Sequence[str], label: str) -> Members:
    """Gives a field's name to the column that differs from it only loosely, if it has none."""
    heads = {name.partition(".")[0] for name, _ in members}
    if heads.issuperset(fields):
        return list(members)
    spare: dict[str, list[str]] = {}
    for head in heads.difference(fields):
        spare.setdefault(loose(head), []).append(head)
    taken: dict[str, str] = {}
    for field in fields:
        found = None if field in heads else _only(spare.get(loose(field), ()), f"{label}.{field}")
        if found is not None and taken.setdefault(found, field) != field:
            raise ValueError(
                f"the column {found!r} could be {label}.{taken[found]} or {label}.{field}: "
                "choose with rename="
            )
    parts = ((name.partition("."), column) for name, column in members)
    return [(taken.get(head, head) + dot + rest, column) for (head, dot, rest), column in parts]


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
    """A renamed column displaces one that had the name. `paths` are those of all the fields."""
    if not isinstance(rename, Mapping) or not all(isinstance(v, str) for v in rename.values()):
        raise TypeError(f"rename= maps the names of columns to those of fields, unlike {rename!r}")
    members = _spread(struct.members, [*map(str, rename), *rename.values()])
    names, known = [name for name, _ in members], set(map(loose, paths))
    moves: dict[str, str] = {}
    for given, new in rename.items():
        old: str | None = str(given)
        if not any(_covers(str(given), name) for name in names):
            old = _only({name for name in names if loose(name) == loose(str(given))}, repr(given))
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
