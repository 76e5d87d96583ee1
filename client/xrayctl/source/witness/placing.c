#include "xrayctl/source/witness/placing.h"

#include <stdlib.h>

#include "proto/base/numbers.h"
#include "proto/base/pack.h"
#include "xrayctl/base/message.h"

enum { WAITS_MAX = 256, WAIT_SLACK_NS = 6000000 };
enum kind { RUNNING, WAITING, KIND_COUNT };

/* A node of the tree, or the call itself, which is the last. */
struct place {
    uint32_t parent;
    const struct function *function;
    bool is_cut; /* By the budget or a gap, so some of its time counts as a caller's. */
    uint64_t own_ns[KIND_COUNT];  /* By the records. */
    uint64_t seen_ns[KIND_COUNT]; /* By the sightings. */
    uint64_t certain_ns; /* Of its waits, as far as they lasted from one pass to another. */
};

/* A sighting, with the stacks of its testimony. */
struct testified {
    const json_t *sighting, *stacks;
};

/* The waits of one place that have the same cause. */
struct wait_sum {
    uint32_t place;
    uint64_t count, ns, seen_ns;
    bool is_estimate;
    /* A timer may cut a wait for a lock in parts, and only the last says who ended it. */
    struct testified longest, longest_woken;
};

struct sampled {
    uint32_t place;
    uint32_t parent; /* An earlier one, or ID_NONE. */
    const json_t *frame;
    uint64_t total_ns[KIND_COUNT], self_ns[KIND_COUNT];
};

struct placing {
    struct place *places;
    uint32_t root;
    bool has_tree;
    uint64_t start_ns;
    const struct recall_address *recall;
    struct wait_sum waits[WAITS_MAX];
    size_t wait_count;
    struct sampled sampled[SAMPLED_ROWS_MAX];
    uint32_t sampled_count;
};

static uint64_t number_at(const json_t *object, const char *key)
{
    return (uint64_t)json_integer_value(json_object_get(object, key));
}

static const char *text_of(const json_t *value)
{
    return json_is_string(value) ? json_string_value(value) : "";
}

static const char *frame_function(const json_t *frame)
{
    return text_of(json_array_get(frame, 0));
}

static const json_t *stack_of(const json_t *sighting, const json_t *stacks)
{
    const json_t *index = json_object_get(sighting, "stack");
    return index ? json_array_get(stacks, (size_t)json_integer_value(index)) : NULL;
}

static bool frame_is_libc(const json_t *frame)
{
    return strncmp(text_of(json_array_get(frame, 1)), "libc.so", strlen("libc.so")) == 0;
}

/* How many frames are left without those that only enter the kernel. */
static size_t depth_outside_libc(const json_t *frames)
{
    size_t depth = json_array_size(frames);
    while (depth > 0 && frame_is_libc(json_array_get(frames, depth - 1)))
        depth--;
    return depth;
}

/* Whether the thread was making a record, which is no part of the program. */
static bool is_in_recorder(const json_t *frames)
{
    for (size_t i = 0; i < json_array_size(frames); i++) {
        const char *name = frame_function(json_array_get(frames, i));
        if (strncmp(name, "trampoline_", strlen("trampoline_")) == 0 &&
            (strstr(name, "_enter") || strstr(name, "_exit") || strstr(name, "_event")))
            return true;
    }
    return false;
}

/* Where the records do not tell running from waiting, a place's self time may be all of either. */
static struct place *places_make(struct process *process, const struct call_row *call,
                                 uint32_t root)
{
    struct place *places = allocated(calloc(root + 1, sizeof *places));
    const struct path_row whole = {ID_NONE,
                                   call->func_id,
                                   1,
                                   call->duration_ns,
                                   call->tree ? call->self_ns : call->duration_ns,
                                   .waits = call->waits};
    for (uint32_t step = 0; step <= root; step++) {
        uint32_t i = step < root ? root - 1 - step : root;
        const struct path_row *row = i < root ? &call->tree->nodes[i] : &whole;
        struct place *place = &places[i];
        place->parent = i == root ? ID_NONE : row->parent == ID_NONE ? root : row->parent;
        place->function = process_function(process, row->func_id);
        place->is_cut = i < root && (function_is_muted_since(place->function, call->start_ns) ||
                                     (call->tree->is_partial && row->at_least));
        /* Until here, `own_ns` has added up the callees' waits. */
        uint64_t off_cpu_ns = waits_off_cpu_ns(row->waits);
        uint64_t waiting_ns = excess(off_cpu_ns, place->own_ns[WAITING]);
        place->own_ns[WAITING] = row->waits.is_known ? waiting_ns : row->self_ns;
        place->own_ns[RUNNING] = excess(row->self_ns, row->waits.is_known ? waiting_ns : 0);
        if (i < root)
            places[place->parent].own_ns[WAITING] += off_cpu_ns;
    }
    return places;
}

