/* The generated hash. Records that compare equal by their fields mix in the same bits. */
#include "python/values/compare.h"

static inline void mix(uint64_t *hash, uint64_t bits)
{
    *hash = ((*hash << 27 | *hash >> 37) ^ bits) * 0x9e3779b97f4a7c15u;
    *hash ^= *hash >> 32;
}

static void mix_string(uint64_t *hash, pk_string string)
{
    uint64_t word;
    int64_t done = 0;
    for (; done + 8 <= string.length; done += 8) {
        memcpy(&word, string.data + done, 8);
        mix(hash, word);
    }
    for (word = (uint8_t)string.length; done < string.length; done++) {
        word = word << 8 | (uint8_t)string.data[done];
    }
    mix(hash, word);
}

static inline void mix_leaf(uint64_t *hash, const pk_field *field, const char *at)
{
    const pk_type *type = field->type;
    if (pk_is(type, PK_STRING)) {
        mix_string(hash, pk_string_at(type, at));
        return;
    }
    uint64_t bits = pk_load_bits(field, at);
    bool is_zero = type->kind == PK_FLOAT && bits << (65 - 8 * type->size) == 0;
    mix(hash, is_zero ? 0 : type->kind == PK_BOOL ? bits != 0 : bits);
}

static bool mix_element(uint64_t *hash, const pk_span *span, int64_t index);

/* This and the next two give false where only Python can hash the value. */
static inline bool mix_field(uint64_t *hash, const Field *field, const pk_span *span, int64_t index)
{
    if (pk_is(field->at.type, PK_NUMBER | PK_STRING)) {
        mix_leaf(hash, &field->at, field_address(field, span, index));
        return true;
    }
    pk_span part = pk_span_field(span, index, &field->at);
    return mix_element(hash, &part, 0);
}

/* A union compares its bits, so any of its members will do. */
static bool mix_fields(uint64_t *hash, const pk_span *span, int64_t index)
{
    const Info *info = info_of(span->type);
    bool is_mixed = true;
    for (int32_t i = 0; is_mixed && i < info->type.field_count; i++) {
        const Field *field = &info->fields[i];
        is_mixed =
            !field->is_compared || mix_field(hash, field, span, index) || info->type.is_union;
    }
    return is_mixed;
}

static bool mix_element(uint64_t *hash, const pk_span *span, int64_t index)
{
    const pk_type *type = span->type;
    if (type->kind == PK_RECORD) {
        return compares_by_fields(info_of(type), Py_EQ) && mix_fields(hash, span, index);
    }
    char *at = pk_lane_at(pk_span_lane(span, &type->whole), index);
    if (pk_is(type, PK_NUMBER | PK_STRING)) {
        pk_field whole = pk_bare_field(type);
        mix_leaf(hash, &whole, at);
        return true;
    }
    if (type->kind == PK_VARIANT) {
        /* Of any other variant, two members may hold equal values, as 1 and 1.0 are. */
        bool is_optional = type->field_count == 2 && type->fields[0].type->kind == PK_NONE;
        pk_span member = pk_rows(type->fields[1].type, at + type->payload_offset, 1);
        mix(hash, (uint8_t)*at);
        return is_optional && (*at == 0 || (*at == 1 && mix_element(hash, &member, 0)));
    }
    bool is_mixed = type->kind == PK_ARRAY;
    for (int64_t i = 0; is_mixed && i < type->length; i++) {
        pk_span items = pk_rows(type->element, at, type->length);
        is_mixed = mix_element(hash, &items, i);
    }
    return is_mixed;
}

/* Takes `value`. A stored one has only just been made, so a NaN cannot hash by its address. */
static int mix_object(uint64_t *hash, PyObject *value, bool is_stored)
{
    int result = value ? 0 : -1;
    if (value != NULL && is_stored && is_container(value)) {
        Py_ssize_t length = container_length((Container *)value);
        result = length < 0 ? -1 : 0;
        for (Py_ssize_t i = 0; result == 0 && i < length; i++) {
            result = mix_object(hash, container_item((Container *)value, i), true);
        }
    } else if (value != NULL) {
        bool is_nan = is_stored && PyFloat_Check(value) && isnan(PyFloat_AS_DOUBLE(value));
        Py_hash_t bits = is_nan ? 0 : PyObject_Hash(value);
        mix(hash, (uint64_t)bits);
        result = bits == -1 ? -1 : 0;
    }
    Py_XDECREF(value);
    return result;
}

/* Of one field, or of them all for NULL. Gives 1, or 0 with `hash` unchanged, or -1. */
static inline int mix_in_place(uint64_t *hash, PyObject *record, const Field *field)
{
    uint64_t mixed = *hash;
    pk_span row;
    int result;
    LOCK(record_root(record));
    result = resolve_row(record, &row) < 0 ? -1
             : field                       ? mix_field(&mixed, field, &row, 0)
                                           : mix_fields(&mixed, &row, 0);
    UNLOCK();
    *hash = result > 0 ? mixed : *hash;
    return result;
}

static Py_NO_INLINE int mix_one_by_one(uint64_t *hash, PyObject *record)
{
    const Info *info = record_info(record);
    if (!enter_level(&info->type, " while hashing a record")) {
        return -1;
    }
    int result = Py_EnterRecursiveCall(" while hashing a record") ? -1 : 0;
    if (result == 0) {
        for (int32_t i = 0; result >= 0 && i < info->type.field_count; i++) {
            const Field *field = &info->fields[i];
            if (field->is_compared && (result = mix_in_place(hash, record, field)) == 0) {
                result =
                    mix_object(hash, read_field(record, field), field->at.type->kind != PK_REF);
            }
        }
        Py_LeaveRecursiveCall();
    }
    leave_level(&info->type);
    return result;
}

Py_hash_t record_hash(PyObject *record)
{
    uint64_t hash = 1;
    if (require_record(record) < 0) {
        return -1;
    }
    int result =
        record_info(record)->type.holds & PK_HOLDS_REFS ? 0 : mix_in_place(&hash, record, NULL);
    if (result < 0 || (result == 0 && mix_one_by_one(&hash, record) < 0)) {
        return -1;
    }
    return (Py_hash_t)hash == -1 ? -2 : (Py_hash_t)hash;
}
