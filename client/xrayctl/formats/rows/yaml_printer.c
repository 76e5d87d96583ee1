/* Prints what `llvm-xray convert -f yaml --sort=false` does. docs/files.md lists the differences.
 */
#include <inttypes.h>
#include <stdlib.h>

#include "proto/trace/fdr.h"
#include "xrayctl/base/describe.h"
#include "xrayctl/base/message.h"
#include "xrayctl/formats/rows/printer.h"
#include "xrayctl/formats/rows/yaml_scalar.h"
#include "xrayctl/source/file/yaml_lines.h"

/* Spelt once, and copied into many rows. */
struct phrase {
    size_t size;
    char text[];
};

struct yaml_process {
    struct id_map functions; /* Their phrases. */
    struct id_map last_ids;  /* By thread: the function that an event shows. */
    struct id_map noted_types;
};

/* Starts a line that says what llvm-xray's YAML has no place for. */
#define NOTE "  " YAML_NOTE_MARK "- { kind: "

struct document {
    struct trace_header header;
    bool has_source;
    bool has_records;
    bool has_warned;
    struct buffer scratch;
    struct buffer places[RECORD_KIND_COUNT]; /* From `cpu` to `tsc`, in the present frame. */
};

static enum yaml_use use_of(const struct printing *printing)
{
    return printing->output.terminal ? YAML_TERMINAL : YAML_LIKE_LLVM;
}

static void begin(struct printing *printing)
{
    if (printing->calls)
        options_refuse(printing->options->command,
                       "llvm-xray's YAML has no place for calls: use --format json");
    struct document *document = allocated(calloc(1, sizeof *document));
    document->header = (struct trace_header){
        .version = FDR_VERSION, .type = TRACE_FDR, .constant_tsc = true, .nonstop_tsc = true};
    document->has_source = !printing->options->file;
    printing->state = document;
}

static void take_header(void *context, struct process *process, const struct frame *frame)
{
    (void)frame;
    struct document *document = ((struct printing *)context)->state;
    if (!process || document->has_records)
        return;
    document->has_source = true;
    if (process->facts.has_header)
        document->header = process->facts.header;
    document->header.ticks_per_second = process->clock.ticks_per_second;
}

static void print_header(struct buffer *out, const struct trace_header *header)
{
    text_printf(out,
                "---\nheader:\n  version:         %u\n  type:            %u\n"
                "  constant-tsc:    %s\n  nonstop-tsc:     %s\n  cycle-frequency: %" PRIu64 "\n",
                header->version, header->type, header->constant_tsc ? "true" : "false",
                header->nonstop_tsc ? "true" : "false", header->ticks_per_second);
}

static void end(struct printing *printing)
{
    struct document *document = printing->state;
    if (document->has_source && !document->has_records)
        print_header(&printing->output.text, &document->header);
    if (document->has_source)
        text_put(&printing->output.text,
                 document->has_records ? "...\n" : "records:         []\n...\n");
    for (size_t kind = 0; kind < RECORD_KIND_COUNT; kind++)
        buffer_release(&document->places[kind]);
    buffer_release(&document->scratch);
    free(document);
}

static const struct phrase *spell_function(struct printing *printing, struct process *process,
                                           uint32_t id)
{
    struct buffer *text = &((struct document *)printing->state)->scratch;
    buffer_clear(text);
    text_printf(text, ", func-id: %u, function: ", id);
    if (printing->symbolize && process->facts.functions > 0) {
        const struct function *function = process_function(process, id);
        yaml_scalar(text, function->name, function->name_bytes, use_of(printing));
    } else {
        text_printf(text, "'%u'", id);
    }

    struct phrase *phrase = allocated(text->failed ? NULL : malloc(sizeof *phrase + text->size));
    phrase->size = text->size;
    memcpy(phrase->text, text->data, text->size);
    id_map_keep(&((struct yaml_process *)process->user)->functions, id, phrase);
    return phrase;
}

static void forget_names(void *context, struct process *process, const struct frame *frame)
{
    (void)context;
    struct yaml_process *state = process ? process->user : NULL;
    for (size_t i = 0; state && i < frame->count; i++) {
        free(id_map_get(&state->functions, frame->functions[i].func_id));
        id_map_remove(&state->functions, frame->functions[i].func_id);
    }
}

static void spell_place(struct buffer *place, const struct process *process,
                        const struct frame *frame, enum record_kind kind)
{
    /* Such an event has no CPU of its own, and llvm-xray does not use its buffer's. */
    bool lacks_cpu = kind == RECORD_CUSTOM_EVENT && process->facts.has_header &&
                     process->facts.header.version < 4;
    text_put(place, ", cpu: ");
    text_u64(place, lacks_cpu ? 0 : frame->cpu);
    if (frame->tid != 0) {
        text_put(place, ", thread: ");
        text_u64(place, frame->tid);
    }
    if (frame->pid != 0) {
        text_put(place, ", process: ");
        text_u64(place, frame->pid);
    }
    text_put(place, ", kind: ");
    text_put(place, record_kind_names[kind]);
    text_put(place, ", tsc: ");
}

static void print_arguments(struct buffer *out, const struct record_row *row)
{
    for (size_t i = 0; i < row->size; i++) {
        text_put(out, i == 0 ? ", args: [ " : ", ");
        text_u64(out, row->args[i]);
    }
    if (row->size > 0)
        text_put(out, " ]");
}

