/* Whether arithmetic on runs of integers would wrap, found at the speed of memory. */
#ifndef PK_OVERFLOW_H
#define PK_OVERFLOW_H

#include "core/storage/span.h"

/* Integers of 1, 2, 4 or 8 bytes in the machine's byte order, at any alignment. */
typedef struct {
    pk_lane lane;
    int64_t count;
    int64_t size;
    bool is_signed;
} pk_integers;

typedef enum { PK_ADD, PK_SUBTRACT, PK_MULTIPLY } pk_operation;

/* Whether each lies from `low` up to `high`, which are the bits of values of the same type. The
 * range may pass the type's greatest value and go on from its least. */
bool pk_all_within(pk_integers values, uint64_t low, uint64_t high);
/* Whether the result for any pair lies outside their type. The runs are of one type and count. */
bool pk_any_overflows(pk_operation operation, pk_integers first, pk_integers second);
/* Adds or subtracts in place. If any result lies outside the type, it gives false and writes
 * nothing, since another process may be reading. `other` may have a stride of 0, and must share no
 * byte with `target`. */
bool pk_add_in_place(pk_operation operation, pk_integers target, pk_lane other);
/* Writes the product of each pair to new memory, in one pass over the operands. False, with the
 * results filled anyhow, if one lies outside their type. */
bool pk_multiply(char *results, pk_integers first, pk_integers second);
/* Whether each of some 32-bit floats is less in magnitude than the one that has these bits. */
bool pk_all_smaller(pk_lane floats, int64_t count, uint32_t bits);
/* The sum of the products of fewer than 2**31 pairs, of 1 or 2 bytes. */
int64_t pk_exact_dot(pk_integers first, pk_lane second);

typedef struct {
    int64_t high;
    uint64_t low;
} pk_int128;

/* Of integers of 8 bytes. */
pk_int128 pk_exact_sum(pk_integers values);

#endif
