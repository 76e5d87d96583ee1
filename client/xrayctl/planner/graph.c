#include "xrayctl/planner/graph.h"

#include "proto/elf/function_symbols.h"
#include "proto/elf/sections.h"

uint32_t graph_find(const struct graph *graph, uint64_t address)
{
    uint32_t above = array_first_above(&graph->instructions, sizeof(struct instruction), address);
    return above > 0 && graph_instruction(graph, above - 1)->address == address ? above - 1
                                                                                : NO_INDEX;
}

struct part *graph_part_at(const struct graph *graph, uint64_t address)
{
    uint32_t above = array_first_above(&graph->parts, sizeof(struct part), address);
    struct part *part = above > 0 ? graph_part(graph, above - 1) : NULL;
    return part && address < part->range.end ? part : NULL;
}

struct part *graph_function_at(const struct graph *graph, uint64_t address)
{
    struct part *part = graph_part_at(graph, address);
    return part && part->is_entry && part->range.start == address ? part : NULL;
}

static void part_add(struct graph *graph, uint32_t start, uint32_t end, bool is_gap)
{
    if (start < end)
        ARRAY_ADD(graph->parts, struct part, .range = {start, end}, .is_gap = is_gap,
                  .function = ARRAY_COUNT(graph->parts, struct part), .next = NO_INDEX,
                  .only_brancher = NO_INDEX, .name_address = start);
}

static void parts_cut(struct graph *graph)
{
    const struct buffer *entries = &graph->unwind.entries;
    const struct address_range *entry = (const struct address_range *)entries->data;
    const struct address_range *last = entry + ARRAY_COUNT(*entries, struct address_range);
    ARRAY_FOR_EACH (const struct address_range, section, graph->binary.code) {
        uint32_t done = section->start;
        for (; entry < last && entry->start < section->end; entry++) {
            uint32_t end = entry->end < section->end ? entry->end : section->end;
            if (entry->start < done) {
                struct part *overlapped = graph_part_at(graph, done - 1);
                part_refuse(overlapped, PLAN_SHARED_CODE);
                overlapped->range.end = done = end > done ? end : done;
                continue;
            }
            part_add(graph, done, entry->start, true);
            part_add(graph, entry->start, done = end, false);
        }
        part_add(graph, done, section->end, true);
    }
}

/* Notes the addresses that an instruction holds. `data` gets those that may start a table. */
static void operands_note(struct graph *graph, const struct decoded *decoded, struct buffer *data)
{
    struct binary *binary = &graph->binary;
    if (decoded->referenced > 0 && decoded->referenced < binary->extent.end)
        ARRAY_ADD(*data, uint32_t, (uint32_t)decoded->referenced);
    for (size_t i = 0; binary->is_fixed && !decoded->is_filler && i < 2; i++)
        if (binary_has_code_at(binary, decoded->constants[i]))
            ARRAY_ADD(binary->pointers, uint32_t, (uint32_t)decoded->constants[i]);
}

/* With a frame pointer, to load the stack pointer is just to give back what alloca took. */
static bool switches_stacks(const struct graph *graph, const struct decoded *decoded,
                            uint32_t address)
{
    enum stack_state state = decoded->loads_stack_pointer
                                 ? unwind_table_state(&graph->unwind, address)
                                 : STACK_REALIGNED;
    return state != STACK_FRAME_POINTER && state != STACK_REALIGNED;
}

/* A gap may hold anything. What can be decoded there may still jump into a function. */
static void part_decode(struct graph *graph, struct part *part, struct buffer *data)
{
    bool has_system_call = false, names_context_call = false;
    part->first = ARRAY_COUNT(graph->instructions, struct instruction);
    const uint8_t *bytes = binary_at(&graph->binary, part->range.start).bytes;
    struct decoded decoded;
    for (uint32_t at = part->range.start; at < part->range.end; at += decoded.size_bytes) {
        struct code code = {bytes + (at - part->range.start), part->range.end - at, at};
        if (!machine_decode(code, &decoded)) {
            part_refuse(part, PLAN_UNDECODABLE);
            decoded = (struct decoded){.size_bytes = 1, .flow = FLOW_STOP};
        }
        if (decoded.marks_restartable)
            part_refuse(part, PLAN_RESTARTABLE);
        uint64_t target = decoded.target ? decoded.target : decoded.referenced;
        if (target >= graph->binary.extent.end) {
            part_refuse(part, PLAN_UNDECODABLE);
            target = 0;
        }
        ARRAY_ADD(graph->instructions, struct instruction, at, (uint32_t)target, NO_INDEX, NO_INDEX,
                  decoded.size_bytes, decoded.flow,
                  (decoded.is_filler ? MARK_FILLER : 0) |
                      (at == part->range.start ? MARK_FIRST : 0) |
                      (decoded.referenced ? MARK_TAKES_ADDRESS : 0));
        operands_note(graph, &decoded, data);
        has_system_call |= decoded.is_system_call;
        names_context_call |= decoded.names_context_call;
        if (decoded.switches_context || (has_system_call && names_context_call) ||
            switches_stacks(graph, &decoded, at))
            part_refuse(part, PLAN_SWITCHES_CONTEXT);
    }
    part->end = ARRAY_COUNT(graph->instructions, struct instruction);
    part->starts_bare =
        !part->is_gap && unwind_table_state(&graph->unwind, part->range.start) == STACK_BARE;
}

