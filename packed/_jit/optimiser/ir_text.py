"""Just enough of LLVM's printed form to copy and edit loops, since llvmlite cannot edit a module.

Only what LLVM itself printed is read, so each instruction has one known spelling.
"""

import itertools
import re
from collections.abc import Callable, Mapping
from typing import NamedTuple

_NAME = r'(?:[-\w.$]+|"[^"]*")'
LOCAL = re.compile(rf"%{_NAME}")
_LABEL = re.compile(rf"({_NAME}):")
_FUNCTION = re.compile(r"^(define [^\n]*\{)\n(.*?)^\}$", re.M | re.S)
_INSTRUCTION = re.compile(rf"(?:(%{_NAME}) = )?((?:(?:no|must)?tail )?(\S+).*)", re.S)
_INCOMING = re.compile(rf"\[ (.*?), (%{_NAME}) \]")
_CALLEE = re.compile(rf"@({_NAME})\(")
# Stops LLVM from dropping the vector forms of functions before it has a use for them.
KEEPER = "@llvm.compiler.used"
_FLAGS = re.compile(
    r"\b(?:nuw|nsw|nusw|inbounds|exact|disjoint|nneg|samesign"
    r"|fast|reassoc|nnan|ninf|nsz|arcp|contract|afn) "
)


class Instruction(NamedTuple):
    name: str  # empty if it has no result
    text: str  # what follows the "="
    opcode: str

    @classmethod
    def parse(cls, line: str) -> "Instruction":
        found = _INSTRUCTION.fullmatch(line.strip())
        assert found is not None
        return cls(found[1] or "", found[2], found[3])

    def __str__(self) -> str:
        return f"{self.name} = {self.text}" if self.name else self.text

    @property
    def uses(self) -> list[str]:
        """The local values and labels that it names."""
        return LOCAL.findall(self.text)

    @property
    def operands(self) -> list[str]:
        """Its comma-separated parts, without the opcode, flags, alignment or metadata."""
        parts, depth = [""], 0
        for piece in re.findall(r'"[^"]*"|, |.', _FLAGS.sub("", self.text).partition(" ")[2]):
            depth += (piece in "([{<") - (piece in ")]}>")
            if piece == ", " and depth == 0:
                parts.append("")
            else:
                parts[-1] += piece
        return [part for part in parts if not part.startswith(("!", "align "))]

    @property
    def values(self) -> list[str]:
        """The last word of each operand, which is the whole of a name or a number."""
        return [re.findall(rf"%{_NAME}|\S+", part)[-1] for part in self.operands]

    @property
    def callee(self) -> str:
        found = _CALLEE.search(self.text)
        return found[1] if found and self.opcode == "call" else ""

    @property
    def incoming(self) -> dict[str, str]:
        """Of a phi: the value for each label."""
        return {label: value for value, label in _INCOMING.findall(self.text)}

    @property
    def phi_type(self) -> str:
        return _FLAGS.sub("", self.text)[len("phi ") :].partition(" [ ")[0]

    @property
    def targets(self) -> list[str]:
        return re.findall(rf"label (%{_NAME})", self.text)

    def renamed(self, names: Mapping[str, str]) -> "Instruction":
        text = LOCAL.sub(lambda found: names.get(found[0], found[0]), self.text)
        return Instruction(names.get(self.name, self.name), text, self.opcode)


def phi(name: str, kind: str, incoming: Mapping[str, str]) -> Instruction:
    pairs = ", ".join(f"[ {value}, {label} ]" for label, value in incoming.items())
    return Instruction(name, f"phi {kind} {pairs}", "phi")


class Function:
    """Its blocks by label, the entry first. A label is spelt as in a branch, with its "%"."""

    def __init__(self, heading: str, body: str) -> None:
        self.heading = heading
        self.blocks: dict[str, list[Instruction]] = {}
        # Code that is linked in may have been edited already.
        self._count = max(map(int, re.findall(r"%packed\.\w+\.(\d+)", body)), default=0)
        block = self.blocks.setdefault("%", []) if body.startswith(" ") else []
        for line in re.split(r"\n(?!    (?!#)|  \])", body):  # a switch takes several lines
            if label := _LABEL.match(line):
                block = self.blocks[f"%{label[1]}"] = []
            elif line:
                block.append(Instruction.parse(line))

    def __str__(self) -> str:
        lines = [self.heading]
        for label, block in self.blocks.items():
            lines += [f"{label[1:]}:"] * (label != "%") + [f"  {each}" for each in block]
        return "\n".join([*lines, "}"])

    def new_name(self, hint: str = "value") -> str:
        self._count += 1
        return f"%packed.{hint}.{self._count}"

    def new_block(self, hint: str) -> "Block":
        return Block(self, self.new_name(hint))

    def new_slot(self, kind: str) -> str:
        """A variable on the stack, which LLVM will move to a register."""
        name, entry = self.new_name("slot"), next(iter(self.blocks.values()))
        entry.insert(0, Instruction.parse(f"{name} = alloca {kind}"))
        return name

    def successors(self, label: str) -> list[str]:
        return self.blocks[label][-1].targets


