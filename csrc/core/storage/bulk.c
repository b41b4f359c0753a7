#include "bulk.h"

#include <string.h>

#include "core/bytes.h"
#include "core/number.h"
#include "store.h"

/* Rows at a time: they stay in the cache while each field is compared, and a difference ends it. */
#define BATCH 2048

static bool is_optional(const pk_type *type)
{
    return type->kind == PK_VARIANT && type->field_count == 2 &&
           type->fields[0].type->kind == PK_NONE;
}

/* With `bitwise`, whether equal values also have equal bytes. */
static bool is_plain(const pk_type *type, bool bitwise)
{
    if (type->kind == PK_ARRAY) {
        return is_plain(type->element, bitwise);
    }
    if (type->kind == PK_LIST) {
        return !bitwise && !type->keys && pk_is(type->element, PK_NUMBER | PK_STRING);
    }
    if (is_optional(type)) {
        return !bitwise && is_plain(type->fields[1].type, false);
    }
    if (!pk_is_splittable(type)) {
        return type->kind == PK_INT || type->kind == PK_UINT || type->kind == PK_BYTES ||
               (!bitwise && pk_is(type, PK_NUMBER | PK_STRING));
    }
    bool plain = !bitwise || type->spot_count == 0;
    for (int32_t i = 0; plain && i < type->field_count; i++) {
        plain = is_plain(type->fields[i].type, bitwise);
    }
    return plain;
}

bool pk_compares_in_bulk(const pk_type *type)
{
    return is_plain(type, false);
}

/* `flag` is as wide as `ctype`, which lets the loop over adjacent values vectorise. */
#define DEFINE_COMPARISON(name, ctype, flag, differ)                                               \
    static inline bool name##_by(pk_lane first, pk_lane second, int64_t count)                     \
    {                                                                                              \
        flag differs = 0;                                                                          \
        for (int64_t i = 0; i < count; i++) {                                                      \
            ctype a, b;                                                                            \
            memcpy(&a, pk_lane_at(first, i), sizeof a);                                            \
            memcpy(&b, pk_lane_at(second, i), sizeof b);                                           \
            differs = (differ) ? 1 : differs;                                                      \
        }                                                                                          \
        return differs == 0;                                                                       \
    }                                                                                              \
    WIDEST_VECTORS static bool name(pk_lane first, pk_lane second, int64_t count)                  \
    {                                                                                              \
        const int64_t size = sizeof(ctype);                                                        \
        return first.stride == size && second.stride == size                                       \
                   ? name##_by((pk_lane){first.first, size}, (pk_lane){second.first, size}, count) \
                   : name##_by(first, second, count);                                              \
    }

DEFINE_COMPARISON(floats_equal, float, float, a != b)
DEFINE_COMPARISON(doubles_equal, double, double, a != b)
DEFINE_COMPARISON(bools_equal, uint8_t, uint8_t, !a != !b)
DEFINE_COMPARISON(octets_equal, uint8_t, uint8_t, a != b)
DEFINE_COMPARISON(pairs_equal, uint16_t, uint16_t, a != b)
DEFINE_COMPARISON(halves_equal, uint32_t, uint32_t, a != b)
DEFINE_COMPARISON(words_equal, uint64_t, uint64_t, a != b)

static pk_lane moved(pk_lane lane, int64_t offset)
{
    return (pk_lane){lane.first + offset, lane.stride};
}

/* Values up to this size are compared a word at a time, across all the rows. */
#define FEW_WORDS 32

/* The size of the words that cover a value, of which the last two may overlap. */
static int64_t word_size(int64_t size)
{
    return size >= 8 ? 8 : size >= 4 ? 4 : size >= 2 ? 2 : size;
}

static int64_t word_offset(int64_t covered, int64_t size)
{
    return covered + word_size(size) <= size ? covered : size - word_size(size);
}

