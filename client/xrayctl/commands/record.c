#include "xrayctl/commands/commands.h"
#include "xrayctl/formats/recording/recording.h"

static int run(int argc, char **argv)
{
    const char *dir = NULL;
    const struct option_spec own[] = {recording_dir_option(&dir), {0}};
    struct options options;
    options_parse(&options, &record_command, own, argc, argv);
    return recording_run(&options, &options.request, dir,
                         "no traced process was seen, so nothing was saved");
}

const struct command record_command = {
    .name = "record",
    .summary = "Save each process's records as a stock XRay trace, with its map",
    .examples = "xrayctl record -o traces --duration 10s\n"
                "xrayctl record -o traces -- ./server --port 8080\n",
    .takes = TAKES_NARROWING | TAKES_SOURCE,
    .run = run,
};
