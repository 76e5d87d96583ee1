#include "xrayctl/source/witness/testimony.h"

#include <inttypes.h>
#include <unistd.h>

#include "xrayctl/base/json.h"
#include "xrayctl/base/message.h"

enum { FRAMES_MAX = 256 };
#define NO_PROC ID_NONE

struct testifying {
    struct lookout *lookout;
    uint32_t proc; /* The process that `image` is of. */
    struct image *image;
    struct key_map stack_indexes; /* By a stack's process and addresses: its index, plus 1. */
    size_t stack_count;
    struct buffer stacks;
};

/* Holds the process's image, which the lookout may let go of meanwhile. */
static struct image *image_choose(struct testifying *testifying, uint32_t proc)
{
    if (testifying->proc == proc)
        return testifying->image;
    struct lookout *lookout = testifying->lookout;
    pthread_mutex_lock(&lookout->lock);
    image_release(&lookout->context.images, testifying->image);
    struct watched_process *process = lookout_process(lookout, proc);
    if (process)
        watched_process_refresh(&lookout->context, process);
    testifying->proc = proc;
    testifying->image = process ? process->image : NULL;
    if (testifying->image) {
        testifying->image->user_count++;
        /* The process that it was made from may have ended. */
        dup2(process->target.memory_fd, testifying->image->target.memory_fd);
    }
    pthread_mutex_unlock(&lookout->lock);
    return testifying->image;
}

/* Each frame is [function, library or null, where the function starts or 0 if it is inlined]. */
static void frames_put(struct buffer *out, struct image *image, uint64_t address)
{
    struct buffer frames = {0}, name = {0};
    frames_at(&image->reader.namer, address, &frames);
    uint64_t start = image_function_start(image, address);
    const struct mapping *program = target_mapping(&image->target, image->target.headers);
    for (size_t at = 0; at < frames.size; at += sizeof(struct stack_frame)) {
        const struct stack_frame *frame = (const void *)(frames.data + at);
        bool is_nameless =
            !frame->is_inlined && start != 0 && strncmp(frame->function, "@(", 2) == 0;
        if (is_nameless)
            text_printf(&name, "@(%" PRIx64 ")", start);
        bool is_library = frame->object && !(program && strcmp(frame->object, program->path) == 0);
        json_array_begin(out, NULL);
        json_key_string(out, NULL, is_nameless ? text_finish(&name) : frame->function);
        json_key_string(out, NULL, is_library ? basename(frame->object) : NULL);
        json_key_u64(out, NULL, frame->is_inlined ? 0 : start ? start : 1);
        json_array_end(out);
    }
    buffer_release(&frames);
    buffer_release(&name);
}

static void stack_put(struct testifying *testifying, const struct sighting *sighting,
                      struct buffer *out)
{
    struct image *image = sighting->copy.known ? image_choose(testifying, sighting->proc) : NULL;
    if (!image)
        return;
    bool is_whole = image_unwind(image, &sighting->copy);
    struct buffer *key = &image->reader.unwinder.addresses;
    size_t count = key->size / sizeof(uint64_t);
    buffer_append(key, &image->key, sizeof image->key);
    buffer_check(key);
    struct key_entry *entry = key_map_enter(&testifying->stack_indexes, key->data, key->size);
    if (!entry->value) {
        entry->value = (void *)++testifying->stack_count;
        json_object_begin(&testifying->stacks, NULL);
        json_key_flag(&testifying->stacks, "whole", is_whole && count <= FRAMES_MAX);
        json_array_begin(&testifying->stacks, "frames");
        for (size_t i = count < FRAMES_MAX ? count : FRAMES_MAX; i-- > 0;)
            frames_put(&testifying->stacks, image, ((const uint64_t *)key->data)[i]);
        json_array_end(&testifying->stacks);
        json_object_end(&testifying->stacks);
    }
    json_key_u64(out, "stack", (size_t)entry->value - 1);
}

