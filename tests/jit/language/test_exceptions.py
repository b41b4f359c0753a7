"""`try`, `except`, `finally` and `raise` mean in compiled code what they mean in Python."""

import contextlib
import gc
import sys
import traceback
import weakref

import numpy as np
import pytest

import packed
from compiling import agree, outcome
from packed import Array, PackedObject, Pile, StaleViewError, i64
from tests.safety.intricate import leaked_by

pytestmark = pytest.mark.compiled


class Overdrawn(ValueError):
    pass


class Coded(Exception):
    def __init__(self, text, *, code):
        super().__init__(text)
        self.code = code


class Account(PackedObject):
    balance: i64

    def withdraw(self, amount):
        if amount > self.balance:
            raise Overdrawn("short by", amount - self.balance)
        self.balance -= amount


class Guarded(PackedObject):
    lock: packed.Lock
    count: i64


def accounts(*balances):
    return Pile[Account](map(Account, balances))


def fail(kind):
    if kind == 1:
        raise KeyError("constant")
    if kind == 2:
        raise Overdrawn(kind)
    if kind == 3:
        return 1 // (kind - 3)
    if kind == 4:
        return Array[i64]()[kind]
    if kind == 5:
        raise SystemExit
    if kind == 6:
        raise Coded("coded", code=kind)
    if kind == 7:
        raise OSError(2, "becomes a subclass")
    return kind


def clauses(kind, log):
    try:
        log.append(fail(kind))
    except (KeyError, ZeroDivisionError):
        log.append(-1)
    except ValueError:
        log.append(-2)
    except (LookupError, FileNotFoundError):
        log.append(-3)
    except Exception as error:
        log.append(-4)
        if isinstance(error, Coded):
            raise
    else:
        log.append(-5)
    finally:
        log.append(-6)
    return len(log)


def nested(kind, log):
    step = 0
    for turn in range(3):
        try:
            try:
                step += 1
                step = fail(kind + turn) + step
                step += 10
                if turn == 1:
                    continue
            except KeyError:
                try:
                    fail(3)
                except ArithmeticError:
                    log.append(step)
                raise
            finally:
                log.append(step)
                if kind == 4:
                    break  # noqa: B012
        except LookupError:
            log.append(100 + step)
        except SystemExit:
            return -step
    return step


def returning(kind, log):
    step = 1
    try:
        log.append(len([fail(step) for step in range(kind, kind + 1)]))
        step = 2
        return fail(kind + 1)
    except:  # noqa: E722
        return -step
    finally:
        log.append(step)


def raising_later(kind, log):
    first = None
    for each in range(kind, 9):
        try:
            fail(each)
        except Exception as error:
            if first is None:
                first = error
    if first is not None:
        raise first
    return 0


@pytest.mark.parametrize("function", [clauses, nested, returning, raising_later])
def test_control_goes_where_it_does_in_python(function):
    compiled = packed.jit(function)
    compiled(8, Array[i64]())
    for kind in range(9):
        logs, outcomes = [Array[i64](), Array[i64]()], []
        for run, log in zip((function, compiled), logs, strict=True):
            try:
                outcomes.append(run(kind, log))
            except BaseException as error:
                outcomes.append((type(error), getattr(error, "code", None)))
        assert (outcomes[1], list(logs[1])) == (outcomes[0], list(logs[0])), kind


def test_an_error_of_iteration_reaches_its_handler():
    def drain(items):
        try:
            for _ in items:
                items.pop()
        except StaleViewError:
            return len(items)
        return -1

    assert agree(drain, accounts(1, 2, 3)) == 2


def test_an_exception_object_keeps_its_arguments_cause_and_line():
    @packed.jit
    def pay(items, amount):
        try:
            items[0].withdraw(amount)
        except Overdrawn as error:
            if amount == 6:
                return str(error)
            raise Coded("declined", code=amount) from error
        return "paid"

    assert pay(accounts(5), 6) == "('short by', 1)"
    with pytest.raises(Coded, match="declined") as caught:
        pay(accounts(5), 9)
    cause = caught.value.__cause__
    assert (caught.value.code, type(cause), cause.args) == (9, Overdrawn, ("short by", 4))
    assert "raise Overdrawn" in traceback.extract_tb(cause.__traceback__)[-1].line


def test_exceptions_of_numbas_own_functions_are_told_apart():
    numba = pytest.importorskip("numba")

    @numba.njit
    def theirs(number):
        raise Overdrawn(number)

    @packed.jit
    def ours(number):
        try:
            theirs(number)
        except KeyError:
            return "key"
        except ValueError as error:
            return repr(error)
        return ""

    assert ours(7) == "Overdrawn(7)"


def test_a_lock_is_released_on_the_way_to_a_handler():
    @packed.jit
    def bump(guarded, kind):
        try:
            with guarded.lock:
                try:
                    guarded.count += fail(kind)
                except KeyError:
                    guarded.count += 100 * guarded.lock.locked()
        except ValueError:
            return guarded.lock.locked()
        return True

    guarded = Guarded()
    assert [bump(guarded, kind) for kind in (8, 1, 2)] == [True, True, False]
    with pytest.raises(IndexError):
        bump(guarded, 4)
    assert (guarded.count, guarded.lock.locked()) == (108, False)


