"""`packed.explain`: a function's source, line by line, with what the compiler made of it."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from types import CodeType, FunctionType


@dataclass
class Line:
    """`fallbacks` says what has no fast form there, and whether that is within a loop."""

    file: str
    number: int
    source: str
    types: dict[str, list[str]] = field(default_factory=dict)
    fallbacks: dict[str, bool] = field(default_factory=dict)

    def remarks(self) -> Iterator[tuple[str, str]]:
        """Each with its sort: "types", "once" or "slow"."""
        if self.types:
            yield "types", ", ".join(f"{name}: {' or '.join(t)}" for name, t in self.types.items())
        for what, is_in_loop in self.fallbacks.items():
            yield (
                ("slow", f"CPython, in a loop: {what}")
                if is_in_loop
                else ("once", f"CPython: {what}")
            )


@dataclass(repr=False)
class Explanation:
    """Shows itself as text in a terminal, and as HTML in a notebook."""

    heading: str
    functions: dict[str, list[Line]]

    @property
    def slow_lines(self) -> list[Line]:
        """The lines that call the interpreter within a loop."""
        lines = (line for each in self.functions.values() for line in each)
        return [line for line in lines if any(line.fallbacks.values())]

    def _summary(self) -> str:
        count = len(self.slow_lines)
        if not self.functions:
            return self.heading
        lines = "1 line in a loop calls" if count == 1 else f"{count} lines in loops call"
        return f"{self.heading}: {lines if count else 'no loop calls'} the interpreter"

    def __repr__(self) -> str:
        rows = [self._summary()]
        for title, lines in self.functions.items():
            rows += ["", title]
            for line in lines:
                mark = "!" if any(line.fallbacks.values()) else " "
                rows.append(f"{line.number:5} {mark} {line.source}".rstrip())
                indent = " " * (8 + len(line.source) - len(line.source.lstrip()))
                rows += [f"{indent}# {remark}" for _, remark in line.remarks()]
        return "\n".join(rows)

    def _repr_html_(self) -> str:
        from html import escape

        styles = {
            "types": "opacity:.6",
            "once": "color:#b36b00",
            "slow": "color:#d22;font-weight:bold",
        }
        cell = '<td style="text-align:left;vertical-align:top;padding:0 .6em;{}">{}</td>'
        rows = []
        for title, lines in self.functions.items():
            rows.append(f'<tr><th colspan="3" style="text-align:left">{escape(title)}</th></tr>')
            for line in lines:
                remarks = (
                    f'<div style="{styles[sort]}">{escape(text)}</div>'
                    for sort, text in line.remarks()
                )
                cells = (
                    cell.format("opacity:.6", line.number),
                    cell.format("white-space:pre;font-family:monospace", escape(line.source)),
                    cell.format("", "".join(remarks)),
                )
                rows.append(f"<tr>{''.join(cells)}</tr>")
        return f"<p>{escape(self._summary())}</p><table>{''.join(rows)}</table>"


def explain(function: Callable[..., object], /, *args: object, **kwargs: object) -> Explanation:
    """Shows how a function compiles for these arguments, without calling it.

    Each line of it, and of the functions that it calls, comes with the types of the variables that
    it assigns, and with whatever it leaves to CPython.
    """
    from inspect import CO_GENERATOR, signature

    from packed._compiler import ops
    from packed._compiler.frontend.graph import Unsupported
    from packed._compiler.frontend.reader import read
    from packed._compiler.infer.assumptions import Assumptions
    from packed._compiler.infer.program import infer
    from packed._compiler.ir.control_flow import reachable_functions
    from packed._compiler.options import Options
    from packed._compiler.runtime.dispatcher import Dispatcher

    plain = function.py_func if isinstance(function, Dispatcher) else function
    if not isinstance(plain, FunctionType):
        raise TypeError(f"packed.explain takes a Python function, not {type(function).__name__}")
    bound = signature(plain, follow_wrapped=False).bind(*args, **kwargs)
    bound.apply_defaults()
    try:
        graph = read(plain.__code__)
    except Unsupported as reason:
        return Explanation(f"{plain.__qualname__} is interpreted: {reason}", {})
    if graph.code.co_flags & CO_GENERATOR:
        return Explanation(
            f"{plain.__qualname__} is compiled within the loops that take its items", {}
        )
    ops.load()
    arguments = tuple(bound.arguments[name] for name in graph.parameters)
    options = function.options if isinstance(function, Dispatcher) else Options()
    entry, types, findings = infer(plain, arguments, options, Assumptions())

    listing = _Listing()
    listing.add(graph.code)
    for each in reversed(reachable_functions(entry)):
        for (place, name), held in findings.variables.get(each, {}).items():
            seen = listing.line(place.code, place.line).types.setdefault(name, [])
            seen += {str(held)}.difference(seen)
    for place, what, is_in_loop in findings.slow_calls(entry):
        fallbacks = listing.line(place.code, place.line).fallbacks
        fallbacks[what] = is_in_loop or fallbacks.get(what, False)
    return Explanation(f"{plain.__qualname__}({', '.join(map(str, types))})", listing.functions)


class _Listing:
    def __init__(self) -> None:
        self.functions: dict[str, list[Line]] = {}
        self._lines: dict[tuple[str, int], Line] = {}

    def add(self, code: CodeType) -> None:
        """Lists the code's lines, but for those that an enclosing function has listed."""
        from linecache import getline

        file, first = code.co_filename, code.co_firstlineno
        last = max((end for _, end, _, _ in code.co_positions() if end), default=first)
        numbers = [n for n in range(first, last + 1) if (file, n) not in self._lines]
        lines = [Line(file, number, getline(file, number).rstrip()) for number in numbers]
        self._lines.update(((file, line.number), line) for line in lines)
        self.functions[f"{code.co_qualname}, in {file}"] = lines

    def line(self, code: CodeType, number: int) -> Line:
        number = max(number, code.co_firstlineno)
        if (code.co_filename, number) not in self._lines:
            self.add(code)
        return self._lines[code.co_filename, number]
