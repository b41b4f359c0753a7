/* One field of every element at once, for what NumPy cannot reach: objects and lists. */
#include "python/table/table.h"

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

METHOD(container_values)
{
    Run run;
    Field field;
    PyObject *values = parse_column(self, args[0], args[1], &field) < 0 ? NULL : PyList_New(0);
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
    for (int64_t i = 0; i < count; i++) {
        char *to = pk_lane_at(live, i), *from = pk_lane_at(staged, i);
        if (pk_is_number(field->at.type)) {
            pk_store_bits(&field->at, to, pk_load_bits(&field->at, from));
        } else {
            pk_swap_bytes(to, from, field->at.part.size);
        }
    }
    return 0;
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
    int64_t length = PyTuple_GET_SIZE(values), slots = field.at.bit_width ? 2 : 1;
    Staged staged;
    int result = staged_open(&staged, field.at.type, slots * length);
    pk_lane lane = {staged.span.rows, slots * field.at.type->size};
    for (int64_t i = 0; result == 0 && i < length; i++) {
        if ((result = encode_value(&field, PyTuple_GET_ITEM(values, i), pk_lane_at(lane, i),
                                   EXACT)) < 0) {
            note_row(i);
        }
    }
    result = result < 0 ? -1 : commit_values(self, &field, lane, length);
    staged_close(&staged);
    Py_DECREF(values);
    return none_unless(result);
}

int fill_numbers(Container *self, PyObject *name, PyObject *number)
{
    bool suits =
        (PyLong_CheckExact(number) || PyFloat_CheckExact(number) || PyBool_Check(number)) &&
        pk_is_splittable(self->item.at.type);
    const Field *field = suits ? field_named(self->item.info, name) : NULL;
    if (field == NULL || !pk_is_number(field->at.type) || field->info->logical != NULL ||
        field->at.bit_width || field->at.is_final) {
        return 0;
    }
    _Alignas(8) char bytes[8] = {0};
    Run run;
    bool is_done = encode_value(field, number, bytes, EXACT) == 0;
    LOCK(self->at.root);
    if ((is_done = is_done && resolve_container(self, &run) == 0 && !run.place.readonly)) {
        pk_lane_copy(pk_span_lane(&run.place.span, &field->at.part), (pk_lane){bytes, 0},
                     field->at.part.size, run.place.span.length);
    }
    UNLOCK();
    PyErr_Clear();
    return is_done;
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
    for (int64_t i = 0; i < values->length; i++) {
        pk_swap_bytes(pk_lane_at(live, i), values->columns[0] + i * part.size, part.size);
    }
    Py_RETURN_NONE;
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
    for (int64_t i = 0, done = 0; status == PK_OK && i < run.place.span.length;
         done += lengths[i++]) {
        pk_span from = pk_list_span(spot->type, (pk_list *)pk_lane_at(lane, i));
        pk_span to = pk_subspan(all, done, 1, lengths[i]);
        if (spot->type->keys) {
            copy_entries(spot->type, (pk_table *)pk_lane_at(lane, i), &to);
        } else {
            pk_span_copy(&to, &from);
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
    PyObject *lengths = flatten_into(self, spot, store);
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
    for (int64_t i = 0; i < count; i++) {
        pk_vector list = {NULL, (pk_list *)pk_lane_at(lane, i), spot->type};
        if (check_status(pk_vector_set_capacity(&list, lengths[i], false), NULL) < 0) {
            return -1;
        }
    }
    for (int64_t i = 0, done = 0; i < count; done += lengths[i++]) {
        pk_list *list = (pk_list *)pk_lane_at(lane, i);
        list->length = lengths[i];
        pk_span to = pk_list_span(spot->type, list);
        pk_span from = pk_subspan(pk_store_span(items), done, 1, lengths[i]);
        pk_span_copy(&to, &from);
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
