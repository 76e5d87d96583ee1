#include "producer/sleds/objects.h"

#include <string.h>
#include <sys/stat.h>

#include "producer/base/barrier.h"
#include "producer/base/confinement.h"
#include "producer/base/text.h"
#include "producer/base/wakeup.h"
#include "producer/sleds/hooks.h"
#include "producer/sleds/image.h"
#include "producer/sleds/mappings.h"
#include "producer/sleds/signal_frames.h"
#include "proto/trace/fdr.h"

enum {
    FUNCTIONS_MAX = (1 << FDR_OBJECT_SHIFT) - 1,
    /* If the hook came in the middle of a change that is not shown, its end looks like a start. */
    UNSEEN_MAX_MS = 1000,
    RESTORE_TRIES = 10,
    RESTORE_WAIT_MS = 20,
};

static const char UNOPENED[] = "one of its binaries could not be opened, and is left out: it was "
                               "replaced or is unreadable, or the process is confined";

static const char TOO_MANY[] = "it has more libraries or functions than can be traced";

static bool object_is_restored(const struct object *object)
{
    return sleds_are_restored(&object->map) && !object->plan.has_changes;
}

bool objects_note_loader(struct objects *objects, atomic_bool *has_unloaded)
{
    if (!lock_take_from_sender(&objects->lock))
        return false;
    int before = objects->loader_state, now = loader_state();
    /* With no state on either side, the change is in a namespace that the loader does not show. */
    bool is_unseen = before == RT_CONSISTENT && now == RT_CONSISTENT;
    objects->unseen_ms = is_unseen && objects->unseen_ms == 0 ? clock_monotonic_ms() : 0;
    objects->loader_state = now;
    objects->is_current = false;
    if (now == RT_DELETE || is_unseen) {
        objects->may_have_reloaded = true;
        atomic_store(has_unloaded, true);
    }
    bool has_finished = now == RT_CONSISTENT && objects->unseen_ms == 0;
    lock_release(&objects->lock);
    return has_finished && before != RT_DELETE;
}

static void segment_extend(struct segment *segment, uintptr_t low, uintptr_t high)
{
    segment->low = segment->high == 0 ? page_floor(low) : segment->low;
    segment->high = page_ceiling(high);
}

/* Works out where the file lies in memory, given its bias. */
static void object_place(struct object *object, const struct elf_view *view, uintptr_t bias)
{
    Elf64_Shdr section = {0};
    Elf64_Phdr header;
    elf_view_section(view, ELF_SECTION_XRAY_MAP, &section);
    bool is_in_memory = false;
    for (unsigned i = 0; elf_view_segment(view, i, &header); i++) {
        if (header.p_type == PT_DYNAMIC)
            object->imports.dynamic = (const Elf64_Dyn *)(bias + header.p_vaddr);
        if (header.p_type != PT_LOAD)
            continue;
        uintptr_t low = bias + header.p_vaddr;
        is_in_memory |= section.sh_addr >= header.p_vaddr &&
                        section.sh_addr + section.sh_size <= header.p_vaddr + header.p_filesz;
        segment_extend(&object->extent, low, low + header.p_filesz);
        object->file_base = low - header.p_offset;
        if (header.p_flags & PF_X)
            segment_extend(&object->code, low, low + header.p_filesz);
    }
    object->map.bias = bias;
    const uint8_t *entries = elf_view_contents(view, &section);
    if (is_in_memory && section.sh_flags & SHF_ALLOC && entries && object->code.high != 0)
        sleds_find(&object->map, &section, entries, object->code);
}

static uintptr_t first_segment_address(const struct elf_view *view)
{
    Elf64_Phdr header;
    for (unsigned i = 0; elf_view_segment(view, i, &header); i++) {
        if (header.p_type == PT_LOAD)
            return page_floor(header.p_vaddr);
    }
    return 0;
}

