/*
 * Calls that are slow for a known reason. The first argument names it. Each scene says "ready", and
 * then calls `handle` again and again until its input ends.
 */
#include <arpa/inet.h>
#include <fcntl.h>
#include <locale.h>
#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <time.h>
#include <unistd.h>

#include "../modes.h"

enum { DELAY_US = 40000, WORD_COUNT = 600, PILE_COUNT = 48 };

static pthread_mutex_t cache_lock = PTHREAD_MUTEX_INITIALIZER;
static sem_t is_asked, is_held, job_done;
static int fd, peer_fd, epoll_fd;
static void (*scene)(void);

TRACED static void handle(void)
{
    scene();
    WORK();
}

UNTRACED static void serve(void (*work)(void), void *(*other)(void *), const char *truth)
{
    pthread_t thread;
    scene = work;
    REQUIRE(!other || pthread_create(&thread, NULL, other, NULL) == 0);
    REQUIRE(!other || pthread_setname_np(thread, "other") == 0);
    fprintf(stderr, "ready %s\n", truth);
    do
        handle();
    while (poll(&(struct pollfd){0, POLLIN, 0}, 1, 0) == 0);
}

/* Answers each question late. */
UNTRACED static void *answer(void *unused)
{
    while (sem_wait(&is_asked) == 0 && usleep(DELAY_US) == 0)
        REQUIRE(write(peer_fd, "", 1) == 1);
    return unused;
}

TRACED static void ask(void)
{
    sem_post(&is_asked);
    REQUIRE(read(fd, &(char){0}, 1) == 1);
}

UNTRACED static void fifo(void)
{
    REQUIRE(mkfifo("journal", 0600) == 0 && (fd = peer_fd = open("journal", O_RDWR)) >= 0);
    serve(ask, answer, realpath("journal", NULL));
}

UNTRACED static void stuck(void)
{
    REQUIRE(mkfifo("journal", 0600) == 0 && (fd = open("journal", O_RDWR)) >= 0);
    serve(ask, NULL, realpath("journal", NULL));
}

UNTRACED static void undumpable(void)
{
    prctl(PR_SET_DUMPABLE, 0);
    fifo();
}

/* Returns the listener. */
UNTRACED static int connect_to_self(struct sockaddr *address, socklen_t size)
{
    int listener = socket(address->sa_family, SOCK_STREAM, 0);
    REQUIRE(bind(listener, address, size) == 0 && listen(listener, 1) == 0);
    REQUIRE(getsockname(listener, address, &size) == 0);
    REQUIRE(connect(fd = socket(address->sa_family, SOCK_STREAM, 0), address, size) == 0);
    REQUIRE((peer_fd = accept(listener, NULL, NULL)) >= 0);
    return listener;
}

UNTRACED static const char *connect_by_tcp(int *listener)
{
    static char peer[32];
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    *listener = connect_to_self((struct sockaddr *)&address, sizeof address);
    snprintf(peer, sizeof peer, "127.0.0.1:%d", ntohs(address.sin_port));
    return peer;
}

UNTRACED static void tcp(void)
{
    serve(ask, answer, connect_by_tcp(&(int){0}));
}

UNTRACED static void unix_socket(void)
{
    struct sockaddr_un address = {AF_UNIX, "upstream.sock"};
    connect_to_self((struct sockaddr *)&address, sizeof address);
    serve(ask, answer, address.sun_path);
}

TRACED static void await_events(void)
{
    sem_post(&is_asked);
    REQUIRE(epoll_wait(epoll_fd, &(struct epoll_event){0}, 1, -1) == 1);
    REQUIRE(read(fd, &(char){0}, 1) == 1);
}

UNTRACED static void event_loop(void)
{
    int listener;
    const char *peer = connect_by_tcp(&listener);
    epoll_fd = epoll_create1(0);
    const int watched[] = {listener, peer_fd, fd};
    for (size_t i = 0; i < 3; i++)
        epoll_ctl(epoll_fd, EPOLL_CTL_ADD, watched[i], &(struct epoll_event){.events = EPOLLIN});
    serve(await_events, answer, peer);
}

TRACED static void nap(void)
{
    REQUIRE(poll(NULL, 0, DELAY_US / 1000) == 0);
}

UNTRACED static void timer(void)
{
    serve(nap, NULL, "a timer");
}

UNTRACED static void *spin(void *unused)
{
    for (;;)
        WORK();
    return unused;
}

UNTRACED static void cpu_confine(void)
{
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    REQUIRE(sched_setaffinity(0, sizeof one, &one) == 0);
}

UNTRACED static void timer_beside_work(void)
{
    cpu_confine();
    serve(nap, spin, "a timer");
}

UNTRACED static long clock_ns(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * 1000000000 + now.tv_nsec;
}

