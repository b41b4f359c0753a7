"""A generator that is not fused with a loop keeps its variables in a frame, on the heap.

Its code is a function that takes the frame, and gives a tuple of the next item, or None at the end.
No such generator is ever seen by Python: one that would be is interpreted from the start.
"""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterable, Sequence
from functools import cached_property

from packed import _core
from packed._compiler import ir
from packed._compiler.infer.builder import Unreachable
from packed._compiler.infer.context import Context
from packed._compiler.infer.ty import iterators
from packed._compiler.infer.ty.functions import Captured, Scope
from packed._compiler.infer.ty.lattice import NONE, Object, Type, Value
from packed._compiler.infer.ty.scalars import Tuple

_SHALLOW = 50  # generators within one another, for which the limit is not asked


def _offsets(kinds: Sequence[ir.Kind]) -> list[int] | None:
    """Where each value lies in a frame, or None if they do not all fit."""
    references = iter(_places("Frame.references", "FRAME_REFERENCES"))
    words, found = iter(_places("Frame.words", "FRAME_WORDS")), []
    for kind in kinds:
        count = 1 if kind in ("ref", "ptr") else -(-ir.width_of(kind) // 64)
        taken = [next(references if kind == "ref" else words, 0) for _ in range(count)]
        if not taken[-1]:
            return None
        found.append(taken[0])
    return found


def _places(start: str, count: str) -> range:
    return range(ir.from_runtime(start), ir.from_runtime(start) + 8 * ir.from_runtime(count), 8)


def fits(kinds: Sequence[ir.Kind]) -> bool:
    return _offsets(kinds) is not None


def save(c: Context, frame: ir.Atom, atoms: Sequence[ir.Atom]) -> None:
    """The frame must be empty, and they must fit."""
    for atom, at in zip(atoms, _offsets([atom.kind for atom in atoms]) or (), strict=True):
        access = ir.in_frame(at) if atom.kind[0] == "f" else ir.OBJECT
        c.store(c.emit("give", "ptr", atom) if atom.kind == "ref" else atom, frame, at, access)


def restore(c: Context, frame: ir.Atom, kinds: Sequence[ir.Kind]) -> list[ir.Atom]:
    """Takes what `save` has put in the frame, which is then empty."""
    found = []
    for kind, at in zip(kinds, _offsets(kinds) or (), strict=True):
        access = ir.in_frame(at) if kind[0] == "f" else ir.OBJECT
        found.append(c.load("ptr" if kind == "ref" else kind, frame, at, access))
        if kind == "ref":
            c.store(ir.NULL, frame, at, ir.OBJECT)
            found[-1] = c.emit("adopt", "ref", found[-1])
    return found


class Resumer(Context):
    frame: ir.Variable | None = None  # that of the generator whose code is being built

    @abstractmethod
    def call_instance(self, scope: Scope, types: tuple[Type, ...], atoms: list[ir.Atom]) -> Value:
        """Calls the code, as it has been compiled for these types."""


def _nest(c: Resumer, frame: ir.Atom) -> None:
    """Applies Python's recursion limit to generators within generators.

    Each item passes through them all, so a runaway would take minutes to reach the stack's end.
    """
    depth: ir.Atom = ir.word(1)
    if c.frame is not None:
        depth = c.binary("add", c.load("i64", c.frame, "Frame.depth", ir.OBJECT), 1)
        is_shallow = c.compare("sle", depth, _SHALLOW)
        c.check(is_shallow, _too_deep, depth, rescue="is_within_recursion_limit")
    c.store(depth, frame, "Frame.depth", ir.OBJECT)


def _too_deep(depth: int) -> None:
    raise RecursionError("maximum recursion depth exceeded in a compiled generator")


def cells_in(held: Type) -> Iterable[Captured]:
    """The cells that a value holds by value, those in the frames of its generators among them."""
    for part in held.walk():
        if isinstance(part, Captured):
            yield part
        for argument in part.signature if isinstance(part, Resumable) else ():
            yield from cells_in(argument)


def depth_in(types: Iterable[Type]) -> int:
    """The longest chain of generators in these, each of which was an argument of the one before."""
    parts = (part for each in types for part in each.walk())
    return max((part.depth for part in parts if isinstance(part, Resumable)), default=0)


def is_lazy(value: Value) -> bool:
    """Whether it is or holds an iterator that only compiled code can run quickly."""
    return value.type.is_linear or any(isinstance(part, Resumable) for part in value.type.walk())


class Resumable(iterators.Iterator):
    """Its one part is the frame. `signature` has the types of the arguments and the cells."""

    scope: Scope
    signature: tuple[Type, ...]
    is_linear = False
    may_have_finalizer = True

    @classmethod
    def started(cls, c: Context, scope: Scope, arguments: Sequence[Value]) -> Value:
        frames = _core.runtime["Frame"]
        frame = c.routine("new_frame", ir.address_of(frames), ir.FALSE)
        save(c, frame, [atom for each in arguments for atom in each.atoms])
        return cls.of([Value(Object(frames), frame)], scope, tuple(a.type for a in arguments))

    @cached_property
    def depth(self) -> int:
        return 1 + depth_in(self.signature)

    def box(self, c: Context, value: Value) -> ir.Atom:
        c.assumptions.refute("resumes", self.scope.code)
        return ir.address_of(None)

    def advance(self, c: Context, value: Value, exhausted: ir.Block) -> tuple[Value, Value]:
        def item_in(result: Value) -> Value:
            if isinstance(result.type, Tuple):
                return result.parts[0]
            if result.type != NONE:  # its items have grown too large for a type
                c.assumptions.refute("resumes", self.scope.code)
                raise c.stop()
            c.jump(exhausted)
            raise Unreachable

        assert isinstance(c, Resumer)
        _nest(c, value.atom)
        with c.on_failure(lambda: c.routine("leave_generator")):
            result = c.call_instance(self.scope, self.signature, [value.atom])
        return c.split(result, item_in), value

    def __str__(self) -> str:
        return f"generator {self.scope.code.co_name}"
