"""Arrays over memory that others own: any buffer, or a mapped file."""

from __future__ import annotations

import os
from operator import index
from typing import TYPE_CHECKING, Any, Literal, Self, SupportsIndex, cast

from packed._schema.paths import require_bytes
from packed._storage.mapped_files import Lease, MappedFile, Request, map_array
from packed._storage.typed_buffers import check_declared_type

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer, StrOrBytesPath

    from packed._core import TypeInfo

_GIVE_COUNT = "give count={length} to leave out the last {extra}"
_CUT = 'check that this class wrote it; then partial="cut" removes the last {extra} for good'


class Overlaying:
    """The ways to make an `Array` over existing bytes."""

    __slots__ = ()

    @classmethod
    def from_buffer(
        cls, buffer: ReadableBuffer, offset: SupportsIndex = 0, count: SupportsIndex | None = None
    ) -> Self:
        """A fixed-length array over `buffer`, read-only if the buffer is.

        Without `count` it runs to the end of the buffer, which must not fall inside a record.
        """
        return over_buffer(cls, buffer, offset, count, True)  # type: ignore[no-any-return]

    @classmethod
    def map_file(
        cls,
        path: StrOrBytesPath,
        mode: Literal["r", "r+", "a"] = "r",
        offset: SupportsIndex = 0,
        count: SupportsIndex | None = None,
        *,
        partial: Literal["raise", "ignore", "cut"] = "raise",
        sparse: bool = False,
    ) -> Self:
        """An array over a file, whose pages are read only when they are touched.

        Mode "r+" writes through to the file. Mode "a" also creates it and appends to it.
        `offset` and `count` are as in `from_buffer`. If the file ends inside a record, a reader
        leaves that out with `partial="ignore"`, and mode "a" cuts it off with `partial="cut"`.
        A writable mapping reserves disk for the file's holes, unless `sparse` is true.
        """
        element, name, start = _element_with_bytes(cls), os.fsdecode(path), index(offset)
        if mode not in ("r", "r+", "a"):
            raise ValueError(f'mode must be "r", "r+" or "a", not {mode!r}')
        lenient = "cut" if mode == "a" else "ignore"
        if partial not in ("raise", lenient):
            raise ValueError(
                f'in mode "{mode}", partial must be "raise" or "{lenient}", not {partial!r}'
            )
        if mode == "a" and count is not None:
            raise ValueError('mode "a" appends at the end of the file, so it takes no count')
        if not 0 <= start < 2**63:
            _length(element, name, 0, start, count)
        request = Request(name, mode, start, None if count is None else index(count), sparse)
        advice = _CUT if mode == "a" else _GIVE_COUNT + ', or partial="ignore"'

        def measure(size: int) -> int:
            return _length(element, name, size, start, count, advice if partial == "raise" else "")

        return cast(Self, map_array(cls, request, measure))

    def refresh(self: Any) -> int:
        """Takes in the whole records that have been added to a mapped file; returns how many."""
        file = _backing_of(self, "refresh")
        if not isinstance(file, MappedFile | Lease):
            raise TypeError(f"this {type(self).__name__} is not over a file, so it cannot grow")
        return file.refresh(self)


class Closing:
    """What a container over a file, a buffer or shared memory can do with it."""

    __slots__ = ()

    @classmethod
    def _over_columns(cls: Any, columns: tuple[ReadableBuffer, ...], count: int) -> Any:
        """A read-only container over buffers that are their owner's to close."""
        container = cls._copy_class()._over(columns, count, True)
        container._backing = _Borrowed()
        return container

    def flush(self: Any) -> None:
        """Waits until the changes to a mapped file are on disk."""
        root = self._window[0] if self._role == "slice" else self
        backing = _backing_of(root, "flush")
        len(root)  # raises once closed
        if isinstance(backing, MappedFile | Lease):
            backing.flush(root)

    def close(self) -> None:
        """Lets go of the memory. Views that remain raise `ValueError` from then on.

        Raises `BufferError`, and stays open, while a NumPy array or other export is alive.
        """
        backing = _backing_of(self, "close")
        cast(Any, self)._close()
        backing.close()

    def __enter__(self) -> Self:
        _backing_of(self, "close")
        len(cast(Any, self))  # raises once closed
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


