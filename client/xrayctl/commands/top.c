#include "xrayctl/views/top/top.h"
#include "xrayctl/commands/commands.h"

static int top_command_run(int argc, char **argv)
{
    int sort = COLUMN_SELF;
    const struct option_spec own[] = {
        OPTION_CHOICE("sort", column_names, &sort, "The column to sort by at first"),
        {0},
    };
    struct options options;
    options_parse(&options, &top_command, own, argc, argv);
    return top_run(&options, (enum column)sort);
}

const struct command top_command = {
    .name = "top",
    .summary = "Watch where the time goes, and open a function's callers and slowest calls",
    .examples = "xrayctl top\n"
                "xrayctl top --sort p99 --functions 'db::*' -- ./server\n",
    .takes = TAKES_NARROWING | TAKES_SOURCE | TAKES_INTERVAL | TAKES_NATS,
    .budget_percent = 2,
    .run = top_command_run,
};
