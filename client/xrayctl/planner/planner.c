#include "xrayctl/planner/planner.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

#include "proto/trace/sled.h"
#include "xrayctl/planner/functions.h"
#include "xrayctl/planner/sites.h"

enum { MEMORY_MAX_GIB = 4, CPU_MAX_S = 120 };

/* A jump in a stub to an instruction, which is followed to its copy if that has one. */
struct link {
    uint32_t field;
    uint32_t address;
};

/* Where the copy of an instruction is. */
struct label {
    uint32_t address;
    uint32_t offset;
};

struct writer {
    const struct graph *graph;
    struct stubs stubs;
    struct buffer pieces;
    struct buffer functions;
    struct buffer piece_ends;
    struct buffer choice;
    /* Of the function at hand. */
    struct plan_function function;
    struct buffer links;
    struct buffer labels;
};

static void sled_note(struct writer *writer, uint32_t offset, enum sled_kind kind)
{
    ARRAY_ADD(writer->pieces, struct plan_piece, .address = offset, .kind = PLAN_SLED,
              .sled_kind = kind);
    writer->function.flags |= kind == SLED_EXIT        ? PLAN_RETURNS
                              : kind == SLED_TAIL_EXIT ? PLAN_TAIL_CALLS
                                                       : 0;
}

static void piece_add(struct writer *writer, struct plan_piece *piece)
{
    binary_read(&writer->graph->binary, piece->address, piece->original, piece->size_bytes);
    buffer_append(&writer->pieces, piece, sizeof *piece);
}

/* Writes the site that leads to what comes next in the stubs. */
static void site_write(struct writer *writer, const struct move *move)
{
    const struct instruction *instruction = graph_instruction(writer->graph, move->index);
    uint32_t stub = (uint32_t)writer->stubs.code.size;
    struct plan_piece site = {.address = instruction->address,
                              .kind = move->is_entry ? PLAN_ENTRY_SITE : PLAN_SITE};
    if (move->form == SITE_SHORT_JUMP) {
        struct plan_piece landing = {.address = move->landing, .kind = PLAN_LANDING};
        piece_jump_to_stub(&landing, stub);
        piece_add(writer, &landing);
        piece_jump_to_landing(&site, move->landing);
    } else if (move->form == SITE_CALL) {
        piece_call_stub(&site, instruction->size_bytes, stub);
    } else {
        piece_jump_to_stub(&site, stub);
    }
    site.opening_bytes =
        site.size_bytes < instruction->size_bytes ? site.size_bytes : instruction->size_bytes;
    piece_add(writer, &site);
}

static void exit_write(struct writer *writer, const struct move *move)
{
    struct stubs *stubs = &writer->stubs;
    const struct instruction *instruction = graph_instruction(writer->graph, move->index);
    struct code code = graph_code(writer->graph, move->index);
    if (instruction->flow == FLOW_RETURN) {
        sled_note(writer, stubs_add_return_sled(stubs), SLED_EXIT);
        return;
    }
    uint32_t not_taken = instruction->flow == FLOW_BRANCH ? stubs_add_branch(stubs, code, true) : 0;
    sled_note(writer, stubs_add_sled(stubs, &(struct prologue){0}), SLED_TAIL_EXIT);
    if (move->form == SITE_LEFT)
        stubs_link_to_object(stubs, stubs_add_jump(stubs), instruction->address);
    else if (instruction->flow == FLOW_INDIRECT)
        stubs_add_copy(stubs, code);
    else
        stubs_link_to_object(stubs, stubs_add_jump(stubs), instruction->target);
    if (not_taken)
        stubs_link_to_stub(stubs, not_taken, (uint32_t)stubs->code.size);
}

