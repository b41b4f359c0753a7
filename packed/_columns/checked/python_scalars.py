"""Single values of a column: Python's own, with what NumPy's scalars are used for added."""

from __future__ import annotations

import datetime as dt
import functools
import operator
from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np

from packed._columns.checked import ufuncs
from packed._columns.checked.time_operands import in_zone
from packed._schema.logical.times import EPOCH, MICROSECOND


class Integer(int):
    """An `int` that also has the attributes of NumPy's integer, and is one to a ufunc."""

    __slots__ = ()
    dtype: ClassVar[np.dtype[Any]]

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self.dtype.type(int(self)), name)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        operands = list(map(numpy_integer, inputs))
        if all(isinstance(each, int | np.integer) for each in operands) and "out" not in options:
            return ufuncs.call(ufunc, method, operands, options)
        return getattr(ufunc, method)(*operands, **options)

    def __reduce__(self) -> tuple[type, tuple[int]]:
        return int, (int(self),)


@functools.cache
def integer_class(scalar: type) -> type[Integer]:
    return type("Integer", (Integer,), {"__slots__": (), "dtype": np.dtype(scalar)})


def numpy_integer(value: Any) -> Any:
    return value.dtype.type(int(value)) if isinstance(value, Integer) else value


def _instant_method(name: str) -> Callable[[Instant, Any], Any]:
    def method(self: Instant, other: Any) -> Any:
        if isinstance(other, Instant):
            other = other.asm8
        if not isinstance(other, np.ndarray | np.generic):
            return getattr(dt.datetime, name)(self, other)
        if other.__array_priority__ > self.__array_priority__:
            return NotImplemented
        result = getattr(self.asm8, name)(other)
        is_instant = isinstance(result, np.datetime64) and self.tzinfo is not None
        return instant(result, self.tzinfo) if is_instant else result  # type: ignore[arg-type]

    return method


class Instant(dt.datetime):
    """An aware `datetime` that also has the attributes and operators of `datetime64`, in UTC.

    pandas needs those of whatever it reads from an array, and `datetime64` cannot be subclassed.
    """

    __array_priority__ = 0.5  # an ordinary array leaves its operators to this class
    __hash__ = dt.datetime.__hash__

    @functools.cached_property
    def asm8(self) -> np.datetime64:
        """The `datetime64`, under pandas' name for it."""
        epoch = EPOCH.replace(tzinfo=self.tzinfo and dt.UTC)
        return np.datetime64((self.item() - epoch) // MICROSECOND, "us")

    dtype = property(operator.attrgetter("asm8.dtype"))
    astype = property(operator.attrgetter("asm8.astype"))
    view = property(operator.attrgetter("asm8.view"))

    def item(self) -> dt.datetime:
        return dt.datetime.combine(self.date(), self.timetz())

    def __reduce_ex__(self, protocol: Any) -> Any:
        return self.item().__reduce_ex__(protocol)

    def __repr__(self) -> str:
        return repr(self.item())


for _name in ("eq", "ne", "lt", "le", "gt", "ge", "add", "radd", "sub", "rsub"):
    setattr(Instant, f"__{_name}__", _instant_method(f"__{_name}__"))


def instant(time: np.datetime64, zone: dt.tzinfo) -> Instant | np.datetime64:
    """An aware `datetime` for a time in UTC, or the time as it is if Python has none."""
    local = in_zone(time.item(), zone)
    if not isinstance(local, dt.datetime):
        return time
    found = Instant(*local.timetuple()[:6], local.microsecond, zone, fold=local.fold)
    found.asm8 = time
    return found
