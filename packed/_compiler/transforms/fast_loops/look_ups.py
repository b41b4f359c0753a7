"""Has a loop that looks up `keys[i]` in a large table prefetch for a batch of keys at a time.

A batch is the rest of an aligned window of memory, which lies within one page. So reading it cannot
fault, even if the loop's limit is beyond the last key. What is read serves only as a hint.
"""

from __future__ import annotations

from packed._compiler import ir
from packed._compiler.transforms.effects import written_by

_BATCH, _PAGE = 64, 4096
_LEAST_ENTRIES = 200_000  # a table of fewer is likely to be in cache


def prefetch_look_ups(function: ir.Function) -> None:
    flow = ir.Flow(function)
    for loop in flow.loops.values():
        for each in loop.operations():
            if each.opcode == "found" and (counter := flow.counter(loop)):
                _prefetch_batches(ir.Flow(function), counter, each)


def _prefetch_batches(flow: ir.Flow, counter: ir.Counter, hit: ir.Operation) -> None:
    """The code goes where a key has been found, so a loop of misses pays nothing."""
    size, table, info, key = hit.operands
    while (load := flow.definitions.get(key)) and load.opcode in ("sext", "zext", "trunc"):
        key = load.operands[0]
    if not (load and load.opcode == "load" and key.kind in ("i32", "i64")):
        return
    base, field, stride = _stepping(flow, load.operands[0], counter)
    width, start, end = int(key.kind[1:]) // 8, flow.block_of(load), flow.block_of(hit)
    blocks = ir.reachable([end], lambda each: () if each is start else flow.predecessors[each])
    may_free_keys = any(it.opcode != "store" and written_by(it) for it in ir.operations_in(blocks))
    if may_free_keys or not width <= stride <= _PAGE // 8:
        return
    window = min(_BATCH << stride.bit_length() - 1, _PAGE)
    code, rest = ir.Emitter(end), ir.cut_at(end, hit)
    code.go_on_if(code.compare("uge", size, _LEAST_ENTRIES), True, rest, is_usual=False)
    # No change. Given the plain counter, LLVM steps more registers, at a small table's expense.
    index = code.binary("or", counter.variable, code.binary("lshr", size, 32))
    distance = code.binary("add", code.binary("mul", index, stride), field)
    address = code.emit("offset", "ptr", base, distance)
    within = code.binary("and", code.emit("ptrtoint", "i64", address), window - 1)
    code.go_on_if(code.compare("ult", within, stride), True, rest, is_usual=False)
    fitting = code.binary("udiv", code.binary("sub", window, within), stride)
    count = code.math("umin", fitting, code.binary("sub", counter.limit, index))
    fetched = code.routine("fetch_keys", table, info, address, width, stride, count)
    code.do("prefetch", fetched)  # LLVM would drop a call that only reads, if nothing used it
    code.jump(rest)


def _stepping(flow: ir.Flow, address: ir.Atom, counter: ir.Counter) -> tuple[ir.Atom, int, int]:
    """An address as `base + field + counter * stride`."""
    match flow.definitions.get(address):
        case ir.Operation("offset", _, (row, ir.Literal(_, more))):
            base, field, stride = _stepping(flow, row, counter)
            return base, field + int(more), stride
        case ir.Operation("offset", _, (base, distance)):
            match flow.definitions.get(distance):
                case ir.Operation("mul", _, (counter.variable, ir.Literal(_, size))):
                    return base, 0, int(size)
    return address, 0, 0
