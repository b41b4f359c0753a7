"""Reference fields, whose annotations are guesses at what they hold."""

from __future__ import annotations

from types import FunctionType

from packed import _core
from packed._compiler.infer.builder import FALSE, NULL, TRUE
from packed._compiler.infer.context import Context
from packed._compiler.infer.table import type_of_class
from packed._compiler.infer.values.functions import Closure, Method
from packed._compiler.infer.values.lattice import (
    ANY,
    NONE,
    Composite,
    Known,
    Type,
    Union,
    Value,
    join,
    join_all,
    members_of,
)
from packed._compiler.infer.values.scalars import BOOL, FLOAT, I64, Tuple
from packed._compiler.ir.emitter import NO_OBJECT
from packed._compiler.ir.nodes import Atom, ObjectAddress
from packed._compiler.ops.arrays.strided import Strided
from packed._compiler.ops.collections import ITEM, MAPPINGS, Collection, collection
from packed._compiler.ops.storage.codecs import Codec, codec_of
from packed._compiler.ops.storage.places import Instance, Location, Place
from packed._core import TypeInfo
from packed._platform import HAS_GIL
from packed._schema.referents import full_referent, is_linkable

MIXED_RECORDS = Instance, None  # the hint of the records that annotations mix with other things
_NUMBERS: dict[type, Type] = {int: I64, float: FLOAT, bool: BOOL}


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
        if form == "union":
            return _either(c, parts)
        return Tuple(parts) if form == "tuple" else ANY
    if not isinstance(annotation, type):
        return ANY
    if is_linkable(annotation):
        classes = [each for each in c.assumptions.subclasses(annotation) if _core.class_info(each)]
        # A view in a reference is taken to be rare, unless compiled code itself puts one there.
        has_views = not all(c.assumptions.holds("anonymous", each) for each in classes)
        return Instance(tuple(classes), may_be_view=has_views)
    return _NUMBERS.get(annotation) or type_of_class(annotation).reboxed()


def _either(c: Context, parts: tuple[Type, ...]) -> Type:
    """Records mixed with other things are in a container that serves many uses. Each use then
    makes its own guess, instead of having code for every member."""
    joined = join_all(parts)
    members = [each for each in members_of(joined) if each != NONE]
    records = [each for each in members if isinstance(each, Instance)]
    if len(records) in (0, len(members)):
        return joined
    c.add_hint(MIXED_RECORDS, join_all(records))
    return ANY


def _is_worth_hinting(stored: Type) -> bool:
    """Whether its uses could not guess the type, as they can a record's or a number's."""
    return isinstance(stored, Strided | Closure | Method | Collection) or (
        isinstance(stored, Known) and stored.cls is FunctionType
    )


def _is_object(given: Type) -> bool:
    """Whether it needs no boxing. The members of such a union share one reference."""
    kinds = [("ref",)] if isinstance(given, Union) else [(), ("ref",)]
    members = (each for each in members_of(given) if each != NONE)
    return all(each.kinds in kinds and not isinstance(each, Composite) for each in members)


def _may_be_none(given: Type) -> bool:
    return given == NONE or (given.cls is None and not isinstance(given, Instance))


@codec_of("ref")
class Reference(Codec):
    def is_native(self) -> bool:
        """Without a GIL, a reference is only counted safely under its record's lock."""
        return HAS_GIL

    def load(self, c: Context, at: Location, place: Value | None = None) -> Value:
        held = at.load(c, "ptr")
        is_null, likely = c.compare("eq", held, 0), self._likely(c)
        others = [each for each in members_of(likely) if each != NONE]
        if others and NONE in members_of(likely):
            return c.either(
                is_null,
                lambda: Value(NONE),
                lambda: c.guess(c.emit("borrow", "ref", held), join_all(others)),
            )
        held = c.select(is_null, ObjectAddress("ptr", None), held)
        return c.guess(c.emit("borrow", "ref", held), likely)

    def _likely(self, c: Context) -> Type:
        """What the annotation says, or else what has been seen in fields of this name."""
        owner, field = self.slot.owner, self.slot.field
        if field is None or not isinstance(owner, TypeInfo):
            return ANY
        likely = annotated_type(c, full_referent(owner, field.name))
        is_vague = isinstance(likely, Collection) and likely.guesses[ITEM] == ANY
        if likely != ANY and not is_vague:
            return likely
        seen = c.hint((Instance, field.name))
        if is_vague:  # as `list[array]` is, which does not give the arrays' type code
            return seen if seen and seen.cls is likely.cls else likely
        return join(seen, NONE) if seen else ANY

    def accepts(self, given: Type) -> bool:
        return True

    def converted(self, c: Context, value: Value) -> Value:
        """It is boxed now, since that can fail."""
        for stored in filter(_is_worth_hinting, members_of(value.type) if self.slot.field else ()):
            c.add_hint((Instance, self.slot.field and self.slot.field.name), stored)
        if any(isinstance(member, Place) for member in members_of(value.type)):
            c.need_identity(value)
        return value if _is_object(value.type) else Value(ANY, c.box(value))

    def put(self, c: Context, at: Location, value: Value) -> None:
        at.store(c, NULL if value.type == NONE else self._given(c, value))

    def _given(self, c: Context, value: Value) -> Atom:
        """The address, with a count. None is stored as null, which is how a union has it too."""
        if isinstance(value.type, Union) and _is_object(value.type):
            has_null = not value.type.keeps_origin  # or else it may hold None itself
            vague = (
                t for t in value.type.parts if _may_be_none(t) and not (t == NONE and has_null)
            )
            reference, may_be_none = value.atoms[1], c.any_of(*(c.holds(value, t) for t in vague))
        else:
            reference, may_be_none = c.box(value), TRUE if _may_be_none(value.type) else FALSE
        is_none = c.all_of(may_be_none, c.compare("eq", reference, ObjectAddress("ptr", None)))
        held = c.either(is_none, lambda: Value(ANY, NO_OBJECT), lambda: Value(ANY, reference))
        c.given_up = reference  # which the field keeps alive from now on
        return c.emit("give", "ptr", held.atom)
