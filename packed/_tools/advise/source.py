"""Writes the advised declarations, keeping each class's own methods and comments."""

from __future__ import annotations

import ast
import dataclasses
import inspect
from collections.abc import Iterator
from typing import Any

from packed._tools.advise.advice import Advice, has_identity
from packed._tools.advise.class_text import INDENT, Store
from packed._tools.advise.plans import ClassPlan, FieldPlan
from packed._tools.recording import classes

_PACKED_NAMES = ("Array", "HashMap", "HashSet", "Inline", "PackedObject", "Ref", "Unit")
_IMPORTS = {
    "dataclasses": "import dataclasses",
    "Annotated": "from typing import Annotated",
    "packed": "import packed",
}
_ORDERINGS = {"__lt__": "<", "__le__": "<=", "__gt__": ">", "__ge__": ">="}
_LITERALS = (int, float, bool, str, bytes, type(None))


def write_source(advice: Advice) -> str:
    # A function that defines a class each time it is called gives many of one name.
    plans = {plan.cls.__qualname__: plan for plan in advice.order if plan.lineage[0].was_used}
    body = "\n\n\n".join("\n".join(_declaration(plan)) for plan in plans.values())
    names = {node.id for node in ast.walk(ast.parse(body)) if isinstance(node, ast.Name)}
    imports = [line for plan in plans.values() if plan.text for line in plan.text.imports_of(names)]
    imports += [line for name, line in _IMPORTS.items() if name in names]
    if ours := [name for name in _PACKED_NAMES if name in names]:
        imports = [line for line in imports if line.removeprefix("from packed import ") not in ours]
        imports.append(f"from packed import {', '.join(ours)}")
    header = sorted(
        set(imports), key=lambda line: ("__future__" not in line, "packed" in line, line)
    )
    return "\n\n\n".join(filter(None, ["\n".join(header), body])) + "\n"


def _declaration(plan: ClassPlan) -> list[str]:
    name, text = plan.cls.__name__, plan.text
    if plan.refusal:
        return [f"# {name!s} stays as it is: {plan.refusal}.".replace("\n", " ")]
    if plan.usage.is_packed:
        return ast.unparse(text.node).splitlines() if text else [f"# {name} is already packed."]
    base = plan.base.cls.__name__ if plan.base else "PackedObject"
    decorators = [ast.unparse(node) for node in text.node.decorator_list] if text else []
    lines = [f"@{d}" for d in decorators if not d.partition("(")[0].endswith("dataclass")]
    lines.append(f"class {name}({', '.join([base, *_options(plan)])}):")
    blocks = [block for block in _body(plan) if block] or [[INDENT + "pass"]]
    for block in blocks:
        lines += [*block, ""]
    return lines[:-1]


def _options(plan: ClassPlan) -> Iterator[str]:
    if classes.is_frozen(plan.cls) and not plan.base:
        yield "frozen=True"
    # Records compare by their fields unless told otherwise, which would change `in` and `remove`.
    if has_identity(plan.cls, "__eq__") and not plan.base:
        yield "eq=False"
    if _compares_as_declared(plan) and classes.dataclass_options(plan.cls).order:
        yield "order=True"


def _compares_as_declared(plan: ClassPlan) -> bool:
    """Whether class and field options can say how a dataclass compares."""
    return all(classes.dataclass_options(each.cls) for each in plan.lineage)