static bool bytes_equal(pk_lane first, pk_lane second, int64_t size, int64_t count)
{
    if (first.first == second.first && first.stride == second.stride) {
        return true;
    }
    if (first.stride == size && second.stride == size) {
        return memcmp(first.first, second.first, (size_t)(size * count)) == 0;
    }
    static bool (*const by_word[])(pk_lane, pk_lane, int64_t) = {
        [1] = octets_equal, [2] = pairs_equal, [4] = halves_equal, [8] = words_equal};
    bool equal = true;
    if (size <= FEW_WORDS) {
        for (int64_t covered = 0; equal && covered < size; covered += word_size(size)) {
            int64_t offset = word_offset(covered, size);
            equal = by_word[word_size(size)](moved(first, offset), moved(second, offset), count);
        }
        return equal;
    }
    for (int64_t i = 0; equal && i < count; i++) {
        equal = memcmp(pk_lane_at(first, i), pk_lane_at(second, i), (size_t)size) == 0;
    }
    return equal;
}

/* A bitfield, or a float in the other byte order. */
static bool numbers_equal(const pk_field *field, const char *first, const char *second)
{
    if (field->type->kind == PK_FLOAT) {
        return pk_load_float(field, first) == pk_load_float(field, second);
    }
    uint64_t a = pk_load_bits(field, first), b = pk_load_bits(field, second);
    return field->type->kind == PK_BOOL ? !a == !b : a == b;
}

static bool strings_equal(const pk_type *type, pk_lane first, pk_lane second, int64_t count)
{
    bool equal = true;
    for (int64_t i = 0; equal && i < count; i++) {
        pk_string one = pk_string_at(type, pk_lane_at(first, i));
        equal = pk_string_compare(one, pk_string_at(type, pk_lane_at(second, i))) == 0;
    }
    return equal;
}

static bool lanes_equal(const pk_field *field, pk_lane first, pk_lane second, int64_t count);

static bool optionals_equal(const pk_type *type, pk_lane first, pk_lane second, int64_t count)
{
    const pk_field *member = &type->fields[1];
    pk_lane one = moved(first, member->part.offset), other = moved(second, member->part.offset);
    bool equal = bytes_equal(first, second, 1, count);
    if (!equal || lanes_equal(member, one, other, count)) {
        return equal;
    }
    /* Others' bytes may have anything behind a None. */
    for (int64_t i = 0; equal && i < count; i++) {
        equal = *pk_lane_at(first, i) == 0 ||
                lanes_equal(member, moved(one, i * one.stride), moved(other, i * other.stride), 1);
    }
    return equal;
}

static bool lists_equal(const pk_type *type, pk_lane first, pk_lane second, int64_t count)
{
    const pk_field item = pk_bare_field(type->element);
    const int64_t size = item.type->size;
    const bool is_bitwise = is_plain(item.type, true);
    bool equal = true;
    for (int64_t i = 0; equal && i < count; i++) {
        pk_span one = pk_list_span(type, (pk_list *)pk_lane_at(first, i));
        pk_span other = pk_list_span(type, (pk_list *)pk_lane_at(second, i));
        equal = one.length == other.length &&
                (is_bitwise ? memcmp(one.rows, other.rows, (size_t)(one.length * size)) == 0
                            : lanes_equal(&item, (pk_lane){one.rows, size},
                                          (pk_lane){other.rows, size}, one.length));
    }
    return equal;
}

/* The lanes are at the field's first byte. */
static bool lanes_equal(const pk_field *field, pk_lane first, pk_lane second, int64_t count)
{
    const pk_type *type = field->type;
    bool equal = true;
    if (field->bit_width && bytes_equal(first, second, field->part.size, count)) {
        return true;
    }
    if (field->bit_width || (type->kind == PK_FLOAT && !pk_is_native(type))) {
        for (int64_t i = 0; equal && i < count; i++) {
            equal = numbers_equal(field, pk_lane_at(first, i), pk_lane_at(second, i));
        }
    } else if (is_plain(type, true)) {
        equal = bytes_equal(first, second, type->size, count);
    } else if (pk_is(type, PK_STRING)) {
        equal = bytes_equal(first, second, type->size, count) ||
                strings_equal(type, first, second, count);
    } else if (is_optional(type)) {
        equal = (is_plain(type->fields[1].type, true) && first.stride == type->size &&
                 bytes_equal(first, second, type->size, count)) ||
                optionals_equal(type, first, second, count);
    } else if (type->kind == PK_FLOAT) {
        equal = (type->size == 4 ? floats_equal : doubles_equal)(first, second, count);
    } else if (type->kind == PK_BOOL) {
        equal = bools_equal(first, second, count);
    } else if (type->kind == PK_LIST) {
        equal = lists_equal(type, first, second, count);
    } else if (type->kind == PK_ARRAY) {
        pk_field item = pk_bare_field(type->element);
        for (int64_t i = 0, size = item.type->size; equal && i < count; i++) {
            equal = lanes_equal(&item, (pk_lane){pk_lane_at(first, i), size},
                                (pk_lane){pk_lane_at(second, i), size}, type->length);
        }
    } else {
        for (int32_t i = 0; equal && i < type->field_count; i++) {
            int64_t offset = type->fields[i].part.offset;
            equal =
                lanes_equal(&type->fields[i], moved(first, offset), moved(second, offset), count);
        }
    }
    return equal;
}

