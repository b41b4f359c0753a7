"""Reference counts as LLVM instructions, and as calls of csrc/runtime/memory/counts.c."""

from __future__ import annotations

from collections.abc import Sequence

from packed import _core
from packed._compiler import ir
from packed._compiler.llvm.writer import Writer, emits

_COUNT_BITS, _MOST_HELD = _core.runtime["INLINE_COUNT_BITS"], _core.runtime["MOST_HELD"]


def _room(writer: Writer) -> str:
    """Where the frame holds objects."""
    if writer.held is None:
        writer.held = f"ptr {writer.slot(8 * _MOST_HELD)}"
        writer.slots.append(f"store ptr null, {writer.held}{writer.tag('frame')}")
    return writer.held


def _call_with_room(writer: Writer, routine: str, atoms: Sequence[ir.Atom]) -> None:
    absent = [ir.NO_OBJECT] * (len(ir.Routine.named(routine).parameters) - 1 - len(atoms))
    writer.call(routine, _room(writer), writer.listed([*atoms, *absent]))


def sweep(writer: Writer, live: Sequence[ir.Atom] = ()) -> None:
    if writer.is_cold:
        return _call_with_room(writer, "release_beside", [ir.NO_OBJECT, *live])
    first = writer.let(f"load ptr, {_room(writer)}{writer.tag('frame')}")
    with writer.unless(writer.let(f"icmp eq ptr {first}, null")):
        _call_with_room(writer, "release_beside", [ir.NO_OBJECT, *live])


def _release(writer: Writer, operands: Sequence[ir.Atom], alone: str, beside: str) -> None:
    if len(operands) > 1:
        _call_with_room(writer, beside, operands)
    else:
        writer.call(alone, writer.listed(operands))


@emits("incref decref")
def _count(writer: Writer, operation: ir.Operation) -> None:
    """An incref or a decref. It is a call in cold code, where size matters more than speed."""
    target, is_decref = writer.typed(operation.operands[0]), operation.opcode == "decref"
    word, tag = f"i{_COUNT_BITS}", writer.access_tag(ir.Access(ir.Region.COUNT))
    if writer.is_cold or not _COUNT_BITS:
        if is_decref:
            return _release(writer, operation.operands, "release_object", "release_beside")
        writer.call("retain_object", target)
        writer.lines[-1] += tag
        return
    start, end = writer.label, writer.name("l")
    if _may_be_null(writer, operation.operands[0]):
        writer.leave_if(writer.let(f"icmp eq {target}, null"), end, None)
    count = writer.let(f"load {word}, {target}{tag}")
    if _COUNT_BITS == 32:  # an immortal object's count is negative
        writer.leave_if(writer.let(f"icmp slt {word} {count}, 0"), end, None)
    changed = writer.let(f"add {word} {count}, {-1 if is_decref else 1}")
    writer.do(f"store {word} {changed}, {target}{tag}")
    if is_decref:
        with writer.aside() as last:
            _release(writer, operation.operands, "free_object", "free_beside")
            writer.do(f"br label %{end}")
        writer.branch(writer.let(f"icmp eq {word} {changed}, 0"), last, end, False)
        writer.start(end)
    elif writer.label != start:
        writer.do(f"br label %{end}")
        writer.start(end)


def _may_be_null(writer: Writer, reference: ir.Atom) -> bool:
    source = writer.flow.definitions.get(reference)
    is_tested = source is not None and source.on_error is not None and source.opcode != "call"
    return not (is_tested or isinstance(reference, ir.ObjectAddress))


emits("hold")(lambda writer, hold: _call_with_room(writer, "hold_objects", hold.operands))
emits("sweep")(lambda writer, operation: sweep(writer, operation.operands))
