"""Shows a container by its first and last few elements, however large it is."""

from __future__ import annotations

import operator
from collections.abc import Callable
from itertools import islice
from typing import Any

from packed._core import TypeInfo
from packed._schema.paths import leaves

_EDGE = 3
_TABLE_EDGE = 5
_MAX_COLUMNS = 30
_MAX_CELL = 80


def _shown_indices(length: int, edge: int) -> list[int | None]:
    """The positions to show: all of them, or the two ends with None for the gap."""
    if length <= 3 * edge + 1:
        return list(range(length))
    return [*range(edge), None, *range(length - edge, length)]


def show_value(value: Any, info: TypeInfo) -> str:
    if info.element is None:
        return repr(value)
    if info.keys:
        return table_items(value)
    indices = _shown_indices(len(value), _EDGE)
    items = ("..." if i is None else show_value(value[i], info.element) for i in indices)
    return f"[{', '.join(items)}]"


def table_items(table: Any) -> str:
    """The text of a table's items, as a dict or a set would show them."""
    fields = table._layout.element.fields

    def show(key: object) -> str:
        return ": ".join([repr(key), *(show_value(table[key], field.info) for field in fields[1:])])

    if len(table) <= 3 * _EDGE + 1:
        return f"{{{', '.join(map(show, list(table)))}}}" if table or fields[1:] else "set()"
    first, last = list(islice(table, _EDGE)), list(islice(reversed(table), _EDGE))
    return f"{{{', '.join([*map(show, first), '...', *map(show, reversed(last))])}}}"


def table_repr(table: Any) -> str:
    count = f", length={len(table)}" if len(table) > 3 * _EDGE + 1 else ""
    return f"{type(table).__name__}({table_items(table) if table else ''}{count})"


def container_repr(container: Any, name: str) -> str:
    length = len(container)
    indices = _shown_indices(length, _EDGE)
    items = ("..." if i is None else show_value(container[i], container._info) for i in indices)
    count = f", length={length}" if None in indices else ""
    return f"{name}([{', '.join(items)}]{count})"


def container_html(container: Any, name: str) -> str:
    from html import escape

    def row(tag: str, first: str, cells: list[str]) -> str:
        cut = [cell if len(cell) <= _MAX_CELL else cell[: _MAX_CELL - 1] + "…" for cell in cells]
        rest = "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in cut)
        return f"<tr><th>{first}</th>{rest}</tr>"

    info = container._info
    found = list(islice(leaves(info), _MAX_COLUMNS + 1)) if not info.is_union else []
    more = ["…"] * (len(found) > _MAX_COLUMNS)
    columns: list[tuple[str, Callable[[Any], Any], TypeInfo]] = [
        (leaf.path, operator.attrgetter(leaf.path), leaf.field.info)
        for leaf in found[:_MAX_COLUMNS]
    ] or [(info.name, lambda value: value, info)]
    rows = [
        row("td", "⋮", ["⋮"] * len(columns) + more)
        if i is None
        else row("td", str(i), [show_value(get(container[i]), of) for _, get, of in columns] + more)
        for i in _shown_indices(len(container), _TABLE_EDGE)
    ]
    caption = escape(f"{name}, length {len(container):,}")
    head = row("th", "", [path for path, _, _ in columns] + more)
    return (
        f"<table><caption>{caption}</caption><thead>{head}</thead>"
        f"<tbody>{''.join(rows)}</tbody></table>"
    )
