"""Classes that are made at run time, and pickle as the call that makes them.

Pickles name `made_class`: never rename it or change what it accepts.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from contextlib import suppress
from types import new_class
from typing import (
    Annotated,
    Any,
    ClassVar,
    Final,
    ForwardRef,
    Literal,
    NamedTuple,
    get_args,
    get_origin,
)
from weakref import WeakValueDictionary

from packed._columns.spellings import COLUMN_NAMES, identifier
from packed._core import LayoutError
from packed._markers import ZERO, Bits
from packed._records.annotations import Context, declare
from packed._records.declaration import evaluated
from packed._records.packed_object import PackedObject
from packed._records.recipes import pickle_as_call
from packed._schema.referents import referent_of, spelled
from packed._schema.registry import annotation_of, making
from packed._schema.scope import Scope, Undefined

# Equal declarations are one class, so a record comes back from another process as it left.
_made: WeakValueDictionary[object, Any] = WeakValueDictionary()


class Member(NamedTuple):
    name: str
    annotation: Any
    column: str | None  # its name in the source; None for padding


def field_names(owner: str, columns: Iterable[str]) -> dict[str, str]:
    """A field's name for each column. One that can be a field's name stays."""
    columns = list(columns)
    names: dict[str, str] = {}
    taken = set(columns)
    for column in columns:
        if column in names:
            raise LayoutError(f"{owner} cannot have two fields for the columns named {column!r}")
        name = identifier(column)
        while name != column and name in taken:
            name += "_"
        names[column] = name
        taken.add(name)
    return names


def annotated_class(
    name: str, annotations: Mapping[str, Any], names: dict[str, Any], options: dict[str, Any]
) -> Any:
    """A record class for a dict of annotations.

    Strings are read now, among `names`, which a process that unpickles the class may lack.
    """
    scope = Scope("builtins", name, {**names, name: Undefined(name, (), {})})
    members = []
    for field, annotation in annotations.items():
        annotation = evaluated(annotation, scope)
        if _has_strings(annotation):
            annotation = _without_strings(name, field, annotation, scope)
        members.append(Member(field, annotation, field))
    return class_of(name, members, options)


def _has_strings(annotation: Any) -> bool:
    origin, arguments = get_origin(annotation), get_args(annotation)
    inner = () if origin is Literal else arguments[:1] if origin is Annotated else arguments
    return isinstance(annotation, str | ForwardRef | Undefined) or any(map(_has_strings, inner))


def _without_strings(owner: str, field: str, annotation: Any, scope: Scope) -> Any:
    declared = declare(owner, field, annotation, Context(scope, max_align=1))
    if declared is None:
        return ClassVar
    is_reference = declared.info.is_reference
    plain = (
        spelled(referent_of(annotation, scope)) if is_reference else annotation_of(declared.info)
    )
    plain = Annotated[plain, Bits(declared.bit_width)] if declared.bit_width else plain
    return Final[plain] if declared.final else plain


def class_of(name: str, members: Iterable[Member], options: dict[str, Any]) -> Any:
    return made_class(name, tuple(map(tuple, members)), tuple(sorted(options.items())))


class _Declaration:
    """The arguments of `made_class` as a key. Hashing a marker is slow, so it hashes their text.

    That text also tells apart what typing takes as equal, such as two orders of a Literal.
    """

    def __init__(self, *parts: object) -> None:
        self.parts, self.text = parts, repr(parts)

    def __hash__(self) -> int:
        return hash(self.text)

    def __eq__(self, other: object) -> bool:
        with suppress(TypeError, ValueError):  # as from comparing two arrays
            return isinstance(other, _Declaration) and (self.text, self.parts) == (
                other.text,
                other.parts,
            )
        return False


def made_class(
    name: str, members: tuple[tuple[Any, ...], ...], options: tuple[tuple[str, Any], ...]
) -> Any:
    key = _Declaration(name, members, options)
    with making:
        cls = _made.get(key)
        if cls is None:
            body = {field: ZERO for field, _, column in members if column is None}
            body["__module__"] = "packed"
            body["__annotations__"] = {field: annotation for field, annotation, _ in members}
            body[COLUMN_NAMES] = {c: field for field, _, c in members if c not in (None, field)}
            cls = new_class(name, (PackedObject,), dict(options), lambda into: into.update(body))
            pickle_as_call(cls, made_class, name, members, options)
            with suppress(TypeError):  # what cannot be hashed may change, and so equals nothing
                hash(key.parts)
                _made[key] = cls
        return cls
