/* Holding arguments in place while compiled code runs.
 *
 * A pinned root cannot be reshaped or closed by the interpreter. Compiled code that wants to
 * reshape it claims it first, which only the one thread that holds every pin may do, and which
 * shuts everyone else out until the last pin goes. So memory can be freed as soon as it is
 * outgrown: nobody but the claimant can be looking, and the claimant resolves views afresh. */
#include "references.h"

static const pk_guard steady = {0}, unsteady = {.state = PK_CLAIMED};

static bool depends_on_tag(const Position *at)
{
    while (!at->in_variant && at->anchor == IN_LIST) {
        at = &((Container *)at->owner)->at;
    }
    return at->in_variant;
}

static int resolve_argument(Pin *pin, Place *place)
{
    if (is_record(pin->object)) {
        pin->at = record_position(pin->object);
        pin->at.is_cursor = record_is_view(pin->object) && record_body(pin->object)->is_cursor;
        pin->index = pin->at.index;
        pin->epoch = (int64_t)pin->at.epoch;
        pin->column = pin->at.column;
        int result = resolve_record(pin->object, place);
        pin->base = place->span.rows;
        return result;
    }
    Container *container = (Container *)pin->object;
    Run run;
    if (resolve_container(container, &run) < 0) {
        return -1;
    }
    *place = run.place;
    pin->base = run.vector.list ? (char *)run.vector.list : place->span.rows;
    if (container->role == ROLE_SLICE) {
        pin->start = container->start;
        pin->step = container->step;
        pin->count = container->count;
        pin->epoch = (int64_t)run.epoch;
        pin->base += place->span.columns ? 0 : place->span.start * place->span.type->size;
        container = (Container *)container->at.owner;
    }
    pin->at = container->at;
    return 0;
}

void add_pin(pk_guard *guard)
{
    uint64_t pinner = current_pinner();
    if (guard->pins++ == 0) {
        guard->pin_thread = pinner;
    } else if ((guard->pin_thread ^ pinner) << (64 - PINNER_THREAD_BITS) != 0) {
        guard->pin_thread = 0; /* but not for a handler, whose pins go before the call resumes */
    }
}

void unpin_root(PyObject *root, pk_guard *guard)
{
    LOCK(root);
    if (guard != NULL && --guard->pins == 0) {
        guard->state &= ~(uint64_t)PK_CLAIMED;
    }
    UNLOCK();
}

int packed_pin(Pin *pin, PyObject *object)
{
    PyObject *root = is_record(object) ? record_root(object) : ((Container *)object)->at.root;
    *pin = (Pin){.object = object, .root = root};
    if (PyErr_Occurred()) {
        return -1; /* Numba goes on through a tuple after one of its items has failed */
    }
    Place place = {0};
    int result;
    LOCK(root);
    pin->store = is_record(root) ? NULL : ((Container *)root)->store;
    pk_guard *guard = pin->store ? &pin->store->guard : record_guard(root);
    if ((result = resolve_argument(pin, &place)) == 0) {
        pin->is_pinned = true;
        Py_XINCREF(pin->at.owner); /* a cursor may be moved meanwhile */
        if (guard != NULL) {
            add_pin(guard);
        }
    }
    pin->guard = guard;
    UNLOCK();
    bool moves = pin->guard != NULL && !(is_table(object) && stands_alone((Container *)object)) &&
                 (pin->at.anchor != IN_RECORD || pin->count > 0);
    pin->watch = depends_on_tag(&pin->at) ? &unsteady : moves ? pin->guard : &steady;
    pin->writable = !place.readonly;
    pin->holds_refs =
        (pin->store ? pin->store->type : &record_info(root)->type)->holds & PK_HOLDS_REFS;
    return result;
}

void packed_unpin(Pin *pin)
{
    if (!pin->is_pinned) {
        return;
    }
    pin->is_pinned = false;
    unpin_root(pin->root, pin->guard);
    release_object(pin->at.owner);
}

static int forget(void **slot, void *unused)
{
    Py_CLEAR(*(PyObject **)slot);
    return 0;
}

int packed_read(Info *info, PyObject *value, char *row)
{
    if (!is_known(info)) {
        return -1;
    }
    Field field = bare_field(info, info->name);
    int result = encode_value(&field, value, row, AS_ROWS);
    pk_visit_refs(&(pk_span){&info->type, row, NULL, 0, 1, 1}, forget, NULL);
    return result;
}

