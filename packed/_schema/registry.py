"""The container classes of each element type."""

from __future__ import annotations

from _thread import RLock
from types import GenericAlias
from typing import Any, NamedTuple

from packed._core import Rows, TypeInfo
from packed._schema.memo import per_type

# Held while anything that must exist only once is made.
making = RLock()


class Family(NamedTuple):
    """A kind of container. Its class has this as `_family`."""

    name: str
    splits: bool  # whether it stores each of a record's columns apart

    def parts(self, element: TypeInfo) -> tuple[tuple[int, int], ...]:
        """The offset and size of each range of a row that lies in an array of its own."""
        return element.columns if self.splits else ((0, element.size),)


class _Subscripted(NamedTuple):
    """Rides in `__orig_bases__`, so that cloudpickle gets the real `Array[T]` back."""

    family: Any
    element: Any

    def __mro_entries__(self, bases: object) -> tuple[()]:
        return ()


def annotation_of(info: TypeInfo) -> Any:
    """An annotation that gives `info` back, on any machine of this byte order."""
    if info.ordinary is tuple:
        return GenericAlias(tuple, tuple(annotation_of(field.info) for field in info.fields))
    return (info.ordinary or info.cls) if info.is_record else info.spell()


@per_type
def container_classes(element: TypeInfo) -> dict[type, Any]:
    """The element's container class in each family that has made one."""
    return {}


def container_class(family: Any, element: TypeInfo) -> Any:
    """`family[T]`, made once."""
    classes = container_classes(element)
    if family not in classes:
        with making:
            if family not in classes:
                body = {"__slots__": (), "__module__": family.__module__, "_element": element}
                cls = type(family)(f"{family.__name__}[{element.name}]", (family,), body)
                cls._root_class = cls
                cls.__orig_bases__ = family, _Subscripted(family, annotation_of(element))
                classes[family] = cls
    return classes[family]


class BareArray(Rows[Any]):
    """Rows with only the core's methods, for the layers that `Array` is built on to work in.

    None is given to a user.
    """

    __slots__ = ()

    _family = Family("Array", splits=False)
    _is_part = False

    @classmethod
    def _slice_class(cls) -> Any:
        return slice_class(cls)


BareArray.__name__ = "Array"  # as errors call it


def bare_array(element: TypeInfo) -> Any:
    return container_class(BareArray, element)


def array_family(cls: object) -> Any:
    """`Array`, if `cls` is that or derives from it, and otherwise None."""
    bases = cls.__mro__ if isinstance(cls, type) and issubclass(cls, Rows) else ()
    return next((base for base in bases if "_family" in vars(base)), None)


def slice_class(cls: Any) -> Any:
    """The class of the slices of `cls`. container.c finds it in the memo too."""
    parent, memo = cls if cls._is_part else cls._root_class, cls._element.memo
    return memo.get(parent) or memo.setdefault(parent, part_class(parent))


def part_class(parent: Any) -> Any:
    """A class for the slices or fields of `parent`, by which compiled code tells layouts apart."""
    body = {"__slots__": (), "__module__": parent.__module__, "_is_part": True}
    return type(parent)(parent.__name__, (parent,), {**body, "__new__": _new_root})


def _new_root(cls: Any, /, *args: Any, **keywords: Any) -> Any:
    """Makes `type(part)(rows)` a container of the root's class, since it owns its memory."""
    return cls._root_class(*args, **keywords)
