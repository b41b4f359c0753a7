"""Counts the references that live across code which may free objects, and collects garbage.

Variables borrow, so a function that has no loop, and calls none that has, counts nothing. Any other
gives each such variable a slot in its frame, which holds a reference from the variable's assignment
until its last use. The frame lets go of all its slots as the function exits.
"""

from typing import Any

from llvmlite import ir as llvm
from numba import prange
from numba.core import ir, types

from packed._jit.codegen import fingerprints
from packed._jit.codegen.emit import (
    BRIDGE,
    INT,
    NO_EFFECT,
    NULL,
    VOID,
    WORD,
    Code,
    Effect,
    Options,
    Value,
)
from packed._jit.codegen.errors import Refusal
from packed._jit.numba_compat import analysis, definitions
from packed._jit.ops.calls import effects_of, settle_effects
from packed._jit.passes.statements import call_statements, read_by
from packed._jit.types.base import NUMBER, Cursor, held_types, item_at, mentions_ours, parts_of
from packed._jit.types.invocables import Operation, is_packed_jit, outcome
from packed._jit.types.lifetimes import exit_slot, frame_of
from packed._jit.types.objects import Items, within
from packed._jit.types.pointers import (
    HAS_GIL,
    Demand,
    Reference,
    holds_pointers,
    if_any,
    lend,
    pointers_in,
    release_all,
    retain,
    retain_all,
    succeeded,
    symbol,
)

USES, GARBAGE, PYTHON = Effect.USES_REFERENCES, Effect.MAKES_GARBAGE, Effect.RUNS_PYTHON
# These call no method of the user's, whatever they are given.
_PASSIVE = ("cast", "null", "undef", "build_tuple", "pair_first", "pair_second", "static_getitem")
_STEPPING = ("getiter", "iternext", "exhaust_iter", enumerate, zip, iter, next, len)
_INERT = (ir.Del, ir.Jump, ir.Branch, ir.Return, ir.PopBlock, ir.StaticRaise, ir.StaticTryRaise)


def _slots(code: Code, name: str, count: int = 0) -> list[Any]:
    slots = frame_of(code).references.setdefault(name, [])
    while len(slots) < count:
        exit_slot(code, slots)
    return slots


def _hold(code: Code, name: str, value: Value) -> Value:
    pointers = list(pointers_in(code, value))
    retain_all(code, pointers)
    _drop(code, name, len(pointers))
    for slot, pointer in zip(_slots(code, name), pointers, strict=True):
        code.builder.store(pointer, slot)
    return code.none()


def _drop(code: Code, name: str, count: int) -> Value:
    for slot in _slots(code, name, count):
        release_all(code, [code.builder.load(slot)])
        code.builder.store(NULL, slot)
    return code.none()


def _collect(code: Code) -> Value:
    is_due = code.load(symbol(code, "garbage_is_due"), WORD) if HAS_GIL else WORD(1)
    with code.builder.if_then(code.compare(is_due, "!=", 0), likely=False):
        succeeded(code, code.call("collect", INT))
    return code.none()


def _lend_all(code: Code, value: Value) -> Value:
    """Making the tuple that Python is to get may run a finalizer."""
    for pointer in pointers_in(code, value):
        with if_any(code, pointer):
            lend(code, retain(code, pointer))
    return code.none()


def _require_entry(code: Code) -> Value:
    code.require(
        code.compare(code.call("is_entered", WORD), "!=", 0),
        RuntimeError,
        "this function uses references, so it needs the GIL, and a call from Python or packed.jit",
    )
    return code.none()


def _stepping_effects(kinds: list[Any]) -> Effect:
    found = NO_EFFECT
    for kind in (each for outer in kinds for each in within(outer)):
        source = kind.source if isinstance(kind, Cursor) else kind
        if isinstance(kind, Cursor | Items):
            found |= outcome(item_at, (), (source, NUMBER, NUMBER)).effects
    return found


