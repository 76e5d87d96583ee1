/*
 * --capture on functions whose signatures, types and bodies are made at random. Each value must be
 * what the caller passed, or null. Without optimisation no argument may be null.
 */
#include <stdio.h>
#include <string.h>

#include "support/random.h"
#include "support/scenario.h"

enum { FUNCTIONS = 32, FUNCTIONS_IN_RUN = 16, LEAVES_MAX = 16, MEMBERS_MAX = 4 };

/* An expression, and its value as JSON. */
struct leaf {
    const char *expression, *truth;
    bool is_result;
};

struct function {
    size_t leaf_count;
    struct leaf leaves[LEAVES_MAX];
};

struct generator {
    struct random random;
    bool is_cxx, is_optimised;
    FILE *source, *calls;
    unsigned serial;
    struct function functions[FUNCTIONS], *function;
};

static unsigned below(struct generator *generator, size_t limit)
{
    return (unsigned)random_below(&generator->random, limit);
}

static bool one_in(struct generator *generator, unsigned times)
{
    return below(generator, times) == 0;
}

#define PICK(generator, array) ((array)[below(generator, sizeof(array) / sizeof *(array))])

static void leaf_add(struct generator *generator, const char *expression, const char *truth)
{
    struct function *function = generator->function;
    if (function->leaf_count < LEAVES_MAX)
        function->leaves[function->leaf_count++] =
            (struct leaf){expression, truth, strncmp(expression, "return", 6) == 0};
}

static void append(const char **text, const char *more)
{
    *text = test_format("%s%s", *text, more);
}

/* A type, and one value of it. */
struct made {
    const char *type, *value;
};

static const struct scalar {
    const char *c, *rust;
    int bits; /* Negative if it is signed, and 0 for a float. */
} SCALARS[] = {
    {"signed char", "i8", -8}, {"unsigned char", "u8", 8}, {"short", "i16", -16},
    {"int", "i32", -32},       {"int", "i32", -32},        {"unsigned", "u32", 32},
    {"long", "i64", -62},      {"long", "u64", 62},        {"bool", "bool", 1},
    {"float", "f32", 0},       {"double", "f64", 0},       {"double", "f64", 0},
    {"long double", "f64", 0},
};

static const char *number_make(struct generator *generator, int bits)
{
    if (bits == 0)
        return test_format("%u.5", below(generator, 9999));
    if (bits == 1)
        return one_in(generator, 2) ? "true" : "false";
    uint64_t size = random_next(&generator->random) >> (65 - (bits < 0 ? -bits : bits));
    return test_format("%s%llu", bits < 0 && size > 0 ? "-" : "", (unsigned long long)size);
}

static struct made c_scalar(struct generator *generator, const char *path)
{
    const struct scalar *scalar = &PICK(generator, SCALARS);
    const char *number = number_make(generator, scalar->bits);
    leaf_add(generator, path, number);
    return (struct made){
        scalar->c, one_in(generator, 6) ? number : test_format("HIDE(%s, %s)", scalar->c, number)};
}

static struct made c_struct(struct generator *generator, const char *path, int depth);

static void c_member(struct generator *generator, const char *path, unsigned index, int depth,
                     struct made *body)
{
    const char *inner = test_format("%s.m%u", path, index);
    unsigned kind = below(generator, 12), bits = 2 + below(generator, 20);
    struct made member;
    if (kind == 0) {
        member = (struct made){test_format("int m%u : %u;", index, bits),
                               number_make(generator, -(int)bits)};
        leaf_add(generator, inner, member.value);
    } else if (kind == 1) {
        member = c_scalar(generator, test_format("%s[1]", inner));
        member = (struct made){test_format("%s m%u[2];", member.type, index),
                               test_format("{0, %s}", member.value)};
    } else {
        member = kind == 2 && depth < 2 ? c_struct(generator, inner, depth + 1)
                                        : c_scalar(generator, inner);
        member.type = test_format("%s m%u;%s", member.type, index, kind == 3 ? " int : 32;" : "");
    }
    append(&body->type, member.type);
    append(&body->value, test_format("%s, ", member.value));
}

