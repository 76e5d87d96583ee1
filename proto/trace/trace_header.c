#include "proto/trace/trace_header.h"

#include "proto/base/byte_stream.h"

enum { BASIC_VERSION_MAX = 3, VERSION_CONCEIVABLE_MAX = 32 };

#define MAGIC(bytes) bytes, sizeof(bytes) - 1
#define COMPRESSED(format, tool)                                                                   \
    "this file is compressed with " format ": unpack it, or use `" tool                            \
    " FILE | xrayctl subscribe --file -`"
#define PROFILE                                                                                    \
    "this is an XRay profiling-mode log, which holds totals and no records: record again with "    \
    "XRAY_OPTIONS=xray_mode=xray-basic or xray-fdr, or use `xrayctl account -- COMMAND`"
#define YAML_TRACE                                                                                 \
    "this is a trace in YAML: read it with `xrayctl subscribe --file`, or give it to the "         \
    "daemon with `xrayctl send`"
#define YAML_MAP                                                                                   \
    "this is an instrumentation map in YAML, not a trace: pass it with --instr-map, and the "      \
    "trace with --file"

static const struct {
    const char *magic;
    size_t size;
    const char *sentence;
} other_files[] = {
    {MAGIC("forpyarx"), PROFILE},
    {MAGIC("xrayprof"), PROFILE},
    {MAGIC("\x1f\x8b"), COMPRESSED("gzip", "zcat")},
    {MAGIC("\x28\xb5\x2f\xfd"), COMPRESSED("zstd", "zstdcat")},
    {MAGIC("\3757zXZ"), COMPRESSED("xz", "xzcat")},
    {MAGIC("BZh"), COMPRESSED("bzip2", "bzcat")},
    {MAGIC("\x04\x22\x4d\x18"), COMPRESSED("lz4", "lz4cat")},
    {MAGIC("PK\3\4"), COMPRESSED("zip", "unzip -p")},
    {MAGIC("\177ELF"), "this is an ELF binary, not a trace: pass it with --instr-map, or run it "
                       "with `xrayctl subscribe -- COMMAND`"},
    {MAGIC("PERFILE2"), "this is a perf recording, not an XRay trace: read it with `perf report`"},
};

static bool contains(const uint8_t *bytes, size_t size, const char *text)
{
    return memmem(bytes, size, text, strlen(text)) != NULL;
}

static const char *describe_other_file(const uint8_t *bytes, size_t size)
{
    for (size_t i = 0; i < sizeof other_files / sizeof *other_files; i++)
        if (size >= other_files[i].size &&
            memcmp(bytes, other_files[i].magic, other_files[i].size) == 0)
            return other_files[i].sentence;
    if (contains(bytes, size, "header:"))
        return YAML_TRACE;
    if (contains(bytes, size, "- { id:") || contains(bytes, size, "- id:"))
        return YAML_MAP;
    if (bytes[0] == '{' || bytes[0] == '[')
        return "this looks like JSON, not an XRay trace: use the binary trace that it came from";
    return "this is not an XRay trace: use a file that `xrayctl record` or the XRay runtime wrote "
           "(the runtime names it xray-log.PROGRAM.*)";
}

static bool starts_like_a_trace(const uint8_t *bytes, size_t size, bool big_endian)
{
    uint8_t start[4] = {0};
    memcpy(start, bytes, size < sizeof start ? size : sizeof start);
    uint16_t version = load_u16(start, big_endian);
    return version >= 1 && version <= VERSION_CONCEIVABLE_MAX &&
           load_u16(start + 2, big_endian) <= TRACE_FDR;
}

static void parse_flags(uint32_t flags, struct trace_header *header)
{
    /* They are bit-fields, which a big-endian compiler lays out from the top. */
    bool from_top = header->big_endian && (flags & 3) == 0;
    header->marks_unwinding = header->from_xrayd && !(flags & FDR_FLAG_UNWINDING_UNMARKED);
    header->text_version =
        header->from_xrayd ? (uint8_t)(flags >> FDR_FLAGS_TEXT_VERSION_SHIFT) : 0;
    header->text_type = flags >> FDR_FLAGS_TEXT_TYPE_SHIFT & 1;
    header->constant_tsc = from_top ? flags >> 31 & 1 : flags & 1;
    header->nonstop_tsc = from_top ? flags >> 30 & 1 : flags >> 1 & 1;
}

const char *trace_header_parse(const uint8_t *bytes, size_t size, struct trace_header *header)
{
    if (size == 0)
        return "the trace is empty: the XRay runtime writes it when the log is flushed, so check "
               "that the program got that far";
    if (size > FDR_HEADER_BYTES)
        size = FDR_HEADER_BYTES;
    bool big_endian = !starts_like_a_trace(bytes, size, false);
    if (big_endian && !starts_like_a_trace(bytes, size, true))
        return describe_other_file(bytes, size);
    if (size < FDR_HEADER_BYTES)
        return "the trace ends inside its 32-byte header, so it holds no records: copy or record "
               "it again";

    *header = (struct trace_header){
        .version = load_u16(bytes, big_endian),
        .type = load_u16(bytes + 2, big_endian),
        .big_endian = big_endian,
        .from_xrayd = !big_endian && memcmp(bytes + 24, FDR_XRAYD_MARK, 8) == 0,
        .ticks_per_second = load_u64(bytes + 8, big_endian),
        .buffer_size_bytes = load_u64(bytes + 16, big_endian),
    };
    parse_flags(load_u32(bytes + FDR_FLAGS_OFFSET, big_endian), header);
    if (header->version > (header->type == TRACE_FDR ? FDR_VERSION : BASIC_VERSION_MAX))
        return "this is not an XRay trace of a known version (FDR 1 to 5, basic mode 1 to 3): if "
               "a newer clang wrote it, upgrade xrayd";
    return NULL;
}
