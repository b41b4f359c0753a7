"""Inlines a recursive function into itself once, which LLVM never does.

Most calls in a walk over a tree are on leaves, and return at once. Those then cost no call.
"""

from typing import Any

from llvmlite import ir

_MOST_INSTRUCTIONS = 6000


class _Twin(ir.Function):
    """Prints as a copy of another function, in which each of the two stands for the other."""

    def __init__(self, original: Any) -> None:
        super().__init__(original.module, original.ftype, f"{original.name}.once")
        self.original = original

    def __str__(self) -> str:
        ours, theirs = self.get_reference(), self.original.get_reference()
        text: str = theirs.join(
            part.replace(theirs, ours) for part in str(self.original).split(ours)
        )
        return text.replace("define", "define internal", 1).replace("\n{", " alwaysinline\n{", 1)


def inline_once(function: Any) -> None:
    instructions = [each for block in function.blocks for each in block.instructions]
    calls = [i for i in instructions if isinstance(i, ir.CallInstr) and i.callee is function]
    is_marked = function.metadata or function.linkage or "noinline" in function.attributes
    if calls and len(instructions) * len(calls) <= _MOST_INSTRUCTIONS and not is_marked:
        twin = _Twin(function)
        function.attributes.discard("alwaysinline")
        for call in calls:
            call.replace_callee(twin)