/* Takes the CPU away as a quota would, and counts that in the file "cpu.stat" as the kernel would.
 */
UNTRACED static void *throttle(void *unused)
{
    int stat_fd = open("cpu.stat", O_WRONLY);
    for (long throttled_us = 1000000; usleep(DELAY_US / 4) == 0;) {
        for (long end_ns = clock_ns(CLOCK_MONOTONIC) + DELAY_US * 1000L;
             clock_ns(CLOCK_MONOTONIC) < end_ns;)
            continue;
        char text[64];
        int size = snprintf(text, sizeof text, "nr_periods 1\nthrottled_usec %ld\n",
                            throttled_us += DELAY_US);
        REQUIRE(pwrite(stat_fd, text, (size_t)size, 0) == size);
    }
    return unused;
}

TRACED static void compute(void)
{
    for (long end_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID) + DELAY_US * 1000L;
         clock_ns(CLOCK_THREAD_CPUTIME_ID) < end_ns;)
        continue;
    WORK();
}

UNTRACED static void quota(void)
{
    cpu_confine();
    serve(compute, throttle, "");
}

/* It writes more each time, until the disk takes a while. */
TRACED static void save(void)
{
    static char block[1 << 20] = "data";
    static int block_count = 1;
    for (int i = 0; i < block_count; i++)
        REQUIRE(pwrite(fd, block, sizeof block, (off_t)(i * sizeof block)) > 0);
    block_count += block_count < 64;
    REQUIRE(fsync(fd) == 0);
}

UNTRACED static void disk(void)
{
    REQUIRE((fd = open("data", O_WRONLY | O_CREAT, 0600)) >= 0);
    serve(save, NULL, realpath("data", NULL));
}

TRACED static void rebuild_cache(void)
{
    pthread_mutex_lock(&cache_lock);
    sem_post(&is_held);
    usleep(DELAY_US);
    pthread_mutex_unlock(&cache_lock);
    WORK();
}

UNTRACED static void *hold(void *unused)
{
    while (sem_wait(&is_asked) == 0)
        rebuild_cache();
    return unused;
}

TRACED static void look_up(void)
{
    pthread_mutex_lock(&cache_lock);
    pthread_mutex_unlock(&cache_lock);
    WORK();
}

UNTRACED static void look_up_when_held(void)
{
    sem_post(&is_asked);
    sem_wait(&is_held);
    look_up();
    WORK();
}

UNTRACED static void mutex(void)
{
    serve(look_up_when_held, hold, "cache_lock");
}

/* Takes the mutex over with no moment between, as a thread does that comes before the waiter. */
TRACED static void *take_over(void *unused)
{
    cache_lock.__data.__owner = gettid();
    usleep(4 * DELAY_US);
    pthread_mutex_unlock(&cache_lock);
    WORK();
    return unused;
}

UNTRACED static void *hold_briefly(void *unused)
{
    for (pthread_t next; sem_wait(&is_asked) == 0; pthread_join(next, NULL)) {
        pthread_mutex_lock(&cache_lock);
        sem_post(&is_held);
        usleep(DELAY_US);
        REQUIRE(pthread_create(&next, NULL, take_over, NULL) == 0);
    }
    return unused;
}

UNTRACED static void relay(void)
{
    serve(look_up_when_held, hold_briefly, "cache_lock");
}

TRACED static void rest(void)
{
    usleep(1000);
    WORK();
}

TRACED static void hold_and_rest(void)
{
    pthread_mutex_lock(&cache_lock);
    usleep(1000);
    pthread_mutex_unlock(&cache_lock);
    rest();
    WORK();
}

UNTRACED static void *contend(void *unused)
{
    for (;;)
        hold_and_rest();
    return unused;
}

UNTRACED static void crowd(void)
{
    for (int i = 0; i < 12; i++)
        REQUIRE(pthread_create(&(pthread_t){0}, NULL, contend, NULL) == 0);
    serve(hold_and_rest, NULL, "");
}

static pthread_barrier_t gate;

TRACED static void await_gate(void)
{
    pthread_barrier_wait(&gate);
    WORK();
}

UNTRACED static void *queue_up(void *unused)
{
    for (;;)
        await_gate();
    return unused;
}

TRACED static void open_gate(void)
{
    usleep(5 * DELAY_US);
    pthread_barrier_wait(&gate);
    WORK();
}

UNTRACED static void pile_up(void)
{
    pthread_barrier_init(&gate, NULL, PILE_COUNT + 1);
    for (int i = 0; i < PILE_COUNT; i++)
        REQUIRE(pthread_create(&(pthread_t){0}, NULL, queue_up, NULL) == 0);
    serve(open_gate, NULL, "");
}

static struct {
    pthread_mutex_t lock;
    sem_t is_asked, is_held;
} * shared;

