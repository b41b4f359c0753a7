"""The object that `packed.profile` gives, and its text."""

from __future__ import annotations

import functools
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from packed._tools.advise.advice import Advice
from packed._tools.advise.hot_functions import Hot, hot_functions
from packed._tools.advise.memory_estimates import Footprint, estimate
from packed._tools.advise.pasted_source import write_source
from packed._tools.advise.patch import changed_files
from packed._tools.advise.plans import ClassPlan, FieldPlan
from packed._tools.recording.observations import ClassUsage, FieldUsage, Values
from packed._tools.recording.recorder import Recorder

_HOT_SHARE = 0.9  # of accesses
_LEAST_COMPILED = 0.7  # of the work, to make up for slower fields in the rest
_HOT_FIELDS_SHOWN = 10
_NARROW_INTEGERS = [
    (f"{sign}{bits}", -(2 ** (bits - 1)) * (sign == "i"), 2 ** (bits - (sign == "i")) - 1)
    for bits in (8, 16, 32)
    for sign in "ui"
]


class Report:
    """Counts can be read at any time; the advice is ready once the block has ended."""

    def __init__(self, recorder: Recorder, files: Sequence[str] = (), inlines: bool = True) -> None:
        self._recorder = recorder
        self._usages = recorder.usages
        self._files, self._inlines = files, inlines

    def reads(self, cls: type, field: str) -> int:
        """How often the field was read, on instances of the class and of its subclasses."""
        return sum(usage.reads for usage in self._field_usages(cls, field))

    def writes(self, cls: type, field: str) -> int:
        """How often the field was written. Setting it in a constructor counts."""
        return sum(usage.writes for usage in self._field_usages(cls, field))

    def inlinable(self, cls: type) -> list[str]:
        """The fields whose child was made for its parent, never replaced, and not shared."""
        self._require(cls)
        return [field.name for field in self._advice.plans[cls].fields if field.inlinable]

    def source(self) -> str:
        """The advised declarations, to paste over the old ones."""
        return write_source(self._advice)

    def bytes_saved(self) -> int:
        """An estimate of what pasting `source()` saves at the peak, with no other change."""
        return round(sum(size.now - size.free_standing for size in self._footprints.values()))

    def _changed_files(self, with_bigint: bool = False) -> dict[Path, bytes]:
        """The program with the declarations and the decorators, if that would be faster."""
        hot = [each._replace(needs_bigint=each.needs_bigint or with_bigint) for each in self._hot]
        return changed_files(self._advice, hot) if self._pays_to_compile else {}

    def __str__(self) -> str:
        plans = [plan for plan in self._advice.plans.values() if plan.was_used]
        if not plans:
            return "\n".join(["No instance of a profiled class was used.", *self._speed(plans)])
        sections = [self._hot_fields(), *map(self._class_section, plans)]
        sections += [_warnings(plans if self._inlines else []), self._totals(), self._speed(plans)]
        return "\n\n".join(filter(None, ("\n".join(section) for section in sections)))

    def __repr__(self) -> str:
        return f"<profile of {', '.join(cls.__name__ for cls in self._usages)}>"

    @functools.cached_property
    def _advice(self) -> Advice:
        if self._recorder.active:
            raise RuntimeError("the advice is ready only after the `with packed.profile` block")
        return Advice(self._usages, self._recorder.work.compared, self._files, self._inlines)

    @functools.cached_property
    def _footprints(self) -> dict[type, Footprint]:
        return estimate(self._advice) if self._inlines else {}

    def _require(self, cls: type) -> None:
        if cls not in self._usages:
            raise ValueError(f"{getattr(cls, '__name__', repr(cls))} was not profiled")

    def _field_usages(self, cls: type, field: str) -> list[FieldUsage]:
        self._require(cls)
        family = [usage for other, usage in self._usages.copy().items() if cls in other.__mro__]
        found = [usage.fields[field] for usage in family if field in usage.fields]
        if not found and any(usage.peak or usage.declared for usage in family):
            raise ValueError(f"{cls.__name__} has no field {field!r}")
        return found

    def _hot_fields(self) -> Iterator[str]:
        fields = [
            (f"{usage.cls.__name__}.{name}", field)
            for usage in self._usages.values()
            for name, field in usage.fields.items()
            if field.reads + field.writes
        ]
        fields.sort(key=lambda item: -(item[1].reads + item[1].writes))
        total = sum(field.reads + field.writes for _, field in fields)
        rows = [("Hot fields", "reads", "writes", "share")] + [
            (f"  {label}", f"{f.reads:,}", f"{f.writes:,}", f"{(f.reads + f.writes) / total:.0%}")
            for label, f in fields[:_HOT_FIELDS_SHOWN]
        ]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        for label, *numbers in rows if fields else ():
            cells = (number.rjust(n) for number, n in zip(numbers, widths[1:], strict=True))
            yield "  ".join([label.ljust(widths[0]), *cells])

    def _class_section(self, plan: ClassPlan) -> Iterator[str]:
        usage, name = plan.usage, plan.cls.__name__
        peak = "already packed" if usage.is_packed else f"at most {usage.peak:,} alive"
        so_far = "" if usage.is_counted else ", before counting stopped"
        yield f"{name}: {usage.built:,} built, {peak}{so_far}"
        if plan.refusal:
            yield f"  Stays an ordinary class: {plan.refusal}."
        for field in plan.own_fields:
            shown = "" if plan.refusal or usage.is_packed else f": {field.annotation}"
            yield f"  {field.name}{shown}"
            yield from (f"      {remark}" for remark in _remarks(field, usage.is_packed))
        size = self._footprints.get(plan.cls)
        if size:
            yield f"  Bytes each: {size.now / usage.peak:,.0f} now, {size.record_size:,} packed."
        if self._inlines and ((size and size.parentless) or usage.is_packed):
            yield f"  {self._storage(plan)}"

    def _storage(self, plan: ClassPlan) -> str:
        """Columns pay when most of the work is on a small part of each record."""
        name = plan.cls.__name__
        if reason := self._advice.why_no_container(plan):
            return f"Keep them out of containers: {reason}."
        work = sorted(
            ((_work(plan.usage, field.name), field.name) for field in plan.fields), reverse=True
        )
        total = sum(count for count, _ in work)
        hot: list[str] = []
        covered = 0
        for count, field_name in work:
            if covered < _HOT_SHARE * total:
                hot.append(field_name)
                covered += count
        if hot and 2 * len(hot) <= len(work):
            reason = f"{covered / total:.0%} of the work is on {', '.join(hot)}"
            return f"Store as columns, Pile[{name}]: {reason}."
        return f"Store as rows, Array[{name}]: its fields are used together."

    def _totals(self) -> Iterator[str]:
        sizes, advice = self._footprints, self._advice
        if now := sum(size.now for size in sizes.values()):
            bulk = [
                s
                for c, s in sizes.items()
                if s.parentless and not advice.why_no_container(advice.plans[c])
            ]
            further = self.bytes_saved() + sum(size.free_standing - size.in_array for size in bulk)
            yield f"Estimated memory at the peak: {now:,.0f} bytes"
            yield f"  the new declarations save {self.bytes_saved():,} bytes"
            if bulk:
                yield f"  with the containers that are advised above, {further:,.0f} bytes"

    @functools.cached_property
    def _hot(self) -> list[Hot]:
        found = hot_functions(self._recorder.work)
        fields = (field for usage in self._usages.values() for field in usage.fields.values())
        if any(field.values.needs_bigint for field in fields):
            return [each._replace(needs_bigint=True) for each in found]
        return found

    @property
    def _was_sampled(self) -> bool:
        return bool(self._recorder.work.stacks)

    @property
    def _pays_to_compile(self) -> bool:
        return sum(each.share for each in self._hot) >= _LEAST_COMPILED

    def _speed(self, plans: list[ClassPlan]) -> Iterator[str]:
        usages = [plan.usage for plan in plans if plan.is_converted]
        accesses = sum(_work(usage, name) for usage in usages for name in usage.fields)
        if self._inlines and accesses > sum(usage.built for usage in usages):
            yield (
                f"Pasting without compiling will be slower: the program makes {accesses:,} field "
                "accesses, and each costs more on a record."
            )
        if not self._pays_to_compile:
            if self._was_sampled:
                yield "No one function does the work: move the main loop into one, for @packed.jit."
            return
        for hot in self._hot:
            code = hot.code
            yield (
                f"Decorate {code.co_qualname} ({os.path.basename(code.co_filename)}, line "
                f"{code.co_firstlineno}) with @packed.{hot.decorator}: {hot.share:.0%} of the work "
                "is within it."
            )


