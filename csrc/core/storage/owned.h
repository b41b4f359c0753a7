/* What values own: references, and the list elements and blobs that have moved out. */
#ifndef PK_OWNED_H
#define PK_OWNED_H

#include "span.h"

/* Turns a bitwise copy into an independent one: retains references, duplicates blocks, and zeroes
 * locks and padding. On failure the span owns nothing and must not be released. */
pk_status pk_own(const pk_span *copy);

/* Releasing a reference can run any code, so nothing else may be able to reach the span. */
void pk_release(const pk_span *span);

/* Overwrites `live` with `staged`, which is left holding what `live` owned. Locks in `live` are
 * not touched, and views into its lists go stale. `staged` is in row form. */
void pk_exchange(const pk_span *live, const pk_span *staged);

/* Calls `visit` on each slot that holds a reference, and stops at its first result but 0. */
int pk_visit_refs(const pk_span *span, int (*visit)(void **slot, void *context), void *context);

/* Calls `act` on each blob that has moved out, those in lists included. */
void pk_visit_blobs(const pk_span *span, void (*act)(const pk_type *blob, char *at, void *context),
                    void *context);

/* Bytes in blocks outside the span. */
int64_t pk_moved_out_bytes(const pk_span *span);

/* Moves lists inline where they fit, and the rest into one block, in order. Unchanged on failure.
 */
pk_status pk_compact(const pk_span *span);

#endif
