/* The loops have no branch on a flag, which would be mispredicted where nulls are scattered. */
#include "optional.h"

#include <string.h>

#include "core/host/host.h"

#ifdef __GNUC__
#define UNROLLED _Pragma("GCC unroll 8")
#else
#define UNROLLED
#endif

/* With a constant `size` of up to 8, this is a load, a mask and a store. */
static inline void copy_or_zero(char *to, const char *from, size_t size, uint64_t flag)
{
    if (size <= sizeof(uint64_t)) {
        uint64_t word = 0;
        memcpy(&word, from, size);
        word &= 0 - flag;
        memcpy(to, &word, size);
    } else if (flag) {
        memcpy(to, from, size);
    } else {
        memset(to, 0, size);
    }
}

static inline void join(pk_optionals to, const uint8_t *flags, const char *values, size_t size)
{
    UNROLLED
    for (int64_t i = 0; i < to.count; i++) {
        char *row = to.rows + i * to.stride;
        uint8_t flag = flags[i];
        row[0] = (char)flag;
        copy_or_zero(row + to.offset, values + (size_t)i * size, size, flag);
    }
}

/* Stores that alternate between two arrays take twice as long, so the flags go eight at a time. */
static inline void split(pk_optionals from, uint8_t *flags, char *values, size_t size)
{
    int64_t i = 0;
    while (i + 8 <= from.count) {
        uint8_t eight[8];
        UNROLLED
        for (int k = 0; k < 8; k++, i++) {
            const char *row = from.rows + i * from.stride;
            eight[k] = (uint8_t)row[0];
            copy_or_zero(values + (size_t)i * size, row + from.offset, size, eight[k] != 0);
        }
        memcpy(flags + i - 8, eight, 8);
    }
    for (; i < from.count; i++) {
        const char *row = from.rows + i * from.stride;
        flags[i] = (uint8_t)row[0];
        copy_or_zero(values + (size_t)i * size, row + from.offset, size, flags[i] != 0);
    }
}

/* Gives the compiler a copy of the loop for each size of number. */
#define BY_SIZE(loop, optionals)                                                                   \
    ((optionals).size == 8   ? loop(optionals, flags, values, 8)                                   \
     : (optionals).size == 4 ? loop(optionals, flags, values, 4)                                   \
     : (optionals).size == 2 ? loop(optionals, flags, values, 2)                                   \
     : (optionals).size == 1 ? loop(optionals, flags, values, 1)                                   \
                             : loop(optionals, flags, values, (size_t)(optionals).size))

void pk_optionals_join(pk_optionals to, const uint8_t *flags, const char *values)
{
    BY_SIZE(join, to);
}

#if defined(__GNUC__) && __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__

typedef uint64_t four_words __attribute__((vector_size(32)));

/* Adjacent rows of a tag and eight bytes, as a pile has them. Row k starts k bytes into word k, so
 * shifts take four rows apart at once. Gives how many rows it has done, and leaves the last, past
 * which it would read. */
WIDEST_VECTORS static int64_t split_adjacent(const char *rows, int64_t count, uint8_t *flags,
                                             char *values)
{
    const four_words down = {0, 8, 16, 24}, up = {56, 48, 40, 32};
    int64_t i = 0;
    for (; i + 4 < count; i += 4, rows += 36) {
        four_words low, high;
        memcpy(&low, rows, sizeof low);
        memcpy(&high, rows + 8, sizeof high);
        four_words is_there = (four_words)((low >> down & 0xff) != 0);
        four_words found = (low >> (down + 8) | high << up) & is_there;
        memcpy(values + 8 * i, &found, sizeof found);
        uint32_t tags = 0;
        for (uint32_t k = 0, word; k < 4; k++) {
            memcpy(&word, rows + 8 * k, sizeof word);
            tags |= word & (0xffu << 8 * k);
        }
        memcpy(flags + i, &tags, sizeof tags);
    }
    return i;
}

#else
#define split_adjacent(rows, count, flags, values) 0
#endif

void pk_optionals_split(pk_optionals from, uint8_t *flags, char *values)
{
    if (from.stride == 9 && from.size == 8) {
        int64_t done = split_adjacent(from.rows, from.count, flags, values);
        from.rows += done * from.stride;
        from.count -= done;
        flags += done;
        values += done * from.size;
    }
    BY_SIZE(split, from);
}
