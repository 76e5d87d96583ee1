#include "xrayctl/planner/functions.h"

/* How far before an indirect jump its target is looked for. */
enum { JUMP_RUN_MAX = 24 };

static struct part *root_of(const struct graph *graph, struct part *part)
{
    while (part->function != graph_part_index(graph, part)) {
        part->function = graph_part(graph, part->function)->function;
        part = graph_part(graph, part->function);
    }
    return part;
}

static void join(const struct graph *graph, struct part *a, struct part *b)
{
    root_of(graph, b)->function = root_of(graph, a)->function;
}

static bool is_bare_at(const struct graph *graph, const struct instruction *instruction)
{
    return unwind_table_state(&graph->unwind, instruction->address) == STACK_BARE;
}

/* A way that leaves a part. `jump` is NULL if it comes from a table. */
typedef void way_visitor(const struct graph *graph, struct part *from,
                         const struct instruction *jump, struct part *to, bool is_to_start);

static void way_visit(const struct graph *graph, struct part *from, const struct instruction *jump,
                      uint32_t address, way_visitor *visit)
{
    if (address == 0 || (address >= from->range.start && address < from->range.end))
        return;
    struct part *to = graph_part_at(graph, address);
    if (to && !to->is_gap && !from->is_gap)
        visit(graph, from, jump, to, address == to->range.start);
}

static void ways_visit(const struct graph *graph, way_visitor *visit)
{
    ARRAY_FOR_EACH (struct part, part, graph->parts)
        for (uint32_t i = part->first; i < part->end; i++)
            way_visit(graph, part, graph_instruction(graph, i),
                      instruction_destination(graph_instruction(graph, i)), visit);
    ARRAY_FOR_EACH (const struct table_way, way, graph->table_ways)
        way_visit(graph, graph_part(graph, way->from_part), NULL, way->to_address, visit);
}

/* A tail call goes to a function's start, with no frame. Any other way stays in the function. */
static void way_join(const struct graph *graph, struct part *from, const struct instruction *jump,
                     struct part *to, bool is_to_start)
{
    if (!is_to_start || !to->starts_bare || (jump && !is_bare_at(graph, jump)))
        join(graph, from, to);
}

/* A cold part with no frame looks like a function. But only its own function branches to it. */
static void way_note(const struct graph *graph, struct part *from, const struct instruction *jump,
                     struct part *to, bool is_to_start)
{
    uint32_t function = root_of(graph, from)->function;
    if (!is_to_start || function == root_of(graph, to)->function)
        return;
    to->is_referenced |= (jump && jump->flow == FLOW_JUMP) ||
                         (to->only_brancher != NO_INDEX && to->only_brancher != function);
    to->only_brancher = function;
}

/* The entry is the part that others lead to. Failing that, it is the one with no frame. */
static unsigned entry_rank(const struct part *part)
{
    return part->is_referenced               ? 3
           : !part->starts_bare              ? 0
           : part->only_brancher == NO_INDEX ? 2
                                             : 1;
}

/* Makes the best part of each function its root, and lists the others behind it. */
static void entries_choose(const struct graph *graph)
{
    ARRAY_FOR_EACH (struct part, part, graph->parts) {
        struct part *root = root_of(graph, part);
        if (entry_rank(part) > entry_rank(root))
            root->function = part->function = graph_part_index(graph, part);
    }
    ARRAY_FOR_EACH (struct part, part, graph->parts) {
        struct part *entry = root_of(graph, part);
        part->function = entry->function;
        part->is_entry = !part->is_gap && entry_rank(part) > 0 &&
                         (part == entry || entry_rank(part) == entry_rank(entry));
        if (part == entry)
            continue;
        part->next = entry->next;
        entry->next = graph_part_index(graph, part);
        part_refuse(entry, part->is_entry ? PLAN_SHARED_CODE : part->refusal);
    }
}

struct judgement {
    const struct graph *graph;
    struct part *entry;
    bool has_table;
    bool has_pointers;
};

static bool is_inside(const struct judgement *judgement, uint64_t address)
{
    const struct part *part = graph_part_at(judgement->graph, address);
    return part && part->function == judgement->entry->function;
}

static enum jump_source jump_source(const struct graph *graph, const struct part *part,
                                    uint32_t index, uint64_t *table)
{
    struct code run[JUMP_RUN_MAX] = {graph_code(graph, index)};
    size_t count = 1;
    for (; count < JUMP_RUN_MAX && index > part->first &&
           instruction_continues(graph_instruction(graph, index - 1));
         count++)
        run[count] = graph_code(graph, --index);
    return machine_jump_source(run, count, table);
}

