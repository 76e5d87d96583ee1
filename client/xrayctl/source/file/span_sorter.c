#include "xrayctl/source/file/span_sorter.h"

#include <stdlib.h>
#include <unistd.h>

#include "proto/base/numbers.h"
#include "xrayctl/base/files.h"
#include "xrayctl/base/message.h"

/* A sorted run in the file, and the part of it that is in memory. */
struct run {
    uint64_t unread;
    uint64_t end;
    struct span *window;
    size_t at;
    size_t count;
};

struct span_sorter {
    struct span *spans;
    size_t capacity;
    size_t count;
    int fd;
    uint64_t spilled;
    size_t window_capacity;
    struct run *runs; /* A heap, by each one's next span. */
    size_t run_count;
};

struct span_sorter *span_sorter_new(size_t spans_in_memory)
{
    struct span_sorter *sorter = allocated(calloc(1, sizeof *sorter));
    sorter->spans = allocated(malloc(spans_in_memory * sizeof *sorter->spans));
    sorter->capacity = spans_in_memory;
    sorter->fd = -1;
    return sorter;
}

void span_sorter_free(struct span_sorter *sorter)
{
    if (sorter->fd >= 0)
        close(sorter->fd);
    free(sorter->spans);
    free(sorter->runs);
    free(sorter);
}

static int compare_spans(const void *left, const void *right)
{
    const struct span *a = left;
    const struct span *b = right;
    if (a->wall_us != b->wall_us)
        return a->wall_us < b->wall_us ? -1 : 1;
    if (a->tsc != b->tsc)
        return a->tsc < b->tsc ? -1 : 1;
    return COMPARE(a->offset, b->offset);
}

static bool spill(struct span_sorter *sorter)
{
    if (sorter->fd < 0)
        sorter->fd = file_open_temporary();
    qsort(sorter->spans, sorter->count, sizeof *sorter->spans, compare_spans);
    size_t size = sorter->count * sizeof *sorter->spans;
    sorter->spilled += sorter->count;
    sorter->count = 0;
    return sorter->fd >= 0 && file_write_all(sorter->fd, sorter->spans, size) == size;
}

bool span_sorter_add(struct span_sorter *sorter, struct span span)
{
    if (sorter->count == sorter->capacity && !spill(sorter))
        return false;
    sorter->spans[sorter->count++] = span;
    return true;
}

static bool refill(const struct span_sorter *sorter, struct run *run)
{
    uint64_t left = run->end - run->unread;
    run->at = 0;
    run->count = left < sorter->window_capacity ? (size_t)left : sorter->window_capacity;
    uint64_t offset = run->unread * sizeof *run->window;
    run->unread += run->count;
    return file_read_at(sorter->fd, run->window, run->count * sizeof *run->window, offset);
}

static bool comes_first(const struct run *a, const struct run *b)
{
    return compare_spans(&a->window[a->at], &b->window[b->at]) < 0;
}

static void sift_down(struct span_sorter *sorter, size_t parent)
{
    struct run *runs = sorter->runs;
    for (size_t child; (child = 2 * parent + 1) < sorter->run_count; parent = child) {
        if (child + 1 < sorter->run_count && comes_first(&runs[child + 1], &runs[child]))
            child++;
        if (!comes_first(&runs[child], &runs[parent]))
            return;
        struct run lower = runs[parent];
        runs[parent] = runs[child];
        runs[child] = lower;
    }
}

static bool open_runs(struct span_sorter *sorter)
{
    size_t count = (size_t)((sorter->spilled - 1) / sorter->capacity + 1);
    sorter->window_capacity = sorter->capacity / count + 1;
    sorter->spans = allocated(
        reallocarray(sorter->spans, count * sorter->window_capacity, sizeof *sorter->spans));
    sorter->runs = allocated(calloc(count, sizeof *sorter->runs));
    sorter->run_count = count;

    for (size_t i = count; i-- > 0;) {
        struct run *run = &sorter->runs[i];
        run->unread = (uint64_t)i * sorter->capacity;
        run->end = i + 1 < count ? run->unread + sorter->capacity : sorter->spilled;
        run->window = sorter->spans + i * sorter->window_capacity;
        if (!refill(sorter, run))
            return false;
        sift_down(sorter, i);
    }
    return true;
}

bool span_sorter_sort(struct span_sorter *sorter)
{
    if (sorter->spilled > 0)
        return spill(sorter) && open_runs(sorter);

    qsort(sorter->spans, sorter->count, sizeof *sorter->spans, compare_spans);
    sorter->runs = allocated(malloc(sizeof *sorter->runs));
    sorter->runs[0] = (struct run){.window = sorter->spans, .count = sorter->count};
    sorter->run_count = sorter->count > 0;
    return true;
}

bool span_sorter_next(struct span_sorter *sorter, struct span *span)
{
    if (sorter->run_count == 0) {
        *span = (struct span){0};
        return true;
    }
    struct run *first = &sorter->runs[0];
    *span = first->window[first->at++];
    if (first->at == first->count && !refill(sorter, first))
        return false;
    if (first->count == 0)
        *first = sorter->runs[--sorter->run_count];
    sift_down(sorter, 0);
    return true;
}
