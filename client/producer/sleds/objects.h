/*
 * The executable and the shared libraries, and the ids of their functions. A library that is loaded
 * again gets its old ids. A forked child keeps all of this but the descriptors.
 *
 * While nobody looks the loader is not hooked, and a library may go at any moment. So objects are
 * found in /proc/self/maps and read from their files. Their memory is touched only while they are
 * *watched*: then the loader's hook holds up a dlclose for as long as the sender has the lock.
 */
#pragma once

#include "producer/base/lock.h"
#include "producer/base/memory.h"
#include "producer/sleds/imports.h"
#include "producer/sleds/loader.h"
#include "producer/sleds/plans.h"

/* A file that has the same of these has not been written to. */
struct file_identity {
    uint64_t device;
    uint64_t inode;
    struct timespec changed;
};

struct object {
    struct segment extent; /* Of all that it has in memory. */
    struct segment code;   /* From its first executable segment to its last. */
    uint64_t mapped_inode; /* As /proc/self/maps gives it, which an overlay makes differ. */
    uintptr_t file_base; /* An address in its last segment, less that byte's offset in the file. */
    bool is_loaded;
    bool is_announced; /* The daemon has its file. */
    bool is_new;       /* Loaded since the daemon was last asked what to patch. */
    bool needs_asking; /* Loaded since xrayctl was last asked for plans. */
    int fd;            /* Held open, so that names stay right when the file is replaced. */
    struct file_identity identity;
    struct imports imports;
    struct sled_map map; /* If it has no sleds, only `bias` is set, and the ids of its plan. */
    struct plan plan;
};

/* All zeroes, with `executable` filled in, is a valid start. */
struct objects {
    struct executable executable;
    /* Held to read or change the list, and to touch a library, which stays loaded meanwhile. */
    struct lock lock;
    struct region list; /* The executable comes first. */
    uint32_t count;
    uint32_t next_id_base;
    uint64_t library_kib; /* The kernel's count of the libraries' code, before the last scan. */
    bool is_current;      /* No scan is needed. */
    bool has_scanned;
    bool lacks_files; /* Their descriptors were an earlier sender's. */
    /* For an attached library, whose own definitions of them no object has been bound to. */
    const struct stand_in *stand_ins;
    bool has_stand_ins;
    bool is_watched;
    bool is_blind;          /* The loader's hook is taken, so libraries are left alone. */
    int loader_state;       /* When it last called its hook. */
    uint64_t unseen_ms;     /* When it began a change that its state does not show, or 0. */
    bool may_have_reloaded; /* A library may have gone and come back, at the same address. */
    unsigned restores_left; /* Tries to put back the last bytes of unpatched sleds. */
    /* The last set, if nothing has changed since. A child is mostly asked for its parent's. */
    uint64_t patched_digest;
    uint32_t patched_functions;
    bool may_lock_memory; /* The executable calls mlockall. */
    const char *problem;  /* Why some object cannot be traced, or NULL. */
};

static inline struct object *objects_at(const struct objects *objects, uint32_t index)
{
    return (struct object *)objects->list.bytes + index;
}

/* Whether the daemon should know of it. The executable counts even without sleds. */
static inline bool objects_is_traced(const struct objects *objects, uint32_t index)
{
    return objects_at(objects, index)->is_loaded &&
           (index == 0 || objects_at(objects, index)->map.count > 0 ||
            objects_at(objects, index)->plan.stubs);
}

/*
 * For the sender: takes the lock, and catches up with the loader. False, with no lock, if the
 * program is forking, loading or unloading: try again soon. Never hold it over a wait.
 */
bool objects_acquire(struct objects *objects);
void objects_release(struct objects *objects);

/*
 * For handler_loader. It waits while the sender has the lock. True if libraries may have been
 * added. Sets `has_unloaded` before any is unmapped.
 */
bool objects_note_loader(struct objects *objects, atomic_bool *has_unloaded);

/* The rest need the lock. */

/* Gives the plans on offer to their objects. `is_greeted` says that the daemon knows of some. */
void objects_take_plans(struct objects *objects, bool is_greeted);

/* Gives the biases of those that have `needs_asking`, up to `count_max`, and clears that. */
size_t objects_list_unasked(struct objects *objects, uint64_t *biases, size_t count_max);

/* Installs the hooks. Acquire the objects again before patching, since the loader may be at work.
 */
void objects_watch(struct objects *objects);

/* Any set but an empty one needs the objects watched. An empty one removes the hooks too. */
struct patch_result objects_patch(struct objects *objects, const struct patch_set *set);

/* After an empty set, when no thread waits inside a record: see sleds_restore. */
void objects_restore(struct objects *objects);

/* In a child process, or for a new sender. */
void objects_forget_files(struct objects *objects);
