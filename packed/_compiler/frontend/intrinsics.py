"""What the interpreter's instructions do, as functions that a graph can call.

Where the wording of an error depends on the version, the interpreter is made to raise it.
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cache
from importlib import import_module
from types import CellType, CodeType, FunctionType
from typing import cast

from packed._core import pop_handled as pop_handled
from packed._core import push_handled as push_handled
from packed._core import runtime

_ABSENT, _bind_special = object(), runtime["bind_special"]
Unpacker = Callable[..., tuple[object, ...]]


def build_tuple(*items: object) -> tuple[object, ...]:
    return items


def build_list(*items: object) -> list[object]:
    return list(items)


def build_set(*items: object) -> set[object]:
    return set(items)


def build_dict(*keys_and_values: object) -> dict[object, object]:
    return dict(zip(keys_and_values[::2], keys_and_values[1::2], strict=True))


def build_string(*parts: str) -> str:
    return "".join(parts)


def build_interpolation(value: object, source: str, conversion: str | None, spec: str) -> object:
    """One field of a t-string."""
    return import_module("string.templatelib").Interpolation(value, source, conversion, spec)


def build_template(strings: tuple[str, ...], fields: tuple[object, ...]) -> object:
    """A t-string, which has one more string than it has fields."""
    parts = [part for pair in zip(strings, fields, strict=False) for part in pair]
    return import_module("string.templatelib").Template(*parts, strings[-1])


def update_dict(target: dict[object, object], source: Mapping[object, object]) -> None:
    """`**source` in a dict display."""
    target.update(source if type(source) is dict else {**source})


def merge_keywords(
    target: dict[str, object], source: Mapping[str, object], function: Callable[..., object]
) -> None:
    """`**source` among the arguments of `function`, which is only named in errors."""
    if not hasattr(source, "keys"):
        function(**source)  # raises before the call
    for name, value in {**source}.items():
        if name in target:
            function(**{name: value}, **{name: value})  # likewise
        target[name] = value


def call_with(
    function: Callable[..., object], args: Iterable[object], kwargs: dict[str, object] | None
) -> object:
    return function(*args) if kwargs is None else function(*args, **kwargs)


def iterate(value: Iterable[object]) -> Iterator[object]:
    return iter(value)


def delegate_to(value: Iterable[object], is_new: bool) -> Iterator[object]:
    """The iterator of a `yield from`, which is closed if it is dropped part of the way through."""
    iterator = iter(value)
    return _relay(iterator) if hasattr(iterator, "close") else iterator


def _relay(iterator: Iterator[object]) -> Iterator[object]:
    yield from iterator


def _define(parameters: str, body: str) -> Callable[..., tuple[object, ...]]:
    namespace: dict[str, Callable[..., tuple[object, ...]]] = {}
    exec(f"def instruction({parameters}):\n {body}", namespace)
    return namespace["instruction"]


@cache
def unpacker(count: int, starred: int | None) -> Unpacker:
    """A function that unpacks its argument into so many targets, of which one may be starred."""
    targets = "".join(f"{'*' * (index == starred)}v{index}," for index in range(count))
    return _define("value", f"({targets}) = value; return ({targets.replace('*', '')})")


def unpack(value: object, count: int) -> tuple[object, ...]:
    """The items of `value`, which must have exactly `count`."""
    return unpacker(count, None)(value)


def unpack_starred(value: object, before: int, after: int) -> tuple[object, ...]:
    """The first items of `value`, a list of those in the middle, and the last."""
    return unpacker(before + 1 + after, before)(value)


def make_function(
    code: CodeType,
    namespace: dict[str, object],
    defaults: tuple[object, ...] | None,
    keyword_defaults: dict[str, object] | None,
    annotations: tuple[object, ...] | FunctionType | None,
    *cells: CellType,
) -> FunctionType:
    """MAKE_FUNCTION. Annotations are names and values in turn, or a function that gives them."""
    function = FunctionType(code, namespace, None, defaults, cells or None)
    function.__kwdefaults__ = keyword_defaults
    if isinstance(annotations, tuple):
        function.__annotations__ = cast("dict[str, object]", build_dict(*annotations))
    elif annotations is not None:
        annotations.__qualname__ = f"{function.__qualname__}.__annotate__"
        setattr(function, "__annotate__", annotations)  # noqa: B010
    return function


def super_of(cls: type, self: object) -> object:
    """`super()` in a method of `cls`."""
    return super(cls, self)


def import_name(
    name: str, namespace: dict[str, object], names: tuple[str, ...] | None, level: int
) -> object:
    return __import__(name, namespace, None, cast("tuple[str, ...]", names), level)


@cache
def _importer(name: str) -> CodeType:
    return compile(f"from module import {name} as value", "<import>", "exec")


def import_from(module: object, name: str) -> object:
    """What `from module import name` binds, which may be a submodule that is still loading."""
    namespace: dict[str, object] = {"__builtins__": {"__import__": lambda *_: module}}
    exec(_importer(name), namespace)
    return namespace["value"]


def _is_exception_class(value: object) -> bool:
    return issubclass(type(value), type) and issubclass(cast(type, value), BaseException)


def exception_matches(error: BaseException, classes: type | tuple[type, ...]) -> bool:
    """Whether `except classes` catches `error`. Virtual subclasses do not count."""
    choices = classes if isinstance(classes, tuple) else (classes,)
    if not all(map(_is_exception_class, choices)):
        raise TypeError("catching classes that do not inherit from BaseException is not allowed")
    return any(type.__subclasscheck__(choice, type(error)) for choice in choices)


def _instantiate(value: object, role: str) -> BaseException:
    error = cast(type, value)() if _is_exception_class(value) else value
    if issubclass(type(error), BaseException):
        return cast(BaseException, error)
    if error is value:
        raise TypeError(f"{role} must derive from BaseException")
    raise TypeError(
        f"calling {value!r} should have returned an instance of BaseException, not {type(error)!r}"
    )


def make_exception(value: object, cause: object = _ABSENT) -> BaseException:
    """The object that `raise value` or `raise value from cause` raises."""
    error = _instantiate(value, "exceptions")
    if cause is not _ABSENT:
        cause = None if cause is None else _instantiate(cause, "exception causes")
        vars(BaseException)["__cause__"].__set__(error, cause)  # past a frozen __setattr__
    return error


def current_exception() -> BaseException:
    """The exception that a bare `raise` raises."""
    error = sys.exception()
    if error is None:
        raise RuntimeError("No active exception to reraise")
    return error


def special_method(value: object, name: str) -> object:
    """The bound `__enter__` or `__exit__` of `value`, which only its class can supply."""
    method = _bind_special(value, name, _ABSENT)
    if method is _ABSENT:
        with value:  # type: ignore[attr-defined]  # raises before entering
            pass
    return method


def enter(method: Callable[[], object]) -> object:
    """Calls the bound `__enter__` of a `with` statement."""
    return method()


def begin_block(entered: object) -> None:
    """Is given what `enter` gave, at the first point from which an error leads to `__exit__`."""


def match_sequence(subject: object) -> bool:
    match subject:
        case [*_]:
            return True
    return False


def match_mapping(subject: object) -> bool:
    match subject:
        case {}:
            return True
    return False


def match_keys(
    subject: Mapping[object, object], keys: tuple[object, ...]
) -> tuple[object, ...] | None:
    """The values of `keys`, or None if one is missing."""
    values = {}
    for key in keys:
        if key in values:
            raise ValueError(f"mapping pattern checks duplicate key ({key!r})")
        values[key] = subject.get(key, _ABSENT)
        if values[key] is _ABSENT:
            return None
    return tuple(values.values())


@cache
def _class_matcher(count: int, names: tuple[str, ...]) -> Callable[..., tuple[object, ...]]:
    prefixes = [""] * count + [f"{name}=" for name in names]
    patterns = "".join(f"{prefix}v{index}," for index, prefix in enumerate(prefixes))
    values = "".join(f"v{index}," for index in range(len(prefixes)))
    return _define("subject, cls", f"match subject:\n  case cls({patterns}): return ({values})")


def match_class(
    subject: object, cls: type, positional_count: int, names: tuple[str, ...]
) -> tuple[object, ...] | None:
    """The attributes that a class pattern asks for, or None if `subject` does not fit it."""
    return _class_matcher(positional_count, names)(subject, cls)
