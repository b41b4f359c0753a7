/* Changing the order, and selecting by index. */
#include "container.h"
#include "core/storage/sort.h"

static void disturb(const Run *run, int64_t floor)
{
    if (run->vector.store || run->vector.list) {
        pk_vector_disturb(&run->vector, floor);
    }
}

METHOD(container_swap)
{
    Run run;
    int64_t first, second;
    if (parse_index(args[0], &first) < 0 || parse_index(args[1], &second) < 0 ||
        resolve_for_change(self, &run, PK_REARRANGE, false) < 0 ||
        (first = checked_index(self, first, run.place.span.length)) < 0 ||
        (second = checked_index(self, second, run.place.span.length)) < 0) {
        return NULL;
    }
    if (first != second) {
        pk_span_swap(&run.place.span, first, second);
        disturb(&run, Py_MIN(first, second));
    }
    Py_RETURN_NONE;
}

METHOD(container_reverse)
{
    Run run;
    if (resolve_for_change(self, &run, PK_REARRANGE, false) < 0) {
        return NULL;
    }
    if (run.place.span.length > 1) {
        pk_span_reverse(&run.place.span);
        disturb(&run, 0);
    }
    Py_RETURN_NONE;
}

/* Makes negative indices count from the start, and raises for any out of range. */
static int check_indices(const Container *self, int64_t *indices, int64_t count, int64_t length)
{
    for (int64_t i = 0; i < count; i++) {
        if ((uint64_t)indices[i] >= (uint64_t)length &&
            (indices[i] = checked_index(self, indices[i], length)) < 0) {
            return -1;
        }
    }
    return 0;
}

/* Orders come from the Python layer, which makes each a permutation. */
static int check_order(const Container *self, const Run *run, const Py_buffer *order)
{
    int64_t count = order->len / (Py_ssize_t)sizeof(int64_t);
    return check_count(self, run, count) < 0 ? -1 : check_indices(self, order->buf, count, count);
}

int apply_order(const Run *run, const int64_t *order)
{
    const pk_span *span = &run->place.span;
    int64_t first = 0;
    while (first < span->length && order[first] == first) {
        first++;
    }
    if (first < span->length) {
        if (check_status(pk_span_permute(span, order), NULL) < 0) {
            return -1;
        }
        disturb(run, first);
    }
    return 0;
}

METHOD(container_permute)
{
    Run run;
    Py_buffer buffer;
    if (PyObject_GetBuffer(args[0], &buffer, PyBUF_WRITABLE) < 0) {
        return NULL;
    }
    int result = resolve_for_change(self, &run, PK_REARRANGE, false) < 0 ||
                         check_stamp(self, &run, args[1]) < 0
                     ? -1
                     : check_order(self, &run, &buffer);
    result = result < 0 ? -1 : apply_order(&run, buffer.buf);
    PyBuffer_Release(&buffer);
    return none_unless(result);
}

METHOD(container_identity)
{
    Run run;
    bool shuffled = count > 0 && args[0] != Py_None;
    uint64_t seed = shuffled ? PyLong_AsUnsignedLongLongMask(args[0]) : 0;
    if (PyErr_Occurred() || resolve_container(self, &run) < 0) {
        return NULL;
    }
    int64_t length = run.place.span.length;
    PyObject *result = new_int64_array(length);
    if (result != NULL) {
        int64_t *order = (int64_t *)PyByteArray_AS_STRING(result);
        for (int64_t i = 0; i < length; i++) {
            order[i] = i;
        }
        pk_shuffle(order, shuffled ? length : 0, seed);
    }
    return result;
}

METHOD(container_order_by)
{
    Run run;
    Field field;
    Py_buffer order;
    pk_part tag = {0};
    int64_t tag_offset;
    bool is_optional = count > 4 && args[4] != Py_None;
    if (parse_column(self, args[1], args[2], &field) < 0 ||
        (is_optional && (parse_index(args[4], &tag_offset) < 0 ||
                         locate_part(self, tag_offset, 1, PK_UINT, &tag) < 0)) ||
        PyObject_GetBuffer(args[0], &order, PyBUF_WRITABLE) < 0) {
        return NULL;
    }
    int result = resolve_container(self, &run) < 0 ? -1 : check_order(self, &run, &order);
    if (result == 0) {
        const pk_span *span = &run.place.span;
        pk_lane lane = pk_span_lane(span, &field.at.part), tags = pk_span_lane(span, &tag);
        result = check_status(pk_order_by(order.buf, span->length, lane, &field.at,
                                          args[3] == Py_True, is_optional ? &tags : NULL),
                              NULL);
    }
    PyBuffer_Release(&order);
    return none_unless(result);
}

/* Fills `store` and gives it to a new `cls`. Takes `store` and `indices`. */
static PyObject *take(Container *self, PyObject *cls, pk_store *store, int64_t *indices,
                      int64_t count)
{
    Run run;
    int result =
        indices == NULL || resolve_container(self, &run) < 0 ||
                check_indices(self, indices, count, run.place.span.length) < 0
            ? -1
            : check_status(pk_vector_set_capacity(&(pk_vector){store}, count, false), NULL);
    if (result == 0) {
        pk_span taken = pk_subspan(pk_store_span(store), 0, 1, count);
        pk_span_take(&taken, &run.place.span, indices);
        result = check_status(pk_own(&taken), NULL);
    }
    pk_host.free(indices);
    if (result < 0) {
        pk_store_free(store);
        return NULL;
    }
    store->length = count;
    return container_adopt((PyTypeObject *)cls, store);
}

METHOD(container_take)
{
    int64_t length = 0;
    pk_store *store = store_for_elements(args[0], self->item.info);
    int64_t *indices = store ? copy_buffer(args[1], sizeof(int64_t), &length) : NULL;
    return store ? take(self, args[0], store, indices, length) : NULL;
}

/* Lists the places where the mask is not zero. `indices` has room for one more than `length`. */
static int64_t list_marked(int64_t *indices, const uint8_t *mask, int64_t length)
{
    int64_t kept = 0, i = 0;
    while (i + 32 <= length) {
        uint64_t words[4];
        memcpy(words, mask + i, sizeof words);
        bool is_empty = (words[0] | words[1] | words[2] | words[3]) == 0;
        for (int k = 0; !is_empty && k < 32; k++) {
            indices[kept] = i + k;
            kept += mask[i + k] != 0;
        }
        i += 32;
    }
    for (; i < length; i++) {
        indices[kept] = i;
        kept += mask[i] != 0;
    }
    return kept;
}

METHOD(container_filter)
{
    pk_store *store = store_for_elements(args[0], self->item.info);
    if (store == NULL) {
        return NULL;
    }
    Run run;
    int64_t length, *indices = NULL;
    uint8_t *mask = copy_buffer(args[1], 1, &length);
    if (mask != NULL && resolve_container(self, &run) == 0 &&
        check_stamp(self, &run, args[2]) == 0 && check_count(self, &run, length) == 0) {
        indices = pk_allocate(length + 1, sizeof(int64_t), false);
        check_status(indices ? PK_OK : PK_NO_MEMORY, NULL);
    }
    int64_t kept = indices ? list_marked(indices, mask, length) : 0;
    pk_host.free(mask);
    return take(self, args[0], store, indices, kept);
}
