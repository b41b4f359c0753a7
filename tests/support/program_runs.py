"""Runs generated programs compiled and interpreted, and finds the differences that are faults."""

import ast
import collections
import contextlib
import copy
import functools
import math
import operator
import random
import re
import sys
import textwrap
import warnings
from datetime import timedelta
from decimal import Decimal

import packed
import programs
from reference_counts import drift

COMPILERS = {
    "exact": packed.jit,
    "unchecked": packed.jit(checked=False),
    "checked": packed.jit(exact=False),
}
BATCH = 20
SAMPLES = 16

_shown = []
_OPERATORS = {
    **{"Add": "add", "Sub": "sub", "Mult": "mul", "Div": "truediv", "FloorDiv": "floordiv"},
    **{"Mod": "mod", "Pow": "pow", "LShift": "lshift", "RShift": "rshift", "BitAnd": "and_"},
    **{"BitOr": "or_", "BitXor": "xor", "USub": "neg", "UAdd": "pos", "Invert": "invert"},
    "Not": "not_",
}
_POWERS = (operator.pow, pow, math.pow)
_TO_INTEGER = (int, round, math.floor, math.ceil, math.trunc)


class TooLargeError(BaseException):
    """Python would spend for ever on this, so the case is left out."""


class Watch:
    """Runs each operation for the interpreter, noting which rows of the manual's table it meets.

    Where compiled code may raise instead of going on, it is one more of the `chances`. This raises
    at those whose numbers are `taken`.
    """

    def __init__(self):
        self.start()

    def start(self, taken=()):
        self.met, self.chances, self.taken = set(), 0, taken

    def _may_raise(self, row, error):
        self.met.add(row)
        self.chances += 1
        if self.chances in self.taken:
            raise error

    def __call__(self, function, *args):
        if function is sum:
            args = self._watch_partial_sums(*args)
        if args[2:] in ((), (None,)) and [isinstance(arg, int) for arg in args[:2]] == [True] * 2:
            self._refuse_huge(function, *args[:2])
        repeats = function is operator.mul and any(isinstance(arg, str) for arg in args)
        if repeats and any(isinstance(arg, int) and 10**6 < arg < 2**62 for arg in args):
            raise TooLargeError
        is_float_function = function in _POWERS or getattr(function, "__module__", 0) == "math"
        try:
            result = function(*args)
        except (OverflowError, ValueError, ZeroDivisionError) as error:
            if "complex" in str(error):
                self._may_raise("complex", ValueError)
            if function in _TO_INTEGER and args[1:] in ((), (None,)):
                self.met.add("int()")
            elif is_float_function:
                self.met.add("domain")
            raise
        if function is range and max(args) >= 2**63:  # a range counts in a signed word
            self._may_raise("wrap", OverflowError)
        if isinstance(result, timedelta) and abs(result // timedelta.resolution) >= 2**63:
            self._may_raise("wrap", OverflowError)
        if isinstance(result, Decimal) and len(result.as_tuple().digits) >= 28:
            self._may_raise("wrap", OverflowError)
        if isinstance(result, complex) and function in _POWERS:
            self._may_raise("complex", ValueError)
        if function in _POWERS and isinstance(result, float):
            self.met.add("last digits")
        is_unsigned = any(isinstance(arg, int) and arg >= 2**63 for arg in args)
        for number in result if isinstance(result, tuple) else (result,):
            if isinstance(number, int) and not -(2**63) <= number < 2 ** (63 + is_unsigned):
                self._may_raise("wrap", OverflowError)
        return result

    def _watch_partial_sums(self, items, start=0):
        """Any of them may wrap. Gives the arguments again, as a generator is now spent."""
        seen, total = [], start
        for item in items:
            seen.append(item)
            total = self(operator.add, total, item)
        return seen, start

    def _refuse_huge(self, function, left, right):
        grows = function is operator.lshift or (function in _POWERS[:2] and abs(left) > 1)
        is_huge = right > 2000 or left.bit_length() * right > 10**6
        if (grows and left and is_huge) or (function is round and right < -400):
            raise TooLargeError

    def store(self, value, record, name):  # in the order in which Python evaluates them
        try:
            setattr(record, name, value)
        except OverflowError:
            self.met.add("store")
            raise


class _Watched(ast.NodeTransformer):
    def _call(self, function, *args):
        return ast.Call(ast.Name("watch", ast.Load()), [function, *args], [])

    def _operator(self, node, *args):
        name = _OPERATORS[type(node.op).__name__]
        return self._call(ast.Attribute(ast.Name("operator", ast.Load()), name, ast.Load()), *args)

    def visit_BinOp(self, node):
        return self._operator(node, self.visit(node.left), self.visit(node.right))

    def visit_UnaryOp(self, node):
        return self._operator(node, self.visit(node.operand))

    def visit_Call(self, node):
        self.generic_visit(node)
        is_plain = getattr(node.func, "id", "") not in ("show", "super") and not node.keywords
        return self._call(node.func, *node.args) if is_plain else node

    def visit_AugAssign(self, node):
        before = copy.copy(node.target)
        before.ctx = ast.Load()
        return self.visit(ast.Assign([node.target], ast.BinOp(before, node.op, node.value)))

    def visit_Assign(self, node):
        self.generic_visit(node)
        target = node.targets[0]
        if not isinstance(target, ast.Attribute):
            return node
        store = ast.Attribute(ast.Name("watch", ast.Load()), "store", ast.Load())
        return ast.Expr(ast.Call(store, [node.value, target.value, ast.Constant(target.attr)], []))

    def visit_match_case(self, node):
        node.body = [self.visit(each) for each in node.body]
        return node


def _source(batch):
    """A function that runs any one of the programs."""
    if batch[0].startswith("a, b = "):
        lines = ["rows = r"]
    else:
        lines = [f"{name} = r.{name}" for name in programs.fields_in(" ".join(batch))]
    for number, program in enumerate(batch):
        body = textwrap.indent(program.replace("@", f"_{number}") + "\nreturn", "    ")
        lines.append(f"if which == {number}:\n{body}")
    return "def run(r, which):\n" + textwrap.indent("\n".join(lines), "    ")


def _function(source, **names):
    names |= programs.NAMES | {"__name__": "generated", "operator": operator, "show": _shown.append}
    exec(compile(source, "<generated>", "exec"), names)
    return names["run"]


def _outcome(function, record, which):
    """As text: what was shown, any exception's class, the record's count; and the record."""
    record = copy.copy(record)
    _shown.clear()
    try:
        function(record, which)
    except Exception as error:
        _shown.append(type(error))
    _shown.append(sys.getrefcount(record))
    return [hex(each) if type(each) is int else repr(each) for each in _shown], record


def _changes(program, first, second):
    """Each field that the program names, and that differs between two records or containers."""
    is_one = isinstance(first, programs.Sample)
    pairs = [(first, second)] if is_one else zip(first, second, strict=True)
    names = programs.fields_in(program) if "." in program else []
    return [
        (at, name, getattr(one, name), getattr(other, name))
        for at, (one, other) in enumerate(pairs)
        for name in names
        if repr(getattr(one, name)) != repr(getattr(other, name))
    ]


def _is_same(first, second, program):
    return first[0] == second[0] and not _changes(program, first[1], second[1])


def _is_relaxed(mode, met):
    """Whether the manual says that the mode gives up something that the interpreter met."""
    relaxed = {"wrap", "complex", "domain", "last digits"}
    relaxed |= {"int()", "store"} if mode == "unchecked" else set()
    return mode != "exact" and bool(met & relaxed)


def _with_permitted_errors(interpreted, watch, record, taken=()):
    """Each outcome in which some results past 64 bits, or complex ones, have raised."""
    watch.start(taken)
    with contextlib.suppress(TooLargeError):
        yield _outcome(interpreted, record, 0)
    for chance in range(max(taken, default=0), watch.chances):
        yield from _with_permitted_errors(interpreted, watch, record, (*taken, chance + 1))


class Run:
    """Counts what became of the programs, and lists the faults."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.seen, self.faults = set(), []
        self.counts = collections.Counter()

    def _fresh(self, write, count):
        fresh = []
        while len(fresh) < count:
            if (program := write(self.random)) not in self.seen:
                self.seen.add(program)
                fresh.append(program)
        return fresh

    def check(self, mode, count):
        records = [programs.sample(self.random) for _ in range(SAMPLES)]
        self.check_programs(mode, self._fresh(programs.program, count), records)

    def check_loops(self, mode, count):
        """Long enough for vectors and batches, and compiled singly to be optimised in full."""
        for program in self._fresh(programs.loop, count):
            family = self.random.choice([packed.Array, packed.Pile])[programs.Sample]
            self.check_programs(mode, [program], [family(rows) for rows in self._row_lists])

    @functools.cached_property
    def _row_lists(self):
        return [programs.samples(self.random, count) for count in (3, 75, 140, 140)]

    def check_programs(self, mode, fresh, records):
        with warnings.catch_warnings(action="ignore"):  # of `1 is True`, `~True` and the like
            for start in range(0, len(fresh), BATCH):
                self._check_batch(mode, fresh[start : start + BATCH], records)

    def _check_batch(self, mode, batch, records):
        function = COMPILERS[mode](_function(_source(batch)))
        try:
            function(records[0], -1)
            assert function.signatures, "it was left to the interpreter"
        except Exception as error:
            if len(batch) == 1:
                self.faults.append(f"{mode}: {batch[0]!r} did not compile: {error!r:.300}")
                return
            before = len(self.faults)
            for half in (batch[::2], batch[1::2]):
                self._check_batch(mode, half, records)
            if len(self.faults) == before:
                self.faults.append(f"{mode}: {batch!r} did not compile together: {error!r:.300}")
            return
        cases = []
        for which, program in enumerate(batch):
            if fault := self._compare(mode, function, which, program, records, cases):
                self.faults.append(f"{mode}: {program!r} {fault}")
        if _drift(function, cases):
            for which, program in enumerate(batch):
                if changed := _drift(function, [case for case in cases if case[1] == which]):
                    self.faults.append(f"{mode}: {program!r} changes the count of {changed}")

    def _compare(self, mode, function, which, program, records, cases):
        """Gives the first difference, if any. Adds to `cases` the arguments that it has tried."""
        watch, tree = Watch(), _Watched().visit(ast.parse(_source([program])))
        interpreted = _function(ast.fix_missing_locations(tree), watch=watch)
        for record in records:
            watch.start()
            try:
                expected = _outcome(interpreted, record, 0)
            except TooLargeError:
                self.counts["too large"] += 1
                continue
            if _is_relaxed(mode, watch.met) and re.search(r"\*\*|<<|pow|round", program):
                self.counts["listed"] += 1  # with another operand, it could take for ever
                continue
            cases.append((record, which))
            actual = _outcome(function, record, which)
            if _is_same(actual, expected, program):
                self.counts["same"] += 1
            elif _is_relaxed(mode, watch.met) or any(
                _is_same(actual, other, program)
                for other in _with_permitted_errors(interpreted, watch, record)
            ):
                self.counts["listed"] += 1
            else:
                changes = _changes(program, actual[1], expected[1])[:3]
                names = programs.fields_in(program) if isinstance(record, programs.Sample) else []
                given = {name: getattr(record, name) for name in names}
                return f"gave {actual[0]}, not {expected[0]}, for {given}; differing: {changes}"
        return None


def _drift(function, cases):
    def run_all():
        for record, which in cases:
            with contextlib.suppress(Exception):
                function(copy.copy(record), which)
        _shown.clear()

    return drift(run_all, [_shown, *programs.NAMES.values(), *programs.MEMBERS])
