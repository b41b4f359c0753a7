/* The changes that compiled code leaves to C: the rare ones, and those to values with pointers. */
#include "edits.h"
#include "references.h"

void edit_begin(Edit *edit, const Pin *pin, const Pin *source)
{
    edit->took_gil = (pin && pin->holds_refs) || (source && source->holds_refs);
    edit->state = edit->took_gil ? PyGILState_Ensure() : PyGILState_LOCKED;
    edit->spare = pk_rows(NULL, edit->small, 0);
}

int edit_end(Edit *edit, int status)
{
    if (edit->spare.length > 0) {
        release_span(&edit->spare);
    }
    if (edit->spare.rows != edit->small) {
        pk_host.free(edit->spare.rows);
    }
    if (edit->took_gil) {
        PyGILState_Release(edit->state);
    }
    return status;
}

pk_status edit_reserve(Edit *edit, const pk_type *type, int64_t length)
{
    char *rows = edit->small;
    if (length * type->size > (int64_t)sizeof edit->small &&
        (rows = pk_allocate(length, type->size, false)) == NULL) {
        return PK_NO_MEMORY;
    }
    edit->spare = pk_rows(type, rows, length);
    return PK_OK;
}

static pk_status take_bits(Edit *edit, const pk_span *from)
{
    pk_status status = edit_reserve(edit, from->type, from->length);
    if (status == PK_OK) {
        pk_span_copy(&edit->spare, from);
    }
    return status;
}

static pk_status take_unlocked(Edit *edit, const pk_span *from)
{
    pk_status status = take_bits(edit, from);
    if (status == PK_OK && (status = pk_own(&edit->spare)) != PK_OK) {
        edit->spare.length = 0;
    }
    return status;
}

static pk_status take_copy(Edit *edit, const Pin *source, const pk_span *from)
{
    if (!needs_lock(source, from->type)) {
        return take_unlocked(edit, from);
    }
    pk_status status;
    LOCK(source->root);
    status = take_unlocked(edit, from);
    UNLOCK();
    return status;
}

int edit_permit(const Pin *pin, const pk_vector *vector, pk_change change, bool changes_length)
{
    if (vector->store == NULL && vector->list_type == NULL) {
        return BRIDGE_UNKNOWN_TYPE;
    }
    int status = pk_vector_permit(vector, pin->guard, change);
    if (status == PK_OK && changes_length && (pin->guard->state & PK_FOREIGN)) {
        return PK_IS_FIXED;
    }
    /* Until it is claimed, another thread can still export it. */
    if (status == PK_OK && !(pin->guard->state & PK_CLAIMED) &&
        (status = claim_root(pin)) == PK_OK) {
        return pk_vector_permit(vector, pin->guard, change);
    }
    return status;
}

int packed_permit(VECTOR, int64_t changes_length)
{
    return edit_permit(pin, AS_VECTOR, PK_REARRANGE, changes_length);
}

static int make_room(const Pin *pin, const pk_vector *vector, int64_t extra)
{
    int status = edit_permit(pin, vector, PK_REALLOCATE, true);
    return status == PK_OK ? (int)pk_vector_make_room(vector, extra) : status;
}

int packed_make_room(VECTOR, int64_t extra)
{
    Edit edit;
    edit_begin(&edit, pin, NULL);
    return edit_end(&edit, make_room(pin, AS_VECTOR, extra));
}

int packed_grow(VECTOR, int64_t extra)
{
    Edit edit;
    edit_begin(&edit, pin, NULL);
    int status = make_room(pin, AS_VECTOR, extra);
    if (status == PK_OK) {
        pk_span span = pk_vector_span(AS_VECTOR), added = pk_subspan(span, span.length, 1, extra);
        pk_span_zero(&added);
        pk_vector_set_length(AS_VECTOR, span.length + extra);
    }
    return edit_end(&edit, status);
}

int packed_insert(VECTOR, int64_t index, const Pin *source, VALUE(from))
{
    const pk_vector *vector = AS_VECTOR;
    int status = edit_permit(pin, vector, PK_REALLOCATE, true);
    if (status != PK_OK) {
        return status;
    }
    Edit edit;
    edit_begin(&edit, pin, source);
    if ((status = take_copy(&edit, source, AS_SPAN(pk_vector_span(vector).type, from))) == PK_OK &&
        (status = pk_vector_make_room(vector, 1)) == PK_OK) {
        pk_span span = pk_vector_span(vector), gap = pk_subspan(span, index, 1, 1);
        if (index < span.length) {
            pk_span_move(&span, index + 1, index, span.length - index);
            pk_vector_disturb(vector, index);
        }
        pk_span_copy(&gap, &edit.spare);
        pk_vector_set_length(vector, span.length + 1);
        edit.spare.length = 0;
    }
    return edit_end(&edit, status);
}

int packed_remove(VECTOR, int64_t start, int64_t count, int64_t fill_from_end)
{
    const pk_vector *vector = AS_VECTOR;
    int status = edit_permit(pin, vector, PK_REARRANGE, true);
    if (status != PK_OK || count == 0) {
        return status;
    }
    Edit edit;
    edit_begin(&edit, pin, NULL);
    pk_span span = pk_vector_span(vector), doomed = pk_subspan(span, start, 1, count);
    if (!(span.type->holds & PK_HOLDS_POINTERS) || (status = take_bits(&edit, &doomed)) == PK_OK) {
        int64_t from = fill_from_end ? span.length - count : start + count;
        pk_span_move(&span, start, from, span.length - from);
        pk_vector_set_length(vector, span.length - count);
        pk_vector_disturb(vector, start);
    }
    return edit_end(&edit, status);
}

