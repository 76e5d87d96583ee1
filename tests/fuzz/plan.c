/*
 * Any ELF file gives a plan or a reason. A plan stays within its object and its stubs, expects the
 * bytes that the file has, and never has two patches share a byte.
 */
#include "fuzz.h"

#include "xrayctl/planner/onward.h"
#include "xrayctl/planner/planner.h"

static void check_piece(const struct graph *graph, const struct plan_view *plan,
                        const struct plan_piece *piece, struct buffer *written)
{
    if (piece->kind == PLAN_SLED) {
        REQUIRE(piece->address + 11 <= plan->header->stub_bytes);
        return;
    }
    struct code code = binary_at(&graph->binary, piece->address);
    REQUIRE(piece->size_bytes > 0 && piece->size_bytes <= code.size_bytes);
    if (piece->kind == PLAN_MOVED) {
        REQUIRE(piece->hash == plan_hash(code.bytes, piece->size_bytes));
        return;
    }
    REQUIRE(memcmp(piece->original, code.bytes, piece->size_bytes) == 0);
    REQUIRE(piece->address % MACHINE_STORE_LINE_BYTES + piece->opening_bytes <=
            MACHINE_STORE_LINE_BYTES);
    /* Past its one instruction, it covers only padding. */
    for (uint32_t at = piece->address + piece->opening_bytes;
         at < piece->address + piece->size_bytes; at++) {
        uint32_t above = array_first_above(&graph->instructions, sizeof(struct instruction), at);
        REQUIRE(graph_instruction(graph, above - 1)->marks & MARK_DEAD);
    }
    ARRAY_ADD(*written, struct address_range, piece->address, piece->address + piece->size_bytes);
}

static void check_plan(const struct graph *graph, const struct buffer *bytes)
{
    struct plan_view plan = plan_view_of((const void *)bytes->data);
    REQUIRE(plan.header->size_bytes == bytes->size);
    REQUIRE(plan.stubs + plan.header->stub_bytes <= bytes->data + bytes->size);
    for (uint32_t i = 0; i < plan.header->fixup_count; i++)
        REQUIRE(plan.fixups[i] + 4 <= plan.header->stub_bytes);
    struct buffer written = {0};
    for (uint32_t i = 0, piece = 0; i < plan.header->function_count; i++) {
        REQUIRE((plan.functions[i].refusal != PLAN_TRACEABLE) == (plan.piece_ends[i] == piece));
        for (; piece < plan.piece_ends[i]; piece++)
            check_piece(graph, &plan, &plan.pieces[piece], &written);
    }
    array_sort(&written, sizeof(struct address_range));
    uint32_t end = 0;
    ARRAY_FOR_EACH (const struct address_range, range, written) {
        REQUIRE(range->start >= end);
        end = range->end;
    }
    buffer_release(&written);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    char *copy = memcpy(allocated(malloc(size + 1)), bytes, size);
    elf_version(EV_CURRENT);
    Elf *elf = elf_memory(copy, size);
    struct graph graph;
    struct buffer plan = {0}, addresses = {0}, imports = {0};
    if (!planner_survey(&graph, elf) && !planner_write(&graph, (struct plan_header){0}, &plan)) {
        check_plan(&graph, &plan);
        ARRAY_FOR_EACH (const struct part, part, graph.parts)
            ARRAY_ADD(addresses, uint32_t, part->range.start);
        onward_find(&graph.binary, &graph.unwind, &addresses, &imports);
    }
    graph_close(&graph);
    buffer_release(&plan);
    buffer_release(&addresses);
    buffer_release(&imports);
    elf_end(elf);
    free(copy);
    return 0;
}
