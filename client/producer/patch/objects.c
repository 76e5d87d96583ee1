#include "patch/objects.h"

#include <string.h>
#include <sys/stat.h>

#include "patch/image.h"
#include "patch/loader.h"
#include "record/recorder.h"

/* Beside the flag for "patched", while a new set is worked out. */
enum { FUNCTION_PATCHED = 1, FUNCTION_LISTED = 2, FUNCTIONS_MAX = (1 << FDR_OBJECT_SHIFT) - 1 };

static const struct runtime_object *runtime_object(const struct objects *objects, uint32_t index)
{
    return &(*objects->runtime->objects)[index];
}

static bool object_is_loaded(const struct objects *objects, const struct object *object)
{
    return object->loaded &&
           (object->runtime_index == 0 || runtime_object(objects, object->runtime_index)->loaded);
}

static void object_open(struct object *object)
{
    int fd =
        object->runtime_index == 0 ? image_open_executable() : image_open_at(object->map.sleds);
    struct stat status;
    if (descriptor_adopt(&object->file, fd) && fstat(object->file.fd, &status) == 0)
        object->modified = status.st_mtim;
}

static bool object_is_reload(const struct object *object, const struct object *old)
{
    return !old->loaded && object->file.open && object->file.device == old->file.device &&
           object->file.inode == old->file.inode && object->function_count == old->function_count &&
           object->modified.tv_sec == old->modified.tv_sec &&
           object->modified.tv_nsec == old->modified.tv_nsec;
}

/* Returns why the object cannot be kept, or NULL. */
static const char *objects_place(struct objects *objects, struct object *object)
{
    for (uint32_t number = 1; number < objects->count; number++) {
        if (object_is_reload(object, &objects->list[number])) {
            object->announced = objects->list[number].announced;
            objects->list[number] = *object;
            return NULL;
        }
    }
    if (objects->count == FDR_OBJECTS_MAX)
        return "only the first 15 instrumented shared libraries are traced";
    if (object->function_count > FUNCTIONS_MAX)
        return "a binary has more than 16,777,215 instrumented functions";
    _Atomic uint8_t *patched = kernel_allocate((size_t)object->function_count + 1);
    if (!patched)
        return "the process is out of memory";
    atomic_store(&recorder_patched[objects->count], patched);
    objects->list[objects->count++] = *object;
    return NULL;
}

static void objects_add(struct objects *objects, struct sled_map map, uint32_t runtime_index)
{
    struct object object = {
        .map = map,
        .runtime_index = runtime_index,
        .function_count = sleds_count_functions(&map),
        .loaded = true,
        .is_new = true,
    };
    object_open(&object);
    const char *problem = objects_place(objects, &object);
    if (problem) {
        objects->problem = problem;
        descriptor_close(&object.file);
    }
}

/* The table is not part of the runtime's API, so its layout is checked against what is known. */
static bool runtime_table_fits(const struct objects *objects)
{
    const struct sled_map *known = &objects->runtime->executable;
    const struct runtime_object *first = runtime_object(objects, 0);
    return first->sleds == known->sleds && first->sled_count == known->count &&
           memcmp(&first->trampolines, &known->trampolines, sizeof known->trampolines) == 0 &&
           !first->from_library && first->loaded && runtime_object(objects, 1)->from_library;
}

static void objects_add_libraries(struct objects *objects)
{
    const struct runtime *runtime = objects->runtime;
    uint32_t count = runtime->objects && runtime->object_count ? *runtime->object_count : 0;
    if (count <= objects->runtime_seen || count > RUNTIME_OBJECTS_MAX)
        return;
    if (!runtime_table_fits(objects)) {
        objects->problem = "shared libraries cannot be traced with this version of XRay's runtime";
        return;
    }
    while (objects->runtime_seen < count) {
        uint32_t index = objects->runtime_seen++;
        const struct runtime_object *entry = runtime_object(objects, index);
        if (entry->loaded && entry->sled_count > 0)
            objects_add(objects,
                        (struct sled_map){entry->sleds, entry->sled_count, entry->trampolines},
                        index);
    }
    if (count == RUNTIME_OBJECTS_MAX)
        objects->problem = "XRay's runtime allows only 255 loads of instrumented shared libraries";
}

void objects_scan(struct objects *objects)
{
    loader_lock();
    if (objects->count == 0) {
        objects_add(objects, objects->runtime->executable, 0);
        objects->runtime_seen = 1;
    }
    for (uint32_t number = 1; number < objects->count; number++) {
        struct object *object = &objects->list[number];
        object->loaded = object_is_loaded(objects, object);
        if (!object->loaded)
            descriptor_close(&object->file);
    }
    if (objects->count > 0)
        objects_add_libraries(objects);
    loader_unlock();
}

int objects_file(struct objects *objects, uint32_t number)
{
    struct object *object = &objects->list[number];
    loader_lock();
    if (descriptor_fd(&object->file) < 0 && object_is_loaded(objects, object))
        object_open(object);
    loader_unlock();
    return descriptor_fd(&object->file);
}

/* Sets the object's flags to the set, without clearing one that stays. Returns how many are set. */
static uint32_t object_choose(const struct object *object, uint32_t number,
                              const struct patch_set *set)
{
    _Atomic uint8_t *flags = recorder_patched[number];
    for (size_t i = 0; set->mode == INGEST_PATCH_LISTED && i < set->count; i++) {
        uint32_t function = set->ids[i] - (number << FDR_OBJECT_SHIFT);
        if (function <= object->function_count)
            flags[function] |= FUNCTION_LISTED;
    }
    uint32_t chosen = 0;
    for (uint32_t function = 1; function <= object->function_count; function++) {
        bool wanted = set->mode == INGEST_PATCH_EVERYTHING || flags[function] & FUNCTION_LISTED;
        flags[function] = wanted ? FUNCTION_PATCHED : 0;
        chosen += wanted;
    }
    return chosen;
}

struct patch_result objects_patch(struct objects *objects, const struct patch_set *set)
{
    struct patch_result result = {.problem = objects->problem};
    loader_lock();
    for (uint32_t number = 0; number < objects->count; number++) {
        struct object *object = &objects->list[number];
        if (!object_is_loaded(objects, object))
            continue;
        uint32_t chosen = object_choose(object, number, set);
        bridges_route(&objects->bridges, &object->map);
        if (sleds_apply(&object->map, number << FDR_OBJECT_SHIFT, recorder_patched[number]))
            result.functions += chosen;
        else
            result.problem = "its code may not be made writable, as under systemd's "
                             "MemoryDenyWriteExecute= or an SELinux policy";
        if (!object->announced && !result.problem)
            result.problem = "one of its binaries could not be opened, so names are missing: "
                             "it was replaced, is unreadable, or /proc is not mounted";
    }
    loader_unlock();
    return result;
}

void objects_forget_files(struct objects *objects)
{
    for (uint32_t number = 0; number < objects->count; number++)
        descriptor_forget(&objects->list[number].file);
}
