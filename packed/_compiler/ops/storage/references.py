"""Reference fields, whose annotations are guesses at what they hold."""

from __future__ import annotations

from types import FunctionType

from packed import _core
from packed._compiler import ir
from packed._compiler.infer import Context, Value, ty
from packed._compiler.ops.arrays.strided import Strided
from packed._compiler.ops.collections import ITEM, MAPPINGS, Collection, collection
from packed._compiler.ops.storage.codecs import Codec, codec_of
from packed._compiler.ops.storage.places import Instance, Location, Place
from packed._core import TypeInfo
from packed._platform import HAS_GIL
from packed._schema.referents import full_referent, is_linkable

MIXED_RECORDS = Instance, None  # the hint of the records that annotations mix with other things
_NONE = ir.ObjectAddress("ptr", None)
_NUMBERS: dict[type, ty.Type] = {int: ty.I64, float: ty.FLOAT, bool: ty.BOOL}


def annotated_type(c: Context, annotation: object) -> ty.Type:
    """The type for a referent, as `_schema/referents.py` describes them."""
    if annotation is None:
        return ty.NONE
    if isinstance(annotation, tuple):
        form, *arguments = annotation
        parts = tuple(annotated_type(c, each) for each in arguments)
        if form == "generic":
            whole, *items = parts
            if not isinstance(whole, Collection):
                return whole
            return collection(whole.exact, *[*items, ty.I64][: 1 + (whole.exact in MAPPINGS)])
        if form in ("list", "tuples"):
            return collection(list if form == "list" else tuple, parts[0])
        if form == "union":
            return _either(c, parts)
        return ty.Tuple(parts) if form == "tuple" else ty.ANY
    if not isinstance(annotation, type):
        return ty.ANY
    if is_linkable(annotation):
        classes = [each for each in c.assumptions.subclasses(annotation) if _core.class_info(each)]
        # A view in a reference is taken to be rare, unless compiled code itself puts one there.
        has_views = not all(c.assumptions.holds("anonymous", each) for each in classes)
        return Instance(tuple(classes), may_be_view=has_views)
    return _NUMBERS.get(annotation) or ty.type_of_class(annotation).reboxed()


def _either(c: Context, parts: tuple[ty.Type, ...]) -> ty.Type:
    """Records mixed with other things are in a container that serves many uses. Each use then
    makes its own guess, instead of having code for every member."""
    joined = ty.join_all(parts)
    members = [each for each in joined.members if each != ty.NONE]
    records = [each for each in members if isinstance(each, Instance)]
    if len(records) in (0, len(members)):
        return joined
    c.add_hint(MIXED_RECORDS, ty.join_all(records))
    return ty.ANY


def _is_worth_hinting(stored: ty.Type) -> bool:
    """Whether its uses could not guess the type, as they can a record's or a number's."""
    return isinstance(stored, Strided | ty.Closure | ty.Method | Collection) or (
        isinstance(stored, ty.Known) and stored.cls is FunctionType
    )


def _is_object(given: ty.Type) -> bool:
    """Whether it needs no boxing. The members of such a union share one reference."""
    kinds = [("ref",)] if isinstance(given, ty.Union) else [(), ("ref",)]
    members = (each for each in given.members if each != ty.NONE)
    return all(each.kinds in kinds and not isinstance(each, ty.Composite) for each in members)


def _may_be_none(given: ty.Type) -> bool:
    return given == ty.NONE or (given.cls is None and not isinstance(given, Instance))


def _borrowed(c: Context, address: ir.Atom, likely: list[ty.Type]) -> Value:
    return c.guess(c.emit("borrow", "ref", address), ty.join_all(likely))


@codec_of("ref")
class Reference(Codec):
    def is_native(self) -> bool:
        """Without a GIL, a reference is only counted safely under its record's lock."""
        return HAS_GIL

    def load(self, c: Context, at: Location, place: Value | None = None) -> Value:
        held = at.load(c, "ptr")
        is_null, likely = c.compare("eq", held, 0), self._likely(c)
        others = [each for each in likely.members if each != ty.NONE]
        if others and ty.NONE in likely.members:
            return c.either(is_null, lambda: Value(ty.NONE), lambda: _borrowed(c, held, others))
        return _borrowed(c, c.select(is_null, _NONE, held), [likely])

    def _likely(self, c: Context) -> ty.Type:
        """What the annotation says, or else what has been seen in fields of this name."""
        owner, field = self.slot.owner, self.slot.field
        if field is None or not isinstance(owner, TypeInfo):
            return ty.ANY
        likely = annotated_type(c, full_referent(owner, field.name))
        is_vague = isinstance(likely, Collection) and likely.guesses[ITEM] == ty.ANY
        if likely != ty.ANY and not is_vague:
            return likely
        seen = c.hint((Instance, field.name))
        if is_vague:  # as `list[array]` is, which does not give the arrays' type code
            return seen if seen and seen.cls is likely.cls else likely
        return ty.join(seen, ty.NONE) if seen else ty.ANY

    def accepts(self, given: ty.Type) -> bool:
        return True

    def converted(self, c: Context, value: Value) -> Value:
        """It is boxed now, since that can fail."""
        for stored in filter(_is_worth_hinting, value.type.members if self.slot.field else ()):
            c.add_hint((Instance, self.slot.field and self.slot.field.name), stored)
        if any(isinstance(it, Place) and it.info.kind == "record" for it in value.type.members):
            c.need_identity(value)
        return value if _is_object(value.type) else Value(ty.ANY, c.box(value))

    def put(self, c: Context, at: Location, value: Value) -> None:
        at.store(c, ir.NULL if value.type == ty.NONE else self._given(c, value))

    def _given(self, c: Context, value: Value) -> ir.Atom:
        """The address, with a count. None is stored as null, which is how a union has it too."""
        if isinstance(value.type, ty.Union) and _is_object(value.type):
            nulls = () if value.type.keeps_origin else (ty.NONE,)  # or else it may hold None itself
            vague = (each for each in value.type.parts if _may_be_none(each) and each not in nulls)
            reference, may_be_none = value.atoms[1], c.any_of(*(c.holds(value, t) for t in vague))
        else:
            reference, may_be_none = c.box(value), ir.TRUE if _may_be_none(value.type) else ir.FALSE
        is_none = c.all_of(may_be_none, c.compare("eq", reference, _NONE))
        null, itself = Value(ty.ANY, ir.NO_OBJECT), Value(ty.ANY, reference)
        held = c.either(is_none, lambda: null, lambda: itself)
        c.given_up = reference  # which the field keeps alive from now on
        return c.emit("give", "ptr", held.atom)