def test_an_exception_object_crosses_from_a_parallel_loop():
    @packed.jit(parallel=True)
    def pay_all(items):
        for i in packed.prange(len(items)):
            items[i].withdraw(5)

    with pytest.raises(Overdrawn, match="short by', 3"):
        pay_all(accounts(9, 9, 9, 2))


def test_a_handled_exception_is_freed():
    made = []

    class Traced(Exception):
        def __init__(self):
            made.append(weakref.ref(self))

    @packed.jit
    def swallow(count):
        for _ in range(count):
            try:
                raise Traced
            except Traced:
                pass

    swallow(3)
    gc.collect()
    assert [each() for each in made] == [None] * 3


def test_an_exception_object_that_reaches_python_leaves_nothing():
    compiled = packed.jit(fail)
    assert outcome(compiled, 2) is Overdrawn
    assert leaked_by(lambda: outcome(compiled, 2)) == 0


def test_a_generator_handles_its_own_errors_through_a_long_loop():
    def shares(count):
        for i in range(count):  # noqa: UP028
            yield i

    def parts(count):
        try:
            for i in range(count):
                yield 6 // (2 - i)
        except ZeroDivisionError:
            yield -1

    assert list(packed.jit(shares)(100_000)) == list(range(100_000))
    assert list(packed.jit(parts)(9)) == [3, 6, -1]


def test_try_goes_around_a_call_into_the_interpreter():
    def parse(count):
        try:
            number = int("5" * count)
        except ValueError:
            return -1
        return number

    assert list(map(packed.jit(parse), (2, 0))) == [55, -1]


def test_try_goes_within_with():
    def parse(count):
        with contextlib.nullcontext(7) as default:
            try:
                number = int("5" * count)
            except ValueError:
                number = default
        return number

    assert list(map(packed.jit(parse), (2, 0))) == [55, 7]


def test_a_name_that_except_has_deleted_is_not_read():
    def last_error(items):
        error = 5
        try:  # noqa: SIM105
            items[9].withdraw(1)
        except IndexError as error:  # noqa: F841
            pass
        return error

    assert agree(last_error, accounts()) is UnboundLocalError


def test_only_classes_can_be_caught():
    def catch_a_number(items):
        try:
            return items[9].balance
        except 5:  # noqa: B030
            return 0

    assert agree(catch_a_number, accounts()) is TypeError


def test_a_column_is_let_go_when_its_function_fails():
    @packed.jit
    def overrun(column, items):
        tail = column[1:]
        return items[9].balance + tail[0]

    items = accounts(1, 2)
    with pytest.raises(IndexError):
        overrun(np.asarray(items["balance"]), accounts())
    items.reserve(1000)


def inner(table, items, at):
    words = [str(at), "x" * at]
    return (table * 2)[0] + items[at] + len(words[0])


@packed.jit
def leaving(at):
    table, items = np.zeros(1000), Array[i64].zeros(3)
    if at == 9:
        raise ValueError("x" * at)
    return inner(table[1:], items, at) + table[0]


@packed.jit
def handling(at):
    kept = np.zeros(5)
    for _ in range(3):
        try:
            kept = np.ones(5) + inner(np.ones(9), Array[i64](), at)
        except IndexError:
            kept = kept + leaving(at)
    return kept[0]


@packed.jit(parallel=True)
def sharing(at):
    items = Array[i64].zeros(3)
    for i in packed.prange(3):
        words = [str(at)]
        items[i] = items[at] + len(words)
    return items[0]


@pytest.mark.filterwarnings("ignore::packed.PackedWarning")
@pytest.mark.parametrize("function", [leaving, handling, sharing])
def test_nothing_leaks_when_an_exception_leaves_a_function(function):
    def outcomes(run):
        return [outcome(run, at) for at in (0, 5, 9)]

    assert outcomes(function) == outcomes(function.py_func)
    assert leaked_by(lambda: outcomes(function), warm_ups=2) == 0


def test_an_iterator_becomes_an_object_on_the_way_to_a_handler():
    def run(k):
        items = iter(range(5))
        try:
            k = 6 // k
            items = (each + k for each in range(4))
            raise KeyError(next(items))
        except Exception as error:
            caught = type(error), error.__context__
        return caught, next(items)

    assert agree(run, 0) == ((ZeroDivisionError, None), 0)
    assert agree(run, 2) == ((KeyError, None), 4)


def test_built_in_loops_are_themselves_on_the_way_to_a_raise():
    def work(heap, seen):
        heap.heappush(3)
        heap.sort()
        seen.append(heap.heappop())
        seen.append(type(map(abs, heap)))
        seen.append(type(enumerate(each for each in heap)))
        raise KeyError(len(heap))

    assert agree(work, Array[i64]([5, 7]), []) is KeyError


def test_a_generator_does_not_keep_the_exception_that_its_caller_was_handling():
    @packed.jit
    def parse(text):
        with contextlib.suppress(ValueError):
            return int(text)

    def handled():
        while True:
            parse("x")
            yield sys.exception()

    steps = handled()
    try:
        raise KeyError
    except KeyError as error:
        assert next(steps) is error
    assert next(steps) is None
