/* Calling a record class. Final and frozen fields are writable until the call returns. */
#include "python/values/quick.h"
#include "python/values/rows.h"

static int fill_default(const Field *field, char *row)
{
    char *at = row + field->at.part.offset;
    if (field->fallback != NULL) {
        return encode_value(field, field->fallback, at, AS_ROWS);
    }
    if (field->factory == NULL) {
        return 0;
    }
    PyObject *value = PyObject_CallNoArgs(field->factory);
    int result = value ? encode_value(field, value, at, AS_ROWS) : -1;
    Py_XDECREF(value);
    return result;
}

static inline int fill_given(const Info *info, const Field *field, char *row, PyObject *value,
                             Leniency leniency)
{
    char *at = row + field->at.part.offset;
    PyObject *old; /* the row is all zero */
    bool may_convert = leniency == AS_CELL && field->quick == QUICK_REFERENCE;
    bool is_done = is_quick_other(field->quick)
                       ? !may_convert && quick_write(field, at, value, &old)
                       : quick_store(field->quick, at, value);
    return is_done ? 0 : encode_field(info, field, value, row, leniency);
}

static inline bool is_given_by_position(const Field *field, Py_ssize_t count)
{
    return field->position >= 0 && field->position < count;
}

/* Fills the fields that follow `count` positional arguments: those in `names`, then the defaults.
 * `given` has a zeroed flag for each field, unless `named` is 0. */
static inline int fill_rest(const Info *info, char *row, PyObject *const *args, Py_ssize_t count,
                            PyObject *names, Py_ssize_t named, bool *given, Leniency leniency)
{
    for (Py_ssize_t i = 0; i < named; i++) {
        PyObject *name = PyTuple_GET_ITEM(names, i);
        const Field *field = field_named(info, name);
        bool repeated = field != NULL && is_given_by_position(field, count);
        /* Distinct keys can still spell one name if they are of a subclass of str. */
        if (field == NULL || repeated || !PyUnicode_CheckExact(name)) {
            PyErr_Format(PyExc_TypeError,
                         repeated ? "%U() got multiple values for field %R"
                                  : "%U() has no field %R",
                         info->name, name);
            return -1;
        }
        given[field - info->fields] = true;
        if (fill_given(info, field, row, args[count + i], leniency) < 0) {
            return -1;
        }
    }
    Py_ssize_t fields = info->type.field_count, most = info->type.is_union ? 1 : fields;
    for (Py_ssize_t i = 0; info->has_defaults && count + named < most && i < fields; i++) {
        const Field *field = &info->fields[i];
        if (!is_given_by_position(field, count) && !(named && given[i]) &&
            fill_default(field, row) < 0) {
            return -1;
        }
    }
    return 0;
}

/* `names` is a tuple that names the arguments after the first `count`, or NULL. */
static int fill_arguments(const Info *info, char *row, PyObject *const *args, Py_ssize_t count,
                          PyObject *names, Leniency leniency)
{
    Py_ssize_t named = names ? PyTuple_GET_SIZE(names) : 0, fields = info->type.field_count;
    bool overfills_union = info->type.is_union && count + named > 1;
    if (count > info->positional_count || overfills_union) {
        Py_ssize_t most = overfills_union ? 1 : info->positional_count;
        bool by_position = !overfills_union && most < fields;
        PyErr_Format(PyExc_TypeError, "%U() takes at most %zd field value%s%s, but got %zd",
                     info->name, most, most == 1 ? "" : "s", by_position ? " by position" : "",
                     by_position ? count : count + named);
        return -1;
    }
    const Field *field = info->fields;
    for (Py_ssize_t i = 0; i < count; i++, field++) {
        while (field->position < 0) {
            field++;
        }
        if (fill_given(info, field, row, args[i], leniency) < 0) {
            return -1;
        }
    }
    if (named == 0) {
        return fill_rest(info, row, args, count, NULL, 0, NULL, leniency);
    }
    bool few[64] = {0};
    bool *given = fields <= 64 ? few : PyMem_Calloc((size_t)fields, sizeof(bool));
    int result = given ? fill_rest(info, row, args, count, names, named, given, leniency)
                       : check_status(PK_NO_MEMORY, NULL);
    if (given != few) {
        PyMem_Free(given);
    }
    return result;
}

