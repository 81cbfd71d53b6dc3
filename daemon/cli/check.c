/* The `check` command. */
#include "base/text.h"
#include "broker/open.h"
#include "cli/command.h"
#include "cli/json_out.h"

/* A back end refuses what only it can judge, such as a certificate or a librdkafka setting. */
static bool check_broker(const struct config *config, struct error *err)
{
    struct loop *loop = loop_new();
    struct broker *broker = broker_open(&(struct broker_setup){.loop = loop, .config = config}, err);
    bool ok = broker != NULL;
    if (broker)
        broker->ops->free(broker);
    loop_free(loop);
    return ok || error_wrap(err, "%s: [broker]", config->path);
}

static int run(struct call *call)
{
    struct error err;
    call->config = config_load(call->config_path, &err);
    bool ok = call->config && check_broker(call->config, &err);
    if (call->json) {
        char *error = ok ? NULL : text_printable(span_of(err.text), sizeof err.text);
        json_out_indented(json_pack("{s:b, s:s?}", "ok", ok, "error", error));
        free(error);
    } else if (ok) {
        printf("%s is valid\n", call->config_path);
    }
    return ok ? EXIT_SUCCESS : call_fail(call, "%s", err.text);
}

const struct command command_check = {
    .name = "check",
    .summary = "check the config file, offline",
    .details =
        "Reads the file, and the variables and files that it names, as `run` would. If something is wrong it "
        "names the line and the cause, and exits 1.",
    .flags = COMMAND_JSON,
    .run = run,
};
