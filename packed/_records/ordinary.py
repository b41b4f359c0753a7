"""Stores classes that know nothing of this library: dataclasses and the like."""

from __future__ import annotations

import functools
from typing import Any, NoReturn

from packed import _core
from packed._core import AssignmentError, LayoutError, TypeInfo
from packed._formats.pickles.pickling import RecordPickling
from packed._records import dialects
from packed._records.annotations import Context, Declared, declare, unwrap
from packed._records.comparing import equal_places, holds_identities, info_of_record
from packed._records.declaration import DEFAULT_OPTIONS, can_freeze, check_field, evaluated
from packed._records.dialects import field_annotations, is_dataclass, is_named_tuple
from packed._records.generics import dropped_argument
from packed._records.members import positional
from packed._records.metaclass import RecordClass, check_base, class_body
from packed._schema import factory
from packed._schema.referents import note_referents
from packed._schema.registry import annotation_of


def has_annotated_fields(cls: type) -> bool:
    return bool(field_annotations(cls))


def ordinary_info(cls: type) -> TypeInfo:
    """The layout in which a container stores instances of an ordinary class."""
    return factory.interned(("ordinary", id(cls)), lambda: _lay_out(cls))


def tuple_info(items: list[TypeInfo]) -> TypeInfo:
    """A frozen record that reads as a plain tuple. Its fields are named as NumPy names them."""

    def make() -> TypeInfo:
        fields = [Declared(f"f{at}", item, 0, False) for at, item in enumerate(items)]
        name = f"tuple[{', '.join(item.name for item in items)}]"
        for field in fields:
            check_field(name, field, True, union=False)
        found = dialects.describe(tuple, {f.name: annotation_of(f.info) for f in fields})
        return record_info(tuple, fields, True, found, name)

    return factory.interned(("tuple", *map(id, items)), make)


def _leads_to(start: type, goal: type) -> bool:
    """Whether `start` is `goal`, or holds one through dataclass fields."""
    seen, pending = set(), [start]
    while pending:
        cls = pending.pop()
        if cls is goal:
            return True
        if isinstance(cls, type) and (is_dataclass(cls) or is_named_tuple(cls)) and cls not in seen:
            seen.add(cls)
            for annotation, scope in field_annotations(cls).values():
                pending.append(unwrap(annotation, Context(scope))[0])
    return False


def _fields(cls: type, frozen: bool) -> list[Declared]:
    def inlines(child: type) -> bool:
        is_kin = is_dataclass(child) or (is_named_tuple(cls) and is_named_tuple(child))
        if not is_kin or _leads_to(child, cls):
            return False
        return not frozen or can_freeze(ordinary_info(child))

    fields = []
    for name, (annotation, scope) in field_annotations(cls).items():
        context = Context(scope, max_align=1, inlines=inlines, lenient=True)
        if field := declare(cls.__name__, name, annotation, context):
            check_field(cls.__name__, field, frozen, union=False)
            if isinstance(getattr(cls, name, None), property):
                raise LayoutError(f"{cls.__name__}.{name} is both a field and a property")
            fields.append(field)
    return fields


def _lay_out(cls: type) -> TypeInfo:
    dialects.check_library(cls)
    frozen = dialects.is_frozen(cls)
    # An attrs class keeps mutable children inline even if it is frozen, and then has views.
    fields = _fields(cls, frozen and not dialects.is_attrs_class(cls))
    frozen = frozen and all(can_freeze(field.info) for field in fields)
    if not is_named_tuple(cls):
        check_base(cls.__name__, cls, frozenset(field.name for field in fields))
    annotations = field_annotations(cls)
    found = dialects.describe(cls, {f.name: evaluated(*annotations[f.name]) for f in fields})
    info = record_info(cls, fields, frozen, found)
    note_referents(info, annotations)
    for base in getattr(cls, "__orig_bases__", ()):
        if fault := dropped_argument(info, base):
            raise LayoutError(fault)
    return info


