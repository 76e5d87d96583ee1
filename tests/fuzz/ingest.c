/*
 * Producers send anything, while subscribers of every view watch, stall, come and go. The input is
 * a byte of settings, then steps. A step's first byte gives its action and its peer.
 */
#include "fuzz.h"

#include "rig/rig.h"

enum action { SEND, MESSAGE, ATTACH, ANSWER, END_INPUT, TICK, SUBSCRIBE, STALL, LEAVE, ACTIONS };
enum { LOSSLESS = 1 << 0, CRAMPED = 1 << 1, RECORDER = 1 << 2 };
enum { PRODUCERS = 3, ALL = PRODUCERS, SOME, FIRST_OTHER };

#define SUBSCRIPTION(...) ("{\"op\":\"subscribe\"," #__VA_ARGS__ "}")

static const char *const requests[] = {
    SUBSCRIPTION("view"
                 : "calls"),
    SUBSCRIPTION("view"
                 : "stats", "interval_ms" : 100, "paths"
                 : true, "budget" : 2),
    SUBSCRIPTION("view"
                 : "stats", "interval_ms" : 100, "slowest"
                 : true, "events" : 2),
    SUBSCRIPTION("view"
                 : "stats", "interval_ms" : 0, "by_thread"
                 : true, "skip"
                 : "b*"),
    SUBSCRIPTION("view"
                 : "calls", "filter"
                 : "data.k == 1 || stack ~ 'a*' && self > 1us"),
    SUBSCRIPTION("view"
                 : "snapshot", "filter"
                 : "duration > 1ms"),
    SUBSCRIPTION("functions"
                 : "a*", "budget" : 1),
    "{\"op\":\"functions\"}",
    "{\"op\":\"snapshot\"}",
    "{\"op\":\"ps\"}",
    "{\"op\":\"status\"}",
    "{\"op\":\"finish\"}",
};

enum { REQUESTS = sizeof requests / sizeof *requests, EARLY_REQUESTS = 6 };

static struct limits limits_from(uint8_t settings)
{
    struct limits limits = LIMITS_DEFAULT;
    limits.lossless = settings & LOSSLESS;
    limits.recorder_bytes = settings & RECORDER ? 1 << 20 : 0;
    limits.peer_memory_bytes = settings & CRAMPED ? 256 << 10 : 16 << 20;
    limits.queue_bytes = settings & CRAMPED ? 4 << 10 : 1 << 20;
    return limits;
}

static void subscriber_act(struct rig *rig, enum action action, struct bytes step)
{
    size_t place = FIRST_OTHER + bytes_take_byte(&step) % (RIG_PEERS - FIRST_OTHER);
    struct rig_peer *subscriber = rig_peer(rig, place, PEER_SUBSCRIBER, place % 2 ? 0 : 1000);
    if (action == SUBSCRIBE)
        rig_request(rig, subscriber, requests[bytes_take_byte(&step) % REQUESTS]);
    else if (action == STALL)
        subscriber->stalled = !subscriber->stalled;
    else
        rig_close(rig, subscriber);
}

/* `file` is the content of the descriptor that goes with the next message, if it has data. */
static void act(struct rig *rig, struct bytes step, struct bytes *file)
{
    uint8_t first = bytes_take_byte(&step);
    enum action action = first % 16 % ACTIONS;
    size_t place = first / 16 % PRODUCERS;
    if (action >= SUBSCRIBE) {
        subscriber_act(rig, action, step);
        return;
    }
    struct rig_peer *producer = rig_peer(rig, place, PEER_PRODUCER, 1000 + place / 2);
    if (action == SEND) {
        rig_send(rig, producer, step.data, step.size, -1);
    } else if (action == MESSAGE) {
        uint8_t type = bytes_take_byte(&step);
        rig_send_message(rig, producer, type, step.data, step.size,
                         file->data ? rig_file(file->data, file->size) : -1);
    } else if (action == ANSWER) {
        rig_answer_patch(rig, producer);
    } else if (action == END_INPUT) {
        rig_end_input(rig, producer);
    } else if (action == TICK) {
        rig_tick(rig, bytes_take_byte(&step));
    }
    *file = action == ATTACH ? step : (struct bytes){0};
}

/* A filter changes what is delivered, and never what is accounted for. */
static void compare_accounts(struct rig *rig)
{
    rig_request(rig, &rig->peers[ALL], "{\"op\":\"finish\"}");
    rig_request(rig, &rig->peers[SOME], "{\"op\":\"finish\"}");
    rig_finish(rig);
    uint64_t all = rig->peers[ALL].accounted;
    uint64_t some = rig->peers[SOME].accounted;
    REQUIRE(all == some || all == 0 || some == 0);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    struct bytes rest = {bytes, size};
    struct limits limits = limits_from(bytes_take_byte(&rest));
    struct rig rig;
    rig_start(&rig, &limits);
    rig_request(&rig, rig_peer(&rig, ALL, PEER_SUBSCRIBER, 0), "{\"op\":\"subscribe\"}");
    rig_request(&rig, rig_peer(&rig, SOME, PEER_SUBSCRIBER, 0),
                "{\"op\":\"subscribe\",\"filter\":\"function~'a*'||data.k==1||arg0>5\"}");
    for (size_t i = 0; i < EARLY_REQUESTS; i++)
        rig_request(&rig, rig_peer(&rig, FIRST_OTHER + i, PEER_SUBSCRIBER, 0), requests[i]);

    for (struct bytes file = {0}; rest.size > 0;)
        act(&rig, bytes_take_part(&rest), &file);
    for (size_t place = 0; place < PRODUCERS; place++) {
        rig_tick(&rig, 1);
        rig_end_input(&rig, &rig.peers[place]);
    }
    compare_accounts(&rig);
    return 0;
}
