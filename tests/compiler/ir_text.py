"""Reads the compiler's IR as its printer writes it, and runs it.

A literal takes the kind that its place implies, or else one that is written after it, as in `1:i8`.
`&name`, and the name of a routine, are looked up among the keyword arguments.
"""

import ast
import builtins
import ctypes
import re

from packed._compiler import transforms
from packed._compiler.ir import (
    Access,
    Block,
    Edge,
    Function,
    Literal,
    ObjectAddress,
    Operation,
    Place,
    Region,
    Symbol,
    Variable,
    verifier,
)
from packed._compiler.options import Options

_OPERATION = re.compile(r"(?:(.*) = )?(\w+)(?:\[(.*?)\])? ?(.*?)(?: ?else (\w+))?")
_SAME_KINDS = re.compile("add|sub|mul|and|or|xor|sh|.shr|.div|.rem|f[^p]|icmp|select|math")


def parse(text, **names):
    """The first function in the text."""
    chunks = re.split(r"^\s*function ", text, flags=re.MULTILINE)[1:]
    readers = [_Reader(chunk, names) for chunk in chunks]
    names.update((reader.function.name, reader.function) for reader in readers)
    for reader in readers:
        reader.read()
        verifier.verify(reader.function) if names.get("verify", True) else None
    return readers[0].function


def transformed(text, **names):
    entry = parse(text, **names)
    transforms.run(entry, Options(), lambda name, function: verifier.verify(function))
    return entry


class Compiled:
    def __init__(self, entry, cache=None):
        from packed._compiler.llvm.machine_code import compile_module

        self.code = compile_module(entry, cache)

    def __call__(self, *arguments):
        function = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p)(self.code.address)
        return function((ctypes.c_void_p * len(arguments))(*map(id, arguments)))


def compiled(text, **names):
    return Compiled(transformed(text, **names))


def _split(text):
    return re.findall(r"[^\s,(]+(?:\([^)]*\))?", text or "")


class _Reader:
    def __init__(self, text, names):
        heading, *lines = (line.strip() for line in text.strip().splitlines())
        name, results = re.fullmatch(r"(\S+) -> \((.*)\)", heading).groups()
        self.names, self.blocks, self.variables, self.lines = names, {}, {}, []
        for line in filter(None, lines):
            if found := re.fullmatch(r"(\w+)(?:\((.*)\))?:", line):
                block = self.blocks[found[1]] = Block(self.define(found[2]))
            else:
                defined, *parts = _OPERATION.fullmatch(line).groups()
                self.lines.append((block, tuple(self.define(defined)), *parts))
        self.function = Function(name, next(iter(self.blocks.values())), tuple(_split(results)))

    def define(self, text):
        pairs = re.findall(r"(\w+): (\w+)", text or "")
        return [self.variables.setdefault(name, Variable(kind)) for name, kind in pairs]

    def read(self):
        for block, results, opcode, detail, rest, handler in self.lines:
            words, detail = _split(rest), self.detail(opcode, detail)
            while words and words[-1].partition("(")[0] in self.blocks:
                label, _, arguments = words.pop().rstrip(")").partition("(")
                kinds = [parameter.kind for parameter in self.blocks[label].parameters]
                block.edges.insert(
                    0, Edge(self.blocks[label], self.atoms(_split(arguments), kinds))
                )
            operands = self.atoms(words, self.kinds(opcode, detail, words, results))
            on_error = self.blocks[handler] if handler else None
            block.operations.append(Operation(opcode, results, operands, detail, on_error))

    def kinds(self, opcode, detail, words, results):
        if opcode == "return":
            return self.function.results
        if opcode == "call":
            return [parameter.kind for parameter in detail.entry.parameters]
        if opcode == "routine":
            return detail.parameters
        if opcode == "select":
            return ["i1", results[0].kind, results[0].kind]
        if _SAME_KINDS.match(opcode):
            known = [self.variables[word].kind for word in words if word in self.variables]
            default = [result.kind for result in results if result.kind != "i1"]
            return (known or default)[:1] * len(words)
        return ["i1"] * (opcode in ("check", "branch"))

    def atoms(self, words, kinds):
        return tuple(map(self.atom, words, [*kinds, *[None] * len(words)]))

    def atom(self, word, kind):
        if word in self.variables:
            return self.variables[word]
        if word[0] == "&":
            return ObjectAddress("ref", {**vars(builtins), **self.names}[word[1:]])
        if word[0] == "@":
            return Symbol(word[1:])
        if word == "null":
            return Literal(kind or "ref", 0)
        number, _, written = word.partition(":")
        value = float(number) if re.search(r"\.|inf|nan", number) else int(number)
        return Literal(written or kind or ("f64" if isinstance(value, float) else "i64"), value)

    def detail(self, opcode, text):
        if text is None:
            return None
        first, *others = text.split()
        if opcode in ("load", "store"):
            lane, bounds = re.fullmatch(r"\w+ ?(\w+)? ?(\(.*\))?", text).groups()
            return Access(Region[first], lane, bounds and ast.literal_eval(bounds))
        if opcode in ("call", "routine", "check"):
            return self.names[text]
        if opcode == "trace":
            name, line = text.split(":")
            code = compile("", "program.py", "exec").replace(co_name=name)
            return Place(self.names.setdefault(f"code of {name}", code), int(line))
        if opcode == "math":
            return first, frozenset(others) or None
        if opcode == "invoke":
            return (first, *others)
        if opcode in ("fadd", "fsub", "fmul", "fdiv", "fneg"):
            return frozenset(text.split())
        return ast.literal_eval(text) if opcode in ("slot", "branch", "copy") else text
