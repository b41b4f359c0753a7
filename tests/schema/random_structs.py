"""Random structs, each written as a class and, without the library's help, as C."""

import enum
import random
import struct
import sys
from dataclasses import dataclass, field
from types import new_class
from typing import Annotated

import packed
from packed import Array, Bits, ByteOrder, Length, PackedObject

INTEGERS = [sign + str(bits) for sign in "iu" for bits in (8, 16, 32, 64)]
C_TYPES = {
    **{name: f"{'u' * (name[0] == 'u')}int{name[1:]}_t" for name in INTEGERS},
    **{"f32": "float", "f64": "double", "bool": "_Bool", "bytes": "char", "text": "char"},
}


def record(name, fields, base=PackedObject, **options):
    return new_class(name, (base,), options, lambda body: body.update(__annotations__=fields))


class Switch(enum.IntEnum):
    OFF = 0
    ON = 1


@dataclass
class Member:
    name: str
    type: "str | Struct"
    bits: int = 0
    length: int = 0  # of bytes or text
    dimensions: tuple = ()
    order: str | None = None
    is_enum: bool = False

    def annotation(self):
        if isinstance(self.type, Struct):
            result = self.type.cls
        elif self.length:
            result = Annotated[bytes if self.type == "bytes" else str, Length(self.length)]
        else:
            result = bool if self.type == "bool" else getattr(packed, self.type)
        if self.is_enum:
            result = Annotated[Switch, result]
        if self.bits:
            result = Annotated[result, Bits(self.bits)]
        if self.order:
            result = Annotated[result, ByteOrder(self.order)]
        for length in reversed(self.dimensions):
            result = Annotated[Array[result], Length(length)]
        return result

    def c(self):
        type_name = self.type.name if isinstance(self.type, Struct) else C_TYPES[self.type]
        shape = "".join(f"[{n}]" for n in (*self.dimensions, self.length) if n)
        if self.order:
            order = f'__attribute__((scalar_storage_order("{self.order}-endian")))'
            return f"struct {order} {{ {type_name} v{shape}; }} {self.name};"
        return f"{type_name} {self.name}{shape}{f' : {self.bits}' if self.bits else ''};"

    def random_value(self, rng):
        if self.type == "bytes":
            return rng.randbytes(self.length)
        if self.type == "text":
            return "".join(rng.choices("abcxyz", k=rng.randint(0, self.length)))
        if self.type == "bool":
            return rng.random() < 0.7
        if self.type[0] == "f":
            return struct.unpack("f", struct.pack("f", rng.uniform(-1e6, 1e6)))[0]
        bits = self.bits or int(self.type[1:])
        low = -(1 << bits - 1) if self.type[0] == "i" else 0
        high = low + (1 << bits) - 1
        return rng.choice([low, high, rng.randint(low, high), rng.randint(low, high)])


@dataclass
class Leaf:
    steps: tuple  # attribute names and indices
    c_path: str  # the same through this module's C
    member: Member
    value: object = None

    @property
    def path(self):
        return "".join(f"[{s}]" if isinstance(s, int) else f".{s}" for s in self.steps)

    def read(self, holder):
        for step in self.steps:
            holder = holder[step] if isinstance(step, int) else getattr(holder, step)
        return holder

    def write(self, target):
        *route, last = self.steps
        holder = Leaf(tuple(route), "", self.member).read(target)
        if isinstance(last, int):
            holder[last] = self.value
        else:
            setattr(holder, last, self.value)


