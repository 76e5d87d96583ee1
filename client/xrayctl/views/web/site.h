/*
 * The dashboard over HTTP: the page's files, /api/view, /api/call and /api/filter.
 *
 * Other users can reach a loopback port, so the page and its data need a secret token. A web site
 * can point a name of its own at that port, so the Host header must name this machine.
 */
#pragma once

#include "xrayctl/views/http/listener.h"
#include "xrayctl/views/web/dashboard.h"

struct site {
    struct listener listener;
    const struct listen_address *address;
    struct dashboard *dashboard; /* The caller sets it, before the listener first serves. */
    char token[33];
};

/* Borrows `address`. Says why if it returns false. Close the site's listener when done. */
bool site_open(struct site *site, const struct listen_address *address);
