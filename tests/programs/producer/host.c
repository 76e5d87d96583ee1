/* Calls into a library that it was linked with, and into each that it is given, in turn. */
#include <dlfcn.h>

#include "../modes.h"

void plugin_work(void) __attribute__((weak));

TRACED static void visit(const char *path)
{
    void *library =
        getenv("HOST_ISOLATES") ? dlmopen(LM_ID_NEWLM, path, RTLD_NOW) : dlopen(path, RTLD_NOW);
    REQUIRE(library);
    void (*work)(void) = (void (*)(void))dlsym(library, "plugin_work");
    do
        work();
    while (getenv("HOST_WAITS") && say_and_wait("loaded"));
    dlclose(library);
    WORK();
}

TRACED int main(int count, char **arguments)
{
    if (plugin_work)
        plugin_work();
    for (int i = 1; i < count; i++)
        visit(arguments[i]);
    return 0;
}
