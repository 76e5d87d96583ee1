#include "xrayctl/source/attach/attachment.h"

#include <poll.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "xrayctl/base/signals.h"
#include "xrayctl/source/common/question.h"
#include "xrayctl/source/process/objects.h"

enum { PATIENCE_MS = 5000, FIRST_PAUSE_MS = 2, PAUSE_MAX_MS = 200 };

enum presence { NO_DAEMON, NOT_CONNECTED, CONNECTED };

struct search {
    pid_t pid;
    enum presence presence;
};

static void search_take(void *context, struct process *process, const struct frame *frame)
{
    (void)process;
    struct search *search = context;
    if (frame->type == FRAME_PROCESS && frame->pid == (uint32_t)search->pid &&
        !frame->process.replayed)
        search->presence = CONNECTED;
}

/* Asks the daemon in `dir`, or the running one. Unless there is none, notes where it is. */
static enum presence presence_ask(struct attachment *attachment, const char *dir)
{
    struct connection connection;
    struct search search = {attachment->pid, NOT_CONNECTED};
    if (!question_ask(&connection, dir, &(struct request){.op = "ps"}, search_take, &search))
        return NO_DAEMON;
    snprintf(attachment->dir, sizeof attachment->dir, "%.107s", connection.dir);
    return search.presence;
}

/* The process names the directory, so it is trusted only if nobody else could have made it. */
static bool join_other_daemon(struct attachment *attachment, const char *dir)
{
    struct attachment other = *attachment;
    struct stat status;
    if (lstat(dir, &status) != 0 || !S_ISDIR(status.st_mode) || status.st_uid != geteuid() ||
        (status.st_mode & (S_IWGRP | S_IWOTH)) || presence_ask(&other, dir) != CONNECTED)
        return false;
    other.is_running_daemon &= strcmp(other.dir, attachment->dir) == 0;
    *attachment = other;
    return true;
}

static bool pause_for(uint64_t *pause_ms)
{
    poll(NULL, 0, (int)*pause_ms);
    *pause_ms = *pause_ms * 2 < PAUSE_MAX_MS ? *pause_ms * 2 : PAUSE_MAX_MS;
    return !signals_interrupted();
}

static bool await_listing(struct attachment *attachment, struct target *target)
{
    uint64_t deadline_ms = clock_now_ms() + PATIENCE_MS;
    uint64_t pause_ms = FIRST_PAUSE_MS;
    while (presence_ask(attachment, attachment->dir) != CONNECTED)
        if (attachment_has_ended(attachment) || clock_left_ms(deadline_ms) == 0 ||
            !pause_for(&pause_ms))
            return target_fail(target,
                               "it has connected, but the daemon does not list it. It may "
                               "have ended, or be hidden from you, or the daemon may be full");
    return true;
}

static bool plans_prepare(struct attachment *attachment, struct target *target)
{
    struct plan_keeper *keeper = &attachment->keeper;
    if (!plan_keeper_prepare(keeper, target))
        return false;
    plans_say(&keeper->plans, attachment->source, &keeper->said);
    return !keeper->plans.outcome.is_hopeless ||
           target_fail(target, "there would be nothing to show");
}

static enum attach_outcome invite_once(struct attachment *attachment, struct target *target)
{
    struct invite_result result = {0};
    if (!target_open(target, attachment->pid))
        return ATTACH_FORBIDDEN;
    if (!plans_prepare(attachment, target)) {
        target_close(target);
        return ATTACH_FAILED;
    }
    int plans_fd = attachment->keeper.plans.fd;
    bool is_accepted = invite(target, attachment->dir, plans_fd, &result);
    target_close(target);
    if (result.has_loaded && !attachment->has_member)
        source_say(attachment->source, "loaded the producer library into %s[%d]", target->name,
                   target->pid);
    if (is_accepted)
        return await_listing(attachment, target) ? ATTACH_DONE : ATTACH_FAILED;
    bool has_plans = plans_fd < 0 || result.other_dir[0];
    if ((has_plans && presence_ask(attachment, attachment->dir) == CONNECTED) ||
        (result.other_dir[0] && !attachment->has_member &&
         join_other_daemon(attachment, result.other_dir)))
        return ATTACH_DONE;
    return result.is_passing ? ATTACH_NOT_NOW : ATTACH_FAILED;
}

static bool invite_patiently(struct attachment *attachment, struct target *target)
{
    uint64_t deadline_ms = clock_now_ms() + PATIENCE_MS;
    for (uint64_t pause_ms = FIRST_PAUSE_MS;;) {
        enum attach_outcome outcome = invite_once(attachment, target);
        if (outcome != ATTACH_NOT_NOW || clock_left_ms(deadline_ms) == 0 || !pause_for(&pause_ms))
            return outcome == ATTACH_DONE;
    }
}

enum attach_outcome attachment_try(struct attachment *attachment, pid_t pid, struct target *target)
{
    attachment->pid = pid;
    debug_offer_make(&attachment->offer, attachment->dir, pid);
    enum attach_outcome outcome = ATTACH_NOT_NOW;
    if (presence_ask(attachment, attachment->dir) != CONNECTED) {
        outcome = invite_once(attachment, target);
    } else {
        *target = (struct target){.pid = pid, .name = "process"};
        target_fail(target, "it is connected, but the daemon does not take it for one of the "
                            "service. It may have lost its parent before it connected");
    }
    attachment->pid = 0;
    attachment->has_member |= outcome == ATTACH_DONE;
    return outcome;
}

