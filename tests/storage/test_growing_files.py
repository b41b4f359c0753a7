import errno
import multiprocessing
import os
import pickle
import random
import stat
import struct
import subprocess
import sys
import textwrap
import threading
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from typing import Annotated

import pytest

import packed
from packed import Array, AssignmentError, Length, PackedObject, _platform, u32, u64
from platforms import EXECUTORS_HANG, posix_only


class Entry(PackedObject, byteorder="little"):
    """Of a size that divides no page, so that rows straddle them."""

    number: u64
    filler: Annotated[bytes, Length(1001)] = b"\n" * 1001
    again: u32 = 0


Log = Array[Entry]
SIZE = packed.sizeof(Entry)


def entry(number):
    return Entry(number, again=number + 1)


def raw(numbers):
    return b"".join(struct.pack("<Q1001sI", n, b"\n" * 1001, n + 1) for n in numbers)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "log.bin"


def start(source, path):
    prelude = f"import sys; sys.path += {sys.path}\nfrom {__name__} import *\npath = sys.argv[1]\n"
    command = [sys.executable, "-c", prelude + textwrap.dedent(source), path]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)


def test_each_way_to_append_writes_whole_rows(path):
    with Log.map_file(path, "a") as log:
        log.append(entry(0))
        first = log[0]
        log.emplace(1).again = 2
        log.extend([entry(2), {"number": 3, "again": 4}])
        log += Log(map(entry, range(4, 3000)))
        log.extend([])
        assert path.read_bytes() == raw(range(3000)) == bytes(log)
        assert (first.again, log.refresh()) == (1, 0)
        log.extend(log[:2])
        log.flush()
    assert path.read_bytes() == raw([*range(3000), 0, 1])


@pytest.mark.parametrize("source", [list, iter, Log])
def test_copying_in_more_rows_appends_the_rest(path, source):
    with Log.map_file(path, "a") as log:
        log.extend([entry(0), entry(1)])
        log.copy_from(source([entry(n) for n in range(5, 10)]))
    assert path.read_bytes() == raw(range(5, 10))


def test_a_refused_change_writes_nothing(path):
    with Log.map_file(path, "a") as log:
        log.append(entry(0))
        with pytest.raises(OverflowError):
            log.extend([entry(1), (-1,)])
        changes = [log.pop, log.clear, lambda: log.insert(0, log[0]), lambda: log.resize(2)]
        for change in [*changes, lambda: log[:].append(log[0])]:
            with pytest.raises(AssignmentError):
                change()
    with pytest.raises(ValueError, match="closed"):
        log.append(entry(1))
    with Log.map_file(path, "r+") as log, pytest.raises(AssignmentError, match="fixed length"):
        log.append(entry(1))
    assert path.read_bytes() == raw([0])


def test_a_torn_tail_is_left_out_or_cut_off_only_on_request(path):
    path.write_bytes(b"HDR" + raw(range(3))[:-1])
    with pytest.raises(ValueError, match='partial="ignore"'):
        Log.map_file(path, offset=3)
    with pytest.raises(ValueError, match='partial="cut" removes the last 1012'):
        Log.map_file(path, "a", offset=3)
    for mode, choice in (("a", "ignore"), ("r", "cut"), ("r+", "cut")):
        with pytest.raises(ValueError, match="partial must be"):
            Log.map_file(path, mode, offset=3, partial=choice)
    assert path.read_bytes() == b"HDR" + raw(range(3))[:-1]
    with Log.map_file(path, offset=3, partial="ignore") as reader:
        assert (len(reader), reader.refresh()) == (2, 0)
        with Log.map_file(path, "a", offset=3, partial="cut") as log:
            log.append(entry(7))
        assert (reader.refresh(), reader[-1]) == (1, entry(7))
    assert path.read_bytes() == b"HDR" + raw([0, 1, 7])


def test_views_and_exports_survive_growth(path):
    with Log.map_file(path, "a") as log, Log.map_file(path, "r+") as reader:
        log.append(entry(0))
        reader.refresh()
        view, column, own = reader[0], reader["again"], log["again"]
        for size in (10, 2000, 5000):
            log.extend(Log.zeros(size))
            assert reader.refresh() == size
        view.again = 9
        assert (column.tolist(), own.tolist(), len(reader)) == ([9], [9], 7011)
        del column, own


def test_bad_arguments_leave_no_file(path):
    for arguments in ({"count": 1}, {"offset": 8}, {"offset": -1}, {"partial": "skip"}):
        with pytest.raises(ValueError, match=next(iter(arguments))):
            Log.map_file(path, "a", **arguments)
    assert not path.exists()