int claim_root(const Pin *pin)
{
    /* Nobody else can claim what this call has pinned, so a claim that is there is its own. */
    if (pin->guard->state & PK_CLAIMED) {
        return PK_OK;
    }
    int status = BRIDGE_BUSY;
    PyGILState_STATE state = PyGILState_Ensure();
    LOCK(pin->root);
    if (pin->guard->pin_thread == current_pinner()) {
        pin->guard->state |= PK_CLAIMED;
        status = PK_OK;
    }
    UNLOCK();
    PyGILState_Release(state);
    return status;
}

int packed_spares(const pk_store *store, uint64_t epoch, int64_t index)
{
    return pk_store_spares(store, epoch, index);
}

/* As position.c resolves, but for the claimant, without the GIL and only within rows. */
static char *locate(const Position *at);

static char *locate_element(const Container *owner, const Position *at, int64_t index)
{
    const pk_type *element = owner->item.at.type;
    if (owner->role == ROLE_ROOT) {
        const pk_store *store = owner->store;
        if (index >= store->length ||
            !(at->is_cursor || pk_store_spares(store, at->epoch, index))) {
            return NULL;
        }
        return store->split ? store->columns[at->column] + index * element->columns[at->column].size
                            : store->columns[0] + index * element->size;
    }
    char *field = locate(&owner->at);
    if (field == NULL || owner->role == ROLE_FIXED) {
        return field ? field + index * element->size : NULL;
    }
    pk_list *list = (pk_list *)field;
    return index < list->length && (at->is_cursor || list->epoch == at->epoch)
               ? pk_list_span(&owner->field_info->type, list).rows + index * element->size
               : NULL;
}

static char *locate(const Position *at)
{
    char *base;
    if (at->anchor == IN_RECORD) {
        base = record_bytes(at->owner);
    } else if (at->anchor == IN_MEMBER) {
        base =
            locate(is_record(at->owner) ? record_body(at->owner) : &((Container *)at->owner)->at);
    } else {
        base = locate_element((Container *)at->owner, at, at->index);
    }
    return base == NULL || (at->in_variant && (uint8_t)base[at->tag_offset] != at->tag)
               ? NULL
               : base + at->offset;
}

char *locate_position(const Position *at)
{
    return locate(at);
}

char *packed_locate(const Pin *pin)
{
    const Container *slice = (Container *)pin->object;
    if (is_record(pin->object) || slice->role != ROLE_SLICE) {
        return locate(&pin->at);
    }
    if (pin->count == 0) {
        return pin->base;
    }
    const Container *owner = (Container *)slice->at.owner;
    int64_t last = pin->step > 0 ? pin->start + (pin->count - 1) * pin->step : pin->start;
    return locate_element(owner, &slice->at, last) ? locate_element(owner, &slice->at, pin->start)
                                                   : NULL;
}

int packed_create(Pin *pin, const Info *info, int64_t family, int64_t splits, int64_t is_record,
                  int64_t length)
{
    *pin = (Pin){.family = (int)family, .is_record = is_record};
    if (info == NULL) {
        return BRIDGE_UNKNOWN_TYPE;
    }
    if ((pin->store = pk_store_new(&info->type, splits)) == NULL) {
        return PK_NO_MEMORY;
    }
    pin->holds_refs = info->type.holds & PK_HOLDS_REFS;
    pin->guard = &pin->store->guard;
    pin->guard->state = PK_CLAIMED;
    pk_status status =
        length ? pk_vector_set_capacity(&(pk_vector){pin->store}, length, true) : PK_OK;
    pin->store->length = status == PK_OK ? length : 0;
    return status;
}

void packed_drop(Pin *pin, size_t size, void *unused)
{
    bool needs_gil = pin->root != NULL || pin->holds_refs;
    PyGILState_STATE state = needs_gil ? PyGILState_Ensure() : PyGILState_LOCKED;
    if (pin->store != NULL) {
        pk_span values = pk_store_span(pin->store);
        release_span(&values);
        pk_store_free(pin->store);
    }
    packed_unpin(pin);
    release_object(pin->root);
    if (needs_gil) {
        PyGILState_Release(state);
    }
}
