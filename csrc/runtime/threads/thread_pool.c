/* The threads of parallel loops.
 *
 * A caller offers its loop to the workers that are idle, and takes chunks from it as they do. It
 * waits only for workers that have accepted. So a loop ends even if none ever comes, and loops may
 * run side by side or within one another. */
#include "threads.h"

#include <stdatomic.h>

#define MOST_THREADS 1024
#define MOST_CHUNKS 256
#define CHUNKS_PER_THREAD 16 /* so that uneven work is still shared evenly */
#define SPIN_SECONDS 100e-6  /* several times what it takes to wake a thread */
#define SIGNAL_POLL_MICROSECONDS 10000

typedef int (*Body)(void *context, int64_t chunk, int64_t start, int64_t stop);

/* It lives on its caller's stack. */
typedef struct {
    Body body;
    void *context;
    int64_t chunks, chunk_size, longer_chunks;
    _Atomic uint64_t next_chunk;
    int forks; /* as counted when it began */

    _Atomic int members;      /* the caller, and the workers that have an offer or are at work */
    PyThread_type_lock ended; /* released by the last member, if that is not the caller */

    _Atomic bool is_recording; /* guards the next two */
    PyObject *error;
    _Atomic int64_t error_rank; /* INT64_MAX until there is one */
} Loop;

typedef struct {
    Loop *loop;
    int64_t number;
    uint64_t stream; /* the state of its random numbers */
} Chunk;

typedef struct {
    _Alignas(64) _Atomic(Loop *) offer; /* NULL if it is idle, and BUSY once it has accepted */
    _Atomic bool has_started, is_asleep;
    PyThread_type_lock alarm; /* released by whoever clears `is_asleep` for it */
} Worker;

static Loop no_loop;
#define BUSY (&no_loop)

static Worker workers[MOST_THREADS - 1];
static _Atomic int worker_count, fork_count;
static _Atomic int thread_count; /* with the caller's own; 0 until it is set or first needed */
static _Atomic bool is_growing;
static _Atomic int failed_loops; /* that are still running. Their chunks poll while it is not 0 */
static _Thread_local Chunk *running;
static PyObject *abandoned; /* what a chunk raises in order to stop; nobody is shown it */

static void stop_loop(Loop *loop)
{
    loop->next_chunk = (uint64_t)loop->chunks;
}

/* Takes the thread's exception, and keeps it if its rank is the lowest yet. That is a chunk's
 * number, or -1 for a signal handler. Nothing may hide a KeyboardInterrupt or a SystemExit. */
static void record_error(Loop *loop, int64_t rank)
{
    if (!PyErr_Occurred()) {
        PyErr_SetString(PyExc_SystemError, "a parallel loop failed without an exception");
    }
    if (PyErr_ExceptionMatches(abandoned) && loop->error_rank < rank) {
        PyErr_Clear();
        return;
    }
    rank = PyErr_ExceptionMatches(PyExc_Exception) ? rank : -2;
    PyObject *error = PyErr_GetRaisedException(), *unwanted = error;
    while (atomic_exchange(&loop->is_recording, true)) {
        pk_nap(0);
    }
    if (rank < loop->error_rank) {
        failed_loops += loop->error == NULL;
        unwanted = loop->error;
        loop->error = error;
        loop->error_rank = rank;
    }
    loop->is_recording = false;
    Py_XDECREF(unwanted);
}

/* False if none was left. Chunks are taken in order and always run once taken, so the lowest that
 * fails is the one that would fail on a single thread. */
static bool run_chunk(Loop *loop, PyThreadState *thread)
{
    uint64_t taken = loop->next_chunk++;
    if (taken >= (uint64_t)loop->chunks) {
        return false;
    }
    int64_t chunk = (int64_t)taken;
    int64_t start = chunk * loop->chunk_size + Py_MIN(chunk, loop->longer_chunks);
    int64_t stop = start + loop->chunk_size + (chunk < loop->longer_chunks);
    Chunk *outer = running, own = {loop, chunk};
    Pins pins; /* for what it meets on its way to raising */
    open_pins(&pins);
    running = &own;
    int status = loop->body(loop->context, chunk, start, stop);
    running = outer;
    close_pins(&pins);
    if (status < 0) {
        stop_loop(loop);
        PyEval_RestoreThread(thread);
        record_error(loop, chunk);
        PyEval_SaveThread();
    }
    return true;
}

