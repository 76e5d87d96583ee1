#include "xrayctl/views/web/slice.h"

#include <stdlib.h>

#include "xrayctl/base/message.h"

/* An element of a sample's `buckets` has the count above the bucket's number. */
enum { BUCKET_BITS = 11 };
_Static_assert(HISTOGRAM_BUCKETS <= 1 << BUCKET_BITS, "a bucket's number fits");

void figures_add(struct figures *into, const struct figures *from)
{
    if (from->count > 0 && (into->count == 0 || from->min_ns < into->min_ns))
        into->min_ns = from->min_ns;
    if (from->max_ns > into->max_ns)
        into->max_ns = from->max_ns;
    into->count += from->count;
    into->total_ns += from->total_ns;
    into->self_ns += from->self_ns;
}

void loss_add(struct loss *into, const struct loss *from)
{
    into->gaps += from->gaps;
    into->lost += from->lost;
    into->uncounted |= from->uncounted;
}

static void count_bucket(struct histogram *histogram, uint64_t bucket, uint64_t count)
{
    if (!histogram_add(histogram, (uint32_t)bucket, count))
        message_out_of_memory();
}

void sample_add_to_histogram(const struct sample *sample, struct histogram *histogram)
{
    for (size_t i = 0; i < sample->bucket_count; i++)
        count_bucket(histogram, sample->buckets[i] % (1 << BUCKET_BITS),
                     sample->buckets[i] >> BUCKET_BITS);
}

/* Adds `histogram` to the sample, and releases it. */
static void absorb_histogram(struct slice *slice, struct sample *sample,
                             struct histogram *histogram)
{
    sample_add_to_histogram(sample, histogram);
    size_t used = 0;
    for (uint32_t i = 0; i < histogram->width; i++)
        used += histogram->counts[i] > 0;
    sample->buckets = allocated(reallocarray(sample->buckets, used + 1, sizeof *sample->buckets));
    slice->entries_bytes += (used - sample->bucket_count) * sizeof *sample->buckets;
    sample->bucket_count = 0;
    for (uint32_t i = 0; i < histogram->width; i++) {
        if (histogram->counts[i] > 0)
            sample->buckets[sample->bucket_count++] =
                histogram->counts[i] << BUCKET_BITS | (histogram->first + i);
    }
    histogram_release(histogram);
}

static struct sample *sample_for(struct slice *slice, struct member *member, struct symbol *symbol)
{
    uint64_t id = id_join(member->id, symbol->id);
    struct sample *sample = id_map_get(&slice->samples, id);
    if (sample)
        return sample;
    sample = allocated(malloc(sizeof *sample));
    *sample = (struct sample){.member = member, .symbol = symbol};
    slice->entries_bytes += sizeof *sample + 2 * ENTRY_OVERHEAD_BYTES;
    return id_map_keep(&slice->samples, id, sample);
}

struct ledger *slice_ledger(struct slice *slice, struct member *member)
{
    uint64_t id = member ? member->id : 0;
    struct ledger *ledger = id_map_get(&slice->ledgers, id);
    if (ledger)
        return ledger;
    ledger = allocated(malloc(sizeof *ledger));
    *ledger = (struct ledger){.member = member};
    slice->entries_bytes += sizeof *ledger + ENTRY_OVERHEAD_BYTES;
    return id_map_keep(&slice->ledgers, id, ledger);
}

void slice_add_stats(struct slice *slice, struct member *member, struct symbol *symbol,
                     const struct stats_row *row)
{
    struct sample *sample = sample_for(slice, member, symbol);
    figures_add(&sample->figures, &(struct figures){row->count, row->total_ns, row->self_ns,
                                                    row->min_ns, row->max_ns});
    struct histogram histogram = {0};
    for (size_t i = 0; i < row->bucket_count; i++)
        count_bucket(&histogram, row->histogram[2 * i], row->histogram[2 * i + 1]);
    absorb_histogram(slice, sample, &histogram);
    slice_ledger(slice, member)->calls += row->count;
}

void slice_add_call(struct slice *slice, struct exhibit *call)
{
    struct sample *sample = sample_for(slice, call->member, call->stack[call->depth - 1]);
    struct exhibit *loser = call;
    if (!sample->slowest || call->duration_ns > sample->slowest->duration_ns) {
        loser = sample->slowest;
        sample->slowest = call;
        slice->entries_bytes += call->size_bytes - (loser ? loser->size_bytes : 0);
    }
    free(loser);
}

static void merge_sample(struct slice *into, struct sample *from)
{
    struct sample *sample = sample_for(into, from->member, from->symbol);
    struct histogram histogram = {0};
    figures_add(&sample->figures, &from->figures);
    sample_add_to_histogram(from, &histogram);
    absorb_histogram(into, sample, &histogram);
    if (from->slowest)
        slice_add_call(into, from->slowest);
    from->slowest = NULL;
}

static void merge_ledger(struct slice *into, const struct ledger *from)
{
    struct ledger *ledger = slice_ledger(into, from->member);
    ledger->calls += from->calls;
    ledger->events += from->events;
    for (size_t cause = 0; cause <= GAP_CAUSE_COUNT; cause++)
        loss_add(&ledger->losses[cause], &from->losses[cause]);
}

void slice_merge(struct slice *into, struct slice *later)
{
    void *entry;
    for (size_t at = 0; (entry = id_map_next(&later->samples, &at));)
        merge_sample(into, entry);
    for (size_t at = 0; (entry = id_map_next(&later->ledgers, &at));)
        merge_ledger(into, entry);
    call_tree_merge(&into->tree, &later->tree);
    call_tree_shrink(&into->tree);
    into->end_ns = later->end_ns;
    into->observed_ns += later->observed_ns;
    slice_release(later);
}

size_t slice_bytes(const struct slice *slice)
{
    return slice->entries_bytes + call_tree_bytes(&slice->tree);
}

void slice_mark(const struct slice *slice)
{
    const struct sample *sample;
    for (size_t at = 0; (sample = id_map_next(&slice->samples, &at));) {
        sample->member->marked = sample->symbol->marked = true;
        if (sample->slowest)
            exhibit_mark(sample->slowest);
    }
    const struct ledger *ledger;
    for (size_t at = 0; (ledger = id_map_next(&slice->ledgers, &at));) {
        if (ledger->member)
            ledger->member->marked = true;
    }
    for (size_t i = 0; i < slice->tree.count; i++)
        slice->tree.nodes[i].member->marked = slice->tree.nodes[i].symbol->marked = true;
}

static void sample_free(void *value)
{
    struct sample *sample = value;
    free(sample->slowest);
    free(sample->buckets);
    free(sample);
}

void slice_release(struct slice *slice)
{
    id_map_release(&slice->samples, sample_free);
    id_map_release(&slice->ledgers, free);
    call_tree_release(&slice->tree);
    *slice = (struct slice){0};
}
