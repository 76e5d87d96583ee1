/*
 * The functions that a user has *named*, as in `explain FUNCTION`. When a thread's ring is full,
 * their records alone may use its spare room, so that a flood of callees does not lose the call.
 *
 * The sender replaces the set while threads read it. The daemon gives each set a *digest*, which
 * the threads quote when they say that a gap has spared it. A forked child keeps both.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* A few other functions pass for named too, in a program with very many. */
bool named_includes(uint32_t id);

/* 0 if there is no set. */
uint32_t named_digest(void);

/* For the sender. Takes the body of a NAMED message. */
void named_replace(const uint32_t *words, size_t count);
