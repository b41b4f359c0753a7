/* Overwriting stored values, and the rules on when that is allowed. */
#include "python/values.h"

int check_status(pk_status status, PyObject *label)
{
    switch (status) {
    case PK_OK:
        return 0;
    case PK_IS_READONLY:
        PyErr_Format(AssignmentError, "%U cannot be changed: its storage is read-only", label);
        break;
    case PK_IS_FIXED:
        PyErr_Format(AssignmentError, "%U has a fixed length here: resize a copy() of it", label);
        break;
    case PK_IS_EXPORTED:
        PyErr_Format(PyExc_BufferError,
                     "%U cannot grow or move while a NumPy column, memoryview or pointer into it "
                     "is alive: delete that first, or take a copy of it. A notebook keeps a column "
                     "that it has shown: for Out[7], run %%xdel _7",
                     label);
        break;
    default:
        PyErr_NoMemory();
    }
    return -1;
}

int check_writable(const Place *place, PyObject *label)
{
    if (place->readonly && place->guard == NULL) {
        PyErr_Format(AssignmentError,
                     "%U belongs to a frozen record: make a new one with packed.replace()", label);
        return -1;
    }
    return check_status(place->readonly ? PK_IS_READONLY : PK_OK, label);
}

int check_unpinned(const pk_guard *guard, PyObject *label)
{
    if (guard->pins > 0 &&
        (guard->pins != guard->owner_pins || guard->owner != PyThread_get_thread_ident())) {
        PyErr_Format(PyExc_BufferError, "%U is in use by a compiled call", label);
        return -1;
    }
    return 0;
}

static int refuse_final(PyObject *label)
{
    PyErr_Format(AssignmentError, "%U is Final: it cannot change after construction", label);
    return -1;
}

static int check_finals(const pk_span *live, const pk_span *staged)
{
    const pk_type *type = live->type, *parent;
    Staged old;
    int result = staged_open(&old, type, 1);
    for (int64_t i = 0; result == 0 && i < live->length; i++) {
        pk_span one = pk_subspan(*live, i, 1, 1);
        pk_span_copy(&old.span, &one);
        const pk_field *changed =
            pk_changed_final(type, old.span.rows, staged->rows + i * type->size, &parent);
        if (changed != NULL) {
            result = refuse_final(info_of(parent)->fields[changed - parent->fields].label);
        }
    }
    staged_disown(&old);
    staged_close(&old);
    return result;
}

int check_overwrite(const Place *place, const Staged *staged, PyObject *label, bool keep_finals)
{
    unsigned holds = place->span.type->holds;
    if (check_writable(place, label) < 0) {
        return -1;
    }
    if ((holds & PK_HOLDS_BLOCKS) && place->guard && check_unpinned(place->guard, label) < 0) {
        return -1;
    }
    if ((holds & PK_HOLDS_LISTS) && place->guard->list_exports != NULL) {
        return check_status(PK_IS_EXPORTED, label);
    }
    return keep_finals && (holds & PK_HOLDS_FINALS) ? check_finals(&place->span, &staged->span) : 0;
}

static bool same_span(const pk_span *first, const pk_span *second)
{
    if (first->type != second->type || first->length != second->length) {
        return false;
    }
    int32_t count;
    const pk_part *part = pk_span_parts(first->columns ? first : second, &count);
    while ((first->columns || second->columns) && count > 0 && part->size == 0) {
        part++; /* an empty column has one address for every row */
        count--;
    }
    if (count == 0) {
        return first->columns == second->columns && first->start == second->start;
    }
    pk_lane one = pk_span_lane(first, part), other = pk_span_lane(second, part);
    return one.first == other.first && (first->length < 2 || one.stride == other.stride);
}

/* The span is for comparing only. It is 1 with no span for anything but a record or container. */
static int locate(PyObject *object, pk_span *span)
{
    Run run = {0};
    int result = 1;
    if (is_record(object)) {
        LOCK(record_root(object));
        result = resolve_record(object, &run.place);
        UNLOCK();
    } else if (is_container(object) || is_table(object)) {
        Container *container = (Container *)object;
        LOCK(container->at.root);
        result = container->field_info
                     ? resolve_position(&container->at, &container->field_info->type, &run.place)
                     : resolve_container(container, &run);
        UNLOCK();
    }
    *span = run.place.span;
    return result;
}

int same_storage(PyObject *first, PyObject *second)
{
    pk_span one, other;
    int result = locate(first, &one);
    if (result != 0 || (result = locate(second, &other)) != 0) {
        return result < 0 ? -1 : first == second;
    }
    return first == second ||
           (is_record(first) == is_record(second) && one.length > 0 && same_span(&one, &other));
}

bool needs_explicit_copy(const pk_type *type, PyObject *value)
{
    if (type->kind == PK_VARIANT) {
        for (int32_t i = 0; i < type->field_count; i++) {
            const pk_type *member = type->fields[i].type;
            if ((PyObject *)Py_TYPE(value) == info_of(member)->ordinary) {
                return is_mutable_record(member);
            }
        }
        return is_record(value) && is_mutable_record(&record_info(value)->type);
    }
    return pk_is(type, PK_IN_PLACE);
}

/* 1 if `value` is what is there already, as after `+=`. Takes `current`. */
static int is_self_assignment(PyObject *current, PyObject *value)
{
    int same = current ? same_storage(current, value) : -1;
    Py_XDECREF(current);
    return same;
}

