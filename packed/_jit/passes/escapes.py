"""Finds where a value that has to be a Python object is made, and makes it one there.

A record starts in registers or as a view, and a list as one of Numba's. An operation that needs an
object, or a wider item type, raises a `Demand`. Converting at that statement would make two objects
of one value, so the demand is traced back: to a statement here, or else on to the caller.
"""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

from numba.core import errors, ir, types

from packed._jit.codegen.emit import Effect
from packed._jit.codegen.errors import Refusal
from packed._jit.numba_compat import refresh_definitions, trial_inference
from packed._jit.ops import calls
from packed._jit.ops.attributes import RecordClass
from packed._jit.ops.python_lists import display
from packed._jit.ops.retyping import carries, object_type, retype, retyped
from packed._jit.passes.operation_calls import statement_call
from packed._jit.passes.statements import read_by
from packed._jit.types.base import Keyed, alternatives
from packed._jit.types.invocables import Invocable, Known, Operation, outcome
from packed._jit.types.objects import DECLARED, NOTHING, PyList, needs_python, within
from packed._jit.types.pointers import Demand
from packed._jit.types.positions import Row, Stack, Within
from packed._jit.types.views import Positioned, View
from packed._types.referents import is_linkable

_MOST_CHANGES = 1000
# These only pass on what they are given.
_COPYING = ("phi", "cast", "build_tuple", "pair_first", "getiter")

Wish = tuple[Any, Any, Any]  # a statement, and a demand on its operands


def _operator(statement: Any) -> str | None:
    return getattr(statement.value, "op", None) if isinstance(statement, ir.Assign) else None


def _is_copying(statement: Any) -> bool:
    return isinstance(statement.value, ir.Var) or _operator(statement) in _COPYING


def _base(position: Any) -> Any:
    return _base(position.parent) if isinstance(position, Within) else position


