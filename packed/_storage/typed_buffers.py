"""Refuses a class that contradicts the type which its buffer declares. Bytes are taken on trust."""

from __future__ import annotations

from collections.abc import Iterator
from math import gcd

from packed._core import LayoutError, TypeInfo
from packed._schema.foreign_layouts import Foreign
from packed._schema.memo import per_type
from packed._storage.buffer_types import array_of, declared_item

_ADVICE = (
    'check the types and order of the fields, and byteorder=, layout="c" or pack= on the class; '
    'or pass memoryview(buffer).cast("B") to read the bytes regardless'
)
_REMEMBERED = 64


def check_declared_type(
    info: TypeInfo, data: memoryview, offset: int, count: int, is_array: bool
) -> None:
    """Raises unless `count` elements from `offset` on read the buffer's items as they are."""
    if not (data.itemsize and info.size) or (data.format == "B" and data.itemsize == 1):
        return
    # After so many elements, the two types line up again as they did at first.
    offset, count = offset % data.itemsize, min(count, _period(info, data.itemsize))
    key = type(data.obj), data.format, data.itemsize, offset, count, is_array
    agreed = _agreed(info)
    if key in agreed:
        return
    if fault := next(_faults(info, declared_item(data), offset, count, is_array), None):
        raise LayoutError(f"{fault}: {_ADVICE}")
    if len(agreed) < _REMEMBERED:
        agreed.add(key)


@per_type
def _agreed(info: TypeInfo) -> set[tuple[object, ...]]:
    return set()


def _period(element: TypeInfo, item_size: int) -> int:
    return item_size // gcd(element.size, item_size)


def _faults(
    info: TypeInfo, item: Foreign, offset: int, count: int, is_array: bool
) -> Iterator[str]:
    structs = [each for each in _around(item, offset) if each[0].kind == "struct"]
    if structs and info.is_record:
        if is_array and all(struct.size != info.size for struct, _ in structs):
            yield f"{info.name} has {info.size} bytes, but the buffer's items have {item.size}"
        yield from _misplaced(info, info.name, structs)
    is_bytes = all(each.type.kind == "bytes" for each in item.members) and item.kind == "struct"
    if not is_bytes and array_of(item, item.size).kind != "bytes":
        yield from _mistyped_elements(info, info.name, item, offset, count)


def _around(declared: Foreign, offset: int) -> Iterator[tuple[Foreign, int]]:
    """Each type that holds the byte at `offset`, outermost first, and where in it that byte is."""
    yield declared, offset
    if declared.element is not None:
        yield from _around(declared.element, offset % declared.element.size)
    for member in declared.members:
        if member.offset <= offset < member.offset + member.type.size:
            yield from _around(member.type, offset - member.offset)


def _misplaced(info: TypeInfo, label: str, structs: list[tuple[Foreign, int]]) -> Iterator[str]:
    """Describes each field that the buffer has under the same name at another offset.

    The class may stand for any of the structs, so a field is right if one of them agrees.
    """
    named: dict[str, dict[int, Foreign]] = {}
    for struct, start in structs:
        for member in struct.members:
            named.setdefault(member.name, {})[member.offset - start] = member.type
    for field in info.fields:
        if field.bit_width or field.name not in named:
            continue
        if (found := named[field.name].get(field.offset)) is None:
            offset, found = named[field.name].popitem()
            yield (
                f"{label}.{field.name} is {field.size} bytes at offset {field.offset}, "
                f"but the buffer has it as {found.size} at {offset}"
            )
        inner = field.info
        while inner.element is not None:
            inner = inner.element
        while found.element is not None:
            found = found.element
        if inner.is_record:
            yield from _misplaced(inner, f"{label}.{field.name}", [(found, 0)])


def _mistyped_elements(
    element: TypeInfo, label: str, item: Foreign, offset: int, count: int
) -> Iterator[str]:
    end = offset + min(count, _period(element, item.size)) * element.size
    while offset < end:
        yield from _mistyped(element, label, item, offset)
        # Along an array of the same stride, or within bytes, one element stands for the rest.
        alike = (
            (each.size - start) // element.size
            for each, start in _around(item, offset % item.size)
            if each.kind == "bytes" or (each.element and each.element.size == element.size)
        )
        offset += max(1, next(alike, 1)) * element.size


def _mistyped(info: TypeInfo, label: str, item: Foreign, offset: int) -> Iterator[str]:
    """Describes each number or text for which the buffer has another type.

    Unions, variants and bitfields have no one type to compare, and `bytes` claims none.
    """
    if info.element is not None:
        yield from _mistyped_elements(info.element, label, item, offset, info.length)
    elif info.is_splittable:
        for field in info.fields:
            if not field.bit_width:
                yield from _mistyped(
                    field.info, f"{label}.{field.name}", item, offset + field.offset
                )
    elif info.size and (info.stores_number or info.kind == "text"):
        around = list(_around(item, offset % item.size))
        if not any(_agrees(info, *each) for each in around):
            found, start = around[-1]
            theirs = "padding" if found.kind == "struct" else _named(found)
            within = f"the inside of {theirs}" if start and found.kind != "struct" else theirs
            yield f"{label} is {_named(info)}, but the buffer has {within} there"


def _agrees(info: TypeInfo, declared: Foreign, start: int) -> bool:
    if declared.kind == "bytes":
        return start + info.size <= declared.size
    kinds = ("int", "uint") if declared.kind == "address" else (declared.kind,)
    same_order = info.size == 1 or info.big_endian == declared.big_endian
    return info.kind in kinds and (start, declared.size) == (0, info.size) and same_order


def _named(number: TypeInfo | Foreign) -> str:
    order = " big-endian" if number.big_endian and number.size > 1 else ""
    return f"{number.size}-byte{order} {number.kind}"
