/* Python values to row form, in memory that nothing else can see. */
#include "quick.h"
#include "rows.h"

void discard_store(pk_store *store)
{
    pk_span values = pk_store_span(store);
    release_values(&values);
    pk_store_free(store);
}

pk_store *copy_to_store(const pk_span *from, bool split)
{
    pk_store *store = pk_store_new(from->type, split);
    if (store != NULL &&
        pk_vector_set_capacity(&(pk_vector){store}, from->length, false) == PK_OK) {
        store->length = from->length;
        pk_span copy = pk_store_span(store);
        pk_span_copy(&copy, from);
        if (pk_own(&copy) == PK_OK) {
            return store;
        }
    }
    if (store != NULL) {
        pk_store_free(store);
    }
    PyErr_NoMemory();
    return NULL;
}

void note_row(int64_t row)
{
    PyObject *error = PyErr_GetRaisedException();
    Py_XDECREF(PyObject_CallMethod(error, "add_note", "N",
                                   PyUnicode_FromFormat("at row %lld", (long long)row)));
    PyErr_SetRaisedException(error);
}

static int push_item(const Field *item, pk_store *store, PyObject *value, Staged *staged,
                     Leniency leniency)
{
    if (store->length == store->capacity &&
        check_status(pk_vector_make_room(&(pk_vector){store}, 1), item->label) < 0) {
        return -1;
    }
    size_t size = (size_t)store->type->size;
    if (!store->split) {
        char *row = store->columns[0] + (size_t)store->length++ * size;
        memset(row, 0, size);
        return encode_value(item, value, row, leniency);
    }
    int result = encode_value(item, value, staged->span.rows, leniency);
    pk_span last = pk_subspan(pk_store_span(store), store->length++, 1, 1);
    pk_span_copy(&last, &staged->span);
    memset(staged->span.rows, 0, size);
    return result;
}

/* How many items to make room for at once, so that too many fail at once. -1 on error. */
static int64_t expected_count(PyObject *items, int64_t most)
{
    int64_t count = PyObject_LengthHint(items, 0);
    if (count < 0 && PyErr_ExceptionMatches(PyExc_OverflowError)) {
        PyErr_Clear();
        return most;
    }
    return Py_MIN(count, most);
}

/* Whether an import gave a container that nothing else can see, so that its rows need no copy. */
static bool is_spare(PyObject *rows, const Field *item, bool split)
{
    const Container *made = (const Container *)rows;
    return is_container(rows) && Py_REFCNT(rows) == 1 && made->item.info == item->info &&
           made->store != NULL && made->store->split == split;
}

/* Leaves the container empty. */
static pk_store *taken_store(Container *from)
{
    pk_store *store = pk_store_new(from->store->type, from->store->split);
    if (check_status(store ? PK_OK : PK_NO_MEMORY, NULL) == 0) {
        pk_store_trade(store, from->store);
    }
    return store;
}

static pk_store *encode_each(const Field *item, PyObject *items, bool split, int64_t most,
                             Leniency leniency)
{
    pk_store *store = NULL;
    if (is_container(items) && ((Container *)items)->item.info == item->info) {
        Run run;
        LOCK(((Container *)items)->at.root);
        if (resolve_container((Container *)items, &run) == 0) {
            store = copy_to_store(&run.place.span, split);
        }
        UNLOCK();
        return store;
    }
    Py_buffer buffer;
    pk_span numbers;
    int borrowed = borrow_numbers(item, items, &buffer, &numbers);
    if (borrowed > 0) {
        store = copy_to_store(&numbers, split);
        PyBuffer_Release(&buffer);
    }
    PyObject *rows = borrowed != 0         ? NULL
                     : is_container(items) ? redefined_rows(item->info, (Container *)items)
                                           : imported_rows(item, items, split, NULL);
    PyObject *iterator = rows == items ? PyObject_GetIter(items) : NULL;
    if (rows != NULL && rows != items) {
        store = is_spare(rows, item, split) ? taken_store((Container *)rows)
                                            : encode_each(item, rows, split, most, leniency);
    }
    Py_XDECREF(rows);
    if (iterator == NULL) {
        return store;
    }
    Staged staged;
    int result = staged_open(&staged, item->at.type, split);
    int64_t known = result == 0 ? expected_count(items, most) : -1;
    if ((result = known < 0 ? -1 : 0) == 0) {
        store = pk_store_new(item->at.type, split);
        result = check_status(
            store ? pk_vector_set_capacity(&(pk_vector){store}, known, false) : PK_NO_MEMORY, NULL);
    }
    for (PyObject *value; result == 0 && (value = PyIter_Next(iterator)) != NULL;) {
        int64_t row = store->length;
        if (row == most && !PyList_CheckExact(items) && !PyTuple_CheckExact(items)) {
            PyErr_Format(PyExc_ValueError, "%U holds exactly %lld elements, but more were given",
                         item->label, (long long)most);
            result = -1;
        } else if ((result = push_item(item, store, value, &staged, leniency)) < 0) {
            note_row(row);
        } else if (row % 65536 == 65535) {
            result = PyErr_CheckSignals();
        }
        Py_DECREF(value);
    }
    staged_close(&staged);
    Py_DECREF(iterator);
    if (store != NULL && PyErr_Occurred()) {
        discard_store(store);
        return NULL;
    }
    return store;
}

