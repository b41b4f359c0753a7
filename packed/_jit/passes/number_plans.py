"""After type inference: writes the calls and conversions that typing_rules.py planned."""

from typing import Any

from numba.core import ir, types

from packed._jit.codegen.emit import Code, Value
from packed._jit.codegen.errors import Refusal
from packed._jit.numba_compat import register_first_rewrite
from packed._jit.ops.numbers.conversions import convert, plain
from packed._jit.ops.operators import binary
from packed._jit.ops.takeover import is_numeric
from packed._jit.passes.global_names import WholeFunctionRewrite
from packed._jit.passes.statements import call_statements, new_variable
from packed._jit.passes.typing_rules import Plan, plans_of
from packed._jit.types.base import WIDE, alternatives
from packed._jit.types.copies import retained
from packed._jit.types.invocables import Operation, options_in
from packed._jit.types.members import as_member, is_member
from packed._jit.types.weak_floats import WEAK
from packed._jit.types.wholes import is_whole


def _operands(node: Any) -> list[Any]:
    """In the order in which Numba types them."""
    if isinstance(node, ir.StaticSetItem):
        return [node.target, node.index_var, node.value]
    if isinstance(node, ir.SetItem):
        return [node.target, node.index, node.value]
    if isinstance(node, ir.StoreMap):
        return [node.dct, node.key, node.value]
    if isinstance(node, ir.DelItem):
        return [node.target, node.index]
    if node.op == "call":
        return [*node.args, *dict(node.kws).values()]
    if node.op in ("binop", "inplace_binop"):
        return [node.lhs, node.rhs]
    if node.op in ("getitem", "static_getitem"):
        return [node.value, node.index if node.op == "getitem" else node.index_var]
    return [node.value]


def _with_operands(node: Any, operands: list[Any]) -> None:
    if isinstance(node, ir.StaticSetItem):
        node.target, node.index_var, node.value = operands
    elif isinstance(node, ir.SetItem):
        node.target, node.index, node.value = operands
    elif isinstance(node, ir.StoreMap):
        node.dct, node.key, node.value = operands
    elif isinstance(node, ir.DelItem):
        node.target, node.index = operands
    elif node.op == "call":
        count = len(node.args)
        node.args = operands[:count]
        node.kws = list(zip(dict(node.kws), operands[count:], strict=True))
    elif node.op in ("binop", "inplace_binop"):
        node.lhs, node.rhs = operands
        node.static_lhs = node.static_rhs = ir.UNDEFINED
    else:
        node.value = operands[0]
        if node.op in ("getitem", "static_getitem"):
            setattr(node, "index" if node.op == "getitem" else "index_var", operands[1])


def _as_first_typed(code: Code, operation: Operation, kinds: Any, *args: Value) -> Value:
    """Numba infers the body of a prange loop again, with an unsigned index and fewer literals."""
    values = [
        Value(kind, code.cast(arg, types.unliteral(kind))) if is_numeric(kind) else arg
        for kind, arg in zip(kinds, args, strict=True)
    ]
    return operation.emit(code, *operation.settings, *values)


def _unpack(code: Code, at: int, items: Value) -> Value:
    return retained(code, code.items(items)[at])


def _needs_ours(kind: Any) -> bool:
    return bool(plain(kind) != kind or kind == types.uint64)


def _truncates(source: Any, target: Any) -> bool:
    if isinstance(source, types.BaseTuple) and isinstance(target, types.BaseTuple):
        return any(map(_truncates, source, target))
    return is_whole(target) and any(isinstance(k, types.Float) for k in alternatives(source))


def _changes_kind(source: Any, target: Any) -> bool:
    """Whether an int would become a float, or the like."""
    if isinstance(source, types.BaseTuple) and isinstance(target, types.BaseTuple):
        return any(map(_changes_kind, source, target))
    if not is_numeric(source) or not is_numeric(target):
        return False
    whole = {WIDE, *types.integer_domain}
    cases = [
        {int if k in whole else as_member(k) if is_member(k) else k for k in alternatives(each)}
        for each in (source, target)
    ]
    return not cases[0] <= cases[1]


