"""Types, and the join by which they grow.

A value is a type and some atoms of the IR: an `Int` has one, a `Tuple` those of its items, a
`Known` object none. Types of one family merge when they are joined, and others make a `Union`.
At the top is ANY, a Python object, which every value can be boxed into. So inference always ends.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from dataclasses import Field, dataclass, field, fields, is_dataclass, replace
from functools import cached_property, reduce
from inspect import get_annotations
from itertools import accumulate, pairwise
from operator import attrgetter
from types import CodeType
from typing import TYPE_CHECKING, ClassVar, NamedTuple, Self, TypeVar, cast, dataclass_transform

from packed._compiler import ir
from packed._compiler.infer.builder import Alternative, Unreachable
from packed._core import Record

if TYPE_CHECKING:
    from packed._compiler.infer.context import Context
    from packed._compiler.infer.ty.scalars import Int


_T = TypeVar("_T")
MOST_MEMBERS = 16
MOST_PARTS = 200
MOST_WRAPPERS = 12  # levels of iterators, which a loop or a recursion can add to for ever
_WORD, _DOUBLE = (int, ("i64",)), (float, ("f64",))  # a class, and its kinds
_OR_NUMBER: dict[Hashable, str] = {_WORD: "object_or_int", _DOUBLE: "object_or_float"}


class Value:
    """`facts` is for a bool: another value, and what that is when this is true and when false."""

    __slots__ = ("atoms", "facts", "type")

    def __init__(self, type: Type, *atoms: ir.Atom) -> None:
        self.type = type
        self.atoms = atoms
        self.facts: tuple[Value, Value | None, Value | None] | None = None

    @property
    def atom(self) -> ir.Atom:
        return self.atoms[0]

    @property
    def parts(self) -> list[Value]:
        """The parts of a composite, or the members of a union."""
        assert isinstance(self.type, Composite)
        return [Value(part, *self.atoms[span]) for part, span in self.type.spans]

    @property
    def known(self) -> object:
        """The object that it is known to be, or else the value itself."""
        return self.type.only_object(self)

    @property
    def bounds(self) -> Int:
        """The interval of an int."""
        return cast("Int", self.type)

    @property
    def tokens(self) -> tuple[ir.Atom, ...]:
        """The floats that stand for its identity, as `transforms/serials.py` explains."""
        is_floating = all(kind[0] == "f" for kind in self.type.kinds)
        if is_floating and not isinstance(self.type, Composite):
            return self.atoms
        return self.atoms[-1:] * self.type.has_token

    def retyped(self, other: Type) -> Value:
        """The same atoms, as a value of another type."""
        return Value(other, *self.atoms)

    def showing(self, subject: Value, if_true: Value | None, if_false: Value | None) -> Value:
        """This bool, with these `facts`."""
        noted = self.retyped(self.type)
        noted.facts = subject, if_true, if_false
        return noted

    def type_as(self, cls: type[_T]) -> _T:
        """Its type, which a pattern or a test has shown to be of this class."""
        assert isinstance(self.type, cls)
        return self.type


@dataclass_transform(frozen_default=True, field_specifiers=(field,))
class _Immutable:
    """Each subclass is a dataclass, with these methods: generating them would delay every start."""

    __dataclass_fields__: ClassVar[dict[str, Field[object]]]
    __match_args__: ClassVar[tuple[str, ...]]
    _compared: ClassVar[attrgetter[Hashable]]

    def __init_subclass__(cls) -> None:
        if get_annotations(cls) or not is_dataclass(cls) or len(cls.__bases__) > 1:
            cls.__doc__ = cls.__doc__ or cls.__name__  # or else `dataclass` takes long to make one
            dataclass(cls, init=False, repr=False, eq=False)
            cls._compared = attrgetter("__class__", *(f.name for f in fields(cls) if f.compare))

    def __init__(self, *values: object, **named: object) -> None:
        named.update(zip(self.__match_args__, values))  # noqa: B905, as `strict` is slow
        self.__dict__ = named

    def __eq__(self, other: object) -> bool:
        if self is other or type(self) is not type(other):
            return self is other
        return self._compared(self) == self._compared(other)

    def __hash__(self) -> int:
        return hash(self._compared(self))

    def __repr__(self) -> str:
        return f"{type(self).__name__}{tuple(getattr(self, each.name) for each in fields(self))}"


class Type(_Immutable):
    """A new type gives `kinds` and `box`, and `unbox` if objects are to be recognised as it."""

    @property
    def kinds(self) -> tuple[ir.Kind, ...]:
        return ()

    @property
    def cls(self) -> type | None:
        """The exact class of every value, if there is one: by default, the field `exact`."""
        return getattr(self, "exact", None)

    @cached_property
    def classes(self) -> tuple[type, ...]:
        """The exact classes that a value may have; none if that is not known."""
        return () if self.cls is None else (self.cls,)

    @property
    def family(self) -> Hashable:
        return self

    @property
    def members(self) -> tuple[Type, ...]:
        return (self,)

    @property
    def is_guess(self) -> bool:
        """Whether it is a union of UNEXPECTED and of what is likely, which None alone is not."""
        return False

    @property
    def is_linear(self) -> bool:
        """Whether a value has state, so that it must be boxed before it can be in two places."""
        return False

    @property
    def is_free_record(self) -> bool:
        """Whether it is a finished record object that is no view."""
        return False

    @property
    def may_have_finalizer(self) -> bool:
        """Whether the program could notice a value being freed before its variable lets go."""
        return self == ANY

    may_change_class: ClassVar[bool] = False  # as by an assignment to `__class__`

    @property
    def has_token(self) -> bool:
        """Whether a value's last atom is only there to stand for its identity."""
        return False

    @property
    def instances(self) -> tuple[Unboxed, ...]:
        """Those that it holds in registers and that have an identity, at any depth."""
        return ()

    def walk(self) -> Iterable[Type]:
        """The type, and its parts at any depth."""
        yield self
        for part in self.parts if isinstance(self, Composite) else ():
            yield from part.walk()

    def only_object(self, default: object) -> object:
        """The one object that has this type, if there is only one."""
        return default

    def merged(self, other: Self) -> Type:
        """The join with another type of the family."""
        return self

    def widened(self) -> Type:
        """Without the detail that could go on growing in a loop or a recursion."""
        return self

    def reboxed(self) -> Type:
        """What to unbox an object as, that was boxed from this type."""
        return ANY

    def convert(self, c: Context, value: Value) -> Value:
        """`value`, of a smaller type in the family, as this type."""
        return Value(self, *value.atoms)

    def box(self, c: Context, value: Value) -> ir.Atom:
        raise NotImplementedError

    def unbox(self, c: Context, reference: ir.Atom, otherwise: ir.Block) -> Value:
        """The object as this type. The code goes to `otherwise` if it is not one."""
        raise NotImplementedError

    def __str__(self) -> str:
        return self.cls.__name__ if self.cls else type(self).__name__.lower()


