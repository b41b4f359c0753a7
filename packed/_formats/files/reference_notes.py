"""The notes on references, for a file that is written or read in parts.

A note is about a whole column, as arrow_references.py describes. So the notes of the parts are
joined for saving, and each part that is read gets its share.
"""

from __future__ import annotations

import base64
import json
import zlib
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from packed._formats.arrow.arrow_references import NOTE, count_decimals
from packed._formats.arrow.arrow_types import is_list, pa, with_item

_NO_VALUES = b"packed.no_values"  # marks a field while parts are joined, and is never stored


def part_field(field: Any, array: Any) -> Any:
    """The field of a part, for `joined_field`. Without values, it has no say in the type."""
    kind = field.type
    if array.null_count == len(array):
        return field.with_metadata({**(field.metadata or {}), _NO_VALUES: b""})
    if pa.types.is_struct(kind):
        kind = pa.struct(map(part_field, kind, array.flatten()))
    elif is_list(kind):
        kind = with_item(kind, part_field(kind.value_field, array.flatten()))
    return field.with_type(kind)


def joined_field(fields: Sequence[Any], label: str) -> Any:
    """The field for a column whose parts have these. Raises TypeError if no one type holds them."""
    if not (telling := [f for f in fields if _NO_VALUES not in (f.metadata or ())]):
        metadata = {key: text for key, text in fields[0].metadata.items() if key != _NO_VALUES}
        return fields[0].with_metadata(metadata)
    fields = telling
    first, kinds = fields[0], [field.type for field in fields]
    notes = [json.loads((field.metadata or {}).get(NOTE, "{}")) for field in fields]
    kind = _joined_type(kinds, label)
    if len({note.get("kept") for note in notes}) > 1 and "decimal" not in str(kind):
        raise TypeError(
            f"Arrow cannot hold {label}: only some containers have values of its declared type"
        )
    if not any(notes):
        return first.with_type(kind)
    return first.with_type(kind).with_metadata({**(first.metadata or {}), NOTE: _joined(notes)})


def _joined_type(kinds: Sequence[Any], label: str) -> Any:
    first, types = kinds[0], pa.types
    if all(map(types.is_struct, kinds)) and len({frozenset(k.names) for k in kinds}) == 1:
        parts = (joined_field([k[name] for k in kinds], f"{label}.{name}") for name in first.names)
        return pa.struct(parts)
    if is_list(first) and all(kind.id == first.id for kind in kinds):
        return with_item(first, joined_field([kind.value_field for kind in kinds], label))
    if all(map(types.is_decimal, kinds)):
        scale = max(kind.scale for kind in kinds)
        digits = min(max(kind.precision - kind.scale for kind in kinds) + scale, 76)
        return (pa.decimal128 if digits <= 38 else pa.decimal256)(digits, scale)
    for kind in kinds:
        if kind != first:
            raise TypeError(
                f"Arrow cannot hold {label}: it is {first} in one container and {kind} in another"
            )
    return first


def as_type(array: Any, kind: Any) -> Any:
    """A part's values in the type of its `joined_field`."""
    if array.type == kind:
        return array
    if array.null_count == len(array):
        return pa.nulls(len(array), kind)
    if pa.types.is_struct(kind):
        parts = [as_type(array.field(field.name), field.type) for field in kind]
        return pa.StructArray.from_arrays(parts, fields=list(kind), mask=array.is_null())
    if not is_list(kind):
        return array.cast(kind)
    items, buffers = as_type(array.values, kind.value_type), array.buffers()[: kind.num_buffers]
    return pa.Array.from_buffers(kind, len(array), buffers, offset=array.offset, children=[items])


def _joined(notes: Sequence[dict[str, Any]]) -> str:
    whole: dict[str, Any] = {key: True for note in notes for key in ("kept", "utc") if key in note}
    compressor, pieces, count = zlib.compressobj(), [], 0
    for note in (note for note in notes if "exponents" in note):
        for turn, text in note.get("zeros", {}).items():
            whole.setdefault("zeros", {})[count + int(turn)] = text
        exponents = zlib.decompress(base64.b64decode(note["exponents"]))
        pieces.append(compressor.compress(exponents))
        count += len(exponents) // 2
    if pieces:
        whole["exponents"] = base64.b64encode(b"".join(pieces) + compressor.flush()).decode()
    return json.dumps(whole)


class NoteCutter:
    """Gives the batches of a saved file, in turn, the notes on their own rows."""

    def __init__(self) -> None:
        self._notes: dict[tuple[int, ...], _Note | None] = {}

    def cut(self, batch: Any) -> Any:
        pairs = enumerate(zip(batch.schema, batch.columns, strict=True))
        fields = [self._field(field, array, (place,)) for place, (field, array) in pairs]
        if not self._notes:
            return batch
        arrays = [
            array.view(field.type) if field.type.num_fields else array
            for field, array in zip(fields, batch.columns, strict=True)
        ]
        return pa.RecordBatch.from_arrays(arrays, schema=pa.schema(fields))

    def _field(self, field: Any, array: Any, path: tuple[int, ...]) -> Any:
        kind = field.type
        if not kind.num_fields and not pa.types.is_decimal(kind):
            return field
        if path in self._notes or NOTE in (field.metadata or ()):
            if path not in self._notes:
                self._notes[path] = _Note.read(field.metadata[NOTE])
            note = self._notes[path]
            return field.with_metadata({NOTE: note.take(_decimals_in(array))}) if note else field
        if "decimal" not in str(kind):
            return field
        if pa.types.is_struct(kind):
            pairs = enumerate(zip(kind, array.flatten(), strict=True))
            kind = pa.struct(self._field(*pair, (*path, place)) for place, pair in pairs)
        elif is_list(kind):
            kind = with_item(kind, self._field(kind.value_field, array.flatten(), (*path, 0)))
        return field.with_type(kind)


def _decimals_in(array: Any) -> int:
    if pa.types.is_decimal(array.type):
        return int(len(array) - array.null_count)
    return count_decimals(array.to_pylist())


class _Note:
    """A note on decimals, which is used up from its start."""

    def __init__(self, facts: dict[str, Any]) -> None:
        self.facts, self.turn = facts, 0
        self.zeros = {int(turn): text for turn, text in dict(facts.get("zeros", {})).items()}
        self.rest, self.decompressor = base64.b64decode(facts["exponents"]), zlib.decompressobj()

    @classmethod
    def read(cls, note: bytes) -> _Note | None:
        """None if it has no exponents, or is damaged, which a field that takes it finds out."""
        with suppress(ValueError, TypeError, KeyError):
            return cls(dict(json.loads(note)))
        return None

    def take(self, count: int) -> str:
        """The note for the next `count` decimals."""
        exponents = self.decompressor.decompress(self.rest, 2 * count) if count else b""
        self.rest = self.decompressor.unconsumed_tail if count else self.rest
        turns = range(self.turn, self.turn + count) if self.zeros else ()
        zeros = {turn - self.turn: self.zeros[turn] for turn in turns if turn in self.zeros}
        self.turn += count
        text = base64.b64encode(zlib.compress(exponents, 0)).decode()
        return json.dumps({**self.facts, "zeros": zeros, "exponents": text})
