"""Hashing frozen records, for the keys of dicts and sets."""

from numba.core import cgutils, types

from packed._jit.codegen.emit import BYTE, WORD, Code, Value
from packed._jit.codegen.errors import Missing
from packed._jit.ops.field_loops import for_fields
from packed._jit.ops.hooks import own_method
from packed._jit.ops.operators import special
from packed._jit.ops.writes import for_each, is_record
from packed._jit.types.base import WIDE, each_case, is_ours
from packed._jit.types.copies import spill
from packed._jit.types.invocables import call_numba
from packed._jit.types.text import Text
from packed._jit.types.views import Frozen, Sequence
from packed._jit.types.wholes import by_sign
from packed._records.comparing import compares_by_identity
from packed._records.members import compared_fields


def hash_of(code: Code, value: Value) -> Value:
    """Equal values hash alike, which is all that a dict or set needs."""

    def hash_case(case: Value) -> Value:
        kind, total = case.type, code.variable(WORD(1))

        def mix(part: Value) -> None:
            mixed = code.builder.xor(code.builder.load(total), hash_of(code, part).ll)
            mixed = code.builder.mul(mixed, WORD(0x5851F42D4C957F2D))
            code.builder.store(code.builder.xor(mixed, code.builder.lshr(mixed, WORD(32))), total)

        def mix_field(part: Value) -> None:
            if isinstance(part.type, Sequence):
                for_each(code, part, mix)
            elif isinstance(part.type, Text) and part.type.info.kind != "blob":
                row = spill(code, part)
                with cgutils.for_range(code.builder, WORD(part.type.info.size)) as loop:
                    mix(Value(types.uint8, code.load(code.at(row, loop.index), BYTE)))
            else:
                mix(part)

        if (result := special(code, "hash", case)) is not None:
            return hash_of(code, result) if is_record(case) or not is_ours(kind) else result
        is_frozen = isinstance(kind, Frozen) and not compares_by_identity(kind.info)
        if is_frozen and own_method(kind.info, "__eq__") is None:
            fields = [] if kind.info.is_union else compared_fields(kind.info)
            for_fields(code, [case], fields, mix_field)
        elif kind == WIDE:
            return hash_of(code, by_sign(code, case))
        elif isinstance(kind, types.EnumMember):
            return call_numba(code, hash, Value(kind.dtype, case.ll))
        elif is_ours(kind):
            raise Missing(TypeError, f"compiled code hashes frozen records, not {kind}")
        elif kind != types.none:
            return call_numba(code, hash, case)
        return Value(types.intp, code.builder.load(total))

    return each_case(code, value, hash_case)
