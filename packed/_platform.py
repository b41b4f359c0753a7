"""What differs by operating system and by build of Python. csrc/core/host has the C side."""

from __future__ import annotations

import contextlib
import errno
import mmap
import os
import stat
import sys
from collections.abc import Callable

IS_WINDOWS = sys.platform == "win32"
HAS_GIL = "free-threading" not in sys.version  # `sysconfig` is slow to import
C_COMPILER = "gcc" if IS_WINDOWS else "cc"
# The most that C's `pow` is off by, in last places, for results from 2**-100 to 2**100. glibc and
# musl share one, whose source bounds it by 0.511 and 1.5 * 2**-15 times the result's logarithm.
POW_ERROR = 0.5145 if sys.platform == "linux" else 0.524
VECTOR_MATHS_LIBRARY = "libmvec.so.1"  # glibc's, so other systems do without
BINARY: int = getattr(os, "O_BINARY", 0)  # for os.open
# Below 0, a finaliser runs after multiprocessing has waited for children that may yet attach.
_AFTER_CHILDREN = -1
_DESCRIPTORS = "/proc/self/fd"
_UNSUPPORTED = (errno.EINVAL, errno.ENOTSUP, errno.EOPNOTSUPP, errno.ENOTTY, errno.EBADF)

# Shared memory is made here and not by `multiprocessing.shared_memory`, which before Python 3.13
# removes the name when any process that attached exits, and which reserves no pages, so that a
# full system means SIGBUS on some later write.

if sys.platform == "win32":
    import _winapi
    import msvcrt

    _PAST_ANY_DATA = 1 << 42
    _OUT_OF_MEMORY = (8, 14, 112, 1450, 1455)  # Windows' error codes
    _NOT_SUPPORTED = 50

    def create_shared_memory(name: str, size: int) -> tuple[memoryview, Callable[[], object]]:
        """The memory, all of it reserved, and a function that removes its name."""
        from multiprocessing import util

        lack = OSError(errno.ENOSPC, f"{size} bytes of shared memory are needed, and not to be had")
        if size >= _PAST_ANY_DATA:
            raise lack
        no_file, mode = _winapi.INVALID_HANDLE_VALUE, _winapi.PAGE_READWRITE
        try:
            handle = _winapi.CreateFileMapping(no_file, 0, mode, *divmod(size, 1 << 32), name)
        except OSError as error:
            raise lack if error.winerror in _OUT_OF_MEMORY else error from None
        is_taken = _winapi.GetLastError() == _winapi.ERROR_ALREADY_EXISTS
        # The name lasts while any handle does, so only its creator keeps one.
        remove_name = util.Finalize(
            None, _winapi.CloseHandle, (handle,), exitpriority=_AFTER_CHILDREN
        )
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
        """Maps a Windows section into memory. Unlike `mmap`, this keeps no handle."""
        import ctypes
        import weakref

        address = _winapi.MapViewOfFile(handle, access, 0, 0, 0)
        pages = (ctypes.c_ubyte * _winapi.VirtualQuerySize(address)).from_address(address)
        unmap = ctypes.WinDLL("kernel32").UnmapViewOfFile
        weakref.finalize(pages, unmap, ctypes.c_void_p(address)).atexit = False
        return memoryview(pages).cast("B")

    def try_lock_file(descriptor: int) -> bool:
        """Takes a lock that lasts until the file is closed, and that readers do not notice."""
        os.lseek(descriptor, _PAST_ANY_DATA, os.SEEK_SET)  # others cannot read a locked byte
        try:
            msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)
        except PermissionError:
            return False
        return True

    def unlock_file(descriptor: int) -> None:
        msvcrt.locking(descriptor, msvcrt.LK_UNLCK, 1)

    def cut_file(descriptor: int, name: str, end: int) -> None:
        """Makes the next write to a file that is open for appending go to `end`."""
        try:
            os.ftruncate(descriptor, end)
        except PermissionError:  # a reader has it mapped, so the tail is written over instead
            with open(name, "r+b", buffering=0) as file:
                file.seek(end)
                os.dup2(file.fileno(), descriptor, inheritable=False)

    def require_room(descriptor: int, size: int, what: str) -> None:
        """A file that Windows maps has all its blocks, unless it was marked as sparse."""

    def sync_directory(directory: str) -> None:
        """Windows has no call for this: NTFS logs its names."""

    def after_fork(function: Callable[[], object]) -> None:
        """Does nothing, as Windows does not fork."""

    def copy_access(old: os.stat_result, source: str, path: str) -> None:
        """Gives the file at `path` the access rights of `source`, whose status is `old`."""
        import ctypes

        security, rights = ctypes.WinDLL("advapi32", use_last_error=True), 4  # the DACL
        data, size = (
            ctypes.create_string_buffer(1 << 17),
            ctypes.c_ulong(),
        )  # an ACL is under 64 KiB
        if (
            not (
                security.GetFileSecurityW(source, rights, data, len(data), ctypes.byref(size))
                and security.SetFileSecurityW(path, rights, data)
            )
            and (code := ctypes.get_last_error()) != _NOT_SUPPORTED
        ):
            raise ctypes.WinError(code)

