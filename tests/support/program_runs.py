"""Runs generated programs compiled and interpreted, and finds the differences that a mode forbids.

For a long run: `NUMBA_OPT=0 python tests/support/program_runs.py SEED COUNT`. Numba keeps about
300 KB for each program, so give each process a few thousand.
"""

import ast
import collections
import copy
import datetime
import gc
import math
import operator
import random
import re
import sys
import time
import warnings
from unittest import mock

import numba
from llvmlite import ir
from numba.core import cgutils, lowering, typeinfer

import packed
import programs
from packed._jit import register

register()

from packed._jit.codegen.emit import INT, POINTER, WORD  # noqa: E402
from packed._jit.types.invocables import Known, Operation  # noqa: E402

COMPILERS = {
    "exact": packed.jit,
    "unchecked": packed.jit(checked=False),
    "checked": packed.jit(exact=False),
    "njit": numba.njit,
}
BATCH = 150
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
_LAST_DIGITS = (*_POWERS, math.hypot, math.gamma, math.lgamma)


def _show(code, value):
    """Appends a value of any type to `_shown`, so that results need not share a return type."""
    if not code.dry:
        python = code.context.get_python_api(code.builder)
        code.context.nrt.incref(code.builder, value.type, value.ll)
        boxed = python.from_native_value(value.type, value.ll)
        kind = ir.FunctionType(INT, [POINTER, POINTER])
        append = cgutils.get_or_insert_function(code.builder.module, kind, "PyList_Append")
        code.builder.call(append, [WORD(id(_shown)).inttoptr(POINTER), boxed])
        python.decref(boxed)
    return code.none()


def _end(code, value=None):
    """Ends a program, after showing its value. The next starts here, if `which` is this line."""
    if not code.dry:
        if value is not None:
            _show(code, value)
        code.context.call_conv.return_native_none(code.builder)
        code.builder.position_at_end(code.builder.append_basic_block())
        switch = code.builder.function.programs
        # Python may have copied the last line, for each path that reaches it.
        if all(line.constant != code.loc.line for line, _ in switch.cases):
            switch.add_case(code.loc.line, code.builder.block)
    return code.none()


def _choose(code, which):
    """With `_end`, a switch that Numba does not see: an `if` a program would double the cost."""
    if not code.dry:
        first = code.builder.append_basic_block()
        code.builder.function.programs = code.builder.switch(which.ll, first)
        code.builder.position_at_end(first)
    return code.none()


class TooLargeError(OverflowError):
    """Python would spend for ever on this."""


