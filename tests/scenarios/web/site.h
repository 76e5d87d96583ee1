/* A running `xrayctl web`, as a browser and as a plain HTTP client see it. */
#pragma once

#include "support/scenario.h"

struct site {
    struct process *web;
    const char *url;
    const char *token;
    uint16_t port;
};

struct site site_of(struct process *web);

/* Starts Chromium on a scene of files.py or live.py. */
struct process *browse(const char *scene, struct site site);
void await_success(struct process *browser);

/* These two give the whole reply, headers included. */
const char *ask(struct site site, const char *request);
const char *get(struct site site, const char *host, const char *path, const char *token);

/* `query` is empty, or starts with `&`. */
json_t *view_with(struct site site, const char *query);
json_t *view_of(struct site site);
/* The first view that matches. */
json_t *view_await(struct site site, const char *query, const char *pattern);
json_t *part_of(json_t *view, const char *part);
json_t *rows_of(json_t *view, const char *part);
