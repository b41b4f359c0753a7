"""One of the members of any `Enum`, or of the values of a `Literal`, stored as its position."""

from __future__ import annotations

import enum
from functools import cache, cached_property
from typing import TYPE_CHECKING, Annotated, Any, Literal, cast, get_args, get_origin

from packed import _markers
from packed._core import LayoutError, TypeInfo
from packed._schema import factory
from packed._schema.factory import Order
from packed._schema.logical.base import Comparison, Logical, RowError, Strings, logical_type
from packed._schema.logical.enums import integer_for
from packed._schema.logical.text import string_array

if TYPE_CHECKING:
    from numpy.typing import NDArray

_MOST_SHOWN = 8


@logical_type
class Choice(Logical):
    """Each value has a label, by which tables and pickles know it."""

    tag = "choice"
    storage = ("int", "uint")
    can_be_bitfield = True
    compares_columns = True

    def __init__(self, values: tuple[Any, ...]) -> None:
        self.values = values
        self.classes = tuple(dict.fromkeys(map(type, values)))
        self.labels = _labels(values)
        self._positions = {_key(value): position for position, value in enumerate(values)}

    @classmethod
    def declare(cls, base: Any, markers: dict[type, Any], order: Order) -> TypeInfo | None:
        if get_origin(base) is Literal:
            values, title = get_args(base), f"Literal[{_listed(get_args(base))}]"
        elif isinstance(base, enum.EnumType) and not issubclass(base, int):
            members = cast(Any, base).__members__
            values, title = tuple({id(m): m for m in members.values()}.values()), base.__name__
        else:
            return None
        name = integer_for(title, {"the last position": max(len(values) - 1, 0)}, markers)
        if name is None:
            return None
        if not values or any(value is None for value in values):
            raise LayoutError(f"{title} needs a member, and none that is None: write `| None`")
        choice = cls(values)
        if len(set(choice.labels)) < len(values):
            raise LayoutError(f"the values of {title} need distinct names")
        if get_origin(base) is Literal and not _typing_keeps_order():
            raise LayoutError(f"this Python may have lost the order of {title}: use an Enum")
        spelling = Annotated[base, getattr(_markers, name)]
        return factory.over_number(choice, f"{title} ({name})", spelling, name, order)

    def identity(self) -> tuple[Any, ...]:
        return tuple(self._positions)

    def details(self) -> list[Any]:
        return self.labels

    @classmethod
    def from_details(cls, *details: Any) -> Choice:
        return cls(details)

    def load(self, stored: int) -> Any:
        if not 0 <= stored < len(self.values):
            raise ValueError(f"not the position of a choice (0 to {len(self.values) - 1})")
        return self.values[stored]

    def store(self, value: Any) -> int:
        is_text = isinstance(value, str) and not isinstance(value, enum.Enum)
        if type(value) not in self.classes and not (is_text and str in self.classes):
            raise TypeError(f"it takes {_listed(self.values)}, not {type(value).__name__}")
        position = self._positions.get(_key(str.__str__(value) if is_text else value))
        if position is None:
            raise ValueError(f"it takes {_listed(self.values)}")
        return position

    @cached_property
    def _spellings(self) -> dict[Any, Any]:
        """The value that each way of writing a choice stands for.

        A member's name comes before another member's value.
        """
        members = [value for value in self.values if isinstance(value, enum.Enum)]
        found = {_key(m.value): m for m in members if type(m.value) in (str, bytes, int)}
        for cls in self.classes:
            aliases = getattr(cls, "__members__", {}).items()
            found.update({_key(name): m for name, m in aliases if _key(m) in self._positions})
        found.update(zip(map(_key, self.labels), self.values, strict=True))
        return found

    def imported(self, value: Any) -> Any:
        if type(value) not in (str, bytes, int, bool):
            return value
        if _key(value) in self._positions:
            return value
        if type(value) is str and _key(value) not in self._spellings:
            value = value.strip()
        if _key(value) not in self._spellings:
            raise ValueError(f"{value!r:.60} is not one of {_listed(self.labels)}")
        return self._spellings[_key(value)]

    def shortcut(self) -> tuple[str, int, object]:
        return "choice", 0, self.values

    @cached_property
    def _ranks(self) -> list[int]:
        """Each position's place in the order of `sort_key`."""
        positions = range(len(self.values))
        order = sorted(positions, key=lambda position: self.sort_key(self.values[position]))
        return sorted(positions, key=order.__getitem__)

    @cached_property
    def _places(self) -> dict[Any, int] | None:
        """The rank of each value that has no order of its own: by its class or the Literal."""
        if is_ordered(self.values):
            return None
        listed = getattr(self.classes[0], "__members__", None) if len(self.classes) == 1 else None
        keys = dict.fromkeys(map(_key, listed.values() if listed else self.values))
        return {key: place for place, key in enumerate(keys)}

    def sorts_as_stored(self) -> bool:
        return self._ranks == list(range(len(self.values)))

    def compares_as_stored(self) -> bool:
        return self.classes in ((str,), (bytes,), (int,)) and self.sorts_as_stored()

    def exact_classes(self) -> tuple[type, ...]:
        """None if there are several, whose values may be equal as 1 and True are."""
        cls: Any = self.classes[0]
        is_plain = cls in (str, bytes, int) or cls.__eq__ is enum.Enum.__eq__
        return (cls,) if is_plain and len(self.classes) == 1 else ()

    def has_one_form(self, value: Any) -> bool:
        return type(value) in self.classes and self.values.count(value) <= 1

    def compared(
        self, column: NDArray[Any], compare: Comparison, value: Any
    ) -> NDArray[Any] | None:
        """Compares each choice once, and looks the answers up."""
        import numpy as np

        if type(value) not in (str, *self.classes) or np.ndim(value):
            return None
        answers: NDArray[Any] = compare(self._each_once, value)
        positions = self._checked(np.ascontiguousarray(column))
        if (accepted := np.count_nonzero(answers)) == 1:
            return np.equal(positions, int(answers.argmax()))  # type: ignore[no-any-return]
        if accepted == len(answers) - 1:
            return np.not_equal(positions, int(answers.argmin()))  # type: ignore[no-any-return]
        return answers.take(positions)

    @cached_property
    def _each_once(self) -> NDArray[Any]:
        import numpy as np

        return self.to_numpy(np.arange(len(self.values)))

    def ranks(self, column: NDArray[Any]) -> NDArray[Any]:
        import numpy as np

        return np.take(self._ranks, self._checked(column))

    def sort_key(self, value: Any) -> Any:
        return value if self._places is None else self._places[_key(self.load(self.store(value)))]

    def _checked(self, column: NDArray[Any]) -> NDArray[Any]:
        if len(column) and not 0 <= column.min() <= column.max() < len(self.values):
            row = int(((column < 0) | (column >= len(self.values))).argmax())
            raise RowError(row, ValueError(f"{column[row]} is not the position of a choice"))
        return column

    def to_numpy(self, column: NDArray[Any]) -> NDArray[Any]:
        import numpy as np

        if self.classes != (str,):
            return np.fromiter(self.values, object, len(self.values)).take(self._checked(column))
        return string_array(self._texts, self._checked(column).astype(np.int64))

    @cached_property
    def _texts(self) -> Strings:
        import numpy as np

        encoded = [value.encode() for value in self.values]
        return Strings(np.cumsum([0, *map(len, encoded)]), np.frombuffer(b"".join(encoded), "u1"))

    def to_arrow(self, column: NDArray[Any]) -> Any:
        import pyarrow as pa

        # Arrow asks for signed indices, and some readers take no others.
        kind = next(f"i{size}" for size in (1, 2, 4) if len(self.values) <= 1 << (8 * size - 1))
        indices = pa.array(self._checked(column).astype(kind))
        return pa.DictionaryArray.from_arrays(indices, pa.array(self.labels), safe=False)

    def to_pandas(self, column: NDArray[Any], optional: bool) -> Any:
        import pandas as pd

        return pd.Categorical.from_codes(self._checked(column).astype("i8"), self.labels)

    def _recoded(self, cells: list[Any], codes: NDArray[Any]) -> NDArray[Any] | None:
        """The positions of `cells[codes]`, unless one that is used names no choice."""
        import numpy as np

        def position(cell: Any) -> int:
            try:
                return self.store(self.imported(cell))
            except (TypeError, ValueError):
                return -1

        positions: NDArray[Any] = np.array(list(map(position, cells)), np.int64)[codes]
        return None if positions.min(initial=0) < 0 else positions

    def from_numpy(self, array: NDArray[Any]) -> NDArray[Any] | None:
        import numpy as np

        if array.dtype.kind not in "TUSiu":
            return None
        cells, codes = np.unique(array, return_inverse=True)
        return self._recoded(cells.tolist(), codes)

    def from_arrow(self, array: Any) -> NDArray[Any] | None:
        import pyarrow as pa

        try:
            coded = array.dictionary_encode().combine_chunks()
        except pa.ArrowNotImplementedError:
            return None
        return self._recoded(coded.dictionary.to_pylist(), coded.indices.to_numpy())

    def from_pandas(self, series: Any) -> NDArray[Any] | None:
        if series.dtype == object:  # where 1, 1.0 and True would share a code
            return None
        codes, cells = series.factorize()
        return self._recoded(cells.tolist(), codes)

    def from_other(self, other: Logical, column: Any) -> NDArray[Any] | None:
        if not isinstance(other, Choice):
            return None
        return self._recoded(other.labels, other._checked(column))


