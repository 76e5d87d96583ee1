// Three workers wait for a lock that main holds, and one spins in deep recursion.
#include <pthread.h>
#include <unistd.h>

#include <atomic>
#include <cstdio>

namespace db
{

pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
std::atomic<int> started;

struct Table {
    __attribute__((always_inline)) void lock()
    {
        started++;
        pthread_mutex_lock(&mutex);
    }
    __attribute__((noinline)) void insert(int rows)
    {
        lock();
        started += rows;
    }
};

__attribute__((noinline)) void descend(int depth)
{
    if (depth > 0)
        descend(depth - 1);
    for (started++; started > 0;) {
    }
}

} // namespace db

extern "C" void *worker(void *table)
{
    pthread_setname_np(pthread_self(), "work\033[2J");
    static_cast<db::Table *>(table)->insert(db::started);
    return nullptr;
}

extern "C" void *spinner(void *)
{
    pthread_setname_np(pthread_self(), "spinner");
    db::descend(200);
    return nullptr;
}

int main(int argc, char **)
{
    static db::Table table;
    pthread_mutex_lock(&db::mutex);
    pthread_t thread;
    for (int i = 0; i < 4; i++)
        pthread_create(&thread, nullptr, i < 3 ? worker : spinner, &table);
    while (db::started < 4)
        usleep(1000);
    puts("hung");
    fflush(stdout);
    if (argc > 1)
        pthread_exit(nullptr);
    return getchar() == EOF ? 0 : 1;
}
