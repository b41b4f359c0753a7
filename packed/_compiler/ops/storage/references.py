"""Reference fields, whose annotations are guesses at what they hold."""

from __future__ import annotations

from packed import _core
from packed._compiler.infer.builder import NO_OBJECT, NULL
from packed._compiler.infer.context import Context
from packed._compiler.infer.table import type_of_class
from packed._compiler.infer.values.lattice import (
    ANY,
    NONE,
    Composite,
    Type,
    Value,
    join_all,
    members_of,
)
from packed._compiler.infer.values.scalars import BOOL, FLOAT, I64, Tuple
from packed._compiler.ir.nodes import Atom, ObjectAddress
from packed._compiler.ops.arrays.strided import Strided
from packed._compiler.ops.collections import MAPPINGS, Collection, collection
from packed._compiler.ops.storage.codecs import Codec, codec_maker
from packed._compiler.ops.storage.places import IS_FREE_THREADED, Instance, Location, Place, Slot
from packed._core import TypeInfo
from packed._schema.referents import full_referent, is_linkable


def annotated_type(c: Context, annotation: object) -> Type:
    """The type for a referent, as `_schema/referents.py` describes them."""
    if annotation is None:
        return NONE
    if isinstance(annotation, tuple):
        form, *arguments = annotation
        parts = tuple(annotated_type(c, each) for each in arguments)
        if form == "generic":
            whole, *items = parts
            if not isinstance(whole, Collection):
                return whole
            return collection(whole.exact, *[*items, I64][: 1 + (whole.exact in MAPPINGS)])
        if form == "list":
            return collection(list, parts[0])
        if form == "tuples":
            return collection(tuple, parts[0])
        return {"tuple": Tuple, "union": join_all}.get(form, lambda _: ANY)(parts)
    if not isinstance(annotation, type):
        return ANY
    if is_linkable(annotation):
        classes = [each for each in c.assumptions.subclasses(annotation) if _core.class_info(each)]
        # A view in a reference is taken to be rare, unless compiled code itself puts one there.
        has_views = not all(c.assumptions.holds("anonymous", each) for each in classes)
        return Instance(tuple(classes), may_be_view=has_views)
    return {int: I64, float: FLOAT, bool: BOOL}.get(annotation) or type_of_class(
        annotation
    ).reboxed()


class Reference(Codec):
    def load(self, c: Context, at: Location, place: Value | None) -> Value:
        held = at.load(c, "ptr")
        reference = c.emit(
            "borrow", "ref", c.select(c.compare("eq", held, 0), ObjectAddress("ptr", None), held)
        )
        owner, field = self.slot.owner, self.slot.field
        if field is None or not isinstance(owner, TypeInfo):
            return Value(ANY, reference)
        likely = annotated_type(c, full_referent(owner, field.name))
        # An annotation does not say how an array is laid out, so those that were seen stand in.
        return c.guess(reference, c.hint((Instance, field.name)) if likely == ANY else likely)

    def accepts(self, given: Type) -> bool:
        return True

    def converted(self, c: Context, value: Value) -> Value:
        """It is boxed now, since that can fail."""
        if self.slot.field is not None and isinstance(value.type, Strided):
            c.add_hint((Instance, self.slot.field.name), value.type)
        if any(isinstance(member, Place) for member in members_of(value.type)):
            c.need_identity(value)
        is_object = value.type.kinds in ((), ("ref",)) and not isinstance(value.type, Composite)
        return value if is_object else Value(ANY, c.box(value))

    def put(self, c: Context, at: Location, value: Value) -> None:
        at.store(c, NULL if value.type == NONE else self._given(c, value))

    def _given(self, c: Context, value: Value) -> Atom:
        reference = c.box(value)
        if value.type.cls is not None or isinstance(value.type, Instance):
            return c.emit("give", "ptr", reference)
        is_none = c.compare("eq", reference, ObjectAddress("ptr", None))
        held = c.either(is_none, lambda: Value(ANY, NO_OBJECT), lambda: Value(ANY, reference))
        return c.emit("give", "ptr", held.atom)


@codec_maker
def reference_codec(slot: Slot) -> Codec | None:
    """Without a GIL, a reference is only counted safely under its record's lock."""
    return Reference(slot) if slot.info.kind == "ref" and not IS_FREE_THREADED else None