static Loop *accept_offer(Worker *self)
{
    for (double start = pk_seconds_now();;) {
        Loop *loop = self->offer;
        if (loop != NULL && atomic_compare_exchange_strong(&self->offer, &loop, BUSY)) {
            return loop;
        }
        if (pk_seconds_now() - start > SPIN_SECONDS) {
            self->is_asleep = true;
            if (self->offer == NULL || !atomic_exchange(&self->is_asleep, false)) {
                PyThread_acquire_lock(self->alarm, WAIT_LOCK);
            }
            start = pk_seconds_now();
        }
    }
}

static void work(void *worker)
{
    Worker *self = worker;
    /* Without a state that lasts, a body's exception would end with its PyGILState_Release. */
    PyThreadState *thread = PyThreadState_New(PyInterpreterState_Main());
    self->offer = thread ? NULL : BUSY;
    self->has_started = true;
    while (thread != NULL) {
        Loop *loop = accept_offer(self);
        while (run_chunk(loop, thread)) {
        }
        self->offer = NULL;
        if (--loop->members == 0) {
            PyThread_release_lock(loop->ended);
        }
    }
}

static PyThread_type_lock new_taken_lock(void)
{
    PyThread_type_lock lock = PyThread_allocate_lock();
    if (lock != NULL) {
        PyThread_acquire_lock(lock, NOWAIT_LOCK);
    }
    return lock;
}

/* Waits until it has its thread state, which it could not make once Python began to exit. */
static bool start_worker(Worker *worker)
{
    worker->has_started = worker->is_asleep = false;
    if ((worker->alarm = new_taken_lock()) == NULL) {
        return false;
    }
    if (PyThread_start_new_thread(work, worker) == PYTHREAD_INVALID_THREAD_ID) {
        PyThread_free_lock(worker->alarm);
        return false;
    }
    PyThreadState *thread = PyEval_SaveThread();
    while (!worker->has_started) {
        pk_nap(20000);
    }
    PyEval_RestoreThread(thread);
    return true;
}

/* If the system has no more threads, loops make do with those that there are. */
static void grow_pool(int wanted)
{
    if (worker_count < wanted && !atomic_exchange(&is_growing, true)) {
        while (worker_count < wanted && start_worker(&workers[worker_count])) {
            worker_count++;
        }
        is_growing = false;
    }
}

/* To idle workers among the first `usable`, until the loop has `wanted` members. */
static void make_offers(Loop *loop, int usable, int wanted)
{
    for (int i = 0; i < Py_MIN(usable, worker_count) && loop->members < wanted; i++) {
        Worker *worker = &workers[i];
        Loop *none = NULL;
        if (worker->offer != NULL) {
            continue;
        }
        loop->members++;
        if (!atomic_compare_exchange_strong(&worker->offer, &none, loop)) {
            loop->members--;
        } else if (atomic_exchange(&worker->is_asleep, false)) {
            PyThread_release_lock(worker->alarm);
        }
    }
}

static void withdraw_offers(Loop *loop)
{
    for (int i = 0; i < worker_count && loop->members > 1; i++) {
        Loop *offer = loop;
        if (workers[i].offer == loop &&
            atomic_compare_exchange_strong(&workers[i].offer, &offer, NULL)) {
            loop->members--;
        }
    }
}

static void run_signal_handlers(Loop *loop)
{
    if (*(const volatile int *)signal_flag()) {
        Chunk *interrupted = running;
        running = NULL;
        PyGILState_STATE state = PyGILState_Ensure();
        if (Py_MakePendingCalls() < 0) {
            stop_loop(loop);
            record_error(loop, -1);
        }
        PyGILState_Release(state);
        running = interrupted;
    }
}

