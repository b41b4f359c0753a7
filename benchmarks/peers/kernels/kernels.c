/* benchmarks/compiled/short_loops.py and benchmarks/compiled/gravity.py in C, on rows or, with
 * -DPILE, on columns. */
#include <math.h>
#include <stdint.h>
#include <string.h>

#ifdef PILE
#define FIELD(type, name) type *restrict name
#define AT(i, name) records->name[i]
#define LAYOUT
#else
#define FIELD(type, name) type name
#define AT(i, name) records[i].name
#define LAYOUT __attribute__((packed))
#endif
#define R(name) AT(i, name)
#define EACH for (int64_t i = 0; i < count; i++)
#define KERNEL(result, name, Record) result name(Record *restrict records, int64_t count)

typedef struct {
    FIELD(double, x);
    FIELD(double, y);
    FIELD(double, z);
    FIELD(double, speed);
    FIELD(double, mass);
    FIELD(double, result);
} Body;

typedef struct {
    FIELD(float, x);
    FIELD(float, y);
    FIELD(float, result);
} Sample;

typedef struct {
    FIELD(uint8_t, red);
    FIELD(uint8_t, green);
    FIELD(uint8_t, blue);
    FIELD(uint8_t, grey);
} Pixel;

typedef struct __attribute__((packed)) {
    uint8_t is_present;
    double value;
} Optional;

typedef struct LAYOUT {
    FIELD(double, price);
    FIELD(Optional, discount);
    FIELD(double, total);
    FIELD(int32_t, quantity);
    FIELD(int32_t, lots);
} Order;

KERNEL(void, accelerate, Body)
{
    EACH
    {
        R(result) = R(x) / R(mass) + R(y);
    }
}

KERNEL(void, spring, Body)
{
    EACH
    {
        R(result) = -3.0 * (R(x) - 1.0) - 0.1 * R(speed);
    }
}

KERNEL(void, normalise, Body)
{
    EACH
    {
        R(result) = R(x) / sqrt(R(x) * R(x) + R(y) * R(y));
    }
}

KERNEL(void, clamp, Body)
{
    EACH
    {
        double x = R(x) < 0.25 ? 0.25 : R(x);
        R(result) = x > 0.75 ? 0.75 : x;
    }
}

KERNEL(void, bounce, Body)
{
    EACH
    {
        double speed = R(speed);
        R(result) = R(y) < 0.5 ? -speed : speed;
    }
}

KERNEL(void, differences, Body)
{
    for (int64_t i = 1; i < count - 1; i++) {
        R(result) = (AT(i + 1, x) - AT(i - 1, x)) / 2;
    }
}

KERNEL(double, count_inside, Body)
{
    int64_t inside = 0;
    EACH
    {
        inside += R(x) * R(x) + R(y) * R(y) < 1.0;
    }
    return inside;
}

KERNEL(double, kinetic_energy, Body)
{
    double total = 0;
    EACH
    {
        total += 0.5 * R(mass) * R(speed) * R(speed);
    }
    return total;
}

KERNEL(double, potential, Body)
{
    double total = 0;
    EACH
    {
        total -= R(mass) / sqrt(R(x) * R(x) + R(y) * R(y) + R(z) * R(z));
    }
    return total;
}

KERNEL(double, nearest, Body)
{
    int64_t best = 0;
    double least = INFINITY;
    EACH
    {
        double distance = (R(x) - 0.5) * (R(x) - 0.5) + (R(y) - 0.5) * (R(y) - 0.5);
        if (distance < least) {
            best = i;
            least = distance;
        }
    }
    return best;
}

KERNEL(void, decay, Body)
{
    EACH
    {
        R(result) = R(mass) * exp(-R(x));
    }
}

KERNEL(void, wave, Body)
{
    EACH
    {
        R(result) = sin(R(x)) + log(R(mass));
    }
}

KERNEL(void, ratio, Sample)
{
    EACH
    {
        R(result) = R(x) / (R(x) + R(y));
    }
}

