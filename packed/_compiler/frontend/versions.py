"""Decodes the bytecode of CPython 3.11 to 3.15 into one small set of instructions.

All that differs between versions is here. Each instruction is named after the reader's method
that handles it. The stack keeps the interpreter's depth, which the table of handlers relies on, so
there are still nulls on it; a call finds its function on either side of one.
"""

from __future__ import annotations

import builtins
import opcode
import operator
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from types import CodeType

from packed._compiler.frontend import intrinsics

_VERSION = sys.version_info[:2]
_ITERATOR_SLOTS = 2 if _VERSION >= (3, 15) else 1
_COMPARISON_SHIFT = {(3, 11): 0, (3, 12): 4}.get(_VERSION, 5)
_NEWEST = (3, 15)

JUMPS = frozenset({"jump", "branch", "next"})  # their first argument is where they go
ENDS = frozenset({"jump", "return_", "raise_", "reraise", "refuse"})  # these never fall through


@dataclass(slots=True, eq=False)
class Handler:
    start: int
    depth: int  # how much of the stack it keeps
    has_position: bool  # whether there is a slot between that and the exception


@dataclass(slots=True, eq=False)
class Instruction:
    name: str
    arguments: tuple[object, ...]
    line: int
    handler: Handler | None


# An instruction's name and then its arguments.
_Step = tuple[object, ...]

_POP, _NULL, _NOT = ("pop",), ("null",), ("apply", operator.not_, 1)
_GET_ITEM, _SLICE = ("apply", operator.getitem, 2), ("apply", slice, 2)
_SET_ITEM: list[_Step] = [("bring", 3), ("perform", operator.setitem, 3)]
_ITERATE: list[_Step] = [("iterate",), *[_NULL] * (_ITERATOR_SLOTS - 1)]
_IS_NONE: list[_Step] = [("constant", None), ("apply", operator.is_, 2)]

# The opcodes whose argument says nothing that matters here.
_FIXED: dict[str, list[_Step]] = {
    **{name: [] for name in ("NOP", "NOT_TAKEN", "RESUME", "PRECALL", "COPY_FREE_VARS")},
    "END_SEND": [],
    "END_FOR": [_POP] * (2 if _VERSION == (3, 12) else 1),
    "POP_TOP": [_POP],
    "POP_ITER": [_POP] * _ITERATOR_SLOTS,
    "PUSH_NULL": [_NULL],
    "RETURN_GENERATOR": [_NULL],
    "GET_ITER": _ITERATE,
    "GET_YIELD_FROM_ITER": _ITERATE,
    "TO_BOOL": [("truth",)],
    "UNARY_NOT": [_NOT],
    "UNARY_NEGATIVE": [("apply", operator.neg, 1)],
    "UNARY_INVERT": [("apply", operator.invert, 1)],
    "UNARY_POSITIVE": [("apply", operator.pos, 1)],
    "LIST_TO_TUPLE": [("apply", tuple, 1)],
    "BINARY_SUBSCR": [_GET_ITEM],
    "BINARY_SLICE": [_SLICE, _GET_ITEM],
    "STORE_SUBSCR": _SET_ITEM,
    "STORE_SLICE": [_SLICE, *_SET_ITEM],
    "DELETE_SUBSCR": [("perform", operator.delitem, 2)],
    "FORMAT_SIMPLE": [("constant", ""), ("apply", format, 2)],
    "FORMAT_WITH_SPEC": [("apply", format, 2)],
    "BUILD_TEMPLATE": [("apply", intrinsics.build_template, 2)],
    "LOAD_ASSERTION_ERROR": [("constant", AssertionError)],
    "LOAD_BUILD_CLASS": [("constant", builtins.__build_class__)],
    "GET_LEN": [("copy", 1), ("apply", len, 1)],
    "MATCH_MAPPING": [("copy", 1), ("apply", intrinsics.match_mapping, 1)],
    "MATCH_SEQUENCE": [("copy", 1), ("apply", intrinsics.match_sequence, 1)],
    "MATCH_KEYS": [("copy", 2), ("copy", 2), ("apply", intrinsics.match_keys, 2)],
    "PUSH_EXC_INFO": [("push_handled",)],
    "POP_EXCEPT": [("perform", intrinsics.pop_handled, 1)],
    "CHECK_EXC_MATCH": [("copy", 2), ("swap", 2), ("apply", intrinsics.exception_matches, 2)],
    "CHECK_EG_MATCH": [("refuse", "it uses except*")],
    "BEFORE_WITH": [
        *[("copy", 1), ("constant", "__enter__"), ("apply", intrinsics.special_method, 2)],
        *[("swap", 2), ("constant", "__exit__"), ("apply", intrinsics.special_method, 2)],
        *[("swap", 2), _NULL, ("call", 0, ())],
    ],
    "WITH_EXCEPT_START": [("exit_with", 5 if _VERSION >= (3, 14) else 4)],
    "RERAISE": [("reraise",)],
    "RETURN_VALUE": [("return_",)],
    "YIELD_VALUE": [("yield_",)],
}
_BUILDERS = {
    "BUILD_TUPLE": intrinsics.build_tuple,
    "BUILD_LIST": intrinsics.build_list,
    "BUILD_SET": intrinsics.build_set,
    "BUILD_STRING": intrinsics.build_string,
    "BUILD_SLICE": slice,
}
# What adds to a container that is being built, and how many values it takes.
_ADDERS = {
    "LIST_APPEND": (list.append, 1),
    "LIST_EXTEND": (list.extend, 1),
    "SET_ADD": (set.add, 1),
    "SET_UPDATE": (set.update, 1),
    "DICT_UPDATE": (intrinsics.update_dict, 1),
    "MAP_ADD": (operator.setitem, 2),
}
_VARIABLES = {
    "LOAD_FAST": ("load",),
    "LOAD_FAST_CHECK": ("load",),
    "LOAD_FAST_BORROW": ("load",),
    "LOAD_CLOSURE": ("load",),
    "LOAD_FAST_AND_CLEAR": ("take",),
    "STORE_FAST": ("store",),
    "DELETE_FAST": ("delete",),
    "MAKE_CELL": ("make_cell",),
    "LOAD_DEREF": ("load_cell",),
    "STORE_DEREF": ("store_cell",),
    "DELETE_DEREF": ("delete_cell",),
    "LOAD_FAST_LOAD_FAST": ("load", "load"),
    "LOAD_FAST_BORROW_LOAD_FAST_BORROW": ("load", "load"),
    "STORE_FAST_LOAD_FAST": ("store", "load"),
    "STORE_FAST_STORE_FAST": ("store", "store"),
}
_ARITHMETIC = "add and floordiv lshift matmul mul mod or pow rshift sub truediv xor"
_BINARY = [
    *(getattr(operator, f"__{i}{name}__") for i in ("", "i") for name in _ARITHMETIC.split()),
    operator.getitem,
]
_COMPARISONS = (operator.lt, operator.le, operator.eq, operator.ne, operator.gt, operator.ge)
_CONVERSIONS = (None, str, repr, ascii)
_UNARY_INTRINSICS = {5: "UNARY_POSITIVE", 6: "LIST_TO_TUPLE"}
_STOP_ITERATION_INTRINSIC = 3


