/* One field of every element at once, for what NumPy cannot reach: objects and lists. */
#include "python/table/table.h"
#include "core/storage/bulk.h"

static const pk_spot *spot_at(const pk_type *type, int64_t offset, pk_kind kind)
{
    for (int32_t s = 0; s < type->spot_count; s++) {
        const pk_spot *spot = &type->spots[s];
        if (spot->part.offset == offset && spot->type && spot->type->kind == kind) {
            return spot;
        }
    }
    return NULL;
}

bool is_plain_range(const pk_type *type, int64_t offset, int64_t size)
{
    bool valid = offset >= 0 && size >= 0 && size <= type->size - offset;
    for (int32_t s = 0; valid && s < type->spot_count; s++) {
        const pk_spot *spot = &type->spots[s];
        valid = spot->type == NULL || !(spot->type->holds & PK_HOLDS_POINTERS) ||
                spot->part.offset >= offset + size || spot->part.offset + spot->part.size <= offset;
    }
    return valid;
}

int locate_part(const Container *self, int64_t offset, int64_t size, pk_kind kind, pk_part *part)
{
    const pk_type *type = self->item.at.type;
    bool is_pointer = pk_kinds[kind].holds & PK_HOLDS_POINTERS;
    bool valid =
        pk_part_at(type, offset, size, part) &&
        (is_pointer ? spot_at(type, offset, kind) != NULL : is_plain_range(type, offset, size));
    if (!valid) {
        PyErr_Format(PyExc_TypeError, "%U has no such column at byte %lld", self->item.label,
                     (long long)offset);
    }
    return valid ? 0 : -1;
}

int parse_column(const Container *self, PyObject *offset, PyObject *described, Field *field)
{
    PyObject *name, *unused;
    Info *info;
    int size;
    int64_t start;
    uint8_t bit_offset, bit_width;
    if (parse_index(offset, &start) < 0 ||
        !PyArg_ParseTuple(described, "UO!Oibb|OOO", &name, &InfoType, &info, &unused, &size,
                          &bit_offset, &bit_width, &unused, &unused, &unused)) {
        return -1;
    }
    *field = bare_field(info, name);
    field->at.bit_offset = bit_offset;
    field->at.bit_width = bit_width;
    field->quick = bit_width ? QUICK_NO : field->quick;
    if (!pk_is(&info->type, PK_VALUE)) {
        PyErr_Format(PyExc_TypeError, "%U is not a column of single values", name);
        return -1;
    }
    return locate_part(self, start, bit_width ? size : info->type.size, info->type.kind,
                       &field->at.part);
}

/* Making the list can run Python code, and filling it cannot. */
static PyObject *list_references(Container *self, const Field *field)
{
    Run run;
    Py_ssize_t length = container_length(self);
    PyObject *list = length < 0 ? NULL : PyList_New(length);
    if (list == NULL || resolve_container(self, &run) < 0 || check_count(self, &run, length) < 0) {
        Py_XDECREF(list);
        return NULL;
    }
    pk_lane lane = pk_span_lane(&run.place.span, &field->at.part);
    for (Py_ssize_t i = 0; i < length; i++) {
        PyObject *value = *(PyObject **)pk_lane_at(lane, i);
        PyList_SET_ITEM(list, i, Py_NewRef(value ? value : Py_None));
    }
    return list;
}

METHOD(container_values)
{
    Run run;
    Field field;
    if (parse_column(self, args[0], args[1], &field) < 0) {
        return NULL;
    }
    if (field.quick == QUICK_REFERENCE) {
        return list_references(self, &field);
    }
    PyObject *values = PyList_New(0);
    for (int64_t i = 0; values != NULL; i++) {
        /* Resolved each time: decoding an enum or text can run Python code. */
        int result = resolve_container(self, &run);
        if (result == 0 && i >= run.place.span.length) {
            break;
        }
        PyObject *value =
            result < 0
                ? NULL
                : decode_leaf(&field, pk_lane_at(pk_span_lane(&run.place.span, &field.at.part), i));
        if (value == NULL || PyList_Append(values, value) < 0) {
            Py_CLEAR(values);
        }
        Py_XDECREF(value);
    }
    return values;
}

