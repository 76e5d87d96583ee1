/*
 * The executable and the shared libraries, and the ids of their functions. A library that is loaded
 * again gets its old ids. A forked child keeps all of this but the descriptors.
 */
#pragma once

#include "producer/base/lock.h"
#include "producer/base/memory.h"
#include "producer/sleds/loader.h"
#include "producer/sleds/sleds.h"

/* A file that has the same of these has not been written to. */
struct file_identity {
    uint64_t device;
    uint64_t inode;
    struct timespec changed;
};

struct object {
    const struct link_map *library; /* NULL for the executable, and once it is unloaded. */
    bool is_loaded;
    bool is_announced; /* The daemon has its file. */
    bool is_new;       /* Loaded since the daemon was last asked what to patch. */
    bool is_quiet;     /* Its idle sleds are no-ops. */
    int fd;            /* Held open, so that names stay right when the file is replaced. */
    struct file_identity identity;
    struct sled_map map; /* Empty if it has no sleds. */
};

/* All zeroes, with `executable` filled in, is a valid start. */
struct objects {
    struct executable executable;
    /* Held to read or change the list, and to touch a library, which stays loaded meanwhile. */
    struct lock lock;
    struct region list; /* The executable comes first. */
    uint32_t count;
    uint32_t next_id_base;
    atomic_bool is_current; /* The loader has done nothing since the last scan. */
    int loader_state;       /* When it last called its hook. */
    bool is_patched;        /* The last set was not an empty one. */
    bool is_blind;          /* The loader cannot be watched, so libraries are left alone. */
    bool may_add_filter;    /* One of them calls what could install a seccomp filter. */
    bool may_lock_memory;   /* The executable calls mlockall. */
    bool may_vfork;         /* The executable may call it, or a library with sleds. */
    const char *problem;    /* Why some object cannot be traced, or NULL. */
};

static inline struct object *objects_at(const struct objects *objects, uint32_t index)
{
    return (struct object *)objects->list.bytes + index;
}

/* Whether the daemon should know of it. The executable counts even without sleds. */
static inline bool objects_is_traced(const struct objects *objects, uint32_t index)
{
    return objects_at(objects, index)->is_loaded &&
           (index == 0 || objects_at(objects, index)->map.count > 0);
}

/*
 * For the sender: takes the lock, and catches up with the loader. False, with no lock, if the
 * program is forking, loading or unloading: try again soon. Never hold it over a wait.
 */
bool objects_acquire(struct objects *objects);
void objects_release(struct objects *objects);

/*
 * For handler_loader. It waits while the sender has the lock. True if libraries have been added.
 * Sets `has_unloaded` before any is unmapped.
 */
bool objects_note_loader(struct objects *objects, atomic_bool *has_unloaded);

/* These need the lock. */
struct patch_result objects_patch(struct objects *objects, const struct patch_set *set);
void objects_quieten(struct objects *objects);

/* In a child process. */
void objects_forget_files(struct objects *objects);
