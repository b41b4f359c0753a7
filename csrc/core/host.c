#include "host.h"

#include <stdlib.h>

pk_host_functions pk_host = {malloc, calloc, realloc, free, NULL, NULL};

void *pk_allocate(int64_t count, int64_t size, bool zeroed)
{
    if (!pk_fits(count, size)) {
        return NULL;
    }
    size_t bytes = count * size > 0 ? (size_t)(count * size) : 1;
    return zeroed ? pk_host.calloc(bytes, 1) : pk_host.malloc(bytes);
}
