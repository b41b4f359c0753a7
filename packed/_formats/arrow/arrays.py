"""Arrow arrays to and from a `Column`."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from packed._columns.declared_types import FineTime, declaration
from packed._columns.dtypes import Bytes, number_dtype, typed
from packed._columns.encoding import objects_of
from packed._columns.labels import is_pandas
from packed._columns.pep3118 import VALUE
from packed._columns.reading import read_all, unchanged
from packed._columns.tree import (
    REFUSALS,
    Column,
    Lists,
    Masked,
    Nullable,
    Numbers,
    Objects,
    Raw,
    References,
    Struct,
    Typed,
    Unreadable,
    Where,
    converted,
    logical_in,
)
from packed._core import Field
from packed._formats.arrow.arrow_references import NOTE, reference_array, restored, without_pytz
from packed._formats.arrow.arrow_types import (
    in_one_piece,
    is_list,
    pa,
    recast,
    selectable,
    with_validity,
)
from packed._formats.arrow.origins import with_origins
from packed._formats.arrow.range_index import unless_guessed, with_index
from packed._formats.sources import Deferred, NumpyColumn
from packed._schema.logical.base import Logical
from packed._schema.logical.text import Text
from packed._schema.logical.times import zone_name
from packed._schema.paths import optional_member

_NUMBERS = {pa.from_numpy_dtype(np.dtype(code)).id for code in "?bBhHiIqQefd"}
_STRINGS = {
    getattr(pa, name)().id
    for base in ("string", "binary")
    for name in (base, f"large_{base}", f"{base}_view")
}
_PERIODS = (
    "it is given pandas periods, which Arrow holds as bare counts: import the DataFrame, or "
    "convert them there with .dt.to_timestamp() or .astype(str)"
)


def arrow_column(source: Any) -> Column:
    is_frame = is_pandas(source, "DataFrame")
    if is_frame or isinstance(source, pa.RecordBatchReader):
        source = pa.table(source)  # which keeps what the schema says of an index
    if isinstance(source, pa.Table | pa.RecordBatch):
        source = with_index(source, is_fresh=is_frame)
        return _struct(source.num_rows, source.schema, source.columns)
    if isinstance(source, pa.Array | pa.ChunkedArray):
        return ArrowColumn(source)
    if hasattr(source, "__arrow_c_stream__"):
        return ArrowColumn(pa.chunked_array(source))
    if not hasattr(source, "__arrow_c_array__"):
        raise TypeError(f"{type(source).__name__} does not offer the Arrow PyCapsule interface")
    return arrow_column(pa.array(source))


def _struct(count: int, fields: Any, arrays: Any) -> Struct:
    pairs = zip(fields, arrays, strict=True)
    return Struct(count, [(field.name, _column_for(field, array)) for field, array in pairs])


def _column_for(field: Any, array: Any) -> Column:
    notes = field.metadata
    if not notes:
        return ArrowColumn(array)
    if _is_of_periods(field):
        return Unreadable(len(array), _PERIODS)
    return unless_guessed(field, ArrowColumn(array, notes.get(NOTE)))


def _is_of_periods(field: Any) -> bool:
    """Whether an Arrow field holds pandas' periods.

    Until pandas has registered its types, only a field's metadata names them.
    """
    noted = (field.metadata or {}).get(b"ARROW:extension:name")
    return noted == b"pandas.period" or getattr(field.type, "extension_name", "") == "pandas.period"


def _holds_periods(field: Any) -> bool:
    kind = field.type
    if pa.types.is_dictionary(kind):
        return _holds_periods(field.with_type(kind.value_type))
    parts = map(kind.field, range(kind.num_fields))
    return _is_of_periods(field) or any(map(_holds_periods, parts))


class ArrowColumn(Column):
    def __init__(self, array: Any, note: bytes | None = None) -> None:
        self.chunked = pa.chunked_array([array]) if isinstance(array, pa.Array) else array
        self.note, self.count = note, len(array)
        self.is_flat = pa.types.is_primitive(array.type) or pa.types.is_decimal(array.type)

    def opened(self, target: Field | None = None) -> Column:
        logical = logical_in(target) if self.count else None
        if not logical and self.chunked.type.id in _NUMBERS and not self.chunked.null_count:
            return Numbers(_to_numpy(self.chunked))
        if logical and pa.types.is_dictionary(self.chunked.type):
            if self.chunked.null_count and not _has_null_values(self.chunked):
                return _nullable(self.chunked, logical)
            if not self.chunked.null_count and (found := _from_codes(logical, self.chunked)):
                return found
        array = _decoded(self.chunked)
        kind, types = array.type, pa.types
        if types.is_null(kind):
            return Nullable(np.zeros(self.count, bool), Objects([]))
        if array.null_count and not types.is_union(kind):
            return _nullable(array, logical)
        if logical and target:
            reader = logical.when_optional() if optional_member(target.info) else logical
            if found := converted(logical, reader.from_arrow(array)):
                return found
        if kind.id in _NUMBERS:
            return Numbers(_to_numpy(array))
        if types.is_struct(kind):
            return _struct(self.count, kind, array.flatten())
        if is_list(kind):
            parts = [chunk.flatten() for chunk in array.chunks]
            items = _column_for(kind.value_field, pa.chunked_array(parts, kind.value_type))
            if types.is_fixed_size_list(kind):
                return Lists.uniform(self.count, kind.list_size, items)
            lengths = [chunk.value_lengths().to_numpy() for chunk in array.chunks]
            return Lists(np.concatenate([np.zeros(0, np.int64), *lengths]), items)
        opaque = target and target.info.is_opaque
        if target and opaque and self.count and kind == pa.binary(target.size):
            return Raw(target, _fixed_bytes(array))
        if types.is_decimal(kind) and kind.scale == 0:  # how DuckDB gives a sum of integers
            return Objects(list(map(int, array.to_pylist())))
        return Objects(self.objects())

    def wrote(self, target: Bytes, field: Field) -> bool:
        logical, array = field.info.logical, self.chunked
        if logical is None or not field.info.stores_number or field.bit_width or array.null_count:
            return False
        return logical.from_arrow_into(array, typed(target, number_dtype(field.info)))

    def objects(self) -> list[Any]:
        kind = self.chunked.type
        if kind in (pa.string(), pa.large_string(), pa.binary(), pa.large_binary()):
            return _to_numpy(self.chunked).tolist()  # type: ignore[no-any-return]
        if kind == pa.time64("ns"):
            ticks = self.chunked.cast(pa.int64()).to_pylist()
            return [None if tick is None else FineTime.at(tick) for tick in ticks]
        if _holds_periods(pa.field("", kind)):
            raise ValueError(_PERIODS)
        values: list[Any] = recast(self.chunked, _as_python_reads_it).to_pylist()
        return without_pytz(values) if "tz=" in str(kind) else values

    def python_times(self) -> list[Any] | None:
        kind = self.chunked.type
        is_naive = pa.types.is_duration(kind) or (pa.types.is_timestamp(kind) and not kind.tz)
        return NumpyColumn(_to_numpy(self.chunked)).python_times() if is_naive else None

    def as_saved(self) -> tuple[list[Any], bool]:
        return restored(self.objects(), self.note) if self.note else super().as_saved()


def _as_python_reads_it(kind: Any) -> Any:
    if pa.types.is_timestamp(kind) and kind.tz:
        return pa.timestamp(kind.unit, zone_name(kind.tz))
    # pyarrow would drop the nanoseconds of a time within another type, where a cast refuses to.
    return pa.time64("us") if kind == pa.time64("ns") else kind


def _from_codes(logical: Logical, chunked: Any) -> Typed | None:
    """Converts each chunk by its own dictionary, as Arrow cannot always make them into one."""
    parts = [logical.from_arrow(pa.chunked_array([chunk])) for chunk in chunked.chunks]
    if not all(isinstance(part, np.ndarray) for part in parts):
        return None
    return Typed(logical, parts[0] if len(parts) == 1 else np.concatenate(parts))


def _has_null_values(coded: Any) -> bool:
    """Whether a dictionary holds a null, which its array's `null_count` leaves out."""
    return any(chunk.dictionary.null_count for chunk in coded.chunks)


