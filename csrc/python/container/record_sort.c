/* Sorting records by their generated `<`, without making an object of any.
 *
 * A radix sort orders them by the first field, each long run of ties by the next, and so on. What
 * is left is merged by whole comparisons. If any of those is not decided, as between None and a
 * number or with a NaN, the sort gives up, so that Python's can show what Python does. */
#include "python/values/compare.h"
#include "core/storage/sort.h"

#define MOST_KEYS 16
#define SHORTEST_RADIX_RUN 64

typedef struct {
    const pk_span *span;
    bool reverse;
    Field keys[MOST_KEYS]; /* the leading numbers and strings, placed within the whole record */
    int key_count;
    int64_t *spare; /* as long as the order */
    bool is_decided;
} Sort;

/* Gives false once it has met a field that is no key. */
static bool find_keys(Sort *sort, const Info *info, pk_part within, bool is_nested)
{
    if (info->type.is_union || !compares_by_fields(info, Py_LT) ||
        (is_nested && !compares_by_fields(info, Py_EQ))) {
        return false;
    }
    bool goes_on = true;
    for (int32_t i = 0; is_nested && i < info->type.field_count; i++) {
        goes_on &= info->fields[i].is_compared == info->fields[i].is_ordered;
    }
    for (int32_t i = 0; goes_on && i < info->type.field_count; i++) {
        Field key = info->fields[i];
        key.at.part.offset += within.offset;
        key.at.part.column += within.column;
        if (key.is_ordered && key.at.type->kind == PK_RECORD) {
            goes_on = find_keys(sort, key.info, key.at.part, true);
        } else if (key.is_ordered) {
            goes_on = sort->key_count < MOST_KEYS && pk_is(key.at.type, PK_NUMBER | PK_STRING) &&
                      (key.info->logical == NULL || key.info->compares_as_stored);
            if (goes_on) {
                sort->keys[sort->key_count++] = key;
            }
        }
    }
    return goes_on;
}

static Outcome noted(Sort *sort, Outcome outcome)
{
    sort->is_decided &= outcome != UNEQUAL && outcome != UNDECIDED;
    return outcome;
}

static bool must_swap(Sort *sort, int64_t first, int64_t second)
{
    Outcome outcome = compare_elements(sort->span, first, sort->span, second, Py_LT);
    return noted(sort, outcome) == (sort->reverse ? LESS : GREATER);
}

static void merge_sort(Sort *sort, int64_t *order, int64_t count)
{
    int64_t half = count / 2, *spare = sort->spare;
    if (half == 0 || !sort->is_decided) {
        return;
    }
    merge_sort(sort, order, half);
    merge_sort(sort, order + half, count - half);
    if (!sort->is_decided || !must_swap(sort, order[half - 1], order[half])) {
        return;
    }
    memcpy(spare, order, (size_t)half * sizeof *order);
    for (int64_t left = 0, right = half, to = 0; left < half; to++) {
        bool takes_right = right < count && must_swap(sort, spare[left], order[right]);
        order[to] = takes_right ? order[right++] : spare[left++];
    }
}

/* Orders by one key, and leaves `ties[i]` saying whether entry i ties with the one before it. */
static pk_status order_by_key(Sort *sort, const Field *key, int64_t *order, int64_t count,
                              bool *ties)
{
    /* The radix sort takes all the values of a lane, so these are gathered. Bits only, unowned. */
    int64_t size = key->at.part.size, *places = sort->spare;
    char *values = pk_allocate(count, size, false);
    if (values == NULL) {
        return PK_NO_MEMORY;
    }
    pk_lane from = pk_span_lane(sort->span, &key->at.part);
    for (int64_t i = 0; i < count; i++) {
        memcpy(values + i * size, pk_lane_at(from, order[i]), (size_t)size);
        places[i] = i;
    }
    pk_status status =
        pk_order_by(places, count, (pk_lane){values, size}, &key->at, sort->reverse, NULL);
    for (int64_t i = 1; status == PK_OK && i < count; i++) {
        const char *before = values + places[i - 1] * size, *here = values + places[i] * size;
        ties[i] = noted(sort, is_quick_number(key->quick)
                                  ? compare_quick(key->quick, before, here)
                                  : compare_leaves(&key->at, before, here)) == EQUAL;
    }
    for (int64_t i = 0; i < count; i++) {
        places[i] = order[places[i]];
    }
    memcpy(order, places, (size_t)count * sizeof *order);
    pk_host.free(values);
    return status;
}

/* The entries tie on the keys before `level`. */
static pk_status sort_run(Sort *sort, int64_t *order, int64_t count, int level, bool *ties)
{
    if (count < SHORTEST_RADIX_RUN || level == sort->key_count) {
        merge_sort(sort, order, count);
        return PK_OK;
    }
    pk_status status = order_by_key(sort, &sort->keys[level], order, count, ties);
    for (int64_t start = 0, end; status == PK_OK && sort->is_decided && start < count;
         start = end) {
        for (end = start + 1; end < count && ties[end]; end++) {
        }
        if (end - start > 1) {
            status = sort_run(sort, order + start, end - start, level + 1, ties + start);
        }
    }
    return status;
}

/* Gives the order as a bytearray of indices, or None if Python has to find it. */
METHOD(container_order_records)
{
    Run run;
    PyObject *order = self->item.at.type->kind == PK_RECORD ? container_identity(self, NULL, 0)
                                                            : Py_NewRef(Py_None);
    if (order == NULL || order == Py_None) {
        return order;
    }
    int64_t length = PyByteArray_GET_SIZE(order) / (Py_ssize_t)sizeof(int64_t);
    if (resolve_container(self, &run) < 0 || check_count(self, &run, length) < 0) {
        Py_DECREF(order);
        return NULL;
    }
    Sort sort = {.span = &run.place.span, .reverse = args[0] == Py_True, .is_decided = true};
    find_keys(&sort, self->item.info, (pk_part){0}, false);
    sort.spare = pk_allocate(length, sizeof *sort.spare, false);
    bool *ties = pk_allocate(length, sizeof *ties, false);
    pk_status status = sort.spare && ties ? sort_run(&sort, (int64_t *)PyByteArray_AS_STRING(order),
                                                     length, 0, ties)
                                          : PK_NO_MEMORY;
    pk_host.free(sort.spare);
    pk_host.free(ties);
    if (check_status(status, NULL) < 0 || !sort.is_decided) {
        Py_SETREF(order, status == PK_OK ? Py_NewRef(Py_None) : NULL);
    }
    return order;
}
