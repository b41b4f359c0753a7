#include "atomic.h"

#include <math.h>
#include <stdatomic.h>
#include <string.h>

/* An emulated atomic would use a lock that other processes cannot see. MSVC reports 1, and
 * needs no lock for an aligned number. */
_Static_assert(ATOMIC_LLONG_LOCK_FREE >= (PK_IS_MSVC ? 1 : 2), "64-bit atomics must be lock-free");

#define FOR_SIZE(size, action)                                                                     \
    switch (size) {                                                                                \
    case 1:                                                                                        \
        action(uint8_t);                                                                           \
    case 2:                                                                                        \
        action(uint16_t);                                                                          \
    case 4:                                                                                        \
        action(uint32_t);                                                                          \
    default:                                                                                       \
        action(uint64_t);                                                                          \
    }

#define LOAD(Word)                                                                                 \
    do {                                                                                           \
        Word found = atomic_load((_Atomic Word *)address);                                         \
        memcpy(value, &found, sizeof found);                                                       \
        return;                                                                                    \
    } while (0)

#define COMPARE_EXCHANGE(Word)                                                                     \
    do {                                                                                           \
        Word found, wanted;                                                                        \
        memcpy(&found, expected, sizeof found);                                                    \
        memcpy(&wanted, desired, sizeof wanted);                                                   \
        bool stored = atomic_compare_exchange_strong((_Atomic Word *)address, &found, wanted);     \
        memcpy(expected, &found, sizeof found);                                                    \
        return stored;                                                                             \
    } while (0)

void pk_atomic_load(const void *address, void *value, int64_t size)
{
    FOR_SIZE(size, LOAD)
}

bool pk_atomic_compare_exchange(void *address, void *expected, const void *desired, int64_t size)
{
    FOR_SIZE(size, COMPARE_EXCHANGE)
}

bool pk_lock_is_held(const void *lock)
{
    return atomic_load((_Atomic uint32_t *)lock) != 0;
}

bool pk_lock_try(void *lock)
{
    uint32_t free_value = 0;
    return atomic_compare_exchange_strong((_Atomic uint32_t *)lock, &free_value, 1);
}

bool pk_lock_release(void *lock)
{
    return atomic_exchange((_Atomic uint32_t *)lock, 0) != 0;
}

enum { FIRST_NAP = 1000, LONGEST_NAP = 1000000 };

pk_wait pk_wait_start(double timeout)
{
    return (pk_wait){timeout < 0 ? INFINITY : pk_seconds_now() + timeout, 0};
}

bool pk_wait_pause(pk_wait *wait)
{
    if (pk_seconds_now() >= wait->deadline) {
        return false;
    }
    int64_t nap = wait->nap_nanoseconds;
    pk_nap(nap);
    wait->nap_nanoseconds = nap == 0 ? FIRST_NAP : nap * 2 < LONGEST_NAP ? nap * 2 : LONGEST_NAP;
    return true;
}
