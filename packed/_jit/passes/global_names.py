"""Before type inference: replaces the globals that Numba knows nothing of.

These are classes, the package's functions and, under `packed.jit`, plain Python functions.
"""

import contextlib
import enum
import functools
import operator
import sys
import typing
from types import CellType, CodeType, FunctionType, ModuleType, UnionType
from typing import Any

from numba.core import errors, ir
from numba.core.rewrites import Rewrite, register_rewrite

from packed import _core
from packed._containers.maps import HashMap
from packed._containers.sequences import Array, Pile
from packed._containers.sets import HashSet
from packed._jit.codegen import fingerprints, slots
from packed._jit.codegen.errors import Refusal, changeable_global
from packed._jit.numba_compat import (
    definitions,
    has_own_typing,
    ir_utils,
    is_plainly_jitable,
    refresh_definitions,
)
from packed._jit.ops import generators
from packed._jit.ops.attributes import ContainerClass, RecordClass, make_super
from packed._jit.ops.calls import dispatcher_for, forget_outdated, rely_on
from packed._jit.ops.functions import BORROWED_FUNCTIONS, FUNCTIONS, is_instance
from packed._jit.ops.operators import DECLINED
from packed._jit.ops.references import shared_type
from packed._jit.ops.table_algebra import TableClass
from packed._jit.ops.times import time_type
from packed._jit.passes import typing_rules
from packed._jit.passes.copies import pin_global_containers
from packed._jit.passes.involvement import is_involved, named_by, reading_ours
from packed._jit.passes.reading import read_function
from packed._jit.types.base import Keyed, mentions_ours
from packed._jit.types.invocables import Known, Operation, current_options, is_packed_jit
from packed._jit.types.views import Frozen
from packed._records.dialects import is_frozen
from packed._records.instances import instance_form
from packed._types.annotations import info_of

UNKNOWN = object()


def _is_container_class(value: object) -> bool:
    return isinstance(value, type) and issubclass(value, _core.Container)


def _is_type(value: object) -> bool:
    return isinstance(value, type | UnionType) or typing.get_origin(value) is not None


def _definition(func_ir: Any, node: Any) -> Any:
    """What a variable stands for, through any copies; None unless there is just one such thing."""
    seen = set()
    while isinstance(node, ir.Var):
        assigned = definitions(func_ir).get(node.name, ())
        if len(assigned) != 1 or node.name in seen:
            return None
        seen.add(node.name)
        node = assigned[0]
    return node


def evaluate(func_ir: Any, node: Any) -> Any:
    """The value of an expression made of globals, such as `shapes.Array[Circle | Rect]`."""
    node = _definition(func_ir, node)
    if isinstance(node, ir.Global | ir.FreeVar | ir.Const):
        return node.value
    operation = getattr(node, "op", None)
    if operation == "getattr":
        owner = evaluate(func_ir, node.value)
        is_namespace = isinstance(owner, ModuleType | enum.EnumType)
        if owner is sys.modules["packed"] or isinstance(owner, enum.EnumType):
            return getattr(owner, node.attr, UNKNOWN)
        return vars(owner).get(node.attr, UNKNOWN) if is_namespace else UNKNOWN
    if operation in ("getitem", "static_getitem"):
        family = evaluate(func_ir, node.value)
        if family is Array or family is Pile:
            element = evaluate(func_ir, node.index if operation == "getitem" else node.index_var)
            return family[element] if _is_type(element) else UNKNOWN
        if family is HashMap or family is HashSet:
            parts = evaluate(func_ir, node.index if operation == "getitem" else node.index_var)
            return family[parts] if _is_type(parts) or isinstance(parts, tuple) else UNKNOWN
    elif operation == "build_tuple":
        items = tuple(evaluate(func_ir, item) for item in node.items)
        return items if items and all(map(_is_type, items)) else UNKNOWN
    return _union(func_ir, node) if _is_or(node) else UNKNOWN


def _is_or(node: Any) -> bool:
    return getattr(node, "op", None) == "binop" and node.fn is operator.or_


