#include "xrayctl/planner/sites.h"

#include <stdlib.h>

enum {
    ENTRY_STEPS_MAX = 24,
    EXIT_STEPS_MAX = 96,
    /* Assemblers pad up to such a boundary. Other filler may have a purpose that is not known. */
    PADDING_ALIGNMENT = 4,
};

/* How much padding a site may take. Each search tries these in turn. */
enum reach { REACH_NONE, REACH_BEHIND, REACH_LANDING };

struct search {
    struct graph *graph;
    uint8_t *is_spare; /* For each byte of the binary, from the start of its extent. */
    struct part *entry;
    struct buffer *moves;
    enum reach reach;
    bool may_be_late;
    unsigned steps_left;
};

static uint8_t *spare_at(const struct search *search, uint32_t address)
{
    return search->is_spare + MACHINE_SHORT_JUMP_REACH +
           (address - search->graph->binary.extent.start);
}

static bool are_spare(const uint8_t *bytes, size_t count)
{
    return !memchr(bytes, false, count);
}

/* A function that is not understood may have a jump into what looks like its padding. */
static void padding_collect(struct search *search)
{
    const struct graph *graph = search->graph;
    ARRAY_FOR_EACH (const struct part, part, graph->parts) {
        bool is_understood =
            part->is_gap || (graph_part(graph, part->function)->is_entry && !part->refusal);
        bool is_aligned = false;
        for (uint32_t i = part->end; is_understood && i-- > part->first;) {
            const struct instruction *instruction = graph_instruction(graph, i);
            uint32_t end = instruction->address + instruction->size_bytes;
            is_aligned =
                (instruction->marks & MARK_DEAD) && (is_aligned || end % PADDING_ALIGNMENT == 0);
            if (is_aligned)
                memset(spare_at(search, instruction->address), true, instruction->size_bytes);
        }
    }
}

/* Takes the padding that a move needs, or gives it back. */
static void padding_set(const struct search *search, const struct move *move, bool is_spare)
{
    const struct instruction *instruction = graph_instruction(search->graph, move->index);
    if (move->form == SITE_SHORT_JUMP)
        memset(spare_at(search, move->landing), is_spare, MACHINE_JUMP_BYTES);
    if (move->form == SITE_JUMP && instruction->size_bytes < MACHINE_JUMP_BYTES)
        memset(spare_at(search, instruction->address + instruction->size_bytes), is_spare,
               MACHINE_JUMP_BYTES - instruction->size_bytes);
}

static void move_add(struct search *search, struct move move)
{
    graph_instruction(search->graph, move.index)->marks |= MARK_MOVED;
    padding_set(search, &move, false);
    buffer_append(search->moves, &move, sizeof move);
    buffer_check(search->moves);
}

static void moves_undo(struct search *search, size_t size)
{
    while (search->moves->size > size) {
        search->moves->size -= sizeof(struct move);
        const struct move *move = (const struct move *)(search->moves->data + search->moves->size);
        graph_instruction(search->graph, move->index)->marks &= ~MARK_MOVED;
        padding_set(search, move, true);
    }
}

/* The lowest that is the end of its padding: the start is of use to the exit before it. Or 0. */
static uint32_t landing_find(const struct search *search, uint32_t site)
{
    uint32_t from = site + MACHINE_SHORT_JUMP_BYTES, found = 0;
    for (int distance = -MACHINE_SHORT_JUMP_REACH; distance < MACHINE_SHORT_JUMP_REACH;
         distance++) {
        const uint8_t *bytes = spare_at(search, from) + distance;
        if (!*bytes || !are_spare(bytes, MACHINE_JUMP_BYTES))
            continue;
        found = from + (uint32_t)distance;
        if (!bytes[MACHINE_JUMP_BYTES])
            break;
    }
    return found;
}

static bool is_one_store(uint32_t address, uint32_t size_bytes)
{
    return address % MACHINE_STORE_LINE_BYTES + size_bytes <= MACHINE_STORE_LINE_BYTES;
}

