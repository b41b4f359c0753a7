/* Where a view, or the container of a field, lies in its owner: what pickle needs to find it again
 * in a copy. packed/_formats/pickles/locations.py turns that into names. */
#include "python/table/table.h"

static bool is_field_container(PyObject *object)
{
    const Container *container = (Container *)object;
    return is_table(object) ? !stands_alone(container)
                            : is_container(object) && container->field_info != NULL;
}

static bool is_record_view(PyObject *object)
{
    return is_record(object) && record_is_view(object);
}

/* The offset within the owner's element, of which a table's value is a field. */
static int64_t offset_in_element(const Container *owner, const Position *at)
{
    const pk_type *element = owner->item.at.type;
    if (is_table((PyObject *)owner)) {
        return at->offset - value_field(owner)->at.part.offset;
    }
    bool has_column = owner->store && owner->store->split && at->column < element->column_count;
    return at->offset + (has_column ? element->columns[at->column].offset : 0);
}

static PyObject *key_in(Container *owner, int64_t index)
{
    Run run;
    if (!is_table((PyObject *)owner)) {
        return PyLong_FromLongLong(index);
    }
    if (resolve_container(owner, &run) < 0) {
        return NULL;
    }
    pk_span key = pk_span_field(&run.place.span, index, &key_field(owner)->at);
    return decode_copy(key_field(owner), &key);
}

static PyObject *describe_place(Position at, Info *info)
{
    Place place;
    if (resolve_position(&at, &info->type, &place) < 0) {
        return NULL;
    }
    Py_INCREF(at.owner); /* first: a collection can move the cursor that `at` was taken from */
    PyObject *described = NULL;
    if (at.anchor == IN_STORE || at.anchor == IN_LIST) {
        long long offset = offset_in_element((Container *)at.owner, &at);
        PyObject *key = key_in((Container *)at.owner, at.index);
        described = key ? Py_BuildValue("OO(O)L", info, at.owner, key, offset) : NULL;
        Py_XDECREF(key);
    } else {
        described = Py_BuildValue("OO()i", info, at.owner, (int)at.offset);
    }
    Py_DECREF(at.owner);
    return described;
}

static PyObject *place_of(PyObject *module, PyObject *part)
{
    bool is_view = is_record_view(part);
    if (!is_view && !is_field_container(part)) {
        Py_RETURN_NONE;
    }
    Container *container = (Container *)part;
    PyObject *described;
    LOCK(is_view ? record_root(part) : container->at.root);
    described = is_view ? describe_place(*record_body(part), record_info(part))
                        : describe_place(container->at, container->field_info);
    UNLOCK();
    return described;
}

static PyObject *is_part(PyObject *module, PyObject *object)
{
    bool is_slice = is_container(object) && ((Container *)object)->role == ROLE_SLICE;
    return PyBool_FromLong(is_slice || is_record_view(object) || is_field_container(object));
}

static PyObject *storage_of(PyObject *module, PyObject *part)
{
    Container *container = (Container *)part;
    while (is_container(part) || is_table(part) || is_record(part)) {
        bool is_whole = is_record(part)  ? !record_is_view(part)
                        : is_table(part) ? stands_alone(container)
                                         : container->role == ROLE_ROOT;
        if (is_whole) {
            break;
        }
        part = is_record(part) ? *record_owner(part) : container->at.owner;
        container = (Container *)part;
    }
    return Py_NewRef(part);
}

/* Only for a part that has just been made, and that no other thread knows of. */
static PyObject *repoint(PyObject *module, PyObject *args)
{
    PyObject *part, *target;
    if (!PyArg_ParseTuple(args, "OO", &part, &target)) {
        return NULL;
    }
    Container *self = (Container *)part, *other = (Container *)target;
    bool are_views = is_record_view(part) && is_record_view(target);
    bool are_containers =
        (is_container(part) || is_table(part)) && Py_TYPE(part) == Py_TYPE(target);
    bool is_alike = are_views
                        ? Py_TYPE(part) == Py_TYPE(target) && record_body(part)->collected
                        : are_containers && self->role != ROLE_ROOT && self->role == other->role &&
                              self->item.info == other->item.info &&
                              self->field_info == other->field_info;
    if (!is_alike) {
        Py_RETURN_FALSE;
    }
    Position *at = are_views ? record_body(part) : &self->at;
    PyObject *old_owner = at->owner;
    *at = are_views ? *record_body(target) : other->at;
    Py_INCREF(at->owner);
    if (are_views) {
        at->collected = true; /* the view keeps the collector's header that it was made with */
    } else {
        self->start = other->start;
        self->step = other->step;
        self->count = other->count;
        Py_SETREF(self->item.label, Py_NewRef(other->item.label));
    }
    Py_DECREF(old_owner);
    Py_RETURN_TRUE;
}

int add_parts(PyObject *module)
{
    static PyMethodDef functions[] = {
        {"is_part", is_part, METH_O},
        {"place_of", place_of, METH_O},
        {"storage_of", storage_of, METH_O},
        {"repoint", repoint, METH_VARARGS},
        {NULL},
    };
    return PyModule_AddFunctions(module, functions);
}
