/* Comparing records and containers: where they lie if that decides it, and else as objects. */
#include "compare.h"
#include "core/storage/bulk.h"

static PyObject *answer(Outcome outcome, int op)
{
    static const unsigned char holds_for[] = {
        [Py_LT] = 1 << LESS,    [Py_LE] = 1 << LESS | 1 << EQUAL,    [Py_EQ] = 1 << EQUAL,
        [Py_GT] = 1 << GREATER, [Py_GE] = 1 << GREATER | 1 << EQUAL, [Py_NE] = 0xff ^ 1 << EQUAL,
    };
    return Py_NewRef(holds_for[op] >> outcome & 1 ? Py_True : Py_False);
}

/* Of one field, or of them all for NULL. Gives -1 on error. */
static inline int compare_in_place(PyObject *first, PyObject *second, const Field *field, int op)
{
    pk_span one, other;
    int outcome = -1;
    LOCK_BOTH(record_root(first), record_root(second));
    if (resolve_row(first, &one) == 0 && resolve_row(second, &other) == 0) {
        outcome = (int)(field ? compare_field(field, &one, 0, &other, 0, op)
                              : compare_fields(record_info(first), &one, 0, &other, 0, op));
    }
    UNLOCK_BOTH();
    return outcome;
}

/* Containers have no order of their own, so they are ordered as lists. Takes `value`. */
static PyObject *orderable(PyObject *value)
{
    if (value == NULL || !is_container(value)) {
        return value;
    }
    Py_SETREF(value, PySequence_List(value));
    for (Py_ssize_t i = 0; value != NULL && i < PyList_GET_SIZE(value); i++) {
        PyObject *item = orderable(Py_NewRef(PyList_GET_ITEM(value, i)));
        if (item == NULL || PyList_SetItem(value, i, item) < 0) {
            Py_CLEAR(value);
        }
    }
    return value;
}

static PyObject *operand(PyObject *record, const Field *field, int op)
{
    return op == Py_EQ ? read_field(record, field)
                       : orderable(PyObject_GetAttr(record, field->name));
}

/* Gives 1 if the field is equal in both, and else 0 with the result of the comparison, or -1. */
static int compare_objects(PyObject *first, PyObject *second, const Field *field, int op,
                           PyObject **result)
{
    int asked = op == Py_NE ? Py_EQ : op;
    PyObject *one = operand(first, field, asked);
    PyObject *other = one ? operand(second, field, asked) : NULL;
    int equal = other ? PyObject_RichCompareBool(one, other, Py_EQ) : -1;
    if (equal == 0) {
        *result = asked == Py_EQ ? answer(UNEQUAL, op) : PyObject_RichCompare(one, other, op);
    }
    Py_XDECREF(one);
    Py_XDECREF(other);
    return equal;
}

/* As tuples compare: the first fields that are unequal decide. */
static Py_NO_INLINE PyObject *compare_one_by_one(PyObject *first, PyObject *second, int op,
                                                 bool reads_plainly)
{
    const Info *info = record_info(first);
    if (!enter_level(&info->type, " in comparison")) {
        return NULL;
    }
    int asked = op == Py_NE ? Py_EQ : op, equal = 1;
    PyObject *result = NULL;
    for (int32_t i = 0; equal > 0 && i < info->type.field_count; i++) {
        const Field *field = &info->fields[i];
        if (asked == Py_EQ ? field->is_compared : field->is_ordered) {
            int outcome = reads_plainly ? compare_in_place(first, second, field, asked) : UNDECIDED;
            if (outcome == UNDECIDED) {
                equal = compare_objects(first, second, field, op, &result);
            } else if (outcome != EQUAL) {
                result = outcome < 0 ? NULL : answer((Outcome)outcome, op);
                equal = 0;
            }
        }
    }
    leave_level(&info->type);
    return equal > 0 ? answer(EQUAL, op) : result;
}

PyObject *compare_records(PyObject *first, PyObject *second, int op)
{
    if (!is_record(first) || Py_TYPE(second) != Py_TYPE(first)) {
        Py_RETURN_NOTIMPLEMENTED;
    }
    const RecordClass *cls = (RecordClass *)Py_TYPE(first);
    int asked = op == Py_NE ? Py_EQ : op;
    bool reads_plainly = asked == Py_EQ || !cls->has_read_hook;
    int outcome = reads_plainly ? compare_in_place(first, second, NULL, asked) : UNDECIDED;
    if (outcome != UNDECIDED) {
        return outcome < 0 ? NULL : answer((Outcome)outcome, op);
    }
    return cls->info->ordinary && cls->written_compare
               ? cls->written_compare(first, second, op)
               : compare_one_by_one(first, second, op, reads_plainly);
}

/* A subclass inherits the slot before it is laid out, hence the check for a record. */
PyObject *record_richcompare(PyObject *first, PyObject *second, int op)
{
    if (!is_record(first)) {
        Py_RETURN_NOTIMPLEMENTED;
    }
    const RecordClass *cls = (RecordClass *)Py_TYPE(first);
    bool is_ours = compares_by_fields(cls->info, op) &&
                   (Py_TYPE(second) == Py_TYPE(first) || cls->info->ordinary == NULL);
    return is_ours ? compare_records(first, second, op) : cls->written_compare(first, second, op);
}