/* `is_followed` says that the copy of the next instruction will come straight after this one. */
static void move_write(struct writer *writer, const struct move *move, bool is_followed)
{
    struct stubs *stubs = &writer->stubs;
    const struct instruction *instruction = graph_instruction(writer->graph, move->index);
    struct code code = graph_code(writer->graph, move->index);
    if (move->form != SITE_NONE && move->form != SITE_LEFT)
        site_write(writer, move);
    struct prologue prologue = move->prologue;
    /* A call that is redirected has pushed its return address already. */
    prologue.depth_bytes += move->form == SITE_CALL ? MACHINE_RETURN_ADDRESS_BYTES : 0;
    if (move->is_entry)
        sled_note(writer, stubs_add_sled(stubs, &prologue), SLED_ENTER);
    writer->function.flags |= prologue.has_changed_arguments ? PLAN_LATE_ENTRY : 0;
    ARRAY_ADD(writer->labels, struct label, instruction->address, (uint32_t)stubs->code.size);

    if (instruction->marks & MARK_EXIT)
        exit_write(writer, move);
    else if (instruction->flow == FLOW_BRANCH)
        ARRAY_ADD(writer->links, struct link, stubs_add_branch(stubs, code, false),
                  instruction->target);
    else if (instruction->flow == FLOW_JUMP)
        ARRAY_ADD(writer->links, struct link, stubs_add_jump(stubs), instruction->target);
    else if (move->form == SITE_CALL && !(instruction->marks & MARK_TAKES_ADDRESS))
        stubs_link_to_object(stubs, stubs_add_jump(stubs), instruction->target);
    else
        stubs_add_copy(stubs, code);
    if (instruction_continues(instruction) && move->form != SITE_CALL && !is_followed)
        ARRAY_ADD(writer->links, struct link, stubs_add_jump(stubs),
                  instruction->address + instruction->size_bytes);
}

static void links_resolve(struct writer *writer)
{
    const struct label *labels = (const struct label *)writer->labels.data;
    ARRAY_FOR_EACH (const struct link, link, writer->links) {
        uint32_t above = array_first_above(&writer->labels, sizeof *labels, link->address);
        if (above > 0 && labels[above - 1].address == link->address)
            stubs_link_to_stub(&writer->stubs, link->field, labels[above - 1].offset);
        else
            stubs_link_to_object(&writer->stubs, link->field, link->address);
    }
    buffer_clear(&writer->links);
    buffer_clear(&writer->labels);
}

static bool moves_adjoin(const struct graph *graph, const struct move *move)
{
    const struct instruction *instruction = graph_instruction(graph, move->index);
    return graph_instruction(graph, move[1].index)->address ==
           instruction->address + instruction->size_bytes;
}

static void tail_call_note(struct writer *writer, const struct instruction *exit)
{
    struct plan_function *function = &writer->function;
    if (!(exit->marks & MARK_EXIT) || exit->flow == FLOW_RETURN)
        return;
    const struct part *callee = graph_function_at(writer->graph, instruction_destination(exit));
    if (!callee) {
        bool is_import =
            exit->flow != FLOW_INDIRECT || binary_import_at(&writer->graph->binary, exit->target);
        function->flags |= PLAN_TAILS_LEAVE | (is_import ? 0 : PLAN_TAILS_UNKNOWN);
        return;
    }
    for (size_t i = 0; i < PLAN_TAIL_TARGETS_MAX; i++) {
        if (function->tail_targets[i] == 0 || function->tail_targets[i] == callee->number) {
            function->tail_targets[i] = callee->number;
            return;
        }
    }
    function->flags |= PLAN_TAILS_UNKNOWN;
}

static void function_write(struct writer *writer, struct part *entry, const struct buffer *moves)
{
    const struct graph *graph = writer->graph;
    writer->function =
        (struct plan_function){entry->range.start, entry->name_address, .refusal = entry->refusal};
    FOR_EACH_PART (graph, part, entry)
        for (uint32_t i = part->first; i < part->end; i++)
            tail_call_note(writer, graph_instruction(graph, i));
    writer->function.flags |= entry->refusal ? PLAN_TAILS_UNKNOWN : 0;
    struct plan_piece moved = {.kind = PLAN_MOVED};
    uint32_t left = ARRAY_COUNT(*moves, struct move);
    ARRAY_FOR_EACH (const struct move, move, *moves) {
        const struct instruction *instruction = graph_instruction(graph, move->index);
        bool has_neighbour = --left > 0 && moves_adjoin(graph, move);
        move_write(writer, move, has_neighbour && !move[1].is_entry);
        moved.address = moved.size_bytes == 0 ? instruction->address : moved.address;
        moved.size_bytes += instruction->size_bytes;
        if (!has_neighbour || moved.size_bytes > INT8_MAX) {
            moved.hash =
                plan_hash(binary_at(&graph->binary, moved.address).bytes, moved.size_bytes);
            buffer_append(&writer->pieces, &moved, sizeof moved);
            moved.size_bytes = 0;
        }
    }
    links_resolve(writer);
    buffer_append(&writer->functions, &writer->function, sizeof writer->function);
    ARRAY_ADD(writer->piece_ends, uint32_t, ARRAY_COUNT(writer->pieces, struct plan_piece));
}

