#include "xrayctl/commands/commands.h"
#include "xrayctl/formats/summary/profile.h"

static int graph_run(int argc, char **argv)
{
    uint64_t top = UINT64_MAX;
    const struct option_spec own[] = {
        OPTION_COUNT("top", "N", &top, "Draw only the N functions with the most total time"),
        {0},
    };
    struct options options;
    options_parse(&options, &graph_command, own, argc, argv);
    return profile_run(&options, profile_write_dot, &top);
}

const struct command graph_command = {
    .name = "graph",
    .summary = "Give the call graph, with counts and times, for Graphviz",
    .examples = "xrayctl graph --duration 10s --top 40 | dot -Tsvg -o calls.svg\n"
                "xrayctl graph -o calls.dot -- ./server --once\n",
    .formats = (const char *const[]){"dot", NULL},
    .takes = TAKES_VIEW | TAKES_INTERVAL | TAKES_NATS,
    .run = graph_run,
};
