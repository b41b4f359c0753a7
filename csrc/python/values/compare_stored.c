/* Comparing values where they lie. Nothing here runs Python code or raises. */
#include "compare.h"

PyObject *operator_names[6];

/* The class attribute as it was written, as an address to compare; it is not to be followed. */
static const void *first_definition(PyTypeObject *cls, PyObject *name)
{
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(cls->tp_mro); i++) {
        PyTypeObject *base = (PyTypeObject *)PyTuple_GET_ITEM(cls->tp_mro, i);
        PyObject *found =
            base->tp_flags & Py_TPFLAGS_HEAPTYPE ? PyDict_GetItem(base->tp_dict, name) : NULL;
        if (found != NULL) {
            return found;
        }
    }
    return NULL;
}

static bool mixin_has_equality(const RecordClass *cls)
{
    bool found = false;
    for (int i = 0; !found && i < cls->mixins_end; i++) {
        PyTypeObject *base = (PyTypeObject *)PyTuple_GET_ITEM(cls->heap.ht_type.tp_mro, i);
        found = base->tp_dealloc != record_dealloc && (base->tp_flags & Py_TPFLAGS_HEAPTYPE) &&
                PyDict_GetItem(base->tp_dict, operator_names[Py_EQ]) != NULL;
    }
    return found;
}

/* Python takes the slot away when a method changes, unless the class's own attribute hides the
 * change: as that of a view class hides an ordinary class's, and an InheritedEquality a mixin's. */
bool compares_by_fields(const Info *info, int op)
{
    const RecordClass *cls = (RecordClass *)info->cls;
    if (cls == NULL || info->cls->tp_richcompare != record_richcompare ||
        !(cls->generated & 1u << op)) {
        return false;
    }
    if (info->ordinary != NULL) {
        int asked = op == Py_NE ? Py_EQ : op;
        return first_definition((PyTypeObject *)info->ordinary, operator_names[asked]) ==
               cls->ordinary_methods[asked];
    }
    return cls->mixins_end == 0 || (op != Py_EQ && op != Py_NE) || !mixin_has_equality(cls);
}

static inline Outcome outcome_of(int order)
{
    return order == 0 ? EQUAL : order < 0 ? LESS : GREATER;
}

Outcome compare_leaves(const pk_field *field, const char *first, const char *second)
{
    const pk_type *type = field->type;
    if (pk_is(type, PK_STRING)) {
        return outcome_of(pk_string_compare(pk_string_at(type, first), pk_string_at(type, second)));
    }
    if (type->kind == PK_FLOAT) {
        double a = pk_load_float(field, first), b = pk_load_float(field, second);
        return compare_quick(QUICK_F64, (char *)&a, (char *)&b);
    }
    uint64_t sign = (uint64_t)(type->kind == PK_INT) << 63;
    uint64_t a = pk_load_bits(field, first) ^ sign, b = pk_load_bits(field, second) ^ sign;
    return type->kind == PK_BOOL ? outcome_of(!b - !a) : outcome_of((a > b) - (a < b));
}

/* Tuples within tuples are followed only so far, which needs no look at the stack. */
#define DEEPEST_TUPLE 3

static Outcome compare_plain(PyObject *one, PyObject *other, int depth)
{
    int64_t a, b;
    if (one == other) {
        return EQUAL;
    }
    if (one == NULL || other == NULL || Py_TYPE(one) != Py_TYPE(other)) {
        return UNDECIDED;
    }
    if (PyUnicode_CheckExact(one)) {
        return outcome_of(PyUnicode_Compare(one, other));
    }
    if (PyLong_CheckExact(one) && quick_int_value(one, &a) && quick_int_value(other, &b)) {
        return outcome_of((a > b) - (a < b));
    }
    if (!PyTuple_CheckExact(one) || depth == DEEPEST_TUPLE) {
        return UNDECIDED;
    }
    Outcome outcome = EQUAL;
    a = PyTuple_GET_SIZE(one), b = PyTuple_GET_SIZE(other);
    for (Py_ssize_t i = 0; outcome == EQUAL && i < Py_MIN(a, b); i++) {
        outcome = compare_plain(PyTuple_GET_ITEM(one, i), PyTuple_GET_ITEM(other, i), depth + 1);
    }
    return outcome == EQUAL ? outcome_of((a > b) - (a < b)) : outcome;
}

Outcome compare_borrowed(PyObject *one, PyObject *other)
{
    return compare_plain(one, other, 0);
}

/* As the items of two tuples: only those that are unequal are asked for their order. */
static Outcome compare_items(const pk_span *first, int64_t i, const pk_span *second, int64_t j,
                             int op)
{
    Outcome outcome = compare_elements(first, i, second, j, Py_EQ);
    if (op == Py_EQ || outcome == EQUAL || outcome == UNDECIDED) {
        return outcome;
    }
    outcome = compare_elements(first, i, second, j, op);
    return outcome == EQUAL ? UNDECIDED : outcome; /* its == and its < go by different fields */
}

