#include "xrayctl/commands/commands.h"
#include "xrayctl/views/web/site.h"

static bool announce(const struct site *site)
{
    struct output output;
    if (!output_open(&output, NULL))
        return false;
    if (!site->listener.loopback)
        message("other machines can reach the dashboard, and its traffic is not encrypted. "
                "An SSH tunnel to loopback is safer");
    if (output.terminal)
        message("open this in a browser, and press Ctrl-C here to stop:");
    text_printf(&output.text, "%s/?token=%s\n", site->listener.url, site->token);
    return output_close(&output, STATUS_OK) == STATUS_OK;
}

static int serve(struct site *site, const struct options *options)
{
    int status = STATUS_FAILURE;
    site->dashboard = dashboard_open(options, &status);
    if (!site->dashboard)
        return status;
    bool announced = announce(site);
    while (announced && dashboard_step(site->dashboard))
        listener_serve(&site->listener, site->dashboard->fd);
    status = dashboard_close(site->dashboard);
    return announced ? status : STATUS_FAILURE;
}

static int run(int argc, char **argv)
{
    struct listen_address address = {.host = "127.0.0.1"};
    const struct option_spec own[] = {
        {.name = "listen",
         .value = "HOST:PORT",
         .help = "Serve here, and not on a free port of 127.0.0.1",
         .parse = option_listen,
         .target = &address},
        {0},
    };
    struct options options;
    options_parse(&options, &web_command, own, argc, argv);

    struct site site;
    if (!site_open(&site, &address))
        return STATUS_FAILURE;
    int status = serve(&site, &options);
    listener_close(&site.listener);
    return status;
}

const struct command web_command = {
    .name = "web",
    .summary = "Serve a live dashboard to a browser, and print its URL",
    .examples = "xrayctl web\n"
                "xrayctl web --listen 127.0.0.1:8080 -- ./app\n"
                "xrayctl web --file trace.xray --instr-map ./app\n",
    .takes = TAKES_NARROWING | TAKES_SOURCE | TAKES_INTERVAL | TAKES_NATS,
    .budget_percent = 2,
    .run = run,
};
