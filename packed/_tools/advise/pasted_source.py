"""The advised declarations alone, to paste over the old ones."""

from __future__ import annotations

import ast
import re

from packed._tools.advise.advice import Advice
from packed._tools.advise.class_edits import class_edits, declaration_without_source
from packed._tools.advise.imports import Imports
from packed._tools.advise.module_text import first_line, last_line
from packed._tools.advise.plans import ClassPlan


def write_source(advice: Advice) -> str:
    # A function that defines a class each time it is called gives many of one name.
    used = (plan for plan in _in_order(advice) if plan.lineage[0].was_used)
    plans = {(plan.cls.__module__, plan.cls.__qualname__): plan for plan in used}.values()
    imports = Imports(None)
    body = "\n\n\n".join(_declaration(plan, imports).rstrip() for plan in plans)
    names = {node.id for node in ast.walk(ast.parse(body)) if isinstance(node, ast.Name)}
    names -= {plan.cls.__name__ for plan in plans if not plan.refusal}
    lines = {line for plan in plans if plan.text for line in plan.text.imports_of(names)}
    header = sorted(
        lines.union(imports.lines()),
        key=lambda line: ("__future__" not in line, "packed" in line, line),
    )
    return "\n\n\n".join(filter(None, ["\n".join(header), body])) + "\n"


def _in_order(advice: Advice) -> list[ClassPlan]:
    """As each module defines them, since a class body may use any class that came before."""
    modules = [plan.cls.__module__ for plan in advice.order]
    ordered: list[ClassPlan] = []

    def add(plan: ClassPlan) -> None:
        if plan not in ordered:
            inline = [advice.plans[child] for field in plan.own_fields for child in field.children]
            for needed in filter(None, [plan.base, *inline]):
                add(needed)
            ordered.append(plan)

    def place(plan: ClassPlan) -> tuple[int, int]:
        return modules.index(plan.cls.__module__), plan.text.node.lineno if plan.text else 0

    for plan in sorted(advice.order, key=place):
        add(plan)
    return ordered


def _declaration(plan: ClassPlan, imports: Imports) -> str:
    name, text = plan.cls.__name__, plan.text
    if plan.refusal:
        return f"# {name!s} stays as it is: {plan.refusal}.".replace("\n", " ")
    if plan.usage.is_packed:
        return ast.unparse(text.node) if text else f"# {name} is already packed."
    if text is None:
        return declaration_without_source(plan, imports)
    module, node = text.module, text.node
    start, end = module.offset(first_line(node)), module.offset(last_line(node) + 1)
    return _dedented(module.edited(class_edits(plan, imports), start, end), module.margin(node))


def _dedented(source: str, margin: str) -> str:
    """Leaves the lines within strings other than docstrings, whose indentation is data."""
    if not margin:
        return source
    tree = ast.parse(f"if True:\n{source}")
    docstrings = {id(node.value) for node in ast.walk(tree) if isinstance(node, ast.Expr)}
    verbatim = {
        number
        for node in ast.walk(tree)
        if isinstance(node, ast.Constant | ast.JoinedStr) and id(node) not in docstrings
        for number in range(node.lineno + 1, last_line(node) + 1)
    }
    lines = enumerate(re.findall(r".*\n", source), 2)
    return "".join(line if n in verbatim else line.removeprefix(margin) for n, line in lines)