pk_store *encode_at_most(const Field *item, PyObject *items, bool split, int64_t most)
{
    return encode_each(item, items, split, most, AS_DATA);
}

pk_store *encode_items(const Field *item, PyObject *items, bool split)
{
    return encode_at_most(item, items, split, INT64_MAX);
}

/* Stores a list or tuple of plain numbers that fit, running no Python code. If that fails, `at` is
 * still an empty list, or an array that is about to be overwritten. */
static bool quick_store_numbers(const Field *field, PyObject *value, char *at)
{
    const pk_type *type = field->at.type;
    Quick quick = field->info->element->quick;
    if (!is_quick_number(quick) ||
        !(PyTuple_CheckExact(value) || (HAS_GIL && PyList_CheckExact(value)))) {
        return false;
    }
    int64_t count = PySequence_Fast_GET_SIZE(value);
    pk_vector list = {NULL, (pk_list *)at, type};
    bool is_list = type->kind == PK_LIST;
    if (is_list ? count > type->length && pk_vector_set_capacity(&list, count, false) != PK_OK
                : count != type->length) {
        return false;
    }
    char *items = is_list ? pk_vector_span(&list).rows : at;
    for (int64_t i = 0; i < count; i++) {
        if (!quick_store(quick, items + i * type->element->size,
                         PySequence_Fast_GET_ITEM(value, i))) {
            return false;
        }
    }
    if (is_list) {
        pk_vector_set_length(&list, count);
    }
    return true;
}

static int encode_sequence(const Field *field, PyObject *value, char *at, Leniency leniency)
{
    const pk_type *type = field->at.type;
    if (quick_store_numbers(field, value, at)) {
        return 0;
    }
    if (Py_TYPE(value)->tp_iter == NULL && !PySequence_Check(value)) {
        return refuse_value(PyExc_TypeError, field, value, "it takes an iterable");
    }
    Field item = bare_field(field->info->element, field->label);
    int64_t most = type->kind == PK_ARRAY ? type->length : INT64_MAX;
    pk_store *store =
        encode_each(&item, value, false, most, leniency == AS_CELL ? AS_CELL : AS_DATA);
    if (store == NULL) {
        return -1;
    }
    pk_span items = pk_store_span(store), target = pk_rows(type->element, at, items.length);
    int result = 0;
    if (type->kind == PK_LIST) {
        pk_vector list = {NULL, (pk_list *)at, type};
        result = check_status(pk_vector_set_capacity(&list, items.length, false), NULL);
        pk_vector_set_length(&list, result == 0 ? items.length : 0);
        target = pk_vector_span(&list);
    } else if (items.length != type->length) {
        PyErr_Format(PyExc_ValueError, "%U holds exactly %lld elements, not %lld", field->label,
                     (long long)type->length, (long long)items.length);
        result = -1;
    }
    if (result == 0) {
        pk_span_copy(&target, &items);
        store->length = 0;
    }
    discard_store(store);
    return result;
}

/* An attribute that is not a field would be lost, unless the class can compute it again. */
static int refuse_extra_attributes(const Info *info, PyObject *instance)
{
    if (Py_TYPE(instance)->tp_dictoffset == 0) {
        return 0;
    }
    PyObject *attributes = PyObject_GenericGetDict(instance, NULL);
    if (attributes == NULL) {
        return -1;
    }
    int result = 0;
    int just_fields = PyDict_Size(attributes) == info->type.field_count;
    for (int32_t i = 0; just_fields > 0 && i < info->type.field_count; i++) {
        just_fields = PyDict_Contains(attributes, info->fields[i].name);
    }
    if (just_fields < 0) {
        result = -1;
    } else if (!just_fields) {
        PyObject *checked = call_method(PY_CHECK_ATTRIBUTES, info->cls, "(O)", attributes);
        result = checked ? 0 : -1;
        Py_XDECREF(checked);
    }
    Py_DECREF(attributes);
    return result;
}

