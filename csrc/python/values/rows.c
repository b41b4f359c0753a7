/* A tuple or dict that is given to a container is data, and no constructor call: it must give every
 * field whose zero would pass for a value, and its values convert as an import's do. The rules are
 * in packed/_records/row_rules.py, and the conversions in packed/_columns/row_values.py. */
#include "rows.h"

typedef enum { REQUIRED, TAKEN_AS_IS } Rule;

/* Borrowed from the type's memo, where it is never replaced. */
static PyObject *rule_of(const Info *info, Rule rule)
{
    PyObject *key = (PyObject *)&InfoType; /* any constant that nothing else uses would do */
    PyObject *rules = PyDict_GetItemWithError(info->memo, key);
    if (rules == NULL && !PyErr_Occurred()) {
        PyObject *made = call_function(PY_ROW_RULES, "(O)", info);
        rules = made ? PyDict_SetDefault(info->memo, key, made) : NULL;
        Py_XDECREF(made);
    }
    return rules ? PyTuple_GET_ITEM(rules, rule) : NULL;
}

int require_whole_row(const Info *info, PyObject *args, PyObject *keywords)
{
    Py_ssize_t count = args ? PyTuple_GET_SIZE(args) : 0;
    PyObject *required = rule_of(info, REQUIRED);
    for (Py_ssize_t i = 0; required != NULL && i < PyTuple_GET_SIZE(required); i++) {
        const Field *field = &info->fields[PyLong_AsSsize_t(PyTuple_GET_ITEM(required, i))];
        int is_given = keywords ? PyDict_Contains(keywords, field->name)
                                : field->position >= 0 && field->position < count;
        if (is_given == 0) {
            PyErr_Format(PyExc_TypeError,
                         "%U is missing from the row and has no default: give it a value, or "
                         "a default such as packed.ZERO",
                         field->label);
        }
        if (is_given <= 0) {
            return -1;
        }
    }
    return required ? 0 : -1;
}

static inline bool is_masked(PyObject *value)
{
    const char *name = Py_TYPE(value)->tp_name;
    return name[0] == 'M' && strcmp(name, "MaskedConstant") == 0;
}

static bool is_taken(PyObject *rule, PyObject *value);

static bool are_taken(PyObject *rule, PyObject *sequence)
{
    bool are = true;
    LOCK(sequence);
    for (Py_ssize_t i = 0; are && rule != Py_None && i < PySequence_Fast_GET_SIZE(sequence); i++) {
        /* Waiting for the item's lock lets go of this one, and the item may then be removed. */
        PyObject *item = Py_NewRef(PySequence_Fast_GET_ITEM(sequence, i));
        are = is_taken(rule, item);
        Py_DECREF(item);
    }
    UNLOCK();
    return are;
}

/* `rule` is a `Taken` of row_rules.py. */
static bool is_taken(PyObject *rule, PyObject *value)
{
    bool found = rule == Py_None;
    for (Py_ssize_t i = 0; !found && i < PyTuple_GET_SIZE(rule); i++) {
        PyObject *form = PyTuple_GET_ITEM(rule, i), *cls = (PyObject *)Py_TYPE(value);
        found = PyTuple_CheckExact(form) ? PyTuple_GET_ITEM(form, 0) == cls &&
                                               are_taken(PyTuple_GET_ITEM(form, 1), value)
                                         : form == cls;
    }
    return found;
}

int encode_reference_cell(const Info *record, const Field *field, PyObject *value, char *at)
{
    PyObject *taken = rule_of(record, TAKEN_AS_IS);
    if (taken == NULL) {
        return -1;
    }
    value = is_masked(value) ? Py_None : value;
    PyObject *held = is_taken(PyTuple_GET_ITEM(taken, field - record->fields), value)
                         ? Py_NewRef(value)
                         : call_function(PY_CONVERTED_REFERENCE, "OOO", value, record, field->name);
    if (held == Py_None) {
        Py_DECREF(held); /* the field stays zero */
    } else {
        *(PyObject **)at = held;
    }
    return held ? 0 : -1;
}

static PyObject *refusal_class(void)
{
    return PyErr_ExceptionMatches(PyExc_TypeError)    ? PyExc_TypeError
           : PyErr_ExceptionMatches(PyExc_ValueError) ? PyExc_ValueError
                                                      : NULL;
}

/* After `value` was refused: stores what it stands for, or else leaves the refusal raised. */
static int encode_converted(const Field *field, PyObject *value, char *at)
{
    PyObject *refusal = PyErr_GetRaisedException(), *error;
    PyObject *other = call_function(PY_CONVERTED_VALUE, "OO", value, field->info);
    if (other == Py_NotImplemented || other == value) {
        PyErr_SetRaisedException(refusal);
        Py_DECREF(other);
        return -1;
    }
    Py_DECREF(refusal);
    if (other == NULL && (error = refusal_class()) != NULL) {
        PyObject *cause = PyErr_GetRaisedException();
        refuse_value(error, field, value, "%S", cause);
        Py_DECREF(cause);
    }
    if (field->at.type->kind == PK_VARIANT) {
        pk_span tried = pk_rows(field->at.type, at, 1);
        release_values(&tried);
        pk_span_zero(&tried);
    }
    int result = other ? encode_value(field, other, at, EXACT) : -1;
    Py_XDECREF(other);
    return result;
}

int encode_datum(const Field *field, PyObject *value, char *at, Leniency leniency, Encoder encode)
{
    const pk_type *type = field->at.type;
    if (is_masked(value)) {
        bool is_optional = type->kind == PK_VARIANT && type->fields[0].type->kind == PK_NONE;
        return is_optional ? 0 : refuse_value(PyExc_ValueError, field, value, "it is not optional");
    }
    if (encode(field, value, at, leniency) == 0) {
        return 0;
    }
    /* What has parts is converted part by part. */
    bool has_parts = type->kind == PK_RECORD || type->element != NULL || PyTuple_Check(value) ||
                     PyDict_Check(value);
    return leniency == AS_CELL && !has_parts && refusal_class() ? encode_converted(field, value, at)
                                                                : -1;
}

static PyObject *home_of(const Info *info)
{
    PyObject *cls = info->ordinary ? info->ordinary : (PyObject *)info->cls;
    return Py_BuildValue("NN", PyObject_GetAttrString(cls, "__module__"),
                         PyObject_GetAttrString(cls, "__qualname__"));
}

PyObject *redefined_rows(const Info *element, Container *items)
{
    const Info *old = items->item.info;
    if (element->type.kind != PK_RECORD || old->type.kind != PK_RECORD) {
        return Py_NewRef(items);
    }
    PyObject *home = home_of(element), *old_home = home ? home_of(old) : NULL;
    int is_same = old_home ? PyObject_RichCompareBool(home, old_home, Py_EQ) : -1;
    Py_XDECREF(home);
    Py_XDECREF(old_home);
    return is_same < 0 ? NULL
           : is_same   ? call_function(PY_REDEFINED_ROWS, "OO", items, element)
                       : Py_NewRef(items);
}
