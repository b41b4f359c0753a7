#include "overflow.h"

#include <string.h>

/* Runs `test` on each pair `a`, `b`, and finds whether it ever sets a bit of `mask`. No loop leaves
 * early, since the usual answer takes every value. */
#define DEFINE_LOOP(name, ctype, flag, mask, test)                                                 \
    static inline bool name(pk_lane first, pk_lane second, int64_t count, ctype low, ctype width)  \
    {                                                                                              \
        flag found = 0;                                                                            \
        PK_UNROLLED for (int64_t i = 0; i < count; i++)                                            \
        {                                                                                          \
            ctype a, b;                                                                            \
            memcpy(&a, pk_lane_at(first, i), sizeof a);                                            \
            memcpy(&b, pk_lane_at(second, i), sizeof b);                                           \
            found |= (flag)(test);                                                                 \
        }                                                                                          \
        return (found & (mask)) != 0;                                                              \
    }

/* Builds the loop for adjacent values, where it vectorises, and again for any stride. */
#define DEFINE_SCAN(name, ctype, flag, mask, test)                                                 \
    DEFINE_LOOP(name##_by, ctype, flag, mask, test)                                                \
    WIDEST_VECTORS static bool name(pk_lane first, pk_lane second, int64_t count, uint64_t low,    \
                                    uint64_t width)                                                \
    {                                                                                              \
        const int64_t size = sizeof(ctype);                                                        \
        if (first.stride == size && second.stride == 0) {                                          \
            return name##_by((pk_lane){first.first, size}, (pk_lane){second.first, 0}, count,      \
                             (ctype)low, (ctype)width);                                            \
        }                                                                                          \
        return first.stride == size && second.stride == size                                       \
                   ? name##_by((pk_lane){first.first, size}, (pk_lane){second.first, size}, count, \
                               (ctype)low, (ctype)width)                                           \
                   : name##_by(first, second, count, (ctype)low, (ctype)width);                    \
    }

