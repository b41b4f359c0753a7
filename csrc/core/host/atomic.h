/* Atomic access to numbers, and a lock, in memory that threads or processes share.
 * Nothing here needs the GIL. Every address must be a multiple of its value's size. */
#ifndef PK_ATOMIC_H
#define PK_ATOMIC_H

#include "host.h"

/* Sequentially consistent. `size` is 1, 2, 4 or 8, and values are passed as their stored bytes. */
void pk_atomic_load(const void *address, void *value, int64_t size);
/* Stores `desired` if `expected` is there. Either way `expected` is left as what was there. */
bool pk_atomic_compare_exchange(void *address, void *expected, const void *desired, int64_t size);

/* A lock is a uint32_t: 0 when free, 1 when held. It records neither holder nor waiters, and
 * waiters poll, so one that looks the address up for each try lets the memory move or go away
 * while it sleeps. Processes that run different releases share these values: never change them. */
bool pk_lock_try(void *lock);
bool pk_lock_is_held(const void *lock);
/* False if it was not held. */
bool pk_lock_release(void *lock);

typedef struct {
    double deadline;
    int64_t nap_nanoseconds;
} pk_wait;

/* A negative timeout, in seconds, never runs out. */
pk_wait pk_wait_start(double timeout);
/* Sleeps for longer each time, up to a millisecond. False, at once, if the time is up. */
bool pk_wait_pause(pk_wait *wait);

#endif
