#include "producer/sleds/imports.h"

#include <string.h>

static const struct {
    const char *name;
    enum unwinding kind;
} HOOKED[IMPORTS_MAX] = {
    {"_Unwind_RaiseException", UNWINDING_THROW},
    {"_Unwind_Resume", UNWINDING_THROW},
    {"__cxa_begin_catch", UNWINDING_CATCH},
    {"longjmp", UNWINDING_JUMP},
    {"_longjmp", UNWINDING_JUMP},
    {"siglongjmp", UNWINDING_JUMP},
    {"__longjmp_chk", UNWINDING_JUMP},
};

static uintptr_t dynamic_value(const Elf64_Dyn *dynamic, Elf64_Sxword tag)
{
    while (dynamic->d_tag != DT_NULL && dynamic->d_tag != tag)
        dynamic++;
    return dynamic->d_tag == tag ? dynamic->d_un.d_val : 0;
}

/* The loader has added the bias, unless the segment is read-only. */
static const void *dynamic_address(const Elf64_Dyn *dynamic, Elf64_Sxword tag, uintptr_t bias)
{
    uintptr_t address = dynamic_value(dynamic, tag);
    return (const void *)(address != 0 && address < bias ? address + bias : address);
}

/* Goes through an object's imports. Zero it, and set the first two. */
struct import_cursor {
    const Elf64_Dyn *dynamic;
    uintptr_t bias;
    unsigned tables_begun;
    const Elf64_Rela *next, *end;
    /* The import that it is at. */
    const char *name;
    uintptr_t *entry;
    bool is_call; /* Otherwise the program can see the address. */
};

static void cursor_begin_table(struct import_cursor *at)
{
    bool has_calls = at->tables_begun++ == 0;
    const Elf64_Rela *table =
        dynamic_address(at->dynamic, has_calls ? DT_JMPREL : DT_RELA, at->bias);
    if (!table)
        return;
    at->end =
        table + dynamic_value(at->dynamic, has_calls ? DT_PLTRELSZ : DT_RELASZ) / sizeof *table;
    /* Most need no symbol, and come first. */
    at->next = table + (has_calls ? 0 : dynamic_value(at->dynamic, DT_RELACOUNT));
}

static bool cursor_next(struct import_cursor *at)
{
    while (at->dynamic && (at->next < at->end || at->tables_begun < 2)) {
        if (at->next >= at->end) {
            cursor_begin_table(at);
            continue;
        }
        const Elf64_Rela *relocation = at->next++;
        uint32_t type = ELF64_R_TYPE(relocation->r_info);
        if (type != RELOCATION_CALL && type != RELOCATION_ADDRESS)
            continue;
        const Elf64_Sym *symbols = dynamic_address(at->dynamic, DT_SYMTAB, at->bias);
        const char *names = dynamic_address(at->dynamic, DT_STRTAB, at->bias);
        at->name = names + symbols[ELF64_R_SYM(relocation->r_info)].st_name;
        at->entry = (uintptr_t *)(at->bias + relocation->r_offset);
        at->is_call = type == RELOCATION_CALL;
        return true;
    }
    return false;
}

static void imports_search(struct imports *imports, uintptr_t bias)
{
    for (struct import_cursor at = {.dynamic = imports->dynamic, .bias = bias}; cursor_next(&at);) {
        for (size_t i = 0; i < IMPORTS_MAX && imports->count < IMPORTS_MAX; i++) {
            /* A program may keep the address of longjmp, and would notice another. */
            if ((at.is_call || HOOKED[i].kind != UNWINDING_JUMP) &&
                strcmp(at.name, HOOKED[i].name) == 0)
                imports->list[imports->count++] = (struct import){at.entry, HOOKED[i].kind};
        }
    }
}

static uintptr_t import_read(const struct import *import)
{
    return __atomic_load_n(import->entry, __ATOMIC_RELAXED);
}

/* UNWINDING_STUBS or more if the address is no stub's. */
static size_t stub_index(uintptr_t address)
{
    return (address - (uintptr_t)unwinding_stubs) / UNWINDING_STUB_BYTES;
}

bool imports_differ(struct imports *imports, uintptr_t bias, bool are_hooked)
{
    if (imports->dynamic && !imports->is_searched && are_hooked) {
        imports_search(imports, bias);
        imports->is_searched = true;
    }
    for (unsigned i = 0; i < imports->count; i++) {
        if ((stub_index(import_read(&imports->list[i])) < UNWINDING_STUBS) != are_hooked)
            return true;
    }
    return false;
}

/* The stub that goes on to `target`, or 0 if all are taken. */
static uintptr_t stub_take(uintptr_t target, enum unwinding kind)
{
    for (size_t i = 0; i < UNWINDING_STUBS && target != 0; i++) {
        if (unwinding_hooks[i].target == 0)
            unwinding_hooks[i] = (struct unwinding_hook){target, kind};
        if (unwinding_hooks[i].target == target)
            return (uintptr_t)unwinding_stubs[i];
    }
    return 0;
}

void imports_set(struct imports *imports, bool are_hooked)
{
    for (unsigned i = imports->count; i-- > 0;) {
        struct import *import = &imports->list[i];
        uintptr_t now = import_read(import);
        size_t index = stub_index(now);
        if ((index < UNWINDING_STUBS) == are_hooked)
            continue;
        uintptr_t wanted =
            are_hooked ? stub_take(now, import->kind) : unwinding_hooks[index].target;
        if (wanted != 0 && code_unlock((uint8_t *)import->entry, sizeof now))
            code_swap((uint8_t *)import->entry, &now, &wanted, sizeof now);
        else if (are_hooked)
            *import = imports->list[--imports->count];
    }
}

void imports_stand_in(struct imports *imports, uintptr_t bias, const struct stand_in *stand_ins,
                      bool are_on, const struct segment *libc, const struct segment *own)
{
    for (struct import_cursor at = {.dynamic = imports->dynamic, .bias = bias}; cursor_next(&at);) {
        for (size_t i = 0; i < STAND_INS; i++) {
            if (strcmp(at.name, stand_ins[i].name) != 0)
                continue;
            uintptr_t now = *at.entry, ours = (uintptr_t)stand_ins[i].function;
            uintptr_t *displaced = &imports->displaced[i][at.is_call];
            bool is_plain =
                segment_contains(libc, now) || (at.is_call && segment_contains(own, now));
            if (are_on && is_plain)
                *displaced = now;
            if ((are_on ? is_plain : now == ours && *displaced != 0) &&
                code_unlock((uint8_t *)at.entry, sizeof now))
                code_swap((uint8_t *)at.entry, &now, are_on ? &ours : displaced, sizeof now);
        }
    }
}
