/* Letting go of the GIL around a loop, and taking it within one. */
#include "threads.h"

#define BRIEF_SECONDS 20e-6 /* many times what it costs to let go of the GIL and take it back */
#define MOST_SKIPS 1024

typedef struct {
    PyThreadState *thread; /* NULL if the GIL was kept */
    double start;          /* 0 unless it is timed */
} Release;

/* How many repeated releases are to be left out, and how many were after the last brief one. */
static _Thread_local struct {
    int left, last;
} skips;

/* One that `is_repeated` lies in a loop that needs the GIL, and is skipped while it is brief. */
static void release_gil(Release *release, int64_t is_repeated)
{
    *release = (Release){0};
    if (is_repeated && skips.left > 0) {
        skips.left--;
        return;
    }
    release->thread = PyEval_SaveThread();
    release->start = is_repeated ? pk_seconds_now() : 0;
}

static void restore_gil(const Release *release)
{
    if (release->start != 0) {
        bool was_brief = pk_seconds_now() - release->start < BRIEF_SECONDS;
        skips.left = skips.last = was_brief ? Py_MIN(2 * skips.last + 1, MOST_SKIPS) : 0;
    }
    if (release->thread != NULL) {
        PyEval_RestoreThread(release->thread);
    }
}

/* These two work whether or not the thread has the GIL. */
static void take_gil(PyGILState_STATE *state)
{
    *state = PyGILState_Ensure();
}

static void give_back_gil(const PyGILState_STATE *state)
{
    PyGILState_Release(*state);
}

int export_gil(PyObject *runtime)
{
    const Export table[] = {
        ROUTINE(release_gil),
        ROUTINE(restore_gil),
        ROUTINE(take_gil),
        ROUTINE(give_back_gil),
        NUMBER("sizeof(Release)", sizeof(Release)),
        {NULL},
    };
    return export_table(runtime, table);
}