KERNEL(void, length, Sample)
{
    EACH
    {
        R(result) = sqrtf(R(x) * R(x) + R(y) * R(y)) * 0.3f;
    }
}

KERNEL(void, greyscale, Pixel)
{
    EACH
    {
        R(grey) = (77 * R(red) + 150 * R(green) + 29 * R(blue)) >> 8;
    }
}

KERNEL(void, average, Pixel)
{
    EACH
    {
        R(grey) = (R(red) + R(green) + R(blue)) / 3;
    }
}

KERNEL(void, brighten, Pixel)
{
    EACH
    {
        R(grey) = R(red) + 40 > 255 ? 255 : R(red) + 40;
    }
}

double histogram(Pixel *restrict records, int64_t count, int64_t *restrict counts)
{
    memset(counts, 0, 256 * sizeof *counts);
    EACH
    {
        counts[R(red)]++;
    }
    return counts[7];
}

KERNEL(void, odd_lots, Order)
{
    EACH
    {
        int32_t rest = R(quantity) % 100;
        R(lots) = rest < 0 ? rest + 100 : rest;
    }
}

KERNEL(double, largest, Order)
{
    int32_t most = 0;
    EACH
    {
        most = R(quantity) > most ? R(quantity) : most;
    }
    return most;
}

KERNEL(void, discounted, Order)
{
    EACH
    {
        R(total) = R(discount).is_present ? R(price) * (1.0 - R(discount).value) : R(price);
    }
}

KERNEL(double, count_missing, Order)
{
    int64_t missing = 0;
    EACH
    {
        missing += !R(discount).is_present;
    }
    return missing;
}

KERNEL(void, tick, Order)
{
    EACH
    {
        R(lots)++;
    }
}

KERNEL(double, total_quantity, Order)
{
    int64_t total = 0;
    EACH
    {
        total += R(quantity);
    }
    return total;
}

KERNEL(double, sum_of_squares, Order)
{
    int64_t total = 0;
    EACH
    {
        total += (int64_t)R(quantity) * R(quantity);
    }
    return total;
}

KERNEL(double, fingerprint, Pixel)
{
    uint64_t state = 0xCBF29CE484222325;
    EACH
    {
        state = (state ^ R(red)) * 0x100000001B3;
    }
    return state >> 44;
}

KERNEL(void, scatter, Order)
{
    EACH
    {
        R(lots) = (uint32_t)R(quantity) * 2654435761u >> 12;
    }
}

KERNEL(void, square, Body)
{
    EACH
    {
        R(result) = R(x) * R(x) + R(y) * R(y);
    }
}

KERNEL(void, cents, Order)
{
    EACH
    {
        R(lots) = (int32_t)(R(price) * 100.0);
    }
}

KERNEL(void, blend, Sample)
{
    EACH
    {
        R(result) = R(x) + ((double)R(y) - R(x)) * 0.25;
    }
}

#ifdef FLOAT32
typedef float real;
#define ROOT sqrtf
#else
typedef double real;
#define ROOT sqrt
#endif

typedef struct {
    FIELD(real, x);
    FIELD(real, y);
    FIELD(real, z);
    FIELD(real, ax);
    FIELD(real, ay);
    FIELD(real, az);
    FIELD(real, mass);
} Star;

KERNEL(void, gravity, Star)
{
    EACH
    {
        real x = R(x), y = R(y), z = R(z), ax = 0, ay = 0, az = 0;
        for (int64_t j = 0; j < count; j++) {
            real dx = AT(j, x) - x, dy = AT(j, y) - y, dz = AT(j, z) - z;
            real square = dx * dx + dy * dy + dz * dz + (real)0.01;
            real pull = AT(j, mass) / (square * ROOT(square));
            ax += dx * pull;
            ay += dy * pull;
            az += dz * pull;
        }
        R(ax) = ax;
        R(ay) = ay;
        R(az) = az;
    }
}
