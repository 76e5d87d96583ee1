/* Who we are to a NATS server, and whom we trust: from the URLs, the environment and systemd. */
#pragma once

#include <nats/nats.h>

/* Says why if it returns false. */
bool credentials_are_readable(void);
/* `urls` is a list with commas, which it cuts up. Returns NULL, or what is wrong. */
const char *credentials_set(natsOptions *options, char *urls);
