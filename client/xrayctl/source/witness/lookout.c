#include "xrayctl/source/witness/lookout.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "proto/base/timebase.h"
#include "xrayctl/base/message.h"

enum {
    REST_PER_WORK = 20,
    BURST_NS = 400000000, /* It may fall behind with its rest by this much. */
    PAUSE_MAX_NS = 25000000,
    LIST_AGAIN_NS = 1000000000,
    /* So many threads, and so long a rest, are worth telling the user. */
    THIN_THREADS = 32,
    THIN_REST_NS = 4 * PASS_NS,
    FORGOTTEN_KEPT_NS = 2000000000,
};

/* The library's own thread only ever waits for work. */
static const char SENDER_NAME[] = "xrayd-sender";

struct watched_process *lookout_process(const struct lookout *lookout, uint32_t proc)
{
    struct watched_process *process = lookout->processes;
    while (process && process->proc != proc)
        process = process->next;
    return process;
}

static void threads_list(struct lookout *lookout, struct watched_process *process)
{
    struct buffer tids = {0};
    size_t count = target_threads(&(struct target){.pid = process->pid}, &tids);
    for (const pid_t *tid = (pid_t *)tids.data; count-- > 0; tid++) {
        const struct thread_watch *known = id_map_get(&lookout->context.threads, (uint64_t)*tid);
        if (known && known->process == process)
            continue;
        struct thread_watch *thread = thread_watch_new(&lookout->context, process, *tid);
        if (thread) {
            thread->next = process->threads;
            process->threads = thread;
            process->has_sender |= strcmp(thread->name, SENDER_NAME) == 0;
        } else if ((errno == EACCES || errno == EPERM) && !process->target.error[0]) {
            target_fail_forbidden(&process->target, *tid);
        }
    }
    buffer_release(&tids);
}

/* A folder has a link for each folder in it, so one system call tells if the count has changed. */
static void threads_poll(struct lookout *lookout, struct watched_process *process, uint64_t now_ns)
{
    struct stat tasks;
    if (fstat(process->tasks_fd, &tasks) == 0 && !process->target.error[0] &&
        (tasks.st_nlink != process->task_count || now_ns - process->listed_ns >= LIST_AGAIN_NS)) {
        if (process->listed_ns == 0)
            process->quota = cpu_quota_open(process->pid);
        threads_list(lookout, process);
        process->task_count = tasks.st_nlink;
        process->listed_ns = now_ns;
    }
    if (!process->has_sender)
        return;
    uint64_t throttled_ns = cpu_quota_read_ns(&process->quota);
    for (struct thread_watch **link = &process->threads, *thread; (thread = *link);) {
        if (throttled_ns > 0)
            thread_watch_throttle(&lookout->context, thread, throttled_ns);
        if (strcmp(thread->name, SENDER_NAME) == 0 ||
            thread_watch_poll(&lookout->context, thread)) {
            link = &thread->next;
            continue;
        }
        *link = thread->next;
        thread_watch_free(&lookout->context, thread);
        process->task_count = 0;
    }
}

static void lookout_pass(struct lookout *lookout)
{
    uint64_t now_ns = lookout->passed_ns = clock_ns(CLOCK_MONOTONIC);
    for (struct watched_process **link = &lookout->processes, *process; (process = *link);) {
        if (process->forgotten_ns == 0) {
            threads_poll(lookout, process, now_ns);
        } else if (now_ns - process->forgotten_ns >= FORGOTTEN_KEPT_NS) {
            *link = process->next;
            image_release(&lookout->context.images, process->image);
            target_close(&process->target);
            free(process);
            continue;
        }
        link = &process->next;
    }
    for (struct watched_process *process = lookout->processes; process; process = process->next)
        for (struct thread_watch *thread = process->threads; thread; thread = thread->next)
            thread_watch_take_samples(&lookout->context, thread);
    thread_watches_take_wakers(&lookout->context);
    thread_watches_list_waiters(&lookout->context);
    sightings_thin(&lookout->context.sightings, now_ns);
}

