"""Refuses an instance of an ordinary class whose child Python would share with something else.

Compiled code holds the child inline, so it copies. That is the same thing if nothing else refers
to the child, or if nothing can change or compare either of them while the new instance lives.
"""

import dis
from collections import Counter
from types import FunctionType
from typing import Any

from numba.core import ir, types

from packed._core import TypeInfo
from packed._jit.ops.attributes import Method, RecordClass, get_attribute, set_attribute
from packed._jit.ops.hooks import is_users, lookup, refuse_sharing
from packed._jit.passes.statements import read_by
from packed._jit.types.base import Keyed, alternatives
from packed._jit.types.invocables import invoke
from packed._jit.types.lifetimes import anchors
from packed._jit.types.tables import Table
from packed._jit.types.views import Sequence, View
from packed._records.instances import shared_fields, stored_form
from packed._types.factory import parts

_ADDING = ("append", "insert", "emplace", "extend", "heappush")
_SEQUENCES = Sequence | Table | types.List | types.Array | types.DictType | types.Set
_WRITING = ("STORE_ATTR", "STORE_SUBSCR", "DELETE_SUBSCR", "CALL", "IS_OP")


class _Function:
    def __init__(self, state: Any, sources: dict[str, set[Any]], live: dict[int, set[str]]) -> None:
        self.types, self.sources, self.live = state.typemap, sources, live
        self.statements = [each for block in state.func_ir.blocks.values() for each in block.body]

    def operation(self, statement: Any) -> tuple[Any, tuple[Any, ...], list[Any]]:
        """The emitter that a statement calls, its settings, and its arguments."""
        node: Any = getattr(statement, "value", None)
        if not isinstance(node, ir.Expr) or node.op != "call":
            return None, (), []
        callee = self.types[node.func.name]
        return getattr(callee, "emit", None), getattr(callee, "settings", ()), list(node.args)

    def made_by(self, statement: Any) -> TypeInfo | None:
        emit, _, args = self.operation(statement)
        is_class = emit is invoke and isinstance(self.types[args[0].name], RecordClass)
        return self.types[args[0].name].info if is_class else None

    def holds(self, variable: Any, children: set[TypeInfo]) -> bool:
        return _holds([self.types[variable.name]], children)

    def is_private(self, statement: Any, child: Any, others: list[Any]) -> bool:
        origins = self.sources[child.name]
        names = self.live[id(statement)] | {each.name for each in others if each is not child}
        is_repeated = [each.name for each in others].count(child.name) > 1
        is_shared = any(origins & self.sources[name] for name in names)
        return bool(origins) and None not in origins and not is_shared and not is_repeated

    def is_harmless(self, statement: Any, made: Any, children: set[TypeInfo]) -> bool:
        emit, settings, args = self.operation(statement)
        kinds = [self.types[variable.name] for variable in read_by(statement)]
        if not any(map(anchors, kinds)) or isinstance(statement.value, ir.Var):
            return True
        if emit is set_attribute:
            return not self.holds(args[0], children) and _only_reads(kinds[-2], settings[0])
        if emit is get_attribute:
            return _only_reads(self.types[args[0].name], settings[0])
        if emit is invoke and isinstance(callee := self.types[args[0].name], Method):
            if isinstance(callee.receiver, Sequence | Table):
                return self.copies_in(statement, callee.attribute, made, children)
            return callee.attribute != "copy_from"  # the others were judged when they were bound
        is_reading = getattr(emit, "__name__", "") == "subscript" and len(args) == 2
        return self.made_by(statement) is not None or is_reading

    def copies_in(self, statement: Any, method: str, made: Any, children: set[TypeInfo]) -> bool:
        """Whether a container's method only takes a copy, as far as the instance can tell."""
        if id(made) in self.sources[statement.value.args[0].name]:
            return False
        is_last = not any(id(made) in self.sources[name] for name in self.live[id(statement)])
        if is_last or any(child.element is not None for child in children):
            return is_last and method in (*_ADDING, "store", "copy_from")
        return method in _ADDING

    def is_unobserved(self, made: Any, children: set[TypeInfo]) -> bool:
        for statement in self.statements:
            names = {variable.name for variable in read_by(statement)}
            if isinstance(statement, ir.Assign):
                names |= self.live[id(statement)]
            if statement is made or not any(id(made) in self.sources[name] for name in names):
                continue
            if not isinstance(statement, ir.Assign) or not self.is_harmless(
                statement, made, children
            ):
                return False
        return True

    def check_construction(self, statement: Any) -> None:
        info = self.made_by(statement)
        fields = shared_fields(info) if info is not None else {}
        if info is None or not fields:
            return
        args = self.operation(statement)[2][1:]
        given = [each for each in args if self.holds(each, set(fields.values()))]
        if all(self.is_private(statement, each, args) for each in given):
            return
        children = _within(set(fields.values()))
        if _may_touch(info, children) or not self.is_unobserved(statement, children):
            raise refuse_sharing(info).at(statement.loc)

    def check_rows(self, statement: Any) -> None:
        """`emplace`, and a tuple that stands for a record, run the constructor too."""
        emit, _, args = self.operation(statement)
        callee = self.types[args[0].name] if emit is invoke else None
        owner = callee.receiver if isinstance(callee, Method) else callee
        if not isinstance(owner, Keyed) or isinstance(owner, View | RecordClass):
            return
        is_emplacing = getattr(callee, "attribute", None) == "emplace"
        for info in _within({owner.info}):
            children = set(shared_fields(info).values())
            if not children or not _may_touch(info, _within(children)):
                continue
            for each in args[1:]:
                kind = self.types[each.name]
                kinds = [kind] * is_emplacing + _in_tuples(kind)
                if _holds(kinds, children) and not self.is_private(statement, each, args[1:]):
                    raise refuse_sharing(info).at(statement.loc)

    def check_initialiser(self) -> None:
        """An `__init__` may give each child to one field, and must not go on changing it."""
        calls = [(each, *self.operation(each)) for each in self.statements]
        stores = [(each, args) for each, emit, _, args in calls if emit is set_attribute]
        uses = Counter(variable.name for _, args in stores for variable in args)
        for statement, (target, value) in stores:
            kind = self.types[target.name]
            if not isinstance(kind, View) or not kind.building:
                continue
            is_child = self.holds(value, set(shared_fields(kind.info).values()))
            is_own = any(
                emit is get_attribute and each.target == value and args[0] == target
                for each, emit, _, args in calls
            )
            if is_child and (uses[value.name] > 1 or is_own):
                raise refuse_sharing(kind.info).at(statement.loc)


