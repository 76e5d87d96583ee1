/*
 * `transfers KIND` makes large transfers until its input ends, and then says "fine". It has no
 * signal handler, so each must be whole, and its child must get the bytes in order.
 */
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/sendfile.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#define CHECK(condition) ((condition) ? (void)0 : (fputs(#condition "\n", stderr), abort()))
#define IS(name) (strcmp(kind, name) == 0)

enum { PARTS = 200, PART_BYTES = 20011, BYTES = PARTS * PART_BYTES };

static char pattern[BYTES], received[BYTES];
static const char *kind;
static int pattern_fd;

static int parent_is_traced(void)
{
    char text[4096] = "";
    snprintf(text, sizeof text, "/proc/%d/status", getppid());
    int fd = open(text, O_RDONLY);
    CHECK(read(fd, text, sizeof text - 1) > 0 && close(fd) == 0);
    return !strstr(text, "TracerPid:\t0");
}

/* With "stalled", it reads nothing for as long as the writer is traced. */
static void be_peer(int fd)
{
    while (IS("waitall") && send(fd, pattern, BYTES, MSG_NOSIGNAL) > 0) {
    }
    for (ssize_t got, at = 0; (got = read(fd, received, BYTES - at)) > 0; at = (at + got) % BYTES) {
        CHECK(memcmp(received, pattern + at, got) == 0);
        while (IS("stalled") && parent_is_traced())
            usleep(1000);
    }
    _exit(0);
}

__attribute__((noinline)) long transfer(int fd)
{
    struct iovec parts[PARTS];
    for (long i = 0; i < PARTS; i++)
        parts[i] = (struct iovec){pattern + i * PART_BYTES, PART_BYTES};
    if (IS("writev"))
        return writev(fd, parts, PARTS);
    if (IS("sendmsg"))
        return sendmsg(fd, &(struct msghdr){.msg_iov = parts, .msg_iovlen = PARTS}, 0);
    if (IS("sendfile"))
        return sendfile(fd, pattern_fd, &(off_t){0}, BYTES);
    if (IS("getrandom"))
        return syscall(SYS_getrandom, received, BYTES, 0);
    if (IS("urandom"))
        return read(fd, received, BYTES);
    if (!IS("waitall"))
        return write(fd, pattern, BYTES);
    long got = recv(fd, received, BYTES, MSG_WAITALL);
    return memcmp(received, pattern, BYTES) == 0 ? got : -1;
}

int main(int argc, char **argv)
{
    kind = argv[argc - 1];
    for (int i = 0; i < BYTES; i++)
        pattern[i] = (char)(i % 251);
    pattern_fd = memfd_create("pattern", 0);
    CHECK(write(pattern_fd, pattern, BYTES) == BYTES);
    int ends[2];
    CHECK((IS("write") || IS("writev") || IS("stalled")
               ? pipe(ends)
               : socketpair(AF_UNIX, SOCK_STREAM, 0, ends)) == 0);
    if (fork() == 0) {
        close(ends[1]);
        be_peer(ends[0]);
    }
    close(ends[0]);
    int fd = IS("urandom") ? open("/dev/urandom", O_RDONLY) : ends[1];
    puts("ready");
    fflush(stdout);
    while (poll(&(struct pollfd){.events = POLLIN}, 1, 0) == 0)
        CHECK(transfer(fd) == BYTES);
    int status = 0;
    CHECK(close(ends[1]) == 0 && wait(&status) > 0 && status == 0);
    puts("fine");
    return 0;
}