static int refuse_assignment(const Field *field)
{
    pk_kind kind = field->at.type->kind;
    if (kind == PK_LOCK) {
        PyErr_Format(AssignmentError, "%U is a lock and cannot be replaced", field->label);
    } else if (kind == PK_VARIANT) {
        PyErr_Format(AssignmentError,
                     "%U is stored inline and cannot keep a reference: use "
                     "packed.store(record, \"%U\", value)",
                     field->label, field->name);
    } else {
        PyErr_Format(AssignmentError,
                     "%U is stored inline and cannot keep a reference: use .%U.copy_from(value)",
                     field->label, field->name);
    }
    return -1;
}

static bool is_under_construction(PyObject *record)
{
    PyObject *root = record_root(record);
    return is_record(root) && *record_owner(root) == UNDER_CONSTRUCTION;
}

static int commit_field(PyObject *record, const Field *field, Staged *staged, WriteMode mode)
{
    Place place;
    if (resolve_record(record, &place) < 0) {
        return -1;
    }
    place.span = pk_span_field(&place.span, 0, &field->at);
    place.readonly &= mode != FORCE || place.guard != NULL;
    bool keep_finals = mode != FORCE && !is_under_construction(record);
    if (check_overwrite(&place, staged, field->label, keep_finals) < 0) {
        return -1;
    }
    if (field->at.is_final && keep_finals && mode == ASSIGN) {
        return refuse_final(field->label);
    }
    if (field->at.is_final && keep_finals) {
        /* A frozen record may lie across columns, so compare a copy of its bits. */
        Staged old;
        if (field->at.bit_width > 0) {
            return pk_same_bits(&field->at, place.span.rows, staged->span.rows)
                       ? 0
                       : refuse_final(field->label);
        }
        int result = staged_open(&old, field->at.type, 1);
        if (result == 0) {
            pk_span_copy(&old.span, &place.span);
            bool same = pk_same_bits(&field->at, old.span.rows, staged->span.rows);
            result = same ? 0 : refuse_final(field->label);
            staged_disown(&old);
        }
        staged_close(&old);
        return result;
    }
    if (pk_is_number(field->at.type)) {
        pk_store_bits(&field->at, place.span.rows, pk_load_bits(&field->at, staged->span.rows));
    } else {
        pk_exchange(&place.span, &staged->span);
    }
    return 0;
}

int write_field(PyObject *record, const Field *field, PyObject *value, WriteMode mode)
{
    if (value == NULL) {
        PyErr_Format(AssignmentError, "%U is a field and cannot be deleted", field->label);
        return -1;
    }
    if (mode == ASSIGN && needs_explicit_copy(field->at.type, value)) {
        int same = is_self_assignment(read_field(record, field), value);
        return same < 0 ? -1 : same ? 0 : refuse_assignment(field);
    }
    Staged staged;
    /* A bitfield can straddle one byte more than its type has. */
    int result = staged_open(&staged, field->at.type, field->at.bit_width ? 2 : 1);
    if (result == 0 && (result = encode_value(field, value, staged.span.rows, EXACT)) == 0) {
        LOCK(record_root(record));
        result = commit_field(record, field, &staged, mode);
        UNLOCK();
    }
    staged_close(&staged);
    return result;
}

int write_record(PyObject *record, PyObject *value)
{
    Info *info = record_info(record);
    Field whole = bare_field(info, info->name);
    Staged staged;
    int result = staged_open(&staged, &info->type, 1);
    if (result == 0 && (result = encode_value(&whole, value, staged.span.rows, EXACT)) == 0) {
        Place place;
        LOCK(record_root(record));
        if ((result = resolve_record(record, &place)) == 0 &&
            (result = check_overwrite(&place, &staged, info->name,
                                      !is_under_construction(record))) == 0) {
            pk_exchange(&place.span, &staged.span);
        }
        UNLOCK();
    }
    staged_close(&staged);
    return result;
}

static int commit_element(Container *container, int64_t index, Staged *staged)
{
    Run run;
    if (resolve_container(container, &run) < 0 ||
        (index = checked_index(container, index, run.place.span.length)) < 0) {
        return -1;
    }
    run.place.span = pk_subspan(run.place.span, index, 1, 1);
    if (check_overwrite(&run.place, staged, container->item.label, true) < 0) {
        return -1;
    }
    pk_exchange(&run.place.span, &staged->span);
    return 0;
}

int write_element(Container *container, Py_ssize_t index, PyObject *value, WriteMode mode)
{
    const Field *item = &container->item;
    if (mode == ASSIGN && needs_explicit_copy(item->at.type, value)) {
        int same = is_self_assignment(container_item(container, index), value);
        if (same == 0) {
            PyErr_Format(AssignmentError,
                         "%U stores its records inline and cannot keep a reference: use "
                         "store(index, value) to copy one in, and swap(), shuffle() or sort() to "
                         "reorder",
                         item->label);
        }
        return same > 0 ? 0 : -1;
    }
    Staged staged;
    int result = staged_open(&staged, item->at.type, 1);
    /* Convert first: __index__ may resize the owner. */
    if (result == 0 && (result = encode_value(item, value, staged.span.rows, EXACT)) == 0) {
        LOCK(container->at.root);
        result = commit_element(container, index, &staged);
        UNLOCK();
    }
    staged_close(&staged);
    return result;
}
