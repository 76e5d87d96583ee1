/* xrayctl's part in proto/ingest/consent.h. */
#pragma once

#include <stdint.h>
#include <sys/types.h>

/* An id for the grants of one view. */
uint64_t consent_new(void);

/*
 * Both stop no thread, and may be repeated. They do nothing if the user may not ptrace the process,
 * or if it was never attached to.
 */
void consent_grant(pid_t pid, uint64_t id);
void consent_withdraw(pid_t pid, uint64_t id);
