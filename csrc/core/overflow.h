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

typedef struct {
    int64_t high;
    uint64_t low;
} pk_int128;

/* Of integers of 8 bytes. */
pk_int128 pk_exact_sum(pk_integers values);

#endif