class _Tracer:
    def __init__(self, state: Any, typemap: dict[str, Any]) -> None:
        self.state, self.typemap = state, typemap
        self.blocks = {id(s): block for block in state.func_ir.blocks.values() for s in block.body}
        self.statements = [s for block in state.func_ir.blocks.values() for s in block.body]
        self.assignments: dict[str, list[Any]] = {}
        for statement in self.statements:
            if isinstance(statement, ir.Assign):
                self.assignments.setdefault(statement.target.name, []).append(statement)
        self.changed: set[int] = set()

    def kind(self, variable: Any) -> Any:
        return self.typemap.get(variable.name)

    def origins(
        self, statement: Any, leads: Callable[[Any, Any], bool], seen: set[int]
    ) -> list[Any]:
        """The first statements on the way to this one whose results `leads(reader, type)`."""
        found = []
        for variable in read_by(statement):
            if leads(statement, self.kind(variable)):
                for source in self.assignments.get(variable.name, ()):
                    if id(source) not in seen:
                        seen.add(id(source))
                        earlier = self.origins(source, leads, seen)
                        found += earlier or [source] * (not _is_copying(source))
        return found

    def meet(self, statement: Any, old: Any, new: Any) -> None:
        def leads(reader: Any, kind: Any) -> bool:
            # Numba may have widened a list's items between two variables.
            is_kin = isinstance(old, types.List) and isinstance(kind, types.List)
            return carries(kind, old) or (
                is_kin and _operator(reader) not in ("call", "build_list")
            )

        for origin in self.origins(statement, leads, set()):
            kind = self.kind(origin.target)
            is_other_list = isinstance(kind, types.List) and isinstance(old, types.List)
            if isinstance(origin.value, ir.Arg):
                raise Demand(kind if is_other_list else old, new).at(statement.loc)
            if is_other_list:
                self.convert(origin, kind, None)
            elif not self._convert_holder(origin, old):
                self.convert(origin, old, new)

    def _convert_holder(self, origin: Any, old: Any) -> bool:
        """Part of a temporary can be an object only if the whole temporary is."""
        base = _base(getattr(old, "position", None))
        if not isinstance(base, Stack | Row) or getattr(base, "info", None) is old.info:
            return False

        def holders(kind: Any) -> list[Any]:
            parts = [each for each in within(kind) if isinstance(each, Positioned)]
            return [each for each in parts if _base(each.position) == base]

        count = len(self.changed)
        for source in self.origins(origin, lambda _, kind: bool(holders(kind)), set()):
            holder = holders(self.kind(source.target))[0]
            if isinstance(source.value, ir.Arg):
                raise Demand(holder).at(origin.loc)
            if isinstance(holder, View) and is_linkable(holder.info.cls):
                self.convert(source, holder, None)
        return len(self.changed) > count

    def _call(self, statement: Any, operation: Operation, args: list[Any]) -> tuple[Any, Any]:
        """A statement that names the operation, and the expression that calls it."""
        loc = statement.loc
        function = self.blocks[id(statement)].scope.redefine("$packed_escape", loc)
        naming = ir.Assign(ir.Global(operation.name, Known(operation), loc), function, loc)
        return naming, ir.Expr.call(function, args, (), loc)

    def convert(self, statement: Any, old: Any, new: Any) -> None:
        state, kind = self.state, self.kind(statement.target)
        site = state.escapes = state.get("escapes", 0) + 1
        if site > _MOST_CHANGES:
            raise Refusal("the type of this list never settles: it cannot hold itself").at(
                statement.loc
            )
        new = new or object_type(old, site)
        if id(statement) in self.changed or retyped(kind, old, new) == kind:
            return
        self.changed.add(id(statement))
        block = self.blocks[id(statement)]
        at = next(n for n, each in enumerate(block.body) if each is statement)
        if _operator(statement) == "build_list":
            # Numba's own item type may have lost something, as it makes a float of an int.
            seed = PyList(NOTHING, site)
            naming, statement.value = self._call(
                statement, Operation(display, seed), list(statement.value.items)
            )
            block.body.insert(at, naming)
            return
        target, statement.target = (
            statement.target,
            block.scope.redefine("$packed_escape", statement.loc),
        )
        naming, call = self._call(statement, Operation(retype, old, new), [statement.target])
        block.body[at + 1 : at + 1] = [naming, ir.Assign(call, target, statement.loc)]

    def convert_lists(self, is_wanted: Callable[[Any], bool], most: int | None = None) -> None:
        displays = [each for each in self.statements if _operator(each) == "build_list"]
        kinds = [(each, self.kind(each.target)) for each in displays]
        wanted = [
            (s, kind) for s, kind in kinds if isinstance(kind, types.List) and is_wanted(kind)
        ]
        for statement, kind in wanted[:most]:
            self.convert(statement, kind, PyList(NOTHING, DECLARED))

    def restore_displays(self) -> None:
        """global_names.py makes tuples of the lists in a row, but a reference would keep those."""
        for statement in self.statements:
            callee = self.kind(statement.value.func) if _operator(statement) == "call" else None
            if isinstance(callee, Invocable) and self._may_keep(callee, statement.value):
                self._restore(read_by(statement))

    def _may_keep(self, callee: Any, call: Any) -> bool:
        if any(isinstance(each, Keyed) and each.info.holds_refs for each in within(callee)):
            return True
        args, named = list(map(self.kind, call.args)), {n: self.kind(v) for n, v in call.kws}
        if not isinstance(callee, RecordClass) or None in (*args, *named.values()) or call.vararg:
            return False
        try:
            effects = callee.get_call_type(self.state.typingctx, args, named).effects
        except errors.TypingError as error:
            return bool(Demand.within(error))
        return Effect.USES_REFERENCES in effects

    def _restore(self, variables: list[Any]) -> None:
        for source in (s for each in variables for s in self.assignments.get(each.name, ())):
            if _operator(source) == "build_tuple":
                self._restore(source.value.items)
                if source.target.name in self.state.metadata.get("packed_rows", ()):
                    source.value.op = "build_list"
                    self.state.metadata["packed_rows"].remove(source.target.name)
                    self.changed.add(id(source))

    def untried(self) -> Iterator[Wish]:
        """Numba has answers of its own for an assignment and for `is`, and tries no operation."""
        for statement in self.statements:
            is_known = None not in map(self.kind, read_by(statement))
            if (
                is_known
                and _operator(statement) != "call"
                and (call := statement_call(self, statement))
            ):
                operation, args = call
                try:
                    outcome(operation.emit, operation.settings, tuple(map(self.kind, args)))
                except errors.TypingError as error:
                    yield from ((statement, *each) for each in Demand.within(error))

    def meetings(self) -> Iterator[Wish]:
        """Lists that meet in one variable, or as results, have to have one type."""
        returns = [each for each in self.statements if isinstance(each, ir.Return)]
        casts = [s for each in returns for s in self.assignments.get(each.value.name, ())]
        results = [self.kind(each) for s in casts for each in read_by(s) if _is_copying(s)]
        result = self.state.typingctx.unify_types(*filter(None, results)) if any(results) else None
        for statement in self.statements:
            if isinstance(statement, ir.Assign) and _is_copying(statement):
                is_result = any(statement is each for each in casts)
                if _operator(statement) in (None, "phi", "cast"):
                    target = result if is_result else self.kind(statement.target)
                    for variable in read_by(statement):
                        wishes = _differences(self.kind(variable), target)
                        yield from ((statement, *each) for each in wishes)


