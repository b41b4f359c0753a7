/* What stops compiled code from outside: a signal, or the end of the thread's stack. */
#include "bridge.h"
#include "../core/stack.h"

static _Thread_local struct {
    bool leads_parallel_loop;
    int handlers; /* how many calls of signal handlers are under way */
} thread;

/* Workers cannot tell whose loop they are in, so they stop only if there is just one. */
static _Atomic int parallel_loops;
static _Atomic unsigned long leader;
static _Atomic enum { UNDECIDED, GO_ON, STOP } verdict;

int packed_has_stack(uintptr_t address)
{
    return pk_has_stack_at(address);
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