/* The same from a tuple and a dict, either of which may be NULL. */
static int fill_from_call(const Info *info, char *row, PyObject *args, PyObject *keywords,
                          Leniency leniency)
{
    Py_ssize_t count = args ? PyTuple_GET_SIZE(args) : 0;
    if (keywords == NULL || PyDict_GET_SIZE(keywords) == 0) {
        return fill_arguments(info, row, args ? PySequence_Fast_ITEMS(args) : NULL, count, NULL,
                              leniency);
    }
    PyObject *copy = PyDict_Copy(keywords); /* converting a value may change the original */
    PyObject *names = copy ? PySequence_Tuple(copy) : NULL;
    PyObject *values = names ? PyDict_Values(copy) : NULL;
    int result =
        values == NULL || (args && PyList_SetSlice(values, 0, 0, args) < 0)
            ? -1
            : fill_arguments(info, row, PySequence_Fast_ITEMS(values), count, names, leniency);
    Py_XDECREF(copy);
    Py_XDECREF(names);
    Py_XDECREF(values);
    return result;
}

/* Whether a call only fills in the fields, and then runs any __post_init__. */
static inline bool has_generated_call(PyTypeObject *cls)
{
    return cls->tp_init == record_init && cls->tp_new == record_new &&
           Py_TYPE(cls)->tp_call == record_class_call && !(cls->tp_flags & Py_TPFLAGS_IS_ABSTRACT);
}

bool has_stock_constructor(PyTypeObject *cls)
{
    return has_generated_call(cls) && !((RecordClass *)cls)->has_post_init;
}

static int run_post_init(PyObject *record)
{
    PyObject *ignored = PyObject_CallMethod(record, "__post_init__", NULL);
    Py_XDECREF(ignored);
    return ignored ? 0 : -1;
}

static int fill_by_calling(const Field *field, char *row, PyObject *args, PyObject *keywords,
                           Leniency leniency)
{
    const Info *info = field->info;
    PyObject *record =
        PyObject_VectorcallDict(info->ordinary ? info->ordinary : (PyObject *)info->cls,
                                args ? PySequence_Fast_ITEMS(args) : NULL,
                                args ? (size_t)PyTuple_GET_SIZE(args) : 0, keywords);
    int result = record == NULL ? -1
                 : (PyObject *)Py_TYPE(record) == info->ordinary
                     ? encode_ordinary(info, record, row, leniency)
                     : encode_value(field, record, row, EXACT);
    Py_XDECREF(record);
    return result;
}

int construct_row(const Field *field, char *row, PyObject *args, PyObject *keywords)
{
    const Info *info = field->info;
    return info->ordinary == NULL && has_stock_constructor(info->cls)
               ? fill_from_call(info, row, args, keywords, AS_ROWS)
               : fill_by_calling(field, row, args, keywords, EXACT);
}

static inline int fill_from_data(const Info *info, char *row, PyObject *args, PyObject *keywords)
{
    Py_ssize_t given = args ? PyTuple_GET_SIZE(args) : PyDict_GET_SIZE(keywords);
    return fill_from_call(info, row, args, keywords, AS_CELL) < 0 ? -1
           : given < info->type.field_count ? require_whole_row(info, args, keywords)
                                            : 0;
}

int construct_from_data(const Field *field, char *row, PyObject *args, PyObject *keywords)
{
    const Info *info = field->info;
    if (info->ordinary != NULL || !has_generated_call(info->cls)) {
        return require_whole_row(info, args, keywords) < 0
                   ? -1
                   : fill_by_calling(field, row, args, keywords, AS_CELL);
    }
    if (!((RecordClass *)info->cls)->has_post_init) {
        return fill_from_data(info, row, args, keywords);
    }
    PyObject *record = record_untracked(info->cls);
    int result = record ? fill_from_data(info, record_bytes(record), args, keywords) : -1;
    if (result == 0) {
        if (info->type.holds & PK_HOLDS_REFS) {
            PyObject_GC_Track(record);
        }
        *record_owner(record) = UNDER_CONSTRUCTION;
        result = run_post_init(record);
        *record_owner(record) = FINISHED;
    }
    result = result < 0 ? -1 : encode_value(field, record, row, EXACT);
    Py_XDECREF(record);
    return result;
}