def family_by(*names: str) -> cached_property[Hashable]:
    """As in `family = family_by("scale")`, for types that merge if these fields are equal."""
    token = object()
    return cached_property(lambda self: (token, *(getattr(self, name) for name in names)))


class Unbound(Type):
    """What a variable has before it is assigned."""


class Boxed(Type):
    """A type whose values are references to Python's own objects, of exactly the class `exact`."""

    exact: type | None
    kinds = ("ref",)

    def reboxed(self) -> Type:
        return self

    def box(self, c: Context, value: Value) -> ir.Atom:
        return value.atom

    def unbox(self, c: Context, reference: ir.Atom, otherwise: ir.Block) -> Value:
        if self.exact is not None:
            c.leave_unless(c.has_class(reference, self.exact), otherwise)
        return Value(self, reference)


class Object(Boxed):
    """A Python object, of exactly the class `exact` if that is given."""

    exact: type | None = None

    def convert(self, c: Context, value: Value) -> Value:
        return Value(self, c.box(value))

    def __str__(self) -> str:
        return self.exact.__name__ if self.exact else "object"


class Unexpected(Object):
    """An object that proved a guess wrong. Unlike ANY, it lets the guess stay beside it."""


class Known(Type):
    """One object, which is known while compiling."""

    value: object

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Known) and other.value is self.value

    def __hash__(self) -> int:
        return id(self.value)

    @property
    def cls(self) -> type:
        return type(self.value)

    @property
    def family(self) -> Hashable:
        return self.reboxed()

    def only_object(self, default: object) -> object:
        return self.value

    def merged(self, other: Type) -> Type:
        return self if other == self else Object(self.cls)

    def reboxed(self) -> Type:
        return Object(self.cls) if self.cls in (str, bytes) else self

    def box(self, c: Context, value: Value) -> ir.Atom:
        return ir.address_of(self.value)

    def unbox(self, c: Context, reference: ir.Atom, otherwise: ir.Block) -> Value:
        c.leave_unless(c.compare("eq", reference, ir.address_of(self.value)), otherwise, None)
        return Value(self)

    def __str__(self) -> str:
        return "None" if self.value is None else getattr(self.value, "__name__", self.cls.__name__)


