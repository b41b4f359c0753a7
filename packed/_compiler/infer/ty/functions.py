"""Functions as values: closures and their cells, bound methods, and generators not yet started.

None of these is made as an object unless it escapes. Boxing one that has an identity refutes the
claim that it does not, and inference then starts again and makes the object at once.
"""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from inspect import CO_VARARGS, CO_VARKEYWORDS
from types import CellType, CodeType, FunctionType, MethodType
from typing import NamedTuple

from packed._compiler import ir
from packed._compiler.frontend import intrinsics
from packed._compiler.infer.context import Arguments, Context, Keywords
from packed._compiler.infer.ty import lattice
from packed._compiler.infer.ty.lattice import ANY, NONE, UNBOUND, Composite, Known, Type, Value
from packed._compiler.infer.ty.scalars import Tuple, constant
from packed._compiler.options import Options

# A cell, by the code that makes it and its name there.
CellName = tuple[CodeType, str]


@dataclass(eq=False, repr=False)
class Scope:
    """Code, with the globals that it reads and the options that it is compiled under."""

    code: CodeType
    namespace: dict[str, object]
    options: Options

    @property
    def is_library(self) -> bool:
        """Whether it stands in for one of Python's own functions, and so has no frame."""
        return self.namespace.get("__package__") == "packed._compiler.stdlib"


class Captured(Composite):
    """A cell that is not assigned while a closure has it, and so is captured by value."""

    name: CellName

    def box(self, c: Context, value: Value) -> ir.Atom:
        (content,) = value.parts
        if UNBOUND in content.type.members or not c.assumptions.holds("final", self.name):
            c.assumptions.refute("by value", self.name)
            return ir.address_of(None)
        c.add_hint(self.name, content.type)
        return c.routine("new_cell", content)


class Cell(lattice.Object):
    name: CellName | None = None


class Closure(Composite):
    """Its parts are the function object or None, a tuple of defaults or None, and the cells."""

    scope: Scope

    def reboxed(self) -> Type:
        _, defaults, *cells = self.parts
        names = [getattr(cell, "name", None) for cell in cells]
        return Closure((ANY, defaults.reboxed(), *(Cell(CellType, n) for n in names)), self.scope)

    def box(self, c: Context, value: Value) -> ir.Atom:
        if self.parts[0] == NONE:
            c.assumptions.refute("stays", self.scope.code)
        return c.box(value.parts[0])

    def made(self, c: Context, value: Value) -> Value:
        """With a new function object as its first part."""
        _, defaults, *cells = value.parts
        parts = constant(self.scope.code), constant(self.scope.namespace), defaults, Tuple.of(cells)
        function = Value(ANY, c.routine("new_function", *parts))
        return Closure.of([function, defaults, *cells], self.scope)

    def unbox(self, c: Context, reference: ir.Atom, otherwise: ir.Block) -> Value:
        def member(name: str) -> ir.Atom:
            return c.load("ptr", reference, f"PyFunctionObject.func_{name}", ir.OBJECT)

        c.leave_unless(c.has_class(reference, FunctionType), otherwise)
        for name, expected in ("code", self.scope.code), ("globals", self.scope.namespace):
            c.leave_unless(c.compare("eq", member(name), ir.address_of(expected)), otherwise)
        held = member("defaults")
        held = c.select(c.compare("eq", held, 0), ir.ObjectAddress("ptr", None), held)
        defaults = self.parts[1].unbox(c, c.emit("borrow", "ref", held), otherwise)
        cells = []
        if self.parts[2:]:
            closure = c.emit("borrow", "ref", member("closure"))
            cells = Tuple(self.parts[2:]).items_of(c, closure, otherwise)
        return Closure.of([Value(ANY, reference), defaults, *cells], self.scope)

    def __str__(self) -> str:
        return self.scope.code.co_name


def unmade_closures(value_type: Type) -> list[Closure]:
    """Those within the type that have no function object."""
    found = (each for each in value_type.walk() if isinstance(each, Closure))
    return [each for each in found if each.parts[0] == NONE]


def made_late(c: Context, value: Value) -> Value:
    """For a call that is seldom made. A closure that is in only one place gets its object now."""
    closure = value.type
    if not (isinstance(closure, Closure) and closure.parts[0] == NONE):
        return value
    return closure.made(c, value) if c.assumptions.holds("single", closure.scope.code) else value


