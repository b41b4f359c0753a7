"""Holds what `packed.ffi.include` made of a header against gcc."""

import ctypes
import keyword
import re
from dataclasses import dataclass, field

import packed
from c_compiler import load_c
from packed._core import class_info


@dataclass
class Tally:
    """By C's spelling, so that a type which many headers include counts once."""

    agreed: set = field(default_factory=set)
    refused: dict = field(default_factory=dict)
    integers: set = field(default_factory=set)


def c_name(name):
    if name.startswith("c__"):
        return name[1:]
    is_escaped = keyword.iskeyword(name[:-1]) or name == "copy_from_"
    return name[:-1] if name.endswith("_") and is_escaped else name


def members(info, offset=0):
    """The name, offset and field of each member that C can name directly."""
    for each in info.fields:
        if re.fullmatch(r"unnamed_\d+", each.name):
            yield from members(each.info, offset + each.offset)
        else:
            yield c_name(each.name), offset + each.offset, each


def compare_with_gcc(header, names, folder, tally, flags=()):
    """Fails on any size, alignment, offset, sign, bit or integer that gcc has otherwise."""
    facts, masks, words = {}, {}, set()
    integers = {}
    for key in names:
        try:
            found = names[key]
        except packed.LayoutError as error:
            tally.refused[key] = str(error)
            continue
        if type(found) is int:
            integers[key] = found
        elif info := class_info(found):
            tally.agreed.add(key)
            words.add(key.split()[-1])
            facts |= {f"sizeof({key})": info.size, f"_Alignof({key})": info.align}
            for name, offset, member in members(info):
                words.add(name)
                if member.bit_width:
                    ones = ((1 << member.bit_width) - 1) << 8 * offset + member.bit_offset
                    masks[key, name] = ones.to_bytes(info.size, "little")
                    continue
                facts[f"__builtin_offsetof({key}, {name})"] = offset
                value = f"(({key} *)0)->{name}"
                if member.size:
                    facts[f"sizeof({value})"] = member.size
                if member.info.kind in ("int", "uint") and member.size < 8:
                    facts[f"(__typeof__({value}))-1 < 0"] = member.info.kind == "int"
    tally.integers |= integers.keys()

    source = f'#include "{header}"\n'
    source += "const unsigned long long packed_integers[][2] = {{0, 0},\n"
    source += "".join(f"{{{name}, ({name}) < 0}},\n" for name in integers) + "};\n"
    source += "".join(f"#undef {word}\n" for word in words)
    source += f"const long long packed_facts[] = {{0, {', '.join(facts)}}};\n"
    for n, (key, name) in enumerate(masks):
        source += f"const {key} packed_mask{n} = {{.{name} = -1}};\n"
    library = load_c(source, folder, *flags)

    theirs = (ctypes.c_longlong * (len(facts) + 1)).in_dll(library, "packed_facts")[1:]
    assert facts == dict(zip(facts, theirs, strict=True)), header
    pairs = (ctypes.c_ulonglong * 2 * (len(integers) + 1)).in_dll(library, "packed_integers")[1:]
    values = [bits - (is_negative << 64) for bits, is_negative in pairs]
    assert integers == dict(zip(integers, values, strict=True)), header
    for n, (member, mask) in enumerate(masks.items()):
        assert mask == (ctypes.c_char * len(mask)).in_dll(library, f"packed_mask{n}").raw, member
