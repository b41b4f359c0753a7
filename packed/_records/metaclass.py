"""PackedObject, and the metaclass that gives each subclass its layout."""

from __future__ import annotations

import sys
from abc import ABCMeta
from reprlib import recursive_repr
from types import MemberDescriptorType
from typing import TYPE_CHECKING, Any, Literal, Self, TypeVar, dataclass_transform

from packed import _core
from packed._core import AssignmentError, FieldDescriptor, LayoutError, TypeInfo
from packed._markers import ZERO
from packed._pickling import RecordPickling
from packed._records import declaration
from packed._types.factory import parts
from packed._types.memo import per_type

if TYPE_CHECKING:
    from inspect import Signature

_T = TypeVar("_T")
_HEAP_TYPE, _IMMUTABLE_TYPE = 1 << 9, 1 << 8


class RecordClass(_core.RecordMeta):
    """What the classes of packed records and of views of ordinary classes have in common."""

    def __setattr__(cls, name: str, value: Any) -> None:
        if isinstance(value, FieldDescriptor) and _is_field(cls, name):
            return  # cloudpickle restoring what is there already
        _refuse_field_change(cls, name)
        super().__setattr__(name, value)
        tune(cls)

    def __delattr__(cls, name: str) -> None:
        _refuse_field_change(cls, name)
        super().__delattr__(name)
        tune(cls)

    __instancecheck__ = type.__instancecheck__
    __subclasscheck__ = type.__subclasscheck__


def _is_field(cls: type, name: str) -> bool:
    return isinstance(cls.__dict__.get(name), FieldDescriptor)


def _refuse_field_change(cls: type, name: str) -> None:
    if _is_field(cls, name) or name == "__bases__":
        raise AssignmentError(f"{cls.__name__}.{name} is part of the layout, which is fixed")


def tune(cls: type) -> None:
    _core.tune(cls, hasattr(cls, "__post_init__"))
    subclass: type
    for subclass in type.__subclasses__(cls):
        tune(subclass)


class Installer:
    """First in a class body, it lays the class out before any hook of the user's can see it."""

    def __init__(self, install: Any) -> None:
        self._install = install

    def __set_name__(self, cls: type, name: str) -> None:
        type.__delattr__(cls, name)
        self._install(cls)
        tune(cls)


def class_body(info: TypeInfo, install: Any, namespace: dict[str, Any]) -> dict[str, Any]:
    fields = {field.name: FieldDescriptor(field.name, i) for i, field in enumerate(info.fields)}
    return {"__packed_installer__": Installer(install), **namespace, **fields, "__slots__": ()}


def check_base(name: str, base: type, slots_allowed: frozenset[str] = frozenset()) -> None:
    """A record has room for its fields and nothing else, and its views come and go."""
    for ancestor in base.__mro__:
        if ancestor in (object, _core.Record) or ancestor.__module__ == "typing":
            continue
        if not ancestor.__flags__ & _HEAP_TYPE or ancestor.__flags__ & _IMMUTABLE_TYPE:
            raise LayoutError(f"{name} cannot be packed: it derives from {ancestor.__name__}")
        check_body(name, dict(vars(ancestor)), slots_allowed)
        if ancestor.__basicsize__ > _python_size(ancestor) and not _core.class_info(ancestor):
            raise LayoutError(f"{name} cannot be packed: {ancestor.__name__} has state of its own")


def _python_size(cls: type) -> int:
    """The most that a class statement can make instances of `cls` take."""
    slots = sum(isinstance(value, MemberDescriptorType) for value in vars(cls).values())
    pointer = object.__basicsize__ // 2 if "__slots__" in vars(cls) or cls.__weakrefoffset__ else 0
    return (cls.__base__ or object).__basicsize__ + (slots + 2) * pointer


def check_body(name: str, namespace: dict[str, Any], slots_allowed: frozenset[str]) -> None:
    if "__del__" in namespace:
        raise LayoutError(f"{name} cannot have __del__: its records are copied, and have views")
    slots = namespace.get("__slots__", ())
    extra = {slots} if isinstance(slots, str) else set(slots)
    extra -= {"__dict__", "__weakref__", *slots_allowed}
    if extra:
        raise LayoutError(f"{name} has the slot {min(extra)!r}: annotate it as a field instead")


