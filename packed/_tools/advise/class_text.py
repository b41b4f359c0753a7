"""A class's source text, and what it says that watching cannot tell."""

from __future__ import annotations

import ast
import functools
import inspect
import linecache
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from packed._tools.advise.module_text import ModuleText, last_line

INDENT = "    "
_WANTS_A_LIST = {"print", "repr", "str", "format", "isinstance", "dump", "dumps", "shuffle"}
_WANTS_A_LIST |= {"sample", "heapify", "heappop", "heappush", "heappushpop", "heapreplace"}


@dataclass(frozen=True)
class Store:
    """A statement such as `self.origin = value`."""

    statement: ast.stmt
    target: str  # "self"
    name: str
    value: ast.expr
    bypasses_setattr: bool  # written with object.__setattr__, as frozen dataclasses must
    key: ast.expr | None = None  # of `self.name[key] = value`


class ClassText:
    def __init__(self, module: ModuleText, node: ast.ClassDef) -> None:
        self.filename = module.filename
        self.module = module
        self.node = node

    @functools.cached_property
    def stores(self) -> list[Store]:
        return [store for node in ast.walk(self.node) for store in self._as_store(node)]

    @functools.cached_property
    def item_stores(self) -> list[Store]:
        found = []
        for node in ast.walk(self.node):
            match node:
                case ast.Assign([ast.Subscript(ast.Attribute(ast.Name("self"), name), key)], value):
                    found.append(Store(node, "self", self.mangle(name), value, False, key))
        return found

    def name_of(self, cls: type) -> str | None:
        """How the module can spell a class that it defines or imports."""
        for node in self.module.tree.body:
            if isinstance(node, ast.ClassDef) and node.name == cls.__qualname__:
                return node.name
            for alias in node.names if isinstance(node, ast.Import | ast.ImportFrom) else ():
                if isinstance(node, ast.Import) and alias.name == cls.__module__:
                    return f"{alias.asname or alias.name}.{cls.__qualname__}"
                if isinstance(node, ast.ImportFrom) and alias.name == cls.__qualname__:
                    return alias.asname or alias.name
        return None

    def use_that_needs_a_hash_table(self, name: str, is_set: bool, of_records: bool) -> str | None:
        """Finds code anywhere in the module that a HashMap or HashSet would not run unchanged."""
        rewritten = {id(store.statement.targets[0]) for store in self.item_stores}  # type: ignore[attr-defined]
        for node in self.module.nodes:
            for child in ast.iter_child_nodes(node):
                if isinstance(child, ast.Attribute) and child.attr == name:
                    is_store = isinstance(node, ast.Subscript) and isinstance(node.ctx, ast.Store)
                    if is_store and of_records and id(node) not in rewritten:
                        return f"line {child.lineno} assigns a record to it; a HashMap has store"
                    if isinstance(child.ctx, ast.Load) and not _suits_a_table(node, is_set):
                        kind = "set" if is_set else "dict"
                        return f"line {child.lineno} may rely on its being a {kind}"
        return None

    def _as_store(self, node: ast.AST) -> Iterator[Store]:
        match node:
            case (
                ast.Assign(targets=[ast.Attribute(ast.Name(target), name)], value=value)
                | ast.AnnAssign(target=ast.Attribute(ast.Name(target), name), value=value)
            ) if value:
                yield Store(node, target, self.mangle(name), value, False)
            case ast.Expr(
                ast.Call(
                    ast.Attribute(ast.Name("object"), "__setattr__"),
                    [ast.Name(target), ast.Constant(str(name)), value],
                )
            ):
                yield Store(node, target, name, value, True)

    def mangle(self, name: str) -> str:
        private = name.startswith("__") and not name.endswith("__")
        return f"_{self.node.name.lstrip('_')}{name}" if private else name

    def can_rewrite(self, name: str, site: tuple[str, int]) -> bool:
        return site[0] == self.filename and any(
            store.name == name and store.statement.lineno <= site[1] <= last_line(store.statement)
            for store in self.stores
        )

    def unseen_stores(self, name: str, sites: set[tuple[str, int]]) -> Iterator[int]:
        """Lines outside the constructors that set this field, other than those at `sites`."""
        seen = {line for filename, line in sites if filename == self.filename}
        for node in self.node.body:
            if getattr(node, "name", None) in ("__init__", "__post_init__"):
                seen.update(range(node.lineno, last_line(node) + 1))
        for store in self.stores:
            lines = range(store.statement.lineno, last_line(store.statement) + 1)
            if (store.target, store.name) == ("self", name) and seen.isdisjoint(lines):
                yield store.statement.lineno

    def bound_name(self, statement: ast.stmt) -> str | None:
        match statement:
            case ast.Assign(targets=[ast.Name(name)]) | ast.AnnAssign(target=ast.Name(name)):
                return self.mangle(name)
        return None

    def default_of(self, name: str) -> ast.expr | None:
        for statement in self.node.body:
            if self.bound_name(statement) == name:
                return getattr(statement, "value", None)
        return None

    def constants_stored(self, name: str) -> set[type]:
        """The types of the literals that its methods assign to a field, whether or not they ran."""
        values = (each.value for each in self.stores if (each.target, each.name) == ("self", name))
        signless = (each.operand if _is_negated(each) else each for each in values)  # type: ignore[attr-defined]
        return {type(each.value) for each in signless if isinstance(each, ast.Constant)}

    def calls_init_late(self) -> bool:
        """Whether its `__init__` calls another, other than as the first thing that it does."""
        for method in self.node.body:
            if isinstance(method, ast.FunctionDef) and method.name == "__init__":
                rest = method.body[1 + (ast.get_docstring(method) is not None) :]
                return any(".__init__(" in ast.unparse(statement) for statement in rest)
        return False

    def imports_of(self, names: set[str]) -> list[str]:
        """The module's import statements that bind any of these names."""
        found = []
        for node in self.module.tree.body:
            if isinstance(node, ast.Import | ast.ImportFrom):
                module = getattr(node, "module", None)
                for alias in node.names:
                    if (
                        module == "__future__"
                        or (alias.asname or alias.name).split(".")[0] in names
                    ):
                        one = type(node)(**{**dict(ast.iter_fields(node)), "names": [alias]})
                        found.append(ast.unparse(one))
        return found

    def use_that_needs_an_object(self, name: str, is_list: bool, of_records: bool) -> str | None:
        """Finds code anywhere in the module that would act differently on a view or an Array."""
        for node in self.module.nodes:
            for child in ast.iter_child_nodes(node):
                if isinstance(child, ast.Attribute) and child.attr == name:
                    use = _identity_use(node) or (is_list and _list_use(node, child, of_records))
                    if use:
                        return f"line {child.lineno} {use}"
        return None


