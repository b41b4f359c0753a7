/* Where a compiled generator keeps its variables between items. Only compiled code and other frames
 * ever refer to one, so it cannot be in a cycle. */
#include "frames.h"

enum { FRAME_REFERENCES = 20, FRAME_WORDS = 39 };

typedef struct Frame {
    PyObject ob_base;
    int64_t position; /* where the generator is to go on from; 0 is its start */
    int64_t depth;    /* how many generators it is running within, itself included */
    struct Frame *next_to_free;
    PyObject *references[FRAME_REFERENCES];
    int64_t words[FRAME_WORDS];
    /* Some are followed by as many words again, for transforms/serials.py. */
} Frame;

/* A chain of frames can be longer than the stack is deep, so this does not recurse along it. */
static void free_frames(PyObject *first)
{
    PyTypeObject *cls = Py_TYPE(first);
    for (Frame *frame = (Frame *)first, *next; frame != NULL; frame = next) {
        for (int i = 0; i < FRAME_REFERENCES; i++) {
            PyObject *held = frame->references[i];
            if (held != NULL && Py_IS_TYPE(held, cls) && Py_REFCNT(held) == 1) {
                ((Frame *)held)->next_to_free = frame->next_to_free;
                frame->next_to_free = (Frame *)held;
            } else {
                Py_XDECREF(held);
            }
        }
        next = frame->next_to_free;
        PyObject_Free(frame);
        Py_DECREF(cls);
    }
}

static PyObject *new_frame(PyTypeObject *cls, bool has_serials)
{
    Frame *frame = PyObject_Malloc(sizeof *frame + has_serials * sizeof frame->words);
    if (frame == NULL) {
        return PyErr_NoMemory();
    }
    PyObject_Init((PyObject *)frame, cls);
    frame->position = 0;
    frame->next_to_free = NULL;
    memset(frame->references, 0, sizeof frame->references);
    return (PyObject *)frame;
}

static int is_within_recursion_limit(int64_t depth)
{
    return depth <= Py_GetRecursionLimit();
}

int export_generators(PyObject *runtime)
{
    PyType_Slot slots[] = {{Py_tp_dealloc, free_frames}, {0, NULL}};
    PyType_Spec spec = {
        "packed._core.Frame", sizeof(Frame), 0,
        Py_TPFLAGS_DEFAULT | Py_TPFLAGS_IMMUTABLETYPE | Py_TPFLAGS_DISALLOW_INSTANTIATION, slots};
    const Export table[] = {
        ROUTINE(new_frame, "ref i1 -> ref", ALLOCATES),
        ROUTINE(is_within_recursion_limit, "i64 -> i32", READS),
        OFFSET(Frame, position),
        OFFSET(Frame, depth),
        OFFSET(Frame, references),
        OFFSET(Frame, words),
        NUMBER("FRAME_REFERENCES", FRAME_REFERENCES),
        NUMBER("FRAME_WORDS", FRAME_WORDS),
        {NULL},
    };
    return export_table(runtime, table) < 0
               ? -1
               : export_object(runtime, "Frame", PyType_FromSpec(&spec));
}
