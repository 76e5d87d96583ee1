#include "xrayctl/source/process/frames.h"

#include <dwarf.h>
#include <inttypes.h>
#include <stdlib.h>

#include "xrayctl/base/message.h"

enum { NESTING_MAX = 256 };

static char *readable_name(struct frame_namer *namer, const char *symbol)
{
    char *bare = allocated(strndup(symbol, strcspn(symbol, "@")));
    bool is_unknown = false;
    char *name = demangle(&namer->demangler, bare, &is_unknown);
    if (is_unknown && !namer->has_tried_llvm) {
        namer->has_tried_llvm = true;
        demangler_load_llvm(&namer->demangler);
        name = demangle(&namer->demangler, bare, &is_unknown);
    }
    if (!name)
        return bare;
    free(bare);
    return name;
}

/* The index of the unwind tables has the start of each function, even in a stripped binary. */
static uint64_t start_by_unwind_index(Elf *elf, uint64_t address)
{
    static const uint8_t usual_form[] = {1, DW_EH_PE_pcrel | DW_EH_PE_sdata4, DW_EH_PE_udata4,
                                         DW_EH_PE_datarel | DW_EH_PE_sdata4};
    enum { HEAD_WORDS = 3 };
    GElf_Phdr segment = {0};
    for (int i = 0; segment.p_type != PT_GNU_EH_FRAME; i++)
        if (!gelf_getphdr(elf, i, &segment))
            return address;
    const Elf_Data *index =
        elf_getdata_rawchunk(elf, (int64_t)segment.p_offset, segment.p_filesz, ELF_T_SWORD);
    if (!index || index->d_size < sizeof usual_form ||
        memcmp(index->d_buf, usual_form, sizeof usual_form) != 0)
        return address;
    /* Pairs of a start and a table entry, in order. */
    const int32_t *words = index->d_buf;
    uint64_t start = address;
    for (size_t i = HEAD_WORDS; i < index->d_size / sizeof *words; i += 2) {
        if (segment.p_vaddr + (uint64_t)(int64_t)words[i] > address)
            break;
        start = segment.p_vaddr + (uint64_t)(int64_t)words[i];
    }
    return start;
}

static bool has_unwind_rules(Dwfl_Module *module, uint64_t address)
{
    Dwarf_Addr bias = 0;
    Dwarf_CFI *tables = dwfl_module_eh_cfi(module, &bias);
    Dwarf_Frame *rules = NULL;
    bool has_rules = tables && dwarf_cfi_addrframe(tables, address - bias, &rules) == 0;
    free(rules);
    return has_rules;
}

static void frame_name(struct frame_namer *namer, Dwfl_Module *module, uint64_t address,
                       struct stack_frame *frame)
{
    GElf_Off offset = 0;
    GElf_Sym symbol;
    const char *name =
        module ? dwfl_module_addrinfo(module, address, &offset, &symbol, NULL, NULL, NULL) : NULL;
    frame->is_named =
        name && *name && (offset < symbol.st_size || GELF_ST_TYPE(symbol.st_info) == STT_FUNC);
    if (frame->is_named) {
        frame->function = readable_name(namer, name);
        frame->start = address - offset;
        return;
    }
    Dwarf_Addr bias = 0;
    Elf *elf = module ? dwfl_module_getelf(module, &bias) : NULL;
    frame->start = elf && has_unwind_rules(module, address)
                       ? bias + start_by_unwind_index(elf, address - bias)
                       : address;
    struct buffer text = {0};
    text_printf(&text, "@(%" PRIx64 ")", frame->start - bias);
    frame->function = text_finish(&text);
}

static const char *inlined_name(Dwarf_Die *call)
{
    static const unsigned keys[] = {DW_AT_linkage_name, DW_AT_MIPS_linkage_name, DW_AT_name};
    Dwarf_Attribute attribute;
    const char *name = NULL;
    for (size_t i = 0; i < sizeof keys / sizeof *keys && !name; i++)
        name = dwarf_formstring(dwarf_attr_integrate(call, keys[i], &attribute));
    return name;
}

static struct stack_frame *innermost(struct buffer *frames)
{
    buffer_check(frames);
    return (struct stack_frame *)(frames->data + frames->size) - 1;
}

