#include "xrayctl/views/metrics/exposition.h"

#include <inttypes.h>

#include "proto/base/timebase.h"
#include "xrayctl/base/key_map.h"

enum { LABEL_MAX_BYTES = 512 };

void exposition_family(struct buffer *out, const char *name, const char *type, const char *help)
{
    text_printf(out, "# HELP xrayd_%s %s\n# TYPE xrayd_%s %s\n", name, help, name, type);
}

void exposition_label(struct buffer *labels, const char *key, const char *value)
{
    size_t size = strlen(value);
    size_t kept = size < LABEL_MAX_BYTES ? size : LABEL_MAX_BYTES;
    while (kept > 0 && (value[kept] & 0xc0) == 0x80)
        kept--;

    text_printf(labels, "%s%s=\"", labels->size > 0 ? "," : "", key);
    for (size_t i = 0; i < kept; i++) {
        if (strchr("\\\"\n", value[i]))
            text_char(labels, '\\');
        text_char(labels, value[i] == '\n' ? 'n' : value[i]);
    }
    if (kept < size)
        text_printf(labels, "...%016" PRIx64, key_map_hash(value, size));
    text_char(labels, '"');
}

static void put_name(struct buffer *out, const char *name, const char *labels)
{
    text_printf(out, *labels ? "xrayd_%s{%s} " : "xrayd_%s%s ", name, labels);
}

void exposition_count(struct buffer *out, const char *name, const char *labels, uint64_t value)
{
    put_name(out, name, labels);
    text_u64(out, value);
    text_char(out, '\n');
}

void exposition_seconds(struct buffer *out, const char *name, const char *labels, __uint128_t ns)
{
    put_name(out, name, labels);
    text_printf(out, "%" PRIu64 ".%09" PRIu64 "\n", (uint64_t)(ns / NS_PER_SECOND),
                (uint64_t)(ns % NS_PER_SECOND));
}

bool exposition_is_counter(const char *name)
{
    const char *suffix = strrchr(name, '_');
    return suffix && strcmp(suffix, "_total") == 0;
}

void exposition_single(struct buffer *out, const char *name, const char *help, uint64_t value)
{
    exposition_family(out, name, exposition_is_counter(name) ? "counter" : "gauge", help);
    exposition_count(out, name, "", value);
}