class Method(Composite):
    """Its parts are a function, and what it is bound to."""

    @property
    def family(self) -> Hashable:
        return Method, isinstance(self, MadeMethod), self.parts[0].family

    def box(self, c: Context, value: Value) -> ir.Atom:
        c.assumptions.refute("stays", self.family)
        return c.invoke(_bound, *value.parts)

    def made(self, c: Context, value: Value) -> Value:
        """With its object, so that every copy of the value is the same one."""
        return MadeMethod.of([*value.parts, Value(ANY, c.box(value))])

    def reboxed(self) -> Type:
        function, instance = self.parts[:2]
        is_python = isinstance(function, Known) and function.cls is FunctionType
        return MadeMethod((function, instance.reboxed(), ANY)) if is_python else ANY


class MadeMethod(Method):
    """One that has an object, which is a third part."""

    def box(self, c: Context, value: Value) -> ir.Atom:
        return value.atoms[-1]

    def unbox(self, c: Context, reference: ir.Atom, otherwise: ir.Block) -> Value:
        c.leave_unless(c.has_class(reference, MethodType), otherwise)
        held = [c.borrow(reference, f"PyMethodObject.im_{at}", ir.FIXED) for at in ("func", "self")]
        parts = [part.unbox(c, it, otherwise) for part, it in zip(self.parts, held, strict=False)]
        c.do("keep", reference)
        return MadeMethod.of([*parts, Value(ANY, reference)])


def _bound(function: object, instance: object) -> object:
    if isinstance(function, type(list.append) | type(object.__init__)):
        return function.__get__(instance)
    return MethodType(function, instance)  # type: ignore[arg-type]


class Callee(NamedTuple):
    """A Python function, taken apart."""

    scope: Scope
    defaults: Sequence[Value]
    keyword_defaults: Mapping[str, Value]
    cells: Sequence[Value]

    def bind(self, c: Context, arguments: Arguments, keywords: Keywords) -> list[Value] | None:
        """A value for each parameter and then each cell, or None if Python would refuse."""
        code, count = self.scope.code, self.scope.code.co_argcount
        has_rest, has_others = code.co_flags & CO_VARARGS, code.co_flags & CO_VARKEYWORDS
        names = code.co_varnames[: count + code.co_kwonlyargcount]
        given = dict(zip(names[:count], arguments, strict=False))
        by_name = {k: v for k, v in keywords.items() if k in names[code.co_posonlyargcount :]}
        others = {k: v for k, v in keywords.items() if k not in by_name}
        are_too_many = (arguments[count:] and not has_rest) or (others and not has_others)
        if are_too_many or given.keys() & by_name.keys():
            return None
        defaults = dict(zip(reversed(names[:count]), reversed(self.defaults), strict=False))
        given = {**self.keyword_defaults, **defaults, **given, **by_name}
        if not given.keys() >= set(names):
            return None
        bound = [given[name] for name in names]
        if has_rest:
            bound.append(Tuple.of(map(c.shared, arguments[count:])))
        if has_others:
            pairs = (each for name, value in others.items() for each in (constant(name), value))
            bound.append(c.apply(intrinsics.build_dict, *pairs))
        return [*bound, *self.cells]


class Generator(Composite):
    """A call of a generator function, which has done nothing so far.

    Its parts are the function and the arguments, of which the last have the names in `keywords`.
    A loop that takes it is fused with its code.
    """

    scope: Scope
    keywords: tuple[str, ...]
    site: Hashable
    is_linear = True

    def widened(self) -> Type:
        return self if self.size < 1000 and self.wrappers <= lattice.MOST_WRAPPERS else ANY

    def call_in(self, value: Value) -> tuple[Value, list[Value], dict[str, Value]]:
        function, *arguments = value.parts
        count = len(arguments) - len(self.keywords)
        return function, arguments[:count], dict(zip(self.keywords, arguments[count:], strict=True))

    def box(self, c: Context, value: Value) -> ir.Atom:
        function, arguments, keywords = self.call_in(value)
        c.assumptions.refute("no foreign calls")
        if self.scope.is_library:  # it stands for an iterator of another class
            c.assumptions.refute("fuses", self.site)
        return c.invoke(function, *arguments, keywords=keywords)
