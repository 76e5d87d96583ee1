/* `crashed ADDRESS` calls that address, and hangs in its handler of the fault. */
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

volatile int sink;
void (*volatile callback)(void);

static void on_fault(int number)
{
    for (sink = number;;)
        pause();
}

__attribute__((noinline)) void dispatch(void)
{
    callback();
    sink++;
}

int main(int argc, char **argv)
{
    callback = (void (*)(void))strtoul(argv[argc - 1], NULL, 0);
    signal(SIGSEGV, on_fault);
    dispatch();
    return 0;
}