/* Moves `*index` past the elements that are equal where they lie. Gives EQUAL once both containers
 * have ended, and -1 on error. */
static int skip_equal(Container *first, Container *second, int64_t *index)
{
    Run one, other;
    if (resolve_container(first, &one) < 0 || resolve_container(second, &other) < 0) {
        return -1;
    }
    const pk_span *a = &one.place.span, *b = &other.place.span;
    if (a->length != b->length) {
        return UNEQUAL;
    }
    if (pk_compares_in_bulk(a->type)) {
        return pk_spans_equal(a, b) ? EQUAL : UNEQUAL;
    }
    Outcome outcome = EQUAL;
    while (*index < a->length &&
           (outcome = compare_elements(a, *index, b, *index, Py_EQ)) == EQUAL) {
        ++*index;
    }
    return (int)outcome;
}

int containers_equal(Container *first, Container *second)
{
    for (int64_t index = 0;; index++) {
        int outcome;
        LOCK_BOTH(first->at.root, second->at.root);
        outcome = skip_equal(first, second, &index);
        UNLOCK_BOTH();
        if (outcome != UNDECIDED) {
            return outcome < 0 ? -1 : outcome == EQUAL;
        }
        PyObject *one = container_item(first, index);
        PyObject *other = one ? container_item(second, index) : NULL;
        int equal = other ? PyObject_RichCompareBool(one, other, Py_EQ) : -1;
        Py_XDECREF(one);
        Py_XDECREF(other);
        if (equal <= 0) {
            return equal;
        }
    }
}

/* Whether the first `count` fields show that element `index` is not the record in `wanted`. */
static inline bool differs(const pk_span *span, int64_t index, const pk_span *wanted, int32_t count)
{
    const Field *fields = info_of(span->type)->fields;
    Outcome outcome = EQUAL;
    for (int32_t i = 0; outcome == EQUAL && i < count; i++) {
        outcome = fields[i].is_compared ? compare_field(&fields[i], span, index, wanted, 0, Py_EQ)
                                        : EQUAL;
    }
    return outcome != EQUAL && outcome != UNDECIDED;
}

static int64_t skip_differing(Container *self, const pk_span *wanted, int32_t count, int64_t start,
                              int64_t stop)
{
    Run run;
    if (resolve_container(self, &run) < 0) {
        return -1;
    }
    const pk_span *span = &run.place.span;
    if (count == 0 || differs(wanted, 0, wanted, count)) {
        return start; /* a view of a record with a NaN still finds itself */
    }
    const Field *lead = self->item.info->fields;
    bool has_lead = lead->is_compared && is_quick_number(lead->quick);
    pk_lane lane = has_lead ? pk_span_lane(span, &lead->at.part) : (pk_lane){0};
    const char *number = has_lead ? field_address(lead, wanted, 0) : NULL;
    for (stop = Py_MIN(stop, span->length); start < stop; start++) {
        if ((!has_lead || compare_quick(lead->quick, pk_lane_at(lane, start), number) == EQUAL) &&
            !differs(span, start, wanted, count)) {
            break;
        }
    }
    return start;
}

/* Stores the leading fields of a real instance for as long as they hold values that only their
 * stored form can equal. Gives their number, or -1. */
static int32_t stage_leading_fields(const Info *info, PyObject *instance, char *row)
{
    int32_t count = 0;
    for (bool is_staged = true; is_staged && count < info->type.field_count; count += is_staged) {
        const Field *field = &info->fields[count];
        PyObject *value = PyObject_GetAttr(instance, field->name);
        if (value == NULL) {
            if (!PyErr_ExceptionMatches(PyExc_AttributeError)) {
                return -1;
            }
            PyErr_Clear();
            return count;
        }
        char *at = row + field->at.part.offset;
        if (field->quick == QUICK_REFERENCE) {
            *(PyObject **)at = value == Py_None ? NULL : Py_NewRef(value);
        } else {
            is_staged = quick_store(field->quick, at, value);
        }
        Py_DECREF(value);
    }
    return count;
}

int64_t skip_unequal(Container *self, PyObject *value, int64_t start, int64_t stop)
{
    const Info *info = self->item.info;
    if (info->type.kind != PK_RECORD || info->type.is_union || start < 0 ||
        !compares_by_fields(info, Py_EQ)) {
        return Py_MAX(start, 0);
    }
    if (Py_TYPE(value) == info->cls) {
        pk_span wanted;
        LOCK_BOTH(self->at.root, record_root(value));
        start = resolve_row(value, &wanted) < 0
                    ? -1
                    : skip_differing(self, &wanted, info->type.field_count, start, stop);
        UNLOCK_BOTH();
    } else if ((PyObject *)Py_TYPE(value) == info->ordinary) {
        Staged wanted;
        int32_t count = staged_open(&wanted, &info->type, 1) < 0
                            ? -1
                            : stage_leading_fields(info, value, wanted.span.rows);
        LOCK(self->at.root);
        start = count < 0 ? -1 : skip_differing(self, &wanted.span, count, start, stop);
        UNLOCK();
        staged_close(&wanted);
    }
    return start;
}
