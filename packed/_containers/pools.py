"""Pool: a pile whose records are found by handles, which outlast every change to it."""

from __future__ import annotations

import operator
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from reprlib import recursive_repr
from typing import TYPE_CHECKING, Any, ClassVar, Self, SupportsIndex, TypeVar

from packed import _core
from packed._containers.ordering import mask_of, sorted_order
from packed._containers.sequences import (
    Array,
    ContainerMeta,
    Pile,
    array_class,
    imported_rows,
    subscripted,
)
from packed._core import Handle, TypeInfo
from packed._formats.pickles.pickling import PoolPickling
from packed._formats.pool_slots import Slots, adopt
from packed._records.annotations import info_of
from packed._schema.registry import container_class

if TYPE_CHECKING:
    from numpy.typing import DTypeLike, NDArray

_T = TypeVar("_T")
HANDLES = array_class(info_of(Handle))


class Pool(PoolPickling, _core.Pool[_T], metaclass=ContainerMeta):
    """`Pool[T]` stores records in dense columns, as a Pile does, and finds each by a `Handle[T]`.

    Adding, finding and removing take constant time. The last record takes a removed one's place.
    """

    __slots__ = ()

    _element: ClassVar[TypeInfo]
    _rows: Pile[_T]

    def __class_getitem__(cls, element: Any) -> Any:
        return subscripted(cls, element)

    def __new__(cls, /, *arguments: object, **keywords: object) -> Self:
        key = int.from_bytes(os.urandom(8)) >> 1 or 1
        pool = _core.Pool.__new__(cls)
        adopt(pool, cls._rows_class()(), Slots(key, b"", b""))
        return pool

    def __init__(
        self,
        rows: Iterable[Any] | _core._ArrowSource = (),
        /,
        *,
        rename: Mapping[str, str] | None = None,
    ) -> None:
        if isinstance(rows, Pool):
            raise TypeError(
                "a new pool gives new handles, so the links between these records would be lost: "
                "use copy(), which keeps them, or extend(), which returns the new ones"
            )
        self._extend(self._renamed(rows, rename), None)

    @classmethod
    def _rows_class(cls) -> Any:
        if not hasattr(cls, "_element"):
            raise TypeError(f"{cls.__name__} needs an element type, as in {cls.__name__}[Point]")
        return container_class(Pile, cls._element)

    def _renamed(self, rows: Any, rename: Mapping[str, str] | None) -> Any:
        return rows if rename is None else imported_rows(rows, self._element, True, rename)

    def extend(
        self,
        rows: Iterable[Any] | _core._ArrowSource,
        /,
        *,
        rename: Mapping[str, str] | None = None,
    ) -> Array[Handle[_T]]:
        """Adds every record, tuple or dict, or every row of a table, and returns their handles."""
        added: Array[Handle[_T]] = self._extend(self._renamed(rows, rename), HANDLES)
        return added

    def handles(self) -> Array[Handle[_T]]:
        """A copy of the handles, in the order of the records and of the columns."""
        found: Array[Handle[_T]] = self._handles(HANDLES)
        return found

    def items(self) -> Iterator[tuple[Handle[_T], _T]]:
        """Each handle with its record."""
        return self._items()

    def at(self, position: SupportsIndex, /) -> _T:
        """The record at a position in the present order, which is that of the columns."""
        return self._rows[operator.index(position)]

    def head(self, count: SupportsIndex = 5, /) -> Pile[_T]:
        """A copy of the first records in the present order or, if negative, of all but the last."""
        return self._rows.head(count)

    def _ipython_key_completions_(self) -> list[str]:
        return self._rows._ipython_key_completions_()

    def __reversed__(self) -> Iterator[_T]:
        return reversed(self._rows)

    def keep(self, test: Callable[[_T], object] | Iterable[Any], /) -> None:
        """Removes the records that a mask or predicate rejects, and keeps the order."""
        stamp = self._rows._stamp()
        self._keep(mask_of(self._rows, test, stamp), stamp)

    def sort(
        self,
        by: str | Sequence[str] | None = None,
        *,
        key: Callable[[_T], Any] | None = None,
        reverse: bool | Sequence[bool] = False,
    ) -> None:
        """Sorts as a Pile does. Each handle follows its record."""
        stamp = self._rows._stamp()
        self._permute(sorted_order(self._rows, by, key, reverse), stamp)

    def __eq__(self, other: object) -> bool:
        """As for a dict: the same handles name equal records, in any order."""
        if not isinstance(other, Pool):
            return NotImplemented
        if self is other or len(self) != len(other):
            return self is other
        if self.handles() == other.handles():
            return self._rows == other._rows
        return all(handle in other and other[handle] == record for handle, record in self.items())

    def copy(self) -> Self:
        """An independent pool, in which the same handles find the same records."""
        twin: Self = self.__copy__()
        return twin

    def to_arrow(self, *, copy: bool = True) -> Any:
        """The records as a `pyarrow.Table`. With `copy=False` it shares the number columns."""
        return self._rows.to_arrow(copy=copy)

    def to_pandas(self) -> Any:
        """A copy of the records as a `pandas.DataFrame`, with dotted column names."""
        return self._rows.to_pandas()

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self._rows.__arrow_c_stream__(requested_schema)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        return self._rows.__array__(dtype, copy)

    @property
    def nbytes(self) -> int:
        """Bytes that the records and their index take."""
        return self._rows.nbytes + self._index_bytes()[0]

    def __sizeof__(self) -> int:
        return super().__sizeof__() + self._rows.__sizeof__() + self._index_bytes()[1]

    @recursive_repr()
    def __repr__(self) -> str:
        from packed._records.display import container_repr

        return container_repr(self._rows, type(self).__name__)

    def _repr_html_(self) -> str:
        from packed._records.display import container_html

        return container_html(self._rows, type(self).__name__)