def _nullable(array: Any, logical: Logical | None) -> Nullable:
    """The column for a chunked array with nulls, for a field of that logical type or of none."""
    kind, flags = array.type, array.is_valid()
    valid = _to_numpy(flags)

    def select() -> Column:
        return ArrowColumn(selectable(array).filter(flags))

    def whole(make: Callable[[Any], Any]) -> Masked:
        dense = Deferred(
            len(array), lambda: ArrowColumn(pa.chunked_array([*map(make, array.chunks)]))
        )
        return Masked(valid, dense, select)

    is_string = kind.id in _STRINGS
    is_fixed = pa.types.is_primitive(kind) or (logical and pa.types.is_decimal(kind))
    if is_fixed or (isinstance(logical, Text) and is_string):
        return whole(lambda chunk: with_validity(selectable(chunk), None))
    if logical and (pa.types.is_dictionary(kind) or is_string) and valid.any():
        first = int(valid.argmax())
        if not pa.types.is_dictionary(kind):
            return whole(lambda chunk: selectable(chunk).fill_null(array[first].as_py()))
        return whole(_with_a_code_for_nulls)
    return Nullable(valid, select())


def _with_a_code_for_nulls(coded: Any) -> Any:
    """A dictionary array with a valid code in place of each null.

    Each null takes the first value, which a field is sure to be given anyway.
    """
    if coded.null_count == len(coded):
        return coded
    code = coded.indices[int(_unpacked(coded.indices.is_valid()).argmax())]
    return pa.DictionaryArray.from_arrays(
        coded.indices.fill_null(code), coded.dictionary, safe=False
    )


