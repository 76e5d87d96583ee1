#include "xrayctl/source/witness/thread_watch.h"

#include <fcntl.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "proto/base/numbers.h"
#include "xrayctl/base/key_map.h"
#include "xrayctl/base/message.h"
#include "xrayctl/source/process/helper.h"

enum {
    STACK_COPY_BYTES = (32 << 10) - 8,
    /* A ring takes locked memory, so it goes when its thread is idle. */
    IDLE_NS = 1000000000,
    /* After a wait this long, a thread can afford to learn who ends it, whatever its credit. */
    LONG_WAIT_NS = 10000000,
    CROWD_MIN = WAKERS_LISTED_MAX / 4,
    REFRESH_AGAIN_NS = 50000000,
};

/*
 * What perf events cost a thread, in a virtual machine: for each of its turns on a CPU, and for
 * each event. A thread earns credit by running, and its events are off while it is in debt.
 */
static const double TURN_COST_NS[] = {[PERF_RUNNING] = 2500, [PERF_WAKING] = 0};
static const double EVENT_COST_NS[] = {[PERF_RUNNING] = 8000, [PERF_WAKING] = 3000};
static const double CREDIT_MAX_NS = 300000, DEBT_MAX_NS = 40000;
/* As in the budget, one that is nearly idle counts as using this much of a core. */
static const double LOAD_MIN = 0.05;

void watched_process_refresh(struct watch_context *context, struct watched_process *process)
{
    struct target *target = &process->target, fresh;
    uint64_t now_ns = clock_ns(CLOCK_MONOTONIC);
    if (now_ns - process->refreshed_ns < REFRESH_AGAIN_NS)
        return;
    process->refreshed_ns = now_ns;
    /* Its memory reads as empty once the pid is another program's. */
    if ((target->mapping_count > 0 && pread(target->memory_fd, &(char){0}, 1, 0) == 0) ||
        !target_open(&fresh, process->pid))
        return;
    target_close(target);
    *target = fresh;
    struct image *image = image_acquire(&context->images, target);
    if (image) {
        image_release(&context->images, process->image);
        process->image = image;
    }
}

static int thread_file_open(const struct thread_watch *thread, const char *name)
{
    char path[32];
    snprintf(path, sizeof path, "%d/%s", thread->tid, name);
    return openat(thread->process->tasks_fd, path, O_RDONLY | O_CLOEXEC);
}

struct thread_watch *thread_watch_new(struct watch_context *context,
                                      struct watched_process *process, pid_t tid)
{
    /* It starts in debt, so that one which lasts only a moment gets no perf events. */
    struct thread_watch thread = {.process = process, .tid = tid, .credit_ns = {-1, -1}};
    thread.call_fd = thread_file_open(&thread, "syscall");
    /* The kernel checks the right to ptrace at each read. */
    if (thread.call_fd < 0 || read(thread.call_fd, &(char){0}, 1) < 0 ||
        (thread.counts_fd = thread_file_open(&thread, "schedstat")) < 0) {
        if (thread.call_fd >= 0)
            close(thread.call_fd);
        return NULL;
    }
    thread.inner_tid = thread_inner_tid(tid);
    memcpy(thread.name, thread_status_read(tid).name, sizeof thread.name);
    return id_map_keep(&context->threads, (uint64_t)tid,
                       memcpy(allocated(malloc(sizeof thread)), &thread, sizeof thread));
}

static void wait_end(struct watch_context *context, struct thread_watch *thread)
{
    if (thread->is_waiting) {
        sightings_add(&context->sightings, &thread->wait);
        thread->wait_ended_ns = thread->wait.end_ns;
        thread->ended_wait_ns = thread->wait.ns;
    }
    thread->is_waiting = false;
}

void thread_watch_free(struct watch_context *context, struct thread_watch *thread)
{
    wait_end(context, thread);
    thread_watch_take_samples(context, thread);
    thread_watches_take_wakers(context);
    perf_stream_close(&thread->samples);
    close(thread->counts_fd);
    close(thread->call_fd);
    if (id_map_get(&context->threads, (uint64_t)thread->tid) == thread)
        id_map_remove(&context->threads, (uint64_t)thread->tid);
    free(thread);
}

