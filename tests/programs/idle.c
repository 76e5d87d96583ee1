/* An event loop hands a worker some jobs in quick succession, and then both wait for ever. */
#include <pthread.h>
#include <semaphore.h>
#include <sys/epoll.h>

#define TRACED __attribute__((noinline, optnone)) static

static sem_t jobs;

TRACED void take_job(void)
{
    sem_wait(&jobs);
}

TRACED void *work(void *unused)
{
    for (;;)
        take_job();
    return unused;
}

TRACED void await_events(int epoll_fd, int timeout_ms)
{
    epoll_wait(epoll_fd, &(struct epoll_event){0}, 1, timeout_ms);
}

int main(void)
{
    int epoll_fd = epoll_create1(0);
    sem_init(&jobs, 0, 0);
    pthread_create(&(pthread_t){0}, NULL, work, NULL);
    for (int i = 0; i < 20; i++) {
        await_events(epoll_fd, 10);
        sem_post(&jobs);
    }
    for (;;)
        await_events(epoll_fd, -1);
}
