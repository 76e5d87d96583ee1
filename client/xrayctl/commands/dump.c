#include <stdlib.h>

#include "proto/trace/fdr_file.h"
#include "xrayctl/base/message.h"
#include "xrayctl/base/options.h"
#include "xrayctl/commands/commands.h"
#include "xrayctl/formats/rows/fdr_dump.h"
#include "xrayctl/source/file/damage_check.h"
#include "xrayctl/source/file/trace_input.h"

struct dump {
    struct trace_input input;
    struct output output;
    struct byte_stream stream;
    struct fdr_file file;
    uint64_t damage_count;
};

static void report(struct dump *dump, uint64_t offset, const char *detail)
{
    output_flush(&dump->output);
    damage_report(dump->input.name, offset, detail, &dump->damage_count);
}

static void dump_piece(struct dump *dump)
{
    struct fdr_record record;
    struct fdr_damage damage;
    enum fdr_step step;
    while ((step = fdr_file_next(&dump->file, &dump->stream, &record, &damage)) != FDR_STEP_MORE) {
        if (step == FDR_STEP_RECORD)
            fdr_dump_record(&dump->output, &record);
        else if (step == FDR_STEP_DAMAGE)
            report(dump, damage.offset, damage.detail);
        else
            report(dump, dump->stream.offset - FDR_METADATA_BYTES, FDR_EVENT_TOO_LARGE);
        output_pace(&dump->output);
    }
    buffer_check(&dump->stream.carry);
}

static int dump_records(struct dump *dump)
{
    struct progress progress = progress_begin("reading", dump->input.size_bytes);
    uint8_t *chunk = allocated(malloc(TRACE_CHUNK_BYTES));
    ssize_t size = 0;
    fdr_file_init(&dump->file, &dump->input.header);
    byte_stream_reset(&dump->stream, FDR_HEADER_BYTES);

    while (!dump->output.error &&
           (size = trace_input_read(&dump->input, chunk, TRACE_CHUNK_BYTES)) > 0) {
        byte_stream_feed(&dump->stream, chunk, (size_t)size);
        dump_piece(dump);
        output_flush(&dump->output);
        progress_update(&progress, dump->stream.offset);
    }
    progress_erase(&progress);

    struct fdr_damage damage;
    if (size == 0 && fdr_file_break(&dump->file, &dump->stream, &damage))
        report(dump, damage.offset, damage.detail);
    byte_stream_release(&dump->stream);
    free(chunk);
    return size < 0 ? STATUS_FAILURE : dump->damage_count > 0 ? STATUS_DAMAGED : STATUS_OK;
}

static int run(int argc, char **argv)
{
    struct options options;
    options_parse(&options, &dump_command, NULL, argc, argv);

    struct dump dump = {0};
    if (!trace_input_open(&dump.input, options.operand))
        return STATUS_FAILURE;
    int status = STATUS_FAILURE;
    if (dump.input.header.type != TRACE_FDR)
        message("%s is a basic-mode trace, which has no FDR records: list its records with "
                "`xrayctl subscribe --format yaml --file TRACE`",
                dump.input.name);
    else if (output_open(&dump.output, options.output))
        status = output_close(&dump.output, dump_records(&dump));
    trace_input_close(&dump.input);
    return status;
}

const struct command dump_command = {
    .name = "dump",
    .summary = "Print the raw records of an FDR trace",
    .examples = "xrayctl dump trace.xray | less\n",
    .operand = "TRACE",
    .takes = TAKES_OUTPUT,
    .run = run,
};