static int encode_tuple(const Info *info, PyObject *tuple, char *row)
{
    if (PyTuple_GET_SIZE(tuple) != info->type.field_count) {
        PyErr_Format(PyExc_TypeError, "%U has %d items, unlike %.80R", info->name,
                     (int)info->type.field_count, tuple);
        return -1;
    }
    int result = 0;
    for (int32_t i = 0; result == 0 && i < info->type.field_count; i++) {
        result = encode_field(info, &info->fields[i], PyTuple_GET_ITEM(tuple, i), row, EXACT);
    }
    return result;
}

int encode_ordinary(const Info *info, PyObject *instance, char *row, Leniency leniency)
{
    if (PyTuple_CheckExact(instance)) {
        return encode_tuple(info, instance, row);
    }
    int result = refuse_extra_attributes(info, instance);
    for (int32_t i = 0; result == 0 && i < info->type.field_count; i++) {
        const Field *field = &info->fields[i];
        PyObject *value = PyObject_GetAttr(instance, field->name);
        result = value ? encode_field(info, field, value, row, leniency) : -1;
        Py_XDECREF(value);
    }
    return result;
}

static bool is_instance(const Info *info, PyObject *value)
{
    return (is_record(value) && record_info(value) == info) ||
           (PyObject *)Py_TYPE(value) == info->ordinary;
}

/* A tuple is read by position, which the names of a named tuple must not contradict. */
static int check_tuple_names(const Field *field, PyObject *tuple)
{
    PyObject *names = PyObject_GetAttrString(tuple, "_fields");
    if (names == NULL) {
        if (!PyErr_ExceptionMatches(PyExc_AttributeError)) {
            return -1;
        }
        PyErr_Clear();
        return 0;
    }
    int result = 0;
    for (Py_ssize_t i = 0; result == 0 && PyTuple_Check(names) && i < Py_SIZE(names); i++) {
        PyObject *name = PyTuple_GET_ITEM(names, i);
        const Field *named = PyUnicode_CheckExact(name) ? field_named(field->info, name) : NULL;
        if (named != NULL && named->position != i) {
            result = refuse_value(PyExc_TypeError, field, tuple,
                                  "%R is at another position there: pass row._asdict()", name);
        }
    }
    Py_DECREF(names);
    return result;
}

static int refuse_class(const Field *field, PyObject *value)
{
    PyObject *name = field->info->name;
    if (PyUnicode_CompareWithASCIIString(name, Py_TYPE(value)->tp_name) != 0) {
        return refuse_value(PyExc_TypeError, field, value, "it takes exactly %U, not %s", name,
                            Py_TYPE(value)->tp_name);
    }
    return refuse_value(PyExc_TypeError, field, value,
                        "that is of another class named %U, such as an earlier definition: give "
                        "its fields, as in %U(**packed.asdict(record))",
                        name, name);
}

static int encode_record(const Field *field, PyObject *value, char *at, Leniency leniency)
{
    const Info *info = field->info;
    if (!is_instance(info, value)) {
        int (*construct)(const Field *, char *, PyObject *, PyObject *) =
            leniency == AS_ROWS ? construct_row : construct_from_data;
        if (leniency != EXACT && PyTuple_Check(value)) {
            bool in_order = PyTuple_CheckExact(value) || check_tuple_names(field, value) == 0;
            return in_order ? construct(field, at, value, NULL) : -1;
        }
        if (leniency != EXACT && PyDict_Check(value)) {
            return construct(field, at, NULL, value);
        }
        return refuse_class(field, value);
    }
    if (!is_record(value)) {
        return encode_ordinary(info, value, at, EXACT);
    }
    int result;
    Place place;
    LOCK(record_root(value));
    if ((result = resolve_record(value, &place)) == 0) {
        pk_span row = pk_rows(&info->type, at, 1);
        pk_span_copy(&row, &place.span);
        if ((result = check_status(pk_own(&row), NULL)) < 0) {
            pk_span_zero(&row);
        }
    }
    UNLOCK();
    return result;
}

