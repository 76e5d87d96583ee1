#include "xrayctl/model/contrast.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>

#include "proto/base/numbers.h"
#include "proto/filter/payload.h"
#include "xrayctl/base/describe.h"
#include "xrayctl/base/json.h"
#include "xrayctl/base/message.h"
#include "xrayctl/model/own_times.h"

enum { VALUES_LIMIT_BYTES = 64 << 20 };

/* The chance that it reports any value, if values have nothing to do with slowness. */
#define FALSE_ALARM_CHANCE 0.05

/* Adds the values of one call. */
struct tally {
    struct contrast *contrast;
    enum side side;
    uint64_t weight;
    struct buffer name; /* Of the value at hand. */
};

static void value_count(struct tally *tally, const msgpack_object *object)
{
    struct contrast *contrast = tally->contrast;
    struct buffer *text = &tally->name;
    size_t name_bytes = text->size;
    text_char(text, '\0');
    json_put_value(text, object);
    text_char(text, '\0');
    buffer_check(text);

    uint64_t hash = key_map_hash(text->data, text->size);
    struct shared_value *value = id_map_get(&contrast->values, hash);
    size_t bytes = sizeof *value + text->size;
    /* Once it is full it takes no new value from either side, so the counts that it has are whole.
     */
    if (!value && contrast->values_bytes < VALUES_LIMIT_BYTES) {
        value = id_map_enter(&contrast->values, hash, bytes);
        value->name = memcpy(value + 1, text->data, text->size);
        value->json = value->name + name_bytes + 1;
        contrast->values_bytes += bytes + ENTRY_OVERHEAD_BYTES;
    }
    uint64_t call = contrast->sides[SIDE_SLOW].given + contrast->sides[SIDE_USUAL].given;
    if (value && value->last_call != call) {
        value->count[tally->side] += tally->weight;
        value->last_call = call;
    }
    contrast->is_partial |= !value;
    text->size = name_bytes;
}

static void name_extend(struct buffer *name, const msgpack_object *key)
{
    const msgpack_object_str *text = &key->via.str;
    size_t plain = 0;
    while (plain < text->size && (isalnum((uint8_t)text->ptr[plain]) || text->ptr[plain] == '_'))
        plain++;
    text_char(name, '.');
    if (plain == text->size && plain > 0)
        buffer_append(name, text->ptr, text->size);
    else
        text_quoted(name, text->ptr, text->size);
}

/* NOLINTNEXTLINE(misc-no-recursion): msgpack-c unpacks 32 levels at most. */
static void values_count(struct tally *tally, const msgpack_object *object)
{
    size_t name_bytes = tally->name.size;
    if (object->type == MSGPACK_OBJECT_MAP) {
        for (uint32_t i = 0; i < object->via.map.size; i++, tally->name.size = name_bytes) {
            if (object->via.map.ptr[i].key.type != MSGPACK_OBJECT_STR)
                continue;
            name_extend(&tally->name, &object->via.map.ptr[i].key);
            values_count(tally, &object->via.map.ptr[i].val);
        }
    } else if (object->type != MSGPACK_OBJECT_NIL) {
        value_count(tally, object);
    }
}

static void field_count(struct tally *tally, const char *field, const msgpack_object *object)
{
    buffer_clear(&tally->name);
    text_put(&tally->name, field);
    values_count(tally, object);
}

/* As for a filter, a payload that was not described may still be JSON. */
static void event_count(struct tally *tally, const struct record_row *event)
{
    struct buffer packed = {0};
    msgpack_unpacked decoded;
    msgpack_unpacked_init(&decoded);
    msgpack_object text = {MSGPACK_OBJECT_STR,
                           .via.str = {(uint32_t)event->size, (const char *)event->payload}};
    bool is_json =
        !event->value && payload_decode(ENCODING_JSON, event->payload, event->size, &packed) &&
        msgpack_unpack_next(&decoded, (const char *)packed.data, packed.size, &(size_t){0}) ==
            MSGPACK_UNPACK_SUCCESS;
    field_count(tally, "data", event->value ? event->value : is_json ? &decoded.data : &text);
    msgpack_unpacked_destroy(&decoded);
    buffer_release(&packed);
}

static void call_count_values(struct tally tally, const struct call_row *call)
{
    if (call->captured)
        field_count(&tally, "captured", call->captured);
    if (call->arg_count > 0)
        field_count(&tally, "arg0",
                    &(msgpack_object){MSGPACK_OBJECT_POSITIVE_INTEGER, .via.u64 = call->args[0]});
    for (size_t i = 0; i < call->event_count; i++)
        event_count(&tally, &call->events[i]);
    buffer_release(&tally.name);
}

static void tree_add(struct contrast *contrast, enum side side, struct process *process,
                     const struct call_row *call, uint64_t weight)
{
    struct path_row root = {.func_id = call->func_id,
                            .count = 1,
                            .total_ns = call->duration_ns,
                            .self_ns = call->self_ns};
    size_t count = 1 + (call->tree ? call->tree->node_count : 0);
    uint32_t *places = allocated(calloc(count, sizeof *places));
    for (size_t i = 0; i < count; i++) {
        const struct path_row *row = i > 0 ? &call->tree->nodes[i - 1] : &root;
        places[i] = call_tree_add(
            &contrast->sides[side].tree,
            (struct tree_node){
                .symbol = names_symbol(&contrast->names, process, row->func_id),
                .parent = i == 0 ? ID_NONE : places[row->parent == ID_NONE ? 0 : row->parent + 1],
                .count = row->count * weight,
                .total_ns = row->total_ns * weight,
                .self_ns = row->self_ns * weight});
    }
    free(places);
}