struct sighting thread_watch_sighting(const struct thread_watch *thread, enum sighting_kind kind,
                                      uint64_t time_ns)
{
    struct sighting sighting = {kind,
                                thread->process->proc,
                                thread->process->pid,
                                thread->tid,
                                .time_ns = time_ns,
                                .end_ns = time_ns,
                                .sure_until_ns = time_ns,
                                .count = 1};
    memcpy(sighting.thread, thread->name, sizeof sighting.thread);
    return sighting;
}

/* "CPU_NS DELAY_NS TURNS" */
static bool counts_read(const struct thread_watch *thread, uint64_t *cpu_ns, uint64_t *turn_count)
{
    char text[96] = "", *at = text;
    if (pread(thread->counts_fd, text, sizeof text - 1, 0) <= 0)
        return false;
    *cpu_ns = strtoull(at, &at, 10);
    *turn_count = strtoull(strchrnul(at + 1, ' '), NULL, 10);
    return true;
}

static bool is_asleep(const struct thread_watch *thread)
{
    char first = 'r'; /* Of "running". */
    return pread(thread->call_fd, &first, 1, 0) == 1 && first != 'r';
}

static bool has_same_pids(pid_t a, pid_t b)
{
    struct stat of_a, of_b;
    return stat(proc_path(a, "ns/pid").text, &of_a) == 0 &&
           stat(proc_path(b, "ns/pid").text, &of_b) == 0 && of_a.st_ino == of_b.st_ino;
}

/* A mutex in shared memory may be held by a thread of another process. */
static pid_t holder_find(const struct watch_context *context, const struct thread_watch *waiter,
                         pid_t inner_tid, bool is_shared)
{
    const struct thread_watch *other;
    for (size_t at = 0; inner_tid != 0 && (other = id_map_next(&context->threads, &at));)
        if (other->inner_tid == inner_tid &&
            (other->process == waiter->process ||
             (is_shared && has_same_pids(other->tid, waiter->tid))))
            return other->tid;
    return 0;
}

/* A mutex may pass through many hands while one thread waits. */
static void holder_follow(struct watch_context *context, struct thread_watch *thread)
{
    struct sighting *wait = &thread->wait;
    struct holding *now = &thread->holding;
    pid_t holder = wait_cause_read_holder(&thread->process->target, wait->cause.lock);
    if (holder != now->holder)
        *now = (struct holding){holder, .first_ns = clock_ns(CLOCK_MONOTONIC)};
    now->last_ns = MAX(now->first_ns, thread->pass_ns);
    if (holder == 0 || now->last_ns - now->first_ns <= wait->held.last_ns - wait->held.first_ns)
        return;
    if (holder != wait->held.holder)
        wait->other = holder_find(context, thread, holder, wait->cause.is_shared);
    wait->held = *now;
}

/* When sightings are thinned, a waking must last as long as the wait that it has ended. */
static uint64_t waking_weight_ns(const struct thread_watch *woken)
{
    return MAX(woken->wait.ns, woken->ended_wait_ns) + 1;
}

/* Stands for a waking that may have gone unseen, so that a later one is not taken for it. */
static void waking_miss(struct watch_context *context, const struct thread_watch *thread)
{
    uint64_t time_ns = thread->slept_ns;
    sightings_add(&context->sightings,
                  &(struct sighting){SIGHTING_WAKING, .time_ns = time_ns, .end_ns = time_ns,
                                     .ns = waking_weight_ns(thread), .other = thread->tid});
}

static void mappings_mind(struct watch_context *context, struct watched_process *process,
                          uint64_t pc)
{
    if (process->target.mapping_count == 0 || !target_mapping(&process->target, pc))
        watched_process_refresh(context, process);
}