/* From Linux 6.12 on, a thread that asks for short turns gets them sooner on a busy machine. */
static void turns_shorten(void)
{
    struct {
        uint32_t size, policy;
        uint64_t flags;
        int32_t nice;
        uint32_t priority;
        uint64_t runtime_ns, deadline_ns, period_ns;
    } attributes = {0};
    if (syscall(SYS_sched_getattr, 0, &attributes, sizeof attributes, 0) != 0)
        return;
    attributes.runtime_ns = PASS_NS / REST_PER_WORK;
    syscall(SYS_sched_setattr, 0, &attributes, 0);
}

static void *lookout_run(void *self)
{
    struct lookout *lookout = self;
    turns_shorten();
    for (uint64_t worked_ns = 0, last_work_ns = 0, rested_until_ns = 0, rest_ns = 0;;) {
        pthread_mutex_lock(&lookout->lock);
        while (!lookout->processes)
            pthread_cond_wait(&lookout->has_work, &lookout->lock);
        lookout->is_thin = lookout->context.threads.count >= THIN_THREADS && rest_ns > THIN_REST_NS;
        lookout_pass(lookout);
        pthread_mutex_unlock(&lookout->lock);

        uint64_t now_ns = clock_ns(CLOCK_MONOTONIC), cpu_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
        if (rested_until_ns + BURST_NS < now_ns)
            rested_until_ns = now_ns - BURST_NS;
        uint64_t work_ns = cpu_ns - worked_ns;
        rested_until_ns += work_ns * REST_PER_WORK;
        rest_ns = rested_until_ns > now_ns + PASS_NS ? rested_until_ns - now_ns : PASS_NS;
        /* One costly pass, as when it first sees a program, must not make it blind for long. */
        uint64_t most_ns =
            PAUSE_MAX_NS + REST_PER_WORK * (work_ns < last_work_ns ? work_ns : last_work_ns);
        rest_ns = rest_ns < most_ns ? rest_ns : most_ns;
        last_work_ns = work_ns;
        worked_ns = cpu_ns;
        nanosleep(
            &(struct timespec){(time_t)(rest_ns / NS_PER_SECOND), (long)(rest_ns % NS_PER_SECOND)},
            NULL);
    }
    return NULL;
}

bool lookout_start(struct lookout *lookout, double budget_percent, uint64_t sample_period_ns)
{
    *lookout = (struct lookout){.lock = PTHREAD_MUTEX_INITIALIZER,
                                .has_work = PTHREAD_COND_INITIALIZER,
                                .context = {.rights = perf_rights_find(),
                                            .cost_share = budget_percent / 100 / PERF_KIND_COUNT,
                                            .sample_period_ns = sample_period_ns}};
    pthread_t thread;
    return pthread_create(&thread, NULL, lookout_run, lookout) == 0;
}

void lookout_watch(struct lookout *lookout, uint32_t proc, pid_t pid)
{
    struct watched_process *process = lookout_process(lookout, proc);
    if (process && process->forgotten_ns == 0)
        return;
    process = allocated(malloc(sizeof *process));
    *process = (struct watched_process){
        .next = lookout->processes,
        .proc = proc,
        .pid = pid,
        .target.memory_fd = -1,
        .quota.stat_fd = -1,
        .tasks_fd = open(proc_path(pid, "task").text, O_RDONLY | O_DIRECTORY | O_CLOEXEC)};
    lookout->processes = process;
    pthread_cond_signal(&lookout->has_work);
}

void lookout_forget(struct lookout *lookout, uint32_t proc)
{
    struct watched_process *process = lookout_process(lookout, proc);
    if (!process || process->forgotten_ns > 0)
        return;
    for (struct thread_watch *thread; (thread = process->threads);) {
        process->threads = thread->next;
        thread_watch_free(&lookout->context, thread);
    }
    close(process->tasks_fd);
    cpu_quota_close(&process->quota);
    process->forgotten_ns = clock_ns(CLOCK_MONOTONIC);
}

/* All the sightings, with the waits that still go on after those that are over. */
struct survey {
    const struct sighting **items;
    size_t count;
    size_t ended_count;
};