class _Borrowed:
    """The backing of an array over a buffer, which is its owner's to close."""

    __slots__ = ()

    def close(self) -> None:
        pass


_BORROWED = _Borrowed()


def _backing_of(container: Any, verb: str) -> Any:
    name = container._root_class.__name__
    if container._role != "root":
        raise TypeError(f"cannot {verb} a part of a container or record: {verb} the whole of it")
    if container._backing is None:
        raise TypeError(f"this {name} owns its memory, so there is nothing to {verb}")
    return container._backing


def over_buffer(
    cls: Any,
    buffer: ReadableBuffer,
    offset: SupportsIndex,
    count: SupportsIndex | None,
    is_array: bool,
) -> Any:
    element, start = _element_with_bytes(cls), index(offset)
    if (type(buffer) is bytearray or type(buffer) is bytes) and buffer:  # which declare no type
        return _borrowing(
            cls, buffer, start, _length(element, "the buffer", len(buffer), start, count)
        )
    data = typed = memoryview(buffer)
    try:
        data = _bytes_of(typed)
        length = _length(element, "the buffer", len(data), start, count)
        check_declared_type(element, typed, start, length, is_array)
    except Exception:
        data.release()  # or the traceback would keep the buffer from being closed
        typed.release()
        raise
    # The collector can follow an exporter that keeps its own view, but not through a memoryview.
    exporter = (
        buffer if typed.obj is buffer and data.nbytes and hasattr(buffer, "__dict__") else data
    )
    return _borrowing(cls, exporter, start, length, data.readonly)


def _borrowing(cls: Any, exporter: object, start: int, length: int, readonly: bool = False) -> Any:
    array = cls._copy_class()._over((exporter,), length, readonly, start)
    array._backing = _BORROWED
    return array


def _element_with_bytes(cls: Any) -> TypeInfo:
    element: TypeInfo | None = getattr(cls, "_element", None)
    if element is None:
        raise TypeError(f"{cls.__name__} needs an element type: write {cls.__name__}[T]")
    require_bytes(element)
    return element


def _bytes_of(data: memoryview) -> memoryview:
    # Field names stand between colons in a format; an "O" elsewhere is a pointer to an object.
    if "O" in data.format and "O" in "".join(data.format.split(":")[::2]):
        raise TypeError("the buffer holds Python objects, which cannot be viewed as bytes")
    if data.nbytes == 0:
        return memoryview(b"" if data.readonly else bytearray())
    if not data.c_contiguous:
        raise ValueError("the buffer is not contiguous: copy it first")
    return data.cast("B")


def require_room(element: TypeInfo, size: int, start: int) -> None:
    """Raises unless a buffer of `size` bytes has an element at `start`."""
    _length(element, "the buffer", size, start, 1)


def _length(
    element: TypeInfo,
    source: str,
    size: int,
    start: int,
    count: SupportsIndex | None,
    advice: str = _GIVE_COUNT,
) -> int:
    """How many elements a source of `size` bytes has. Without `advice`, it may end inside one."""
    if start < 0:
        raise ValueError(f"offset must not be negative, and is {start}")
    if count is not None:
        length = index(count)
        if length < 0:
            raise ValueError(f"count must not be negative, and is {length}")
        needed = length * element.size
        if start + needed > size:
            what = element.name if length == 1 else f"{length} x {element.name}"
            where = f" at offset {start} ({start + needed} in all)" if start else ""
            raise ValueError(f"{what} needs {needed} bytes{where}, but {source} has {size}")
        return length
    if start > size:
        raise ValueError(f"offset {start} is past the end of {source}, which has {size} bytes")
    if element.size == 0:
        raise ValueError(f"{element.name} has no bytes to count by: give count=")
    length, extra = divmod(size - start, element.size)
    if extra and advice:
        where = f" ({size - start} after offset {start})" if start else ""
        raise ValueError(
            f"{source} has {size} bytes{where} and ends inside a {element.size}-byte "
            f"{element.name}: {advice.format(length=length, extra=extra)}"
        )
    return length