static void print_row(struct printing *printing, const struct record_row *row,
                      const struct phrase *function, const struct buffer *place)
{
    struct buffer *out = &printing->output.text;
    if (row->kind == RECORD_TYPED_EVENT)
        text_printf(out, "  - { type: %u", row->id);
    else
        text_put(out, "  - { type: 0");
    buffer_append(out, function->text, function->size);
    if (row->kind == RECORD_ENTER_ARG)
        print_arguments(out, row);
    buffer_append(out, place->data, place->size);
    text_u64(out, row->tsc);

    if (row->kind < RECORD_CUSTOM_EVENT) {
        /* llvm-xray refuses a key that it does not know. */
        text_put(out, row->captured ? ", data: '' } #" : ", data: '' }");
        describe_captured(out, row->captured, "  ", "");
        text_char(out, '\n');
        return;
    }
    text_put(out, ", data: ");
    yaml_scalar(out, row->payload, row->size, use_of(printing));
    text_put(out, " }\n");
}

static void print_notes(struct printing *printing, struct process *process,
                        const struct record_row *row)
{
    struct buffer *out = &printing->output.text;
    struct id_map *noted = &((struct yaml_process *)process->user)->noted_types;
    if (row->unwound)
        text_put(out, NOTE "unwound }\n");
    const struct event_type *type =
        row->kind == RECORD_TYPED_EVENT ? process_event_type(process, row->id) : NULL;
    if (!type || id_map_get(noted, row->id))
        return;
    id_map_keep(noted, row->id, noted);
    text_printf(out, NOTE "event-type, type: %u, encoding: %s, data: ", row->id,
                event_encoding_names[type->encoding]);
    yaml_scalar(out, type->name, strlen(type->name), YAML_STRICT);
    text_put(out, " }\n");
}

/* Not the handler of gaps, so that the source still reports each. */
static void note_gap(void *context, struct process *process, const struct frame *frame)
{
    struct printing *printing = context;
    struct buffer *out = &printing->output.text;
    if (frame->type != FRAME_GAP || !printing->symbolize || !process ||
        !((struct document *)printing->state)->has_records)
        return;
    enum gap_cause cause = frame->gap.cause < GAP_CAUSE_COUNT ? frame->gap.cause : GAP_LIMIT;
    text_printf(out, NOTE "gap, cause: %s, process: %u", gap_cause_names[cause], frame->pid);
    if (frame->tid != ID_NONE)
        text_printf(out, ", thread: %u", frame->tid);
    if (frame->gap.lost != GAP_LOST_UNKNOWN)
        text_printf(out, ", lost: %" PRIu64, frame->gap.lost);
    text_put(out, " }\n");
}

static uint32_t *last_id_of(struct process *process, uint32_t tid)
{
    struct yaml_process *state = process_user(process, sizeof *state);
    /* No frame says that a thread has ended. An event that is left without one shows id 0. */
    if (state->last_ids.count > THREADS_KEPT_MAX)
        id_map_release(&state->last_ids, free);
    return id_map_enter(&state->last_ids, tid, sizeof(uint32_t));
}

static void check_rate(struct document *document, const struct process *process)
{
    uint64_t first = document->header.ticks_per_second, own = process->clock.ticks_per_second;
    if (document->has_warned || (first > own ? first - own : own - first) <= first / 1000)
        return;
    document->has_warned = true;
    message("YAML has one `cycle-frequency`, and the clock of %s has another, so its times will "
            "read back wrong. Write each process to a file of its own, or use `xrayctl record`",
            process->facts.name);
}

static void print_records(void *context, struct process *process, const struct frame *frame)
{
    struct printing *printing = context;
    struct document *document = printing->state;
    if (!process || frame->count == 0)
        return;
    if (!document->has_records) {
        take_header(context, process, frame);
        print_header(&printing->output.text, &document->header);
        text_put(&printing->output.text, "records:\n");
        document->has_records = true;
    }
    check_rate(document, process);
    for (size_t kind = 0; kind < RECORD_KIND_COUNT; kind++)
        buffer_clear(&document->places[kind]);

    uint32_t *id = last_id_of(process, frame->tid);
    const struct yaml_process *state = process->user;
    for (const struct record_row *row = frame->records; row < frame->records + frame->count;
         row++) {
        *id = row->kind < RECORD_CUSTOM_EVENT ? row->id : *id;
        const struct phrase *function = id_map_get(&state->functions, *id);
        struct buffer *place = &document->places[row->kind];
        if (place->size == 0)
            spell_place(place, process, frame, row->kind);
        if (printing->symbolize)
            print_notes(printing, process, row);
        print_row(printing, row, function ? function : spell_function(printing, process, *id),
                  place);
        output_pace(&printing->output);
    }
}

static void forget(void *context, struct process *process)
{
    (void)context;
    struct yaml_process *state = process->user;
    if (!state)
        return;
    id_map_release(&state->functions, free);
    id_map_release(&state->last_ids, free);
    id_map_release(&state->noted_types, NULL);
    free(state);
}

const struct printer yaml_printer = {
    .begin = begin,
    .end = end,
    .on = {[FRAME_PROCESS] = take_header,
           [FRAME_CLOCK] = take_header,
           [FRAME_NAMES] = forget_names,
           [FRAME_RECORDS] = print_records},
    .raw = note_gap,
    .forget = forget,
};
