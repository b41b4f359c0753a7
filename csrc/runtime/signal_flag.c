/* A private part of CPython: the word that its signal handler sets.
 *
 * Reading it costs a loop one instruction. The public ways to learn of a signal are a call with the
 * GIL, or a handler or thread of our own, which other code would notice. Were the word to move,
 * compiled code would look for signals too often or not at all, and do no other harm. */
#define Py_BUILD_CORE_MODULE
#include "python/compat.h"

#if KNOWS_INTERNALS
#include <internal/pycore_runtime.h>
#endif

const void *signal_flag(void);

const void *signal_flag(void)
{
#if !KNOWS_INTERNALS
    static const int never;
    return &never;
#elif PY_VERSION_HEX >= 0x030C0000
    return &_PyRuntime.signals.is_tripped;
#else
    return &_PyRuntime.ceval.signals_pending;
#endif
}