/*
 * A server's idle workers may be hundreds. They all wait at one depth of their stacks, which start
 * at the same place in a page.
 */
static bool is_crowded(const struct watch_context *context, uint64_t sp)
{
    const struct thread_watch *other;
    size_t count = 0;
    for (size_t at = 0; count < CROWD_MIN && (other = id_map_next(&context->threads, &at));)
        count += other->is_waiting && (other->wait.copy.address - sp) % PAGE_SIZE == 0;
    return count == CROWD_MIN;
}

static void wait_begin(struct watch_context *context, struct thread_watch *thread)
{
    struct thread_call call;
    if (!thread_call_read(thread->tid, &call))
        return;
    mappings_mind(context, thread->process, call.pc);
    const struct target *target = &thread->process->target;
    struct thread_status status = thread_status_read(thread->tid);
    if (status.name[0])
        memcpy(thread->name, status.name, sizeof thread->name);

    struct sighting wait = thread_watch_sighting(thread, SIGHTING_WAITING, thread->pass_ns);
    wait.ns = thread->off_cpu_ns;
    thread->is_in_crowd = is_crowded(context, call.sp);
    wait.began_unseen = thread->off_cpu_ns == 0;
    wait.cause = wait_cause_read(target, thread->tid, status.state, &call, &context->sockets);
    uint64_t read_ns = clock_ns(CLOCK_MONOTONIC);
    wait.held = thread->holding = (struct holding){wait.cause.holder, read_ns, read_ns};
    wait.other = holder_find(context, thread, wait.cause.holder, wait.cause.is_shared);
    wait.copy =
        (struct thread_copy){.registers = {[REGISTER_SP] = call.sp, [REGISTER_PC] = call.pc},
                             .known = 1U << REGISTER_SP | 1U << REGISTER_PC,
                             .address = call.sp};
    uint8_t stack[STACK_COPY_BYTES];
    ssize_t size = pread(target->memory_fd, stack, sizeof stack, (off_t)call.sp);
    buffer_append(&wait.copy.stack, stack, size > 0 ? (size_t)size : 0);

    /* What was read holds only if the thread has not run meanwhile. */
    uint64_t cpu_ns = 0, turn_count = 0;
    thread->is_waiting =
        counts_read(thread, &cpu_ns, &turn_count) && turn_count == thread->turn_count;
    if (thread->is_waiting)
        thread->wait = wait;
    else
        sighting_release(&wait);
}

static void sampling_steer(struct watch_context *context, struct thread_watch *thread)
{
    double *credit_ns = &thread->credit_ns[PERF_RUNNING];
    if (thread->pass_ns - thread->ran_ns >= IDLE_NS || *credit_ns <= -DEBT_MAX_NS) {
        thread_watch_take_samples(context, thread);
        perf_stream_close(&thread->samples);
    } else if (!thread->samples.ring && *credit_ns >= 0) {
        int fd = perf_event_on(&context->rights, PERF_RUNNING, thread->tid, -1,
                               context->sample_period_ns);
        perf_stream_open(&thread->samples, PERF_RUNNING, fd);
        close(fd);
        *credit_ns -= thread->samples.ring ? 0 : DEBT_MAX_NS;
    }
}

static void events_steer(struct watch_context *context, struct thread_watch *thread,
                         double earned_ns, uint64_t turns)
{
    for (enum perf_kind kind = 0; kind < PERF_KIND_COUNT; kind++) {
        double credit_ns = thread->credit_ns[kind] + earned_ns - (double)turns * TURN_COST_NS[kind];
        thread->credit_ns[kind] = fmax(fmin(credit_ns, CREDIT_MAX_NS), -DEBT_MAX_NS);
    }
    if (context->rights.may[PERF_RUNNING] && context->sample_period_ns > 0)
        sampling_steer(context, thread);
    double credit_ns = thread->credit_ns[PERF_WAKING];
    thread->wants_wakers =
        (thread->wants_wakers && credit_ns > -DEBT_MAX_NS) ||
        (thread->is_waiting && (credit_ns >= 0 || thread->wait.ns >= LONG_WAIT_NS));
}

