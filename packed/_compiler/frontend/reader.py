"""Reads a function's bytecode into a graph: what each instruction of CPython 3.11 to 3.15 does."""

from __future__ import annotations

import builtins
import inspect
import opcode
import operator
import weakref
from collections.abc import Callable
from types import CodeType

from packed import _core
from packed._compiler.frontend import bytecode, graph, intrinsics
from packed._compiler.frontend.bytecode import VERSION
from packed._compiler.frontend.graph import Action, Block, Constant, Graph, Operand, Unsupported
from packed._compiler.frontend.idioms import fuse_idioms
from packed._compiler.frontend.stack import (
    EXHAUSTED,
    NULL,
    Slot,
    StackMachine,
    operand,
    without_nulls,
)

MOST_BYTECODE = 1_000_000
_ASYNCHRONOUS = inspect.CO_COROUTINE | inspect.CO_ITERABLE_COROUTINE | inspect.CO_ASYNC_GENERATOR

_FRAME_GETTERS = frozenset({"_getframe", "currentframe"})
_FRAME_READERS = frozenset({"locals", "eval", "exec", "breakpoint"}) | _FRAME_GETTERS
_READ_FRAME_IF_BARE = frozenset({"super", "globals", "vars", "dir"})  # called with no argument
_GIVE_BOOL = {operator.is_, operator.is_not, operator.not_, operator.truth, operator.contains}
_GIVE_BOOL |= {intrinsics.exception_matches, intrinsics.match_mapping, intrinsics.match_sequence}
_NONE, _EMPTY = Constant(None), Constant("")

_ITERATOR_SLOTS = 2 if VERSION >= (3, 15) else 1
_POPPED = {"POP_TOP": 1, "POP_ITER": _ITERATOR_SLOTS, "END_FOR": 2 if VERSION == (3, 12) else 1}
_ON_VARIABLES = {opcode.opname[number] for number in (*opcode.haslocal, *opcode.hasfree)}
_ON_NAMES = {opcode.opname[number] for number in opcode.hasname}
# How many of the argument's lowest bits are flags.
_FLAG_BITS = {
    "LOAD_GLOBAL": 1,
    "LOAD_SUPER_ATTR": 2,
    "LOAD_ATTR": 1 if VERSION >= (3, 12) else 0,
    "IMPORT_NAME": 2 if VERSION >= (3, 15) else 0,
    "COMPARE_OP": {(3, 11): 0, (3, 12): 4}.get(VERSION, 5),
}
# What replaces values with its result, and how many it takes, unless the argument says that.
_APPLIED: dict[str, tuple[object, int | None]] = {
    "UNARY_NOT": (operator.not_, 1),
    "UNARY_NEGATIVE": (operator.neg, 1),
    "UNARY_INVERT": (operator.invert, 1),
    "UNARY_POSITIVE": (operator.pos, 1),
    "LIST_TO_TUPLE": (tuple, 1),
    "BINARY_SUBSCR": (operator.getitem, 2),
    "FORMAT_WITH_SPEC": (format, 2),
    "BUILD_TEMPLATE": (intrinsics.build_template, 2),
    "BUILD_TUPLE": (intrinsics.build_tuple, None),
    "BUILD_LIST": (intrinsics.build_list, None),
    "BUILD_SET": (intrinsics.build_set, None),
    "BUILD_STRING": (intrinsics.build_string, None),
    "BUILD_SLICE": (slice, None),
}
# What looks at values that stay on the stack, and at how many.
_MATCHERS = {
    "GET_LEN": (len, 1),
    "MATCH_MAPPING": (intrinsics.match_mapping, 1),
    "MATCH_SEQUENCE": (intrinsics.match_sequence, 1),
    "MATCH_KEYS": (intrinsics.match_keys, 2),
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
_ARITHMETIC = "add and floordiv lshift matmul mul mod or pow rshift sub truediv xor"
_BINARY = [getattr(operator, f"__{i}{name}__") for i in ("", "i") for name in _ARITHMETIC.split()]
_BINARY.append(operator.getitem)
_COMPARISONS = (operator.lt, operator.le, operator.eq, operator.ne, operator.gt, operator.ge)
_CONVERSIONS = (None, str, repr, ascii)
_UNARY_INTRINSICS = {5: operator.pos, 6: tuple}
_FUNCTION_ATTRIBUTES = {16: 2, 4: 2, 2: 1, 1: 0}  # by flag, which operand of MAKE_FUNCTION it is

# By identity, since equal code objects may differ. A graph itself would keep its code alive.
_cache: dict[int, tuple[weakref.ref[CodeType], list[Block]]] = {}


class TooLarge(Unsupported):
    """Compiling the function would take too long."""


def read(code: CodeType) -> Graph:
    """The graph of a function. Its blocks are shared between callers, and must not be changed."""
    key, flags = id(code), code.co_flags
    if key not in _cache:
        forget, blocks = _cache.pop, _blocks_of(code)
        _cache[key] = weakref.ref(code, lambda _: forget(key, None)), blocks
    starred = bool(flags & inspect.CO_VARARGS) + bool(flags & inspect.CO_VARKEYWORDS)
    parameters = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount + starred]
    return Graph(code, parameters, _cache[key][1])