class Block:
    """A block that is being written."""

    def __init__(self, function: Function, label: str) -> None:
        self.function, self.label = function, label
        self.body = function.blocks.setdefault(label, [])

    def do(self, text: str) -> None:
        self.body.append(Instruction.parse(text))

    def value(self, text: str) -> str:
        name = self.function.new_name()
        self.do(f"{name} = {text}")
        return name

    def jump(self, label: str) -> None:
        self.do(f"br label {label}")

    def branch(self, condition: str, if_true: str, if_false: str) -> None:
        self.do(f"br i1 {condition}, label {if_true}, label {if_false}")

    def least(self, first: str, second: object) -> str:
        return self.value(f"call i64 @llvm.umin.i64(i64 {first}, i64 {second})")


class Module:
    def __init__(self, text: str) -> None:
        self.text = text
        self._additions: dict[str, None] = {}
        self._kept: dict[str, None] = {}
        self.new_number = itertools.count().__next__
        self._metadata = dict(re.findall(r"^(!\d+) = (.*)", text, re.M))

    def edit_functions(self, edit: Callable[[Function], bool], having: str = "") -> bool:
        """Keeps the edits for which `edit` gives True, and tells whether there were any."""
        before = self.text

        def replace(found: re.Match[str]) -> str:
            if having not in found[2]:
                return found[0]
            function = Function(found[1], found[2])
            return str(function) if edit(function) else found[0]

        self.text = _FUNCTION.sub(replace, before)
        return self.text != before

    def declare(self, result: str, name: str, parameters: str, attributes: str = "") -> None:
        if not re.search(rf"^declare [^\n@]*@{re.escape(name)}\(", self.text, re.M):
            self.add(f"declare {result} @{name}({parameters}) {attributes}")

    def add(self, line: str) -> None:
        self._additions[line] = None

    def metadata(self, instruction: Instruction, kind: str) -> str:
        """The text of an attachment such as "prof", with that of the nodes directly in it."""
        found = re.search(rf"!{kind} (!\d+)", instruction.text)
        text = self._metadata[found[1]] if found else ""
        return re.sub(r"!\d+", lambda inner: self._metadata[inner[0]], text)

    def rare_targets(self, branch: Instruction) -> set[str]:
        """Those that it was written as unlikely to take, as every check's failure is."""
        weights = list(map(int, re.findall(r"i32 (\d+)", self.metadata(branch, "prof"))))
        pairs = list(zip(branch.targets, weights, strict=False))
        return {label for label, _ in pairs} - {t for t, w in pairs if 4 * w >= sum(weights)}

    def new_metadata(self, text: str) -> str:
        """Gives the name of a new node, for which "!self" stands in its text."""
        name = f"!{len(self._metadata)}"
        self._metadata[name] = text.replace("!self", name)
        self.add(f"{name} = {self._metadata[name]}")
        return name

    def loop_metadata(self, *hints: str) -> str:
        """What to put after a latch's branch."""
        parts = ", ".join(["!self", *(f"!{{{hint}}}" for hint in hints)])
        return f", !llvm.loop {self.new_metadata(f'distinct !{{{parts}}}')}"

    def vector_forms(self, scalar: str, parameters: int, forms: Mapping[int, str]) -> str:
        """An attribute for a call, which names the function to use for each number of lanes."""
        self._kept.update(dict.fromkeys(f"ptr @{form}" for form in forms.values()))
        shape = "v" * parameters
        names = (f"_ZGV_LLVM_N{lanes}{shape}_{scalar}({form})" for lanes, form in forms.items())
        return f'"vector-function-abi-variant"="{",".join(names)}"'

    def __str__(self) -> str:
        kept = f"appending global [{len(self._kept)} x ptr] [{', '.join(self._kept)}]"
        keeper = [f'{KEEPER} = {kept}, section "llvm.metadata"'] * bool(self._kept)
        return "\n".join([self.text, *self._additions, *keeper, ""])
