import copy
import gc
import multiprocessing
import pickle
import time
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import packed
from packed import Array, AssignmentError, LayoutError, PackedObject, Pile, StaleViewError, i64, u8
from platforms import KILLED, die
from tests.waiting import PATIENCE, blocked_in_background


class Account(PackedObject, layout="c"):
    balance: i64
    lock: packed.Lock


@pytest.fixture(params=[Array, Pile])
def accounts(request):
    return request.param[Account]([(10,), (20,)])


def test_it_is_four_aligned_bytes():
    class Guarded(PackedObject, layout="c"):
        mark: u8
        lock: packed.Lock

    assert (packed.offsetof(Guarded, "lock"), packed.sizeof(Guarded)) == (4, 8)
    with pytest.raises(LayoutError, match="lock"):

        class Dense(PackedObject):
            mark: u8
            lock: packed.Lock


def test_it_does_not_swallow_a_value_meant_for_another_field():
    class Guarded(PackedObject, layout="c"):
        lock: packed.Lock
        balance: i64

    with pytest.raises(TypeError, match=r"Guarded\.lock"):
        Guarded(100)
    for nothing in (None, packed.ZERO, Account().lock):
        assert Guarded(nothing, 100).balance == 100


def test_it_behaves_as_a_threading_lock(accounts):
    lock = accounts[0].lock
    with lock:
        assert accounts[0].lock.locked()
        assert not accounts[1].lock.locked()
        assert not lock.acquire(blocking=False)
        assert not lock.acquire(timeout=0)
    assert lock.acquire(timeout=-1)
    lock.release()
    with pytest.raises(RuntimeError, match=r"Account\.lock is not held"):
        lock.release()


def test_an_exception_releases_it():
    account = Account()
    with pytest.raises(KeyError), account.lock:
        raise KeyError
    assert not account.lock.locked()


def test_a_timeout_is_waited_out():
    account = Account()
    with account.lock:
        start = time.perf_counter()
        assert not account.lock.acquire(timeout=0.05)
        assert time.perf_counter() - start >= 0.05


@pytest.mark.parametrize(
    "options", [{"timeout": -2}, {"timeout": float("nan")}, {"blocking": False, "timeout": 1}]
)
def test_impossible_timeouts(options):
    with pytest.raises(ValueError, match="timeout"):
        Account().lock.acquire(**options)


def test_it_exists_only_as_a_field():
    with pytest.raises(TypeError, match="field"):
        packed.Lock()
    with pytest.raises(TypeError, match="pickle"):
        pickle.dumps(Account().lock)
    with pytest.raises(AssignmentError):
        Account().lock = Account().lock


def test_copies_are_unlocked_and_equal(accounts):
    with accounts[0].lock, type(accounts).shared(accounts) as shared:
        for duplicate in (
            copy.copy(accounts[0]),
            pickle.loads(pickle.dumps(accounts[0])),
            pickle.loads(pickle.dumps(accounts, 5))[0],
            accounts.load(0),
            accounts.copy()[0],
            accounts.take([0])[0],
            shared[0],
        ):
            assert duplicate == accounts[0]
            assert not duplicate.lock.locked()


def test_storing_leaves_the_lock_as_it_is(accounts):
    with accounts[0].lock:
        accounts.store(0, Account(5))
        accounts[1].copy_from(accounts[0])
        assert [(a.balance, a.lock.locked()) for a in accounts] == [(5, True), (5, False)]


def test_it_follows_growth_and_goes_stale_with_its_record(accounts):
    lock = accounts[1].lock
    with lock:
        accounts.resize(10_000)
        assert accounts[1].lock.locked()
    accounts.clear()
    with pytest.raises(StaleViewError):
        lock.acquire()


def test_it_stays_behind_when_a_cursor_moves(accounts):
    cursor = accounts.cursor()
    with cursor.lock:
        accounts.seek(cursor, 1)
        assert [a.lock.locked() for a in accounts] == [True, False]
    assert not accounts[0].lock.locked()


def test_unsuitable_buffers():
    with pytest.raises(AssignmentError, match="read-only"):
        packed.view(Account, bytes(16)).lock.acquire()
    with pytest.raises(LayoutError, match="aligned"):
        packed.view(Account, np.zeros(3, np.int64).view("u1"), 1).lock.acquire()


def test_a_cycle_through_a_lock_is_collected():
    class Holder(PackedObject, layout="c"):
        lock: packed.Lock
        anything: packed.Ref[object]

    class Witness:
        pass

    holder, witness = Holder(), Witness()
    holder.anything = (holder.lock, witness)
    alive = weakref.ref(witness)
    del holder, witness
    gc.collect()
    assert alive() is None


def test_threads_exclude_each_other(accounts):
    def deposit(_):
        for _ in range(100):
            with accounts[0].lock:
                balance = accounts[0].balance
                time.sleep(0)
                accounts[0].balance = balance + 1

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(deposit, range(4)))
    assert accounts[0].balance == 410


def test_a_waiter_lets_other_threads_run_and_storage_move(accounts):
    with accounts[0].lock:
        waiter = blocked_in_background(accounts[0].lock.acquire, timeout=PATIENCE)
        assert not accounts[0].lock.acquire(timeout=0.005)  # a second waiter gives up alone
        accounts.resize(10_000)
        assert not waiter.done()
    assert waiter.result()


def test_closing_ends_a_wait():
    with Array[Account].shared(1) as accounts:
        accounts[0].lock.acquire()
        waiter = blocked_in_background(accounts[0].lock.acquire, timeout=PATIENCE)
        assert not accounts[0].lock.acquire(timeout=0.005)  # a second waiter gives up alone
    with pytest.raises(ValueError, match="closed"):
        waiter.result()


def test_a_waiter_answers_ctrl_c(run_forked):
    result = run_forked("""
        import signal, sys, threading
        import packed

        class Gate(packed.PackedObject, layout="c"):
            lock: packed.Lock

        gate = Gate()
        gate.lock.acquire()
        signal.signal(signal.SIGINT, signal.default_int_handler)
        sys.setswitchinterval(60)  # so the other thread gets the GIL only once this one waits
        ready = threading.Event()
        threading.Thread(target=lambda: ready.wait() and signal.raise_signal(signal.SIGINT)).start()
        try:
            ready.set()
            with gate.lock:
                print("entered")
        except KeyboardInterrupt:
            print("interrupted", gate.lock.locked())
    """)
    assert result.stdout == "interrupted True\n", result.stderr


def die_holding(accounts):
    with accounts[0].lock:
        die()


def test_a_dead_holder_leaves_it_held_until_another_releases_it():
    with Array[Account].shared(1) as accounts:
        holder = multiprocessing.get_context("spawn").Process(target=die_holding, args=(accounts,))
        holder.start()
        holder.join()
        assert holder.exitcode == KILLED
        assert not accounts[0].lock.acquire(timeout=0.02)
        accounts[0].lock.release()
        assert accounts[0].lock.acquire(blocking=False)
