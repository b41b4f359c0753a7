"""The types of the objects that are there while compiling: constants, arguments and globals."""

from __future__ import annotations

from collections.abc import Callable
from types import BuiltinFunctionType

from packed._compiler import ir
from packed._compiler.infer.ty.lattice import ANY, NONE, Known, Object, Type, Value
from packed._compiler.infer.ty.scalars import BOOL, FLOAT, I64, WIDE, Tuple, boolean, integer

LONGEST_TUPLE = 32
DEEPEST = 5  # levels of tuples and collections that a type describes
_BUILT_IN = frozenset({str, bytes, bytearray})

Folder = Callable[[object], Value | None]
Classifier = Callable[[object, int], Type | None]
ClassClassifier = Callable[[type], Type | None]
_folders: list[Folder] = []
_classifiers: list[Classifier] = []
_class_classifiers: list[ClassClassifier] = []


def folder(fold: Folder) -> Folder:
    """Adds a function that gives some immutable objects as literals, and None for the others."""
    _folders.append(fold)
    return fold


def folded(value: object) -> Value | None:
    return next(filter(None, (fold(value) for fold in _folders)), None)


def constant(value: object) -> Value:
    if type(value) is bool:
        return boolean(value)
    if type(value) is int and WIDE.low <= value <= WIDE.high:
        return integer(value)
    if type(value) is float:
        return Value(FLOAT, ir.Literal("f64", value))
    if type(value) is tuple and len(value) <= LONGEST_TUPLE:
        return Tuple.of(map(constant, value))
    is_plain = value is None or type(value) in (str, BuiltinFunctionType)  # as most constants are
    return Value(Known(value)) if is_plain else folded(value) or Value(Known(value))


def classifier(classify: Classifier) -> Classifier:
    """Adds a function that gives the type of some Python objects, and None for the others.

    It is also told how deep within collections the object is, and should stop at a few levels.
    """
    _classifiers.append(classify)
    return classify


def type_of(value: object, depth: int = 0) -> Type:
    """The type that an argument or a global is unboxed to."""
    if value is None:
        return NONE
    if type(value) is int:
        return next((each for each in (I64, WIDE) if each.low <= value <= each.high), ANY)
    if type(value) in (float, bool):
        return FLOAT if type(value) is float else BOOL
    if type(value) is tuple and len(value) <= LONGEST_TUPLE and depth < DEEPEST:
        return Tuple(tuple(type_of(item, depth + 1) for item in value))
    found = filter(None, (classify(value, depth) for classify in _classifiers))
    return next(found, None) or type_of_class(type(value))


def class_classifier(classify: ClassClassifier) -> ClassClassifier:
    """Adds a function that gives the type of any instance of some classes, and else None."""
    _class_classifiers.append(classify)
    return classify


def type_of_class(cls: type) -> Type:
    """The type for an object of which only the class is known, as from an annotation."""
    found = filter(None, (classify(cls) for classify in _class_classifiers))
    return next(found, Object(cls) if cls in _BUILT_IN else ANY)
