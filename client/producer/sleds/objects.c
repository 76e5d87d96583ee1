#include "producer/sleds/objects.h"

#include <string.h>
#include <sys/stat.h>

#include "producer/base/confinement.h"
#include "producer/base/wakeup.h"
#include "producer/sleds/image.h"
#include "proto/trace/fdr.h"

/* A seccomp filter can kill the sender alone, and with the lock. */
enum { SENDER_CHECK_MS = 1000 };

enum { FUNCTIONS_MAX = (1 << FDR_OBJECT_SHIFT) - 1 };

static bool library_is_listed(const struct link_map *library)
{
    for (struct loader_cursor cursor = {0}; loader_next(&cursor);) {
        if (cursor.library == library)
            return true;
    }
    return false;
}

static void objects_note_unloads(struct objects *objects)
{
    for (uint32_t i = 1; i < objects->count; i++) {
        struct object *object = objects_at(objects, i);
        if (object->library && !library_is_listed(object->library))
            object->library = NULL;
    }
}

bool objects_note_loader(struct objects *objects, atomic_bool *has_unloaded)
{
    while (!lock_take(&objects->lock, SENDER_CHECK_MS)) {
        if (!sender_is_ours())
            return false;
    }
    atomic_store(&objects->is_current, false);
    int before = objects->loader_state;
    objects->loader_state = loader_state();
    if (objects->loader_state == RT_DELETE)
        atomic_store(has_unloaded, true);
    /* At once, since the next library may get the same addresses. */
    bool has_finished = objects->loader_state == RT_CONSISTENT;
    if (has_finished && before != RT_ADD)
        objects_note_unloads(objects);
    lock_release(&objects->lock);
    return has_finished && before != RT_DELETE;
}

static int object_open(const struct objects *objects, const struct object *object,
                       struct region *maps)
{
    if (object->library)
        return image_open_at(maps, (uintptr_t)object->library->l_ld);
    /* Unlike /proc/self, this still works once the main thread has ended. */
    return objects->executable.was_run_by_loader ? image_open_at(maps, objects->executable.entry)
                                                 : confinement_open_file("/proc/thread-self/exe");
}

static void map_read(struct sled_map *map, const struct elf_view *view, uintptr_t bias)
{
    Elf64_Shdr section;
    Elf64_Phdr header;
    if (!elf_view_section(view, ELF_SECTION_XRAY_MAP, &section))
        return;
    bool is_in_memory = false;
    for (unsigned i = 0; elf_view_segment(view, i, &header); i++) {
        if (header.p_type != PT_LOAD)
            continue;
        is_in_memory |= section.sh_addr >= header.p_vaddr &&
                        section.sh_addr + section.sh_size <= header.p_vaddr + header.p_filesz;
        if (header.p_flags & PF_X && map->segment_count < SLED_MAP_SEGMENTS_MAX)
            map->segments[map->segment_count++] =
                (struct segment){page_floor(bias + header.p_vaddr),
                                 page_ceiling(bias + header.p_vaddr + header.p_filesz),
                                 PROT_READ | PROT_EXEC | (header.p_flags & PF_W ? PROT_WRITE : 0)};
    }
    if (is_in_memory && section.sh_flags & SHF_ALLOC && map->segment_count > 0) {
        map->sleds = (const struct sled *)(bias + section.sh_addr);
        map->bias = bias;
        map->count = section.sh_size / sizeof(struct sled);
    }
}

static bool object_read(struct objects *objects, struct object *object)
{
    struct stat status;
    struct elf_view view;
    if (object->fd < 0 || KERNEL(fstat, object->fd, &status) != 0 || !image_map(&view, object->fd))
        return false;
    object->identity = (struct file_identity){status.st_dev, status.st_ino, status.st_ctim};
    map_read(&object->map, &view,
             object->library ? object->library->l_addr
                             : objects->executable.entry - view.header.e_entry);
    if (!object->library)
        objects->may_lock_memory = elf_view_imports(&view, "mlockall");
    if (!object->library || object->map.count > 0)
        objects->may_vfork |=
            elf_view_imports(&view, "vfork") || (!object->library && elf_view_is_static(&view));
    objects->may_add_filter |=
        elf_view_imports(&view, "prctl") ||
        (!object->library && (elf_view_is_static(&view) || elf_view_imports(&view, "syscall")));
    image_unmap(&view);
    return true;
}

/* The first objects have a number each, as llvm-xray expects. The rest share the last number. */
static bool object_number(struct objects *objects, struct object *object)
{
    uint32_t function_count = sleds_count_functions(&object->map);
    uint32_t base = objects->next_id_base;
    if (function_count > FUNCTIONS_MAX - (base & FUNCTIONS_MAX))
        return false;
    object->map.id_base = base;
    bool is_last = base >> FDR_OBJECT_SHIFT == FDR_OBJECTS_MAX - 1;
    objects->next_id_base += is_last ? function_count : 1 << FDR_OBJECT_SHIFT;
    return true;
}

