"""From a class body to a layout: options, fields, defaults, and the rules on them."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable
from typing import Annotated, Any, Final, NamedTuple

from packed import _core
from packed._core import LayoutError, TypeInfo
from packed._markers import ZERO, Bits, ByteOrder
from packed._records.annotations import Context, Declared, bare_alternatives, declare
from packed._records.comparing import check_keeps_identity
from packed._records.members import (
    Member,
    Members,
    comparable,
    is_field_call,
    is_missing,
    positional,
)
from packed._schema.factory import NATIVE_IS_BIG
from packed._schema.foreign_types import foreign_number, inline_spelling
from packed._schema.referents import note_referents, own_referents, spelled
from packed._schema.registry import annotation_of
from packed._schema.scope import Scope, Undefined, own_annotations

DEFAULT_OPTIONS: dict[str, Any] = {
    "layout": "dense",
    "pack": None,
    "byteorder": "native",
    "union": False,
    "frozen": False,
    "eq": True,
    "order": False,
    "kw_only": False,
}
# These choose generated methods and not storage, so only stating one replaces an inherited method.
METHOD_OPTIONS = ("eq", "order", "kw_only")
_CHOICES: dict[str, tuple[Any, ...]] = {
    "layout": ("dense", "c"),
    "pack": (None, 1, 2, 4, 8, 16),
    "byteorder": ("native", "little", "big"),
    **dict.fromkeys(("union", "frozen", *METHOD_OPTIONS), (False, True)),
}
_MAX_FIELDS = 65_536


class _DataclassError(LayoutError, ValueError):
    """Also a ValueError, which is what dataclasses raise."""


class Declaration(NamedTuple):
    """What a class body says about storage.

    It rides in the class's `__orig_bases__`. cloudpickle rebuilds a class from those before it
    restores any attribute, so the layout exists by the time that an instance is needed.
    """

    options: dict[str, Any]
    annotations: dict[str, Any]
    values: dict[str, Any]

    def __mro_entries__(self, bases: object) -> tuple[()]:
        return ()


def lay_out(
    name: str, bases: tuple[type, ...], namespace: dict[str, Any], given: dict[str, Any]
) -> tuple[TypeInfo, Declaration]:
    """The type that a class statement declares. Takes the defaults out of `namespace`."""
    carried = [base for base in namespace.get("__orig_bases__", ()) if type(base) is Declaration]
    if carried:
        given, annotations, values = carried[0]
    else:
        annotations, values = own_annotations(namespace), namespace
    if len(annotations) > _MAX_FIELDS:
        raise LayoutError(f"{name} has {len(annotations):,} fields: the limit is {_MAX_FIELDS:,}")
    base = _packed_base(name, bases)
    options = _options(name, base, given)
    context = _context(name, namespace, annotations, options)
    fields, declared = _read_annotations(name, base, annotations, context, options["kw_only"])
    for field in fields:
        check_field(name, field, options["frozen"], options["union"])
    is_dense = options["layout"] == "dense"
    info = _core.record_info(
        name,
        base,
        tuple(fields),
        _max_align(options),
        options["union"],
        options["frozen"],
        is_dense,
    )
    if not carried:
        for field in fields:
            if field.info.is_reference:
                _check_reference(f"{name}.{field.name}", annotations[field.name], context)
        if base and base.fields and not fields:
            _check_inherited_layout(name, base, options)
    info.options = options
    inherited = base.members if base else Members({}, None, None)
    by_name = {**inherited.by_name, **declared}
    own_values = {key: values[key] for key in by_name if key in values}
    for key, value in values.items():
        if key not in by_name and key not in annotations and is_field_call(value):
            raise LayoutError(f"{name}.{key} is a field() but has no annotation")
    for key, value in own_values.items():
        namespace.pop(key, None)
        by_name[key] = _with_value(f"{name}.{key}", by_name[key], value)
        if by_name[key].default:
            namespace[key] = by_name[key].default[0]
    info.members = _members(info, inherited, by_name)
    _note_defaults(info, base, own_values)

    note_referents(info, {key: (annotations[key], context.scope) for key in declared})
    stored = {field.name: _respell(field, info) for field in fields}
    stated = {k: v for k, v in options.items() if k not in METHOD_OPTIONS or k in given}
    stated.pop("kw_only", None)
    return info, Declaration(stated, *_restate(info, inherited, stored, own_values))


def _packed_base(name: str, bases: tuple[type, ...]) -> TypeInfo | None:
    infos = [info for info in map(_core.class_info, bases) if info is not None]
    chosen = max(infos, key=lambda info: len(info.fields), default=None)
    for info in infos:
        if info.ordinary is not None:
            raise LayoutError(f"{name} cannot derive from a view of {info.name}")
        if chosen and info.fields and _declarer(info) not in chosen.cls.__mro__:
            raise LayoutError(f"{name} has two bases with fields: {chosen.name} and {info.name}")
    return chosen


def _declarer(info: TypeInfo) -> type:
    """The class that added the last field."""
    ancestors = map(_core.class_info, reversed(info.cls.__mro__))
    return next(each.cls for each in ancestors if each and len(each.fields) == len(info.fields))  # type: ignore[no-any-return]


def _options(name: str, base: TypeInfo | None, given: dict[str, Any]) -> dict[str, Any]:
    inherited = base.options if base else DEFAULT_OPTIONS
    options = {**inherited, "kw_only": False, **given}
    if given.get("layout") == "dense" and "pack" not in given:
        options["pack"] = None
    for option, value in options.items():
        choices = _CHOICES[option]
        if value not in choices or type(value) not in map(type, choices):
            raise LayoutError(f"{name}: {option} must be one of {choices}, not {value!r}")
    if options["pack"] and options["layout"] != "c":
        raise LayoutError(f'{name}: pack= applies only with layout="c"')
    for option in ("union", "frozen"):
        if base and base.fields and options[option] != inherited[option]:
            raise LayoutError(f"{name} cannot change {option}= from its base {base.name}")
    if options["order"] and not options["eq"]:
        raise _DataclassError(f"{name}: order=True needs eq=True")
    return options


def _check_inherited_layout(name: str, base: TypeInfo, options: dict[str, Any]) -> None:
    """Refuses a layout option on a subclass that adds no fields, where it would change nothing."""
    order = options["byteorder"]
    if is_big(order) != is_big(base.options["byteorder"]):
        raise LayoutError(
            f"{name} has byteorder={order!r}, but the fields that it inherits keep their order: "
            f"use packed.with_byteorder({base.name}, {order!r})"
        )
    for option in ("layout", "pack"):
        if options[option] != base.options[option]:
            raise LayoutError(
                f"{name} has {option}={options[option]!r}, but the fields that it inherits keep "
                "their places: declare them again, in a class that derives from PackedObject"
            )


def _check_reference(label: str, annotation: Any, context: Context) -> None:
    """Refuses a field that has turned out to be a reference, where it was meant to lie inline."""
    for bare in bare_alternatives(annotation, context):
        if (meant := inline_spelling(bare)) and not foreign_number(bare):
            raise LayoutError(
                f"{label}: {bare.__name__} is not a field type: write {meant}, or Ref[...] if a "
                "reference is meant"
            )


def is_big(order: str) -> bool:
    return NATIVE_IS_BIG if order == "native" else order == "big"


def _max_align(options: dict[str, Any]) -> int:
    return 1 if options["layout"] == "dense" else options["pack"] or 0


def _context(
    name: str, namespace: dict[str, Any], annotations: dict[str, Any], options: dict[str, Any]
) -> Context:
    names = {key: value for key, value in namespace.items() if key not in annotations}
    names.update({param.__name__: param for param in namespace.get("__type_params__", ())})
    names[name] = Undefined(name, (), {})
    scope = Scope(namespace["__module__"], namespace.get("__qualname__", name), names)
    return Context(scope, is_big(options["byteorder"]), _max_align(options))


def _read_annotations(
    owner: str, base: TypeInfo | None, annotations: dict[str, Any], context: Context, kw_only: bool
) -> tuple[list[Declared], dict[str, Member]]:
    """The fields that are new, and every member that the body declares, or declares again."""
    stored = {field.name: field for field in base.fields} if base else {}
    inherited: dict[str, Member] = base.members.by_name if base else {}
    fields, members, has_marker = [], {}, False
    for name, annotation in annotations.items():
        kind, old = _pseudo_field(annotation, context), stored.get(name)
        if kind == "KW_ONLY":
            if has_marker:
                raise LayoutError(f"{owner}.{name} is a second KW_ONLY")
            kw_only = has_marker = True
            continue
        field = None if kind else declare(owner, name, annotation, context)
        if old is not None and field != (name, old.info, old.bit_width, old.final):
            raise LayoutError(f"{owner}.{name} is inherited as {old.info.name} and cannot change")
        if old is None and name in inherited and not kind:
            raise LayoutError(f"{owner}.{name} is inherited as an InitVar and cannot change")
        if old is None and field is not None:
            fields.append(field)
        if kind or field is not None:
            default = inherited[name].default if name in inherited else ()
            written = evaluated(annotation, context.scope)
            members[name] = Member(written, kw_only, is_field=not kind, default=default)
    return fields, members


def evaluated(annotation: Any, scope: Any) -> Any:
    annotation = getattr(annotation, "__forward_arg__", annotation)
    return scope.evaluate(annotation) if isinstance(annotation, str) else annotation


def _pseudo_field(annotation: Any, context: Context) -> str | None:
    """Gives "KW_ONLY" or "InitVar" for those of `dataclasses`, which store nothing."""
    dataclasses = sys.modules.get("dataclasses")
    if dataclasses is None:
        return None
    if isinstance(annotation, str) and ("KW_ONLY" in annotation or "InitVar" in annotation):
        annotation = evaluated(annotation, context.scope)
    if annotation is dataclasses.InitVar or type(annotation) is dataclasses.InitVar:
        return "InitVar"
    return "KW_ONLY" if annotation is dataclasses.KW_ONLY else None


def _with_value(label: str, member: Member, value: Any) -> Member:
    """The member once its value in the class body, which may be a `field()`, has had its say."""
    if not is_field_call(value):
        return member if member.is_field else member._replace(default=(value,))
    if not value.init:
        raise LayoutError(f"{label}: field(init=False) is not supported; write an __init__")
    kw_only = member.kw_only if is_missing(value.kw_only) else bool(value.kw_only)
    member = member._replace(kw_only=kw_only, compare=bool(value.compare), repr=bool(value.repr))
    if member.is_field:
        return member
    if not is_missing(value.default_factory):
        raise LayoutError(f"{label} is an InitVar, which cannot have a default_factory")
    return member._replace(default=() if is_missing(value.default) else (value.default,))


def _members(info: TypeInfo, inherited: Members, by_name: dict[str, Member]) -> Members:
    """The members of a class, and which of them its generated comparisons use.

    As with dataclasses, a class that generates no comparison keeps that of its base.
    """
    names, options = comparable(by_name), info.options
    if info.is_union and (options["order"] or len(names) < len(by_name)):
        raise LayoutError(f"{info.name} is a union, so it has no order, InitVar or compare=False")
    compared = names if options["eq"] else inherited.compared or None
    return Members(by_name, compared, names if options["order"] else inherited.ordered)


def _restate(
    info: TypeInfo, inherited: Members, stored: dict[str, Any], own_values: dict[str, Any]
) -> tuple[dict[str, Any], dict[str, Any]]:
    """Annotations and values that declare the same members again, in any scope."""
    annotations, values = {}, dict(own_values)
    for name, member in info.members.by_name.items():
        if name in stored:
            annotations[name] = stored[name]
        elif name not in inherited.by_name:
            annotations[name] = sys.modules["dataclasses"].InitVar
        before = inherited.by_name.get(name, Member(None))
        if member.is_field and not is_field_call(values.get(name)) and member[1:] == before[1:]:
            continue
        from dataclasses import field

        settings = {key: getattr(member, key) for key in ("kw_only", "compare", "repr")}
        if name in info.factories:
            settings["default_factory"] = info.factories[name]
        elif name in info.defaults or member.default:
            settings["default"] = info.defaults[name] if member.is_field else member.default[0]
        values[name] = field(**settings)
    return annotations, values


def check_field(owner: str, field: Declared, frozen: bool, union: bool) -> None:
    name, info = field.name, field.info
    label = f"{owner}.{name}"
    if not name.isidentifier() or name == "copy_from" or name[:2] == name[-2:] == "__":
        raise LayoutError(f"{owner} cannot have a field named {name!r}")
    check_keeps_identity(label, info)
    if frozen and not can_freeze(info):
        raise LayoutError(
            f"{label} is {info.name}, which can change, but {owner} is frozen: it cannot hold a "
            "mutable record, a growable list or a lock"
        )
    if union and (info.holds_pointers or info.holds_locks):
        raise LayoutError(
            f"{label}: a union cannot hold references, growable lists or text, or locks"
        )
    if union and (field.final or info.holds_finals):
        raise LayoutError(f"{label}: a union cannot hold Final fields, as its members overlap")


def can_freeze(info: TypeInfo) -> bool:
    while info.is_fixed_array and info.element is not None:
        info = info.element
    return not (info.has_views or info.holds_lists or info.holds_locks)


def _respell(field: Declared, owner: TypeInfo) -> Any:
    """The field's annotation, free of names that only its own scope can resolve."""
    annotation = annotation_of(field.info)
    if (referent := own_referents(owner).get(field.name, object)) is not object:
        annotation = spelled(referent)
    if field.bit_width:
        annotation = Annotated[annotation, Bits(field.bit_width)]
    if field.info.stores_number:
        annotation = Annotated[annotation, ByteOrder("big" if field.info.big_endian else "little")]
    elif field.info.has_elements or field.info.is_variant:
        annotation = Annotated[annotation, ByteOrder("native")]
    return Final[annotation] if field.final else annotation


