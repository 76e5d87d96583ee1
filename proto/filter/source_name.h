/* The name that a function has in its source, from the one that a demangler prints. */
#pragma once

#include "proto/base/buffer.h"
#include "proto/filter/glob.h"

/* Where the parts of a printed name begin. */
struct name_parts {
    size_t path;       /* After the return type, if any. */
    size_t parameters; /* Or `end`, if there are none. */
    size_t end;        /* Before a Rust hash, or a suffix such as .isra.0. */
};

struct name_parts name_split(struct text name);

/* The size of the `[abi:cxx11]` or `[3c1c0]` at that place, or 0. */
size_t name_tag_size(struct text name, size_t at);

/*
 * Both replace what `out` holds. The first leaves out ABI tags and the hashes of crates. The second
 * also leaves out template arguments, the parameters of enclosing functions, and namespaces that
 * the source does not name, and writes Rust's `<Type as Trait>::method` as `Type::method`.
 */
void name_untag(struct buffer *out, struct text name);
void name_bare(struct buffer *out, struct text path);