bool attachment_add_plans(struct attachment *attachment, pid_t pid)
{
    const struct plan_outcome *outcome = &attachment->keeper.plans.outcome;
    struct target target;
    bool is_open = target_open(&target, pid);
    bool is_done = is_open && plans_prepare(attachment, &target);
    target_close(&target);
    if (is_open && outcome->is_hopeless)
        return false;
    /* Its executable has had its plan since it was attached to. */
    if (is_done && outcome->has_choices) {
        pid_t own = attachment->pid;
        attachment->pid = pid;
        is_done = outcome->has_named ? invite_patiently(attachment, &target)
                                     : invite_once(attachment, &target) == ATTACH_DONE;
        attachment->pid = own;
    }
    if (!is_done && (is_open ? outcome->has_named : attachment->keeper.wishes.libraries.count > 0))
        source_say(attachment->source, "what has no sleds in %s[%d] is left out: %s", target.name,
                   pid, target.error);
    return true;
}

static bool library_plan(struct attachment *attachment, struct target *target, uint64_t bias,
                         const char **name)
{
    struct object_cursor object = {0};
    while (objects_next(target, &object) && object.bias != bias)
        continue;
    if (object.bias != bias) {
        *name = "a library";
        return target_fail(target, "it was unloaded again before xrayctl could look at it");
    }
    if (id_map_get(&attachment->unwanted, object.file->inode))
        return true;
    *name = basename(object.file->path);
    struct plans plans;
    struct plan_order order = {&attachment->keeper.wishes, ROLE_BYSTANDER, .is_starting = true,
                               .biases = {.data = (uint8_t *)&bias, .size = sizeof bias}};
    bool is_done = plans_make(&plans, target, &order);
    plans_say(&plans, attachment->source, &attachment->keeper.said);
    if (is_done && plans.fd < 0) {
        id_map_keep(&attachment->unwanted, object.file->inode, attachment);
        *name = NULL;
    }
    struct invite_result result = {.is_passing = plans.fd >= 0};
    uint64_t deadline_ms = clock_now_ms() + PATIENCE_MS, pause_ms = FIRST_PAUSE_MS;
    while (result.is_passing &&
           !(is_done = invite(target, attachment->dir, plans.fd, &result) || result.other_dir[0]))
        result.is_passing &= clock_left_ms(deadline_ms) > 0 && pause_for(&pause_ms);
    plans_release(&plans);
    return is_done;
}

void attachment_add_library(struct attachment *attachment, pid_t pid, uint64_t bias)
{
    struct target target;
    const char *name = NULL;
    struct buffer note = {0};
    if (target_open(&target, pid)) {
        bool is_done = library_plan(attachment, &target, bias, &name);
        if (name)
            text_printf(&note, "%s has loaded %s, whose calls are %s%s%c", target.name, name,
                        is_done ? "traced from now on" : "left out: ", is_done ? "" : target.error,
                        0);
    }
    plans_say(&(struct plans){.notes = note}, attachment->source, &attachment->keeper.said);
    buffer_release(&note);
    target_close(&target);
}

static bool connect_process(struct attachment *attachment, enum presence presence)
{
    if (presence == NO_DAEMON) {
        private_daemon_stop(&attachment->daemon);
        if (!private_daemon_start(&attachment->daemon))
            return false;
        snprintf(attachment->dir, sizeof attachment->dir, "%s", attachment->daemon.dir);
    }
    if (attachment->pid && debug_offer_make(&attachment->offer, attachment->dir, attachment->pid))
        presence = presence_ask(attachment, attachment->dir);
    struct target target;
    if (attachment->pid != 0 && presence == CONNECTED)
        return attachment_add_plans(attachment, attachment->pid);
    if (attachment->pid == 0 || invite_patiently(attachment, &target))
        return true;
    if (signals_interrupted())
        return false;
    source_say(attachment->source, "cannot attach to %s[%d]: %s", target.name, target.pid,
               target.error);
    return false;
}

bool attachment_open(struct attachment *attachment, struct source *source,
                     const struct options *options)
{
    pid_t pid = options->follows_service ? 0 : options->pid;
    *attachment = (struct attachment){
        .source = source, .pid = pid, .pid_fd = pid ? (int)syscall(SYS_pidfd_open, pid, 0) : -1};
    plan_keeper_open(&attachment->keeper, options, pid ? ROLE_NAMED : ROLE_MEMBER);
    enum presence presence = presence_ask(attachment, options->dir);
    attachment->is_running_daemon = presence != NO_DAEMON;
    if (connect_process(attachment, presence))
        return true;
    attachment_close(attachment);
    return false;
}

bool attachment_renew(struct attachment *attachment)
{
    enum presence presence = presence_ask(attachment, attachment->dir);
    return (presence == NO_DAEMON && attachment->is_running_daemon) ||
           connect_process(attachment, presence);
}

void attachment_close(struct attachment *attachment)
{
    if (attachment->source && attachment->pid_fd >= 0)
        close(attachment->pid_fd);
    debug_offer_close(&attachment->offer);
    private_daemon_stop(&attachment->daemon);
    plan_keeper_close(&attachment->keeper);
    id_map_release(&attachment->unwanted, NULL);
    *attachment = (struct attachment){0};
}

bool attachment_has_ended(const struct attachment *attachment)
{
    return poll(&(struct pollfd){.fd = attachment->pid_fd, .events = POLLIN}, 1, 0) > 0;
}
