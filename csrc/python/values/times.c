/* Shortcuts for the time types. The number is the microseconds in a tick, and the argument of a
 * datetime is its zone or None. What is out of range, inexact or of a subclass goes to Python. */
#include "times.h"
#include "python/values.h"

#include <datetime.h>

#define MARCH_OF_YEAR_0 719468 /* days before 1970 */
#define MOST_DAYS (INT64_MAX / DAY - 1)

static PyObject *fromutc_name, *utcoffset_name;

int prepare_times(void)
{
    if (fromutc_name == NULL) {
        PyDateTime_IMPORT;
        utcoffset_name = PyDateTimeAPI ? PyUnicode_InternFromString("utcoffset") : NULL;
        fromutc_name = utcoffset_name ? PyUnicode_InternFromString("fromutc") : NULL;
    }
    return fromutc_name ? 0 : -1;
}

typedef struct {
    int year, month, day;
} Date;

typedef struct {
    int hour, minute, second, microsecond;
} Clock;

/* Years are counted from March, so that a leap day comes last. Five months make 153 days. */
static Date date_of(int64_t days)
{
    uint32_t quarters = 4 * (uint32_t)(days + MARCH_OF_YEAR_0) + 3;
    uint32_t century = quarters / 146097, in_century = quarters % 146097 | 3;
    uint32_t day = in_century % 1461 / 4, month = (5 * day + 2) / 153;
    return (Date){(int)(100 * century + in_century / 1461 + (month >= 10)),
                  (int)((month + 2) % 12 + 1), (int)(day - (153 * month + 2) / 5 + 1)};
}

static int64_t days_of(PyObject *date)
{
    int month = PyDateTime_GET_MONTH(date), year = PyDateTime_GET_YEAR(date) - (month < 3);
    int day = (153 * ((month + 9) % 12) + 2) / 5 + PyDateTime_GET_DAY(date) - 1;
    return year * 365 + year / 4 - year / 100 + year / 400 + day - MARCH_OF_YEAR_0;
}

static Clock clock_of(uint64_t microseconds)
{
    uint32_t seconds = (uint32_t)(microseconds / SECOND);
    return (Clock){(int)(seconds / 3600), (int)(seconds / 60 % 60), (int)(seconds % 60),
                   (int)(microseconds % SECOND)};
}

static int64_t microseconds_of(Clock clock)
{
    return ((clock.hour * 60 + clock.minute) * 60 + clock.second) * SECOND + clock.microsecond;
}

/* False unless the time lies from the start of day `first` to the end of day `last`. */
static inline bool load_within(const Field *field, const char *at, int64_t first, int64_t last,
                               int64_t *microseconds)
{
    int64_t ticks = (int64_t)pk_load_bits(&field->at, at), tick = field->info->shortcut_number;
    int64_t most = tick == 1 ? INT64_MAX : tick == 1000 ? INT64_MAX / 1000 : INT64_MAX / SECOND;
    *microseconds = (int64_t)((uint64_t)ticks * (uint64_t)tick);
    return -most <= ticks && ticks <= most && first * DAY <= *microseconds &&
           *microseconds < (last + 1) * DAY;
}

static int store_exactly(const Field *field, PyObject *value, int64_t microseconds, char *at)
{
    int64_t tick = field->info->shortcut_number;
    if (tick > 1 && microseconds % tick != 0) {
        return encode_by_call(field, value, at);
    }
    pk_store_bits(&field->at, at, (uint64_t)(tick > 1 ? microseconds / tick : microseconds));
    return 0;
}

PyObject *new_datetime(int64_t count, PyObject *zone, int64_t fold)
{
    uint64_t from_first = (uint64_t)(count - FIRST_DAY * DAY);
    Date date = date_of((int64_t)(from_first / DAY) + FIRST_DAY);
    Clock clock = clock_of(from_first % DAY);
    return PyDateTimeAPI->DateTime_FromDateAndTimeAndFold(
        date.year, date.month, date.day, clock.hour, clock.minute, clock.second, clock.microsecond,
        zone, (int)fold, PyDateTimeAPI->DateTimeType);
}