/* Returns whether an instruction starts there. */
static bool pin(struct graph *graph, uint64_t address)
{
    uint32_t index = graph_find(graph, address);
    if (index != NO_INDEX)
        graph_instruction(graph, index)->marks |= MARK_PINNED;
    return index != NO_INDEX;
}

/* Something outside a part leads to `address`. If that is not its start, `refusal` applies. */
static void reference_note(struct graph *graph, uint64_t address, enum plan_refusal refusal)
{
    struct part *part = graph_part_at(graph, address);
    if (!part)
        return;
    if (address == part->range.start && !part->is_gap)
        part->is_referenced = true;
    else if (part->is_gap || refusal != PLAN_TRACEABLE)
        part_refuse(part, part->is_gap ? PLAN_UNDECODABLE : refusal);
    else
        part->has_pointers |= pin(graph, address);
}

/*
 * Nothing says how long a jump table is, so this reads on to the next address that code refers to,
 * or to the first entry that leads out of the code.
 */
static void table_read(struct graph *graph, struct part *reader, uint32_t table,
                       const struct buffer *data)
{
    uint32_t above = array_first_above(data, sizeof(uint32_t), table);
    uint32_t end = above < ARRAY_COUNT(*data, uint32_t) ? ((const uint32_t *)data->data)[above]
                                                        : graph->binary.extent.end;
    uint32_t distance;
    for (uint32_t at = table;
         at < end && binary_read(&graph->binary, at, &distance, sizeof distance);
         at += sizeof distance) {
        uint32_t target = table + distance;
        /* clang sends cases that cannot happen to the end of the function. */
        if (target == reader->range.end)
            continue;
        if (distance == 0 || !binary_has_code_at(&graph->binary, target) ||
            (!pin(graph, target) && at == table))
            return;
        reader->has_table = true;
        if (graph_part_at(graph, target) != reader)
            ARRAY_ADD(graph->table_ways, struct table_way, graph_part_index(graph, reader), target);
    }
}

static void source_add(struct graph *graph, struct part *part, uint32_t source)
{
    struct instruction *jump = graph_instruction(graph, source);
    struct part *other = graph_part_at(graph, jump->target);
    uint32_t index = graph_find(graph, jump->target);
    if (index != NO_INDEX) {
        jump->next_source = graph_instruction(graph, index)->first_source;
        graph_instruction(graph, index)->first_source = source;
    } else if (other) {
        part_refuse(part, PLAN_UNDECODABLE);
        part_refuse(other, PLAN_UNDECODABLE);
    }
}

static void part_connect(struct graph *graph, struct part *part, const struct buffer *data)
{
    for (uint32_t i = part->first; i < part->end; i++) {
        struct instruction *instruction = graph_instruction(graph, i);
        if (instruction->flow == FLOW_CALL && i + 1 < part->end)
            instruction[1].marks |= MARK_PINNED;
        if (!instruction->target)
            continue;
        if (instruction->marks & MARK_TAKES_ADDRESS) {
            /* Code takes the address of a function's middle to read it as data, as a rule. */
            reference_note(graph, instruction->target, PLAN_UNDECODABLE);
            if (instruction->flow == FLOW_NEXT)
                table_read(graph, part, instruction->target, data);
        } else if (part->is_gap || instruction->flow == FLOW_CALL) {
            reference_note(graph, instruction->target, PLAN_SHARED_CODE);
        } else {
            source_add(graph, part, i);
        }
    }
}

/*
 * An unwinder cannot get out of a stub. glibc lets a thread be cancelled at any instruction between
 * two private functions that it calls around each wait. pause() calls nothing but those.
 */
static void cancellation_refuse(struct graph *graph, const struct part *pause)
{
    for (uint32_t i = pause ? pause->first : 0; pause && i < pause->end; i++) {
        const struct instruction *call = graph_instruction(graph, i);
        struct part *callee = call->flow == FLOW_CALL ? graph_part_at(graph, call->target) : NULL;
        if (callee)
            part_refuse(callee, PLAN_CANCELS_ANYWHERE);
    }
}