def _work(usage: ClassUsage, name: str) -> int:
    field = usage.fields.get(name)
    return field.reads + field.writes - field.first_writes if field else 0


def _remarks(field: FieldPlan, is_packed: bool) -> Iterator[str]:
    if field.verdict:
        yield field.verdict
    if lengths := field.usage.lengths:
        mean = sum(length * count for length, count in lengths.items()) / lengths.total()
        yield f"lengths {min(lengths):,} to {max(lengths):,}, mean {mean:,.1f}"
    for values in (field.usage.values, field.usage.elements):
        if values.low is not None:
            is_wide = not is_packed or field.annotation.endswith("64")
            hint = _narrower(values) if is_wide else None
            yield f"values {_short(values.low)} to {_short(values.high)}" + (
                f"; {hint}" if hint else ""
            )


def _short(number: int | float | None) -> str:
    if isinstance(number, int):
        return str(number) if number.bit_length() <= 64 else f"a {number.bit_length()}-bit integer"
    return f"{number:.6g}"


def _narrower(values: Values) -> str | None:
    assert values.low is not None and values.high is not None
    if {int, float} <= values.types:
        return "float alone would be smaller and faster, but 0 would print as 0.0"
    if float in values.types:
        return None if values.needs_f64 else "f32 would have fitted"
    for name, low, high in _NARROW_INTEGERS:
        if low <= values.low and values.high <= high:
            return f"{name} would have fitted"
    return None


def _warnings(plans: list[ClassPlan]) -> Iterator[str]:
    for plan in plans:
        for field in plan.own_fields:
            label, usage = f"{plan.cls.__name__}.{field.name}", field.usage
            if field.form == "value":
                continue
            if usage.shared:
                yield (
                    f"Warning: {label} holds shared objects ({usage.shared:,} seen). "
                    "Packing copies them, so it stays a reference."
                )
            elif field.form != "reference" and usage.held_elsewhere:
                yield (
                    f"Warning: {usage.held_elsewhere:,} of the {usage.children:,} objects in "
                    f"{label} had another name too. Packing copies them, so changes are not shared."
                )
