"""A function as blocks of untyped statements on named variables, and the walks over it.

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

from collections.abc import Callable
from dataclasses import dataclass, field
from enum import Enum, auto
from types import CodeType
from typing import NamedTuple

from packed._compiler import ir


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


@dataclass(slots=True, eq=False)
class Constant:
    """An operand that is an object."""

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
    detail: object = ()

    @property
    def callee(self) -> object:
        """The function that it calls, if that is a constant."""
        function = self.operands[0] if self.action is Action.CALL else None
        return function.value if isinstance(function, Constant) else None


class Line(NamedTuple):
    """Makes statements that are to be added to a graph."""

    number: int

    def do(self, action: Action, target: str | None = None, *operands: Operand) -> Statement:
        return Statement(action, target, operands, self.number)

    def call(self, target: str | None, function: object, *arguments: Operand) -> Statement:
        return self.do(Action.CALL, target, Constant(function), *arguments)


@dataclass(slots=True, eq=False, repr=False)
class Block:
    """Statements, of which the last ends it. An exception in any of them goes to `handler`."""

    statements: list[Statement] = field(default_factory=list)
    successors: list[Block] = field(default_factory=list)
    handler: Block | None = None

    @property
    def last(self) -> Statement:
        return self.statements[-1]

    def targets(self) -> list[Block]:
        return self.successors if self.handler is None else [*self.successors, self.handler]


@dataclass(slots=True, eq=False, repr=False)
class Graph:
    """It starts with a value in each parameter and free variable, and nothing jumps to its entry.

    `blocks` holds those that can be reached, in reverse postorder. Handlers count as successors,
    and only exceptions lead to them.
    """

    code: CodeType
    parameters: tuple[str, ...]  # as in co_varnames: positional, keyword-only, *args, **kwargs
    blocks: list[Block]

    def ending_in(self, action: Action) -> list[Block]:
        return [block for block in self.blocks if block.last.action is action]


def predecessors(blocks: list[Block]) -> dict[Block, list[Block]]:
    """The blocks that lead to each, by a jump or an exception, once for each edge."""
    found: dict[Block, list[Block]] = {block: [] for block in blocks}
    for block in blocks:
        for target in block.targets():
            found[target].append(block)
    return found


def reverse_postorder(entry: Block) -> list[Block]:
    """The blocks that can be reached, handlers included, with each loop's blocks together."""

    def search(targets: Callable[[Block], list[Block]]) -> list[Block]:
        """Reverse postorder, in which a block's later targets come later."""
        return ir.postorder(entry, lambda block: reversed(targets(block)))[::-1]

    order = search(Block.targets)
    place, sources = {block: index for index, block in enumerate(order)}, predecessors(order)

    def with_exits(header: Block) -> list[Block]:
        """Its targets and then, if it starts a loop, the blocks outside that the loop leads to."""
        start = place[header]
        body = ir.reachable([header], lambda b: [s for s in sources[b] if place[s] > start])
        outside = {target for block in body for target in block.targets()}.difference(body)
        return header.targets() + sorted(outside, key=place.__getitem__)

    headers = {each for block in order for each in block.targets() if place[each] <= place[block]}
    return search(lambda b: with_exits(b) if b in headers else b.targets()) if headers else order


def tidy(entry: Block) -> list[Block]:
    """Skips blocks that only jump, and joins those that always run one after the other."""
    blocks = reverse_postorder(entry)
    forward: dict[Block, Block] = {}
    for block in reversed(blocks):
        if block.statements[0].action is Action.JUMP:
            forward[block] = forward.get(block.successors[0], block.successors[0])
    for block in blocks:
        block.successors = [forward.get(successor, successor) for successor in block.successors]
    blocks = reverse_postorder(entry)
    sources = predecessors(blocks)
    absorbed = set()
    for block in blocks:
        while block not in absorbed and block.last.action is Action.JUMP:
            following = block.successors[0]
            if len(sources[following]) > 1 or following.handler is not block.handler:
                break
            block.statements[-1:] = following.statements
            block.successors = following.successors
            absorbed.add(following)
    return [block for block in blocks if block not in absorbed]


def live_variables(blocks: list[Block]) -> dict[Block, frozenset[str]]:
    """The variables that may be read before they are assigned, from the start of each block."""
    live: dict[Block, frozenset[str]] = dict.fromkeys(blocks, frozenset())
    sources, pending = predecessors(blocks), dict.fromkeys(blocks)
    while pending:
        block, _ = pending.popitem()
        if (names := _live_on_entry(block, live)) != live[block]:
            live[block] = names
            pending |= dict.fromkeys(sources[block])
    return live


def _live_on_entry(block: Block, live: dict[Block, frozenset[str]]) -> frozenset[str]:
    names = set[str]().union(*(live[successor] for successor in block.successors))
    for statement in reversed(block.statements):
        if statement.target is not None:
            names.discard(statement.target)
        if statement.action is Action.NEXT:
            names |= live[block.successors[1]]
        names.update(operand for operand in statement.operands if isinstance(operand, str))
    if block.handler is not None:
        names |= live[block.handler]
    return frozenset(names)


def show(graph: Graph) -> str:
    """The graph as text, with a line for each block and each statement."""
    labels = {block: f"b{index}" for index, block in enumerate(graph.blocks)}
    lines = [f"{graph.code.co_name}({', '.join(graph.parameters)})"]
    for block, label in labels.items():
        lines.append(f"{label}:" + (f" except {labels[block.handler]}" if block.handler else ""))
        lines += [f"    {_show_statement(statement)}" for statement in block.statements]
        if block.successors:
            lines[-1] += " -> " + ", ".join(labels[successor] for successor in block.successors)
    return "\n".join(lines)


def _show_statement(statement: Statement) -> str:
    text = statement.action.name.lower()
    if operands := [o if isinstance(o, str) else _show_value(o.value) for o in statement.operands]:
        text += " " + ", ".join(operands)
    if statement.detail:
        text += f"; {_show_value(statement.detail)}"
    return text if statement.target is None else f"{statement.target} = {text}"


def _show_value(value: object) -> str:
    if isinstance(value, CodeType):
        return f"<code {value.co_name}>"
    return getattr(value, "__qualname__", None) or repr(value)