static void symbols_note(struct graph *graph)
{
    struct buffer symbols = {0};
    function_symbols_read(graph->binary.elf, NULL, &symbols);
    buffer_check(&symbols);
    ARRAY_FOR_EACH (const struct function_symbol, symbol, symbols) {
        if (!strstr(symbol->name, ".cold"))
            reference_note(graph, symbol->address, PLAN_SHARED_CODE);
        if (symbol->is_exported && strcmp(symbol->name, "pause") == 0)
            cancellation_refuse(graph, graph_part_at(graph, symbol->address));
        if (symbol->is_indirect && binary_has_code_at(&graph->binary, symbol->address))
            ARRAY_ADD(graph->resolvers, uint32_t, (uint32_t)symbol->address);
    }
    buffer_release(&symbols);
}

/* The kernel restarts such a sequence only if it sees the thread inside it, and not in a stub. */
static void restartable_sequences_refuse(struct graph *graph)
{
    GElf_Shdr header;
    Elf_Scn *section = elf_file_section(graph->binary.elf, SHT_PROGBITS, "__rseq_cs");
    if (!section || !gelf_getshdr(section, &header))
        return;
    ARRAY_FOR_EACH (struct part, part, graph->parts)
        for (uint32_t i = part->first; i < part->end; i++)
            if (graph_instruction(graph, i)->target - header.sh_addr < header.sh_size ||
                part->has_pointers)
                part_refuse(part, PLAN_RESTARTABLE);
}

/*
 * Filler is dead if nothing leads to it. A call that ends a part with a frame on the stack does not
 * return. A gap counts only if it is all filler, since it may otherwise be data.
 */
static void padding_find(struct graph *graph, const struct part *part)
{
    bool is_reached = !part->is_gap;
    if (part->is_gap) {
        for (uint32_t i = part->first; i < part->end; i++)
            if (!(graph_instruction(graph, i)->marks & MARK_FILLER) || part->refusal)
                return;
        const struct part *before = graph_part_at(graph, part->range.start - 1);
        const struct instruction *last = before ? graph_instruction(graph, before->end - 1) : NULL;
        is_reached = !last || before->is_gap || before->refusal == PLAN_UNDECODABLE ||
                     (instruction_continues(last) &&
                      (last->flow != FLOW_CALL ||
                       unwind_table_state(&graph->unwind, last->address) == STACK_BARE));
    }
    for (uint32_t i = part->first; i < part->end; i++) {
        struct instruction *instruction = graph_instruction(graph, i);
        is_reached |= (instruction->marks & MARK_PINNED) || instruction->first_source != NO_INDEX;
        if (!is_reached && (instruction->marks & MARK_FILLER))
            instruction->marks |= MARK_DEAD;
        is_reached = instruction_continues(instruction);
    }
}

const char *graph_open(struct graph *graph, Elf *elf)
{
    *graph = (struct graph){0};
    const char *refusal = binary_open(&graph->binary, elf);
    if (refusal)
        return refusal;
    if (!unwind_table_open(&graph->unwind, &graph->binary))
        return "it has no unwind table to find its functions by. Build it without "
               "-fno-asynchronous-unwind-tables";
    parts_cut(graph);

    struct buffer data = {0};
    ARRAY_FOR_EACH (struct part, part, graph->parts)
        part_decode(graph, part, &data);
    array_sort(&data, sizeof(uint32_t));
    ARRAY_FOR_EACH (struct part, part, graph->parts)
        part_connect(graph, part, &data);
    buffer_release(&data);

    ARRAY_FOR_EACH (const uint32_t, pointer, graph->binary.pointers)
        reference_note(graph, *pointer, PLAN_TRACEABLE);
    ARRAY_FOR_EACH (const uint32_t, pad, graph->unwind.landing_pads)
        pin(graph, *pad);
    ARRAY_FOR_EACH (const uint32_t, start, graph->unwind.unread)
        part_refuse(graph_part_at(graph, *start), PLAN_UNKNOWN_JUMP);
    symbols_note(graph);
    restartable_sequences_refuse(graph);
    ARRAY_FOR_EACH (const struct part, part, graph->parts)
        padding_find(graph, part);
    return NULL;
}

void graph_close(struct graph *graph)
{
    unwind_table_close(&graph->unwind);
    binary_close(&graph->binary);
    buffer_release(&graph->instructions);
    buffer_release(&graph->parts);
    buffer_release(&graph->table_ways);
    buffer_release(&graph->resolvers);
}
