/* A plain XRay handler that counts. At exit it prints "ID ENTRIES EXITS" on standard error. */
#include <stdint.h>
#include <stdio.h>

#include "hooks.h"

enum { FUNCTIONS_MAX = 4096, KIND_ENTRY = 0 };

static unsigned long counts[FUNCTIONS_MAX][2];

static void on_event(int32_t id, int kind)
{
    counts[id % FUNCTIONS_MAX][kind != KIND_ENTRY]++;
}

void bench_before_main(void)
{
    __xray_set_handler(on_event);
    __xray_patch();
}

void bench_after_main(void)
{
    for (int id = 0; id < FUNCTIONS_MAX; id++)
        if (counts[id][0] > 0)
            fprintf(stderr, "%d %lu %lu\n", id, counts[id][0], counts[id][1]);
}