static int commit_values(Container *self, const Field *field, pk_lane staged, int64_t count)
{
    Run run;
    if (resolve_container(self, &run) < 0 || check_writable(&run.place, field->label) < 0 ||
        check_count(self, &run, count) < 0) {
        return -1;
    }
    pk_lane live = pk_span_lane(&run.place.span, &field->at.part);
    if (field->at.bit_width) {
        pk_copy_bitfields(&field->at, live, staged, count);
    } else if (!(field->at.type->holds & PK_HOLDS_POINTERS)) {
        pk_lane_copy(live, staged, field->at.part.size, count);
    } else if (run.place.guard && check_unpinned(run.place.guard, self->item.label) < 0) {
        return -1;
    } else {
        pk_lane_swap(live, staged, field->at.part.size, count);
    }
    return 0;
}

/* Stores all of a tuple or none. */
static int store_values(Container *self, const Field *field, PyObject *values)
{
    int64_t length = PyTuple_GET_SIZE(values), slots = field->at.bit_width ? 2 : 1;
    Staged staged;
    int result = staged_open(&staged, field->at.type, slots * length);
    pk_lane lane = {staged.span.rows, slots * field->at.type->size};
    for (int64_t i = 0; result == 0 && i < length; i++) {
        if ((result = encode_value(field, PyTuple_GET_ITEM(values, i), pk_lane_at(lane, i),
                                   EXACT)) < 0) {
            note_row(i);
        }
    }
    result = result < 0 ? -1 : commit_values(self, field, lane, length);
    staged_close(&staged);
    return result;
}

METHOD(container_set_values)
{
    Field field;
    PyObject *values =
        parse_column(self, args[0], args[1], &field) < 0 ? NULL : PySequence_Tuple(args[3]);
    if (values == NULL) {
        return NULL;
    }
    field.label = PyUnicode_Check(args[2]) ? args[2] : field.label;
    int result = store_values(self, &field, values);
    Py_DECREF(values);
    return none_unless(result);
}

/* Whether a column takes the value just as an attribute does, if an attribute takes it at all. NaN
 * and NumPy's NaT may stand for None in a column. */
static inline bool is_plain_cell(const Field *field, PyObject *value)
{
    const Info *info = field->info;
    if (PyFloat_CheckExact(value)) {
        return info->type.kind == PK_FLOAT || !isnan(PyFloat_AS_DOUBLE(value));
    }
    if (PyLong_CheckExact(value) || PyUnicode_CheckExact(value) || PyBool_Check(value) ||
        value == Py_None) {
        return true;
    }
    info = info->type.kind == PK_VARIANT ? info->fields[info->type.field_count - 1].info : info;
    return info->logical != NULL && PyTuple_GET_SIZE(info->classes) > 0 &&
           PyTuple_GET_ITEM(info->classes, 0) == (PyObject *)Py_TYPE(value) &&
           strncmp(Py_TYPE(value)->tp_name, "numpy.", 6) != 0;
}

/* These three give 1 if they have stored the values, 0 if those are not for them, or -1. */

static int store_list(Container *self, const Field *field, PyObject *list)
{
    PyObject *values = PyList_AsTuple(list);
    int result = values ? 1 : -1;
    for (Py_ssize_t i = 0; result > 0 && i < PyTuple_GET_SIZE(values); i++) {
        result = is_plain_cell(field, PyTuple_GET_ITEM(values, i));
    }
    result = result > 0 && store_values(self, field, values) < 0 ? -1 : result;
    Py_XDECREF(values);
    return result;
}

static int store_everywhere(Container *self, const Field *field, PyObject *value)
{
    const pk_type *type = field->at.type;
    Staged one, copies;
    int64_t length = staged_open(&one, type, field->at.bit_width ? 2 : 1) < 0 ||
                             encode_value(field, value, one.span.rows, EXACT) < 0
                         ? -1
                         : container_length(self);
    int result = length < 0 ? -1 : 0;
    if (result == 0 && (type->holds & PK_HOLDS_POINTERS)) {
        pk_span repeated = pk_subspan(one.span, 0, 0, length);
        if ((result = staged_copy(&copies, &repeated)) == 0) {
            result = commit_values(self, field, (pk_lane){copies.span.rows, type->size}, length);
        }
        staged_close(&copies);
    } else if (result == 0) {
        result = commit_values(self, field, (pk_lane){one.span.rows, 0}, length);
    }
    staged_close(&one);
    return result < 0 ? -1 : 1;
}

