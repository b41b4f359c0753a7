"""A function as blocks of untyped statements on named variables.

Nearly all of Python is a call here. `total += p.x * 2` reads:

    $1 = load total
    $2 = load p
    $3 = call getattr, $2, 'x'
    $4 = call mul, $3, 2
    $5 = call iadd, $1, $4
    total = move $5

So any statement can be run by calling its function, and a fast form is only ever a shortcut.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from enum import Enum, auto
from types import CodeType


class Unsupported(Exception):
    """The function has no graph, and so is interpreted. The argument says why."""


class Action(Enum):
    """What a statement does. The comments give its operands, then its `detail`."""

    LOAD = auto()  # local; raises UnboundLocalError if it has no value
    MOVE = auto()  # value; a variable with no value leaves the target with none
    DELETE = auto()  # the target loses its value, if it has one
    CALL = auto()  # function, *arguments; the names of the last arguments, a tuple
    LOAD_GLOBAL = auto()  # ; name
    STORE_GLOBAL = auto()  # value; name
    DELETE_GLOBAL = auto()  # ; name
    GLOBALS = auto()  # gives the dict of globals
    # The variable of a cell, which has the cell's own name, stands for the cell. One that is also
    # a parameter starts with the argument, and a free variable with the closure's cell.
    MAKE_CELL = auto()  # cell; the target is that variable too
    LOAD_CELL = auto()  # cell
    STORE_CELL = auto()  # cell, value; the target is the cell
    DELETE_CELL = auto()  # cell; the target is the cell
    # defaults, keyword defaults, annotations (each may be None), *cells as in co_freevars; code
    MAKE_FUNCTION = auto()
    CATCH = auto()  # takes the exception that was raised. It is a handler's first statement

    # These end a block. Their successors are given last.
    JUMP = auto()  # to
    BRANCH = auto()  # a bool; if true, if false
    NEXT = auto()  # iterator, a variable; with the item in the target, when exhausted
    YIELD = auto()  # value; on resuming. Nothing is ever sent or thrown in
    RETURN = auto()  # value
    RAISE = auto()  # an exception object, raised at this line
    RERAISE = auto()  # an exception object, which goes on as it is


@dataclass(frozen=True, slots=True, eq=False)
class Constant:
    value: object


# A variable is its name. Those of the reader's own making start with "$".
Operand = str | Constant
# How an iterator's variable starts. It is deleted where CPython would let go of the iterator.
ITERATOR = "$i"


@dataclass(slots=True, eq=False)
class Statement:
    """If it raises, its target keeps the value that it had."""

    action: Action
    target: str | None
    operands: tuple[Operand, ...]
    line: int
    detail: object = None

    @property
    def callee(self) -> object:
        """The function that it calls, if that is a constant."""
        function = self.operands[0] if self.action is Action.CALL else None
        return function.value if isinstance(function, Constant) else None


@dataclass(slots=True, eq=False)
class Block:
    """Statements, of which the last ends it. An exception in any of them goes to `handler`."""

    statements: list[Statement] = field(default_factory=list)
    successors: list[Block] = field(default_factory=list)
    handler: Block | None = None


@dataclass(slots=True, eq=False)
class Graph:
    """It starts with a value in each parameter and free variable, and nothing jumps to its entry.

    `blocks` holds those that can be reached, in reverse postorder. Handlers count as successors,
    and only exceptions lead to them.
    """

    code: CodeType
    parameters: tuple[str, ...]  # as in co_varnames: positional, keyword-only, *args, **kwargs
    blocks: list[Block]
