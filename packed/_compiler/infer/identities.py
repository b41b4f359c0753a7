"""Keeps a value that lives in registers from becoming two objects.

A view or a frozen instance is given a token when it is first assigned. By that,
`transforms/serials.py` has all its copies boxed as one object. That takes a look-up, so a variable
whose view is plainly boxed twice is instead given an object where it is first read for that.

Whoever has the object of a frozen dataclass can also change it, as with `object.__setattr__`, and a
copy in registers would not show that. So only the last copy may be boxed. Each copy is marked with
the variable that it came from, and loses the mark at a last use that no other copy outlives. Boxing
one that is still marked refutes the claim that the variable needs no object. A wrong guess is too
rare to be worth that, so after one the copies that remain are checked against the object instead.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property, partial, reduce
from types import CodeType

from packed._compiler import ir
from packed._compiler.frontend.graph import Action, Operand
from packed._compiler.infer import ty
from packed._compiler.infer.body import Start
from packed._compiler.infer.context import Arguments, Passed
from packed._compiler.infer.statements import Statements
from packed._compiler.infer.ty import Value
from packed._compiler.runtime import failures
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


def _is_view(given: ty.Type) -> bool:
    """Of a record, and without an object."""
    return isinstance(given, ty.Derived) and class_info(given.cls) is not None


def _instances_in(value: Value) -> Iterator[Value]:
    if isinstance(value.type, ty.Unboxed) and value.type.has_identity:
        yield value
    for part in value.parts if value.type.instances else ():
        yield from _instances_in(part)


class Identities(Statements):
    _is_unseen = False  # whether the objects that are being made are hidden from the program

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

    def _with_tokens(self, value: Value) -> Value:
        """A record that equals its copies can only be told from them if it holds a NaN."""
        held, atoms = value.type, [*value.atoms]
        if not isinstance(held, ty.Composite) or ir.NEW_TOKEN not in atoms:
            return value
        for part, (_, span) in zip(value.parts, held.spans, strict=True):
            atoms[span] = self._with_tokens(part).atoms
        if held.has_token and atoms[-1] is ir.NEW_TOKEN:
            is_record = isinstance(held, ty.Unboxed) and held.equals_its_copies
            floats = [ir.Literal("f64", 0.0), *(it for it in atoms[:-1] if it.kind == "f64")]
            atoms[-1] = self.emit("token", "f64", *(floats if is_record else ()))
        return Value(held, *atoms)

    def assign(self, name: str, value: Value) -> None:
        code, value = self.scope.code, self._with_tokens(value)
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
        claim = "boxed once", self.scope.code, self.statement.target
        if is_view and not self.assumptions.holds(*claim):
            value = self.state[str(operand)] = self.split(value, self._as_object)
        for each in _instances_in(value) if self.statement.action is Action.CALL else ():
            serial = self.emit("serial", "i64", each.atoms[-1], detail="checked")
            changed = partial(failures.changed_copy, str(each.type))
            self.check(self.compare("eq", serial, 0), changed, serial, rescue="is_unchanged")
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
        return self.expect(self._numbered(value), value.type.reboxed())

    @cached_property
    def _boxed_views(self) -> dict[ir.Atom, tuple[list[str], Hashable]]:
        """By token, the variables that held each, and the statement if that was its last use."""
        return {}

    def _note_view(self, token: ir.Atom) -> None:
        names, last_use = self._boxed_views.get(token, ([], None))
        for name in names if last_use in (None, self.site) else ():
            self.assumptions.refute("boxed once", self.scope.code, name)
        names = [name for name, held in self.state.items() if held.atoms[-1:] == (token,)]
        is_last = not any(map(self.is_read_later, names))
        self._boxed_views[token] = names, self.site if is_last else None

    def box(self, value: Value) -> ir.Atom:
        if self._is_unseen or isinstance(value.type, ty.Float) or not value.tokens:
            return super().box(value)
        if _is_view(value.type) and self.site and not self.is_rare:
            self._note_view(value.atoms[-1])
        return self._numbered(value)

    def _numbered(self, value: Value) -> ir.Atom:
        """The one object of all the copies."""
        held = value.type
        with self._unseen(isinstance(held, ty.Derived)):  # a view is made from one of its parent
            made = super().box(value)
        names: ir.Atom = ir.NO_OBJECT
        if isinstance(held, ty.Unboxed) and held.has_identity:
            names = ir.address_of(held.field_names)
            is_lent = self.has_guessed_wrong and self.assumptions.holds("copies are checked")
            for mark in () if is_lent else held.marks:
                self.assumptions.refute("anonymous", mark._replace(path=()))
        elif held.may_have_finalizer and not self.is_rare:  # so it must not wait among the serials
            self.need_identity(value)
        serials = (self.emit("serial", "i64", each, detail="boxed") for each in value.tokens)
        serial = reduce(partial(self.math, "smax"), list[ir.Atom](serials))  # a complex has two
        return self.routine("numbered_object", made, serial, names)

    @contextmanager
    def _unseen(self, is_so: bool = True) -> Iterator[None]:
        before, self._is_unseen = self._is_unseen, self._is_unseen or is_so
        try:
            yield
        finally:
            self._is_unseen = before

    def check(self, condition: ir.Atom, failure: object, *given: Passed, rescue: str = "") -> None:
        with self._unseen():  # these only word an error
            super().check(condition, failure, *given, rescue=rescue)
