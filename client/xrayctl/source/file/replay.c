#include "xrayctl/source/file/replay.h"

#include <stdlib.h>
#include <strings.h>
#include <sys/stat.h>
#include <unistd.h>

#include "proto/base/elf_view.h"
#include "proto/elf/sections.h"
#include "xrayctl/base/message.h"
#include "xrayctl/base/text.h"
#include "xrayctl/base/trace_list.h"
#include "xrayctl/planner/planner.h"
#include "xrayctl/source/file/annotations.h"
#include "xrayctl/source/file/damage_check.h"
#include "xrayctl/source/file/map_files.h"
#include "xrayctl/source/file/trace_sender.h"
#include "xrayctl/source/file/yaml_trace.h"

enum { UNREAD_NAMED = 5 };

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
    if (annotations->file)
        rewind(annotations->file);
    const char *name = basename(input->path ? input->path : input->name);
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
                                  .whole = replay->whole,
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

/* For `xrayctl functions --instr-map` on a binary with no sleds. This runs in a child. */
static void functions_plan(const char *path, int fd, struct buffer *functions)
{
    elf_version(EV_CURRENT);
    Elf *elf = elf_begin(fd, ELF_C_READ_MMAP, NULL);
    if (elf_file_section(elf, SHT_PROGBITS, ".text") &&
        !elf_file_section(elf, SHT_PROGBITS, ELF_SECTION_XRAY_MAP)) {
        planner_limit_process();
        struct graph graph;
        struct buffer plan = {0};
        const char *refusal = planner_survey(&graph, elf);
        refusal = refusal ? refusal : planner_write(&graph, (struct plan_header){0}, &plan);
        if (refusal) {
            message("%s cannot be traced: %s", path, refusal);
        } else {
            struct plan_view view = plan_view_of((const void *)plan.data);
            buffer_append(functions, view.functions, graph.function_count * sizeof *view.functions);
        }
        buffer_release(&plan);
        graph_close(&graph);
    }
    elf_end(elf);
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

    struct buffer planned = {0};
    if (!replay->path)
        functions_plan(replay->instr_map, maps->objects[0].fds[0], &planned);
    for (uint32_t object = 0; object < FDR_OBJECTS_MAX; object++) {
        if (maps->objects[object].count > 0)
            uplink_send_object(&uplink, object, maps->objects[object].fds,
                               maps->objects[object].count, &planned);
        buffer_release(&planned);
    }
    uplink_send(&uplink, INGEST_READY, NULL, 0, NULL);
    bool died = send_annotations(&uplink, annotations);
    int status = replay->path ? send_trace(replay, input, &uplink) : STATUS_OK;
    return uplink_close(&uplink, !died && status != STATUS_FAILURE) ? status : STATUS_FAILURE;
}

/* Makes `input` the binary form of its YAML. Returns false after saying why. */
static bool convert(const struct replay *replay, struct trace_input *input,
                    struct conversion *conversion)
{
    struct progress progress = replay->whole ? *replay->whole
                                             : progress_begin_on(replay->progress_board,
                                                                 "reading YAML", input->size_bytes);
    conversion->keeps_names = !replay->instr_map;
    return yaml_trace_convert(input, conversion, &progress) &&
           trace_input_replace(input, dup(fileno(conversion->trace)));
}

static int run_input(const struct replay *replay, struct trace_input *input,
                     struct conversion *conversion)
{
    struct map_files maps;
    if (!map_files_open(&maps, input, replay->instr_map))
        return STATUS_FAILURE;
    for (uint32_t object = 0; object < FDR_OBJECTS_MAX; object++)
        if (conversion->maps[object])
            map_files_replace(&maps, object, fileno(conversion->maps[object]));

    struct annotation_reader annotations = open_annotations(replay, input);
    if (!annotations.file) {
        annotations.file = conversion->annotations;
        conversion->annotations = NULL;
    }
    int status = produce(replay, input, &maps, &annotations);
    annotation_reader_close(&annotations);
    map_files_close(&maps);
    return status;
}

int replay_run(const struct replay *replay)
{
    struct trace_input input = {.name = replay->instr_map, .fd = -1};
    if (replay->path && !trace_input_open_any(&input, replay->path))
        return STATUS_FAILURE;
    /* NAME.yaml has its maps where NAME.xray would. */
    const char *dot = input.refusal && input.path ? strrchr(input.path, '.') : NULL;
    char *stem = NULL;
    if (dot && (strcasecmp(dot, ".yaml") == 0 || strcasecmp(dot, ".yml") == 0))
        input.path = stem = allocated(strndup(input.path, (size_t)(dot - input.path)));

    struct conversion conversion = {0};
    int status = !input.refusal || convert(replay, &input, &conversion)
                     ? run_input(replay, &input, &conversion)
                     : STATUS_FAILURE;
    conversion_release(&conversion);
    trace_input_close(&input);
    free(stem);
    return status;
}

static uint64_t file_size(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 ? (uint64_t)status.st_size : 0;
}

/* One that cannot be read does not keep the others from being read. */
static int run_each(struct replay replay, const struct trace_list *list)
{
    uint64_t total_bytes = 0;
    for (size_t i = 0; i < list->count; i++)
        total_bytes += file_size(list->paths[i]);
    struct progress whole = progress_begin_on(replay.progress_board, "reading", total_bytes);
    replay.whole = list->count > 1 ? &whole : NULL;

    size_t failures = 0;
    bool damaged = false;
    struct buffer unread = {0};
    for (size_t i = 0; i < list->count; i++) {
        replay.path = list->paths[i];
        int status = replay_run(&replay);
        if (status == STATUS_FAILURE && ++failures <= UNREAD_NAMED) {
            text_put(&unread, failures > 1 ? ", " : "");
            text_name(&unread, basename(replay.path));
        }
        damaged |= status != STATUS_OK;
        whole.earlier_bytes += file_size(list->paths[i]);
    }
    if (failures > UNREAD_NAMED)
        text_printf(&unread, " and %zu more", failures - UNREAD_NAMED);
    if (failures > 0)
        progress_board_post_unread(replay.progress_board, text_finish(&unread));
    buffer_release(&unread);
    return failures == list->count ? STATUS_FAILURE : damaged ? STATUS_DAMAGED : STATUS_OK;
}

int replay_run_all(struct replay replay, struct string_list given)
{
    struct trace_list list = trace_list_of(given);
    int status = STATUS_FAILURE;
    if (list.error)
        message("cannot read the folder %s: %s", list.empty_folder, strerror(list.error));
    else if (list.empty_folder)
        message("%s is a directory that holds no trace named *.xray or xray-log.*",
                list.empty_folder);
    else
        status = run_each(replay, &list);
    trace_list_release(&list);
    return status;
}

int replay_options(const struct options *options, const char *dir)
{
    struct replay replay = {
        .dir = dir, .instr_map = options->instr_map, .progress_board = options->progress_board};
    return options->file ? replay_run_all(replay, options->files) : replay_run(&replay);
}
