"""Types as NumPy sees them, and the bytes of many values as a matrix with a row for each."""

from __future__ import annotations

import functools
import sys
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from packed._columns.pep3118 import Piece, pieces
from packed._core import Field, TypeInfo
from packed._schema.logical.times import in_utc
from packed._schema.paths import unknown_kind

Bytes: TypeAlias = NDArray[np.uint8]  # the last axis is one value's bytes, and is contiguous


def dtype_of(info: TypeInfo) -> np.dtype[Any]:
    if info.logical and info.logical.view_dtype:
        dtype = _in_order(info.logical.view_dtype, info.big_endian)
        return dtype if getattr(info.logical, "zone", None) is None else in_utc(dtype)
    if info.logical and info.logical.count_unit:
        return np.dtype([("count", number_dtype(info)), (info.logical.count_unit, "u1", (0,))])
    if info.stores_number:
        return number_dtype(info)
    if info.kind == "text":
        return np.dtype(f"S{info.size}")
    if info.element is not None:
        element = dtype_of(info.element)
        return np.dtype((element.base, (info.length, *element.shape)))
    if info.has_fields:
        found = pieces(info)
        return np.dtype(
            {
                "names": [piece.name for piece in found],
                "formats": [_piece_dtype(piece) for piece in found],
                "offsets": [piece.offset for piece in found],
                "itemsize": info.size,
            }
        )
    if info.kind in ("bytes", "lock", "none"):
        return np.dtype(f"V{info.size}")  # not "S", which drops trailing NULs
    raise unknown_kind(info)


def number_dtype(info: TypeInfo) -> np.dtype[Any]:
    """The dtype of the stored number, whatever it means."""
    return _in_order(f"{info.kind[0]}{info.size}", info.big_endian)


@functools.cache
def _in_order(name: str, big_endian: bool) -> np.dtype[Any]:
    dtype = np.dtype(name)
    return dtype if big_endian == (sys.byteorder == "big") else dtype.newbyteorder()


def _piece_dtype(piece: Piece) -> np.dtype[Any]:
    if piece.info is not None:
        return dtype_of(piece.info)
    return np.dtype("u1" if piece.size == 1 else f"V{piece.size}")


def region(container: Any, offset: int, size: int, writable: bool = False) -> Bytes:
    """A view of one byte range of every element. The container cannot grow while it lives."""
    return np.asarray(memoryview(container._region(offset, size, writable)))


def typed(data: Bytes, dtype: np.dtype[Any]) -> NDArray[Any]:
    if dtype.itemsize == 0:
        return np.zeros(data.shape[:-1], dtype)
    return data.view(dtype)[..., 0]


def bytes_of(values: NDArray[Any]) -> Bytes:
    return values[..., np.newaxis].view(np.uint8)


def _whole_values(data: Bytes) -> NDArray[Any]:
    """With each value as one item, which moves faster than bytes and never tears if aligned."""
    return typed(data, _item_of_size(data.shape[-1]))


@functools.lru_cache(256)
def _item_of_size(size: int) -> np.dtype[Any]:
    return np.dtype(f"u{size}" if size in (1, 2, 4, 8) else f"V{size}")


def copy_bytes(target: Bytes, source: Bytes) -> None:
    if target.shape[-1]:
        _whole_values(target)[...] = _whole_values(source)


def selected_rows(data: Bytes, mask: NDArray[np.bool_]) -> Bytes:
    return bytes_of(_whole_values(data)[mask]) if data.shape[-1] else data[mask]


def spread_rows(data: Bytes, mask: NDArray[np.bool_]) -> Bytes:
    """The reverse of `selected_rows`, with zeros in the other rows."""
    if len(data) == len(mask):
        return data
    rows = np.zeros((len(mask), data.shape[-1]), np.uint8)
    if data.size:
        _whole_values(rows)[mask] = _whole_values(data)
    return rows


def put(target: Bytes, field: Field, data: Bytes) -> None:
    """Stores a field's bytes; of a bitfield, only its own bits."""
    if field.bit_width:
        data = target & ~used_bits(field) | data
    copy_bytes(target, data)


def used_bits(field: Field) -> Bytes:
    """A mask over one value, clear for padding, locks and the bits of other fields."""
    return np.frombuffer(field.info.used_bits(field.bit_offset, field.bit_width), np.uint8)


def _bit_positions(field: Field) -> list[int]:
    """For each byte of a bitfield, the bit of the value that its lowest bit stands for."""
    if field.info.big_endian:
        end = field.bit_offset + field.bit_width
        return [end - 8 * (index + 1) for index in range(field.size)]
    return [8 * index - field.bit_offset for index in range(field.size)]


def pack_bits(values: NDArray[Any], field: Field) -> Bytes:
    bits = values.astype(np.uint64) & np.uint64((1 << field.bit_width) - 1)
    data = np.empty((len(values), field.size), np.uint8)
    for index, position in enumerate(_bit_positions(field)):
        data[:, index] = bits >> position if position >= 0 else bits << -position
    return data


def unpack_bits(data: Bytes, field: Field) -> NDArray[Any]:
    size = field.info.size
    bits = np.zeros(len(data), f"u{size}")
    for index, position in enumerate(_bit_positions(field)):
        byte = data[:, index].astype(bits.dtype)
        bits |= byte << position if position >= 0 else byte >> -position
    # Up to the top and back, which drops the neighbours' bits and extends a sign.
    spare = 8 * size - field.bit_width
    bits <<= spare
    values: NDArray[Any] = (
        bits.view(f"i{size}" if field.info.stores_signed else bits.dtype) >> spare
    )
    return values.astype(bool) if field.info.kind == "bool" else values
