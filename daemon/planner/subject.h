/* The function whose values are to be captured, and what is known of how it was compiled. */
#pragma once

#include "daemon/planner/types.h"
#include "proto/base/id_map.h"

struct subject {
    Dwarf_Die die;    /* Zeroed if there is no debug information for it. */
    Dwarf_Addr start; /* The function's address. */
    Dwarf_Addr body;  /* Just after its entry sled. */
    /* The whole section that it lies in. */
    const uint8_t *code;
    Dwarf_Addr code_address;
    size_t code_bytes;
    bool is_global; /* Other files may call it, so it follows the ABI. */
    bool is_clone;  /* The compiler made it from a function with other parameters. */
    bool is_part;   /* It is not entered by a call of the function that DWARF describes. */
};

/* Sets the last three fields from one of the function's symbols. */
void subject_note_symbol(struct subject *subject, const char *name, bool is_global);

/* The DIE of the function as it was written, of which `die` may be one compiled instance. */
Dwarf_Die die_origin(Dwarf_Die die);

enum language { LANGUAGE_C, LANGUAGE_CXX, LANGUAGE_RUST, LANGUAGE_OTHER };

struct compiler {
    enum language language;
    const char *producer; /* Its name and version, and for gcc its flags. */
    bool is_gcc;
    bool is_link_time; /* gcc made the code with -flto, and so saw the whole program. */
};

struct compiler subject_compiler(const struct subject *subject);

/* Whether the compiler saw the code at `address` while it compiled the subject. */
bool subject_sees(const struct subject *subject, Dwarf_Addr address);

/* What DWARF says of the calls in the subject's unit. */
struct call_sites {
    struct id_map by_address; /* Where a call returns to. Each is a DIE's `addr`. */
    Dwarf *dwarf;
    bool may_call_subject;
};

struct call_sites call_sites_read(const struct subject *subject);
/* A bit for each register, by DWARF's number, that holds an argument of the call before `end`. */
uint32_t call_sites_arguments(const struct call_sites *sites, Dwarf_Addr end);
void call_sites_release(struct call_sites *sites);