def _call_effects(state: Any, node: Any, kinds: list[Any]) -> Effect:
    signature, callee = state.calltypes.get(node), state.typemap[node.func.name]
    if (effects := getattr(signature, "effects", None)) is not None:
        known: Effect = effects
        return known
    if isinstance(callee, types.RecursiveCall):
        is_own = callee.dispatcher_type.dispatcher.py_func is state.func_id.func
        unfinished = PYTHON | Effect.UNFINISHED | (NO_EFFECT if is_own else GARBAGE)
        return unfinished | (USES if holds_pointers(signature.return_type) else NO_EFFECT)
    if isinstance(callee, types.Dispatcher):
        return effects_of(callee.dispatcher.overloads.get(tuple(signature.args)))
    function = getattr(callee, "typing_key", None)
    if any(function is each for each in _STEPPING):
        return _stepping_effects(kinds)
    is_numbas = isinstance(
        callee, types.BoundFunction | types.NumberClass | types.NamedTupleClass
    ) or (
        isinstance(callee, types.Function)
        and function is not print
        and fingerprints.is_library(function if hasattr(function, "__module__") else type(function))
    )
    return _other_effects(kinds[1:]) if is_numbas else PYTHON | _other_effects(kinds)


def _other_effects(kinds: list[Any]) -> Effect:
    """Of Numba's own functions, which call the user's only when they are given some."""
    calls_back = any(mentions_ours(kind) or isinstance(kind, types.Dispatcher) for kind in kinds)
    return PYTHON | _stepping_effects(kinds) if calls_back else NO_EFFECT


def _effects(state: Any, statement: Any) -> Effect:
    node = statement.value if isinstance(statement, ir.Assign) else statement
    kinds = [state.typemap[each.name] for each in read_by(statement)]
    if isinstance(node, (*_INERT, ir.Var, ir.Arg, ir.Const)):
        return NO_EFFECT
    if isinstance(node, ir.Global | ir.FreeVar):
        is_object = holds_pointers(state.typemap[statement.target.name])
        is_steady = BRIDGE["is_steady"](getattr(node.value, "_constant_", node.value))
        return USES if is_object and not is_steady else NO_EFFECT
    if isinstance(node, ir.SetItem | ir.StaticSetItem | ir.DelItem | ir.SetAttr | ir.StoreMap):
        return _other_effects(kinds)
    if not isinstance(node, ir.Expr):
        return PYTHON
    if node.op == "call":
        return _call_effects(state, node, kinds)
    if node.op in _PASSIVE or (node.op == "getitem" and isinstance(kinds[0], types.BaseTuple)):
        return NO_EFFECT
    return _stepping_effects(kinds) if node.op in _STEPPING else _other_effects(kinds)


def _is_prange(state: Any, header: Any) -> bool:
    pending, seen = [step.value for step in header.find_exprs("iternext")], set()
    while pending:
        seen.add(name := pending.pop().name)
        for node in definitions(state.func_ir).get(name, ()):
            operation = getattr(node, "op", None)
            if operation == "call":
                return getattr(state.typemap[node.func.name], "typing_key", None) is prange
            source = node.value if operation == "getiter" else node
            pending += [source] if isinstance(source, ir.Var) and source.name not in seen else []
    return False


def _keeps_pointers(kind: Any) -> bool:
    return any(holds_pointers(each) or _keeps_pointers(each) for each in held_types(kind))