static struct made c_struct(struct generator *generator, const char *path, int depth)
{
    static const char *const methods[] = {"~T() {}", "~T() = default;", "void f() {}",
                                          "T &operator=(const T &) { return *this; }"};
    struct made body = {"", ""};
    bool is_union = one_in(generator, 10);
    for (unsigned i = 0, count = is_union ? 1 : 1 + below(generator, MEMBERS_MAX); i < count; i++)
        c_member(generator, path, i, depth, &body);
    if (is_union)
        append(&body.type, test_format("%s other;", PICK(generator, SCALARS).c));
    const char *name = test_format("t%u", generator->serial++),
               *kind = is_union ? "union" : "struct";
    bool has_method = generator->is_cxx && depth == 0 && one_in(generator, 3);
    fprintf(generator->source, "#define T %s\ntypedef %s %s T { %s %s } T;\n#undef T\n", name, kind,
            one_in(generator, 10) ? "__attribute__((packed))" : "", body.type,
            has_method ? PICK(generator, methods) : "");
    return (struct made){name, test_format("{%s}", body.value)};
}

/* The body reads some of the values, and may first change a parameter, or call a library. */
static const char *c_body(struct generator *generator, size_t count, const bool *is_scalar)
{
    const struct function *function = generator->function;
    const char *body = one_in(generator, 3) ? "getpid();" : "";
    unsigned to = below(generator, count), from = below(generator, count);
    if (is_scalar[to] && is_scalar[from] && one_in(generator, 2))
        body = test_format("p%u = p%u; %s %s", to, from,
                           one_in(generator, 2) ? test_format("p%u += 1.5;", from) : "", body);
    for (size_t i = 0; i < function->leaf_count; i++)
        if (!function->leaves[i].is_result && !one_in(generator, 3))
            append(&body, test_format(" sink = %s;", function->leaves[i].expression));
    return body;
}

static void c_function(struct generator *generator, unsigned number)
{
    struct made result =
        one_in(generator, 2) ? c_struct(generator, "return", 1) : c_scalar(generator, "return");
    const char *parameters = "", *arguments = "";
    bool is_scalar[12];
    size_t count = 1 + below(generator, sizeof is_scalar);
    fputs("{ ", generator->calls);
    for (unsigned i = 0; i < count; i++) {
        unsigned kind = below(generator, 8);
        is_scalar[i] = kind > 2;
        const char *path = test_format(kind == 0 ? "p%u[0]" : "p%u", i), *comma = i ? ", " : "";
        struct made made = is_scalar[i] ? c_scalar(generator, path) : c_struct(generator, path, 0);
        fprintf(generator->calls, "%s a%u = %s; ", made.type, i, made.value);
        append(&parameters, test_format("%s%s %sp%u", comma, made.type, kind == 0 ? "*" : "", i));
        append(&arguments, test_format("%s%sa%u", comma, kind == 0 ? "&" : "", i));
    }
    fprintf(generator->source,
            "__attribute__((noinline)) %s %s f%02u(%s) { %s %s r = %s; return r; }\n",
            one_in(generator, 3) ? "static" : "", result.type, number, parameters,
            c_body(generator, count, is_scalar), result.type, result.value);
    fprintf(generator->calls, "%s r = f%02u(%s); %s }\n", result.type, number, arguments,
            one_in(generator, 4) ? "" : "__asm__ volatile(\"\" : : \"m\"(r));");
}

