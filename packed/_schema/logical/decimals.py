"""A `Decimal` with a fixed number of places, stored as a count of its last place."""

from __future__ import annotations

import functools
import operator
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, Annotated, Any, SupportsIndex

from packed._core import LayoutError, TypeInfo, narrow_decimals, widen_decimals
from packed._markers import Scale
from packed._schema import factory
from packed._schema.factory import Order
from packed._schema.logical.base import Comparison, Logical, RowError, logical_type

if TYPE_CHECKING:
    from decimal import Decimal

    from numpy.typing import NDArray

DIGITS = 18
LARGEST = 10**DIGITS - 1
_PLAIN_TEXT = rf"^[-+]?\d{{1,{DIGITS}}}(\.\d{{1,{DIGITS}}})?$"


@functools.cache
def multiplier(scale: int) -> tuple[Decimal, Callable[[int, Decimal], Decimal]]:
    """The last place, and a function that multiplies a count by it whatever the context."""
    from decimal import Context, Decimal

    exact = Context(prec=2 * DIGITS + 2, Emin=-999, Emax=999, clamp=0)
    return Decimal(f"1e-{scale}"), exact.multiply


@logical_type
class Decimals(Logical):
    tag = "decimal"
    storage = ("int",)
    copies_to_arrow = True
    compares_columns = True

    def __init__(self, scale: int) -> None:
        from decimal import Decimal

        if type(scale) is not int or not 0 <= scale <= DIGITS:
            raise LayoutError(f"a Scale is 0 to {DIGITS} places, not {scale!r}")
        self.scale, self.classes = scale, (Decimal,)
        self.count_unit = f"1e-{scale}"
        self._decimal = Decimal

    @classmethod
    def declare(cls, base: Any, markers: dict[type, Any], order: Order) -> TypeInfo | None:
        if Scale not in markers or base is not getattr(sys.modules.get("decimal"), "Decimal", None):
            return None
        marker = markers.pop(Scale)
        decimals = cls(*marker._arguments)
        name = f"Decimal[{decimals.scale}]"
        return factory.over_number(decimals, name, Annotated[base, marker], "i64", order)

    def details(self) -> list[Any]:
        return [self.scale]

    def load(self, stored: int) -> Decimal:
        return self._decimal(f"{stored}e-{self.scale}")

    def store(self, value: object) -> int:
        """Uses no decimal context, whose precision could round the value."""
        if isinstance(value, SupportsIndex):
            value = self._decimal(operator.index(value))
        if not isinstance(value, self._decimal):
            raise TypeError(f"it takes a Decimal or an int, not {type(value).__name__}")
        number = self._decimal(value)  # a subclass may have methods of its own
        sign, digits, exponent = number.as_tuple()
        if not isinstance(exponent, int):
            raise ValueError("it is not a finite number")
        if not number:
            return 0
        if number.adjusted() + self.scale >= DIGITS:
            raise self._too_large()
        scaled = self._decimal((sign, digits, exponent + self.scale))
        if int(scaled) != scaled:
            raise self._too_fine()
        return int(scaled)

    def _too_large(self) -> OverflowError:
        return OverflowError(f"it has more than {DIGITS - self.scale} digits before the point")

    def _too_fine(self) -> ValueError:
        return ValueError(f"it has more than {self.scale} decimal places: round it first")

    def imported(self, value: Any) -> Any:
        """Text counts, and so do the shortest digits of a float, which a table was written with."""
        numpy = sys.modules.get("numpy")
        if isinstance(value, float) or (numpy and isinstance(value, numpy.floating)):
            bits = numpy.finfo(type(value)).nmant + 1 if numpy and type(value) is not float else 53
            if float("inf") > abs(value) >= 2.0**bits:
                raise ValueError(f"the float {value} may have been rounded: read it as text")
            value = str(value)
        if not isinstance(value, str):
            return value
        with suppress(ArithmeticError):
            if (number := self._decimal(value)).is_finite():
                return number
        raise ValueError(f"{value!r:.60} is not a finite number")

    def equal_to(self, number: object) -> Decimal | None:
        with suppress(AttributeError, OverflowError, TypeError, ValueError):
            top, bottom = number.real.as_integer_ratio()  # type: ignore[attr-defined]
            value = self.load(top * 10**self.scale // bottom)
            return value if value in {number} else None
        return None

    def shortcut(self) -> tuple[str, int, object]:
        return "decimal", self.scale, multiplier(self.scale)

    def sorts_as_stored(self) -> bool:
        return True

    def compares_as_stored(self) -> bool:
        return True

    def exact_classes(self) -> tuple[type, ...]:
        return (self._decimal,)

    def compared(
        self, column: NDArray[Any], compare: Comparison, value: Any
    ) -> NDArray[Any] | None:
        import numpy as np

        is_decimal = type(value) is self._decimal and value.is_finite()
        # A huge exponent would make a huge ratio.
        if not (type(value) is int or (is_decimal and abs(value.adjusted()) <= 2 * DIGITS)):
            return None
        top, bottom = value.as_integer_ratio()
        count, rest = divmod(top * 10**self.scale, bottom)
        if rest:  # it lies between two counts
            return np.where(column <= count, bool(compare(0, 1)), bool(compare(1, 0)))
        return compare(column, count)  # type: ignore[no-any-return]

    def to_arrow(self, column: NDArray[Any]) -> Any:
        import pyarrow as pa

        data = pa.allocate_buffer(16 * len(column))
        if not widen_decimals(column.data, data):  # bytes from elsewhere can hold any count
            self._rescaled(column, self.scale)
        return pa.Array.from_buffers(pa.decimal128(DIGITS, self.scale), len(column), [None, data])

    def _rescaled(self, counts: NDArray[Any], scale: int) -> NDArray[Any] | None:
        """From counts at another scale. None if that is too far from this one."""
        factor: int = 10 ** abs(self.scale - scale)
        if factor > 10**DIGITS:
            return None
        if scale > self.scale:
            coarser: NDArray[Any] = counts // factor
            if (inexact := coarser * factor != counts).any():
                raise RowError(int(inexact.argmax()), self._too_fine())
            return coarser
        most = LARGEST // factor
        if len(counts) and not -most <= int(counts.min()) <= int(counts.max()) <= most:
            outside = (counts < -most) | (counts > most)
            raise RowError(int(outside.argmax()), self._too_large())
        finer: NDArray[Any] = counts.astype("i8", copy=False) * factor
        return finer

    def from_numpy(self, array: NDArray[Any]) -> NDArray[Any] | None:
        import numpy as np

        if array.dtype.kind in "iu":
            return self._rescaled(array, 0)
        if array.dtype.kind != "f" or np.isnan(array).any():
            return None
        with np.errstate(all="ignore"):
            counts: NDArray[Any] = np.rint(array.astype("f8") * 10.0**self.scale)
            # No two numbers with so few digits are the same float.
            is_short = np.abs(counts) < 10.0 ** min(np.finfo(array.dtype).precision, 15)
            is_sure = is_short & ((counts / 10.0**self.scale).astype(array.dtype) == array)
            counts = counts.astype("i8")
        for row in np.flatnonzero(~is_sure):
            try:
                counts[row] = self.store(self.imported(array[row]))
            except (ValueError, OverflowError) as error:
                raise RowError(int(row), type(error)(f"{array[row]!s}: {error}")) from None
        return counts

    def from_arrow(self, array: Any) -> NDArray[Any] | None:
        import pyarrow as pa
        from pyarrow import compute

        kind = array.type
        if pa.types.is_integer(kind) or pa.types.is_floating(kind):
            return self.from_numpy(array.to_numpy())
        if kind in (pa.string(), pa.large_string(), pa.string_view()):
            texts = compute.ascii_trim_whitespace(array.cast(pa.large_string()))
            # Arrow lets longer numbers wrap.
            is_plain = compute.all(compute.match_substring_regex(texts, _PLAIN_TEXT)).as_py()
            return self._cast(texts) if is_plain else None
        if not pa.types.is_decimal(kind):
            return None
        counts = _counts_in(array)
        if counts is None:
            return self._cast(array) if kind.scale > self.scale else None
        return counts if kind.scale == self.scale else self._rescaled(counts, kind.scale)

    def from_arrow_into(self, array: Any, column: NDArray[Any]) -> bool:
        is_alike = getattr(array.type, "scale", None) == self.scale and column.dtype.isnative
        return is_alike and _narrowed(array, column)

    def _cast(self, array: Any) -> NDArray[Any] | None:
        """Has Arrow drop the places that are too many, which it refuses unless they are zeros."""
        import pyarrow as pa

        is_wide = pa.types.is_decimal256(array.type)
        if getattr(array.type, "scale", 0) - self.scale > (76 if is_wide else 38):
            return None
        wanted = pa.decimal256(76, self.scale) if is_wide else pa.decimal128(38, self.scale)
        try:
            return _counts_in(array.cast(wanted))
        except pa.ArrowInvalid:
            return None

    def from_other(self, other: Logical, column: NDArray[Any]) -> NDArray[Any] | None:
        return self._rescaled(column, other.scale) if isinstance(other, Decimals) else None


def _counts_in(decimals: Any) -> NDArray[Any] | None:
    import numpy as np

    counts = np.empty(len(decimals), np.int64)
    return counts if _narrowed(decimals, counts) else None


def _narrowed(decimals: Any, counts: NDArray[Any]) -> bool:
    """Copies the integers beneath a chunked array, and tells whether they all fit."""
    width, done = decimals.type.byte_width, 0
    for chunk in filter(len, decimals.chunks):
        data = chunk.buffers()[1].slice(chunk.offset * width, len(chunk) * width)
        if not narrow_decimals(data, counts[done : (done := done + len(chunk))].data):
            return False
    return True
