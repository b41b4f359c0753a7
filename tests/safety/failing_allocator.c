/* Makes one allocation of one thread fail. `_testcapi` would fail those of pytest's threads too.
 *
 * It is given Python's functions, so that it needs neither Python's headers nor its library. */
#include <stdbool.h>
#include <stddef.h>

typedef struct { /* PyMemAllocatorEx */
    void *context;
    void *(*malloc)(void *context, size_t size);
    void *(*calloc)(void *context, size_t count, size_t size);
    void *(*realloc)(void *context, void *block, size_t size);
    void (*free)(void *context, void *block);
} Allocator;

typedef struct {
    void (*get_allocator)(int domain, Allocator *allocator);
    void (*set_allocator)(int domain, Allocator *allocator);
    unsigned long (*thread_ident)(void);
    void *(*call)(void *function, void *argument);
} Python;

static Python python;
static Allocator real[3];
static unsigned long victim;
static long long countdown;

static bool fails(void)
{
    return python.thread_ident() == victim && countdown-- == 0;
}

/* The hooks keep the real context, so a thread that reads half of each allocator is unharmed. */
#define HOOKS(domain)                                                                              \
    static void *malloc_##domain(void *context, size_t size)                                       \
    {                                                                                              \
        return fails() ? NULL : real[domain].malloc(context, size);                                \
    }                                                                                              \
    static void *calloc_##domain(void *context, size_t count, size_t size)                         \
    {                                                                                              \
        return fails() ? NULL : real[domain].calloc(context, count, size);                         \
    }                                                                                              \
    static void *realloc_##domain(void *context, void *block, size_t size)                         \
    {                                                                                              \
        return fails() ? NULL : real[domain].realloc(context, block, size);                        \
    }
HOOKS(0)
HOOKS(1)
HOOKS(2)

/* Gives `function(argument)`, during which this thread's allocation of that number fails. */
void *call_failing(const Python *given, void *function, void *argument, long long number)
{
    Allocator hooks[] = {{NULL, malloc_0, calloc_0, realloc_0},
                         {NULL, malloc_1, calloc_1, realloc_1},
                         {NULL, malloc_2, calloc_2, realloc_2}};
    python = *given;
    victim = python.thread_ident();
    countdown = number;
    for (int domain = 0; domain < 3; domain++) {
        python.get_allocator(domain, &real[domain]);
        hooks[domain].context = real[domain].context;
        hooks[domain].free = real[domain].free;
        python.set_allocator(domain, &hooks[domain]);
    }
    void *result = python.call(function, argument);
    for (int domain = 0; domain < 3; domain++) {
        python.set_allocator(domain, &real[domain]);
    }
    return result;
}
