#ifndef _DEFAULT_SOURCE
#define _DEFAULT_SOURCE /* for madvise and the clock */
#endif

#include "host.h"

#include <stdlib.h>

#ifdef _WIN32
#define WIN32_LEAN_AND_MEAN
#include <windows.h>
#else
#include <sched.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>
#endif

/* A huge page is resident as a whole, so smaller ranges would waste too great a share. */
#define LEAST_FOR_HUGE_PAGES (4 << 20)

pk_host_functions pk_host = {malloc, calloc, realloc, free, NULL, NULL};

void *pk_allocate(int64_t count, int64_t size, bool zeroed)
{
    if (!pk_fits(count, size)) {
        return NULL;
    }
    size_t bytes = count * size > 0 ? (size_t)(count * size) : 1;
    return zeroed ? pk_host.calloc(bytes, 1) : pk_host.malloc(bytes);
}

void pk_prefer_huge_pages(void *start, int64_t size)
{
#ifdef MADV_HUGEPAGE
    if (size >= LEAST_FOR_HUGE_PAGES) {
        /* Rounded outwards: advice on part of a mapping splits it, and realloc must then copy. */
        uintptr_t before = (uintptr_t)start % (uintptr_t)sysconf(_SC_PAGESIZE);
        (void)madvise((void *)((uintptr_t)start - before), (size_t)size + before, MADV_HUGEPAGE);
    }
#endif
}

void pk_discard_pages(char *start, int64_t size)
{
#ifdef __linux__
    size_t page = (size_t)sysconf(_SC_PAGESIZE), skipped = -(uintptr_t)start % page;
    if ((size_t)size >= skipped + page) {
        (void)madvise(start + skipped, ((size_t)size - skipped) / page * page, MADV_DONTNEED);
    }
#endif
}

#ifdef _WIN32

double pk_seconds_now(void)
{
    LARGE_INTEGER ticks, rate;
    QueryPerformanceCounter(&ticks);
    QueryPerformanceFrequency(&rate);
    return (double)ticks.QuadPart / (double)rate.QuadPart;
}

void pk_nap(int64_t nanoseconds)
{
    Sleep((DWORD)(nanoseconds / 1000000)); /* 0 only yields */
}

#else

double pk_seconds_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

void pk_nap(int64_t nanoseconds)
{
    if (nanoseconds == 0) {
        sched_yield();
    } else {
        nanosleep(&(struct timespec){.tv_nsec = (long)nanoseconds}, NULL);
    }
}

#endif
