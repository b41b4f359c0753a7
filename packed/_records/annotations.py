"""From annotations to type information."""

from __future__ import annotations

import enum
import sys
import types
import typing
from collections.abc import Callable, Iterator
from typing import (
    Annotated,
    Any,
    ClassVar,
    Final,
    ForwardRef,
    Literal,
    NamedTuple,
    get_args,
    get_origin,
)

from packed import _core, _markers
from packed._core import LayoutError, TypeInfo
from packed._markers import Bits, ByteOrder, Inline, Length, Number, Reference, Unconverted, _Marker
from packed._schema import factory
from packed._schema.factory import NATIVE_IS_BIG, NONE, REFERENCE
from packed._schema.foreign_types import foreign_number
from packed._schema.logical import LOGICAL_TYPES
from packed._schema.memo import per_annotation
from packed._schema.registry import annotation_of, array_family
from packed._schema.scope import Scope, Undefined

_UNIONS = (typing.Union, types.UnionType)


class UnresolvedError(LayoutError):
    """The annotation mentions something that may become a type later, or in a type checker."""


class Declared(NamedTuple):
    """A field as `_core.record_info` takes it."""

    name: str
    info: TypeInfo
    bit_width: int
    final: bool


class Context(NamedTuple):
    scope: Scope | None = None
    big_endian: bool = NATIVE_IS_BIG
    max_align: int | None = None  # None outside a record, 0 for the plain C layout
    # Whether to store this ordinary class inline rather than by reference.
    inlines: Callable[[type], bool] = lambda cls: False
    # An ordinary class was not written for this library, so what is unknown is a reference.
    lenient: bool = False
    # An element that states its order keeps it, whichever class its Array is later a field of.
    order_is_stated: bool = False
    is_key: bool = False  # a tuple is then stored inline


def info_of(annotation: Any) -> TypeInfo:
    """The type information of a record class, an ordinary class, or any element annotation."""
    return _core.class_info(annotation) or _lone_element(annotation)


@per_annotation
def _lone_element(annotation: Any) -> TypeInfo:
    match getattr(annotation, "__metadata__", None):
        case (Number() as number,):  # a pickle spells `i32` out, and its type is known already
            usual = getattr(_markers, number._arguments[0], annotation)
            if usual is not annotation and usual == annotation:
                return _lone_element(usual)
    return _element(annotation, Context())


@per_annotation
def _lone_key(annotation: Any) -> TypeInfo:
    return _element(annotation, Context(is_key=True))


def table_parts(arguments: tuple[Any, ...], scope: Scope | None = None) -> list[TypeInfo]:
    """The types of a table's keys and, if it has them, of its values."""
    if scope is None:
        return [(_lone_element if at else _lone_key)(each) for at, each in enumerate(arguments)]
    return [_element(each, Context(scope, is_key=not at)) for at, each in enumerate(arguments)]


def declare(owner: str, name: str, annotation: Any, context: Context) -> Declared | None:
    """The field that `owner.name: annotation` declares, or None for a ClassVar."""
    try:
        return _declare(name, annotation, context)
    except LayoutError as error:
        raise LayoutError(f"{owner}.{name}: {error}") from None


def _declare(name: str, annotation: Any, context: Context) -> Declared | None:
    base, markers = unwrap(annotation, context)
    if base is ClassVar or get_origin(base) is ClassVar:
        return None
    dataclasses = sys.modules.get("dataclasses")
    if dataclasses and (base is dataclasses.KW_ONLY or dataclasses.InitVar in (base, type(base))):
        raise LayoutError("KW_ONLY and InitVar stand alone, in a PackedObject or a dataclass")
    if base is Final:
        raise LayoutError("Final needs a type, as in Final[i32]")
    final = get_origin(base) is Final
    if final:
        base, inner = unwrap(get_args(base)[0], context)
        markers = {**inner, **markers}
        if not inner:
            _check_order_is_known(base, markers)
    width = markers.get(Bits)
    info = _stored_as(base, markers, context)
    if final and info.has_views:
        raise LayoutError(f"{info.name} is stored inline, so it is final already: drop Final")
    if width is None:
        return Declared(name, info, 0, final)
    bits, most = width._arguments[0], 8 * info.size
    if not info.stores_whole or (info.logical and not info.logical.can_be_bitfield):
        raise LayoutError(f"Bits applies to integers, bools and enums, not to {info.name}")
    if not 1 <= bits <= most:
        raise LayoutError(f"a bitfield on {info.name} has 1 to {most} bits, not {bits}")
    return Declared(name, info, bits, final)