def test_what_cannot_be_refreshed(path):
    path.write_bytes(raw(range(2)))
    with Log.map_file(path, count=1) as log, pytest.raises(ValueError, match="count="):
        log.refresh()
    with Log.map_file(path) as log, pytest.raises(TypeError, match="whole"):
        log[1:].refresh()
    with pytest.raises(ValueError, match="closed"):
        log.refresh()
    for other in (Log(), Log.from_buffer(b"")):
        with pytest.raises(TypeError):
            other.refresh()


@posix_only
def test_refreshing_a_file_that_was_cut_short(path):
    path.write_bytes(raw(range(50)))
    with Log.map_file(path) as log:
        last = log[-1]
        os.truncate(path, SIZE)
        with pytest.raises(ValueError, match="49 of its 50 records are gone"):
            log.refresh()
        with pytest.raises(packed.StaleViewError):
            _ = last.number
        assert list(log) == [entry(0)]


@posix_only
@pytest.mark.parametrize("kept", [0, 1, 9])
def test_an_append_notices_that_the_file_was_cut_short(path, kept):
    with Log.map_file(path, "a") as log:
        log.extend(map(entry, range(10)))
        os.truncate(path, kept * SIZE)
        with pytest.raises(ValueError, match=f"{10 - kept} of its 10 records are gone"):
            log.append(entry(77))
        assert bytes(log) == path.read_bytes() == raw(range(kept))
        assert log.emplace(77).number == log[-1].number == 77
        assert bytes(log) == path.read_bytes()


@posix_only
@pytest.mark.parametrize("size", [1, 3 + SIZE - 1, 3 + SIZE + 1])
def test_nothing_is_appended_out_of_step(path, size):
    path.write_bytes(b"HDR" + raw([0]))
    with Log.map_file(path, "a", offset=3) as log:
        os.truncate(path, size)
        for _ in range(2):
            with pytest.raises(ValueError, match="nothing was appended"):
                log.extend([entry(1), entry(2)])
    assert path.stat().st_size == size


def test_an_append_follows_the_rows_of_another_program(path):
    with Log.map_file(path, "a") as log:
        with path.open("ab") as file:
            file.write(raw([5]))
        log.append(entry(77))
        assert list(log) == [entry(5), entry(77)]


@posix_only
def test_flushing_reports_a_directory_that_cannot_be_written(path, monkeypatch):
    def sync(descriptor):
        if stat.S_ISDIR(os.fstat(descriptor).st_mode):
            raise OSError(code, os.strerror(code))

    with Log.map_file(path, "a") as log:
        monkeypatch.setattr(_platform, "sync_file", sync)
        code = errno.EINVAL  # a file system that has no such operation
        log.flush()
        code = errno.EIO
        with pytest.raises(OSError, match=path.parent.name) as caught:
            log.flush()
    assert caught.value.errno == errno.EIO


@posix_only
def test_macos_is_asked_to_empty_the_drives_cache(path, monkeypatch):
    import fcntl

    calls = []
    with Log.map_file(path, "a") as log, monkeypatch.context() as patch:
        patch.setattr(sys, "platform", "darwin")
        patch.setattr(fcntl, "F_FULLFSYNC", 51, raising=False)
        patch.setattr(fcntl, "fcntl", lambda descriptor, command: calls.append(command))
        log.flush()
    assert calls == [51, 51]  # the file and its directory


def test_one_writer_at_a_time(path):
    holder = "log = Log.map_file(path, 'a'); log.append(entry(0)); print(flush=True); input()"
    with start(holder, path) as writer:
        writer.stdout.readline()
        with path.open("ab") as file:
            file.write(b"a row on its way")
        with pytest.raises(BlockingIOError, match="another writer"):
            Log.map_file(path, "a")
        assert path.read_bytes() == raw([0]) + b"a row on its way"
        writer.communicate(b"\n")
    with Log.map_file(path, "a", partial="cut"), pytest.raises(BlockingIOError):
        Log.map_file(path, "a")
    Log.map_file(path, "a").append(entry(1))  # dropped without close()
    with Log.map_file(path, "a") as log:
        assert len(log) == 2


@posix_only
def test_a_fork_neither_appends_nor_keeps_the_lock(path):
    source = """
        log = Log.map_file(path, "a")
        log.append(entry(0))
        if os.fork():
            os._exit(0)
        with pytest.raises(AssignmentError):
            log.append(entry(1))
        print(log[0].again, flush=True)
        input()
    """
    with start(source, path) as parent:
        assert parent.stdout.readline() == b"1\n"
        parent.wait()
        with Log.map_file(path, "a") as log:
            assert len(log) == 1
        parent.stdin.write(b"\n")


