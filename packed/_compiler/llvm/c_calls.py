"""The operations that call C, most of them through csrc/runtime/calls.c."""

from __future__ import annotations

from collections.abc import Sequence

from packed import _core
from packed._compiler import ir
from packed._compiler.llvm.module import type_of
from packed._compiler.llvm.writer import WRITTEN, Writer, emits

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
    routine, attributes = ir.Routine.named(name), "cold" * (name == "fail_check")
    return f"call {writer.module.routine(routine, attributes, True)}({', '.join(passed)})"


@emits("check")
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
        ways = (following, rest) if truth else (rest, following)
        writer.branch(writer.value(usual), *ways, truth)
        writer.start(rest)
    if isinstance(operation.detail, ir.Routine):
        rescue = writer.name("l")
        writer.branch(writer.value(condition), following, rescue, True)
        writer.start(rescue)
        answer = writer.call(operation.detail, writer.listed(arguments), attributes="cold")
        writer.branch(writer.let(f"icmp ne i32 {answer}, 0"), following, failure)
    else:
        writer.branch(writer.value(condition), following, failure, True)
    writer.start(following)


@emits("check_stack")
def _check_stack(writer: Writer, operation: ir.Operation) -> None:
    """As `pk_has_stack` does, it asks only about a chunk of the stack that is not known as safe."""
    let = writer.let
    address = let(f"ptrtoint ptr {writer.slot(1)} to i64")
    chunk = let(f"lshr i64 {address}, {_core.runtime['SAFE_CHUNK_SHIFT']}")
    index = let(f"urem i64 {chunk}, {_core.runtime['SAFE_CHUNK_COUNT']}")
    entry = let(f"getelementptr i64, {writer.typed(ir.Symbol('safe_chunks'))}, i64 {index}")
    known = let(f"load atomic i64, ptr {entry} unordered, align 8{writer.tag('stack')}")
    with writer.unless(let(f"icmp eq i64 {known}, {chunk}")):
        status = writer.call("check_stack", f"i64 {address}", attributes="cold")
        writer.unless_failed(operation, status)


@emits("invoke")
def _invoke(writer: Writer, operation: ir.Operation) -> str:
    function, *arguments = operation.operands
    names = ir.address_of(operation.detail) if operation.detail else ir.NO_OBJECT
    result = writer.let(_variadic(writer, "invoke_object", [function, names], arguments))
    return writer.unless_failed(operation, result, "ref")


@emits("routine")
def _routine(writer: Writer, operation: ir.Operation) -> str:
    routine = operation.detail
    assert isinstance(routine, ir.Routine)
    result = writer.call(routine, writer.listed(operation.operands))
    return writer.unless_failed(operation, result, routine.result) if operation.on_error else result


@emits("look_up")
def _look_up(writer: Writer, operation: ir.Operation) -> str:
    is_of_instance = (ir.integer_in(operation.operands[2]) or 0) < 0
    routine = "look_up_attribute" if is_of_instance else "look_up_name"
    result = writer.call(routine, writer.listed(operation.operands))
    writer.lines[-1] += writer.access_tag(operation.access)
    return result


@emits("serial_of ensure_serial")
def _serial(writer: Writer, operation: ir.Operation) -> str:
    """The rare call changes nothing that compiled code can see, but for an object's count."""
    (given, number), is_of_object = operation.operands, operation.opcode == "serial_of"
    is_done, before = writer.let(f"fcmp ord {writer.typed(number)}, 0.0"), writer.label
    if not is_of_object:
        is_done = writer.let(f"or i1 {is_done}, {writer.let(f'icmp ne {writer.typed(given)}, 0')}")
    with writer.unless(is_done):
        attributes, rare = (
            "cold memory(argmem: readwrite, inaccessiblemem: readwrite)",
            writer.label,
        )
        call = ("serial_of_object", writer.typed(given)) if is_of_object else ("new_serial",)
        found = writer.call(*call, attributes=attributes)
        writer.lines[-1] += writer.access_tag(ir.Access(ir.Region.COUNT))
    usual = "0" if is_of_object else writer.value(given)
    return writer.let(f"phi i64 [{usual}, %{before}], [{found}, %{rare}]")


def _is_flag_set(writer: Writer, operation: ir.Operation) -> str:
    tag = writer.tag("signals")
    flag = writer.let(f"load volatile i32, {writer.typed(ir.Symbol('signal_flag'))}{tag}")
    if operation.detail:
        failed = writer.let(f"load volatile i32, {writer.typed(ir.Symbol('failed_loops'))}{tag}")
        flag = writer.let(f"or i32 {flag}, {failed}")
    return writer.let(f"icmp ne i32 {flag}, 0")


@emits("signalled")
def _signalled(writer: Writer, operation: ir.Operation) -> str:
    """As after a poll, data is read afresh, so that a loop can wait for another process."""
    writer.do('call void asm sideeffect "", "~{memory}"()' + writer.tag(WRITTEN))
    return _is_flag_set(writer, operation)


@emits("poll")
def _poll(writer: Writer, operation: ir.Operation) -> None:
    with writer.unless(writer.let(f"xor i1 {_is_flag_set(writer, operation)}, true")):
        routine = "poll_chunk" if operation.detail else "handle_signals"
        writer.unless_failed(operation, writer.call(routine, attributes="cold"))
        if operation.operands:
            status = writer.let(_variadic(writer, "check_steady", [], operation.operands))
            writer.unless_failed(operation, status)


@emits("trace")
def _trace(writer: Writer, operation: ir.Operation) -> None:
    frame = ir.address_of(writer.module.frame_at(*operation.places))
    writer.call("add_traceback", writer.typed(frame), attributes="cold")


@emits("throw")
def _throw(writer: Writer, operation: ir.Operation) -> None:
    writer.call("throw_exception", writer.listed(operation.operands), attributes="cold")


emits("catch")(lambda writer, operation: writer.call("catch_exception"))


@emits("parallel")
def _parallel(writer: Writer, operation: ir.Operation) -> None:
    """The pool calls a wrapper of the function, which finds the operands on this call's stack."""
    (count, chunks, *shared), callee = operation.operands, operation.callee
    name, can_fail = writer.module.names[callee], ir.Effect.FAILS in callee.effects
    types = [type_of(each.kind) for each in shared]
    struct, context = f"{{{', '.join(types)}}}", writer.name("%v")
    writer.slots.append(f"{context} = alloca {struct}")
    wrapper = f"{name}.chunk"
    lines = [f"define internal i32 {wrapper}(ptr %c, i64 %n, i64 %start, i64 %stop) nounwind {{"]
    for index, each in enumerate(shared):
        member = writer.let(f"getelementptr {struct}, ptr {context}, i32 0, i32 {index}")
        writer.do(f"store {writer.typed(each)}, ptr {member}")
        lines.append(f"%p{index} = getelementptr {struct}, ptr %c, i32 0, i32 {index}")
        lines.append(f"%a{index} = load {types[index]}, ptr %p{index}")
    passed = "".join(f", {each} %a{index}" for index, each in enumerate(types))
    result = "{i1}" if can_fail else "{}"
    lines.append(f"%r = call fastcc {result} {name}(i64 %n, i64 %start, i64 %stop{passed})")
    if can_fail:
        lines += ["%failed = extractvalue {i1} %r, 0", "%status = sext i1 %failed to i32"]
    lines += [f"ret i32 {'%status' if can_fail else 0}", "}"]
    writer.module.declare(wrapper, "\n".join(lines))
    arguments = f"ptr {wrapper}, ptr {context}, {writer.listed([count, chunks])}"
    writer.unless_failed(operation, writer.call("parallel_for", arguments))
