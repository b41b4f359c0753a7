"""Functions that are made in compiled code and then kept, compared or called again."""

import pytest

import packed
from compiling import agree

pytestmark = pytest.mark.compiled


def test_a_kept_closure_is_one_object_and_still_compiled():
    def work(count):
        handlers, total = [], 0

        def add(amount, times=2):
            nonlocal total
            total += amount * times

        handlers.append(add)
        handlers.append(lambda amount: add(amount, count))
        for n in range(count):
            for handler in handlers:
                handler(n)
        handlers.remove(add)
        return total, len(handlers)

    assert agree(work, 4) == (36, 1)
    assert packed.explain(work, 4).slow_lines == []


def test_a_nested_function_can_call_itself():
    def work(count):
        def fibonacci(n):
            return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)

        return [fibonacci(n) for n in range(count)]

    assert agree(work, 7) == [0, 1, 1, 2, 3, 5, 8]
    assert packed.explain(work, 7).slow_lines == []


def test_closures_share_the_variable_and_not_its_value():
    def work():
        late = [lambda: n for n in range(3)]  # noqa: B023
        early = [lambda n=n: n for n in range(3)]
        return [each() for each in late], [each() for each in early]

    assert agree(work) == ([2, 2, 2], [0, 1, 2])


def test_replaced_defaults_are_used():
    def work():
        def get(value=1):
            return value

        get.__defaults__ = (5,)
        return get()

    assert agree(work) == 5


def test_a_returned_closure_works_in_the_interpreter():
    @packed.jit
    def counter(step):
        count = 0

        def bump():
            nonlocal count
            count += step
            return count

        bump()
        return bump

    bump = counter(3)
    assert (bump(), bump(), bump.__name__) == (6, 9, "bump")


def test_a_generator_that_has_a_frame_sees_its_cells_change():
    def scaled(is_upward):
        scale, found = 1, []
        steps = (scale for _ in range(3)) if is_upward else (-scale for _ in range(3))
        for step in steps:
            found.append(step)
            scale += 1
        return found

    assert packed.jit(scaled)(True) == [1, 2, 3]


def test_a_closure_that_was_yielded_sees_what_its_generator_assigns_later():
    def getters():
        for number in range(3):
            yield lambda: number  # noqa: B023

    def work():
        rest, found = getters(), []
        first = next(rest)
        for _ in rest:
            found.append(first())
        return found

    assert packed.jit(work)() == [1, 2]


class Listener(packed.PackedObject):
    heard: int = 0

    def hear(self):
        self.heard += 1


def test_a_bound_method_that_is_stored_is_one_object():
    def work(listeners):
        hear, callbacks = listeners[0].hear, []
        for _ in range(3):
            callbacks.append(hear)
        callbacks.remove(hear)
        callbacks.remove(callbacks[0])
        for each in callbacks:
            each()
        return callbacks[0] is hear, callbacks[0] is callbacks[0], len(callbacks)

    assert agree(work, packed.Array[Listener].zeros(1)) == (True, True, 1)


def test_a_closure_may_hold_a_constant_that_is_too_long_to_print():
    source = f"""def work(count):
        def bump():
            nonlocal count
            count += 1 if count else 0x{"f" * 5000}
        bump()
        return count"""
    exec(source, namespace := {})
    assert packed.jit(namespace["work"])(1) == 2


def test_a_cell_that_is_assigned_from_outside_is_seen():
    def work(number):
        def read():
            return number

        read.__closure__[0].cell_contents = 7
        return read(), number

    assert agree(work, 1) == (7, 7)
