#include <unistd.h>

#include "xrayctl/commands/commands.h"
#include "xrayctl/formats/summary/profile.h"

static const char *const formats[] = {"folded", "svg", "pprof", NULL};
static profile_writer *const writers[] = {profile_write_folded, profile_write_svg,
                                          profile_write_pprof};

static int flame_run(int argc, char **argv)
{
    struct options options;
    options_parse(&options, &flame_command, NULL, argc, argv);
    if (writers[options.format] == profile_write_pprof && isatty(STDOUT_FILENO) &&
        (!options.output || strcmp(options.output, "-") == 0))
        options_refuse(&flame_command, "a pprof profile is not text: add -o FILE.pb.gz");
    return profile_run(&options, writers[options.format], NULL);
}

const struct command flame_command = {
    .name = "flame",
    .summary = "Give the self time of each call path, or draw it as a flame graph",
    .examples = "xrayctl flame --duration 10s -o flame.svg\n"
                "xrayctl flame -o app.pb.gz -- ./app && go tool pprof -top app.pb.gz\n"
                "xrayctl flame --file trace.xray --instr-map ./server -o server.folded\n",
    .formats = formats,
    .takes = TAKES_VIEW | TAKES_INTERVAL | TAKES_NATS,
    .run = flame_run,
};
