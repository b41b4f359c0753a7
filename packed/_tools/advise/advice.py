"""Judges observations: which children could be inlined, and how each field should be declared.

Two questions are kept apart. A field is *inlinable* if its child's life fits inside its parent's.
It is *declared* inline only if, besides, the program would run unchanged that way.
"""

from __future__ import annotations

import abc
import dataclasses
import inspect
import keyword
from collections.abc import Iterator

from packed import _core
from packed._tools.advise import references
from packed._tools.advise.class_text import Sources
from packed._tools.advise.plans import ClassPlan, FieldPlan
from packed._tools.recording import classes, leaves
from packed._tools.recording.observations import ClassUsage, FieldUsage, Obstacle, Values

_NONE: type = type(None)
_NUMBERS = (int, float, bool)
_INLINE_COVERAGE = 0.9  # of lists should fit their inline room
_MAX_INLINE = 32
_MAX_INLINE_NUMBERS = 256  # in all the inline elements of one list
_FEWEST_FOR_A_CONTAINER = 50
_UNSUPPORTED_METHODS = (
    "__new__", "__del__", "__getattr__", "__getattribute__", "__setattr__", "__delattr__",
    "__getstate__", "__setstate__", "__init_subclass__", "__class_getitem__", "copy_from",
)  # fmt: skip


class Advice:
    def __init__(
        self, usages: dict[type, ClassUsage], compared: set[type], script: str | None
    ) -> None:
        self._compared = compared
        sources = Sources(script)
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

    def _gather(self, plan: ClassPlan) -> None:
        plan.base = next((self.plans[b] for b in plan.cls.__bases__ if b in self.plans), None)
        plan.family = [p.usage for p in self.plans.values() if plan.cls in p.cls.__mro__]
        inherited = {f.name for f in plan.fields}
        stored_here = [store.name for store in plan.text.stores] if plan.text else []
        for name in dict.fromkeys([*plan.usage.fields, *stored_here]):
            seen = [usage.fields[name] for usage in plan.family if name in usage.fields]
            is_never_run = not seen and self._is_stored_on_self(plan, name)
            if name not in inherited and (seen or is_never_run):
                total = FieldUsage()
                for usage in seen:
                    total.merge(usage)
                if total.writes or name in stored_here or not _is_class_constant(plan, name):
                    plan.own_fields.append(FieldPlan(name, total))

    def _is_stored_on_self(self, plan: ClassPlan, name: str) -> bool:
        """Code that this run never reached may still need the field."""
        stores = plan.text.stores if plan.text else []
        return (
            not plan.usage.is_packed
            and classes.can_be_field(plan.cls, name)
            and any(store.name == name and store.target == "self" for store in stores)
        )

    def _refuse_hierarchies(self) -> None:
        ordinary = [plan for plan in self.plans.values() if not plan.usage.is_packed]
        for plan in ordinary:
            plan.refusal = next(self._refusals(plan), None)
        for plan in [plan for plan in ordinary if plan.refusal and plan.was_used]:
            for other in ordinary:
                if other.refusal is None and other.lineage[0] is plan.lineage[0]:
                    other.refusal = f"its relative {plan.cls.__name__} stays ordinary"

    def _refusals(self, plan: ClassPlan) -> Iterator[str]:
        cls = plan.cls
        if not plan.lineage[0].was_used:
            yield "no instance was used"
        if plan.base and plan.base.refusal:
            yield f"its base {plan.base.cls.__name__} stays ordinary"
        bases = [base for base in cls.__bases__ if base not in classes.NEUTRAL_BASES]
        if len(bases) > 1:
            yield "it has several bases"
        if bases and bases[0] not in self.plans:
            yield f"it inherits from {bases[0].__name__}, of another module"
        if not f"<locals>.{cls.__qualname__}".endswith(f"<locals>.{cls.__name__}"):
            yield "it is defined inside another class"
        if type(cls) not in (type, abc.ABCMeta):
            yield f"it has the metaclass {type(cls).__name__}"
        yield from sorted(plan.usage.needs)
        written = (
            {getattr(node, "name", "") for node in plan.text.node.body} if plan.text else set()
        )
        for name in _UNSUPPORTED_METHODS:
            if name in (written if plan.text or classes.dataclass_options(cls) else vars(cls)):
                yield f"it defines {name}"
        for name in (f.name for f in plan.fields):
            if not name.isidentifier() or keyword.iskeyword(name) or name == "copy_from":
                yield f"{name!r} cannot be a field's name"
            if name in plan.usage.missed:
                yield f"its field {name} is read before it is set, which would now give zero"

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
        values = _with_declared_type(plan.cls, field_plan.name, usage.values)
        if annotation := _number_annotation(values):
            field_plan.annotation, field_plan.form = annotation, "number"
            return
        # Long text that many records share is smaller as it is.
        if usage.long_bytes <= usage.boxed_bytes and (leaf := _leaf(plan, field_plan, values)):
            field_plan.annotation, field_plan.form = leaf, "number"
            return
        self._declare_reference(plan, field_plan, values)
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

    def _decide_table(self, plan: ClassPlan, field_plan: FieldPlan, is_set: bool) -> None:
        usage, name = field_plan.usage, field_plan.name
        held = usage.elements.types & self.plans.keys()
        parts = [usage.elements] if is_set else [usage.keys, usage.elements]
        annotations = [_number_annotation(p) or _leaf(plan, field_plan, p) for p in parts]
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
        if held.kind == "ref":
            return False
        field_plan.annotation, field_plan.form = held.name, "number"
        if held.kind in ("record", "array", "list", "variant"):
            field_plan.form = "list" if held.kind == "list" else "nested"
            field_plan.inlinable, field_plan.verdict = True, "already inline"
        if held.kind == "list" and field_plan.usage.lengths:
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
        if not _fits_64_bits(values) or {int, bool} <= values.types or values.types == {_NONE}:
            yield "its values have no one inline type"
        for child in (self.plans[cls] for cls in _by_name(held)):
            yield from self._child_caveats(child, is_variant=len(values.types) > 1)
        if not is_list and self._are_values(held):
            return
        if classes.is_frozen(plan.cls):
            yield "a frozen record holds nothing mutable inline"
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
        field_plan.annotation = references.annotation(values, records, text)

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
        field_plan.element = _union(field_plan.usage.elements.types)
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
    leaf = leaves.inline_form(values, plan.text.name_of if plan.text else lambda cls: None)
    if leaf is None or not plan.is_converted:
        return None
    field_plan.leaves[leaf.source] = leaf.annotation
    return leaf.source