bool thread_watch_poll(struct watch_context *context, struct thread_watch *thread)
{
    uint64_t now_ns = clock_ns(CLOCK_MONOTONIC), cpu_ns = thread->cpu_ns, turn_count = 0;
    bool is_alive = counts_read(thread, &cpu_ns, &turn_count), is_first = thread->pass_ns == 0;
    uint64_t passed_ns = is_first ? 0 : now_ns - thread->pass_ns;
    uint64_t used_ns = is_first ? 0 : cpu_ns - thread->cpu_ns;
    uint64_t turns = is_first ? 0 : turn_count - thread->turn_count;
    uint64_t off_cpu_ns = passed_ns > used_ns ? passed_ns - used_ns : 0;
    thread->off_cpu_ns = off_cpu_ns + (turns == 0 && used_ns == 0 ? thread->off_cpu_ns : 0);
    thread->slept_ns = thread->is_waiting ? thread->wait.sure_until_ns : thread->slept_ns;
    thread->pass_ns = now_ns;
    thread->cpu_ns = cpu_ns;
    thread->turn_count = turn_count;
    if (thread->is_waiting) {
        thread->wait.ns += off_cpu_ns;
        thread->wait.end_ns = now_ns;
    }
    if (!is_alive)
        return false;
    if (thread->is_waiting && turns == 0) {
        thread->wait.seen_ns += off_cpu_ns;
        thread->wait.sure_until_ns = now_ns;
        if (thread->wait.cause.may_be_mutex)
            holder_follow(context, thread);
    } else if (thread->is_waiting) {
        if (turns > 1 && thread->listed_ns > thread->slept_ns)
            waking_miss(context, thread);
        wait_end(context, thread);
    }

    thread->unsampled_ns = thread->is_waiting ? 0 : thread->unsampled_ns + used_ns;
    bool is_running = !thread->is_waiting && (thread->is_stopped_by_us || !is_asleep(thread));
    thread->ran_ns = is_running ? now_ns : thread->ran_ns;
    if (!is_running || thread->running_since_ns == 0)
        thread->running_since_ns = is_running ? now_ns : 0;
    /* One that has had many turns is likely to be in another short wait. */
    if (!is_running && !thread->is_waiting && (turns <= 1 || turns * PASS_NS <= passed_ns))
        wait_begin(context, thread);
    events_steer(context, thread,
                 fmax((double)used_ns, LOAD_MIN * (double)passed_ns) * context->cost_share, turns);
    return true;
}

/* It was stopped wherever it ran, so its latest sample serves for its stack. */
void thread_watch_throttle(struct watch_context *context, const struct thread_watch *thread,
                           uint64_t throttled_ns)
{
    if (thread->running_since_ns == 0 || thread->off_cpu_ns < PASS_NS)
        return;
    struct sighting wait = thread_watch_sighting(thread, SIGHTING_WAITING, thread->pass_ns);
    wait.ns = wait.seen_ns =
        thread->off_cpu_ns + PASS_NS < throttled_ns ? thread->off_cpu_ns + PASS_NS : throttled_ns;
    char *group = thread->process->quota.group;
    wait.cause =
        (struct wait_cause){"(cpu quota)", .on = {(uint8_t *)group, .size = strlen(group) + 1}};
    const struct sightings *seen = &context->sightings;
    for (size_t i = seen->count; i-- > 0 && !wait.copy.known;)
        if (seen->items[i].tid == thread->tid && seen->items[i].kind == SIGHTING_RUNNING &&
            seen->items[i].time_ns >= thread->running_since_ns)
            wait.copy = seen->items[i].copy;
    sightings_add_copy(&context->sightings, &wait);
}

