/* The `init` command. */
#include "base/text.h"
#include "cli/remote/remote.h"
#include "cli/remote/settings_check.h"

#include <stdio.h>

static int provision(struct remote *remote)
{
    char *text = NULL;
    if (!remote_provision(remote, call_option(remote->call, "print") != NULL, &text))
        return call_fail(remote->call, "%s: %s%s", remote->subscription->name, remote->err.text,
                         remote->status == BROKER_DENIED
                             ? "; 'mq-sidecar init --print' shows the commands for an administrator"
                             : "");
    if (!*text)
        printf("# Subscription %s needs nothing more.\n", remote->subscription->name);
    for (char *rest = text, *line; (line = strsep(&rest, "\n")) && (*line || rest);) {
        char *safe = text_printable(span_of(line), SIZE_MAX);
        puts(safe);
        free(safe);
    }
    free(text);
    char *refusal = settings_check_find_refusal(remote);
    if (refusal)
        call_note(remote->call, "warning: %s: " SETTINGS_REFUSED ": %s", remote->subscription->name, refusal);
    free(refusal);
    return EXIT_SUCCESS;
}

static int run(struct call *call)
{
    return remote_for_each(call, provision, NULL);
}

const struct command command_init = {
    .name = "init",
    .summary = "create or widen the poison topics",
    .details =
        "Gives the poison topic and the state topic of each subscription a queue for every queue of its "
        "source topic. It is safe to run again, and must be after the source topic gains queues. The daemon "
        "never creates topics.",
    .flags = COMMAND_SUBSCRIPTION,
    .options =
        (const struct command_option[]){
            {"print", NULL, "Change nothing, and print the commands for an administrator."},
            {0},
        },
    .run = run,
};