def _suits_a_table(node: ast.AST, is_set: bool) -> bool:
    """A HashSet keeps the order of insertion, so a set must not be looped over."""
    match node:
        case ast.Compare(ops=[ast.In() | ast.NotIn()]) | ast.Call(ast.Name("len" | "sorted")):
            return True
        case ast.If() | ast.While() | ast.UnaryOp(ast.Not()):
            return True
        case ast.Attribute(attr=method):
            return method in ("add", "clear", "discard", "remove") or not (
                is_set or method == "copy"
            )
        case ast.Subscript() | ast.For() | ast.comprehension():
            return not is_set
        case ast.Call(ast.Name("list" | "max" | "min" | "sum")):
            return not is_set
    return False


def _identity_use(node: ast.AST) -> str | None:
    match node:
        case ast.Compare(left, [ast.Is() | ast.IsNot()], [right]):
            if not isinstance(left, ast.Constant) and not isinstance(right, ast.Constant):
                return "compares it with `is`; for views that is packed.same"
        case ast.Call(ast.Name("id")):
            return "takes its id()"
    return None


def _list_use(node: ast.AST, attribute: ast.Attribute, of_records: bool) -> str | None:
    match node:
        case ast.BinOp() | ast.AugAssign():
            return "uses a list operator on it"
        case ast.Compare(ops=operators) if not isinstance(operators[0], ast.In | ast.NotIn):
            return "compares it as a list"
        case ast.Subscript(slice=ast.Slice()):
            return "slices it, and an Array's slices are not copies"
        case ast.Subscript(value, ctx=ast.Store()) if value is attribute and of_records:
            return "assigns to its elements; an Array has store and swap"
        case ast.FormattedValue():
            return "formats it"
        case ast.Call(ast.Name(called) | ast.Attribute(attr=called)) if called in _WANTS_A_LIST:
            return f"passes it to {called}"
    return None


