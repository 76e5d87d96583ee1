#include <sys/auxv.h>
#include <unistd.h>

#include "patch/image.h"
#include "patch/runtime.h"

static void *symbol_find(const struct elf_view *view, uintptr_t bias, const char *name)
{
    Elf64_Sym symbol;
    if (!elf_view_symbol(view, ".symtab", name, &symbol))
        return NULL;
    return (void *)(bias + symbol.st_value);
}

static bool runtime_read(struct runtime *runtime, const struct elf_view *view)
{
    Elf64_Shdr map;
    if (!elf_view_section(view, ELF_SECTION_XRAY_MAP, &map) ||
        elf_view_section(view, ELF_SECTION_PRODUCER, NULL))
        return false;

    uintptr_t bias = getauxval(AT_ENTRY) - view->header.e_entry;
    runtime->executable.sleds = (const struct sled *)(bias + map.sh_addr);
    runtime->executable.count = map.sh_size / sizeof(struct sled);
#define ASSIGN(member, symbol) runtime->member = symbol_find(view, bias, #symbol);
    RUNTIME_SYMBOLS(ASSIGN)
    if (!runtime->set_handler)
        runtime->problem = "the program is stripped, so a preloaded library cannot find its XRay "
                           "runtime: use an unstripped build, or link with xrayd-producer";
    return true;
}

bool runtime_find(struct runtime *runtime)
{
    int fd = image_open_executable();
    if (fd < 0)
        return false;
    struct elf_view view;
    bool mapped = image_map(&view, fd);
    close(fd);
    if (!mapped)
        return false;
    bool wanted = runtime_read(runtime, &view);
    image_unmap(&view);
    return wanted;
}