/* Sets the form of the site, if the instruction can be one. */
static bool site_fit(const struct search *search, const struct effects *effects, struct move *move)
{
    const struct instruction *instruction = graph_instruction(search->graph, move->index);
    uint32_t address = instruction->address, size = instruction->size_bytes;
    if (effects->can_redirect && move->is_entry && is_one_store(address, size))
        move->form = SITE_CALL;
    else if (!effects->can_move || effects->may_fault || effects->must_stay)
        return false;
    else if (size >= MACHINE_JUMP_BYTES
                 ? is_one_store(address, MACHINE_JUMP_BYTES)
                 : search->reach >= REACH_BEHIND && is_one_store(address, size) &&
                       !instruction_continues(instruction) &&
                       are_spare(spare_at(search, address + size), MACHINE_JUMP_BYTES - size))
        move->form = SITE_JUMP;
    else if (search->reach == REACH_LANDING && size >= MACHINE_SHORT_JUMP_BYTES &&
             is_one_store(address, MACHINE_SHORT_JUMP_BYTES) &&
             (move->landing = landing_find(search, address)))
        move->form = SITE_SHORT_JUMP;
    return move->form != SITE_NONE;
}

/* It asks the unwind table only if that can change the answer. */
static struct effects effects_of(const struct graph *graph, uint32_t index)
{
    struct code code = graph_code(graph, index);
    struct effects effects = machine_effects(code, false);
    if (effects.may_fault &&
        unwind_table_state(&graph->unwind, code.address) == STACK_FRAME_POINTER)
        return machine_effects(code, true);
    return effects;
}

static bool is_ours(const struct search *search, uint32_t index)
{
    const struct instruction *instruction = graph_instruction(search->graph, index);
    return graph_part_at(search->graph, instruction->address)->function == search->entry->function;
}

static bool follows_previous(const struct instruction *instruction)
{
    return !(instruction->marks & MARK_FIRST) && instruction_continues(instruction - 1);
}

static bool cover(struct search *search, uint32_t index);

/* Covers the branches and jumps that lead to an instruction from within the function. */
static bool sources_cover(struct search *search, uint32_t index)
{
    const struct graph *graph = search->graph;
    for (uint32_t source = graph_instruction(graph, index)->first_source; source != NO_INDEX;
         source = graph_instruction(graph, source)->next_source)
        if (is_ours(search, source) && !cover(search, source))
            return false;
    return true;
}

/* Sees to it that any thread which is about to run the instruction is in a stub. */
static bool cover(struct search *search, uint32_t index)
{
    const struct instruction *instruction = graph_instruction(search->graph, index);
    if (instruction->marks & MARK_MOVED)
        return true;
    if (search->steps_left == 0)
        return false;
    search->steps_left--;
    struct effects effects = effects_of(search->graph, index);
    struct move move = {.index = index};
    if (effects.may_fault && (instruction->marks & MARK_EXIT))
        move.form = SITE_LEFT;
    else if (!effects.can_move || effects.may_fault)
        return false;
    bool is_site = move.form != SITE_LEFT && site_fit(search, &effects, &move);
    move_add(search, move);
    return is_site || (!(instruction->marks & MARK_PINNED) && index != search->entry->first &&
                       (!follows_previous(instruction) || cover(search, index - 1)) &&
                       sources_cover(search, index));
}

/* Whether one way alone leads to the instruction. */
static bool has_one_way_in(const struct graph *graph, uint32_t index)
{
    const struct instruction *instruction = graph_instruction(graph, index);
    if (instruction->marks & MARK_PINNED)
        return false;
    return instruction->first_source == NO_INDEX ||
           (!follows_previous(instruction) &&
            graph_instruction(graph, instruction->first_source)->next_source == NO_INDEX);
}

/* Puts an entry site on each path that starts with `move`. */
static bool entry_cover(struct search *search, struct move move)
{
    const struct graph *graph = search->graph;
    const struct instruction *instruction = graph_instruction(graph, move.index);
    struct effects effects = effects_of(graph, move.index);
    if (site_fit(search, &effects, &move)) {
        move_add(search, move);
        return true;
    }
    if (search->steps_left == 0 || !effects.can_move || (instruction->marks & MARK_EXIT) ||
        instruction->flow > FLOW_JUMP ||
        !prologue_extend(&move.prologue, graph_code(graph, move.index)) ||
        (move.prologue.has_changed_arguments && !search->may_be_late))
        return false;
    search->steps_left--;
    uint32_t end = instruction->address + instruction->size_bytes;
    uint32_t ways[] = {instruction_continues(instruction) ? end : 0,
                       instruction_destination(instruction)};
    for (size_t i = 0; i < 2; i++) {
        move.index = graph_find(graph, ways[i]);
        if (ways[i] && (move.index == NO_INDEX || move.index == search->entry->first ||
                        !is_ours(search, move.index) || !has_one_way_in(graph, move.index) ||
                        !entry_cover(search, move)))
            return false;
    }
    return true;
}

