/* When two keys of a table are equal, and what they hash to.
 *
 * A key is tidied before it is hashed, compared or stored. For most types its bytes then decide. */
#ifndef PK_KEYS_H
#define PK_KEYS_H

#include <string.h>

#include "core/layout.h"

/* Secret, so that nobody can choose keys that collide. */
typedef struct {
    uint64_t start;
    uint64_t factor;
} pk_seed;

/* The host fills it with random bits before the first table is made. */
extern pk_seed pk_hash_seed;

#define PK_GOLDEN UINT64_C(0x9e3779b97f4a7c15)

/* The two halves of the whole product, folded together. */
static inline uint64_t pk_fold(uint64_t first, uint64_t second)
{
#ifdef __SIZEOF_INT128__
    __uint128_t product = (__uint128_t)first * second;
    return (uint64_t)product ^ (uint64_t)(product >> 64);
#else
    uint64_t a = (uint32_t)first, b = first >> 32, c = (uint32_t)second, d = second >> 32;
    uint64_t middle = b * c + (a * c >> 32), carried = a * d + (uint32_t)middle;
    return (first * second) ^ (b * d + (middle >> 32) + (carried >> 32));
#endif
}

static inline uint64_t pk_mix_word(uint64_t state, uint64_t word)
{
    return pk_fold(state ^ word, pk_hash_seed.factor);
}

/* The last factor is fixed: some random ones spread keys that count up badly. */
static inline uint64_t pk_hash_finish(uint64_t state)
{
    return pk_fold(state, PK_GOLDEN);
}

/* Eight bytes at a time, and a shorter rest as a little-endian number. */
static inline uint64_t pk_hash_bytes(uint64_t state, const char *bytes, int64_t size)
{
    uint64_t word = 0;
    for (; size > 8; size -= 8, bytes += 8) {
        memcpy(&word, bytes, 8);
        state = pk_mix_word(state, word);
    }
    if (size == 8) {
        memcpy(&word, bytes, 8);
    } else {
        for (word = 0; size-- > 0;) {
            word = word << 8 | (uint8_t)bytes[size];
        }
    }
    return pk_hash_finish(state ^ word);
}

/* PK_KEYS_BY_BYTES or PK_KEYS_BY_VALUE, for a type that holds no references or lists. */
pk_keys pk_keys_for(const pk_type *type);
/* Gives one form to bytes that reading does not tell apart. False if the key holds a NaN. */
bool pk_key_tidy(const pk_type *type, char *key);
/* For PK_KEYS_BY_VALUE. */
uint64_t pk_key_hash(const pk_type *type, const char *key);
bool pk_keys_equal(const pk_type *type, const char *first, const char *second);

#endif
