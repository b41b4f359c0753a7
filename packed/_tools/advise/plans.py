"""What is to become of each class and field."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from packed._tools.advise.class_text import ClassText
from packed._tools.recording.observations import ClassUsage, FieldUsage


@dataclass
class FieldPlan:
    name: str
    usage: FieldUsage  # over the class and its subclasses
    annotation: str = "object"
    form: str = "reference"  # or number, nested, variant, value (frozen), list, table
    children: tuple[type, ...] = ()  # the classes that the annotation names
    element: str = ""  # a list's element annotation
    inline_length: int = 0
    leaves: dict[str, Any] = field(default_factory=dict)  # what parts of the annotation stand for
    inlinable: bool = False
    verdict: str = ""


@dataclass(eq=False)
class ClassPlan:
    usage: ClassUsage
    text: ClassText | None
    base: ClassPlan | None = None
    family: list[ClassUsage] = field(default_factory=list)  # itself and its subclasses
    own_fields: list[FieldPlan] = field(default_factory=list)
    refusal: str | None = None  # why it should stay an ordinary class

    @property
    def cls(self) -> type:
        return self.usage.cls

    @property
    def fields(self) -> list[FieldPlan]:
        return [*(self.base.fields if self.base else ()), *self.own_fields]

    @property
    def lineage(self) -> list[ClassPlan]:
        return [*(self.base.lineage if self.base else ()), self]

    @property
    def is_converted(self) -> bool:
        return self.refusal is None and not self.usage.is_packed

    @property
    def was_used(self) -> bool:
        return any(
            u.peak or any(f.reads + f.writes for f in u.fields.values()) for u in self.family
        )

    def uses(self, method: str) -> bool:
        return any(method in usage.methods_used for usage in self.family)
