"""A layout as lines of text, which shared segments and logs keep and compare.

Logs keep these lines for ever, so the wording cannot change.
"""

from __future__ import annotations

from collections.abc import Iterator
from itertools import zip_longest

from packed._core import TypeInfo


def layout_lines(info: TypeInfo) -> list[str]:
    return [*_describe(info, "record", 0), f"records of {info.size} bytes"]


def first_difference(theirs: list[str], ours: list[str]) -> tuple[str, str] | None:
    pairs = zip_longest(theirs, ours, fillvalue="nothing")
    return next((pair for pair in pairs if pair[0] != pair[1]), None)


def _describe(info: TypeInfo, path: str, offset: int, bits: str = "") -> Iterator[str]:
    """A line for everything that decides what the bytes mean. Only variants go by class name."""
    order = " big-endian" if info.big_endian and (info.size > 1 or bits) else ""
    if info.is_record:
        if info.is_union:
            yield f"{path}: union at {offset}"
        for field in info.fields:
            width = f", {field.bit_width} bits from {field.bit_offset}" if field.bit_width else ""
            yield from _describe(field.info, f"{path}.{field.name}", offset + field.offset, width)
    elif info.is_variant:
        yield f"{path}: variant at {offset}"
        for tag, member in enumerate(info.fields):
            label = member.info.name if member.info.is_record else member.info.kind
            yield from _describe(member.info, f"{path}<{tag} {label}>", offset + member.offset)
    elif info.element is not None:
        yield f"{path}: {info.length} elements of {info.element.size} bytes at {offset}"
        yield from _describe(info.element, f"{path}[]", 0)
    else:
        yield f"{path}: {info.size}-byte{order} {info.kind}{_meaning(info)} at {offset}{bits}"


def _meaning(info: TypeInfo) -> str:
    if info.logical is None or info.is_number:
        return ""
    if info.kind == "text" and info.logical.tag == "text":
        ending = "terminated" if info.is_terminated else f"padded with {info.pad.hex()}"
        return f" in {info.logical.details()[0]} {ending}"
    return f" as {info.logical.tag} {info.logical.details()!r}"
