/* From positions to addresses. Every step is checked again at each access. */
#include "values/quick.h"

static int check_root(const pk_guard *guard, PyObject *label)
{
    if (guard->state & PK_CLOSED) {
        PyErr_Format(PyExc_ValueError, "%U is closed", label);
        return -1;
    }
    return 0;
}

static int stale(const Container *container)
{
    PyErr_Format(StaleViewError,
                 "this view is stale: records of %U were moved or removed since it was made. "
                 "%s",
                 container->item.label,
                 is_table((PyObject *)container)
                     ? "Look its key up again"
                     : "Index the container again, or keep a copy from load()");
    return -1;
}

static int resolve_free_standing(PyObject *record, Place *place)
{
    const Info *info = record_info(record);
    *place = (Place){pk_rows(&info->type, record_bytes(record), 1), record_guard(record), NULL,
                     info->type.is_frozen && *record_owner(record) == FINISHED};
    return place->guard ? check_root(place->guard, info->name) : 0;
}

static bool is_spared(const Run *run, uint64_t epoch, int64_t index)
{
    return epoch == run->epoch ||
           (run->vector.store && pk_store_spares(run->vector.store, epoch, index));
}

static int resolve_in_container(const Position *at, Place *place)
{
    Container *owner = (Container *)at->owner;
    Run run;
    if (resolve_container(owner, &run) < 0) {
        return -1;
    }
    if (at->is_cursor) {
        if (checked_index(owner, at->index, run.place.span.length) < 0) {
            return -1;
        }
    } else if (!is_spared(&run, at->epoch, at->index) || at->index >= run.place.span.length) {
        return stale(owner);
    }
    *place = run.place;
    pk_span *span = &place->span;
    if (span->columns == NULL) {
        span->rows += at->index * span->type->size;
    } else if (at->split) {
        span->columns += at->column;
        span->start = at->index;
    } else {
        span->rows = span->columns[at->column] + at->index * span->type->columns[at->column].size;
        span->columns = NULL;
    }
    return 0;
}

int resolve_position(const Position *at, const pk_type *type, Place *place)
{
    int result;
    if (at->anchor == IN_STORE || at->anchor == IN_LIST) {
        result = resolve_in_container(at, place);
    } else if (is_record(at->owner)) {
        result = resolve_record(at->owner, place);
    } else {
        Container *holder = (Container *)at->owner;
        result = resolve_position(&holder->at, &holder->field_info->type, place);
    }
    if (result < 0) {
        return -1;
    }
    if (at->in_variant && (uint8_t)place->span.rows[at->tag_offset] != at->tag) {
        PyErr_Format(StaleViewError,
                     "this view of %U is stale: its variant now holds another member",
                     info_of(type)->name);
        return -1;
    }
    place->span.type = type;
    place->span.length = 1;
    place->span.rows += at->split ? 0 : at->offset;
    return 0;
}

int resolve_record(PyObject *record, Place *place)
{
    return record_is_view(record)
               ? resolve_position(record_body(record), &record_info(record)->type, place)
               : resolve_free_standing(record, place);
}

static int resolve_slice(Container *slice, Run *run)
{
    if (resolve_container((Container *)slice->at.owner, run) < 0) {
        return -1;
    }
    int64_t last = slice->step > 0 ? slice->start + (slice->count - 1) * slice->step : slice->start;
    if (slice->count > 0 &&
        (!is_spared(run, slice->at.epoch, last) || last >= run->place.span.length)) {
        return stale(slice);
    }
    run->place.span = pk_subspan(run->place.span, slice->start, slice->step, slice->count);
    run->vector = (pk_vector){0};
    return 0;
}

/* The header of a list or table that lies plainly in a store, if nothing is wrong; else NULL. */
static inline pk_list *list_in_store(const Container *container)
{
    const Position *at = &container->at;
    if (container->role != ROLE_LIST || at->anchor != IN_STORE ||
        !is_plainly_valid(at, PK_CLOSED)) {
        return NULL;
    }
    const pk_store *store = ((Container *)at->owner)->store;
    int64_t size = store->split ? store->type->columns[at->column].size : store->type->size;
    return (pk_list *)(store->columns[store->split ? at->column : 0] + at->index * size +
                       at->offset);
}