static int store_buffer(Container *self, const Field *field, PyObject *values)
{
    Py_buffer buffer;
    pk_lane given;
    Run run;
    /* To a column, bytes are one value. */
    if (field->at.bit_width || PyBytes_Check(values) || PyByteArray_Check(values) ||
        !borrow_as_stored(field, values, &buffer, &given)) {
        return 0;
    }
    int64_t length = buffer.shape[0];
    int result = resolve_container(self, &run) < 0 ? -1 : run.place.span.length == length;
    if (result > 0) {
        pk_lane live = pk_span_lane(&run.place.span, &field->at.part);
        if (live.first == given.first && live.stride == given.stride) {
            result = !run.place.readonly; /* as at the end of `a["x"] += n` */
        } else if (pk_lanes_overlap(live, given, field->at.part.size, length)) {
            result = 0;
        } else if (commit_values(self, field, given, length) < 0) {
            result = -1;
        }
    }
    PyBuffer_Release(&buffer);
    return result;
}

int store_plain_column(Container *self, PyObject *name, PyObject *values)
{
    bool has_fields = pk_is_splittable(self->item.at.type) && PyUnicode_CheckExact(name);
    const Field *field = has_fields ? field_named(self->item.info, name) : NULL;
    const pk_type *type = field ? field->at.type : NULL;
    if (field == NULL || field->at.is_final ||
        !(pk_is(type, PK_VALUE) || pk_is_optional_value(type))) {
        return 0;
    }
    int result;
    LOCK(self->at.root);
    result = PyList_CheckExact(values)      ? store_list(self, field, values)
             : is_plain_cell(field, values) ? store_everywhere(self, field, values)
                                            : store_buffer(self, field, values);
    UNLOCK();
    if (result < 0 && PyErr_ExceptionMatches(PyExc_Exception) &&
        !PyErr_ExceptionMatches(PyExc_MemoryError)) {
        PyErr_Clear();
        return 0;
    }
    return result;
}

METHOD(container_store_plain)
{
    int result = store_plain_column(self, args[0], args[1]);
    return result < 0 ? NULL : PyBool_FromLong(result);
}

METHOD(container_trade)
{
    Run run;
    pk_part part;
    int64_t offset;
    const pk_store *values = is_container(args[1]) ? ((Container *)args[1])->store : NULL;
    if (parse_index(args[0], &offset) < 0 || resolve_container(self, &run) < 0) {
        return NULL;
    }
    if (values == NULL || values->split ||
        !pk_part_at(run.place.span.type, offset, values->type->size, &part)) {
        return PyErr_Format(PyExc_TypeError, "%U has no such column", self->item.label);
    }
    if (check_writable(&run.place, self->item.label) < 0 ||
        check_count(self, &run, values->length) < 0 ||
        (run.place.guard && check_unpinned(run.place.guard, self->item.label) < 0)) {
        return NULL;
    }
    pk_lane live = pk_span_lane(&run.place.span, &part);
    pk_lane_swap(live, (pk_lane){values->columns[0], part.size}, part.size, values->length);
    Py_RETURN_NONE;
}

/* A copy of the elements in row form, in whichever form they lie. */
METHOD(container_row_bytes)
{
    Run run;
    const pk_type *type = self->item.at.type;
    if (type->holds & PK_HOLDS_POINTERS) {
        return PyErr_Format(PyExc_TypeError, "%U has no byte form", self->item.label);
    }
    if (resolve_container(self, &run) < 0) {
        return NULL;
    }
    int64_t length = run.place.span.length;
    PyObject *bytes = pk_fits(length, type->size)
                          ? PyBytes_FromStringAndSize(NULL, (Py_ssize_t)(length * type->size))
                          : PyErr_NoMemory();
    if (bytes != NULL) {
        pk_span rows = pk_rows(type, PyBytes_AS_STRING(bytes), length);
        pk_prefer_huge_pages(rows.rows, length * type->size);
        pk_span_copy(&rows, &run.place.span);
        pk_own(&rows); /* only zeroes padding and locks here, which cannot fail */
    }
    return bytes;
}

