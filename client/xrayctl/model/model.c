#include "xrayctl/model/model.h"

#include <stdlib.h>

#include "proto/base/histogram.h"
#include "proto/base/numbers.h"
#include "xrayctl/base/message.h"

static struct row_key key_within(const struct model_rules *rules, struct row_key key)
{
    return (struct row_key){
        .symbol = key.symbol,
        .process = rules->by & (BY_HOST | BY_PID | BY_RUN) ? key.process : NULL,
        .tid = rules->by & BY_THREAD ? key.tid : 0,
        .func_id = rules->by & BY_ID ? key.func_id : 0,
        .ticks = (rules->by & BY_UNIT) && key.ticks,
        .group = rules->by & BY_GROUP ? key.group : NULL,
    };
}

static bool keys_are_equal(const struct row_key *a, const struct row_key *b)
{
    return a->symbol == b->symbol && a->process == b->process && a->tid == b->tid &&
           a->func_id == b->func_id && a->ticks == b->ticks && a->group == b->group;
}

/* If there is none, `id` is left at the one that it would get. */
static struct model_row *row_find(const struct model *model, const struct row_key *key,
                                  uint64_t *id)
{
    struct model_row *row;
    *id = id_join(id_join(key->symbol->id, key->process ? key->process->id : (uintptr_t)key->group),
                  ((uint64_t)key->tid << 32 | key->func_id) * 2 + key->ticks);
    while ((row = id_map_get(&model->index, *id)) && !keys_are_equal(&row->key, key))
        *id = id_join(*id, 1);
    return row;
}

struct model_row *model_find_key(const struct model *model, struct row_key key)
{
    key = key_within(&model->rules, key);
    return row_find(model, &key, &(uint64_t){0});
}

const struct model_row *model_find(const struct model *model, const struct symbol *symbol)
{
    struct row_key key = {.symbol = (struct symbol *)symbol};
    const struct model_row *row = model_find_key(model, key);
    key.ticks = true;
    return row ? row : model_find_key(model, key);
}

/* What a row holds beyond itself. */
static size_t row_extra_bytes(const struct model *model, const struct model_row *row)
{
    size_t size = row->figures.bucket_count * sizeof *row->figures.buckets;
    for (size_t i = 0; i < model->rules.slow_calls && row->slowest[i]; i++)
        size += row->slowest[i]->size_bytes;
    return size;
}

static struct model_row *row_enter(struct model *model, struct row_key key)
{
    uint64_t id;
    key = key_within(&model->rules, key);
    struct model_row *row = row_find(model, &key, &id);
    if (row)
        return row;
    if (model->row_count == model->row_capacity) {
        model->row_capacity = 2 * model->row_capacity + 16;
        model->rows = allocated(reallocarray(model->rows, model->row_capacity, sizeof(void *)));
    }
    size_t size = sizeof *row + model->rules.slow_calls * sizeof(void *);
    row = model->rows[model->row_count++] = allocated(calloc(1, size));
    row->key = key;
    model->entries_bytes += size + 2 * ENTRY_OVERHEAD_BYTES;
    return id_map_keep(&model->index, id, row);
}

static struct known_process *run_of(struct model *model, struct process *process)
{
    return process && (model->rules.by & BY_RUN) ? names_process(model->rules.names, process)
                                                 : NULL;
}

/* Hosts, processes and threads come and go without end, so their rows have a limit. */
static void key_set_group(struct model *model, struct row_key *key, const struct process *process)
{
    const struct model_rules *rules = &model->rules;
    bool has_room = model_bytes(model) + rules->names->size_bytes <=
                        (rules->limit_bytes > 0 ? rules->limit_bytes : MODEL_LIMIT_BYTES) ||
                    model->row_count == 0;
    bool by_pid = rules->by & BY_PID;
    key->process = names_process_group(rules->names, process->host, by_pid ? process->pid : 0,
                                       by_pid ? process->facts.name : "", has_room);
    if (has_room || (key->process && model_find_key(model, *key)))
        return;
    key->process =
        names_process_group(rules->names, process->host ? NAME_OTHER : NULL, 0, NAME_OTHER, true);
    key->tid = 0;
    model->overflowed = true;
}

