/* A radix sort, lowest digit first. Each number maps to an unsigned key of the same order. Key
 * bits and index share one word, so a pass moves 8 bytes an entry; a key too wide for that is
 * sorted in rounds, from its low bits up. Strings go by a few of their bytes, and ties are then
 * merged. */
#include "sort.h"

#include <math.h>
#include <string.h>

#include "core/bytes.h"
#include "core/number.h"

#define TOP_BIT ((uint64_t)1 << 63)
#define DIGIT_BITS 11

#define STRING_KEY_BYTES 7

typedef struct {
    pk_lane lane;
    const pk_field *field;
    bool reverse;
    int64_t shared; /* bytes with which every string begins */
} Keys;

static pk_string string_of(const Keys *by, int64_t index)
{
    return pk_string_at(by->field->type, pk_lane_at(by->lane, index));
}

/* The first bytes that can differ, and then how many there are, counting no further than one more.
 */
static uint64_t string_key(pk_string string, int64_t shared)
{
    int64_t left = string.length - shared;
    uint64_t key = (uint64_t)(left <= STRING_KEY_BYTES ? left : STRING_KEY_BYTES + 1);
    for (int64_t i = 0; i < left && i < STRING_KEY_BYTES; i++) {
        key |= (uint64_t)(uint8_t)string.data[shared + i] << (56 - 8 * i);
    }
    return key;
}

static uint64_t sort_key(const Keys *by, int64_t index)
{
    const pk_field *field = by->field;
    bool reverse = by->reverse;
    if (pk_is(field->type, PK_STRING)) {
        return string_key(string_of(by, index), by->shared) ^ (reverse ? UINT64_MAX : 0);
    }
    const char *at = pk_lane_at(by->lane, index);
    uint64_t key = pk_load_bits(field, at), all = UINT64_MAX;
    if (field->type->kind == PK_FLOAT) {
        uint64_t sign = (uint64_t)1 << (pk_bit_width(field) - 1);
        double value = pk_load_float(field, at);
        all = sign | (sign - 1);
        if (isnan(value)) {
            return all;
        }
        key = value == 0 ? sign : key & sign ? key ^ all : key | sign;
    } else if (field->type->kind == PK_BOOL) {
        key = key != 0;
    } else if (field->type->kind == PK_INT) {
        key ^= TOP_BIT;
    }
    return reverse ? key ^ all : key;
}

static int bits_needed(uint64_t largest)
{
    int bits = 0;
    while (bits < 64 && largest >> bits) {
        bits++;
    }
    return bits;
}

/* Sorts by `width` bits from `shift` up. Returns whichever of the two arrays holds the result. */
static uint64_t *sort_words(uint64_t *words, uint64_t *spare, int64_t count, int shift, int width)
{
    int most = count < 4096 ? 8 : DIGIT_BITS;
    for (int passes = (width + most - 1) / most; passes > 0; passes--) {
        int digit = (width + passes - 1) / passes;
        uint64_t mask = ((uint64_t)1 << digit) - 1;
        int64_t starts[1 << DIGIT_BITS], total = 0;
        memset(starts, 0, sizeof(int64_t) << digit);
        for (int64_t i = 0; i < count; i++) {
            starts[words[i] >> shift & mask]++;
        }
        for (uint64_t bucket = 0; bucket <= mask; bucket++) {
            int64_t size = starts[bucket];
            starts[bucket] = total;
            total += size;
        }
        for (int64_t i = 0; i < count; i++) {
            spare[starts[words[i] >> shift & mask]++] = words[i];
        }
        uint64_t *sorted = spare;
        spare = words;
        words = sorted;
        shift += digit;
        width -= digit;
    }
    return words;
}

static bool is_in_order(const Keys *by, int64_t first, int64_t second)
{
    int order = pk_string_compare(string_of(by, first), string_of(by, second));
    return by->reverse ? order >= 0 : order <= 0;
}

static void merge_sort(const Keys *by, int64_t *order, int64_t count, int64_t *spare)
{
    int64_t half = count / 2;
    if (half == 0) {
        return;
    }
    merge_sort(by, order, half, spare);
    merge_sort(by, order + half, count - half, spare);
    if (is_in_order(by, order[half - 1], order[half])) {
        return;
    }
    memcpy(spare, order, (size_t)half * sizeof *order);
    for (int64_t left = 0, right = half, to = 0; left < half; to++) {
        bool takes_left = right == count || is_in_order(by, spare[left], order[right]);
        order[to] = takes_left ? spare[left++] : order[right++];
    }
}