class Composite(Type):
    """Several values side by side. The fields that a subclass adds decide its family."""

    parts: tuple[Type, ...]

    @classmethod
    def of(cls, parts: Iterable[Value], *fields: object) -> Value:
        parts = list(parts)
        made = cls(tuple(part.type for part in parts), *fields)
        token = (ir.NEW_TOKEN,) * made.has_token
        return Value(made, *(atom for part in parts for atom in part.atoms), *token)

    @cached_property
    def kinds(self) -> tuple[ir.Kind, ...]:
        return (*(kind for part in self.parts for kind in part.kinds), *["f64"] * self.has_token)

    @cached_property
    def spans(self) -> list[tuple[Type, slice]]:
        """Each part, with where its atoms are."""
        ends = accumulate((len(part.kinds) for part in self.parts), initial=0)
        return [(part, slice(*span)) for part, span in zip(self.parts, pairwise(ends), strict=True)]

    @cached_property
    def family(self) -> Hashable:
        return replace(self, parts=()), len(self.parts)

    @cached_property
    def size(self) -> int:
        return 1 + sum(part.size if isinstance(part, Composite) else 1 for part in self.parts)

    @cached_property
    def wrappers(self) -> int:
        """How deeply the values that have state are nested in it."""
        inner = (part.wrappers for part in self.parts if isinstance(part, Composite))
        return 1 + max(inner, default=0) if self.is_linear else 0

    @cached_property
    def is_linear(self) -> bool:
        return any(part.is_linear for part in self.parts)

    @cached_property
    def instances(self) -> tuple[Unboxed, ...]:
        own = (self,) if isinstance(self, Unboxed) and self.has_identity else ()
        return sum((part.instances for part in self.parts), own)

    def merged(self, other: Self) -> Type:
        return replace(self, parts=tuple(map(join, self.parts, other.parts)))

    def widened(self) -> Type:
        if self.size > MOST_PARTS:
            return ANY
        return replace(self, parts=tuple(part.widened() for part in self.parts))

    def convert(self, c: Context, value: Value) -> Value:
        parts, token = map(c.coerce, value.parts, self.parts), value.atoms[-1:] * self.has_token
        return Value(self, *(atom for part in parts for atom in part.atoms), *token)


class Mark(NamedTuple):
    """A variable, and a part of a part of its value. A parameter has its number for a name."""

    code: CodeType
    name: str | int
    path: tuple[int, ...] = ()


class Unboxed(Composite):
    """An instance whose parts are its fields. `infer/identities.py` explains the marks."""

    marks: frozenset[Mark] = field(default=frozenset(), kw_only=True)

    @property
    def has_identity(self) -> bool:
        """Whether Python can change its object, as it cannot a tuple or a frozen record."""
        return not issubclass(self.classes[0], (tuple, Record))

    @property
    def has_token(self) -> bool:
        return not (issubclass(self.classes[0], tuple) and self.equals_its_copies)

    @property
    def equals_its_copies(self) -> bool:
        """Whether nothing but `is` or a NaN can tell a copy from the original."""
        return self.classes[0].__eq__ is vars(tuple)["__eq__"]

    @property
    def field_names(self) -> tuple[str, ...]:
        raise NotImplementedError

    @cached_property
    def family(self) -> Hashable:
        return replace(self, parts=(), marks=frozenset())

    def merged(self, other: Self) -> Type:
        parts = tuple(map(join, self.parts, other.parts))
        return replace(self, parts=parts, marks=self.marks | other.marks)


class Derived(Composite):
    """A view of its first part. Views of different families stay apart when they are joined.

    So that part is a union only if it was given as one.
    """

    @cached_property
    def family(self) -> Hashable:
        return super().family, self.parts[0].family


