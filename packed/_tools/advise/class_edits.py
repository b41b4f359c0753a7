"""Turns a class statement into a packed one by small edits, so its methods and comments stay."""

from __future__ import annotations

import ast
import dataclasses
import inspect
import io
import tokenize
from collections.abc import Iterator
from typing import Any

from packed._tools.advise.class_text import INDENT, ClassText, Store
from packed._tools.advise.imports import Imports
from packed._tools.advise.module_text import Edit, first_line, last_line
from packed._tools.advise.plans import ClassPlan, FieldPlan
from packed._tools.recording import classes
from packed._tools.recording.classes import has_identity

_ORDERINGS = {"__lt__": "<", "__le__": "<=", "__gt__": ">", "__ge__": ">="}
_LITERALS = (int, float, bool, str, bytes, type(None))


def class_edits(plan: ClassPlan, imports: Imports) -> Iterator[Edit]:
    text = plan.text
    assert text is not None
    module, node = text.module, text.node
    for decorator in node.decorator_list:
        if ast.unparse(decorator).partition("(")[0].endswith("dataclass"):
            yield module.deleting(decorator.lineno, last_line(decorator))
    start, end, colon_line = _bases_span(text)
    written = [module.segment(each) for each in node.bases if ast.unparse(each) != "object"]
    if (bases := _bases(plan, written, imports)) != written:
        yield Edit(start, end, f"({', '.join(bases)})")
    yield from _body_edits(plan, text, colon_line, imports)
    for store in text.stores + text.item_stores:
        if replacement := _rewritten(plan, store, imports):
            yield module.replacing(store.statement, replacement)


def declaration_without_source(plan: ClassPlan, imports: Imports) -> str:
    bases = _bases(plan, [plan.base.cls.__name__] if plan.base else [], imports)
    body = _new_lines(plan, plan.own_fields, imports)
    if methods := [n for n, v in vars(plan.cls).items() if _is_users_method(plan, n, v)]:
        body += [f"# The source was not found: copy {', '.join(methods)} here.", "pass"]
    lines = (INDENT + line if line else "" for line in body or ["pass"])
    return "\n".join([f"class {plan.cls.__name__}({', '.join(bases)}):", *lines])


def _bases(plan: ClassPlan, written: list[str], imports: Imports) -> list[str]:
    return [*([] if plan.base else [imports.name("PackedObject")]), *written, *_options(plan)]


def _bases_span(text: ClassText) -> tuple[int, int, int]:
    """Where the brackets after the class's name are, or would go, and the line of the colon."""
    module, node = text.module, text.node
    source = io.StringIO(module.text[module.offset(node.lineno) :])
    depth, start = 0, None
    for token in tokenize.generate_tokens(source.readline):
        line = node.lineno + token.start[0] - 1
        offset = module.offset(line) + token.start[1]
        if token.type != tokenize.OP:
            continue
        if not depth and token.string in "(:":
            start = start or offset
            if token.string == ":":
                return start, offset, line
        depth += (token.string in "([{") - (token.string in ")]}")
    raise AssertionError("a class statement has a colon")


def _body_edits(
    plan: ClassPlan, text: ClassText, colon_line: int, imports: Imports
) -> Iterator[Edit]:
    module, body = text.module, text.node.body
    undeclared = {field.name: field for field in plan.own_fields}
    # New fields follow the docstring and the fields that have annotations already.
    after = last_line(body[0]) if ast.get_docstring(text.node) is not None else colon_line
    removed = []
    for statement in body:
        name = text.bound_name(statement)
        if name in undeclared:
            line = _field_line(plan, undeclared.pop(name), imports)
            yield module.replacing(statement, line)
            after = last_line(statement) if isinstance(statement, ast.AnnAssign) else after
        elif name == "__slots__":
            removed.append(statement)
        elif isinstance(statement, ast.AnnAssign) and "ClassVar" not in ast.unparse(statement):
            # It is no new field, so it must lose its annotation.
            value = _kept_value(plan, name, statement)
            if value is None:
                removed.append(statement)
            else:
                yield module.replacing(statement, f"{ast.unparse(statement.target)} = {value}")
    lines = _new_lines(plan, list(undeclared.values()), imports)
    removed += [each for each in body if isinstance(each, ast.Pass) and lines]
    kept = [each for each in body if each not in removed]
    margin = module.margin(body[0])
    if body[0].lineno == colon_line:  # the body is on the line of the header
        margin = module.margin(text.node) + INDENT
        start = module.span(body[0])[0]
        yield Edit(len(module.text[:start].rstrip(" ")), start, "\n" + margin)
        after = last_line(body[-1])
        yield from (module.replacing(each, "pass") for each in removed)
    else:
        yield from map(module.removing, removed)
    following = next((first_line(each) for each in kept if first_line(each) > after), None)
    between = set(range(after + 1, following or 0))
    if lines and following and all(module.lines[n - 1].strip() for n in between):
        lines.append("")
    if lines and kept and after == last_line(body[0]) and isinstance(body[0], ast.Expr):
        lines.insert(0, "")
    yield module.inserting(after + 1, lines or ["pass"] * (not kept), margin)