def decode(code: CodeType) -> list[Instruction]:
    """The instructions of `code`. Jumps and handlers name them by their place in the list."""
    return _Decoder(code).decode()


def _opcodes(code: CodeType) -> Iterator[tuple[int, str, int, int]]:
    """Each opcode's position, name and argument, and the next position, in units of two bytes."""
    data = code.co_code
    positions = [position for position, number in enumerate(data[::2]) if number]  # 0 is a cache
    argument = 0
    start = 0
    for position, end in zip(positions, [*positions[1:], len(data) // 2], strict=True):
        name = opcode.opname[data[2 * position]]
        argument = argument << 8 | data[2 * position + 1]
        if name != "EXTENDED_ARG":
            yield start, name, argument, end
            argument, start = 0, end


def _handlers(code: CodeType) -> list[Handler | None]:
    """The handler at each position, leaving out those that only serve a generator's protocol."""
    numbers = []
    number = 0
    for byte in code.co_exceptiontable:
        number = number << 6 | byte & 63
        if not byte & 64:
            numbers.append(number)
            number = 0
    data = code.co_code
    found: list[Handler | None] = [None] * (len(data) // 2)
    shared: dict[int, Handler] = {}
    for index in range(0, len(numbers), 4):
        start, size, target, depth = numbers[index : index + 4]
        name, argument = opcode.opname[data[2 * target]], data[2 * target + 1]
        if name == "CLEANUP_THROW":
            found[start : start + size] = [found[start - 1]] * size
        elif (name, argument) != ("CALL_INTRINSIC_1", _STOP_ITERATION_INTRINSIC):
            handler = shared.setdefault(target, Handler(target, depth >> 1, bool(depth & 1)))
            found[start : start + size] = [handler] * size
    return found


def _lines(code: CodeType) -> list[int]:
    """The line at each position. Code that has none takes the line before it."""
    lines: list[int] = []
    last = code.co_firstlineno
    for start, end, line in code.co_lines():
        last = line or last
        lines += [last] * ((end - start) // 2)
    return lines


def _variables(code: CodeType) -> list[str]:
    # The variable of an inlined comprehension may share its name with a free variable.
    cells = [name for name in code.co_cellvars if name not in code.co_varnames]
    own = [f"${name}" if name in code.co_freevars else name for name in (*code.co_varnames, *cells)]
    return [*own, *code.co_freevars]


class _Decoder:
    def __init__(self, code: CodeType) -> None:
        self.code = code
        self.variables = _variables(code)
        self.done: list[Instruction] = []
        self.keywords: object = ()

    def decode(self) -> list[Instruction]:
        if _VERSION > _NEWEST:
            reason = "this version of Python is newer than the compiler"
            return [Instruction("refuse", (reason,), self.code.co_firstlineno, None)]
        lines, handlers = _lines(self.code), _handlers(self.code)
        places = {}
        for start, name, argument, end in _opcodes(self.code):
            steps = self.translate(name, argument, end)
            places[start] = len(self.done)
            # This one cannot fail, and makes the value that its handler needs.
            handler = None if name == "PUSH_EXC_INFO" else handlers[start]
            for step in steps:
                self.done.append(Instruction(str(step[0]), step[1:], lines[start], handler))
        for handler in set(handlers):
            if handler is not None:
                handler.start = places[handler.start]
        for instruction in self.done:
            if instruction.name in JUMPS:
                target, *rest = instruction.arguments
                assert isinstance(target, int)
                instruction.arguments = (places[target], *rest)
        return self.done

    def take_back(self) -> object:
        """Removes the last instruction, and gives the constant or variable that it loaded."""
        return self.done.pop().arguments[0]

    def translate(self, name: str, argument: int, end: int) -> list[_Step]:
        if name in _VARIABLES:
            actions = _VARIABLES[name]
            indexes = divmod(argument, 16) if len(actions) == 2 else (argument,)
            return [(a, self.variables[i]) for a, i in zip(actions, indexes, strict=True)]
        if name == "RESUME" and argument & 3 == 2:  # in `yield from`, which sends nothing on
            return [_POP]
        if name == "UNARY_NOT" and self.done[-1].name == "truth":
            self.done.pop()
        if name in _FIXED:
            return _FIXED[name]
        if name in _BUILDERS:
            return [("apply", _BUILDERS[name], argument)]
        if name in _ADDERS:
            return [("add", *_ADDERS[name], argument)]
        if "JUMP" in name or name in ("FOR_ITER", "SEND"):
            return self.jump(name, end - argument if "BACKWARD" in name else end + argument)
        for group in (self.load_or_store, self.operate, self.call):
            if (steps := group(name, argument)) is not None:
                return steps
        return [("refuse", f"it uses the instruction {name}")]

    def jump(self, name: str, target: int) -> list[_Step]:
        if name == "FOR_ITER":
            # Later versions leave the iterator and one more slot for END_FOR to remove.
            left = 0 if _VERSION == (3, 11) else _ITERATOR_SLOTS + 1
            return [("next", target, _ITERATOR_SLOTS, left)]
        if name == "SEND":
            self.take_back()
            return [("next", target, _ITERATOR_SLOTS, 1)]
        if "_IF_" not in name:
            return [("jump", target)]
        if name.endswith("_NONE"):
            return [*_IS_NONE, ("branch", target, "_NOT_" not in name)]
        branch = ("branch", target, "_TRUE" in name)
        if name.endswith("_OR_POP"):
            return [("copy", 1), branch, _POP]
        if self.is_testing_for_builtin():
            del self.done[-3:]
            return [("jump", target)]
        return [branch]

    def is_testing_for_builtin(self) -> bool:
        """Whether a copy of `any(... for ...)` or the like follows, as a loop. It is skipped."""
        if len(self.done) < 3:
            return False
        copy, constant, test = self.done[-3:]
        return (
            (copy.name, constant.name) == ("copy", "constant")
            and callable(constant.arguments[0])
            and test.arguments == (operator.is_, 2)
        )

    def load_or_store(self, name: str, argument: int) -> list[_Step] | None:
        names = self.code.co_names
        match name:
            case "LOAD_CONST":
                value = self.code.co_consts[argument]
                if not isinstance(value, slice):
                    return [("constant", value)]
                parts = [value.start, value.stop] + [value.step] * (value.step is not None)
                return [*(("constant", part) for part in parts), ("apply", slice, len(parts))]
            case "RETURN_CONST":
                return [("constant", self.code.co_consts[argument]), ("return_",)]
            case "LOAD_SMALL_INT":
                return [("constant", argument)]
            case "LOAD_COMMON_CONSTANT":
                return [("constant", vars(opcode)["_common_constants"][argument])]
            case "LOAD_GLOBAL":
                steps: list[_Step] = [("load_global", names[argument >> 1])]
                nulls = [_NULL] * (argument & 1)
                return steps + nulls if _VERSION >= (3, 13) else nulls + steps
            case "STORE_GLOBAL" | "DELETE_GLOBAL":
                return [(name.lower(), names[argument])]
            case "LOAD_ATTR" if _VERSION >= (3, 12):
                return [("attribute", names[argument >> 1]), *[_NULL] * (argument & 1)]
            case "LOAD_ATTR" | "LOAD_METHOD":
                return [("attribute", names[argument]), *[_NULL] * (name == "LOAD_METHOD")]
            case "LOAD_SUPER_ATTR":
                attribute = [("attribute", names[argument >> 2]), *[_NULL] * (argument & 1)]
                if argument & 2:
                    return [("call", 1, ()), *attribute]
                del self.done[-2:]  # the class and the instance, which were not written
                return [_NULL, ("call", 0, ()), *attribute]
            case "LOAD_SPECIAL" if argument < 2:
                method = ("__enter__", "__exit__")[argument]
                return [("constant", method), ("apply", intrinsics.special_method, 2), _NULL]
            case "STORE_ATTR":
                return [("constant", names[argument]), ("bring", 3), ("perform", setattr, 3)]
            case "DELETE_ATTR":
                return [("constant", names[argument]), ("perform", delattr, 2)]
            case "IMPORT_NAME":
                return [("import_name", names[argument >> 2 if _VERSION >= (3, 15) else argument])]
            case "IMPORT_FROM":
                return [("import_from", names[argument])]
        return None

    def operate(self, name: str, argument: int) -> list[_Step] | None:
        match name:
            case "COPY" | "SWAP":
                return [(name.lower(), argument)]
            case "BINARY_OP":
                return [("apply", _BINARY[argument], 2)]
            case "COMPARE_OP":
                compare = ("apply", _COMPARISONS[argument >> _COMPARISON_SHIFT], 2)
                return [compare, ("truth",)] if _VERSION >= (3, 13) and argument & 16 else [compare]
            case "IS_OP":
                return [("apply", operator.is_not if argument else operator.is_, 2)]
            case "CONTAINS_OP":
                return [("swap", 2), ("apply", operator.contains, 2), *[_NOT] * argument]
            case "CALL_INTRINSIC_1" if argument in _UNARY_INTRINSICS:
                return _FIXED[_UNARY_INTRINSICS[argument]]
            case "BUILD_MAP":
                return [("apply", intrinsics.build_dict, 2 * argument)]
            case "BUILD_CONST_KEY_MAP":
                return [("build_dict", self.take_back())]
            case "UNPACK_SEQUENCE":
                return [("unpack", intrinsics.unpack, argument, (argument,))]
            case "UNPACK_EX":
                after, before = divmod(argument, 256)
                return [("unpack", intrinsics.unpack_starred, before + 1 + after, (before, after))]
            case "CONVERT_VALUE":
                return [("apply", _CONVERSIONS[argument], 1)]
            case "FORMAT_VALUE":
                steps: list[_Step] = [] if argument & 4 else [("constant", "")]
                if argument & 3:
                    steps += [("swap", 2), ("apply", _CONVERSIONS[argument & 3], 1), ("swap", 2)]
                return [*steps, ("apply", format, 2)]
            case "BUILD_INTERPOLATION":
                steps = [] if argument & 1 else [("constant", "")]
                steps += [("constant", (None, "s", "r", "a")[argument >> 2]), ("swap", 2)]
                return [*steps, ("apply", intrinsics.build_interpolation, 4)]
            case "MATCH_CLASS":
                return [("constant", argument), ("swap", 2), ("apply", intrinsics.match_class, 4)]
            case "RAISE_VARARGS" if argument:
                return [("apply", intrinsics.make_exception, argument), ("raise_",)]
            case "RAISE_VARARGS":
                return [("apply", intrinsics.current_exception, 0), ("reraise",)]
        return None

    def call(self, name: str, argument: int) -> list[_Step] | None:
        match name:
            case "KW_NAMES":
                self.keywords = self.code.co_consts[argument]
                return []
            case "CALL":
                keywords, self.keywords = self.keywords, ()
                return [("call", argument, keywords)]
            case "CALL_KW":
                return [("call", argument, self.take_back())]
            case "CALL_FUNCTION_EX":
                has_slot = _VERSION >= (3, 14) or argument & 1
                return [("call_with",)] if has_slot else [_NULL, ("call_with",)]
            case "DICT_MERGE":
                return [("merge_keywords",)]
            case "MAKE_FUNCTION":
                code = self.take_back()
                assert isinstance(code, CodeType)
                if code.co_freevars:
                    self.done.pop()  # the tuple of cells
                cells = [self.take_back() for _ in code.co_freevars][::-1]
                return [("make_function", code, cells, argument if _VERSION < (3, 13) else 0)]
            case "SET_FUNCTION_ATTRIBUTE":
                code, cells, flags = self.done.pop().arguments  # type: ignore[assignment]
                assert isinstance(flags, int)
                return [("make_function", code, cells, flags | (4 if argument == 16 else argument))]
        return None
