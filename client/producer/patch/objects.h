/*
 * The instrumented executable and shared libraries, and which of their functions are patched.
 * They are numbered here and not by the runtime, whose numbers soon outgrow FDR's: a library that
 * is loaded again gets its old number. Only the sender uses this.
 */
#pragma once

#include <time.h>

#include "patch/bridges.h"
#include "patch/descriptor.h"
#include "patch/runtime.h"
#include "proto/ingest/ingest.h"
#include "proto/trace/fdr.h"

struct object {
    struct sled_map map;
    uint32_t runtime_index;
    uint32_t function_count;
    bool loaded;
    bool announced; /* The daemon has its file. */
    bool is_new;    /* Loaded since the daemon was last asked what to patch. */
    /* Held open, so that names stay right when the file is replaced. */
    struct descriptor file;
    struct timespec modified;
};

struct objects {
    const struct runtime *runtime;
    struct object list[FDR_OBJECTS_MAX];
    uint32_t count;
    uint32_t runtime_seen;
    struct bridges bridges;
    const char *problem; /* Why some object cannot be traced, or NULL. */
};

struct patch_set {
    enum ingest_patch_mode mode;
    const uint32_t *ids;
    size_t count;
};

struct patch_result {
    uint32_t functions;  /* How many are now patched. */
    const char *problem; /* Or NULL. */
};

/* Catches up with the libraries that have been loaded and unloaded. */
void objects_scan(struct objects *objects);

/* The descriptor of a loaded object's file, which stays ours, or -1. */
int objects_file(struct objects *objects, uint32_t number);

struct patch_result objects_patch(struct objects *objects, const struct patch_set *set);

/* In a child process, which keeps its parent's objects and patches but not its descriptors. */
void objects_forget_files(struct objects *objects);
