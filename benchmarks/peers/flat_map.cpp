extern "C" {
#include "flat_map.h"
}

#if __has_include(<boost/unordered/unordered_flat_map.hpp>)
#include <boost/unordered/unordered_flat_map.hpp>
#define HAS_BOOST 1
#define MAP boost::unordered_flat_map
#else
#include <unordered_map>
#define HAS_BOOST 0
#define MAP std::unordered_map // only so that this file compiles
#endif

struct Order {
    int64_t shares, price;
};

using Map = MAP<int64_t, Order>;

int flat_map_is_there(void)
{
    return HAS_BOOST;
}

void *flat_map_new(void)
{
    return new Map;
}

void flat_map_free(void *map)
{
    delete static_cast<Map *>(map);
}

int64_t flat_map_insert(void *map, const int64_t *keys, int64_t count)
{
    Map &orders = *static_cast<Map *>(map);
    for (int64_t i = 0; i < count; i++) {
        orders.insert_or_assign(keys[i], Order{i, 0});
    }
    return orders.size();
}

int64_t flat_map_find(void *map, const int64_t *keys, int64_t count)
{
    const Map &orders = *static_cast<Map *>(map);
    int64_t total = 0;
    for (int64_t i = 0; i < count; i++) {
        auto found = orders.find(keys[i]);
        if (found != orders.end()) {
            total += found->second.shares;
        }
    }
    return total;
}

int64_t flat_map_remove(void *map, const int64_t *keys, int64_t count)
{
    Map &orders = *static_cast<Map *>(map);
    for (int64_t i = 0; i < count; i++) {
        orders.erase(keys[i]);
    }
    return orders.size();
}
