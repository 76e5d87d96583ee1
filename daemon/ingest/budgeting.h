/* Runs the budgets of live processes: has them reviewed, announces that, and patches for them. */
#pragma once

#include "daemon/ingest/process.h"

enum { BUDGETING_TICKS = 100 / ENGINE_TICK_MS };

/* Before a live process ends: counts its last records against a budget that lives on. */
void budgeting_end(struct process *process);

void budgeting_take_usage(struct process *process, const struct ingest_usage *usage);
/* Due every BUDGETING_TICKS. Begins trials, and ends those of processes that have gone quiet. */
void budgeting_tick(struct registry *registry);
