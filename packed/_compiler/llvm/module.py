"""What the functions of one LLVM module share: symbols, declarations and metadata.

Symbols are numbered and strings escaped, so the text holds no address and none of the user's words.
"""

from __future__ import annotations

import ctypes
import functools
import struct
from collections.abc import Iterable
from typing import NamedTuple

from packed import _core
from packed._compiler import ir
from packed._compiler.llvm.stand_ins import empty_code_at

_TYPES = {"f32": "float", "f64": "double", "ref": "ptr"}
# A symbol's size is unknown, so that LLVM assumes nothing about what lies at it.
_OPAQUE = "external global [0 x i8]"


@functools.cache
def type_of(kind: ir.Kind | None) -> str:
    element, _, lanes = (kind or "void").partition("x")
    element = _TYPES.get(element, element)
    return f"<{lanes} x {element}>" if lanes else element


def lanes_in(kind: ir.Kind) -> int:
    return int(kind.partition("x")[2] or 1)


def literal_text(literal: ir.Literal) -> str:
    kind, value = literal.kind, literal.value
    if kind in ("ptr", "ref"):
        return "null"
    if (element := ir.element_of(kind)) != kind:
        return f"splat ({type_of(element)} {literal_text(ir.Literal(element, value))})"
    if kind[0] == "i":
        return str(int(value) & 1 if kind == "i1" else ir.signed(int(value), kind))
    return "0x" + struct.pack(">d", ctypes.c_float(value).value if kind == "f32" else value).hex()


class Definition(NamedTuple):
    heading: str
    body: str
    is_optimised: bool
    is_exported: bool


class Text(NamedTuple):
    """Two modules that are joined after their passes. Either may be empty."""

    optimised: str
    tidied: str
    allows_slp: bool


