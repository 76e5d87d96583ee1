/* Chooses how a value is read, by its type: as a number, an enum's name, an address or text. */
#pragma once

#include "daemon/planner/cursor.h"
#include "daemon/planner/signature.h"

enum form_fault {
    FORM_SOUND,
    FORM_BAD_TYPE,   /* It cannot be shown as one value. */
    FORM_NO_PLACE,   /* Some of its bytes have none. */
    FORM_TOO_DEEP,   /* Its path is too long. */
    FORM_NOT_STORED, /* See pointees.h. */
};

/* The plans for one expression. There are several if they have conditions. */
struct forms {
    const struct signature *signature;
    uint32_t function;
    const char *key;
    bool at_exit;
    bool as_string;
    /* If the value is a member: the struct that it is in, and its name. */
    struct cursor holder;
    const char *member;
    struct cursor length; /* Of text, if the expression names one. Otherwise it has no type. */

    struct buffer plans;
};

/* After a fault there are no plans. */
enum form_fault forms_choose(struct forms *forms, struct cursor value);
/* Adds a plan as it is, with the function, key and moment of `forms`. */
void forms_add_plain(struct forms *forms, struct capture_plan plan);
