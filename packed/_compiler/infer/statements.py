"""What each statement does to the variables, apart from those that end a block."""

from __future__ import annotations

from types import CodeType

from packed._compiler import ir
from packed._compiler.frontend import intrinsics
from packed._compiler.frontend.graph import ITERATOR, Action, Block, Constant, Operand, Statement
from packed._compiler.infer import names, ty
from packed._compiler.infer.body import Body, Start
from packed._compiler.infer.calls import Caller
from packed._compiler.infer.stores import is_assigned_within
from packed._compiler.infer.ty import Value, constant
from packed._compiler.runtime import failures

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
    return ty.is_unknown(iterator)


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

    def is_read_later(self, variable: str) -> bool:
        return self.body.is_read_after(variable, self.source, self.statement)

    def add(self, operation: ir.Operation) -> None:
        is_call = operation.opcode in ("invoke", "routine") and operation.runs_python
        if (is_call or operation.opcode == "adopt") and self.site and not self.is_raising:
            self.assumptions.refute("no Python")
        super().add(operation)

    def read(self, operand: Operand) -> Value:
        """A value that has state is boxed first, unless this is the last use of its variable."""
        if isinstance(operand, Constant):
            return constant(operand.value)
        value = self.state.get(operand, NO_VALUE)
        where = operand, self.source, self.statement
        if value.type.is_linear and self.is_read_later(operand):
            value = self.state[operand] = self.shared(value)
        if not isinstance(value.type, ty.Composite):
            return value
        if ty.unmade_closures(value.type):
            is_called = isinstance(value.type, ty.Closure) and self.body.is_only_called(*where)
            is_twice = self.statement.operands.count(operand) > 1
            if not is_called and (is_twice or self.is_read_later(operand)):
                self._share_closures(value)
        if methods := [each for each in value.type.members if type(each) is ty.Method]:
            is_copied = self.is_read_later(operand) and not self.body.is_only_called(*where)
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
        return self.bound(value) if ty.UNBOUND in value.type.members else value

    def bound(self, value: Value) -> Value:
        if (found := self.narrowed(value, lambda member: member != ty.UNBOUND)) is None:
            raise self.stop()
        return found

    def assign(self, name: str, value: Value) -> None:
        old = self.state.get(name, NO_VALUE)
        if self.given_up not in old.atoms:
            self.keep({name: old})
        self.state[name] = value
        if not name.startswith("$"):
            self.note_variable(as_written(name), value.type)

    def note_variable(self, name: str, held: ty.Type) -> None:
        """For `explain`."""

    def keep(self, state: State) -> None:
        kept = (value for name, value in state.items() if must_be_kept(name, value))
        if references := [atom for value in kept for atom in value.atoms if atom.kind == "ref"]:
            self.do("keep", *references)

    def execute(self, statement: Statement) -> None:
        if isinstance(statement, Start):
            return self._start(statement)
        action, target = statement.action, statement.target
        is_copy = action in (Action.LOAD, Action.MOVE)
        if not is_copy and action is not Action.DELETE:
            self.given_up = None  # this may take it out of the field that was keeping it alive
        if action is Action.DELETE:  # a fused generator's variables go with it
            for name, held in list(self.state.items()):
                if must_be_kept(name, held) and self.body.is_within(name, str(target)):
                    self.assign(name, NO_VALUE)
        result = self._evaluate(action, statement.detail, *statement.operands)
        if target is not None and result is not None:
            if not is_copy:
                self.doubt(result)
            self.assign(target, result)

    def _evaluate(self, action: Action, detail: object, *operands: Operand) -> Value | None:
        first = operands[0] if operands and isinstance(operands[0], str) else ""
        match action:
            case Action.LOAD:
                value = self.read(first)
                value = names.bound(self, value, failures.unbound_local, as_written(first))
                self.state[first] = value
                return value
            case Action.CALL:
                function, *values = map(self.operand, operands)
                assert isinstance(detail, tuple)
                count = len(values) - len(detail)
                keywords = dict(zip(detail, values[count:], strict=True))
                return self.call(function, values[:count], keywords)
            case Action.MOVE if first.startswith("$") and str(self.statement.target)[0] == "$":
                return self.state.get(first, NO_VALUE)  # a loop's iterator, passed along
            case Action.MOVE:
                return self.read(operands[0])
            case Action.DELETE:
                return NO_VALUE
            case Action.LOAD_GLOBAL:
                return names.load_global(self, self.scope.namespace, str(detail))
            case Action.STORE_GLOBAL | Action.DELETE_GLOBAL:
                stored = self.operand(operands[0]) if operands else None
                names.store_global(self, self.scope.namespace, str(detail), stored)
                return None
            case Action.GLOBALS:
                self.assumptions.refute("no foreign calls")
                return constant(self.scope.namespace)
            case Action.MAKE_CELL:
                return self._make_cell(first)
            case Action.LOAD_CELL:
                return self._load_cell(first)
            case Action.STORE_CELL | Action.DELETE_CELL:
                return self._store_cell(first, *operands[1:])
            case Action.MAKE_FUNCTION:
                return self._make_function(*map(self.operand, operands))
        assert action is Action.CATCH
        return Value(ty.ANY, self.emit("catch", "ref"))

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

    def _make_cell(self, cell: Operand) -> Value:
        code, name = self.scope.code, as_written(cell)
        if is_assigned_within(code, name):
            self.assumptions.refute("by value", (code, name))
        content = self.read(cell)
        self._share_closures(content)
        return names.make_cell(self, (code, name), content)

    def _load_cell(self, cell: Operand) -> Value:
        name = as_written(cell)
        return names.load_cell(self, self.operand(cell), name, name in self.scope.code.co_freevars)

    def _store_cell(self, variable: str, content: Operand | None = None) -> Value:
        cell = self.operand(variable)
        stored = NO_VALUE if content is None else self.operand(content)
        if content is None:
            self._load_cell(variable)
        if isinstance(cell.type, ty.Captured) and self._is_captured(cell.type, variable, stored):
            self.assumptions.refute("by value", cell.type.name)
        self._share_closures(stored)
        return names.store_cell(self, cell, stored)

    def _is_captured(self, cell: ty.Captured, variable: str, stored: Value) -> bool:
        """Whether a closure that may yet be called holds the cell's present value."""

        def holds_it(value: Value) -> bool:
            return any(each.family == cell.family for each in ty.cells_in(value.type))

        holders = (name for name, held in self.state.items() if name != variable and holds_it(held))
        return holds_it(stored) or any(map(self.is_read_later, holders))

    def _make_function(
        self, defaults: Value, named: Value, annotations: Value, *cells: Value
    ) -> Value:
        code, scope = self.statement.detail, self.scope
        assert isinstance(code, CodeType)
        inner = self.scope_of(code, scope.namespace, scope.options)
        is_plain = named.type == ty.NONE and _is_tuple_or_none(defaults)
        is_plain = is_plain and self.assumptions.holds("unchanged", code)
        self._share_closures(defaults)
        if annotations.type != ty.NONE:
            self.assumptions.refute("single", code)
        unmade = ty.Closure.of([Value(ty.NONE), defaults, *cells], inner)
        if is_plain and self.assumptions.holds("stays", code):
            return unmade
        if is_plain and _is_tuple_or_none(annotations):
            closure = unmade.type_as(ty.Closure).made(self, unmade)
            if annotations.type != ty.NONE:  # a new function turns the tuple into a dict when asked
                held = self.emit("give", "ptr", self.box(annotations))
                self.store(held, closure.atom, "PyFunctionObject.func_annotations", ir.OBJECT)
            return closure
        given = constant(code), constant(scope.namespace), defaults, named, annotations, *cells
        made = Value(ty.ANY, self.invoke(intrinsics.make_function, *given))
        return ty.Closure.of([made, defaults, *cells], inner) if is_plain else made


def _is_tuple_or_none(value: Value) -> bool:
    return value.type == ty.NONE or isinstance(value.type, ty.Tuple)
