/*
 * How the program's threads ask the sender to catch up (at start-up, after dlopen, at exit), and
 * how the sender sleeps so that they, and new records, can wake it.
 */
#pragma once

#include <limits.h>

#include "record/tracing.h"
#include "send/link.h"

#define REQUEST_WAIT_FOREVER UINT_MAX

struct requests {
    _Atomic uint32_t asked;
    _Atomic uint32_t answered; /* A futex. */
    uint32_t taken;            /* The last one that the sender has seen. */
    /*
     * A pipe that ends a wait on the socket. The program's threads do not share the sender's
     * descriptors, so they open it by its path in /proc.
     */
    struct descriptor doorbell;
    char doorbell_path[64];
};

/* For the program's threads. */
uint32_t requests_ask(struct requests *requests);
void requests_await(struct requests *requests, uint32_t ticket, unsigned timeout_ms);

/* For the sender. */
void requests_open_doorbell(struct requests *requests);

/* Whether there is a new request. */
bool requests_take(struct requests *requests);

/* Releases those who wait for a request that has been taken. */
void requests_answer(struct requests *requests);

/* A sleep begins with this. What is done from then on wakes the sender. */
void requests_announce_sleep(enum sender_sleep sleep);

/* Sleeps, napping or dozing, for that long at most. */
void requests_sleep(struct requests *requests, enum sender_sleep sleep, unsigned timeout_ms);

/* Sleeps until the daemon or the program wants something. */
void requests_listen(struct requests *requests, struct link *link);
