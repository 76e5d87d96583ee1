#include "xrayctl/source/file/replay.h"

#include <stdlib.h>
#include <unistd.h>

#include "xrayctl/base/message.h"
#include "xrayctl/source/file/annotations.h"
#include "xrayctl/source/file/damage_check.h"
#include "xrayctl/source/file/map_files.h"
#include "xrayctl/source/file/trace_sender.h"

/* They are in the recording's own map, even if another map gives the names. */
static struct annotation_reader open_annotations(const struct replay *replay,
                                                 const struct trace_input *input)
{
    struct annotation_reader reader = {0};
    const char *places[] = {input->path, replay->instr_map};
    for (size_t i = 0; i < 2 && input->header.from_xrayd && !reader.file; i++) {
        char *path = places[i] ? map_path_beside(places[i], 0) : NULL;
        reader.file = path ? fopen(path, "re") : NULL;
        free(path);
    }
    return reader;
}

static char *process_name(struct annotation_reader *annotations, const struct trace_input *input)
{
    struct annotation first;
    if (annotation_reader_next(annotations, &first) && first.kind == ANNOTATION_PROCESS)
        return allocated(strdup(first.name));
    const char *name = basename(input->name);
    return allocated(strndup(name, map_stem_length(name)));
}

/* Returns whether the recorded process died. */
static bool send_annotations(struct uplink *uplink, struct annotation_reader *annotations)
{
    bool died = false;
    for (struct annotation fact; annotation_reader_next(annotations, &fact);) {
        if (fact.kind == ANNOTATION_THREAD) {
            struct ingest_slot thread = {.slot = fact.number};
            uplink_send(uplink, INGEST_THREAD_NAME, &thread, sizeof thread, fact.name);
        } else if (fact.kind == ANNOTATION_EVENT_TYPE && fact.detail < ENCODING_COUNT) {
            struct ingest_event_type type = {(uint16_t)fact.number, (uint16_t)fact.detail, 0};
            uplink_send(uplink, INGEST_EVENT_TYPE, &type, sizeof type, fact.name);
        }
        died |= fact.kind == ANNOTATION_DIED;
    }
    return died;
}

static int send_trace(const struct replay *replay, struct trace_input *input, struct uplink *uplink)
{
    struct trace_sender sender = {.input = input,
                                  .uplink = uplink,
                                  .show_progress = replay->show_progress,
                                  .progress_board = replay->progress_board};
    if (!replay->report_damage)
        return trace_sender_run(&sender) ? STATUS_OK : STATUS_FAILURE;

    struct damage_check check;
    damage_check_init(&check, input->name);
    sender.witness = check.reader;
    bool sent = trace_sender_run(&sender);
    bool damaged = damage_check_end(&check);
    return !sent ? STATUS_FAILURE : damaged ? STATUS_DAMAGED : STATUS_OK;
}

static int produce(const struct replay *replay, struct trace_input *input,
                   const struct map_files *maps, struct annotation_reader *annotations)
{
    struct uplink uplink;
    char *name = process_name(annotations, input);
    bool connected = uplink_open(&uplink, replay->dir, name);
    free(name);
    if (!connected)
        return STATUS_FAILURE;

    for (uint32_t object = 0; object < FDR_OBJECTS_MAX; object++)
        if (maps->objects[object].count > 0)
            uplink_send_object(&uplink, object, maps->objects[object].fds,
                               maps->objects[object].count);
    uplink_send(&uplink, INGEST_READY, NULL, 0, NULL);
    bool died = send_annotations(&uplink, annotations);
    int status = replay->path ? send_trace(replay, input, &uplink) : STATUS_OK;
    return uplink_close(&uplink, !died && status != STATUS_FAILURE) ? status : STATUS_FAILURE;
}

int replay_run(const struct replay *replay)
{
    struct trace_input input = {.name = replay->instr_map, .fd = -1};
    if (replay->path && !trace_input_open(&input, replay->path))
        return STATUS_FAILURE;
    int status = STATUS_FAILURE;
    struct map_files maps;
    if (map_files_open(&maps, &input, replay->instr_map)) {
        struct annotation_reader annotations = open_annotations(replay, &input);
        status = produce(replay, &input, &maps, &annotations);
        annotation_reader_close(&annotations);
        map_files_close(&maps);
    }
    trace_input_close(&input);
    return status;
}

int replay_options(const struct options *options, const char *dir)
{
    bool terminal_is_busy =
        options->command->prints_as_it_reads && !options->output && isatty(STDOUT_FILENO);
    return replay_run(&(struct replay){
        .dir = dir,
        .path = options->file,
        .instr_map = options->instr_map,
        .show_progress = !terminal_is_busy,
        .progress_board = options->progress_board,
    });
}
