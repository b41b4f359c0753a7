/* Finding the compiled code for a call's arguments.
 *
 * Numba finds the type of an object that exports no buffer by a slow path, which costs a pile more
 * than the rest of the call. So a call that passes only records, containers, generators and
 * plain numbers goes straight to the code that the same classes led to before. */
#include "bridge.h"

/* The Numba type for each class; the second is for records in a pile, slices with a step, and
 * tables that stand alone; the third, for free-standing records with references. */
static PyObject *numba_types[3];
static PyObject *entries_name, *watches_name, *generator_name;

bool is_in_pile(PyObject *object)
{
    return is_record(object) && record_is_view(object) && record_body(object)->split;
}

PyObject *numba_types_for(PyObject *object)
{
    const Container *slice = is_record(object) ? NULL : (Container *)object;
    if (!slice && !record_is_view(object) && (record_info(object)->type.holds & PK_HOLDS_REFS)) {
        return numba_types[2];
    }
    if (slice != NULL && slice->role == ROLE_LIST) {
        return numba_types[slice->field_info->type.keys && stands_alone(slice)];
    }
    return numba_types[slice ? slice->role == ROLE_SLICE && slice->step != 1 : is_in_pile(object)];
}

/* Borrowed; nothing is ever removed. */
static PyObject *known_type(PyObject *object)
{
    return PyDict_GetItemWithError(numba_types_for(object), (PyObject *)Py_TYPE(object));
}

/* Numba asks for this before it runs any Python code to find an argument's type. */
static PyObject *get_numba_type(PyObject *self, void *unused)
{
    PyObject *found =
        is_record(self) || is_container(self) || is_table(self) ? known_type(self) : NULL;
    if (found != NULL || PyErr_Occurred()) {
        return Py_XNewRef(found);
    }
    /* Anything that lists attributes comes here too, and must not load Numba. */
    if (!PyMapping_HasKeyString(PyImport_GetModuleDict(), "numba")) {
        return PyErr_Format(PyExc_AttributeError, "_numba_type_");
    }
    PyObject *extension = PyImport_ImportModule("packed._jit");
    found = extension ? PyObject_CallMethod(extension, "argument_type", "(O)", self) : NULL;
    Py_XDECREF(extension);
    return found;
}

/* A random.Random, other than the module's own, with no attribute but `gauss_next`. */
static bool is_plain_generator(PyObject *argument)
{
    bool is_heap_type = Py_TYPE(argument)->tp_flags & Py_TPFLAGS_HEAPTYPE;
    PyObject *own = is_heap_type ? bridge_item(generator_name) : NULL;
    if (own == NULL || own == argument || !Py_IS_TYPE(argument, Py_TYPE(own))) {
        return false;
    }
    PyObject *attributes = PyObject_GenericGetDict(argument, NULL);
    bool is_plain = attributes != NULL && PyDict_GET_SIZE(attributes) == 1;
    Py_XDECREF(attributes);
    return is_plain;
}

/* An address that settles the argument's Numba type, or NULL. */
static void *token_for(PyObject *argument, bool *is_ours)
{
    int overflow = 0;
    if (PyLong_CheckExact(argument)) {
        PyLong_AsLongLongAndOverflow(argument, &overflow);
        return overflow ? NULL : &PyLong_Type;
    }
    if (PyFloat_CheckExact(argument) || PyBool_Check(argument) || argument == Py_None) {
        return Py_TYPE(argument);
    }
    if (is_record(argument) || is_container(argument) || is_table(argument)) {
        *is_ours = true;
        return known_type(argument);
    }
    return (*is_ours = is_plain_generator(argument)) ? Py_TYPE(argument) : NULL;
}

/* The dispatcher's `_entries` answers with a function, or None if Numba has to decide. */
static PyObject *find_entry(PyObject *dispatcher, PyObject *args, LatestCall *latest)
{
    void *tokens[MOST_ARGUMENTS];
    bool is_ours = false;
    Py_ssize_t count = PyTuple_GET_SIZE(args);
    for (Py_ssize_t i = 0; i < count; i++) {
        if (i == MOST_ARGUMENTS || !(tokens[i] = token_for(PyTuple_GET_ITEM(args, i), &is_ours))) {
            return PyErr_Occurred() ? NULL : Py_NewRef(Py_None);
        }
    }
    if (!is_ours) {
        Py_RETURN_NONE;
    }
    /* The next call is nearly always like the last, and need not be looked up. */
    bool is_same = latest != NULL && latest->entry != NULL && latest->count == count;
    for (Py_ssize_t i = 0; is_same && i < count; i++) {
        is_same = latest->tokens[i] == tokens[i];
    }
    if (is_same) {
        return Py_NewRef(latest->entry);
    }
    PyObject *key = PyBytes_FromStringAndSize((char *)tokens, count * (Py_ssize_t)sizeof *tokens);
    PyObject *entries = key ? PyObject_GetAttr(dispatcher, entries_name) : NULL;
    PyObject *entry = entries ? PyObject_GetItem(entries, key) : NULL;
    if (entry == NULL && entries != NULL && PyErr_ExceptionMatches(PyExc_KeyError)) {
        PyErr_Clear();
        entry = PyObject_CallMethod(dispatcher, "_add_entry", "OO", key, args);
    }
    if (latest != NULL && entry != NULL && entry != Py_None) {
        memcpy(latest->tokens, tokens, (size_t)count * sizeof *tokens);
        latest->count = count;
        Py_XSETREF(latest->entry, Py_NewRef(entry));
    }
    Py_XDECREF(entries);
    Py_XDECREF(key);
    return entry;
}

