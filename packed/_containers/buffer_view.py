"""`view`: one record over a buffer, which is the only row of a hidden array."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, SupportsIndex, TypeVar

from packed._containers.sequences import array_class
from packed._core import try_view
from packed._records.annotations import info_of
from packed._storage.mapped import over_buffer

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer

_T = TypeVar("_T")


def view(cls: type[_T], buffer: ReadableBuffer, offset: SupportsIndex = 0) -> _T:
    """One record over `buffer`, starting `offset` bytes in. Nothing is copied.

    The record is read-only if the buffer is. Otherwise a store to a field changes the buffer.

    >>> class Header(PackedObject, byteorder="big"):
    ...     length: u16
    >>> view(Header, bytes([9, 1, 2]), 1).length
    258
    """
    record = try_view(cls, buffer, offset)
    return _view_with_checks(cls, buffer, offset) if record is None else record


def _view_with_checks(cls: Any, buffer: ReadableBuffer, offset: SupportsIndex) -> Any:
    info = info_of(cls)
    info.view_class = array_class(info)
    return over_buffer(info.view_class, buffer, offset, 1, is_array=False)[0]
