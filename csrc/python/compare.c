/* Equality and hashing by field. Both work on copies, since comparing references runs any code. */
#include "values.h"
#include "../core/bulk.h"

static int fields_equal(const pk_field *field, char *first, char *second);

static int rows_equal(const pk_span *first, const pk_span *second)
{
    if (!enter_level(first->type, " in comparison")) {
        return -1;
    }
    pk_field item = pk_bare_field(first->type);
    int equal = first->length == second->length;
    for (int64_t i = 0; equal > 0 && i < first->length; i++) {
        int64_t offset = i * first->type->size;
        equal = fields_equal(&item, first->rows + offset, second->rows + offset);
    }
    leave_level(first->type);
    return equal;
}

static PyObject *held_object(const char *at)
{
    return *(PyObject *const *)at ? *(PyObject *const *)at : Py_None;
}

static bool is_single_value(const pk_type *member)
{
    return pk_is(member, PK_VALUE) && member->kind != PK_NONE;
}

/* Whether a variant holds a value that another of its members may equal, as 1 does 1.0. */
static bool has_rival(const pk_type *variant, uint8_t tag)
{
    bool found = false;
    for (int32_t i = 0; !found && i < variant->field_count; i++) {
        found = i != tag && is_single_value(variant->fields[i].type);
    }
    return found && tag < variant->field_count && is_single_value(variant->fields[tag].type);
}

static PyObject *held_value(const pk_type *variant, const char *at)
{
    Field member = bare_field(info_of(variant->fields[(uint8_t)*at].type), info_of(variant)->name);
    return decode_leaf(&member, at + variant->payload_offset);
}

static int variants_equal(const pk_type *type, char *first, char *second)
{
    int tag = checked_tag(type, first, info_of(type)->name);
    int other_tag = tag < 0 ? -1 : checked_tag(type, second, info_of(type)->name);
    if (other_tag < 0 || tag == other_tag) {
        return other_tag < 0 ? -1 : fields_equal(&type->fields[tag], first, second);
    }
    if (!is_single_value(type->fields[tag].type) ||
        !is_single_value(type->fields[other_tag].type)) {
        return 0;
    }
    PyObject *one = held_value(type, first), *other = one ? held_value(type, second) : NULL;
    int equal = other ? PyObject_RichCompareBool(one, other, Py_EQ) : -1;
    Py_XDECREF(one);
    Py_XDECREF(other);
    return equal;
}

static int fields_equal(const pk_field *field, char *first, char *second)
{
    const pk_type *type = field->type;
    first += field->part.offset;
    second += field->part.offset;
    pk_span one, other;
    int equal = 1;
    switch (type->is_union ? PK_BYTES : type->kind) {
    case PK_FLOAT:
        return pk_load_float(field, first) == pk_load_float(field, second);
    case PK_BOOL:
        return !pk_load_bits(field, first) == !pk_load_bits(field, second);
    case PK_TEXT:
    case PK_BLOB:
        return pk_string_compare(pk_string_at(type, first), pk_string_at(type, second)) == 0;
    case PK_REF:
        return PyObject_RichCompareBool(held_object(first), held_object(second), Py_EQ);
    case PK_RECORD:
        if (!enter_level(type, " in comparison")) {
            return -1;
        }
        for (int32_t i = 0; equal > 0 && i < type->field_count; i++) {
            equal = fields_equal(&type->fields[i], first, second);
        }
        leave_level(type);
        return equal;
    case PK_ARRAY:
        one = pk_rows(type->element, first, type->length);
        other = pk_rows(type->element, second, type->length);
        return rows_equal(&one, &other);
    case PK_LIST:
        if (type->keys) {
            return tables_equal(info_of(type), first, second);
        }
        one = pk_list_span(type, (pk_list *)first);
        other = pk_list_span(type, (pk_list *)second);
        return rows_equal(&one, &other);
    case PK_VARIANT:
        return variants_equal(type, first, second);
    case PK_INT:
    case PK_UINT:
    case PK_BYTES:
    case PK_LOCK:
    case PK_NONE:
        return pk_same_bits(field, first, second);
    default:
        return refuse_kind(type);
    }
}

/* `staged` needs closing whatever the result. */
static int stage_record(Staged *staged, PyObject *record)
{
    Field whole = bare_field(record_info(record), record_info(record)->name);
    return staged_open(staged, whole.at.type, 1) < 0
               ? -1
               : encode_value(&whole, record, staged->span.rows, EXACT);
}

