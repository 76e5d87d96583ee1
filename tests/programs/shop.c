/*
 * Serves one command a line, and answers "done":
 *   order N   handle_order(N) logs its id, and for N of 100 or more its query takes 20 ms
 *   hold      stays inside hold() for the commands up to "release"
 *   threads   three threads each take 200 orders
 *   spin      busy_loop() calls tiny() and chunky() until the next line comes
 */
#include <poll.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <xrayd/producer.h>

#define TRACED __attribute__((noinline, disable_tail_calls))
#define UNTRACED __attribute__((xray_never_instrument))

enum { EVENT_ORDER = 1 };

static volatile long sink;

TRACED void tiny(void)
{
    sink++;
}

TRACED void db_query(long id)
{
    if (id >= 100)
        usleep(20000);
    tiny();
}

TRACED void validate(long id)
{
    if (id % 3 == 0)
        xrayd_event("\xff timeout", 9);
}

TRACED __attribute__((xray_always_instrument, xray_log_args(1))) void handle_order(long id)
{
    char json[64];
    xrayd_typed_event(EVENT_ORDER, json, snprintf(json, sizeof json, "{\"id\":%ld}", id));
    validate(id);
    db_query(id);
}

TRACED void *worker(void *unused)
{
    for (long i = 0; i < 200; i++)
        handle_order(i % 10);
    return unused;
}

TRACED void chunky(void)
{
    for (int i = 0; i < 200000; i++)
        sink++;
}

TRACED void busy_loop(void)
{
    for (struct pollfd input = {.events = POLLIN}; poll(&input, 1, 0) == 0; chunky())
        for (int i = 0; i < 20000; i++)
            tiny();
}

UNTRACED static void workers_run(void)
{
    pthread_t threads[3];
    for (int i = 0; i < 3; i++)
        pthread_create(&threads[i], NULL, worker, NULL);
    for (int i = 0; i < 3; i++)
        pthread_join(threads[i], NULL);
}

void hold(void);

UNTRACED static void serve(void)
{
    for (char line[64]; puts("done") >= 0 && fgets(line, sizeof line, stdin);) {
        if (strncmp(line, "order ", 6) == 0)
            handle_order(strtol(line + 6, NULL, 10));
        else if (strcmp(line, "hold\n") == 0)
            hold();
        else if (strcmp(line, "threads\n") == 0)
            workers_run();
        else if (strcmp(line, "spin\n") == 0)
            busy_loop();
        else if (strcmp(line, "release\n") == 0)
            return;
    }
}

TRACED void hold(void)
{
    serve();
}

UNTRACED int main(void)
{
    setvbuf(stdin, NULL, _IONBF, 0);
    setvbuf(stdout, NULL, _IOLBF, 0);
    xrayd_describe_event(EVENT_ORDER, "order", XRAYD_ENCODING_JSON);
    serve();
    return 0;
}