def _kept_value(plan: ClassPlan, name: str | None, statement: ast.AnnAssign) -> str | None:
    """That of a constant, or a new default for an inherited field. An InitVar's is not kept."""
    assert plan.text is not None
    is_field = any(field.name == name for field in plan.fields)
    if statement.value is None or (classes.dataclass_options(plan.cls) and not is_field):
        return None
    return None if _field_call(statement.value) else _parenthesised(plan.text, statement.value)


def _parenthesised(text: ClassText, value: ast.expr) -> str:
    """An expression as it was written, in brackets if it needs them to span its lines."""
    source = text.module.segment(value)
    is_closed = isinstance(value, ast.Call | ast.List | ast.Dict | ast.Set)
    return source if is_closed or "\n" not in source else f"({source})"


def _new_lines(plan: ClassPlan, fields: list[FieldPlan], imports: Imports) -> list[str]:
    lines = [_field_line(plan, field, imports) for field in fields]
    for method in _dataclass_methods(plan, imports):
        lines += ["", *method]
    return lines


def _options(plan: ClassPlan) -> Iterator[str]:
    if classes.is_frozen(plan.cls) and not plan.base:
        yield "frozen=True"
    # Records compare by their fields unless told otherwise, which would change `in` and `remove`.
    if has_identity(plan.cls, "__eq__") and not plan.base:
        yield "eq=False"
    elif plan.base and has_identity(plan.base.cls, "__eq__") and _compares_as_declared(plan):
        yield from ["eq=True"] * classes.dataclass_options(plan.cls).eq
    if _compares_as_declared(plan) and classes.dataclass_options(plan.cls).order:
        yield "order=True"


def _compares_as_declared(plan: ClassPlan) -> bool:
    """Whether class and field options can say how a dataclass compares."""
    return all(classes.dataclass_options(each.cls) for each in plan.lineage)


def _is_users_method(plan: ClassPlan, name: str, value: object) -> bool:
    generated = classes.dataclass_options(plan.cls) and name.startswith("__")
    return not generated and (inspect.isfunction(value) or isinstance(value, property))


def _field_line(plan: ClassPlan, field: FieldPlan, imports: Imports) -> str:
    line = f"{field.name}: {imports.spell(field.annotation)}"
    default, factory = _default(plan, field.name)
    if field.form in ("list", "table") and factory in ("list", "dict", "set"):
        default, factory = imports.spell("packed.ZERO"), None
    options = [f"default_factory={factory}"] if factory else []
    if _compares_as_declared(plan) and not has_identity(plan.cls, "__eq__"):
        declared = vars(plan.cls)["__dataclass_fields__"].get(field.name)
        options += [] if declared and declared.compare else ["compare=False"]
    if options:
        options[:0] = [f"default={default}"] if default else []
        call = _field_call(plan.text.default_of(field.name)) if plan.text else None
        function = ast.unparse(call.func) if call else f"{imports.name('dataclasses')}.field"
        return f"{line} = {function}({', '.join(options)})"
    return f"{line} = {default}" if default else line


def _field_call(node: ast.expr | None) -> ast.Call | None:
    if isinstance(node, ast.Call) and ast.unparse(node.func).rpartition(".")[2] == "field":
        return node
    return None


def _default(plan: ClassPlan, name: str) -> tuple[str | None, str | None]:
    """The text of a field's default, or of its factory."""
    for ancestor in reversed(plan.lineage):
        node = ancestor.text.default_of(name) if ancestor.text else None
        if call := _field_call(node):
            options = {keyword.arg: ast.unparse(keyword.value) for keyword in call.keywords}
            return options.get("default"), options.get("default_factory")
        if node and ancestor.text:
            return _parenthesised(ancestor.text, node), None
    declared = getattr(plan.cls, "__dataclass_fields__", {}).get(name)
    factory = declared.default_factory if declared else dataclasses.MISSING
    if factory is not dataclasses.MISSING and getattr(factory, "__name__", "").isidentifier():
        return None, factory.__name__
    value: Any = declared.default if declared else getattr(plan.cls, name, dataclasses.MISSING)
    return (ast.unparse(ast.Constant(value)) if type(value) in _LITERALS else None), None