/* `first` is a library's first mapping, or NULL for the executable. False if it is not ELF. */
static bool object_read(struct objects *objects, struct object *object, const struct mapping *first)
{
    struct stat status;
    struct elf_view view;
    if (KERNEL(fstat, object->fd, &status) != 0 || !image_map(&view, object->fd))
        return false;
    object->identity = (struct file_identity){status.st_dev, status.st_ino, status.st_ctim};
    object_place(object, &view,
                 first ? first->low - first_segment_address(&view)
                       : objects->executable.entry - view.header.e_entry);
    if (!first)
        objects->may_lock_memory = elf_view_imports(&view, "mlockall");
    image_unmap(&view);
    return true;
}

/* The first objects have a number each, as llvm-xray expects. The rest share the last number. */
static bool object_number(struct objects *objects, struct object *object)
{
    uint32_t function_count = object->map.function_count;
    uint32_t base = objects->next_id_base;
    if (function_count > FUNCTIONS_MAX - (base & FUNCTIONS_MAX))
        return false;
    object->map.id_base = base;
    bool is_last = base >> FDR_OBJECT_SHIFT == FDR_OBJECTS_MAX - 1;
    objects->next_id_base += is_last ? function_count : 1 << FDR_OBJECT_SHIFT;
    return true;
}

/* The place of an earlier load of the same file, or else of any library that had no ids. */
static struct object *objects_find_place(struct objects *objects, const struct object *object)
{
    struct object *spare = NULL;
    for (uint32_t i = 1; i < objects->count; i++) {
        struct object *old = objects_at(objects, i);
        if (!old->is_loaded && memcmp(&old->identity, &object->identity, sizeof old->identity) == 0)
            return old;
        if (!old->is_loaded && old->map.function_count == 0 && object->map.count == 0)
            spare = old;
    }
    return spare;
}

static void object_adopt_plan(struct objects *objects, struct object *object,
                              const struct plan_header *header)
{
    const char *problem = plan_adopt(&object->plan, header, &object->map);
    if (problem) {
        objects->problem = problem;
        plan_forget(&object->plan);
    }
    object->is_new = !problem;
}

static void objects_add(struct objects *objects, struct object object)
{
    bool is_executable = objects->count == 0;
    object.is_loaded = true;
    object.is_new = is_executable || object.map.count > 0;
    object.needs_asking = objects->has_scanned;
    struct object *place = objects_find_place(objects, &object);
    if (!object.is_new && !(place && place->plan.view.header))
        kernel_close(&object.fd);
    if (place) {
        object.plan = place->plan;
        object.map.id_base = place->map.id_base;
        object.map.function_count = place->map.function_count;
        object.is_announced = place->is_announced;
        *place = object;
        if (place->plan.view.header)
            object_adopt_plan(objects, place, place->plan.view.header);
    } else if (objects->count < INGEST_OBJECTS_MAX &&
               region_reserve(&objects->list, (objects->count + 1) * sizeof object) &&
               (!object.is_new || object_number(objects, &object))) {
        *objects_at(objects, objects->count++) = object;
    } else {
        objects->problem = TOO_MANY;
        kernel_close(&object.fd);
    }
}

static int executable_open(const struct executable *executable)
{
    /* Unlike /proc/self, this still works once the main thread has ended. */
    if (!executable->was_run_by_loader)
        return confinement_open_file("/proc/thread-self/exe");
    const struct mapping *mapping = mappings_find((uintptr_t)executable->segments);
    return mapping ? mapping_open(mapping) : -1;
}

static void objects_add_executable(struct objects *objects)
{
    struct object object = {.fd = executable_open(&objects->executable)};
    if (object.fd < 0 || !object_read(objects, &object, NULL))
        objects->problem = UNOPENED;
    objects_add(objects, object);
}

static const struct object *objects_find(const struct objects *objects, uintptr_t address)
{
    for (uint32_t i = 0; i < objects->count; i++) {
        const struct object *object = objects_at(objects, i);
        if (object->is_loaded && segment_contains(&object->extent, address))
            return object;
    }
    return NULL;
}

