"""Text of a fixed size in UTF-16 or UTF-32, whose padding is wider than the core's one byte."""

from __future__ import annotations

from typing import Annotated, Any

from packed._core import LayoutError, TypeInfo
from packed._markers import Encoding, Length
from packed._schema import factory
from packed._schema.factory import Order
from packed._schema.logical.base import Logical, logical_type


@logical_type
class WideText(Logical):
    """It fills `size` bytes. With no `pad` it ends at its first NUL."""

    tag = "wide text"
    storage = ("bytes",)
    classes = (str,)

    def __init__(self, encoding: str, size: int, pad: str | None) -> None:
        self.encoding, self.size, self.pad = encoding, size, pad
        self.filler = (pad or "\0").encode(encoding)

    @classmethod
    def declare(cls, base: Any, markers: dict[type, Any], order: Order) -> TypeInfo | None:
        if base is not str or Length not in markers or Encoding not in markers:
            return None
        codec, pad, *terminated = markers[Encoding]._arguments
        unit = len(pad.encode(codec))
        if unit == 1:
            return None
        size = factory.count(markers, Length, 1)
        if size % unit:
            raise LayoutError(f"Length counts bytes, so in {codec} it is a multiple of {unit}")
        spelling = Annotated[str, Length(size), markers.pop(Encoding)]
        text = cls(codec, size, None if terminated else pad)
        return factory.leaf("bytes", f"str[{size}]", size, spelling, text)

    def details(self) -> list[Any]:
        return [self.encoding, self.size, self.pad]

    def load(self, stored: bytes) -> str:
        if self.pad is None:
            unit = len(self.filler)
            ends = (at for at in range(0, len(stored), unit) if stored.startswith(self.filler, at))
            stored = stored[: next(ends, None)]
        try:
            return stored.decode(self.encoding).rstrip(f"{self.pad or ''}\0")
        except UnicodeError:
            raise ValueError(f"not {self.encoding} text") from None

    def store(self, value: Any) -> bytes:
        if not isinstance(value, str):
            raise TypeError(f"it takes a str, not {type(value).__name__}")
        try:
            data = str.encode(value, self.encoding)
        except UnicodeError:
            raise ValueError(f"{self.encoding} cannot encode it") from None
        if len(data) > self.size:
            raise ValueError(f"it takes {len(data)} bytes in {self.encoding}")
        data += self.filler * ((self.size - len(data)) // len(self.filler))
        if self.load(data) != value:
            raise ValueError("part of it would be read as padding")
        return data
