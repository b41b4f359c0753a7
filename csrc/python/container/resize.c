/* Growing and shrinking. New values are staged before the container is looked at, and removed
 * ones are released only after it is whole again. */
#include "resize.h"

int permit_change(const Run *run, PyObject *label, pk_change change, bool changes_length)
{
    const pk_guard *guard = run->place.guard;
    if (changes_length && (guard->state & PK_FOREIGN)) {
        return check_status(PK_IS_FIXED, label);
    }
    return check_unpinned(guard, label) < 0
               ? -1
               : check_status(pk_vector_permit(&run->vector, guard, change), label);
}

int resolve_for_change(Container *self, Run *run, pk_change change, bool changes_length)
{
    PyObject *label = self->item.label;
    if (resolve_container(self, run) < 0 || check_writable(&run->place, label) < 0) {
        return -1;
    }
    if (self->role == ROLE_SLICE) {
        PyErr_Format(AssignmentError,
                     "a slice of %U is a view and cannot be resized or reordered: work on a copy()",
                     label);
        return -1;
    }
    if (self->role != ROLE_FIXED) {
        return permit_change(run, label, change, changes_length);
    }
    if (changes_length) {
        return check_status(PK_IS_FIXED, label);
    }
    /* A fixed array has no room for an epoch, so views into it could not be told. */
    if (pk_has_views(self->item.at.type)) {
        PyErr_Format(AssignmentError,
                     "%U is a fixed array whose elements have views, and cannot be reordered in "
                     "place: reorder a copy() and copy_from() that",
                     label);
        return -1;
    }
    /* A compiled call without the GIL could follow half of one block's address. */
    const pk_guard *guard = run->place.guard;
    return guard && (self->item.at.type->holds & PK_HOLDS_BLOCKS) ? check_unpinned(guard, label)
                                                                  : 0;
}

static int make_room(Container *self, Run *run, int64_t extra)
{
    if (resolve_for_change(self, run, PK_REALLOCATE, true) < 0 ||
        check_status(pk_vector_make_room(&run->vector, extra), NULL) < 0) {
        return -1;
    }
    run->place.span = pk_vector_span(&run->vector);
    return 0;
}

int insert_values(Run *run, PyObject *label, int64_t index, const pk_span *values)
{
    if (check_status(pk_vector_make_room(&run->vector, values->length), label) < 0) {
        return -1;
    }
    pk_span *span = &run->place.span;
    *span = pk_vector_span(&run->vector);
    index = index < 0 ? Py_MAX(0, index + span->length) : Py_MIN(index, span->length);
    if (index < span->length) {
        pk_span_move(span, index + values->length, index, span->length - index);
        pk_vector_disturb(&run->vector, index);
    }
    pk_span gap = pk_subspan(*span, index, 1, values->length);
    pk_span_copy(&gap, values);
    span->length += values->length;
    pk_vector_set_length(&run->vector, span->length);
    return 0;
}

static int move_in(Container *self, Run *run, int64_t index, const pk_span *values)
{
    if (self->backing && index == INT64_MAX && appends_to_file(self)) {
        return append_to_file(self, run, values);
    }
    return resolve_for_change(self, run, PK_REALLOCATE, true) < 0
               ? -1
               : insert_values(run, self->item.label, index, values);
}

/* Whether a row can go at the end of a root with nothing to ask, to move or to tell. */
static inline bool has_free_room(const Container *self)
{
    const pk_store *store = self->store;
    return store != NULL && store->length < store->capacity && self->backing == NULL &&
           store->guard.state == 0 && store->guard.exports == 0 && store->guard.pins == 0;
}

static PyObject *insert_value(Container *self, int64_t index, PyObject *value)
{
    Staged staged;
    Run run;
    int result = staged_open(&staged, self->item.at.type, 1);
    result = result < 0 ? -1 : encode_value(&self->item, value, staged.span.rows, AS_DATA);
    if (result == 0 && index == INT64_MAX && has_free_room(self)) {
        int64_t last = self->store->length++;
        pk_span end = pk_subspan(pk_store_span(self->store), last, 1, 1);
        pk_span_copy(&end, &staged.span);
        staged_disown(&staged);
    } else if (result == 0 && (result = move_in(self, &run, index, &staged.span)) == 0) {
        staged_disown(&staged);
    }
    staged_close(&staged);
    return none_unless(result);
}

METHOD(container_append)
{
    return insert_value(self, INT64_MAX, args[0]);
}