int resolve_container(Container *container, Run *run)
{
    Place *place = &run->place;
    if (container->role == ROLE_ROOT) {
        pk_store *store = container->store;
        /* In parts: gcc starts a whole Run with a slow string instruction. */
        place->span = pk_store_span(store);
        place->guard = &store->guard;
        place->within = NULL;
        place->readonly = store->guard.state & PK_READONLY;
        run->vector = (pk_vector){store};
        run->epoch = store->epoch;
        return check_root(&store->guard, container->item.label);
    }
    if (container->role == ROLE_SLICE) {
        return resolve_slice(container, run);
    }
    const pk_type *type = &container->field_info->type;
    pk_list *list = list_in_store(container);
    if (list != NULL) {
        place->guard = &((Container *)container->at.owner)->store->guard;
        place->readonly = place->guard->state & PK_READONLY;
    } else if (resolve_position(&container->at, type, place) < 0) {
        return -1;
    } else if (container->role == ROLE_LIST) {
        list = (pk_list *)place->span.rows;
    } else {
        run->vector = (pk_vector){0};
        run->epoch = 0;
        place->span = pk_rows(type->element, place->span.rows, type->length);
        return 0;
    }
    place->span = pk_list_span(type, list);
    place->within = list;
    run->vector = (pk_vector){NULL, list, type};
    run->epoch = list->epoch;
    return 0;
}

/* What is read from a cursor is an ordinary view of the record that the cursor is on. */
static Position pinned_down(Position at)
{
    Run run;
    if (at.is_cursor && (at.anchor == IN_STORE || at.anchor == IN_LIST)) {
        if (resolve_container((Container *)at.owner, &run) == 0) {
            at.epoch = run.epoch;
        } else {
            PyErr_Clear(); /* resolving the position will raise it again */
        }
    }
    at.can_seek = at.is_cursor = false;
    return at;
}

Position record_position(PyObject *record)
{
    if (record_is_view(record)) {
        return pinned_down(*record_body(record));
    }
    return free_standing_position(record);
}

Position element_position(Container *container, const Run *run, int64_t index)
{
    if (container->role == ROLE_SLICE) {
        index = container->start + index * container->step;
        container = (Container *)container->at.owner;
    }
    if (container->role == ROLE_FIXED) {
        Position at = container->at;
        at.offset += (int32_t)(index * container->item.at.type->size);
        return at;
    }
    return (Position){
        .owner = (PyObject *)container,
        .root = container->at.root,
        .index = index,
        .epoch = run->epoch,
        .anchor = container->role == ROLE_ROOT ? IN_STORE : IN_LIST,
        .split = run->place.span.columns != NULL,
        .collected = container->at.collected,
    };
}

Position member_position(Position variant, PyObject *holder, const pk_type *type, uint8_t tag)
{
    if (variant.in_variant) {
        /* A position checks one tag, so the holder checks the outer ones. */
        if (!is_record(holder) && ((Container *)holder)->role == ROLE_SLICE) {
            holder = ((Container *)holder)->at.owner;
        }
        const Position *outer =
            is_record(holder) ? record_body(holder) : &((Container *)holder)->at;
        variant.offset -= outer->offset;
        variant.owner = holder;
        variant.anchor = IN_MEMBER;
    }
    variant.in_variant = true;
    variant.tag = tag;
    variant.tag_offset = variant.offset;
    variant.offset += (int32_t)type->payload_offset;
    return variant;
}

int64_t checked_index(const Container *container, int64_t index, int64_t length)
{
    if (index >= -length && index < length) {
        return index < 0 ? index + length : index;
    }
    PyErr_Format(PyExc_IndexError, "index %lld is out of range for %U of length %lld",
                 (long long)index, container->item.label, (long long)length);
    return -1;
}
