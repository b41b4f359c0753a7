/* boost::unordered_flat_map from i64 keys to 16-byte values, for C and for ctypes. */
#include <stdint.h>

/* Without Boost 1.81 or later this is 0, and the others must not be called. */
int flat_map_is_there(void);
void *flat_map_new(void);
void flat_map_free(void *map);
/* Key number i gets i shares. This and flat_map_remove return the map's size. */
int64_t flat_map_insert(void *map, const int64_t *keys, int64_t count);
/* The shares of the keys that are present. */
int64_t flat_map_find(void *map, const int64_t *keys, int64_t count);
int64_t flat_map_remove(void *map, const int64_t *keys, int64_t count);