METHOD(container_insert)
{
    int64_t index;
    return parse_index(args[0], &index) < 0 ? NULL : insert_value(self, index, args[1]);
}

/* The result is made before the length changes, since making it can fail. */
static PyObject *emplace_staged(Container *self, Staged *staged)
{
    Run run;
    /* Stale to whoever finds it meanwhile. IN_STORE would promise that `self` has a store. */
    Position waiting = {.owner = (PyObject *)self,
                        .root = self->at.root,
                        .index = INT64_MAX,
                        .anchor = IN_LIST,
                        .collected = self->at.collected};
    bool is_view = self->item.quick == QUICK_NESTED;
    PyObject *result =
        is_view ? view_new(self->item.info, &waiting) : decode_copy(&self->item, &staged->span);
    if (result == NULL || move_in(self, &run, INT64_MAX, &staged->span) < 0) {
        Py_XDECREF(result);
        return NULL;
    }
    staged_disown(staged);
    if (is_view) {
        *record_body(result) = element_position(self, &run, run.place.span.length - 1);
    }
    return result;
}

PyObject *container_emplace(Container *self, PyObject *args, PyObject *keywords)
{
    if (self->item.at.type->kind != PK_RECORD) {
        return PyErr_Format(PyExc_TypeError, "%U has no one record class to call: use append()",
                            self->item.label);
    }
    Staged staged;
    PyObject *result = NULL;
    if (staged_open(&staged, self->item.at.type, 1) == 0 &&
        construct_row(&self->item, staged.span.rows, args, keywords) == 0) {
        LOCK(self->at.root);
        result = emplace_staged(self, &staged);
        UNLOCK();
    }
    staged_close(&staged);
    return result;
}

/* Whether `rows` is another container, whose elements can be copied straight to the end. */
static bool lies_apart(const Container *self, PyObject *rows)
{
    const Container *other = (Container *)rows;
    return HAS_GIL && self->store != NULL && self->backing == NULL && is_container(rows) &&
           other->item.info == self->item.info && other->at.root != self->at.root;
}

static int extend_from(Container *self, Container *other)
{
    Run run, source;
    if (resolve_container(other, &source) < 0) {
        return -1;
    }
    int64_t length = self->store->length, added = source.place.span.length;
    if (added == 0) {
        return resolve_for_change(self, &run, PK_REARRANGE, true);
    }
    if (resolve_for_change(self, &run, PK_REALLOCATE, true) < 0) {
        return -1;
    }
    bool is_new = length == 0 && self->store->capacity < added;
    pk_status status = is_new ? pk_vector_set_capacity(&run.vector, added, false)
                              : pk_vector_make_room(&run.vector, added);
    if (status == PK_OK) {
        pk_span end = pk_subspan(pk_vector_span(&run.vector), length, 1, added);
        pk_span_copy(&end, &source.place.span);
        status = pk_own(&end);
    }
    pk_vector_set_length(&run.vector, status == PK_OK ? length + added : length);
    return check_status(status, self->item.label);
}

METHOD(container_extend)
{
    if (lies_apart(self, args[0])) {
        return none_unless(extend_from(self, (Container *)args[0]));
    }
    pk_store *own = self->store, *items = encode_items(&self->item, args[0], own && own->split);
    if (items == NULL) {
        return NULL;
    }
    Run run;
    pk_span values = pk_store_span(items);
    bool to_file = appends_to_file(self);
    int result = resolve_for_change(
        self, &run, values.length && !to_file ? PK_REALLOCATE : PK_REARRANGE, !to_file);
    if (result == 0 && own && !to_file && own->length == 0 && own->capacity < values.length) {
        pk_store_trade(own, items);
    } else if (result == 0 && values.length > 0 &&
               (result = move_in(self, &run, INT64_MAX, &values)) == 0) {
        items->length = 0;
    }
    discard_store(items);
    return none_unless(result);
}

static int parse_size(const Container *self, PyObject *argument, int64_t *size)
{
    if (parse_index(argument, size) < 0) {
        return -1;
    }
    if (*size < 0) {
        PyErr_Format(PyExc_ValueError, "%U cannot have a length of %R", self->item.label, argument);
        return -1;
    }
    return 0;
}

static int set_capacity(Container *self, int64_t capacity, bool zeroed)
{
    Run run;
    return resolve_for_change(self, &run, PK_REALLOCATE, true) < 0
               ? -1
               : check_status(pk_vector_set_capacity(&run.vector, capacity, zeroed), NULL);
}