static void add_inlined(struct frame_namer *namer, Dwarf_Die *call, struct buffer *frames)
{
    const char *name = inlined_name(call);
    if (!name)
        return;
    struct stack_frame *caller = innermost(frames);
    Dwarf_Attribute attribute;
    Dwarf_Die unit;
    Dwarf_Files *files = NULL;
    Dwarf_Word file = 0;
    Dwarf_Word line = 0;
    if (dwarf_formudata(dwarf_attr(call, DW_AT_call_file, &attribute), &file) == 0 &&
        dwarf_formudata(dwarf_attr(call, DW_AT_call_line, &attribute), &line) == 0 &&
        dwarf_getsrcfiles(dwarf_diecu(call, &unit, NULL, NULL), &files, NULL) == 0) {
        caller->file = dwarf_filesrc(files, file, NULL, NULL);
        caller->line = (unsigned)line;
    }
    struct stack_frame callee = {.function = readable_name(namer, name),
                                 .object = caller->object,
                                 .start = caller->start,
                                 .is_inlined = true,
                                 .is_named = true};
    buffer_append(frames, &callee, sizeof callee);
}

/* Returns whether something within `scope` holds the address. Namespaces have no range to ask. */
static bool descend(struct frame_namer *namer, Dwarf_Die *scope, uint64_t pc, unsigned depth,
                    struct buffer *frames)
{
    Dwarf_Die child;
    if (depth == NESTING_MAX || dwarf_child(scope, &child) != 0)
        return false;
    do {
        int tag = dwarf_tag(&child);
        if (dwarf_haspc(&child, pc) > 0) {
            if (tag == DW_TAG_inlined_subroutine)
                add_inlined(namer, &child, frames);
            descend(namer, &child, pc, depth + 1, frames);
            return true;
        }
        bool may_hold_functions =
            tag == DW_TAG_namespace || tag == DW_TAG_structure_type || tag == DW_TAG_class_type;
        if (may_hold_functions && descend(namer, &child, pc, depth + 1, frames))
            return true;
    } while (dwarf_siblingof(&child, &child) == 0);
    return false;
}

/* libdwfl finds a unit only through .debug_aranges, which clang does not write. */
static void add_debug_information(struct frame_namer *namer, Dwfl_Module *module, uint64_t address,
                                  struct buffer *frames)
{
    Dwarf_Addr bias = 0;
    Dwarf_Die *unit = NULL;
    while ((unit = dwfl_module_nextcu(module, unit, &bias)) &&
           dwarf_haspc(unit, address - bias) <= 0) {
    }
    innermost(frames)->lacks_dwarf = !unit && !dwfl_module_getdwarf(module, &bias);
    if (!unit)
        return;
    /* With -gsplit-dwarf the unit is a skeleton, and libdw looks for the rest where that says. */
    uint8_t kind = 0;
    Dwarf_Die split = {0};
    dwarf_cu_info(unit->cu, NULL, &kind, NULL, &split, NULL, NULL, NULL);
    innermost(frames)->lacks_split_unit = kind == DW_UT_skeleton && !split.addr;
    descend(namer, kind == DW_UT_skeleton && split.addr ? &split : unit, address - bias, 0, frames);
    Dwarf_Line *row = dwarf_getsrc_die(unit, address - bias);
    int line = 0;
    if (row && dwarf_lineno(row, &line) == 0) {
        innermost(frames)->file = dwarf_linesrc(row, NULL, NULL);
        innermost(frames)->line = (unsigned)line;
    }
}

static struct buffer *look_up(struct frame_namer *namer, uint64_t address)
{
    struct buffer *frames = allocated(calloc(1, sizeof *frames));
    Dwfl_Module *module = dwfl_addrmodule(namer->objects, address);
    Dwarf_Addr end = 0;
    const char *object = dwfl_module_info(module, NULL, NULL, &end, NULL, NULL, NULL, NULL);
    if (address >= end)
        module = NULL;
    struct stack_frame frame = {.object = module ? object : NULL};
    frame_name(namer, module, address, &frame);
    buffer_append(frames, &frame, sizeof frame);
    if (module)
        add_debug_information(namer, module, address, frames);
    buffer_check(frames);
    return frames;
}

void frames_at(struct frame_namer *namer, uint64_t address, struct buffer *frames)
{
    struct key_entry *entry = key_map_enter(&namer->by_address, &address, sizeof address);
    if (!entry->value)
        entry->value = look_up(namer, address);
    const struct buffer *known = entry->value;
    buffer_append(frames, known->data, known->size);
    buffer_check(frames);
}

static void frames_free(void *value)
{
    struct buffer *frames = value;
    for (size_t at = 0; at < frames->size; at += sizeof(struct stack_frame))
        free(((struct stack_frame *)(frames->data + at))->function);
    buffer_release(frames);
    free(frames);
}

void frame_namer_release(struct frame_namer *namer)
{
    key_map_release(&namer->by_address, frames_free);
}