def unwrap(annotation: Any, context: Context) -> tuple[Any, dict[type, Any]]:
    """The type beneath strings, aliases and Annotated, and this library's markers on it."""
    markers: dict[type, Any] = {}
    was_cached = False  # whether `typing` may have answered from its cache
    for _ in range(100):
        if isinstance(annotation, ForwardRef):
            annotation = annotation.__forward_arg__
        elif isinstance(annotation, str) and Reference not in markers:
            if context.scope is None:
                raise UnresolvedError(f"{annotation!r} is a string, not a type")
            try:
                annotation = context.scope.evaluate(annotation)
            except LayoutError:
                raise
            except (SyntaxError, TypeError, AttributeError, LookupError, ValueError) as error:
                raise LayoutError(f"{annotation!r} is not a type: {error}") from error
        elif get_origin(annotation) is Annotated:
            annotation, *extras = get_args(annotation)
            was_cached = get_origin(annotation) is Literal and not _is_marker(extras[0])
            for extra in extras:
                _add_marker(markers, extra)
        elif type(annotation).__name__ == "TypeAliasType":
            annotation = annotation.__value__
        elif type(alias := get_origin(annotation)).__name__ == "TypeAliasType":
            annotation = _substituted(alias, get_args(annotation))
        elif isinstance(annotation, typing.NewType):
            annotation = annotation.__supertype__
        else:
            if was_cached:
                _check_order_is_known(annotation, markers)
            return annotation, markers
    raise LayoutError("the annotation refers to itself: use Ref[...] for a reference")


def _is_marker(extra: Any) -> bool:
    is_wrapped = get_origin(extra) is Annotated
    return any(map(_is_marker, get_args(extra)[1:])) if is_wrapped else isinstance(extra, _Marker)


def _check_order_is_known(base: Any, markers: dict[type, Any]) -> None:
    """Refuses a choice whose `Literal` was wrapped, without a marker, before it got its storage.

    `typing` may then have put in its place an equal one, whose values are in another order.
    """
    is_choice = get_origin(base) is Literal and (Number in markers or Bits in markers)
    if is_choice and len(get_args(base)) > 1:
        raise LayoutError(
            "Python keeps the order of a Literal only if its integer type comes right after it: "
            "write Annotated[Literal[...], u8], and put anything else after or around that"
        )


def bare_alternatives(annotation: Any, context: Context) -> Iterator[Any]:
    """The types that an annotation allows, but for None and those that are spelt `Ref[...]`."""
    base, markers = unwrap(annotation, context)
    if Reference in markers or base is types.NoneType:
        return
    if get_origin(base) in (*_UNIONS, Final):
        for each in get_args(base):
            yield from bare_alternatives(each, context)
    else:
        yield base


def _substituted(alias: Any, arguments: tuple[Any, ...]) -> Any:
    """What a generic `type` statement stands for, given these arguments."""
    value, given = alias.__value__, dict(zip(alias.__type_params__, arguments, strict=False))
    if isinstance(value, typing.TypeVar):
        return given.get(value, value)
    used = () if isinstance(value, type) else getattr(value, "__parameters__", ())
    if used and all(isinstance(variable, typing.TypeVar) for variable in used):
        return value[tuple(given.get(variable, variable) for variable in used)]
    return value


