#include "xrayctl/source/nats/subject.h"

#include <stdio.h>
#include <string.h>

#include "proto/base/utf8.h"

#define PREFIX "xrayd.v1."

static const char plain[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_";
static const char digits[] = "0123456789ABCDEF";

bool subject_takes_host(const char *host)
{
    size_t size = strlen(host);
    return size > 0 && size <= HOST_MAX_BYTES && utf8_valid(host, size);
}

struct subject subject_make(const char *host, const char *topic)
{
    struct subject subject;
    char *at = stpcpy(subject.text, host ? PREFIX : PREFIX "*");
    for (; host && *host; host++) {
        if (strchr(plain, *host))
            *at++ = *host;
        else
            at += sprintf(at, "%%%02X", (unsigned char)*host);
    }
    snprintf(at, (size_t)(subject.text + sizeof subject.text - at), ".%s", topic);
    return subject;
}

static int digit_value(char digit)
{
    const char *at = digit ? strchr(digits, digit) : NULL;
    return at ? (int)(at - digits) : -1;
}

bool subject_host(const char *subject, struct host_name *host)
{
    if (strncmp(subject, PREFIX, strlen(PREFIX)) != 0)
        return false;
    const char *at = subject + strlen(PREFIX);
    size_t size = 0;
    for (; *at && *at != '.' && size < HOST_MAX_BYTES; size++) {
        bool escaped = *at == '%' && digit_value(at[1]) >= 0 && digit_value(at[2]) >= 0;
        host->text[size] = escaped ? (char)(16 * digit_value(at[1]) + digit_value(at[2])) : *at;
        at += escaped ? 3 : 1;
    }
    host->text[size] = '\0';
    /* With one spelling for each host, a permission on a subject is one on a host. */
    return *at == '.' && subject_takes_host(host->text) &&
           strcmp(subject_make(host->text, at + 1).text, subject) == 0;
}
