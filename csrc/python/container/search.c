/* Searching for a value: among the stored bytes if those decide, and else as a list would. */
#include "python/values/compare.h"
#include "python/values/times.h"
#include "core/storage/bulk.h"

typedef enum {
    FAILED = -1,
    ASK_PYTHON,
    EQUALS_NONE, /* nothing that the field can hold equals the value */
    IS_STAGED,   /* just those values equal it that are stored as it now is */
} Form;

/* How many stored values may equal a value. UNKNOWN stands for an error. */
typedef enum { UNKNOWN = -1, SEVERAL, AT_MOST_ONE, EXACTLY_ITS_OWN } Matches;

static Matches logical_matches(const Info *info, PyObject *value)
{
    PyObject *zone = zone_of(info, value);
    if (zone != Py_None) {
        /* Within a zone, the two instants of an hour that repeats are equal. Across zones they
         * equal nothing. */
        int depends = depends_on_fold(value);
        return depends < 0                       ? UNKNOWN
               : depends                         ? SEVERAL
               : zone == info->shortcut_argument ? EXACTLY_ITS_OWN
                                                 : AT_MOST_ONE;
    }
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(info->exact_classes); i++) {
        if (PyTuple_GET_ITEM(info->exact_classes, i) == (PyObject *)Py_TYPE(value)) {
            return EXACTLY_ITS_OWN;
        }
    }
    PyObject *answer =
        PyObject_CallMethodOneArg(info->logical, python_names[PY_HAS_ONE_FORM], value);
    int has_one = answer ? PyObject_IsTrue(answer) : -1;
    Py_XDECREF(answer);
    return has_one < 0 ? UNKNOWN : has_one ? AT_MOST_ONE : SEVERAL;
}

/* For a type without parts. */
static Matches matches_of(const Info *info, PyObject *value)
{
    const pk_type *type = &info->type;
    if (info->logical != NULL) {
        return logical_matches(info, value);
    }
    bool is_int =
        PyLong_Check(value) && Py_TYPE(value)->tp_richcompare == PyLong_Type.tp_richcompare;
    if (type->kind == PK_FLOAT) {
        return is_int || PyFloat_CheckExact(value) ? AT_MOST_ONE : SEVERAL;
    }
    return (type->kind == PK_BYTES ? PyBytes_CheckExact(value) : pk_is_number(type) && is_int)
               ? EXACTLY_ITS_OWN
               : SEVERAL;
}

/* `at` is zero, and owns what it holds afterwards. */
static Form stage_wanted(const Field *field, PyObject *value, char *at)
{
    const pk_type *type = field->at.type;
    if (pk_is_optional_value(type)) {
        Field member = bare_field(field->info->fields[1].info, field->label);
        *at = value != Py_None;
        return *at ? stage_wanted(&member, value, at + type->payload_offset) : IS_STAGED;
    }
    Matches matches = matches_of(field->info, value);
    if (matches <= SEVERAL) {
        return matches == UNKNOWN ? FAILED : ASK_PYTHON;
    }
    if (encode_value(field, value, at, EXACT) < 0) {
        Form form = PyErr_ExceptionMatches(PyExc_OverflowError) ? EQUALS_NONE : ASK_PYTHON;
        if (form == ASK_PYTHON && !PyErr_ExceptionMatches(PyExc_TypeError) &&
            !PyErr_ExceptionMatches(PyExc_ValueError)) {
            return FAILED;
        }
        PyErr_Clear();
        return form;
    }
    if (matches == EXACTLY_ITS_OWN) {
        return IS_STAGED;
    }
    /* It may have been rounded, or be a NaN. */
    PyObject *stored = decode_leaf(field, at);
    PyObject *equal = stored ? PyObject_RichCompare(stored, value, Py_EQ) : NULL;
    int is_equal = equal ? PyObject_IsTrue(equal) : -1;
    Py_XDECREF(stored);
    Py_XDECREF(equal);
    return is_equal < 0 ? FAILED : is_equal ? IS_STAGED : EQUALS_NONE;
}

/* The first index from `start` up to `stop` that equals `value`; -1 if none, -2 on error. */
static int64_t find_object(Container *self, PyObject *value, int64_t start, int64_t stop)
{
    /* A list finds its own item even if that equals nothing, as a record with a NaN does. */
    bool is_view = is_record(value) && record_is_view(value);
    for (int64_t i = start; i < stop; i++) {
        Py_ssize_t length =
            (i = skip_unequal(self, value, i, stop)) < 0 ? -1 : container_length(self);
        if (i >= length || i >= stop) {
            return length < 0 ? -2 : -1;
        }
        PyObject *item = container_item(self, i);
        int equal = item == NULL ? -1 : is_view ? same_storage(item, value) : 0;
        equal = equal ? equal : PyObject_RichCompareBool(item, value, Py_EQ);
        Py_XDECREF(item);
        if (equal != 0) {
            return equal < 0 ? -2 : i;
        }
    }
    return -1;
}

