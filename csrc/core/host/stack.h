/* Whether the running thread has the stack to recurse further. */
#ifndef PK_STACK_H
#define PK_STACK_H

#include "host.h"

#include <stdatomic.h>

/* Stacks are cut into chunks, and this table remembers some that are far from an end, each at its
 * number modulo the count. Compiled code reads it too. */
enum { PK_SAFE_CHUNK_SHIFT = 14, PK_SAFE_CHUNK_COUNT = 8192 };
extern _Atomic uintptr_t pk_safe_chunks[PK_SAFE_CHUNK_COUNT];

/* For an address in the caller's frame that the table does not vouch for. */
bool pk_has_stack_at(uintptr_t address);

static inline bool pk_has_stack(void)
{
    char here;
    uintptr_t address = (uintptr_t)&here, chunk = address >> PK_SAFE_CHUNK_SHIFT;
    _Atomic uintptr_t *known = &pk_safe_chunks[chunk % PK_SAFE_CHUNK_COUNT];
    return atomic_load_explicit(known, memory_order_relaxed) == chunk || pk_has_stack_at(address);
}

#endif
