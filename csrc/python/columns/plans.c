/* Columns as NumPy arrays, made and stored without a call to Python.
 *
 * The first read of a path goes to packed/_formats/numpy_columns.py, which may leave a plan under
 * that path in the element type's memo. Whatever a plan declines goes there too. */
#include "plans.h"
#include "numpy_api.h"

/* More values than this are converted or checked sooner by NumPy's passes than one by one. */
#define FEW 256

typedef enum {
    VIEW,     /* of the storage */
    INTEGERS, /* a copy, in which a bitfield or a narrower number fills each item */
    OBJECTS,  /* a copy */
    STRINGS,  /* a copy, of NumPy's StringDType */
} Form;

typedef struct {
    PyObject_HEAD
    Field field;
    PyObject *described; /* keeps the field's type and label alive */
    NumpyArray
        *model; /* an array of the column's class and dtype, from which a new one takes its label */
    pk_type item; /* of the model, as an integer, unless it has objects */
    const Function *api;
    Form form;
    int tag_distance; /* how far before the field the tag of `X | None` lies; 0 if it has none */
    bool is_final, has_bounds;
    int64_t least, most; /* what may be stored without further checks */
} Plan;

static PyTypeObject PlanType;

/* Borrowed: an entry of the memo is never replaced. */
static const Plan *plan_for(const Container *self, PyObject *path)
{
    PyObject *plan =
        PyUnicode_CheckExact(path) ? PyDict_GetItem(self->item.info->memo, path) : NULL;
    return plan != NULL && Py_IS_TYPE(plan, &PlanType) ? (Plan *)plan : NULL;
}

/* Over `lane`, or else with memory of its own. */
static NumpyArray *new_array(const Plan *plan, Py_ssize_t length, const pk_lane *lane, int flags)
{
    Py_ssize_t stride = lane ? (Py_ssize_t)lane->stride : 0;
    return (NumpyArray *)((NewFromDescr)plan->api[NEW_FROM_DESCR])(
        Py_TYPE(plan->model), Py_NewRef(plan->model->dtype), 1, &length, lane ? &stride : NULL,
        lane ? lane->first : NULL, flags, plan->tag_distance ? NULL : (PyObject *)plan->model);
}

static PyTypeObject *array_class(const Plan *plan)
{
    return ((PyTypeObject *const *)plan->api)[ARRAY_TYPE];
}

static PyObject *bool_dtype(const Plan *plan)
{
    return ((PyObject * (*)(int)) plan->api[DESCR_FROM_TYPE])(BOOL_TYPE);
}

static PyObject *view_column(Container *self, const Plan *plan)
{
    Run run;
    const pk_part *part = &plan->field.at.part;
    PyObject *region =
        resolve_container(self, &run) < 0 ? NULL : export_part(self, &run, part, !plan->is_final);
    if (region == NULL) {
        return NULL;
    }
    /* The export keeps the lane in place while the array's class runs its own code. */
    pk_lane lane = pk_span_lane(&run.place.span, part);
    PyObject *array = (PyObject *)new_array(plan, run.place.span.length, &lane,
                                            plan->is_final || run.place.readonly ? 0 : WRITEABLE);
    if (array == NULL) {
        Py_DECREF(region);
    } else if (((int (*)(PyObject *, PyObject *))plan->api[SET_BASE_OBJECT])(array, region) < 0) {
        Py_CLEAR(array);
    }
    return array;
}

/* These three give 1 once the array is filled, 0 to decline, or -1. */

/* `mask` is NULL unless the field is optional. */
static int fill_integers(Container *self, const Plan *plan, NumpyArray *array, NumpyArray *mask)
{
    Run run;
    if (resolve_container(self, &run) < 0) {
        return -1;
    }
    const pk_field *field = &plan->field.at, item = pk_bare_field(&plan->item);
    const pk_lane lane = pk_span_lane(&run.place.span, &field->part);
    bool goes_on = run.place.span.length == *array->shape;
    for (int64_t i = 0; goes_on && i < *array->shape; i++) {
        const char *at = pk_lane_at(lane, i);
        uint64_t bits = pk_load_bits(field, at);
        if (mask != NULL) {
            uint8_t tag = (uint8_t)at[-plan->tag_distance];
            mask->data[i] = tag == 0;
            bits = tag ? bits : 0;
            goes_on = tag <= 1;
        }
        pk_store_bits(&item, array->data + i * plan->item.size,
                      field->type->kind == PK_BOOL ? bits != 0 : bits);
    }
    return goes_on;
}