def _add_marker(markers: dict[type, Any], extra: Any) -> None:
    if get_origin(extra) is Annotated:  # the u8 of Annotated[Side, u8]
        for inner in get_args(extra)[1:]:
            _add_marker(markers, inner)
    elif (number := foreign_number(extra)) and number.name != "bool":
        _add_marker(markers, Number(number.name))
        if number.is_swapped:
            _add_marker(markers, ByteOrder("little" if NATIVE_IS_BIG else "big"))
    elif isinstance(extra, Undefined):
        raise UnresolvedError(f"{extra.__name__} is not defined")
    elif isinstance(extra, type) and issubclass(extra, _Marker):
        raise LayoutError(f"{extra.__name__} needs its argument, as in {extra.__name__}(...)")
    elif isinstance(extra, _Marker) and markers.setdefault(type(extra), extra) != extra:
        raise LayoutError(f"{markers[type(extra)]!r} and {extra!r} contradict each other")


def _element(annotation: Any, context: Context) -> TypeInfo:
    context = context._replace(
        max_align=None, inlines=_ordinary().has_annotated_fields, lenient=False
    )
    base, markers = unwrap(annotation, context)
    if Bits in markers:
        raise LayoutError("an element cannot be a bitfield: put it in a record")
    if base is Any or isinstance(base, typing.TypeVar):
        raise UnresolvedError(f"{base} is not a type that can be stored")
    info = _stored_as(base, markers, context)
    if info is REFERENCE or info is NONE:
        raise LayoutError(
            f"{getattr(base, '__name__', base)} has no inline form, so it cannot be an element, a "
            f"key or a value: use {_inline_spelling(base)}a record with a field of that type"
        )
    return info


def _inline_spelling(base: Any) -> str:
    """What stores such values inline, followed by "or", for the types that have such a form."""
    name = getattr(base, "__name__", "")
    if base is str:
        return "packed.text, Annotated[str, Length(n)] or "
    if base is bytes:
        return "Annotated[bytes, Length(n)] or "
    if name == "Decimal":
        return "Annotated[Decimal, Scale(places)] or "
    if getattr(base, "__module__", "") == "datetime":
        return f"Annotated[{name}, Unit(...)] or "
    return f"Annotated[{name}, u8] or " if isinstance(base, enum.EnumType) else ""


def _stored_as(base: Any, markers: dict[type, Any], context: Context) -> TypeInfo:
    unused = dict(markers)
    if ByteOrder in markers:
        order = markers[ByteOrder]._arguments[0]
        context = context._replace(
            big_endian=NATIVE_IS_BIG if order == "native" else order == "big",
            order_is_stated=context.max_align is None,
        )
    info = REFERENCE if unused.pop(Reference, None) else _inline_form(base, unused, context)
    unused.pop(Bits, None)
    # A key stands for every number that equals it.
    if Unconverted in unused and not context.is_key and (strict := factory.strict(info)):
        del unused[Unconverted]
        info = strict
    if info.stores_number or info.has_elements or info.is_variant:
        unused.pop(ByteOrder, None)
    if unused:
        raise LayoutError(f"{next(iter(unused.values()))!r} does not apply to {_name(base)}")
    return info


def _name(annotation: Any) -> str:
    return annotation.__name__ if isinstance(annotation, type) else repr(annotation)