/*
 * The loader maps a library from the start of its file, with its code and its writable data in the
 * mappings that follow. The code may since have been moved to anonymous memory.
 */
static bool mapping_starts_library(const struct mapping *first)
{
    if (first->inode == 0 || first->offset != 0 || first->is_shared ||
        text_after(first->path, "/dev/zero"))
        return false;
    bool has_code = first->protection & PROT_EXEC;
    for (const struct mapping *at = first + 1;
         at < mappings.all + mappings.count && at->low == at[-1].high; at++) {
        if (at->inode == first->inode && has_code)
            return true;
        if (at->inode != first->inode && !(at->protection & PROT_EXEC))
            break;
        has_code |= at->protection & PROT_EXEC;
    }
    return false;
}

static void objects_add_library(struct objects *objects, const struct mapping *first)
{
    struct object object = {.fd = mapping_open(first), .mapped_inode = first->inode};
    /* xrayctl maps this library from a memfd. */
    const struct mapping *own = mappings_find((uintptr_t)objects_add_library);
    if (object.fd < 0 && !(own && own->inode == first->inode))
        objects->problem = UNOPENED;
    /* With no code, the program has only mapped the file, or the loader has yet to finish. */
    if (object.fd >= 0 && object_read(objects, &object, first) &&
        code_is_executable(object.code.low))
        objects_add(objects, object);
    else
        kernel_close(&object.fd);
}

/*
 * The mapping of the library's last page, which the program is the least likely to have moved. NULL
 * if the library has gone, even if it has been loaded again a few pages off.
 */
static const struct mapping *library_mapping(const struct object *object)
{
    const struct mapping *last = mappings_find(object->extent.high - 1);
    return last && last->inode == object->mapped_inode &&
                   last->low - last->offset == object->file_base
               ? last
               : NULL;
}

static void library_update(const struct objects *objects, struct object *object)
{
    const struct mapping *mapping = library_mapping(object);
    if (!mapping) {
        object->is_loaded = false;
        kernel_close(&object->fd);
        sleds_forget(&object->map);
        /* Code that is still there may be the library's, moved, and still jump to the stubs. */
        object->plan.stubs = code_is_executable(object->code.low) ? NULL : object->plan.stubs;
        plan_unload(&object->plan);
    } else if (object->map.count > 0 || object->plan.stubs) {
        object->fd = object->fd < 0 ? mapping_open(mapping) : object->fd;
        object->is_new |=
            objects->may_have_reloaded &&
            (sleds_notice_reload(&object->map) || plan_notice_reload(&object->plan, &object->map));
    }
}

static void objects_scan(struct objects *objects)
{
    bool has_mappings = mappings_read();
    objects->patched_digest = 0;
    if (objects->count == 0)
        objects_add_executable(objects);
    else if (objects_at(objects, 0)->fd < 0)
        objects_at(objects, 0)->fd = executable_open(&objects->executable);
    for (uint32_t i = 1; i < objects->count; i++) {
        struct object *object = objects_at(objects, i);
        /* With no way to look, a library that may have gone must not be touched. */
        if (!has_mappings && !kernel_is_readable(object->code.low))
            object->mapped_inode = 0;
        if (object->is_loaded)
            library_update(objects, object);
    }
    objects->may_have_reloaded = false;
    /* From the top, since the kernel puts each library below the one before. */
    for (size_t i = has_mappings && objects->count > 0 ? mappings.count : 0; i-- > 0;) {
        if (mapping_starts_library(&mappings.all[i]) && !objects_find(objects, mappings.all[i].low))
            objects_add_library(objects, &mappings.all[i]);
    }
    objects->has_scanned = true;
}

/* A child's mappings are its parent's, so it need not read them. A path may be another file's now.
 */