uint64_t *stream_of_chunk(void)
{
    return running ? &running->stream : NULL;
}

/* A chunk stops if a single thread would never have reached it. */
int poll_chunk(void)
{
    if (running == NULL) {
        return *(const volatile int *)signal_flag() ? handle_signals() : 0;
    }
    run_signal_handlers(running->loop);
    if (running->number <= running->loop->error_rank) {
        return 0;
    }
    PyGILState_STATE state = PyGILState_Ensure();
    PyErr_SetNone(abandoned);
    PyGILState_Release(state);
    return -1;
}

/* False in a process that was forked from within the loop, where its workers do not exist. */
static bool wait_for_workers(Loop *loop)
{
    for (double start = 0; loop->members > 1 && loop->ended == NULL;) {
        double now = pk_seconds_now();
        start = start == 0 ? now : start;
        if (now - start > SPIN_SECONDS) {
            loop->ended = new_taken_lock();
        }
    }
    if (loop->ended == NULL) {
        return true;
    }
    bool has_ended = --loop->members == 0;
    while (!has_ended && loop->forks == fork_count) {
        run_signal_handlers(loop);
        has_ended = PyThread_acquire_lock_timed(loop->ended, SIGNAL_POLL_MICROSECONDS, 1) ==
                    PY_LOCK_ACQUIRED;
    }
    PyThread_free_lock(loop->ended);
    return has_ended;
}

/* Those that this process may use. */
static Py_ssize_t count_processors(void)
{
    PyObject *os = PyImport_ImportModule("os");
    if (os == NULL) {
        return -1;
    }
    bool has_affinity = PyObject_HasAttrString(os, "sched_getaffinity");
    PyObject *answer = has_affinity ? PyObject_CallMethod(os, "sched_getaffinity", "i", 0)
                                    : PyObject_CallMethod(os, "cpu_count", NULL);
    Py_ssize_t count = answer == NULL      ? -1
                       : answer == Py_None ? 1
                       : has_affinity      ? PyObject_Size(answer)
                                           : PyLong_AsSsize_t(answer);
    Py_XDECREF(answer);
    Py_DECREF(os);
    return count;
}

static int default_thread_count(void)
{
    const char *text = getenv("PACKED_THREADS");
    if (text == NULL || *text == '\0') {
        Py_ssize_t count = count_processors();
        return (int)Py_MIN(count, MOST_THREADS);
    }
    char *end;
    long count = strtol(text, &end, 10);
    if (*end != '\0' || count < 1 || count > MOST_THREADS) {
        PyErr_Format(PyExc_ValueError, "PACKED_THREADS must be a number from 1 to %d, not '%.50s'",
                     MOST_THREADS, text);
        return -1;
    }
    return (int)count;
}

static int count_threads(void)
{
    if (thread_count == 0) {
        int unset = 0, count = default_thread_count();
        if (count < 0) {
            return -1;
        }
        atomic_compare_exchange_strong(&thread_count, &unset, count);
    }
    return thread_count;
}

/* How many chunks to make of `count` passes, of which `grain` are worth a chunk. A loop that rounds
 * floats or draws numbers `is_sensitive` to that, so its chunks do not depend on the threads. */
static int64_t count_chunks(int64_t count, int64_t grain, int64_t is_sensitive)
{
    int threads = count_threads();
    if (threads < 0) {
        return -1;
    }
    int64_t most = is_sensitive ? MOST_CHUNKS : threads == 1 ? 1 : CHUNKS_PER_THREAD * threads;
    return Py_MAX(1, Py_MIN(count / grain, Py_MIN(most, MOST_CHUNKS)));
}

/* Cuts `range(count)` into `chunks` parts whose lengths differ by one at most, and calls `body` for
 * each, empty ones too. It needs the GIL, and lets go of it meanwhile. A body that fails sets an
 * exception and returns -1; no chunk starts after that, or after a signal handler has raised. */
