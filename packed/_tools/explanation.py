"""`packed.explain`: a function's source, line by line, with what the compiler made of it."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from types import CodeType, FunctionType
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from packed._compiler.runtime.dispatcher import Compiler, Version


_STYLES = {
    "types": "opacity:.65",
    "once": "color:#b36b00",
    "slow": "color:#e03030;font-weight:bold",
    "gained": "color:#1a8f3c",
    "missed": "opacity:.65;font-style:italic",
}
_FEWEST_SAMPLES = 20


@dataclass
class Line:
    """A line of source, and what the compiler made of it.

    `fallbacks` says what has no fast form there, and whether that is within a loop. `loops` says
    what became of a loop that starts there, and whether that is a gain. `share` is of the time.
    """

    file: str
    number: int
    source: str
    types: dict[str, list[str]] = field(default_factory=dict)
    fallbacks: dict[str, bool] = field(default_factory=dict)
    loops: dict[str, bool] = field(default_factory=dict)
    share: float = 0.0

    @property
    def is_slow(self) -> bool:
        return any(self.fallbacks.values())

    @property
    def percentage(self) -> str:
        return f"{self.share:.0%}" if self.share >= 0.005 else ""

    def remarks(self) -> Iterator[tuple[str, str]]:
        """Each with its sort, which is a key of _STYLES."""
        if self.types:
            yield "types", ", ".join(f"{name}: {' or '.join(t)}" for name, t in self.types.items())
        for what, is_gain in self.loops.items():
            yield "gained" if is_gain else "missed", what
        for what, is_in_loop in self.fallbacks.items():
            yield (
                ("slow", f"CPython, in a loop: {what}")
                if is_in_loop
                else ("once", f"CPython: {what}")
            )


@dataclass(repr=False)
class Explanation:
    """Shows itself as text in a terminal, and as HTML in a notebook.

    If the function was run, `result` is what it returned and `seconds` is how long it took.
    """

    heading: str
    functions: dict[str, list[Line]]
    result: object = None
    seconds: float | None = None

    @property
    def lines(self) -> list[Line]:
        return [line for each in self.functions.values() for line in each]

    @property
    def slow_lines(self) -> list[Line]:
        """The lines that call the interpreter within a loop."""
        return [line for line in self.lines if line.is_slow]

    @property
    def _has_shares(self) -> bool:
        return any(line.share for line in self.lines)

    def _summary(self) -> str:
        count, text = len(self.slow_lines), self.heading
        if self.functions:
            lines = "1 line in a loop calls" if count == 1 else f"{count} lines in loops call"
            text += f": {lines if count else 'no loop calls'} the interpreter"
        if self.seconds is None:
            return text
        is_brief = bool(self.functions) and not self._has_shares
        took = f"{self.seconds:.2f} s" if self.seconds >= 0.9995 else f"{self.seconds * 1e3:.3g} ms"
        return f"{text}. The call took {took}" + ", too little to divide among lines" * is_brief

    def __repr__(self) -> str:
        rows, width = [self._summary()], 5 * self._has_shares
        for title, lines in self.functions.items():
            rows += ["", title]
            for line in lines:
                margin = (
                    f"{line.percentage:>{width}}{line.number:5} {'!' if line.is_slow else ' '} "
                )
                rows.append(f"{margin}{line.source}".rstrip())
                indent = " " * len(margin) + line.source.removesuffix(line.source.lstrip())
                rows += [f"{indent}# {remark}" for _, remark in line.remarks()]
        return "\n".join(rows)

    def _repr_html_(self) -> str:
        from html import escape

        cell = '<td style="text-align:left;vertical-align:top;padding:.1em .6em;{}">{}</td>'
        bar = "text-align:right;width:4em;background:linear-gradient(270deg,#f806 {:.0%},#0000 0)"
        rows, has_shares = [], self._has_shares
        for title, lines in self.functions.items():
            style = "text-align:left;padding-top:.8em"
            rows.append(
                f'<tr><th colspan="{3 + has_shares}" style="{style}">{escape(title)}</th></tr>'
            )
            for line in lines:
                remarks = (
                    f'<div style="{_STYLES[sort]}">{escape(text)}</div>'
                    for sort, text in line.remarks()
                )
                cells = (
                    cell.format(bar.format(line.share), line.percentage) * has_shares,
                    cell.format("opacity:.65;text-align:right", line.number),
                    cell.format("white-space:pre;font-family:monospace", escape(line.source)),
                    cell.format("", "".join(remarks)),
                )
                rows.append(f"<tr>{''.join(cells)}</tr>")
        table = f'<table style="border-collapse:collapse;table-layout:auto">{"".join(rows)}</table>'
        return f"<p>{escape(self._summary())}</p>{table}"


def explain(
    function: Callable[..., object], /, *args: object, run: bool = False, **kwargs: object
) -> Explanation:
    """Shows how a function compiles for these arguments.

    Each line of it, and of the functions that it calls, comes with the types of the variables that
    it assigns, whatever it leaves to CPython, and whether a loop there is vectorised or split
    across threads. With `run=True` it is also called once, and each line has its share of the time.
    """
    from inspect import signature

    from packed._compiler import ops, pipeline
    from packed._compiler.frontend.reader import read
    from packed._compiler.infer.assumptions import Assumptions
    from packed._compiler.infer.program import infer
    from packed._compiler.ir import reachable_functions
    from packed._compiler.options import Options
    from packed._compiler.runtime.dispatcher import Dispatcher
    from packed._tools.inspection import Inspection

    plain = function.py_func if isinstance(function, Dispatcher) else function
    if not isinstance(plain, FunctionType):
        raise TypeError(f"packed.explain takes a Python function, not {type(function).__name__}")
    bound = signature(plain, follow_wrapped=False).bind(*args, **kwargs)
    bound.apply_defaults()
    if refusal := _why_not_compiled(plain.__code__):
        explanation = Explanation(f"{plain.__qualname__} {refusal}", {})
        if run:
            _timed(explanation, partial(plain, *args, **kwargs))
        return explanation
    ops.load()
    arguments = tuple(bound.arguments[name] for name in read(plain.__code__).parameters)
    options = function.options if isinstance(function, Dispatcher) else Options()
    assumptions = Assumptions()
    entry, types, findings = infer(plain, arguments, options, assumptions, with_findings=True)

    listing = _Listing()
    listing.add(plain.__code__)
    for each in reversed(reachable_functions(entry)):
        for (place, name), held in findings.variables.get(each, {}).items():
            seen = listing.line(place.code, place.line).types.setdefault(name, [])
            seen += {str(held)}.difference(seen)
    for place, what, is_in_loop in findings.slow_calls(entry):
        fallbacks = listing.line(place.code, place.line).fallbacks
        fallbacks[what] = is_in_loop or fallbacks.get(what, False)
    inspection = Inspection(entry, options)
    for place, text, is_gain in inspection.verdicts:
        listing.line(place.code, _start_of_loop(place.code, place.line)).loops[text] = is_gain
    heading = f"{plain.__qualname__}({', '.join(map(str, types))})"
    explanation = Explanation(heading, listing.functions)
    if run:
        inspection.mark_lines()
        version = pipeline.version_of(entry, types, assumptions)
        marked = partial(Dispatcher(plain, options, _first(version)), *args, **kwargs)
        samples = inspection.sample(partial(_timed, explanation, marked))
        total = sum(count for _, count in samples)
        for place, count in samples if total >= _FEWEST_SAMPLES else ():
            listing.line(place.code, place.line).share += count / total
    return explanation


def _why_not_compiled(code: CodeType) -> str | None:
    from inspect import CO_GENERATOR

    from packed._compiler.frontend.graph import Unsupported
    from packed._compiler.frontend.reader import read

    try:
        read(code)
    except Unsupported as reason:
        return f"is interpreted: {reason}"
    is_generator = code.co_flags & CO_GENERATOR
    return "is compiled within the loops that take its items" if is_generator else None


def _first(version: Version) -> Compiler:
    """A compiler that gives this version, and then compiles as usual if it is asked again."""
    from packed._compiler.pipeline import compile_version

    unused = [version]
    return lambda *given: unused.pop() if unused else compile_version(*given)


def _timed(explanation: Explanation, call: Callable[[], object]) -> None:
    start = time.perf_counter()
    explanation.result = call()
    explanation.seconds = time.perf_counter() - start


def _start_of_loop(code: CodeType, line: int) -> int:
    """A `while` loop comes round to the first line of its body, from the line of its test."""
    import dis

    steps = {each.offset: each for each in dis.get_instructions(code)}
    lines = {at: (each.positions and each.positions.lineno) or line for at, each in steps.items()}
    jumps = [e for e in steps.values() if "BACKWARD" in e.opname and lines[e.argval] == line]
    if any(steps[each.argval].opname in ("FOR_ITER", "SEND", "EXTENDED_ARG") for each in jumps):
        return line
    return min([line, *(lines[each.offset] for each in jumps)])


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
