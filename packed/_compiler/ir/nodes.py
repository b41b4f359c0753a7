"""The IR: functions of blocks of operations, in SSA form with block parameters.

An operation that can fail has an edge of its own, `on_error`, out of the middle of its block.
Reference counts are implicit, until `transforms/refcounts.py` writes them out.
"""

from __future__ import annotations

from collections.abc import Container, Hashable, Iterable, Iterator
from dataclasses import dataclass, field
from types import CodeType
from typing import cast

from packed import _core
from packed._compiler.ir.effects import DATA, Access, Effect, Routine, written_with
from packed._compiler.ir.kinds import Kind, signed, size_of
from packed._compiler.ir.opcodes import MAY_RUN_PYTHON, OPCODES

# These two are in C, so that the collector need not walk them. Like the others, each has a `kind`.
Variable = _core.IRVariable
Literal = _core.IRLiteral  # its `value` is an int or a float; for a "ptr" or a "ref", 0 for null


@dataclass(slots=True, eq=False)  # it is never changed, but a frozen one is slow to make
class ObjectAddress:
    """A Python object, which the machine code keeps alive if the kind is "ref".

    As a "ptr" it is only an address, and a watch vouches that the object is there.
    """

    kind: Kind
    value: object

    @property
    def address(self) -> int:
        return self.value.address if type(self.value) is Unowned else id(self.value)


@dataclass(frozen=True, slots=True)
class Unowned:
    """Stands for the object of a "ptr" in IR that is kept, and must not keep the object alive."""

    address: int


@dataclass(frozen=True, slots=True)
class Symbol:
    """The address of something in the C runtime, by its name in `_core.runtime`."""

    name: str
    kind: Kind = "ptr"


Atom = Variable | Literal | ObjectAddress | Symbol


@dataclass(frozen=True, slots=True)
class Place:
    """A line of a Python function, for a traceback."""

    code: CodeType = field(hash=False)  # whose hash takes as long as the function is
    line: int


@dataclass(slots=True, eq=False)
class Operation:
    """`opcodes.py` says what each opcode takes and does."""

    opcode: str
    results: tuple[Variable, ...]
    operands: tuple[Atom, ...]
    detail: object = None
    # Taken with an exception set. It has no parameters, and cannot see this operation's results.
    on_error: Block | None = None
    place: Place | None = None  # the line that it comes from, if `explain` has asked for that

    @property
    def result(self) -> Variable:
        return self.results[0]

    @property
    def effects(self) -> Effect:
        """What it may do when it does not fail, and whether it can fail."""
        if self.opcode in ("routine", "call"):
            assert isinstance(self.detail, Routine | Function)
            return self.detail.effects
        return OPCODES[self.opcode].effects

    @property
    def written(self) -> frozenset[Access]:
        """The memory that it may change if it does not fail."""
        if self.opcode in ("store", "copy", "zero"):
            return frozenset([self.access if self.opcode == "store" else DATA])
        return written_with(self.effects)

    @property
    def runs_python(self) -> bool:
        return self.opcode in MAY_RUN_PYTHON and Effect.RUNS_PYTHON in self.effects

    @property
    def name(self) -> str:
        """That of the function which a "math" or a "routine" calls, and otherwise the opcode."""
        if self.opcode == "math" and isinstance(self.detail, tuple):
            return str(self.detail[0])
        return cast(Routine, self.detail).name if self.opcode == "routine" else self.opcode

    @property
    def is_call(self) -> bool:
        return self.opcode in ("call", "parallel")

    @property
    def callee(self) -> Function:
        return cast(Function, self.detail)

    @property
    def access(self) -> Access:
        return cast(Access, self.detail)

    @property
    def addresses(self) -> tuple[Atom, ...]:
        """The operands through which it may reach memory."""
        if self.opcode in ("load", "store"):
            return self.operands[:1]
        return self.operands if self.opcode in ("copy", "zero", "routine") else ()

    @property
    def kind(self) -> Kind:
        """That of what it gives, or of what a store writes."""
        return (self.results or self.operands)[-1].kind

    @property
    def size(self) -> int:
        """The bytes that a load or a store reaches."""
        return size_of(self.kind)

    @property
    def is_constant_borrow(self) -> bool:
        """Whether it gives an object that the dispatcher holds for the whole call."""
        return self.opcode == "borrow" and isinstance(self.operands[0], ObjectAddress)

    @property
    def places(self) -> tuple[Place, ...]:
        """The lines that it adds to the traceback, from the innermost."""
        if self.opcode == "unwind" and isinstance(self.detail, tuple):
            return self.detail
        return (self.detail,) if isinstance(self.detail, Place) else ()


def statement(
    opcode: str, *operands: Atom, detail: object = None, on_error: Block | None = None
) -> Operation:
    """An operation that has no result."""
    return Operation(opcode, (), operands, detail, on_error)


