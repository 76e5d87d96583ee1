#include "xrayctl/views/stacks/missing.h"

#include <unistd.h>

#include "xrayctl/base/message.h"
#include "xrayctl/source/process/debug_fetch.h"

/* NULL past the end. */
static struct missing *missing_at(const struct buffer *list, size_t index)
{
    return index < list->size / sizeof(struct missing) ? (struct missing *)list->data + index
                                                       : NULL;
}

static struct missing *missing_enter(struct buffer *list, Dwfl_Module *module)
{
    Dwarf_Addr start = 0;
    dwfl_module_info(module, NULL, &start, NULL, NULL, NULL, NULL, NULL);
    struct missing *missing = NULL;
    for (size_t i = 0; (missing = missing_at(list, i)); i++)
        if (missing->address == start)
            return missing;
    Elf *elf = dwfl_module_getelf(module, &(Dwarf_Addr){0});
    missing = allocated(buffer_reserve(list, sizeof *missing));
    list->size += sizeof *missing;
    *missing = (struct missing){.address = start, .id = build_id_of(elf)};
    return missing;
}

void missing_add(struct buffer *list, Dwfl *objects, const struct thread_stack *stack)
{
    for (size_t i = 0; i < stack->depth; i++) {
        const struct stack_frame *frame = &stack->frames[i];
        if (!frame->object || !(frame->lacks_dwarf || frame->lacks_split_unit))
            continue;
        struct missing *missing = missing_enter(list, dwfl_addrmodule(objects, frame->start));
        missing->unnamed_frames += !frame->is_named;
        missing->lacks_dwarf |= frame->lacks_dwarf;
        missing->lacks_split_units |= frame->lacks_split_unit;
    }
}

/* NULL if the object has no file. */
static const char *object_name(const struct target *target, uint64_t address)
{
    struct object_cursor object;
    return objects_find(target, address, &object) && object.file->inode
               ? basename(object.file->path)
               : NULL;
}

bool missing_fetch(const struct buffer *list, const struct target *target)
{
    bool has_news = false;
    const struct missing *missing = NULL;
    for (size_t i = 0; (missing = missing_at(list, i)); i++) {
        int fd = missing->lacks_dwarf ? objects_open_file(target, missing->address) : -1;
        if (fd < 0)
            continue;
        struct fetched fetched =
            debug_fetch(target->tid, fd, object_name(target, missing->address));
        has_news |= fetched.is_new;
        fetched_close(&fetched);
        close(fd);
    }
    return has_news;
}

void missing_explain(const struct buffer *list, const struct target *target, struct key_map *said)
{
    bool has_advised = false;
    const struct missing *missing = NULL;
    for (size_t i = 0; (missing = missing_at(list, i)); i++) {
        const char *name = object_name(target, missing->address);
        if (!name || key_map_find(said, name, strlen(name)))
            continue;
        if (missing->unnamed_frames > 0 || missing->lacks_split_units)
            key_map_enter(said, name, strlen(name))->value = said;
        if (missing->unnamed_frames > 0) {
            char advice[DEBUG_ADVICE_BYTES] = "";
            if (!has_advised)
                debug_file_advise(&missing->id, advice);
            message("%s is stripped, so addresses stand in for %zu frame%s%s%s", name,
                    missing->unnamed_frames, missing->unnamed_frames == 1 ? "" : "s",
                    has_advised ? "" : ". To get its names, ", advice);
            has_advised = true;
        }
        if (missing->lacks_split_units)
            message("inlined calls in %s are not shown, since its .dwo files are not where it was "
                    "built. A .dwp file beside it will do with elfutils 0.191 or later",
                    name);
    }
}