class Watch:
    """Runs each operation for the interpreter, noting which rows of the manual's table it meets."""

    def __init__(self):
        self.met = set()

    def __call__(self, function, *args):
        if "last digits" in self.met:
            self.met.add("after last digits")
        if function is sum:
            args = self._watch_partial_sums(*args)
        are_whole = all(isinstance(arg, int) for arg in args)
        if are_whole and len(args) == 2:
            self._refuse_huge(function, *args)
        is_float_function = function in _POWERS or getattr(function, "__module__", 0) == "math"
        try:
            result = function(*args)
        except (OverflowError, ValueError, ZeroDivisionError) as error:
            if "complex" in str(error):
                self.met.add("complex")
                raise ValueError from None
            if function in _TO_INTEGER and args[1:] in ((), (None,)):
                self.met.add("int()")
            elif is_float_function and not (
                function in _POWERS and type(error) is ZeroDivisionError
            ):
                self.met.add("domain")
            raise
        if isinstance(result, complex):
            self.met.add("complex")
            raise ValueError
        if function in _LAST_DIGITS and isinstance(result, float):
            self.met.add(
                "negative power" if are_whole and function in _POWERS[:2] else "last digits"
            )
            self.met.add("last digits")
        if isinstance(result, datetime.timedelta) and abs(result // result.resolution) >= 2**63:
            self.met.add("wrap")
        is_unsigned = any(isinstance(arg, int) and arg >= 2**63 for arg in args)
        for number in result if isinstance(result, tuple) else (result,):
            if isinstance(number, int) and not -(2**63) <= number < 2 ** (63 + is_unsigned):
                self.met.add("wrap")
                if number.bit_length() > 1000:
                    raise TooLargeError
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
        if grows and left and right > 200:
            self.met.add("wrap")
            raise TooLargeError
        if function is round and right < -400:
            raise NotImplementedError

    def store(self, record, name, value):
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
        is_plain = (
            getattr(node.func, "id", "") not in ("show", "super", "choose", "end")
            and not node.keywords
        )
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
        return ast.Expr(ast.Call(store, [target.value, ast.Constant(target.attr), node.value], []))

    def visit_match_case(self, node):
        node.body = [self.visit(each) for each in node.body]
        return node


def _source(batch):
    """A function that can start at any of the programs, and the program of each of its lines."""
    used = set(re.findall(r"\w+", " ".join(batch)))
    lines = [f"{name} = r.{name}" for name in programs.FIELDS if name in used]
    lines, owners = ["def run(r, which):", *lines, "choose(which)"], {}
    for number, program in enumerate(batch):
        body = program.replace("@", f"_{number}").splitlines()
        is_expression = len(body) == 1 and program.startswith("show(")
        for line in [f"end{program[4:]}"] if is_expression else [*body, "end()"]:
            lines.append(line)
            owners[len(lines)] = program
    return "\n    ".join(lines), owners


def _function(source, **names):
    names |= programs.NAMES | {"__name__": "generated", "operator": operator}
    with warnings.catch_warnings(action="ignore"):  # of `1 is True` and the like
        exec(compile(source, "<generated>", "exec"), names)
    return names["run"]


def _compiled(batch, mode, record):
    """The function, or else those programs that are refused: inference finds all in one go."""
    source, owners = _source(batch)
    operations = {f.__name__[1:]: Known(Operation(f)) for f in (_show, _choose, _end)}
    function = COMPILERS[mode](_function(source, **operations))
    failures, propagate = [], typeinfer.ConstraintNetwork.propagate

    def noting(network, inferer):
        errors = propagate(network, inferer)
        if inferer.func_id.func_name == "run" and errors:
            failures[:] = errors
        return errors

    def keeping_temporaries(lowerer, name, delete=lowering.Lower.delvar):
        """The value given to `end` would be released where the next program starts."""
        if lowerer.fndesc.qualname != "run" or not name.startswith("$"):
            delete(lowerer, name)

    try:
        with (
            mock.patch.object(typeinfer.ConstraintNetwork, "propagate", noting),
            mock.patch.object(lowering.Lower, "delvar", keeping_temporaries),
        ):
            function.compile((function.typeof_pyval(record), numba.int64))
    except numba.TypingError as error:
        if re.search("Numba gives no reason|Cannot cast|LLVM|lowering", str(error)):
            raise
        lines = [each.loc.line for each in failures] or re.findall(r'>", line (\d+)', str(error))
        return None, {owners[int(line)] for line in lines if int(line) in owners}
    starts = {program: line - 1 for line, program in reversed(owners.items())}
    return lambda record, program: function(record, starts[program]), set()


def _outcome(function, record, program):
    record = copy.copy(record)
    _shown.clear()
    try:
        function(record, program)
    except Exception as error:
        _shown.append(type(error))
    return [*_shown], record


def _is_close(expected, actual):
    if len(expected) != 1 or len(actual) != 1 or {type(expected[0]), type(actual[0])} != {float}:
        return False
    return math.isclose(expected[0], actual[0], rel_tol=1e-13, abs_tol=1e-300)


def is_allowed(mode, met, program, expected, actual):
    """Whether docs/compiled-loops.md lists this difference."""
    if NotImplementedError in expected or ("complex" in met and mode != "exact"):
        return True
    if mode == "exact":
        return "wrap" in met and (actual[-1:] == [OverflowError] or "except" in program)
    if met & {"wrap", "domain", "after last digits"}:
        return True
    if "negative power" in met and (
        actual in ([ValueError], [1], [-1]) or "show(" not in program[:5]
    ):
        return True
    if "last digits" in met:
        return _is_close(expected, actual) or not re.match(r"show\([^<>=]*$", program)
    return mode != "checked" and bool(met & {"int()", "store"})


def _seeks_nan(program, record):
    """Python finds a NaN in a tuple by its identity, which numbers lack in compiled code."""
    names = {
        getattr(part, "id", None)
        for node in ast.walk(ast.parse(program.replace("@", "")))
        if isinstance(node, ast.Compare) and isinstance(node.comparators[0], ast.Tuple)
        for part in ast.walk(node.left)
    }
    return any(getattr(record, n) != getattr(record, n) for n in names & programs.FIELDS.keys())


class Run:
    """Counts what became of the programs, and lists the faults."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.seen, self.refused, self.faults = set(), [], []
        self.counts = collections.Counter()

    def check(self, mode, count, samples=SAMPLES):
        fresh = []
        while len(fresh) < count:
            program = programs.program(self.random)
            # Under njit, exceptions, generators, patterns and these built-ins are Numba's own.
            is_numbas = re.search(r"try:|each|case int|\b(sum|any|all|format)\(", program)
            if program not in self.seen and not (mode == "njit" and is_numbas):
                self.seen.add(program)
                fresh.append(program)
        records = [programs.sample(self.random) for _ in range(samples)]
        self.check_programs(mode, fresh, records)

    def check_programs(self, mode, fresh, records):
        expected = {program: self._interpreted(program, records) for program in fresh}
        # One refused program, or one that needs more passes, would have its batch typed again.
        groups = collections.defaultdict(list)
        for program, results in expected.items():
            always_raises = all(isinstance((shown or [0])[-1], type) for shown, _, _ in results)
            is_doubtful = always_raises or all("wrap" in met for _, _, met in results)
            groups[is_doubtful, "\n" in program or "isinstance" in program].append(program)
        for group in groups.values():
            for start in range(0, len(group), BATCH):
                self._check_batch(mode, group[start : start + BATCH], records, expected)

    def _interpreted(self, program, records):
        tree = ast.fix_missing_locations(_Watched().visit(ast.parse(_source([program])[0])))
        watch, results = Watch(), []
        function = _function(
            tree,
            show=_shown.append,
            watch=watch,
            choose=bool,
            end=lambda *last: _shown.extend(last),
        )
        for record in records:
            watch.met = set()
            with warnings.catch_warnings(action="ignore"):  # `~True` is deprecated
                results.append((*_outcome(function, record, program), watch.met))
        return results

    def _check_batch(self, mode, batch, records, expected):
        try:
            function, refused = _compiled(batch, mode, records[0]) if batch else (None, set())
        except Exception as error:
            function, refused = None, set()
            if len(batch) == 1:
                self.faults.append(f"{mode}: {batch[0]!r} failed inside: {error!r:.300}")
                return
        if function is not None:
            for program in batch:
                self._compare(mode, function, program, records, expected[program])
        elif refused or len(batch) <= 1:
            refused = refused or set(batch)
            self.refused += sorted(refused)
            if rest := [each for each in batch if each not in refused]:
                self._check_batch(mode, rest, records, expected)
        else:
            for half in (batch[::2], batch[1::2]):
                self._check_batch(mode, half, records, expected)

    def _compare(self, mode, function, program, records, results):
        self.counts["compiled"] += 1
        for record, (expected, left, met) in zip(records, results, strict=True):
            actual, changed = _outcome(function, record, program)
            if repr(actual) == repr(expected) and (
                "r." not in program or repr(changed) == repr(left)
            ):
                self.counts["same"] += 1
            elif is_allowed(mode, met, program, expected, actual) or _seeks_nan(program, record):
                self.counts["listed"] += 1
            else:
                names = [name for name in programs.FIELDS if re.search(rf"\b{name}\b", program)]
                values = {
                    name: [getattr(r, name) for r in (record, changed, left)] for name in names
                }
                given = {
                    name: v[0] if len(set(map(repr, v))) == 1 else v for name, v in values.items()
                }
                self.faults.append(
                    f"{mode}: {program!r} gave {actual}, not {expected}, for {given}"
                )
                return


def main(run, count):
    gc.set_threshold(200_000)
    modes = ("exact", "unchecked", "exact", "checked", "exact", "unchecked", "njit")
    for turn, _ in enumerate(range(0, count, 600)):
        run.check(modes[turn % len(modes)], 600)
        print(*run.faults, sep="\n", end="\n" * bool(run.faults), flush=True)
        run.counts["faults"] += len(run.faults)
        run.faults.clear()
    print(f"{len(run.seen)} programs, {len(run.refused)} refused, {dict(run.counts)}")
    print(f"{time.process_time():.0f} s")
    return run


if __name__ == "__main__":
    sys.exit(bool(main(Run(int(sys.argv[1])), int(sys.argv[2])).counts["faults"]))
