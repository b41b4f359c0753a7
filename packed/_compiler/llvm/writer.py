"""Writes the lines of one LLVM function."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

from packed._compiler import ir
from packed._compiler.llvm.module import Module, lanes_in, type_of

Emitter = Callable[["Writer", ir.Operation], str | None]  # which gives the result
EMITTERS: dict[str, Emitter] = {}
WRITTEN = "written"  # the alias class of all that WRITES may touch, and of counts


def emits(opcodes: str) -> Callable[[Emitter], None]:
    """Makes a function the one that writes these opcodes."""
    return lambda emitter: EMITTERS.update(dict.fromkeys(opcodes.split(), emitter))


class Writer:
    def __init__(self, module: Module, flow: ir.Flow) -> None:
        self.module, self.flow = module, flow
        self.labels = {block: f"b{i}" for i, block in enumerate(flow.blocks)}
        self.values: dict[ir.Variable, str] = {}
        self.lines: list[str] = []
        self.slots: list[str] = []  # lines for the start of the function
        self.zeros: dict[str, str] = {}  # the value that hides each float zero
        self.asides: list[str] = []  # and for its end
        self.failures: dict[tuple[str, ir.Block], str] = {}  # the label for each call and handler
        self.held: str | None = None  # the frame's room for lazy counts, once it has any
        self.label = "start"
        self.is_cold = False  # whether the present block is seldom reached
        self.may_vectorise = False  # whether it is in a loop that LLVM may vectorise
        self._count = 0

    def name(self, prefix: str) -> str:
        self._count += 1
        return f"{prefix}{self._count}"

    def value(self, atom: ir.Atom) -> str:
        return self.values[atom] if isinstance(atom, ir.Variable) else self.module.constant(atom)

    def typed(self, atom: ir.Atom) -> str:
        return f"{type_of(atom.kind)} {self.value(atom)}"

    def listed(self, atoms: Iterable[ir.Atom]) -> str:
        return ", ".join(map(self.typed, atoms))

    def do(self, instruction: str) -> str:
        """For one that has no result."""
        self.lines.append(instruction)
        return ""

    def let(self, instruction: str) -> str:
        name = self.name("%v")
        self.lines.append(f"{name} = {instruction}")
        return name

    def slot(self, size: object) -> str:
        name = self.name("%v")
        self.slots.append(f"{name} = alloca [{size} x i8], align 16")
        return name

    def call(self, routine: ir.Routine | str, *arguments: str, attributes: str = "") -> str:
        """Calls C with arguments that have their types, and gives the result, if there is one."""
        routine = ir.Routine.named(routine) if isinstance(routine, str) else routine
        call = f"call {self.module.routine(routine, attributes)}({', '.join(arguments)})"
        return self.let(call) if routine.result else self.do(call)

    def unless_failed(self, operation: ir.Operation, result: str, kind: str | None = "i32") -> str:
        """Goes to the operation's handler if C has given null or a negative number."""
        test = f"eq ptr {result}, null" if kind in ("ptr", "ref") else f"slt {kind} {result}, 0"
        self.leave_if(self.let(f"icmp {test}"), self.handler(operation.on_error))
        return result

    def intrinsic(self, name: str, result: ir.Kind | None, *arguments: str, flags: str = "") -> str:
        """As `call`, for a function that LLVM declares."""
        call = f"call {flags} {type_of(result)} @llvm.{name}({', '.join(arguments)})"
        return self.let(call) if result else self.do(call)

    def splat(self, kind: ir.Kind, number: str) -> str:
        """A vector with a number, which has its type, in every lane."""
        vector, order = type_of(kind), f"<{lanes_in(kind)} x i32> zeroinitializer"
        first = self.let(f"insertelement {vector} poison, {number}, i32 0")
        return self.let(f"shufflevector {vector} {first}, {vector} poison, {order}")

    def tag(self, *path: str) -> str:
        return self.module.alias_tag(path)

    def access_tag(self, access: ir.Access) -> str:
        is_written = access.region in (ir.Region.DATA, ir.Region.OBJECT, ir.Region.COUNT)
        return self.tag(*[WRITTEN] * is_written, access.region.name, *filter(None, [access.lane]))

    def side_effect(self) -> None:
        """It does nothing, but LLVM keeps the branch that leads to it."""
        self.intrinsic("sideeffect", None)

    def start(self, label: str) -> None:
        self.label = label
        self.lines.append(f"{label}:")

    def branch(self, condition: str, yes: str, no: str, likelier: object = None) -> None:
        self.do(f"br i1 {condition}, label %{yes}, label %{no}{self.module.weights(likelier)}")

    def leave_if(self, condition: str, label: str, likelier: object = False) -> None:
        following = self.name("l")
        self.branch(condition, label, following, likelier)
        self.start(following)

    @contextmanager
    def unless(self, condition: str) -> Iterator[None]:
        """What is written within runs if the condition is false, which is unlikely."""
        end = self.name("l")
        self.leave_if(condition, end, True)
        yield
        self.do(f"br label %{end}")
        self.start(end)

    @contextmanager
    def aside(self) -> Iterator[str]:
        """What is written within is a block out of the way, whose label this gives."""
        before, self.lines = (self.lines, self.label), self.asides
        self.start(self.name("l"))
        yield self.label
        self.lines, self.label = before

    def handler(self, block: ir.Block | None) -> str:
        """The label for an error to go to. It may first write lines, which are harmless."""
        assert block is not None
        return self.labels[block]
