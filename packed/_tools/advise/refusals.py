"""Why a class must stay ordinary: what the program would notice if it were packed."""

from __future__ import annotations

import abc
import ast
import inspect
import keyword
import types
from collections.abc import Iterator

from packed._tools.advise.class_text import ClassText, Sources
from packed._tools.advise.plans import ClassPlan
from packed._tools.recording import classes

_UNSUPPORTED_METHODS = (
    "__new__", "__del__", "__getattr__", "__getattribute__", "__setattr__", "__delattr__",
    "__getstate__", "__setstate__", "__init_subclass__", "__class_getitem__", "copy_from",
)  # fmt: skip
_HARMLESS_DECORATORS = ("dataclass", "total_ordering", "final")


def refusals(plan: ClassPlan, plans: dict[type, ClassPlan], sources: Sources) -> Iterator[str]:
    if not plan.lineage[0].was_used:
        yield "no instance was used"
    if plan.base and plan.base.refusal:
        yield f"its base {plan.base.cls.__name__} stays ordinary"
    yield from _of_its_family(plan, plans)
    yield from sorted(plan.usage.needs)
    yield from _of_its_body(plan)
    for field in plan.fields:
        yield from _of_a_field(plan, field.name, sources)
    if plan.text:
        yield from _of_its_text(plan, plan.text, plans)


def _of_its_family(plan: ClassPlan, plans: dict[type, ClassPlan]) -> Iterator[str]:
    cls = plan.cls
    bases = [base for base in cls.__bases__ if base not in classes.NEUTRAL_BASES]
    if len(bases) > 1:
        yield "it has several bases"
    if bases and bases[0] not in plans:
        yield f"it inherits from {bases[0].__name__}, which was not watched"
    subclass: type
    for subclass in type.__subclasses__(cls):
        if classes.is_view_class(subclass):
            continue
        if subclass not in plans or plans[subclass].base is not plan:
            yield f"its subclass {subclass.__name__} cannot be packed"
    if not f"<locals>.{cls.__qualname__}".endswith(f"<locals>.{cls.__name__}"):
        yield "it is defined inside another class"
    if type(cls) not in (type, abc.ABCMeta):
        yield f"it has the metaclass {type(cls).__name__}"


def _of_its_body(plan: ClassPlan) -> Iterator[str]:
    cls, is_dataclass = plan.cls, classes.dataclass_options(plan.cls)
    written = {getattr(node, "name", "") for node in plan.text.node.body} if plan.text else set()
    for name in _UNSUPPORTED_METHODS:
        if name in (written if is_dataclass else vars(cls)):
            yield f"it defines {name}"
    if hasattr(cls, "__post_init__") and getattr(cls, "__init__") is object.__init__:  # noqa: B009
        yield "it has a __post_init__ that nothing calls now"
    for name in dir(cls) if plan.usage.peak else ():
        if getattr(inspect.getattr_static(cls, name, None), "__isabstractmethod__", False):
            yield f"it has instances although {name} is abstract, which a packed class refuses"


def _of_a_field(plan: ClassPlan, name: str, sources: Sources) -> Iterator[str]:
    is_special = name == "copy_from" or name[:2] == name[-2:] == "__"
    if not name.isidentifier() or keyword.iskeyword(name) or is_special:
        yield f"{name!r} cannot be a field's name"
    if name in plan.usage.missed:
        yield f"its field {name} is read before it is set, which would now give zero"
    usage = plan.usage.fields.get(name)
    is_set_at_once = usage is not None and usage.first_writes >= plan.usage.built
    may_be_unset = plan.usage.peak and not is_set_at_once and not hasattr(plan.cls, name)
    if may_be_unset and name in sources.probed_names:
        yield f"the program tests whether {name} is set, and a field always is"
    shared = inspect.getattr_static(plan.cls, name, _of_a_field)
    if shared is _of_a_field or type(shared) is types.MemberDescriptorType:
        return
    if hasattr(type(shared), "__get__"):
        yield f"{name} is both a field and a method"
    if type(shared).__hash__ is None:
        yield f"{name} is both a field and a mutable attribute of the class"
    owners = {each.__name__ for each in (*plan.cls.__mro__, *(usage.cls for usage in plan.family))}
    is_unwritten = plan.text and name in vars(plan.cls) and not plan.text.default_of(name)
    if is_unwritten or any((owner, name) in sources.attributes for owner in {"cls", *owners}):
        yield f"{name} is used both on the class and on its instances"


def _of_its_text(plan: ClassPlan, text: ClassText, plans: dict[type, ClassPlan]) -> Iterator[str]:
    twins = [each for each in plans.values() if each.text and each.text.node is text.node]
    if len(twins) > 1:
        yield "it is defined more than once"
    for decorator in text.node.decorator_list:
        name = ast.unparse(getattr(decorator, "func", decorator)).rpartition(".")[2]
        if name not in _HARMLESS_DECORATORS:
            yield f"it has the decorator {name}"
    for node in ast.walk(text.node):
        match node:
            case (
                ast.Attribute(attr="__dict__" | "__slots__" as name)
                | ast.Name("vars" | "cached_property" as name)
                | ast.Attribute(attr="cached_property" as name)
            ):
                yield f"it uses {name}"
            case ast.Delete(targets) if any(isinstance(t, ast.Attribute) for t in targets):
                yield f"line {node.lineno} deletes an attribute"
    # A generated constructor resets its class's fields, where object's did nothing.
    inherited = getattr(plan.base.cls, "__init__") if plan.base else None  # noqa: B009
    if plan.base and plan.base.fields and inherited is object.__init__ and text.calls_init_late():
        yield "it sets fields before it calls a base that has no __init__"
