/*
 * For each line of input, calls in_main() and then in_thread() on a new thread, which stays. It
 * prints the Unix time in ns between the two. The line "drop UID" changes its user instead, and at
 * once forks a child that stays.
 */
#include <pthread.h>
#include <semaphore.h>
#include <time.h>
#include <unistd.h>

#include "modes.h"

static sem_t called;

TRACED static void in_main(void)
{
    WORK();
}

TRACED static void in_thread(void)
{
    WORK();
}

UNTRACED static void *thread_run(void *unused)
{
    in_thread();
    sem_post(&called);
    for (;;)
        pause();
    return unused;
}

UNTRACED int main(void)
{
    sem_init(&called, 0, 0);
    setvbuf(stdout, NULL, _IOLBF, 0);
    puts("ready");
    for (char line[64]; fgets(line, sizeof line, stdin); puts("done")) {
        if (strncmp(line, "drop ", strlen("drop ")) == 0) {
            uid_t uid = (uid_t)atoi(line + strlen("drop "));
            REQUIRE(setgid(uid) == 0 && setuid(uid) == 0);
            pid_t child = fork();
            while (child == 0)
                pause();
            printf("child %d\n", child);
            continue;
        }
        struct timespec now;
        in_main();
        clock_gettime(CLOCK_REALTIME, &now);
        printf("at %lld%09ld\n", (long long)now.tv_sec, now.tv_nsec);
        REQUIRE(pthread_create(&(pthread_t){0}, NULL, thread_run, NULL) == 0);
        sem_wait(&called);
    }
    return 0;
}
