"""What annotations are written with. Pickles name these classes, `Number` included."""

from __future__ import annotations

import codecs
import operator
from typing import Annotated, Any, Literal, TypeAlias, TypeVar

from packed._core import LayoutError
from packed._literal_order import marker_hash

_T = TypeVar("_T")


class _Marker:
    """Compares by value, so that annotations which say the same are equal."""

    __slots__ = ("_arguments",)
    _arguments: tuple[Any, ...]

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and other._arguments == self._arguments

    def __hash__(self) -> int:
        return marker_hash(self._arguments)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), self._arguments

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(map(repr, self._arguments))})"


class _Count(_Marker):
    __slots__ = ()

    def __init__(self, count: int, /) -> None:
        self._arguments = (operator.index(count),)


class Length(_Count):
    """Makes an `Array`, `bytes` or `str` field exactly this many elements or bytes, inline.

    >>> sizeof(Annotated[Array[f32], Length(3)]), sizeof(Annotated[str, Length(8)])
    (12, 8)
    """

    __slots__ = ()


class Inline(_Count):
    """Keeps this many elements of a growable list, or bytes of `str` or `bytes`, in its parent.

    More than that move out to a block of their own, so this sets no limit.

    >>> class Route(PackedObject):
    ...     stops: Annotated[Array[u16], Inline(2)]
    >>> list(Route([1, 2, 3]).stops)
    [1, 2, 3]
    """

    __slots__ = ()


class Bits(_Count):
    """Makes an integer, `bool` or enum field a bitfield of this width.

    >>> class Header(PackedObject):
    ...     version: Annotated[u8, Bits(4)]
    ...     words: Annotated[u8, Bits(4)]
    >>> sizeof(Header)
    1
    """

    __slots__ = ()


class Scale(_Count):
    """Stores a `Decimal` with this many places, and up to 18 digits in all, in 8 bytes."""

    __slots__ = ()


class ByteOrder(_Marker):
    """Gives one field its own byte order.

    >>> bytes(Array[Annotated[u16, ByteOrder("big")]]([258])).hex()
    '0102'
    """

    __slots__ = ()

    def __init__(self, order: Literal["little", "big", "native"], /) -> None:
        if order not in ("little", "big", "native"):
            raise LayoutError(f'a byte order is "little", "big" or "native", not {order!r}')
        self._arguments = (order,)


class Encoding(_Marker):
    """The codec of a text field, and the character that fills its unused bytes.

    Text that is `terminated` is a C string: it ends at its first NUL, whatever follows.

    >>> bytes(Array[Annotated[str, Length(4), Encoding("ascii", pad=" ")]](["ab"]))
    b'ab  '
    """

    __slots__ = ()

    def __init__(self, codec: str = "utf-8", pad: str = "\0", terminated: bool = False) -> None:
        try:
            filler = pad.encode(codec)
        except (LookupError, UnicodeError) as error:
            raise LayoutError(f"Encoding({codec!r}, pad={pad!r}): {error}") from None
        name = codecs.lookup(codec).name
        if name in ("utf-16", "utf-32"):
            raise LayoutError(f"Encoding({codec!r}) needs a byte order: '{name}-le' or '{name}-be'")
        unit = {"utf-16": 2, "utf-32": 4}.get(name[:6], 1)
        if len(filler) != unit:
            size = "one byte" if unit == 1 else f"{unit} bytes"
            raise LayoutError(f"Encoding({codec!r}) needs a pad of {size}, and {pad!r} is not")
        if terminated and any(filler):
            raise LayoutError(f"terminated text ends in NUL, so it cannot be padded with {pad!r}")
        self._arguments = (name, pad, *[True] * bool(terminated))


class Unit(_Marker):
    """Stores a time as a count of "D", "s", "ms", "us" or "ns", and names a datetime's zone.

    >>> from datetime import datetime
    >>> sizeof(Annotated[datetime, Unit("ms", tz="UTC")])
    8
    """

    __slots__ = ()

    def __init__(self, unit: Literal["D", "s", "ms", "us", "ns"], /, tz: str | None = None) -> None:
        if not isinstance(unit, str) or not isinstance(tz, str | None):
            raise LayoutError('Unit takes names, as in Unit("ms", tz="Europe/Paris")')
        self._arguments = (unit,) if tz is None else (unit, tz)


class Number(_Marker):
    __slots__ = ()

    def __init__(self, name: str, /) -> None:
        self._arguments = (name,)

    def __repr__(self) -> str:
        return str(self._arguments[0])


class Reference(_Marker):
    __slots__ = ()

    def __init__(self) -> None:
        self._arguments = ()


class Unconverted(_Marker):
    __slots__ = ()

    def __init__(self) -> None:
        self._arguments = ()

    def __repr__(self) -> str:
        return "Strict"


class _Zero:
    """The default, for a field of any type, that leaves its bytes zero."""

    def __repr__(self) -> str:
        return "packed.ZERO"

    def __reduce__(self) -> str:
        return "ZERO"


ZERO: Any = _Zero()

Ref: TypeAlias = Annotated[_T, Reference()]
Strict: TypeAlias = Annotated[_T, Unconverted()]

i8: TypeAlias = Annotated[int, Number("i8")]
i16: TypeAlias = Annotated[int, Number("i16")]
i32: TypeAlias = Annotated[int, Number("i32")]
i64: TypeAlias = Annotated[int, Number("i64")]
u8: TypeAlias = Annotated[int, Number("u8")]
u16: TypeAlias = Annotated[int, Number("u16")]
u32: TypeAlias = Annotated[int, Number("u32")]
u64: TypeAlias = Annotated[int, Number("u64")]
f32: TypeAlias = Annotated[float, Number("f32")]
f64: TypeAlias = Annotated[float, Number("f64")]
text: TypeAlias = Annotated[str, Inline(15)]
