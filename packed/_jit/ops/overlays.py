"""`packed.view` in compiled code: a record over a buffer, or over an Array of bytes."""

from typing import Any

from numba.core import types

from packed._core import TypeInfo
from packed._jit.codegen import fingerprints
from packed._jit.codegen.emit import NULL, WORD, Code, Value
from packed._jit.codegen.errors import Refusal
from packed._jit.types.base import NUMBER, Keyed
from packed._jit.types.positions import WRITE, Overlay, Position, Root, address
from packed._jit.types.views import ARRAY, Sequence


class InBytes(Keyed, Position):
    """Within a record laid over a container of bytes, which may move or shrink meanwhile."""

    container: Any

    def members(self) -> dict[str, Any]:
        return {"container": self.container, "start": NUMBER, "offset": NUMBER}

    def _first(self, code: Code, position: Value) -> Value:
        container, start = code.part(position, "container"), code.get(position, "start")
        length, epoch = container.type.measure(code, container)
        _require_room(code, self.info, start, length)
        first: Value = container.type.element(code, container, start, epoch)
        return first

    def address(self, code: Code, position: Value) -> Any:
        return code.at(address(code, self._first(code, position)), code.get(position, "offset"))

    def root(self, code: Code, position: Value) -> Value:
        first = self._first(code, position)
        root: Value = first.type.root(code, first)
        return root

    def writable(self, code: Code, position: Value) -> Any:
        first = self._first(code, position)
        return first.type.writable(code, first)


def _require_room(code: Code, info: TypeInfo, start: Any, length: Any) -> None:
    fits = code.compare(start, "<=", code.add(length, -info.size))
    message = f"{info.name} needs {info.size} bytes, which the buffer lacks there"
    code.require(fits, ValueError, message)


def _is_bytes(kind: Any) -> bool:
    if isinstance(kind, Sequence):
        element = kind.item.info
        is_contiguous = kind.family == ARRAY and not getattr(kind, "is_stepped", False)
        return is_contiguous and element.kind in ("int", "uint") and element.size == 1
    if not isinstance(kind, types.Buffer):
        return False
    return kind.dtype in (types.uint8, types.int8) and (kind.ndim, kind.layout) == (1, "C")


def position_over(code: Code, info: TypeInfo, buffer: Value, start: Any) -> Value:
    """Of a record that begins `start` bytes into `buffer`, once it is known to fit."""
    kind, key = buffer.type, fingerprints.key_of(info)
    if not _is_bytes(kind):
        raise Refusal(
            "in compiled code, view() needs contiguous bytes: bytes, a bytearray, an mmap, an "
            f"Array[u8] or a uint8 array, not {kind}"
        )
    code.require(code.compare(start, ">=", WORD(0)), ValueError, "offset must not be negative")
    if isinstance(kind, Sequence):
        _require_room(code, info, start, kind.measure(code, buffer)[0])
        return code.make(InBytes(key, kind), container=buffer, start=start)
    _require_room(code, info, start, code.get(buffer, "nitems"))
    keeper, parent = (
        code.builder.bitcast(code.get(buffer, n), NULL.type) for n in ("meminfo", "parent")
    )
    return code.make(
        Overlay(key),
        root=code.make(Root(), rights=WRITE if kind.mutable else 0, keeper=keeper),
        base=code.at(code.get(buffer, "data"), start),
        source=NULL if isinstance(kind, types.Array) else parent,
    )
