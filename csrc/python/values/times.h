/* Python's times as counts, of microseconds or for a date of days. A date or datetime counts from
 * 1970, by its own clock. A count must be in its class's range, and prepare_times() comes first. */
#ifndef PK_TIMES_H
#define PK_TIMES_H

#include "python/objects.h"

#define SECOND INT64_C(1000000)
#define DAY (86400 * SECOND)
#define FIRST_DAY INT64_C(-719162) /* 1 January 1, and then 31 December 9999 */
#define LAST_DAY INT64_C(2932896)
#define NO_COUNT INT64_MIN /* for a duration that is too long, or a time of day with a zone */

/* NumPy's public layout of a datetime64 or timedelta64. */
typedef struct {
    PyObject_HEAD
    int64_t ticks;
    int unit, multiple;
} NumpyTime;

PyObject *new_datetime(int64_t count, PyObject *zone, int64_t fold);
PyObject *datetime_from_utc(int64_t count, PyObject *zone);
PyObject *new_date(int64_t days);
PyObject *new_timedelta(int64_t count);
PyObject *new_time(int64_t count);
PyObject *new_numpy_time(int64_t ticks, const NumpyTime *model);

int64_t count_of_datetime(PyObject *value);
int64_t count_of_date(PyObject *value);
int64_t count_of_timedelta(PyObject *value);
int64_t count_of_time(PyObject *value);

/* How far the value's clock is ahead of UTC. Gives 1, or 0 if its zone does not say, or -1. */
int find_offset(PyObject *value, int64_t *microseconds);

/* Whether the offset of an exact, aware datetime may change with its fold; -1 on error. */
int depends_on_fold(PyObject *value);
/* Borrowed: the zone of an exact datetime that is given for a field of datetimes, or else None. */
PyObject *zone_of(const Info *info, PyObject *value);

#endif
