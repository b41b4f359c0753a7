"""What a logical type is: a meaning given to one of the core's storage kinds."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, TypeVar

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from packed._core import TypeInfo
    from packed._schema.factory import Order

_L = TypeVar("_L", bound="type[Logical]")

Comparison = Callable[[Any, Any], Any]  # one of the six in `operator`

# Asked in this order whether an annotation is theirs.
LOGICAL_TYPES: dict[str, type[Logical]] = {}


class Strings(NamedTuple):
    """Many stored values of bytes, text or blobs. Value i is data[offsets[i]:offsets[i + 1]]."""

    offsets: NDArray[Any]
    data: NDArray[Any]

    def tolist(self) -> list[bytes]:
        data, ends = self.data.tobytes(), self.offsets.tolist()
        return [data[start:end] for start, end in zip(ends, ends[1:], strict=False)]  # noqa: RUF007


class RowError(Exception):
    """The arguments are a row's index, and the TypeError, ValueError or OverflowError for it."""


class Logical:
    """Says how a stored value looks to Python, NumPy, Arrow, pandas and compiled code.

    Only `declare`, `load` and `store` must be written. Below, `stored` is one int, float or bytes;
    `column` is many, as a NumPy array in the machine's byte order or as `Strings`. A conversion of
    a column may give None, and the values then go one by one.
    """

    tag: ClassVar[str]  # names it in pickles and shared memory, for ever
    storage: ClassVar[tuple[str, ...]]  # the kinds that it can be stored as
    classes: tuple[type, ...] = ()  # of the values that it takes as a member of a variant
    is_number = False  # whether each value equals the stored number, and can stand for it
    can_be_bitfield = False
    zero_is_none = False  # as in what `or_none` gives
    view_dtype: str | None = None  # what NumPy can call the stored bytes, as in "M8[us]"
    # Where the stored number would pass for the value, NumPy sees a record of that "count" and an
    # empty field with this name. It would cast a record of one field to a number.
    count_unit: str | None = None
    copies_to_arrow = False  # if so, `to_arrow` is given the container's memory, with any stride
    compares_columns = False  # whether `compared` is worth asking

    @classmethod
    def declare(cls, base: Any, markers: dict[type, Any], order: Order) -> TypeInfo | None:
        """The type for an annotation, if it is one of these. Removes the markers that it uses."""
        raise NotImplementedError

    def or_none(self, info: TypeInfo) -> TypeInfo | None:
        """A type for `X | None` that needs no tag, if `info`, which is X, has zero to spare."""
        return None

    def identity(self) -> Hashable:
        """Tells apart two of this class over the same storage."""
        return repr(self.details())

    def details(self) -> list[Any]:
        """What decides the meaning of the bytes, as JSON. This form must be read for ever."""
        return []

    @classmethod
    def from_details(cls, *details: Any) -> Logical:
        return cls(*details)

    def load(self, stored: Any) -> Any:
        """The value. A ValueError or OverflowError completes "holds `stored`, which is ..."."""
        raise NotImplementedError

    def store(self, value: Any) -> Any:
        """The reverse of `load`. Raises TypeError, ValueError or OverflowError with the cause."""
        raise NotImplementedError

    def imported(self, value: Any) -> Any:
        """The value that a cell of a table stands for, where it may be written in another way."""
        return value

    def equal_to(self, number: object) -> object | None:
        """The value that equals a number of another class, for finding a key."""
        return None

    def shortcut(self) -> tuple[str, int, object]:
        """The name, number and argument of a fast path in csrc/python/values/logical.c."""
        return "none", 0, None

    def sorts_as_stored(self) -> bool:
        """Whether sorting stored values puts `sort_key` of what they mean in order."""
        return False

    def compares_as_stored(self) -> bool:
        """Whether the values have a `<`, and it is that of what is stored."""
        return False

    def exact_classes(self) -> tuple[type, ...]:
        """The classes whose instances all have one form, and are stored exactly or else refused."""
        return ()

    def has_one_form(self, value: Any) -> bool:
        """Whether no two stored values can both equal `value`, so that a search may store it.

        It is asked only about what `exact_classes` leaves out.
        """
        return False

    def compared(self, column: Any, compare: Comparison, value: Any) -> NDArray[Any] | None:
        """What comparing the converted column with one value would give, as new booleans."""
        return None

    def ranks(self, column: Any) -> NDArray[Any] | None:
        """Integers that sort as the column's values do, where its stored numbers do not."""
        return None

    def sort_key(self, value: Any) -> Any:
        return value

    def when_optional(self) -> Logical:
        """What converts Arrow's values for an optional field, which NumPy cannot write to."""
        return self

    def to_numpy(self, column: Any) -> NDArray[Any] | None:
        return None

    def to_arrow(self, column: Any) -> Any:
        return None

    def to_pandas(self, column: Any, optional: bool) -> Any:
        """An extension array, in which `take` can make missing values."""
        return None

    # These give a `column`, and may raise RowError. Their sources have no nulls.

    def from_numpy(self, array: NDArray[Any]) -> Any:
        return None

    def from_arrow(self, array: Any) -> Any:
        return None

    def from_arrow_into(self, array: Any, column: NDArray[Any]) -> bool:
        """Spares a copy by filling the container's own numbers. False leaves it to `from_arrow`."""
        return False

    def from_pandas(self, series: Any) -> Any:
        return None

    def from_other(self, other: Logical, column: Any) -> Any:
        """Stored values for the column of a type with another layout, as an older pickle has."""
        return None


def logical_type(cls: _L) -> _L:
    LOGICAL_TYPES[cls.tag] = cls
    return cls