/* A function may have several names, and gcc moves its rare paths to NAME.cold. */
static bool frame_is(const json_t *frame, const struct function *function)
{
    uint64_t start = (uint64_t)json_integer_value(json_array_get(frame, 2));
    const char *name = frame_function(frame);
    return start != 0 &&
           (start == function->address ||
            (strncmp(name, function->name, function->name_bytes) == 0 &&
             (!name[function->name_bytes] || strcmp(name + function->name_bytes, ".cold") == 0)));
}

/* How well the place's callers agree with the first `depth` frames. Tail calls leave none. */
static long callers_score(const struct place *places, uint32_t index, const json_t *frames,
                          size_t depth)
{
    long score = 0;
    while ((index = places[index].parent) != ID_NONE) {
        size_t at = depth;
        while (at > 0 && !frame_is(json_array_get(frames, at - 1), places[index].function))
            at--;
        score += at > 0 ? 2 : -1;
        depth = at > 0 ? at - 1 : depth;
    }
    return score;
}

/* Sets `depth` to how many of the frames lead to the place. ID_NONE if none is on the stack. */
static uint32_t place_by_stack(const struct placing *placing, const json_t *frames, enum kind kind,
                               size_t *depth)
{
    const struct place *places = placing->places;
    for (*depth = json_array_size(frames); *depth > 0; --*depth) {
        const json_t *frame = json_array_get(frames, *depth - 1);
        uint32_t best = ID_NONE;
        long best_score = 0;
        for (uint32_t i = 0; i <= placing->root; i++) {
            if (places[i].is_cut || !frame_is(frame, places[i].function))
                continue;
            long score = callers_score(places, i, frames, *depth - 1);
            if (best == ID_NONE || score > best_score ||
                (score == best_score && places[i].own_ns[kind] > places[best].own_ns[kind])) {
                best = i;
                best_score = score;
            }
        }
        if (best != ID_NONE)
            return best;
    }
    return ID_NONE;
}

/* For a stack that breaks off early: the one place that had nearly all the time of that kind. */
static uint32_t place_by_time(const struct placing *placing, enum kind kind)
{
    uint64_t all_ns = 0;
    uint32_t best = 0;
    for (uint32_t i = 0; i <= placing->root; i++) {
        all_ns += placing->places[i].own_ns[kind];
        best = placing->places[i].own_ns[kind] > placing->places[best].own_ns[kind] ? i : best;
    }
    return placing->places[best].own_ns[kind] >= all_ns - all_ns / 10 ? best : ID_NONE;
}

static void longest_keep(struct testified *longest, struct testified wait)
{
    if (!longest->sighting || number_at(wait.sighting, "ns") > number_at(longest->sighting, "ns"))
        *longest = wait;
}

static bool have_same_cause(const json_t *a, const json_t *b)
{
    return json_equal(json_object_get(a, "syscall"), json_object_get(b, "syscall")) &&
           strcmp(text_of(json_array_get(json_object_get(a, "on"), 0)),
                  text_of(json_array_get(json_object_get(b, "on"), 0))) == 0;
}

static void wait_add(struct placing *placing, uint32_t place, struct testified wait, uint64_t ns)
{
    struct wait_sum *sum = placing->waits, *end = sum + placing->wait_count;
    while (sum < end &&
           !(sum->place == place && have_same_cause(sum->longest.sighting, wait.sighting)))
        sum++;
    if (sum == placing->waits + WAITS_MAX)
        return;
    if (sum == end)
        placing->waits[placing->wait_count++] = (struct wait_sum){.place = place};
    longest_keep(&sum->longest, wait);
    if (json_object_get(wait.sighting, "woken_by"))
        longest_keep(&sum->longest_woken, wait);
    sum->count += number_at(wait.sighting, "count");
    uint64_t seen_ns = MIN(number_at(wait.sighting, "seen_ns"), ns);
    placing->places[place].certain_ns += seen_ns;
    sum->seen_ns += seen_ns;
    sum->ns += ns;
}

