"""A stored frozen record as the instance that reading it gives, whose numbers are wide."""

from typing import Any

from packed._core import TypeInfo
from packed._jit.codegen.emit import BYTE, Code
from packed._jit.types.leaves import Slot, load_number, store_number
from packed._records.instances import widened

_NO_MEMBER = 255


def widen(code: Code, source: Slot, row: Any, target: TypeInfo, into: Any) -> None:
    """Converts the value at `row` to the same value in the wider type `target`, at `into`."""
    info = source.info
    if info is target and not source.bit_width:
        code.copy(into, row, info.size)
    elif info.stores_number:
        store_number(code, Slot(target, source.label), into, load_number(code, source, row))
    elif info.kind == "record":
        for narrow, wide in zip(info.fields, target.fields, strict=True):
            places = code.at(row, narrow.offset), code.at(into, wide.offset)
            widen(code, Slot.of(info, narrow), places[0], wide.info, places[1])
    else:
        code.store(into, BYTE(_NO_MEMBER))
        tags = {member.info: tag for tag, member in enumerate(target.fields)}
        for tag, narrow in enumerate(info.fields):
            wide = target.fields[wide_tag := tags[widened(narrow.info)]]
            with code.builder.if_then(code.compare(code.load(row, BYTE), "==", tag)):
                code.store(into, BYTE(wide_tag))
                places = code.at(row, narrow.offset), code.at(into, wide.offset)
                widen(code, Slot(narrow.info, source.label), places[0], wide.info, places[1])
