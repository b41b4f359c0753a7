/* examples/particles.py in C. */
#include <stdint.h>
#include <stdlib.h>

#include "vec3.h"

typedef struct {
    Vec3 position, velocity;
    double life;
} Particle;

static void advance(Particle *p, Vec3 gravity, double dt)
{
    p->velocity = add(p->velocity, scale(gravity, dt));
    p->position = add(p->position, scale(p->velocity, dt));
    if (p->position.y < 0 && p->velocity.y < 0) {
        p->velocity = scale((Vec3){p->velocity.x, -p->velocity.y, p->velocity.z}, 0.8);
    }
    p->life -= dt;
}

static double noise(uint32_t seed)
{
    uint32_t bits = seed * 0x2C1B3C6D;
    bits = (bits ^ bits >> 15) * 0x297A2D39;
    return (bits ^ bits >> 15) / 4294967296.0;
}

static Particle spawn(int64_t serial)
{
    uint32_t seed = (uint32_t)(4 * serial);
    Vec3 velocity = {2 * noise(seed) - 1, 4 + 2 * noise(seed + 1), 2 * noise(seed + 2) - 1};
    return (Particle){{0, 0, 0}, velocity, 1 + 2 * noise(seed + 3)};
}

/* Returns the sum of the survivors' heights. */
double simulate(int64_t steps, int64_t births, double dt)
{
    Particle *particles = NULL;
    int64_t count = 0, capacity = 0;
    for (int64_t step = 0; step < steps; step++) {
        for (int64_t birth = 0; birth < births; birth++) {
            if (count == capacity) {
                capacity = 2 * capacity + 8;
                if (!(particles = realloc(particles, capacity * sizeof *particles))) {
                    abort();
                }
            }
            particles[count++] = spawn(step * births + birth);
        }
        for (int64_t i = 0; i < count; i++) {
            advance(&particles[i], (Vec3){0, -9.81, 0}, dt);
        }
        for (int64_t i = count - 1; i >= 0; i--) {
            if (particles[i].life <= 0) {
                particles[i] = particles[--count];
            }
        }
    }
    double heights = 0;
    for (int64_t i = 0; i < count; i++) {
        heights += particles[i].position.y;
    }
    free(particles);
    return heights;
}
