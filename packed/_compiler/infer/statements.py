"""What each statement does to the variables, apart from those that end a block."""

from __future__ import annotations

from collections.abc import Callable
from types import CodeType

from packed._compiler import ir
from packed._compiler.frontend import intrinsics
from packed._compiler.frontend.graph import ITERATOR, Action, Block, Constant, Operand, Statement
from packed._compiler.infer import names, ty
from packed._compiler.infer.body import Body, Start
from packed._compiler.infer.calls import Caller, is_library_module
from packed._compiler.infer.stores import is_assigned_in, is_assigned_within
from packed._compiler.infer.ty import Value, constant
from packed._compiler.runtime import failures
from packed._compiler.runtime.watches import Source

State = dict[str, Value]
NO_VALUE = Value(ty.UNBOUND)


def must_be_kept(name: str, value: Value) -> bool:
    """An object that nothing is known of may have a finalizer, so it lives as its variable does."""
    if name.startswith(ITERATOR):
        return _may_hold_generator(value.type)
    return not name.startswith("$") and any(each.may_have_finalizer for each in value.type.members)


def _may_hold_generator(iterator: ty.Type) -> bool:
    """Whether it is one of Python's own iterators, or is built on one, as `zip` may be."""
    if isinstance(iterator, ty.Iterator | ty.Union):
        return any(map(_may_hold_generator, iterator.parts))
    return iterator in (ty.ANY, ty.UNEXPECTED)


def as_written(name: Operand) -> str:
    return str(name).partition("@")[0]


