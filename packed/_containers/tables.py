"""What HashMap and HashSet share: their classes and layouts, copies, pickles and conversions."""

from __future__ import annotations

import contextlib
import copyreg
import operator
from abc import ABCMeta
from collections.abc import Iterator
from numbers import Number
from reprlib import recursive_repr
from typing import Any, ClassVar, Self, TypeVar

from packed import _core
from packed._containers.sequences import ContainerMeta, array_class
from packed._core import LayoutError, TypeInfo
from packed._formats.pickles.pickling import TablePickling
from packed._records.annotations import UnresolvedError, info_of, table_parts
from packed._records.comparing import (
    compares_by_identity,
    equal_fields,
    hashes_by_fields,
    is_generated,
)
from packed._records.declaration import can_freeze
from packed._records.metaclass import PackedMeta
from packed._records.packed_object import PackedObject
from packed._schema import factory
from packed._schema.registry import _Subscripted, annotation_of

_K = TypeVar("_K")
_KINDS: dict[type, str] = {float: "float", bool: "bool"}


class TableMeta(ContainerMeta, ABCMeta):
    pass


def _arguments(layout: TypeInfo) -> tuple[Any, ...]:
    assert layout.element is not None
    return tuple(annotation_of(field.info) for field in layout.element.fields)


def _reduce_class(cls: Any) -> Any:
    if "_layout" not in vars(cls):
        return cls.__qualname__
    return operator.getitem, (cls.__base__, _arguments(cls._layout))


copyreg.pickle(TableMeta, _reduce_class)


def _check_key(key: TypeInfo, whole: TypeInfo) -> None:
    if not can_freeze(key) or whole.is_fixed_array:
        raise LayoutError(
            f"{whole.name} can change, so it cannot be a key: use a number, text, bytes, a time, "
            "a choice, a record with frozen=True, or a tuple of those"
        )
    if key.is_record and compares_by_identity(key):
        raise LayoutError(f"{key.name} compares by identity, so a stored key would equal nothing")
    for part in factory.parts(key):
        _check_key(part, whole)


def _python_compares(key: TypeInfo) -> bool:
    """Whether what is stored does not tell if two keys are equal, as 1 and 1.0 are in a variant."""
    parts = [] if key.is_union else factory.parts(key)
    values = sum(not (part.is_record or part.is_none) for part in parts)
    tuples = sum(issubclass(part.ordinary or object, tuple) for part in parts)
    if key.is_variant and max(values, tuples) > 1:
        return True
    if key.holds_refs or (key.is_record and not hashes_by_fields(key)):
        return True
    return any(map(_python_compares, parts))


def table_layout(family: Any, parts: list[TypeInfo]) -> TypeInfo:
    """The type of `family[K, V]`: a list of entries, each a record of a key and perhaps a value."""
    if len(parts) != len(family._columns):
        wanted = " and ".join(f"a {column} type" for column in family._columns)
        raise TypeError(f"{family.__name__} takes {wanted}, but got {len(parts)}")

    def make() -> TypeInfo:
        name = f"{family.__name__}[{', '.join(part.name for part in parts)}]"
        _check_key(parts[0], parts[0])
        body: dict[str, Any] = {"__slots__": (), "__module__": family.__module__}
        fields = {"__annotations__": dict(zip(family._columns, parts, strict=True))}
        # Aligned, so that locks and atomic operations work in values.
        entry = PackedMeta(name, (PackedObject,), {**body, **fields}, layout="c")
        cls = type(family)(name, (family,), {**body, "_layout": None})
        layout = _core.table_info(name, info_of(entry), _python_compares(parts[0]), cls)
        layout.spell = lambda: cls
        cls._layout = layout
        cls.__orig_bases__ = family, _Subscripted(family, _arguments(layout))
        return layout

    return factory.interned(("table", id(family), *map(id, parts)), make)


