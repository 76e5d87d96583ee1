#include "xrayctl/formats/rows/fdr_dump.h"

#include <inttypes.h>

static void dump_function(struct buffer *out, const struct fdr_record *record)
{
    static const char *const starts[] = {
        [RECORD_ENTER] = "<Function Enter: #",
        [RECORD_EXIT] = "<Function Exit: #",
        [RECORD_TAIL_EXIT] = "<Function Tail Exit: #",
        [RECORD_ENTER_ARG] = "<Function Enter With Arg: #",
    };
    text_put(out, starts[record->function_kind]);
    text_u64(out, record->id);
    text_put(out, " delta = +");
    text_u64(out, (uint64_t)record->delta);
    text_char(out, '>');
}

static void dump_event(struct output *output, const struct fdr_record *record)
{
    struct buffer *out = &output->text;
    if (record->kind == FDR_TYPED_EVENT)
        text_printf(out, "<Typed Event: delta = +%" PRId64 ", type = %u", record->delta,
                    record->id);
    else if (record->has_own_tsc)
        text_printf(out, "<Custom Event: tsc = %" PRIu64 ", cpu = %u", record->tsc, record->cpu);
    else
        text_printf(out, "<Custom Event: delta = +%" PRId64, record->delta);

    text_printf(out, ", size = %u, data = '", record->payload_bytes);
    if (output->terminal)
        text_escaped(out, record->payload, record->payload_bytes);
    else
        buffer_append(out, record->payload, record->payload_bytes);
    /* llvm-xray leaves a typed event's bracket open. */
    text_put(out, record->kind == FDR_TYPED_EVENT ? "'" : "'>");
}

static void dump_metadata(struct buffer *out, const struct fdr_record *record)
{
    switch (record->kind) {
    case FDR_BUFFER_EXTENTS:
        text_printf(out, "<Buffer: size = %" PRIu64 " bytes>", record->value);
        break;
    case FDR_NEW_BUFFER:
        text_printf(out, "<Thread ID: %d>", (int32_t)record->id);
        break;
    case FDR_WALL_CLOCK:
        text_printf(out, "<Wall Time: seconds = %" PRIu64 ".%06u>", record->value,
                    record->microseconds);
        break;
    case FDR_PID:
        text_printf(out, "<PID: %d>", (int32_t)record->id);
        break;
    case FDR_NEW_CPU:
        text_printf(out, "<CPU: id = %u, tsc = %" PRIu64 ">", record->cpu, record->tsc);
        break;
    case FDR_TSC_WRAP:
        text_printf(out, "<TSC Wrap: base = %" PRIu64 ">", record->tsc);
        break;
    case FDR_CALL_ARGUMENT:
        text_printf(out, "<Call Argument: data = %" PRIu64 " (hex = 0x%" PRIx64 ")>", record->value,
                    record->value);
        break;
    default:
        text_put(out, "<End of Buffer>");
        break;
    }
}

void fdr_dump_record(struct output *output, const struct fdr_record *record)
{
    if (record->kind == FDR_FUNCTION)
        dump_function(&output->text, record);
    else if (record->kind == FDR_CUSTOM_EVENT || record->kind == FDR_TYPED_EVENT)
        dump_event(output, record);
    else
        dump_metadata(&output->text, record);
    text_char(&output->text, '\n');
}