class Statements(Caller):
    body: Body
    state: State
    source: Block
    statement: Statement

    @property
    def scope(self) -> ty.Scope:
        return self.body.frames[self.source].scope

    def is_assigned(self, source: Source, owner: object, name: str) -> bool:
        namespace = owner if isinstance(owner, dict) else self.scope.namespace
        key, found = (id(namespace), source, name), self.assumptions.assigned
        if key not in found:
            is_own = namespace is self.scope.namespace or not is_library_module(namespace)
            found[key] = is_own and is_assigned_in(namespace, source, name)
        return found[key]

    def read(self, operand: Operand) -> Value:
        """A value that has state is boxed first, unless this is the last use of its variable."""
        if isinstance(operand, Constant):
            return constant(operand.value)
        value = self.state.get(operand, NO_VALUE)
        where = operand, self.source, self.statement
        if value.type.is_linear and self.body.is_read_after(*where):
            value = self.state[operand] = self.shared(value)
        if not isinstance(value.type, ty.Composite):
            return value
        if ty.unmade_closures(value.type):
            is_called = isinstance(value.type, ty.Closure) and self.body.is_only_called(*where)
            is_twice = self.statement.operands.count(operand) > 1
            if not is_called and (is_twice or self.body.is_read_after(*where)):
                self._share_closures(value)
        if methods := [each for each in value.type.members if type(each) is ty.Method]:
            is_copied = self.body.is_read_after(*where) and not self.body.is_only_called(*where)
            if is_copied and not all(self.assumptions.holds("stays", m.family) for m in methods):
                value = self.state[operand] = self.split(value, self._with_object)
        return value

    def _with_object(self, value: Value) -> Value:
        method = value.type
        return method.made(self, value) if type(method) is ty.Method else value

    def _share_closures(self, value: Value) -> None:
        for closure in ty.unmade_closures(value.type):
            self.assumptions.refute("single", closure.scope.code)

    def operand(self, operand: Operand) -> Value:
        """One that is certain to have a value, though inference may not see that."""
        value = self.read(operand)
        if ty.UNBOUND in value.type.members:
            value = self.narrowed(value, lambda member: member != ty.UNBOUND) or NO_VALUE
        if value is NO_VALUE:
            raise self.stop()
        return value

    def assign(self, name: str, value: Value) -> None:
        old = self.state.get(name, NO_VALUE)
        if self.given_up not in old.atoms:
            self.keep({name: old})
        self.state[name] = self.identified(value)
        if not name.startswith("$"):
            self.note_variable(as_written(name), value.type)

    def identified(self, value: Value) -> Value:
        """The value as an object, if the program tells the objects of its class apart."""

        def is_told_apart(member: ty.Type) -> bool:
            is_virtual = isinstance(member, ty.Composite) and member.cls is not None
            return is_virtual and not self.assumptions.holds("anonymous", member.cls)

        def made(member: Value) -> Value:
            if not is_told_apart(member.type):
                return member
            return self.expect(self.box(member), member.type.reboxed(), failures.changed_type)

        return self.split(value, made) if any(map(is_told_apart, value.type.members)) else value

    def note_variable(self, name: str, held: ty.Type) -> None:
        """For `explain`."""

    def keep(self, state: State) -> None:
        kept = (value for name, value in state.items() if must_be_kept(name, value))
        if references := [atom for value in kept for atom in value.atoms if atom.kind == "ref"]:
            self.do("keep", *references)

    def execute(self, statement: Statement) -> None:
        if isinstance(statement, Start):
            return self._start(statement)
        if statement.action not in (Action.LOAD, Action.MOVE, Action.DELETE):
            self.given_up = None  # this may take it out of the field that was keeping it alive
        result = _ACTIONS[statement.action](self, *statement.operands)
        if statement.target is not None and result is not None:
            if statement.action not in (Action.LOAD, Action.MOVE):
                self.doubt(result)
            self.assign(statement.target, result)

    def _start(self, statement: Start) -> None:
        value, fused = self.operand(statement.operands[0]), statement.detail
        assert isinstance(fused, ty.Generator)
        if value.type.family != fused.family or not isinstance(value.type, ty.Generator):
            self.assumptions.refute("fuses", fused.site)
            raise self.stop()
        function, arguments, keywords = value.type.call_in(value)
        callee = self.callee_of(function)
        bound = callee and callee.bind(self, arguments, keywords)
        assert bound is not None
        self.state.update(zip(statement.names, bound, strict=True))

    def _load(self, name: Operand) -> Value:
        value = names.bound(self, self.read(name), failures.unbound_local, as_written(name))
        self.state[str(name)] = value
        return value

    def _move(self, source: Operand) -> Value:
        if str(source).startswith("$") and str(self.statement.target).startswith("$"):
            return self.state.get(str(source), NO_VALUE)  # a loop's iterator, passed along
        return self.read(source)

    def _call(self, *operands: Operand) -> Value:
        function, *values = map(self.operand, operands)
        keywords = self.statement.detail or ()
        assert isinstance(keywords, tuple)
        count = len(values) - len(keywords)
        return self.call(function, values[:count], dict(zip(keywords, values[count:], strict=True)))

    def _load_global(self) -> Value:
        return names.load_global(self, self.scope.namespace, str(self.statement.detail))

    def _store_global(self, value: Operand | None = None) -> None:
        stored = None if value is None else self.operand(value)
        names.store_global(self, self.scope.namespace, str(self.statement.detail), stored)

    def _globals(self) -> Value:
        self.assumptions.refute("no foreign calls")
        return constant(self.scope.namespace)

    def _make_cell(self, cell: Operand) -> Value:
        code, name = self.scope.code, as_written(cell)
        if is_assigned_within(code, "cell", name):
            self.assumptions.refute("by value", (code, name))
        content = self.read(cell)
        self._share_closures(content)
        return names.make_cell(self, (code, name), content)

    def _load_cell(self, cell: Operand) -> Value:
        name = as_written(cell)
        return names.load_cell(self, self.operand(cell), name, name in self.scope.code.co_freevars)

    def _store_cell(self, variable: Operand, content: Operand | None = None) -> Value:
        cell, stored = (
            self.operand(variable),
            NO_VALUE if content is None else self.operand(content),
        )
        if content is None:
            self._load_cell(variable)
        if isinstance(cell.type, ty.Captured) and self._is_captured(
            cell.type, str(variable), stored
        ):
            self.assumptions.refute("by value", cell.type.name)
        self._share_closures(stored)
        return names.store_cell(self, cell, stored)

    def _is_captured(self, cell: ty.Captured, variable: str, stored: Value) -> bool:
        """Whether a closure that may yet be called holds the cell's present value."""

        def holds_it(value: Value) -> bool:
            return any(each.family == cell.family for each in ty.cells_in(value.type))

        return holds_it(stored) or any(
            holds_it(value) and self.body.is_read_after(name, self.source, self.statement)
            for name, value in self.state.items()
            if name != variable
        )

    def _make_function(self, *operands: Operand) -> Value:
        defaults, named, annotations, *cells = map(self.operand, operands)
        code, scope = self.statement.detail, self.scope
        assert isinstance(code, CodeType)
        is_plain = named.type == ty.NONE and (
            defaults.type == ty.NONE or isinstance(defaults.type, ty.Tuple)
        )
        inner = self.scope_of(code, scope.namespace, scope.options)
        is_plain = is_plain and self.assumptions.holds("unchanged", code)
        self._share_closures(defaults)
        if annotations.type != ty.NONE:
            self.assumptions.refute("single", code)
        unmade = ty.Closure.of([Value(ty.NONE), defaults, *cells], inner)
        if is_plain and self.assumptions.holds("stays", code):
            return unmade
        if is_plain and (annotations.type == ty.NONE or isinstance(annotations.type, ty.Tuple)):
            assert isinstance(unmade.type, ty.Closure)
            closure = unmade.type.made(self, unmade)
            if annotations.type != ty.NONE:  # a new function turns the tuple into a dict when asked
                held = self.emit("give", "ptr", self.box(annotations))
                self.store(held, closure.atom, "PyFunctionObject.func_annotations", ir.OBJECT)
            return closure
        where = constant(code), constant(scope.namespace)
        made = self.invoke(intrinsics.make_function, *where, defaults, named, annotations, *cells)
        return (
            ty.Closure.of([Value(ty.ANY, made), defaults, *cells], inner)
            if is_plain
            else Value(ty.ANY, made)
        )


_ACTIONS: dict[Action, Callable[..., Value | None]] = {
    Action.LOAD: Statements._load,
    Action.MOVE: Statements._move,
    Action.DELETE: lambda c: NO_VALUE,
    Action.CALL: Statements._call,
    Action.LOAD_GLOBAL: Statements._load_global,
    Action.STORE_GLOBAL: Statements._store_global,
    Action.DELETE_GLOBAL: Statements._store_global,
    Action.GLOBALS: Statements._globals,
    Action.MAKE_CELL: Statements._make_cell,
    Action.LOAD_CELL: Statements._load_cell,
    Action.STORE_CELL: Statements._store_cell,
    Action.DELETE_CELL: Statements._store_cell,
    Action.MAKE_FUNCTION: Statements._make_function,
    Action.CATCH: lambda c: Value(ty.ANY, c.emit("catch", "ref")),
}
