"""Stops other threads from resizing the NumPy arrays that a call reads, where there is no GIL.

An array is held from where it comes into being. The call's own Python code may resize it, so all
holds are dropped for each call of Python, after which headers are read afresh in any case.
"""

from __future__ import annotations

from packed._compiler import ir
from packed._compiler.transforms.threads.gil import Survey
from packed._compiler.transforms.threads.pins import is_arithmetic, with_sources


def hold_arrays(entry: ir.Function) -> bool:
    """False if it reads no array."""
    bodies = [function.blocks() for function in ir.reachable_functions(entry)]
    blocks = [block for body in bodies for block in body]
    operations = ir.operations_in(blocks)
    bases: dict[ir.Atom, ir.Atom] = {
        o.results[0]: o.operands[0] for o in operations if o.opcode == "offset"
    }
    read = (o.operands[0] for o in operations if getattr(o.detail, "lane", None) == ir.STEADY)
    arrays = with_sources(blocks, (bases.get(each, each) for each in read), _is_object)
    if not arrays:
        return False
    constants = {
        each.address: each for each in arrays if isinstance(each, ir.ObjectAddress)
    }.values()
    drops = Survey(lambda each: each.opcode == "catch" or _calls_python(each))

    def holding(*atoms: ir.Atom) -> list[ir.Operation]:
        held = (each for each in dict.fromkeys(atoms) if each in arrays)
        return [
            ir.Operation(
                "routine",
                (ir.Variable("i32"),),
                (a,),
                ir.Routine.named("hold_array"),
                ir.unwinding(),
            )
            for a in held
        ]

    for body in bodies:
        liveness = ir.Liveness(body)
        for block in body:
            written = list[ir.Operation]()
            for each, live in zip(block.operations, liveness.before_each(block)[1:], strict=True):
                if _calls_python(each):
                    written.append(ir.Operation("routine", (), (), ir.Routine.named("drop_arrays")))
                written.append(each)
                if drops.obstacle([each]):
                    written += holding(
                        *constants, *(bases.get(v, v) for v in liveness.members(live))
                    )
                elif not (each.is_constant_borrow or is_arithmetic(each)):
                    written += holding(*each.results)
            block.operations = written
    entry.entry.operations[:0] = holding(*constants, *entry.entry.parameters)
    return True


def _is_object(atom: ir.Atom) -> bool:
    return isinstance(atom, ir.ObjectAddress) or (
        isinstance(atom, ir.Variable) and atom.kind == "ref"
    )


def _calls_python(operation: ir.Operation) -> bool:
    if isinstance(operation.detail, ir.Routine):
        return operation.detail.name == "call_c_method"
    return operation.opcode == "invoke" and not is_arithmetic(operation)
