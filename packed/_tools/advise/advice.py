"""Judges observations: which children could be inlined, and how each field should be declared.

Two questions are kept apart. A field is *inlinable* if its child's life fits inside its parent's.
It is *declared* inline only if, besides, the program would run unchanged that way.
"""

from __future__ import annotations

import abc
import builtins
import dataclasses
import inspect
from collections.abc import Iterator, Sequence

from packed import _core
from packed._tools.advise import reference_annotations
from packed._tools.advise.class_text import Sources
from packed._tools.advise.plans import ClassPlan, FieldPlan
from packed._tools.advise.refusals import refusals
from packed._tools.recording import classes, inline_types
from packed._tools.recording.classes import has_identity
from packed._tools.recording.observations import ClassUsage, FieldUsage, Obstacle, Values

_NONE: type = type(None)
_NUMBERS = (int, float, bool)
_INLINE_COVERAGE = 0.9  # of lists should fit their inline room
_MAX_INLINE = 32
_MAX_INLINE_NUMBERS = 256  # in all the inline elements of one list
_FEWEST_FOR_A_CONTAINER = 50
_MOST_READS = 100  # of a list, on average, for it to become an Array


class Advice:
    def __init__(
        self,
        usages: dict[type, ClassUsage],
        compared: set[type],
        files: Sequence[str],
        inlines: bool,
    ) -> None:
        """Without `inlines`, only what cannot change is copied into a record."""
        self._inlines = inlines
        self._compared = compared
        sources = self.sources = Sources(files)
        self.plans = {
            cls: ClassPlan(usage, sources.find(cls)) for cls, usage in usages.copy().items()
        }
        bases_first = sorted(self.plans.values(), key=lambda plan: len(plan.cls.__mro__))
        for plan in bases_first:
            self._gather(plan)
        self._refuse_hierarchies()
        self._deciding: list[ClassPlan] = []
        self.order: list[ClassPlan] = []  # each class after those that it holds inline
        for plan in self.plans.values():
            self._decide(plan)
        self.converted = [plan for plan in self.plans.values() if plan.is_converted]

    def _gather(self, plan: ClassPlan) -> None:
        plan.base = next((self.plans[b] for b in plan.cls.__bases__ if b in self.plans), None)
        plan.family = [p.usage for p in self.plans.values() if plan.cls in p.cls.__mro__]
        inherited = {f.name for f in plan.fields}
        stored_here = [s.name for s in plan.text.stores if s.target == "self"] if plan.text else []
        for name in dict.fromkeys([*plan.usage.fields, *stored_here]):
            seen = [usage.fields[name] for usage in plan.family if name in usage.fields]
            # Code that this run never reached may still need the field.
            is_never_run = not plan.usage.is_packed and classes.can_be_field(plan.cls, name)
            if name not in inherited and (seen or is_never_run):
                total = FieldUsage()
                for usage in seen:
                    total.merge(usage)
                if not all(usage.is_counted for usage in plan.family):
                    total.obstacles.add(Obstacle.UNCOUNTED)
                if total.writes or name in stored_here or not _is_class_constant(plan, name):
                    plan.own_fields.append(FieldPlan(name, total))

    def _refuse_hierarchies(self) -> None:
        ordinary = [plan for plan in self.plans.values() if not plan.usage.is_packed]
        for plan in ordinary:
            plan.refusal = next(refusals(plan, self.plans, self.sources), None)
        for plan in [plan for plan in ordinary if plan.refusal and plan.lineage[0].was_used]:
            for other in ordinary:
                if other.refusal is None and other.lineage[0] is plan.lineage[0]:
                    other.refusal = f"its relative {plan.cls.__name__} stays ordinary"

    def _decide(self, plan: ClassPlan) -> None:
        if plan in self.order or plan in self._deciding:
            return
        if plan.base:
            self._decide(plan.base)
            if plan in self.order:
                return
        self._deciding.append(plan)
        for field_plan in plan.own_fields:
            self._decide_field(plan, field_plan)
        self._deciding.pop()
        self.order.append(plan)

    def _decide_field(self, plan: ClassPlan, field_plan: FieldPlan) -> None:
        usage = field_plan.usage
        if plan.usage.is_packed and self._describe_packed(plan, field_plan):
            return
        values = self._possible_values(plan, field_plan)
        if annotation := _number_annotation(values):
            field_plan.annotation, field_plan.form = _strict(annotation, values), "number"
            return
        # Long text that many records share is smaller as it is.
        is_compact = usage.long_bytes <= usage.boxed_bytes
        may_copy = self._inlines and Obstacle.UNCOUNTED not in usage.obstacles
        if may_copy and is_compact and (leaf := _leaf(plan, field_plan, values)):
            field_plan.annotation, field_plan.form = leaf, "number"
            return
        self._declare_reference(plan, field_plan, values)
        if not self._inlines and not (len(values.types) == 1 and self._are_values(values.types)):
            return
        if values.types != usage.values.types:  # code that did not run stores something else
            return
        if values.types in ({dict}, {set}):
            self._decide_table(plan, field_plan, values.types == {set})
            return
        is_list = values.types == {list}
        held = (usage.elements.types if is_list else values.types) - {_NONE, *_NUMBERS}
        if not is_list and not held & self.plans.keys():
            if unwatched := _unwatched(held):
                field_plan.verdict = f"not judged: {unwatched}"
            return
        obstacle = self._obstacle(plan, usage, held, is_list)
        field_plan.inlinable = obstacle is None
        as_value = not is_list and self._are_values(held)
        if obstacle and not as_value:
            field_plan.verdict = f"not inlinable: {obstacle}"
        elif caveat := next(self._caveats(plan, field_plan, held, is_list), None):
            field_plan.verdict = (
                f"not inlinable: {obstacle}" if obstacle else f"inlinable, but left alone: {caveat}"
            )
        elif is_list:
            self._declare_list(field_plan, held)
        else:
            self._declare_child(field_plan, held, as_value)

    def _possible_values(self, plan: ClassPlan, field_plan: FieldPlan) -> Values:
        """Those that were seen, and the defaults and literals that this run may not have stored."""
        values, name = Values(), field_plan.name
        values.merge(field_plan.usage.values)
        for member in (self.plans[usage.cls] for usage in plan.family):
            values.types |= _default_type(member.cls, name)
            values.types |= member.text.constants_stored(name) if member.text else set()
        if not values.types:
            annotation = classes.own_annotations(plan.cls).get(name)
            values.types = {kind for kind in _NUMBERS if annotation in (kind, kind.__name__)}
        elif not field_plan.usage.values.types:  # a literal tells little of the other stores
            values.types.add(object)
        return values

    def _decide_table(self, plan: ClassPlan, field_plan: FieldPlan, is_set: bool) -> None:
        usage, name = field_plan.usage, field_plan.name
        held = usage.elements.types & self.plans.keys()
        parts = [usage.elements] if is_set else [usage.keys, usage.elements]
        annotations = [_number_annotation(p) or _leaf(plan, field_plan, p) for p in parts]
        if annotations[-1] and not is_set:
            annotations[-1] = _strict(annotations[-1], usage.elements)
        if held == usage.elements.types and held and not is_set:
            annotations[1] = _union(held)
        if None in annotations or any(" | " in str(each) for each in annotations[:1]):
            field_plan.leaves.clear()
            return
        obstacle = self._obstacle(plan, usage, held, True)
        use = plan.text and plan.text.use_that_needs_a_hash_table(name, is_set, bool(held))
        field_plan.inlinable = obstacle is None
        if obstacle:
            field_plan.verdict = f"not inlinable: {obstacle}"
        elif caveat := use or next(self._caveats(plan, field_plan, held, True), None):
            field_plan.verdict = f"inlinable, but left alone: {caveat}"
        else:
            field_plan.form, field_plan.children = "table", tuple(_by_name(held))
            field_plan.element = ", ".join(map(str, annotations))
            field_plan.annotation = f"{'HashSet' if is_set else 'HashMap'}[{field_plan.element}]"
            field_plan.verdict = "inlined: the table and its values belong to one parent"

    def _describe_packed(self, plan: ClassPlan, field_plan: FieldPlan) -> bool:
        """False for a reference, which is judged like an ordinary field."""
        info = _core.class_info(plan.cls)
        assert info is not None
        held = next(f.info for f in info.fields if f.name == field_plan.name)
        if held.is_reference:
            return False
        field_plan.annotation, field_plan.form = held.name, "number"
        if held.has_parts:
            field_plan.form = "list" if held.is_list else "nested"
            field_plan.inlinable, field_plan.verdict = True, "already inline"
        if held.is_list and field_plan.usage.lengths:
            best = _covering_length(field_plan.usage)
            if held.length < best <= _MAX_INLINE:
                field_plan.verdict += f"; Inline({best}) would hold most of the lists read"
        return True

    def _obstacle(
        self, plan: ClassPlan, usage: FieldUsage, held: set[type], is_list: bool
    ) -> str | None:
        for obstacle in Obstacle:
            if obstacle in usage.obstacles:
                return obstacle.value
        # One such child is usually just the last value of a loop variable.
        if usage.changed_while_held > max(1, usage.children // 2):
            return "its children are changed while something else holds them too"
        if not any(member.built for member in plan.family):
            return f"no {plan.cls.__name__} was built inside the block"
        if strangers := held - self.plans.keys():
            return _unwatched(strangers) or f"it holds {_names(strangers)} objects"
        if not all(self.plans[cls].usage.is_counted for cls in held):
            return Obstacle.UNCOUNTED.value
        if any(self._holds(self.plans[cls], plan, set()) for cls in held):
            return f"a {plan.cls.__name__} would contain itself"
        return None

    def _holds(self, outer: ClassPlan, inner: ClassPlan, visited: set[type]) -> bool:
        """Whether inlining could put an `inner` somewhere within an `outer`."""
        if inner in outer.lineage:
            return True
        visited.add(outer.cls)
        return any(
            self._holds(self.plans[cls], inner, visited)
            for f in outer.fields
            if not f.usage.obstacles
            for cls in (f.usage.values.types | f.usage.elements.types) & self.plans.keys()
            if cls not in visited
        )

    def _are_values(self, held: set[type]) -> bool:
        """Copies of these cannot be told from the originals, so they may be shared or replaced."""
        return all(
            cls in self.plans and classes.is_frozen(cls) and not has_identity(cls, "__eq__")
            for cls in held
        )

    def _caveats(
        self, plan: ClassPlan, field_plan: FieldPlan, held: set[type], is_list: bool
    ) -> Iterator[str]:
        usage, name = field_plan.usage, field_plan.name
        values = usage.elements if is_list else usage.values
        if not plan.is_converted:
            yield f"{plan.cls.__name__} is not being converted"
        if not values.types:
            yield "the list was always empty"
        if values.needs_bigint or {int, bool} <= values.types or values.types == {_NONE}:
            yield "its values have no one inline type"
        for child in (self.plans[cls] for cls in _by_name(held)):
            yield from self._child_caveats(child, is_variant=len(values.types) > 1)
            if not self._comes_before(child, plan):
                yield f"{child.cls.__name__} would have to be defined before it, in its module"
        if not is_list and self._are_values(held):
            return
        if classes.is_frozen(plan.cls):
            yield "a frozen record holds nothing mutable inline"
        if is_list and usage.reads > _MOST_READS * max(
            usage.children, sum(usage.lengths.elements())
        ):
            yield "it is read far more than it is filled, and the interpreter reads a list faster"
        if usage.rearranged:
            yield "its elements are reordered or overwritten, which would make views stale"
        if is_list and plan.uses("__repr__") and dataclasses.is_dataclass(plan.cls):
            yield "its parent's repr is used, and an Array prints differently from a list"
        texts = [self.plans[member.cls].text for member in plan.family]
        texts += [ancestor.text for ancestor in plan.lineage]
        is_array = is_list and usage.values.types == {list}
        if plan.text and (use := plan.text.use_that_needs_an_object(name, is_array, bool(held))):
            yield use
        for text in filter(None, texts):
            for line in text.unseen_stores(name, usage.store_sites):
                yield f"line {line} would replace it, though it did not run"
        for filename, line in sorted(usage.store_sites):
            generated = filename.startswith("<string") and dataclasses.is_dataclass(plan.cls)
            is_plain = any(text and text.can_rewrite(name, (filename, line)) for text in texts)
            if plan.text and not generated and not is_plain:
                yield f"the store on line {line} is not a plain `self.{name} = ...`"

    def _comes_before(self, child: ClassPlan, parent: ClassPlan) -> bool:
        """Whether the parent's body can name the child."""
        if not (child.text and parent.text):
            return True
        if child.text.module is parent.text.module:
            return child.text.node.lineno < parent.text.node.lineno
        return parent.text.name_of(child.cls) == child.cls.__name__

    def _child_caveats(self, child: ClassPlan, is_variant: bool) -> Iterator[str]:
        name = child.cls.__name__
        self._decide(child)
        if child not in self.order or any(p in self._deciding for p in child.lineage):
            yield f"{name} leads back to this class"
        if child.refusal:
            yield f"{name} stays ordinary"
        if "__hash__" in child.usage.methods_used and has_identity(child.cls, "__hash__"):
            yield f"{name} objects are hashed by identity, which views do not have"
        if self._has_identity_in_use(child):
            yield f"{name} objects are compared by identity, which a copy loses"
        if is_variant and self._holds_pointers(child):
            yield f"a variant's member cannot hold references or lists, and {name} does"

    def _holds_pointers(self, plan: ClassPlan) -> bool:
        if info := _core.class_info(plan.cls):
            return info.holds_pointers
        return any(
            f.form in ("reference", "list", "table")
            or any("Inline" in source or "text" in source for source in f.leaves)
            or any(self._holds_pointers(self.plans[c]) for c in f.children)
            for f in plan.fields
        )

    def _declare_reference(self, plan: ClassPlan, field_plan: FieldPlan, values: Values) -> None:
        values.item_values().merge(field_plan.usage.elements)
        records = {cls for cls, other in self.plans.items() if not other.refusal}
        written = classes.own_annotations(plan.cls).get(field_plan.name, "")
        text = written.__name__ if type(written) in (type, abc.ABCMeta) else str(written)
        values.key_values().merge(field_plan.usage.keys)
        spelling = reference_annotations.Spelling(
            records, lambda cls: self._name_of(cls, plan), text
        )
        field_plan.annotation = reference_annotations.annotation(values, spelling)

    def _name_of(self, cls: type, plan: ClassPlan) -> str | None:
        """How a quoted annotation can name a class. A record class is found in any module."""
        name, text = cls.__name__, plan.text
        is_bound = text is not None and name in text.module.bound_names
        if cls.__module__ == "builtins":
            is_plain = getattr(builtins, name, None) is cls and cls is not object
            return name if is_plain and not is_bound else None
        if text and (spelled := text.name_of(cls)):
            return spelled
        if cls not in self.plans or self.plans[cls].refusal:
            return None
        is_unique = sum(other.__name__ == name for other in self.plans) == 1
        is_local = cls.__module__ == plan.cls.__module__
        return name if is_local or (is_unique and not is_bound) else None

    def why_no_container(self, plan: ClassPlan) -> str | None:
        """Why an Array or a Pile should not take the place of a list of these objects."""
        if self._has_identity_in_use(plan):
            return "they are compared by identity"
        for other in self.plans.values():
            for f in (f for f in other.own_fields if f.form == "reference"):
                is_shared = Obstacle.SHARED in f.usage.obstacles
                if plan.cls in f.usage.values.types | (
                    f.usage.elements.types if is_shared else set()
                ):
                    return f"they are shared through {other.cls.__name__}.{f.name}"
        relatives = [usage for usage in plan.lineage[0].family if usage.peak]
        if len(relatives) > 1:
            return "they are mixed with objects of related classes"
        is_few = not plan.usage.is_packed and plan.usage.peak < _FEWEST_FOR_A_CONTAINER
        return "there are only a few" if is_few else None

    def _has_identity_in_use(self, plan: ClassPlan) -> bool:
        used = plan.usage.methods_used & {"__eq__", "__hash__"}
        return plan.cls in self._compared or any(has_identity(plan.cls, name) for name in used)

    def _declare_child(self, field_plan: FieldPlan, held: set[type], as_value: bool) -> None:
        kinds = field_plan.usage.values.types
        field_plan.annotation = _union(kinds)
        field_plan.children = tuple(_by_name(held))
        field_plan.form = "value" if as_value else "nested" if len(kinds) == 1 else "variant"
        field_plan.verdict = (
            "inlined: made for its parent, never replaced, not shared"
            if field_plan.inlinable
            else "inlined as a value: it is frozen, so replacing or sharing it is harmless"
        )

    def _declare_list(self, field_plan: FieldPlan, held: set[type]) -> None:
        field_plan.form, field_plan.children = "list", tuple(_by_name(held))
        elements = field_plan.usage.elements
        field_plan.element = _strict(_union(elements.types), elements)
        field_plan.annotation = f"Array[{field_plan.element}]"
        field_plan.verdict = "inlined: the list and its elements belong to one parent"
        length = _covering_length(field_plan.usage)
        width = max((self.width(self.plans[cls]) for cls in held), default=1)
        if 0 < length <= _MAX_INLINE and length * width <= _MAX_INLINE_NUMBERS:
            field_plan.inline_length = length
            field_plan.annotation = f"Annotated[{field_plan.annotation}, Inline({length})]"

    def width(self, plan: ClassPlan) -> int:
        """Roughly how many numbers and pointers a record takes."""
        return sum(
            max((self.width(self.plans[c]) for c in f.children), default=1)
            * max(1, f.inline_length)
            for f in plan.fields
        )


def _leaf(plan: ClassPlan, field_plan: FieldPlan, values: Values) -> str | None:
    """The annotation of text, a time or an enum."""
    leaf = inline_types.inline_form(values, plan.text.name_of if plan.text else lambda cls: None)
    if leaf is None or not plan.is_converted:
        return None
    field_plan.leaves[leaf.source] = leaf.annotation
    return leaf.source


def _is_class_constant(plan: ClassPlan, name: str) -> bool:
    """In a plain class, `total: int = 0` often stands for a ClassVar."""
    value = getattr(plan.cls, name, dataclasses.MISSING)
    is_plain = not (plan.usage.is_packed or dataclasses.is_dataclass(plan.cls))
    return is_plain and value is not dataclasses.MISSING and not inspect.isdatadescriptor(value)


def _covering_length(usage: FieldUsage) -> int:
    covered = 0
    for length, count in sorted(usage.lengths.items()):
        covered += count
        if covered >= _INLINE_COVERAGE * usage.lengths.total():
            return length
    return 0


def _default_type(cls: type, name: str) -> set[type]:
    declared = getattr(cls, "__dataclass_fields__", {}).get(name)
    default = declared.default if declared else getattr(cls, name, dataclasses.MISSING)
    return (
        set()
        if default is dataclasses.MISSING or inspect.isdatadescriptor(default)
        else {type(default)}
    )


def _number_annotation(values: Values) -> str | None:
    """`int | float` keeps 0 printing as 0, where `float` alone would print 0.0."""
    numbers = values.types - {_NONE}
    if numbers and numbers <= set(_NUMBERS) and not {int, bool} <= numbers:
        return None if values.needs_bigint else _union(values.types)
    return None


def _strict(annotation: str, values: Values) -> str:
    """For numbers, one that refuses what this run never stored, where it would be converted."""
    return f"Strict[{annotation}]" if _number_annotation(values) else annotation


def _by_name(kinds: set[type]) -> list[type]:
    return sorted(kinds, key=lambda kind: (kind is _NONE, kind is float, kind.__name__))


def _union(kinds: set[type]) -> str:
    return " | ".join("None" if kind is _NONE else kind.__name__ for kind in _by_name(kinds))


def _names(kinds: set[type]) -> str:
    return " and ".join(kind.__name__ for kind in _by_name(kinds))


def _unwatched(kinds: set[type]) -> str | None:
    watchable = {kind for kind in kinds if classes.refusal(kind) is None}
    return f"pass {_names(watchable)} to profile() too" if watchable else None