int records_equal(PyObject *first, PyObject *second)
{
    Staged one, other;
    int equal = stage_record(&one, first);
    if (equal == 0) {
        equal = stage_record(&other, second) < 0 ? -1 : rows_equal(&one.span, &other.span);
        staged_close(&other);
    }
    staged_close(&one);
    return equal;
}

/* Copies the next rows from `start` on; none once the end is reached. */
static int stage_batch(Staged *staged, Container *container, int64_t start)
{
    int result;
    Run run;
    staged_open(staged, container->item.at.type, 0);
    LOCK(container->at.root);
    if ((result = resolve_container(container, &run)) == 0) {
        int64_t batch = 1 + 65536 / (staged->span.type->size + 1);
        int64_t count = Py_MAX(0, Py_MIN(batch, run.place.span.length - start));
        pk_span span = pk_subspan(run.place.span, start, 1, count);
        result = staged_copy(staged, &span);
    }
    UNLOCK();
    return result;
}

int containers_equal(Container *first, Container *second)
{
    bool answer;
    int done = equal_in_place(first, second, &answer), equal = 1;
    if (done != 0) {
        return done < 0 ? -1 : answer;
    }
    bool in_bulk = pk_compares_in_bulk(first->item.at.type);
    for (int64_t start = 0, count = 1; equal > 0 && count > 0; start += count) {
        Staged one, other;
        if ((equal = stage_batch(&one, first, start)) == 0) {
            equal = stage_batch(&other, second, start) < 0 ? -1
                    : in_bulk && one.span.length == other.span.length
                        ? pk_spans_equal(&one.span, &other.span)
                        : rows_equal(&one.span, &other.span);
            staged_close(&other);
        }
        count = one.span.length;
        staged_close(&one);
    }
    return equal;
}

static void mix(uint64_t *hash, uint64_t bits)
{
    *hash = ((*hash << 27 | *hash >> 37) ^ bits) * 0x9e3779b97f4a7c15u;
    *hash ^= *hash >> 32;
}

/* Values that fields_equal finds equal mix in the same bits. */
static int hash_field(const pk_field *field, const char *at, uint64_t *hash)
{
    const pk_type *type = field->type;
    at += field->part.offset;
    int result = 0;
    if (type->kind == PK_REF || (type->kind == PK_VARIANT && has_rival(type, (uint8_t)*at))) {
        bool is_stored = type->kind == PK_VARIANT;
        PyObject *value = is_stored ? held_value(type, at) : Py_NewRef(held_object(at));
        /* A NaN hashes by its address, and this one has only just been made. */
        bool is_nan = is_stored && value && PyFloat_Check(value) && isnan(PyFloat_AS_DOUBLE(value));
        Py_hash_t held = value == NULL ? -1 : is_nan ? 0 : PyObject_Hash(value);
        Py_XDECREF(value);
        mix(hash, (uint64_t)held);
        return held == -1 ? -1 : 0;
    }
    if (pk_is_number(type)) {
        uint64_t bits = pk_load_bits(field, at);
        bool is_zero = type->kind == PK_FLOAT && pk_load_float(field, at) == 0;
        mix(hash, is_zero ? 0 : type->kind == PK_BOOL ? bits != 0 : bits);
    } else if (pk_is(type, PK_STRING)) {
        pk_string string = pk_string_at(type, at);
        for (int64_t i = 0; i < string.length; i++) {
            mix(hash, (uint8_t)string.data[i]);
        }
    }
    if (!enter_level(type, " while hashing a record")) {
        return -1;
    }
    for (int32_t i = 0; result == 0 && i < type->field_count; i++) {
        if (type->kind == PK_RECORD || (uint8_t)*at == i) {
            result = hash_field(&type->fields[i], at, hash);
        }
    }
    for (int64_t i = 0; result == 0 && type->kind == PK_ARRAY && i < type->length; i++) {
        pk_field item = pk_bare_field(type->element);
        result = hash_field(&item, at + i * type->element->size, hash);
    }
    leave_level(type);
    return result;
}

Py_hash_t record_hash(PyObject *record)
{
    Staged staged;
    pk_field whole = pk_bare_field(&record_info(record)->type);
    uint64_t hash = 1;
    int result = stage_record(&staged, record);
    if (result == 0 && (result = Py_EnterRecursiveCall(" while hashing a record")) == 0) {
        result = hash_field(&whole, staged.span.rows, &hash);
        Py_LeaveRecursiveCall();
    }
    staged_close(&staged);
    return result != 0 ? -1 : (Py_hash_t)hash == -1 ? -2 : (Py_hash_t)hash;
}
