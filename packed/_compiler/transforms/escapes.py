"""Escape analysis: a new record that is only read and written goes on the stack.

References that meet at a block parameter form a group, which moves whole or not at all. LLVM then
turns the stack's bytes into registers.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator

from packed import _core
from packed._compiler import ir

_LARGEST = 512
_HEADER = object.__basicsize__
# How many of its first operands an operation uses only as addresses, which it does not keep.
_ADDRESSES = {"offset": 1, "load": 1, "store": 1, "zero": 1, "copy": 2, "icmp": 2}

Making = dict[ir.Atom, ir.Operation]  # by the new record


def class_made(operation: ir.Operation) -> type | None:
    """The class of the record that it makes, if nothing happens when one of those is freed."""
    if operation.opcode == "routine" and operation.name == "blank_record":
        match operation.operands[0]:
            case ir.ObjectAddress(_, type() as cls) if _core.runtime["body_offset"](cls) == _HEADER:
                info = _info_of(cls)
                # Such a record's bytes are in two regions, so they are not zeroed word by word.
                is_mixed = info.frozen and any(field.info.has_views for field in info.fields)
                return None if info.holds_pointers or is_mixed or info.size > _LARGEST else cls
    return None


def _info_of(cls: object) -> _core.TypeInfo:
    info = _core.class_info(cls)
    assert info is not None
    return info


def stack_records(function: ir.Function) -> None:
    flow = ir.Flow(function)
    making: Making = {o.result: o for o in ir.operations_in(flow.blocks) if class_made(o)}
    if not making:
        return
    groups = _without_overlaps(list(_groups(making, flow)), making, flow)
    # Each comes with an operation that makes one of its group.
    moved = {each: making[group[0]] for group in groups for each in group}
    for block in flow.blocks:
        for each in block.take_operations():
            if each.results and each.result in moved:
                _on_the_stack(each, ir.Emitter(block))
                continue
            if each.opcode == "keep":
                each.operands = tuple(atom for atom in each.operands if atom not in moved)
            elif handler := each.opcode == "leave" and each.on_error:
                out = ir.Emitter(block, lambda: handler)
                passed = dict.fromkeys(atom for atom in each.operands if atom in moved)
                copies = {atom: _onto_the_heap(atom, moved[atom], out) for atom in passed}
                each.operands = ir.renamed(each.operands, copies)
            block.operations.append(each)
        for edge in block.edges:
            edge.arguments = tuple(
                ir.NULL if to in moved and isinstance(atom, ir.Literal) else atom
                for to, atom in edge.bindings()
            )
    for variable in moved:
        assert isinstance(variable, ir.Variable)
        variable.kind = "ptr"


def _users(atom: ir.Atom, opcode: str, flow: ir.Flow) -> list[ir.Operation]:
    return [it for it in flow.users[atom] if isinstance(it, ir.Operation) and it.opcode == opcode]


def _with_addresses(records: Iterable[ir.Atom], flow: ir.Flow) -> list[ir.Atom]:
    """The records, and the addresses that are taken from them."""
    return ir.reachable(records, lambda atom: [it.result for it in _users(atom, "offset", flow)])


def _escapes(atom: ir.Atom, user: ir.Operation | ir.Edge) -> bool:
    if isinstance(user, ir.Edge) or user.opcode in ("keep", "leave"):
        return atom.kind != "ref"  # an exit is given a copy on the heap
    return atom in user.operands[_ADDRESSES.get(user.opcode, 0) :]


def _groups(making: Making, flow: ir.Flow) -> Iterator[list[ir.Atom]]:
    """Those that hold only new records, none of which escapes. Each starts with a new record."""

    def meeting(atom: ir.Atom) -> list[ir.Atom]:
        given = (each for each in flow.inputs.get(atom, ()) if not isinstance(each, ir.Literal))
        return [*given, *flow.takers[atom]]

    seen: set[ir.Atom] = set()
    for record in (each for each in making if each not in seen):
        seen.update(group := ir.reachable([record], meeting))
        are_new = all(each in making or each in flow.inputs for each in group)
        uses = (_escapes(a, user) for a in _with_addresses(group, flow) for user in flow.users[a])
        if are_new and not any(uses) and _can_be_copied(group, making, flow):
            yield group


def _can_be_copied(group: list[ir.Atom], making: Making, flow: ir.Flow) -> bool:
    """Whether each exit passes at most one of the group, which is surely of a known class."""
    exits = Counter(leave for each in group for leave in _users(each, "leave", flow))
    cls, *others = {class_made(making[each]) for each in group if each in making}
    may_be_null = any(isinstance(a, ir.Literal) for it in group for a in flow.inputs.get(it, ()))
    is_plain = not (others or may_be_null or _info_of(cls).frozen)
    return not exits or (is_plain and max(exits.values()) == 1)


def _without_overlaps(
    groups: list[list[ir.Atom]], making: Making, flow: ir.Flow
) -> list[list[ir.Atom]]:
    """Each operation has one slot, so its last record must be dead when it makes the next."""
    if all(len(group) == 1 for group in groups):
        return groups
    liveness, live = ir.Liveness(flow.blocks), dict[ir.Operation, int]()
    for block in flow.blocks:
        if not making.keys().isdisjoint(block.defined()):
            live.update(zip(block.operations, liveness.before_each(block), strict=False))

    def overlaps(group: list[ir.Atom]) -> bool:
        carried = liveness.set_of(_with_addresses(flow.inputs.keys() & group, flow))
        return any(live[making[each]] & carried for each in group if each in making)

    return [group for group in groups if not overlaps(group)]


def _on_the_stack(making: ir.Operation, out: ir.Emitter) -> None:
    """Makes a zeroed record instead, with as much of a header as compiled code reads."""
    record, info = making.result, _info_of(class_made(making))
    body = range(_HEADER + 8, _HEADER + 8 + info.size, 8)
    out.block.operations.append(ir.Operation("slot", (record,), (), body.start + 8 * len(body)))
    cls = out.offset(ir.address_of(class_made(making)), 0)  # which also keeps the class alive
    out.store(cls, record, "PyObject.ob_type", ir.FIXED)
    out.store(ir.word(0), record, _HEADER, ir.FIXED)
    for at in body:
        out.store(ir.word(0), record, at, ir.OBJECT if info.frozen else ir.DATA)


def _onto_the_heap(record: ir.Atom, making: ir.Operation, out: ir.Emitter) -> ir.Atom:
    """A copy of a record on the stack, made as that would have been."""
    made, size = out.routine("blank_record", *making.operands), _info_of(class_made(making)).size
    to, source = out.offset(made, _HEADER), out.offset(record, _HEADER)
    out.store(out.load("i64", source, 0, ir.DATA), to, 0, ir.DATA)
    out.do("copy", out.offset(to, 8), out.offset(source, 8), ir.word(size), detail=False)
    return made