static struct row_key key_for(struct model *model, struct process *process, uint32_t func_id,
                              uint32_t tid)
{
    struct row_key key = {names_symbol(model->rules.names, process, func_id),
                          run_of(model, process),
                          tid,
                          func_id,
                          process->clock.ticks_per_second == 0,
                          NULL};
    if (model->rules.by & (BY_HOST | BY_PID))
        key_set_group(model, &key, process);
    return key;
}

struct totals *model_totals_for(struct model *model, struct known_process *process)
{
    process = model->rules.by & BY_RUN ? process : NULL;
    size_t count = model->totals.count;
    struct totals *totals = id_map_enter(&model->totals, process ? process->id : 0, sizeof *totals);
    totals->process = process;
    model->entries_bytes += (model->totals.count - count) * (sizeof *totals + ENTRY_OVERHEAD_BYTES);
    return totals;
}

static void add_stats(struct model *model, struct process *process, const struct frame *frame)
{
    struct totals *totals = model_totals_for(model, run_of(model, process));
    for (size_t i = 0; i < frame->count; i++) {
        const struct stats_row *stats = &frame->stats[i];
        struct model_row *row =
            row_enter(model, key_for(model, process, stats->func_id, stats->tid));
        model->entries_bytes -= row_extra_bytes(model, row);
        figures_add_row(&row->figures, stats);
        const struct function *function = process_function(process, stats->func_id);
        /* A row of one thread may begin after the frame that would have marked it. */
        if (function->is_muted || model->rules.by & BY_THREAD)
            figures_mute(&row->figures, function->muted_ns);
        model->entries_bytes += row_extra_bytes(model, row);
        totals->calls += stats->count;
        totals->self_ns += stats->self_ns;
    }
    for (size_t i = 0; i < frame->events.count; i++)
        totals->events += frame->events.rows[i].count;
}

void model_add_call(struct model *model, struct process *process, const struct call_row *call,
                    const char *group, uint64_t nested_ns)
{
    uint64_t ns = call->duration_ns, histogram[] = {histogram_bucket(ns), 1};
    /* Of a call around others, the waits that they have counted are not known apart. */
    struct waits waits = nested_ns == 0 ? call->waits : (struct waits){0};
    struct stats_row stats = {
        .count = 1,
        .total_ns = ns,
        .self_ns = call->self_ns,
        .min_ns = ns,
        .max_ns = ns,
        .histogram = histogram,
        .bucket_count = 1,
        .nested_ns = nested_ns,
        .measured_ns = waits.is_known ? ns : 0,
        .blocked_ns = waits.blocked_ns,
        .preempted_ns = waits.preempted_ns,
        .unsplit_ns = waits.unsplit_ns,
    };
    struct row_key key = key_for(model, process, call->func_id, ID_NONE);
    key.group = group;
    struct model_row *row = row_enter(model, key);
    model->entries_bytes -= row_extra_bytes(model, row);
    figures_add_row(&row->figures, &stats);
    figures_mute(&row->figures, process_function(process, call->func_id)->muted_ns);
    model->entries_bytes += row_extra_bytes(model, row);
}

static void add_paths(struct model *model, struct process *process, const struct frame *frame)
{
    struct names *names = model->rules.names;
    uint32_t *places = allocated(calloc(frame->count + 1, sizeof *places));
    for (size_t i = 0; i < frame->count; i++) {
        const struct path_row *row = &frame->paths[i];
        struct tree_node node = {.process = run_of(model, process),
                                 .symbol = names_symbol(names, process, row->func_id),
                                 .parent = row->parent == ID_NONE ? ID_NONE : places[row->parent],
                                 .count = row->count,
                                 .total_ns = row->total_ns,
                                 .self_ns = row->self_ns};
        if (model->rules.paths == KEEP_CALL_TREE) {
            places[i] = call_tree_add(&model->tree, node);
        } else if (row->parent != ID_NONE && row->count > 0) {
            struct tree_node caller = {
                .process = node.process,
                .symbol = names_symbol(names, process, frame->paths[row->parent].func_id),
                .parent = ID_NONE};
            node.parent = call_tree_add(&model->tree, caller);
            call_tree_add(&model->tree, node);
        }
    }
    free(places);
}

