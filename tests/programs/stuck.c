/* Serves a request for each line of its input. A request waits for the line after it. */
#include <stdio.h>
#include <xrayd/producer.h>

#define TRACED __attribute__((noinline, optnone)) static

TRACED void await_reply(void)
{
    char line[64];
    fgets(line, sizeof line, stdin);
}

TRACED void parse(void)
{
}

TRACED void serve(void)
{
    parse();
    xrayd_event("asking", 6);
    await_reply();
}

__attribute__((xray_never_instrument)) int main(void)
{
    for (char line[64]; fgets(line, sizeof line, stdin);)
        serve();
    return 0;
}
