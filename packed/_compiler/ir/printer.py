"""The IR as text, for people and for tests."""

from __future__ import annotations

from collections.abc import Iterable

from packed._compiler import ir


def show(function: ir.Function) -> str:
    labels = {block: f"b{i}" for i, block in enumerate(function.blocks())}
    names: dict[ir.Variable, str] = {}

    def named(item: ir.Atom | ir.Edge) -> str:
        match item:
            case ir.Edge(block, arguments):
                return labels[block] + (f"({', '.join(map(named, arguments))})" * bool(arguments))
            case ir.Literal(kind, value):
                return "null" if kind in ("ptr", "ref") else repr(value)
            case ir.ObjectAddress(_, found):
                return f"&{_describe_object(found)}"
            case ir.Symbol(name):
                return f"@{name}"
        return names.setdefault(item, f"v{len(names)}")

    def defined(variables: Iterable[ir.Variable]) -> str:
        return ", ".join(f"{named(variable)}: {variable.kind}" for variable in variables)

    lines = [f"function {function.name} -> ({', '.join(function.results)})"]
    for block, label in labels.items():
        lines.append(f"{label}({defined(block.parameters)}):" if block.parameters else f"{label}:")
        for each in block.operations:
            words = [f"{defined(each.results)} ="] if each.results else []
            detail, edges = _describe_detail(each.detail), block.edges * (each is block.terminator)
            words.append(f"{each.opcode}[{detail}]" if detail else each.opcode)
            words.append(", ".join([*map(named, each.operands), *map(named, edges)]))
            words.append(f"else {labels[each.on_error]}" if each.on_error else "")
            lines.append("    " + " ".join(filter(None, words)))
    return "\n".join(lines) + "\n"


def _describe_object(value: object) -> str:
    """Runs none of the user's code, and gives no address."""
    if value is None or type(value) in (bool, int, float, str, bytes):
        return repr(value)
    if type(value) is type or type(value) in (type(show), type(len)):
        return str(value.__name__)  # type: ignore[attr-defined]
    return f"<{type(value).__name__}>"


def _describe_detail(detail: object) -> str:
    match detail:
        case ir.Function() | ir.Routine():
            return detail.name
        case ir.Access(region, lane, bounds):
            return " ".join(str(part) for part in (region.name, lane, bounds) if part)
        case ir.Place(code, line):
            return f"{code.co_name}:{line}"
        case frozenset():
            return " ".join(sorted(detail))
        case tuple():
            return " ".join(_describe_detail(part) for part in detail if part)
    return "" if detail is None else str(detail)
