/* The `run` command. */
#include "run/run.h"
#include "cli/command.h"

static int run(struct call *call)
{
    return run_daemon(call->config_path);
}

const struct command command_run = {
    .name = "run",
    .summary = "run the daemon",
    .details =
        "Stays in the foreground and logs to stderr. SIGHUP, or a change to the file, reloads the settings. "
        "SIGTERM drains, commits and exits 0.",
    .run = run,
};
