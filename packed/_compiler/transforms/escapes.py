"""Escape analysis: a new record that is only read and written goes on the stack.

References that meet at a block parameter form a group, which moves whole or not at all. LLVM then
turns the stack's bytes into registers.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from packed import _core
from packed._compiler import ir

_LARGEST = 512
_DATA = ir.Access(ir.Region.DATA)
_HEADER = object.__basicsize__
# How many of its first operands an operation uses only as addresses, which it does not keep.
_ADDRESSES = {"offset": 1, "load": 1, "store": 1, "zero": 1, "copy": 2, "icmp": 2}


def _calls(operation: ir.Operation, name: str) -> bool:
    return isinstance(operation.detail, ir.Routine) and operation.detail.name == name


def class_made(operation: ir.Operation) -> type | None:
    """The class of the record that it makes, if nothing happens when one of those is freed."""
    if not (
        _calls(operation, "blank_record") and isinstance(operation.operands[0], ir.ObjectAddress)
    ):
        return None
    cls = operation.operands[0].value
    assert isinstance(cls, type)
    info = _info_of(cls)
    is_bare = _core.runtime["body_offset"](cls) == _HEADER
    return cls if is_bare and not info.holds_pointers and info.size <= _LARGEST else None


def _kept_by(operation: ir.Operation) -> tuple[ir.Atom, ...]:
    if operation.opcode in ("keep", "leave"):  # an exit is given a copy on the heap
        return tuple(each for each in operation.operands if each.kind != "ref")
    return operation.operands[_ADDRESSES.get(operation.opcode, 0) :]


class _Uses:
    """Where each variable of a function flows."""

    def __init__(self, blocks: list[ir.Block]) -> None:
        self.blocks, self.escaping = blocks, set[ir.Atom]()
        self.meeting: dict[ir.Atom, list[ir.Atom]] = defaultdict(list)
        self.within: dict[ir.Atom, list[ir.Atom]] = defaultdict(
            list
        )  # the addresses taken from each
        self.parameters: set[ir.Atom] = {each for block in blocks[1:] for each in block.parameters}
        self.exits = [b.operations[-1] for b in blocks if b.operations[-1].opcode == "leave"]
        self.nullable: set[ir.Atom] = set()
        for block in blocks:
            for operation in block.operations:
                self.escaping.update(_kept_by(operation))
                if operation.opcode == "offset":
                    self.within[operation.operands[0]] += operation.results
            for edge in block.edges:
                for parameter, argument in zip(edge.block.parameters, edge.arguments, strict=True):
                    if argument.kind != "ref":
                        self.escaping.add(argument)
                    elif isinstance(argument, ir.Literal):
                        self.nullable.add(parameter)
                    else:
                        self.meeting[parameter].append(argument)
                        self.meeting[argument].append(parameter)


def _closure(start: list[ir.Atom], following: dict[ir.Atom, list[ir.Atom]]) -> set[ir.Atom]:
    found, pending = set(start), list(start)
    while pending:
        new = [each for each in following.get(pending.pop(), ()) if each not in found]
        found.update(new)
        pending += new
    return found


def _groups(uses: _Uses, made: dict[ir.Atom, type]) -> Iterator[set[ir.Atom]]:
    """Those that hold only new records, none of which escapes."""
    seen: set[ir.Atom] = set()
    for record in made:
        if record not in seen:
            group = _closure([record], uses.meeting)
            seen |= group
            are_new = all(each in made or each in uses.parameters for each in group)
            stays = are_new and uses.escaping.isdisjoint(_closure([*group], uses.within))
            if stays and _can_be_copied(group, uses, {made[each] for each in group & made.keys()}):
                yield group


def _can_be_copied(group: set[ir.Atom], uses: _Uses, classes: set[type]) -> bool:
    """Whether each exit passes at most one of the group, which is surely of a known class."""
    most = max((len(group.intersection(each.operands)) for each in uses.exits), default=0)
    is_plain = len(classes) == 1 and uses.nullable.isdisjoint(group)
    return most == 0 or (most == 1 and is_plain and not _info_of(*classes).frozen)


def _info_of(cls: object) -> _core.TypeInfo:
    info = _core.class_info(cls)
    assert info is not None
    return info


def _onto_the_heap(record: ir.Atom, making: ir.Operation, out: ir.Emitter) -> ir.Atom:
    """A copy of a record on the stack, made as that would have been."""
    assert isinstance(making.detail, ir.Routine)
    made, size = out.routine(making.detail, *making.operands), _info_of(class_made(making)).size
    to, source = (out.emit("offset", "ptr", each, ir.word(_HEADER)) for each in (made, record))
    out.do("store", to, out.emit("load", "i64", source, detail=_DATA), detail=_DATA)
    to, source = (out.emit("offset", "ptr", each, ir.word(8)) for each in (to, source))
    out.do("copy", to, source, ir.word(size), detail=False)
    return made


def _without_overlaps(uses: _Uses, groups: list[set[ir.Atom]]) -> list[set[ir.Atom]]:
    """Each operation has one slot, so its last record must be dead when it makes the next."""
    if all(len(group) == 1 for group in groups):
        return groups
    liveness, overlapping = ir.Liveness(uses.blocks), set()
    numbers = {record: n for n, group in enumerate(groups) for record in group}
    carried = [liveness.set_of(_closure([*g & uses.parameters], uses.within)) for g in groups]
    for block in uses.blocks:
        if any(each.results and each.results[0] in numbers for each in block.operations):
            for operation, live in zip(block.operations, liveness.before_each(block), strict=False):
                number = numbers.get(operation.results[0]) if operation.results else None
                if number is not None and live & carried[number]:
                    overlapping.add(number)
    return [group for number, group in enumerate(groups) if number not in overlapping]


def _on_the_stack(record: ir.Variable, cls: type) -> list[ir.Operation]:
    """A zeroed record, with as much of a header as compiled code reads."""
    info, body, fixed = _info_of(cls), _HEADER + 8, ir.Access(ir.Region.FIXED)
    words: list[tuple[int, ir.Atom, ir.Access]] = [
        (_core.runtime["PyObject.ob_type"], ir.ObjectAddress("ref", cls), fixed),
        (_HEADER, ir.Literal("i64", 0), fixed),
    ]
    data = ir.Access(ir.Region.OBJECT if info.frozen else ir.Region.DATA)
    words += [(body + at, ir.Literal("i64", 0), data) for at in range(0, info.size, 8)]
    operations = [ir.Operation("slot", (record,), (), words[-1][0] + 8)]
    for at, value, access in words:
        if value.kind == "ref":  # which also keeps the class alive
            operations.append(
                ir.Operation("offset", (ir.Variable("ptr"),), (value, ir.Literal("i64", 0)))
            )
            value = operations[-1].results[0]
        address = ir.Variable("ptr")
        operations.append(ir.Operation("offset", (address,), (record, ir.Literal("i64", at))))
        operations.append(ir.Operation("store", (), (address, value), access))
    return operations


def stack_records(function: ir.Function) -> None:
    blocks = function.blocks()
    operations = (each for block in blocks for each in block.operations if each.opcode == "routine")
    making: dict[ir.Atom, ir.Operation] = {o.results[0]: o for o in operations if class_made(o)}
    made = {record: cls for record, each in making.items() if (cls := class_made(each))}
    if not made:
        return
    uses = _Uses(blocks)
    moved: dict[ir.Atom, ir.Operation] = {}  # each with an operation that makes one of its group
    for group in _without_overlaps(uses, list(_groups(uses, made))):
        moved |= dict.fromkeys(group, making[next(iter(group & making.keys()))])
    for block in blocks if moved else ():
        before, block.operations = block.operations, []
        for operation in before:
            if operation.results and operation.results[0] in moved:
                block.operations += _on_the_stack(operation.results[0], made[operation.results[0]])
            else:
                if operation.opcode == "keep":
                    operation.operands = tuple(a for a in operation.operands if a not in moved)
                elif handler := operation.opcode == "leave" and operation.on_error:
                    out = ir.Emitter(block, lambda: handler)
                    passed = dict.fromkeys(each for each in operation.operands if each in moved)
                    copies = {each: _onto_the_heap(each, moved[each], out) for each in passed}
                    operation.operands = ir.renamed(operation.operands, copies)
                block.operations.append(operation)
        for edge in block.edges:
            edge.arguments = tuple(
                ir.Literal("ptr", 0) if to in moved and isinstance(atom, ir.Literal) else atom
                for to, atom in zip(edge.block.parameters, edge.arguments, strict=True)
            )
    for variable in moved:
        assert isinstance(variable, ir.Variable)
        variable.kind = "ptr"