/* `field` is placed within the spans' own type, however deep in it it lies. */
static bool fields_equal(pk_field field, const pk_span *first, const pk_span *second)
{
    if (field.part.size == 0) {
        return true;
    }
    if (!pk_is_splittable(field.type) || !(first->columns || second->columns)) {
        return lanes_equal(&field, pk_span_lane(first, &field.part),
                           pk_span_lane(second, &field.part), first->length);
    }
    bool equal = true;
    for (int32_t i = 0; equal && i < field.type->field_count; i++) {
        pk_field inner = field.type->fields[i];
        inner.part.offset += field.part.offset;
        inner.part.column += field.part.column;
        equal = fields_equal(inner, first, second);
    }
    return equal;
}

static bool are_same_rows(const pk_span *first, const pk_span *second)
{
    const pk_part *whole = &first->type->whole;
    return !first->columns && !second->columns && first->step == 1 && second->step == 1 &&
           memcmp(pk_span_lane(first, whole).first, pk_span_lane(second, whole).first,
                  (size_t)(first->length * whole->size)) == 0;
}

bool pk_spans_equal(const pk_span *first, const pk_span *second)
{
    pk_field whole = pk_bare_field(first->type);
    whole.part.column = 0;
    bool equal = true;
    for (int64_t done = 0; equal && done < first->length; done += BATCH) {
        int64_t count = first->length - done < BATCH ? first->length - done : BATCH;
        pk_span one = pk_subspan(*first, done, 1, count),
                other = pk_subspan(*second, done, 1, count);
        /* Rows are read sooner whole than field by field. Only a NaN then differs from itself. */
        bool is_same = pk_is_splittable(whole.type) && are_same_rows(&one, &other);
        equal = fields_equal(whole, &one, is_same ? &one : &other);
    }
    return equal;
}

/* A word that every value equal to the wanted one shares with it. */
typedef struct {
    int64_t offset;
    int64_t size;   /* 1, 2, 4 or 8, or else 0 where there is no such word */
    bool is_enough; /* no other value has it */
} clue;

/* Names tend to differ at their ends. */
static clue clue_in_string(const pk_type *type, const char *wanted)
{
    if (type->kind == PK_BLOB && pk_blob_is_moved(type, wanted)) {
        return (clue){offsetof(pk_moved_blob, low_length), 4};
    }
    int64_t length = pk_string_at(type, wanted).length;
    return (clue){length - word_size(length), word_size(length)};
}

static clue clue_in(const pk_type *type, const char *wanted)
{
    if (is_optional(type) && *wanted == 0) {
        return (clue){0, 1, true};
    }
    if (is_optional(type)) {
        clue inner = clue_in(type->fields[1].type, wanted + type->payload_offset);
        return (clue){type->payload_offset + inner.offset, inner.size};
    }
    if (pk_is(type, PK_STRING)) {
        return clue_in_string(type, wanted);
    }
    pk_field whole = pk_bare_field(type);
    double real = type->kind == PK_FLOAT ? pk_load_float(&whole, wanted) : 1;
    bool has_many_forms = real == 0 || real != real || (type->kind == PK_BOOL && *wanted);
    return has_many_forms ? (clue){0, 0} : (clue){0, type->size, true};
}

/* Fewer than fit in a byte, so that the count can be as narrow as the words. */
#define SEARCHED 224

