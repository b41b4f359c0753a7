"""Going through the fields of records, in code that does not grow with their number."""

from collections.abc import Callable
from itertools import groupby
from struct import pack
from typing import Any

from numba.core import cgutils

from packed._core import Field, TypeInfo
from packed._jit.codegen.emit import WORD, Code, Value
from packed._jit.ops.references import read_field
from packed._jit.types.leaves import Slot, constant_row
from packed._jit.types.positions import Copy, Row, address, is_splittable, on_stack
from packed._jit.types.views import position_of, read

# Up to this many fields get code of their own, which lets a record stay in registers.
_MOST_UNROLLED = 16
_ENTRY = "=4q"  # offset, column, offset within the column, size of the column


def _likeness(field: Field) -> tuple[Any, ...]:
    """References have one layout, whatever they are annotated as."""
    return field.info, field.bit_offset, field.bit_width, field.info.kind == "ref" and field.name


def for_fields(
    code: Code,
    records: list[Value],
    fields: list[Field],
    handle: Callable[..., object],
    in_order: bool = False,
) -> None:
    """Calls `handle` with a field's value in each record. Of many fields, like ones loop."""
    infos = [record.type.info for record in records]
    positions = [position_of(code, record) for record in records]
    by_name = [{field.name: field for field in info.fields} for info in infos]
    if len(fields) <= _MOST_UNROLLED:
        groups = [[field] for field in fields]
    else:
        positions = [
            on_stack(code, info, address(code, at)) if isinstance(at.type, Copy) else at
            for info, at in zip(infos, positions, strict=True)
        ]
        ranks: dict[Any, int] = {}
        if not in_order:
            fields = sorted(fields, key=lambda f: ranks.setdefault(_likeness(f), len(ranks)))
        runs = groupby(fields, lambda f: [_likeness(each[f.name]) for each in by_name])
        groups = [list(run) for _, run in runs]
    for group in groups:
        sides = [
            (info, at, [named[field.name] for field in group])
            for info, at, named in zip(infos, positions, by_name, strict=True)
        ]
        if len(group) == 1 or group[0].size == 0:
            handle(*(_read_one(code, info, at, own[0], in_order) for info, at, own in sides))
            continue
        with cgutils.for_range(code.builder, WORD(len(group))) as loop:
            handle(*(_read(code, *side, loop.index) for side in sides))


def _read_one(code: Code, info: TypeInfo, position: Value, field: Field, is_typed: bool) -> Value:
    """Python decides whether two references are equal, but their order needs their types."""
    reader = read_field if is_typed and field.info.kind == "ref" else read
    return reader(code, Slot.of(info, field), position.type.field(code, position, info, field))


def _read(code: Code, info: TypeInfo, position: Value, group: list[Field], index: Any) -> Value:
    first = group[0]
    widths = [size for _, size in info.columns]
    rows = (pack(_ENTRY, f.offset, f.column, f.column_offset, widths[f.column]) for f in group)
    entry = code.at(constant_row(code, b"".join(rows)), code.multiply(index, 32))
    offset, column, inner, stride = (code.load(code.at(entry, 8 * i), WORD) for i in range(4))
    slot = Slot.of(info, first)._replace(label=f"a field of {info.name}")
    if not position.type.split:
        return read(code, slot, position.type.moved(code, position, offset))
    position = code.change(position, column=code.add(code.get(position, "column"), column))
    if not is_splittable(first.info):
        position = code.change(Value(Row(False), position.ll), stride=stride, offset=inner)
    return read(code, slot, position)
