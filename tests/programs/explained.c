/*
 * Calls whose insides are known. The first argument names the scene. Those that wait write what
 * they measure of themselves to truth.json, from just inside the call and just outside it,
 * and at the end.
 */
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <ucontext.h>
#include <unistd.h>

#include <xrayd/producer.h>

#define TRACED __attribute__((noinline))
#define UNTRACED __attribute__((noinline, xray_never_instrument)) static
/* Keeps the call before it from becoming a tail call. */
#define STAY() __asm__ volatile("" ::: "memory")

enum { NAP_US = 30000 };

UNTRACED long clock_ns(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * 1000000000 + now.tv_nsec;
}

UNTRACED void compute(long cpu_ns)
{
    for (long end = clock_ns(CLOCK_THREAD_CPUTIME_ID) + cpu_ns;
         clock_ns(CLOCK_THREAD_CPUTIME_ID) < end;)
        continue;
}

TRACED void leaf(void)
{
    STAY();
}
TRACED void nap(void)
{
    usleep(NAP_US);
    STAY();
}
TRACED void lookup(void)
{
    leaf();
    xrayd_event("in lookup", 9);
    nap();
    STAY();
}

TRACED void handle(long leaves)
{
    xrayd_event("first", 5);
    for (long i = 0; i < leaves; i++)
        leaf();
    lookup();
    xrayd_event("last", 4);
    STAY();
}

TRACED void jump_again(void)
{
    STAY();
    nap();
}
TRACED void jump(void)
{
    STAY();
    jump_again();
}
TRACED void jump_away(void *memory)
{
    STAY();
    free(memory);
}
TRACED void jumps(void)
{
    jump_away(NULL);
    lookup();
    jump();
    STAY();
}

TRACED void rarely_slow(long turn)
{
    if (turn == 0)
        usleep(NAP_US);
    STAY();
}

TRACED void jump_rarely(void)
{
    STAY();
    rarely_slow(0);
}

TRACED void descend(int levels)
{
    if (levels > 1)
        descend(levels - 1);
    else
        nap();
    STAY();
}

TRACED void await_input(void)
{
    (void)!read(0, &(char){0}, 1);
    STAY();
}
TRACED void stuck(void)
{
    leaf();
    puts("stuck");
    fflush(stdout);
    await_input();
    STAY();
}

static struct sample {
    long wall_ns, cpu_ns, delay_ns;
} samples[5];
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static int ends[2];
static atomic_int is_held, is_over;

UNTRACED void sample_take(struct sample *sample)
{
    char text[128] = "";
    int fd = open("/proc/thread-self/schedstat", O_RDONLY);
    /* Again if it lost its CPU meanwhile, so that all three are of one moment. */
    for (long before = -1; sample->delay_ns != before;) {
        before = sample->delay_ns;
        sample->wall_ns = clock_ns(CLOCK_MONOTONIC);
        sample->cpu_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
        if (pread(fd, text, sizeof text - 1, 0) > 0)
            sscanf(text, "%*s %ld", &sample->delay_ns);
    }
    close(fd);
}

UNTRACED void *other_thread(void *scene)
{
    pthread_mutex_lock(&lock);
    is_held = 1;
    while (strcmp(scene, "core") == 0 && !is_over)
        continue;
    usleep(3 * NAP_US);
    pthread_mutex_unlock(&lock);
    return (void *)write(ends[1], "", 1);
}

TRACED void suffer(const char *scene)
{
    if (strcmp(scene, "sleep") == 0)
        usleep(3 * NAP_US);
    else if (strcmp(scene, "lock") == 0)
        pthread_mutex_lock(&lock);
    else if (strcmp(scene, "pipe") == 0)
        (void)!read(ends[0], &(char){0}, 1);
    else
        compute(40000000);
    STAY();
}

TRACED void measured(const char *scene)
{
    sample_take(&samples[1]);
    compute(10000000);
    suffer(scene);
    sample_take(&samples[2]);
    STAY();
}

UNTRACED void measure(const char *scene)
{
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    pthread_t other;
    if (pipe(ends) != 0 || sched_setaffinity(0, sizeof one, &one) != 0 ||
        pthread_create(&other, NULL, other_thread, (void *)scene) != 0)
        exit(1);
    while (!is_held)
        sched_yield();
    sample_take(&samples[0]);
    leaf();
    measured(scene);
    sample_take(&samples[3]);
    is_over = 1;
    pthread_join(other, NULL);
    sample_take(&samples[4]);
    FILE *truth = fopen("truth.json", "w");
    for (int i = 0; i < 5; i++)
        fprintf(truth, "%s[%ld,%ld,%ld]%s", i ? "," : "[", samples[i].wall_ns, samples[i].cpu_ns,
                samples[i].delay_ns, i == 4 ? "]" : "");
    fclose(truth);
}

static ucontext_t scheduler, *fibers;

TRACED void yield(int id)
{
    swapcontext(&fibers[id], &scheduler);
    STAY();
}
TRACED void even_fiber(int id)
{
    yield(id);
    STAY();
}
TRACED void odd_fiber(int id)
{
    yield(id);
    STAY();
}

/* The fibers end in the order in which they began, so their calls do not nest. */
UNTRACED void run_fibers(int count)
{
    enum { STACK_BYTES = 1 << 18 };
    fibers = calloc(count, sizeof *fibers);
    for (int i = 0; i < count; i++) {
        getcontext(&fibers[i]);
        fibers[i].uc_stack = (stack_t){.ss_sp = malloc(STACK_BYTES), .ss_size = STACK_BYTES};
        fibers[i].uc_link = &scheduler;
        makecontext(&fibers[i], (void (*)(void))(i % 2 ? odd_fiber : even_fiber), 1, i);
        swapcontext(&scheduler, &fibers[i]);
    }
    nap();
    for (int i = 0; i < count; i++)
        swapcontext(&scheduler, &fibers[i]);
}

int main(int argc, char **argv)
{
    const char *scene = argv[1];
    long count = argc > 2 ? atol(argv[2]) : 1;
    if (strcmp(scene, "handle") == 0) {
        for (int i = 2; i < argc; i++)
            handle(atol(argv[i]));
    } else if (strcmp(scene, "jumps") == 0) {
        jumps();
    } else if (strcmp(scene, "hot") == 0) {
        for (long turn = 1; turn < count; turn++)
            rarely_slow(turn);
        jump_rarely();
    } else if (strcmp(scene, "descend") == 0) {
        descend((int)count);
    } else if (strcmp(scene, "stuck") == 0) {
        stuck();
    } else if (strcmp(scene, "fibers") == 0) {
        run_fibers((int)count);
    } else {
        measure(scene);
    }
    return 0;
}
