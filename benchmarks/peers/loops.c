/* The C versions of the single loops. */
#include <stdint.h>

void accumulate(int32_t *restrict x, const int32_t *restrict y, const int32_t *restrict z,
                int64_t count)
{
    for (int64_t i = 0; i < count; i++) {
        x[i] += y[i] * z[i];
    }
}

typedef struct {
    int32_t x, y, z;
} Point;

void accumulate_rows(Point *points, int64_t count)
{
    for (int64_t i = 0; i < count; i++) {
        points[i].x += points[i].y * points[i].z;
    }
}

void fill(int32_t *restrict x, int32_t *restrict y, int64_t count)
{
    /* A 32-bit index, so that gcc need not count in wide lanes. */
    for (int32_t i = 0; i < (int32_t)count; i++) {
        x[i] = i;
        y[i] = i * 2;
    }
}

typedef struct __attribute__((packed)) {
    int32_t x, y, z;
    uint16_t intensity;
    uint8_t return_number : 3, number_of_returns : 3, scan_direction : 1, edge : 1;
    uint8_t classification : 5, flags : 3;
    uint8_t rest[18];
} LasPoint;

int64_t ground_height(const LasPoint *points, int64_t count)
{
    int64_t total = 0;
    for (int64_t i = 0; i < count; i++) {
        if (points[i].classification == 2) {
            total += points[i].z;
        }
    }
    return total;
}

/* The same 17 bytes as the variant. */
typedef struct __attribute__((packed)) {
    enum __attribute__((packed)) { CIRCLE, RECT, TRIANGLE } tag;
    union {
        struct {
            double radius;
        } circle;
        struct {
            double width, height;
        } rect;
        struct {
            double base, height;
        } triangle;
    };
} Shape;

double shapes_area(const Shape *shapes, int64_t count)
{
    double total = 0;
    for (const Shape *shape = shapes; shape < shapes + count; shape++) {
        switch (shape->tag) {
        case CIRCLE:
            total += 3.141592653589793 * shape->circle.radius * shape->circle.radius;
            break;
        case RECT:
            total += shape->rect.width * shape->rect.height;
            break;
        case TRIANGLE:
            total += 0.5 * shape->triangle.base * shape->triangle.height;
            break;
        }
    }
    return total;
}