/* Sets `*shown` to the value as it stands inside a variant. */
static struct made rust_value(struct generator *generator, int depth, const char **shown)
{
    unsigned kind = below(generator, depth < 2 ? 7 : 4);
    if (kind == 0) {
        *shown = test_format("\"text%u\"", generator->serial++);
        return one_in(generator, 2) ? (struct made){"&'static str", *shown}
                                    : (struct made){"String", test_format("%s.into()", *shown)};
    }
    if (kind < 4) {
        const struct scalar *scalar = &PICK(generator, SCALARS);
        *shown = number_make(generator, scalar->bits);
        return (struct made){scalar->rust, *shown};
    }
    const char *other_shown;
    struct made held = rust_value(generator, depth + 1, shown);
    struct made other = rust_value(generator, depth + 1, &other_shown);
    bool is_first = one_in(generator, 2);
    const char *variant = kind < 6 ? "Some" : is_first ? "Ok" : "Err";
    bool is_none = kind < 6 && one_in(generator, 3);
    *shown = is_none ? "None" : test_format("%s(%s)", variant, *shown);
    return (struct made){kind < 6 ? test_format("Option<%s>", held.type)
                                  : test_format("Result<%s, %s>", is_first ? held.type : other.type,
                                                is_first ? other.type : held.type),
                         is_none ? "None" : test_format("%s(%s)", variant, held.value)};
}

static struct made rust_leaf(struct generator *generator, const char *path)
{
    const char *shown;
    struct made made = rust_value(generator, 0, &shown);
    bool is_enum = strchr(made.type, '<');
    json_t *text = json_string(shown);
    leaf_add(generator, path, is_enum ? row_dump(text) : shown);
    json_decref(text);
    if (!one_in(generator, 6))
        made.value = test_format("black_box(%s)", made.value);
    return made;
}

static void rust_function(struct generator *generator, unsigned number)
{
    struct made result = rust_leaf(generator, "return");
    const char *parameters = "", *arguments = "", *body = "";
    for (unsigned i = 0, count = 1 + below(generator, 8); i < count; i++) {
        struct made made = rust_leaf(generator, test_format("p%u", i));
        const char *reference = one_in(generator, 5) && made.type[0] != '&' ? "&" : "";
        append(&parameters, test_format("p%u: %s%s, ", i, reference, made.type));
        append(&arguments, test_format("%s%s, ", reference, made.value));
        /* Even unoptimised, rustc gives no place for a large value that is not used. */
        if (!generator->is_optimised || !one_in(generator, 4))
            append(&body, test_format("black_box(p%u); ", i));
    }
    fprintf(generator->source, "#[inline(never)] fn f%02u(%s) -> %s { %s %s }\n", number,
            parameters, result.type, body, result.value);
    fprintf(generator->calls, "%s(f%02u(%s));\n", one_in(generator, 4) ? "drop" : "black_box",
            number, arguments);
}

static void source_write(struct generator *generator, const char *name)
{
    bool is_rust = strstr(name, ".rs");
    generator->is_cxx = strstr(name, ".cc");
    generator->source = fopen(name, "w");
    generator->calls = fopen("calls.inc", "w");
    fputs(is_rust ? "#![allow(warnings)]\nuse std::hint::black_box;\n"
                  : "#include <stdbool.h>\n#include <unistd.h>\nvolatile double sink;\n"
                    "#define HIDE(type, value) ({ volatile type hidden = value; (type)hidden; })\n",
          generator->source);
    for (unsigned i = 0; i < FUNCTIONS; i++) {
        generator->function = &generator->functions[i];
        (is_rust ? rust_function : c_function)(generator, i);
    }
    ck_assert_int_eq(fclose(generator->calls), 0);
    fprintf(generator->source, "%s {\n%s}\n", is_rust ? "fn main()" : "int main(void)",
            file_read("calls.inc", NULL));
    ck_assert_int_eq(fclose(generator->source), 0);
}

static struct process *capture(const struct function *functions, unsigned first,
                               const char *program)
{
    const char *words[FUNCTIONS_IN_RUN + 7] = {"xrayctl", "subscribe", "--view=calls",
                                               "--format=json"};
    size_t count = 4;
    for (unsigned i = first; i < first + FUNCTIONS_IN_RUN; i++) {
        const char *list = "";
        for (size_t at = 0; at < functions[i].leaf_count; at++)
            append(&list, test_format("%s%s", at ? ", " : "", functions[i].leaves[at].expression));
        words[count++] = test_format("--capture=*f%02u*(%s)", i, list);
    }
    words[count++] = "--";
    words[count] = program;
    return process_expect_exit(process_start((struct process_options){.argv = words}), 0);
}

