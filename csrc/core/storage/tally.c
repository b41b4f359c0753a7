/* A digital search tree: a node lies somewhere on the path that the bits of its hash spell. */
#include "tally.h"

#include "core/host/host.h"

struct pk_tally {
    const void *address;
    int64_t count;
    pk_tally *children[2];
};

/* The link to the address's node, or the empty one where that belongs. */
static pk_tally **find(pk_tally **link, const void *address)
{
    uint64_t path = (uint64_t)(uintptr_t)address * UINT64_C(0x9E3779B97F4A7C15);
    for (; *link != NULL && (*link)->address != address; path <<= 1) {
        link = &(*link)->children[path >> 63];
    }
    return link;
}

int64_t pk_tally_count(pk_tally *tally, const void *address)
{
    const pk_tally *node = *find(&tally, address);
    return node ? node->count : 0;
}

bool pk_tally_add(pk_tally **tally, const void *address)
{
    pk_tally **link = find(tally, address);
    if (*link == NULL && (*link = pk_allocate(1, sizeof(pk_tally), true)) == NULL) {
        return false;
    }
    (*link)->address = address;
    (*link)->count++;
    return true;
}

void pk_tally_remove(pk_tally **tally, const void *address)
{
    pk_tally **link = find(tally, address), *node = *link;
    if (--node->count > 0) {
        return;
    }
    /* The path of any leaf below passes through this node, so that leaf can take its place. */
    while ((*link)->children[0] != NULL || (*link)->children[1] != NULL) {
        link = &(*link)->children[(*link)->children[0] == NULL];
    }
    node->address = (*link)->address;
    node->count = (*link)->count;
    pk_host.free(*link);
    *link = NULL;
}
