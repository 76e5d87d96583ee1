/* An instrumented allocator behind a lock that is not recursive. */
#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>

#include "../modes.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static _Alignas(16) char arena[4 << 20];
static size_t used_bytes;

TRACED static void *take(size_t size_bytes)
{
    REQUIRE(size_bytes < sizeof arena - used_bytes);
    char *block = arena + used_bytes;
    used_bytes += (size_bytes + 15) / 16 * 16;
    return block;
}

/* Only what is called under the lock is traced, so a thread's first record is made there. */
UNTRACED void *malloc(size_t size)
{
    pthread_mutex_lock(&lock);
    void *block = take(size);
    pthread_mutex_unlock(&lock);
    return block;
}

UNTRACED void *calloc(size_t nmemb, size_t size)
{
    return malloc(nmemb * size);
}

UNTRACED void free(void *ptr)
{
    USE(ptr);
}

UNTRACED static void lock_for_fork(void)
{
    pthread_mutex_lock(&lock);
}

UNTRACED static void unlock_after_fork(void)
{
    pthread_mutex_unlock(&lock);
}

UNTRACED static void *allocate(void *unused)
{
    for (int i = 0; i < 100; i++) {
        void *block = malloc(24);
        USE(block);
        free(block);
    }
    return unused;
}

UNTRACED int main(void)
{
    pthread_atfork(lock_for_fork, unlock_after_fork, unlock_after_fork);
    pthread_t thread;
    REQUIRE(pthread_create(&thread, NULL, allocate, NULL) == 0);
    pthread_join(thread, NULL);

    /* A child of a child has no cached stack for a thread, and so would allocate. */
    pid_t child = 0;
    for (int generation = 0; generation < 3 && child == 0; generation++)
        child = fork();
    allocate(NULL);
    int status = 0;
    REQUIRE(child == 0 || (waitpid(child, &status, 0) == child && status == 0));
    return 0;
}
