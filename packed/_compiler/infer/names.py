"""Globals, class attributes and cells: names whose values come from outside the function.

Each is taken to keep its value, under a watch. Data that is known to change is read each time.
"""

from __future__ import annotations

import builtins
import operator
import types
from collections.abc import Callable

from packed._compiler import ir
from packed._compiler.infer import ty
from packed._compiler.infer.context import Context
from packed._compiler.infer.ty import Value, constant
from packed._compiler.runtime import failures
from packed._compiler.runtime.dispatcher import Dispatcher
from packed._compiler.runtime.watches import ABSENT, Source
from packed._platform import HAS_GIL

_CONTENT = ir.Access(ir.Region.OBJECT, "cell")
_FUNCTIONS = types.FunctionType, types.BuiltinFunctionType, Dispatcher
_DEFINITIONS = type, types.ModuleType, *_FUNCTIONS, types.MethodType, types.MethodDescriptorType


def is_definition(value: object) -> bool:
    """Whether this is part of the program's text, as opposed to its data."""
    is_numpys = type(value).__name__ in ("ufunc", "_ArrayFunctionDispatcher")
    return issubclass(type(value), _DEFINITIONS) or value is NotImplemented or is_numpys


def _is_constant(value: object) -> bool:
    if type(value) is tuple:
        return len(value) <= ty.LONGEST_TUPLE and all(map(_is_constant, value))
    is_plain = value is None or type(value) in (bool, int, float, str, bytes)
    return is_plain or is_definition(value) or ty.folded(value) is not None


def assumed(
    c: Context,
    source: Source,
    owner: object,
    name: str,
    value: object,
    read: Callable[[], ir.Atom],
    variable: str = "",
) -> Value:
    """A name that has `value` now. `read` builds the code that looks it up.

    A cell has no name, but it has a `variable`.
    """
    vague_stores = (None, name), (id(owner), None), (None, None)  # None is any owner or any name
    holds = c.assumptions.holds

    def keeps_its_value() -> bool:
        return (
            holds("no foreign calls")
            and holds("kept", id(owner), name)
            and all(holds("not stored", *store) for store in vague_stores)
            # A rare path, or a special method, may run any of the program's functions.
            and (not c.is_assigned(source, owner, name or variable) or holds("no hidden calls"))
        )

    if not (holds("not stored", id(owner), name) and (is_definition(value) or keeps_its_value())):
        stored = c.hint((id(owner), name))
        likely = ty.type_of(value).reboxed()
        return c.guess(read(), ty.join(likely, stored) if stored else likely)
    c.assumptions.watch(source, owner, name, value, weak=not _is_constant(value))
    return constant(value) if _is_constant(value) else c.unwatched(value, ty.type_of(value))


def lifted(c: Context, value: object) -> Value:
    """An object that something else already watches, such as a default."""
    if _is_constant(value):
        return constant(value)
    return c.expect(ir.address_of(value), ty.type_of(value))


def as_callee(c: Context, function: types.FunctionType, scope: ty.Scope) -> ty.Callee:
    defaults = [lifted(c, value) for value in function.__defaults__ or ()]
    named = {name: lifted(c, value) for name, value in (function.__kwdefaults__ or {}).items()}
    cells = [Value(ty.Known(cell)) for cell in function.__closure__ or ()]
    return ty.Callee(scope, defaults, named, cells)


def position_in(namespace: dict[str, object], name: str) -> int:
    return operator.indexOf([*namespace, name], name)


def load_global(c: Context, namespace: dict[str, object], name: str) -> Value:
    found = namespace.get("__builtins__", builtins)
    fallback = found if isinstance(found, dict) else vars(found)

    def read() -> ir.Atom:
        given = namespace, fallback, name, position_in(namespace, name)
        return c.routine("load_global", *map(ir.address_of, given))

    if name in namespace:
        return assumed(c, "global", namespace, name, namespace[name], read)
    if name in fallback and c.assumptions.holds("not stored", id(namespace), name):
        c.assumptions.watch("global", namespace, name, ABSENT)
        return assumed(c, "global", fallback, name, fallback[name], read)
    return Value(ty.ANY, read())


def store_global(c: Context, namespace: dict[str, object], name: str, value: Value | None) -> None:
    c.assumptions.refute("not stored", id(namespace), name)
    if value is None:
        c.invoke(_delete_global, constant(namespace), name)
    else:
        c.add_hint((id(namespace), name), value.type)
        c.delegate(operator.setitem, constant(namespace), name, value)


def _delete_global(namespace: dict[str, object], name: str) -> None:
    if namespace.pop(name, ABSENT) is ABSENT:
        raise NameError(f"name {name!r} is not defined", name=name)


def bound(c: Context, value: Value, failure: object, name: str) -> Value:
    """What a variable holds, once it is checked to hold something."""
    if ty.UNBOUND not in value.type.members:
        return value
    present = c.narrowed(value, lambda member: member != ty.UNBOUND)
    if present is None:
        raise c.fail(failure, name)
    c.check(c.negated(c.holds(value, ty.UNBOUND)), failure, name)
    return present


def make_cell(c: Context, name: ty.CellName, content: Value) -> Value:
    if c.assumptions.holds("by value", name):
        return ty.Captured.of([c.shared(content)], name)
    cell = Value(ty.Cell(types.CellType, name), c.routine("new_cell"))
    c.split(content, lambda held: cell if held.type == ty.UNBOUND else store_cell(c, cell, held))
    return cell


def load_cell(c: Context, cell: Value, name: str, is_free: bool) -> Value:
    failure = failures.unbound_free if is_free else failures.unbound_local
    if isinstance(cell.type, ty.Captured):
        return bound(c, cell.parts[0], failure, name)

    def read() -> ir.Atom:
        if not (HAS_GIL and cell.type.cls is types.CellType):
            return c.routine("load_cell", cell, ir.address_of(failure), name)
        content = c.load("ptr", c.box(cell), "PyCellObject.ob_ref", _CONTENT)
        c.check(c.nonzero(content), failure, name)
        borrowed = c.emit("borrow", "ref", content)
        c.do("keep", c.box(cell))
        return borrowed

    if isinstance(cell.type, ty.Cell):
        return c.guess(read(), c.hint(cell.type.name) or ty.UNEXPECTED)
    if isinstance(cell.known, types.CellType) and cell.known != types.CellType():  # not empty
        return assumed(c, "cell", cell.known, "", cell.known.cell_contents, read, name)
    return Value(ty.ANY, read())


def store_cell(c: Context, cell: Value, content: Value) -> Value:
    """Gives the cell as it is afterwards. UNBOUND empties it."""
    if isinstance(cell.type, ty.Captured):
        if cell.parts[0].type != ty.UNBOUND:
            c.assumptions.refute("final", cell.type.name)
        return ty.Captured.of([c.shared(content)], cell.type.name)
    if isinstance(cell.type, ty.Known):
        c.assumptions.refute("not stored", id(cell.type.value), "")
    if content.type == ty.UNBOUND:
        c.invoke(delattr, cell, "cell_contents")
        return cell
    if isinstance(cell.type, ty.Cell):
        c.add_hint(cell.type.name, content.type)
    holder, new = c.box(cell), c.box(content)
    if HAS_GIL and cell.type.cls is types.CellType:
        old = c.load("ptr", holder, "PyCellObject.ob_ref", _CONTENT)
        c.store(c.emit("give", "ptr", new), holder, "PyCellObject.ob_ref", _CONTENT)
        c.emit("adopt", "ref", old)
        c.do("keep", holder)
    else:
        c.routine("store_cell", holder, new)
    return cell
