/* Reading stored values, as views or as copies. */
#include "python/values.h"

int staged_open(Staged *staged, const pk_type *type, int64_t length)
{
    staged->heap = NULL;
    staged->span = pk_rows(type, staged->small, 0);
    if (length == 1 && type->size <= 64) {
        memset(staged->small, 0, 64); /* a constant size makes this a few stores */
    } else if (length <= (int64_t)sizeof staged->small &&
               length * type->size <= (int64_t)sizeof staged->small) {
        memset(staged->small, 0, (size_t)(length * type->size));
    } else if ((staged->heap = pk_allocate(length, type->size, true)) == NULL) {
        PyErr_NoMemory();
        return -1;
    }
    staged->span = pk_rows(type, staged->heap ? staged->heap : staged->small, length);
    return 0;
}

static inline void copy_in(Staged *staged, const pk_span *from)
{
    if (from->length == 1 && from->columns == NULL) {
        int64_t size = from->type->size;
        memcpy(staged->span.rows, from->rows + from->start * size, (size_t)size);
    } else {
        pk_span_copy(&staged->span, from);
    }
}

int staged_copy(Staged *staged, const pk_span *from)
{
    if (staged_open(staged, from->type, from->length) < 0) {
        return -1;
    }
    copy_in(staged, from);
    if (from->type->spot_count > 0 && pk_own(&staged->span) != PK_OK) {
        staged_disown(staged);
        PyErr_NoMemory();
        return -1;
    }
    return 0;
}

int staged_note(Staged *noted, const pk_span *value)
{
    if (staged_open(noted, value->type, 1) < 0) {
        return -1;
    }
    copy_in(noted, value);
    staged_disown(noted);
    return 0;
}

bool is_as_noted(const Staged *noted, const pk_span *value)
{
    int32_t count;
    const pk_part *parts = pk_span_parts(value, &count);
    for (const pk_part *part = parts; part < parts + count; part++) {
        const char *now = pk_span_lane(value, part).first;
        if (memcmp(now, noted->span.rows + part->offset, (size_t)part->size) != 0) {
            return false;
        }
    }
    return true;
}

void staged_close(Staged *staged)
{
    if (staged->span.length > 0 && (staged->span.type->holds & PK_HOLDS_POINTERS)) {
        release_values(&staged->span);
    }
    if (staged->heap != NULL) {
        pk_host.free(staged->heap);
    }
}

int checked_tag(const pk_type *variant, const char *at, PyObject *label)
{
    uint8_t tag = (uint8_t)*at;
    if (tag >= variant->field_count) {
        PyErr_Format(PyExc_ValueError, "%U has the tag %d, which names no member of %U (0 to %d)",
                     label, tag, info_of(variant)->name, variant->field_count - 1);
        return -1;
    }
    return tag;
}

/* The member that a variant holds, labelled as the variant is. */
static int held_member(const Field *variant, const pk_span *span, Field *member, pk_span *payload)
{
    const pk_type *type = variant->at.type;
    char *at = pk_span_lane(span, &type->whole).first;
    int tag = checked_tag(type, at, variant->label);
    if (tag < 0) {
        return -1;
    }
    *member = bare_field(variant->info->fields[tag].info, variant->label);
    *payload = pk_rows(member->at.type, at + type->payload_offset, 1);
    return tag;
}

static inline PyObject *decode_field(const Field *field, const pk_span *row)
{
    pk_span span = pk_span_field(row, 0, &field->at);
    return is_quick_number(field->quick) ? quick_load(field->quick, span.rows)
                                         : decode_copy(field, &span);
}

static PyObject *tuple_instance(const Info *info, const pk_span *row)
{
    PyTypeObject *cls = (PyTypeObject *)info->ordinary;
    PyObject *items = PyTuple_New(info->type.field_count);
    /* Python code that a field runs must not find it while it has holes. */
    if (items != NULL && info->type.field_count > 0) {
        PyObject_GC_UnTrack(items);
    }
    bool may_cycle = false;
    for (int32_t i = 0; items != NULL && i < info->type.field_count; i++) {
        PyObject *value = decode_field(&info->fields[i], row);
        PyTuple_SET_ITEM(items, i, value);
        if (value == NULL) {
            Py_CLEAR(items);
        } else {
            may_cycle |= PyType_IS_GC(Py_TYPE(value));
        }
    }
    if (items != NULL && may_cycle) {
        PyObject_GC_Track(items);
    }
    if (items != NULL && cls != &PyTuple_Type) {
        Py_SETREF(items, PyTuple_Pack(1, items));
    }
    if (items != NULL && cls != &PyTuple_Type) {
        Py_SETREF(items, PyTuple_Type.tp_new(cls, items, NULL));
    }
    return items;
}