def _unpacked(bools: Any) -> NDArray[np.bool_]:
    """An array of booleans with no nulls, which NumPy unpacks many times faster than Arrow."""
    first, skipped = divmod(bools.offset, 8)
    data = np.frombuffer(bools.buffers()[1] or b"", np.uint8)[first:]
    return np.unpackbits(data, count=skipped + len(bools), bitorder="little")[skipped:].view(bool)


def _to_numpy(chunked: Any) -> NDArray[Any]:
    whole = chunked.chunk(0) if chunked.num_chunks == 1 else chunked
    if chunked.type == pa.bool_() and len(chunked):
        return _unpacked(whole if chunked.num_chunks == 1 else whole.combine_chunks())
    return whole.to_numpy(zero_copy_only=False)  # type: ignore[no-any-return]


def _fixed_bytes(chunked: Any) -> NDArray[np.uint8]:
    whole = chunked.chunk(0) if chunked.num_chunks == 1 else chunked.combine_chunks()
    size = whole.type.byte_width
    data = np.frombuffer(whole.buffers()[1], np.uint8, len(whole) * size, whole.offset * size)
    return data.reshape(-1, size)


def _decoded(array: Any) -> Any:
    """Without dictionary or run-end encoding, or an extension type."""
    kind = array.type
    if isinstance(kind, pa.BaseExtensionType):
        if _is_of_periods(pa.field("", kind)):
            raise ValueError(_PERIODS)
        chunks = [chunk.storage for chunk in array.chunks]
        return _decoded(pa.chunked_array(chunks, kind.storage_type))
    if pa.types.is_dictionary(kind):
        coded = selectable(array)
        chunks = [chunk.dictionary.take(chunk.indices) for chunk in coded.chunks]
        return _decoded(pa.chunked_array(chunks, coded.type.value_type))
    return _decoded(selectable(array)) if pa.types.is_run_end_encoded(kind) else array


def to_table(container: Any, copy: bool, saving: bool = False) -> Any:
    info = container._info
    with unchanged(container):
        array = _to_array(read_all(container), Where(info.name), copy, saving)
    if info.is_splittable:
        table = pa.Table.from_batches([pa.RecordBatch.from_struct_array(array)])
        if saving and table.num_columns:
            return pa.Table.from_arrays(table.columns, schema=with_origins(table.schema, info))
        return table
    return pa.table({VALUE: array})


