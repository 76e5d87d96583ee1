#include "xrayctl/views/web/digest.h"

#include <stdlib.h>

#include "xrayctl/base/message.h"

void summary_add(struct summary *summary, const struct sample *sample)
{
    figures_add(&summary->figures, &sample->figures);
    sample_add_to_histogram(sample, &summary->histogram);
}

uint64_t summary_percentile(const struct summary *summary, unsigned percent)
{
    return histogram_percentile(&summary->histogram, percent, summary->figures.min_ns,
                                summary->figures.max_ns);
}

static uint64_t middle_ns(const struct slice *slice)
{
    return slice->start_ns + (slice->end_ns - slice->start_ns) / 2;
}

static void choose_slices(struct digest *digest, const struct page_query *query)
{
    const struct slice *slices = digest->history->slices;
    size_t end = digest->history->slice_count;
    while (query->until_ns > 0 && end > 1 && middle_ns(&slices[end - 1]) > query->until_ns)
        end--;
    size_t first = end > 0 ? end - 1 : 0;
    while (first > 0 && (query->window_ns == 0 ||
                         slices[end - 1].end_ns - middle_ns(&slices[first - 1]) < query->window_ns))
        first--;
    digest->slices = slices + first;
    digest->slice_count = end - first;
}

static struct presence *presence_for(struct digest *digest, const struct member *member)
{
    struct presence *presence = id_map_get(&digest->presences, member->id);
    if (!presence) {
        presence = id_map_keep(&digest->presences, member->id, allocated(malloc(sizeof *presence)));
        *presence = (struct presence){.member = member};
    }
    return presence;
}

static struct summary *summary_for(struct digest *digest, const struct symbol *symbol)
{
    struct summary *summary = id_map_get(&digest->summaries, symbol->id);
    if (!summary) {
        summary = id_map_keep(&digest->summaries, symbol->id, allocated(malloc(sizeof *summary)));
        *summary = (struct summary){.symbol = symbol};
    }
    return summary;
}

static void add_ledger(struct digest *digest, const struct ledger *ledger)
{
    if (digest_covers(digest, ledger->member)) {
        digest->calls += ledger->calls;
        digest->events += ledger->events;
    }
    if (!ledger->member)
        return;
    struct presence *presence = presence_for(digest, ledger->member);
    presence->calls += ledger->calls;
    for (size_t cause = 0; cause <= GAP_CAUSE_COUNT; cause++)
        loss_add(&presence->loss, &ledger->losses[cause]);
}

static void add_slice(struct digest *digest, const struct slice *slice)
{
    const struct ledger *ledger;
    for (size_t at = 0; (ledger = id_map_next(&slice->ledgers, &at));)
        add_ledger(digest, ledger);
    const struct sample *sample;
    for (size_t at = 0; (sample = id_map_next(&slice->samples, &at));) {
        if (digest_covers(digest, sample->member)) {
            summary_add(summary_for(digest, sample->symbol), sample);
            digest->self_ns += sample->figures.self_ns;
        }
    }
    call_tree_gather(&digest->tree, &slice->tree, digest->member);
    digest->observed_ns += slice->observed_ns;
}

/* A muted function has no calls to show, and must not vanish for that. */
static void add_mutings(struct digest *digest, const struct member *member)
{
    const struct muting *mutings = (const struct muting *)member->mutings.data;
    for (size_t i = 0; i < member->mutings.size / sizeof *mutings; i++) {
        struct summary *summary = summary_for(digest, mutings[i].symbol);
        if (summary->muted_ns == 0 || mutings[i].time_ns < summary->muted_ns)
            summary->muted_ns = mutings[i].time_ns;
    }
}

void digest_build(struct digest *digest, const struct history *history,
                  const struct page_query *query)
{
    const struct id_map *members = &history->roster.members;
    *digest = (struct digest){.history = history, .member = id_map_get(members, query->process)};
    choose_slices(digest, query);
    for (size_t i = 0; i < digest->slice_count; i++)
        add_slice(digest, &digest->slices[i]);
    const struct member *member;
    for (size_t at = 0; (member = id_map_next(members, &at));) {
        if (member->state == MEMBER_STARTED || member == digest->member)
            presence_for(digest, member);
        if (digest_covers(digest, member) && id_map_get(&digest->presences, member->id))
            add_mutings(digest, member);
    }
}

static void summary_free(void *value)
{
    histogram_release(&((struct summary *)value)->histogram);
    free(value);
}

void digest_release(struct digest *digest)
{
    id_map_release(&digest->presences, free);
    id_map_release(&digest->summaries, summary_free);
    call_tree_release(&digest->tree);
}
