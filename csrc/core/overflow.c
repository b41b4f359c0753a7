#include "overflow.h"

#include <string.h>

/* NumPy picks its loops for the processor, so to keep up with them these must too. */
#if defined(__x86_64__) && defined(__GLIBC__) && defined(__GNUC__) && !defined(__clang__)
#define WIDEST_VECTORS __attribute__((target_clones("avx2", "default")))
#else
#define WIDEST_VECTORS
#endif

/* Each loop is built for adjacent values, which vectorises, and for any stride. None leaves early,
 * since the usual answer takes every value. */
#define DEFINE_SCAN(name, ctype, flag, test)                                                       \
    static inline bool name##_by(pk_lane first, pk_lane second, int64_t count, ctype low,          \
                                 ctype width)                                                      \
    {                                                                                              \
        flag found = 0;                                                                            \
        for (int64_t i = 0; i < count; i++) {                                                      \
            ctype a, b;                                                                            \
            memcpy(&a, pk_lane_at(first, i), sizeof a);                                            \
            memcpy(&b, pk_lane_at(second, i), sizeof b);                                           \
            found |= (flag)(test);                                                                 \
        }                                                                                          \
        return found != 0;                                                                         \
    }                                                                                              \
    WIDEST_VECTORS static bool name(pk_lane first, pk_lane second, int64_t count, uint64_t low, \
                                       uint64_t width)                                             \
    {                                                                                              \
        const int64_t size = sizeof(ctype);                                                        \
        return first.stride == size && second.stride == size                                       \
                   ? name##_by((pk_lane){first.first, size}, (pk_lane){second.first, size}, count, \
                               (ctype)low, (ctype)width)                                           \
                   : name##_by(first, second, count, (ctype)low, (ctype)width);                    \
    }

#define TOP_BIT(bits) ((uint##bits##_t)1 << (bits - 1))
#define DEFINE_WRAPPING_SCAN(name, bits, test)                                                     \
    DEFINE_SCAN(name##bits, uint##bits##_t, uint##bits##_t, test)
#define DEFINE_SCANS(bits)                                                                         \
    DEFINE_WRAPPING_SCAN(outside, bits, -((uint##bits##_t)(a - low) > width))                      \
    DEFINE_WRAPPING_SCAN(add_u, bits, -((uint##bits##_t)(a + b) < a))                              \
    DEFINE_WRAPPING_SCAN(add_i, bits, (a ^ (a + b)) & (b ^ (a + b)) & TOP_BIT(bits))               \
    DEFINE_WRAPPING_SCAN(subtract_u, bits, -(a < b))                                               \
    DEFINE_WRAPPING_SCAN(subtract_i, bits, (a ^ b) & (a ^ (a - b)) & TOP_BIT(bits))
#define DEFINE_PRODUCT_SCANS(bits, twice)                                                          \
    DEFINE_SCAN(multiply_u##bits, uint##bits##_t, uint##twice##_t,                                 \
                ((uint##twice##_t)a * b) >> bits)                                                  \
    DEFINE_SCAN(multiply_i##bits, int##bits##_t, uint##twice##_t,                                  \
                (uint##twice##_t)((int##twice##_t)a * b + TOP_BIT(bits)) >> bits)

#ifdef __GNUC__
#define PRODUCT_OVERFLOWS(ctype, a, b) __builtin_mul_overflow(a, b, &(ctype){0})
#else
static bool uint64_t_product_overflows(uint64_t a, uint64_t b)
{
    return ((a | b) >> 32) != 0 && a != 0 && b > UINT64_MAX / a;
}

static bool int64_t_product_overflows(int64_t a, int64_t b)
{
    uint64_t x = a < 0 ? 0 - (uint64_t)a : (uint64_t)a, y = b < 0 ? 0 - (uint64_t)b : (uint64_t)b;
    return uint64_t_product_overflows(x, y) || x * y > (uint64_t)INT64_MAX + ((a < 0) != (b < 0));
}
#define PRODUCT_OVERFLOWS(ctype, a, b) ctype##_product_overflows(a, b)
#endif

DEFINE_SCANS(8)
DEFINE_SCANS(16)
DEFINE_SCANS(32)
DEFINE_SCANS(64)
DEFINE_PRODUCT_SCANS(8, 16)
DEFINE_PRODUCT_SCANS(16, 32)
DEFINE_PRODUCT_SCANS(32, 64)
DEFINE_SCAN(multiply_u64, uint64_t, uint8_t, PRODUCT_OVERFLOWS(uint64_t, a, b))
DEFINE_SCAN(multiply_i64, int64_t, uint8_t, PRODUCT_OVERFLOWS(int64_t, a, b))

typedef bool (*scan)(pk_lane, pk_lane, int64_t, uint64_t, uint64_t);
#define BY_SIZE(name) {[1] = name##8, [2] = name##16, [4] = name##32, [8] = name##64}

bool pk_all_within(pk_integers values, uint64_t low, uint64_t high)
{
    static const scan scans[] = BY_SIZE(outside);
    return !scans[values.size](values.lane, values.lane, values.count, low, high - low);
}

bool pk_any_overflows(pk_operation operation, pk_integers first, pk_integers second)
{
    static const scan scans[][2][9] = {
        [PK_ADD] = {BY_SIZE(add_u), BY_SIZE(add_i)},
        [PK_SUBTRACT] = {BY_SIZE(subtract_u), BY_SIZE(subtract_i)},
        [PK_MULTIPLY] = {BY_SIZE(multiply_u), BY_SIZE(multiply_i)},
    };
    scan chosen = scans[operation][first.is_signed][first.size];
    return chosen(first.lane, second.lane, first.count, 0, 0);
}

/* So many upper or lower halves add up within a word. */
#define HALVES_TO_A_WORD (1 << 30)

/* Flipping the sign bit with `bias` adds 2**63 to each value, so that none is negative. */
static inline void add_halves(pk_int128 *sum, pk_lane lane, int64_t count, uint64_t bias)
{
    uint64_t wrapped = 0, upper = 0;
    for (int64_t i = 0; i < count; i++) {
        uint64_t value;
        memcpy(&value, pk_lane_at(lane, i), sizeof value);
        wrapped += value;
        upper += (value ^ bias) >> 32;
    }
    upper -= (uint64_t)count * (bias >> 32);
    /* The lower halves add less than 2**64 to `upper << 32`, so they carry at most once. */
    int64_t high = ((int64_t)upper - (int64_t)(upper & UINT32_MAX)) / ((int64_t)1 << 32);
    sum->low += wrapped;
    sum->high += high + (wrapped < upper << 32) + (sum->low < wrapped);
}

WIDEST_VECTORS static void add_run(pk_int128 *sum, pk_lane lane, int64_t count, uint64_t bias)
{
    if (lane.stride == 8) {
        add_halves(sum, (pk_lane){lane.first, 8}, count, bias);
    } else {
        add_halves(sum, lane, count, bias);
    }
}

pk_int128 pk_exact_sum(pk_integers values)
{
    pk_int128 sum = {0, 0};
    for (int64_t done = 0; done < values.count; done += HALVES_TO_A_WORD) {
        int64_t left = values.count - done;
        add_run(&sum, (pk_lane){pk_lane_at(values.lane, done), values.lane.stride},
                left < HALVES_TO_A_WORD ? left : HALVES_TO_A_WORD,
                values.is_signed ? TOP_BIT(64) : 0);
    }
    return sum;
}
