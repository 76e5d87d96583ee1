/* Loads 1.so, 2.so and so on, as many as the file "plugins" says, and calls plugin() in each. */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

int main(void)
{
    char text[32];
    FILE *file = fopen("plugins", "r");
    if (!file || !fgets(text, sizeof text, file))
        return 2;
    for (long i = 1, count = strtol(text, NULL, 10); i <= count; i++) {
        snprintf(text, sizeof text, "./%ld.so", i);
        void *library = dlopen(text, RTLD_NOW);
        if (!library || ((int (*)(void))dlsym(library, "plugin"))() != 0)
            return 1;
    }
    return 0;
}
