#include "producer/send/vetting.h"

#include <linux/prctl.h>
#include <sched.h>
#include <sys/resource.h>
#include <sys/uio.h>
#include <sys/wait.h>

#include "producer/base/confinement.h"
#include "producer/base/text.h"
#include "producer/record/copier.h"
#include "producer/sleds/hooks.h"

/* A forked child keeps both. */
static enum invitation_copying first_filters;
static enum { CODE_UNREAD, CODE_HARMLESS, CODE_ADDS_FILTERS } own_code;

/* A page that the child shares. The rest of it is the child's stack. */
static struct trial {
    bool shares_memory;
    bool may_wait;
    bool has_copied;
} * trial;

void vetting_expect(enum invitation_copying verdict)
{
    first_filters = verdict;
}

/* It must leave no core dump. A limit of 1 stops even one that would go to a pipe. */
static void trial_run(void)
{
    char byte = 0;
    struct iovec part = {&byte, 1};
    if (!trial->shares_memory)
        KERNEL(prctl, PR_SET_DUMPABLE, 0);
    KERNEL(prlimit64, 0, RLIMIT_CORE, (&(struct rlimit){1, 1}), NULL);
    trial->may_wait = KERNEL(wait4, kernel_pid(), NULL, __WCLONE, NULL) == -ECHILD;
    trial->has_copied = KERNEL(process_vm_readv, kernel_pid(), &part, 1, &part, 1, 0) == 1;
}

/* Before Linux 5.16, a process that dies of SIGSYS takes along all that share its memory. */
static bool child_may_share_memory(void)
{
    struct region region = {0};
    const char *release = confinement_read_file(&region, "/proc/sys/kernel/osrelease");
    uint64_t major = release ? text_number(&release, 10) : 0;
    bool may_share =
        major > 5 || (major == 5 && text_number(&(const char *){release + 1}, 10) >= 16);
    region_release(&region);
    return may_share;
}

/* The child sends no signal when it ends, so the program's own calls of wait do not see it. */
static bool child_survives_copying(void)
{
    trial = kernel_map(NULL, PAGE_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (!trial)
        return false;
    trial->shares_memory = child_may_share_memory();
    long child = machine_clone(CLONE_VFORK | (trial->shares_memory ? CLONE_VM : 0),
                               (char *)trial + PAGE_BYTES, NULL, NULL, trial_run);
    if (child > 0 && trial->may_wait)
        KERNEL(wait4, child, NULL, __WCLONE, NULL);
    bool has_copied = trial->has_copied;
    KERNEL(munmap, trial, PAGE_BYTES);
    return has_copied;
}

static bool first_filters_are_harmless(void)
{
    if (first_filters == INVITATION_COPYING_UNKNOWN && confinement_is_unchanged())
        first_filters =
            child_survives_copying() ? INVITATION_COPYING_HARMLESS : INVITATION_COPYING_FATAL;
    return first_filters == INVITATION_COPYING_HARMLESS;
}

struct survey {
    struct region status;
    bool is_known;
};

static bool later_filters_are_known(const char *status)
{
    return confinement_added_filters(status) <= copier_harmless_filters();
}

/* A thread with no status has ended. */
static bool thread_survey(int tid, void *context)
{
    struct survey *survey = context;
    const char *status = confinement_read_thread_file(&survey->status, tid, "status");
    survey->is_known = status ? later_filters_are_known(status) : kernel_thread_has_ended(tid);
    return survey->is_known;
}

/* Under a filter for all threads the sender may open no file, so its own count stands for theirs.
 */
static bool threads_filters_are_known(void)
{
    struct survey survey = {0};
    confinement_doubt();
    if (!confinement_is_unchanged())
        return later_filters_are_known(confinement_status());
    confinement_visit_threads(thread_survey, &survey);
    region_release(&survey.status);
    return survey.is_known;
}

/* No hook sees a filter that the program adds with a system call of its own. */
static bool additions_are_heard(const struct objects *objects, bool is_interposed)
{
    const struct segment *code = &objects_at(objects, 0)->code;
    for (uintptr_t page = code->low; own_code == CODE_UNREAD && page < code->high;
         page += PAGE_BYTES) {
        const uint8_t *start = (const uint8_t *)page;
        if (kernel_is_readable(page) &&
            code_adds_filter(start, start + PAGE_BYTES, kernel_is_readable(page - 1)))
            own_code = CODE_ADDS_FILTERS;
    }
    if (own_code == CODE_UNREAD)
        own_code = CODE_HARMLESS;
    return own_code == CODE_HARMLESS &&
           (is_interposed || (hooks_hear(SYS_prctl) && hooks_hear(SYSTEM_CALL_ANY)));
}

bool vetting_run(const struct objects *objects, bool is_interposed)
{
    return additions_are_heard(objects, is_interposed) && threads_filters_are_known() &&
           (!confinement_began_filtered() || first_filters_are_harmless());
}