static inline PyObject *filled_record(PyTypeObject *cls, PyObject *const *args, Py_ssize_t count,
                                      PyObject *names)
{
    const Info *info = ((RecordClass *)cls)->info;
    PyObject *record = record_untracked(cls);
    if (record != NULL &&
        fill_arguments(info, record_bytes(record), args, count, names, AS_ROWS) < 0) {
        Py_CLEAR(record);
    }
    if (record != NULL && (info->type.holds & PK_HOLDS_REFS)) {
        PyObject_GC_Track(record);
    }
    return record;
}

PyObject *record_new(PyTypeObject *cls, PyObject *args, PyObject *keywords)
{
    if (cls->tp_dealloc != record_dealloc || ((RecordClass *)cls)->info->cls == NULL ||
        (cls->tp_flags & Py_TPFLAGS_IS_ABSTRACT)) {
        return PyErr_Format(PyExc_TypeError, "cannot make an instance of the abstract class %s",
                            cls->tp_name);
    }
    /* A class's own __init__ starts from the defaults; the stock one applies them itself. */
    return cls->tp_init == record_init ? record_new_zeroed(((RecordClass *)cls)->info)
                                       : filled_record(cls, NULL, 0, NULL);
}

/* Gives `keywords` with the present value of each field that the call leaves out and must not
 * reset: those after the first `own`, and those whose factories record_new has run already. */
static PyObject *with_kept_values(PyObject *record, int32_t own, PyObject *args, PyObject *keywords)
{
    const Info *info = record_info(record);
    bool has_made =
        Py_TYPE(record)->tp_init != record_init && *record_owner(record) == UNDER_CONSTRUCTION;
    PyObject *all = keywords ? PyDict_Copy(keywords) : PyDict_New();
    for (int32_t i = 0; all != NULL && i < info->type.field_count; i++) {
        const Field *field = &info->fields[i];
        if ((i >= own || (has_made && field->factory != NULL)) &&
            !is_given_by_position(field, PyTuple_GET_SIZE(args))) {
            PyObject *kept = read_field(record, field);
            if (kept == NULL || PyDict_SetDefault(all, field->name, kept) == NULL) {
                Py_CLEAR(all);
            }
            Py_XDECREF(kept);
        }
    }
    return all;
}

/* Whether the fields that a call keeps can be copied as bytes, which is much quicker. */
static bool keeps_as_bytes(PyObject *record)
{
    const Info *info = record_info(record);
    bool is_plain = HAS_GIL && !record_is_view(record) &&
                    !(info->type.holds & (PK_HOLDS_POINTERS | PK_HOLDS_LOCKS));
    for (int32_t i = 0; is_plain && i < info->type.field_count; i++) {
        is_plain = info->fields[i].factory == NULL && info->fields[i].at.bit_width == 0;
    }
    return is_plain;
}

int initialise_fields(PyObject *record, int32_t own, PyObject *args, PyObject *keywords)
{
    const Info *info = record_info(record);
    Py_ssize_t given = PyTuple_GET_SIZE(args) + (keywords ? PyDict_GET_SIZE(keywords) : 0);
    if (given == 0 && own == 0) {
        return 0;
    }
    bool keeps = !info->type.is_union && given < info->type.field_count &&
                 (own < info->type.field_count || Py_TYPE(record)->tp_init != record_init);
    bool copies = keeps && keywords == NULL && keeps_as_bytes(record);
    keeps = keeps && !copies;
    PyObject *all = keeps ? with_kept_values(record, own, args, keywords) : Py_XNewRef(keywords);
    /* The record may be visible already, so it is overwritten like any other. */
    PyObject *fresh = keeps && all == NULL ? NULL : record_untracked(Py_TYPE(record));
    int result = fresh ? fill_from_call(info, record_bytes(fresh), args, all, AS_ROWS) : -1;
    for (int32_t i = own; copies && result == 0 && i < info->type.field_count; i++) {
        pk_part part = info->fields[i].at.part;
        if (!is_given_by_position(&info->fields[i], given)) {
            memcpy(record_bytes(fresh) + part.offset, record_bytes(record) + part.offset,
                   (size_t)part.size);
        }
    }
    result = result < 0 ? -1 : write_record(record, fresh);
    Py_XDECREF(fresh);
    Py_XDECREF(all);
    return result;
}