/* Old calls leave only when a newer one comes, so a function that rarely runs keeps its own. */
static void row_offer(const struct model_rules *rules, struct model_row *row,
                      struct slow_call *call)
{
    uint64_t newest_ns = call->start_ns;
    for (size_t i = 0; i < rules->slow_calls && row->slowest[i]; i++)
        newest_ns = MAX(newest_ns, row->slowest[i]->start_ns);
    uint64_t age_ns = rules->slow_call_age_ns;
    uint64_t oldest_ns = age_ns > 0 && newest_ns > age_ns ? newest_ns - age_ns : 0;
    slowest_retire(row->slowest, rules->slow_calls, oldest_ns);
    if (call->start_ns + call->duration_ns >= oldest_ns)
        slowest_offer(row->slowest, rules->slow_calls, call);
}

static void add_calls(struct model *model, struct process *process, const struct frame *frame)
{
    for (size_t i = 0; i < frame->count; i++) {
        struct model_row *row =
            row_enter(model, key_for(model, process, frame->calls[i].func_id, frame->tid));
        struct slow_call *call = slow_call_make(model->rules.names, process, frame->tid,
                                                &frame->calls[i], SLOW_CALL_EVENTS_MAX);
        model->entries_bytes -= row_extra_bytes(model, row);
        row_offer(&model->rules, row, call);
        model->entries_bytes += row_extra_bytes(model, row);
        slow_call_release(call);
    }
}

/* A muting is of no one thread or group, so it marks the rows that those have. */
static void add_muting(struct model *model, struct process *process, uint32_t func_id)
{
    struct row_key key = key_for(model, process, func_id, ID_NONE);
    uint64_t muted_ns = process_function(process, func_id)->muted_ns;
    if (!(model->rules.by & (BY_THREAD | BY_GROUP))) {
        figures_mute(&row_enter(model, key)->figures, muted_ns);
        return;
    }
    for (size_t i = 0; i < model->row_count; i++) {
        struct model_row *row = model->rows[i];
        if (row->key.symbol == key.symbol &&
            (!row->key.process || row->key.process->pid == process->pid))
            figures_mute(&row->figures, muted_ns);
    }
}

void model_add_frame(struct model *model, struct process *process, const struct frame *frame)
{
    if (frame->type == FRAME_GAP)
        losses_add_gap(&model_totals_for(model, run_of(model, process))->losses, frame);
    if (!process)
        return;
    if (frame->type == FRAME_STATS)
        add_stats(model, process, frame);
    if (frame->type == FRAME_PATHS && model->rules.paths != KEEP_NO_PATHS)
        add_paths(model, process, frame);
    if (frame->type == FRAME_CALLS && model->rules.slow_calls > 0)
        add_calls(model, process, frame);
    for (size_t i = 0; frame->type == FRAME_MUTED && i < frame->count; i++)
        add_muting(model, process, frame->muted[i]);
    if ((frame->type == FRAME_STATS || frame->type == FRAME_PATHS) && frame->count > 0)
        model->ticks |= process->clock.ticks_per_second == 0;
}

void model_add_muted(struct model *model, struct process *process)
{
    const struct function *function;
    for (size_t at = 0; (function = id_map_next(&process->functions, &at));)
        if (function->is_muted)
            add_muting(model, process, function->id);
}

void model_add_mutings(struct model *model, const struct known_process *process, uint64_t since_ns)
{
    for (size_t i = 0; i < process->muting_count; i++) {
        const struct muted_function *muting = &process->mutings[i];
        struct row_key key = {.symbol = muting->symbol,
                              .process = (struct known_process *)process,
                              .ticks = muting->ticks};
        if (muting->until_ns > since_ns)
            figures_mute(&row_enter(model, key)->figures, muting->from_ns);
    }
}

void model_add_row(struct model *into, const struct model *from, const struct model_row *row)
{
    struct model_row *sum = row_enter(into, row->key);
    into->entries_bytes -= row_extra_bytes(into, sum);
    figures_add(&sum->figures, &row->figures);
    for (size_t i = 0; i < from->rules.slow_calls && row->slowest[i]; i++)
        row_offer(&into->rules, sum, row->slowest[i]);
    into->entries_bytes += row_extra_bytes(into, sum);
}

static void totals_add(struct totals *into, const struct totals *from)
{
    into->calls += from->calls;
    into->self_ns += from->self_ns;
    into->events += from->events;
    losses_add(&into->losses, &from->losses);
}