def _holds(kinds: list[Any], children: set[TypeInfo]) -> bool:
    return any(
        isinstance(kind, _SEQUENCES) if child.element is not None else _is_view_of(kind, child)
        for each in kinds
        for kind in alternatives(each)
        for child in children
    )


def _in_tuples(kind: Any) -> list[Any]:
    items = list(kind) if isinstance(kind, types.BaseTuple) else []
    return items + [found for each in items for found in _in_tuples(each)]


def _is_view_of(kind: Any, info: TypeInfo) -> bool:
    return isinstance(kind, View) and stored_form(kind.info) is stored_form(info)


def _within(infos: set[TypeInfo]) -> set[TypeInfo]:
    return infos.union(*(_within(set(parts(info))) for info in infos))


def _only_reads(kind: Any, name: str) -> bool:
    """Whether this attribute is a field, or code that plainly changes nothing."""
    found = lookup(kind.info, name) if isinstance(kind, View) else None
    functions = (found.fget, found.fset) if isinstance(found, property) else (found,)
    return not any(
        instruction.opname.startswith(_WRITING)
        for function in functions
        if isinstance(function, FunctionType)
        for instruction in dis.get_instructions(function)
    )


def _may_touch(info: TypeInfo, children: set[TypeInfo]) -> bool:
    """Whether the class's own construction names a child and something within it."""
    hooks = filter(is_users, (lookup(info, name) for name in ("__init__", "__post_init__")))
    inner = {name for child in children if child.cls is not None for name in dir(child.cls)}
    for names in (set(getattr(hook, "py_func", hook).__code__.co_names) for hook in hooks):
        if names & shared_fields(info).keys() and names & inner:
            return True
    return False


def check(state: Any, sources: dict[str, set[Any]], live_after: dict[int, set[str]]) -> None:
    """`sources` and `live_after` are as temporaries.py works them out."""
    function = _Function(state, sources, live_after)
    for statement in function.statements:
        function.check_construction(statement)
        function.check_rows(statement)
    function.check_initialiser()
