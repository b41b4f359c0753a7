/* Orders, as arrays of indices. */
#ifndef PK_SORT_H
#define PK_SORT_H

#include "span.h"

/* Sorts `order`, whose entries index `lane`, stably by the number or string there. NaN goes last in
 * either direction, and -0.0 ties with 0.0. If the values are optional, `tags` are theirs, and None
 * ties with NaN. Unchanged on failure. */
pk_status pk_order_by(int64_t *order, int64_t count, pk_lane lane, const pk_field *field,
                      bool reverse, const pk_lane *tags);

/* The same seed gives the same order on every platform. */
void pk_shuffle(int64_t *order, int64_t count, uint64_t seed);

#endif