else:
    _ACL = "system.posix_acl_access"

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
        require_room(descriptor, size, "shared memory")
        os.posix_fallocate(descriptor, 0, size)

    def require_room(descriptor: int, size: int, what: str) -> None:
        """Raises if `size` bytes of a file need more blocks than it has and than are free.

        Asking first spares filling all that is free before the refusal.
        """
        needed = size - os.fstat(descriptor).st_blocks * 512
        if needed > 0:
            room = os.fstatvfs(descriptor)
            free = room.f_bavail * room.f_frsize if room.f_blocks else sys.maxsize  # no limit
            if needed > free:
                message = f"{needed} bytes of {what} are needed and {free} are free"
                raise OSError(errno.ENOSPC, message)

    def sync_directory(directory: str) -> None:
        """Makes a file's new name durable, unless the directory cannot be read or synced at all."""
        try:
            descriptor = os.open(directory, os.O_RDONLY)
        except PermissionError:
            return
        try:
            sync_file(descriptor)
        except OSError as error:
            if error.errno not in _UNSUPPORTED:
                raise OSError(error.errno, error.strerror, directory) from None
        finally:
            os.close(descriptor)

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

    def cut_file(descriptor: int, name: str, end: int) -> None:
        """Makes the next write to a file that is open for appending go to `end`."""
        os.ftruncate(descriptor, end)

    def after_fork(function: Callable[[], object]) -> None:
        os.register_at_fork(after_in_child=function)

    def copy_access(old: os.stat_result, source: str, path: str) -> None:
        """Gives the file at `path` the access rights of `source`, whose status is `old`."""
        # Apart, because anyone may choose among their groups but only root may give a file away.
        for owner, group in ((-1, old.st_gid), (old.st_uid, -1)):
            with contextlib.suppress(OSError):
                os.chown(path, owner, group)
        _copy_attributes(source, path)
        mode = stat.S_IMODE(old.st_mode)
        if os.stat(path).st_gid != old.st_gid:  # another group gets no more than everyone has
            mode &= ~0o070 | (mode & 0o007) << 3
        os.chmod(path, mode)

    def _copy_attributes(source: str, path: str) -> None:
        """Copies extended attributes. Without its ACL, a mode gives the group the ACL's mask."""
        wanted = _attribute_names(source)
        if _ACL in _attribute_names(path) - wanted:  # inherited from the directory
            os.removexattr(path, _ACL)
        for name in wanted - {"security.capability"}:  # as when a file is written to
            try:
                os.setxattr(path, name, os.getxattr(source, name))
            except OSError:
                if name.startswith("system."):  # others may take privileges, and grant no access
                    raise

    def _attribute_names(path: str) -> set[str]:
        try:
            return set(os.listxattr(path)) if hasattr(os, "listxattr") else set()
        except OSError as error:
            if error.errno != errno.ENOTSUP:
                raise
            return set()


def open_unnamed(folder: str, mode: int) -> int | None:
    """A new file that goes with its process unless `give_name` is called, if there can be one."""
    if sys.platform == "linux" and os.path.isdir(_DESCRIPTORS):
        with contextlib.suppress(OSError):  # any but the file system's refusal will come again
            return os.open(folder, os.O_TMPFILE | os.O_RDWR, mode)
    return None


def unnamed_path(descriptor: int) -> str:
    """What stands for the name of such a file, within this process."""
    return f"{_DESCRIPTORS}/{descriptor}"


def give_name(descriptor: int, path: str) -> None:
    # Only with a `dir_fd`, which an absolute path ignores, does older Python follow the link.
    os.link(unnamed_path(descriptor), path, src_dir_fd=descriptor)


def sync_file(descriptor: int) -> None:
    """Waits until a file is on the disk. On macOS, `fsync` leaves it in the drive's cache."""
    if sys.platform == "darwin":
        import fcntl

        try:
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
            return
        except OSError as error:
            if error.errno not in _UNSUPPORTED:
                raise
    os.fsync(descriptor)