@dataclass
class Struct:
    name: str
    packing: str | int  # "dense", "c", or the n of #pragma pack(n)
    order: str | None
    is_union: bool
    base: "Struct | None"
    members: list
    cls: type = None
    leaves: list = field(default_factory=list)  # every one, overlapping or not
    written: list = field(default_factory=list)  # with values, through one member of each union

    def make_class(self):
        options = {}
        if self.base is None:
            options = {"layout": "dense" if self.packing == "dense" else "c"}
            options |= {"pack": self.packing} if isinstance(self.packing, int) else {}
            options |= {"byteorder": self.order} if self.order else {}
            options |= {"union": True} if self.is_union else {}
        fields = {member.name: member.annotation() for member in self.members}
        return record(self.name, fields, self.base.cls if self.base else PackedObject, **options)

    def c(self):
        dense = "packed, gcc_struct" if sys.platform == "win32" else "packed"
        attributes = f"__attribute__(({dense})) " * (self.packing == "dense")
        if self.order:
            attributes += f'__attribute__((scalar_storage_order("{self.order}-endian"))) '
        members = [f"{self.base.name} base;"] if self.base else []
        members += [member.c() for member in self.members]
        keyword = "union" if self.is_union else "struct"
        text = f"typedef {keyword} {attributes}{{ {' '.join(members)} }} {self.name};\n"
        if isinstance(self.packing, int):
            return f"#pragma pack(push, {self.packing})\n{text}#pragma pack(pop)\n"
        return text

    def walk(self, rng=None):
        """Yields the leaves; given `rng`, through only one member of each union."""
        if self.base:
            for leaf in self.base.walk(rng):
                yield Leaf(leaf.steps, ".base" + leaf.c_path, leaf.member)
        for member in [rng.choice(self.members)] if rng and self.is_union else self.members:
            places = [()]
            for length in member.dimensions:
                places = [(*place, i) for place in places for i in range(length)]
            for place in places:
                steps = (member.name, *place)
                c_path = f".{member.name}{'.v' * bool(member.order)}"
                c_path += "".join(f"[{i}]" for i in place)
                if isinstance(member.type, Struct):
                    for leaf in member.type.walk(rng):
                        yield Leaf(steps + leaf.steps, c_path + leaf.c_path, leaf.member)
                else:
                    yield Leaf(steps, c_path, member)

    @property
    def is_native(self):
        nested = [m.type for m in self.members if isinstance(m.type, Struct)]
        orders = {self.order, *(member.order for member in self.members)}
        return orders <= {None, sys.byteorder} and all(
            inner.is_native for inner in [*nested, self.base] if inner
        )


def random_member(rng, name, small, orders):
    kind = rng.choices(["bits", "number", "nested", "string"], [9, 6, 3 * bool(small), 1])[0]
    if kind == "bits":
        type_name = rng.choice([*INTEGERS, "bool"])
        most = 1 if type_name == "bool" else int(type_name[1:])
        bits = rng.choice([1, most, rng.randint(1, most), rng.randint(1, min(most, 9))])
        is_enum = type_name != "bool" and bits > 1 and rng.random() < 0.15
        return Member(name, type_name, bits=bits, is_enum=is_enum)
    dimensions = rng.choices([(), (rng.randint(1, 3),), (2, rng.randint(1, 2))], [7, 2, 1])[0]
    if kind == "nested":
        return Member(name, rng.choice(small), dimensions=dimensions)
    if kind == "string":
        type_name = rng.choice(["bytes", "text"])
        return Member(name, type_name, length=rng.randint(1, 7), dimensions=dimensions)
    type_name = rng.choice([*INTEGERS, "f32", "f64", "bool"])
    order = rng.choice(orders) if type_name != "bool" and rng.random() < 0.25 else None
    is_enum = type_name in INTEGERS and rng.random() < 0.15
    return Member(name, type_name, dimensions=dimensions, order=order, is_enum=is_enum)


def random_structs(
    seed,
    count,
    unions=0.2,
    packings=("dense", "dense", "c", "c", 1, 2, 4, 8),
    orders=(None, "little", "big"),
):
    rng = random.Random(seed)
    structs = []
    for number in range(count):
        small = [earlier for earlier in structs if len(earlier.leaves) <= 8]
        members = [
            random_member(rng, f"f{number}_{i}", small, orders) for i in range(rng.randint(1, 7))
        ]
        bases = [earlier for earlier in small if not earlier.is_union]
        if bases and rng.random() < 0.2:
            base = rng.choice(bases)
            made = Struct(f"S{number}", base.packing, base.order, False, base, members)
        else:
            packing, order = rng.choice(packings), rng.choice(orders)
            made = Struct(f"S{number}", packing, order, rng.random() < unions, None, members)
        made.cls = made.make_class()
        made.leaves = list(made.walk())
        made.written = list(made.walk(rng))
        for leaf in made.written:
            leaf.value = leaf.member.random_value(rng)
        structs.append(made)
    return structs
