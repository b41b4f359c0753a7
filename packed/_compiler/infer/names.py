"""Globals, class attributes and cells: names whose values come from outside the function.

Each is taken to keep its value, under a watch. One that may change during a call is looked up at
each use, and is guessed to have that value still, or else only its type if it is known to change.
"""

from __future__ import annotations

import builtins
import operator
import sys
import types
from collections.abc import Callable
from functools import partial
from itertools import starmap

from packed._compiler import ir
from packed._compiler.infer import ty
from packed._compiler.infer.context import Context
from packed._compiler.infer.ty import Value, constant
from packed._compiler.runtime import failures
from packed._compiler.runtime.dispatcher import Dispatcher
from packed._compiler.runtime.watches import ABSENT, Source
from packed._platform import HAS_GIL

_NAMES = ir.Access(ir.Region.OBJECT, "names")
Read = Callable[[], ir.Atom]
Unbox = Callable[[ir.Atom, ir.Block], Value]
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
    c: Context, source: Source, owner: object, name: str, value: object, read: Read
) -> Value:
    """A name that has `value` now. `read` builds the code by which CPython would look it up."""
    holds, is_data = c.assumptions.holds, not is_definition(value)
    place, key = place_of(owner), "" if source == "cell" else name
    if not holds("not stored", place, key) or (is_data and not holds("kept", id(owner), key)):
        return varying(c, owner, key, value, read)
    # None is any owner or any name. The vaguest of stores are worth a look-up only for data, and
    # for a function whose call costs far more than that.
    claims: list[tuple[object, ...]] = [("not stored", None, key), ("not stored", place, None)]
    if is_data or c.is_left_to_python(value):
        claims += [("not stored", None, None), ("no foreign calls",)]
    is_assigned, is_constant = c.is_assigned(source, owner, name, is_data), _is_constant(value)
    # A look-up needs the GIL, and is not worth it for a store that can only race with the call.
    is_racing = is_assigned and c.options.nogil and holds("no Python")
    if (is_assigned and not is_racing) or not all(starmap(holds, claims)):
        if not is_constant:
            return varying(c, owner, key, value, read)
        c.assumptions.watch(source, owner, key, value, is_weak=True)  # so only this very object
        return looked_up(c, owner, key, partial(_if_same, c, value), read)
    c.assumptions.watch(source, owner, key, value, is_weak=not is_constant, must_last=not is_racing)
    return constant(value) if is_constant else c.unwatched(value, ty.type_of(value))


def place_of(owner: object) -> object:
    """What stands for the owner in claims and hints. All classes are one, since they inherit."""
    return type if isinstance(owner, type) else id(owner)


def varying(c: Context, owner: object, name: str, value: object, read: Read) -> Value:
    """A name that is looked up at each use, and is likely to keep the type of `value`."""
    likely = ty.type_of(value).reboxed()
    if stored := c.hint((place_of(owner), name)):
        likely = ty.join(likely, stored)
    if likely == ty.ANY or is_definition(value):
        return Value(ty.ANY, read())
    return looked_up(c, owner, name, partial(likely.unbox, c), read)


def _if_same(c: Context, value: object, found: ir.Atom, otherwise: ir.Block) -> Value:
    c.leave_unless(c.compare("eq", found, ir.address_of(value)), otherwise)
    return constant(value)


def look_up(c: Context, owner: ir.Atom, name: str, number: int, otherwise: ir.Block) -> ir.Atom:
    """The address that the operation of this name gives, unless that is null."""
    given = owner, ir.address_of(sys.intern(name)), ir.word(number)
    found = c.emit("look_up", "ptr", *given, detail=_NAMES)
    c.leave_unless(c.nonzero(found), otherwise)
    return found


def looked_up(
    c: Context, owner: object, name: str, unbox: Unbox, read: Read, wanted: int = 0
) -> Value:
    """A guess at data of an instance, which is given as a `Value`, or of any other owner.

    With the GIL a look-up is as a load, which a loop that runs no Python makes only once.
    """

    def unboxed(found: ir.Atom, otherwise: ir.Block) -> Value:
        return c.with_origin(unbox(found, otherwise), found)

    if not HAS_GIL:
        found = read()
        return c.or_else(partial(unboxed, found), lambda: Value(ty.UNEXPECTED, found))

    def likely(otherwise: ir.Block) -> Value:
        holder = owner.atom if type(owner) is Value else ir.address_of(owner)
        position = position_in(owner, name) if isinstance(owner, dict) else wanted
        found = look_up(c, holder, name, position, otherwise)
        return unboxed(c.emit("borrow", "ref", found), otherwise)

    def unlikely() -> Value:
        with c.guessed_wrong():
            return Value(ty.UNEXPECTED, read())

    return c.or_else(likely, unlikely)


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
    is_built_in = name in fallback and not c.is_assigned("global", namespace, name, False)
    if is_built_in and c.assumptions.holds("not stored", id(namespace), name):
        c.assumptions.watch("global", namespace, name, ABSENT, must_last=True)
        return assumed(c, "global", fallback, name, fallback[name], read)
    return Value(ty.ANY, read())


def store_global(c: Context, namespace: dict[str, object], name: str, value: Value | None) -> None:
    c.assumptions.refute("not stored", id(namespace), name)
    if value is None:
        c.invoke(_delete_global, constant(namespace), name)
    else:
        c.add_hint((id(namespace), name), value.type)
        c.routine("store_global", constant(namespace), sys.intern(name), value)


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
        content = c.load("ptr", c.box(cell), "PyCellObject.ob_ref", _NAMES)
        c.check(c.nonzero(content), failure, name)
        borrowed = c.emit("borrow", "ref", content)
        c.do("keep", c.box(cell))
        return borrowed

    if isinstance(cell.type, ty.Cell):
        return c.guess(read(), c.hint(cell.type.name) or ty.UNEXPECTED)
    if isinstance(cell.known, types.CellType) and cell.known != types.CellType():  # not empty
        return assumed(c, "cell", cell.known, name, cell.known.cell_contents, read)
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
        old = c.load("ptr", holder, "PyCellObject.ob_ref", _NAMES)
        c.store(c.emit("give", "ptr", new), holder, "PyCellObject.ob_ref", _NAMES)
        c.emit("adopt", "ref", old)
        c.do("keep", holder)
    else:
        c.routine("store_cell", holder, new)
    return cell
