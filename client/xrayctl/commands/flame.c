#include "xrayctl/commands/commands.h"
#include "xrayctl/formats/summary/profile.h"

static const char *const formats[] = {"folded", "svg", NULL};
static profile_writer *const writers[] = {profile_write_folded, profile_write_svg};

static int flame_run(int argc, char **argv)
{
    struct options options;
    options_parse(&options, &flame_command, NULL, argc, argv);
    return profile_run(&options, writers[options.format], NULL);
}

const struct command flame_command = {
    .name = "flame",
    .summary = "Give the self time of each call path, or draw it as a flame graph",
    .examples = "xrayctl flame --duration 10s --format svg -o flame.svg\n"
                "xrayctl flame --file trace.xray --instr-map ./server -o server.folded\n",
    .formats = formats,
    .takes = TAKES_VIEW | TAKES_INTERVAL | TAKES_NATS,
    .run = flame_run,
};