static int fill_objects(Container *self, const Plan *plan, NumpyArray *array)
{
    Run run;
    const Field *field = &plan->field;
    for (int64_t i = 0; i < *array->shape; i++) {
        /* Decoding anything but a reference can run Python code. */
        if ((i == 0 || field->at.type->kind != PK_REF) && resolve_container(self, &run) < 0) {
            return -1;
        }
        if (run.place.span.length != *array->shape) {
            return 0;
        }
        PyObject *value =
            decode_leaf(field, pk_lane_at(pk_span_lane(&run.place.span, &field->at.part), i));
        if (value == NULL) {
            return -1;
        }
        Py_XSETREF(((PyObject **)array->data)[i], value);
    }
    return 1;
}

/* The text of a choice or of a field, if it is ASCII and so needs no decoding. */
static bool ascii_at(const Field *field, const char *at, pk_string *string)
{
    if (pk_is(field->at.type, PK_STRING)) {
        *string = pk_string_at(field->at.type, at);
        return is_ascii_text(field->info, *string);
    }
    PyObject *choice = borrowed_choice(field->info, &field->at, at);
    if (choice == NULL || !PyUnicode_CheckExact(choice) || !PyUnicode_IS_COMPACT_ASCII(choice)) {
        return false;
    }
    *string = (pk_string){PyUnicode_DATA(choice), PyUnicode_GET_LENGTH(choice)};
    return true;
}

static int fill_strings(Container *self, const Plan *plan, NumpyArray *array)
{
    Run run;
    StringPacker packer = open_packer(plan->api, array->dtype);
    int result = resolve_container(self, &run) < 0 ? -1 : run.place.span.length == *array->shape;
    for (int64_t i = 0; result > 0 && i < *array->shape; i++) {
        pk_string string;
        const char *at = pk_lane_at(pk_span_lane(&run.place.span, &plan->field.at.part), i);
        result = ascii_at(&plan->field, at, &string) &&
                 pack_string(&packer, array->data + i * plan->item.size, string);
    }
    close_packer(&packer);
    return result;
}

/* NULL with no exception declines. The Python layer names the row of a value that is refused. */
static PyObject *copy_column(Container *self, const Plan *plan, Py_ssize_t most)
{
    Py_ssize_t length = container_length(self);
    if (length < 0 || length > most) {
        return NULL;
    }
    NumpyArray *array = new_array(plan, length, NULL, 0), *mask = NULL;
    if (array != NULL && plan->tag_distance) {
        mask = (NumpyArray *)((NewFromDescr)plan->api[NEW_FROM_DESCR])(
            array_class(plan), bool_dtype(plan), 1, &length, NULL, NULL, 0, NULL);
    }
    int result = array == NULL || (plan->tag_distance && mask == NULL) ? -1
                 : plan->form == OBJECTS ? fill_objects(self, plan, array)
                 : plan->form == STRINGS ? fill_strings(self, plan, array)
                                         : fill_integers(self, plan, array, mask);
    if (result > 0) {
        array->flags &= ~WRITEABLE; /* a write to a copy would vanish */
        if (mask == NULL) {
            return (PyObject *)array;
        }
        mask->flags &= ~WRITEABLE;
    }
    PyObject *whole =
        result > 0 ? call_function(PY_FINISH_OPTIONAL, "OOO", array, mask, plan->model) : NULL;
    Py_XDECREF(array);
    Py_XDECREF(mask);
    if (result < 0 &&
        (PyErr_ExceptionMatches(PyExc_ValueError) || PyErr_ExceptionMatches(PyExc_OverflowError))) {
        PyErr_Clear();
    }
    return whole;
}

PyObject *read_column(Container *self, PyObject *path)
{
    const Plan *plan = plan_for(self, path);
    PyObject *array = NULL;
    if (plan != NULL) {
        LOCK(self->at.root);
        array = plan->form == VIEW ? view_column(self, plan) : copy_column(self, plan, FEW);
        UNLOCK();
    }
    return array != NULL || PyErr_Occurred() ? array
                                             : call_method(PY_READ_COLUMN, self, "(O)", path);
}

