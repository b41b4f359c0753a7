"""The IR as text, for people and for tests."""

from __future__ import annotations

from collections.abc import Iterable

from packed._compiler.ir.effects import Access, Routine
from packed._compiler.ir.nodes import (
    Atom,
    Block,
    Edge,
    Function,
    Literal,
    ObjectAddress,
    Operation,
    Place,
    Symbol,
    Variable,
)


def show(function: Function) -> str:
    return _Printer(function).text()


def _describe_object(value: object) -> str:
    """Runs none of the user's code, and gives no address."""
    if value is None or type(value) in (bool, int, float, str, bytes):
        return repr(value)
    if type(value) is type or type(value) in (type(show), type(len)):
        return str(value.__name__)  # type: ignore[attr-defined]
    return f"<{type(value).__name__}>"


def _describe_detail(detail: object) -> str:
    match detail:
        case Function() | Routine():
            return detail.name
        case Access(region, lane, bounds):
            return " ".join(str(part) for part in (region.name, lane, bounds) if part)
        case Place(code, line):
            return f"{code.co_name}:{line}"
        case frozenset():
            return " ".join(sorted(detail))
        case tuple():
            return " ".join(_describe_detail(part) for part in detail if part)
    return "" if detail is None else str(detail)


class _Printer:
    def __init__(self, function: Function) -> None:
        self.function = function
        self.labels = {block: f"b{i}" for i, block in enumerate(function.blocks())}
        self.names: dict[Variable, str] = {}

    def text(self) -> str:
        lines = [f"function {self.function.name} -> ({', '.join(self.function.results)})"]
        for block, label in self.labels.items():
            parameters = f"({self.definitions(block.parameters)})" if block.parameters else ""
            lines.append(f"{label}{parameters}:")
            lines += [f"    {self.operation(each, block)}" for each in block.operations]
        return "\n".join(lines) + "\n"

    def operation(self, operation: Operation, block: Block) -> str:
        words = [f"{self.definitions(operation.results)} ="] if operation.results else []
        detail = _describe_detail(operation.detail)
        words.append(f"{operation.opcode}[{detail}]" if detail else operation.opcode)
        edges = block.edges if operation is block.operations[-1] else []
        words.append(", ".join([*map(self.atom, operation.operands), *map(self.edge, edges)]))
        if operation.on_error:
            words.append(f"else {self.labels[operation.on_error]}")
        return " ".join(filter(None, words))

    def edge(self, edge: Edge) -> str:
        arguments = ", ".join(map(self.atom, edge.arguments))
        return self.labels[edge.block] + (f"({arguments})" if arguments else "")

    def definitions(self, variables: Iterable[Variable]) -> str:
        return ", ".join(f"{self.atom(variable)}: {variable.kind}" for variable in variables)

    def atom(self, atom: Atom) -> str:
        match atom:
            case Literal(kind, value):
                return "null" if kind in ("ptr", "ref") else repr(value)
            case ObjectAddress(_, found):
                return f"&{_describe_object(found)}"
            case Symbol(name):
                return f"@{name}"
        return self.names.setdefault(atom, f"v{len(self.names)}")
