"""Moves the IR of one function into another, before types are known.

A call is replaced by the callee's body. A generator is fused with the loop that steps through it:
each `yield` jumps to the loop's body, which jumps back. So neither needs a frame or an object.
"""

import dis
import inspect
import itertools
import operator
from collections import defaultdict
from collections.abc import Iterable, Iterator
from types import CodeType, FunctionType
from typing import Any, NamedTuple

from numba.core import ir

from packed._jit.codegen.errors import Refusal
from packed._jit.codegen.fingerprints import codes_within, is_library
from packed._jit.numba_compat import definitions, ir_utils, refresh_definitions
from packed._jit.ops import recipes
from packed._jit.passes.global_names import evaluate, nested_function
from packed._jit.passes.reading import read_function
from packed._jit.passes.statements import read_by


class Site(NamedTuple):
    """Names an expression in the same way each time that its function is read."""

    path: tuple[int, ...]
    within: tuple[CodeType, ...]  # what was inlined to get there


class Callee(NamedTuple):
    function: Any
    shared: dict[str, Any] = {}  # noqa: RUF012  # the caller's variable for a free variable

    def why_it_cannot_be_inlined(self, site: Site | None) -> str | None:
        code = self.function.__code__
        if site is not None and code in site.within and not is_library(self.function):
            return (
                f"{code.co_qualname} calls itself, which a generator cannot in compiled code: keep "
                "a list of what is still to visit, or append to a list in a recursive function"
            )
        names = {each.offset: each.opname for each in dis.get_instructions(code)}
        for entry in dis.Bytecode(code).exception_entries:  # type: ignore[attr-defined]
            is_users = names[entry.target] not in ("CALL_INTRINSIC_1", "CLEANUP_THROW")
            if is_users and "YIELD_VALUE" in map(names.get, range(entry.start, entry.end)):
                return f"{code.co_qualname} yields within `try` or `with`: yield after the block"
        return None

    def why_it_cannot_be_passed(self) -> str | None:
        """A closure that goes to another function takes copies of the variables that it shares."""
        code = self.function.__code__
        if code.co_kwonlyargcount or code.co_flags & (_VARIADIC | inspect.CO_GENERATOR):
            return f"{code.co_name} cannot be passed on: give it plain parameters and a result"
        for each in (i for inner in codes_within(code) for i in dis.get_instructions(inner)):
            if each.opname == "STORE_DEREF" and each.argval in code.co_freevars:
                return f"{code.co_name} assigns {each.argval}, so cannot be passed on: return it"
        return None


def site_of(node: Any) -> Site | None:
    return getattr(node.loc, "site", None)


def op_of(node: Any) -> str | None:
    return node.op if isinstance(node, ir.Expr) else None


