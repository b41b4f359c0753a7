"""Estimates memory before and after the advice, at each class's peak number of instances.

Only what packing changes is counted: instances, and the objects of the values that move into them.
"""

from __future__ import annotations

import struct
import sys
from collections import Counter
from dataclasses import dataclass
from typing import Annotated, Any

from packed._containers.maps import HashMap
from packed._containers.sequences import Array
from packed._containers.sets import HashSet
from packed._markers import Inline, Strict
from packed._records.functions import sizeof, zero
from packed._records.packed_object import PackedObject
from packed._tools.advise.advice import Advice
from packed._tools.advise.plans import ClassPlan, FieldPlan
from packed._tools.recording import classes

_POINTER = struct.calcsize("P")
_INDEX_ENTRY = 10  # bytes of a hash table, on average


@dataclass
class Footprint:
    """Of one class. Instances that move into a parent are paid for by that parent."""

    now: float
    free_standing: float  # with the new declarations alone
    in_array: float  # with the records that have no parent in an Array or Pile as well
    record_size: int
    parentless: float


def estimate(advice: Advice) -> dict[type, Footprint]:
    layouts = _Layouts(advice)
    plans = [plan for plan in advice.order if plan.is_converted and plan.usage.measured]
    inlined: Counter[type] = Counter()
    for plan in plans:
        for field in plan.fields:
            if field.children and field.name in plan.usage.fields:
                for child, count in plan.usage.fields[field.name].kept.items():
                    inlined[child] += count * plan.usage.peak // plan.usage.measured
    return {plan.cls: _footprint(plan, inlined[plan.cls], layouts) for plan in plans}


def _footprint(plan: ClassPlan, inlined: int, layouts: _Layouts) -> Footprint:
    usage = plan.usage
    now, moved_out = float(usage.instance_bytes), 0
    for field in plan.fields:
        if field.form == "reference" or field.name not in usage.fields:
            continue
        now += usage.fields[field.name].boxed_bytes
        if field.form == "list":
            lengths = usage.fields[field.name].lengths.items()
            elements = sum(n * count for n, count in lengths if n > field.inline_length)
            moved_out += elements * sizeof(layouts.resolve(field.element, field))
        elif field.form == "table":
            entries = sum(n * count for n, count in usage.fields[field.name].lengths.items())
            parts = layouts.resolve(f"({field.element},)", field)
            moved_out += entries * (sum(map(sizeof, parts)) + _INDEX_ENTRY)
        moved_out += usage.fields[field.name].long_bytes
    scale = usage.peak / usage.measured
    record = layouts.record(plan.cls)
    size, parentless = sizeof(record), max(0, usage.peak - inlined)
    return Footprint(
        now=now * scale,
        free_standing=parentless * sys.getsizeof(zero(record)) + moved_out * scale,
        in_array=parentless * (size - _POINTER) + moved_out * scale,  # the list's pointer goes too
        record_size=size,
        parentless=parentless,
    )


class _Layouts:
    """Real record classes with the advised fields, so that sizes are the library's own."""

    def __init__(self, advice: Advice) -> None:
        self._plans = advice.plans
        self._records: dict[type, Any] = {}

    def resolve(self, annotation: str, field: FieldPlan) -> Any:
        names = {each.__name__: each for each in (Array, HashMap, HashSet, Inline)}
        names |= {child.__name__: self.record(child) for child in field.children}
        for number, source in enumerate(sorted(field.leaves, key=len, reverse=True)):
            annotation = annotation.replace(source, f"_leaf{number}")
            names[f"_leaf{number}"] = field.leaves[source]
        return eval(annotation, {"Annotated": Annotated, "Strict": Strict, **names})

    def record(self, cls: type) -> Any:
        if classes.is_packed(cls):
            return cls
        if cls not in self._records:
            annotations = {
                f.name: object if f.form == "reference" else self.resolve(f.annotation, f)
                for f in self._plans[cls].fields
            }
            namespace = {"__annotations__": annotations, "__module__": __name__}
            metaclass: Any = type(PackedObject)
            self._records[cls] = metaclass(cls.__name__, (PackedObject,), namespace)
        return self._records[cls]
