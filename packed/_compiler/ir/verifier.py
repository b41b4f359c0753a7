"""Tests that a function keeps the promises of `nodes.py` and `opcodes.py`."""

from __future__ import annotations

import re
from collections.abc import Hashable, Iterable
from functools import lru_cache

from packed._compiler.ir.effects import Effect, Routine
from packed._compiler.ir.kinds import Kind, width_of
from packed._compiler.ir.nodes import Atom, Block, Function, Literal, Operation, Variable
from packed._compiler.ir.opcodes import OPCODES, TERMINATORS
from packed._compiler.ir.printer import show

# The words of signatures: those that stand for one kind throughout, and those that need not.
_BOUND = {"int": r"i\d+", "float": "f32|f64", "value": r"i\d+|f32|f64|ptr"}
_FREE = {"address": "ptr|ref", "argument": "i1|i64|i128|f64|ptr|ref", "any": r"\w+"}
_LANES = r"x\d+"
_EDGE_COUNTS = {"jump": 1, "branch": 2}


class InvalidIR(Exception):
    """A fault in the compiler, not in the program that it was given."""


def verify(function: Function) -> None:
    blocks, passed = function.blocks(), _passed_in(function.results, function.effects)
    try:
        for block in blocks:
            _verify_operations(block, function, passed)
            _verify_edges(block)
        _verify_definitions(blocks)
        if function.uncounted is not None:
            _verify_counts(blocks, function.uncounted)
            for block in blocks:
                _verify_addresses(block)
    except InvalidIR as error:
        raise InvalidIR(f"{error}, in\n{show(function)}") from None


def _require(condition: object, fault: str) -> None:
    if not condition:
        raise InvalidIR(fault)


def _kinds(atoms: Iterable[Atom]) -> str:
    return " ".join([atom.kind for atom in atoms])


@lru_cache(maxsize=256)
def _passed_in(results: tuple[Kind, ...], effects: Effect) -> set[Hashable]:
    """The forms of the operations that have passed, in functions of this sort."""
    return set()


def _verify_operations(block: Block, function: Function, passed: set[Hashable]) -> None:
    """Tests each form once. A form is all that `_verify_operation` reads of an operation."""
    _require(block.operations, "a block is empty")
    last = block.operations[-1]
    for operation in block.operations:
        detail, handler = operation.detail, operation.on_error
        form: list[object] = [operation.opcode, operation is last]
        form.append(handler and len(handler.parameters))
        for atom in operation.operands:
            form.append(atom.kind)
        form.append(type(detail))
        for result in operation.results:
            form.append(result.kind)
        if type(detail) is Routine:
            form += detail.effects, detail.parameters, detail.result
        elif type(detail) is Function:
            form += detail.effects, _kinds(detail.entry.parameters), detail.results
        if (key := tuple(form)) not in passed:
            _verify_operation(operation, function, operation is last)
            passed.add(key)


def _verify_edges(block: Block) -> None:
    opcode = block.operations[-1].opcode
    if len(block.edges) != _EDGE_COUNTS.get(opcode, 0):
        raise InvalidIR(f"{opcode} has {len(block.edges)} edges")
    for edge in block.edges:
        if edge.arguments or edge.block.parameters:
            given, wanted = _kinds(edge.arguments), _kinds(edge.block.parameters)
            if given != wanted:
                raise InvalidIR(f"an edge gives ({given}) for ({wanted})")


def _verify_addresses(block: Block) -> None:
    """No object may be released while an address within it is in use."""
    within: dict[Atom, Atom] = {}
    dangling: set[Atom] = set()
    for each in block.operations:
        if each.opcode == "offset":
            within[each.result] = within.get(each.operands[0], each.operands[0])
            if each.operands[0] in dangling:
                dangling.add(each.result)
        elif each.opcode == "decref":
            dangling.update(at for at, holder in within.items() if holder is each.operands[0])
        elif dangling and not dangling.isdisjoint(each.addresses):
            raise InvalidIR(f"a {each.opcode} is in a released object")


def _verify_operation(operation: Operation, function: Function, is_last: bool) -> None:
    opcode, detail = operation.opcode, operation.detail
    if (opcode in TERMINATORS) != is_last:
        raise InvalidIR(f"{opcode} is misplaced: a block ends in its one terminator")
    _require(opcode in OPCODES, f"{opcode} is no opcode")
    _require(OPCODES[opcode].detail in ("", type(detail).__name__), f"{opcode} lacks a detail")
    operands, results = _kinds(operation.operands), _kinds(operation.results)
    fits = _fits(opcode, _signature(operation, function), operands, results)
    if fits and opcode == "check" and isinstance(detail, Routine):
        fits = _fits(opcode, f"{_parameters(detail)} ->", _kinds(operation.operands[2:]), "")
    if not fits:
        raise InvalidIR(f"{opcode} cannot take ({operands}) and give ({results})")
    can_fail = Effect.FAILS in operation.effects
    if operation.on_error:
        _require(can_fail, f"{opcode} cannot fail and has an on_error")
        _require(not operation.on_error.parameters, "an on_error block has parameters")
    elif can_fail:
        raise InvalidIR(f"{opcode} can fail and has no on_error")
    if opcode == "unwind":
        _require(Effect.FAILS in function.effects, "a function that cannot fail unwinds")


@lru_cache(maxsize=4096)
def _fits(opcode: str, signature: str, operands: str, results: str) -> bool:
    kinds = "".join(f"{each}," for each in f"{operands} -> {results}".split())
    has_one_width = len(set(re.findall(_LANES, kinds))) <= 1
    if not (has_one_width and re.fullmatch(_pattern(signature), re.sub(_LANES, "", kinds))):
        return False
    if opcode in ("sext", "zext", "trunc"):
        before, after = width_of(operands), width_of(results)
        return before > after if opcode == "trunc" else before < after
    return True