METHOD(container_reserve)
{
    Run run;
    int64_t capacity;
    if (parse_size(self, args[0], &capacity) < 0 ||
        resolve_for_change(self, &run, PK_REARRANGE, true) < 0) {
        return NULL;
    }
    bool grows = capacity > pk_vector_capacity(&run.vector);
    return none_unless(grows ? make_room(self, &run, capacity - run.place.span.length) : 0);
}

METHOD(container_shrink_to_fit)
{
    Run run;
    if (resolve_for_change(self, &run, PK_REARRANGE, true) < 0) {
        return NULL;
    }
    /* Compacted lists share a block, which keeps the room of those that are gone. */
    if ((self->item.at.type->holds & PK_HOLDS_LISTS) && run.place.guard->list_exports == 0 &&
        check_status(pk_compact(&run.place.span), NULL) < 0) {
        return NULL;
    }
    int64_t length = run.place.span.length;
    return none_unless(length < pk_vector_capacity(&run.vector) ? set_capacity(self, length, false)
                                                                : 0);
}

METHOD(container_compact)
{
    Run run;
    PyObject *label = self->item.label;
    if (resolve_container(self, &run) < 0) {
        return NULL;
    }
    if (!(self->item.at.type->holds & PK_HOLDS_LISTS)) {
        Py_RETURN_NONE;
    }
    return none_unless(check_overwrite(&run.place, NULL, label, false) < 0
                           ? -1
                           : check_status(pk_compact(&run.place.span), label));
}

int set_aside(Staged *removed, const pk_span *doomed)
{
    bool owns = doomed->type->holds & PK_HOLDS_POINTERS;
    if (staged_open(removed, doomed->type, owns ? doomed->length : 0) < 0) {
        return -1;
    }
    if (owns) {
        pk_span_copy(&removed->span, doomed);
    }
    return 0;
}

int discard_or_set_aside(Staged *removed, const pk_span *doomed)
{
    if (doomed->type->holds & PK_HOLDS_REFS) {
        return set_aside(removed, doomed);
    }
    pk_release(doomed);
    return staged_open(removed, doomed->type, 0);
}

/* Closes up over one or more elements that own nothing any longer. */
static inline void close_up(const Run *run, int64_t start, int64_t step, int64_t count)
{
    const pk_span *span = &run->place.span;
    if (step > 1) {
        pk_span rest = pk_subspan(*span, start, 1, span->length - start);
        pk_span_drop_every(&rest, step, count);
    } else if (start + count < span->length) {
        pk_span_move(span, start, start + count, span->length - start - count);
    }
    pk_vector_set_length(&run->vector, span->length - count);
    pk_vector_disturb(&run->vector, start);
}

int remove_range(const Run *run, int64_t start, int64_t step, int64_t count)
{
    const pk_span *span = &run->place.span;
    pk_span doomed = pk_subspan(*span, start, step, count);
    Staged removed;
    int result = discard_or_set_aside(&removed, &doomed);
    if (result == 0 && count > 0) {
        close_up(run, start, step, count);
    }
    staged_close(&removed);
    return result;
}

METHOD(container_resize)
{
    Run run;
    int64_t length;
    if (parse_size(self, args[0], &length) < 0 ||
        resolve_for_change(self, &run, PK_REARRANGE, true) < 0) {
        return NULL;
    }
    int64_t old = run.place.span.length;
    if (length <= old) {
        return none_unless(remove_range(&run, length, 1, old - length));
    }
    /* Fresh zero pages cost nothing until they are written. */
    bool fresh = length / 2 > pk_vector_capacity(&run.vector);
    if ((fresh ? set_capacity(self, length, true) : make_room(self, &run, length - old)) < 0) {
        return NULL;
    }
    if (!fresh) {
        pk_span added = pk_subspan(run.place.span, old, 1, length - old);
        pk_span_zero(&added);
    }
    pk_vector_set_length(&run.vector, length);
    Py_RETURN_NONE;
}

METHOD(container_clear)
{
    Run run;
    return none_unless(resolve_for_change(self, &run, PK_REARRANGE, true) < 0
                           ? -1
                           : remove_range(&run, 0, 1, run.place.span.length));
}

