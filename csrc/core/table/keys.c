/* Recursion here follows the type, whose depth is limited. A union is its bytes. */
#include "keys.h"

#include <math.h>

#include "core/bytes.h"
#include "core/number.h"

pk_seed pk_hash_seed = {PK_GOLDEN, PK_GOLDEN};

static bool bytes_decide(const pk_type *type)
{
    bool decide = type->kind != PK_FLOAT && type->kind != PK_BLOB &&
                  (type->element == NULL || bytes_decide(type->element));
    for (int32_t i = 0; decide && !type->is_union && i < type->field_count; i++) {
        decide = bytes_decide(type->fields[i].type);
    }
    return decide;
}

pk_keys pk_keys_for(const pk_type *type)
{
    return bytes_decide(type) ? PK_KEYS_BY_BYTES : PK_KEYS_BY_VALUE;
}

/* The values directly within the one at `at`: its fields, its elements, or the member it holds. */
static int64_t part_count(const pk_type *type, const char *at)
{
    return type->kind == PK_VARIANT ? (uint8_t)*at < type->field_count
           : type->kind == PK_ARRAY ? type->length
           : type->is_union         ? 0
                                    : type->field_count;
}

static pk_field part_of(const pk_type *type, const char *at, int64_t number)
{
    if (type->kind != PK_ARRAY) {
        return type->fields[type->kind == PK_VARIANT ? (uint8_t)*at : number];
    }
    pk_field element = pk_bare_field(type->element);
    element.part.offset = (int32_t)(number * type->element->size);
    return element;
}

static bool tidy(const pk_field *field, char *at)
{
    const pk_type *type = field->type;
    if (type->kind == PK_FLOAT) {
        return !isnan(pk_load_float(field, at));
    }
    if (type->kind == PK_BOOL) {
        pk_store_bits(field, at, pk_load_bits(field, at) != 0);
    }
    if (type->kind == PK_TEXT) {
        int64_t length = pk_string_at(type, at).length;
        memset(at + length, type->pad, (size_t)(type->size - length));
    }
    bool is_key = true;
    for (int64_t i = 0, count = part_count(type, at); is_key && i < count; i++) {
        pk_field part = part_of(type, at, i);
        is_key = tidy(&part, at + part.part.offset);
    }
    return is_key;
}

bool pk_key_tidy(const pk_type *type, char *key)
{
    pk_field whole = pk_bare_field(type);
    return tidy(&whole, key);
}

static uint64_t mix(uint64_t state, const pk_field *field, const char *at)
{
    const pk_type *type = field->type;
    if (type->kind == PK_FLOAT) {
        return pk_mix_word(state, pk_load_float(field, at) == 0 ? 0 : pk_load_bits(field, at));
    }
    if (type->kind == PK_BLOB) {
        pk_string string = pk_blob_string(type, at);
        return pk_mix_word(pk_hash_bytes(state, string.data, string.length),
                           (uint64_t)string.length);
    }
    int64_t count = part_count(type, at);
    if (count == 0) {
        return pk_mix_word(pk_hash_bytes(state, at, field->part.size), 0);
    }
    state = type->kind == PK_VARIANT ? pk_mix_word(state, (uint8_t)*at) : state;
    for (int64_t i = 0; i < count; i++) {
        pk_field part = part_of(type, at, i);
        state = mix(state, &part, at + part.part.offset);
    }
    return state;
}

/* Whether every key that equals this one has the same bytes: it has no zero and no block. */
static bool has_one_form(const pk_field *field, const char *at)
{
    const pk_type *type = field->type;
    if (type->kind == PK_FLOAT || type->kind == PK_BLOB) {
        return type->kind == PK_FLOAT ? pk_load_float(field, at) != 0 : !pk_blob_is_moved(type, at);
    }
    bool has = true;
    for (int64_t i = 0, count = part_count(type, at); has && i < count; i++) {
        pk_field part = part_of(type, at, i);
        has = has_one_form(&part, at + part.part.offset);
    }
    return has;
}

/* Most keys hash by their bytes, which compiled code can do inline. */
uint64_t pk_key_hash(const pk_type *type, const char *key)
{
    if (type->kind == PK_BLOB && !pk_blob_is_moved(type, key)) {
        return pk_hash_bytes(pk_hash_seed.start, key, type->size); /* short text, without a walk */
    }
    pk_field whole = pk_bare_field(type);
    return has_one_form(&whole, key) ? pk_hash_bytes(pk_hash_seed.start, key, type->size)
                                     : pk_hash_finish(mix(pk_hash_seed.start, &whole, key));
}

static bool equal(const pk_field *field, const char *first, const char *second)
{
    const pk_type *type = field->type;
    if (type->kind == PK_FLOAT) {
        return pk_load_float(field, first) == pk_load_float(field, second);
    }
    if (type->kind == PK_BLOB) {
        return pk_same_bits(field, first, second);
    }
    int64_t count = part_count(type, first);
    if (count == 0) {
        return memcmp(first, second, (size_t)field->part.size) == 0;
    }
    bool same = type->kind != PK_VARIANT || *first == *second;
    for (int64_t i = 0; same && i < count; i++) {
        pk_field part = part_of(type, first, i);
        same = equal(&part, first + part.part.offset, second + part.part.offset);
    }
    return same;
}

bool pk_keys_equal(const pk_type *type, const char *first, const char *second)
{
    if (type->kind == PK_BLOB) {
        return pk_string_compare(pk_blob_string(type, first), pk_blob_string(type, second)) == 0;
    }
    pk_field whole = pk_bare_field(type);
    return equal(&whole, first, second);
}