class _Function:
    def __init__(self, state: Any) -> None:
        self.state, self.blocks = state, state.func_ir.blocks
        self.graph = analysis.compute_cfg_from_blocks(self.blocks)
        self.loops = self.graph.loops()
        self.effects = {id(s): _effects(state, s) for b in self.blocks.values() for s in b.body}
        is_parallel = state.flags.auto_parallel.enabled
        self.parallel = {
            label
            for loop in self.loops.values()
            if is_parallel and _is_prange(state, self.blocks[loop.header])
            for label in loop.body
        }
        # A loop checks for signals, and a parallel one, which any array expression may become,
        # lets go of the GIL.
        self.total = self.effects_in(self.blocks) | (
            PYTHON if self.loops or is_parallel else NO_EFFECT
        )

    def effects_in(self, labels: Any) -> Effect:
        found = NO_EFFECT
        for statement in (each for label in labels for each in self.blocks[label].body):
            found |= self.effects.get(id(statement), NO_EFFECT)
        return found

    def calls(self, block: Any, loc: Any, operation: Operation, *args: Any) -> list[Any]:
        return call_statements(self.state, block.scope, loc, operation, list(args))

    def find_borrowers(self) -> dict[str, Any]:
        """The variables that may point at other objects than the arguments, which callers hold."""
        typemap, found = self.state.typemap, dict[str, Any]()
        statements = [s for block in self.blocks.values() for s in block.find_insts(ir.Assign)]
        candidates = [each for each in statements if holds_pointers(typemap[each.target.name])]
        while more := {
            each.target.name: each.target
            for each in candidates
            if each.target.name not in found
            and (USES in self.effects[id(each)] or any(v.name in found for v in read_by(each)))
        }:
            found |= more
        return found

    def check(self, borrowers: dict[str, Any]) -> None:
        state, rows = self.state, self.state.metadata.get("packed_rows", ())
        for label, block in self.blocks.items():
            for statement in block.body:
                is_borrowing = any(each.name in borrowers for each in read_by(statement))
                if (USES in self.effects[id(statement)] or is_borrowing) and (
                    state.flags.release_gil or label in self.parallel
                ):
                    where = "in a prange loop" if label in self.parallel else "with nogil=True"
                    raise Refusal(
                        f"references and Python's lists need the GIL, so cannot be used {where}"
                        ": use inline fields and containers there"
                    ).at(statement.loc)
                # Only plain njit leaves such a list a tuple; see `restore_displays` in escapes.py.
                is_row = any(each.name in rows for each in read_by(statement))
                if (
                    is_row
                    and USES in self.effects[id(statement)]
                    and not is_packed_jit(state.flags)
                ):
                    raise Refusal("only packed.jit can store a new list by reference").at(
                        statement.loc
                    )

    def add_collections(self) -> None:
        """In each loop that makes garbage, and before each recursive call if the function does."""
        for label, block in self.blocks.items():
            body = []
            for statement in block.body:
                is_first = label in self.loops and statement is block.body[0]
                is_due = (is_first and GARBAGE in self.effects_in(self.loops[label].body)) or (
                    Effect.UNFINISHED in self.effects[id(statement)] and GARBAGE in self.total
                )
                if is_due and label not in self.parallel:
                    body += self.calls(block, statement.loc, Operation(_collect))
                    self.effects[id(body[-1])] = PYTHON
                body.append(statement)
            block.body = body

    def hold(self, borrowers: dict[str, Any]) -> None:
        uses = analysis.compute_use_defs(self.blocks)
        on_entry = analysis.compute_live_map(self.graph, self.blocks, uses.usemap, uses.defmap)
        is_parallel = self.state.flags.auto_parallel.enabled
        held = {name for label in self.loops for name in on_entry[label]}
        after: dict[int, set[str]] = {}
        on_exit: dict[int, set[str]] = {}
        for label, block in self.blocks.items():
            live = {name for each, _ in self.graph.successors(label) for name in on_entry[each]}
            on_exit[label] = live | {each.name for each in read_by(block.terminator)}
            for statement in reversed(block.body):
                after[id(statement)] = live & borrowers.keys()
                if isinstance(statement, ir.Assign):
                    live.discard(statement.target.name)
                live.update(each.name for each in read_by(statement))
                if is_parallel or PYTHON in self.effects.get(id(statement), NO_EFFECT):
                    held |= live
        held &= borrowers.keys()
        for label, block in self.blocks.items():
            if label not in self.parallel:
                before = {
                    name for each, _ in self.graph.predecessors(label) for name in on_exit[each]
                }
                self._hold_in(block, held, (before - set(on_entry[label])) & held, after)

    def _hold_in(
        self, block: Any, held: set[str], dead: set[str], after: dict[int, set[str]]
    ) -> None:
        def drops(names: set[str], loc: Any) -> list[Any]:
            counts = {name: _pointer_count(self.state.typemap[name]) for name in sorted(names)}
            return [
                s
                for each in counts.items()
                for s in self.calls(block, loc, Operation(_drop, *each))
            ]

        body = drops(dead, block.loc)
        for statement in block.body[:-1]:
            body.append(statement)
            live, touched = after[id(statement)], {each.name for each in read_by(statement)}
            if isinstance(statement, ir.Assign) and (name := statement.target.name) in held & live:
                body += self.calls(block, statement.loc, Operation(_hold, name), statement.target)
            body += drops((touched & held) - live, statement.loc)
        block.body = [*body, block.terminator]

    def guard_edges(self) -> None:
        """What a function needs if Python, or code that knows nothing of this, may call it."""
        state, entry = self.state, self.blocks[min(self.blocks)]
        if not any(map(holds_pointers, state.args)):
            entry.body[:0] = self.calls(entry, entry.loc, Operation(_require_entry))
        result = state.return_type
        if holds_pointers(result) and not isinstance(getattr(result, "type", result), Reference):
            for block in self.blocks.values():
                if isinstance(last := block.terminator, ir.Return):
                    block.body[-1:-1] = self.calls(
                        block, last.loc, Operation(_lend_all), last.value
                    )


