#include "xrayctl/planner/unwind_table.h"

#include <dwarf.h>
#include <stdlib.h>

#include "proto/elf/sections.h"

/* libdw finds the entries and runs their rules, but leaves their pointers to be decoded. */
struct reader {
    struct code rest;
    bool has_failed;
};

static uint64_t read_fixed(struct reader *reader, size_t size_bytes, bool is_signed)
{
    struct code *rest = &reader->rest;
    uint64_t value = 0;
    reader->has_failed |= rest->size_bytes < size_bytes;
    if (reader->has_failed)
        return 0;
    memcpy(&value, rest->bytes, size_bytes);
    *rest = (struct code){rest->bytes + size_bytes, rest->size_bytes - size_bytes,
                          rest->address + (uint32_t)size_bytes};
    uint64_t sign = is_signed ? UINT64_C(1) << (8 * size_bytes - 1) : 0;
    return (value ^ sign) - sign;
}

static uint8_t read_byte(struct reader *reader)
{
    return (uint8_t)read_fixed(reader, 1, false);
}

static uint64_t read_leb128(struct reader *reader)
{
    uint64_t value = 0;
    for (unsigned shift = 0, byte = 0x80; (byte & 0x80) && shift < 64; shift += 7) {
        byte = read_byte(reader);
        value |= (uint64_t)(byte & 0x7f) << shift;
    }
    return value;
}

static uint64_t read_encoded(struct reader *reader, uint8_t encoding)
{
    static const uint8_t sizes[8] = {
        [DW_EH_PE_absptr] = 8, [DW_EH_PE_udata2] = 2, [DW_EH_PE_udata4] = 4, [DW_EH_PE_udata8] = 8};
    uint64_t base = encoding & DW_EH_PE_pcrel ? reader->rest.address : 0;
    uint8_t size_bytes = sizes[encoding & 7];
    reader->has_failed |=
        (encoding & 0x70) > DW_EH_PE_pcrel || (!size_bytes && (encoding & 0xf) != DW_EH_PE_uleb128);
    uint64_t value = size_bytes ? read_fixed(reader, size_bytes, encoding & DW_EH_PE_signed)
                                : read_leb128(reader);
    return value ? base + value : 0;
}

/* How the entries that share a CIE write their pointers. */
struct encodings {
    uint8_t code;
    uint8_t handlers;
};

static bool encodings_read(const Dwarf_CIE *common, struct encodings *encodings)
{
    *encodings = (struct encodings){DW_EH_PE_absptr, DW_EH_PE_omit};
    struct reader reader = {.rest = {common->augmentation_data, common->augmentation_data_size, 0}};
    for (const char *letter = common->augmentation; *letter; letter++) {
        if (*letter == 'R')
            encodings->code = read_byte(&reader);
        else if (*letter == 'L')
            encodings->handlers = read_byte(&reader);
        else if (*letter == 'P')
            read_encoded(&reader, read_byte(&reader));
        else if (*letter != 'z' && *letter != 'S')
            return false;
    }
    return !reader.has_failed;
}

/* The table that gcc, clang and rustc write: a header, then a row for each range of calls. */
static bool landing_pads_read(struct unwind_table *table, struct code handlers, uint64_t start)
{
    struct reader reader = {.rest = handlers};
    uint8_t encoding = read_byte(&reader);
    uint64_t base = encoding == DW_EH_PE_omit ? start : read_encoded(&reader, encoding);
    if (read_byte(&reader) != DW_EH_PE_omit)
        read_leb128(&reader);
    encoding = read_byte(&reader);
    uint64_t size_bytes = read_leb128(&reader);
    if (size_bytes > reader.rest.size_bytes)
        return false;
    for (reader.rest.size_bytes = size_bytes; reader.rest.size_bytes > 0 && !reader.has_failed;) {
        read_encoded(&reader, encoding);
        read_encoded(&reader, encoding);
        uint64_t pad = read_encoded(&reader, encoding);
        read_leb128(&reader);
        if (pad != 0)
            ARRAY_ADD(table->landing_pads, uint32_t, (uint32_t)(base + pad));
    }
    return !reader.has_failed;
}

