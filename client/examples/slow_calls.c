/*
 * Prints the calls that match a filter, until the first traced process ends.
 *
 *     cc slow_calls.c $(pkg-config --cflags --libs xrayd-subscriber) -o slow_calls
 *     ./slow_calls 'duration > 5ms'
 */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <xrayd/subscriber.h>

static void print_call(const struct xrayd_item *item)
{
    const struct xrayd_call *call = item->call;
    printf("%" PRIu32 " %10.3f ms  ", item->process->pid, (double)call->duration_ns / 1e6);
    for (size_t i = 0; i < call->depth; i++)
        printf("%s > ", call->stack[i]);
    printf("%s\n", call->function);
}

static enum xrayd_result print_calls(struct xrayd_subscriber *subscriber)
{
    const struct xrayd_item *item = NULL;
    enum xrayd_result result;
    while ((result = xrayd_subscriber_next(subscriber, -1, &item)) == XRAYD_GOT_ITEM) {
        if (item->type == XRAYD_ITEM_SUBSCRIBED)
            puts("subscribed");
        else if (item->type == XRAYD_ITEM_CALL)
            print_call(item);
        else if (item->type == XRAYD_ITEM_GAP)
            printf("calls were lost: %s\n", item->text);
        else if (item->type == XRAYD_ITEM_PROCESS && strcmp(item->process->state, "started") != 0)
            xrayd_subscriber_finish(subscriber);
        fflush(stdout);
    }
    return result;
}

int main(int argc, char **argv)
{
    struct xrayd_subscriber *subscriber = xrayd_subscriber_new();
    if (!subscriber)
        return 1;

    bool failed =
        xrayd_subscriber_set(subscriber, "view", "calls") != 0 ||
        xrayd_subscriber_set(subscriber, "filter", argc > 1 ? argv[1] : "duration > 1ms") != 0 ||
        xrayd_subscriber_connect(subscriber) != 0 || print_calls(subscriber) == XRAYD_ERROR;
    if (failed)
        fprintf(stderr, "slow_calls: %s\n", xrayd_subscriber_error(subscriber));
    xrayd_subscriber_free(subscriber);
    return failed;
}
