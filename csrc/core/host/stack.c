#include "stack.h"

/* Room for what the deepest function may call. That includes Python code, and the compiler. */
#define RESERVE ((uintptr_t)256 << 10)
/* A stack without a limit would otherwise take all the memory that there is. */
#define LARGEST_STACK ((uintptr_t)1 << 30)

_Atomic uintptr_t pk_safe_chunks[PK_SAFE_CHUNK_COUNT];

static _Thread_local struct {
    uintptr_t bottom, limit;
    bool is_measured;
} thread;

/* A stack that has gone may come back as part of a smaller one. */
static void forget_stacks(void)
{
    for (size_t i = 0; i < PK_SAFE_CHUNK_COUNT; i++) {
        if (atomic_load_explicit(&pk_safe_chunks[i], memory_order_relaxed) != 0) {
            atomic_store_explicit(&pk_safe_chunks[i], 0, memory_order_relaxed);
        }
    }
}

static void measure(void)
{
    pk_stack stack = pk_thread_stack();
    uintptr_t size = stack.top - stack.bottom;
    size = size < LARGEST_STACK ? size : LARGEST_STACK;
    thread.bottom = stack.bottom;
    thread.limit = stack.top - size + (size / 2 < RESERVE ? size / 2 : RESERVE);
    thread.is_measured = true;
    pk_watch_stack(forget_stacks);
}

/* An address below the stack is on some other one, such as a coroutine's. */
static bool is_near_end(uintptr_t address)
{
    return address < thread.limit && address >= thread.bottom;
}

bool pk_has_stack_at(uintptr_t address)
{
    /* Again before a refusal, since a program can raise the limit of its main thread. */
    if (!thread.is_measured || is_near_end(address)) {
        measure();
    }
    uintptr_t chunk = address >> PK_SAFE_CHUNK_SHIFT;
    if (chunk << PK_SAFE_CHUNK_SHIFT >= thread.limit) {
        atomic_store_explicit(&pk_safe_chunks[chunk % PK_SAFE_CHUNK_COUNT], chunk,
                              memory_order_relaxed);
    }
    return !is_near_end(address);
}
