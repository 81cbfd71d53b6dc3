/* The commands that steer a running daemon: pause, resume, seek and breaker. */
#include "base/text.h"
#include "cli/local/ask.h"

#include <stdio.h>

/* Adds the subscription and queue that the command line names. Each is checked here because jansson would
 * leave out text that is not UTF-8, and the command would then apply to more than was meant. */
static json_t *aim(const struct call *call, json_t *request)
{
    const char *queue = call_option(call, "queue");
    if ((queue && json_object_set_new(request, "queue", json_string(queue)) != 0) ||
        (call->subscription &&
         json_object_set_new(request, "subscription", json_string(call->subscription)) != 0)) {
        json_decref(request);
        return NULL;
    }
    return request;
}

/* Says "SUBSCRIPTION[, queue Q]: `done`". */
static int steer(struct call *call, json_t *request, const char *done)
{
    json_t *reply = ask_daemon(call, aim(call, request));
    if (!reply)
        return EXIT_FAILURE;
    if (!call->json) {
        char *queue = text_printable(span_of(call_option(call, "queue")), 256);
        (void)printf("%s%s%s: %s", reply_text(reply, "subscription"), *queue ? ", queue " : "", queue, done);
        if (json_object_get(reply, "queues"))
            (void)printf(" Queues that will move: %lld.", reply_int(reply, "queues"));
        (void)putchar('\n');
        free(queue);
    }
    json_decref(reply);
    return EXIT_SUCCESS;
}

static int run_pause(struct call *call)
{
    return steer(call, json_pack("{ss}", "command", "pause"),
                 "paused on this sidecar, until `mq-sidecar resume` or a restart.");
}

static int run_resume(struct call *call)
{
    return steer(call, json_pack("{ss}", "command", "resume"), "resumed.");
}

static int run_seek(struct call *call)
{
    const char *to = call_option(call, "to");
    if (!to)
        return call_misuse(call, "say where to go with --to");
    return steer(call, json_pack("{ssss}", "command", "seek", "to", to),
                 "seeking, once open deliveries have finished.");
}

static int run_breaker_open(struct call *call)
{
    return steer(call, json_pack("{sssb}", "command", "breaker", "open", true),
                 "the breaker is open on this sidecar, until `mq-sidecar breaker close` or a restart.");
}

static int run_breaker_close(struct call *call)
{
    return steer(call, json_pack("{sssb}", "command", "breaker", "open", false), "the breaker is closed.");
}

#define QUEUE_OPTION {"queue", "QUEUE", "Only this queue, named as `status` shows it.", 'q'}

static const struct command_option queue_options[] = {QUEUE_OPTION, {0}};

const struct command command_pause = {
    .name = "pause",
    .summary = "stop delivering on this sidecar",
    .details =
        "Open deliveries finish, and the leases are kept, so no other member takes the queues. A pause "
        "lasts until `resume` or a restart. Other sidecars of the group go on.",
    .flags = COMMAND_JSON | COMMAND_SUBSCRIPTION,
    .options = queue_options,
    .run = run_pause,
};

const struct command command_resume = {
    .name = "resume",
    .summary = "deliver again after a pause",
    .flags = COMMAND_JSON | COMMAND_SUBSCRIPTION,
    .options = queue_options,
    .run = run_resume,
};

const struct command command_seek = {
    .name = "seek",
    .summary = "move this sidecar's queues to another position",
    .details =
        "Each queue finishes its open deliveries, goes to the position and commits it. Going back repeats "
        "messages; going forward skips them for good. Open cases stay. Only the queues that this sidecar "
        "has are moved.\n"
        "  mq-sidecar seek --to '15m ago'\n"
        "  mq-sidecar seek --queue broker-a/2 --to 104200",
    .flags = COMMAND_JSON | COMMAND_SUBSCRIPTION,
    .options =
        (const struct command_option[]){
            {"to", "POSITION",
             "earliest, latest, a time such as 2031-05-04T12:30:00Z or '15m ago', or with --queue an "
             "offset."},
            QUEUE_OPTION,
            {0},
        },
    .run = run_seek,
};

const struct command command_breaker_open = {
    .name = "breaker open",
    .summary = "open the breaker by hand",
    .details = "It stays open, with no probes, until `breaker close` or a restart. This acts on one sidecar.",
    .flags = COMMAND_JSON | COMMAND_SUBSCRIPTION,
    .run = run_breaker_open,
};

const struct command command_breaker_close = {
    .name = "breaker close",
    .summary = "close the breaker by hand",
    .details = "Delivery goes on at once. If handlers still fail, the breaker opens again.",
    .flags = COMMAND_JSON | COMMAND_SUBSCRIPTION,
    .run = run_breaker_close,
};
