"""Array and Pile. Both get every shared method from one base, in C and here."""

from __future__ import annotations

import copyreg
import operator
import sys
from collections.abc import Callable, Iterable, Sequence
from reprlib import recursive_repr
from types import GenericAlias
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self, SupportsIndex, TypeVar

from packed import _core
from packed._containers.ordering import indices_of, insertion_point, mask_of, sorted_order
from packed._core import TypeInfo
from packed._formats.conversions import Conversions, is_series
from packed._formats.pickles.pickling import ContainerPickling
from packed._records.annotations import UnresolvedError, info_of
from packed._records.comparing import check_keeps_identity
from packed._records.ordinary import load_into
from packed._schema.paths import require_bytes
from packed._schema.registry import (
    Family,
    _Subscripted,
    annotation_of,
    container_class,
    container_classes,
    slice_class,
)
from packed._storage.mapped import Closing, Overlaying
from packed._storage.shared_memory import Sharing

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

_T = TypeVar("_T")


class ContainerMeta(type):
    def __new__(
        mcs, name: str, bases: tuple[type, ...], namespace: dict[str, Any], /, **keywords: Any
    ) -> Any:
        for base in namespace.get("__orig_bases__", ()):
            if type(base) is _Subscripted:
                return base.family[base.element]
        return super().__new__(mcs, name, bases, namespace, **keywords)

    @property
    def _annotation(cls) -> Any:
        return annotation_of(cls._element)  # type: ignore[attr-defined]


def _reduce_class(cls: Any) -> Any:
    if "_element" not in vars(cls):
        return cls.__qualname__
    return operator.getitem, (cls.__base__, cls._annotation)


copyreg.pickle(ContainerMeta, _reduce_class)
copyreg.pickle(TypeInfo, lambda info: (info_of, (annotation_of(info),)))


def subscripted(family: type, element: Any) -> Any:
    """The class `family[element]`."""
    record = _core.class_info(element)
    if record and not record.frozen and (known := container_classes(record).get(family)):
        return known
    if hasattr(family, "_element"):
        raise TypeError(f"{family.__name__} has its element type already")
    try:
        info = info_of(element)
    except UnresolvedError:
        return GenericAlias(family, (element,))  # fit for annotations only
    check_keeps_identity(family.__name__, info)
    return container_class(family, info)


# Not registered as a Sequence: Polars would read it row by row and ignore __arrow_c_stream__.
class _Sequence(
    Conversions, Closing, Sharing, ContainerPickling, _core.Container[_T], metaclass=ContainerMeta
):
    __slots__ = ()

    _element: ClassVar[TypeInfo]
    _root_class: ClassVar[Any]
    _family: ClassVar[Family]
    _is_part: ClassVar[bool] = False

    def __class_getitem__(cls, element: Any) -> Any:
        return subscripted(cls, element)

    @classmethod
    def _slice_class(cls) -> Any:
        return slice_class(cls)

    @classmethod
    def zeros(cls, length: SupportsIndex, /) -> Self:
        """So many all-zero elements. No constructor runs and defaults are ignored."""
        container = _core.Container.__new__(cls._copy_class())
        container.resize(length)
        return container  # type: ignore[no-any-return]

    @classmethod
    def _copy_class(cls) -> Any:
        return cls._root_class if cls._is_part else cls

    def copy(self) -> Self:
        """An independent container that can grow, whatever this one is a view of."""
        twin: Self = self.__copy__()
        return twin

    def __add__(self, other: Iterable[Any], /) -> Self:
        if not isinstance(other, _core.Container | list):
            return NotImplemented
        if "_element" not in vars(self._copy_class()):  # a subclass, whose copy has its attributes
            return self.copy().__iadd__(other)
        joined = self.zeros(0)
        joined.reserve(len(self) + len(other))
        joined.extend(self)
        joined.extend(other)
        return joined

    def __bytes__(self) -> bytes:
        """The rows. Without this, `bytes` would take a pile of integers for a list of bytes."""
        if not self._family.splits:
            return memoryview(self).tobytes()  # type: ignore[arg-type]
        require_bytes(self._info)
        return self._row_bytes()

    def __sizeof__(self) -> int:
        owns_memory = self._role == "root" and self._backing is None
        spare = (self.capacity - len(self)) * self._info.size if owns_memory else 0
        return super().__sizeof__() + (self.nbytes + spare if owns_memory else 0)

    def __iadd__(self, rows: Iterable[Any], /) -> Self:
        self.extend(rows)
        return self

    def index(
        self, value: object, start: SupportsIndex = 0, stop: SupportsIndex = sys.maxsize, /
    ) -> int:
        """The position of the first element equal to `value`."""
        found = self._find(value, *slice(start, stop).indices(len(self))[:2])
        if found < 0:
            raise ValueError(f"{value!r} is not in this {type(self).__name__}")
        return found

    def count(self, value: object, /) -> int:
        """How many elements equal `value`."""
        return self._count(value)

    def remove(self, value: object, /) -> None:
        """Removes the first element equal to `value`."""
        epoch = self._stamp()[0]
        found = self.index(value)
        if self._stamp()[0] != epoch:
            raise _core.StaleViewError(f"{type(self).__name__} changed while it was being searched")
        del self[found]

    def keep(self, test: Callable[[_T], object] | Iterable[Any], /) -> None:
        """Removes the elements that a mask or predicate rejects, and keeps the order."""
        stamp = self._stamp()
        self._keep(mask_of(self, test, stamp), stamp)

    def filter(self, test: Callable[[_T], object] | Iterable[Any], /) -> Self:
        """A new container of the elements that a mask or predicate accepts."""
        stamp = self._stamp()
        return self._filter(self._copy_class(), mask_of(self, test, stamp), stamp)  # type: ignore[no-any-return]

    def head(self, count: SupportsIndex = 5, /) -> Self:
        """A new container of the first elements or, if `count` is negative, of all but the last."""
        return self[: operator.index(count)].copy()

    def take(self, indices: Iterable[SupportsIndex], /) -> Self:
        """A new container of the elements at these positions."""
        return self._take(self._copy_class(), indices_of(indices))  # type: ignore[no-any-return]

    def shuffle(self, seed: int | str | bytes | None = None) -> None:
        """Reorders at random. A seed gives the same order every time."""
        from random import Random

        stamp = self._stamp()
        number = operator.index(seed) if isinstance(seed, SupportsIndex) else seed
        self._permute(self._identity(Random(number).getrandbits(64)), stamp)

    def sort(
        self,
        by: str | Sequence[str] | None = None,
        *,
        key: Callable[[_T], Any] | None = None,
        reverse: bool | Sequence[bool] = False,
    ) -> None:
        """Sorts stably by fields or by a key. `reverse` may give a direction for each field.

        A field's NaN and None go last, even in reverse.
        """
        stamp = self._stamp()
        self._permute(sorted_order(self, by, key, reverse), stamp)

    def argsort(
        self,
        by: str | Sequence[str] | None = None,
        *,
        key: Callable[[_T], Any] | None = None,
        reverse: bool | Sequence[bool] = False,
    ) -> NDArray[np.int64]:
        """The positions in the order that `sort` would give."""
        import numpy as np

        return np.frombuffer(sorted_order(self, by, key, reverse), np.int64)

    def bisect(
        self,
        value: Any,
        by: str | Sequence[str] | None = None,
        *,
        key: Callable[[_T], Any] | None = None,
        side: Literal["left", "right"] = "right",
    ) -> int:
        """Where `value` belongs in a sorted container; after its equals, as in `bisect.bisect`."""
        return insertion_point(self, value, by, key, side)

    def _load_ordinary(self, view: object, into: object) -> None:
        load_into(view, into)

    @recursive_repr()
    def __repr__(self) -> str:
        from packed._records.display import container_repr

        return container_repr(self, type(self).__name__)

    def _repr_html_(self) -> str:
        from packed._records.display import container_html

        return container_html(self, type(self).__name__)


