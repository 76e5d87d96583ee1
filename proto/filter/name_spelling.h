/* Shorter spellings of a C++ or Rust name, as text views print them. */
#pragma once

#include "proto/base/buffer.h"

/* From the shortest to the longest. Parameters always stay, since they tell overloads apart. */
enum name_spelling {
    NAME_NO_TEMPLATE_ARGUMENTS,
    NAME_OUTER_TEMPLATE_ARGUMENTS,
    NAME_ABBREVIATED,
    NAME_WHOLE,
};

/* Replaces what `out` holds. */
void name_spell(struct buffer *out, const char *name, enum name_spelling spelling);
