"""Text of a fixed size, padded or terminated, and text and bytes that can grow."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated, Any

from packed import _core
from packed._core import LayoutError, TypeInfo
from packed._markers import Encoding, Inline, Length
from packed._schema import factory
from packed._schema.factory import Order
from packed._schema.logical.base import Logical, RowError, Strings, logical_type

if TYPE_CHECKING:
    from numpy.typing import NDArray

# The encodings that have ASCII as it is, and whose bytes sort as their code points do.
HIGHEST_CODE_POINT = {"utf-8": 0x10FFFF, "iso8859-1": 0xFF, "ascii": 0x7F}


def string_array(texts: Strings, indices: NDArray[Any] | None = None) -> NDArray[Any]:
    """UTF-8 text as a `StringDType` array: all of it, or that at some `int64` indices."""
    import numpy as np

    array = np.empty(len(texts.offsets) - 1 if indices is None else len(indices), "T")
    api = np._core.multiarray._ARRAY_API  # type: ignore[attr-defined]
    address = array.__array_interface__["data"][0]
    _core.fill_string_array(api, array.dtype, address, array.itemsize, *texts, indices)
    return array


def gathered(values: list[Any]) -> tuple[Strings, NDArray[Any]] | None:
    """Plain `str`s as UTF-8, and which are not None. It gives up on any other value."""
    import numpy as np

    valid = np.empty(len(values), bool)
    found = _core.gather_strs(values, valid)
    return None if found is None else (Strings(*found), valid)


@logical_type
class Text(Logical):
    """With no `encoding` the values are bytes."""

    tag = "text"
    storage = ("text", "blob")

    def __init__(self, encoding: str | None, grows: bool = False) -> None:
        "".encode(encoding or "utf-8")  # raises for an unknown encoding
        self.encoding, self.grows = encoding, grows
        self.classes = (str,) if encoding else (bytes, bytearray, memoryview)

    @classmethod
    def declare(cls, base: Any, markers: dict[type, Any], order: Order) -> TypeInfo | None:
        if base is str and Length in markers:
            codec, pad, *terminated = markers.get(Encoding, Encoding())._arguments
            if len(pad.encode(codec)) > 1:
                return None  # it is wide text
            size, encoding = factory.count(markers, Length, 1), markers.pop(Encoding, Encoding())
            spelling: Any = Annotated[str, Length(size), encoding]
            padding = None if terminated else pad.encode(codec)
            return factory.leaf("text", f"str[{size}]", size, spelling, cls(codec), pad=padding)
        if (base is not str and base is not bytes) or Inline not in markers or Length in markers:
            return None
        if base is str and markers.pop(Encoding, Encoding()) != Encoding():
            raise LayoutError("growable text is UTF-8: an Encoding needs a Length")
        room = max(factory.count(markers, Inline, 0), 15)
        name = ("text" if base is str else "growable bytes") + (f"[{room}]" * (room > 15))
        logical = cls("utf-8" if base is str else None, True)
        return factory.leaf("blob", name, room, Annotated[base, Inline(room)], logical)

    def details(self) -> list[Any]:
        return [self.encoding, self.grows]

    def load(self, stored: bytes) -> str | bytes:
        try:
            return stored.decode(self.encoding) if self.encoding else stored
        except UnicodeError:
            raise ValueError(f"not {self.encoding} text") from None

    def store(self, value: Any) -> Any:
        if not isinstance(value, str):
            raise TypeError(f"it takes a str, not {type(value).__name__}")
        try:
            return str.encode(value, self.encoding or "")
        except UnicodeError:
            raise ValueError(f"{self.encoding} cannot encode it") from None

    def shortcut(self) -> tuple[str, int, object]:
        if self.encoding in HIGHEST_CODE_POINT:
            return "text", HIGHEST_CODE_POINT[self.encoding], None
        return ("none" if self.encoding else "stored"), 0, None

    def sorts_as_stored(self) -> bool:
        return self.encoding is None or self.encoding in HIGHEST_CODE_POINT

    def compares_as_stored(self) -> bool:
        return self.sorts_as_stored()

    def exact_classes(self) -> tuple[type, ...]:
        return self.classes[:1] if self.sorts_as_stored() else ()

    def is_utf8(self, column: Strings) -> bool:
        """Whether the bytes are the same text in UTF-8 as in this encoding."""
        start, end = column.offsets[0], column.offsets[-1]
        if column.data[start:end].max(initial=0) < 0x80:
            return self.encoding in HIGHEST_CODE_POINT
        if self.encoding != "utf-8":
            return False
        try:
            str(column.data[start:end].data, "utf-8")
        except UnicodeError:
            return False
        first_bytes = column.data.take(column.offsets[column.offsets < end], mode="clip")
        return not (first_bytes & 0xC0 == 0x80).any()

    def to_numpy(self, column: Strings) -> NDArray[Any] | None:
        return string_array(column) if self.encoding and self.is_utf8(column) else None

    def to_arrow(self, column: Strings) -> Any:
        import pyarrow as pa

        if self.encoding and not self.is_utf8(column):
            return None
        if len(column.data) < 2**31:
            kind = pa.string() if self.encoding else pa.binary()
            column = column._replace(offsets=column.offsets.astype("i4", copy=False))
        else:
            kind = pa.large_string() if self.encoding else pa.large_binary()
        buffers = [None, *map(pa.py_buffer, column)]
        return pa.Array.from_buffers(kind, len(column.offsets) - 1, buffers)

    def to_pandas(self, column: Strings, optional: bool) -> Any:
        import pandas as pd

        kind = pd.Series([""]).dtype  # what this pandas makes of text
        # Optional text of a fixed size keeps its None, where that dtype has NaN.
        if getattr(kind, "storage", None) != "pyarrow" or (optional and not self.grows):
            return None
        array = self.to_arrow(column) if self.encoding else None
        return None if array is None else kind.__from_arrow__(array)

    def _taken(self, column: Strings, is_text: bool) -> Strings | None:
        """The column if its strings can be stored as they are.

        Binary strings count as text, since many tables do not mark the difference.
        """
        if self.is_utf8(column) if self.encoding else not is_text:
            return column
        if self.encoding == "utf-8":
            for row, stored in enumerate(column.tolist()):
                if stored.decode(errors="replace").encode() != stored:
                    raise RowError(row, ValueError(f"{stored!r:.60} is not UTF-8 text"))
        return None

    def from_numpy(self, array: NDArray[Any]) -> Strings | None:
        import numpy as np

        is_text = array.dtype.kind in "TU"
        if array.dtype.kind not in ("TU" if self.encoding else "S"):
            return None
        if array.dtype.kind == "T":
            api = np._core.multiarray._ARRAY_API  # type: ignore[attr-defined]
            is_plain = type(array) is np.ndarray and not hasattr(array.dtype, "na_object")
            found = _core.gather_string_array(api, array) if is_plain else None
            return None if found is None else self._taken(Strings(*found), is_text)
        lengths = np.strings.str_len(array)
        array = np.ascontiguousarray(array, array.dtype.newbyteorder("="))
        units = array.view("u4" if is_text else "u1").reshape(len(array), -1)
        if is_text and units.max(initial=0) >= 0x80:
            return None
        data = units[np.arange(units.shape[1]) < lengths[:, np.newaxis]].astype("u1", copy=False)
        return self._taken(Strings(np.concatenate([[0], lengths.cumsum()]), data), is_text)

    def from_arrow(self, array: Any) -> Strings | None:
        import numpy as np
        import pyarrow as pa

        is_text = array.type in (pa.string(), pa.large_string(), pa.string_view())
        is_narrow = array.type in (pa.string(), pa.binary()) and array.num_chunks == 1
        if not is_text and array.type not in (pa.binary(), pa.large_binary(), pa.binary_view()):
            return None
        if not is_narrow:
            array = array.cast(pa.large_string() if is_text else pa.large_binary())
        whole = array.chunk(0) if array.num_chunks == 1 else array.combine_chunks()
        _, starts, data = whole.buffers()
        size = 4 if is_narrow else 8
        offsets = np.frombuffer(starts, f"i{size}", len(whole) + 1, whole.offset * size)
        return self._taken(Strings(offsets, np.frombuffer(data or b"", "u1")), is_text)

    def from_other(self, other: Logical, column: Any) -> Strings | None:
        if not isinstance(other, Text) or (other.encoding and not other.is_utf8(column)):
            return None
        return self._taken(column, other.encoding is not None)
