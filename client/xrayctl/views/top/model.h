/* What `top` has heard from its source. It knows nothing of the screen. */
#pragma once

#include "xrayctl/source/open/open.h"
#include "xrayctl/views/top/ledger.h"

enum { ENDED_PROCESSES_MAX = 32, MODEL_NOTICE_BYTES = 512 };

/* A process, which outlives its connection. */
struct watched {
    struct watched *next; /* In order of arrival. */
    uint64_t serial;      /* From 1. */
    uint32_t pid;
    uint32_t patched;
    char *name; /* With its host, if it has one. */
    bool has_ended;
    bool has_died;
    struct ledger ledger; /* Read it through model_ledger_of(). */
};

/* A zeroed struct is empty. */
struct model {
    struct ledger all;
    struct short_names labels;
    struct watched *processes;
    struct watched *sole; /* While `all` holds just this process, which then needs no ledger. */
    uint64_t last_serial;
    uint64_t chosen;                 /* The serial of the process that is shown, or 0 for all. */
    uint64_t overall_ns;             /* The time that the `overall` tables cover, */
    uint64_t latest_ns;              /* and the `latest` ones. */
    bool has_news;                   /* Something is worth showing at once. The screen clears it. */
    char notice[MODEL_NOTICE_BYTES]; /* The last warning, not escaped. */
    uint64_t notice_age_ns;
};

/* The handlers that fill the model. */
struct handlers model_view(struct model *model);
void model_notice(struct model *model, const char *text);
void model_reset(struct model *model);
/* Leaves it empty. No process of the source may still refer to it. */
void model_release(struct model *model);

/* NULL if all are shown. */
struct watched *model_chosen(const struct model *model);
const struct ledger *model_ledger(const struct model *model);
const struct ledger *model_ledger_of(const struct model *model, const struct watched *watched);
