#include "xrayctl/views/web/report.h"

#include <inttypes.h>

#include "xrayctl/views/web/report_parts.h"

enum { PROCESSES_SHOWN = 200, EVENTS_SHOWN = 200, MUTED_NAMES_SHOWN = 4, MUTED_TIMES_SHOWN = 64 };

static const char *base_name(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

/* A NATS URL is not shown, since it may hold a password. */
static const char *source_label(const struct options *options)
{
    if (options->file)
        return strcmp(options->file, "-") == 0 ? "Standard input" : base_name(options->file);
    if (options->launch)
        return base_name(options->launch[0]);
    return options->nats ? "Hosts on NATS" : "The running daemon";
}

static void put_source(struct buffer *out, const struct dashboard *dashboard)
{
    const char *obstacle = source_obstacle(dashboard->source);
    text_put(out, "{\"source\":{\"label\":");
    json_put_string(out, source_label(dashboard->options));
    json_key_string(out, "state",
                    dashboard->disconnected ? "disconnected"
                    : dashboard->complete   ? "finished"
                                            : "live");
    json_key_bool(out, "timed", dashboard_is_timed(dashboard));
    json_key_string(out, "filter", dashboard->request.filter ? dashboard->request.filter : "");
    json_key_string(out, "filter_fixed", obstacle);
    text_printf(out, ",\"budget_percent\":%g}", dashboard->request.budget_percent);
}

static void put_span(struct report *report, bool ticks)
{
    const struct digest *digest = &report->digest;
    struct buffer *out = report->out;
    size_t count = digest->slice_count;
    text_printf(out, ",\"span\":{\"observed_ns\":%" PRIu64, digest->observed_ns);
    report_key_ms(report, "start_ms", count > 0 ? digest->slices[0].start_ns : 0);
    report_key_ms(report, "end_ms", count > 0 ? digest->slices[count - 1].end_ns : 0);
    json_key_bool(out, "trimmed",
                  digest->history->trimmed && digest->slices == digest->history->slices);
    json_key_bool(out, "ticks", ticks);
    json_key_u64(out, "calls", digest->calls);
    json_key_u64(out, "functions", digest->summaries.count);
    json_key_u64(out, "events", digest->events);
    text_char(out, '}');
}

static void put_notices(struct report *report, const struct dashboard_notice *notices)
{
    text_put(report->out, ",\"notices\":[");
    for (size_t i = 0; i < DASHBOARD_NOTICES_MAX; i++) {
        if (notices[i].serial == 0)
            continue;
        report_element(report, notices[i].serial);
        json_key_string(report->out, "text", notices[i].text);
        text_char(report->out, '}');
    }
    text_char(report->out, ']');
}

static void put_process(struct report *report, const struct presence *presence)
{
    static const char *const states[] = {"started", "exited", "died", "disconnected"};
    const struct member *member = presence->member;
    struct buffer *out = report->out;
    report_element(report, member->id);
    json_key_string(out, "name", member->name);
    json_key_string(out, "host", member->host);
    json_key_u64(out, "pid", member->pid);
    json_key_string(out, "state", states[member->state]);
    json_key_bool(out, "replayed", member->replayed);
    json_key_u64(out, "calls", presence->calls);
    json_key_u64(out, "lost", presence->loss.lost);
    json_key_u64(out, "gaps", presence->loss.gaps);
    json_key_u64(out, "muted", member->mutings.size / sizeof(struct muting));
    text_char(out, '}');
}

/* The busiest, and the chosen one. The page puts them in an order that holds still. */
static void put_processes(struct report *report)
{
    struct ranking ranking = {0};
    const struct presence *presence;
    for (size_t at = 0; (presence = id_map_next(&report->digest.presences, &at));) {
        const struct member *member = presence->member;
        uint64_t value = member == report->digest.member ? UINT64_MAX : presence->calls;
        ranking_add(&ranking, (struct rank){value, member->name, member->id, presence});
    }
    ranking_sort(&ranking);
    text_printf(report->out, ",\"processes\":{\"count\":%zu,\"rows\":[", ranking.count);
    for (size_t i = 0; i < ranking.count && i < PROCESSES_SHOWN; i++)
        put_process(report, ranking.ranks[i].item);
    text_put(report->out, "]}");
    ranking_release(&ranking);
}

static void put_slice_losses(struct report *report, const struct slice *slice)
{
    struct loss losses[GAP_CAUSE_COUNT + 1] = {0};
    const struct ledger *ledger;
    for (size_t at = 0; (ledger = id_map_next(&slice->ledgers, &at));) {
        for (size_t cause = 0; cause <= GAP_CAUSE_COUNT; cause++) {
            if (digest_covers(&report->digest, ledger->member))
                loss_add(&losses[cause], &ledger->losses[cause]);
        }
    }
    for (size_t cause = 0; cause <= GAP_CAUSE_COUNT; cause++) {
        if (losses[cause].gaps == 0)
            continue;
        report_next(report);
        text_printf(report->out, "{\"cause\":\"%s\"",
                    cause < GAP_CAUSE_COUNT ? gap_cause_names[cause] : "unknown");
        report_key_ms(report, "start_ms", slice->start_ns);
        report_key_ms(report, "end_ms", slice->end_ns);
        json_key_u64(report->out, "lost", losses[cause].lost);
        json_key_bool(report->out, "uncounted", losses[cause].uncounted);
        text_char(report->out, '}');
    }
}

static void put_losses(struct report *report)
{
    text_put(report->out, ",\"losses\":[");
    for (size_t i = 0; i < report->digest.slice_count; i++)
        put_slice_losses(report, &report->digest.slices[i]);
    text_char(report->out, ']');
}

static void put_muted(struct report *report)
{
    struct ranking ranking = {0};
    const struct summary *summary;
    for (size_t at = 0; (summary = id_map_next(&report->digest.summaries, &at));) {
        if (summary->muted_ns > 0)
            ranking_add(&ranking, (struct rank){.value = summary->muted_ns / NS_PER_MS,
                                                .name = summary->symbol->name});
    }
    ranking_sort(&ranking);
    text_printf(report->out, ",\"muted\":{\"count\":%zu,\"names\":[", ranking.count);
    for (size_t i = 0; i < ranking.count && i < MUTED_NAMES_SHOWN; i++) {
        report_next(report);
        json_put_string(report->out, short_names_get(&report->names, ranking.ranks[i].name));
    }
    text_put(report->out, "],\"times_ms\":[");
    for (size_t i = 0, shown = 0; i < ranking.count && shown < MUTED_TIMES_SHOWN; i++) {
        if (i > 0 && ranking.ranks[i].value == ranking.ranks[i - 1].value)
            continue;
        report_next(report);
        text_u64(report->out, ranking.ranks[i].value);
        shown++;
    }
    text_put(report->out, "]}");
    ranking_release(&ranking);
}

static void put_events(struct report *report)
{
    text_put(report->out, ",\"events\":[");
    const struct exhibit *event;
    size_t shown = 0;
    for (size_t age = 0; (event = history_event(report->digest.history, age)); age++) {
        if (!digest_covers(&report->digest, event->member) || shown++ >= EVENTS_SHOWN)
            continue;
        report_element(report, event->serial);
        text_printf(report->out, "%s}", event->keys);
    }
    text_char(report->out, ']');
}

void report_write(struct buffer *out, struct dashboard *dashboard, const struct page_query *query)
{
    struct report report = {.out = out, .dashboard = dashboard, .query = query};
    digest_build(&report.digest, &dashboard->history, query);
    put_source(out, dashboard);
    put_span(&report, dashboard->ticks);
    put_notices(&report, dashboard->notices);
    put_processes(&report);
    put_losses(&report);
    report_table(&report);
    report_chosen(&report);
    report_calls(&report);
    report_flame(&report);
    put_muted(&report);
    put_events(&report);
    text_put(out, "}\n");
    short_names_release(&report.names);
    digest_release(&report.digest);
}