class Union(Composite):
    """A tag, then room for one type of each of several families. What is not in use is zero.

    The members that are just a reference share one. But beside an int, the room for a float has
    its nearest float, so that arithmetic on floats need not ask which of the two it has.
    """

    @property
    def members(self) -> tuple[Type, ...]:
        return self.parts

    @cached_property
    def is_guess(self) -> bool:
        parts = self.parts
        return UNEXPECTED in parts and any(p not in (UNEXPECTED, NONE, UNBOUND) for p in parts)

    @cached_property
    def unshared(self) -> tuple[Type, ...]:
        """The members whose objects may have to be made. Any other's is that reference."""
        if any(isinstance(part, Composite) and part.kinds == ("ref",) for part in self.parts):
            return self.parts
        return tuple(part for part in self.parts if part.kinds != ("ref",))

    @cached_property
    def keeps_origin(self) -> bool:
        """Whether an int or a tuple that was unboxed leaves its object in that reference."""
        is_free = UNEXPECTED in self.parts and UNEXPECTED not in self.unshared
        return is_free and any(part.cls in (int, tuple) for part in self.parts)

    @cached_property
    def kinds(self) -> tuple[ir.Kind, ...]:
        kinds = ["i32"] * max(span.stop for _, span in self.spans)
        for part, span in self.spans:
            kinds[span] = part.kinds
        return tuple(kinds)

    @cached_property
    def spans(self) -> list[tuple[Type, slice]]:
        found, end = [], 1 + any(part.kinds == ("ref",) for part in self.parts)
        for part in self.parts:
            if part.kinds == ("ref",):
                found.append((part, slice(1, 2)))
            else:
                found.append((part, slice(end, end := end + len(part.kinds))))
        return found

    def widened(self) -> Type:
        return join_all(part.widened() for part in self.parts)

    def reboxed(self) -> Type:
        return join_all(part.reboxed() for part in self.parts if part != UNEXPECTED)

    def holding(self, c: Context, tag: ir.Atom, members: Iterable[Value]) -> Value:
        held = {member.type: member.atoms for member in members}
        whole = next((held[t] for t in held if (t.cls, t.kinds) == _WORD), None)
        atoms = [tag, *(ir.Literal(kind, 0) for kind in self.kinds[1:])]
        for part, span in self.spans:
            if whole and part not in held and (part.cls, part.kinds) == _DOUBLE:
                held[part] = (c.emit("sitofp", "f64", *whole),)
            atoms[span] = held.get(part, atoms[span])
        return Value(self, *atoms)

    def member_for(self, narrower: Type) -> Type:
        return next((part for part in self.parts if part.family == narrower.family), ANY)

    def convert(self, c: Context, value: Value) -> Value:
        if not isinstance(value.type, Union):
            member = c.coerce(value, self.member_for(value.type))
            return self.holding(c, c.tag_of(member.type), [member])
        if all(part in self.parts for part in value.type.parts):
            return self.holding(c, value.atom, value.parts)
        return c.split(value, lambda member: self.convert(c, member))

    def box(self, c: Context, value: Value) -> ir.Atom:
        def afresh(members: Value) -> Value:
            return c.split(members, lambda member: Value(ANY, c.box(member)))

        if self.unshared == self.parts:
            return afresh(value).atom
        held, others = Value(ANY, value.atoms[1]), c.narrowed(value, self.unshared.__contains__)
        if others is None:
            return held.atom
        if c.has_guessed_wrong and (short := _OR_NUMBER.get((others.type.cls, others.type.kinds))):
            return c.routine(short, held.atom, others.atom)
        return c.either(c.nonzero(held.atom), lambda: held, lambda: afresh(others)).atom

    def unbox(self, c: Context, reference: ir.Atom, otherwise: ir.Block) -> Value:
        ends = []
        for member in self.parts:
            further = ir.Block() if member is self.parts[-1] else Alternative()
            with c.within(c.block):
                ends.append(c.ending(member.unbox(c, reference, further)))
            c.block = further
        c.jump(otherwise)
        return c.merge(ends)

    def __str__(self) -> str:
        return " | ".join(map(str, self.parts))


ANY, UNEXPECTED, UNBOUND, NONE = Object(), Unexpected(), Unbound(), Known(None)


def is_unknown(given: Type) -> bool:
    return given in (ANY, UNEXPECTED)


def join(first: Type, second: Type) -> Type:
    """The least type that holds both. It keeps the order of `first`, so a fixed point is seen."""
    if first == second:
        return first
    members = {member.family: member for member in first.members}
    for member in second.members:
        present = members.get(member.family)
        members[member.family] = member if present is None else present.merged(member)
    found = list(members.values())
    if ANY in found or len(found) > MOST_MEMBERS:
        found = [each for each in found if each == UNBOUND] + [ANY]
    return found[0] if len(found) == 1 else Union(tuple(found))


def join_all(types: Iterable[Type]) -> Type:
    if not (found := list(types)):
        raise Unreachable
    return reduce(join, found)
