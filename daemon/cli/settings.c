/* The `settings` command. */
#include "cli/command.h"
#include "cli/json_out.h"
#include "config/dump.h"
#include "config/reference.h"
#include "live/live.h"

static int run(struct call *call)
{
    if (call_option(call, "markdown")) {
        reference_print(stdout);
        return EXIT_SUCCESS;
    }
    struct error err;
    call->config = live_load(call->config_path, &err);
    if (!call->config)
        return call_fail(call, "%s", err.text);
    if (call->json)
        json_out_indented(dump_json(call->config));
    else
        dump_print(stdout, call->config);
    return EXIT_SUCCESS;
}

const struct command command_settings = {
    .name = "settings",
    .summary = "print every setting's value",
    .details =
        "Prints what a daemon started here would use: the file, the defaults, and Apollo's last values from "
        "state_dir. Secrets are hidden.",
    .flags = COMMAND_JSON,
    .options =
        (const struct command_option[]){
            {.name = "markdown", .help = "Print the reference of all settings instead."},
            {0},
        },
    .run = run,
};