def has_identity(cls: type, method: str) -> bool:
    """Whether `__eq__` or `__hash__` is object's."""
    return getattr(cls, method) is getattr(object, method)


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


def _with_declared_type(cls: type, name: str, values: Values) -> Values:
    """Adds the default, which may never have been stored, and else the annotated number type."""
    result = Values()
    result.merge(values)
    declared = getattr(cls, "__dataclass_fields__", {}).get(name)
    default = declared.default if declared else getattr(cls, name, dataclasses.MISSING)
    if type(default) in (*_NUMBERS, _NONE, str):
        result.types.add(type(default))
    if not result.types:
        annotation = classes.own_annotations(cls).get(name)
        result.types = {kind for kind in _NUMBERS if annotation in (kind, kind.__name__)}
    return result


def _fits_64_bits(values: Values) -> bool:
    if int not in values.types or values.low is None or values.high is None:
        return True
    return values.low >= -(2**63) and values.high < 2**63


def _number_annotation(values: Values) -> str | None:
    """`int | float` keeps 0 printing as 0, where `float` alone would print 0.0."""
    numbers = values.types - {_NONE}
    if numbers and numbers <= set(_NUMBERS) and not {int, bool} <= numbers:
        return _union(values.types) if _fits_64_bits(values) else None
    return None


def _by_name(kinds: set[type]) -> list[type]:
    return sorted(kinds, key=lambda kind: (kind is _NONE, kind is float, kind.__name__))


def _union(kinds: set[type]) -> str:
    return " | ".join("None" if kind is _NONE else kind.__name__ for kind in _by_name(kinds))


def _names(kinds: set[type]) -> str:
    return " and ".join(kind.__name__ for kind in _by_name(kinds))


def _unwatched(kinds: set[type]) -> str | None:
    watchable = {kind for kind in kinds if classes.refusal(kind) is None}
    return f"pass {_names(watchable)} to profile() too" if watchable else None