/* Resolves for removing the element at `argument`, or the last; returns its index or -1. */
static int64_t resolve_for_removal(Container *self, Run *run, PyObject *argument)
{
    int64_t index = -1;
    if ((argument && parse_index(argument, &index) < 0) ||
        resolve_for_change(self, run, PK_REARRANGE, true) < 0) {
        return -1;
    }
    return checked_index(self, index, run->place.span.length);
}

static bool is_own_record(const Info *info)
{
    return info->type.kind == PK_RECORD && info->ordinary == NULL;
}

/* After Python code may have run: whether the elements are still where they were in `epoch`. */
static int resolve_again(Container *self, Run *run, uint64_t epoch, int64_t index,
                         const Staged *noted)
{
    if (resolve_for_change(self, run, PK_REARRANGE, true) < 0) {
        return -1;
    }
    pk_span span = pk_subspan(run->place.span, index, 1, 1);
    if (run->epoch != epoch || (noted != NULL && !is_as_noted(noted, &span))) {
        PyErr_Format(StaleViewError, "%U changed while one was being popped", self->item.label);
        return -1;
    }
    return 0;
}

PyObject *copy_for_removal(Container *self, Run *run, int64_t index)
{
    pk_span span = pk_subspan(run->place.span, index, 1, 1);
    /* No collector tracks these copies, so making one runs no Python code. */
    if (is_quick_number(self->item.quick) ||
        (is_own_record(self->item.info) && !(span.type->holds & PK_HOLDS_REFS))) {
        return decode_copy(&self->item, &span);
    }
    Staged noted;
    PyObject *copy = staged_note(&noted, &span) < 0 ? NULL : decode_copy(&self->item, &span);
    if (copy != NULL && resolve_again(self, run, run->epoch, index, &noted) < 0) {
        Py_CLEAR(copy);
    }
    staged_close(&noted);
    return copy;
}

/* A record that takes over what the element owns, which spares copying that and then freeing it. */
static PyObject *move_out(Container *self, Run *run, int64_t index)
{
    const Info *info = self->item.info;
    PyObject *record = record_new_zeroed(info);
    if (record != NULL && (info->type.holds & PK_HOLDS_REFS) &&
        resolve_again(self, run, run->epoch, index, NULL) < 0) {
        Py_CLEAR(record);
    }
    if (record != NULL) {
        pk_span row = pk_rows(&info->type, record_bytes(record), 1),
                element = pk_subspan(run->place.span, index, 1, 1);
        pk_span_copy(&row, &element);
    }
    return record;
}

PyObject *pop_element(Container *self, Run *run, int64_t index, GapCloser close_gap, void *context)
{
    /* Copying unlocks the locks, which moving would not. */
    unsigned holds = self->item.at.type->holds;
    if (is_own_record(self->item.info) && (holds & PK_HOLDS_POINTERS) &&
        !(holds & PK_HOLDS_LOCKS)) {
        PyObject *record = move_out(self, run, index);
        if (record != NULL) {
            close_gap(run, index, context);
        }
        return record;
    }
    PyObject *copy = copy_for_removal(self, run, index);
    if (copy == NULL) {
        return NULL;
    }
    Staged removed;
    pk_span doomed = pk_subspan(run->place.span, index, 1, 1);
    if (set_aside(&removed, &doomed) == 0) {
        close_gap(run, index, context);
    } else {
        Py_CLEAR(copy);
    }
    staged_close(&removed);
    return copy;
}

static void shift_down(const Run *run, int64_t index, void *unused)
{
    close_up(run, index, 1, 1);
}

METHOD(container_pop)
{
    Run run;
    int64_t index = resolve_for_removal(self, &run, count ? args[0] : NULL);
    return index < 0 ? NULL : pop_element(self, &run, index, shift_down, NULL);
}

void fill_with_last(const Run *run, int64_t index)
{
    const pk_span *span = &run->place.span;
    pk_span_move(span, index, span->length - 1, 1);
    pk_vector_set_length(&run->vector, span->length - 1);
    pk_vector_disturb(&run->vector, index);
}

int swap_out(const Run *run, int64_t index)
{
    pk_span doomed = pk_subspan(run->place.span, index, 1, 1);
    Staged removed;
    int result = set_aside(&removed, &doomed);
    if (result == 0) {
        fill_with_last(run, index);
    }
    staged_close(&removed);
    return result;
}

METHOD(container_swap_remove)
{
    Run run;
    int64_t index = resolve_for_removal(self, &run, args[0]);
    return none_unless(index < 0 ? -1 : swap_out(&run, index));
}