@dataclass_transform(eq_default=True)
class PackedMeta(RecordClass, ABCMeta):
    def __new__(
        mcs,
        name: str,
        bases: tuple[type, ...],
        namespace: dict[str, Any],
        /,
        **keywords: Any,
    ) -> PackedMeta:
        given = {key: keywords.pop(key) for key in declaration.DEFAULT_OPTIONS if key in keywords}
        namespace = dict(namespace)
        namespace.setdefault("__module__", sys._getframe(1).f_globals.get("__name__", "builtins"))
        if not any(issubclass(base, _core.Record) for base in bases):
            raise LayoutError(f"{name} must derive from PackedObject")
        for base in bases:
            check_base(name, base)
        info, carried = declaration.lay_out(name, bases, namespace, given)
        check_body(name, namespace, frozenset(field.name for field in info.fields))
        namespace.setdefault("__match_args__", tuple(field.name for field in info.fields))
        if info.frozen and "__hash__" not in namespace:
            hashes = (vars(owner).get("__hash__") for base in bases for owner in base.__mro__[:-1])
            namespace["__hash__"] = next(filter(None, hashes), _hash)

        body = class_body(info, lambda cls: declaration.install(cls, info), namespace)
        cls = super().__new__(mcs, name, bases, body, **keywords)
        declaration.check_defaults(info)
        written = namespace.get("__orig_bases__", bases)
        if info.fields or given:
            kept = [base for base in written if type(base) is not declaration.Declaration]
            type.__setattr__(cls, "__orig_bases__", (*kept, carried))
        return cls

    def __setattr__(cls, name: str, value: Any) -> None:
        if name == "__dataclass_params__":
            raise LayoutError(f"{cls.__name__} is a PackedObject, which needs no @dataclass")
        super().__setattr__(name, value)

    @property
    def __signature__(cls) -> Signature | None:
        """For `help` and editors. None leaves a class's own constructor to `inspect`."""
        from inspect import Parameter, Signature

        info = _core.class_info(cls)
        if info is None or info.cls.__init__ is not _core.Record.__init__:
            return None
        defaults = {**dict.fromkeys(info.factories, ...), **info.defaults}
        kind = Parameter.POSITIONAL_OR_KEYWORD
        return Signature(
            [Parameter(f.name, kind, default=defaults.get(f.name, ZERO)) for f in info.fields]
        )

    def register(cls, subclass: type[_T]) -> type[_T]:
        raise TypeError(f"{cls.__name__} is a layout, so it has no virtual subclasses")


def has_own_equality(info: TypeInfo) -> bool:
    """Whether comparing values of this type has to call an __eq__ that a user wrote."""
    if info.kind == "record" and info.cls.__eq__ is not PackedObject.__eq__:
        return True
    return _parts_have_own_equality(info)


@per_type
def _parts_have_own_equality(info: TypeInfo) -> bool:
    return not info.is_union and any(map(has_own_equality, parts(info)))


def info_of_record(record: object) -> TypeInfo:
    info = _core.class_info(type(record))
    if info is None:
        raise TypeError(f"expected a packed record, not {type(record).__name__}")
    return info


def compared_values(record: object, info: TypeInfo) -> list[Any]:
    return [getattr(record, field.name) for field in info.fields if field.info.kind != "lock"]


def _hash(record: object) -> int:
    info = info_of_record(record)
    if not _parts_have_own_equality(info):
        return _core.record_hash(record)
    return hash(tuple(map(_hashable, compared_values(record, info))))


def _hashable(value: Any) -> Any:
    if isinstance(value, _core.Container):
        return tuple(map(_hashable, value))
    return 0 if isinstance(value, float) and value != value else value  # NaN hashes by identity


class PackedObject(RecordPickling, _core.Record, metaclass=PackedMeta):
    """A class whose annotated fields are stored as in a C struct.

    Options go in the class statement: `layout` ("dense" or "c"), `pack`, `byteorder`, `union`
    and `frozen`.
    """

    def __init_subclass__(
        cls,
        *,
        layout: Literal["dense", "c"] = "dense",
        pack: int | None = None,
        byteorder: Literal["native", "little", "big"] = "native",
        union: bool = False,
        frozen: bool = False,
        **keywords: Any,
    ) -> None:
        # The metaclass takes the options; they are named here for type checkers.
        super().__init_subclass__(**keywords)

    def __eq__(self, other: object) -> bool:
        info = info_of_record(self)
        if type(other) is type(self) and _parts_have_own_equality(info):
            return compared_values(self, info) == compared_values(other, info)
        return _core.records_equal(self, other)

    @recursive_repr()
    def __repr__(self) -> str:
        fields = info_of_record(self).fields
        shown = ", ".join(f"{field.name}={_show(self, field)}" for field in fields)
        return f"{type(self).__name__}({shown})"

    def __bytes__(self) -> bytes:
        return _core.record_bytes(self)

    def __replace__(self, /, **changes: Any) -> Self:
        from packed._records.functions import replace

        return replace(self, **changes)


def _show(record: object, field: _core.Field) -> str:
    from packed._records.display import show_value

    try:
        return show_value(getattr(record, field.name), field.info)
    except ValueError:
        if not info_of_record(record).is_union:
            raise
        return "<unreadable>"  # the bytes are another member's
