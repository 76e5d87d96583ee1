/*
 * Lookups in a 64-bit little-endian ELF file that is in memory, for code that cannot link elfutils.
 * Every offset is checked, so the bytes may be anything. Results point into the caller's bytes.
 */
#pragma once

#include <elf.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define ELF_SECTION_XRAY_MAP "xray_instr_map"
/* A program that links the producer library has this section, even when stripped. */
#define ELF_SECTION_PRODUCER "xrayd_producer"

struct elf_view {
    const uint8_t *bytes;
    size_t size_bytes;
    Elf64_Ehdr header;
};

/* False if the bytes are not such a file. */
bool elf_view_init(struct elf_view *view, const void *bytes, size_t size_bytes);

/* Whether the file has the section. `section` may be NULL. */
bool elf_view_section(const struct elf_view *view, const char *name, Elf64_Shdr *section);

/* The section's `sh_size` bytes, or NULL if they are not all in the file. */
const uint8_t *elf_view_contents(const struct elf_view *view, const Elf64_Shdr *section);

/* Whether the file defines the symbol in `table`: ".symtab" or ".dynsym". `symbol` may be NULL. */
bool elf_view_symbol(const struct elf_view *view, const char *table, const char *name,
                     Elf64_Sym *symbol);

/* Whether the file takes that symbol from a shared library. */
bool elf_view_imports(const struct elf_view *view, const char *name);

/* A program header. False if there is none with that index. */
bool elf_view_segment(const struct elf_view *view, unsigned index, Elf64_Phdr *segment);

/* Whether the file runs with no dynamic loader, so that nothing can be preloaded into it. */
bool elf_view_is_static(const struct elf_view *view);

/* Whether Go's runtime is in it. */
bool elf_view_is_go(const struct elf_view *view);
#define ELF_GO_REFUSAL "it is written in Go, whose runtime must know all the code that it runs"

/* The file name in .gnu_debuglink. NULL if there is none, or if it is not a plain file name. */
const char *elf_view_debug_link(const struct elf_view *view);