#define DEFINE_COUNT(ctype)                                                                        \
    static inline int64_t count_##ctype##_by(pk_lane lane, ctype word, int64_t count)              \
    {                                                                                              \
        ctype found = 0;                                                                           \
        for (int64_t i = 0; i < count; i++) {                                                      \
            ctype each;                                                                            \
            memcpy(&each, pk_lane_at(lane, i), sizeof each);                                       \
            found += each == word;                                                                 \
        }                                                                                          \
        return (int64_t)found;                                                                     \
    }                                                                                              \
    WIDEST_VECTORS static int64_t count_##ctype(pk_lane lane, const char *wanted, int64_t count)   \
    {                                                                                              \
        ctype word;                                                                                \
        memcpy(&word, wanted, sizeof word);                                                        \
        return lane.stride == sizeof word                                                          \
                   ? count_##ctype##_by((pk_lane){lane.first, sizeof word}, word, count)           \
                   : count_##ctype##_by(lane, word, count);                                        \
    }

DEFINE_COUNT(uint8_t)
DEFINE_COUNT(uint16_t)
DEFINE_COUNT(uint32_t)
DEFINE_COUNT(uint64_t)

static int64_t count_with_clue(pk_lane lane, const char *wanted, clue clue, int64_t count)
{
    static int64_t (*const counts[])(pk_lane, const char *, int64_t) = {
        [1] = count_uint8_t, [2] = count_uint16_t, [4] = count_uint32_t, [8] = count_uint64_t};
    return clue.size ? counts[clue.size](moved(lane, clue.offset), wanted + clue.offset, count)
                     : count;
}

/* How many equal `wanted` or, with `finds`, the index of the first. */
static int64_t search(const pk_span *span, const char *wanted, bool finds)
{
    const pk_field whole = pk_bare_field(span->type);
    const pk_lane all = pk_span_lane(span, &whole.part), one = {(char *)wanted, 0};
    const clue clue = clue_in(span->type, wanted);
    int64_t total = 0;
    for (int64_t done = 0; done < span->length; done += SEARCHED) {
        int64_t count = span->length - done < SEARCHED ? span->length - done : SEARCHED;
        pk_lane lane = moved(all, done * all.stride);
        int64_t suspects = count_with_clue(lane, wanted, clue, count);
        if (clue.is_enough && !finds) {
            total += suspects;
            continue;
        }
        for (int64_t i = 0; suspects > 0 && i < count; i++) {
            pk_lane each = moved(lane, i * lane.stride);
            bool is_suspect = count_with_clue(each, wanted, clue, 1);
            suspects -= is_suspect;
            total += is_suspect && (clue.is_enough || lanes_equal(&whole, each, one, 1));
            if (finds && total > 0) {
                return done + i;
            }
        }
    }
    return finds ? -1 : total;
}

int64_t pk_find_value(const pk_span *span, const char *wanted)
{
    return search(span, wanted, true);
}

int64_t pk_count_value(const pk_span *span, const char *wanted)
{
    if (span->type->kind == PK_BOOL && *wanted) {
        return span->length - search(span, &(char){0}, false);
    }
    return search(span, wanted, false);
}

/* Rows at a time: they stay in the nearest cache while each word is compared. */
#define MARKED 512

/* Clears the mark of each value that lacks the word, and tells whether any mark is left. */
#define DEFINE_NARROWING(ctype)                                                                    \
    static bool narrow_##ctype(uint8_t *restrict marks, pk_lane lane, const char *wanted,          \
                               int64_t count)                                                      \
    {                                                                                              \
        ctype word, each;                                                                          \
        memcpy(&word, wanted, sizeof word);                                                        \
        for (int64_t i = 0; i < count; i++) {                                                      \
            memcpy(&each, pk_lane_at(lane, i), sizeof each);                                       \
            marks[i] &= each == word;                                                              \
        }                                                                                          \
        return memchr(marks, 1, (size_t)count) != NULL;                                            \
    }

DEFINE_NARROWING(uint8_t)
DEFINE_NARROWING(uint16_t)
DEFINE_NARROWING(uint32_t)
DEFINE_NARROWING(uint64_t)