def _body(plan: ClassPlan) -> Iterator[list[str]]:
    text = plan.text
    statements = list(text.node.body) if text else []
    if text and ast.get_docstring(text.node) is not None:
        yield text.copy(statements.pop(0), lambda store: None)
    yield [INDENT + _field_line(plan, field) for field in plan.own_fields]
    for method in _dataclass_methods(plan):
        yield [INDENT + line for line in method]
    if text is None:
        if methods := [n for n, v in vars(plan.cls).items() if _is_users_method(plan, n, v)]:
            yield [
                f"{INDENT}# The source was not found: copy {', '.join(methods)} here.",
                f"{INDENT}pass",
            ]
        return
    dropped = {"__slots__", *(field.name for field in plan.fields)}
    constants: list[str] = []
    for statement in statements:
        name = text.bound_name(statement)
        if name in dropped or isinstance(statement, ast.Pass):
            continue
        if isinstance(statement, ast.AnnAssign) and "ClassVar" not in ast.unparse(statement):
            # Not a field, so it must lose its annotation. A dataclass's is an InitVar.
            if statement.value and not classes.dataclass_options(plan.cls):
                constants.append(f"{INDENT}{name} = {ast.unparse(statement.value)}")
            continue
        lines = text.copy(statement, lambda store: _rewritten(plan, store))
        if name:
            constants += lines
        else:
            yield constants
            yield lines
            constants = []
    yield constants


def _is_users_method(plan: ClassPlan, name: str, value: object) -> bool:
    generated = classes.dataclass_options(plan.cls) and name.startswith("__")
    return not generated and (inspect.isfunction(value) or isinstance(value, property))


def _field_line(plan: ClassPlan, field: FieldPlan) -> str:
    line = f"{field.name}: {field.annotation}"
    default, factory = _default(plan, field.name)
    if field.form in ("list", "table") and factory in ("list", "dict", "set"):
        default, factory = "packed.ZERO", None
    options = [f"default_factory={factory}"] if factory else []
    if _compares_as_declared(plan) and not has_identity(plan.cls, "__eq__"):
        declared = vars(plan.cls)["__dataclass_fields__"].get(field.name)
        options += [] if declared and declared.compare else ["compare=False"]
    if options:
        options[:0] = [f"default={default}"] if default else []
        return f"{line} = dataclasses.field({', '.join(options)})"
    return f"{line} = {default}" if default else line


def _default(plan: ClassPlan, name: str) -> tuple[str | None, str | None]:
    """The text of a field's default, or of its factory."""
    for ancestor in reversed(plan.lineage):
        node = ancestor.text.default_of(name) if ancestor.text else None
        if isinstance(node, ast.Call) and ast.unparse(node.func).rpartition(".")[2] == "field":
            options = {keyword.arg: ast.unparse(keyword.value) for keyword in node.keywords}
            return options.get("default"), options.get("default_factory")
        if node:
            return ast.unparse(node), None
    declared = getattr(plan.cls, "__dataclass_fields__", {}).get(name)
    factory = declared.default_factory if declared else dataclasses.MISSING
    if factory is not dataclasses.MISSING and getattr(factory, "__name__", "").isidentifier():
        return None, factory.__name__
    value: Any = declared.default if declared else getattr(plan.cls, name, dataclasses.MISSING)
    return (ast.unparse(ast.Constant(value)) if type(value) in _LITERALS else None), None


def _store(target: str, field: FieldPlan, value: str) -> str:
    match field.form:
        case "nested" | "list" | "table":
            return f"{target}.{field.name}.copy_from({value})"
        case "variant":
            return f'packed.store({target}, "{field.name}", {value})'
    return f"{target}.{field.name} = {value}"


def _rewritten(plan: ClassPlan, store: Store) -> str | None:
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
        return _store("self", field, value)
    return None


def _dataclass_methods(plan: ClassPlan) -> Iterator[list[str]]:
    """What the decorator generated, where a record's own behaviour would differ from it."""
    options = classes.dataclass_options(plan.cls)
    if options is None:
        return
    cls: Any = plan.cls
    fields = dataclasses.fields(cls)
    names = [field.name for field in plan.fields]
    written = {getattr(node, "name", "") for node in plan.text.node.body} if plan.text else set()
    if options.init and "__init__" not in written and not _has_plain_constructor(plan):
        yield _constructor(plan)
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


def _constructor(plan: ClassPlan) -> list[str]:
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
            body.append(_store("self", field, value))
    if hasattr(cls, "__post_init__"):
        extras = [name for name in parameters if name not in {f.name for f in plan.fields}]
        body.append(f"self.__post_init__({', '.join(extras)})")
    return [f"def __init__({', '.join(header)}):", *(INDENT + line for line in body or ["pass"])]
