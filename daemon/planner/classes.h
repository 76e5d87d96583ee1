/* What the planner must know of C++ classes, beyond their members. */
#pragma once

#include "daemon/planner/types.h"

/* A class that only its own code may copy is passed and returned by its address. */
enum copying { COPYING_BYTES, COPYING_BY_CODE, COPYING_UNKNOWN };

/* By the class's own declarations. Its members and bases may still forbid copying its bytes. */
enum copying class_copying(Dwarf_Die *type);

enum string_layout {
    STRING_NONE,
    STRING_POINTER_LENGTH, /* libstdc++: a pointer and a length. */
    STRING_SHARED,         /* libstdc++'s old ABI: a pointer, with the length before the text. */
    STRING_TAG_FIRST, /* libc++: the lowest bit of the first byte is set if the text is long. */
    STRING_TAG_LAST,  /* libc++'s other layout: the highest bit of the last byte is. */
};

struct string_class {
    enum string_layout layout;
    uint64_t offset; /* Of those fields, which an allocator may come before. */
    uint64_t size;
};

/* For a std::basic_string of bytes. clang's DWARF often has only the name of std::string. */
struct string_class string_class_of(Dwarf_Die *type);