int container_delete(Container *self, PyObject *key)
{
    Run run;
    if (!PySlice_Check(key)) {
        int64_t index = resolve_for_removal(self, &run, key);
        return index < 0 ? -1 : remove_range(&run, index, 1, 1);
    }
    Py_ssize_t start, stop, step;
    if (PySlice_Unpack(key, &start, &stop, &step) < 0 ||
        resolve_for_change(self, &run, PK_REARRANGE, true) < 0) {
        return -1;
    }
    int64_t count = PySlice_AdjustIndices(run.place.span.length, &start, &stop, step);
    step = count > 1 ? step : 1;
    return remove_range(&run, step < 0 ? start + (count - 1) * step : start, Py_ABS(step), count);
}

int keep_masked(const Run *run, const uint8_t *mask, Staged *removed)
{
    const pk_span *span = &run->place.span;
    int64_t kept = 0, first = 0;
    for (int64_t i = 0; i < span->length; i++) {
        kept += mask[i] != 0;
    }
    if (kept == span->length) {
        return staged_open(removed, span->type, 0);
    }
    while (mask[first]) {
        first++;
    }
    bool owns = span->type->holds & PK_HOLDS_POINTERS;
    int result = staged_open(removed, span->type, owns ? span->length - kept : 0);
    if (result == 0) {
        pk_span_take_rejected(&removed->span, span, mask);
        pk_span rest = pk_subspan(*span, first, 1, span->length - first);
        pk_span_keep(&rest, mask + first);
        pk_vector_set_length(&run->vector, kept);
        pk_vector_disturb(&run->vector, first);
    }
    return result;
}

METHOD(container_keep)
{
    Run run;
    int64_t length;
    uint8_t *mask = copy_buffer(args[0], 1, &length); /* it may be one of our own columns */
    int result = mask == NULL || resolve_for_change(self, &run, PK_REARRANGE, true) < 0 ||
                         check_stamp(self, &run, args[1]) < 0 || check_count(self, &run, length) < 0
                     ? -1
                     : 0;
    if (result == 0) {
        Staged removed;
        result = keep_masked(&run, mask, &removed);
        staged_close(&removed);
    }
    pk_host.free(mask);
    return none_unless(result);
}

/* Overwrites the elements that both have, and then adds or removes the rest. `items` is left with
 * only what is to be released. */
static int replace_contents(Container *self, pk_store *items, Staged *removed)
{
    Run run;
    pk_span values = pk_store_span(items);
    if (resolve_container(self, &run) < 0) {
        return -1;
    }
    int64_t old = run.place.span.length, common = Py_MIN(old, values.length);
    if (old != values.length && run.vector.store == NULL && run.vector.list == NULL) {
        return check_count(self, &run, values.length);
    }
    Staged staged = {.span = pk_subspan(values, 0, 1, common)};
    Place overlap = run.place;
    overlap.span.length = common;
    pk_span tail = pk_subspan(run.place.span, common, 1, old - common);
    if (check_overwrite(&overlap, &staged, self->item.label, true) < 0 ||
        (old > common && (resolve_for_change(self, &run, PK_REARRANGE, true) < 0 ||
                          set_aside(removed, &tail) < 0))) {
        return -1;
    }
    pk_span extra = pk_subspan(values, common, 1, values.length - common);
    if (extra.length > 0 && move_in(self, &run, INT64_MAX, &extra) < 0) {
        return -1;
    }
    items->length = common;
    run.place.span.length = common;
    pk_exchange(&run.place.span, &staged.span);
    if (old > common) {
        pk_vector_set_length(&run.vector, common);
        pk_vector_disturb(&run.vector, common);
    }
    return 0;
}

METHOD(container_copy_from)
{
    Run run;
    int done = overwrite_in_place(self, args[0]);
    if (done != 0) {
        return none_unless(done);
    }
    if (resolve_container(self, &run) < 0) {
        return NULL;
    }
    bool grows = run.vector.list || appends_to_file(self) ||
                 (run.vector.store && !(run.place.guard->state & PK_FOREIGN));
    pk_store *items =
        encode_at_most(&self->item, args[0], false, grows ? INT64_MAX : run.place.span.length);
    if (items == NULL) {
        return NULL;
    }
    Staged removed;
    staged_open(&removed, items->type, 0);
    int result = replace_contents(self, items, &removed);
    staged_close(&removed);
    discard_store(items);
    return none_unless(result);
}
