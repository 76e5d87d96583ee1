#include "producer/sleds/imports.h"

#include <string.h>

#include "producer/sleds/code.h"

static const struct {
    const char *name;
    enum unwinding kind;
} HOOKED[IMPORTS_MAX] = {
    {"_Unwind_RaiseException", UNWINDING_THROW},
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

static void relocations_search(struct imports *imports, uintptr_t bias, Elf64_Sxword table_tag,
                               Elf64_Sxword size_tag)
{
    const Elf64_Rela *table = dynamic_address(imports->dynamic, table_tag, bias);
    const Elf64_Sym *symbols = dynamic_address(imports->dynamic, DT_SYMTAB, bias);
    const char *names = dynamic_address(imports->dynamic, DT_STRTAB, bias);
    size_t count = table ? dynamic_value(imports->dynamic, size_tag) / sizeof *table : 0;
    /* Most need no symbol, and come first. */
    size_t first = table_tag == DT_RELA ? dynamic_value(imports->dynamic, DT_RELACOUNT) : 0;
    for (size_t i = first; i < count; i++) {
        uint32_t type = ELF64_R_TYPE(table[i].r_info);
        if (type != RELOCATION_CALL && type != RELOCATION_ADDRESS)
            continue;
        const char *name = names + symbols[ELF64_R_SYM(table[i].r_info)].st_name;
        for (size_t at = 0; at < IMPORTS_MAX && imports->count < IMPORTS_MAX; at++) {
            /* A program may keep the address of longjmp, and would notice another. */
            if ((type == RELOCATION_CALL || HOOKED[at].kind != UNWINDING_JUMP) &&
                strcmp(name, HOOKED[at].name) == 0)
                imports->list[imports->count++] =
                    (struct import){(uintptr_t *)(bias + table[i].r_offset), HOOKED[at].kind};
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
    if (imports->dynamic && are_hooked) {
        relocations_search(imports, bias, DT_JMPREL, DT_PLTRELSZ);
        relocations_search(imports, bias, DT_RELA, DT_RELASZ);
        imports->dynamic = NULL;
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