static const pk_spot *parse_list(const Container *self, PyObject *argument)
{
    int64_t offset;
    pk_part part;
    return parse_index(argument, &offset) < 0 || locate_part(self, offset, 1, PK_LIST, &part) < 0
               ? NULL
               : spot_at(self->item.at.type, offset, PK_LIST);
}

static PyObject *flatten_into(Container *self, const pk_spot *spot, pk_store *store)
{
    Run run;
    PyObject *result =
        resolve_container(self, &run) < 0 ? NULL : new_int64_array(run.place.span.length);
    if (result == NULL) {
        return NULL;
    }
    int64_t *lengths = (int64_t *)PyByteArray_AS_STRING(result), total = 0;
    pk_lane lane = pk_span_lane(&run.place.span, &spot->part);
    for (int64_t i = 0; i < run.place.span.length; i++) {
        const pk_list *list = (pk_list *)pk_lane_at(lane, i);
        lengths[i] = spot->type->keys ? ((const pk_table *)list)->count : list->length;
        total = Py_MIN(total + lengths[i], PK_MAX_BYTES + 1);
    }
    pk_status status = pk_vector_set_capacity(&(pk_vector){store}, total, false);
    pk_span all = pk_subspan(pk_store_span(store), 0, 1, total);
    const int64_t size = all.type->size;
    for (int64_t i = 0, done = 0; status == PK_OK && i < run.place.span.length;
         done += lengths[i++]) {
        if (spot->type->keys) {
            pk_span to = pk_subspan(all, done, 1, lengths[i]);
            copy_entries(spot->type, (pk_table *)pk_lane_at(lane, i), &to);
        } else {
            pk_span from = pk_list_span(spot->type, (pk_list *)pk_lane_at(lane, i));
            pk_move(all.rows + done * size, from.rows, (size_t)(lengths[i] * size));
        }
    }
    if (check_status(status == PK_OK ? pk_own(&all) : status, NULL) < 0) {
        Py_DECREF(result);
        return NULL;
    }
    store->length = total;
    return result;
}

METHOD(container_flatten)
{
    const pk_spot *spot = parse_list(self, args[0]);
    pk_store *store = spot ? store_for_elements(args[1], info_of(spot->type->element)) : NULL;
    if (store == NULL) {
        return NULL;
    }
    PyObject *lengths = store->split ? PyErr_Format(PyExc_TypeError, "%R has no rows", args[1])
                                     : flatten_into(self, spot, store);
    if (lengths == NULL) {
        pk_store_free(store);
        return NULL;
    }
    return Py_BuildValue("NN", lengths, container_adopt((PyTypeObject *)args[1], store));
}

static int unflatten_from(Container *self, const pk_spot *spot, const int64_t *lengths,
                          int64_t count, pk_store *items)
{
    Run run;
    if (resolve_container(self, &run) < 0 || check_count(self, &run, count) < 0 ||
        check_overwrite(&run.place, NULL, self->item.label, false) < 0) {
        return -1;
    }
    pk_lane lane = pk_span_lane(&run.place.span, &spot->part);
    int64_t left = items->length;
    for (int64_t i = 0; i < count && left >= 0; i++) {
        bool fits = lengths[i] >= 0 && ((pk_list *)pk_lane_at(lane, i))->length == 0;
        left = fits ? left - lengths[i] : -1;
    }
    if (left != 0) {
        PyErr_Format(PyExc_ValueError, "the list lengths for %U do not add up to its %lld elements",
                     self->item.label, (long long)items->length);
        return -1;
    }
    if (spot->type->keys) {
        return unflatten_tables(self, spot, lengths, count, items);
    }
    pk_span rows = pk_store_span(items);
    if (check_status(pk_lists_fill(spot->type, lane, lengths, count, &rows), NULL) < 0) {
        return -1;
    }
    items->length = 0;
    return 0;
}

METHOD(container_unflatten)
{
    const pk_spot *spot = parse_list(self, args[0]);
    int64_t length, *lengths = spot ? copy_buffer(args[1], sizeof(int64_t), &length) : NULL;
    if (lengths == NULL) {
        return NULL;
    }
    Field item = bare_field(info_of(spot->type->element), self->item.label);
    pk_store *items = encode_items(&item, args[2], false);
    int result = items ? unflatten_from(self, spot, lengths, length, items) : -1;
    pk_host.free(lengths);
    if (items != NULL) {
        discard_store(items);
    }
    return none_unless(result);
}
