/* A radix sort, lowest digit first. Each number maps to an unsigned key of the same order. Key
 * bits and index share one word, so a pass moves 8 bytes an entry; a key too wide for that is
 * sorted in rounds, from its low bits up. */
#include "sort.h"

#include <math.h>
#include <string.h>

#include "number.h"

#define TOP_BIT ((uint64_t)1 << 63)
#define DIGIT_BITS 11

static uint64_t sort_key(const pk_field *field, const char *at, bool reverse)
{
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

pk_status pk_order_by(int64_t *order, int64_t count, pk_lane lane, const pk_field *field,
                      bool reverse)
{
    if (count < 2) {
        return PK_OK;
    }
    uint64_t *keys = pk_allocate(count, sizeof *keys, false), *indices = (uint64_t *)order;
    if (keys == NULL) {
        return PK_NO_MEMORY;
    }
    uint64_t lowest = UINT64_MAX, highest = 0;
    for (int64_t i = 0; i < count; i++) {
        keys[i] = sort_key(field, pk_lane_at(lane, order[i]), reverse);
        lowest = keys[i] < lowest ? keys[i] : lowest;
        highest = keys[i] > highest ? keys[i] : highest;
    }
    int index_bits = bits_needed((uint64_t)count - 1), key_bits = bits_needed(highest - lowest);
    int room = 64 - index_bits;
    for (int done = 0; done < key_bits; done += room) {
        for (int64_t i = 0; i < count; i++) {
            uint64_t key = done ? sort_key(field, pk_lane_at(lane, order[i]), reverse) : keys[i];
            keys[i] = (key - lowest) >> done << index_bits | indices[i];
        }
        int width = key_bits - done < room ? key_bits - done : room;
        const uint64_t *sorted = sort_words(keys, indices, count, index_bits, width);
        for (int64_t i = 0; i < count; i++) {
            indices[i] = sorted[i] & (UINT64_MAX >> room);
        }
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