static PyObject *quick_call(PyObject *dispatcher, PyObject *args, PyObject *keywords);

static bool has_list(PyObject *args, PyObject *keywords)
{
    bool found = false;
    PyObject *value;
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(args); i++) {
        found |= PyList_CheckExact(PyTuple_GET_ITEM(args, i));
    }
    for (Py_ssize_t i = 0; keywords != NULL && PyDict_Next(keywords, &i, NULL, &value);) {
        found |= PyList_CheckExact(value);
    }
    return found;
}

static PyObject *dispatch(PyObject *dispatcher, PyObject *args, PyObject *keywords,
                          LatestCall *latest)
{
    PyTypeObject *numbas = Py_TYPE(dispatcher);
    while (numbas != NULL && (numbas->tp_flags & Py_TPFLAGS_HEAPTYPE)) {
        numbas = numbas->tp_base;
    }
    if (numbas == NULL || numbas->tp_call == NULL || numbas->tp_call == quick_call) {
        return PyErr_Format(PyExc_TypeError, "expected a Numba dispatcher");
    }
    bool has_keywords = keywords != NULL && PyDict_GET_SIZE(keywords) > 0;
    if (has_list(args, keywords)) {
        /* Numba would judge a list by its first item, and remember that for every function. */
        PyObject *result = PyObject_CallMethod(dispatcher, "_call_with_lists", "OO", args,
                                               has_keywords ? keywords : Py_None);
        if (result != Py_NotImplemented) {
            return result;
        }
        Py_DECREF(result);
    }
    PyObject *entry = has_keywords ? Py_NewRef(Py_None) : find_entry(dispatcher, args, latest);
    if (entry == NULL) {
        return NULL;
    }
    PyObject *result = entry == Py_None ? numbas->tp_call(dispatcher, args, keywords)
                                        : PyObject_Call(entry, args, NULL);
    Py_DECREF(entry);
    return result;
}

static PyObject *quick_call(PyObject *dispatcher, PyObject *args, PyObject *keywords)
{
    PyObject *watches = PyObject_GetAttr(dispatcher, watches_name);
    if (watches != NULL && Py_IS_TYPE(watches, &WatchesType) && !watches_hold(watches)) {
        Py_SETREF(watches, PyObject_CallMethod(dispatcher, "refresh", NULL));
    }
    if (watches == NULL) {
        return NULL;
    }
    count_reader(watches, 1);
    PyObject *result = dispatch(dispatcher, args, keywords, latest_call(watches));
    count_reader(watches, -1);
    Py_DECREF(watches);
    return result;
}

PyTypeObject QuickCallType = {
    .ob_base = {PyObject_HEAD_INIT(NULL) 0},
    .tp_name = "packed._core.QuickCall",
    .tp_doc = "Goes before Numba's dispatcher among the bases of a class.",
    .tp_basicsize = sizeof(PyObject),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE,
    .tp_call = quick_call,
};

static int add_getter(PyTypeObject *cls)
{
    static PyGetSetDef definition = {"_numba_type_", get_numba_type};
    PyObject *getter = PyDescr_NewGetSet(cls, &definition);
    int result = getter ? PyDict_SetItemString(cls->tp_dict, definition.name, getter) : -1;
    Py_XDECREF(getter);
    PyType_Modified(cls);
    return result;
}

int prepare_calls(void)
{
    return !(numba_types[0] = PyDict_New()) || !(numba_types[1] = PyDict_New()) ||
                   !(numba_types[2] = PyDict_New()) ||
                   !(entries_name = PyUnicode_InternFromString("_entries")) ||
                   !(watches_name = PyUnicode_InternFromString("_watches")) ||
                   !(generator_name = PyUnicode_InternFromString("modules_generator")) ||
                   PyType_Ready(&WatchesType) < 0 || add_getter(&RecordType) < 0 ||
                   add_getter(&ContainerType) < 0 || add_getter(&TableType) < 0
               ? -1
               : PyType_Ready(&QuickCallType);
}