static void buffer_append_zeroes(struct buffer *buffer, size_t size_bytes)
{
    memset(allocated(buffer_reserve(buffer, size_bytes)), 0, size_bytes);
    buffer->size += size_bytes;
}

/* A sanitizer has reserved terabytes before anything runs, so the memory counts from here. */
void planner_limit_process(void)
{
    char pages[32] = "";
    int fd = open("/proc/self/statm", O_RDONLY | O_CLOEXEC);
    (void)!read(fd, pages, sizeof pages - 1);
    close(fd);
    rlim_t bytes =
        strtoull(pages, NULL, 10) * (rlim_t)getpagesize() + ((rlim_t)MEMORY_MAX_GIB << 30);
    setrlimit(RLIMIT_AS, &(struct rlimit){bytes, bytes});
    setrlimit(RLIMIT_CPU, &(struct rlimit){CPU_MAX_S, CPU_MAX_S});
}

const char *planner_survey(struct graph *graph, Elf *elf)
{
    const char *refusal = graph_open(graph, elf);
    if (!refusal)
        functions_find(graph);
    return refusal;
}

const char *planner_write(struct graph *graph, struct plan_header header, struct buffer *plan)
{
    if (graph->function_count > PLAN_FUNCTIONS_MAX)
        return "it has more than 170,000 functions";

    struct sites sites;
    sites_choose(&sites, graph);
    struct writer writer = {.graph = graph};
    buffer_append_zeroes(&writer.choice, plan_choice_bytes(graph->function_count));
    ARRAY_FOR_EACH (struct part, part, graph->parts) {
        if (!part->is_entry)
            continue;
        function_write(&writer, part, &sites.moves[graph_part_index(graph, part)]);
        writer.choice.data[(part->number - 1) / 8] |= part->is_chosen << (part->number - 1) % 8;
    }
    sites_release(&sites);

    header = (struct plan_header){
        .version = PLAN_VERSION,
        .size_bytes = sizeof header,
        .bias = header.bias,
        .inode = header.inode,
        .token = header.token,
        .low = graph->binary.extent.start,
        .high = graph->binary.extent.end,
        .piece_count = ARRAY_COUNT(writer.pieces, struct plan_piece),
        .function_count = graph->function_count,
        .fixup_count = ARRAY_COUNT(writer.stubs.fixups, uint32_t),
        .stub_bytes = (uint32_t)writer.stubs.code.size,
    };
    struct buffer *arrays[] = {&writer.pieces,       &writer.functions, &writer.piece_ends,
                               &writer.stubs.fixups, &writer.choice,    &writer.stubs.code};
    size_t count = sizeof arrays / sizeof *arrays;
    for (size_t i = 0; i < count; i++)
        header.size_bytes += (uint32_t)arrays[i]->size;
    size_t padding_bytes = -header.size_bytes % PLAN_ALIGNMENT_BYTES;
    header.size_bytes += padding_bytes;
    buffer_append(plan, &header, sizeof header);
    for (size_t i = 0; i < count; i++) {
        buffer_check(arrays[i]);
        buffer_append(plan, arrays[i]->data, arrays[i]->size);
        buffer_release(arrays[i]);
    }
    buffer_append_zeroes(plan, padding_bytes);
    buffer_release(&writer.links);
    buffer_release(&writer.labels);
    return NULL;
}
