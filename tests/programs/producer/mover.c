/* A library that moves a program's code to anonymous memory. */
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

void code_move(void *code, size_t size_bytes);

void code_move(void *code, size_t size_bytes)
{
    enum { FLAGS = MAP_PRIVATE | MAP_ANONYMOUS, ABSENT_US = 150000 };
    void *copy = mmap(NULL, size_bytes, PROT_READ | PROT_WRITE, FLAGS, -1, 0);
    memcpy(copy, code, size_bytes);
    code = mmap(code, size_bytes, PROT_READ | PROT_WRITE, FLAGS | MAP_FIXED, -1, 0);
    /* Long enough for a thread that records to wake several times. */
    usleep(ABSENT_US);
    memcpy(code, copy, size_bytes);
    mprotect(code, size_bytes, PROT_READ | PROT_EXEC);
}