def _to_array(
    column: Column, where: Where, copy: bool, saving: bool, is_optional: bool = False
) -> Any:
    if isinstance(column, Raw):
        info = column.field.info
        if info.is_opaque and not info.logical:
            data = pa.py_buffer(np.array(column.data, order="C", copy=copy or None))
            return pa.Array.from_buffers(pa.binary(info.size), column.count, [None, data])
        try:
            column = column.opened()
        except REFUSALS as error:
            raise where.refusal(error) from None
    if isinstance(column, Typed):
        return _typed_array(column, where, copy, is_optional)
    if isinstance(column, Numbers):
        native = column.values.dtype.newbyteorder("=")
        values = np.array(column.values, native, order="C", copy=copy or None)
        if native.kind == "b":
            bits = pa.py_buffer(np.packbits(values, bitorder="little"))
            return pa.Array.from_buffers(pa.bool_(), column.count, [None, bits])
        return pa.array(np.require(values, requirements="A"))
    if isinstance(column, Masked) and _has_no_parts(column.dense):
        with suppress(*REFUSALS):  # the way below names the row
            array = _to_array(column.dense, where, False, saving, True)
            if not isinstance(array.type, pa.BaseExtensionType) and not array.type.num_fields:
                return array if column.valid.all() else with_validity(array, column.valid)
    if isinstance(column, Nullable):
        indices = pa.array(column.valid.cumsum() - 1, mask=~column.valid)
        present = _to_array(column.present, where.selected(column.valid), False, saving, True)
        return present.take(indices)
    if isinstance(column, Lists):
        return _list_array(column, _to_array(column.items, where, copy, saving))
    if isinstance(column, Struct):
        made = [
            _member(name, each, where.field(name), copy, saving) for name, each in column.members
        ]
        kind = pa.struct([field for field, _ in made])
        return pa.Array.from_buffers(kind, column.count, [None], children=[a for _, a in made])
    return reference_array(column.objects(), None, where.label, saving)[0]


def _has_no_parts(column: Column) -> bool:
    """Whether the column's values have no children in Arrow.

    The parts of a null must be nulls too, for the readers that look at them alone.
    """
    return not isinstance(column, Raw) or column.field.info.is_value


def _member(name: str, column: Column, where: Where, copy: bool, saving: bool) -> tuple[Any, Any]:
    """A struct's field, and its array."""
    if isinstance(column, References):
        declared = declaration(column.owner, column.name)
        array, metadata = reference_array(column.values, declared, where.label, saving)
    else:
        array, metadata = _to_array(column, where, copy, saving), None
    return pa.field(name, array.type, metadata=metadata), array


def _typed_array(column: Typed, where: Where, copy: bool, is_optional: bool) -> Any:
    stored = column.stored
    if isinstance(stored, np.ndarray) and not column.logical.copies_to_arrow:
        stored = np.require(np.array(stored, order="C", copy=copy or None), requirements="A")
    try:
        array = (column.logical.when_optional() if is_optional else column.logical).to_arrow(stored)
    except REFUSALS as error:
        raise where.refusal(error) from None
    if array is not None:
        return array
    values = objects_of(column, where)
    if column.logical.classes == (str,):
        return in_one_piece(values, pa.string())
    return reference_array(values, None, where.label, False)[0]


def _list_array(lists: Lists, items: Any) -> Any:
    if lists.fixed is not None:
        kind = pa.list_(items.type, lists.fixed)
        return pa.Array.from_buffers(kind, lists.count, [None], children=[items])
    is_large = len(items) >= 2**31
    offsets = np.zeros(lists.count + 1, np.int64 if is_large else np.int32)
    lists.lengths.cumsum(out=offsets[1:])
    kind = (pa.large_list if is_large else pa.list_)(items.type)
    return pa.Array.from_buffers(kind, lists.count, [None, pa.py_buffer(offsets)], children=[items])
