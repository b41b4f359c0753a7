/* What stops compiled code from outside: a signal, or the end of the thread's stack. */
#include "bridge.h"

#include <stdatomic.h>
#ifdef __linux__
#include <pthread.h>
#endif

/* Room for what the deepest compiled function may call, Python code included. */
#define STACK_RESERVE ((size_t)64 << 10)
/* A stack without a limit would otherwise take all the memory that there is. */
#define LARGEST_STACK ((size_t)1 << 30)

_Atomic uintptr_t packed_safe_chunks[SAFE_CHUNK_COUNT];

static _Thread_local struct {
    uintptr_t bottom, limit;
    bool knows_stack;
    bool leads_parallel_loop;
    int handlers; /* how many calls of signal handlers are under way */
} thread;

/* Workers cannot tell whose loop they are in, so they stop only if there is just one. */
static _Atomic int parallel_loops;
static _Atomic unsigned long leader;
static _Atomic enum { UNDECIDED, GO_ON, STOP } verdict;

#ifdef __linux__
static pthread_key_t on_exit_key;

/* A stack that has gone may come back as part of a smaller one. */
static void forget_stacks(void)
{
    for (size_t i = 0; i < SAFE_CHUNK_COUNT; i++) {
        atomic_store_explicit(&packed_safe_chunks[i], 0, memory_order_relaxed);
    }
}

static void on_thread_exit(void *unused)
{
    forget_stacks();
}

static void watch_threads(void)
{
    pthread_key_create(&on_exit_key, on_thread_exit);
    pthread_atfork(NULL, NULL, forget_stacks);
}

static void measure_stack(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, watch_threads);
    pthread_setspecific(on_exit_key, &thread);
    pthread_attr_t attributes;
    void *bottom;
    size_t size;
    if (pthread_getattr_np(pthread_self(), &attributes) == 0) {
        if (pthread_attr_getstack(&attributes, &bottom, &size) == 0) {
            thread.bottom = (uintptr_t)bottom;
            thread.limit = thread.bottom + size - Py_MIN(size, LARGEST_STACK) +
                           Py_MIN(size / 4, STACK_RESERVE);
        }
        pthread_attr_destroy(&attributes);
    }
}
#else
static void measure_stack(void)
{
}
#endif

int packed_has_stack(uintptr_t address)
{
    if (!thread.knows_stack) {
        measure_stack();
        thread.knows_stack = true;
    }
    uintptr_t chunk = address >> SAFE_CHUNK_SHIFT;
    /* An address below the stack is on some other one, such as a coroutine's. */
    if (chunk << SAFE_CHUNK_SHIFT >= thread.limit) {
        atomic_store_explicit(&packed_safe_chunks[chunk % SAFE_CHUNK_COUNT], chunk,
                              memory_order_relaxed);
    }
    return address >= thread.limit || address < thread.bottom;
}

uint64_t current_pinner(void)
{
    return (uint64_t)PyThread_get_thread_ident() ^ (uint64_t)thread.handlers << PINNER_THREAD_BITS;
}

static int run_handlers(void)
{
    PyGILState_STATE state = PyGILState_Ensure();
    if (state == PyGILState_LOCKED) {
        PyEval_RestoreThread(PyEval_SaveThread()); /* the main thread may be waiting to run them */
    }
    thread.handlers++;
    int result = PyErr_Occurred() ? -1 : Py_MakePendingCalls();
    thread.handlers--;
    PyGILState_Release(state);
    return result;
}

/* Only the main thread can run a handler, and it may be waiting for the workers. */
static bool should_worker_stop(void)
{
    if (parallel_loops == 1 && verdict == UNDECIDED) {
        PyGILState_STATE state = PyGILState_Ensure();
        PyObject *answer = call_hook("is_interrupt", Py_BuildValue("(k)", (unsigned long)leader));
        if (verdict == UNDECIDED) {
            verdict = answer == Py_True ? STOP : GO_ON;
        }
        Py_XDECREF(answer);
        PyErr_Clear();
        PyGILState_Release(state);
    }
    return parallel_loops == 1 && verdict == STOP;
}

int packed_poll(void)
{
    if (PyGILState_GetThisThreadState() == NULL) {
        return should_worker_stop();
    }
    /* After a handler has raised, Python sets its flag again, so the workers come here too. */
    int result = run_handlers();
    if (result < 0 && thread.leads_parallel_loop) {
        verdict = STOP;
    }
    return result;
}

void packed_begin_parallel(void)
{
    if (!thread.leads_parallel_loop && PyGILState_GetThisThreadState() != NULL) {
        thread.leads_parallel_loop = true;
        leader = PyThread_get_thread_ident();
        parallel_loops++;
    }
}

int packed_end_parallel(void)
{
    if (!thread.leads_parallel_loop) {
        return 0;
    }
    thread.leads_parallel_loop = false;
    leader = 0;
    /* First, or the workers of a loop that is left alone would take this verdict for theirs. */
    bool was_stopped = atomic_exchange(&verdict, UNDECIDED) == STOP;
    parallel_loops--;
    return was_stopped ? run_handlers() : 0;
}