class Graph:
    """A function's blocks, as they are being changed."""

    def __init__(self, func_ir: Any) -> None:
        self.func_ir = func_ir
        self.blocks: dict[int, Any] = func_ir.blocks
        self.scope = self.blocks[min(self.blocks)].scope
        self.is_changed = False
        self._numbers = itertools.count(max(self.blocks) + 1)
        self._globals: dict[CodeType, dict[str, Any]] = {}
        self._note_globals(func_ir.func_id.func)
        self._stamp(self.blocks, Site((), (func_ir.func_id.code,)))
        self.refresh()

    def _note_globals(self, function: FunctionType) -> None:
        self._globals.update(dict.fromkeys(codes_within(function.__code__), function.__globals__))

    @staticmethod
    def _stamp(blocks: dict[int, Any], parent: Site) -> None:
        nodes = (node for block in blocks.values() for node in block.find_exprs())
        for number, node in enumerate(nodes):
            node.loc = node.loc.with_lineno(node.loc.line)
            node.loc.site = parent._replace(path=(*parent.path, number))

    def refresh(self) -> None:
        refresh_definitions(self.func_ir)
        self.uses: dict[str, list[Any]] = defaultdict(list)
        self._labels: dict[int, int] = {}
        for label, block in self.blocks.items():
            for statement in block.body:
                self._labels[id(statement)] = label
                for variable in read_by(statement):
                    self.uses[variable.name].append(statement)

    def changed(self) -> None:
        self.is_changed = True
        self.refresh()

    def assignments(self) -> list[Any]:
        return [each for block in self.blocks.values() for each in block.find_insts(ir.Assign)]

    def definition(self, variable: Any) -> Any:
        """What a variable holds, through copies; None if that can be one of several things."""
        seen = set()
        while isinstance(variable, ir.Var) and variable.name not in seen:
            seen.add(variable.name)
            found = definitions(self.func_ir).get(variable.name, ())
            variable = found[0] if len(found) == 1 else None
        return None if isinstance(variable, ir.Var) else variable

    def value(self, node: Any) -> Any:
        return evaluate(self.func_ir, node)

    def _variable(self, loc: Any, name: str = "$packed") -> Any:
        return self.scope.define(f"{name}.in{next(self._numbers)}", loc)

    def _locate(self, statement: Any) -> tuple[int, int]:
        label = self._labels[id(statement)]
        return label, next(i for i, s in enumerate(self.blocks[label].body) if s is statement)

    def before(self, statement: Any, node: Any, name: str = "$packed") -> Any:
        """A new variable, which is given a value just before a statement."""
        label, index = self._locate(statement)
        assignment = ir.Assign(node, self._variable(statement.loc, name), statement.loc)
        self.blocks[label].body.insert(index, assignment)
        self._labels[id(assignment)] = label
        return assignment.target

    def constant(self, statement: Any, value: Any) -> Any:
        if value is None or type(value) in (bool, int, float, str):
            return self.before(statement, ir.Const(value, statement.loc))
        name = getattr(value, "__name__", "constant")
        return self.before(statement, ir.Global(name, value, statement.loc))

    def call(self, statement: Any, function: Any, *args: Any, **named: Any) -> Any:
        """A call to put in or before an assignment, whose site it extends."""
        loc = statement.loc.with_lineno(statement.loc.line)
        if site := site_of(statement.value):
            loc.site = site._replace(path=(*site.path, -1))
        return ir.Expr.call(self.constant(statement, function), list(args), [*named.items()], loc)

    def closure(self, node: Any) -> Callee | None:
        """What a `make_function` makes, unless it has defaults, which are left to Numba."""
        if op_of(node) != "make_function" or node.defaults is not None:
            return None
        shared, free = {}, {}
        cells = self.definition(node.closure).items if node.closure is not None else ()
        for name, cell in zip(node.code.co_freevars, cells, strict=True):
            while isinstance(cell, ir.Var) and cell.is_temp:
                cell = definitions(self.func_ir)[cell.name][0]
            if isinstance(cell, ir.Var):
                shared[name] = cell
            else:
                free[name] = cell.value
        return Callee(nested_function(node.code, self._globals[node.code], free), shared)

    def _add(self, body: list[Any]) -> int:
        label: int = next(self._numbers)
        self.blocks[label] = ir.Block(self.scope, body[0].loc)
        self.blocks[label].body = body
        self._labels.update((id(statement), label) for statement in body)
        return label

    def _cut_out(self, statement: Any) -> tuple[Any, int]:
        """Gives the open block that came before a statement, and the label of what follows it."""
        label, index = self._locate(statement)
        block = self.blocks[label]
        tail = self._add(block.body[index + 1 :])
        del block.body[index:]
        return block, tail

    def _arguments(self, statement: Any, callee: Callee) -> list[Any]:
        call, signature = statement.value, inspect.signature(callee.function, follow_wrapped=False)
        bound = signature.bind(*call.args, **dict(call.kws))
        bound.apply_defaults()
        values = bound.arguments.values()
        return [v if isinstance(v, ir.Var) else self.constant(statement, v) for v in values]

    def can_inline(self, statement: Any, callee: Callee) -> bool:
        call, code = statement.value, callee.function.__code__
        if call.vararg or call.varkwarg or code.co_flags & _VARIADIC:
            return False
        try:
            inspect.signature(callee.function, follow_wrapped=False).bind(
                *call.args, **dict(call.kws)
            )
        except TypeError:
            return False
        return callee.why_it_cannot_be_inlined(site_of(call)) is None

    def _load(self, statement: Any, callee: Callee) -> list[int]:
        """Adds the callee's blocks, entry first, and binds its parameters before the statement."""
        function, loc = callee.function, statement.loc
        blocks = read_function(function).blocks
        self._note_globals(function)
        statements = [each for block in blocks.values() for each in block.body]
        if is_library(function):
            _relocate(statements, loc)
        site = site_of(statement.value) or Site((), ())
        self._stamp(blocks, Site(site.path, (*site.within, function.__code__)))
        self._rename(blocks, callee)
        arguments = [self.before(statement, each) for each in self._arguments(statement, callee)]
        labels = {old: self._add(blocks[old].body) for old in sorted(blocks)}
        for each in statements:
            if isinstance(each, ir.EnterWith):
                raise Refusal(_WITH).at(each.loc)
            if isinstance(each, ir.Jump):
                each.target = labels[each.target]
            elif isinstance(each, ir.Branch):
                each.truebr, each.falsebr = labels[each.truebr], labels[each.falsebr]
            elif isinstance(each, ir.Assign):
                if isinstance(each.value, ir.Arg):
                    each.value = arguments[each.value.index]
                elif isinstance(each.value, ir.FreeVar):
                    each.value = callee.shared.get(each.value.name, each.value)
                elif op_of(each.value) == "cast":
                    each.value = each.value.value
        self.refresh()
        for each in statements:
            if op_of(getattr(each, "value", None)) == "call" and not each.value.args:
                self._complete_super(each, callee, arguments)
        return list(labels.values())

    def _complete_super(self, statement: Any, callee: Callee, arguments: list[Any]) -> None:
        free = callee.function.__code__.co_freevars
        if "__class__" in free and self.value(statement.value.func) is super:
            cls = (callee.function.__closure__ or ())[free.index("__class__")].cell_contents
            statement.value.args = [self.constant(statement, cls), arguments[0]]

    def _rename(self, blocks: dict[int, Any], callee: Callee) -> None:
        renamed: dict[str, Any] = {}

        def rename(variable: Any, _: None) -> Any:
            if variable.name not in renamed:
                name = variable.name.partition(".")[0]
                if name in callee.function.__code__.co_freevars and name not in callee.shared:
                    raise Refusal(f"compiled code cannot assign {name} from here").at(variable.loc)
                own = callee.shared.get(name) or self._variable(variable.loc, name)
                renamed[variable.name] = own
            return renamed[variable.name]

        ir_utils.visit_vars(blocks, rename, None)

    def inline(self, statement: Any, callee: Callee) -> list[int]:
        """Replaces a call. Any `yield` in the callee becomes the caller's."""
        labels = self._load(statement, callee)
        head, tail = self._cut_out(statement)
        head.body.append(ir.Jump(labels[0], statement.loc))
        for block in (self.blocks[label] for label in labels):
            if isinstance(end := block.terminator, ir.Return):
                result = ir.Assign(end.value, statement.target, end.loc)
                block.body[-1:] = [result, ir.Jump(tail, end.loc)]
        self.changed()
        return [*labels, tail]

    def passes_on(self, node: Any) -> Any:
        """The variable whose generator this expression would give again, if any."""
        if op_of(node) == "call" and len(node.args) == 1 and self.value(node.func) is iter:
            return node.args[0]
        return (
            node.value if op_of(node) == "getiter" else node if isinstance(node, ir.Var) else None
        )

    def _holders(self, statement: Any) -> tuple[list[Any], list[Any]]:
        """The assignments that pass on a new generator, and the statements that use it."""
        copies = [statement]
        uses: list[Any] = []
        for copy in copies:
            if len(definitions(self.func_ir)[copy.target.name]) > 1:
                return copies, [copy]
            for use in self.uses[copy.target.name]:
                is_copy = isinstance(use, ir.Assign) and self.passes_on(use.value) is not None
                (copies if is_copy else uses).append(use)
        return copies, uses

    def _reached(self, starts: Iterable[int], avoided: set[int]) -> set[int]:
        found: set[int] = set()
        pending = list(starts)
        while pending:
            if (label := pending.pop()) not in found | avoided:
                found.add(label)
                pending += self.blocks[label].terminator.get_targets()
        return found

    def _yields(self, labels: list[int]) -> Iterator[Any]:
        for label in labels:
            for each in list(self.blocks[label].find_insts(ir.Assign)):
                if isinstance(each.value, ir.Yield):
                    yield each
                elif op_of(each.value) == "call" and self.value(each.value.func) is _YIELD_FROM:
                    labels += self.inline(each, Callee(_YIELD_FROM))
                    break

    def fuse(self, statement: Any, callee: Callee) -> bool:
        """Replaces a call to a generator function, if just one loop steps through the result."""
        copies, uses = self._holders(statement)
        if len(uses) != 1 or op_of(getattr(uses[0], "value", None)) != "iternext":
            return False
        made, (header, index) = self._locate(statement)[0], self._locate(uses[0])
        # An older generator from this line must be out of reach once there is a new one.
        for copy in copies[1:]:
            if (label := self._locate(copy)[0]) != made and header in self._reached(
                [made], {label}
            ):
                return False
        loc, loop = statement.loc, self.blocks[header]
        entering = self._reached([made], {header})
        repeating = self._reached(loop.terminator.get_targets(), {made, header}) | {header}
        sources = [
            n for n, block in self.blocks.items() if header in block.terminator.get_targets()
        ]
        labels = self._load(statement, callee)
        yields = list(self._yields(labels))

        item, state = self._variable(loc), self._variable(loc)
        body = self._take_loop(header, index, item)
        is_simple = len(yields) == 1 and not index and not entering & repeating & set(sources)

        def set_state(number: int) -> list[Any]:
            return [] if is_simple else [ir.Assign(ir.Const(number, loc), state, loc)]

        finished, resumes = loop.terminator.falsebr, [labels[0]]
        for each in yields:
            head, tail = self._cut_out(each)
            head.body += [ir.Assign(each.value.value, item, each.loc), *set_state(len(resumes))]
            head.body += [ir.Assign(ir.Const(None, loc), each.target, loc), ir.Jump(body, loc)]
            resumes.append(tail)
        for block in (self.blocks[label] for label in {*labels, *resumes}):
            if isinstance(block.terminator, ir.Return):
                block.body[-1:] = [*set_state(len(resumes)), ir.Jump(finished, loc)]
        # It counts as finished until it yields again, as it is if it raises.
        resumed = self._variable(loc)
        switch = ir.Jump(self._switch(resumed, resumes, finished, loc), loc)
        loop.body[index:] = [ir.Assign(state, resumed, loc), *set_state(len(resumes)), switch]
        for source in sources if is_simple else ():
            _retarget(self.blocks[source], header, resumes[source in repeating])
        for copy in copies:
            label, at = self._locate(copy)
            self.blocks[label].body[at : at + 1] = set_state(0) if copy is statement else []
        self.drop_unreachable()
        return True

    def _take_loop(self, header: int, index: int, item: Any) -> int:
        """A block that starts a pass of a loop, with `item` in place of its iterator's."""
        *steps, branch = self.blocks[header].body[index + 1 :]
        body = [each for each in steps if op_of(each.value) != "pair_second"]
        for each in body:
            each.value = item if op_of(each.value) == "pair_first" else each.value
        return self._add([*body, ir.Jump(branch.truebr, branch.loc)])

    def _switch(self, state: Any, targets: list[int], otherwise: int, loc: Any) -> int:
        for number, target in reversed(list(enumerate(targets))):
            constant, test = self._variable(loc), self._variable(loc)
            comparison = ir.Expr.binop(operator.eq, state, constant, loc)
            body = [ir.Assign(ir.Const(number, loc), constant, loc)]
            body += [ir.Assign(comparison, test, loc), ir.Branch(test, target, otherwise, loc)]
            otherwise = self._add(body)
        return otherwise

    def drop_unreachable(self) -> None:
        for label in set(self.blocks) - self._reached([min(self.blocks)], set()):
            del self.blocks[label]
        self.changed()

    def _drop_unused(self) -> None:
        """Numba would try to type the functions that were inlined."""

        def is_unused(statement: Any) -> bool:
            if not isinstance(statement, ir.Assign) or self.uses[statement.target.name]:
                return False
            node, is_temp = statement.value, statement.target.is_temp
            source = self.definition(node) if isinstance(node, ir.Var) else node
            if op_of(source) == "make_function" or callable(self.value(node)):
                return True
            return is_temp and (op_of(node) == "build_tuple" or isinstance(node, _WITHOUT_EFFECT))

        while unused := {id(each) for each in self.assignments() if is_unused(each)}:
            for block in self.blocks.values():
                block.body = [each for each in block.body if id(each) not in unused]
            self.refresh()

    def finish(self) -> None:
        if not self.is_changed:
            return
        self.drop_unreachable()
        self._drop_unused()
        ir_utils.merge_adjacent_blocks(self.blocks)  # which Numba's `numpy.array([...])` needs
        self.func_ir.blocks = ir_utils.rename_labels(self.blocks)
        refresh_definitions(self.func_ir)


_VARIADIC = inspect.CO_VARARGS | inspect.CO_VARKEYWORDS
_WITHOUT_EFFECT = (ir.Var, ir.Const, ir.Global, ir.FreeVar)
_YIELD_FROM: Any = recipes.yield_from
_WITH = "`with` cannot be compiled in a generator or nested function: move it to a helper function"


def _relocate(statements: list[Any], loc: Any) -> None:
    """Errors in a recipe are reported at the user's line."""
    for statement in statements:
        statement.loc = loc
        if isinstance(statement, ir.Assign):
            statement.target.loc = statement.value.loc = loc


def _retarget(block: Any, old: int, new: int) -> None:
    for name in ("target", "truebr", "falsebr"):
        if getattr(block.terminator, name, None) == old:
            setattr(block.terminator, name, new)