TRACED static void hold_shared(void)
{
    pthread_mutex_lock(&shared->lock);
    sem_post(&shared->is_held);
    usleep(DELAY_US);
    pthread_mutex_unlock(&shared->lock);
    WORK();
}

TRACED static void take_shared(void)
{
    sem_post(&shared->is_asked);
    sem_wait(&shared->is_held);
    pthread_mutex_lock(&shared->lock);
    pthread_mutex_unlock(&shared->lock);
    WORK();
}

UNTRACED static void shared_mutex(void)
{
    pthread_mutexattr_t kind;
    shared = mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    pthread_mutexattr_init(&kind);
    pthread_mutexattr_setpshared(&kind, PTHREAD_PROCESS_SHARED);
    pthread_mutex_init(&shared->lock, &kind);
    sem_init(&shared->is_asked, 1, 0);
    sem_init(&shared->is_held, 1, 0);
    if (fork() != 0) {
        serve(take_shared, NULL, "");
        return;
    }
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    while (sem_wait(&shared->is_asked) == 0)
        hold_shared();
}

UNTRACED static void *hold_for_good(void *unused)
{
    pthread_mutex_lock(&cache_lock);
    sem_post(&is_held);
    pause();
    return unused;
}

UNTRACED static void deadlock(void)
{
    serve(look_up_when_held, hold_for_good, "cache_lock");
}

TRACED static void finish_job(const char *job)
{
    USE(job);
    usleep(DELAY_US);
    sem_post(&job_done);
    WORK();
}

UNTRACED static void *work_on_jobs(void *unused)
{
    static const char *volatile job = "compact";
    while (sem_wait(&is_asked) == 0)
        finish_job(job);
    return unused;
}

TRACED static void await_job(void)
{
    sem_post(&is_asked);
    sem_wait(&job_done);
    WORK();
}

/* A semaphore keeps no holder. */
UNTRACED static void semaphore(void)
{
    serve(await_job, work_on_jobs, "job_done");
}

UNTRACED static void *drain(void *unused)
{
    static char bytes[1 << 16];
    while (read(peer_fd, bytes, sizeof bytes) > 0)
        continue;
    return unused;
}

UNTRACED static void transfer(int zeroes)
{
    static char bytes[4 << 20];
    REQUIRE(read(zeroes, bytes, sizeof bytes) == sizeof bytes);
    REQUIRE(write(fd, bytes, sizeof bytes) == sizeof bytes);
    REQUIRE(epoll_wait(epoll_fd, &(struct epoll_event){0}, 1, 1) == 0);
}

/* A careless stop would cut one of these system calls short. */
TRACED static void transfer_often(void)
{
    int zeroes = open("/dev/zero", O_RDONLY);
    for (int i = 0; i < 20; i++)
        transfer(zeroes);
    close(zeroes);
    WORK();
}

UNTRACED static void transfers(void)
{
    connect_by_tcp(&(int){0});
    epoll_fd = epoll_create1(0);
    serve(transfer_often, drain, "");
}

UNTRACED static int collate(const void *left, const void *right)
{
    int order = strcoll(left, right);
    WORK();
    return order;
}

/* The words share a long start, so that comparing them is most of the work. */
TRACED static void sort_words(void)
{
    static char words[WORD_COUNT][1000];
    for (unsigned i = 0; i < WORD_COUNT; i++) {
        memset(words[i], 'a', sizeof words[i] - 12);
        snprintf(words[i] + sizeof words[i] - 12, 12, "%u", i * 2654435761U);
    }
    qsort(words, WORD_COUNT, sizeof *words, collate);
    WORK();
}

UNTRACED static void sort(void)
{
    REQUIRE(setlocale(LC_COLLATE, "") != NULL);
    serve(sort_words, NULL, "");
}

TRACED static void evict(int is_slow)
{
    if (is_slow)
        usleep(DELAY_US);
    WORK();
}

TRACED static void update(int is_slow)
{
    evict(is_slow);
    WORK();
}

/* The budget mutes the hot path long before its end, where it is slow once. */
UNTRACED static void update_often(void)
{
    for (int i = 3000000; i >= 0; i--)
        update(i == 0);
}

UNTRACED static void hot_path(void)
{
    serve(update_often, NULL, "");
}

MAIN_WITH_MODES(MODE(fifo), MODE(tcp), MODE(unix_socket), MODE(event_loop), MODE(timer), MODE(disk),
                MODE(mutex), MODE(transfers), MODE(quota), MODE(deadlock), MODE(stuck),
                MODE(undumpable), MODE(timer_beside_work), MODE(semaphore), MODE(sort),
                MODE(hot_path), MODE(relay), MODE(crowd), MODE(pile_up), MODE(shared_mutex))
