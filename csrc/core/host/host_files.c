/* Mapping and appending to files, as host.h declares it. */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE /* for fallocate */
#endif
#define _FILE_OFFSET_BITS 64

#include "host.h"

#include <errno.h>

/* Windows counts a write in an int. */
#define LARGEST_WRITE ((int64_t)1 << 30)

#ifdef _WIN32

#define WIN32_LEAN_AND_MEAN
#include <io.h>
#include <windows.h>

int pk_map_file(int file, int64_t offset, int64_t size, bool writable, void **pages)
{
    uint64_t start = (uint64_t)offset, end = start + (uint64_t)size;
    HANDLE section = CreateFileMappingW((HANDLE)_get_osfhandle(file), NULL,
                                        writable ? PAGE_READWRITE : PAGE_READONLY,
                                        (DWORD)(end >> 32), (DWORD)end, NULL);
    if (section == NULL) {
        return GetLastError() == ERROR_ACCESS_DENIED ? EACCES : ENOMEM;
    }
    *pages = MapViewOfFile(section, writable ? FILE_MAP_WRITE : FILE_MAP_READ, (DWORD)(start >> 32),
                           (DWORD)start, (SIZE_T)size);
    CloseHandle(section);
    return *pages ? 0 : ENOMEM;
}

void pk_unmap(void *pages, int64_t size)
{
    UnmapViewOfFile(pages);
}

int pk_flush_pages(void *pages, int64_t size)
{
    return FlushViewOfFile(pages, (SIZE_T)size) ? 0 : EIO;
}

int pk_reserve_file(int file, int64_t end, int64_t size)
{
    FILE_ALLOCATION_INFO room = {.AllocationSize.QuadPart = end + size};
    HANDLE handle = (HANDLE)_get_osfhandle(file);
    bool done = SetFileInformationByHandle(handle, FileAllocationInfo, &room, sizeof room);
    return !done && GetLastError() == ERROR_DISK_FULL ? ENOSPC : 0;
}

int pk_fill_holes(int file, int64_t start, int64_t size)
{
    return 0;
}

int64_t pk_file_size(int file)
{
    return _filelengthi64(file);
}

int pk_cut_file(int file, int64_t size)
{
    return _chsize_s(file, size);
}

static int64_t write_some(int file, const char *bytes, int64_t size)
{
    return _write(file, bytes, (unsigned)size);
}

void pk_close_file(int file)
{
    _close(file);
}

#else

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

int pk_map_file(int file, int64_t offset, int64_t size, bool writable, void **pages)
{
    int access = PROT_READ | (writable ? PROT_WRITE : 0);
    *pages = mmap(NULL, (size_t)size, access, MAP_SHARED, file, (off_t)offset);
    return *pages == MAP_FAILED ? errno : 0;
}

void pk_unmap(void *pages, int64_t size)
{
    munmap(pages, (size_t)size);
}

int pk_flush_pages(void *pages, int64_t size)
{
    return msync(pages, (size_t)size, MS_ASYNC) < 0 ? errno : 0;
}

/* Any failure but a lack of room means that the file system cannot reserve. */
static int allocate_blocks(int file, int64_t start, int64_t size)
{
#ifdef FALLOC_FL_KEEP_SIZE
    while (fallocate(file, FALLOC_FL_KEEP_SIZE, (off_t)start, (off_t)size) < 0) {
        if (errno != EINTR) {
            return errno == ENOSPC || errno == EDQUOT || errno == EFBIG ? errno : 0;
        }
    }
#endif
    return 0;
}

int pk_reserve_file(int file, int64_t end, int64_t size)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && (rlim_t)(end + size) > limit.rlim_cur) {
        return EFBIG;
    }
    int error = allocate_blocks(file, end, size);
    if (error) {
        pk_cut_file(file, end); /* gives back the blocks that it did get */
    }
    return error;
}

int pk_fill_holes(int file, int64_t start, int64_t size)
{
#ifdef SEEK_HOLE
    int64_t hole = (int64_t)lseek(file, (off_t)start, SEEK_HOLE);
    if (hole >= start && hole < start + size) {
        return allocate_blocks(file, hole, start + size - hole);
    }
#endif
    return 0;
}

/* Every append asks, and this is quicker than fstat. */
int64_t pk_file_size(int file)
{
    return (int64_t)lseek(file, 0, SEEK_END);
}

int pk_cut_file(int file, int64_t size)
{
    return ftruncate(file, (off_t)size) < 0 ? errno : 0;
}

static int64_t write_some(int file, const char *bytes, int64_t size)
{
    return write(file, bytes, (size_t)size);
}

void pk_close_file(int file)
{
    close(file);
}

#endif

int pk_write_file(int file, const char *bytes, int64_t size, int64_t *written)
{
    for (*written = 0; *written < size;) {
        int64_t left = size - *written;
        int64_t step =
            write_some(file, bytes + *written, left < LARGEST_WRITE ? left : LARGEST_WRITE);
        if (step > 0) {
            *written += step;
        } else if (step == 0 || errno != EINTR) {
            return step == 0 ? ENOSPC : errno;
        }
    }
    return 0;
}
