/* Serves a request for each line of its input. A line that starts with 'f' is served by a child. */
#include <dlfcn.h>
#include <link.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#define APART __attribute__((noinline))

struct request {
    int id;
    const char *text;
};

volatile long sink;

APART void hot(long turn)
{
    sink += turn * 1234567;
}

APART int wait_for_reply(int ms)
{
    return poll(NULL, 0, ms);
}

APART int handle(const struct request *request, int ms)
{
    sink += strcoll(request->text, "m") + (long)strlen(request->text);
    for (long turn = 0; turn < (request->text[0] == 'h' ? 3000000 : 3); turn++)
        hot(turn);
    return wait_for_reply(ms) + request->id * 2;
}

static void *held;

/* Returns an address near the end of where the library was. */
APART static char *compress_something(void)
{
    if (held)
        dlclose(held);
    held = NULL;
    struct link_map *library = dlopen("libz.so.1", RTLD_NOW);
    unsigned long (*bound)(unsigned long) = dlsym(library, "compressBound");
    char *end = (char *)library->l_ld;
    sink += (long)bound(1000);
    dlclose(library);
    return end;
}

/* A page of the program's own comes and goes, so each load lies a little off the last. */
static void compress_often(void)
{
    for (int i = 0; i < 50; i++) {
        void *page = mmap(compress_something(), 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        compress_something();
        munmap(page, 1);
    }
}

static void on_signal(int number)
{
    char byte;
    sink += number + write(1, "in handler\n", 11) + read(0, &byte, 1);
}

/* Like an allocator's thread, it blocks the signals that the program catches. */
static void *idle(void *unused)
{
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, NULL);
    pause();
    return unused;
}

int main(int count, char **arguments)
{
    char line[64];
    signal(SIGUSR1, on_signal);
    pthread_create(&(pthread_t){0}, NULL, idle, NULL);
    puts("ready");
    fflush(stdout);
    for (int id = 1; fgets(line, sizeof line, stdin); id++) {
        if (line[0] == 'o')
            held = dlopen("libz.so.1", RTLD_NOW);
        if (line[0] == 'z')
            compress_something();
        if (line[0] == 'c')
            sink += ((long (*)(long))dlsym(held, "compressBound"))(1000);
        /* NOLINTNEXTLINE(cert-env33-c): it is there to start another program. */
        if (line[0] == 'x' && system("true") != 0)
            return 1;
        if (line[0] == 'Z')
            compress_often();
        pid_t child = line[0] == 'f' ? fork() : 0;
        if (child == 0)
            sink += handle(&(struct request){id, line}, count > 1 ? atoi(arguments[1]) : 0);
        if (child == 0 && line[0] == 'f')
            exit(0);
        if (child > 0)
            waitpid(child, NULL, 0);
        printf("served %d\n", id);
        fflush(stdout);
    }
    return 0;
}