static void entry_read(struct unwind_table *table, const struct binary *binary, struct code body,
                       struct encodings encodings)
{
    struct reader reader = {.rest = body};
    uint64_t start = read_encoded(&reader, encodings.code);
    uint64_t size_bytes = read_encoded(&reader, encodings.code & 0xf);
    if (reader.has_failed || size_bytes == 0 || !binary_has_code_at(binary, start) ||
        size_bytes > binary_at(binary, start).size_bytes)
        return;
    ARRAY_ADD(table->entries, struct address_range, (uint32_t)start,
              (uint32_t)(start + size_bytes));
    if (encodings.handlers == DW_EH_PE_omit)
        return;
    read_leb128(&reader);
    uint64_t handlers = read_encoded(&reader, encodings.handlers);
    if (reader.has_failed ||
        (handlers && !landing_pads_read(table, binary_at(binary, handlers), start)))
        ARRAY_ADD(table->unread, uint32_t, (uint32_t)start);
}

bool unwind_table_open(struct unwind_table *table, const struct binary *binary)
{
    *table = (struct unwind_table){.frames = dwarf_getcfi_elf(binary->elf)};
    Elf_Scn *section = elf_file_section(binary->elf, SHT_PROGBITS, ".eh_frame");
    section =
        section ? section : elf_file_section(binary->elf, MACHINE_UNWIND_SECTION, ".eh_frame");
    Elf_Data *data = section ? elf_rawdata(section, NULL) : NULL;
    GElf_Shdr header;
    if (!table->frames || !data || !data->d_buf || !gelf_getshdr(section, &header))
        return false;

    const unsigned char *ident = (const unsigned char *)elf_getident(binary->elf, NULL);
    Dwarf_CFI_Entry entry, common;
    Dwarf_Off next, unused;
    for (Dwarf_Off at = 0; dwarf_next_cfi(ident, data, true, at, &next, &entry) == 0; at = next) {
        struct encodings encodings;
        if (dwarf_cfi_cie_p(&entry) ||
            dwarf_next_cfi(ident, data, true, entry.fde.CIE_pointer, &unused, &common) != 0 ||
            !dwarf_cfi_cie_p(&common) || !encodings_read(&common.cie, &encodings))
            continue;
        uint64_t address = header.sh_addr + (uint64_t)(entry.fde.start - (uint8_t *)data->d_buf);
        struct code body = {entry.fde.start, (size_t)(entry.fde.end - entry.fde.start),
                            (uint32_t)address};
        entry_read(table, binary, body, encodings);
    }
    array_sort(&table->entries, sizeof(struct address_range));
    return table->entries.size > 0;
}

void unwind_table_close(struct unwind_table *table)
{
    dwarf_cfi_end(table->frames);
    buffer_release(&table->entries);
    buffer_release(&table->landing_pads);
    buffer_release(&table->unread);
}

static enum stack_state frame_state(Dwarf_Frame *frame)
{
    Dwarf_Op room[3], *rule;
    size_t count;
    bool is_signal = false;
    int column = dwarf_frame_info(frame, NULL, NULL, &is_signal);
    if (is_signal || dwarf_frame_register(frame, column, room, &rule, &count) != 0 || count != 2 ||
        rule[0].atom != DW_OP_call_frame_cfa || rule[1].atom != DW_OP_plus_uconst ||
        (int64_t)rule[1].number != -MACHINE_RETURN_ADDRESS_BYTES ||
        dwarf_frame_cfa(frame, &rule, &count) != 0 || count == 0)
        return STACK_ODD;
    if (count > 1 || rule[0].atom != DW_OP_bregx)
        return STACK_REALIGNED;
    if (rule[0].number != MACHINE_STACK_POINTER)
        return rule[0].number == MACHINE_FRAME_POINTER ? STACK_FRAME_POINTER : STACK_REALIGNED;
    int64_t depth_bytes = (int64_t)rule[0].number2;
    return depth_bytes == MACHINE_RETURN_ADDRESS_BYTES  ? STACK_BARE
           : depth_bytes > MACHINE_RETURN_ADDRESS_BYTES ? STACK_FRAMED
                                                        : STACK_ODD;
}

enum stack_state unwind_table_state(const struct unwind_table *table, uint32_t address)
{
    Dwarf_Frame *frame = NULL;
    if (dwarf_cfi_addrframe(table->frames, address, &frame) != 0)
        return STACK_ODD;
    enum stack_state state = frame_state(frame);
    free(frame);
    return state;
}