struct tally {
    size_t shown, asked;
};

/* "Some(…)" says that there is a value, which is not known. */
static bool is_partly(const json_t *got, const json_t *truth)
{
    const char *text = json_string_value(got), *cut = text ? strstr(text, "…") : NULL;
    return cut && json_is_string(truth) &&
           strncmp(text, json_string_value(truth), (size_t)(cut - text)) == 0;
}

static void call_check(const json_t *call, const struct function *function, bool must_show,
                       struct tally *tally)
{
    for (const struct leaf *leaf = function->leaves; leaf < function->leaves + function->leaf_count;
         leaf++) {
        json_t *got = json_object_get(json_object_get(call, "captured"), leaf->expression);
        json_t *truth = json_loads(leaf->truth, JSON_DECODE_ANY, NULL);
        bool is_right = json_equal(got, truth);
        if (!is_right &&
            ((must_show && !leaf->is_result) || !(json_is_null(got) || is_partly(got, truth))))
            test_fail("%s should be %s in %s", leaf->expression, leaf->truth, row_dump(call));
        tally->shown += is_right;
        tally->asked++;
        json_decref(truth);
    }
}

static const struct build {
    const char *source;
    int clang; /* 0 for gcc. */
    bool has_no_sleds;
    const char *flags[4];
} BUILDS[] = {
    {"a.c", 0, false, {"-O0"}},
    {"a.c", 0, false, {"-O2"}},
    {"a.c", 0, false, {"-O2", "-fipa-modref", "-fipa-sra", "-fipa-cp"}},
    {"a.cc", 0, false, {"-O0"}},
    {"a.cc", 0, false, {"-O2"}},
    {"a.c", 14, false, {"-O0"}},
    {"a.cc", 14, false, {"-O2"}},
    {"a.cc", 19, false, {"-O0"}},
    {"a.c", 19, false, {"-O2"}},
    {"a.c", 22, false, {"-O0"}},
    {"a.cc", 22, false, {"-O2"}},
    {"a.rs", 0, false, {"-Copt-level=0"}},
    {"a.rs", 0, false, {"-Copt-level=2"}},
    {"a.c", 0, true, {"-O2"}},
    {"a.c", 19, true, {"-O2"}},
    {"a.rs", 0, true, {"-Copt-level=2"}},
};

TEST_EACH(a_value_is_what_the_caller_passed_or_null, BUILDS)
{
    const struct build *build = &BUILDS[_i];
    struct generator *generator = test_alloc(sizeof *generator);
    *generator = (struct generator){.random = random_start((uint64_t)_i),
                                    .is_optimised = !strchr(build->flags[0], '0')};
    source_write(generator, build->source);
    const char *const *flags = build->flags;
    const char *program =
        program_build(scratch_path(build->source), .clang = build->clang, .gcc = !build->clang,
                      .without_xray = build->has_no_sleds, .without_producer = build->has_no_sleds,
                      .flags = ARGS(flags[0], flags[1], flags[2], flags[3]));
    struct tally tally = {0};
    for (unsigned first = 0; first < FUNCTIONS; first += FUNCTIONS_IN_RUN) {
        json_t *calls = rows_matching(process_rows(capture(generator->functions, first, program)),
                                      "{'type':'call'}");
        for (size_t i = 0; i < json_array_size(calls); i++) {
            json_t *call = json_array_get(calls, i);
            for (unsigned at = first; at < first + FUNCTIONS_IN_RUN; at++)
                if (strstr(row_text(call, "function"), test_format("f%02u", at)))
                    call_check(call, &generator->functions[at], !generator->is_optimised, &tally);
        }
    }
    ck_assert_uint_gt(tally.shown, tally.asked / 3);
}