def _inline_form(base: Any, markers: dict[type, Any], context: Context) -> TypeInfo:
    """The type that stores `base` inline, or else REFERENCE. Removes the markers that it uses."""
    if isinstance(base, Undefined):
        if context.lenient:
            return REFERENCE
        raise UnresolvedError(
            f"{base.__name__} is not defined yet, so it cannot be stored inline, and a class "
            f'cannot hold itself: use Ref["{base.__name__}"] for a reference'
        )
    if base is None or base is types.NoneType:
        return NONE
    if get_origin(base) in _UNIONS:
        return _union(get_args(base), context)
    if (family := array_family(get_origin(base))) and family is get_origin(base):
        return _sequence(family, get_args(base)[0], markers, context)
    if get_origin(base) is tuple and context.is_key:
        return _tuple(get_args(base), context)
    if isinstance(base, TypeInfo):  # how a table declares its entries
        return base
    if isinstance(origin := get_origin(base) or base, type) and issubclass(origin, _core.Table):
        return _table(base, context)
    order = factory.Order(context.big_endian, context.order_is_stated, Bits in markers)
    for logical in list(LOGICAL_TYPES.values()):
        if info := logical.declare(base, markers, order):
            return info
    if not isinstance(base, type):
        return _core.class_info(get_origin(base)) or REFERENCE
    if family := array_family(base):
        if not hasattr(base, "_element"):
            raise LayoutError("Array needs an element type, as in Array[Point]")
        if "_root_class" in vars(base):
            return _sequence(family, annotation_of(base._element), markers, context)
    if base in (int, float, bool):
        return factory.number(_number_name(base, markers), order)
    if number := foreign_number(base):
        if number.is_swapped:
            order = order._replace(
                big_endian=not NATIVE_IS_BIG, is_stated=context.max_align is None
            )
        return factory.number(number.name, order)
    if base is bytes and Length in markers:
        return factory.raw_bytes(factory.count(markers, Length, 1))
    if base is _core.Lock:
        return factory.LOCK
    info = _core.class_info(base)
    if info is None and context.inlines(base):
        info = _ordinary().ordinary_info(base)
    return info or REFERENCE


def _ordinary() -> types.ModuleType:
    """The module that lays out ordinary classes. Each needs the other, as types are recursive."""
    from packed._records import ordinary

    return ordinary


def _number_name(base: type, markers: dict[type, Any]) -> str:
    if Number not in markers:
        return {int: "i64", float: "f64", bool: "bool"}[base]
    name: str = markers.pop(Number)._arguments[0]
    if base is bool or (base is float) != name.startswith("f"):
        raise LayoutError(f"{base.__name__} cannot be stored as {name}")
    return name


def _sequence(family: type, element: Any, markers: dict[type, Any], context: Context) -> TypeInfo:
    item = _element(element, context)
    if Length in markers:
        return factory.sequence(family, "array", item, factory.count(markers, Length, 0))
    return factory.sequence(
        family, "list", item, factory.count(markers, Inline, 0) if Inline in markers else 0
    )


def _tuple(items: tuple[Any, ...], context: Context) -> TypeInfo:
    if not items or any(item is ... for item in items):
        raise LayoutError("a tuple that is a key needs each item's type, as in tuple[i32, i32]")
    info: TypeInfo = _ordinary().tuple_info([_element(item, context) for item in items])
    return info


def _table(base: Any, context: Context) -> TypeInfo:
    """The type of a `HashMap` or `HashSet` field.

    A table has no byte form, so it does not take the byte order of a class that holds it.
    """
    if family := get_origin(base):
        base = family._layout_of(table_parts(get_args(base), context.scope)).cls
    if not hasattr(base, "_layout"):
        raise LayoutError(f"{base.__name__} needs its types, as in HashMap[u64, Order]")
    layout: TypeInfo = base._layout
    return layout if layout.cls is base else REFERENCE  # a subclass may hold more


def _union(arguments: tuple[Any, ...], context: Context) -> TypeInfo:
    if context.max_align is not None:
        context = context._replace(inlines=lambda cls: False)
    members: list[TypeInfo] = []
    packed_only = []
    pending = list(arguments)
    while pending:
        base, markers = unwrap(pending.pop(), context)
        if get_origin(base) in _UNIONS and not markers and len(members) + len(pending) < 1000:
            pending += get_args(base)
            continue
        if Bits in markers:
            raise LayoutError("a member of a variant cannot be a bitfield")
        members.append(_stored_as(base, markers, context))
        is_plain_number = not markers and (base in (int, float, bool) or foreign_number(base))
        if members[-1] not in (REFERENCE, NONE) and not is_plain_number:
            packed_only.append(members[-1])
    if REFERENCE not in members:
        return factory.variant(members, context.max_align)
    if packed_only:
        raise LayoutError(
            f"{packed_only[0].name} is stored inline, but other members of this union are "
            "references: wrap the whole union in Ref[...]"
        )
    return REFERENCE
