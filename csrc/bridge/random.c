/* Drawing from a random.Random in place, so that compiled and interpreted code share one stream.
 *
 * The generator is Matsumoto and Nishimura's MT19937. Python and Numba both keep its state as a
 * Twister, which packed/_jit/ops/generators.py checks before it compiles anything that draws. */
#include "bridge.h"

enum { SHIFT = 397 };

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

static inline uint64_t draw(PyObject *generator, Twister *twister, int first, int second)
{
    if (HAS_GIL || twister != twister_in(generator) || !PyGILState_Check()) {
        return next_bits(twister, first, second);
    }
    uint64_t bits;
    LOCK(generator);
    bits = next_bits(twister, first, second);
    UNLOCK();
    return bits;
}

Twister *packed_twister(PyObject *generator, Twister *(*without_gil)(void))
{
    return PyGILState_Check() ? twister_in(generator) : without_gil ? without_gil() : NULL;
}

double packed_random(PyObject *generator, Twister *twister)
{
    uint64_t halves = draw(generator, twister, 27, 26);
    return (double)(int64_t)((halves & 0xffffffffu) << 26 | halves >> 32) * 0x1p-53;
}

uint64_t packed_random_bits(PyObject *generator, Twister *twister, int64_t count)
{
    return count ? draw(generator, twister, (int)Py_MIN(count, 32), (int)count - 32) : 0;
}

double packed_swap_gauss(PyObject *generator, Twister *twister, double next)
{
    static _Thread_local double of_worker = NAN;
    double earlier = NAN;
    if (twister != twister_in(generator)) {
        earlier = of_worker;
        of_worker = next;
        return earlier;
    }
    static PyObject *_Atomic name;
    PyGILState_STATE state = PyGILState_Ensure();
    if (name == NULL) {
        name = PyUnicode_InternFromString("gauss_next");
    }
    PyObject *old = name ? PyObject_GetAttr(generator, name) : NULL;
    PyObject *new = isnan(next) ? Py_NewRef(Py_None) : PyFloat_FromDouble(next);
    if (old == NULL || new == NULL || (old != new && PyObject_SetAttr(generator, name, new) < 0)) {
        earlier = INFINITY;
    } else if (PyFloat_Check(old)) {
        earlier = PyFloat_AS_DOUBLE(old);
    }
    Py_XDECREF(old);
    Py_XDECREF(new);
    PyGILState_Release(state);
    return earlier;
}