def record_info(
    cls: type, fields: list[Declared], frozen: bool, found: dialects.Description, name: str = ""
) -> TypeInfo:
    """A layout of these fields for `cls`, with the class of its views."""
    info = _core.record_info(name or cls.__name__, None, tuple(fields), 1, False, frozen)
    info.options = {**DEFAULT_OPTIONS, "frozen": frozen}
    info.members = dialects.members_of(cls, found.members)
    info.defaults, info.factories = found.defaults, found.factories

    def install(view: type) -> None:
        _core.install(view, info, cls, {}, {}, positional(info))

    body = class_body(info, install, _view_body(cls, frozen))
    # A tuple is frozen and so has no views, which could not derive from tuple.
    bases = (_View,) if issubclass(cls, tuple) else (_View, cls)
    meta: Any = RecordClass
    if not issubclass(meta, type(cls)):
        meta = type("RecordClass", (RecordClass, type(cls)), {})
    # Not through the class's own metaclass, which need not expect a subclass like this one.
    type.__new__(meta, cls.__name__, bases, body)
    return info


def _view_body(cls: Any, frozen: bool) -> dict[str, Any]:
    # A view is a new object at each read, and what it shows changes under `store`.
    is_poor_key = cls.__hash__ is object.__hash__ or (dialects.is_frozen(cls) and not frozen)
    body = {
        "__module__": cls.__module__,
        "__qualname__": cls.__qualname__,
        "__doc__": cls.__doc__,
        "__init__": cls.__init__,
        "__class__": property(lambda view: cls),
        "__hash__": None if is_poor_key else cls.__hash__,
    }
    for owner in cls.__mro__:
        for name, value in vars(owner).items():
            if isinstance(value, functools.cached_property) and getattr(cls, name) is value:
                body[name] = property(functools.partial(_refuse_cache, name))
    if hasattr(cls, "copy_from"):
        body["copy_from"] = cls.copy_from
    return body


def _refuse_cache(name: str, view: object) -> NoReturn:
    raise TypeError(
        f"{view.__class__.__name__}.{name} is a cached_property, and a view has nowhere to keep "
        "the result: make it a property or a field"
    )


class _View(RecordPickling, _core.Record):
    """Comes before the ordinary class among the bases of its view class."""

    __slots__ = ()

    def __init_subclass__(cls) -> None:
        """Keeps the view class from the ordinary class's own hook, which may be a registry."""
        if _core.class_info(cls) is None:
            raise LayoutError(f"{cls.__name__} cannot derive from the class of a view")

    def __eq__(self, other: object) -> Any:
        info = info_of_record(self)
        method = info.ordinary.__eq__
        if method is object.__eq__:
            if type(other) is info.ordinary and _has_equal_fields(info, self, other):
                raise TypeError(
                    f"{info.name} has no __eq__ and a container holds copies, so nothing tells if "
                    "an element was this instance: compare with its view, or define __eq__"
                )
            return equal_places(self, other)
        if holds_identities(info):
            return method(self, other)
        real = _core.copy_record(other) if isinstance(other, _View) else other
        return bool(_core.copy_record(self) == real)

    @classmethod
    def _check_attributes_(cls, attributes: dict[str, Any]) -> None:
        info = _core.class_info(cls)
        assert info is not None
        for name in attributes.keys() - {field.name for field in info.fields}:
            if not isinstance(getattr(info.ordinary, name, None), functools.cached_property):
                raise TypeError(
                    f"this {info.name} has the attribute {name!r}, which is not an annotated "
                    "field and would be lost: annotate it"
                )


def _has_equal_fields(info: TypeInfo, view: object, real: object) -> bool:
    pairs = ((getattr(view, f.name), getattr(real, f.name, None)) for f in info.fields)
    return all(one is other or (one == other) is True for one, other in pairs)


def load_into(view: object, into: object) -> None:
    """Copies a view's fields into a real instance."""
    info = _core.class_info(type(view))
    if info is None or type(into) is not info.ordinary:
        error = AssignmentError if type(into) is type(view) else TypeError
        raise error(f"cannot load a {view.__class__.__name__} into this {type(into).__name__}")
    fresh = _core.copy_record(view)
    for field in info.fields:
        object.__setattr__(into, field.name, getattr(fresh, field.name))