@cache
def _typing_keeps_order() -> bool:
    """Whether markers do keep annotations out of the cache of `typing`, as they are meant to."""
    hash(_markers.u8)  # which must not be remembered
    first = Annotated[Literal[0, 1], _markers.u8] | None
    second = Annotated[Literal[1, 0], _markers.u8] | None
    return repr(first) != repr(second) and hash(first) != hash(second)


def is_ordered(values: tuple[Any, ...]) -> bool:
    try:
        sorted(values * 2)
    except TypeError:
        return False
    return True


def _key(value: Any) -> tuple[Any, ...]:
    """Tells 1 from True, and a member from its value. A member need not be hashable."""
    return (id(value),) if isinstance(value, enum.Enum) else (type(value), value)


def _labels(values: tuple[Any, ...]) -> list[Any]:
    if set(map(type, values)) in ({int}, {bool}) and all(abs(each) < 2**63 for each in values):
        return list(values)
    names = (value.name if isinstance(value, enum.Enum) else value for value in values)
    return [name if isinstance(name, str) else repr(name) for name in names]


def _listed(values: Any) -> str:
    shown = [str(v) if isinstance(v, enum.Enum) else repr(v) for v in values[:_MOST_SHOWN]]
    return ", ".join(shown + ["..."] * (len(values) > _MOST_SHOWN))
