/* The subscribers who get the same frames. A frame is encoded and stored once for all of them. */
#pragma once

#include "daemon/publish/subscriber.h"

struct recipients {
    struct list subscribers;
};

void recipients_init(struct recipients *recipients);
/* Takes the subscriber from any other recipients. */
void recipients_add(struct recipients *recipients, struct subscriber *subscriber);
/* NULL if there is none. */
struct subscriber *recipients_first(const struct recipients *recipients);

/* Each does for all of them what subscriber.h says. Those with a buffer take its content. */
void recipients_send(struct recipients *recipients, struct buffer *frames);
void recipients_send_rows(struct recipients *recipients, struct buffer *frame,
                          struct frame_rows rows);
void recipients_lose_rows(struct recipients *recipients, struct frame_rows rows);
void recipients_send_gap(struct recipients *recipients, uint32_t proc, const struct gap *gap);
void recipients_flush_gaps(struct recipients *recipients, uint32_t proc);
void recipients_fail(struct recipients *recipients, const char *code, const char *message);
void recipients_count_filtered(struct recipients *recipients, uint64_t rows);
void recipients_count_pace(const struct recipients *recipients, struct pace *pace);

/* Whether any has room for that process's rows. If not, skip the encoding and lose the rows. */
bool recipients_have_room(const struct recipients *recipients, uint32_t proc);
