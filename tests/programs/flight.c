/* Obeys one letter a line, all inside a call of serve(), and echoes each when it is done. */
#include <signal.h>
#include <stdio.h>
#include <unistd.h>
#include <xrayd/producer.h>

static volatile long sink;

__attribute__((noinline)) void quick(void)
{
    sink++;
}

__attribute__((noinline)) void slow(void)
{
    usleep(300000);
    sink++;
}

__attribute__((noinline, xray_always_instrument, xray_log_args(1))) void serve(long port)
{
    for (char line[64]; fgets(line, sizeof line, stdin); fflush(stdout)) {
        xrayd_event(line, 1);
        for (int i = 0; line[0] == 'f' && i < 20000; i++)
            quick();
        if (line[0] == 's')
            slow();
        if (line[0] == 'k')
            raise(SIGKILL);
        printf("done %s", line);
    }
    sink = port;
}

int main(void)
{
    serve(8080);
    return (int)(sink - 8080);
}
