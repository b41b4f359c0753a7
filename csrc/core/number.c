#include "number.h"

#include <math.h>

#include "bytes.h"

static uint64_t swap_bytes(uint64_t bits, int64_t size)
{
    bits = (bits & 0x00ff00ff00ff00ffu) << 8 | (bits >> 8 & 0x00ff00ff00ff00ffu);
    bits = (bits & 0x0000ffff0000ffffu) << 16 | (bits >> 16 & 0x0000ffff0000ffffu);
    return (bits << 32 | bits >> 32) >> (64 - 8 * size);
}

/* How far up the value the lowest bit of the field's byte `index` lies; negative if below it. */
static int byte_shift(const pk_field *field, int index)
{
    return field->type->big_endian ? field->bit_offset + field->bit_width - 8 * (index + 1)
                                   : 8 * index - field->bit_offset;
}

/* Whether a bitfield's bytes make one word that counts from its first, as most do. */
static inline bool is_low_word(const pk_field *field)
{
    return !field->type->big_endian && field->part.size <= 8;
}

static inline uint64_t low_word(const pk_field *field, const char *at)
{
    uint64_t word = 0;
    for (int i = field->part.size; i-- > 0;) {
        word = word << 8 | (uint8_t)at[i];
    }
    return word;
}

#define LOAD(ctype)                                                                                \
    case sizeof(ctype): {                                                                          \
        ctype whole;                                                                               \
        memcpy(&whole, at, sizeof whole);                                                          \
        bits = whole;                                                                              \
        break;                                                                                     \
    }

uint64_t pk_load_bits(const pk_field *field, const char *at)
{
    const pk_type *type = field->type;
    uint64_t bits = 0;
    if (field->bit_width == 0) {
        switch (type->size) {
            LOAD(uint8_t) LOAD(uint16_t) LOAD(uint32_t) LOAD(uint64_t)
        }
        bits = pk_is_native(type) ? bits : swap_bytes(bits, type->size);
    } else if (is_low_word(field)) {
        bits = low_word(field, at) >> field->bit_offset & UINT64_MAX >> (64 - field->bit_width);
    } else {
        for (int i = 0; i < field->part.size; i++) {
            int shift = byte_shift(field, i);
            uint64_t byte = (uint8_t)at[i];
            bits |= shift < 0 ? byte >> -shift : byte << shift;
        }
        bits &= UINT64_MAX >> (64 - field->bit_width);
    }
    uint64_t sign = type->kind == PK_INT ? (uint64_t)1 << (pk_bit_width(field) - 1) : 0;
    return (bits ^ sign) - sign;
}

#define STORE(ctype)                                                                               \
    case sizeof(ctype): {                                                                          \
        ctype whole = (ctype)bits;                                                                 \
        memcpy(at, &whole, sizeof whole);                                                          \
        break;                                                                                     \
    }

void pk_store_bits(const pk_field *field, char *at, uint64_t bits)
{
    const pk_type *type = field->type;
    if (field->bit_width == 0) {
        bits = pk_is_native(type) ? bits : swap_bytes(bits, type->size);
        switch (type->size) {
            STORE(uint8_t) STORE(uint16_t) STORE(uint32_t) STORE(uint64_t)
        }
        return;
    }
    uint64_t all = UINT64_MAX >> (64 - field->bit_width);
    if (is_low_word(field)) {
        uint64_t word = low_word(field, at);
        word ^= (word ^ bits << field->bit_offset) & all << field->bit_offset;
        for (int left = field->part.size; left > 0; left--, word >>= 8) {
            *at++ = (char)word;
        }
        return;
    }
    for (int i = 0; i < field->part.size; i++) {
        int shift = byte_shift(field, i);
        uint8_t mask = (uint8_t)(shift < 0 ? all << -shift : all >> shift);
        uint8_t byte = (uint8_t)(shift < 0 ? bits << -shift : bits >> shift);
        at[i] = (char)((at[i] & ~mask) | (byte & mask));
    }
}

typedef union {
    float single;
    uint32_t single_bits;
    double wide;
    uint64_t wide_bits;
} float_bits;