static PyObject *object_instance(const Info *info, const pk_span *row)
{
    PyTypeObject *cls = (PyTypeObject *)info->ordinary;
    PyObject *instance = cls->tp_alloc(cls, 0);
    for (int32_t i = 0; instance != NULL && i < info->type.field_count; i++) {
        PyObject *value = decode_field(&info->fields[i], row);
        if (value == NULL || PyObject_GenericSetAttr(instance, info->fields[i].name, value) < 0) {
            Py_CLEAR(instance);
        }
        Py_XDECREF(value);
    }
    return instance;
}

/* A real instance of an ordinary class. As in unpickling, its __init__ does not run. */
static PyObject *ordinary_instance(const Info *info, const pk_span *row)
{
    if (!enter_level(&info->type, " while copying a record")) {
        return NULL;
    }
    bool is_tuple = PyType_FastSubclass((PyTypeObject *)info->ordinary, Py_TPFLAGS_TUPLE_SUBCLASS);
    PyObject *instance = is_tuple ? tuple_instance(info, row) : object_instance(info, row);
    leave_level(&info->type);
    return instance;
}

static PyObject *copy_record(const Info *info, const pk_span *span)
{
    PyObject *record = NULL;
    if (info->ordinary == NULL && !(info->type.holds & PK_HOLDS_POINTERS)) {
        /* No collector header, so allocating cannot run Python code. */
        if ((record = record_new_zeroed(info)) != NULL) {
            pk_span row = pk_rows(&info->type, record_bytes(record), 1);
            pk_span_copy(&row, span);
            pk_own(&row);
        }
        return record;
    }
    Staged staged;
    if (staged_copy(&staged, span) == 0) {
        if (info->ordinary != NULL) {
            record = ordinary_instance(info, &staged.span);
        } else if ((record = record_new_zeroed(info)) != NULL) {
            memcpy(record_bytes(record), staged.span.rows, (size_t)info->type.size);
            staged_disown(&staged);
        }
    }
    staged_close(&staged);
    return record;
}

static PyObject *copy_sequence(const Info *info, char *at)
{
    const pk_type *type = &info->type;
    if (type->keys) {
        return copy_table(info, at);
    }
    pk_span elements = type->kind == PK_LIST ? pk_list_span(type, (pk_list *)at)
                                             : pk_rows(type->element, at, type->length);
    pk_store *store = copy_to_store(&elements, false);
    return store ? container_adopt(info->cls->tp_base, store) : NULL;
}

PyObject *decode_copy(const Field *field, const pk_span *span)
{
    pk_kind kind = field->at.type->kind;
    if (kind == PK_RECORD) {
        return copy_record(field->info, span);
    }
    if (kind == PK_VARIANT) {
        Field member;
        pk_span payload;
        return held_member(field, span, &member, &payload) < 0 ? NULL
                                                               : decode_copy(&member, &payload);
    }
    if (kind == PK_LOCK) {
        return PyErr_Format(PyExc_TypeError,
                            "a lock cannot be copied out of %U: use it in place, or del it",
                            field->label);
    }
    char *at = pk_span_lane(span, &span->type->whole).first;
    return kind == PK_ARRAY || kind == PK_LIST ? copy_sequence(field->info, at)
                                               : decode_leaf(field, at);
}

PyObject *read_value(const Field *field, const pk_span *span, const Position *at, PyObject *holder)
{
    const pk_type *type = field->at.type;
    if (is_mutable_record(type)) {
        return view_new(field->info, at);
    }
    if (type->kind == PK_ARRAY || type->kind == PK_LIST) {
        return container_for_field(field, at);
    }
    if (type->kind == PK_LOCK) {
        return lock_at(field, at);
    }
    if (type->kind != PK_VARIANT) {
        return decode_copy(field, span);
    }
    Field member;
    pk_span payload;
    int tag = held_member(field, span, &member, &payload);
    if (tag < 0) {
        return NULL;
    }
    if (!is_mutable_record(member.at.type)) {
        return decode_copy(&member, &payload);
    }
    Position inside = member_position(*at, holder, type, (uint8_t)tag);
    return view_new(member.info, &inside);
}

PyObject *read_element(Container *container, const Run *run, int64_t index)
{
    const Field *item = &container->item;
    pk_span span = pk_subspan(run->place.span, index, 1, 1);
    if (is_quick_number(item->quick)) {
        return quick_load(item->quick, pk_span_lane(&span, &item->at.part).first);
    }
    Position at = element_position(container, run, index);
    return read_value(item, &span, &at, (PyObject *)container);
}
