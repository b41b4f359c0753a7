/* Times in and out of compiled code, and what it remembers of a zone's offsets. */
#include "runtime.h"
#include "python/values/times.h"

#include <stdatomic.h>

/* Each file would have its own copy of datetime.h's table, which only its constructors use. */
#if defined(__GNUC__)
#pragma GCC diagnostic ignored "-Wunused-variable"
#endif
#include <datetime.h>

/* A question is one of these, or else the fold of a time on the zone's clock. */
enum { FROM_UTC = 2 };
enum { MEMORY_SLOTS = 1 << 15, ANSWER_BITS = 20, VARIES = (1 << ANSWER_BITS) - 1 };
#define FIRST_SECOND ((FIRST_DAY + 1) * 86400)
#define LAST_SECOND (LAST_DAY * 86400 - 1)

/* An answer is twice the offset in seconds, counted from a day behind UTC, plus the fold. Or it is
 * -1, for want of memory. The zone is a ZoneInfo of C, so no Python code runs. */
static int64_t ask_zone(PyObject *zone, int64_t question, int64_t second)
{
    int64_t count = Py_MAX(FIRST_SECOND, Py_MIN(second, LAST_SECOND)) * SECOND, offset = 0;
    PyObject *moment =
        question == FROM_UTC ? datetime_from_utc(count, zone) : new_datetime(count, zone, question);
    int64_t answer = -1;
    if (moment != NULL && question == FROM_UTC) {
        answer = 2 * ((count_of_datetime(moment) - count + DAY) / SECOND) +
                 PyDateTime_DATE_GET_FOLD(moment);
    } else if (moment != NULL && find_offset(moment, &offset) > 0) {
        answer = 2 * ((offset + DAY) / SECOND);
    }
    Py_XDECREF(moment);
    PyErr_Clear();
    return answer;
}

/* The answer for all of a day, a quarter of an hour or a second, or VARIES if its ends differ. */
static inline int64_t answer_for(_Atomic int64_t *memory, PyObject *zone, int64_t question,
                                 uint64_t since, int level)
{
    uint64_t span = level == 0 ? 86400 : level == 1 ? 900 : 1, period = since / span;
    int64_t key = (int64_t)(period * 4 + (uint64_t)level + 1) * 4 + question;
    _Atomic int64_t *slot =
        &memory[(period + 9973u * (uint64_t)(3 * level + question)) % MEMORY_SLOTS];
    int64_t known = atomic_load_explicit(slot, memory_order_relaxed);
    if (LIKELY(known >> ANSWER_BITS == key)) {
        return known & VARIES;
    }
    int64_t start = (int64_t)(period * span) + (FIRST_DAY - 2) * 86400;
    PyGILState_STATE state = PyGILState_Ensure();
    int64_t first = ask_zone(zone, question, start);
    int64_t last = ask_zone(zone, question, start + (int64_t)span - 1);
    PyGILState_Release(state);
    if (first < 0 || last < 0) {
        return -1;
    }
    int64_t answer = first == last ? first : VARIES;
    atomic_store_explicit(slot, key << ANSWER_BITS | answer, memory_order_relaxed);
    return answer;
}

/* `memory` is a bytearray of MEMORY_SLOTS words, which starts as zeros and is only for this zone.
 */
static int64_t zone_answer(PyObject *memory, PyObject *zone, int64_t question, int64_t count)
{
    _Atomic int64_t *slots = (_Atomic int64_t *)(void *)PyByteArray_AS_STRING(memory);
    count = Py_MAX((FIRST_DAY - 1) * DAY, Py_MIN(count, (LAST_DAY + 2) * DAY));
    uint64_t since = (uint64_t)(count - (FIRST_DAY - 2) * DAY) / SECOND;
    int64_t answer = answer_for(slots, zone, question, since, 0);
    answer = answer == VARIES ? answer_for(slots, zone, question, since, 1) : answer;
    return answer == VARIES ? answer_for(slots, zone, question, since, 2) : answer;
}

/* Whether a `timezone` is another object for the same offset and name. */
static bool is_same_offset(PyObject *zone, PyObject *other)
{
    PyObject *mine = PyObject_CallMethod(zone, "__getinitargs__", NULL);
    PyObject *theirs = mine ? PyObject_CallMethod(other, "__getinitargs__", NULL) : NULL;
    bool is_same = theirs && PyObject_RichCompareBool(mine, theirs, Py_EQ) > 0;
    Py_XDECREF(mine);
    Py_XDECREF(theirs);
    PyErr_Clear();
    return is_same;
}

/* The datetime's fold, or -1 if it is in another zone. */
static int64_t fold_in_zone(PyObject *value, PyObject *zone, int64_t is_fixed_offset)
{
    PyObject *own = PyDateTime_DATE_GET_TZINFO(value);
    bool is_in_it = own == zone ||
                    (is_fixed_offset && Py_TYPE(own) == Py_TYPE(zone) && is_same_offset(own, zone));
    return is_in_it ? PyDateTime_DATE_GET_FOLD(value) : -1;
}

static int64_t count_of_plain_time(PyObject *value)
{
    return PyDateTime_TIME_GET_FOLD(value) ? NO_COUNT : count_of_time(value);
}

static int64_t count_of_numpy_time(const NumpyTime *value, const NumpyTime *model)
{
    return value->unit == model->unit && value->multiple == 1 ? value->ticks : NO_COUNT;
}

static PyObject *prepare(PyObject *module, PyObject *unused)
{
    return prepare_times() < 0 ? NULL : Py_NewRef(Py_None);
}

int export_times(PyObject *runtime)
{
    static PyMethodDef preparing = {"prepare_times", prepare, METH_NOARGS};
    const Export table[] = {
        ROUTINE(new_datetime, "i64 ref i64 -> ref", ALLOCATES),
        ROUTINE(new_date, "i64 -> ref", ALLOCATES),
        ROUTINE(new_timedelta, "i64 -> ref", ALLOCATES),
        ROUTINE(new_time, "i64 -> ref", ALLOCATES),
        ROUTINE(new_numpy_time, "i64 ref -> ref", ALLOCATES),
        ROUTINE(count_of_datetime, "ref -> i64", LOOKS),
        ROUTINE(count_of_date, "ref -> i64", LOOKS),
        ROUTINE(count_of_timedelta, "ref -> i64", LOOKS),
        ROUTINE(count_of_plain_time, "ref -> i64", LOOKS),
        ROUTINE(count_of_numpy_time, "ref ref -> i64", LOOKS),
        ROUTINE(fold_in_zone, "ref ref i64 -> i64", LOOKS),
        /* It takes the GIL for what it does not remember, and gives one answer to one question. */
        ROUTINE(zone_answer, "ref ref i64 i64 -> i64", PURE),
        NUMBER("ZONE_MEMORY", MEMORY_SLOTS * sizeof(int64_t)),
        {NULL},
    };
    return export_table(runtime, table) < 0
               ? -1
               : export_object(runtime, preparing.ml_name, PyCFunction_New(&preparing, NULL));
}
