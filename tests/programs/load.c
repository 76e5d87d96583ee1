/*
 * Makes a known number of calls. It says "ready", and "done" after each line of its input:
 *
 *     calls N         N calls of step() and of other(): 4 N records
 *     threads T N     the same in each of T threads, which are all alive at once
 *     children C N    the same in each of C children, when the input ends
 *     paced T N       N calls each, T times, 10 ms apart
 *     sled 0          says whether the entry sled of step() is patched
 */
#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>

#include "modes.h"

enum { STACK_BYTES = 64 << 10, PACE_US = 10000, PATCHED_OPENING = 0x04eb };

static pthread_barrier_t all_called;
static int lifeline[2];

TRACED static void step(void)
{
    WORK();
}

TRACED static void other(void)
{
    WORK();
    WORK();
}

UNTRACED static void calls_make(long count)
{
    for (long i = 0; i < count; i++) {
        step();
        other();
    }
}

UNTRACED static void *thread_run(void *count)
{
    calls_make(*(long *)count);
    pthread_barrier_wait(&all_called);
    return NULL;
}

UNTRACED static void threads_run(long thread_count, long count)
{
    pthread_t *threads = calloc(thread_count, sizeof *threads);
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    pthread_barrier_init(&all_called, NULL, thread_count);
    for (long i = 0; i < thread_count; i++)
        REQUIRE(pthread_create(&threads[i], &attributes, thread_run, &count) == 0);
    for (long i = 0; i < thread_count; i++)
        pthread_join(threads[i], NULL);
    free(threads);
}

/* The children call once the input has ended, by when the test has seen them patched. */
UNTRACED static void children_start(long child_count, long count)
{
    for (long i = 0; i < child_count; i++) {
        pid_t pid = fork();
        REQUIRE(pid >= 0);
        if (pid > 0)
            continue;
        char nothing;
        close(lifeline[1]);
        REQUIRE(read(lifeline[0], &nothing, 1) == 0);
        calls_make(count);
        exit(0);
    }
}

UNTRACED static void command_run(const char *name, long first, long second)
{
    if (strcmp(name, "calls") == 0)
        calls_make(first);
    else if (strcmp(name, "threads") == 0)
        threads_run(first, second);
    else if (strcmp(name, "children") == 0)
        children_start(first, second);
    else if (strcmp(name, "sled") == 0)
        printf("sled is %s\n",
               *(volatile unsigned short *)step == PATCHED_OPENING ? "patched" : "idle");
    for (long i = 0; strcmp(name, "paced") == 0 && i < first; i++) {
        calls_make(second);
        usleep(PACE_US);
    }
}

UNTRACED int main(void)
{
    REQUIRE(pipe(lifeline) == 0);
    setvbuf(stdout, NULL, _IOLBF, 0);
    puts("ready");
    for (char line[64]; fgets(line, sizeof line, stdin); puts("done")) {
        char *numbers = strchr(line, ' ');
        REQUIRE(numbers);
        *numbers++ = '\0';
        long first = strtol(numbers, &numbers, 10);
        command_run(line, first, strtol(numbers, NULL, 10));
    }
    close(lifeline[1]);
    for (int status; wait(&status) > 0;)
        REQUIRE(status == 0);
    return 0;
}
