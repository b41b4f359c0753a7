/* What the core needs from the program around it: memory, and counts on opaque references. */
#ifndef PK_HOST_H
#define PK_HOST_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef enum {
    PK_OK,
    PK_NO_MEMORY,
    PK_TOO_LARGE,
    PK_TOO_DEEP,
    PK_TOO_MANY_FIELDS,
    PK_MIXED_BIT_ORDER,
    PK_MISALIGNED_LOCK,
    PK_IS_READONLY,
    PK_IS_FIXED,
    PK_IS_EXPORTED,
    PK_WRONG_LENGTH,
    PK_LOOKS_LIKE_PADDING,
} pk_status;

/* The memory functions may be called on any thread; they start as the C library's. */
typedef struct {
    void *(*malloc)(size_t size);
    void *(*calloc)(size_t count, size_t size);
    void *(*realloc)(void *block, size_t size);
    void (*free)(void *block);
    void (*retain)(void *reference);
    void (*release)(void *reference);
} pk_host_functions;

extern pk_host_functions pk_host;

/* No block is larger, so sums of a few sizes cannot overflow. */
#define PK_MAX_BYTES ((int64_t)(PTRDIFF_MAX / 4))

static inline bool pk_fits(int64_t count, int64_t size)
{
    return count >= 0 && count <= PK_MAX_BYTES / (size > 0 ? size : 1);
}

static inline int64_t pk_round_up(int64_t value, int64_t multiple)
{
    return (value + multiple - 1) / multiple * multiple;
}

/* Room for `count` items; NULL if the size overflows or memory runs out, never for zero items. */
void *pk_allocate(int64_t count, int64_t size, bool zeroed);

/* Advice on memory that will be filled from its start: fewer faults, and longer prefetch runs. */
void pk_prefer_huge_pages(void *start, int64_t size);

/* Gives the whole pages of a range back to the system. What they then hold is undefined. */
void pk_discard_pages(char *start, int64_t size);

#endif
