/* A count for each of some addresses. NULL is the empty tally, and an empty one holds no memory. */
#ifndef PK_TALLY_H
#define PK_TALLY_H

#include <stdbool.h>
#include <stdint.h>

typedef struct pk_tally pk_tally;

int64_t pk_tally_count(pk_tally *tally, const void *address);

/* False, with nothing changed, if there is no memory. */
bool pk_tally_add(pk_tally **tally, const void *address);

/* The address must have been added. */
void pk_tally_remove(pk_tally **tally, const void *address);

#endif