PyObject *datetime_from_utc(int64_t count, PyObject *zone)
{
    PyObject *value = new_datetime(count, zone, 0);
    if (value != NULL && zone != Py_None && zone != PyDateTime_TimeZone_UTC) {
        Py_SETREF(value, PyObject_CallMethodOneArg(zone, fromutc_name, value));
    }
    return value;
}

PyObject *decode_datetime(const Field *field, const char *at)
{
    int64_t count;
    return load_within(field, at, FIRST_DAY + 1, LAST_DAY - 1, &count)
               ? datetime_from_utc(count, field->info->shortcut_argument)
               : decode_by_call(field, at);
}

int64_t count_of_datetime(PyObject *value)
{
    Clock clock = {PyDateTime_DATE_GET_HOUR(value), PyDateTime_DATE_GET_MINUTE(value),
                   PyDateTime_DATE_GET_SECOND(value), PyDateTime_DATE_GET_MICROSECOND(value)};
    return days_of(value) * DAY + microseconds_of(clock);
}

static int64_t microseconds_in(PyObject *delta)
{
    return PyDateTime_DELTA_GET_DAYS(delta) * DAY + PyDateTime_DELTA_GET_SECONDS(delta) * SECOND +
           PyDateTime_DELTA_GET_MICROSECONDS(delta);
}

int find_offset(PyObject *value, int64_t *microseconds)
{
    PyObject *zone = PyDateTime_DATE_GET_TZINFO(value);
    if (zone == Py_None || zone == PyDateTime_TimeZone_UTC) {
        return 1;
    }
    PyObject *offset = PyObject_CallMethodOneArg(zone, utcoffset_name, value);
    if (offset == NULL) {
        return -1;
    }
    bool is_usable = PyDelta_Check(offset) && abs(PyDateTime_DELTA_GET_DAYS(offset)) <= 1;
    *microseconds = is_usable ? microseconds_in(offset) : DAY;
    Py_DECREF(offset);
    return -DAY < *microseconds && *microseconds < DAY;
}

int encode_datetime(const Field *field, PyObject *value, char *at)
{
    bool is_naive = field->info->shortcut_argument == Py_None;
    bool is_usual =
        PyDateTime_CheckExact(value) &&
        (PyDateTime_DATE_GET_TZINFO(value) == Py_None) == is_naive &&
        (is_naive || PyDateTime_GET_YEAR(value) % 9998 != 1); /* a zone may push it out */
    int64_t offset = 0;
    int found = is_usual ? find_offset(value, &offset) : 0;
    if (found <= 0) {
        return found < 0 ? -1 : encode_by_call(field, value, at);
    }
    return store_exactly(field, value, count_of_datetime(value) - offset, at);
}

int depends_on_fold(PyObject *value)
{
    PyObject *other = new_datetime(count_of_datetime(value), PyDateTime_DATE_GET_TZINFO(value),
                                   !PyDateTime_DATE_GET_FOLD(value));
    int64_t offsets[2] = {0, 0};
    int found = other ? find_offset(value, &offsets[0]) : -1;
    found = found > 0 ? find_offset(other, &offsets[1]) : found;
    Py_XDECREF(other);
    return found < 0 ? -1 : found == 0 || offsets[0] != offsets[1];
}

PyObject *zone_of(const Info *info, PyObject *value)
{
    bool is_datetime = info->shortcut->encode == encode_datetime && PyDateTime_CheckExact(value);
    return is_datetime ? PyDateTime_DATE_GET_TZINFO(value) : Py_None;
}

PyObject *new_date(int64_t days)
{
    Date date = date_of(days);
    return PyDate_FromDate(date.year, date.month, date.day);
}

int64_t count_of_date(PyObject *value)
{
    return days_of(value);
}

PyObject *decode_date(const Field *field, const char *at)
{
    int64_t days = (int64_t)pk_load_bits(&field->at, at);
    return days < FIRST_DAY || days > LAST_DAY ? decode_by_call(field, at) : new_date(days);
}

