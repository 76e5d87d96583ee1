#include "xrayctl/source/witness/images.h"

#include <dwarf.h>
#include <stdlib.h>

#include "xrayctl/base/message.h"
#include "xrayctl/source/process/objects.h"

static int module_open(Dwfl_Module *module, void **user, const char *name, Dwarf_Addr start,
                       void *context)
{
    (void)user, (void)name, (void)start, (void)context;
    dwfl_module_getelf(module, &(Dwarf_Addr){0});
    return DWARF_CB_OK;
}

struct image *image_acquire(struct id_map *images, const struct target *target)
{
    uint64_t key = objects_layout(target, true);
    struct image *image = id_map_get(images, key);
    if (!image) {
        image = allocated(calloc(1, sizeof *image));
        if (!target_open(&image->target, target->pid) ||
            !stack_reader_open(&image->reader, &image->target)) {
            target_close(&image->target);
            free(image);
            return NULL;
        }
        dwfl_getmodules(image->reader.unwinder.objects, module_open, NULL, 0);
        id_map_keep(images, image->key = key, image);
    }
    image->user_count++;
    return image;
}

void image_release(struct id_map *images, struct image *image)
{
    if (!image || --image->user_count > 0)
        return;
    id_map_remove(images, image->key);
    stack_reader_close(&image->reader);
    target_close(&image->target);
    free(image);
}

bool image_unwind(struct image *image, const struct thread_copy *copy)
{
    struct unwinder *unwinder = &image->reader.unwinder;
    return unwinder_run(unwinder, copy) ||
           (!(copy->known & 1U << REGISTER_BP) && unwinder_run_with_frame_pointer(unwinder, copy));
}

/* .eh_frame_hdr has a sorted table of all functions, and survives stripping. */
uint64_t image_function_start(struct image *image, uint64_t address)
{
    Dwarf_Addr bias = 0;
    Elf *elf = dwfl_module_getelf(dwfl_addrmodule(image->reader.unwinder.objects, address), &bias);
    GElf_Phdr header = {0};
    for (int i = 0; header.p_type != PT_GNU_EH_FRAME; i++)
        if (!elf || !gelf_getphdr(elf, i, &header))
            return 0;
    size_t file_bytes = 0;
    const uint8_t *file = (const uint8_t *)elf_rawfile(elf, &file_bytes);
    enum { HEAD_BYTES = 12, ENTRY_BYTES = 8, ENCODING = DW_EH_PE_datarel | DW_EH_PE_sdata4 };
    if (!file || header.p_offset > file_bytes || header.p_filesz > file_bytes - header.p_offset ||
        header.p_filesz < HEAD_BYTES || file[header.p_offset + 3] != ENCODING)
        return 0;
    uint64_t start = 0;
    for (size_t low = 0, high = (header.p_filesz - HEAD_BYTES) / ENTRY_BYTES; low < high;) {
        size_t middle = (low + high) / 2;
        int32_t offset = 0;
        memcpy(&offset, file + header.p_offset + HEAD_BYTES + middle * ENTRY_BYTES, sizeof offset);
        if (header.p_vaddr + (uint64_t)offset > address - bias) {
            high = middle;
        } else {
            start = header.p_vaddr + (uint64_t)offset;
            low = middle + 1;
        }
    }
    return start;
}