/* Recursion folds into its first level. ID_NONE if there is no room. */
static uint32_t sampled_enter(struct placing *placing, uint32_t place, uint32_t parent,
                              const json_t *frame)
{
    const char *function = frame_function(frame);
    for (uint32_t at = parent; at != ID_NONE; at = placing->sampled[at].parent)
        if (strcmp(frame_function(placing->sampled[at].frame), function) == 0)
            return at;
    for (uint32_t at = 0; at < placing->sampled_count; at++) {
        const struct sampled *sampled = &placing->sampled[at];
        if (sampled->place == place && sampled->parent == parent &&
            strcmp(frame_function(sampled->frame), function) == 0)
            return at;
    }
    if (placing->sampled_count == SAMPLED_ROWS_MAX)
        return parent;
    placing->sampled[placing->sampled_count] = (struct sampled){place, parent, .frame = frame};
    return placing->sampled_count++;
}

static void sighting_place(struct placing *placing, const json_t *sighting, const json_t *stacks)
{
    enum kind kind = json_object_get(sighting, "syscall") ? WAITING : RUNNING;
    const json_t *stack = stack_of(sighting, stacks), *frames = json_object_get(stack, "frames");
    if (is_in_recorder(frames))
        return;
    size_t depth = 0;
    uint32_t place = place_by_stack(placing, frames, kind, &depth);
    /* A whole stack without the call on it is another fiber's. */
    if (place == ID_NONE && !json_is_true(json_object_get(stack, "whole")))
        place = place_by_time(placing, kind);
    if (place == ID_NONE)
        return;
    uint64_t ns = number_at(sighting, "ns");
    if (json_object_get(sighting, "began_unseen"))
        ns += number_at(sighting, "time_ns") - placing->start_ns;
    placing->places[place].seen_ns[kind] += ns;
    if (kind == WAITING)
        wait_add(placing, place, (struct testified){sighting, stacks}, ns);

    uint32_t at = ID_NONE;
    size_t end = kind == WAITING ? depth_outside_libc(frames) : json_array_size(frames);
    for (; placing->has_tree && depth < end; depth++)
        at = sampled_enter(placing, place, at, json_array_get(frames, depth));
    if (at != ID_NONE)
        placing->sampled[at].self_ns[kind] += ns;
    for (; at != ID_NONE; at = placing->sampled[at].parent)
        placing->sampled[at].total_ns[kind] += ns;
}

static uint64_t fitted_ns(const struct place *place, enum kind kind, uint64_t ns)
{
    return place->seen_ns[kind] <= place->own_ns[kind]
               ? ns
               : (uint64_t)((__uint128_t)ns * place->own_ns[kind] / place->seen_ns[kind]);
}

static void other_write(struct buffer *out, struct testified wait, const char *key,
                        const struct recall_address *recall)
{
    const json_t *other = json_object_get(wait.sighting, key), *stacks = wait.stacks;
    if (!other) {
        pack_nil(out);
        return;
    }
    const json_t *frames = json_object_get(stack_of(other, stacks), "frames");
    size_t depth = depth_outside_libc(frames);
    pack_array(out, 5);
    pack_uint32(out, (uint32_t)number_at(other, "pid"));
    pack_uint32(out, (uint32_t)number_at(other, "tid"));
    pack_text(out, text_of(json_object_get(other, "thread")));
    /* The outermost frames are those with which every thread starts. */
    size_t first = json_is_true(json_object_get(stack_of(other, stacks), "whole")) && depth > 1 &&
                   frame_is_libc(json_array_get(frames, 1));
    while (first < depth && frame_is_libc(json_array_get(frames, first)))
        first++;
    pack_array(out, depth - first);
    for (size_t i = first; i < depth; i++)
        pack_text(out, frame_function(json_array_get(frames, i)));
    recall_captured(recall, (uint32_t)number_at(other, "pid"), (uint32_t)number_at(other, "tid"),
                    number_at(other, "time_ns"), out);
}

static void wait_write(struct buffer *out, const struct placing *placing,
                       const struct wait_sum *sum)
{
    const json_t *on = json_object_get(sum->longest.sighting, "on");
    pack_array(out, 8);
    pack_optional(out, sum->place != placing->root, sum->place);
    pack_text(out, text_of(json_object_get(sum->longest.sighting, "syscall")));
    pack_array(out, json_array_size(on));
    for (size_t i = 0; i < json_array_size(on); i++)
        pack_text(out, text_of(json_array_get(on, i)));
    pack_uint64(out, sum->count);
    pack_uint64(out, sum->ns);
    other_write(out, sum->longest, "holder", placing->recall);
    other_write(out, sum->longest_woken, "woken_by", placing->recall);
    pack_optional(out, sum->is_estimate, sum->seen_ns);
}