/* The place of an earlier load of the same file, or else of any library that had no sleds. */
static struct object *objects_find_place(struct objects *objects, const struct object *object)
{
    for (uint32_t i = 1; i < objects->count; i++) {
        struct object *old = objects_at(objects, i);
        if (!old->is_loaded && old->map.count == object->map.count &&
            (old->map.count == 0 ||
             memcmp(&old->identity, &object->identity, sizeof old->identity) == 0))
            return old;
    }
    return NULL;
}

static void objects_add(struct objects *objects, const struct link_map *library,
                        struct region *maps)
{
    struct object object = {.library = library, .is_loaded = true};
    object.fd = object_open(objects, &object, maps);
    /* The vDSO has no file, and no path for a name. */
    if (!object_read(objects, &object) && (!library || strchr(library->l_name, '/')))
        objects->problem = "one of its binaries could not be opened, and is left out: it was "
                           "replaced or is unreadable, or the process is confined";
    if (library && object.map.count == 0)
        kernel_close(&object.fd);
    object.is_new = !library || object.map.count > 0;

    struct object *place = objects_find_place(objects, &object);
    if (place) {
        object.map.id_base = place->map.id_base;
        object.is_announced = place->is_announced;
        *place = object;
    } else if (objects->count < INGEST_OBJECTS_MAX &&
               region_reserve(&objects->list, (objects->count + 1) * sizeof object) &&
               (!object.is_new || object_number(objects, &object))) {
        *objects_at(objects, objects->count++) = object;
    } else {
        objects->problem = "it has more libraries or functions than can be traced";
        kernel_close(&object.fd);
    }
}

static bool objects_have(const struct objects *objects, const struct link_map *library)
{
    for (uint32_t i = 1; i < objects->count; i++) {
        if (objects_at(objects, i)->library == library)
            return true;
    }
    return false;
}

static void objects_scan(struct objects *objects)
{
    struct region maps = {0};
    if (objects->count == 0)
        objects_add(objects, NULL, &maps);
    for (uint32_t i = 0; i < objects->count; i++) {
        struct object *object = objects_at(objects, i);
        if (i > 0 && object->is_loaded && !object->library) {
            object->is_loaded = false;
            kernel_close(&object->fd);
            sleds_forget(&object->map);
        }
        if (objects_is_traced(objects, i) && object->fd < 0)
            object->fd = object_open(objects, object, &maps);
    }
    struct loader_cursor cursor = {0};
    while (objects->count > 0 && !objects->is_blind && loader_next(&cursor)) {
        if (!objects_have(objects, cursor.library))
            objects_add(objects, cursor.library, &maps);
    }
    region_release(&maps);
}

bool objects_acquire(struct objects *objects)
{
    if (!lock_try(&objects->lock))
        return false;
    if (objects->count == 0 && !loader_watch()) {
        objects->is_blind = true;
        objects->problem = "its shared libraries are left out, since the dynamic loader's hook is "
                           "taken, as by a debugger, or cannot be written";
    }
    if (!objects->is_blind &&
        (objects->loader_state != RT_CONSISTENT || loader_state() != RT_CONSISTENT)) {
        objects_release(objects);
        return false;
    }
    if (!atomic_exchange(&objects->is_current, true))
        objects_scan(objects);
    return true;
}

void objects_release(struct objects *objects)
{
    lock_release(&objects->lock);
}

/* A program that has made its own code writable expects it to stay so. */
static void object_note_protection(struct object *object, struct region *maps)
{
    for (unsigned i = 0; i < object->map.segment_count; i++) {
        struct segment *segment = &object->map.segments[i];
        if (image_is_writable(maps, segment->low, segment->high))
            segment->protection |= PROT_WRITE;
    }
}

struct patch_result objects_patch(struct objects *objects, const struct patch_set *set)
{
    struct patch_result result = {0};
    struct region maps = {0};
    bool is_first = set->mode != INGEST_PATCH_NOTHING && !objects->is_patched;
    objects->is_patched = set->mode != INGEST_PATCH_NOTHING;
    for (uint32_t i = 0; i < objects->count; i++) {
        struct object *object = objects_at(objects, i);
        if (!objects_is_traced(objects, i))
            continue;
        if (is_first)
            object_note_protection(object, &maps);
        sleds_patch(&object->map, set, &result);
        if (object->fd < 0 && !result.problem)
            result.problem = "one of its binaries could not be opened, so names are missing";
    }
    region_release(&maps);
    return result;
}

void objects_quieten(struct objects *objects)
{
    struct region maps = {0};
    for (uint32_t i = 0; i < objects->count; i++) {
        struct object *object = objects_at(objects, i);
        if (objects_is_traced(objects, i) && !object->is_quiet) {
            object_note_protection(object, &maps);
            sleds_quieten(&object->map);
        }
        object->is_quiet = true;
    }
    region_release(&maps);
}

void objects_forget_files(struct objects *objects)
{
    for (uint32_t i = 0; i < objects->count; i++)
        objects_at(objects, i)->fd = -1;
    atomic_store(&objects->is_current, false);
}