/* For a long column, which the Python layer is asked about first. None declines. */
static PyObject *plan_copy(Plan *plan, PyObject *args)
{
    Container *self;
    PyObject *path, *array = NULL;
    if (!PyArg_ParseTuple(args, "O!O", &ContainerType, &self, &path)) {
        return NULL;
    }
    if (plan == plan_for(self, path) && plan->form != VIEW) {
        LOCK(self->at.root);
        array = copy_column(self, plan, PY_SSIZE_T_MAX);
        UNLOCK();
    }
    return array != NULL || PyErr_Occurred() ? array : Py_NewRef(Py_None);
}

/* `mask` has true for each item that stands for None, and lies nowhere if there can be none. */
static bool may_store(const Plan *plan, pk_lane values, pk_lane mask, int64_t count)
{
    const pk_field item = pk_bare_field(&plan->item);
    const bool is_real = plan->field.at.type->kind == PK_FLOAT;
    if (!plan->has_bounds && plan->form == VIEW) {
        return true;
    }
    bool may = count <= FEW;
    for (int64_t i = 0; may && (plan->has_bounds || is_real) && i < count; i++) {
        const char *at = pk_lane_at(values, i);
        int64_t value = (int64_t)pk_load_bits(&item, at);
        may = (mask.first != NULL && *pk_lane_at(mask, i)) ||
              (is_real ? !isnan(pk_load_float(&item, at))
                       : plan->least <= value && value <= plan->most);
    }
    return may;
}

static int store_items(Container *self, const Plan *plan, const NumpyArray *array, pk_lane mask)
{
    Run run;
    if (resolve_container(self, &run) < 0) {
        return -1;
    }
    const pk_field *field = &plan->field.at, item = pk_bare_field(&plan->item);
    const int64_t count = run.place.span.length, size = Py_MAX(field->part.size, plan->item.size);
    pk_lane live = pk_span_lane(&run.place.span, &field->part),
            given = {array->data, *array->strides};
    if (run.place.readonly || count != *array->shape || !may_store(plan, given, mask, count)) {
        return 0;
    }
    if (plan->form == VIEW && live.first == given.first && live.stride == given.stride) {
        return 1; /* as at the end of `a["x"] += n` */
    }
    pk_lane whole = {live.first - plan->tag_distance, live.stride};
    if (pk_lanes_overlap(whole, given, size + plan->tag_distance, count) ||
        (mask.first != NULL && pk_lanes_overlap(whole, mask, size + plan->tag_distance, count))) {
        return 0;
    }
    if (plan->form == VIEW) {
        pk_lane_copy(live, given, field->part.size, count);
        return 1;
    }
    for (int64_t i = 0; i < count; i++) {
        bool is_none = mask.first != NULL && *pk_lane_at(mask, i);
        pk_store_bits(field, pk_lane_at(live, i),
                      is_none ? 0 : pk_load_bits(&item, pk_lane_at(given, i)));
        if (plan->tag_distance) {
            *pk_lane_at(whole, i) = !is_none;
        }
    }
    return 1;
}

static int store_locked(Container *self, const Plan *plan, const NumpyArray *array, pk_lane mask)
{
    int result;
    LOCK(self->at.root);
    result = store_items(self, plan, array, mask);
    UNLOCK();
    return result;
}

static int store_masked(Container *self, const Plan *plan, const NumpyArray *array)
{
    NumpyArray *mask = (NumpyArray *)PyObject_GetAttr((PyObject *)array, python_names[PY_MASK]);
    PyObject *dtype = mask ? bool_dtype(plan) : NULL;
    int result = dtype ? 0 : -1;
    if (result == 0 && Py_TYPE(mask) == array_class(plan) && mask->dtype == dtype &&
        mask->dimensions == 1 && *mask->shape == *array->shape) {
        result = store_locked(self, plan, array, (pk_lane){mask->data, *mask->strides});
    }
    Py_XDECREF(mask);
    Py_XDECREF(dtype);
    return result;
}

static int store_as_list(Container *self, PyObject *path, PyObject *array)
{
    PyObject *list = PyObject_CallMethodNoArgs(array, python_names[PY_TOLIST]);
    int result = list ? store_plain_column(self, path, list) : -1;
    Py_XDECREF(list);
    return result;
}