double pk_load_float(const pk_field *field, const char *at)
{
    uint64_t bits = pk_load_bits(field, at);
    return field->type->size == 4 ? (float_bits){.single_bits = (uint32_t)bits}.single
                                  : (float_bits){.wide_bits = bits}.wide;
}

bool pk_float_bits(const pk_type *type, double value, uint64_t *bits)
{
    if (type->size == 8) {
        *bits = (float_bits){.wide = value}.wide_bits;
        return true;
    }
    float single = (float)value;
    *bits = (float_bits){.single = single}.single_bits;
    return !isinf(single) || isinf(value);
}

void pk_mark_used_bits(const pk_field *field, char *mask)
{
    const pk_type *type = field->type;
    if (field->bit_width > 0) {
        pk_store_bits(field, mask, UINT64_MAX);
    } else if (pk_is(type, PK_VALUE) || type->kind == PK_LIST) {
        memset(mask, 0xff, (size_t)type->size);
    } else if (type->kind == PK_VARIANT) {
        *mask = (char)0xff;
    }
    for (int32_t i = 0; i < type->field_count; i++) {
        pk_mark_used_bits(&type->fields[i], mask + type->fields[i].part.offset);
    }
    for (int64_t i = 0; type->kind == PK_ARRAY && i < type->length; i++) {
        pk_field element = pk_bare_field(type->element);
        pk_mark_used_bits(&element, mask + i * type->element->size);
    }
}

static bool same_field(const pk_field *field, const char *first, const char *second)
{
    return pk_same_bits(field, first + field->part.offset, second + field->part.offset);
}

bool pk_same_bits(const pk_field *field, const char *first, const char *second)
{
    const pk_type *type = field->type;
    if (field->bit_width > 0) {
        return pk_load_bits(field, first) == pk_load_bits(field, second);
    }
    if (type->kind == PK_BLOB) {
        return pk_string_compare(pk_blob_string(type, first), pk_blob_string(type, second)) == 0;
    }
    if (type->kind == PK_LOCK || type->kind == PK_LIST) {
        return true;
    }
    if (!(type->holds & (PK_HOLDS_PADDING | PK_HOLDS_LOCKS | PK_HOLDS_BLOCKS)) && !type->is_union) {
        return memcmp(first, second, (size_t)type->size) == 0;
    }
    if (type->kind == PK_VARIANT) {
        uint8_t tag = (uint8_t)*first;
        return tag == (uint8_t)*second &&
               (tag >= type->field_count || same_field(&type->fields[tag], first, second));
    }
    bool same = true;
    for (int32_t i = 0; same && i < type->field_count; i++) {
        same = same_field(&type->fields[i], first, second);
    }
    for (int64_t i = 0; same && i < type->length; i++) {
        pk_field element = pk_bare_field(type->element);
        int64_t offset = i * type->element->size;
        same = pk_same_bits(&element, first + offset, second + offset);
    }
    return same;
}

const pk_field *pk_changed_final(const pk_type *type, const char *old, const char *fresh,
                                 const pk_type **parent)
{
    /* Frozen values and list elements are replaced rather than changed. */
    if (!(type->holds & PK_HOLDS_FINALS) || type->is_frozen || type->kind == PK_LIST) {
        return NULL;
    }
    const pk_field *changed = NULL;
    for (int32_t i = 0; !changed && i < type->field_count; i++) {
        const pk_field *field = &type->fields[i];
        if (type->kind == PK_VARIANT && ((uint8_t)*old != i || (uint8_t)*fresh != i)) {
            continue;
        }
        if (field->is_final && !same_field(field, old, fresh)) {
            *parent = type;
            return field;
        }
        int32_t offset = field->part.offset;
        changed = pk_changed_final(field->type, old + offset, fresh + offset, parent);
    }
    for (int64_t i = 0; !changed && i < type->length; i++) {
        int64_t offset = i * type->element->size;
        changed = pk_changed_final(type->element, old + offset, fresh + offset, parent);
    }
    return changed;
}