static bool narrow(uint8_t *marks, pk_lane lane, const char *wanted, clue clue, int64_t count)
{
    static bool (*const by_word[])(uint8_t *, pk_lane, const char *, int64_t) = {
        [1] = narrow_uint8_t, [2] = narrow_uint16_t, [4] = narrow_uint32_t, [8] = narrow_uint64_t};
    return clue.size == 0 ||
           by_word[clue.size](marks, moved(lane, clue.offset), wanted + clue.offset, count);
}

/* Whether a string can be stored in no other bytes than these. */
static bool has_one_form(const pk_type *type, const char *at)
{
    return type->kind == PK_BLOB ? !pk_blob_is_moved(type, at) : !type->pad && !type->is_terminated;
}

void pk_mark_strings(uint8_t *marks, const pk_type *type, pk_lane all, int64_t length,
                     const char *wanted)
{
    const clue first = clue_in_string(type, wanted);
    const int64_t size = type->size;
    const bool by_words = size <= FEW_WORDS && has_one_form(type, wanted);
    for (int64_t done = 0; done < length; done += MARKED, marks += MARKED) {
        int64_t count = length - done < MARKED ? length - done : MARKED;
        pk_lane lane = moved(all, done * all.stride);
        memset(marks, 1, (size_t)count);
        bool any = narrow(marks, lane, wanted, first, count);
        for (int64_t covered = 0; by_words && any && covered < size; covered += word_size(size)) {
            clue next = {word_offset(covered, size), word_size(size)};
            any = narrow(marks, lane, wanted, next, count);
        }
        for (int64_t i = 0; !by_words && any && i < count; i++) {
            marks[i] = marks[i] && strings_equal(type, moved(lane, i * lane.stride),
                                                 (pk_lane){(char *)wanted, 0}, 1);
        }
    }
}

bool pk_all_ascii(pk_lane lane, int64_t size, int64_t count)
{
    if (lane.stride == size) {
        size *= count;
        count = 1;
    }
    uint64_t bits = 0;
    for (int64_t i = 0; i < count; i++) {
        const char *at = pk_lane_at(lane, i), *end = at + size;
        for (uint64_t eight; end - at >= 8; at += 8) {
            memcpy(&eight, at, 8);
            bits |= eight;
        }
        for (; at < end; at++) {
            bits |= (uint8_t)*at;
        }
    }
    return (bits & UINT64_C(0x8080808080808080)) == 0;
}

void pk_copy_bitfields(const pk_field *field, pk_lane to, pk_lane from, int64_t count)
{
    char own[16] = {0};
    pk_store_bits(field, own, UINT64_MAX);
    for (int32_t b = 0; b < field->part.size; b++) {
        const char mask = own[b];
        PK_UNROLLED
        for (int64_t i = 0; i < count; i++) {
            char *byte = pk_lane_at(to, i) + b;
            *byte = (char)((*byte & ~mask) | (pk_lane_at(from, i)[b] & mask));
        }
    }
}

static pk_extent extent_of(const pk_span *span)
{
    int32_t count;
    const pk_part *parts = pk_span_parts(span, &count);
    pk_extent found = {UINTPTR_MAX, 0};
    for (int32_t c = 0; c < count; c++) {
        pk_extent each = pk_lane_extent(pk_span_lane(span, &parts[c]), parts[c].size, span->length);
        found.low = each.low < found.low ? each.low : found.low;
        found.high = each.high > found.high ? each.high : found.high;
    }
    return found;
}

bool pk_span_overwrite(const pk_span *to, const pk_span *from)
{
    if (to->length == 0) {
        return true;
    }
    if (pk_is_shift(to, from)) {
        pk_span_move(to, 0, from->start - to->start, to->length);
        return true;
    }
    if (!to->columns && !from->columns && to->step == 1 && from->step == 1) {
        const pk_part *whole = &to->type->whole;
        memmove(pk_span_lane(to, whole).first, pk_span_lane(from, whole).first,
                (size_t)(to->length * whole->size));
        return true;
    }
    if (pk_extents_meet(extent_of(to), extent_of(from))) {
        return false;
    }
    pk_span_copy(to, from);
    return true;
}
