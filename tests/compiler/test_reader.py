"""A graph does what its function does, and has the shape that inference relies on."""

import builtins
import gc
import importlib
import inspect
import sys
import weakref
from collections import Counter
from pathlib import Path
from types import CodeType, FunctionType

import pytest

from packed._compiler.frontend.graph import Action, Unsupported, live_variables, predecessors, show
from packed._compiler.frontend.reader import read
from tests.compiler import language_samples
from tests.compiler.graph_interpreter import interpret

SUCCESSORS = {Action.JUMP: 1, Action.YIELD: 1, Action.BRANCH: 2, Action.NEXT: 2}
SUCCESSORS |= dict.fromkeys([Action.RETURN, Action.RAISE, Action.RERAISE], 0)


def define(source):
    namespace = {}
    exec(source, namespace)
    return namespace["f"]


def outcome(call, first, second):
    a, b = language_samples.values()[first], language_samples.values()[second]
    language_samples.LOG.clear()
    try:
        result = call(a, b)
        if inspect.isgenerator(result):
            result = [language_samples.note((item, sys.exception())) for item in result]
    except Exception as error:
        result = "raised", error, error.__cause__, error.__context__, error.__suppress_context__
    return repr(result), list(language_samples.LOG), sys.exception()


@pytest.mark.parametrize("function", language_samples.SAMPLES, ids=lambda f: f.__name__)
def test_a_graph_does_what_its_function_does(function):
    check_shape(read(function.__code__))
    size = len(language_samples.values())
    for first in range(size):
        for second in range(size):
            ours = outcome(lambda a, b: interpret(function, a, b), first, second)
            assert ours == outcome(function, first, second), (first, second)


def check_shape(graph):
    sources = predecessors(graph.blocks)
    assert not sources[graph.blocks[0]]
    assigned = Counter()
    for block in graph.blocks:
        *body, last = block.statements
        assert len(block.successors) == SUCCESSORS[last.action]
        assert not any(statement.action in SUCCESSORS for statement in body)
        is_handler = block.statements[0].action is Action.CATCH
        assert all((source.handler is block) == is_handler for source in sources[block])
        assigned.update(statement.target or "" for statement in block.statements)
    assert all(n == 1 for name, n in assigned.items() if name[1:].isdigit() and name[0] == "$")
    unassigned = live_variables(graph.blocks)[graph.blocks[0]]
    assert not [name for name in unassigned if name[0] == "$" and name[-1].isdigit()]


def functions_in(code):
    if code.co_flags & inspect.CO_OPTIMIZED:
        yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from functions_in(constant)


@pytest.mark.parametrize("name", ["argparse", "dataclasses", "tarfile", "subprocess", "tempfile"])
def test_the_standard_library_reads(name):
    source = Path(importlib.import_module(name).__file__).read_bytes()
    reasons = []
    codes = list(functions_in(compile(source, name, "exec")))
    for code in codes:
        try:
            check_shape(read(code))
        except Unsupported as refusal:
            reasons.append(str(refusal))
    assert len(reasons) < len(codes) / 4
    assert [r for r in reasons if "coroutine" not in r and "own frame" not in r] == []


@pytest.mark.parametrize(
    ("source", "reason"),
    [
        ("async def f(): pass", "coroutine"),
        ("async def f(): yield", "coroutine"),
        ("def f():\n try: g()\n except* KeyError: pass", r"except\*"),
        ("def f(a): return (yield from a)", "value of `yield from`"),
        ("def f(a): x = a or (yield from a)", "value of `yield from`"),
        ("def f(): return locals()", "own frame"),
        ("def f(): return vars()", "own frame"),
        ("def f(): return dir()", "own frame"),
        ("def f(): g = globals; return g()", "own frame"),
        ("def f(a): return eval(a)", "own frame"),
        ("def f(a): builtins.exec(a)", "own frame"),
        ("def f(): return sys._getframe()", "own frame"),
        ("def f():\n from inspect import currentframe", "own frame"),
        ("def f(a): return super().f()", "outside a method"),
    ],
)
def test_what_has_no_graph_says_why(source, reason):
    with pytest.raises(Unsupported, match=reason):
        read(define(source).__code__)


def test_a_method_named_eval_is_no_reason_to_refuse():
    class Tree:
        def eval(self):
            return 7

    assert interpret(lambda tree: tree.eval(), Tree()) == 7


def test_shadowed_builtins_are_called():
    method = language_samples.Derived.captured
    namespace = {"super": language_samples.Derived, "globals": lambda: 5, "__builtins__": builtins}
    shadowed = FunctionType(method.__code__, namespace, closure=method.__closure__)
    assert interpret(shadowed, 1) == shadowed(1) != method(language_samples.Derived())
    assert interpret(FunctionType((lambda: globals()).__code__, namespace)) == 5


def test_a_loop_reads_alike_on_every_version():
    def f(points):
        total = 0
        for p in points:
            total += p.norm(2) or 1
        return total

    assert show(read(f.__code__)).splitlines() == [
        "f(points)",
        "b0:",
        "    total = move 0",
        "    $1 = load points",
        "    $i2 = call iterate, $1",
        "    jump -> b1",
        "b1:",
        "    $3 = next $i2 -> b2, b5",
        "b2:",
        "    p = move $3",
        "    $4 = load total",
        "    $5 = load p",
        "    $6 = call getattr, $5, 'norm'",
        "    $7 = call $6, 2",
        "    $8 = call truth, $7",
        "    $s9 = move $7",
        "    branch $8 -> b4, b3",
        "b3:",
        "    $s9 = move 1",
        "    jump -> b4",
        "b4:",
        "    $10 = call iadd, $4, $s9",
        "    total = move $10",
        "    jump -> b1",
        "b5:",
        "    $i2 = delete",
        "    $11 = load total",
        "    return $11",
    ]


def test_statements_have_their_lines():
    graph = read(define("def f(a):\n x = -a\n\n return g(\n  ~x)").__code__)
    calls = [s.line for s in graph.blocks[0].statements if s.action is Action.CALL]
    assert calls == [2, 5, 4]


def test_code_is_read_once_and_not_kept_alive():
    function = define("def f(a): return lambda: a")
    assert read(function.__code__).blocks is read(function.__code__).blocks
    code = weakref.ref(function.__code__)
    del function
    gc.collect()
    assert code() is None


def test_long_functions_read():
    branches = "".join(f" if a == {n}: b += {n}\n" for n in range(1000))
    handlers = "".join(
        f" try: b += 1 // (a - {n})\n except Exception: b = -b\n" for n in range(200)
    )
    function = define(f"def f(a, b):\n{branches}{handlers} return b")
    assert interpret(function, 150, 1) == function(150, 1)


def test_wide_expressions_and_many_names_read():
    names = "".join(f" v{n} = a + {n}000\n" for n in range(300))
    values = "".join(f"v{n}, " for n in range(300))
    pairs = "".join(f"{n}: v{n}, " for n in range(300))
    function = define(f"def f(a):\n{names} return [{values}], max({values}), {{{pairs}}}")
    assert interpret(function, 1) == function(1)
