/* `trace ID`: what became of a recent message. */
#include "base/text.h"
#include "cli/local/ask.h"
#include "cli/table.h"

static void print_events(const json_t *events)
{
    struct table *table = table_new("TIME|SUBSCRIPTION|QUEUE|>OFFSET|>ATTEMPT|>HANDLER|OUTCOME");
    size_t i = 0;
    const json_t *event = NULL;
    json_array_foreach (events, i, event) {
        char time[TEXT_TIME_BYTES];
        char took[TEXT_DURATION_BYTES];
        bool ran = reply_int(event, "attempt") > 0;
        table_cell(table, "%s", text_time(time, reply_int(event, "unix_ms")));
        table_cell(table, "%s", reply_text(event, "subscription"));
        table_cell(table, "%s", reply_text(event, "queue"));
        table_cell(table, "%lld", reply_int(event, "offset"));
        table_cell(table, ran ? "%lld" : "-", reply_int(event, "attempt"));
        table_cell(table, "%s", ran ? text_duration(took, reply_int(event, "handler_ms")) : "");
        table_cell(table, "%s", reply_text(event, "outcome"));
    }
    table_finish(table, stdout, "");
}

static int run(struct call *call)
{
    json_t *reply = ask_daemon(call, json_pack("{ssss}", "command", "trace", "id", call->operands[0]));
    if (!reply)
        return EXIT_FAILURE;
    const json_t *events = json_object_get(reply, "events");
    int status = EXIT_SUCCESS;
    if (!json_array_size(events))
        status =
            call_fail(call,
                      "this sidecar remembers nothing of %s. It may be unfinished, too old, or on another "
                      "sidecar; if it was poisoned, `mq-sidecar poison show` has it",
                      call->operands[0]);
    else if (!call->json)
        print_events(events);
    json_decref(reply);
    return status;
}

const struct command command_trace = {
    .name = "trace",
    .operands = "ID",
    .min_operands = 1,
    .max_operands = 1,
    .summary = "tell what became of a recent message",
    .details = "Lists how each attempt at the message ended, from the running daemon's last 16,384 events. "
               "The exit status is 1 if there is none.",
    .flags = COMMAND_JSON,
    .run = run,
};