def _is_negated(node: ast.expr) -> bool:
    return isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.USub)


def _definitions(node: ast.AST, prefix: str = "") -> Iterator[tuple[str, ast.ClassDef]]:
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.ClassDef):
            yield prefix + child.name, child
            yield from _definitions(child, f"{prefix}{child.name}.")
        elif isinstance(child, ast.FunctionDef | ast.AsyncFunctionDef):
            yield from _definitions(child, f"{prefix}{child.name}.<locals>.")
        else:
            yield from _definitions(child, prefix)


class Sources:
    """Finds the text of classes, parsing each file once."""

    def __init__(self, files: Sequence[str]) -> None:
        """`files` are the program's own, the script first, where those are known."""
        self._script = files[0] if files else None
        self._modules: dict[str, ModuleText | None] = {}
        for filename in files:
            self._module(filename)

    def modules(self) -> list[ModuleText]:
        return list(filter(None, self._modules.values()))

    @functools.cached_property
    def probed_names(self) -> set[str]:
        """Those that are given to `hasattr` or `delattr`, or to `getattr` with a default."""
        names = set()
        for node in (node for module in self.modules() for node in module.nodes):
            match node:
                case ast.Call(ast.Name("hasattr" | "delattr"), [_, ast.Constant(str(name))]):
                    names.add(name)
                case ast.Call(ast.Name("getattr"), [_, ast.Constant(str(name)), _]):
                    names.add(name)
        return names

    @functools.cached_property
    def attributes(self) -> set[tuple[str, str]]:
        """Each `owner.name` in the program. The owner is "cls" for an object's own class."""
        pairs = set()
        for node in (node for module in self.modules() for node in module.nodes):
            match node:
                case ast.Attribute(ast.Call(ast.Name("type")) | ast.Attribute(attr="__class__")):
                    pairs.add(("cls", node.attr))
                case ast.Attribute(ast.Name(owner) | ast.Attribute(attr=owner), name):
                    pairs.add((owner, name))
        return pairs

    def _module(self, filename: str) -> ModuleText | None:
        if filename not in self._modules:
            linecache.checkcache(filename)
            try:
                self._modules[filename] = ModuleText(filename, linecache.getlines(filename))
            except SyntaxError:  # edited since it was imported
                self._modules[filename] = None
        return self._modules[filename]

    def find(self, cls: type) -> ClassText | None:
        # A method's code names the file even where the module has none, as in a notebook.
        functions = [inspect.unwrap(v) for v in vars(cls).values() if inspect.isfunction(v)]
        codes = [function.__code__ for function in functions if inspect.isfunction(function)]
        home = getattr(sys.modules.get(cls.__module__), "__file__", None)
        home = (cls.__module__ == "__main__" and self._script) or home
        for filename in filter(None, [home, *(code.co_filename for code in codes)]):
            if not (module := self._module(filename)):
                continue
            nodes = [node for name, node in _definitions(module.tree) if name == cls.__qualname__]
            starts = [code.co_firstlineno for code in codes if code.co_filename == filename]
            holding = [n for n in nodes if any(n.lineno <= line <= last_line(n) for line in starts)]
            if nodes:
                return ClassText(module, (holding or nodes)[-1])
        return None
