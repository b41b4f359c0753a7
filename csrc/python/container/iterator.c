/* Iteration sees appends, and raises once anything has been removed or reordered. */
#include "container.h"

PyObject *container_iterate(Container *container, bool backwards)
{
    return new_iterator(&IteratorType, container, backwards);
}

PyObject *new_iterator(PyTypeObject *cls, Container *container, bool backwards)
{
    Iterator *iterator = (Iterator *)cls->tp_alloc(cls, 0);
    if (iterator == NULL) {
        return NULL;
    }
    iterator->container = (Container *)Py_NewRef(container);
    iterator->step = backwards ? -1 : 1;
    Run run;
    LOCK(container->at.root);
    if (resolve_container(container, &run) == 0) {
        iterator->next = backwards ? run.place.span.length - 1 : 0;
        iterator->epoch = run.epoch;
    } else {
        Py_CLEAR(iterator);
    }
    UNLOCK();
    return (PyObject *)iterator;
}

static inline PyObject *advance(Iterator *iterator)
{
    Container *container = iterator->container;
    int64_t index = iterator->next;
    if (index < 0) {
        return NULL;
    }
    iterator->next += iterator->step;
    PyObject *view;
    if (container->store && container->store->epoch == iterator->epoch &&
        (view = quick_view(container, index)) != NULL) {
        return view;
    }
    Run run;
    if (resolve_container(container, &run) < 0) {
        iterator->next = index;
        return NULL;
    }
    if (run.epoch != iterator->epoch) {
        iterator->next = index;
        return PyErr_Format(StaleViewError,
                            "records of %U were removed or reordered during iteration: use keep(), "
                            "or loop over a copy()",
                            container->item.label);
    }
    if (index >= run.place.span.length) {
        iterator->next = -1;
        return NULL;
    }
    return read_element(container, &run, index);
}

PyObject *advance_iterator(Iterator *iterator)
{
    return advance(iterator);
}

static PyObject *iterator_next(Iterator *iterator)
{
    PyObject *item;
    LOCK(iterator->container->at.root);
    item = advance(iterator);
    UNLOCK();
    return item;
}

static int iterator_traverse(Iterator *iterator, visitproc visit, void *arg)
{
    Py_VISIT(iterator->container);
    return 0;
}

static void iterator_dealloc(Iterator *iterator)
{
    PyObject_GC_UnTrack(iterator);
    Py_XDECREF(iterator->container);
    Py_TYPE(iterator)->tp_free(iterator);
}

PyTypeObject IteratorType = {
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = "packed._core.Iterator",
    .tp_basicsize = sizeof(Iterator),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC | Py_TPFLAGS_DISALLOW_INSTANTIATION,
    .tp_dealloc = (destructor)iterator_dealloc,
    .tp_traverse = (traverseproc)iterator_traverse,
    .tp_iter = PyObject_SelfIter,
    .tp_iternext = (iternextfunc)iterator_next,
};
