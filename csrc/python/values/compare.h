/* The generated comparisons and hash of records, which containers, heaps and sorts share.
 *
 * Each is first tried on the stored bytes, which runs no Python code. That gives UNDECIDED when it
 * meets what only Python can judge: a reference, a class's own method, or values with no order. The
 * caller then makes objects of the values, and asks them. */
#ifndef PK_COMPARE_H
#define PK_COMPARE_H

#include "python/container/container.h"

/* UNEQUAL values are neither less nor greater, as with a NaN, or were only asked about equality. */
typedef enum { LESS, EQUAL, GREATER, UNEQUAL, UNDECIDED } Outcome;

/* compare_stored.c */
extern PyObject *operator_names[6]; /* such as "__lt__", by operator */
/* Whether the record class's operator, such as Py_LT, is one that compares its fields. */
bool compares_by_fields(const Info *info, int op);
/* Compares element `i` of one span with element `j` of another, for an operator other than Py_NE.
 */
Outcome compare_elements(const pk_span *first, int64_t i, const pk_span *second, int64_t j, int op);
/* The same for one field of those elements. */
Outcome compare_field(const Field *field, const pk_span *first, int64_t i, const pk_span *second,
                      int64_t j, int op);
/* The same for records, as the generated method does it, whichever the class has. */
Outcome compare_fields(const Info *info, const pk_span *first, int64_t i, const pk_span *second,
                       int64_t j, int op);

/* Two numbers or strings, at their first bytes, by what is stored. */
Outcome compare_leaves(const pk_field *field, const char *first, const char *second);

/* Two references, of which either may be NULL. Strings, integers and tuples of those are the
 * objects that can be compared without running any code. */
Outcome compare_borrowed(PyObject *one, PyObject *other);

/* The order of two native numbers. */
static inline Outcome compare_quick(Quick quick, const char *first, const char *second)
{
#define COMPARE(kind, ctype)                                                                       \
    case kind: {                                                                                   \
        ctype a, b;                                                                                \
        memcpy(&a, first, sizeof a);                                                               \
        memcpy(&b, second, sizeof b);                                                              \
        return a == b ? EQUAL : a < b ? LESS : a > b ? GREATER : UNEQUAL;                          \
    }
    switch (quick) {
        COMPARE(QUICK_I8, int8_t)
        COMPARE(QUICK_I16, int16_t)
        COMPARE(QUICK_I32, int32_t)
        COMPARE(QUICK_I64, int64_t)
        COMPARE(QUICK_U8, uint8_t)
        COMPARE(QUICK_U16, uint16_t)
        COMPARE(QUICK_U32, uint32_t)
        COMPARE(QUICK_F32, float)
    case QUICK_STRICT_F64:
        COMPARE(QUICK_F64, double)
    default:
        Py_UNREACHABLE();
    }
#undef COMPARE
}

static inline char *field_address(const Field *field, const pk_span *span, int64_t index)
{
    return pk_lane_at(pk_span_lane(span, &field->at.part), index);
}

/* The record's one row. -1 as for `resolve_record`, which the common case need not call. */
static inline int resolve_row(PyObject *record, pk_span *row)
{
    const pk_type *type = &record_info(record)->type;
    if (!record_is_view(record) && !needs_guard(type)) {
        *row = pk_rows(type, record_bytes(record), 1);
        return 0;
    }
    Place place;
    if (resolve_record(record, &place) < 0) {
        return -1;
    }
    *row = place.span;
    return 0;
}

/* compare.c */
PyObject *record_richcompare(PyObject *first, PyObject *second, int op);
/* The generated method for `op`, whichever the class has. */
PyObject *compare_records(PyObject *first, PyObject *second, int op);
int containers_equal(Container *first, Container *second);
/* The first index from `start` on whose record may equal `value`; -1 on error. */
int64_t skip_unequal(Container *self, PyObject *value, int64_t start, int64_t stop);

/* record_hash.c */
Py_hash_t record_hash(PyObject *record);

#endif
