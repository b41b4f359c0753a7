"""Every stage of the compiler, in order."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from inspect import CO_GENERATOR
from linecache import getline
from pathlib import Path
from types import CodeType, FunctionType

from packed._compiler import ir, ops, transforms
from packed._compiler.errors import CompileError
from packed._compiler.frontend.graph import Unsupported
from packed._compiler.frontend.reader import TooLarge, read
from packed._compiler.infer.assumptions import Assumptions
from packed._compiler.infer.findings import Fallback
from packed._compiler.infer.program import infer
from packed._compiler.llvm.machine_code import compile_module
from packed._compiler.options import Options
from packed._compiler.runtime.dispatcher import Version, compiling
from packed._compiler.runtime.interrupts import holding_back_ctrl_c, holding_back_signals
from packed._compiler.runtime.watches import Change
from packed._compiler.transforms import side_exits

# Each is given the name of a stage and a function that has been through it. The tests add one.
observers: list[Callable[[str, ir.Function], None]] = []


def compile_version(
    function: FunctionType,
    arguments: tuple[object, ...],
    options: Options,
    changed: frozenset[Change],
) -> Version | None:
    """Machine code for arguments like these, or None if the function is to be interpreted."""
    code = function.__code__
    # 1. Bytecode to untyped statements. Each function that this one calls is read as it is reached.
    try:
        read(code)
    except TooLarge as reason:
        raise CompileError(f"{code.co_qualname} must be split up: {reason}") from None
    except Unsupported as reason:
        if options.strict:
            raise CompileError(f"{code.co_qualname} is interpreted: {reason}") from None
        return None
    if code.co_flags & CO_GENERATOR:
        return None  # it is compiled where a compiled loop takes its items
    # 2. Statements to typed IR, by the rules in `ops`.
    ops.load()
    assumptions = Assumptions(refuted={*changed})
    entry, types, findings = infer(
        function, arguments, options, assumptions, with_findings=options.strict
    )
    if options.strict:
        _refuse_slow_loops(code, findings.slow_calls(entry))
    # 3. IR to better IR, with its reference counts written out.
    transforms.run(entry, options, _tell_observers)
    # 4. IR to machine code.
    cache = _cache_folder(function) if options.cache else None
    return version_of(entry, types, assumptions, cache)


def version_of(
    entry: ir.Function, types: Sequence[object], assumptions: Assumptions, cache: Path | None = None
) -> Version:
    generals, stubs = side_exits.detach(entry)
    machine_code = compile_module(entry, cache, list(stubs))
    for stub, address in zip(stubs.values(), machine_code.addresses[1:], strict=True):
        stub.address = address
    for general in generals:
        general.compile = partial(_compile_general, cache)
    watches, signature = tuple(assumptions.watches.values()), tuple(map(str, types))
    code, runs_python = machine_code, not assumptions.holds("no Python")
    return Version(code.address, watches, signature, code.llvm, code, runs_python)


def _compile_general(cache: Path | None, general: side_exits.General) -> None:
    """5. When a guess is first wrong, stages 3 and 4 again for the rest of that function."""

    def work() -> None:
        entry = transforms.run_on_general(general, _tell_observers)
        machine_code = compile_module(entry, cache, [entry])
        if not general.address:  # a finalizer may have needed it meanwhile
            general.address, general.owner = machine_code.address, machine_code

    if general.address:  # another thread has had the lock
        return
    # A timer's handler that needs this very code would otherwise start it again at each tick.
    holding_back = holding_back_signals if general.is_begun else holding_back_ctrl_c
    general.is_begun = True
    with holding_back():
        compiling(work, general.function.name)


def _refuse_slow_loops(code: CodeType, fallbacks: list[Fallback]) -> None:
    found = sorted(
        {
            (place.code.co_filename, place.line, what)
            for place, what, repeats in fallbacks
            if repeats
        }
    )
    if found:
        lines = (
            f'  File "{file}", line {line}: {what}\n    {getline(file, line).strip()}'.rstrip()
            for file, line, what in found
        )
        heading = f"{code.co_qualname} has strict=True, but its loops would call the interpreter:"
        raise CompileError("\n".join([heading, *lines]))


def _tell_observers(stage: str, function: ir.Function) -> None:
    for observer in observers:
        observer(stage, function)


def _cache_folder(function: FunctionType) -> Path | None:
    source = Path(function.__code__.co_filename)
    return source.parent / "__pycache__" if source.is_file() else None
