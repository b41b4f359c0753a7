/* The index of a pool: from a handle to its record's position, and back.
 *
 * A handle is `key + (slot << 32 | stamp)`. The key is random, from 1 to 2**63 - 1, so a handle is
 * never zero and never wraps; another pool's handle is as good as a random number here. A slot's
 * stamp only rises, and a slot is retired at the last stamp, so no handle is given out twice.
 * Compiled code reads these structs directly. */
#ifndef PK_SLOTS_H
#define PK_SLOTS_H

#include "core/host/host.h"

#define PK_VACANT UINT32_C(0x80000000)
#define PK_NO_SLOT UINT32_C(0x7fffffff) /* ends the free list, and bounds the number of slots */

/* One word, so that one comparison finds a record. The high half is the stamp of the slot's record
 * or, if it is vacant, of its last one. The low half is the record's position, or else PK_VACANT
 * and the next slot in the free list. */
typedef uint64_t pk_slot;

typedef struct {
    uint64_t key;
    pk_slot *slots;
    int64_t slot_count, slot_capacity;
    uint32_t *owners; /* the slot of each record */
    int64_t length, capacity;
    uint32_t free;  /* the vacant slot to use next */
    uint32_t floor; /* the least stamp to give: it keeps a copy's new handles from its original's */
} pk_slots;

/* The position of a handle's record, or -1. */
static inline int64_t pk_slots_find(const pk_slots *index, uint64_t handle)
{
    uint64_t bits = handle - index->key, slot = bits >> 32;
    if (slot >= (uint64_t)index->slot_count) {
        return -1;
    }
    uint64_t position = index->slots[slot] ^ bits << 32;
    return position < PK_VACANT ? (int64_t)position : -1;
}

static inline uint64_t pk_slots_name(const pk_slots *index, uint32_t slot)
{
    return index->key + ((uint64_t)slot << 32 | index->slots[slot] >> 32);
}

static inline uint64_t pk_slots_handle(const pk_slots *index, int64_t position)
{
    return pk_slots_name(index, index->owners[position]);
}

/* Builds an index from the handles of the records, in order, and what `pk_slots_vacancies` wrote.
 * `leap` is random. The result is false, with nothing to free, for a status other than PK_OK or
 * for lists that do not name each slot once. */
bool pk_slots_build(pk_slots *index, uint64_t key, uint32_t leap, const uint64_t *handles,
                    int64_t length, const uint64_t *vacancies, int64_t vacant, pk_status *status);
/* Writes the last handle of each vacant slot: the free list in order, and then the retired. */
void pk_slots_vacancies(const pk_slots *index, uint64_t *vacancies);
void pk_slots_free(pk_slots *index);

/* Makes room for `extra` more records, in amortised constant time. */
pk_status pk_slots_make_room(pk_slots *index, int64_t extra);
void pk_slots_shrink(pk_slots *index);
/* Gives a handle to a record at the end, for which there is room. */
uint64_t pk_slots_add(pk_slots *index);

/* These follow the same change to the records. */
void pk_slots_swap_remove(pk_slots *index, int64_t position);
/* A NULL mask keeps nothing. */
void pk_slots_keep(pk_slots *index, const uint8_t *mask);
/* Overwrites `order`. */
void pk_slots_permute(pk_slots *index, int64_t *order);

#endif
