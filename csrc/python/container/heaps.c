/* heappush, heappop and heapify, which make heapq's comparisons in heapq's order.
 *
 * Each works out where everything goes before it moves anything. So `<` sees a container that is
 * whole and still, and if it raises or changes the container, nothing has been reordered. */
#include "python/values/compare.h"

#define MOST_LEVELS 64

typedef struct {
    Container *self;
    Run run;
} Heap;

static int open_heap(Heap *heap, Container *self, pk_change change, bool changes_length)
{
    heap->self = self;
    return resolve_for_change(self, &heap->run, change, changes_length);
}

static int ask_python(Heap *heap, int64_t first, int64_t second)
{
    Container *self = heap->self;
    uint64_t epoch = heap->run.epoch;
    int64_t length = heap->run.place.span.length;
    PyObject *one = container_item(self, first), *other = one ? container_item(self, second) : NULL;
    int less = other ? PyObject_RichCompareBool(one, other, Py_LT) : -1;
    Py_XDECREF(one);
    Py_XDECREF(other);
    if (less < 0 || resolve_container(self, &heap->run) < 0) {
        return -1;
    }
    if (heap->run.epoch != epoch || heap->run.place.span.length != length) {
        PyErr_Format(StaleViewError, "%U changed while its elements were being compared",
                     self->item.label);
        return -1;
    }
    return less;
}

static int is_less(Heap *heap, int64_t first, int64_t second)
{
    const pk_span *span = &heap->run.place.span;
    Outcome outcome = compare_elements(span, first, span, second, Py_LT);
    return outcome == UNDECIDED ? ask_python(heap, first, second) : outcome == LESS;
}

/* Fills `path` with the places from `top` down to the one where the element numbered `sinking`
 * belongs, and returns that one's level, or -1. `order` maps places to elements, unless NULL. */
static int find_path(Heap *heap, const int64_t *order, int64_t top, int64_t end, int64_t sinking,
                     int64_t *path)
{
#define ELEMENT(place) (order ? order[place] : (place))
    int level = 0, less = 0;
    for (path[0] = top; less >= 0 && path[level] < end / 2; level++) {
        int64_t child = 2 * path[level] + 1;
        less = child + 1 < end ? is_less(heap, ELEMENT(child), ELEMENT(child + 1)) : 1;
        path[level + 1] = child + !less;
    }
    while (less >= 0 && level > 0 && (less = is_less(heap, sinking, ELEMENT(path[level]))) > 0) {
        level--;
    }
    return less < 0 ? -1 : level;
#undef ELEMENT
}

/* Comparing may have exported or pinned the container. */
static int permit_moves(Heap *heap, bool changes_length)
{
    return resolve_for_change(heap->self, &heap->run, PK_REARRANGE, changes_length);
}

static int raise_last(Heap *heap)
{
    int64_t last = heap->run.place.span.length - 1, place = last;
    int less = 1;
    while (place > 0 && (less = is_less(heap, last, (place - 1) / 2)) > 0) {
        place = (place - 1) / 2;
    }
    if (less < 0 || permit_moves(heap, true) < 0) {
        return -1;
    }
    for (int64_t i = last; i > place; i = (i - 1) / 2) {
        pk_span_swap(&heap->run.place.span, i, (i - 1) / 2);
    }
    if (place < last) {
        pk_vector_disturb(&heap->run.vector, place);
    }
    return 0;
}

/* Takes back an append, unless other changes have come since. */
static void take_back(Container *self, uint64_t epoch, int64_t length)
{
    PyObject *error = PyErr_GetRaisedException();
    Run run;
    if (resolve_for_change(self, &run, PK_REARRANGE, true) == 0 && run.epoch == epoch &&
        run.place.span.length == length) {
        remove_range(&run, length - 1, 1, 1);
    }
    PyErr_SetRaisedException(error);
}

METHOD(container_heappush)
{
    Heap heap;
    PyObject *done = open_heap(&heap, self, PK_REALLOCATE, true) < 0
                         ? NULL
                         : container_append(self, args, count);
    if (done != NULL && resolve_container(self, &heap.run) < 0) {
        Py_CLEAR(done);
    } else if (done != NULL) {
        uint64_t epoch = heap.run.epoch;
        int64_t length = heap.run.place.span.length;
        if (raise_last(&heap) < 0) {
            take_back(self, epoch, length);
            Py_CLEAR(done);
        }
    }
    return done;
}

static PyObject *pop_least(Heap *heap)
{
    Container *self = heap->self;
    int64_t path[MOST_LEVELS], last = heap->run.place.span.length - 1;
    if (last < 0) {
        return PyErr_Format(PyExc_IndexError, "%U is empty", self->item.label);
    }
    int level = find_path(heap, NULL, 0, last, last, path);
    PyObject *least = level < 0 ? NULL : copy_for_removal(self, &heap->run, 0);
    Staged removed;
    int result = least ? 0 : -1;
    if (result == 0 && heap->run.place.span.length != last + 1) {
        PyErr_Format(StaleViewError, "%U changed during heappop()", self->item.label);
        result = -1;
    }
    if (result == 0) {
        const pk_span *span = &heap->run.place.span;
        pk_span top = pk_subspan(*span, 0, 1, 1);
        if ((result = set_aside(&removed, &top)) == 0) {
            for (int i = 0; i <= level; i++) {
                pk_span_move(span, path[i], i < level ? path[i + 1] : last, 1);
            }
            pk_vector_set_length(&heap->run.vector, last);
            pk_vector_disturb(&heap->run.vector, 0);
        }
        staged_close(&removed);
    }
    if (result < 0) {
        Py_CLEAR(least);
    }
    return least;
}

METHOD(container_heappop)
{
    Heap heap;
    return open_heap(&heap, self, PK_REARRANGE, true) < 0 ? NULL : pop_least(&heap);
}

static int order_as_heap(Heap *heap, int64_t *order, int64_t length)
{
    for (int64_t i = 0; i < length; i++) {
        order[i] = i;
    }
    for (int64_t top = length / 2 - 1, path[MOST_LEVELS]; top >= 0; top--) {
        int64_t sinking = order[top];
        int level = find_path(heap, order, top, length, sinking, path);
        if (level < 0) {
            return -1;
        }
        for (int i = 0; i <= level; i++) {
            order[path[i]] = i < level ? order[path[i + 1]] : sinking;
        }
    }
    return 0;
}

METHOD(container_heapify)
{
    Heap heap;
    int64_t *order = NULL;
    int result = open_heap(&heap, self, PK_REARRANGE, false);
    if (result == 0) {
        int64_t length = heap.run.place.span.length;
        order = pk_allocate(length, sizeof *order, false);
        result = check_status(order ? PK_OK : PK_NO_MEMORY, NULL) < 0 ||
                         order_as_heap(&heap, order, length) < 0 || permit_moves(&heap, false) < 0
                     ? -1
                     : apply_order(&heap.run, order);
    }
    pk_host.free(order);
    return none_unless(result);
}