int encode_date(const Field *field, PyObject *value, char *at)
{
    if (!PyDate_CheckExact(value)) {
        return encode_by_call(field, value, at);
    }
    pk_store_bits(&field->at, at, (uint64_t)days_of(value));
    return 0;
}

PyObject *new_timedelta(int64_t count)
{
    return PyDelta_FromDSU((int)(count / DAY), (int)(count % DAY / SECOND), (int)(count % SECOND));
}

int64_t count_of_timedelta(PyObject *value)
{
    return abs(PyDateTime_DELTA_GET_DAYS(value)) > MOST_DAYS ? NO_COUNT : microseconds_in(value);
}

PyObject *decode_timedelta(const Field *field, const char *at)
{
    int64_t count;
    return load_within(field, at, -MOST_DAYS, MOST_DAYS, &count) ? new_timedelta(count)
                                                                 : decode_by_call(field, at);
}

int encode_timedelta(const Field *field, PyObject *value, char *at)
{
    int64_t count = PyDelta_CheckExact(value) ? count_of_timedelta(value) : NO_COUNT;
    return count == NO_COUNT ? encode_by_call(field, value, at)
                             : store_exactly(field, value, count, at);
}

PyObject *new_time(int64_t count)
{
    Clock clock = clock_of((uint64_t)count);
    return PyTime_FromTime(clock.hour, clock.minute, clock.second, clock.microsecond);
}

int64_t count_of_time(PyObject *value)
{
    Clock clock = {PyDateTime_TIME_GET_HOUR(value), PyDateTime_TIME_GET_MINUTE(value),
                   PyDateTime_TIME_GET_SECOND(value), PyDateTime_TIME_GET_MICROSECOND(value)};
    return PyDateTime_TIME_GET_TZINFO(value) == Py_None ? microseconds_of(clock) : NO_COUNT;
}

PyObject *decode_time(const Field *field, const char *at)
{
    int64_t count;
    return load_within(field, at, 0, 0, &count) ? new_time(count) : decode_by_call(field, at);
}

int encode_time(const Field *field, PyObject *value, char *at)
{
    int64_t count = PyTime_CheckExact(value) ? count_of_time(value) : NO_COUNT;
    return count == NO_COUNT ? encode_by_call(field, value, at)
                             : store_exactly(field, value, count, at);
}

PyObject *new_numpy_time(int64_t ticks, const NumpyTime *model)
{
    NumpyTime *value = (NumpyTime *)Py_TYPE(model)->tp_alloc(Py_TYPE(model), 0);
    if (value != NULL) {
        value->ticks = ticks;
        value->unit = model->unit;
        value->multiple = model->multiple;
    }
    return (PyObject *)value;
}

/* The argument is a value in the field's unit. */
PyObject *decode_numpy_time(const Field *field, const char *at)
{
    const NumpyTime *model = (NumpyTime *)field->info->shortcut_argument;
    return new_numpy_time((int64_t)pk_load_bits(&field->at, at), model);
}

/* NumPy numbers its units from the coarsest. From seconds on, each is a thousandth of the last. */
#define NUMPY_SECONDS 7

int encode_numpy_time(const Field *field, PyObject *value, char *at)
{
    const NumpyTime *model = (NumpyTime *)field->info->shortcut_argument,
                    *time = (NumpyTime *)value;
    if (Py_TYPE(value) != Py_TYPE(model) || time->multiple != 1 || time->unit < NUMPY_SECONDS ||
        time->unit > model->unit) {
        return encode_by_call(field, value, at);
    }
    int64_t scale = 1, most = INT64_MAX;
    for (int unit = time->unit; unit < model->unit; unit++) {
        scale *= 1000;
        most /= 1000;
    }
    if (time->ticks < -most || time->ticks > most) { /* as NaT is */
        return encode_by_call(field, value, at);
    }
    pk_store_bits(&field->at, at, (uint64_t)(time->ticks * scale));
    return 0;
}
