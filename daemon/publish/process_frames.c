#include "daemon/publish/process_frames.h"

#include "proto/frames/rows.h"

static const char *build_of(const struct functions *functions)
{
    for (unsigned i = 0; i < functions->object_count; i++)
        if (functions->objects[i].id_base == 0)
            return functions->objects[i].symbols->build;
    return NULL;
}

void process_write_state(const struct process *process, uint32_t proc, const char *state,
                         struct buffer *out)
{
    const struct catalog *catalog = &process->catalog;
    frame_write_process(out, &(struct frame_process){
                                 .origin = {proc, catalog->origin.pid},
                                 .uid = catalog->uid,
                                 .name = catalog->name,
                                 .state = state,
                                 .ppid = catalog->lineage.ancestors[0],
                                 .build = build_of(&catalog->functions),
                                 .cgroup = catalog->lineage.cgroups,
                                 .replayed = catalog->is_replay,
                                 .cut_off = process->is_cut_off,
                                 .functions = functions_count(&catalog->functions),
                                 .patched = process->patch.patched_count,
                                 .records = process->peer->counters[COUNTER_RECORDS],
                                 .lost = process->peer->counters[COUNTER_RECORDS_LOST],
                                 .lasted_ns = process->lasted_ns,
                                 .header = catalog_header(catalog),
                             });
}

void process_write_warnings(const struct process *process, const struct buffer *warnings,
                            uint32_t proc, struct buffer *out)
{
    for (size_t at = 0; at < warnings->size;) {
        const char *code = (const char *)warnings->data + at;
        const char *text = code + strlen(code) + 1;
        frame_write_warning(out, (struct frame_origin){proc, process->catalog.origin.pid}, code,
                            text);
        at += strlen(code) + 1 + strlen(text) + 1;
    }
}

void process_write_introduction(const struct process *process, uint32_t proc, struct buffer *out)
{
    const struct catalog *catalog = &process->catalog;
    process_write_state(process, proc, "started", out);
    frame_write_clock(out, proc, &catalog->timebase);
    for (size_t i = 0; i < catalog->event_types.capacity; i++) {
        const struct id_slot *slot = &catalog->event_types.slots[i];
        const struct event_type *type = slot->value;
        if (type)
            frame_write_event_type(out, proc, (uint16_t)slot->id, type->name, type->encoding);
    }
    for (size_t i = 0; i < catalog->thread_names.capacity; i++) {
        const struct id_slot *slot = &catalog->thread_names.slots[i];
        if (slot->value)
            frame_write_thread(out, proc, (uint32_t)slot->id, slot->value);
    }
}

void process_write_names(const struct function_set *set, size_t from, size_t to, uint32_t proc,
                         struct buffer *out)
{
    for (size_t ordinal = from; ordinal < to;) {
        size_t start = out->size;
        struct open_frame frame = frame_begin_names(out, proc);
        for (; ordinal < to && out->size - start < FRAME_FULL_BYTES; ordinal++) {
            const struct function *function = &set->functions->seen[ordinal];
            if (!set->chosen[ordinal])
                continue;
            row_write_name(out, function->id, function_name(function),
                           function->symbol ? function->symbol->address : 0,
                           functions_origin(set->functions, function));
            frame.row_count++;
        }
        frame_end(out, &frame);
        if (frame.row_count == 0)
            out->size = start;
    }
}

void process_write_mutes(const struct function_set *set, size_t ordinal_count,
                         struct frame_origin origin, struct buffer *out)
{
    uint32_t *ids = quota_alloc(NULL, ordinal_count * sizeof *ids);
    struct muting muting = {.time_ns = UINT64_MAX, .ids = ids};
    for (uint32_t ordinal = 0; ordinal < ordinal_count; ordinal++) {
        if (!function_set_is_muted(set, ordinal))
            continue;
        ids[muting.count++] = set->functions->seen[ordinal].id;
        if (set->mutes[ordinal].from_ns < muting.time_ns)
            muting.time_ns = set->mutes[ordinal].from_ns;
    }
    if (muting.count > 0)
        frame_write_muting(out, origin, &muting);
    quota_free(NULL, ids);
}
