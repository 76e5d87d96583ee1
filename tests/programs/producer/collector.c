/*
 * Calls library_N_work(N) in ./N.so, for each N below its argument, loading those that it lacks.
 * With COLLECTOR_WAITS it does so again for each line of input.
 */
#include <dlfcn.h>

#include "../modes.h"

static void library_call(int number)
{
    char path[32];
    snprintf(path, sizeof path, "./%03d.so", number);
    void *library = dlopen(path, RTLD_NOW);
    REQUIRE(library);
    int (*const *work)(int) = dlsym(library, "library_work");
    REQUIRE(work && (*work)(number) == number + 1);
}

int main(int count, char **arguments)
{
    REQUIRE(count == 2);
    do
        for (int number = 0; number < atoi(arguments[1]); number++)
            library_call(number);
    while (getenv("COLLECTOR_WAITS") && say_and_wait("called"));
    return 0;
}
