/* The steps of atomic updates and locks. None needs the GIL. */
#include "threads.h"
#include "core/host/atomic.h"

#define SPINS 200 /* tries before the first sleep, since most locks are held only for a moment */

/* Gives 1 if it is time to try again, 0 if the time is up, or -1. `tries` counts from 0. */
static int wait_for_lock(pk_wait *wait, int64_t tries, double timeout)
{
    if (timeout == 0 || tries < SPINS) {
        return timeout != 0;
    }
    if (tries == SPINS) {
        *wait = pk_wait_start(timeout);
    }
    bool has_gil = PyThreadState_GetUnchecked() == PyGILState_GetThisThreadState();
    PyThreadState *thread = has_gil ? PyEval_SaveThread() : NULL;
    bool is_in_time = pk_wait_pause(wait);
    if (has_gil) {
        PyEval_RestoreThread(thread);
    }
    return poll_chunk() < 0 ? -1 : is_in_time;
}

int export_atomics(PyObject *runtime)
{
    const Export table[] = {
        /* Each orders all other loads and stores, so each is said both to read and to write. */
        ROUTINE(pk_atomic_load, "ptr ptr i64 ->", READS | WRITES),
        ROUTINE(pk_atomic_compare_exchange, "ptr ptr ptr i64 -> i8", READS | WRITES),
        ROUTINE(pk_lock_try, "ptr -> i8", READS | WRITES),
        ROUTINE(pk_lock_is_held, "ptr -> i8", READS | WRITES),
        ROUTINE(pk_lock_release, "ptr -> i8", READS | WRITES),
        ROUTINE(wait_for_lock, "ptr i64 f64 -> i32", ANYTHING & ~NEEDS_GIL),
        NUMBER("sizeof(pk_wait)", sizeof(pk_wait)),
        {NULL},
    };
    return export_table(runtime, table);
}
