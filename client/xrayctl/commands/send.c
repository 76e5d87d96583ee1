#include "xrayctl/base/options.h"
#include "xrayctl/commands/commands.h"
#include "xrayctl/source/file/replay.h"

static int run(int argc, char **argv)
{
    struct replay replay = {.report_damage = true};
    const struct option_spec own[] = {
        OPTION_TEXT("instr-map", "FILE", &replay.instr_map,
                    "The binary or YAML map that names the trace's functions"),
        {0},
    };
    struct options options;
    options_parse(&options, &send_command, own, argc, argv);
    replay.dir = options.dir;
    return replay_run_all(replay, (struct string_list){&options.operand, 1});
}

const struct command send_command = {
    .name = "send",
    .summary = "Replay a trace into the running daemon",
    .examples = "xrayctl send xray-log.server.Ab12Cd --instr-map ./server\n"
                "zcat trace.xray.gz | xrayctl send -\n",
    .operand = "TRACE",
    .run = run,
};
