"""The layout of a real instance of an ordinary class, as compiled code holds one.

Python keeps any `int` or `float` in such an instance, whatever the annotation says, and narrows it
only when it goes into a container. So an instance has a layout of its own, with wide numbers.
"""

from __future__ import annotations

from packed._core import TypeInfo
from packed._records.declaration import can_freeze
from packed._records.dialects import Description, is_named_tuple
from packed._records.ordinary import ordinary_info, record_info
from packed._schema import factory
from packed._schema.annotations import Declared, info_of
from packed._schema.memo import per_type


def stored_form(info: TypeInfo) -> TypeInfo:
    """The layout that containers give the class that `info` lays out."""
    return info if info.ordinary is None else ordinary_info(info.ordinary)


def is_instance_form(info: TypeInfo) -> bool:
    return stored_form(info) is not info


def shared_fields(info: TypeInfo) -> dict[str, TypeInfo]:
    """The fields that lie inline here, and in which a real instance holds a mutable object."""
    fields = () if info.ordinary is None else info.fields
    return {f.name: f.info for f in fields if f.info.element is not None or not can_freeze(f.info)}


@per_type
def instance_form(info: TypeInfo) -> TypeInfo:
    """The layout in which compiled code holds a real instance of the class.

    `info` itself unless an ordinary class has narrow numbers or mutable children.
    """
    if info.ordinary is None or is_named_tuple(info.ordinary) or is_instance_form(info):
        return info
    stored = [Declared(f.name, f.info, f.bit_width, f.final) for f in info.fields]
    wide = [field._replace(info=widened(field.info), bit_width=0) for field in stored]
    if wide == stored and not shared_fields(info):
        return info
    described = Description(info.members.by_name, info.defaults, info.factories)
    found = record_info(info.ordinary, wide, info.frozen, described)
    found.options["instance"] = True
    return found


def widened(info: TypeInfo) -> TypeInfo:
    """The type in which an instance holds what a container stores as `info`."""
    if info.kind == "variant":
        return factory.variant([widened(member.info) for member in info.fields], 1)
    if not info.is_number or info.kind == "bool" or info.logical:
        return instance_form(info)
    if info.kind == "float":
        return info_of(float)
    return info if info.size == 8 else info_of(int)
