/* Drawing from a random.Random in place, so that compiled and interpreted code share one stream.
 *
 * The generator is Matsumoto and Nishimura's MT19937. `holds_state` checks that Python keeps its
 * state as a Twister before anything that draws is compiled. */
#include "runtime/threads/threads.h"

enum { TWISTER_WORDS = 624, SHIFT = 397 };

typedef struct {
    int index;
    uint32_t words[TWISTER_WORDS];
} Twister;

static Twister *twister_in(PyObject *generator)
{
    return (Twister *)(generator + 1);
}

static uint32_t mixed(uint32_t word, uint32_t next, uint32_t far)
{
    uint32_t joined = (word & 0x80000000u) | (next & 0x7fffffffu);
    return far ^ (joined >> 1) ^ (-(joined & 1) & 0x9908b0dfu);
}

Py_NO_INLINE static void twist(uint32_t *words)
{
    int i = 0;
    for (; i < TWISTER_WORDS - SHIFT; i++) {
        words[i] = mixed(words[i], words[i + 1], words[i + SHIFT]);
    }
    for (; i < TWISTER_WORDS - 1; i++) {
        words[i] = mixed(words[i], words[i + 1], words[i + SHIFT - TWISTER_WORDS]);
    }
    words[i] = mixed(words[i], words[0], words[SHIFT - 1]);
}

static inline uint64_t next_word(Twister *twister)
{
    unsigned int index = (unsigned int)twister->index;
    if (index >= TWISTER_WORDS) {
        twist(twister->words);
        index = 0;
    }
    twister->index = (int)index + 1;
    uint32_t word = twister->words[index];
    word ^= word >> 11;
    word ^= (word << 7) & 0x9d2c5680u;
    word ^= (word << 15) & 0xefc60000u;
    return word ^ (word >> 18);
}

/* The top `first` bits of one word, and above them the top `second` bits of the next, if any. */
static inline uint64_t next_bits(Twister *twister, int first, int second)
{
    uint64_t low = next_word(twister) >> (32 - first);
    return second > 0 ? low | next_word(twister) >> (32 - second) << 32 : low;
}

static inline uint64_t draw(PyObject *generator, int first, int second)
{
    uint64_t bits;
    LOCK(generator);
    bits = next_bits(twister_in(generator), first, second);
    UNLOCK();
    return bits;
}

static double draw_float(PyObject *generator)
{
    uint64_t halves = draw(generator, 27, 26);
    return (double)(int64_t)((halves & 0xffffffffu) << 26 | halves >> 32) * 0x1p-53;
}

static uint64_t draw_bits(PyObject *generator, int64_t count)
{
    return count ? draw(generator, (int)Py_MIN(count, 32), (int)count - 32) : 0;
}

/* Whether it has no attribute of its own but `gauss_next`, which every generator has. */
static int is_plain_generator(PyObject *generator)
{
    PyObject *attributes = PyObject_GenericGetDict(generator, NULL);
    int is_plain = attributes != NULL && PyDict_GET_SIZE(attributes) == 1;
    Py_XDECREF(attributes);
    if (attributes == NULL) {
        PyErr_Clear();
    }
    return is_plain;
}

/* Each chunk of a parallel loop has a stream of its own: Steele, Lea and Flood's SplitMix64. */
static uint64_t next_in_stream(uint64_t *state)
{
    uint64_t bits = *state += UINT64_C(0x9e3779b97f4a7c15);
    bits = (bits ^ bits >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    bits = (bits ^ bits >> 27) * UINT64_C(0x94d049bb133111eb);
    return bits ^ bits >> 31;
}

static void start_stream(uint64_t seed, uint64_t chunk)
{
    uint64_t mixed_seed = seed ^ next_in_stream(&chunk);
    *stream_of_chunk() = next_in_stream(&mixed_seed);
}

/* These three are for a function that chunks call. Elsewhere they take the GIL. */
static double draw_float_in_chunk(PyObject *generator)
{
    uint64_t *stream = stream_of_chunk();
    if (stream != NULL) {
        return (double)(int64_t)(next_in_stream(stream) >> 11) * 0x1p-53;
    }
    PyGILState_STATE state = PyGILState_Ensure();
    double drawn = draw_float(generator);
    PyGILState_Release(state);
    return drawn;
}

static uint64_t draw_bits_in_chunk(PyObject *generator, int64_t count)
{
    uint64_t *stream = stream_of_chunk();
    if (stream != NULL) {
        return count ? next_in_stream(stream) >> (64 - count) : 0;
    }
    PyGILState_STATE state = PyGILState_Ensure();
    uint64_t drawn = draw_bits(generator, count);
    PyGILState_Release(state);
    return drawn;
}

static int is_plain_generator_in_chunk(PyObject *generator)
{
    if (stream_of_chunk() != NULL) {
        return true;
    }
    PyGILState_STATE state = PyGILState_Ensure();
    int is_plain = is_plain_generator(generator);
    PyGILState_Release(state);
    return is_plain;
}

static PyObject *holds_state(PyObject *module, PyObject *args)
{
    PyObject *generator, *state;
    if (!PyArg_ParseTuple(args, "OO!", &generator, &PyTuple_Type, &state)) {
        return NULL;
    }
    const Twister *twister = twister_in(generator);
    bool holds = (size_t)Py_TYPE(generator)->tp_basicsize >= sizeof(PyObject) + sizeof(Twister) &&
                 PyTuple_GET_SIZE(state) == TWISTER_WORDS + 1;
    for (int i = 0; holds && i <= TWISTER_WORDS; i++) {
        uint32_t held = i < TWISTER_WORDS ? twister->words[i] : (uint32_t)twister->index;
        holds = PyLong_AsUnsignedLong(PyTuple_GET_ITEM(state, i)) == held;
    }
    return PyErr_Occurred() ? NULL : PyBool_FromLong(holds);
}

int export_twister(PyObject *runtime)
{
    static PyMethodDef checking = {"holds_state", holds_state, METH_VARARGS};
    const Export table[] = {
        ROUTINE(draw_float, "ref -> f64", LOOKS | WRITES),
        ROUTINE(draw_bits, "ref i64 -> i64", LOOKS | WRITES),
        ROUTINE(is_plain_generator, "ref -> i32", LOOKS),
        ROUTINE(start_stream, "i64 i64 ->", READS | WRITES),
        ROUTINE(draw_float_in_chunk, "ref -> f64", READS | WRITES),
        ROUTINE(draw_bits_in_chunk, "ref i64 -> i64", READS | WRITES),
        ROUTINE(is_plain_generator_in_chunk, "ref -> i32", READS),
        {NULL},
    };
    return export_table(runtime, table) < 0
               ? -1
               : export_object(runtime, checking.ml_name, PyCFunction_New(&checking, NULL));
}
