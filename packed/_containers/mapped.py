"""Records and arrays over memory that others own: any buffer, or a mapped file."""

from __future__ import annotations

import mmap
import os
import stat
from operator import index
from typing import TYPE_CHECKING, Any, Literal, Self, SupportsIndex, TypeVar, cast

from packed._core import try_view
from packed._types.annotations import info_of
from packed._types.paths import require_bytes
from packed._types.registry import array_class

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer, StrOrBytesPath

    from packed._core import TypeInfo

_T = TypeVar("_T")


def view(cls: type[_T], buffer: ReadableBuffer, offset: SupportsIndex = 0) -> _T:
    """One record over `buffer`, starting `offset` bytes in. Nothing is copied."""
    record = try_view(cls, buffer, offset)
    return _view_with_checks(cls, buffer, offset) if record is None else record


def _view_with_checks(cls: Any, buffer: ReadableBuffer, offset: SupportsIndex) -> Any:
    info = info_of(cls)
    info.view_class = array_class(info)
    return info.view_class.from_buffer(buffer, offset, 1)[0]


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
        element = _element_with_bytes(cls)
        data = _bytes_of(buffer)
        start, length = _extent(element, "the buffer", len(data), offset, count)
        rows = data[start : start + length * element.size]
        return cast(Self, _array_over(cls, rows, length, _Borrowed()))

    @classmethod
    def map_file(
        cls,
        path: StrOrBytesPath,
        mode: Literal["r", "r+"] = "r",
        offset: SupportsIndex = 0,
        count: SupportsIndex | None = None,
    ) -> Self:
        """A fixed-length array over a file, whose pages are read only when they are touched.

        Mode "r+" writes through to the file. `offset` and `count` are as in `from_buffer`.
        """
        element = _element_with_bytes(cls)
        if mode not in ("r", "r+"):
            raise ValueError(f'mode must be "r" or "r+", not {mode!r}; the file must exist already')
        name = os.fsdecode(path)
        # Ask before opening: opening a pipe would wait for a writer.
        kind = os.stat(path).st_mode
        if not stat.S_ISREG(kind) and not stat.S_ISDIR(kind):
            raise ValueError(f"{name} is not a regular file: read it and use from_buffer")
        with open(path, mode + "b", buffering=0) as file:
            start, length = _extent(element, name, os.fstat(file.fileno()).st_size, offset, count)
            size = length * element.size
            if size == 0:  # an empty range cannot be mapped
                nothing = memoryview(b"" if mode == "r" else bytearray())
                return cast(Self, _array_over(cls, nothing, length, _Borrowed()))
            lead = start % mmap.ALLOCATIONGRANULARITY
            access = mmap.ACCESS_READ if mode == "r" else mmap.ACCESS_WRITE
            pages = mmap.mmap(file.fileno(), lead + size, access=access, offset=start - lead)
        return cast(Self, _array_over(cls, memoryview(pages)[lead:], length, _MappedFile(pages)))


class Closing:
    """What a container over a file, a buffer or shared memory can do with it."""

    __slots__ = ()

    @classmethod
    def _over_columns(cls: Any, columns: tuple[ReadableBuffer, ...], count: int) -> Any:
        """A read-only container over buffers that are their owner's to close."""
        container = cls._copy_class()._over(columns, count, True)
        container._backing = _Borrowed()
        return container

    def flush(self) -> None:
        """Waits until the changes to a mapped file are on disk."""
        root: Any = self
        while root._role == "slice":
            root = root._window[0]
        backing = _backing_of(root, "flush")
        len(root)  # raises once closed
        backing.flush()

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
    """The backing of an array over a buffer, which is its owner's to flush and close."""

    __slots__ = ()

    def flush(self) -> None:
        pass

    def close(self) -> None:
        pass


class _MappedFile:
    __slots__ = ("_pages",)

    def __init__(self, pages: mmap.mmap) -> None:
        self._pages = pages

    def flush(self) -> None:
        self._pages.flush()

    def close(self) -> None:
        self._pages.close()


def _backing_of(container: Any, verb: str) -> Any:
    name = container._root_class.__name__
    if container._role != "root":
        raise TypeError(f"cannot {verb} a part of a container or record: {verb} the whole of it")
    if container._backing is None:
        raise TypeError(f"this {name} owns its memory, so there is nothing to {verb}")
    return container._backing


def _array_over(cls: Any, rows: memoryview, count: int, backing: object) -> Any:
    array = cls._copy_class()._over((rows,), count, rows.readonly)
    array._backing = backing
    return array


def _element_with_bytes(cls: Any) -> TypeInfo:
    element: TypeInfo | None = getattr(cls, "_element", None)
    if element is None:
        raise TypeError(f"{cls.__name__} needs an element type: write {cls.__name__}[T]")
    require_bytes(element)
    return element


def _bytes_of(buffer: ReadableBuffer) -> memoryview:
    data = memoryview(buffer)
    # Field names stand between colons in a format; an "O" elsewhere is a pointer to an object.
    if "O" in data.format and "O" in "".join(data.format.split(":")[::2]):
        raise TypeError("the buffer holds Python objects, which cannot be viewed as bytes")
    if data.nbytes == 0:
        return memoryview(b"" if data.readonly else bytearray())
    if not data.c_contiguous:
        raise ValueError("the buffer is not contiguous: copy it first")
    return data.cast("B")


def _extent(
    element: TypeInfo, source: str, size: int, offset: SupportsIndex, count: SupportsIndex | None
) -> tuple[int, int]:
    """The checked offset and count of the elements in a source of `size` bytes."""
    start = index(offset)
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
        return start, length
    if start > size:
        raise ValueError(f"offset {start} is past the end of {source}, which has {size} bytes")
    if element.size == 0:
        raise ValueError(f"{element.name} has no bytes to count by: give count=")
    length, extra = divmod(size - start, element.size)
    if extra:
        where = f" ({size - start} after offset {start})" if start else ""
        raise ValueError(
            f"{source} has {size} bytes{where} and ends inside a {element.size}-byte "
            f"{element.name}: give count={length} to leave out the last {extra}"
        )
    return start, length