@dataclass(slots=True, eq=False, repr=False)
class Edge:
    """Leads to a block, with an argument for each of its parameters."""

    block: Block
    arguments: tuple[Atom, ...] = ()

    def bindings(self) -> Iterator[tuple[Variable, Atom]]:
        """Each parameter of its block, with the argument for it."""
        return zip(self.block.parameters, self.arguments)  # noqa: B905, as `strict` is slow

    def insert(self, operations: Iterable[Operation]) -> None:
        """Leads it through a new block of these operations."""
        onward = Edge(self.block, self.arguments)
        self.block, self.arguments = Block([], [*operations, statement("jump")], [onward]), ()


@dataclass(slots=True, eq=False, repr=False)  # which would follow every path
class Block:
    """Its last operation ends it, and goes along one of `edges` unless it leaves the function."""

    parameters: list[Variable] = field(default_factory=list)
    operations: list[Operation] = field(default_factory=list)
    edges: list[Edge] = field(default_factory=list)
    hint: str = ""  # for the loop that it heads: the name of an "llvm.loop" attribute

    @property
    def terminator(self) -> Operation:
        return self.operations[-1]

    def goto(self, edge: Edge) -> None:
        """Puts a jump in the place of its terminator."""
        self.operations[-1], self.edges = statement("jump"), [edge]

    def cut_at(self, operation: Operation, parameters: Iterable[Variable] = ()) -> Block:
        """Takes an operation out, and gives a new block of all that followed. This one is open."""
        at = self.operations.index(operation)
        rest = Block([*parameters], self.operations[at + 1 :], self.edges)
        self.operations[at:], self.edges = [], []
        return rest

    def take_operations(self) -> list[Operation]:
        """Empties it, so that a pass can append each operation again, or others in its place."""
        taken, self.operations = self.operations, []
        return taken

    def discard(self, unwanted: Container[Operation]) -> None:
        self.operations = [each for each in self.operations if each not in unwanted]

    def defined(self) -> list[Variable]:
        found = [*self.parameters]
        for operation in self.operations:
            found += operation.results
        return found

    def used(self) -> list[Atom]:
        """The operands, and the arguments of the edges, once for each use."""
        found: list[Atom] = []
        for operation in self.operations:
            found += operation.operands
        for edge in self.edges:
            found += edge.arguments
        return found

    def handlers(self) -> list[Block]:
        return [operation.on_error for operation in self.operations if operation.on_error]

    def successors(self) -> list[Block]:
        """Where it can go, at its end or on an error."""
        return [edge.block for edge in self.edges] + self.handlers()


@dataclass(slots=True, eq=False, repr=False)
class Function:
    """Its parameters are those of `entry`, and are borrowed. References that it returns are new."""

    name: str  # the user's text: for people to read, and not unique
    entry: Block = field(default_factory=Block)
    results: tuple[Kind, ...] = ()
    effects: Effect = Effect.ANY  # those of a call of it, which `transforms/effects.py` narrows
    # Once counts are written out: the block parameters to which an edge hands no count.
    uncounted: set[Variable] | None = None
    address: int = 0  # of its machine code, if this only stands for a function of another module

    def blocks(self) -> list[Block]:
        """In reverse postorder, so that a definition comes before its uses."""
        # Every pass starts here, so this is `postorder` written out. None marks the end of a visit.
        order, path, seen = list[Block](), list[Block](), set[Block]()
        stack: list[Block | None] = [self.entry]
        while stack:
            if (block := stack.pop()) is None:
                order.append(path.pop())
            elif block not in seen:
                seen.add(block)
                path.append(block)
                stack.append(None)
                for edge in block.edges:
                    stack.append(edge.block)
                for operation in block.operations:
                    if operation.on_error:
                        stack.append(operation.on_error)
        return order[::-1]

    def operations(self) -> list[Operation]:
        return [operation for block in self.blocks() for operation in block.operations]

    def callees(self) -> list[Function]:
        """With one entry for each call."""
        return [each.detail for each in self.operations() if type(each.detail) is Function]


def identity(atom: Atom) -> Hashable:
    """Equal for atoms that are sure to have the same kind and value."""
    if isinstance(atom, Literal):
        if atom.kind[0] == "i":
            return atom.kind, signed(int(atom.value), atom.kind)
        return atom.kind, float(atom.value).hex()
    return (atom.kind, atom.address) if isinstance(atom, ObjectAddress) else atom


def integer_in(atom: Atom) -> int | None:
    """The value of an integer literal, read as signed, or 0 for null."""
    if not isinstance(atom, Literal) or atom.kind[0] == "f":
        return None
    return signed(int(atom.value), atom.kind) if atom.value else 0


def word(value: int) -> Literal:
    return Literal("i64", value)


def address_of(value: object) -> ObjectAddress:
    return ObjectAddress("ref", value)


def from_runtime(name: str) -> int:
    """An offset or a constant that `csrc/runtime` exports."""
    number: int = _core.runtime[name]
    return number


TRUE, FALSE = Literal("i1", 1), Literal("i1", 0)
NEW_TOKEN = Literal("f64", float("nan"))  # that of a value which has no copies yet
NULL, NO_OBJECT = Literal("ptr", 0), Literal("ref", 0)
