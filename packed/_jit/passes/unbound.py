"""Raises where a variable is read that has not been assigned.

Numba would read zeros: a wrong number, or a null pointer. Only a variable that some path leaves
unassigned gets a flag, which is set wherever the variable is.
"""

from typing import Any

from numba.core import ir, types

from packed._jit.codegen.emit import FALSE, TRUE, Code, Value
from packed._jit.numba_compat import analysis
from packed._jit.passes.statements import call_statements, new_variable, read_by
from packed._jit.types.base import mentions_ours
from packed._jit.types.invocables import Operation


def _flag(code: Code, is_bound: bool) -> Value:
    return Value(types.boolean, TRUE if is_bound else FALSE)


def _require_bound(code: Code, name: str, flag: Value) -> Value:
    message = f"cannot access local variable {name!r} where it is not associated with a value"
    code.require(flag.ll, UnboundLocalError, message)
    return code.none()


def _is_null(statement: Any) -> bool:
    return getattr(statement.value, "op", None) == "null"


def _read_first(blocks: dict[int, Any]) -> set[str]:
    """What some path reads before it assigns it. Numba's own liveness leaves these out."""
    uses = analysis.compute_use_defs(blocks)
    live: dict[int, set[str]] = uses.usemap
    changed = True
    while changed:
        changed = False
        for label, block in reversed(blocks.items()):
            before = len(live[label])
            for successor in block.terminator.get_targets():
                live[label] |= live[successor] - uses.defmap[label]
            changed |= len(live[label]) > before
    return live[min(blocks)]


def _doubtful(state: Any) -> dict[str, str]:
    """The variables that may be unassigned, and the user's name for each."""
    blocks = state.func_ir.blocks
    assignments = [each for block in blocks.values() for each in block.find_insts(ir.Assign)]
    # Numba assigns a null on such a path, except in a parallel function.
    names = _read_first(blocks) | {each.target.name for each in assignments if _is_null(each)}
    # A flag would be lost at the end of a prange loop, or at a `yield`.
    flags_last = not state.flags.auto_parallel.enabled and not state.func_ir.func_id.is_generator
    found = {
        name: name.partition(".")[0]
        for name in sorted(names)
        if mentions_ours(state.typemap[name]) or (flags_last and not name.startswith("$"))
    }
    copies = [(a.target.name, a.value.name) for a in assignments if isinstance(a.value, ir.Var)]
    while more := {to: found[of] for to, of in copies if of in found and to not in found}:
        found |= more
    return found


def insert_checks(state: Any) -> None:
    blocks, names = state.func_ir.blocks, _doubtful(state)
    entry = blocks[min(blocks)]
    flags = {name: new_variable(state, entry.scope, entry.loc, types.boolean) for name in names}

    def set_flag(name: str, is_bound: bool, loc: Any) -> list[Any]:
        return call_statements(state, entry.scope, loc, Operation(_flag, is_bound), [], flags[name])

    for block in blocks.values():
        body = [s for name in flags if block is entry for s in set_flag(name, False, entry.loc)]
        for statement in block.body:
            loc = statement.loc
            target = statement.target.name if isinstance(statement, ir.Assign) else None
            doubts = [each.name for each in read_by(statement) if each.name in flags]
            # Numba itself copies variables where paths join, assigned or not.
            if target is not None and doubts and isinstance(statement.value, ir.Var):
                body += [statement, ir.Assign(flags[doubts[0]], flags[target], loc)]
                continue
            for name in doubts:
                check = Operation(_require_bound, names[name])
                body += call_statements(state, block.scope, loc, check, [flags[name]])
            body.append(statement)
            if target in flags:
                body += set_flag(target, not _is_null(statement), loc)
        block.body = body