static void functions_add(struct contrast *contrast, enum side side, struct process *process,
                          const struct call_row *call, uint64_t weight)
{
    size_t count;
    struct own_time *times = own_times_of(call, &count);
    for (const struct own_time *time = times; time < times + count; time++) {
        struct symbol *symbol = names_symbol(&contrast->names, process, time->func_id);
        struct function_times *sums = id_map_enter(&contrast->functions, symbol->id, sizeof *sums);
        if (!sums->symbol)
            *sums = (struct function_times){symbol, .slow_waits.is_known = true};
        sums->self_ns[side] += time->self_ns * weight;
        if (side == SIDE_SLOW)
            waits_add(&sums->slow_waits, time->waits);
    }
    free(times);
}

void contrast_add(struct contrast *contrast, enum side side, struct process *process,
                  const struct call_row *call, uint64_t weight)
{
    struct contrast_side *sums = &contrast->sides[side];
    /* One that is still running comes again when it ends. */
    if (call && call->end == CALL_RUNNING)
        return;
    sums->count += weight;
    if (!call)
        return;
    sums->given++;
    sums->weight += weight;
    sums->total_ns += call->duration_ns * weight;
    contrast->ticks |= time_form_of(process) == TIME_IN_TICKS;
    contrast->is_partial |= call->tree && call->tree->is_partial;
    tree_add(contrast, side, process, call, weight);
    functions_add(contrast, side, process, call, weight);
    call_count_values((struct tally){contrast, side, weight, {0}}, call);
}

static int by_growth(const void *left, const void *right)
{
    const struct function_times *a = *(struct function_times *const *)left,
                                *b = *(struct function_times *const *)right;
    return COMPARE(b->growth_ns, a->growth_ns);
}

struct function_times **contrast_differences(const struct contrast *contrast)
{
    struct function_times **list = allocated(calloc(contrast->functions.count + 1, sizeof(void *)));
    size_t count = 0;
    struct function_times *times;
    for (size_t at = 0; (times = id_map_next(&contrast->functions, &at));) {
        times->growth_ns = contrast_mean(contrast, SIDE_SLOW, times->self_ns[SIDE_SLOW]) -
                           contrast_mean(contrast, SIDE_USUAL, times->self_ns[SIDE_USUAL]);
        if (times->growth_ns > 0)
            list[count++] = times;
    }
    qsort(list, count, sizeof(void *), by_growth);
    return list;
}

static double log_choose(double all, double chosen)
{
    return lgamma(all + 1) - lgamma(chosen + 1) - lgamma(all - chosen + 1);
}

/*
 * Fisher's exact test, one-sided: if the calls that have the value were spread over both sides at
 * random, the chance that at least so many would be slow.
 */
static double chance_of(const struct contrast *contrast, const struct shared_value *value)
{
    uint64_t slow = contrast->sides[SIDE_SLOW].given, usual = contrast->sides[SIDE_USUAL].given;
    uint64_t having = value->count[SIDE_SLOW] +
                      (uint64_t)ceil(contrast_mean(contrast, SIDE_USUAL, value->count[SIDE_USUAL]) *
                                     (double)usual);
    double chance = 0;
    for (uint64_t count = value->count[SIDE_SLOW]; count <= slow && count <= having; count++)
        chance += exp(log_choose((double)slow, (double)count) +
                      log_choose((double)usual, (double)(having - count)) -
                      log_choose((double)(slow + usual), (double)having));
    return chance;
}

static int by_commonest(const void *left, const void *right)
{
    const struct shared_value *a = *(struct shared_value *const *)left,
                              *b = *(struct shared_value *const *)right;
    if (a->count[SIDE_SLOW] != b->count[SIDE_SLOW])
        return a->count[SIDE_SLOW] < b->count[SIDE_SLOW] ? 1 : -1;
    if (a->count[SIDE_USUAL] != b->count[SIDE_USUAL])
        return a->count[SIDE_USUAL] > b->count[SIDE_USUAL] ? 1 : -1;
    return strcmp(a->name, b->name);
}

struct shared_value **contrast_values(const struct contrast *contrast)
{
    struct shared_value **list = allocated(calloc(contrast->values.count + 1, sizeof(void *)));
    size_t tried = 0, count = 0;
    struct shared_value *value;
    for (size_t at = 0; (value = id_map_next(&contrast->values, &at));)
        if (value->count[SIDE_SLOW] > 1)
            list[tried++] = value;
    /* The more values there are to try, the less one coincidence means. */
    double candidates = (double)contrast->values.count;
    for (size_t i = 0; i < tried; i++) {
        value = list[i];
        if (contrast_mean(contrast, SIDE_SLOW, value->count[SIDE_SLOW]) >=
                1.5 * contrast_mean(contrast, SIDE_USUAL, value->count[SIDE_USUAL]) &&
            chance_of(contrast, value) * candidates < FALSE_ALARM_CHANCE)
            list[count++] = value;
    }
    list[count] = NULL;
    qsort(list, count, sizeof(void *), by_commonest);
    return list;
}

void contrast_release(struct contrast *contrast)
{
    for (size_t side = 0; side < SIDE_COUNT; side++)
        call_tree_release(&contrast->sides[side].tree);
    id_map_release(&contrast->functions, free);
    id_map_release(&contrast->values, free);
    names_release(&contrast->names);
}