def _union(func_ir: Any, node: Any) -> Any:
    """Most `|` are of integers, in chains of any length: so this is a loop, and gives up early."""
    members, pending, seen = [], [node], set()
    while pending:
        node = _definition(func_ir, pending.pop())
        if not _is_or(node):
            members.append(evaluate(func_ir, node))
            if members[-1] is not None and not _is_type(members[-1]):
                return UNKNOWN
        elif id(node) not in seen:
            seen.add(id(node))
            pending += [node.lhs, node.rhs]
    if not any(map(_is_type, members)):
        return UNKNOWN
    return functools.reduce(operator.or_, [each or type(None) for each in reversed(members)])


def _element_of(value: object) -> Any:
    """What a container class holds, or the whole layout of a table class."""
    if isinstance(value, type) and issubclass(value, _core.Table):
        return vars(value).get("_layout")
    return vars(value).get("_element") if _is_container_class(value) else None


def nested_function(code: CodeType, names: dict[str, Any], free: dict[str, Any]) -> FunctionType:
    """A function of nested code, with these globals and values for its free variables."""
    return FunctionType(code, names, closure=tuple(CellType(free.get(n)) for n in code.co_freevars))


def elements_named_in(function: FunctionType) -> list[_core.TypeInfo]:
    """Of the containers that a function can make. `Circle | Rect` is no class until it is read."""
    cells = zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
    free, found = {name: _contents(cell, name) for name, cell in cells}, []
    for code in fingerprints.codes_within(function.__code__):
        with (
            reading_ours(),
            contextlib.suppress(errors.NumbaError, errors.UnsupportedBytecodeError),
        ):
            func_ir = read_function(nested_function(code, function.__globals__, free))
            nodes = [node for assigned in definitions(func_ir).values() for node in assigned]
            found += [_element_of(evaluate(func_ir, node)) for node in nodes]
    return list(filter(None, found))


def used_names(func_ir: Any) -> set[str]:
    return {
        variable.name
        for block in func_ir.blocks.values()
        for statement in block.body
        for variable in statement.list_vars()
        if not isinstance(statement, ir.Assign) or variable is not statement.target
    }


def ordinary_info(cls: type) -> _core.TypeInfo | None:
    """The layout of a dataclass or annotated class that Numba has no use of its own for."""
    if type(cls).__module__.startswith("numba") or fingerprints.is_library(cls):
        return None
    if issubclass(cls, tuple | enum.Enum | BaseException):
        return None
    with contextlib.suppress(TypeError):
        info = info_of(cls)
        return info if info.kind == "record" and info.fields else None
    return None


def type_unknown_to_numba(value: object) -> Any:
    """The type of a time or of a frozen ordinary instance, for which Numba has none."""
    if kind := time_type(value):
        return kind
    info = ordinary_info(type(value)) if is_frozen(type(value)) else None
    return (
        Frozen(fingerprints.key_of(instance_form(info)))
        if info is not None and info.frozen
        else None
    )


def _classes(value: Any) -> list[Any]:
    members = value if isinstance(value, tuple) else typing.get_args(value)
    return [cls for member in members for cls in _classes(member)] if members else [value]


def _contents(cell: Any, name: str) -> object:
    try:
        return cell.cell_contents
    except ValueError:  # not bound yet
        return None