static bool is_covered(const struct known_process *process, const struct known_process *only)
{
    return !only || !process || process == only;
}

void model_add_totals(struct model *into, const struct model *from,
                      const struct known_process *only)
{
    const struct totals *totals;
    for (size_t at = 0; (totals = id_map_next(&from->totals, &at));)
        if (is_covered(totals->process, only))
            totals_add(model_totals_for(into, totals->process), totals);
}

void model_add(struct model *into, const struct model *from, const struct known_process *only)
{
    for (size_t i = 0; i < from->row_count; i++)
        if (is_covered(from->rows[i]->key.process, only))
            model_add_row(into, from, from->rows[i]);
    model_add_totals(into, from, only);
    if (into->rules.paths != KEEP_NO_PATHS)
        call_tree_merge(&into->tree, &from->tree, only, into->rules.by & BY_RUN);
    into->ticks |= from->ticks;
    into->overflowed |= from->overflowed;
}

struct totals model_totals(const struct model *model, const struct known_process *only)
{
    struct totals sum = {0};
    const struct totals *totals;
    for (size_t at = 0; (totals = id_map_next(&model->totals, &at));)
        if (is_covered(totals->process, only))
            totals_add(&sum, totals);
    return sum;
}

size_t model_count_muted(const struct model *model)
{
    size_t count = 0;
    for (size_t i = 0; i < model->row_count; i++)
        count += model->rows[i]->figures.muted_ns > 0;
    return count;
}

/* A percentile costs too much to work out in each comparison. */
struct ranked_row {
    uint64_t value;
    struct model_row *row;
};

static int compare_rows(const void *left, const void *right)
{
    const struct ranked_row *first = left, *second = right;
    const struct row_key *a = &first->row->key, *b = &second->row->key;
    int order = COMPARE(second->value, first->value);
    if (order == 0)
        order = strcmp(a->symbol->name, b->symbol->name);
    if (order == 0 && a->group)
        order = strcmp(a->group, b->group);
    if (order == 0 && a->process && a->process->host && b->process->host)
        order = strcmp(a->process->host, b->process->host);
    if (order == 0 && a->process)
        order = COMPARE(a->process->pid, b->process->pid);
    if (order == 0)
        order = COMPARE(a->tid, b->tid);
    if (order == 0)
        order = COMPARE(a->func_id, b->func_id);
    return order != 0 ? order : strcmp(a->symbol->label, b->symbol->label);
}

void model_sort(struct model *model, enum figure figure)
{
    struct ranked_row *ranks = allocated(calloc(model->row_count + 1, sizeof *ranks));
    for (size_t i = 0; i < model->row_count; i++)
        ranks[i] =
            (struct ranked_row){figures_value(&model->rows[i]->figures, figure), model->rows[i]};
    qsort(ranks, model->row_count, sizeof *ranks, compare_rows);
    for (size_t i = 0; i < model->row_count; i++)
        model->rows[i] = ranks[i].row;
    free(ranks);
}

size_t model_bytes(const struct model *model)
{
    return model->entries_bytes + call_tree_bytes(&model->tree);
}

static void mark(struct symbol *symbol, struct known_process *process)
{
    if (symbol)
        symbol->marked = true;
    if (process)
        process->marked = true;
}

void model_mark(const struct model *model)
{
    for (size_t i = 0; i < model->row_count; i++) {
        const struct model_row *row = model->rows[i];
        mark(row->key.symbol, row->key.process);
        for (size_t place = 0; place < model->rules.slow_calls && row->slowest[place]; place++)
            slow_call_mark(row->slowest[place]);
    }
    for (size_t i = 0; i < model->tree.count; i++)
        mark(model->tree.nodes[i].symbol, model->tree.nodes[i].process);
    const struct totals *totals;
    for (size_t at = 0; (totals = id_map_next(&model->totals, &at));)
        mark(NULL, totals->process);
}

void model_release(struct model *model)
{
    for (size_t i = 0; i < model->row_count; i++) {
        figures_release(&model->rows[i]->figures);
        slowest_release(model->rows[i]->slowest, model->rules.slow_calls);
        free(model->rows[i]);
    }
    free(model->rows);
    id_map_release(&model->index, NULL);
    id_map_release(&model->totals, free);
    call_tree_release(&model->tree);
    *model = (struct model){.rules = model->rules};
}
