#include "xrayctl/source/nats/handshake.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <poll.h>
#include <pthread.h>
#include <stdbool.h>

#include "subscriber/clock.h"

enum { HANDSHAKE_MS = 3000, VERDICT_MS = 250 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct handshakes handshakes;

struct handshakes handshakes_get(void)
{
    pthread_mutex_lock(&lock);
    struct handshakes copy = handshakes;
    pthread_mutex_unlock(&lock);
    return copy;
}

void handshakes_forget(void)
{
    pthread_mutex_lock(&lock);
    handshakes = (struct handshakes){0};
    pthread_mutex_unlock(&lock);
}

static void failure_note(const SSL *ssl, bool is_late)
{
    long verdict = SSL_get_verify_result(ssl);
    unsigned long error = ERR_peek_last_error();
    int alert =
        ERR_GET_LIB(error) == ERR_LIB_SSL ? ERR_GET_REASON(error) - SSL_AD_REASON_OFFSET : 0;
    pthread_mutex_lock(&lock);
    if (verdict != X509_V_OK)
        handshakes =
            (struct handshakes){handshakes.refused_count + 1, "its certificate is not accepted",
                                X509_verify_cert_error_string(verdict)};
    else if (alert > 0 && alert <= UINT8_MAX && alert != SSL_AD_INTERNAL_ERROR)
        handshakes =
            (struct handshakes){handshakes.refused_count + 1,
                                "it refuses TLS with us; see NATS_CERT in xrayctl-forward(1)",
                                ERR_reason_error_string(error)};
    else if (handshakes.refused_count == 0)
        handshakes = (struct handshakes){0, "TLS failed",
                                         is_late ? "it does not finish the handshake"
                                                 : "it broke off the handshake"};
    pthread_mutex_unlock(&lock);
}

/* Returns false if the call that gave `result` has failed, or the time is up. */
static bool socket_await(const SSL *ssl, int result, uint64_t until_ms)
{
    int need = SSL_get_error(ssl, result);
    struct pollfd watched = {SSL_get_fd(ssl), need == SSL_ERROR_WANT_READ ? POLLIN : POLLOUT, 0};
    int left_ms = (int)clock_left_ms(until_ms);
    return (need == SSL_ERROR_WANT_READ || need == SSL_ERROR_WANT_WRITE) && left_ms > 0 &&
           poll(&watched, 1, left_ms) != 0;
}

/* In TLS 1.3 the server judges the client's certificate after the client has finished. */
static bool server_accepts(SSL *ssl)
{
    if (SSL_version(ssl) < TLS1_3_VERSION)
        return true;
    poll(&(struct pollfd){SSL_get_fd(ssl), POLLIN, 0}, 1, VERDICT_MS);
    int result = SSL_peek(ssl, &(char){0}, 1);
    return result > 0 || SSL_get_error(ssl, result) == SSL_ERROR_WANT_READ;
}

__attribute__((visibility("default"))) int SSL_do_handshake(SSL *ssl)
{
    int (*step)(SSL *) = (int (*)(SSL *))dlsym(RTLD_NEXT, "SSL_do_handshake");
    /* There is none if the server is known by its address. */
    char *host = X509_VERIFY_PARAM_get0_host(SSL_get0_param(ssl), 0);
    if (host)
        SSL_set_tlsext_host_name(ssl, host);

    int fd = SSL_get_fd(ssl), flags = fcntl(fd, F_GETFL), result;
    uint64_t until_ms = clock_now_ms() + HANDSHAKE_MS;
    fcntl(fd, F_SETFL, flags | O_NONBLOCK);
    ERR_clear_error();
    do
        result = step(ssl);
    while (result != 1 && socket_await(ssl, result, until_ms));
    if (result == 1 && !server_accepts(ssl))
        result = -1;
    if (result != 1)
        failure_note(ssl, clock_left_ms(until_ms) == 0);
    fcntl(fd, F_SETFL, flags);
    return result;
}
