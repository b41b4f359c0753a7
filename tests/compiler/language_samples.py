"""Functions that use every statement and expression. Each takes two values of any type."""

# ruff: noqa: B904, C416, F821, SIM905, UP008, UP050
import sys
from dataclasses import dataclass

SAMPLES = []
LOG = []


def sample(function):
    SAMPLES.append(function)
    return function


def note(value):
    LOG.append(repr(value))
    return value


def gather(*args, **kwargs):
    return args, kwargs


@dataclass
class Point:
    x: object
    y: object


@dataclass
class Manager:
    swallows: object

    def __enter__(self):
        return note("enter")

    def __exit__(self, cls, error, traceback):
        note((cls, error, traceback is None, sys.exception()))
        return self.swallows


class Loud:
    """Notes each test of its truth, and compares to itself."""

    def __bool__(self):
        return note(True)

    def __lt__(self, other):
        return self

    def __repr__(self):
        return "Loud()"


class Base:
    def describe(self, *extra):
        return "base", extra


class Derived(Base):
    def describe(self, *extra):
        return super().describe(1), super(Derived, self).describe(*extra), super().describe(*extra)

    def captured(self):
        return super().describe((lambda: type(self).__name__)())


def _define(expression):
    namespace = {}
    exec(f"def function(a, b):\n {expression}", globals(), namespace)
    namespace["function"].__name__ = expression
    sample(namespace["function"])


for _symbol in "+ - * / // % ** << >> & | ^ @".split():
    _define(f"return a {_symbol} b")
    _define(f"c = a; c {_symbol}= b; return a, c")
for _symbol in ("<", "<=", "==", "!=", ">", ">=", "is", "is not", "in", "not in", "and", "or"):
    _define(f"return a {_symbol} b")
    _define(f"return 1 if a {_symbol} b else 2")
for _line in """\
return -a, +a, ~a
return not a, a is None, b is not None
return 1 if a is None else 2 if b is not None else 3
return note(0) < note(a) < note(b) < 5
return (a if b else 1) < (b if a else 2) < (a or b or 3)
return note(1), (a and b) or note(2), note(3)
return a, (a := b), a
a, b = b, a; return a, b
return a[b]
return a[1:], a[:b], a[::2], a[1:2], a[b:b:b]
note(a)[note(b)] = note(7); return a
a[b] += 1; return a
a[1:] = b; return a
a[:1] += b; return a
del a[b]; return a
del a[:1]; return a
note(a).x = note(b); return a
a.x += b; return a
del a.x; return vars(a)
return a.count(b)
return [a, b], (a, b), {a, b} == {b, a}
return {a: b}, {'x': a, 'y': b}, [1, 2, 3], {1, 2, 3}, [], {}
return [*(a,), b], (*[a], b), {*[1], 2}
return {*a, 1}
return {**a, 'z': 1, **b}
x, y = a; return x, y
x, *y, z = a; return x, y, z
(x, y), [] = a, b; return x, y
return gather(a, k=b, j=1)
return gather(*a)
return gather(**a)
return gather(1, *[a], x=1, **b)
return gather(**a, **b)
return 'a b'.split(*[], **{'sep': a})
return f'{a} and {b!r:>12} {a!s}{b!a}', f'{a}', f'{a=}'
return f'{a:{b}}'
return '%s and %r' % (a, b)
return [x for x in a], {x for x in a}, {x: b for x in a}
return [(x, y) for x in a if x for y in b]
x = 5; return [x for x in a], x
[x for x in a]; x; x = 1
return [f() for f in [lambda: x for x in a]]
return [[x for x in b] for x in a]
return [y := x for x in a], y
g = (note(x) for x in a); note('made'); return list(g)
return any(x for x in a), all(x for x in a), tuple(x for x in a), list(x for x in a)
return (lambda x, y=a, *, z=b: (x, y, z, a))(1)
del a; return a
del a; del a
assert a
assert a, b
raise a
raise KeyError from a
raise ValueError(a) from None
raise
return missing
return globals()['LOG'] is LOG
import os.path; import os.path as p; from os import sep, path as q; return os, p, sep, q
from os import missing
from . import missing
import missing_module
return Derived.describe(Derived(), a), Derived.captured(Derived())
yield a; note((yield b)); yield
yield from a; yield 1; yield from b
a and (yield from b)
return [[f() for f in [lambda: b for b in a]] for _ in range(2)], b
return gather(b or 1, *(a and [b] or ()), k=a and b, **({} if a else {'j': b}))""".splitlines():
    _define(_line)