static void sampled_write(struct buffer *out, const struct placing *placing,
                          const struct sampled *sampled)
{
    const struct place *place = &placing->places[sampled->place];
    pack_array(out, 6);
    pack_optional(out, sampled->place != placing->root, sampled->place);
    pack_optional(out, sampled->parent != ID_NONE, sampled->parent);
    pack_text(out, frame_function(sampled->frame));
    pack_text(out, json_string_value(json_array_get(sampled->frame, 1)));
    const uint64_t *const times[] = {sampled->total_ns, sampled->self_ns};
    for (size_t i = 0; i < 2; i++)
        pack_uint64(out, fitted_ns(place, RUNNING, times[i][RUNNING]) +
                             fitted_ns(place, WAITING, times[i][WAITING]));
}

static int longer_first(const void *left, const void *right)
{
    const struct wait_sum *a = left, *b = right;
    return COMPARE(b->ns, a->ns);
}

/*
 * Each wait has been given all the time between two passes at either of its ends. What the records
 * leave of that is shared out, and if it is much, the result is only an estimate.
 */
static void wait_fit(struct wait_sum *sum, const struct place *place)
{
    uint64_t doubt_ns = sum->ns - sum->seen_ns;
    uint64_t room_ns = excess(place->own_ns[WAITING], place->certain_ns);
    uint64_t all_doubt_ns = place->seen_ns[WAITING] - place->certain_ns;
    if (room_ns == 0)
        sum->ns = (uint64_t)((__uint128_t)sum->seen_ns * place->own_ns[WAITING] /
                             MAX(place->certain_ns, 1));
    else if (room_ns < all_doubt_ns)
        sum->ns = sum->seen_ns + (uint64_t)((__uint128_t)doubt_ns * room_ns / all_doubt_ns);
    sum->is_estimate = MIN(doubt_ns, room_ns) > MAX(sum->count * WAIT_SLACK_NS, sum->ns / 10);
}

static void causes_write(struct buffer *out, struct placing *placing)
{
    for (struct wait_sum *sum = placing->waits; sum < placing->waits + placing->wait_count; sum++)
        wait_fit(sum, &placing->places[sum->place]);
    qsort(placing->waits, placing->wait_count, sizeof *placing->waits, longer_first);
    while (placing->wait_count > 0 && placing->waits[placing->wait_count - 1].ns == 0)
        placing->wait_count--;
    pack_array(out, 2);
    pack_array(out, placing->wait_count);
    for (size_t i = 0; i < placing->wait_count; i++)
        wait_write(out, placing, &placing->waits[i]);
    pack_array(out, placing->sampled_count);
    for (size_t i = 0; i < placing->sampled_count; i++)
        sampled_write(out, placing, &placing->sampled[i]);
}

bool placing_write(struct buffer *out, struct process *process, uint32_t tid,
                   const struct call_row *call, const json_t *testimonies,
                   const struct recall_address *recall)
{
    struct placing *placing = allocated(malloc(sizeof *placing));
    placing->has_tree = call->tree != NULL;
    placing->start_ns = call->start_ns;
    placing->recall = recall;
    placing->root = call->tree ? (uint32_t)call->tree->node_count : 0;
    placing->places = places_make(process, call, placing->root);
    placing->wait_count = placing->sampled_count = 0;
    for (size_t i = 0; i < json_array_size(testimonies); i++) {
        const json_t *testimony = json_array_get(testimonies, i);
        const json_t *sightings = json_object_get(testimony, "sightings");
        for (size_t j = 0; j < json_array_size(sightings); j++) {
            const json_t *sighting = json_array_get(sightings, j);
            if (number_at(sighting, "tid") == tid &&
                number_at(sighting, "time_ns") - call->start_ns <= call->duration_ns)
                sighting_place(placing, sighting, json_object_get(testimony, "stacks"));
        }
    }
    bool has_causes = placing->wait_count > 0 || placing->sampled_count > 0;
    if (has_causes)
        causes_write(out, placing);
    free(placing->places);
    free(placing);
    return has_causes;
}