class Module:
    def __init__(self) -> None:
        self.addresses: dict[str, int] = {}  # what each symbol is bound to when the code is linked
        self.objects: dict[int, object] = {}  # those that the code must keep alive, by address
        self._frames: dict[tuple[int, int], object] = {}  # for tracebacks, by code and line
        self.definitions: list[Definition] = []
        self.names: dict[ir.Function, str] = {}
        self.exports: list[str] = []
        self.allows_slp = True  # whether LLVM may make vectors of straight code
        self.retained: dict[str, None] = {}  # declarations that must outlast having no use
        self._declarations: dict[str, str] = {}
        self._names: dict[object, str] = {}
        self._metadata: dict[str, str] = {}
        self._alias_nodes: dict[tuple[str, ...], str] = {}

    def text(self) -> Text:
        wanted = {each.is_optimised for each in self.definitions}
        linkage = "internal" if len(wanted) == 1 else "hidden"
        first, second = (self._part(way, linkage) if way in wanted else "" for way in (True, False))
        return Text(first, second, self.allows_slp)

    def _part(self, is_optimised: bool, linkage: str) -> str:
        lines = list(self._declarations.values())
        for each in self.definitions:
            heading = each.heading if each.is_exported else f"{linkage} {each.heading}"
            is_own = each.is_optimised == is_optimised
            lines.append(
                f"define {heading} {{\n{each.body}\n}}" if is_own else f"declare {heading}"
            )
        if self.retained and is_optimised:
            listed = ", ".join(f"ptr {name}" for name in self.retained)
            array = f"[{len(self.retained)} x ptr] [{listed}]"
            lines.append(f'@llvm.compiler.used = appending global {array}, section "llvm.metadata"')
        lines += [f"{name} = {node}" for node, name in self._metadata.items()]
        return "\n".join(lines) + "\n"

    def declare(self, name: str, text: str) -> str:
        self._declarations.setdefault(name, text)
        return name

    def function(self, name: str, result: str, parameters: Iterable[str], attributes: str) -> str:
        return self.declare(name, f"declare {result} {name}({', '.join(parameters)}) {attributes}")

    def bind(self, label: str, key: object, address: int) -> str:
        """The name of the symbol for a key. The label is the compiler's own word."""
        if key not in self._names:
            name = f"{label}.{len(self._names)}"
            self._names[key], self.addresses[name] = f"@{name}", address
        return self._names[key]

    def constant(self, atom: ir.Literal | ir.ObjectAddress | ir.Symbol) -> str:
        if isinstance(atom, ir.Literal):
            return literal_text(atom)
        if isinstance(atom, ir.ObjectAddress):
            label, address = "object", atom.address
            if atom.kind == "ref":
                self.objects[address] = atom.value
        else:
            label, found = "runtime", _core.runtime[atom.name]
            address = found if type(found) is int else id(found)
        name = self.bind(label, address, address)
        return self.declare(name, f"{name} = {_OPAQUE}")

    def frame_at(self, place: ir.Place) -> object:
        """The frame that every traceback through this line is to share."""
        key = id(place.code), place.line
        if key not in self._frames:
            self._frames[key] = _core.runtime["idle_frame"](empty_code_at(place.code, place.line))
        return self._frames[key]

    def string(self, text: str) -> str:
        name = self._names.setdefault(text, f"@string.{len(self._names)}")
        escaped = "".join(f"\\{byte:02x}" for byte in text.encode() + b"\0")
        array = f'[{len(escaped) // 3} x i8] c"{escaped}"'
        return self.declare(name, f"{name} = private unnamed_addr constant {array}")

    def routine(self, routine: ir.Routine, attributes: str = "", is_variadic: bool = False) -> str:
        """Declares it, and gives what follows the word `call`, up to the arguments."""
        name = self.bind(routine.name, (routine, attributes), _core.runtime[routine.name])
        if routine.result != "ref" and routine.effects in (ir.Effect.NONE, ir.Effect.READS):
            attributes += f" willreturn memory({'read' if routine.effects else 'none'})"
        result = type_of(routine.result)
        parameters = [type_of(kind) + " zeroext" * (kind == "i1") for kind in routine.parameters]
        parameters += ["..."] * is_variadic
        self.function(name, result, parameters, f"nounwind {attributes}")
        return f"{result} ({', '.join(parameters)}) {name}" if is_variadic else f"{result} {name}"

    def metadata(self, *items: str) -> str:
        return self._metadata.setdefault(f"!{{{', '.join(items)}}}", f"!{len(self._metadata)}")

    def loop_tag(self, hint: str) -> str:
        """For the branches back to the header of one loop."""
        attribute, name = self.metadata(f'!"llvm.loop.{hint}"', "i32 1"), f"!{len(self._metadata)}"
        self._metadata[f"distinct !{{{name}, {attribute}}}"] = name
        return f", !llvm.loop {name}"

    def alias_tag(self, path: tuple[str, ...]) -> str:
        """Two accesses may overlap only if the path of one begins with that of the other."""
        node = self._alias_node(path)
        return f", !tbaa {self.metadata(node, node, 'i64 0')}"

    def _alias_node(self, path: tuple[str, ...]) -> str:
        if path not in self._alias_nodes:
            parent = [self._alias_node(path[:-1]), "i64 0"] if path else []
            self._alias_nodes[path] = self.metadata(f'!"{len(self._alias_nodes)}"', *parent)
        return self._alias_nodes[path]

    def range_tag(self, kind: ir.Kind, bounds: tuple[int, int] | None) -> str:
        if bounds is None or bounds[1] - bounds[0] + 1 >= 1 << ir.width_of(kind):
            return ""
        ends = (
            f"{kind} {literal_text(ir.Literal(kind, end))}" for end in (bounds[0], bounds[1] + 1)
        )
        return f", !range {self.metadata(*ends)}"

    def weights(self, likelier: object) -> str:
        """For a branch that mostly goes the way of True or False."""
        if likelier is None:
            return ""
        weights = ("i32 2000", "i32 1") if likelier else ("i32 1", "i32 2000")
        return ", !prof " + self.metadata('!"branch_weights"', *weights)
