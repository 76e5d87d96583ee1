/*
 * A server of many tenants, of whom 777 waits for a lock. Each line of standard input is a job,
 * which it answers with "done":
 *
 *     serve N     N requests, of which every hundredth is tenant 777's
 *     nap MS      one request that sleeps so long
 *     hang        one request that lasts until the next line
 *     log TEXT    one request of tenant 777 that logs the text
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <xrayd/producer.h>

#define TRACED __attribute__((noinline, disable_tail_calls))

static char line[4096];
static volatile int sink;

TRACED static void wait_for_lock(int ms)
{
    if (ms >= 0)
        usleep(1000U * (unsigned)ms);
    else if (!fgets(line, sizeof line, stdin))
        exit(0);
}

TRACED static void reply(void)
{
    sink++;
}

TRACED static void handle(int tenant, int wait_ms, const char *text)
{
    xrayd_event(text, strlen(text));
    if (wait_ms != 0)
        wait_for_lock(wait_ms);
    reply();
    sink += tenant;
}

int main(void)
{
    while (fgets(line, sizeof line, stdin)) {
        line[strcspn(line, "\n")] = '\0';
        const char *operand = line + strcspn(line, " ") + 1;
        for (long i = 1; line[0] == 's' && i <= strtol(operand, NULL, 10); i++) {
            char text[64];
            int tenant = i % 100 == 0 ? 777 : (int)(i % 7);
            snprintf(text, sizeof text, "{\"id\":%ld,\"region\":\"%s\",\"plan\":\"%s\"}", i,
                     i % 3 ? "east" : "west", tenant == 777 ? "trial" : "paid");
            handle(tenant, tenant == 777 && !getenv("NO_WAITS") ? 30 : 0, text);
        }
        if (line[0] == 'n')
            handle(1, (int)strtol(operand, NULL, 10), "napping");
        if (line[0] == 'h')
            handle(2, -1, "hanging");
        if (line[0] == 'l')
            handle(777, 30, operand);
        puts("done");
        fflush(stdout);
    }
    return 0;
}