class Array(_Sequence[_T], Overlaying, _core.Rows[_T]):
    """`Array[T]` stores its elements back to back, as a C array of structs does.

    It has a list's methods. Records are copied in, and `a[i]` is a view of the stored record.
    `a["x"]` is a field of every record, as a NumPy array over the same memory.

    >>> class Point(PackedObject):
    ...     x: i32
    ...     y: i32
    >>> points = Array[Point]([(1, 2), Point(3, 4)])
    >>> points[0].x += 10
    >>> points["x"].tolist(), points.nbytes
    ([11, 3], 16)
    """

    __slots__ = ()

    if TYPE_CHECKING:
        # These let a constructor take any iterable for an array field.
        def __get__(self, record: object, owner: type | None = None, /) -> Self: ...
        def __set__(self, record: object, value: Iterable[_T], /) -> None: ...


class Pile(_Sequence[_T]):
    """`Pile[T]` stores a column for each number of its records.

    It is used just as an `Array` is. Choose it where loops touch a few fields of many records.

    >>> class Point(PackedObject):
    ...     x: i32
    ...     y: i32
    >>> points = Pile[Point]([(1, 2), (3, 4)])
    >>> points["y"] += 1
    >>> points[1].y
    5
    """

    __slots__ = ()


Array._family = Family("Array", splits=False)
Pile._family = Family("Pile", splits=True)


def array_class(element: TypeInfo) -> Any:
    return container_class(Array, element)


def imported_rows(source: Any, info: TypeInfo, splits: int, rename: Any) -> Any:
    """A table's rows in a container, or any other iterable as it is."""
    if isinstance(source, _core.Pool) and rename is None:
        return source._rows
    if isinstance(source, _core.Table) and rename is None:  # its rows are its keys, as a dict's are
        return source
    kind, family = type(source), Pile if splits else Array
    if issubclass(kind, getattr(sys.modules.get("numpy"), "ndarray", ())) and source.dtype.names:
        return container_class(family, info).from_numpy(source, rename=rename)
    if is_series(source):
        from packed._columns.importing import from_table
        from packed._formats.sources import typed_series

        if (column := typed_series(source)) is not None:
            return from_table(container_class(family, info), column, rename)
    elif hasattr(kind, "__arrow_c_stream__") or hasattr(kind, "__arrow_c_array__"):
        return container_class(family, info).from_columns(source, rename=rename)
    if rename is not None:
        raise TypeError(f"rename= needs a source whose columns have names, not {kind.__name__}")
    return source