def test_a_writer_killed_at_random_loses_no_row_and_shows_no_torn_one(path, effort):
    source = """
        with Log.map_file(path, "a", partial="cut") as log:
            for _ in range(300):
                n = len(log)
                log.extend(map(entry, range(n, n + 60))) if n % 2 else log.append(entry(n))
                log.append(entry(len(log)))
                print(len(log), flush=True)
            input()
    """
    rng = random.Random(0)
    for _ in range(effort):
        path.write_bytes(raw([0]))
        with Log.map_file(path, partial="ignore") as reader:
            for _ in range(4):
                with start(source, path) as writer:
                    acknowledged = writer.stdout.readline()
                    wanted = int(acknowledged) + rng.randrange(2 * 299)  # it will write as many
                    while len(reader) < wanted and writer.poll() is None:
                        if reader.refresh():
                            assert reader[-1] == entry(len(reader) - 1)
                    writer.kill()
                    acknowledged += writer.stdout.read()
                reader.refresh()
                assert len(reader) >= int(acknowledged.split()[-1])
                assert bytes(reader) == raw(range(len(reader)))


@posix_only
def test_running_out_of_room(path):
    source = """
        import errno, resource
        resource.setrlimit(resource.RLIMIT_FSIZE, (5 * SIZE + 9, resource.RLIM_INFINITY))
        log = Log.map_file(path, "a")
        log.extend(map(entry, range(3)))
        with pytest.raises(OSError, match="log.bin") as caught:
            log.extend(map(entry, range(3, 6)))
        assert (caught.value.errno, len(log), os.path.getsize(path)) == (errno.EFBIG, 3, 3 * SIZE)
        with pytest.raises(OSError):
            while True:
                log.append(entry(len(log)))
        assert (len(log), os.path.getsize(path)) == (5, 5 * SIZE)
        resource.setrlimit(resource.RLIMIT_FSIZE, (6 * SIZE, resource.RLIM_INFINITY))
        log.append(entry(5))
    """
    with start(source, path) as writer:
        assert writer.wait() == 0
    assert path.read_bytes() == raw(range(6))


def test_threads_append_and_refresh_at_once(path):
    def work(first):
        for number in range(first, first + 500):
            log.append(entry(number))
            added.append(log.refresh())

    added = []
    with Log.map_file(path, "a") as log:
        threads = [threading.Thread(target=work, args=(n,)) for n in (0, 500, 1000)]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
        assert (added, sorted(log["number"].tolist())) == ([0] * 1500, list(range(1500)))


def mark(rows):
    for row in rows:
        row.again = 7
    return len(rows)


SPAWN = multiprocessing.get_context("spawn")
POOLS = [SPAWN.Pool]
POOLS += [] if EXECUTORS_HANG else [partial(ProcessPoolExecutor, mp_context=SPAWN)]


@pytest.mark.parametrize("make_pool", POOLS)
def test_writes_by_workers_land_and_a_plain_pickle_is_a_copy(path, monkeypatch, make_pool):
    path.write_bytes(b"HDR" + raw(range(6)))
    with make_pool(1) as pool:
        assert list(pool.map(mark, [Log.zeros(2)])) == [2]
        monkeypatch.chdir(path.parent)
        with Log.map_file(path.name, "r+", offset=3) as log:
            monkeypatch.undo()
            mark(pickle.loads(pickle.dumps(log[1:2])))
            assert list(pool.map(mark, [log[:1], log[:2:-2], log[2:2], log.copy()])) == [1, 2, 0, 6]
            assert log["again"].tolist() == [7, 2, 3, 7, 5, 7]
        with Log.map_file(path, offset=3) as log:
            assert list(pool.map(mark, [log])) == [6]  # read-only, so a copy
            assert log[1].again == 2
        with Log.map_file(path, "a", offset=3) as log:
            list(pool.map(mark, [log]))
            assert log["again"].tolist() == [7] * 6


@posix_only
def test_a_file_that_lost_its_name_cannot_be_sent(path):
    path.write_bytes(raw(range(2)))
    sender, receiver = multiprocessing.Pipe()
    with Log.map_file(path, "r+") as log, sender, receiver:
        sender.send(log)
        path.rename(path.with_name("old"))
        path.write_bytes(raw(range(5, 7)))
        with pytest.raises(FileNotFoundError, match="replaced"):
            receiver.recv()
        with pytest.raises(FileNotFoundError, match=r"moved or removed.*copy\(\)"):
            sender.send(log[1:])
        sender.send(log[1:].copy())
        assert receiver.recv() == [entry(1)]