def _equal_values(key: Any, info: TypeInfo) -> Iterator[Any]:
    """Values of other types that equal a number or a tuple, and that this type may hold."""
    if isinstance(key, Number) or type(key).__module__ == "numpy":
        for part in (info, *factory.parts(info)):
            if part.logical and (value := part.logical.equal_to(key)) is not None:
                yield value
        for convert in (int, float):
            with contextlib.suppress(AttributeError, OverflowError, TypeError, ValueError):
                if type(key) is not convert and (number := convert(key.real)) in {key}:
                    yield number
    for part in (info, *factory.parts(info)) if isinstance(key, tuple) else ():
        if issubclass(part.ordinary or object, tuple) and len(key) == len(part.fields):
            items = zip(key, part.fields, strict=True)
            yield tuple.__new__(part.ordinary, (_as_held(item, f.info) for item, f in items))


def _as_held(item: Any, info: TypeInfo) -> Any:
    kinds = {part.kind for part in (info, *factory.parts(info))}
    is_stored_as_given = type(item) is int or _KINDS.get(type(item)) in kinds
    return item if is_stored_as_given else next(_equal_values(item, info), item)


def _may_equal_anything(key: object) -> bool:
    method = type(key).__eq__
    is_written = hasattr(method, "__code__") and not is_generated(method)
    return is_written and method is not equal_fields and not isinstance(key, Number)


class Table(TablePickling, _core.Table[_K], metaclass=TableMeta):
    __slots__ = ()

    _layout: ClassVar[TypeInfo]
    _columns: ClassVar[tuple[str, ...]] = ()

    def __class_getitem__(cls, arguments: Any) -> Any:
        if hasattr(cls, "_layout"):
            raise TypeError(f"{cls.__name__} has its types already")
        if not cls._columns:
            return super().__class_getitem__(arguments)
        arguments = arguments if isinstance(arguments, tuple) else (arguments,)
        try:
            return table_layout(cls, table_parts(arguments)).cls
        except UnresolvedError:
            return super().__class_getitem__(arguments)  # fit for annotations only

    @classmethod
    def _layout_of(cls, parts: list[TypeInfo]) -> TypeInfo:
        """The type of a field that is annotated `cls[parts]`."""
        return table_layout(cls, parts)

    @classmethod
    def _blank(cls) -> Self:
        """An empty table. Runs no constructor that a subclass may have."""
        return _core.Table.__new__(cls)

    @classmethod
    def _entries_class(cls) -> Any:
        if not hasattr(cls, "_layout"):
            cls._blank()  # raises
        assert cls._layout.element is not None
        return array_class(cls._layout.element)

    def _entries(self) -> Any:
        """A copy of the entries, as an Array of records."""
        return self._copy_entries(self._entries_class())

    def _is_like(self, other: object) -> bool:
        return isinstance(other, _core.Table) and getattr(other, "_layout", None) is self._layout

    def _stand_in(self, key: Any) -> Any:
        """A value of the keys' type that equals `key`, which is of another; or NotImplemented."""
        for value in _equal_values(key, self._entries_class()._element.fields[0].info):
            return value
        if _may_equal_anything(key):
            wanted = hash(key)
            found = (held for held in list(self) if hash(held) == wanted and held == key)
            return next(found, NotImplemented)
        return NotImplemented

    def copy(self) -> Self:
        """An independent copy, even of a field."""
        return self._copy() if type(self) is self._layout.cls else self.__copy__()

    def to_arrow(self) -> Any:
        """A copy as a `pyarrow.Table`, with the column `key` and, of a map, `value`."""
        return self._entries().to_arrow()

    def to_pandas(self) -> Any:
        """A copy as a `pandas.DataFrame`, with the column `key` and, of a map, `value`."""
        return self._entries().to_pandas()

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self._entries().__arrow_c_stream__(requested_schema)

    def __sizeof__(self) -> int:
        return super().__sizeof__() + self._owned_bytes()

    @recursive_repr()
    def __repr__(self) -> str:
        from packed._records.display import table_repr

        return table_repr(self)
