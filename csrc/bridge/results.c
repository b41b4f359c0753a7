/* From what compiled code returns to Python objects, which share storage with the arguments. */
#include "references.h"

bool is_known(const Info *info)
{
    if (info == NULL && !PyErr_Occurred()) {
        PyErr_SetString(PyExc_RuntimeError, "cached code needs a class that has changed");
    }
    return info != NULL;
}

PyObject *packed_copy(Info *info, char *row)
{
    if (!is_known(info)) {
        return NULL;
    }
    Field field = bare_field(info, info->name);
    return decode_copy(&field, &(pk_span){&info->type, row, NULL, 0, 1, 1});
}

PyObject *packed_record(const Info *info, const char *row)
{
    PyObject *record = is_known(info) ? record_new_zeroed(info) : NULL;
    if (record != NULL) {
        memcpy(record_bytes(record), row, (size_t)info->type.size);
    }
    return record;
}

static PyObject *adopt(Pin *pin)
{
    pk_store *store = pin->store;
    Info *info = info_of(store->type);
    if (pin->is_record) {
        PyObject *record = (info->type.keys ? table_adopt : packed_record)(info, store->columns[0]);
        store->length -= record != NULL;
        return record;
    }
    PyObject *cls = call_hook("container_class", Py_BuildValue("Oi", info, pin->family));
    if (cls == NULL) {
        return NULL;
    }
    pin->store = NULL;
    store->guard.state = 0;
    PyObject *container = container_adopt((PyTypeObject *)cls, store);
    if (container != NULL && packed_is_entered()) {
        /* The call may go on using it, now that Python can reach it too. */
        pin->is_pinned = true;
        add_pin(pin->guard);
    }
    Py_DECREF(cls);
    return container;
}

PyObject *packed_root(Pin *pin)
{
    if (pin->root == NULL && pin->store != NULL) {
        pin->root = adopt(pin);
    }
    return Py_XNewRef(pin->root);
}

PyObject *packed_argument(const Pin *pin)
{
    return Py_NewRef(pin->object);
}

PyObject *packed_slice(PyObject *from, int64_t start, int64_t step, int64_t count, uint64_t epoch)
{
    if (from == NULL) {
        return NULL;
    }
    Container *parent = (Container *)from;
    PyObject *slice;
    LOCK(parent->at.root);
    slice = container_slice(parent, start, step, count);
    UNLOCK();
    if (slice != NULL && parent->role != ROLE_SLICE) {
        ((Container *)slice)->at.epoch = epoch;
    }
    Py_DECREF(from);
    return slice;
}

PyObject *packed_overlay(Info *info, PyObject *array, int64_t writable)
{
    PyObject *view = NULL;
    if (array != NULL && is_known(info)) {
        view = call_hook("overlay", Py_BuildValue("OOi", info, array, (int)writable));
    }
    Py_XDECREF(array);
    return view;
}

/* `offset` counts from the slice's first element, whose neighbours may lie before it. */
static int find_in_slice(Found *found, Container *slice, int64_t offset)
{
    Run run;
    if (resolve_container(slice, &run) < 0) {
        return -1;
    }
    int64_t size = Py_MAX(1, slice->item.at.type->size);
    int64_t within = (offset % size + size) % size;
    found->at = element_position(slice, &run, (offset - within) / (size * slice->step));
    found->at.offset += (int32_t)within;
    return 0;
}

void packed_find_in(Found *found, PyObject *object, int64_t offset)
{
    if ((found->holder = object) == NULL) {
        return;
    }
    int result = 0;
    LOCK(is_record(object) ? record_root(object) : ((Container *)object)->at.root);
    if (!is_record(object) && ((Container *)object)->role == ROLE_SLICE) {
        result = find_in_slice(found, (Container *)object, offset);
    } else {
        found->at = is_record(object) ? record_position(object) : ((Container *)object)->at;
        found->at.offset += (int32_t)offset;
    }
    UNLOCK();
    if (result < 0) {
        Py_CLEAR(found->holder);
    }
}

static Position position_in(Container *owner, int64_t index, uint64_t epoch, int64_t offset)
{
    Position at = element_position(owner, &(Run){.epoch = epoch}, index);
    at.offset = (int32_t)offset;
    return at;
}

void packed_find_row(Found *found, Pin *pin, int64_t index, uint64_t epoch, int64_t split,
                     int64_t column, int64_t offset)
{
    PyObject *root = found->holder = packed_root(pin);
    if (pin->is_record) {
        packed_find_in(found, root, offset);
    } else if (root != NULL) {
        found->at = position_in((Container *)root, index, epoch, offset);
        found->at.split = split;
        found->at.column = (int32_t)column;
    }
}

static PyObject *view_at(const Found *found, Info *info)
{
    if (found->holder == NULL || !is_known(info)) {
        return NULL;
    }
    Field field = bare_field(info, info->name);
    return read_value(&field, NULL, &found->at, found->holder);
}

void packed_find_item(Found *found, Info *list, int64_t index, uint64_t epoch, int64_t offset)
{
    PyObject *owner = view_at(found, list);
    Py_XSETREF(found->holder, owner);
    if (owner != NULL) {
        found->at = position_in((Container *)owner, index, epoch, offset);
    }
}

void packed_find_member(Found *found, const Info *variant, int64_t tag, int64_t offset)
{
    PyObject *member = NULL;
    if (found->holder != NULL && is_known(variant)) {
        found->at = member_position(found->at, found->holder, &variant->type, (uint8_t)tag);
        member = view_at(found, variant->fields[tag].info);
        found->at.offset += (int32_t)(offset - variant->type.payload_offset);
    }
    Py_XSETREF(found->holder, member);
}

static bool is_holder(const Found *found, const Info *info)
{
    /* No type nests itself, so whatever has the holder's type is the holder. */
    return is_record(found->holder) ? record_info(found->holder) == info
                                    : ((Container *)found->holder)->field_info == info;
}

PyObject *packed_view(Found *found, Info *info)
{
    if (found->holder == NULL) {
        return NULL;
    }
    PyObject *view =
        info && is_holder(found, info) ? Py_NewRef(found->holder) : view_at(found, info);
    if (view != NULL && info->ordinary != NULL && is_record(found->at.root) &&
        record_info(found->at.root)->ordinary != NULL) {
        /* Compiled code built it, and calling an ordinary class gives a real instance. */
        Place place;
        Field field = bare_field(info, info->name);
        Py_SETREF(view, resolve_record(view, &place) < 0 ? NULL : decode_copy(&field, &place.span));
    }
    Py_DECREF(found->holder);
    return view;
}
