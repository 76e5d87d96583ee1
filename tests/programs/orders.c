/*
 * Serves a request for each line of input, or as many as its argument says. Request 2 is slow,
 * and a line that reads "jump" leaves two functions by longjmp.
 */
#include <setjmp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <xrayd/producer.h>

static jmp_buf retreat;
static volatile long work;

__attribute__((noinline)) static void lookup(long order)
{
    if (order == 2)
        usleep(20000);
    work += order;
}

__attribute__((noinline, xray_always_instrument, xray_log_args(1))) static void handle(long order)
{
    char json[32];
    xrayd_typed_event(7, json, (size_t)snprintf(json, sizeof json, "{\"order\":%ld}", order));
    lookup(order);
    xrayd_event("\033[2J\xff", 5);
    work++;
}

__attribute__((noinline)) static void give_up(void)
{
    longjmp(retreat, 1);
}

__attribute__((noinline)) static void attempt(void)
{
    if (setjmp(retreat) == 0)
        give_up();
    lookup(0);
    work++;
}

int main(int argc, char **argv)
{
    xrayd_describe_event(7, "order", XRAYD_ENCODING_JSON);
    long count = argc > 1 ? strtol(argv[1], NULL, 10) : -1;
    char line[16] = "";
    for (long order = 1; count < 0 ? fgets(line, sizeof line, stdin) != NULL : order <= count;
         order++) {
        if (strcmp(line, "jump\n") == 0)
            attempt();
        else
            handle(order);
    }
    printf("served, with no newline");
    return 0;
}
