/* The least that any XRay tracer can do for an event: read the TSC, and store eight bytes. */
#include <stdint.h>

#include "hooks.h"

enum { RING_RECORDS = 1 << 17 };

static volatile uint64_t ring[RING_RECORDS];
static uint64_t head;

static void on_event(int32_t id, int kind)
{
    ring[head++ % RING_RECORDS] = __builtin_ia32_rdtsc() << 32 | (uint32_t)(id << 4 | kind << 1);
}

void bench_before_main(void)
{
    __xray_set_handler(on_event);
    __xray_patch();
}
