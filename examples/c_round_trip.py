"""Records into libc and back, with nothing copied: python examples/c_round_trip.py"""

import cffi

import packed
import packed.ffi
from packed import Array, PackedObject, f64, i32


class Runner(PackedObject, layout="c"):
    number: i32
    seconds: f64


CALENDAR = """
    struct tm {
        int tm_sec, tm_min, tm_hour, tm_mday, tm_mon, tm_year, tm_wday, tm_yday, tm_isdst;
        long tm_gmtoff;
        const char *tm_zone;
    };
"""

ffi = cffi.FFI()
packed.ffi.declare(ffi, Runner)  # a class becomes a C type...
tm = packed.ffi.define(CALENDAR)["tm"]  # ...and a C type becomes a class
ffi.cdef(CALENDAR)
ffi.cdef("""
    struct tm *gmtime_r(const long *, struct tm *);
    void qsort(Runner *, size_t, size_t, int (*)(Runner *, Runner *));
    Runner *calloc(size_t, size_t);
    void free(void *);
""")
libc = ffi.dlopen(None)

# C fills in a record.
date = tm()
libc.gmtime_r([1_000_000_000], packed.ffi.pointer(ffi, date))
print(f"a billion seconds after 1970: {1900 + date.tm_year}-{date.tm_mon + 1:02}-{date.tm_mday:02}")


# C sorts an array in place, and calls back with views of its rows.
@ffi.callback("int(Runner *, Runner *)")
def faster(left, right):
    first, second = packed.ffi.wrap(Runner, left), packed.ffi.wrap(Runner, right)
    return (first.seconds > second.seconds) - (first.seconds < second.seconds)


runners = Array[Runner]([(7, 10.4), (3, 9.8), (5, 10.1)])
libc.qsort(packed.ffi.pointer(ffi, runners), len(runners), packed.sizeof(Runner), faster)
print("finishing order:", [runner.number for runner in runners])

# Python fills memory that C allocated, which is freed when its last view goes.
memory = ffi.gc(libc.calloc(3, packed.sizeof(Runner)), libc.free)
packed.ffi.wrap(Runner, memory, count=3).copy_from(runners)
print(f"C reads the winner: number {memory[0].number} in {memory[0].seconds} s")
