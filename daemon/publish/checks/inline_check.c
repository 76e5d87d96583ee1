#include "daemon/publish/checks/inline_check.h"

#include <stdio.h>

#include "daemon/base/tasks.h"
#include "proto/base/utf8.h"
#include "proto/filter/filter.h"
#include "proto/frames/frames.h"

enum { TABLES_MAX = 64, WARNINGS_MAX = 8, MATCH_STEPS_MAX = 200 * 1000 * 1000 };

struct reading {
    struct task task;
    size_t index;
    const struct symbols *symbols;
    struct buffer names;             /* A copy, since the request may end meanwhile. */
    const char *found[WARNINGS_MAX]; /* In `symbols`. */
    size_t found_count;
};

struct inline_check {
    struct recipients *recipients;
    struct buffer names; /* The request's globs that have no wildcard, terminated, end to end. */
    const struct symbols *tables[TABLES_MAX];
    struct reading *readings[TABLES_MAX]; /* NULL once done. */
    size_t table_count;
    size_t reading_count;
    size_t warning_count;
};

struct inline_check *inline_check_new(const struct request *request, struct recipients *recipients)
{
    struct inline_check *check = quota_alloc(NULL, sizeof *check);
    check->recipients = recipients;
    /* If there are any of the first kind, they end with the ones to explain. */
    const struct buffer *globs = request->terms.globs.functions.size > 0
                                     ? &request->terms.globs.functions
                                     : &request->terms.explained.functions;
    for (size_t at = 0, size; at < globs->size; at += size) {
        const char *glob = (const char *)globs->data + at;
        size = strlen(glob) + 1;
        if (strcspn(glob, "*?[") >= strcspn(glob, "("))
            buffer_append(&check->names, glob, size);
    }
    memory_require(!check->names.failed);
    return check;
}

void inline_check_free(struct inline_check *check)
{
    for (size_t i = 0; i < check->table_count; i++) {
        if (check->readings[i])
            task_abandon(&check->readings[i]->task);
        symbols_release(check->tables[i]);
    }
    buffer_release(&check->names);
    quota_free(NULL, check);
}

static bool is_named(const struct buffer *names, const char *function, int64_t *steps_left)
{
    for (size_t at = 0; function && at < names->size; at += strlen((char *)names->data + at) + 1)
        if (glob_matches_within((char *)names->data + at, function, steps_left))
            return true;
    return false;
}

static void reading_do(struct job *job)
{
    struct reading *reading = CONTAINER_OF(job, struct reading, task.job);
    const struct symbols *symbols = reading->symbols;
    const bool *is_inlined = NULL;
    int64_t steps_left = MATCH_STEPS_MAX;
    for (uint32_t i = 0;
         i < symbols->count && steps_left > 0 && reading->found_count < WARNINGS_MAX; i++) {
        if (!is_named(&reading->names, symbols->functions[i].name, &steps_left))
            continue;
        if (!is_inlined && !(is_inlined = symbols_find_inlined(symbols)))
            return;
        if (is_inlined[i])
            reading->found[reading->found_count++] = symbols->functions[i].name;
    }
}

static void warn(struct inline_check *check, const char *function)
{
    char name[200], text[sizeof name + 200];
    utf8_copy(name, sizeof name, function, strlen(function));
    snprintf(text, sizeof text,
             "%s is also inlined, and its calls in those places are not seen. To see all of them, "
             "declare it noinline",
             name);
    struct buffer out = {0};
    frame_write_notice(&out, "inlined", text);
    recipients_send(check->recipients, &out);
    check->warning_count++;
}

static void reading_finish(struct task *task)
{
    struct reading *reading = CONTAINER_OF(task, struct reading, task);
    struct inline_check *check = task->owner;
    for (size_t i = 0; check && i < reading->found_count && check->warning_count < WARNINGS_MAX;
         i++)
        warn(check, reading->found[i]);
    if (check) {
        check->readings[reading->index] = NULL;
        check->reading_count--;
    }
    symbols_release(reading->symbols);
    buffer_release(&reading->names);
    quota_free(NULL, reading);
}

void inline_check_add(struct inline_check *check, const struct symbols *symbols, struct user *user)
{
    if (check->names.size == 0 || !symbols->is_elf || check->table_count == TABLES_MAX)
        return;
    for (size_t i = 0; i < check->table_count; i++)
        if (check->tables[i] == symbols)
            return;
    struct reading *reading = quota_alloc(NULL, sizeof *reading);
    reading->task = (struct task){.job.run = reading_do, .finish = reading_finish, .owner = check};
    reading->index = check->table_count++;
    reading->symbols = symbols_retain(symbols);
    buffer_append(&reading->names, check->names.data, check->names.size);
    memory_require(!reading->names.failed);
    check->tables[reading->index] = symbols_retain(symbols);
    check->readings[reading->index] = reading;
    check->reading_count++;
    task_start(&reading->task, user);
}

bool inline_check_is_reading(const struct inline_check *check)
{
    return check->reading_count > 0;
}

bool inline_check_has_warned(const struct inline_check *check)
{
    return check->warning_count > 0;
}
