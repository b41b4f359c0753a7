"""What inference found on each line of the program, for `explain` and `strict`."""

from __future__ import annotations

import operator
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from packed._compiler import ir
from packed._compiler.frontend import intrinsics
from packed._compiler.infer import ty
from packed._compiler.infer.ty import Value

_PHRASES: dict[object, str] = {
    getattr: "reading .{1} of {0}",
    setattr: "setting .{1} of {0} to {2}",
    operator.getitem: "{0}[{1}]",
    operator.setitem: "{0}[{1}] = {2}",
    operator.contains: "{1} in {0}",
    intrinsics.iterate: "looping over {0}",
    intrinsics.unpack: "unpacking {0}",
    intrinsics.make_function: "making a function that is kept",
}


def describe(function: Value, arguments: Sequence[Value]) -> str:
    """A call that has no fast form, in words."""
    types = [str(each.type) for each in arguments]
    if not isinstance(function.type, ty.Known):
        return f"calling {function.type}"
    target = function.type.value
    phrase = next((text for key, text in _PHRASES.items() if key is target), None)
    if target is getattr or target is setattr:
        types[1:2] = [
            str(name.known) if isinstance(name.type, ty.Known) else "?" for name in arguments[1:2]
        ]
    return phrase.format(*types, *"???") if phrase else f"{function.type}({', '.join(types)})"


class Fallback(NamedTuple):
    place: ir.Place
    what: str
    is_in_loop: bool


@dataclass(eq=False, repr=False)
class Findings:
    """What inference has seen, for `explain` and `strict`."""

    fallbacks: dict[ir.Operation, str] = field(default_factory=dict)
    variables: dict[ir.Function, dict[tuple[ir.Place, str], ty.Type]] = field(default_factory=dict)

    def slow_calls(self, entry: ir.Function) -> list[Fallback]:
        """Those that the code makes other than on its way to raising an exception."""
        found: dict[Fallback, None] = {}
        pending: list[tuple[ir.Function, ir.Place | None, bool]] = [(entry, None, False)]
        seen = set(pending)
        for function, caller, is_repeated in pending:
            for block, is_in_loop in _usual_blocks(function):
                for operation in block.operations:
                    # One in a library function has no place of its own.
                    place, repeats = operation.place or caller, is_repeated or is_in_loop
                    if operation in self.fallbacks and place is not None:
                        found[Fallback(place, self.fallbacks[operation], repeats)] = None
                    if operation.opcode == "call":
                        callee = operation.callee
                        visit = callee, None if callee in self.variables else place, repeats
                        pending += {visit} - seen
                        seen.add(visit)
        return list(found)


def _targets(block: ir.Block) -> list[ir.Block]:
    return [edge.block for edge in block.edges]


def _usual_blocks(function: ir.Function) -> Iterator[tuple[ir.Block, bool]]:
    """Those that do not only lead to an exception, each with whether it lies in a loop."""
    order = ir.postorder(function.entry, _targets)[::-1]
    sources: dict[ir.Block, list[ir.Block]] = {block: [] for block in order}
    for block in order:
        for target in _targets(block):
            sources[target].append(block)
    # Taken in this order, what can still be reached backwards from a block is its component.
    seen: set[ir.Block] = set()
    looping: set[ir.Block] = set()
    for block in order:
        if block not in seen:
            component = ir.postorder(
                block, lambda each: [s for s in sources[each] if s not in seen]
            )
            seen.update(component)
            looping.update(component if len(component) > 1 or block in sources[block] else ())
    ends = [b for b in order if b in looping or b.operations[-1].opcode == "return"]
    useful = set(ir.reachable(ends, sources.__getitem__))
    return ((block, block in looping) for block in order if block in useful)