if sys.version_info >= (3, 15):
    _define("return [*[x] for x in (a, b)], list(*x for x in (a, b))")
    _define("return {**x for x in (a, b)}")
if sys.version_info >= (3, 14):
    _define("return t'{a} and {b!r:>{a}}', t''")


@sample
def loops(a, b):
    for x in a:
        if x == b:
            break
        if not x:
            continue
        for y in a:
            if y == 3:
                return x, y
            note(y)
    else:
        note("else")
    return x


@sample
def while_loops(a, b):
    n = 0
    while n < 5 and a:
        n += 1
        if n == b:
            break
    else:
        note("else")
    while True:
        n += 1
        if n > 7:
            return n


@sample
def handlers(a, b):
    try:
        x = a / b
    except ZeroDivisionError as error:
        note((error, sys.exception()))
        return note(a) or b
    except (KeyError, TypeError):
        if a:
            raise
        a[b]
    else:
        note(x)
    finally:
        note(sys.exception())
    return error


@sample
def catches_a_value(a, b):
    try:
        raise KeyError(b)
    except a:
        return "caught"


@sample
def leaves_through_finally(a, b):
    for x in range(4):
        try:
            try:
                if x == a:
                    continue
                if x == b:
                    break
                if x == 2:
                    return a + b
            finally:
                note(x)
        except TypeError as error:
            for y in range(2):
                with Manager(a):
                    return y if b else error
    return sys.exception()


@sample
def retries(a, b):
    n = 0
    while True:
        try:
            n += 1
            return 1 // (n // 3), [1 / x for x in a]
        except ZeroDivisionError:
            if n > 5:
                raise ValueError(n)


@sample
def restores_after_a_comprehension(a, b):
    x = "outer"
    try:
        return b or 1, [1 / x for x in a]
    except Exception:
        return x


@sample
def shadows_a_free_variable(a, b):
    def inner():
        return [b for b in a], b

    return inner()


@sample
def managers(a, b):
    with Manager(a) as name, Manager(b):
        note(name)
        return a + b
    with a:
        pass


@sample
def half_a_manager(a, b):
    with type("Half", (), {"__enter__" if a else "__exit__": note, "__module__": "m"})():
        pass


@sample
def closures(a, b):
    def add(n: int, *rest: str, step: int = 1) -> None:
        "Adds."
        nonlocal a
        a += n * step

    def forget():
        nonlocal b
        del b

    add(b, step=2)
    note((a, add.__annotations__, add.__qualname__, add.__doc__, add.__kwdefaults__))
    forget()
    return b if a else forget()


@sample
def global_names(a, b):
    global COUNTER
    COUNTER = a
    note(COUNTER)
    del COUNTER
    if b:
        del COUNTER
    return COUNTER


@sample
def classes(a, b):
    @dataclass
    class Local(Base, metaclass=type):
        x: int = 1

        def get(self):
            return a, super().describe(b)

    return Local.get(Local()), Local.__module__, Local()


@sample
def patterns(a, b):
    match a:
        case None | True:
            return "singleton"
        case 0 | "ab":
            return "literal"
        case [x, y] if x == b:
            return "pair", y
        case [x, *rest, 3]:
            return "starred", x, rest
        case [_, *_, last]:
            return "last", last
        case {"x": x, **rest}:
            return "mapping", x, rest
        case Point(1, y=2 | 3 as y):
            return "point", y
        case int(n) | float(n):
            return "number", n
        case Manager(_, _):
            return "too many"
    match b:
        case a():
            return "instance"


@sample
def generator_with_handlers(a, b):
    try:
        for x in a:
            with Manager(b):
                yield 1 / x
        yield from b
    except TypeError as error:
        kept = error
    finally:
        note("done")
    yield kept


@sample
def yields_while_handling(a, b):
    try:
        yield a[b]
    except Exception:
        try:
            yield a + b
        except TypeError:
            yield from (sys.exception(), 2)
        yield sys.exception()
        if b:
            raise
    yield sys.exception()


def values():
    return [
        *(0, 1, 3, 2.5, None, "ab", [], [1, 2, 3], (1, 0), {"x": 1}, {"y": 2}),
        *(Point(1, 2), Manager(True), Loud(), KeyError, LookupError("why")),
    ]
