#include "decimal.h"

#include <string.h>

#include "core/host/host.h"

/* Appends the digits at `*text` to `*number`, and gives how many there were, or -1. */
static int take_digits(const char **text, int64_t *number)
{
    int taken = 0;
    for (; **text >= '0' && **text <= '9'; ++*text, taken++) {
        if (*number > PK_DECIMAL_LARGEST / 10 || taken > 2 * PK_DECIMAL_DIGITS) {
            return -1;
        }
        *number = *number * 10 + (**text - '0');
    }
    return taken;
}

bool pk_decimal_parse(const char *text, int64_t *count, int *scale)
{
    bool is_negative = *text == '-';
    int64_t magnitude = 0, exponent = 0;
    int places = 0;
    text += is_negative;
    if (take_digits(&text, &magnitude) <= 0) {
        return false;
    }
    if (*text == '.') {
        text++;
        places = take_digits(&text, &magnitude);
    }
    if ((*text == 'E' || *text == 'e') && (text[1] == '+' || text[1] == '-')) {
        bool is_below_one = text[1] == '-';
        text += 2;
        if (take_digits(&text, &exponent) <= 0 || exponent > 2 * PK_DECIMAL_DIGITS) {
            return false;
        }
        exponent = is_below_one ? -exponent : exponent;
    }
    *count = is_negative ? -magnitude : magnitude;
    *scale = places - (int)exponent;
    return places >= 0 && *text == '\0';
}

static inline bool lies_within(int64_t count, int64_t most)
{
    return -most <= count && count <= most;
}

bool pk_decimal_rescale(int64_t *count, int from, int to)
{
    for (; from < to && lies_within(*count, PK_DECIMAL_LARGEST / 10); from++) {
        *count *= 10;
    }
    for (; from > to && *count % 10 == 0; from--) {
        *count /= 10;
    }
    return from == to && lies_within(*count, PK_DECIMAL_LARGEST);
}

static inline uint64_t word_at(const char *at)
{
    uint64_t word;
    memcpy(&word, at, sizeof word);
    return word;
}

/* Has its top bit set if the count has too many digits. With no branch, so that loops vectorise. */
static inline uint64_t excess_of(uint64_t count)
{
    return (PK_DECIMAL_LARGEST - count) | (PK_DECIMAL_LARGEST + count);
}

/* Which of a wide integer's words holds the low bits. */
static inline int64_t lowest_of(int64_t words)
{
    const union {
        uint16_t number;
        char first;
    } probe = {1};
    return probe.first ? 0 : words - 1;
}

static inline bool widen(char *restrict wide, const char *restrict counts, int64_t stride,
                         int64_t length)
{
    uint64_t excess = 0;
    for (int64_t i = 0; i < length; i++) {
        uint64_t count = word_at(counts + i * stride), sign = 0 - (count >> 63);
        memcpy(wide + 16 * i + 8 * lowest_of(2), &count, 8);
        memcpy(wide + 16 * i + 8 * (1 - lowest_of(2)), &sign, 8);
        excess |= excess_of(count);
    }
    return excess >> 63 == 0;
}

WIDEST_VECTORS static bool widen_adjacent(char *restrict wide, const char *restrict counts,
                                          int64_t length)
{
    return widen(wide, counts, 8, length);
}

bool pk_decimals_widen(char *wide, const char *counts, int64_t stride, int64_t length)
{
    return stride == 8 ? widen_adjacent(wide, counts, length) : widen(wide, counts, stride, length);
}

static inline bool narrow(char *restrict counts, int64_t stride, const char *restrict wide,
                          int64_t words, int64_t length)
{
    uint64_t excess = 0, stray = 0;
    for (int64_t i = 0; i < length; i++, wide += 8 * words) {
        uint64_t count = word_at(wide + 8 * lowest_of(words)), sign = 0 - (count >> 63);
        for (int64_t word = 0; word < words; word++) {
            stray |= word == lowest_of(words) ? 0 : word_at(wide + 8 * word) ^ sign;
        }
        memcpy(counts + i * stride, &count, 8);
        excess |= excess_of(count);
    }
    return (excess >> 63 | stray) == 0;
}

/* With a test that is only sufficient, and takes half the instructions. */
WIDEST_VECTORS static bool narrow_small(char *restrict counts, const char *restrict wide,
                                        int64_t length)
{
    uint64_t sizes = 0, signs = 0;
    for (int64_t i = 0; i < length; i++) {
        uint64_t count = word_at(wide + 16 * i + 8 * lowest_of(2));
        uint64_t sign = word_at(wide + 16 * i + 8 * (1 - lowest_of(2)));
        memcpy(counts + 8 * i, &count, 8);
        sizes |= count ^ sign;
        signs |= sign + 1;
    }
    return (sizes >> 59 | signs >> 1) == 0;
}

bool pk_decimals_narrow(char *counts, int64_t stride, const char *wide, int64_t width,
                        int64_t length)
{
    if (width == 16 && stride == 8 && narrow_small(counts, wide, length)) {
        return true;
    }
    if (width != 4) {
        return width == 16 ? narrow(counts, stride, wide, 2, length)
                           : narrow(counts, stride, wide, width / 8, length);
    }
    for (int64_t i = 0; i < length; i++) {
        int32_t small;
        memcpy(&small, wide + 4 * i, 4);
        memcpy(counts + i * stride, &(int64_t){small}, 8);
    }
    return true;
}
