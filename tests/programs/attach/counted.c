/* For each number on its input, calls work() that often and says "done". "exec" and "fork" do that.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

volatile long total;

__attribute__((noinline)) void work(long amount)
{
    total += amount;
}

int main(int argc, char **argv)
{
    (void)argc;
    setvbuf(stdin, NULL, _IONBF, 0);
    setvbuf(stdout, NULL, _IONBF, 0);
    printf("ready %d\n", getpid());
    for (char line[64]; fgets(line, sizeof line, stdin);) {
        if (strcmp(line, "exec\n") == 0)
            execv("/proc/self/exe", argv);
        if (strcmp(line, "fork\n") == 0) {
            int status = 0;
            if (fork() != 0)
                return wait(&status) < 0 || status != 0;
            work(1);
            printf("ready %d\n", getpid());
            continue;
        }
        for (long i = atol(line); i > 0; i--)
            work(i);
        puts("done");
    }
    return 0;
}