int packed_swap(VECTOR, int64_t first, int64_t second)
{
    Edit edit;
    edit_begin(&edit, pin, NULL);
    int status = edit_permit(pin, AS_VECTOR, PK_REARRANGE, false);
    if (status == PK_OK && first != second) {
        pk_span span = pk_vector_span(AS_VECTOR);
        pk_span_swap(&span, first, second);
        pk_vector_disturb(AS_VECTOR, Py_MIN(first, second));
    }
    return edit_end(&edit, status);
}

int packed_reverse(VECTOR)
{
    Edit edit;
    edit_begin(&edit, pin, NULL);
    int status = edit_permit(pin, AS_VECTOR, PK_REARRANGE, false);
    if (status == PK_OK && pk_vector_span(AS_VECTOR).length > 1) {
        pk_span span = pk_vector_span(AS_VECTOR);
        pk_span_reverse(&span);
        pk_vector_disturb(AS_VECTOR, 0);
    }
    return edit_end(&edit, status);
}

/* `order` is a permutation of the elements' indices. */
int packed_permute(VECTOR, const int64_t *order)
{
    Edit edit;
    edit_begin(&edit, pin, NULL);
    int status = edit_permit(pin, AS_VECTOR, PK_REARRANGE, false);
    if (status == PK_OK) {
        pk_span span = pk_vector_span(AS_VECTOR);
        int64_t first = 0;
        while (first < span.length && order[first] == first) {
            first++;
        }
        if (first < span.length && (status = pk_span_permute(&span, order)) == PK_OK) {
            pk_vector_disturb(AS_VECTOR, first);
        }
    }
    return edit_end(&edit, status);
}

static pk_status take_rejected(Edit *edit, const pk_span *span, const uint8_t *mask, int64_t count)
{
    char *rows = pk_allocate(count, span->type->size, false);
    if (rows == NULL) {
        return PK_NO_MEMORY;
    }
    edit->spare = pk_rows(span->type, rows, count);
    for (int64_t i = 0, next = 0; next < count; i++) {
        if (!mask[i]) {
            pk_span to = pk_subspan(edit->spare, next++, 1, 1), from = pk_subspan(*span, i, 1, 1);
            pk_span_copy(&to, &from);
        }
    }
    return PK_OK;
}

/* `mask` has a byte for each element. */
int packed_keep(VECTOR, const uint8_t *mask)
{
    const pk_vector *vector = AS_VECTOR;
    int status = edit_permit(pin, vector, PK_REARRANGE, true);
    if (status != PK_OK) {
        return status;
    }
    Edit edit;
    edit_begin(&edit, pin, NULL);
    pk_span span = pk_vector_span(vector);
    int64_t rejected = 0, first = 0;
    for (int64_t i = span.length - 1; i >= 0; i--) {
        rejected += !mask[i];
        first = mask[i] ? first : i;
    }
    if (rejected > 0 && (!(span.type->holds & PK_HOLDS_POINTERS) ||
                         (status = take_rejected(&edit, &span, mask, rejected)) == PK_OK)) {
        pk_span rest = pk_subspan(span, first, 1, span.length - first);
        pk_span_keep(&rest, mask + first);
        pk_vector_set_length(vector, span.length - rejected);
        pk_vector_disturb(vector, first);
    }
    return edit_end(&edit, status);
}

void packed_disturb(pk_store *store, int64_t floor)
{
    pk_vector_disturb(&(pk_vector){store}, floor);
}

static int check_finals(const pk_span *live, const pk_span *fresh)
{
    Edit old;
    const pk_type *parent;
    edit_begin(&old, NULL, NULL);
    int status = take_bits(&old, live);
    if (status == PK_OK && pk_changed_final(live->type, old.spare.rows, fresh->rows, &parent)) {
        status = BRIDGE_FINAL;
    }
    old.spare.length = 0;
    return edit_end(&old, status);
}

static void exchange(const Pin *pin, const pk_span *live, const pk_span *staged)
{
    if (pin == NULL || !pin->holds_refs || pin->root == NULL) {
        pk_exchange(live, staged);
        return;
    }
    LOCK(pin->root);
    pk_exchange(live, staged);
    UNLOCK();
}

int packed_overwrite(const Pin *pin, const Info *info, VALUE(to), const Pin *source, VALUE(from),
                     int64_t keep_finals)
{
    if (info == NULL) {
        return BRIDGE_UNKNOWN_TYPE;
    }
    const pk_type *type = &info->type;
    int status = type->holds & PK_HOLDS_BLOCKS ? claim_root(pin) : PK_OK;
    if (status != PK_OK || ((type->holds & PK_HOLDS_LISTS) && pin->guard->list_exports > 0)) {
        return status != PK_OK ? status : PK_IS_EXPORTED;
    }
    if (!(type->holds & PK_HOLDS_POINTERS)) {
        pin = source = NULL;
    }
    Edit edit;
    edit_begin(&edit, pin, source);
    status = take_copy(&edit, source, AS_SPAN(type, from));
    if (status == PK_OK && keep_finals && (type->holds & PK_HOLDS_FINALS)) {
        status = check_finals(AS_SPAN(type, to), &edit.spare);
    }
    if (status == PK_OK) {
        exchange(pin, AS_SPAN(type, to), &edit.spare);
    }
    return edit_end(&edit, status);
}

int packed_scrub(const Info *info, char *row)
{
    return info ? (int)pk_own(&(pk_span){&info->type, row, NULL, 0, 1, 1}) : BRIDGE_UNKNOWN_TYPE;
}

int64_t packed_same_bits(const Info *info, const char *first, const char *second)
{
    if (info == NULL) {
        return false;
    }
    pk_field whole = pk_bare_field(&info->type);
    return pk_same_bits(&whole, first, second);
}
