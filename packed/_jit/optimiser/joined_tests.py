"""Keeps a test such as `a < b and c < d` on floats as one branch.

LLVM joins the two comparisons, sorts them by a rank of its own, and later branches on each in turn.
The one that is hard to predict may then come first, though the user put it behind a rare one.
"""

from packed._jit.optimiser.ir_text import Function, Instruction, Module

_JOINING = ("and i1 ", "or i1 ", "select i1 ")


def _comparisons(defined: dict[str, Instruction], name: str) -> int:
    each = defined.get(name)
    if each is not None and each.text.startswith(_JOINING):
        return sum(_comparisons(defined, part) for part in each.uses)
    return each is not None and each.opcode == "fcmp"


def keep_whole(module: Module) -> bool:
    """Tells whether any branch has been marked."""

    def mark(function: Function) -> bool:
        marked = False
        for block in function.blocks.values():
            end, defined = block[-1], {each.name: each for each in block}
            is_unhinted = end.text.startswith("br i1 %") and "!" not in end.text
            if is_unhinted and _comparisons(defined, end.uses[0]) > 1:
                hint = f", !unpredictable {module.new_metadata('!{}')}"
                block[-1], marked = Instruction.parse(end.text + hint), True
        return marked

    return module.edit_functions(mark, having=" = fcmp ")