#define TOP_BIT(bits) ((uint##bits##_t)1 << (bits - 1))
/* The top bit of each test is a carry, a borrow, or a sign that is wrong. */
#define CARRIES ((a & b) | ((a | b) & ~(a + b)))
#define BORROWS ((~a & b) | (~(a ^ b) & (a - b)))
#define SUM_WRAPS ((a ^ (a + b)) & (b ^ (a + b)))
#define DIFFERENCE_WRAPS ((a ^ b) & (a ^ (a - b)))
#define DEFINE_CARRY_SCAN(name, bits, test)                                                        \
    DEFINE_SCAN(name##bits, uint##bits##_t, uint##bits##_t, TOP_BIT(bits), test)
#define DEFINE_SCANS(bits)                                                                         \
    DEFINE_CARRY_SCAN(beyond, bits, (a - low) | (width - (a - low)))                               \
    DEFINE_CARRY_SCAN(among, bits, ~((a - low) | (width - (a - low))))                             \
    DEFINE_CARRY_SCAN(add_u, bits, CARRIES)                                                        \
    DEFINE_CARRY_SCAN(add_i, bits, SUM_WRAPS)                                                      \
    DEFINE_CARRY_SCAN(subtract_u, bits, BORROWS)                                                   \
    DEFINE_CARRY_SCAN(subtract_i, bits, DIFFERENCE_WRAPS)                                          \
    DEFINE_SCAN(either_large##bits, uint##bits##_t, uint##bits##_t, ~(uint64_t)width,              \
                (a - low) | (b - low))
#define DEFINE_PRODUCT_SCANS(bits, twice)                                                          \
    DEFINE_SCAN(multiply_u##bits, uint##bits##_t, uint##twice##_t, ~(uint64_t)UINT##bits##_MAX,    \
                (uint##twice##_t)a *b)                                                             \
    DEFINE_SCAN(multiply_i##bits, int##bits##_t, uint##twice##_t, ~(uint64_t)UINT##bits##_MAX,     \
                (uint##twice##_t)((int##twice##_t)a * b) + TOP_BIT(bits))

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
DEFINE_SCAN(multiply_u64, uint64_t, uint8_t, 1, PRODUCT_OVERFLOWS(uint64_t, a, b))
DEFINE_SCAN(multiply_i64, int64_t, uint8_t, 1, PRODUCT_OVERFLOWS(int64_t, a, b))

typedef bool (*scan)(pk_lane, pk_lane, int64_t, uint64_t, uint64_t);
#define BY_SIZE(name) {[1] = name##8, [2] = name##16, [4] = name##32, [8] = name##64}

bool pk_all_within(pk_integers values, uint64_t low, uint64_t high)
{
    static const scan beyond[] = BY_SIZE(beyond), among[] = BY_SIZE(among);
    /* Both scans need a range of at most half of the type. The values outside a wider one are such
     * a range, since the arithmetic wraps. */
    uint64_t all = UINT64_MAX >> (64 - 8 * values.size), width = (high - low) & all;
    pk_lane lane = values.lane;
    return width == all ||
           (width <= all / 2
                ? !beyond[values.size](lane, lane, values.count, low, width)
                : !among[values.size](lane, lane, values.count, high + 1, all - width - 1));
}

/* So many pairs stay in the cache, for a second look. */
#define BATCH 4096

/* Most operands are small, which is quicker to see: of half the bits for a product, and of all but
 * one for a sum. Small unsigned ones may still have a negative difference. */
static uint64_t small_width(pk_operation operation, pk_integers values)
{
    return ((uint64_t)1 << (operation == PK_MULTIPLY ? 4 * values.size : 8 * values.size - 1)) - 1;
}

bool pk_any_overflows(pk_operation operation, pk_integers first, pk_integers second)
{
    static const scan either_large[] = BY_SIZE(either_large);
    static const scan scans[][2][9] = {
        [PK_ADD] = {BY_SIZE(add_u), BY_SIZE(add_i)},
        [PK_SUBTRACT] = {BY_SIZE(subtract_u), BY_SIZE(subtract_i)},
        [PK_MULTIPLY] = {BY_SIZE(multiply_u), BY_SIZE(multiply_i)},
    };
    uint64_t width = small_width(operation, first), low = first.is_signed ? ~(width / 2) : 0;
    bool are_small = first.is_signed || operation != PK_SUBTRACT;
    for (int64_t done = 0; done < first.count; done += BATCH) {
        int64_t count = first.count - done < BATCH ? first.count - done : BATCH;
        pk_lane a = {pk_lane_at(first.lane, done), first.lane.stride};
        pk_lane b = {pk_lane_at(second.lane, done), second.lane.stride};
        are_small = are_small && !either_large[first.size](a, b, count, low, width);
        if (!are_small && scans[operation][first.is_signed][first.size](a, b, count, 0, 0)) {
            return true;
        }
    }
    return false;
}

/* Stores `result` over each `a`. */
#define DEFINE_UPDATE(name, bits, result)                                                          \
    static inline void name##bits##_by(pk_lane first, pk_lane second, int64_t count)               \
    {                                                                                              \
        uint##bits##_t a, b;                                                                       \
        memcpy(&b, second.first, sizeof b);                                                        \
        PK_UNROLLED for (int64_t i = 0; i < count; i++)                                            \
        {                                                                                          \
            memcpy(&a, pk_lane_at(first, i), sizeof a);                                            \
            if (second.stride != 0) {                                                              \
                memcpy(&b, pk_lane_at(second, i), sizeof b);                                       \
            }                                                                                      \
            a = (uint##bits##_t)(result);                                                          \
            memcpy(pk_lane_at(first, i), &a, sizeof a);                                            \
        }                                                                                          \
    }                                                                                              \
    WIDEST_VECTORS static void name##bits(pk_lane first, pk_lane second, int64_t count)            \
    {                                                                                              \
        const pk_lane dense = {first.first, bits / 8};                                             \
        if (first.stride == dense.stride && second.stride == 0) {                                  \
            name##bits##_by(dense, (pk_lane){second.first, 0}, count);                             \
        } else if (first.stride == dense.stride && second.stride == dense.stride) {                \
            name##bits##_by(dense, (pk_lane){second.first, bits / 8}, count);                      \
        } else {                                                                                   \
            name##bits##_by(first, second, count);                                                 \
        }                                                                                          \
    }
#define DEFINE_UPDATES(bits)                                                                       \
    DEFINE_UPDATE(raise, bits, a + b)                                                              \
    DEFINE_UPDATE(lower, bits, a - b)

DEFINE_UPDATES(8)
DEFINE_UPDATES(16)
DEFINE_UPDATES(32)
DEFINE_UPDATES(64)

static pk_integers part_of(pk_integers values, int64_t start, int64_t most)
{
    values.lane.first = pk_lane_at(values.lane, start);
    values.count = values.count - start < most ? values.count - start : most;
    return values;
}

static uint64_t bits_at(const char *at, int64_t size)
{
    union {
        uint8_t u8;
        uint16_t u16;
        uint32_t u32;
        uint64_t u64;
    } bits;
    memcpy(&bits, at, (size_t)size);
    return size == 1 ? bits.u8 : size == 2 ? bits.u16 : size == 4 ? bits.u32 : bits.u64;
}

/* Whether adding or subtracting one number would wrap: a test of each value against a range. */
static bool shift_overflows(pk_operation operation, pk_integers values, const char *number)
{
    uint64_t all = UINT64_MAX >> (64 - 8 * values.size), least = values.is_signed ? all / 2 + 1 : 0;
    uint64_t bits = bits_at(number, values.size);
    bool is_negative = bits & least;
    uint64_t distance = is_negative ? (0 - bits) & all : bits, most = least + all;
    return (operation == PK_ADD) != is_negative ? !pk_all_within(values, least, most - distance)
                                                : !pk_all_within(values, least + distance, most);
}

/* Less than a processor's own cache holds. */
#define STRETCH (1 << 17)

bool pk_add_in_place(pk_operation operation, pk_integers target, pk_lane other)
{
    static void (*const updates[][9])(pk_lane, pk_lane, int64_t) = {
        [PK_ADD] = BY_SIZE(raise),
        [PK_SUBTRACT] = BY_SIZE(lower),
    };
    pk_integers others = target;
    others.lane = other;
    /* The check goes from the last stretch to the first, which the update then finds in the cache.
     */
    int64_t step = STRETCH / target.size;
    for (int64_t start = pk_round_up(target.count, step) - step; start >= 0; start -= step) {
        pk_integers part = part_of(target, start, step);
        if (other.stride == 0 ? shift_overflows(operation, part, other.first)
                              : pk_any_overflows(operation, part, part_of(others, start, step))) {
            return false;
        }
    }
    if (target.count > 0) {
        updates[operation][target.size](target.lane, other, target.count);
    }
    return true;
}

/* Stores each product, and gives the bits of all the operands, counted from `low`. */
#define DEFINE_PRODUCTS(bits)                                                                      \
    static inline uint64_t products##bits##_by(char *restrict results, pk_lane first,              \
                                               pk_lane second, int64_t count, uint##bits##_t low)  \
    {                                                                                              \
        uint##bits##_t a, b, seen = 0;                                                             \
        PK_UNROLLED for (int64_t i = 0; i < count; i++)                                            \
        {                                                                                          \
            memcpy(&a, pk_lane_at(first, i), sizeof a);                                            \
            memcpy(&b, pk_lane_at(second, i), sizeof b);                                           \
            seen |= (uint##bits##_t)((a - low) | (b - low));                                       \
            a = (uint##bits##_t)(1u * a * b);                                                      \
            memcpy(results + i * (bits / 8), &a, sizeof a);                                        \
        }                                                                                          \
        return seen;                                                                               \
    }                                                                                              \
    WIDEST_VECTORS static uint64_t products##bits(char *results, pk_lane first, pk_lane second,    \
                                                  int64_t count, uint64_t low)                     \
    {                                                                                              \
        const pk_lane a = {first.first, bits / 8}, b = {second.first, bits / 8};                   \
        return first.stride == a.stride && second.stride == b.stride                               \
                   ? products##bits##_by(results, a, b, count, (uint##bits##_t)low)                \
                   : products##bits##_by(results, first, second, count, (uint##bits##_t)low);      \
    }

DEFINE_PRODUCTS(8)
DEFINE_PRODUCTS(16)
DEFINE_PRODUCTS(32)
DEFINE_PRODUCTS(64)

bool pk_multiply(char *results, pk_integers first, pk_integers second)
{
    static uint64_t (*const products[])(char *, pk_lane, pk_lane, int64_t, uint64_t) =
        BY_SIZE(products);
    uint64_t width = small_width(PK_MULTIPLY, first), low = first.is_signed ? ~(width / 2) : 0;
    for (int64_t done = 0; done < first.count; done += BATCH) {
        pk_integers a = part_of(first, done, BATCH), b = part_of(second, done, BATCH);
        uint64_t seen = products[a.size](results + done * a.size, a.lane, b.lane, a.count, low);
        if (seen > width && pk_any_overflows(PK_MULTIPLY, a, b)) {
            return false;
        }
    }
    return true;
}

DEFINE_CARRY_SCAN(large_float, 32, width - (a & ~TOP_BIT(32)))

bool pk_all_smaller(pk_lane floats, int64_t count, uint32_t bits)
{
    return !large_float32(floats, floats, count, 0, bits - 1);
}

#define DEFINE_DOT(ctype, product)                                                                 \
    static inline int64_t dot_##ctype##_by(pk_lane first, pk_lane second, int64_t count)           \
    {                                                                                              \
        int64_t sum = 0;                                                                           \
        for (int64_t i = 0; i < count; i++) {                                                      \
            ctype a, b;                                                                            \
            memcpy(&a, pk_lane_at(first, i), sizeof a);                                            \
            memcpy(&b, pk_lane_at(second, i), sizeof b);                                           \
            sum += (product)a * b;                                                                 \
        }                                                                                          \
        return sum;                                                                                \
    }                                                                                              \
    WIDEST_VECTORS static int64_t dot_##ctype(pk_lane first, pk_lane second, int64_t count)        \
    {                                                                                              \
        const int64_t size = sizeof(ctype);                                                        \
        return first.stride == size && second.stride == size                                       \
                   ? dot_##ctype##_by((pk_lane){first.first, size}, (pk_lane){second.first, size}, \
                                      count)                                                       \
                   : dot_##ctype##_by(first, second, count);                                       \
    }

DEFINE_DOT(int8_t, int32_t)
DEFINE_DOT(uint8_t, uint32_t)
DEFINE_DOT(int16_t, int32_t)
DEFINE_DOT(uint16_t, uint32_t)

int64_t pk_exact_dot(pk_integers first, pk_lane second)
{
    return (first.size == 1
                ? (first.is_signed ? dot_int8_t : dot_uint8_t)
                : (first.is_signed ? dot_int16_t : dot_uint16_t))(first.lane, second, first.count);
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
