#include "xrayctl/model/saved_causes.h"

#include <inttypes.h>
#include <stdlib.h>

#include "xrayctl/base/describe.h"
#include "xrayctl/base/message.h"

enum { WAKER_FRAMES_SHOWN = 3, ALSO_SHOWN = 2 };

/* Its innermost frames, after the function that is being explained if it was in that too. */
static void other_put(struct buffer *out, const struct other_thread_row *other, uint32_t own_pid,
                      const char *function, size_t frames_shown)
{
    if (other->pid == own_pid) {
        text_printf(out, "thread %" PRIu32, other->tid);
    } else {
        text_name(out, other->name);
        text_printf(out, "[%" PRIu32 "]", other->pid);
    }
    size_t first = other->depth > frames_shown ? other->depth - frames_shown : 0, at = first;
    while (at > 0 && strcmp(other->stack[at - 1], function) != 0)
        at--;
    text_put(out, other->depth > 0 ? " in " : "");
    if (at > 0) {
        text_name(out, function);
        text_put(out, at < first ? " > ... > " : " > ");
    }
    for (size_t i = first; i < other->depth; i++) {
        text_put(out, i > first ? " > " : "");
        text_name(out, other->stack[i]);
    }
}

void wait_put_cause(struct buffer *out, const struct wait_row *wait, uint32_t pid,
                    const char *function)
{
    static const char *const others[][2] = {{"(page fault)", "in a page fault"},
                                            {"(stopped)", "while stopped"},
                                            {"(cpu quota)", "by the CPU quota of"}};
    const char *words = wait->holder ? "on mutex" : NULL;
    for (size_t i = 0; i < sizeof others / sizeof *others; i++)
        words = strcmp(wait->syscall, others[i][0]) == 0 ? others[i][1] : words;
    text_put(out, words ? words : "in ");
    text_name(out, words ? "" : wait->syscall);
    for (size_t i = 0; i < wait->on_count && i <= ALSO_SHOWN; i++) {
        text_put(out, i == 0 ? (strncmp(wait->on[0], "a ", 2) == 0 ? ", on " : " ") : " or ");
        text_name(out, i < ALSO_SHOWN || wait->on_count == i + 1 ? wait->on[i] : "others");
    }
    if (wait->count > 1)
        text_printf(out, ", %s times", text_count(wait->count).text);
    if (wait->holder) {
        text_put(out, ", held by ");
        other_put(out, wait->holder, pid, function, 1);
    }
}

static char *text_keep(struct saved_causes *causes, struct buffer *text)
{
    char *kept = allocated(strdup(text_finish(text)));
    causes->size_bytes += text->size + 1;
    buffer_release(text);
    return kept;
}

static void wait_save(struct saved_causes *causes, const struct wait_row *wait, uint32_t pid,
                      const char *function)
{
    struct buffer cause = {0}, others = {0}, syscall = {0}, stack = {0};
    const struct other_thread_row *other = wait->holder ? wait->holder : wait->woken_by;
    for (size_t i = other ? other->depth : 0; i-- > 0;)
        text_printf(&stack, "%s\n", other->stack[i]);
    text_name(&syscall, wait->syscall);
    wait_put_cause(&cause, wait, pid, function);
    if (wait->is_estimate && wait->seen_ns > 0)
        text_printf(&cause, " (estimate: seen for %s)", text_duration(wait->seen_ns, false).text);
    else if (wait->is_estimate)
        text_put(&cause, " (estimate: only glimpsed)");
    if (wait->holder)
        describe_captured(&others, wait->holder->captured, "its ", "\n");
    if (wait->woken_by && !(wait->holder && wait->holder->tid == wait->woken_by->tid)) {
        text_put(&others, "woken by ");
        other_put(&others, wait->woken_by, pid, function, WAKER_FRAMES_SHOWN);
        text_char(&others, '\n');
        describe_captured(&others, wait->woken_by->captured, "its ", "\n");
    }
    causes->waits[causes->wait_count++] = (struct saved_wait){wait->node,
                                                              wait->off_cpu_ns,
                                                              text_keep(causes, &cause),
                                                              text_keep(causes, &others),
                                                              text_keep(causes, &syscall),
                                                              other ? other->pid : 0,
                                                              other ? other->tid : 0,
                                                              text_keep(causes, &stack)};
}

struct saved_causes saved_causes_make(struct process *process, const struct call_row *call)
{
    const struct cause_rows *rows = &call->causes;
    struct saved_causes causes = {0};
    if (rows->wait_count + rows->sampled_count == 0)
        return causes;
    causes.waits = allocated(calloc(rows->wait_count + 1, sizeof *causes.waits));
    causes.samples = allocated(calloc(rows->sampled_count + 1, sizeof *causes.samples));
    causes.size_bytes =
        rows->wait_count * sizeof *causes.waits + rows->sampled_count * sizeof *causes.samples;
    for (size_t i = 0; i < rows->wait_count; i++)
        wait_save(&causes, &rows->waits[i], process->pid,
                  process_function(process, call->func_id)->name);
    for (size_t i = 0; i < rows->sampled_count; i++) {
        const struct sampled_row *row = &rows->sampled[i];
        struct buffer function = {0}, library = {0};
        text_name(&function, row->function);
        text_name(&library, row->library ? row->library : "");
        causes.samples[causes.sample_count++] = (struct saved_sample){row->node,
                                                                      row->parent,
                                                                      row->total_ns,
                                                                      row->self_ns,
                                                                      text_keep(&causes, &function),
                                                                      text_keep(&causes, &library)};
    }
    return causes;
}

void saved_causes_release(struct saved_causes *causes)
{
    for (size_t i = 0; i < causes->wait_count; i++) {
        free(causes->waits[i].cause);
        free(causes->waits[i].others);
        free(causes->waits[i].syscall);
        free(causes->waits[i].other_stack);
    }
    for (size_t i = 0; i < causes->sample_count; i++) {
        free(causes->samples[i].function);
        free(causes->samples[i].library);
    }
    free(causes->waits);
    free(causes->samples);
}