/* How many fields are reset: fewer than all if super() led here from a subclass's own __init__. */
static int32_t own_fields(PyObject *record, PyObject *args)
{
    const Info *info = record_info(record);
    bool is_all =
        Py_TYPE(record)->tp_init == record_init || PyTuple_GET_SIZE(args) >= info->type.field_count;
    PyObject *own = is_all ? NULL : PyDict_GetItemString(info->memo, "own fields");
    return own ? (int32_t)PyLong_AsLong(own) : info->type.field_count;
}

int record_init(PyObject *record, PyObject *args, PyObject *keywords)
{
    if (!is_record(record)) {
        PyErr_SetString(PyExc_TypeError, "__init__() needs a packed record");
        return -1;
    }
    int result = initialise_fields(record, own_fields(record, args), args, keywords);
    return result == 0 && ((RecordClass *)Py_TYPE(record))->has_post_init ? run_post_init(record)
                                                                          : result;
}

PyObject *record_class_call(PyObject *callable, PyObject *args, PyObject *keywords)
{
    PyTypeObject *cls = (PyTypeObject *)callable;
    const Info *info = ((RecordClass *)cls)->info;
    if (info == NULL || info->ordinary != NULL) {
        return info ? PyObject_Call(info->ordinary, args, keywords)
                    : record_new(cls, args, keywords);
    }
    PyObject *record = cls->tp_new(cls, args, keywords);
    if (record == NULL || !PyObject_TypeCheck(record, cls)) {
        return record;
    }
    bool is_fresh =
        is_record(record) && Py_REFCNT(record) == 1 && *record_owner(record) == FINISHED;
    if (is_fresh) {
        *record_owner(record) = UNDER_CONSTRUCTION;
    }
    int result = Py_TYPE(record)->tp_init(record, args, keywords);
    if (is_fresh) {
        *record_owner(record) = FINISHED;
    }
    if (result < 0) {
        Py_CLEAR(record);
    }
    return record;
}

static PyObject *call_with_tuple(PyObject *cls, PyObject *const *args, Py_ssize_t count,
                                 PyObject *names)
{
    PyObject *positional = PyTuple_New(count), *record = NULL;
    PyObject *keywords = positional && names ? PyDict_New() : NULL;
    bool ready = positional != NULL && (keywords != NULL || names == NULL);
    for (Py_ssize_t i = 0; positional != NULL && i < count; i++) {
        PyTuple_SET_ITEM(positional, i, Py_NewRef(args[i]));
    }
    for (Py_ssize_t i = 0; ready && names != NULL && i < PyTuple_GET_SIZE(names); i++) {
        ready = PyDict_SetItem(keywords, PyTuple_GET_ITEM(names, i), args[count + i]) == 0;
    }
    if (ready && Py_EnterRecursiveCall(" while making a record") == 0) {
        record = Py_TYPE(cls)->tp_call(cls, positional, keywords);
        Py_LeaveRecursiveCall();
    }
    Py_XDECREF(positional);
    Py_XDECREF(keywords);
    return record;
}

PyObject *record_vectorcall(PyObject *callable, PyObject *const *args, size_t flags,
                            PyObject *names)
{
    PyTypeObject *cls = (PyTypeObject *)callable;
    Py_ssize_t count = PyVectorcall_NARGS(flags);
    if (!has_stock_constructor(cls)) {
        return call_with_tuple(callable, args, count, names);
    }
    return filled_record(cls, args, count, names);
}