def _pointer_count(kind: Any) -> int:
    return 1 if isinstance(kind, Reference) else sum(map(_pointer_count, parts_of(kind)))


def _refuse_hidden_pointers(state: Any) -> None:
    for block in state.func_ir.blocks.values():
        for statement in block.find_insts(ir.Assign):
            kind = state.typemap[statement.target.name]
            if _keeps_pointers(kind):
                raise Refusal(
                    f"{kind} cannot hold references in compiled code: use a list under packed.jit"
                ).at(statement.loc)
            if state.func_ir.func_id.is_generator and holds_pointers(kind):
                raise Refusal(
                    f"this generator cannot hold {kind} between two calls: use a loop"
                ).at(statement.loc)


class Entering:
    """Stands for the library to which Numba adds the wrapper that Python calls."""

    def __init__(self, context: Any, library: Any) -> None:
        self.context, self.library = context, library

    def add_ir_module(self, module: Any) -> None:
        (wrapper,) = (each for each in module.functions if each.blocks and "cpython" in each.name)
        builder = llvm.IRBuilder()
        code = Code(self.context, builder, Options())
        builder.position_at_start(wrapper.entry_basic_block)
        outer = code.call("enter", WORD)
        for block in wrapper.blocks:
            if isinstance(block.terminator, llvm.Ret):
                builder.position_before(block.terminator)
                code.call("leave", VOID, outer)
        self.library.add_ir_module(module)


def insert(state: Any) -> bool:
    """Comes last, when every operation of ours is a call. Gives whether there are objects."""
    _refuse_hidden_pointers(state)
    function = _Function(state)
    settle_effects(state, function.total)
    context = state.targetctx
    counts = context.packed_counts = USES in function.total
    context.packed_has_pointers = counts or any(map(holds_pointers, state.typemap.values()))
    if not counts:
        return bool(context.packed_has_pointers)
    for kind in (each for argument in state.args for each in within(argument)):
        if isinstance(kind, types.List) and kind.reflected:
            raise Demand(kind)  # Numba's copy would miss changes to the list itself
    borrowers = function.find_borrowers()
    function.check(borrowers)
    function.add_collections()
    function.hold(borrowers)
    if not getattr(state.flags, "is_helper", False):
        function.guard_edges()
    return True