class Planner:
    def __init__(self, state: Any, plans: dict[int, Plan]) -> None:
        self.state, self.plans = state, plans
        self.is_parallel = state.flags.auto_parallel.enabled
        self.is_exact = options_in(state.flags).exact

    def statements(self, scope: Any, statement: Any) -> tuple[list[Any], bool]:
        """What goes before a statement, and whether that replaces it."""
        self.body: list[Any] = []
        self.where = (self.state, scope, statement.loc)
        node = statement.value if isinstance(statement, ir.Assign) else statement
        plan = self.plans.get(id(node))
        self._refuse_mixed_items(statement, node)
        if plan is not None and getattr(node, "op", None) == "call" and node.vararg is not None:
            count = len(self._type(node.vararg))
            items = [self._call(Operation(_unpack, at), [node.vararg]) for at in range(count)]
            node.args, node.vararg = [*node.args, *items], None
        if plan is not None and plan.operation is not None:
            self._call(plan.operation, _operands(node), statement.target)
            return self.body, True
        if plan is not None:
            self._convert_operands(node, plan)
        elif isinstance(statement, ir.Assign):
            self._convert_parts(statement)
        return self.body, False

    def _type(self, variable: Any) -> Any:
        return self.state.typemap[variable.name]

    def _call(self, operation: Operation, args: list[Any], target: Any = None) -> Any:
        if self.is_parallel:
            operation = Operation(_as_first_typed, operation, tuple(map(self._type, args)))
        self.body += call_statements(*self.where, operation, args, target)
        return self.body[-1].target

    def _converted(self, variable: Any, kind: Any, wraps: bool = False) -> Any:
        if kind in (self._type(variable), types.unliteral(self._type(variable))):
            return variable
        return self._call(Operation(convert, kind, wraps), [variable])

    def _convert_operands(self, node: Any, plan: Plan) -> None:
        operands = _operands(node)
        if plan.is_reduction and self.is_exact and node.op != "call":
            exact = Operation(binary, node.fn)  # for its checks alone
            self._call(Operation(convert, plan.kinds[0], False), [self._call(exact, operands)])
        for at, kind in enumerate(plan.kinds):
            operands[at] = self._converted(operands[at], kind, plan.wraps)
        _with_operands(node, operands)

    def _convert_parts(self, statement: Any) -> None:
        node, kind = statement.value, self._type(statement.target)
        operation = getattr(node, "op", None)
        if operation in ("build_list", "build_set") and isinstance(kind, types.List | types.Set):
            node.items = [self._item(each, kind.dtype) for each in node.items]
        elif operation == "build_map" and isinstance(kind, types.DictType):
            node.items = [
                (self._item(key, kind.key_type), self._item(value, kind.value_type))
                for key, value in node.items
            ]
        elif not self.is_parallel:
            return
        # Inferred again, the body of a prange loop would give these types by Numba's rules.
        elif isinstance(node, ir.Var) and (_needs_ours(kind) or kind == types.float32):
            statement.value = self._converted(node, kind, wraps=True)
        elif kind == WEAK and (
            operation == "getattr" or isinstance(node, ir.Const | ir.Global | ir.FreeVar)
        ):
            constant = new_variable(*self.where, types.float64)
            if operation is None or isinstance(self._type(node.value), types.Module):
                self.body.append(ir.Assign(node, constant, statement.loc))
                statement.value = self._converted(constant, WEAK)

    def _item(self, variable: Any, kind: Any) -> Any:
        return self._converted(variable, kind) if _needs_ours(self._type(variable)) else variable

    def _refuse_mixed_items(self, statement: Any, node: Any) -> None:
        """One of Numba's collections makes all of its numbers one type."""
        operation, pairs = getattr(node, "op", None), []
        if operation in ("build_list", "build_set", "build_map"):
            kind = self._type(statement.target)
            if isinstance(kind, types.DictType):
                pairs = [(value, kind.value_type) for _, value in node.items]
            elif isinstance(kind, types.List | types.Set):
                pairs = [(item, kind.dtype) for item in node.items]
        elif isinstance(node, ir.SetItem | ir.StaticSetItem | ir.StoreMap):
            owner = self._type(_operands(node)[0])
            if isinstance(owner, types.List | types.ListType | types.DictType):
                pairs = [(node.value, getattr(owner, "value_type", None) or owner.dtype)]
            if isinstance(owner, types.DictType) and _operands(node)[1] is not None:
                pairs.append((_operands(node)[1], owner.key_type))
        elif operation == "call":
            owner = getattr(self._type(node.func), "this", None)
            if isinstance(owner, types.List | types.ListType | types.Set) and node.args:
                name = str(self._type(node.func).typing_key)
                if any(verb in name for verb in ("append", "insert", "add")):
                    pairs = [(node.args[-1], owner.dtype)]
        for variable, kind in pairs:
            source = self._type(variable)
            if _truncates(source, kind) or (self.is_exact and _changes_kind(source, kind)):
                raise Refusal(
                    f"this list, set or dict holds {kind}, and would change a "
                    f"{types.unliteral(self._type(variable))}: convert it with int() or float()"
                ).at(statement.loc)


class _ConvertForArrays(WholeFunctionRewrite):
    """Goes before Numba fuses array expressions, after which their operators cannot be found."""

    def rewrite(self, state: Any) -> None:
        plans = plans_of(state)
        if not any(plan.kinds for plan in plans.values()):
            return
        planner = Planner(state, plans)
        for block in state.func_ir.blocks.values():
            body = []
            for statement in block.body:
                plan = plans.get(id(statement.value)) if isinstance(statement, ir.Assign) else None
                if (
                    plan
                    and plan.kinds
                    and isinstance(state.typemap[statement.target.name], types.Array)
                ):
                    body += planner.statements(block.scope, statement)[0]
                    del plans[id(statement.value)]
                body.append(statement)
            block.body = body


register_first_rewrite("after-inference", _ConvertForArrays)
