"""A loop over a dict or one of its views makes no iterator and no pairs."""

from __future__ import annotations

from collections.abc import Hashable

from packed._compiler import ir
from packed._compiler.frontend import intrinsics
from packed._compiler.infer import Context, Value, rule, ty
from packed._compiler.ops.collections import ITEM, MAPPINGS, SIZE, Collection, View, guess_at
from packed._platform import HAS_GIL


class Entries(ty.Iterator):
    """A dict, the position in its table, its size at the start, and how many entries are left."""

    roles: tuple[int, ...]
    site: Hashable

    def box(self, c: Context, value: Value) -> ir.Atom:
        c.assumptions.refute("stays", Entries, self.site)
        return ir.address_of(None)

    def advance(self, c: Context, value: Value, exhausted: ir.Block) -> tuple[Value, Value]:
        mapping, _, size, left = value.parts
        entry = c.emit("slot", "ptr", detail=16)
        position = c.routine("next_entry", *value.atoms, entry)
        c.leave_unless(c.compare("ne", position, 0), exhausted)
        found = [
            c.emit("borrow", "ref", c.load("ptr", entry, 8 * at, ir.OBJECT)) for at in self.roles
        ]
        items = list(map(c.guess, found, (guess_at(c, mapping, role) for role in self.roles)))
        after = Value(self, mapping.atom, position, size.atom, c.binary("sub", left.atom, 1))
        return ty.Tuple.of(items) if len(items) > 1 else items[0], after


@rule(intrinsics.iterate, Collection | View, first=True)
def iterate(c: Context, given: Value) -> Value | None:
    roles = given.type.roles if isinstance(given.type, View) else (ITEM,)
    mapping = given.parts[0] if isinstance(given.type, View) else given
    cls = mapping.type.cls
    if not HAS_GIL or cls not in MAPPINGS:
        return None
    is_as_dict = c.assumptions.class_attribute(cls, "__iter__") is vars(dict)["__iter__"]
    if not (is_as_dict and c.assumptions.holds("stays", Entries, c.site)):
        return None
    size = Value(ty.I64, c.routine(SIZE, mapping.atom))
    return Entries.of([mapping, Value(ty.I64, ir.word(0)), size, size], roles, c.site)