static void other_put(struct testifying *testifying, const char *key, const struct sighting *other,
                      uint64_t boot_ns, struct buffer *out)
{
    if (other->tid == 0)
        return;
    json_object_begin(out, key);
    json_key_u64(out, "pid", (uint64_t)other->pid);
    json_key_u64(out, "tid", (uint64_t)other->tid);
    json_key_string(out, "thread", other->thread);
    json_key_u64(out, "time_ns", other->time_ns + boot_ns);
    stack_put(testifying, other, out);
    json_object_end(out);
}

static void cause_put(struct testifying *testifying, const struct sighting *wait,
                      struct buffer *out)
{
    const struct wait_cause *cause = &wait->cause;
    json_key_string(out, "syscall", cause->syscall);
    json_key_u64(out, "count", wait->count);
    json_key_u64(out, "seen_ns", wait->seen_ns);
    json_key_flag(out, "began_unseen", wait->began_unseen);
    json_array_begin(out, "on");
    for (size_t at = 0; at < cause->on.size; at += strlen((char *)cause->on.data + at) + 1)
        json_key_string(out, NULL, (char *)cause->on.data + at);
    if (cause->lock != 0) {
        struct buffer name = {0};
        struct image *image = image_choose(testifying, wait->proc);
        wait_cause_name_lock(image ? &image->reader.namer : NULL, cause->lock, &name);
        json_key_string(out, NULL, text_finish(&name));
        buffer_release(&name);
    }
    json_array_end(out);
}

static void findings_put(struct testifying *testifying, const struct findings *findings,
                         uint64_t boot_ns, struct buffer *out)
{
    json_array_begin(&testifying->stacks, NULL);
    json_array_begin(out, "sightings");
    for (size_t i = 0; i < findings->own.count; i++) {
        const struct sighting *sighting = &findings->own.items[i];
        json_object_begin(out, NULL);
        json_key_u64(out, "tid", (uint64_t)sighting->tid);
        json_key_u64(out, "time_ns", sighting->time_ns + boot_ns);
        json_key_u64(out, "ns", sighting->ns);
        stack_put(testifying, sighting, out);
        if (sighting->kind == SIGHTING_WAITING)
            cause_put(testifying, sighting, out);
        other_put(testifying, "holder", &findings->holders.items[i], boot_ns, out);
        other_put(testifying, "woken_by", &findings->wakers.items[i], boot_ns, out);
        json_object_end(out);
    }
    json_array_end(out);
    json_array_end(&testifying->stacks);
    json_key(out, "stacks");
    buffer_append(out, testifying->stacks.data, testifying->stacks.size);
}

size_t testimony_write(struct buffer *out, struct lookout *lookout, uint32_t proc, pid_t tid,
                       uint64_t from_ns, uint64_t to_ns)
{
    pthread_mutex_lock(&lookout->lock);
    struct findings findings = lookout_collect(lookout, proc, tid, from_ns, to_ns);
    const struct watched_process *process = lookout_process(lookout, proc);
    uint64_t boot_ns = clock_boot_ns(), first_ns = UINT64_MAX, last_ns = 0;
    size_t count = findings.own.count;
    for (const struct sighting *at = findings.own.items; at < findings.own.items + count; at++) {
        first_ns = at->time_ns < first_ns ? at->time_ns : first_ns;
        last_ns = at->time_ns > last_ns ? at->time_ns : last_ns;
    }
    json_object_begin(out, NULL);
    json_key_u64(out, "pid", process ? (uint64_t)process->pid : 0);
    json_key_u64(out, "from_ns", count > 0 ? first_ns + boot_ns : 0);
    json_key_u64(out, "to_ns", count > 0 ? last_ns + boot_ns : 0);
    if (process && process->target.error[0])
        json_key_string(out, "problem", process->target.error);
    json_key_flag(out, "is_thin", lookout->is_thin);
    json_key_flag(out, "lacks_wakers", !lookout->context.rights.may[PERF_WAKING]);
    pthread_mutex_unlock(&lookout->lock);

    struct testifying testifying = {.lookout = lookout, .proc = NO_PROC};
    findings_put(&testifying, &findings, boot_ns, out);
    json_row_end(out);
    buffer_check(out);
    image_choose(&testifying, NO_PROC);
    key_map_release(&testifying.stack_indexes, NULL);
    buffer_release(&testifying.stacks);
    findings_release(&findings);
    return count;
}