int store_planned_column(Container *self, PyObject *path, PyObject *values)
{
    const Plan *plan = plan_for(self, path);
    const NumpyArray *array = (NumpyArray *)values;
    if (plan == NULL || plan->is_final ||
        (Py_TYPE(values) != Py_TYPE(plan->model) && Py_TYPE(values) != array_class(plan)) ||
        array->dimensions != 1) {
        return 0;
    }
    if (plan->form == OBJECTS || plan->form == STRINGS) {
        bool is_alike = Py_TYPE(array->dtype) == Py_TYPE(plan->model->dtype);
        return is_alike && *array->shape <= FEW ? store_as_list(self, path, values) : 0;
    }
    /* The very same dtype, since an equal one may differ in its time zone. */
    if (array->dtype != plan->model->dtype) {
        return 0;
    }
    return plan->tag_distance && Py_TYPE(values) == Py_TYPE(plan->model)
               ? store_masked(self, plan, array)
               : store_locked(self, plan, array, (pk_lane){0});
}

static int describe_items(Plan *plan, PyObject *model, int size)
{
    const pk_type *stored = plan->field.at.type;
    bool suits = plan->form == OBJECTS ? size == sizeof(PyObject *)
                 : plan->form == STRINGS
                     ? plan->field.info->logical != NULL
                     : pk_is_number(stored) && stored->size <= size && size <= 8;
    bool has_room =
        plan->tag_distance == 0 || (plan->form == INTEGERS && plan->tag_distance > 0 &&
                                    plan->tag_distance <= plan->field.at.part.column_offset);
    if (!suits || !has_room || !PyObject_TypeCheck(model, array_class(plan))) {
        PyErr_Format(PyExc_TypeError, "%U cannot be read into such an array", plan->field.label);
        return -1;
    }
    plan->item = (pk_type){
        .kind = stored->kind == PK_INT ? PK_INT : PK_UINT, .size = size, .whole = {.size = size}};
    plan->item.big_endian = plan->form == VIEW ? stored->big_endian : !PY_LITTLE_ENDIAN;
    plan->model = (NumpyArray *)Py_NewRef(model);
    return 0;
}

static Form form_named(const char *name)
{
    return strcmp(name, "view") == 0      ? VIEW
           : strcmp(name, "objects") == 0 ? OBJECTS
           : strcmp(name, "strings") == 0 ? STRINGS
                                          : INTEGERS;
}

static PyObject *plan_new(PyTypeObject *cls, PyObject *args, PyObject *keywords)
{
    Container *container;
    PyObject *capsule, *offset, *described, *model, *bounds;
    const char *form;
    int tag_distance, is_final, size;
    long long least = 0, most = 0;
    if (!PyArg_ParseTuple(args, "OO!OOipsOiO", &capsule, &ContainerType, &container, &offset,
                          &described, &tag_distance, &is_final, &form, &model, &size, &bounds) ||
        (bounds != Py_None && !PyArg_Parse(bounds, "(LL)", &least, &most))) {
        return NULL;
    }
    Plan *plan = (Plan *)cls->tp_alloc(cls, 0);
    if (plan == NULL) {
        return NULL;
    }
    plan->described = Py_NewRef(described);
    plan->form = form_named(form);
    plan->is_final = is_final;
    plan->tag_distance = tag_distance;
    plan->has_bounds = bounds != Py_None;
    plan->least = least;
    plan->most = most;
    if ((plan->api = PyCapsule_GetPointer(capsule, NULL)) == NULL ||
        parse_column(container, offset, described, &plan->field) < 0 ||
        describe_items(plan, model, size) < 0) {
        Py_CLEAR(plan);
    }
    return (PyObject *)plan;
}

/* Clearing the memo breaks any cycle, so a plan has no tp_clear. */
static int plan_traverse(Plan *plan, visitproc visit, void *arg)
{
    Py_VISIT(plan->described);
    Py_VISIT(plan->model);
    return 0;
}

static void plan_dealloc(Plan *plan)
{
    PyObject_GC_UnTrack(plan);
    Py_XDECREF(plan->described);
    Py_XDECREF(plan->model);
    Py_TYPE(plan)->tp_free(plan);
}

static PyTypeObject PlanType = {
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = "packed._core.ColumnPlan",
    .tp_basicsize = sizeof(Plan),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC,
    .tp_methods = (PyMethodDef[]){{"copy", (PyCFunction)plan_copy, METH_VARARGS}, {NULL}},
    .tp_new = plan_new,
    .tp_dealloc = (destructor)plan_dealloc,
    .tp_traverse = (traverseproc)plan_traverse,
};

int add_column_plans(PyObject *module)
{
    return PyModule_AddType(module, &PlanType);
}
