"""Keeps an instance that lives in registers from becoming two objects.

Whoever has the object of a frozen dataclass can change it, as with `object.__setattr__`, and a copy
in registers would not show that. So only the last copy may be boxed. Each copy is marked with the
variable that it came from, and loses the mark at a last use that no other copy outlives. Boxing one
that is still marked refutes the claim that the variable needs no object.

A view that is boxed twice is given one object where it was first read for that.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cache, cached_property, partial
from types import CodeType

from packed._compiler import ir
from packed._compiler.frontend.graph import Action, Operand
from packed._compiler.infer import ty
from packed._compiler.infer.body import Start
from packed._compiler.infer.context import Arguments, Keywords, Passed
from packed._compiler.infer.statements import Statements
from packed._compiler.infer.stores import Stores
from packed._compiler.infer.ty import Value
from packed._compiler.runtime.loans import Loans
from packed._core import class_info


def marks_in(values: Iterable[Value]) -> list[ty.Mark]:
    return [mark for value in values for each in value.type.instances for mark in each.marks]


def _marked(held: ty.Type, change: Callable[..., Iterable[ty.Mark]], *path: int) -> ty.Type:
    """`change` is given the marks of each instance, and the path to it."""
    if not (isinstance(held, ty.Composite) and held.instances):
        return held
    parts = tuple(_marked(part, change, *path, at) for at, part in enumerate(held.parts))
    if isinstance(held, ty.Unboxed) and held.has_identity:
        return replace(held, parts=parts, marks=frozenset(change(held.marks, path)))
    return replace(held, parts=parts)


def _may_thaw(scope: ty.Scope) -> bool:
    return Stores().may_thaw(scope.namespace)


def _is_view(given: ty.Type) -> bool:
    """Of a record, and without an object."""
    return isinstance(given, ty.Derived) and class_info(given.cls) is not None


def _is_nan(value: Value) -> bool:
    """Whether it is a constant NaN."""
    is_constant = value.type == ty.FLOAT and isinstance(value.atom, ir.Literal)
    return is_constant and value.atom.value != value.atom.value  # type: ignore[union-attr]


class Identities(Statements):
    _lend: Callable[[ir.Atom], object] | None = None  # takes the object of a copy that is boxed

    def _held(self, value: Value, variable: str | int, code: CodeType) -> Value:
        """The value as an object, if the program tells apart those of its class or its variable."""
        holds = self.assumptions.holds
        is_shared = value.type.instances and not holds("anonymous", ty.Mark(code, variable))
        for member in value.type.members if is_shared else ():
            for each in () if member.cls else member.instances:  # as in a closure, which stays
                self.assumptions.refute("anonymous", each.cls)

        def is_told_apart(member: ty.Type) -> bool:
            is_virtual, sort = isinstance(member, ty.Composite), member.cls or type(member)
            is_needed = bool(is_shared and member.instances and member.cls)
            return is_needed or (is_virtual and not holds("anonymous", sort))

        def made(member: Value) -> Value:
            if not is_told_apart(member.type):
                return member
            return self.expect(self.box(member), member.type.reboxed())

        return self.split(value, made) if any(map(is_told_apart, value.type.members)) else value

    def assign(self, name: str, value: Value) -> None:
        code = self.scope.code
        if _is_nan(value) and self.keeps_nans:
            value = Value(ty.UNEXPECTED, self.box(value))
        value = self._held(value, name, code)
        if value.type.instances and not value.type.is_linear:
            marked = _marked(value.type, lambda marks, path: marks or [ty.Mark(code, name, path)])
            value = value if marked == value.type else value.retyped(marked)
        super().assign(name, value)

    def _start(self, statement: Start) -> None:
        super()._start(statement)
        for name in (each for each in statement.names if self.state[each].type.instances):
            self.assign(name, self.state.pop(name))

    def read(self, operand: Operand) -> Value:
        value = super().read(operand)
        is_view = self.statement.action is Action.LOAD and any(map(_is_view, value.type.members))
        if is_view and not self.assumptions.holds(
            "boxed once", self.scope.code, self.statement.target
        ):
            value = self.state[str(operand)] = self.split(value, self._as_object)
        if not value.type.instances or self.is_read_later(str(operand)):
            return value
        own, state = set(marks_in([value])), self.state
        related = (name for name in state if not own.isdisjoint(marks_in([state[name]])))
        live = (*filter(self.is_read_later, related), *self.statement.operands)
        counts = Counter(marks_in(state[name] for name in live if isinstance(name, str)))
        # The mark of a parameter stays, since the caller may have a copy.
        sole = {mark for mark in own if counts[mark] == 1 and isinstance(mark.name, str)}
        return value.retyped(_marked(value.type, lambda marks, _: marks - sole))

    def given_to(self, code: CodeType, arguments: Arguments) -> list[Value]:
        """The arguments as a function's parameters hold them, whoever calls it."""

        def given(number: int, value: Value) -> Value:
            owner = ty.Mark(code, number)
            if not self.assumptions.holds("anonymous", owner) and self.statement.callee:
                for name in self.statement.operands:  # an operator may go on to use them again
                    self.assumptions.refute("anonymous", ty.Mark(self.scope.code, str(name)))
            value = self._held(value, number, code)
            return value.retyped(_marked(value.type, lambda *_: [owner]))

        return [
            given(at, each) if each.type.instances else each for at, each in enumerate(arguments)
        ]

    def returned(self, result: Value, arguments: Arguments) -> Value:
        """A copy in a function's result may be that of any argument."""
        given = marks_in(arguments)
        return result.retyped(_marked(result.type, lambda marks, _: marks and {*marks, *given}))

    def _as_object(self, value: Value) -> Value:
        if not _is_view(value.type):
            return value
        return self.expect(super().box(value), value.type.reboxed())

    @cached_property
    def _boxed_views(self) -> dict[tuple[ir.Atom, ...], tuple[list[str], Hashable]]:
        """The variables that held each, and the statement if that was its last use."""
        return {}

    def _note_view(self, view: Value) -> None:
        names, last_use = self._boxed_views.get(view.atoms, ([], None))
        for name in names if last_use in (None, self.site) else ():
            self.assumptions.refute("boxed once", self.scope.code, name)
        names = [name for name, held in self.state.items() if held.atoms == view.atoms]
        is_last = not any(map(self.is_read_later, names))
        self._boxed_views[view.atoms] = names, self.site if is_last else None

    def box(self, value: Value) -> ir.Atom:
        made = super().box(value)
        if _is_view(value.type) and self.site and not (self._lend or self.is_rare):
            self._note_view(value)
        if isinstance(value.type, ty.Unboxed) and value.type.marks:
            if self._lend:
                self._lend(made)
            for mark in () if self._lend else value.type.marks:
                self.assumptions.refute("anonymous", mark._replace(path=()))
        return made

    @contextmanager
    def _lending(self, lend: Callable[[ir.Atom], object]) -> Iterator[None]:
        before, self._lend = self._lend, lend
        try:
            yield
        finally:
            self._lend = before

    def check(self, condition: ir.Atom, failure: object, *given: Passed, rescue: str = "") -> None:
        with self._lending(id):  # these only word an error
            super().check(condition, failure, *given, rescue=rescue)

    def through_python(
        self, function: Value, arguments: Arguments, keywords: Keywords, *, is_fast: bool = False
    ) -> Value:
        """A rare call is not worth an object on the usual path, so it is lent copies."""
        if not (self.has_guessed_wrong and marks_in([function, *arguments, *keywords.values()])):
            return super().through_python(function, arguments, keywords, is_fast=is_fast)
        loans = Value(ty.ANY, self.invoke(Loans, cache(partial(_may_thaw, self.scope))))
        with self._lending(lambda made: self.invoke(Loans.add, loans, Value(ty.ANY, made))):
            return super().through_python(loans, [function, *arguments], keywords, is_fast=is_fast)