typedef enum { UNSUITED, AS_BOOL, AS_FLOAT, AS_INTEGER, BY_SUBCLASS, EXACTLY } Suitability;

static Suitability suitability(const Info *member, PyTypeObject *cls)
{
    if (member->logical != NULL && !member->is_number) {
        Suitability best = UNSUITED;
        for (Py_ssize_t i = 0; best != EXACTLY && i < PyTuple_GET_SIZE(member->classes); i++) {
            PyTypeObject *taken = (PyTypeObject *)PyTuple_GET_ITEM(member->classes, i);
            best = cls == taken ? EXACTLY : PyType_IsSubtype(cls, taken) ? BY_SUBCLASS : best;
        }
        return best;
    }
    PyNumberMethods *methods = cls->tp_dealloc == record_dealloc ? NULL : cls->tp_as_number;
    bool is_bool = cls == &PyBool_Type || (methods && is_numpy_bool_class(cls));
    bool is_whole = is_bool || (methods && methods->nb_index);
    switch (member->type.kind) {
    case PK_NONE:
        return cls == Py_TYPE(Py_None) ? EXACTLY : UNSUITED;
    case PK_RECORD:
        return cls == member->cls || (PyObject *)cls == member->ordinary ? EXACTLY : UNSUITED;
    case PK_BYTES:
        return PyType_IsSubtype(cls, &PyBytes_Type) || PyType_IsSubtype(cls, &PyByteArray_Type) ||
                       cls == &PyMemoryView_Type
                   ? BY_SUBCLASS
                   : UNSUITED;
    case PK_BOOL:
        return is_bool ? EXACTLY : is_whole ? AS_BOOL : UNSUITED;
    case PK_FLOAT:
        return is_whole || (methods && methods->nb_float) ? AS_FLOAT : UNSUITED;
    case PK_INT:
    case PK_UINT:
        return is_whole ? AS_INTEGER : UNSUITED;
    default:
        return UNSUITED;
    }
}

int member_for(const Info *variant, PyTypeObject *cls)
{
    int32_t count = variant->type.field_count, tag = -1;
    Suitability best = UNSUITED;
    for (int32_t i = 0; i < count && best != EXACTLY; i++) {
        Suitability found = suitability(variant->fields[i].info, cls);
        tag = found > best ? i : tag;
        best = found > best ? found : best;
    }
    /* An optional value leaves no doubt about what a tuple stands for. */
    return tag < 0 && count == 2 && variant->fields[0].at.type->kind == PK_NONE ? 1 : tag;
}

static int encode_variant(const Field *field, PyObject *value, char *at, Leniency leniency)
{
    const Info *info = field->info;
    int tag = member_for(info, Py_TYPE(value));
    if (tag < 0) {
        return refuse_value(PyExc_TypeError, field, value, "%s is not one of its members",
                            Py_TYPE(value)->tp_name);
    }
    Field member = bare_field(info->fields[tag].info, field->label);
    *at = (char)tag;
    /* A cell is converted for the whole variant, where it may stand for None. */
    return encode_value(&member, value, at + info->type.payload_offset,
                        leniency == AS_CELL ? AS_DATA : leniency);
}

static inline int encode_by_kind(const Field *field, PyObject *value, char *at, Leniency leniency)
{
    switch (field->at.type->kind) {
    case PK_RECORD:
        return encode_record(field, value, at, leniency);
    case PK_ARRAY:
    case PK_LIST:
        return field->at.type->keys ? encode_table(field, value, at)
                                    : encode_sequence(field, value, at, leniency);
    case PK_VARIANT:
        return encode_variant(field, value, at, leniency);
    default:
        return encode_leaf(field, value, at);
    }
}

int encode_value(const Field *field, PyObject *value, char *at, Leniency leniency)
{
    PyObject *unused;
    if (field->quick == QUICK_VARIANT || field->quick == QUICK_BOOL
            ? quick_write(field, at, value, &unused)
            : quick_store(field->quick, at, value)) {
        return 0;
    }
    const pk_type *type = field->at.type;
    if (!enter_level(type, " while making a record")) {
        return -1;
    }
    int result = leniency < AS_DATA ? encode_by_kind(field, value, at, leniency)
                                    : encode_datum(field, value, at, leniency, encode_by_kind);
    leave_level(type);
    return result;
}
