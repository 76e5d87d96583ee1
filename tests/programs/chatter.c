/* Writes a line between calls, as many times as its argument says. */
#include <stdlib.h>
#include <unistd.h>

__attribute__((noinline)) static int say(void)
{
    return write(STDOUT_FILENO, "chatter\n", 8) != 8;
}

int main(int argc, char **argv)
{
    int failures = 0;
    for (long left = argc > 1 ? strtol(argv[1], NULL, 10) : 1; left > 0; left--)
        failures += say();
    return failures > 0;
}
