/*
 * The TLS handshake of every NATS connection. libnats 3.4 waits for it with no deadline, sends no
 * server name, and cannot tell a refusal from an outage. It has no hook for any of this, so xrayctl
 * defines the one OpenSSL function that libnats calls to shake hands, and passes the call on.
 */
#pragma once

/* What has become of the handshakes, on any thread, since the last handshakes_forget(). */
struct handshakes {
    unsigned refused_count; /* Either side has refused the other. */
    const char *refuser;    /* Of the last that failed: the words that come before `cause`. */
    const char *cause;      /* NULL if none has failed. */
};

struct handshakes handshakes_get(void);
void handshakes_forget(void);
