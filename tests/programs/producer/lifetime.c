/* Calls at the very start and end of a process and of a thread, and clang's event builtins. */
#include <pthread.h>

#include "../modes.h"

TRACED __attribute__((constructor(101))) static void first_constructor(void)
{
    WORK();
}

TRACED __attribute__((destructor(101))) static void last_destructor(void)
{
    WORK();
}

TRACED static void at_exit(void)
{
    WORK();
}

TRACED static void key_destructor(void *value)
{
    USE(value);
}

UNTRACED static void *set_key(void *unused)
{
    static pthread_key_t key;
    pthread_key_create(&key, key_destructor);
    pthread_setspecific(key, &key);
    return unused;
}

TRACED int main(void)
{
    pthread_t thread;
    REQUIRE(pthread_create(&thread, NULL, set_key, NULL) == 0);
    pthread_join(thread, NULL);
    atexit(at_exit);
    __xray_customevent("custom", 6);
    __xray_typedevent(513, "typed", 5);
    return 0;
}