void thread_watch_take_samples(struct watch_context *context, struct thread_watch *thread)
{
    for (struct perf_sample sample;
         perf_stream_next(&thread->samples, &context->rights, &sample);) {
        thread->credit_ns[PERF_RUNNING] -= (double)sample.count * EVENT_COST_NS[PERF_RUNNING];
        if (sample.tid == 0)
            continue;
        struct sighting sighting = thread_watch_sighting(thread, SIGHTING_RUNNING, sample.time_ns);
        sighting.copy = sample.copy;
        sighting.ns = sample.count * context->sample_period_ns;
        mappings_mind(context, thread->process, sample.copy.registers[REGISTER_PC]);
        sightings_add(&context->sightings, &sighting);
    }
}

/* Of a waker that is not watched, only the ids and the name are kept. */
static struct sighting waker_sighting(struct watch_context *context, struct perf_sample *sample)
{
    const struct thread_watch *waker = id_map_get(&context->threads, (uint64_t)sample->tid);
    struct sighting sighting = {SIGHTING_WAKING, .pid = sample->pid, .tid = sample->tid,
                                .time_ns = sample->time_ns, .end_ns = sample->time_ns};
    if (!waker) {
        memcpy(sighting.thread, thread_status_read(sample->tid).name, sizeof sighting.thread);
        /* It only stops the thread for a moment, and the wait goes on. */
        if (strcmp(sighting.thread, HELPER_NAME) == 0)
            sighting.tid = 0;
        return sighting;
    }
    mappings_mind(context, waker->process, sample->copy.registers[REGISTER_PC]);
    sighting = thread_watch_sighting(waker, SIGHTING_WAKING, sample->time_ns);
    sighting.copy = sample->copy;
    sample->copy.stack = (struct buffer){0};
    return sighting;
}

void thread_watches_take_wakers(struct watch_context *context)
{
    const struct thread_watch *thread;
    bool may_have_lost = wakers_are_full(&context->wakers);
    for (size_t at = 0; may_have_lost && (thread = id_map_next(&context->threads, &at));)
        if (thread->wait_ended_ns == thread->pass_ns || (thread->is_waiting && !is_asleep(thread)))
            waking_miss(context, thread);
    for (struct perf_sample sample; wakers_next(&context->wakers, &context->rights, &sample);) {
        struct thread_watch *woken = id_map_get(&context->threads, (uint64_t)sample.woken);
        if (woken)
            woken->credit_ns[PERF_WAKING] -= (double)sample.count * EVENT_COST_NS[PERF_WAKING];
        /* Waking matters only if it ends a wait that was named. */
        if (woken && (woken->is_waiting || sample.time_ns <= woken->wait_ended_ns)) {
            struct sighting sighting = waker_sighting(context, &sample);
            sighting.other = woken->tid;
            sighting.ns = waking_weight_ns(woken);
            sightings_add(&context->sightings, &sighting);
        }
        buffer_release(&sample.copy.stack);
    }
}

static bool is_held_up(const struct thread_watch *thread)
{
    return thread->is_waiting && !thread->is_in_crowd;
}

void thread_watches_list_waiters(struct watch_context *context)
{
    struct thread_watch *thread;
    bool has_room = context->wakers.listed_count < WAKERS_LISTED_MAX, is_stale = false;
    for (size_t at = 0; (thread = id_map_next(&context->threads, &at));)
        is_stale |= thread->is_listed ? !thread->wants_wakers
                                      : thread->wants_wakers && (has_room || is_held_up(thread));
    if (!is_stale || !context->rights.may[PERF_WAKING])
        return;
    pid_t tids[WAKERS_LISTED_MAX];
    size_t count = 0;
    for (int is_second = 0; is_second < 2; is_second++) {
        for (size_t at = 0; (thread = id_map_next(&context->threads, &at));) {
            if (is_held_up(thread) == is_second)
                continue;
            thread->listed_ns = thread->is_listed ? thread->listed_ns : clock_ns(CLOCK_MONOTONIC);
            thread->is_listed = thread->wants_wakers && count < WAKERS_LISTED_MAX;
            if (thread->is_listed)
                tids[count++] = thread->tid;
        }
    }
    wakers_list(&context->wakers, &context->rights, tids, count);
}