class _Replacer:
    def __init__(self, state: Any) -> None:
        self.state = state
        self.func_ir = state.func_ir
        self.is_packed_jit = is_packed_jit(state.flags)
        self.is_ours = self.is_packed_jit or any(map(mentions_ours, state.args or ()))
        self.folded: set[str] = set()

    def run(self) -> None:
        if getattr(self.state.flags, "is_helper", False):
            self._rely_on_globals()
        # All are judged before any is replaced, since later statements refer to earlier ones.
        changes = [
            (block, statement, self._replacement(statement))
            for block in self.func_ir.blocks.values()
            for statement in block.find_insts(ir.Assign)
        ]
        changes = [change for change in changes if change[2] is not None]
        for block, statement, replacement in changes:
            self._note_folded(statement.value)
            if isinstance(replacement, tuple):
                self._call(block, statement, *replacement)
            else:
                statement.value = replacement
        if changes:
            self._remove_unused()
            pin_global_containers(self.func_ir)
            refresh_definitions(self.func_ir)
        if changes or self.is_ours:
            for block in self.func_ir.blocks.values():
                for call in block.find_exprs("call"):
                    if self._takes_rows(call.func):
                        self._make_tuples([*call.args, *dict(call.kws).values()])

    def _rely_on_globals(self) -> None:
        function = self.func_ir.func_id.func
        for cell in function.__closure__ or ():
            rely_on(cell, "", functools.partial(_contents, cell))
        for node in (each for found in definitions(self.func_ir).values() for each in found):
            if isinstance(node, ir.Global):
                rely_on(function.__globals__, node.name, function.__globals__.get)
            elif getattr(node, "op", None) == "getattr":
                owner = evaluate(self.func_ir, node.value)
                if isinstance(owner, ModuleType):
                    rely_on(owner, node.attr, vars(owner).get)

    def _takes_rows(self, function: Any) -> bool:
        node = ir_utils.guard(ir_utils.get_definition, self.func_ir, function)
        if getattr(node, "op", None) == "getattr":
            return node.attr in ("emplace", "copy_from")
        kind = getattr(evaluate(self.func_ir, node), "_numba_type_", None)
        return isinstance(kind, RecordClass | ContainerClass | TableClass)

    def _make_tuples(self, variables: list[Any]) -> None:
        """A list written out just to be copied from need not exist, and could not hold views."""
        for variable in variables:
            assigned = definitions(self.func_ir)[variable.name]
            is_literal = len(assigned) == 1 and isinstance(assigned[0], ir.Expr)
            if variable.is_temp and is_literal and assigned[0].op in ("build_list", "build_tuple"):
                if assigned[0].op == "build_list":  # escapes.py may undo this
                    self.state.metadata.setdefault("packed_rows", set()).add(variable.name)
                assigned[0].op = "build_tuple"
                self._make_tuples(assigned[0].items)

    def _replacement(self, statement: Any) -> Any:
        node = statement.value
        if isinstance(node, ir.Expr) and node.op == "call":
            return self._special_call(node)
        if isinstance(node, ir.Var | ir.Const):
            return None
        value = evaluate(self.func_ir, node)
        if self.is_ours and isinstance(value, enum.IntFlag):
            return ir.Global("constant", value, node.loc) if isinstance(node, ir.Expr) else None
        try:
            stand_in = None if value is UNKNOWN else self._stand_in(value)
        except Refusal as refusal:
            raise refusal.at(statement.loc) from None
        if stand_in is None:
            return None
        return ir.Global("constant" if isinstance(node, ir.Expr) else node.name, stand_in, node.loc)

    def _stand_in(self, value: Any) -> Any:
        if isinstance(value, type):
            cls: Any = value
            info = _core.class_info(value) or (ordinary_info(value) if self.is_ours else None)
            element = _element_of(value)
            if element is not None and issubclass(cls, _core.Table):
                return self._known(TableClass(fingerprints.key_of(element)))
            if element is not None:
                return self._known(ContainerClass(fingerprints.key_of(element), cls._family))
            if info is not None:
                return self._known(RecordClass(fingerprints.key_of(info)))
        for function, emit in (FUNCTIONS | (BORROWED_FUNCTIONS if self.is_ours else {})).items():
            if value is function:
                return Known(Operation(emit))
        if self.is_packed_jit and (shared := shared_type(value)):
            return Known(shared, value)
        if isinstance(value, _core.Record) and (info := _core.class_info(type(value))):
            if not info.frozen:
                raise changeable_global(info.name)
            self._known(Frozen(fingerprints.key_of(info)))
        if isinstance(value, _core.Container | _core.Table):
            raise changeable_global(type(value).__name__)
        if not self.is_ours:
            return None
        if kind := type_unknown_to_numba(value):
            return self._known(kind, value)
        if value is NotImplemented:
            return Known(DECLINED)
        options = current_options()
        numba_has_it = callable(value) and has_own_typing(self.state.typingctx, value)
        if known := generators.stand_in(value, options, numba_has_it):
            return known
        return dispatcher_for(value, options) if self._is_helper(value) else None

    def _known(self, kind: Any, constant: object = None) -> Known:
        if isinstance(kind, Keyed):
            self.state.metadata.setdefault("packed_globals", []).append(kind.info)
        return Known(kind, constant)

    def _is_helper(self, value: object) -> bool:
        if (
            not self.is_packed_jit
            or not isinstance(value, FunctionType)
            or fingerprints.is_library(value)
        ):
            return False
        context = self.state.typingctx
        if not has_own_typing(context, value):
            return True
        # Numba compiles such a routine anew after a change, but not the ones that it calls.
        return is_plainly_jitable(context, value) and any(
            isinstance(each, FunctionType) and not fingerprints.is_library(each)
            for each in named_by(value)
        )

    def _special_call(self, call: Any) -> tuple[str, Operation, Any] | None:
        function = evaluate(self.func_ir, call.func)
        if function is isinstance and len(call.args) == 2:
            classes = tuple(_classes(evaluate(self.func_ir, call.args[1])))
            if not all(isinstance(cls, type) for cls in classes):
                return None
            if any(cls.__module__.partition(".")[0] in ("numpy", "numba") for cls in classes):
                return None
            if not self.is_ours and not any(map(_core.class_info, classes)):
                return None
            # Numba prunes branches on calls of this name, which it can trust only of one type.
            is_simple = len(definitions(self.func_ir)[call.args[0].name]) == 1
            return (
                "isinstance" if is_simple else "is_instance",
                Operation(is_instance, classes),
                call.args[0],
            )
        if function is super and self.is_ours:
            if len(call.args) == 2:
                return (
                    "super",
                    Operation(make_super, evaluate(self.func_ir, call.args[0])),
                    call.args[1],
                )
            method = self.func_ir.func_id.func
            cell = method.__closure__[method.__code__.co_freevars.index("__class__")]
            this = call.func.scope.get_exact(self.func_ir.arg_names[0])
            return "super", Operation(make_super, cell.cell_contents), this
        return None

    def _call(
        self, block: Any, statement: Any, name: str, operation: Operation, argument: Any
    ) -> None:
        loc = statement.loc
        function = block.scope.redefine("$packed", loc)
        at = next(i for i, each in enumerate(block.body) if each is statement)
        block.body.insert(at, ir.Assign(ir.Global(name, Known(operation), loc), function, loc))
        statement.value = ir.Expr.call(function, [argument], (), loc)

    def _note_folded(self, node: Any) -> None:
        for variable in node.list_vars() if isinstance(node, ir.Expr) else ():
            value = evaluate(self.func_ir, variable)
            # Numba looks for `isinstance` itself before it prunes anything.
            if value is not UNKNOWN and value is not isinstance:
                self.folded.add(variable.name)
                self._note_folded(definitions(self.func_ir)[variable.name][0])

    def _remove_unused(self) -> None:
        """Numba would try to type `Array`, or a union of classes, even if nothing used it."""
        blocks = self.func_ir.blocks.values()
        while True:
            unused = self.folded - used_names(self.func_ir)
            if not unused:
                return
            self.folded -= unused
            for block in blocks:
                block.body = [
                    statement
                    for statement in block.body
                    if not (isinstance(statement, ir.Assign) and statement.target.name in unused)
                ]


