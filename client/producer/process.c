/* Ties the sender to the life of the process: start-up, dlopen, fork and exit. */
#include <errno.h>
#include <link.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

#include "patch/calibration.h"
#include "patch/loader.h"
#include "record/clock.h"
#include "send/ring_file.h"
#include "send/sender.h"
#include "send/threads.h"

enum {
    /* The promise is 100 ms, and starting the thread and being woken are part of it. */
    PATCH_WAIT_MS = 90,
    EXIT_WAIT_MS = 100,
    EXIT_WAIT_LOSSLESS_MS = 1000,
    SENDER_STACK_BYTES = 256 << 10,
    /* The ended main thread, the sender and the keeper. */
    OWN_THREADS = 3,
    KEEPER_CHECK_MAX_MS = 1000,
};

static struct {
    struct runtime runtime;
    size_t sender_stack_bytes;
    pthread_t sender_thread;
    pthread_key_t main_thread_key;
    bool has_main_thread_key;
    sigset_t main_thread_mask;
    atomic_bool forked_while_recording;
    struct sender sender;
} process;

static bool sender_is_ours(void)
{
    return atomic_load(&tracing.pid) == kernel_pid();
}

/* The new thread blocks every signal. `mask` gets the caller's. */
static bool thread_start(pthread_t *thread, const pthread_attr_t *attributes, void *(*run)(void *),
                         sigset_t *mask)
{
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, mask);
    bool started = pthread_create(thread, attributes, run, &process.sender) == 0;
    pthread_sigmask(SIG_SETMASK, mask, NULL);
    return started;
}

static void patch_await(uint32_t ticket)
{
    requests_await(&process.sender.requests, ticket,
                   process.sender.settings.wait ? REQUEST_WAIT_FOREVER : PATCH_WAIT_MS);
}

static void sender_start(bool await_patch)
{
    pthread_attr_t attributes;
    if (pthread_attr_init(&attributes) != 0)
        return;
    pthread_attr_setstacksize(&attributes, process.sender_stack_bytes);
    atomic_store(&tracing.pid, kernel_pid());
    uint32_t ticket = requests_ask(&process.sender.requests);
    sigset_t mask;
    bool started = thread_start(&process.sender_thread, &attributes, sender_run, &mask);
    pthread_attr_destroy(&attributes);
    if (!started) {
        atomic_store(&tracing.pid, 0);
        return;
    }
    if (process.has_main_thread_key)
        pthread_setspecific(process.main_thread_key, &process);
    if (await_patch)
        patch_await(ticket);
}

static void library_loaded(void)
{
    if (!sender_is_ours())
        return;
    uint32_t ticket = requests_ask(&process.sender.requests);
    if (atomic_load(&tracing.epoch) != 0)
        patch_await(ticket);
}

static void fork_prepare(void)
{
    atomic_store(&process.forked_while_recording, atomic_load(&tracing.epoch) != 0);
}

static void fork_start_child(void)
{
    int saved_errno = errno;
    memset(&tracing, 0, sizeof tracing);
    sender_forget(&process.sender);
    sender_start(process.sender.settings.wait || atomic_load(&process.forked_while_recording));
    errno = saved_errno;
}

/* Without /proc the keeper cannot count. Then tracing ends, and the last thread exits as usual. */
static void sender_stop(void)
{
    atomic_store(&process.sender.must_stop, true);
    atomic_store(&process.sender.exiting, true);
    requests_ask(&process.sender.requests);
    pthread_join(process.sender_thread, NULL);
    atomic_store(&tracing.pid, 0);
}

/*
 * A process whose main thread has called pthread_exit ends with its last thread, which the sender
 * would prevent. Nor can the sender end it: exit must run with the program's descriptors.
 */
static void *keeper_run(void *unused)
{
    (void)unused;
    for (unsigned waited_ms = 0;;) {
        bool main_has_ended = thread_has_ended(kernel_pid());
        unsigned count = threads_count();
        if (count == 0) {
            sender_stop();
            break;
        }
        if (main_has_ended && count <= OWN_THREADS) {
            pthread_sigmask(SIG_SETMASK, &process.main_thread_mask, NULL);
            exit(EXIT_SUCCESS);
        }
        unsigned pause_ms = 1 + waited_ms / 8;
        kernel_sleep(pause_ms);
        waited_ms += pause_ms < KEEPER_CHECK_MAX_MS ? pause_ms : 0;
    }
    return NULL;
}

static void main_thread_exit(void *unused)
{
    (void)unused;
    pthread_t keeper;
    if (sender_is_ours() && !thread_start(&keeper, NULL, keeper_run, &process.main_thread_mask))
        sender_stop();
}

/* A thread's stack must also hold the thread-local variables of the program. */
static int thread_locals_add(struct dl_phdr_info *object, size_t info_bytes, void *total_bytes)
{
    (void)info_bytes;
    for (unsigned i = 0; i < object->dlpi_phnum; i++) {
        const Elf64_Phdr *segment = &object->dlpi_phdr[i];
        if (segment->p_type == PT_TLS)
            *(size_t *)total_bytes += segment->p_memsz + segment->p_align;
    }
    return 0;
}

static void process_prepare(void)
{
    settings_read(&process.sender.settings);
    process.sender.objects.runtime = &process.runtime;
    process.sender_stack_bytes = SENDER_STACK_BYTES;
    dl_iterate_phdr(thread_locals_add, &process.sender_stack_bytes);
    /* stack_layout_survey looks for whole pages. */
    process.sender_stack_bytes = page_floor(process.sender_stack_bytes);
    calibration_find_vdso();
    kernel_advise(&tracing, sizeof tracing, MADV_WIPEONFORK);
    loader_watch(&process.runtime, library_loaded);
    pthread_atfork(fork_prepare, NULL, fork_start_child);
    process.has_main_thread_key =
        pthread_key_create(&process.main_thread_key, main_thread_exit) == 0;
}

static void process_start(void)
{
    int saved_errno = errno;
    if (runtime_find(&process.runtime)) {
        process_prepare();
        sender_start(settings_find_socket(&process.sender.settings));
    }
    errno = saved_errno;
}

static void process_finish(void)
{
    struct sender *sender = &process.sender;
    if (!sender_is_ours())
        return;
    ring_file_mark_exited();
    atomic_store(&sender->exiting, true);
    if (atomic_load(&tracing.epoch) != 0 || atomic_load(&sender->needs_goodbye))
        requests_await(&sender->requests, requests_ask(&sender->requests),
                       atomic_load(&tracing.lossless) ? EXIT_WAIT_LOSSLESS_MS : EXIT_WAIT_MS);
}

/* Priority 1: before each of the program's constructors, and after each of its destructors. */
static void (*start_entry)(void)
    __attribute__((used, section(".init_array.00001"))) = process_start;
static void (*finish_entry)(void)
    __attribute__((used, section(".fini_array.00001"))) = process_finish;