static Outcome compare_sequences(const pk_type *type, char *first, char *second, int op)
{
    bool is_list = type->kind == PK_LIST;
    pk_span one = is_list ? pk_list_span(type, (pk_list *)first)
                          : pk_rows(type->element, first, type->length);
    pk_span other = is_list ? pk_list_span(type, (pk_list *)second)
                            : pk_rows(type->element, second, type->length);
    if (op == Py_EQ && one.length != other.length) {
        return UNEQUAL;
    }
    Outcome outcome = EQUAL;
    for (int64_t i = 0; outcome == EQUAL && i < one.length && i < other.length; i++) {
        outcome = compare_items(&one, i, &other, i, op);
    }
    return outcome != EQUAL ? outcome
                            : outcome_of((one.length > other.length) - (one.length < other.length));
}

static Outcome compare_variants(const pk_type *type, char *first, char *second, int op)
{
    uint8_t tag = (uint8_t)*first, other_tag = (uint8_t)*second;
    if (tag >= type->field_count || other_tag >= type->field_count) {
        return UNDECIDED;
    }
    const pk_type *member = type->fields[tag].type, *other_member = type->fields[other_tag].type;
    if (tag != other_tag) { /* 1 equals 1.0, but no plain value equals None */
        bool has_none = member->kind == PK_NONE || other_member->kind == PK_NONE;
        return op == Py_EQ && has_none && pk_is(member, PK_VALUE) && pk_is(other_member, PK_VALUE)
                   ? UNEQUAL
                   : UNDECIDED;
    }
    pk_span one = pk_rows(member, first + type->payload_offset, 1);
    pk_span other = pk_rows(member, second + type->payload_offset, 1);
    return compare_elements(&one, 0, &other, 0, op);
}

static Outcome compare_values(const Info *info, const pk_field *field, const char *first,
                              const char *second, int op)
{
    Outcome outcome = compare_leaves(field, first, second);
    if (op == Py_EQ || info->logical == NULL || info->compares_as_stored) {
        return outcome;
    }
    PyObject *one = outcome == EQUAL ? NULL : borrowed_choice(info, field, first);
    return one ? compare_borrowed(one, borrowed_choice(info, field, second)) : UNDECIDED;
}

Outcome compare_elements(const pk_span *first, int64_t i, const pk_span *second, int64_t j, int op)
{
    const pk_type *type = first->type;
    const Info *info = info_of(type);
    if (!pk_is(type, PK_VALUE) && !LIKELY(type->depth <= UNCOUNTED_DEPTH || pk_has_stack())) {
        return UNDECIDED;
    }
    if (type->kind == PK_RECORD) {
        return compares_by_fields(info, op) ? compare_fields(info, first, i, second, j, op)
                                            : UNDECIDED;
    }
    char *one = pk_lane_at(pk_span_lane(first, &type->whole), i);
    char *other = pk_lane_at(pk_span_lane(second, &type->whole), j);
    if (is_quick_number(info->quick)) {
        return compare_quick(info->quick, one, other);
    }
    if (pk_is(type, PK_NUMBER | PK_STRING)) {
        pk_field whole = pk_bare_field(type);
        return compare_values(info, &whole, one, other, op);
    }
    switch (type->kind) {
    case PK_NONE:
    case PK_LOCK:
        return op == Py_EQ ? EQUAL : UNDECIDED;
    case PK_ARRAY:
    case PK_LIST:
        return type->keys ? UNDECIDED : compare_sequences(type, one, other, op);
    case PK_VARIANT:
        return compare_variants(type, one, other, op);
    default:
        return UNDECIDED;
    }
}

static Py_NO_INLINE Outcome compare_other_field(const Field *field, const pk_span *first, int64_t i,
                                                const pk_span *second, int64_t j, int op)
{
    const pk_type *type = field->at.type;
    if (type->kind == PK_REF) {
        return compare_borrowed(*(PyObject **)field_address(field, first, i),
                                *(PyObject **)field_address(field, second, j));
    }
    if (pk_is(type, PK_NUMBER | PK_STRING)) {
        const char *one = field_address(field, first, i), *other = field_address(field, second, j);
        Outcome outcome = compare_values(field->info, &field->at, one, other, op);
        return outcome == UNDECIDED && compare_leaves(&field->at, one, other) == EQUAL ? EQUAL
                                                                                       : outcome;
    }
    pk_span one = pk_span_field(first, i, &field->at), other = pk_span_field(second, j, &field->at);
    return compare_items(&one, 0, &other, 0, op);
}

Outcome compare_field(const Field *field, const pk_span *first, int64_t i, const pk_span *second,
                      int64_t j, int op)
{
    return LIKELY(is_quick_number(field->quick))
               ? compare_quick(field->quick, field_address(field, first, i),
                               field_address(field, second, j))
               : compare_other_field(field, first, i, second, j, op);
}

Outcome compare_fields(const Info *info, const pk_span *first, int64_t i, const pk_span *second,
                       int64_t j, int op)
{
    if (info->type.is_union) {
        pk_field whole = pk_bare_field(&info->type);
        const char *one = pk_lane_at(pk_span_lane(first, &whole.part), i);
        const char *other = pk_lane_at(pk_span_lane(second, &whole.part), j);
        return op != Py_EQ ? UNDECIDED : pk_same_bits(&whole, one, other) ? EQUAL : UNEQUAL;
    }
    Outcome outcome = EQUAL;
    const Field *end = info->fields + info->type.field_count;
    for (const Field *field = info->fields; outcome == EQUAL && field < end; field++) {
        if (op == Py_EQ ? field->is_compared : field->is_ordered) {
            outcome = compare_field(field, first, i, second, j, op);
        }
    }
    return outcome;
}
