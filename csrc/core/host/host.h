/* What the core needs from the program around it: memory, counts on opaque references, a
 * clock, stacks and files. No other C file knows which operating system it is built for. */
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

/* Whatever else differs between systems, processors and compilers. */

/* Of an 8-byte number in a struct, which is 4 on 32-bit x86. */
typedef struct {
    char first;
    int64_t number;
} pk_alignment_probe;
#define PK_WIDEST_ALIGN ((int64_t)offsetof(pk_alignment_probe, number))

#ifdef _WIN32
#define PK_MICROSOFT_BITFIELDS true
#define PK_MAPS_PAST_END false /* a mapping cannot wait for its file to grow into it */
#else
#define PK_MICROSOFT_BITFIELDS false
#define PK_MAPS_PAST_END true
#endif

#ifdef _MSC_VER
#define PK_IS_MSVC true
#else
#define PK_IS_MSVC false
#endif

#if defined(__SSE2__) || defined(_M_X64)
#include <emmintrin.h>
#define PK_HAS_SSE2
#endif

/* NumPy picks its loops for the processor, so to keep up with them ours must too. */
#if defined(__x86_64__) && defined(__GLIBC__) && defined(__GNUC__) && !defined(__clang__)
#define WIDEST_VECTORS __attribute__((target_clones("avx512f", "avx2", "default")))
#else
#define WIDEST_VECTORS
#endif

#if defined(__GNUC__) && !defined(__clang__)
#define PK_UNROLLED _Pragma("GCC unroll 4")
#else
#define PK_UNROLLED
#endif

static inline int pk_lowest_bit(uint64_t bits)
{
#ifdef __GNUC__
    return __builtin_ctzll(bits);
#else
    int number = 0;
    for (; !(bits & 1); bits >>= 1) {
        number++;
    }
    return number;
#endif
}

/* How far ahead a loop over references fetches their objects, which may lie anywhere. */
#define PK_OBJECTS_AHEAD 16

static inline void pk_prefetch(const void *address)
{
#ifdef __GNUC__
    __builtin_prefetch(address);
#endif
}

/* On a clock that never goes back. */
double pk_seconds_now(void);
/* Less than a second; 0 only lets other threads run. */
void pk_nap(int64_t nanoseconds);

/* The addresses that the calling thread's stack can reach, growing down; zeros if unknown. */
typedef struct {
    uintptr_t bottom, top;
} pk_stack;
pk_stack pk_thread_stack(void);
/* Has a function, always the same, called when this thread ends and in the child of a fork. */
void pk_watch_stack(void (*on_gone)(void));

/* Files are the C library's descriptors. An int result is 0, or else a value of errno. */
int pk_map_file(int file, int64_t offset, int64_t size, bool writable, void **pages);
void pk_unmap(void *pages, int64_t size);
/* Hands changed pages to the file, so that an fsync covers them. */
int pk_flush_pages(void *pages, int64_t size);
/* Secures room for `size` bytes after the file's `end` where it can, without lengthening it. */
int pk_reserve_file(int file, int64_t end, int64_t size);
/* Gives blocks to the holes in a range where it can, so that writing to its pages needs none. */
int pk_fill_holes(int file, int64_t start, int64_t size);
int pk_write_file(int file, const char *bytes, int64_t size, int64_t *written);
int pk_cut_file(int file, int64_t size);
/* Negative, with errno set, on failure. It may move the position of a file that only appends. */
int64_t pk_file_size(int file);
void pk_close_file(int file);

#endif