def _blocks_of(code: CodeType) -> list[Block]:
    if code.co_flags & _ASYNCHRONOUS:
        raise Unsupported("it is a coroutine")
    if not code.co_flags & inspect.CO_OPTIMIZED:
        raise Unsupported("it is the body of a class or a module")
    if (size := len(code.co_code)) > MOST_BYTECODE:
        most = f"the most that is compiled is {MOST_BYTECODE:,}"
        raise TooLarge(f"it has {size:,} bytes of bytecode, and {most}")
    if not _core.runtime["KNOWS_INTERNALS"]:
        raise Unsupported("this version of Python is newer than the compiler")
    blocks = graph.tidy(_Reader(code).run())
    fuse_idioms(blocks)
    return blocks


def _refuse_among(names: frozenset[str], name: object) -> None:
    if name in names:
        raise Unsupported(f"it looks at its own frame, with {name}()")


class _Reader(StackMachine):
    """Each group of instructions hands on to the next those that it does not know."""

    def __init__(self, code: CodeType) -> None:
        super().__init__(code)
        self.variables = bytecode.variables(code)
        self.keywords: tuple[str, ...] = ()  # of the next call
        self.entered: set[Slot] = set()  # results of `__enter__` whose blocks have yet to begin

    def execute(self, name: str, argument: int) -> None:
        if self.entered and self.stack and self.stack[-1] in self.entered:
            self.entered.remove(self.stack[-1])
            self.perform(intrinsics.begin_block, self.peek())
        if name in _ON_VARIABLES:
            self.use_variable(name, self.variables[argument])
        elif name in _ON_NAMES:
            index, flags = divmod(argument, 1 << _FLAG_BITS.get(name, 0))
            self.use_name(name, self.code.co_names[index], flags)
        elif name in _POPPED:
            self.let_go(*self.pop_slots(_POPPED[name]))
        elif name in _APPLIED:
            function, number = _APPLIED[name]
            self.apply(function, number or argument)
        elif name in _MATCHERS:
            function, number = _MATCHERS[name]
            self.push(self.result_of(function, *map(operand, self.stack[-number:])))
        elif name in _ADDERS:
            function, number = _ADDERS[name]
            self.perform(function, self.peek(number + argument), *self.pop_values(number))
        elif "JUMP_" in name:
            self.branch(name)
        else:
            self.operate(name, argument)

    def use_variable(self, name: str, variable: str) -> None:
        match name:
            case "LOAD_FAST" | "LOAD_FAST_CHECK" | "LOAD_FAST_BORROW" | "LOAD_CLOSURE":
                self.push(self.compute(Action.LOAD, variable))
            case "STORE_FAST":
                _refuse_among(_READ_FRAME_IF_BARE, self.global_name(self.peek()))
                self.emit(Action.MOVE, variable, self.pop())
            case "DELETE_FAST":
                self.compute(Action.LOAD, variable)  # raises if there is nothing to delete
                self.emit(Action.DELETE, variable)
            case "LOAD_FAST_AND_CLEAR":
                # Sets aside a variable, which may have no value, while a comprehension uses it.
                self.push(self.compute(Action.MOVE, variable))
                self.emit(Action.DELETE, variable)
            case "MAKE_CELL":
                self.emit(Action.MAKE_CELL, variable, variable)
            case "LOAD_DEREF":
                self.push(self.compute(Action.LOAD_CELL, variable))
            case "STORE_DEREF":
                self.emit(Action.STORE_CELL, variable, variable, self.pop())
            case "DELETE_DEREF":
                self.emit(Action.DELETE_CELL, variable, variable)
            case _:
                self.operate(name, 0)

    def use_name(self, name: str, word: str, flags: int) -> None:
        match name:
            case "LOAD_GLOBAL":
                _refuse_among(_FRAME_READERS, word)
                self.push(nulls=flags if VERSION < (3, 13) else 0)
                self.push(self.compute(Action.LOAD_GLOBAL, detail=word))
                self.push(nulls=flags if VERSION >= (3, 13) else 0)
            case "STORE_GLOBAL":
                self.emit(Action.STORE_GLOBAL, None, self.pop(), detail=word)
            case "DELETE_GLOBAL":
                self.emit(Action.DELETE_GLOBAL, None, detail=word)
            case "LOAD_ATTR" | "LOAD_METHOD":
                _refuse_among(_FRAME_GETTERS, word)
                if self.global_name(self.peek()) == "builtins":
                    _refuse_among(_FRAME_READERS | _READ_FRAME_IF_BARE, word)
                self.apply(getattr, 1, Constant(word))
                self.push(nulls=flags or name == "LOAD_METHOD")
            case "LOAD_SUPER_ATTR":
                if not flags & 2:  # the class and the instance were not written
                    self.take_back(self.pop())
                    self.take_back(self.pop())
                self.call(*self.pop_values(3 if flags & 2 else 1))
                self.use_name("LOAD_ATTR", word, flags & 1)
            case "STORE_ATTR":
                self.perform(setattr, self.pop(), Constant(word), self.pop())
            case "DELETE_ATTR":
                self.perform(delattr, self.pop(), Constant(word))
            case "IMPORT_NAME":
                given = Constant(word), self.compute(Action.GLOBALS), self.pop(), self.pop()
                self.push(self.result_of(intrinsics.import_name, *given))
            case "IMPORT_FROM":
                _refuse_among(_FRAME_GETTERS, word)
                self.push(self.result_of(intrinsics.import_from, self.peek(), Constant(word)))
            case _:
                self.operate(name, 0)

    def operate(self, name: str, argument: int) -> None:
        match name:
            case "LOAD_CONST" if isinstance(value := self.code.co_consts[argument], slice):
                parts = [value.start, value.stop] + [value.step] * (value.step is not None)
                self.apply(slice, 0, *map(Constant, parts))
            case "LOAD_CONST":
                self.push(Constant(self.code.co_consts[argument]))
            case "LOAD_SMALL_INT":
                self.push(Constant(argument))
            case "LOAD_COMMON_CONSTANT":
                self.push(Constant(bytecode.COMMON_CONSTANTS[argument]))
            case "LOAD_ASSERTION_ERROR":
                self.push(Constant(AssertionError))
            case "LOAD_BUILD_CLASS":
                self.push(Constant(builtins.__build_class__))
            case "PUSH_NULL" | "RETURN_GENERATOR":
                self.push(NULL)
            case "COPY":
                self.push(self.stack[-argument])
            case "SWAP":
                self.stack[-1], self.stack[-argument] = self.stack[-argument], self.stack[-1]
            case "BINARY_OP":
                self.apply(_BINARY[argument], 2)
            case "COMPARE_OP":
                self.apply(_COMPARISONS[argument >> _FLAG_BITS[name]], 2)
            case "IS_OP":
                self.apply(operator.is_not if argument else operator.is_, 2)
            case "CONTAINS_OP":
                self.apply(operator.contains, 1, self.pop(2))
                if argument:
                    self.apply(operator.not_, 1)
            case "TO_BOOL":
                self.push(self.truth_of(self.pop()))
            case "CALL_INTRINSIC_1" if argument in _UNARY_INTRINSICS:
                self.apply(_UNARY_INTRINSICS[argument], 1)
            case "BINARY_SLICE" | "STORE_SLICE":
                self.apply(slice, 2)
                self.execute(name.replace("SLICE", "SUBSCR"), 0)
            case "STORE_SUBSCR":
                self.perform(operator.setitem, *self.pop_values(2), self.pop())
            case "DELETE_SUBSCR":
                self.perform(operator.delitem, *self.pop_values(2))
            case _:
                self.build_or_unpack(name, argument)

    def build_or_unpack(self, name: str, argument: int) -> None:
        match name:
            case "BUILD_MAP":
                self.apply(intrinsics.build_dict, 2 * argument)
            case "BUILD_CONST_KEY_MAP":
                keys = map(Constant, self.pop_constant(tuple))
                pairs = zip(keys, self.pop_values(argument), strict=True)
                self.apply(intrinsics.build_dict, 0, *(item for pair in pairs for item in pair))
            case "UNPACK_SEQUENCE":
                self.unpack(intrinsics.unpack, argument, argument)
            case "UNPACK_EX":
                after, before = divmod(argument, 256)
                self.unpack(intrinsics.unpack_starred, before + 1 + after, before, after)
            case "CONVERT_VALUE":
                self.apply(_CONVERSIONS[argument], 1)
            case "FORMAT_SIMPLE":
                self.apply(format, 1, _EMPTY)
            case "FORMAT_VALUE":
                spec = self.pop() if argument & 4 else _EMPTY
                if argument & 3:
                    self.apply(_CONVERSIONS[argument & 3], 1)
                self.apply(format, 1, spec)
            case "BUILD_INTERPOLATION":
                spec = self.pop() if argument & 1 else _EMPTY
                conversion = Constant((None, "s", "r", "a")[argument >> 2])
                self.apply(intrinsics.build_interpolation, 2, conversion, spec)
            case "MATCH_CLASS":
                self.apply(intrinsics.match_class, 2, Constant(argument), self.pop())
            case _:
                self.call_or_define(name, argument)

    def call_or_define(self, name: str, argument: int) -> None:
        match name:
            case "KW_NAMES":
                self.keywords = self.code.co_consts[argument]
            case "CALL" | "CALL_KW":
                if name == "CALL_KW":
                    self.keywords = self.pop_constant(tuple)
                self.call(*without_nulls(self.pop_slots(argument + 2)))
            case "CALL_FUNCTION_EX":
                slots = self.pop_slots(4 if VERSION >= (3, 14) or argument & 1 else 3)
                self.apply(intrinsics.call_with, 0, *(*without_nulls(slots), _NONE)[:3])
            case "DICT_MERGE":
                function, _, target, _ = without_nulls(self.stack[-5:])
                self.perform(intrinsics.merge_keywords, target, self.pop(), function)
            case "MAKE_FUNCTION":
                code = self.pop_constant(CodeType)
                loads = self.take_back(self.pop())[1:] if code.co_freevars else ()
                cells = [self.take_back(load)[0] for load in reversed(loads)][::-1]
                self.push(self.compute(Action.MAKE_FUNCTION, *[_NONE] * 3, *cells, detail=code))
                self.set_function_attributes(argument if VERSION < (3, 13) else 0)
            case "SET_FUNCTION_ATTRIBUTE":
                self.set_function_attributes(argument)
            case _:
                self.control(name, argument)

    def control(self, name: str, argument: int) -> None:
        match name:
            case "JUMP":
                pass  # as for any block that has one successor
            case "GET_ITER" if VERSION < (3, 15) or argument < 2:
                self.push(self.iterator_of(self.pop()), nulls=_ITERATOR_SLOTS - 1)
            case "GET_ITER" | "GET_YIELD_FROM_ITER":
                maker, iterator = self.maker(self.peek()), self.temporary(graph.ITERATOR)
                is_new = Constant(maker.action is Action.CALL and maker.callee is None)
                self.perform(intrinsics.delegate_to, self.pop(), is_new, into=iterator)
                self.push(iterator, nulls=_ITERATOR_SLOTS - 1)
            case "FOR_ITER":
                # Later versions leave the iterator and one more slot for END_FOR to remove.
                self.next(0 if VERSION == (3, 11) else _ITERATOR_SLOTS + 1)
            case "SEND":
                self.next(1)
            case "YIELD_VALUE":
                self.yield_(self.pop())
            case "RETURN_VALUE":
                self.emit(Action.RETURN, None, self.pop())
            case "RAISE_VARARGS" if argument:
                self.apply(intrinsics.make_exception, argument)
                self.emit(Action.RAISE, None, self.pop())
            case "RAISE_VARARGS":
                self.emit(Action.RERAISE, None, self.result_of(intrinsics.current_exception))
            case "RERAISE":
                self.emit(Action.RERAISE, None, self.pop())
            case "PUSH_EXC_INFO":
                error, outer = self.pop(), self.temporary("$s")
                self.perform(intrinsics.push_handled, error, into=outer)
                self.push(outer, error)
            case "POP_EXCEPT":
                self.perform(intrinsics.pop_handled, self.pop())
            case "CHECK_EXC_MATCH":
                self.apply(intrinsics.exception_matches, 0, self.peek(2), self.pop())
            case "LOAD_SPECIAL" if argument < 2:
                self.push(self.special_method(self.pop(), argument), NULL)
            case "BEFORE_WITH":
                enter = self.special_method(self.peek(), is_exit=False)
                self.push(self.special_method(self.pop(), is_exit=True))
                self.call(enter)
            case "WITH_EXCEPT_START":
                method, error = self.peek(5 if VERSION >= (3, 14) else 4), self.peek()
                cls = self.result_of(type, error)
                traceback = self.result_of(getattr, error, Constant("__traceback__"))
                self.call(method, cls, error, traceback)
            case "CHECK_EG_MATCH":
                raise Unsupported("it uses except*")
            case _:
                raise Unsupported(f"it uses the instruction {name}")

    def global_name(self, value: Operand) -> object:
        maker = self.maker(value)
        return maker.detail if maker.action is Action.LOAD_GLOBAL else None

    def truth_of(self, value: Operand) -> Operand:
        is_bool = self.maker(value).callee in _GIVE_BOOL
        return value if is_bool else self.result_of(operator.truth, value)

    def iterator_of(self, value: Operand) -> Operand:
        maker = self.maker(value)
        if maker.callee is intrinsics.iterate or maker.operands == (".0",):
            return value
        self.perform(intrinsics.iterate, value, into=(iterator := self.temporary(graph.ITERATOR)))
        return iterator

    def special_method(self, manager: Operand, is_exit: int) -> str:
        name = Constant("__exit__" if is_exit else "__enter__")
        return self.result_of(intrinsics.special_method, manager, name)

    def unpack(self, function: object, number: int, *counts: int) -> None:
        items = self.result_of(function, self.pop(), *map(Constant, counts))
        values = [self.result_of(operator.getitem, items, Constant(i)) for i in range(number)]
        self.push(*reversed(values))

    def set_function_attributes(self, flags: int) -> None:
        """Gives the function that has just been made the values that lie below it."""
        maker = self.maker(self.peek())
        for flag, at in _FUNCTION_ATTRIBUTES.items():
            if flags & flag:
                maker.operands = *maker.operands[:at], self.pop(2), *maker.operands[at + 1 :]

    def call(self, function: Operand, *arguments: Operand) -> None:
        keywords, self.keywords, code = self.keywords, (), self.maker(function).detail
        if isinstance(code, CodeType) and code.co_varnames[:1] == (".0",):  # a comprehension
            arguments = (self.iterator_of(arguments[0]),)
        name = None if arguments else self.global_name(function)
        if name == "super":
            self.call_builtin(function, super, self.implicit_super)
        elif name == "globals":
            self.call_builtin(function, globals, lambda: self.compute(Action.GLOBALS))
        elif not arguments and self.maker(function).callee is intrinsics.special_method:
            self.push(self.result_of(intrinsics.enter, function))
            self.entered.add(self.peek())
        else:
            _refuse_among(_READ_FRAME_IF_BARE, name)
            self.push(self.compute(Action.CALL, function, *arguments, detail=keywords))
            self.let_go(*arguments)

    def call_builtin(self, function: Operand, builtin: object, inline: Callable[[], str]) -> None:
        """Calls a global with no arguments, or does `inline` if it is the builtin of its name."""
        self.emit(Action.BRANCH, None, self.result_of(operator.is_, function, Constant(builtin)))
        after, result = Block([], self.block.successors, self.block.handler), self.temporary("$s")
        ways = self.block.successors = [Block([], [after], after.handler) for _ in range(2)]
        for self.block in ways:
            value = inline() if self.block is ways[0] else self.compute(Action.CALL, function)
            self.emit(Action.MOVE, result, value)
            self.emit(Action.JUMP, None)
        self.block = after
        self.push(result)

    def implicit_super(self) -> str:
        code = self.code
        if not code.co_argcount or "__class__" not in code.co_freevars:
            raise Unsupported("it calls super() outside a method")
        if bytecode.deletes(code, code.co_varnames[0]):
            raise Unsupported("it calls super() and deletes its first argument")
        first, cls = code.co_varnames[0], self.compute(Action.LOAD_CELL, "__class__")
        load = Action.LOAD_CELL if first in code.co_cellvars else Action.LOAD
        return self.result_of(intrinsics.super_of, cls, self.compute(load, first))

    def yield_(self, value: Operand) -> None:
        """Yields. An exception that is being handled is hidden from the consumer meanwhile."""
        makers = map(self.maker, self.stack)
        outer = next((m.target for m in makers if m.callee is intrinsics.push_handled), None)
        if outer is not None:
            error = self.result_of(intrinsics.current_exception)
            self.perform(intrinsics.pop_handled, outer)
        self.emit(Action.YIELD, None, value)
        resumed = Block([], self.block.successors, self.block.handler)
        self.block.successors, self.block = [resumed], resumed
        if outer is not None:
            self.perform(intrinsics.push_handled, error, into=outer)
        self.push(_NONE)

    def branch(self, name: str) -> None:
        if name.endswith("_NONE"):
            self.apply(operator.is_, 1, _NONE)
        value, (following, target) = self.pop(), self.block.successors
        self.emit(Action.BRANCH, None, self.truth_of(value))
        self.arrive(following, self.stack)
        self.arrive(target, [*self.stack, value] if name.endswith("_OR_POP") else self.stack)
        if "_IF_TRUE" in name or "_IF_NONE" in name:
            self.block.successors.reverse()

    def next(self, left: int) -> None:
        """Once the iterator is exhausted, `left` slots take its place on the stack."""
        iterator, (body, after) = self.peek(_ITERATOR_SLOTS), self.block.successors
        self.arrive(body, [*self.stack, self.compute(Action.NEXT, iterator)])
        self.arrive(after, self.stack[:-_ITERATOR_SLOTS] + [EXHAUSTED] * left)
        self.left_behind[after][iterator] = None
