#include "xrayctl/views/web/latency_chart.h"

#include "xrayctl/base/text.h"

enum { GLOB_MAX_BYTES = 256 };

static void widen(struct latency_chart *chart)
{
    struct figures wider[CHART_BINS] = {0};
    for (uint64_t i = 0; i <= chart->last - chart->first; i++) {
        uint64_t number = chart->first + i;
        struct figures *from = &chart->bins[number % CHART_BINS];
        figures_add(&wider[number / 2 % CHART_BINS], from);
        figures_release(from);
    }
    memcpy(chart->bins, wider, sizeof wider);
    chart->shift++;
    chart->first /= 2;
    chart->last /= 2;
}

static bool reach(struct latency_chart *chart, uint64_t number)
{
    uint64_t first = chart->used && chart->first < number ? chart->first : number;
    uint64_t last = chart->used && chart->last > number ? chart->last : number;
    if (last - first >= CHART_BINS)
        return false;
    chart->used = true;
    chart->first = first;
    chart->last = last;
    return true;
}

void latency_chart_add(struct latency_chart *chart, const struct call_row *call)
{
    uint64_t end_ns = call->start_ns + call->duration_ns;
    while (!reach(chart, end_ns >> chart->shift))
        widen(chart);
    figures_add_call(&chart->bins[(end_ns >> chart->shift) % CHART_BINS], call);
}

void latency_chart_release(struct latency_chart *chart)
{
    for (size_t i = 0; i < CHART_BINS; i++)
        figures_release(&chart->bins[i]);
    slowest_release(chart->slowest, CALLS_SHOWN);
    memset(chart, 0, sizeof *chart);
}

/* A symbol's name may hold any byte, and be longer than a filter, so a glob stands for it. */
void latency_chart_write_filter(struct buffer *out, const char *filter, const struct symbol *symbol)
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
