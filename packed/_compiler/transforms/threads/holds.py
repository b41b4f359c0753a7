"""Stops other threads from resizing the NumPy arrays that a call reads, where there is no GIL.

An array is held from where it comes into being. The call's own Python code may resize it, so all
holds are dropped for each call of Python, after which headers are read afresh in any case.
"""

from __future__ import annotations

from packed._compiler.ir.control_flow import blocks_of, operations_in, reachable_functions
from packed._compiler.ir.emitter import unwinding
from packed._compiler.ir.liveness import Liveness
from packed._compiler.ir.nodes import (
    STEADY,
    Atom,
    Function,
    ObjectAddress,
    Operation,
    Routine,
    Variable,
)
from packed._compiler.ir.opcodes import is_constant_borrow
from packed._compiler.transforms.threads.gil import Survey
from packed._compiler.transforms.threads.pins import is_arithmetic, with_sources


def hold_arrays(entry: Function) -> bool:
    """False if it reads no array."""
    bodies = [blocks_of(function) for function in reachable_functions(entry)]
    blocks = [block for body in bodies for block in body]
    operations = operations_in(blocks)
    bases: dict[Atom, Atom] = {
        o.results[0]: o.operands[0] for o in operations if o.opcode == "offset"
    }
    read = (o.operands[0] for o in operations if getattr(o.detail, "lane", None) == STEADY)
    arrays = with_sources(blocks, (bases.get(each, each) for each in read), _is_object)
    if not arrays:
        return False
    constants = {each.address: each for each in arrays if isinstance(each, ObjectAddress)}.values()
    drops = Survey(lambda each: each.opcode == "catch" or _calls_python(each))

    def holding(*atoms: Atom) -> list[Operation]:
        held = (each for each in dict.fromkeys(atoms) if each in arrays)
        return [
            Operation("routine", (Variable("i32"),), (a,), Routine.named("hold_array"), unwinding())
            for a in held
        ]

    for body in bodies:
        liveness = Liveness(body)
        for block in body:
            written = list[Operation]()
            for each, live in zip(block.operations, liveness.before_each(block)[1:], strict=True):
                if _calls_python(each):
                    written.append(Operation("routine", (), (), Routine.named("drop_arrays")))
                written.append(each)
                if drops.obstacle([each]):
                    written += holding(
                        *constants, *(bases.get(v, v) for v in liveness.members(live))
                    )
                elif not (is_constant_borrow(each) or is_arithmetic(each)):
                    written += holding(*each.results)
            block.operations = written
    entry.entry.operations[:0] = holding(*constants, *entry.entry.parameters)
    return True


def _is_object(atom: Atom) -> bool:
    return isinstance(atom, ObjectAddress) or (isinstance(atom, Variable) and atom.kind == "ref")


def _calls_python(operation: Operation) -> bool:
    if isinstance(operation.detail, Routine):
        return operation.detail.name == "call_c_method"
    return operation.opcode == "invoke" and not is_arithmetic(operation)