/* An indirect jump is a switch, a computed goto or a tail call. It has to be clear which. */
static enum plan_refusal indirect_jump_judge(const struct judgement *judgement,
                                             const struct part *part, uint32_t index)
{
    const struct graph *graph = judgement->graph;
    struct instruction *jump = graph_instruction(graph, index);
    uint64_t table = 0, first_case = 0;
    enum jump_source source = jump_source(graph, part, index, &table);
    if (source == JUMP_FROM_DISTANCE)
        return judgement->has_table ? PLAN_TRACEABLE : PLAN_UNKNOWN_JUMP;
    if (source == JUMP_FROM_TABLE &&
        binary_read(&graph->binary, table, &first_case, sizeof first_case) &&
        is_inside(judgement, first_case) && first_case != judgement->entry->range.start)
        return PLAN_TRACEABLE;
    bool may_stay =
        !(jump->marks & MARK_TAKES_ADDRESS) &&
        (judgement->has_pointers || (judgement->has_table && source == JUMP_FROM_ELSEWHERE));
    /* With a frame it cannot be a tail call, and with nowhere to go inside it must be one. */
    if (may_stay == is_bare_at(graph, jump))
        return PLAN_UNKNOWN_JUMP;
    jump->marks |= may_stay ? 0 : MARK_EXIT;
    return PLAN_TRACEABLE;
}

static enum plan_refusal instruction_judge(const struct judgement *judgement,
                                           const struct part *part, uint32_t index)
{
    const struct graph *graph = judgement->graph;
    struct instruction *instruction = graph_instruction(graph, index);
    if (instruction->marks & MARK_DEAD)
        return PLAN_TRACEABLE;
    bool is_reached = (instruction->marks & (MARK_PINNED | MARK_FIRST)) ||
                      instruction->first_source != NO_INDEX ||
                      instruction_continues(instruction - 1);
    if (!is_reached && instruction->flow != FLOW_STOP)
        return PLAN_UNEXPLAINED_CODE;
    if (instruction->flow == FLOW_INDIRECT)
        return indirect_jump_judge(judgement, part, index);
    uint32_t destination = instruction_destination(instruction);
    if (instruction->flow != FLOW_RETURN && (!destination || is_inside(judgement, destination)))
        return PLAN_TRACEABLE;
    instruction->marks |= MARK_EXIT;
    return is_bare_at(graph, instruction) ? PLAN_TRACEABLE : PLAN_ODD_FRAME;
}

/* With a frame on the stack, a thread cannot go on into the next function: the path is dead. */
static bool part_runs_on(const struct graph *graph, const struct part *part)
{
    const struct instruction *last = graph_instruction(graph, part->end - 1);
    return instruction_continues(last) && is_bare_at(graph, last);
}

static void function_judge(const struct graph *graph, struct part *entry)
{
    struct judgement judgement = {.graph = graph, .entry = entry};
    FOR_EACH_PART (graph, part, entry) {
        judgement.has_table |= part->has_table;
        judgement.has_pointers |= part->has_pointers;
    }
    if (!entry->starts_bare)
        part_refuse(entry, PLAN_ODD_FRAME);
    FOR_EACH_PART (graph, part, entry) {
        for (uint32_t i = part->first; i < part->end && !entry->refusal; i++)
            part_refuse(entry, instruction_judge(&judgement, part, i));
        if (part_runs_on(graph, part))
            part_refuse(entry, PLAN_RUNS_ON);
    }
}

/*
 * An ifunc's symbol is that of a resolver, which the loader calls to choose among the functions
 * whose addresses it takes. Those get the ifunc's name. A resolver that calls through a pointer is
 * asking the loader for the kernel's vDSO, which cannot be patched.
 */
static void resolver_follow(const struct graph *graph, struct part *resolver)
{
    bool asks_loader = false;
    for (uint32_t i = resolver->first; i < resolver->end; i++) {
        const struct instruction *instruction = graph_instruction(graph, i);
        asks_loader |= instruction->flow == FLOW_CALL &&
                       !binary_has_code_at(&graph->binary, instruction->target);
    }
    for (uint32_t i = resolver->first; i < resolver->end; i++) {
        const struct instruction *instruction = graph_instruction(graph, i);
        struct part *choice = graph_part_at(graph, instruction->target);
        if (!(instruction->marks & MARK_TAKES_ADDRESS) || !choice ||
            choice->range.start != instruction->target)
            continue;
        if (choice->name_address == choice->range.start)
            choice->name_address = resolver->range.start;
        if (asks_loader)
            part_refuse(choice, PLAN_CHOSEN_ELSEWHERE);
        resolver->is_entry = false;
    }
}

void functions_find(struct graph *graph)
{
    ways_visit(graph, way_join);
    ways_visit(graph, way_note);
    ARRAY_FOR_EACH (struct part, part, graph->parts)
        if (!part->is_referenced && part->only_brancher != NO_INDEX)
            join(graph, graph_part(graph, part->only_brancher), part);
    entries_choose(graph);
    ARRAY_FOR_EACH (struct part, part, graph->parts)
        if (part->is_entry && part->function == graph_part_index(graph, part))
            function_judge(graph, part);
    ARRAY_FOR_EACH (struct part, part, graph->parts)
        if (part->function != graph_part_index(graph, part))
            part->refusal = graph_part(graph, part->function)->refusal;
    ARRAY_FOR_EACH (const uint32_t, resolver, graph->resolvers)
        resolver_follow(graph, graph_part_at(graph, *resolver));
    ARRAY_FOR_EACH (struct part, part, graph->parts)
        part->number = part->is_entry ? ++graph->function_count : 0;
}