def _pattern(signature: str) -> str:
    """A regular expression, for kinds and an arrow that are each followed by a comma."""
    seen = set()

    def expanded(found: re.Match[str]) -> str:
        word = found[0]
        if word in seen:
            return f"(?:(?P={word}),)"
        if choices := _BOUND.get(word.removesuffix("2")):
            seen.add(word)
            return f"(?:(?P<{word}>{choices}),)"
        return f"(?:(?:{_FREE.get(word, word)}),)"

    return re.sub(r"\w+|->", expanded, signature).replace(" ", "")


def _parameters(routine: Routine) -> str:
    """A routine only borrows, so an address and a reference are all one to it."""
    return " ".join("address" if kind in ("ptr", "ref") else kind for kind in routine.parameters)


def _signature(operation: Operation, function: Function) -> str:
    match operation.opcode, operation.detail:
        case "routine", Routine() as routine:
            return f"{_parameters(routine)} -> {routine.result or ''}"
        case "call", Function() as callee:
            return f"{_kinds(callee.entry.parameters)} -> {' '.join(callee.results)}"
        case "parallel", Function() as callee:
            return f"i64 i64 {_kinds(callee.entry.parameters[3:])} ->"
        case "return", _:
            return f"{' '.join(function.results)} ->"
    return OPCODES[operation.opcode].signature


def _verify_definitions(blocks: list[Block]) -> None:
    """Each variable is defined once, and on every path to each of its uses."""
    # What is sure to be defined as each block starts, with a bit for each variable's number.
    at_start: dict[Block, int] = {blocks[0]: 0}
    numbers: dict[Atom, int] = {}

    def define(variable: Variable) -> None:
        if variable in numbers:
            raise InvalidIR("a variable is defined twice")
        numbers[variable] = len(numbers)

    def use(atoms: Iterable[Atom]) -> None:
        for atom in atoms:
            if type(atom) is Variable:
                number = numbers.get(atom)
                if number is None or not (number >= first or earlier >> number & 1):
                    if any(atom in each.defined() for each in blocks):
                        raise InvalidIR(f"a definition ({atom.kind}) does not dominate its use")
                    raise InvalidIR(f"a variable of kind {atom.kind} is never defined")

    def arrive(block: Block) -> None:
        if block is blocks[0]:
            raise InvalidIR("an edge leads to the entry")
        defined = earlier | (1 << len(numbers)) - (1 << first)
        at_start[block] = at_start.get(block, defined) & defined

    # Only a loop with two entries can show that too much was assumed, and take another round.
    assumed: dict[Block, int] = {}
    while assumed != at_start:
        numbers.clear()
        for block in blocks:
            earlier = assumed[block] = at_start[block]
            first = len(numbers)  # of the block's own variables
            for variable in block.parameters:
                define(variable)
            for operation in block.operations:
                use(operation.operands)
                if operation.on_error:
                    arrive(operation.on_error)
                for variable in operation.results:
                    define(variable)
            for edge in block.edges:
                use(edge.arguments)
                arrive(edge.block)


def _verify_counts(blocks: list[Block], uncounted: set[Variable]) -> None:
    """Follows how many counts the function holds through each atom that has any."""
    at_start: dict[Block, dict[Atom, int]] = {blocks[0]: {}}
    counted: set[Atom] = set()  # variables that nothing but their own count keeps alive

    def gain(held: dict[Atom, int], atoms: Iterable[Atom]) -> None:
        for atom in atoms:
            if atom.kind == "ref" and not isinstance(atom, Literal):
                held[atom] = held.get(atom, 0) + 1

    def spend(held: dict[Atom, int], atoms: Iterable[Atom]) -> None:
        for atom in atoms:
            if atom.kind == "ref" and not isinstance(atom, Literal):
                _require(atom in held, "a count is given up that is not held")
                if left := held.pop(atom) - 1:
                    held[atom] = left

    def arrive(block: Block, held: dict[Atom, int]) -> None:
        _require(at_start.setdefault(block, held) == held, "counts differ where paths meet")

    for block in blocks:
        held = at_start[block].copy()
        for operation in block.operations:
            opcode = operation.opcode
            for atom in operation.operands:
                if atom in counted and atom not in held:
                    raise InvalidIR(f"{opcode} uses a reference that was released")
            if operation.on_error:
                arrive(operation.on_error, held.copy())
            if opcode == "incref":
                gain(held, operation.operands)
            elif opcode == "decref":
                spend(held, operation.operands[:1])
            elif opcode in {"give", "return", "unwind"}:
                spend(held, operation.operands)
            elif opcode == "leave":
                pairs = zip(operation.operands, str(operation.detail), strict=True)
                spend(held, (atom for atom, letter in pairs if letter != "b"))
            elif opcode != "borrow":
                for result in operation.results:
                    if result.kind == "ref":
                        gain(held, [result])
                        counted.add(result)
        if held and opcode in {"return", "leave", "unwind"}:
            raise InvalidIR(f"{opcode} leaks a reference")
        for edge in block.edges:
            passed = held.copy()
            if edge.arguments:
                bindings = edge.bindings()
                owners = {p: a for p, a in bindings if p.kind == "ref" and p not in uncounted}
                spend(passed, owners.values())
                gain(passed, owners)
                counted.update(owners)
            arrive(edge.block, passed)