static void objects_reopen(struct objects *objects)
{
    objects->lacks_files = false;
    for (uint32_t i = 0; i < objects->count; i++) {
        struct object *object = objects_at(objects, i);
        if (!objects_is_traced(objects, i) || object->fd >= 0)
            continue;
        const struct mapping *mapping = i == 0 ? NULL : library_mapping(object);
        object->fd = mapping  ? mapping_open(mapping)
                     : i == 0 ? executable_open(&objects->executable)
                              : -1;
        struct stat status = {0};
        if (KERNEL(fstat, object->fd, &status) != 0 || status.st_ino != object->identity.inode)
            kernel_close(&object->fd);
    }
}

static bool loader_is_at_work(const struct objects *objects)
{
    return objects->loader_state != RT_CONSISTENT || loader_state() != RT_CONSISTENT ||
           (objects->unseen_ms != 0 && clock_monotonic_ms() - objects->unseen_ms < UNSEEN_MAX_MS);
}

static void objects_hook_imports(struct objects *objects, bool are_hooked)
{
    bool is_open = false;
    for (uint32_t i = 0; i < objects->count && (i == 0 || !objects->is_blind); i++) {
        struct object *object = objects_at(objects, i);
        if (!object->is_loaded || !imports_differ(&object->imports, object->map.bias, are_hooked))
            continue;
        if (!is_open)
            code_open();
        is_open = true;
        imports_set(&object->imports, are_hooked);
    }
    if (is_open)
        code_close();
}

bool objects_acquire(struct objects *objects)
{
    if (!lock_try(&objects->lock))
        return false;
    bool is_told = objects->is_watched && !objects->is_blind;
    if (is_told && loader_is_at_work(objects)) {
        objects_release(objects);
        return false;
    }
    objects->unseen_ms = 0;
    uint64_t library_kib =
        is_told ? objects->library_kib : text_field_number(confinement_status(), "VmLib:", 10);
    if (!objects->is_current || library_kib != objects->library_kib)
        objects_scan(objects);
    if (objects->lacks_files)
        objects_reopen(objects);
    objects->library_kib = library_kib;
    objects->is_current = true;
    if (objects->is_watched)
        objects_hook_imports(objects, true);
    return true;
}

void objects_release(struct objects *objects)
{
    lock_release(&objects->lock);
}

/* Returns whether the object keeps the plan. */
static bool object_take_plan(struct objects *objects, struct object *object,
                             const struct plan_header *header, bool is_greeted)
{
    /* The executable has the first ids, but the daemon may have been told that it has no use for
     * them. */
    bool has_ids = object->map.function_count == header->function_count ||
                   (object == objects_at(objects, 0) && !is_greeted);
    object->map.function_count = header->function_count;
    if (!has_ids && !object_number(objects, object)) {
        object->map.function_count = 0;
        objects->problem = TOO_MANY;
        return false;
    }
    object->is_announced &= has_ids;
    object_adopt_plan(objects, object, header);
    return true;
}

void objects_take_plans(struct objects *objects, bool is_greeted)
{
    objects_scan(objects);
    for (const struct plan_header *header; (header = plans_next());) {
        struct object *object = (struct object *)objects_find(objects, header->bias + header->low);
        bool fits = object && object->map.bias == header->bias &&
                    object->identity.inode == header->inode && object->map.count == 0;
        if (fits && object->plan.stubs)
            plan_add_choice(&object->plan, header);
        if (!fits || object->plan.stubs || !object_take_plan(objects, object, header, is_greeted))
            memory_give(header, header->size_bytes);
    }
    /* It opens the files of the libraries that are now traced. */
    objects_scan(objects);
}

size_t objects_list_unasked(struct objects *objects, uint64_t *biases, size_t count_max)
{
    size_t count = 0;
    for (uint32_t i = 0; i < objects->count && count < count_max; i++) {
        struct object *object = objects_at(objects, i);
        if (object->needs_asking && object->is_loaded && !objects_is_traced(objects, i))
            biases[count++] = object->map.bias;
        object->needs_asking = false;
    }
    return count;
}