def _note_defaults(info: TypeInfo, base: TypeInfo | None, values: dict[str, Any]) -> None:
    defaults: dict[str, Any] = dict(base.defaults) if base else {}
    factories: dict[str, Callable[[], Any]] = dict(base.factories) if base else {}
    for field in info.fields:
        if field.name not in values:
            continue
        value, label = values[field.name], f"{info.name}.{field.name}"
        defaults.pop(field.name, None)
        factories.pop(field.name, None)
        if is_field_call(value):
            if not is_missing(value.default_factory):
                factories[field.name] = value.default_factory
            if is_missing(value.default):
                continue
            value = value.default
        if isinstance(value, property):
            raise LayoutError(f"{label} is a field, so it cannot be a property too")
        if field.info.is_reference and type(value).__hash__ is None:
            raise _DataclassError(
                f"{label} has a mutable default, which every record would share: use "
                "dataclasses.field(default_factory=...)"
            )
        defaults[field.name] = values[field.name] = snapshot(field.info, value)
    if info.is_union and len(defaults) + len(factories) > 1:
        raise LayoutError(f"{info.name} is a union, so only one member can have a default")
    info.defaults, info.factories = defaults, factories


def snapshot(info: TypeInfo, value: Any) -> Any:
    """A copy that later changes to `value` do not reach."""
    if info.is_reference:
        return value
    if info.keys and isinstance(value, Iterable):
        return info.cls(value)
    if info.element is not None and isinstance(value, Iterable):
        return tuple(snapshot(info.element, item) for item in value)
    if isinstance(value, bytearray | memoryview):
        return bytes(value)
    return _core.copy_record(value) if isinstance(value, _core.Record) else value


def install(cls: type, info: TypeInfo) -> None:
    defaults = {name: value for name, value in info.defaults.items() if value is not ZERO}
    _core.install(cls, info, None, defaults, info.factories, positional(info))


def check_defaults(info: TypeInfo) -> None:
    defaults = {name: value for name, value in info.defaults.items() if value is not ZERO}
    trial = _core.blank(info) if defaults else None
    for name, value in defaults.items():
        _core.store_field(trial, name, value, True)