static int parallel_for(Body body, void *context, int64_t count, int64_t chunks)
{
    if (chunks < 1) {
        PyErr_SetString(PyExc_SystemError, "a parallel loop needs at least one chunk");
        return -1;
    }
    int threads = Py_IsFinalizing() ? 1 : count_threads(); /* no worker could take the GIL */
    if (threads < 0) {
        return -1;
    }
    count = Py_MAX(count, 0);
    int wanted = (int)Py_MIN(threads, Py_MIN(count, chunks));
    grow_pool(wanted - 1);
    Loop loop = {body,           context,
                 chunks,         count / chunks,
                 count % chunks, .forks = fork_count,
                 .members = 1,   .error_rank = INT64_MAX};
    share_pins(1);
    PyThreadState *thread = PyEval_SaveThread();
    do {
        run_signal_handlers(&loop);
        if (loop.next_chunk + 1 < (uint64_t)chunks) {
            make_offers(&loop, threads - 1, wanted); /* each time, as other loops free theirs */
        }
    } while (run_chunk(&loop, thread));
    withdraw_offers(&loop);
    bool is_whole = wait_for_workers(&loop);
    PyEval_RestoreThread(thread);
    share_pins(-1);
    if (loop.error != NULL) {
        failed_loops--;
        PyErr_SetRaisedException(loop.error);
    } else if (!is_whole) {
        PyErr_SetString(PyExc_RuntimeError,
                        "this process was forked within a parallel loop, and cannot finish it");
    }
    return loop.error == NULL && is_whole ? 0 : -1;
}

static PyObject *set_threads(PyObject *unused, PyObject *number)
{
    Py_ssize_t count = PyNumber_AsSsize_t(number, NULL);
    if (count == -1 && PyErr_Occurred()) {
        return NULL;
    }
    if (count < 1 || count > MOST_THREADS) {
        return PyErr_Format(PyExc_ValueError, "set_threads takes a number from 1 to %d, not %R",
                            MOST_THREADS, number);
    }
    thread_count = (int)count;
    Py_RETURN_NONE;
}

/* Their locks are left as they are, since a thread that is gone may have been using one. */
static PyObject *forget_workers(PyObject *unused, PyObject *no_arguments)
{
    worker_count = 0;
    is_growing = false;
    fork_count++;
    Py_RETURN_NONE;
}

static int watch_forks(void)
{
    static PyMethodDef forget = {"forget_workers", forget_workers, METH_NOARGS, NULL};
    PyObject *os = PyImport_ImportModule("os");
    if (os == NULL || !PyObject_HasAttrString(os, "register_at_fork")) {
        Py_XDECREF(os);
        return os ? 0 : -1;
    }
    PyObject *function = PyObject_GetAttrString(os, "register_at_fork");
    PyObject *hooks =
        function ? Py_BuildValue("{sN}", "after_in_child", PyCFunction_New(&forget, NULL)) : NULL;
    PyObject *result = hooks ? PyObject_VectorcallDict(function, NULL, 0, hooks) : NULL;
    Py_XDECREF(result);
    Py_XDECREF(hooks);
    Py_XDECREF(function);
    Py_DECREF(os);
    return result ? 0 : -1;
}

int export_pool(PyObject *runtime)
{
    static PyMethodDef setter = {"set_threads", set_threads, METH_O, NULL};
    const Export table[] = {
        ROUTINE(count_chunks, "i64 i64 i64 -> i64", ANYTHING),
        ROUTINE(parallel_for, "ptr ptr i64 i64 -> i32", ANYTHING),
        ROUTINE(poll_chunk, "-> i32", ANYTHING),
        NUMBER("failed_loops", (uintptr_t)&failed_loops),
        NUMBER("MOST_CHUNKS", MOST_CHUNKS),
        {NULL},
    };
    abandoned = PyErr_NewException("packed._core.Abandoned", PyExc_BaseException, NULL);
    if (abandoned == NULL || watch_forks() < 0 || export_overlap(runtime) < 0 ||
        export_table(runtime, table) < 0) {
        return -1;
    }
    return export_object(runtime, setter.ml_name, PyCFunction_New(&setter, NULL));
}