def _differences(source: Any, target: Any) -> Iterator[tuple[Any, Any]]:
    if source is None or target is None or source == target:
        return
    if isinstance(source, types.BaseTuple) and isinstance(target, types.BaseTuple):
        for pair in zip(source, target, strict=False):
            yield from _differences(*pair)
        return
    for wanted in (each for each in alternatives(target) if isinstance(each, PyList)):
        for kind in alternatives(source):
            if isinstance(kind, types.List):
                yield kind, None
            elif isinstance(kind, PyList) and kind != wanted and kind.site != DECLARED:
                yield kind, wanted


def has_type_test(state: Any) -> bool:
    """Whether the function has an `isinstance` that Numba may decide at once."""
    blocks = state.func_ir.blocks.values()
    nodes = [each.value for block in blocks for each in block.find_insts(ir.Assign)]
    return any(isinstance(node, ir.Global) and node.name == "isinstance" for node in nodes)


def meet_demands(state: Any, typemap: dict[str, Any] | None = None) -> bool:
    """Whether the function has been changed. `typemap` is that of an inference which succeeded."""
    if typemap is not None:
        return _meet(state, typemap, [])
    with trial_inference(state, contextlib.nullcontext()) as (found, failures):
        if _meet(state, found, _wishes_in(failures)):
            return True
    if not any(calls.NO_BASE_CASE in str(error) for _, error in failures):
        return False
    # A demand on what a base case gives, as in `Sum(self.left.copy())`, hides the result's type.
    callstack = state.typingctx.callstack
    manner = calls.base_cases_only(callstack, state.func_id.func, tuple(state.args))
    calls.forget_failures(callstack)  # of those that call it in turn
    with trial_inference(state, manner) as (found, failures):
        return _meet(state, found, _wishes_in(failures))


def _wishes_in(failures: list[tuple[Any, Exception]]) -> list[Wish]:
    return [(statement, *each) for statement, error in failures for each in Demand.within(error)]


def _meet(state: Any, typemap: dict[str, Any], wishes: list[Wish]) -> bool:
    tracer = _Tracer(state, typemap)
    if "packed_rows" in state.metadata and not state.flags.release_gil:
        tracer.restore_displays()
    if not tracer.changed:
        tracer.convert_lists(lambda kind: needs_python(kind.dtype))
    if not tracer.changed:
        for wish in (*wishes, *tracer.untried(), *tracer.meetings()):
            tracer.meet(*wish)
    if not tracer.changed:  # nothing shows Numba what this one holds
        tracer.convert_lists(lambda kind: not kind.is_precise(), most=1)
    refresh_definitions(state.func_ir)
    return bool(tracer.changed)
