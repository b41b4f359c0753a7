"""Runs the front end's graphs, so that tests can compare them with the functions they came from."""

import inspect
from functools import lru_cache
from types import CellType, FunctionType

from packed._compiler.frontend import intrinsics
from packed._compiler.frontend.graph import Action, Constant, live_variables
from packed._compiler.frontend.reader import read

UNSET = object()
live_in = lru_cache(live_variables)


def interpret(function, *args, **kwargs):
    """Calls `function` by way of its graph, and so too the functions of its file that it calls."""
    code = function.__code__
    graph = read(code)
    bound = inspect.signature(function, follow_wrapped=False).bind(*args, **kwargs)
    bound.apply_defaults()
    variables = {name.replace("implicit0", ".0"): value for name, value in bound.arguments.items()}
    variables.update(zip(code.co_freevars, function.__closure__ or (), strict=True))
    frame = Frame(function, graph, variables)
    if code.co_flags & inspect.CO_GENERATOR:
        return frame.generate()
    return frame.run()[1]


class Frame:
    def __init__(self, function, graph, variables):
        self.function = function
        self.variables = variables
        self.block = graph.blocks[0]
        self.live = live_in(tuple(graph.blocks))
        self.raised = None

    def generate(self):
        while (outcome := self.run())[0] is Action.YIELD:
            yield outcome[1]
        return outcome[1]

    def run(self):
        """Goes on to the next yield or return, and gives that action and its value."""
        while True:
            block = self.block
            # Dropping what is dead puts the liveness to the test as well.
            self.variables = {k: v for k, v in self.variables.items() if k in self.live[block]}
            try:
                for statement in block.statements[:-1]:
                    self.assign(statement.target, self.evaluate(statement))
                if outcome := self.leave(block.statements[-1], block.successors):
                    return outcome
            except BaseException as error:
                if block.handler is None:
                    raise
                self.raised, self.block = error, block.handler

    def assign(self, target, value):
        if target is not None:
            self.variables[target] = value

    def operands(self, statement):
        return [
            operand.value if isinstance(operand, Constant) else self.variables.get(operand, UNSET)
            for operand in statement.operands
        ]

    def leave(self, statement, successors):
        (value,) = self.operands(statement) or [None]
        assert value is not UNSET
        way = 0
        match statement.action:
            case Action.BRANCH:
                assert type(value) is bool
                way = not value
            case Action.NEXT:
                item = next(value, UNSET)
                way = item is UNSET
                self.assign(None if way else statement.target, item)
            case Action.RETURN:
                return Action.RETURN, value
            case Action.RAISE:
                raise value
            case Action.RERAISE:
                context = value.__context__
                try:
                    raise value
                finally:
                    value.__context__ = context
        self.block = successors[way]
        return (Action.YIELD, value) if statement.action is Action.YIELD else None

    def evaluate(self, statement):
        values, detail = self.operands(statement), statement.detail
        namespace = self.function.__globals__
        match statement.action:
            case Action.LOAD if values[0] is UNSET:
                raise self.unbound(statement.operands[0])
            case Action.LOAD | Action.MOVE:
                return values[0]
            case Action.DELETE:
                return UNSET
            case Action.CALL:
                assert not any(value is UNSET for value in values)
                split = len(values) - len(detail)
                keywords = dict(zip(detail, values[split:], strict=True))
                return self.call(values[0], values[1:split], keywords)
            case Action.LOAD_GLOBAL:
                return eval(detail, namespace, {})
            case Action.STORE_GLOBAL:
                namespace[detail] = values[0]
            case Action.DELETE_GLOBAL:
                exec(f"del {detail}", namespace)
            case Action.GLOBALS:
                return namespace
            case Action.MAKE_CELL:
                return CellType() if values[0] is UNSET else CellType(values[0])
            case Action.LOAD_CELL | Action.DELETE_CELL if values[0] == CellType():
                raise self.unbound(statement.operands[0])
            case Action.LOAD_CELL:
                return values[0].cell_contents
            case Action.STORE_CELL:
                values[0].cell_contents = values[1]
                return values[0]
            case Action.DELETE_CELL:
                del values[0].cell_contents
                return values[0]
            case Action.MAKE_FUNCTION:
                return intrinsics.make_function(detail, namespace, *values)
            case Action.CATCH:
                return self.raised
            case _:
                raise AssertionError(f"{statement.action} in the middle of a block")

    def call(self, function, args, kwargs):
        is_ours = (
            type(function) is FunctionType and function.__globals__ is self.function.__globals__
        )
        return interpret(function, *args, **kwargs) if is_ours else function(*args, **kwargs)

    def unbound(self, name):
        problem = "where it is not associated with a value"
        if name in self.function.__code__.co_freevars:
            return NameError(f"cannot access free variable {name!r} {problem} in enclosing scope")
        return UnboundLocalError(f"cannot access local variable {name!r} {problem}")
