/* Where a thread's stack lies, as host.h declares it. */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE /* for pthread_getattr_np */
#endif

#include "host.h"

static void (*_Atomic on_stack_gone)(void);

#ifdef _WIN32

#define WIN32_LEAN_AND_MEAN
#include <windows.h>

/* The limits take in the guard pages, and those kept for handling an overflow. */
#define UNUSABLE (32 << 10)

pk_stack pk_thread_stack(void)
{
    ULONG_PTR bottom, top;
    GetCurrentThreadStackLimits(&bottom, &top);
    return (pk_stack){bottom + UNUSABLE, top};
}

static DWORD exit_key;

static void WINAPI on_thread_exit(void *unused)
{
    on_stack_gone();
}

static BOOL CALLBACK make_key(INIT_ONCE *once, void *unused, void **no_context)
{
    exit_key = FlsAlloc(on_thread_exit);
    return TRUE;
}

void pk_watch_stack(void (*on_gone)(void))
{
    static INIT_ONCE once = INIT_ONCE_STATIC_INIT;
    on_stack_gone = on_gone;
    InitOnceExecuteOnce(&once, make_key, NULL, NULL);
    FlsSetValue(exit_key, &exit_key);
}

#else

#include <pthread.h>

pk_stack pk_thread_stack(void)
{
    pk_stack stack = {0, 0};
#if defined(__APPLE__)
    stack.top = (uintptr_t)pthread_get_stackaddr_np(pthread_self());
    stack.bottom = stack.top - pthread_get_stacksize_np(pthread_self());
#elif defined(__GLIBC__) /* musl tells only how far the main thread's stack has grown yet */
    pthread_attr_t attributes;
    void *bottom;
    size_t size;
    if (pthread_getattr_np(pthread_self(), &attributes) == 0) {
        if (pthread_attr_getstack(&attributes, &bottom, &size) == 0) {
            stack = (pk_stack){(uintptr_t)bottom, (uintptr_t)bottom + size};
        }
        pthread_attr_destroy(&attributes);
    }
#endif
    return stack;
}

static pthread_key_t exit_key;
static bool has_key;

static void on_thread_exit(void *unused)
{
    on_stack_gone();
}

static void make_key(void)
{
    has_key = pthread_key_create(&exit_key, on_thread_exit) == 0;
    pthread_atfork(NULL, NULL, on_stack_gone);
}

void pk_watch_stack(void (*on_gone)(void))
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    on_stack_gone = on_gone;
    pthread_once(&once, make_key);
    if (has_key) {
        pthread_setspecific(exit_key, &exit_key);
    }
}

#endif
