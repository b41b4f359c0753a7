"""What differs between operating systems, on the Python side. csrc/core/host.h has the rest."""

from __future__ import annotations

import contextlib
import errno
import mmap
import os
import sys
from collections.abc import Callable

IS_WINDOWS = sys.platform == "win32"
C_COMPILER = "gcc" if IS_WINDOWS else "cc"
BINARY: int = getattr(os, "O_BINARY", 0)  # for os.open

# Shared memory is made here and not by `multiprocessing.shared_memory`, which before Python 3.13
# removes the name when any process that attached exits, and which reserves no pages, so that a
# full system means SIGBUS on some later write.

if sys.platform == "win32":
    import _winapi
    import msvcrt

    _PAST_ANY_DATA = 1 << 42  # a locked byte cannot be read by others

    def create_shared_memory(name: str, size: int) -> tuple[memoryview, Callable[[], object]]:
        """The memory, all of it reserved, and a function that removes its name."""
        from multiprocessing import util

        if size > sys.maxsize:
            raise OSError(errno.ENOSPC, f"{size} bytes of shared memory are needed")
        no_file, mode = _winapi.INVALID_HANDLE_VALUE, _winapi.PAGE_READWRITE
        handle = _winapi.CreateFileMapping(no_file, 0, mode, size >> 32, size & 0xFFFFFFFF, name)
        is_taken = _winapi.GetLastError() == _winapi.ERROR_ALREADY_EXISTS
        # The name lasts while any handle does, so only its creator keeps one.
        remove_name = util.Finalize(None, _winapi.CloseHandle, (handle,))
        try:
            if is_taken:
                raise FileExistsError(errno.EEXIST, os.strerror(errno.EEXIST), name)
            return _view_of(handle, _winapi.FILE_MAP_WRITE), remove_name
        except BaseException:
            remove_name()
            raise

    def open_shared_memory(name: str, readonly: bool) -> memoryview:
        access = _winapi.FILE_MAP_READ if readonly else _winapi.FILE_MAP_WRITE
        handle = _winapi.OpenFileMapping(access, False, name)
        try:
            memory = _view_of(handle, access)
        finally:
            _winapi.CloseHandle(handle)
        return memory.toreadonly() if readonly else memory

    def _view_of(handle: int, access: int) -> memoryview:
        """Unlike `mmap`, this keeps no handle."""
        import ctypes
        import weakref

        address = _winapi.MapViewOfFile(handle, access, 0, 0, 0)
        pages = (ctypes.c_ubyte * _winapi.VirtualQuerySize(address)).from_address(address)
        unmap = ctypes.WinDLL("kernel32").UnmapViewOfFile
        weakref.finalize(pages, unmap, ctypes.c_void_p(address)).atexit = False
        return memoryview(pages).cast("B")

    def try_lock_file(descriptor: int) -> bool:
        """Takes a lock that lasts until the file is closed, and that readers do not notice."""
        os.lseek(descriptor, _PAST_ANY_DATA, os.SEEK_SET)
        try:
            msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)
        except PermissionError:
            return False
        return True

    def unlock_file(descriptor: int) -> None:
        msvcrt.locking(descriptor, msvcrt.LK_UNLCK, 1)

    def after_fork(function: Callable[[], object]) -> None:
        """Windows does not fork."""

else:
    # Below 0, a finaliser runs after multiprocessing has waited for children that may yet attach.
    _AFTER_CHILDREN = -1

    def create_shared_memory(name: str, size: int) -> tuple[memoryview, Callable[[], object]]:
        """The memory, all of it reserved, and a function that removes its name."""
        import _posixshmem
        from multiprocessing import resource_tracker, util

        path = "/" + name

        def remove() -> None:
            with contextlib.suppress(FileNotFoundError):
                _posixshmem.shm_unlink(path)
            resource_tracker.unregister(path, "shared_memory")

        descriptor = _posixshmem.shm_open(path, os.O_CREAT | os.O_EXCL | os.O_RDWR, 0o600)
        # Unlike atexit, this runs in multiprocessing's children, and never in a fork of its maker.
        remove_name = util.Finalize(None, remove, exitpriority=_AFTER_CHILDREN)
        try:
            resource_tracker.register(path, "shared_memory")  # removes it if this process is killed
            _reserve(descriptor, size)
            return memoryview(mmap.mmap(descriptor, size)), remove_name
        except BaseException:
            remove_name()
            raise
        finally:
            os.close(descriptor)

    def _reserve(descriptor: int, size: int) -> None:
        if sys.platform != "linux":
            os.ftruncate(descriptor, size)
            return
        # Asking first spares filling all that is free before the refusal. No blocks means no limit.
        room = os.fstatvfs(descriptor)
        free = room.f_bavail * room.f_frsize if room.f_blocks else sys.maxsize
        if size > free:
            message = f"{size} bytes of shared memory are needed and {free} are free"
            raise OSError(errno.ENOSPC, message)
        os.posix_fallocate(descriptor, 0, size)

    def open_shared_memory(name: str, readonly: bool) -> memoryview:
        import _posixshmem

        descriptor = _posixshmem.shm_open("/" + name, os.O_RDONLY if readonly else os.O_RDWR, 0)
        try:
            size = os.fstat(descriptor).st_size
            access = mmap.ACCESS_READ if readonly else mmap.ACCESS_WRITE
            return memoryview(mmap.mmap(descriptor, size, access=access) if size else b"")
        finally:
            os.close(descriptor)

    def try_lock_file(descriptor: int) -> bool:
        """Takes a lock that lasts until the file is closed, and that readers do not notice."""
        import fcntl

        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
        return True

    def unlock_file(descriptor: int) -> None:
        import fcntl

        fcntl.flock(descriptor, fcntl.LOCK_UN)

    def after_fork(function: Callable[[], object]) -> None:
        os.register_at_fork(after_in_child=function)


def sync_directory(directory: str) -> None:
    """Makes a file's new name durable where the system can."""
    with contextlib.suppress(OSError):
        descriptor = os.open(directory, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