static struct survey survey_make(const struct lookout *lookout)
{
    const struct sightings *ended = &lookout->context.sightings;
    struct buffer items = {0};
    for (const struct sighting *item = ended->items; item < ended->items + ended->count; item++)
        buffer_append(&items, &item, sizeof(void *));
    for (const struct watched_process *process = lookout->processes; process;
         process = process->next)
        for (const struct thread_watch *thread = process->threads; thread; thread = thread->next)
            if (thread->is_waiting)
                buffer_append(&items, &(const void *){&thread->wait}, sizeof(void *));
    (void)allocated(buffer_reserve(&items, 1));
    return (struct survey){(void *)items.data, items.size / sizeof(void *), ended->count};
}

/* Between two readings the holder may have let go and waited elsewhere, but not for a whole pass.
 */
static bool is_within(const struct sighting *sighting, const struct holding *held)
{
    uint64_t last_ns =
        sighting->kind == SIGHTING_WAITING ? sighting->sure_until_ns : sighting->time_ns;
    return sighting->time_ns <= held->last_ns && last_ns >= held->first_ns &&
           (sighting->kind != SIGHTING_WAITING || sighting->seen_ns > 0);
}

/*
 * The first waking has ended the wait, even if it was an interrupt's, which names nobody. Of the
 * sightings of the holder while it held the mutex, that nearest to the middle says best what it was
 * doing.
 */
static void others_find(const struct survey *survey, const struct sighting *wait,
                        struct sighting *holder, struct sighting *waker)
{
    const struct holding *held = &wait->held;
    uint64_t middle_ns = held->first_ns + (held->last_ns - held->first_ns) / 2;
    uint64_t nearest_ns = UINT64_MAX;
    for (size_t i = 0; i < survey->count; i++) {
        const struct sighting *other = survey->items[i];
        if (other->end_ns < wait->time_ns || other->time_ns > wait->end_ns)
            continue;
        if (other->kind == SIGHTING_WAKING && other->other == wait->tid &&
            (waker->time_ns == 0 || other->time_ns < waker->time_ns))
            *waker = *other;
        uint64_t distance_ns = other->time_ns > middle_ns  ? other->time_ns - middle_ns
                               : other->end_ns < middle_ns ? middle_ns - other->end_ns
                                                           : 0;
        if (wait->other != 0 && other->tid == wait->other && is_within(other, held) &&
            distance_ns < nearest_ns) {
            *holder = *other;
            nearest_ns = distance_ns;
        }
    }
}

static void findings_add(const struct lookout *lookout, const struct survey *survey,
                         const struct sighting *sighting, struct findings *findings)
{
    struct sighting holder = {0}, waker = {0};
    if (sighting->kind == SIGHTING_WAITING) {
        const struct thread_watch *thread =
            id_map_get(&lookout->context.threads, (uint64_t)sighting->other);
        holder = thread ? thread_watch_sighting(thread, SIGHTING_RUNNING, sighting->time_ns)
                        : (struct sighting){.pid = sighting->pid,
                                            .tid = sighting->other,
                                            .time_ns = sighting->time_ns};
        others_find(survey, sighting, &holder, &waker);
    }
    sightings_add_copy(&findings->own, sighting);
    sightings_add_copy(&findings->holders, &holder);
    sightings_add_copy(&findings->wakers, &waker);
}

struct findings lookout_collect(struct lookout *lookout, uint32_t proc, pid_t tid, uint64_t from_ns,
                                uint64_t to_ns)
{
    if (lookout->passed_ns < to_ns)
        lookout_pass(lookout);
    struct survey survey = survey_make(lookout);
    struct findings findings = {0};
    for (size_t i = 0; i < survey.count; i++) {
        const struct sighting *sighting = survey.items[i];
        uint64_t time_ns = tid                      ? sighting->time_ns
                           : i < survey.ended_count ? sighting->end_ns
                                                    : UINT64_MAX;
        if (sighting->kind != SIGHTING_WAKING && sighting->proc == proc &&
            (!tid || sighting->tid == tid) && time_ns > from_ns && time_ns <= to_ns)
            findings_add(lookout, &survey, sighting, &findings);
    }
    free(survey.items);
    return findings;
}

void findings_release(struct findings *findings)
{
    sightings_release(&findings->own);
    sightings_release(&findings->holders);
    sightings_release(&findings->wakers);
}
