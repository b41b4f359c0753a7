/* Searching for a value: among the stored bytes if those decide, and else as a list would. */
#include "python/values/compare.h"
#include "core/storage/bulk.h"

typedef enum {
    FAILED = -1,
    ASK_PYTHON,
    EQUALS_NONE, /* nothing that the field can hold equals the value */
    IS_STAGED,   /* just those values equal it that are stored as it now is */
} Form;

/* Whether Python compares the value with those of a type without parts as they would be stored. */
static int has_one_form(const Info *info, PyObject *value)
{
    const pk_type *type = &info->type;
    if (info->logical != NULL) {
        PyObject *name = python_names[PY_HAS_ONE_FORM];
        PyObject *answer = PyObject_CallMethodOneArg(info->logical, name, value);
        int result = answer ? PyObject_IsTrue(answer) : -1;
        Py_XDECREF(answer);
        return result;
    }
    bool is_int =
        PyLong_Check(value) && Py_TYPE(value)->tp_richcompare == PyLong_Type.tp_richcompare;
    return type->kind == PK_BYTES
               ? PyBytes_CheckExact(value)
               : pk_is_number(type) &&
                     (is_int || (type->kind == PK_FLOAT && PyFloat_CheckExact(value)));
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
    int suits = has_one_form(field->info, value);
    if (suits <= 0) {
        return suits < 0 ? FAILED : ASK_PYTHON;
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
    if (field->info->logical == NULL && type->kind != PK_FLOAT) {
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

/* A NaN, which is UNEQUAL, comes last. */
static int64_t insertion_point(const pk_span *span, const Field *field, const char *wanted,
                               bool after_equals)
{
    pk_lane lane = pk_span_lane(span, &field->at.part);
    int64_t low = 0, high = span->length;
    while (low < high) {
        int64_t middle = low + (high - low) / 2;
        Outcome outcome = compare_leaves(&field->at, pk_lane_at(lane, middle), wanted);
        if (outcome == LESS || (outcome == EQUAL && after_equals)) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return low;
}

/* (value, name, after_equals), for one of a record's own fields or, with None, the element itself.
 * That must sort as it is stored. Gives None if the value has no stored form. */
METHOD(container_bisect)
{
    const Field *field = args[1] == Py_None ? &self->item : NULL;
    if (pk_is_splittable(self->item.at.type) && PyUnicode_CheckExact(args[1])) {
        field = field_named(self->item.info, args[1]);
    }
    if (field == NULL || !pk_is(field->at.type, PK_NUMBER | PK_STRING)) {
        Py_RETURN_NONE;
    }
    Run run;
    Staged wanted;
    Form form = staged_open(&wanted, field->at.type, field->at.bit_width ? 2 : 1) < 0
                    ? FAILED
                    : stage_wanted(field, args[0], wanted.span.rows);
    PyObject *result = form == FAILED || form == IS_STAGED ? NULL : Py_NewRef(Py_None);
    if (form == IS_STAGED && resolve_container(self, &run) == 0) {
        result = PyLong_FromLongLong(
            insertion_point(&run.place.span, field, wanted.span.rows, args[2] == Py_True));
    }
    staged_close(&wanted);
    return result;
}
