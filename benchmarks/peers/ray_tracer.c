/* examples/ray_tracer.py in C. */
#include <math.h>
#include <stdint.h>

#include "vec3.h"

typedef struct {
    Vec3 origin, direction;
} Ray;

typedef struct {
    Vec3 normal, colour;
    double shine;
} Surface;

typedef struct {
    enum { FLOOR, SPHERE } tag;
    union {
        struct {
            double height;
            Vec3 light, dark;
        } floor;
        struct {
            Vec3 centre;
            double radius;
            Vec3 colour;
            double shine;
        } sphere;
    };
} Shape;

static Vec3 unit(Vec3 a)
{
    return scale(a, 1 / sqrt(dot(a, a)));
}

static inline double distance_to(const Shape *shape, Ray ray)
{
    if (shape->tag == FLOOR) {
        return ray.direction.y < 0 ? (shape->floor.height - ray.origin.y) / ray.direction.y
                                   : INFINITY;
    }
    Vec3 offset = subtract(shape->sphere.centre, ray.origin);
    double along = dot(offset, ray.direction), radius = shape->sphere.radius;
    double square = along * along - dot(offset, offset) + radius * radius;
    return square > 0 ? along - sqrt(square) : INFINITY;
}

static Surface surface_at(const Shape *shape, Vec3 point)
{
    if (shape->tag == FLOOR) {
        int64_t odd = ((int64_t)floor(point.x) + (int64_t)floor(point.z)) & 1;
        return (Surface){{0, 1, 0}, odd ? shape->floor.dark : shape->floor.light, 0.2};
    }
    Vec3 normal = scale(subtract(point, shape->sphere.centre), 1 / shape->sphere.radius);
    return (Surface){normal, shape->sphere.colour, shape->sphere.shine};
}

static inline int64_t nearest(const Shape *shapes, int64_t count, Ray ray, double *least)
{
    int64_t index = -1;
    *least = INFINITY;
    for (int64_t i = 0; i < count; i++) {
        double distance = distance_to(&shapes[i], ray);
        if (distance != INFINITY && 1e-6 < distance && distance < *least) {
            index = i;
            *least = distance;
        }
    }
    return index;
}

static Vec3 trace(const Shape *shapes, int64_t count, Ray ray, Vec3 sun)
{
    Vec3 colour = {0, 0, 0};
    double weight = 1, distance;
    for (int bounce = 0; bounce < 4; bounce++) {
        int64_t index = nearest(shapes, count, ray, &distance);
        if (index < 0) {
            Vec3 sky = subtract((Vec3){0.7, 0.8, 1}, scale((Vec3){0.6, 0.5, 0.2}, ray.direction.y));
            return add(colour, scale(sky, weight));
        }
        Vec3 point = add(ray.origin, scale(ray.direction, distance));
        Surface s = surface_at(&shapes[index], point);
        double light = dot(s.normal, sun);
        if (light < 0 || nearest(shapes, count, (Ray){point, sun}, &distance) >= 0) {
            light = 0;
        }
        colour = add(colour, scale(s.colour, weight * (1 - s.shine) * (0.15 + 0.85 * light)));
        weight *= s.shine;
        Vec3 turn = scale(s.normal, 2 * dot(ray.direction, s.normal));
        ray = (Ray){point, subtract(ray.direction, turn)};
    }
    return colour;
}

static uint8_t level(double brightness)
{
    return (uint8_t)(255 * sqrt(brightness < 1 ? brightness : 1));
}

void render(const Shape *shapes, int64_t count, uint8_t *image, int64_t height, int64_t width)
{
    Vec3 eye = {0, 2.2, -7}, sun = unit((Vec3){-0.6, 0.8, -0.5});
    for (int64_t row = 0; row < height; row++) {
        for (int64_t column = 0; column < width; column++) {
            Vec3 aim = {(column + 0.5) / width - 0.5, (0.5 * height - row) / width - 0.17, 0.9};
            Vec3 colour = trace(shapes, count, (Ray){eye, unit(aim)}, sun);
            *image++ = level(colour.x);
            *image++ = level(colour.y);
            *image++ = level(colour.z);
        }
    }
}
