"""One generated source on generated record types, interpreted and compiled, must do the same.

Each type gets one function with a branch for each generated statement, which is then called with a
long random sequence of branches and arguments. Stores are checked, so the errors must match too.
"""

import copy
import enum
import itertools
import random
from typing import Annotated

import pytest

import packed
from compiling import both_families, outcome
from packed import Array, Bits, ByteOrder, Encoding, Inline, Length, PackedObject

pytestmark = pytest.mark.compiled

INTEGERS = {f"{sign}{bits}": bits for sign, bits in itertools.product("iu", (8, 16, 32, 64))}
STEPS = 1500
RESHAPING = [
    "rows.append(rows[j])",
    "held = rows[i]; rows.append(rows[j]); return held == rows[-1]",
    "rows.swap(i, j)",
    "held = rows[j]; rows.swap_remove(i); return held == held",
    "rows.store(i, rows[j])",
    "rows.insert(i, rows.pop(j))",
    "return rows.load(i)",
    "rows.emplace()",
]


class Level(enum.IntEnum):
    LOW = 0
    HIGH = 1


class Generator:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.names = (f"Record{number}" for number in itertools.count())

    def integer(self):
        name = self.random.choice(list(INTEGERS))
        return getattr(packed, name), INTEGERS[name]

    def leaf(self):
        """An annotation, and statements in which `@` stands for a field of it."""
        whole = ["@ = n", "@ = n", "return @ == n", "return @ < n", "return @"]
        kind = self.random.choice(["int", "bits", "bits", "flag", "float", "enum", "text", "bytes"])
        integer, width = self.integer()
        if kind == "int":
            return Annotated[integer, ByteOrder(self.random.choice(["big", "little"]))], whole
        if kind == "bits":
            return Annotated[integer, Bits(self.random.randint(1, width))], whole
        if kind == "flag":
            return self.random.choice([bool, Annotated[bool, Bits(1)]]), ["@ = not @", "@ = n"]
        if kind == "float":
            return self.random.choice([packed.f32, packed.f64]), ["@ = n * 0.3", "@ *= 1e20"]
        if kind == "enum":
            return Annotated[Level, integer], ["@ = Level.HIGH", "@ = n", "return @ == Level.LOW"]
        if kind == "bytes":
            return Annotated[bytes, Length(3)], [r"@ = b'a\0\0'", r"return @ == b'a\0\0'"]
        encoding = Encoding("utf-8", pad=self.random.choice(["\0", " "]))
        text = Annotated[str, Length(self.random.randint(1, 9)), encoding]
        return text, ["@ = 'é€'", "@ = 'a'", "return @ == 'a'", "return @"]

    def field(self, depth, may_grow):
        kind = self.random.choice(["leaf"] * 5 + ["record", "array", "optional", "union", "list"])
        if depth == 0 or kind == "leaf" or (kind == "list" and not may_grow):
            return self.leaf()
        if kind == "union":
            annotations = {"whole": packed.u32, "bytes": Annotated[Array[packed.u8], Length(5)]}
            union = self.declare(annotations, union=True)
            return union, ["@.whole = n", "@.bytes[j] = 7", "return @.whole"]
        record, statements = self.record(depth - 1, may_grow and kind != "optional")
        if kind == "record":
            return record, statements
        if kind == "optional":
            return record | None, [*statements, "@ = None", "return @ is None"]
        statements = [statement.replace("@", "@[j]") for statement in statements]
        if kind == "array":
            return Annotated[Array[record], Length(3)], [*statements, "@.store(0, @[j])"]
        edits = ["@.emplace()", "@.emplace()", "@.append(@[j])", "@.swap_remove(j)"]
        return Annotated[Array[record], Inline(2)], statements + edits

    def declare(self, annotations, **options):
        body = {"__annotations__": annotations}
        return type(PackedObject)(next(self.names), (PackedObject,), body, **options)

    def record(self, depth, may_grow=True, field_count=3):
        annotations, statements = {}, []
        for number in range(field_count):
            annotations[f"f{number}"], own = self.field(depth, may_grow)
            statements += [statement.replace("@", f"@.f{number}") for statement in own]
        layout = self.random.choice(["dense", "c"])
        order = self.random.choice(["little", "big"])
        return self.declare(annotations, layout=layout, byteorder=order), statements


def program(statements):
    """Results go into one variable each, since they are of many types."""
    lines = ["def step(rows, branch, i, j, n):"]
    results = [f"result{at}" for at, statement in enumerate(statements) if "return" in statement]
    lines += [f"    {result} = None" for result in results]
    for at, statement in enumerate(statements):
        body = statement.replace("@", "rows[i]").replace("return", f"result{at} =")
        lines += [f"    if branch == {at}:", f"        {body}"]
    lines.append(f"    return {', '.join(results)},")
    namespace = {"Level": Level, "__name__": __name__}
    exec("\n".join(lines), namespace)
    return namespace["step"]


def fill_optionals(record, chance):
    for field in packed._core.class_info(type(record)).fields:
        if field.info.kind == "variant" and chance.random() < 0.8:
            packed.store(record, field.name, packed.zero(field.info.fields[1].info.cls))
        value = getattr(record, field.name)
        for child in value if isinstance(value, Array) else [value]:
            if isinstance(child, PackedObject):
                fill_optionals(child, chance)


def check(family, seed):
    generator = Generator(seed)
    chance = generator.random
    record, statements = generator.record(depth=2, field_count=6)
    statements = chance.sample(statements, min(len(statements), 24)) + chance.sample(RESHAPING, 5)
    statements.append("return len(rows)")
    step = program(statements)
    compiled = packed.jit(step)
    interpreted_rows = family[record].zeros(4)
    for row in interpreted_rows:
        fill_optionals(row, chance)
    compiled_rows = copy.deepcopy(interpreted_rows)
    compiled(compiled_rows, -1, 0, 0, 0)
    succeeded = set()
    for _ in range(STEPS):
        branch = chance.randrange(len(statements))
        number = chance.choice([-1, 1, 1]) * chance.getrandbits(chance.choice([1, 3, 8, 31, 63]))
        arguments = branch, chance.randint(-2, 4), chance.randint(-2, 3), number
        expected = outcome(step, interpreted_rows, *arguments)
        assert outcome(compiled, compiled_rows, *arguments) == expected, (seed, statements[branch])
        assert compiled_rows == interpreted_rows, (seed, statements[branch])
        if isinstance(expected, tuple):
            succeeded.add(branch)
        for rows in (interpreted_rows, compiled_rows):
            rows.resize(min(max(len(rows), 2), 8))
    assert len(succeeded) > len(statements) / 3


@both_families
@pytest.mark.parametrize("seed", range(3))
def test_generated_programs_agree(family, seed, effort):
    for repeat in range(effort):
        check(family, 1000 * repeat + 2 * seed + (family is Array))
