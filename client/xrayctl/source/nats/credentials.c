#include "xrayctl/source/nats/credentials.h"

#include <ctype.h>
#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <unistd.h>

#include "xrayctl/base/message.h"
#include "xrayctl/base/text.h"

enum { URLS_MAX = 32 };

/*
 * libnats copies a secret into its JSON greeting as it is, so the escaping falls to us. In a URL
 * it also hides the characters that the library would take for separators.
 */
static void secret_put(struct buffer *out, const char *secret, size_t size, bool is_in_url)
{
    for (const char *at = secret, *end = secret + size; at < end; at++) {
        unsigned char byte = (unsigned char)*at;
        if (is_in_url && byte == '%' && end - at > 2 && isxdigit((unsigned char)at[1]) &&
            isxdigit((unsigned char)at[2])) {
            byte = (unsigned char)strtoul((char[]){at[1], at[2], '\0'}, NULL, 16);
            at += 2;
        }
        if (byte >= 0x80 || isalnum(byte))
            text_char(out, (char)byte);
        else
            text_printf(out, "\\u%04x", byte);
    }
}

static char *string_of(struct buffer *text)
{
    text_char(text, '\0');
    buffer_check(text);
    return (char *)text->data;
}

/* Free the result. */
static char *url_escape(const char *url)
{
    const char *end = strrchr(url, '@'), *scheme = strstr(url, "://");
    struct buffer out = {0};
    if (end) {
        const char *start = scheme && scheme < end ? scheme + strlen("://") : url;
        const char *colon = memchr(start, ':', (size_t)(end - start));
        buffer_append(&out, url, (size_t)(start - url));
        secret_put(&out, start, (size_t)((colon ? colon : end) - start), true);
        if (colon) {
            text_char(&out, ':');
            secret_put(&out, colon + 1, (size_t)(end - colon - 1), true);
        }
    }
    text_put(&out, end ? end : url);
    return string_of(&out);
}

static bool set_urls(natsOptions *options, char *list)
{
    char *urls[URLS_MAX];
    int count = 0;
    bool is_valid = true;
    for (char *url; is_valid && (url = strsep(&list, ","));) {
        url += strspn(url, " ");
        bool secure = strncasecmp(url, "tls://", strlen("tls://")) == 0;
        bool known = secure || strncasecmp(url, "nats://", strlen("nats://")) == 0;
        is_valid = count < URLS_MAX && *url && (known || !strstr(url, "://")) &&
                   (!secure || natsOptions_SetSecure(options, true) == NATS_OK);
        if (is_valid)
            urls[count++] = url_escape(url);
    }
    is_valid = is_valid && natsOptions_SetServers(options, (const char **)urls, count) == NATS_OK;
    while (count > 0)
        free(urls[--count]);
    return is_valid;
}

static const char *setting(const char *name)
{
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

/* NULL if it is not set. Free the result. */
static char *secret_setting(const char *name)
{
    const char *value = setting(name);
    if (!value)
        return NULL;
    struct buffer out = {0};
    secret_put(&out, value, strlen(value), false);
    return string_of(&out);
}

/* The file that the variable names, or else systemd's credential of that name, or NULL. */
static const char *file_setting(const char *name, char path[PATH_MAX])
{
    const char *folder = setting("CREDENTIALS_DIRECTORY");
    if (setting(name) || !folder)
        return setting(name);
    snprintf(path, PATH_MAX, "%s/xrayd.%s", folder, name);
    return access(path, F_OK) == 0 ? path : NULL;
}

bool credentials_are_readable(void)
{
    static const char *const names[] = {"NATS_CREDS", "NATS_NKEY", "NATS_CA", "NATS_CERT",
                                        "NATS_KEY"};
    for (size_t i = 0; i < sizeof names / sizeof *names; i++) {
        const char *path = file_setting(names[i], (char[PATH_MAX]){0});
        if (!path || access(path, R_OK) == 0)
            continue;
        /* Its value is not shown: it may be the secret itself, put there by mistake. */
        int error = errno;
        message("cannot read the file that %s names: %s", names[i], strerror(error));
        if (error == EACCES && setting("INVOCATION_ID"))
            message("xrayd-forward.service can read a file of root's as /etc/credstore/xrayd.%s",
                    names[i]);
        return false;
    }
    return true;
}

/* These return NULL, or what is wrong. */
static const char *set_secrets(natsOptions *options)
{
    char *user = secret_setting("NATS_USER");
    char *password = secret_setting("NATS_PASSWORD");
    char *token = secret_setting("NATS_TOKEN");
    const char *fault = NULL;
    if (user && natsOptions_SetUserInfo(options, user, password) != NATS_OK)
        fault = "NATS_USER cannot be used";
    else if (token && natsOptions_SetToken(options, token) != NATS_OK)
        fault = "NATS_TOKEN cannot be used";
    free(user);
    free(password);
    free(token);
    return fault;
}

static const char *set_keys(natsOptions *options)
{
    const char *creds = file_setting("NATS_CREDS", (char[PATH_MAX]){0});
    const char *seed = file_setting("NATS_NKEY", (char[PATH_MAX]){0});
    const char *public_key = setting("NATS_NKEY_PUBLIC");
    if (creds && natsOptions_SetUserCredentialsFromFiles(options, creds, NULL) != NATS_OK)
        return "NATS_CREDS cannot be used";
    if (seed && (!public_key || natsOptions_SetNKeyFromSeed(options, public_key, seed) != NATS_OK))
        return "NATS_NKEY needs the seed's public key in NATS_NKEY_PUBLIC";
    return NULL;
}

static const char *set_certificates(natsOptions *options)
{
    const char *authority = file_setting("NATS_CA", (char[PATH_MAX]){0});
    const char *certificate = file_setting("NATS_CERT", (char[PATH_MAX]){0});
    const char *key = file_setting("NATS_KEY", (char[PATH_MAX]){0});
    if ((authority || certificate) && natsOptions_SetSecure(options, true) != NATS_OK)
        return "this NATS library has no TLS";
    if (authority && natsOptions_LoadCATrustedCertificates(options, authority) != NATS_OK)
        return "NATS_CA does not name a file of PEM certificates";
    if ((certificate || key) &&
        natsOptions_LoadCertificatesChain(options, certificate, key) != NATS_OK)
        return "NATS_CERT and NATS_KEY must name a PEM certificate and its key";
    return NULL;
}

const char *credentials_set(natsOptions *options, char *urls)
{
    if (!set_urls(options, urls))
        return "--nats takes nats://HOST:PORT or tls://HOST:PORT, or several with commas";
    const char *fault = set_secrets(options);
    fault = fault ? fault : set_keys(options);
    return fault ? fault : set_certificates(options);
}