/* A loop may lead back to the first instruction. Its stub then goes round without the sled. */
static bool entry_find(struct search *search, bool may_land, bool may_be_late)
{
    uint32_t first = search->entry->first;
    search->reach = may_land ? REACH_LANDING : REACH_BEHIND;
    search->may_be_late = may_be_late;
    search->steps_left = ENTRY_STEPS_MAX;
    const struct instruction *start = graph_instruction(search->graph, first);
    bool is_found = !(start->marks & MARK_PINNED) &&
                    entry_cover(search, (struct move){.index = first, .is_entry = true});
    search->steps_left = is_found && (start->marks & MARK_MOVED) ? EXIT_STEPS_MAX : 0;
    for (uint32_t source = start->first_source; is_found && source != NO_INDEX;
         source = graph_instruction(search->graph, source)->next_source)
        is_found = !is_ours(search, source) ||
                   (start->flow != FLOW_CALL && search->steps_left > 0 && cover(search, source));
    if (!is_found)
        moves_undo(search, 0);
    return is_found;
}

static bool exit_find(struct search *search, uint32_t index, enum reach reach)
{
    size_t before = search->moves->size;
    search->reach = reach;
    search->steps_left = EXIT_STEPS_MAX;
    if (cover(search, index))
        return true;
    moves_undo(search, before);
    return false;
}

/* The rounds of planning. Each takes only the padding that those before it have left. */
enum round {
    ROUND_NO_LANDINGS,
    ROUND_LANDINGS,
    ROUND_EARLY_ENTRIES, /* For functions whose arguments could not be captured otherwise. */
    ROUNDS,
};

static enum plan_refusal function_plan(struct search *search, enum round round)
{
    bool may_land = round > ROUND_NO_LANDINGS, may_be_late = round != ROUND_EARLY_ENTRIES;
    if (!entry_find(search, false, false) && !(may_be_late && entry_find(search, false, true)) &&
        !(may_land && entry_find(search, true, false)) &&
        !(may_land && may_be_late && entry_find(search, true, true)))
        return PLAN_NO_ROOM_AT_ENTRY;
    FOR_EACH_PART (search->graph, part, search->entry) {
        for (uint32_t i = part->first; i < part->end; i++) {
            if ((graph_instruction(search->graph, i)->marks & MARK_EXIT) &&
                !exit_find(search, i, REACH_NONE) && !exit_find(search, i, REACH_BEHIND) &&
                !(may_land && exit_find(search, i, REACH_LANDING))) {
                moves_undo(search, 0);
                return PLAN_NO_ROOM_AT_EXIT;
            }
        }
    }
    return PLAN_TRACEABLE;
}

static void entry_improve(struct search *search)
{
    bool is_late = false;
    ARRAY_FOR_EACH (const struct move, move, *search->moves)
        is_late |= move->prologue.has_changed_arguments;
    if (!is_late)
        return;
    struct buffer old = {0};
    buffer_append(&old, search->moves->data, search->moves->size);
    buffer_check(&old);
    moves_undo(search, 0);
    if (function_plan(search, ROUND_EARLY_ENTRIES) != PLAN_TRACEABLE)
        ARRAY_FOR_EACH (const struct move, move, old)
            move_add(search, *move);
    buffer_release(&old);
}

void sites_choose(struct sites *sites, struct graph *graph)
{
    struct address_range extent = graph->binary.extent;
    sites->part_count = ARRAY_COUNT(graph->parts, struct part);
    sites->moves = allocated(calloc(sites->part_count, sizeof *sites->moves));
    struct search search = {
        .graph = graph,
        .is_spare = allocated(calloc(extent.end - extent.start + 3 * MACHINE_SHORT_JUMP_REACH, 1)),
    };
    padding_collect(&search);
    for (enum round round = 0; round < ROUNDS; round++) {
        for (uint32_t i = 0; i < sites->part_count; i++) {
            search.entry = graph_part(graph, i);
            search.moves = &sites->moves[i];
            if (!search.entry->is_entry || search.entry->refusal)
                continue;
            if (round == ROUND_EARLY_ENTRIES) {
                entry_improve(&search);
                array_sort(search.moves, sizeof(struct move));
            } else if (search.moves->size == 0) {
                enum plan_refusal refusal = function_plan(&search, round);
                part_refuse(search.entry, round == ROUND_LANDINGS ? refusal : PLAN_TRACEABLE);
            }
        }
    }
    free(search.is_spare);
}

void sites_release(struct sites *sites)
{
    for (uint32_t i = 0; i < sites->part_count; i++)
        buffer_release(&sites->moves[i]);
    free(sites->moves);
}