/* Sorts each run of strings that have one key. */
static void break_ties(const Keys *by, int64_t *order, int64_t count, int64_t *spare)
{
    for (int64_t start = 0, end; start < count; start = end) {
        uint64_t key = sort_key(by, order[start]);
        for (end = start + 1; end < count && sort_key(by, order[end]) == key; end++) {
        }
        if (string_of(by, order[start]).length > by->shared + STRING_KEY_BYTES) {
            merge_sort(by, order + start, end - start, spare);
        }
    }
}

/* Finds what the strings share, and gives the length of the longest. */
static int64_t measure_strings(Keys *by, const int64_t *order, int64_t count)
{
    pk_string first = string_of(by, order[0]);
    int64_t shared = first.length, longest = 0;
    for (int64_t i = 0; i < count; i++) {
        pk_string string = string_of(by, order[i]);
        int64_t same = 0;
        while (same < shared && same < string.length && string.data[same] == first.data[same]) {
            same++;
        }
        shared = same;
        longest = string.length > longest ? string.length : longest;
    }
    by->shared = shared;
    return longest;
}

/* Moves the entries for None and NaN to the end, stably, and gives how many others there are. */
static int64_t put_missing_last(const Keys *by, pk_lane tags, int64_t *order, int64_t count,
                                int64_t *spare)
{
    bool is_float = by->field->type->kind == PK_FLOAT;
    int64_t present = 0;
    for (int64_t i = 0; i < count; i++) {
        int64_t index = order[i];
        bool is_nan = is_float && isnan(pk_load_float(by->field, pk_lane_at(by->lane, index)));
        order[present] = spare[i - present] = index;
        present += (*pk_lane_at(tags, index) != 0) & !is_nan;
    }
    memcpy(order + present, spare, (size_t)(count - present) * sizeof *order);
    return present;
}

pk_status pk_order_by(int64_t *order, int64_t count, pk_lane lane, const pk_field *field,
                      bool reverse, const pk_lane *tags)
{
    if (count < 2) {
        return PK_OK;
    }
    uint64_t *keys = pk_allocate(count, sizeof *keys, false), *indices = (uint64_t *)order;
    if (keys == NULL) {
        return PK_NO_MEMORY;
    }
    Keys by = {lane, field, reverse, 0};
    int index_bits = bits_needed((uint64_t)count - 1);
    if (tags != NULL && (count = put_missing_last(&by, *tags, order, count, (int64_t *)keys)) < 2) {
        pk_host.free(keys);
        return PK_OK;
    }
    int64_t longest = pk_is(field->type, PK_STRING) ? measure_strings(&by, order, count) : 0;
    uint64_t lowest = UINT64_MAX, highest = 0, varying = 0;
    for (int64_t i = 0; i < count; i++) {
        keys[i] = sort_key(&by, order[i]);
        varying |= keys[i] ^ keys[0];
        lowest = keys[i] < lowest ? keys[i] : lowest;
        highest = keys[i] > highest ? keys[i] : highest;
    }
    int key_bits = bits_needed(highest - lowest);
    int room = 64 - index_bits;
    int alike = varying ? bits_needed(varying & -varying) - 1 : 0; /* low bits that never differ */
    for (int done = alike; done < key_bits; done += room) {
        for (int64_t i = 0; i < count; i++) {
            uint64_t key = done > alike ? sort_key(&by, order[i]) : keys[i];
            keys[i] = (key - lowest) >> done << index_bits | indices[i];
        }
        int width = key_bits - done < room ? key_bits - done : room;
        const uint64_t *sorted = sort_words(keys, indices, count, index_bits, width);
        for (int64_t i = 0; i < count; i++) {
            indices[i] = sorted[i] & (UINT64_MAX >> room);
        }
    }
    if (longest > by.shared + STRING_KEY_BYTES) {
        break_ties(&by, order, count, (int64_t *)keys);
    }
    pk_host.free(keys);
    return PK_OK;
}

/* SplitMix64. */
static uint64_t next_random(uint64_t *state)
{
    uint64_t bits = *state += 0x9e3779b97f4a7c15u;
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9u;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111ebu;
    return bits ^ bits >> 31;
}

void pk_shuffle(int64_t *order, int64_t count, uint64_t seed)
{
    for (int64_t i = count - 1; i > 0; i--) {
        int64_t other = (int64_t)(next_random(&seed) % (uint64_t)(i + 1)), held = order[i];
        order[i] = order[other];
        order[other] = held;
    }
}