static int64_t count_objects(Container *self, PyObject *value)
{
    int64_t total = 0, found = -1;
    while ((found = find_object(self, value, found + 1, INT64_MAX)) >= 0) {
        total++;
    }
    return found == -2 ? -2 : total;
}

static int64_t search_stored(Container *self, const char *wanted, int64_t start, int64_t stop,
                             bool counts)
{
    Run run;
    if (resolve_container(self, &run) < 0) {
        return -2;
    }
    int64_t count = Py_MIN(stop, run.place.span.length) - start;
    pk_span span = pk_subspan(run.place.span, start, 1, Py_MAX(count, 0));
    int64_t found = (counts ? pk_count_value : pk_find_value)(&span, wanted);
    return found < 0 ? -1 : start + found;
}

/* As `find_object` or, with `counts` and from 0, how many there are. */
static int64_t search(Container *self, PyObject *value, int64_t start, int64_t stop, bool counts)
{
    const pk_type *type = self->item.at.type;
    Form form = ASK_PYTHON;
    int64_t result = -2;
    if (start >= 0 && (pk_is(type, PK_VALUE) || pk_is_optional_value(type))) {
        Staged wanted;
        form = staged_open(&wanted, type, 1) < 0
                   ? FAILED
                   : stage_wanted(&self->item, value, wanted.span.rows);
        if (form > ASK_PYTHON) {
            LOCK(self->at.root);
            result =
                search_stored(self, wanted.span.rows, start, form == IS_STAGED ? stop : 0, counts);
            UNLOCK();
        }
        staged_close(&wanted);
    }
    return form != ASK_PYTHON ? result
           : counts           ? count_objects(self, value)
                              : find_object(self, value, start, stop);
}

int container_contains(Container *self, PyObject *value)
{
    int64_t found = search(self, value, 0, INT64_MAX, false);
    return found == -2 ? -1 : found >= 0;
}

METHOD(container_find)
{
    int64_t start, stop, found;
    if (parse_index(args[1], &start) < 0 || parse_index(args[2], &stop) < 0 ||
        (found = search(self, args[0], start, stop, false)) == -2) {
        return NULL;
    }
    return PyLong_FromLongLong(found);
}

METHOD(container_count)
{
    int64_t total = search(self, args[0], 0, INT64_MAX, true);
    return total == -2 ? NULL : PyLong_FromLongLong(total);
}

/* A NaN, which is UNEQUAL, comes last, and so does a reference to None. Gives None if only Python
 * can compare two references. */
static PyObject *insertion_point(const pk_span *span, const Field *field, const char *wanted,
                                 bool after_equals)
{
    pk_lane lane = pk_span_lane(span, &field->at.part);
    int64_t low = 0, high = span->length;
    while (low < high) {
        int64_t middle = low + (high - low) / 2;
        const char *at = pk_lane_at(lane, middle);
        Outcome outcome =
            field->at.type->kind != PK_REF ? compare_leaves(&field->at, at, wanted)
            : *(PyObject *const *)at == NULL
                ? GREATER
                : compare_borrowed(*(PyObject *const *)at, *(PyObject *const *)wanted);
        if (outcome == UNDECIDED) {
            Py_RETURN_NONE;
        }
        if (outcome == LESS || (outcome == EQUAL && after_equals)) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return PyLong_FromLongLong(low);
}

/* (value, name, after_equals), for one of a record's own fields or, with None, the element itself.
 * That must be a reference or sort as it is stored. Gives None if Python must compare the value. */
METHOD(container_bisect)
{
    const Field *field = args[1] == Py_None ? &self->item : NULL;
    if (pk_is_splittable(self->item.at.type) && PyUnicode_CheckExact(args[1])) {
        field = field_named(self->item.info, args[1]);
    }
    Run run;
    PyObject *value = args[0];
    if (field != NULL && field->at.type->kind == PK_REF &&
        (PyUnicode_CheckExact(value) || PyLong_CheckExact(value) || PyTuple_CheckExact(value))) {
        return resolve_container(self, &run) < 0
                   ? NULL
                   : insertion_point(&run.place.span, field, (char *)&value, args[2] == Py_True);
    }
    if (field == NULL || !pk_is(field->at.type, PK_NUMBER | PK_STRING)) {
        Py_RETURN_NONE;
    }
    Staged wanted;
    Form form = staged_open(&wanted, field->at.type, field->at.bit_width ? 2 : 1) < 0
                    ? FAILED
                    : stage_wanted(field, value, wanted.span.rows);
    PyObject *result = form == FAILED || form == IS_STAGED ? NULL : Py_NewRef(Py_None);
    if (form == IS_STAGED && resolve_container(self, &run) == 0) {
        result = insertion_point(&run.place.span, field, wanted.span.rows, args[2] == Py_True);
    }
    staged_close(&wanted);
    return result;
}