def _store(target: str, field: FieldPlan, value: str, imports: Imports) -> str:
    match field.form:
        case "nested" | "list" | "table":
            return f"{target}.{field.name}.copy_from({value})"
        case "variant":
            return f'{imports.name("packed")}.store({target}, "{field.name}", {value})'
    return f"{target}.{field.name} = {value}"


def _rewritten(plan: ClassPlan, store: Store, imports: Imports) -> str | None:
    field = next((field for field in plan.fields if field.name == store.name), None)
    if field is None or store.target != "self":
        return None
    value = ast.unparse(store.value)
    if store.key is not None:
        is_copied = field.form == "table" and field.children
        return f"self.{field.name}.store({ast.unparse(store.key)}, {value})" if is_copied else None
    if field.form in ("list", "table") and value in ("[]", "{}", "set()"):
        return f"self.{field.name}.clear()"
    if field.form in ("nested", "variant", "list", "table") or store.bypasses_setattr:
        return _store("self", field, value, imports)
    return None


def _dataclass_methods(plan: ClassPlan, imports: Imports) -> Iterator[list[str]]:
    """What the decorator generated, where a record's own behaviour would differ from it."""
    options = classes.dataclass_options(plan.cls)
    if options is None:
        return
    cls: Any = plan.cls
    fields = dataclasses.fields(cls)
    names = [field.name for field in plan.fields]
    written = {getattr(node, "name", "") for node in plan.text.node.body} if plan.text else set()
    if options.init and "__init__" not in written and not _has_plain_constructor(plan):
        yield _constructor(plan, imports)
    shown = [field.name for field in fields if field.repr]
    is_local = plan.uses("__repr__") and cls.__qualname__ != cls.__name__
    if options.repr and "__repr__" not in written and (shown != names or is_local):
        parts = ", ".join(f"{name}={{self.{name}!r}}" for name in shown)
        yield ["def __repr__(self):", f'{INDENT}return f"{{type(self).__qualname__}}({parts})"']
    compared = [field.name for field in fields if field.compare]
    operators = dict(_ORDERINGS) if options.order else {}
    if options.eq and "__eq__" not in written and compared != names:
        operators["__eq__"] = "=="
    ours, theirs = (
        "".join(f"{side}.{n}, " for n in compared).strip() for side in ("self", "other")
    )
    for method, operator in () if _compares_as_declared(plan) else operators.items():
        yield [
            f"def {method}(self, other):",
            f"{INDENT}if type(other) is not type(self):",
            f"{INDENT * 2}return NotImplemented",
            f"{INDENT}return ({ours}) {operator} ({theirs})",
        ]
    # Sets iterate in hash order, so the very same hash keeps a program's output the same.
    if plan.uses("__hash__") and not has_identity(cls, "__hash__") and "__hash__" not in written:
        yield ["def __hash__(self):", f"{INDENT}return hash(({ours}))"]


def _has_plain_constructor(plan: ClassPlan) -> bool:
    """Whether the dataclass takes just its fields, in order, with the defaults first declared."""
    parameters = list(inspect.signature(plan.cls).parameters.values())
    inherited = {field.name for field in plan.base.fields} if plan.base else set()
    return (
        [p.name for p in parameters] == [field.name for field in plan.fields]
        and all(p.kind is p.POSITIONAL_OR_KEYWORD for p in parameters)
        and not inherited & classes.own_annotations(plan.cls).keys()
        and all(
            classes.dataclass_options(p.cls) and _has_plain_constructor(p)
            for p in plan.lineage[:-1]
        )
    )


def _constructor(plan: ClassPlan, imports: Imports) -> list[str]:
    cls: Any = plan.cls
    parameters = inspect.signature(cls).parameters
    header, body = ["self"], []
    for name, parameter in parameters.items():
        if parameter.kind is parameter.KEYWORD_ONLY and "*" not in header:
            header.append("*")
        default, factory = _default(plan, name)
        header.append(f"{name}=..." if factory else f"{name}={default}" if default else name)
    for field in plan.fields:
        default, factory = _default(plan, field.name)
        value = (
            f"{factory}()" if factory and factory.isidentifier() else factory and f"({factory})()"
        )
        if field.name in parameters:
            value = f"{value} if {field.name} is ... else {field.name}" if value else field.name
        if value := value or default:
            body.append(_store("self", field, value, imports))
    if hasattr(cls, "__post_init__"):
        extras = [name for name in parameters if name not in {f.name for f in plan.fields}]
        body.append(f"self.__post_init__({', '.join(extras)})")
    return [f"def __init__({', '.join(header)}):", *(INDENT + line for line in body or ["pass"])]