class WholeFunctionRewrite(Rewrite):
    """Numba offers blocks one by one; these change the whole function when offered the first."""

    def __init__(self, state: Any) -> None:
        super().__init__(state)
        self.state = state

    def match(self, func_ir: Any, block: Any, typemap: Any, calltypes: Any) -> bool:
        if self.state is not None:
            state, self.state = self.state, None
            self.rewrite(state)
        return False

    def rewrite(self, state: Any) -> None:
        raise NotImplementedError


def _note_constants(func_ir: Any) -> None:
    """Of any function that ours reaches, even if Numba compiles it by its own rules."""
    for node in (each for found in definitions(func_ir).values() for each in found):
        if isinstance(node, ir.Global | ir.FreeVar):
            slots.note_constant(node.name, node.value)
        elif getattr(node, "op", None) == "getattr":
            slots.note_constant(node.attr, evaluate(func_ir, node))


@register_rewrite("before-inference")
class _ReplaceConstants(WholeFunctionRewrite):
    def rewrite(self, state: Any) -> None:
        if slots.changing and state.func_ir.func_id.code in slots.surveyed:
            _note_constants(state.func_ir)
        # A comprehension comes with a makeshift state, and again once it has been inlined.
        if hasattr(state, "flags") and is_involved(state.func_ir):
            if not state.typingctx.callstack:
                forget_outdated()
            refresh_definitions(state.func_ir)
            _Replacer(state).run()
            # Numba's own functions are written for its own rules.
            function = state.func_ir.func_id.func
            if is_packed_jit(state.flags) or not (function.__module__ or "").startswith("numba."):
                typing_rules.adopt(state)
