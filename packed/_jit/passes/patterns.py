"""Class patterns of `match`, rewritten as `isinstance` and attribute reads.

The bytecode makes a tuple of the attributes, or None; tests that for None; then unpacks it.
"""

import operator
from typing import Any

from numba.core import ir

from packed._jit.codegen.errors import Refusal
from packed._jit.passes.inlining import Graph, op_of

_MATCH_THEMSELVES = (bool, bytearray, bytes, dict, float, frozenset, int, list, set, str, tuple)


def _attributes(cls: Any, count: int, names: tuple[str, ...]) -> list[str | None]:
    """What each sub-pattern is matched with; None is the subject itself."""
    if not isinstance(cls, type):
        raise Refusal("a class pattern needs a global class in compiled code")
    own = (None,) if issubclass(cls, _MATCH_THEMSELVES) else ()
    positional = getattr(cls, "__match_args__", own)
    if count > len(positional):
        raise Refusal(
            f"{cls.__name__}() accepts {len(positional)} positional sub-patterns ({count} given)"
        )
    found = [*positional[:count], *names]
    if len(set(found)) < len(found):
        raise Refusal(f"{cls.__name__}() got multiple sub-patterns for one attribute")
    return found


def _is_none_test(node: Any) -> bool:
    return op_of(node) == "binop" and node.fn in (operator.is_, operator.is_not)


def rewrite_class_pattern(graph: Graph, statement: Any) -> None:
    subject, cls, count, names = statement.value.args
    keywords = tuple(map(graph.value, graph.definition(names).items))
    attributes = _attributes(graph.value(cls), graph.value(count), keywords)
    subject = graph.before(statement, subject)
    statement.value = graph.call(statement, isinstance, subject, cls)
    holders = [statement]
    for holder in holders:
        for use in graph.uses[holder.target.name]:
            if isinstance(use.value, ir.Var):
                holders.append(use)
            elif _is_none_test(use.value):
                _test_directly(graph, use, statement.target)
            else:
                reads = [
                    ir.Expr.getattr(subject, name, use.loc) if name else subject
                    for name in attributes
                ]
                items = [graph.before(use, read) for read in reads]
                for item in graph.uses[use.target.name]:
                    item.value = items[item.value.index]
                use.value = ir.Const(None, use.loc)
    graph.changed()


def _test_directly(graph: Graph, test: Any, matched: Any) -> None:
    """Branches on `isinstance` itself, so that Numba prunes a case that cannot match."""
    (truth,) = graph.uses[test.target.name]
    (branch,) = graph.uses[truth.target.name]
    if test.value.fn is operator.is_:
        branch.truebr, branch.falsebr = branch.falsebr, branch.truebr
    test.value, truth.value.args = ir.Const(None, test.loc), [matched]
