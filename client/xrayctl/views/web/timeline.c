#include "xrayctl/views/web/timeline.h"

#include <stdlib.h>

#include "xrayctl/base/message.h"
#include "xrayctl/base/text.h"

enum { GLOB_MAX_BYTES = 256 };

static void widen(struct timeline *timeline)
{
    struct summary wider[TIMELINE_BINS] = {0};
    for (uint64_t i = 0; i <= timeline->last - timeline->first; i++) {
        uint64_t number = timeline->first + i;
        struct summary *from = &timeline->bins[number % TIMELINE_BINS];
        struct summary *into = &wider[number / 2 % TIMELINE_BINS];
        figures_add(&into->figures, &from->figures);
        if (!histogram_merge(&into->histogram, &from->histogram))
            message_out_of_memory();
        histogram_release(&from->histogram);
    }
    memcpy(timeline->bins, wider, sizeof wider);
    timeline->shift++;
    timeline->first /= 2;
    timeline->last /= 2;
}

static bool reach(struct timeline *timeline, uint64_t number)
{
    uint64_t first = timeline->used && timeline->first < number ? timeline->first : number;
    uint64_t last = timeline->used && timeline->last > number ? timeline->last : number;
    if (last - first >= TIMELINE_BINS)
        return false;
    timeline->used = true;
    timeline->first = first;
    timeline->last = last;
    return true;
}

void timeline_add(struct timeline *timeline, uint64_t end_ns, uint64_t duration_ns)
{
    while (!reach(timeline, end_ns >> timeline->shift))
        widen(timeline);
    struct summary *bin = &timeline->bins[(end_ns >> timeline->shift) % TIMELINE_BINS];
    figures_add(&bin->figures,
                &(struct figures){.count = 1, .min_ns = duration_ns, .max_ns = duration_ns});
    if (!histogram_add(&bin->histogram, histogram_bucket(duration_ns), 1))
        message_out_of_memory();
}

void timeline_release(struct timeline *timeline)
{
    for (size_t i = 0; i < TIMELINE_BINS; i++)
        histogram_release(&timeline->bins[i].histogram);
    for (size_t i = 0; i < PODIUM_PLACES; i++)
        free(timeline->slowest.calls[i]);
    memset(timeline, 0, sizeof *timeline);
}

/* A symbol's name has been escaped, and may be longer than a filter, so a glob stands for it. */
void timeline_write_filter(struct buffer *out, const char *filter, const struct symbol *symbol)
{
    const char *name = symbol->name;
    size_t size = 0;
    text_put(out, "function ~ \"");
    for (; size < GLOB_MAX_BYTES && name[size] >= ' ' && name[size] <= '~' && name[size] != '\\';
         size++)
        text_char(out, strchr("*[\"", name[size]) ? '?' : name[size]);
    text_put(out, name[size] ? "*\"" : "\"");
    if (filter && filter[strspn(filter, " \t\r\n")])
        text_printf(out, " && (%s)", filter);
    text_char(out, '\0');
}
