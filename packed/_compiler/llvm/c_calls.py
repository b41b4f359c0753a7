"""The operations that call C, most of them through csrc/runtime/calls.c."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from packed import _core
from packed._compiler import ir
from packed._compiler.llvm.module import WRITTEN
from packed._compiler.llvm.writer import Writer

_LETTERS = {"i1": "b", "i32": "h", "i64": "i", "i128": "w", "f64": "f", "ptr": "o", "ref": "o"}


def _variadic(
    writer: Writer, name: str, fixed: Sequence[ir.Atom], arguments: Sequence[ir.Atom]
) -> str:
    """The text of a call that passes a format, the fixed operands, and the arguments."""
    letters = "".join(_LETTERS[argument.kind] for argument in arguments)
    passed = [f"ptr {writer.module.string(letters)}", *map(writer.typed, fixed)]
    for argument in arguments:
        typed = writer.typed(argument)
        if argument.kind == "i1":
            passed.append("i32 " + writer.let(f"zext {typed} to i32"))
        elif argument.kind == "i128":
            halves = (writer.value(argument), writer.let(f"lshr {typed}, 64"))
            passed += ["i64 " + writer.let(f"trunc i128 {half} to i64") for half in halves]
        else:
            passed.append(typed)
    callee = writer.module.routine(
        ir.Routine.named(name), "cold" * (name == "fail_check"), is_variadic=True
    )
    return f"call {callee}({', '.join(passed)})"


def _leave_on_error(writer: Writer, operation: ir.Operation, kind: str | None, result: str) -> None:
    test = f"eq ptr {result}, null" if kind in ("ptr", "ref") else f"slt {kind} {result}, 0"
    writer.leave_if(writer.let(f"icmp {test}"), writer.handler(operation.on_error))


def _invoke(writer: Writer, operation: ir.Operation) -> str:
    function, *arguments = operation.operands
    names = ir.ObjectAddress("ref", operation.detail) if operation.detail else ir.Literal("ref", 0)
    result = writer.let(_variadic(writer, "invoke_object", [function, names], arguments))
    _leave_on_error(writer, operation, "ref", result)
    return result


def _check(writer: Writer, operation: ir.Operation) -> None:
    condition, function, *arguments = operation.operands
    assert operation.on_error is not None
    call = _variadic(writer, "fail_check", [function], arguments)
    if (key := (call, operation.on_error)) not in writer.failures:
        with writer.aside() as writer.failures[key]:
            writer.do(call)
            writer.do(f"br label %{writer.handler(operation.on_error)}")
    failure, following = writer.failures[key], writer.name("l")
    definition = writer.flow.definitions.get
    whole, *others = ir.Condition(condition, True).necessary(definition)
    usual, truth = whole.sufficient(definition)
    if not others and usual is not whole.atom:  # so that the other alternatives are seldom computed
        rest = writer.name("l")
        writer.branch(
            writer.value(usual), *((following, rest) if truth else (rest, following)), truth
        )
        writer.start(rest)
    if isinstance(operation.detail, ir.Routine):
        rescue = writer.name("l")
        writer.branch(writer.value(condition), following, rescue, True)
        writer.start(rescue)
        answer = writer.let(writer.call(operation.detail, writer.listed(arguments), "cold"))
        writer.branch(writer.let(f"icmp ne i32 {answer}, 0"), following, failure)
    else:
        writer.branch(writer.value(condition), following, failure, True)
    writer.start(following)


def _routine(writer: Writer, operation: ir.Operation) -> str | None:
    routine = operation.detail
    assert isinstance(routine, ir.Routine)
    call = writer.call(routine, writer.listed(operation.operands))
    if routine.result is None:
        writer.do(call)
        return None
    result = writer.let(call)
    if operation.on_error:
        _leave_on_error(writer, operation, routine.result, result)
    return result


def _signalled(writer: Writer, operation: ir.Operation) -> str:
    """As after a poll, data is read afresh, so that a loop can wait for another process."""
    writer.do('call void asm sideeffect "", "~{memory}"()' + writer.module.alias_tag(WRITTEN))
    return _is_flag_set(writer, operation)


def _is_flag_set(writer: Writer, operation: ir.Operation) -> str:
    tag = writer.module.alias_tag(("signals",))
    flag = writer.let(f"load volatile i32, {writer.typed(ir.Symbol('signal_flag'))}{tag}")
    if operation.detail:
        failed = writer.let(f"load volatile i32, {writer.typed(ir.Symbol('failed_loops'))}{tag}")
        flag = writer.let(f"or i32 {flag}, {failed}")
    return writer.let(f"icmp ne i32 {flag}, 0")


def _poll(writer: Writer, operation: ir.Operation) -> None:
    with writer.unless(writer.let(f"xor i1 {_is_flag_set(writer, operation)}, true")):
        routine = "poll_chunk" if operation.detail else "handle_signals"
        status = writer.let(writer.call(routine, attributes="cold"))
        _leave_on_error(writer, operation, "i32", status)
        if operation.operands:
            status = writer.let(_variadic(writer, "check_steady", [], operation.operands))
            _leave_on_error(writer, operation, "i32", status)


def _check_stack(writer: Writer, operation: ir.Operation) -> None:
    """As `pk_has_stack` does, it asks only about a chunk of the stack that is not known as safe."""
    let, module = writer.let, writer.module
    address = let(f"ptrtoint ptr {writer.slot(1)} to i64")
    chunk = let(f"lshr i64 {address}, {_core.runtime['SAFE_CHUNK_SHIFT']}")
    index = let(f"urem i64 {chunk}, {_core.runtime['SAFE_CHUNK_COUNT']}")
    entry = let(f"getelementptr i64, {writer.typed(ir.Symbol('safe_chunks'))}, i64 {index}")
    known = let(f"load atomic i64, ptr {entry} unordered, align 8{module.alias_tag(('stack',))}")
    with writer.unless(let(f"icmp eq i64 {known}, {chunk}")):
        status = let(writer.call("check_stack", f"i64 {address}", "cold"))
        _leave_on_error(writer, operation, "i32", status)


def _trace(writer: Writer, operation: ir.Operation) -> None:
    place = operation.detail
    assert isinstance(place, ir.Place)
    frame = ir.ObjectAddress("ref", writer.module.frame_at(place))
    writer.do(writer.call("add_traceback", writer.typed(frame), "cold"))


def _catch(writer: Writer, operation: ir.Operation) -> str:
    return writer.let(writer.call("catch_exception"))


def _throw(writer: Writer, operation: ir.Operation) -> None:
    writer.do(writer.call("throw_exception", writer.listed(operation.operands), "cold"))


EMITTERS: dict[str, Callable[[Writer, ir.Operation], str | None]] = {
    "invoke": _invoke,
    "check": _check,
    "routine": _routine,
    "poll": _poll,
    "signalled": _signalled,
    "check_stack": _check_stack,
    "trace": _trace,
    "catch": _catch,
    "throw": _throw,
}