/* The stand-ins serve while the hooks are off, and the hooks while the stand-ins are. */
static void objects_stand_in(struct objects *objects, bool are_on)
{
    const struct object *libc = objects_find(objects, objects->executable.libc);
    if (!objects->stand_ins || !libc || objects->has_stand_ins == are_on)
        return;
    objects->has_stand_ins = are_on;
    code_open();
    for (uint32_t i = 0; i < (objects->is_blind ? 1 : objects->count); i++) {
        struct object *object = objects_at(objects, i);
        if (object->is_loaded)
            imports_stand_in(&object->imports, object->map.bias, objects->stand_ins, are_on,
                             &libc->code, &object->code);
    }
    code_close();
}

void objects_watch(struct objects *objects)
{
    const struct object *libc = objects_find(objects, objects->executable.libc);
    objects->is_blind = !hooks_install(libc ? &libc->code : &(struct segment){0});
    if (objects->is_blind)
        objects->problem = "its shared libraries are left out, since the dynamic loader's hook is "
                           "taken, as by a debugger, or cannot be written";
    objects->loader_state = loader_state();
    objects->is_watched = true;
    objects->is_current = false;
    objects->restores_left = 0;
}

/* Whether its sleds may be touched. The daemon must have its names before its first record. */
static bool objects_may_patch(const struct objects *objects, uint32_t index)
{
    const struct object *object = objects_at(objects, index);
    return objects_is_traced(objects, index) && (index == 0 || !objects->is_blind) &&
           (!object->is_new || !object_is_restored(object));
}

static void objects_unwatch(struct objects *objects)
{
    objects_hook_imports(objects, false);
    objects_stand_in(objects, true);
    hooks_remove();
    objects->is_watched = false;
    objects->restores_left = 0;
}

struct patch_result objects_patch(struct objects *objects, const struct patch_set *set)
{
    struct patch_result result = {0};
    if (!objects->is_watched)
        return result;
    if (set->mode != INGEST_PATCH_NOTHING)
        objects_stand_in(objects, false);
    if (set->digest != 0 && set->digest == objects->patched_digest)
        return (struct patch_result){objects->patched_functions, NULL};
    bool is_restored = true;
    code_open();
    for (uint32_t i = 0; i < objects->count; i++) {
        struct object *object = objects_at(objects, i);
        if (!objects_may_patch(objects, i))
            continue;
        sleds_patch(&object->map, set, &result);
        plan_patch(&object->plan, &object->map, set, &result);
        is_restored &= object_is_restored(object);
        if (object->fd < 0 && !result.problem)
            result.problem = "one of its binaries could not be opened, so names are missing";
    }
    const char *problem = code_close();
    result.problem = problem ? problem : result.problem;
    objects->patched_digest = result.problem || set->mode == INGEST_PATCH_NOTHING ? 0 : set->digest;
    objects->patched_functions = result.functions;
    objects->restores_left = set->mode == INGEST_PATCH_NOTHING ? RESTORE_TRIES : 0;
    if (set->mode == INGEST_PATCH_NOTHING && is_restored)
        objects_unwatch(objects);
    return result;
}

void objects_restore(struct objects *objects)
{
    if (objects->restores_left == 0)
        return;
    bool is_safe = barrier_await_progress(RESTORE_WAIT_MS, thread_may_be_in_handler);
    if (is_safe) {
        code_open();
        for (uint32_t i = 0; i < objects->count; i++) {
            struct object *object = objects_at(objects, i);
            if (!objects_may_patch(objects, i))
                continue;
            sleds_restore(&object->map);
            plan_restore(&object->plan, &object->map);
        }
        code_close();
    }
    if (is_safe || --objects->restores_left == 0)
        objects_unwatch(objects);
}

void objects_forget_files(struct objects *objects)
{
    for (uint32_t i = 0; i < objects->count; i++)
        objects_at(objects, i)->fd = -1;
    objects->lacks_files = true;
    /* If another thread was inside the loader at the fork, it will never finish here. */
    objects->is_blind |= objects->is_watched && loader_is_at_work(objects);
}
