"""A module's source text, and small changes to it that leave the rest as it was written."""

from __future__ import annotations

import ast
import functools
import itertools
from collections.abc import Iterable
from typing import NamedTuple


class Edit(NamedTuple):
    """Replaces the characters from `start` up to `end`."""

    start: int
    end: int
    text: str


def last_line(node: ast.stmt | ast.expr | ast.keyword) -> int:
    return node.end_lineno or node.lineno


def first_line(node: ast.stmt) -> int:
    """That of its first decorator, if it has one."""
    return min(each.lineno for each in (node, *getattr(node, "decorator_list", ())))


class ModuleText:
    def __init__(self, filename: str, lines: list[str]) -> None:
        self.filename = filename
        self.lines = lines
        self.text = "".join(lines)
        self.tree = ast.parse(self.text)
        self._starts = [0, *itertools.accumulate(map(len, lines))]

    @functools.cached_property
    def nodes(self) -> list[ast.AST]:
        return list(ast.walk(self.tree))

    @functools.cached_property
    def bound_names(self) -> set[str]:
        """The names that it defines, assigns or imports, outside its functions and classes."""
        names: set[str] = set()
        pending: list[ast.AST] = [self.tree]
        while pending:
            match node := pending.pop():
                case ast.FunctionDef(name) | ast.AsyncFunctionDef(name) | ast.ClassDef(name):
                    names.add(name)
                case ast.Name(name, ast.Store()):
                    names.add(name)
                case ast.alias(name, alias):
                    names.add(alias or name.partition(".")[0])
                case _:
                    pending += ast.iter_child_nodes(node)
        return names.union(*(each.names for each in self.nodes if isinstance(each, ast.Global)))

    def offset(self, line: int, column: int = 0) -> int:
        """`column` is in bytes, as `ast` counts."""
        if not column:
            return self._starts[line - 1]
        return self._starts[line - 1] + len(self.lines[line - 1].encode()[:column].decode())

    def span(self, node: ast.stmt | ast.expr | ast.keyword) -> tuple[int, int]:
        start = self.offset(node.lineno, node.col_offset)
        return start, self.offset(last_line(node), node.end_col_offset or 0)

    def segment(self, node: ast.stmt | ast.expr | ast.keyword) -> str:
        return self.text[slice(*self.span(node))]

    def margin(self, node: ast.stmt) -> str:
        """What comes before a statement on its line."""
        return self.text[self.offset(node.lineno) : self.span(node)[0]]

    def replacing(self, node: ast.stmt | ast.expr, text: str) -> Edit:
        return Edit(*self.span(node), text)

    def inserting(self, line: int, lines: Iterable[str], margin: str = "") -> Edit:
        """Puts whole lines before that one."""
        text = "".join(f"{margin}{each}\n" if each else "\n" for each in lines)
        return Edit(self.offset(line), self.offset(line), text)

    def deleting(self, first: int, last: int) -> Edit:
        return Edit(self.offset(first), self.offset(last + 1), "")

    def removing(self, statement: ast.stmt) -> Edit:
        """Leaves `pass` where the statement shares its line."""
        after = self.text[self.span(statement)[1] : self.offset(last_line(statement) + 1)]
        if self.margin(statement).strip() or after.lstrip().startswith(";"):
            return self.replacing(statement, "pass")
        return self.deleting(statement.lineno, last_line(statement))

    def edited(self, edits: Iterable[Edit], start: int = 0, end: int | None = None) -> str:
        """Insertions at one place keep their order."""
        pieces = []
        for edit in sorted(edits, key=lambda edit: edit[:2]):
            pieces += [self.text[start : edit.start], edit.text]
            start = edit.end
        return "".join([*pieces, self.text[start:end]])
