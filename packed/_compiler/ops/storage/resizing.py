"""Storage that can change its length: a container's own, or that of a list or table in a record.

A change is made inline if nothing at all relies on the root's shape. Otherwise the core judges it.
"""

from __future__ import annotations

from packed._compiler import ir
from packed._compiler.infer import Context, Value, ty
from packed._compiler.ops.storage import places
from packed._compiler.ops.storage.field_objects import FieldObject
from packed._compiler.ops.storage.places import FieldRun, Instance, Root, RootRun, is_place_of
from packed._core import TypeInfo
from packed._platform import HAS_GIL


def is_vector(sequence: ty.Type) -> bool:
    """Without a GIL, storage is reshaped only under its root's lock, which the core takes."""
    return (isinstance(sequence, Root) or is_place_of("list", sequence)) and HAS_GIL


def releasing(name: str, info: TypeInfo) -> ir.Routine:
    """A routine that removes values. Only letting go of a reference can run Python code."""
    return ir.Routine.named(name, None if info.holds_refs else ~ir.Effect.RUNS_PYTHON)


def guard_of(c: Context, stored: Value) -> ir.Atom:
    """The address of the guard of the root that a value lies in."""
    held = stored.type
    if isinstance(held, Root):
        return c.offset(c.load("ptr", stored.atom, "Container.store", ir.FIXED), "pk_store.guard")
    if isinstance(held, FieldObject):
        return stored.parts[2].atom
    if not isinstance(held, Instance):
        return guard_of(c, stored.parts[0])
    if held.may_be_view or held.cls is None:
        return c.routine("guard_of", stored.atom)
    padding = -held.info.size % ir.from_runtime("alignof(pk_guard)")
    return c.offset(stored.atom, held.body_offset + 8 + held.info.size + padding)


class Vector:
    """A vector, resolved for a change. It dies as soon as Python code may run."""

    def __init__(self, c: Context, sequence: Value) -> None:
        self.c, self.guard = c, guard_of(c, sequence)
        self.run: RootRun | FieldRun
        # `where` names the storage to the routines in csrc/runtime/edits.c.
        self.where: tuple[ir.Atom, ir.Atom]
        if isinstance(sequence.type, Root):
            self.run = RootRun(c, sequence, True)
            self.where = c.offset(sequence.atom, 0), ir.NO_OBJECT
        else:
            self.run = FieldRun(c, sequence, True)
            self.where = self.run.header, ir.address_of(self.run.info)
        self.judged = *self.where, self.guard, ir.address_of(self.run.label)

    def is_unguarded(self) -> ir.Atom:
        c, names = self.c, ("state", "exports", "pins")
        state, exports, pins = (c.load("i64", self.guard, f"pk_guard.{n}", ir.SHAPE) for n in names)
        return c.compare("eq", c.binary("or", c.binary("or", state, exports), pins), 0)

    def permit(self, change: str = "PK_REARRANGE", *, changes_length: bool = True) -> None:
        c, how = self.c, (ir.word(ir.from_runtime(change)), ir.word(changes_length))
        c.when(
            self.is_unguarded(), tuple, lambda: c.routine("permit_edit", *self.judged, *how), True
        )

    def has_room(self) -> ir.Atom:
        c, run = self.c, self.run
        if isinstance(run, RootRun):
            capacity = c.load("i64", run.store, "pk_store.capacity", ir.SHAPE)
        else:
            capacity = c.load("i64", run.header, "pk_list.capacity", ir.DATA)
            if inline := run.info.length:
                capacity = c.select(c.compare("eq", run.heap, 0), inline, capacity)
        return c.compare("slt", run.length, capacity)

    def set_length(self, length: ir.Atom) -> None:
        if isinstance(self.run, RootRun):
            self.c.store(length, self.run.store, "pk_store.length", ir.SHAPE)
        else:
            self.c.store(length, self.run.header, "pk_list.length", ir.DATA)

    def disturb(self, floor: ir.Atom) -> None:
        """Notes that the values from `floor` on were moved or removed."""
        c, run = self.c, self.run
        if isinstance(run, RootRun):
            c.routine("disturb_store", run.store, floor)
        else:
            epoch = c.resized(c.binary("add", run.epoch, 1), places.LIST_EPOCH)
            c.store(epoch, run.header, "pk_list.epoch", ir.DATA)
