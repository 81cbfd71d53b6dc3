#include "ops/control.h"

#include "base/memory.h"
#include "config/value.h"
#include "core/engine.h"
#include "ops/admin.h"
#include "ops/json_writer.h"
#include "ops/status.h"

#include <jansson.h>
#include <stdlib.h>

/* Text that was not given is NULL. */
struct admin_request {
    const char *command, *subscription, *queue, *to, *id;
    int open; /* -1 if not given */
};

static void on_subscription(void *names, const struct subscription_report *report)
{
    word_list_add(names, span_of(report->config->name));
}

/* The daemon's subscriptions decide this, since the caller's file may not be the one in force. */
static bool choose_subscription(struct admin_request *request, const struct word_list *names,
                                struct error *err)
{
    if (!request->subscription && names->count == 1)
        request->subscription = names->words[0];
    for (size_t i = 0; request->subscription && i < names->count; i++) {
        if (strcasecmp(request->subscription, names->words[i]) == 0)
            return true;
    }
    char *known = word_list_join(names, ", ");
    if (request->subscription)
        error_set(err, "the daemon has no subscription %.200s; it has: %s", request->subscription, known);
    else
        error_set(err, "choose a subscription with -s; the daemon has: %s", known);
    free(known);
    return false;
}

static bool seek(const struct view *view, const struct admin_request *request, size_t *count,
                 struct error *err)
{
    struct position position;
    if (!value_position(request->to, clock_unix_ms(&view->daemon.loop->clock), &position, err))
        return error_wrap(err, "--to %.100s", request->to);
    if (position.kind == POSITION_OFFSET && !request->queue)
        return error_set(err, "each queue has its own offsets, so name one with --queue");
    return engine_seek(view->daemon.engine, request->subscription, request->queue, position, count, err);
}

static bool is(const struct admin_request *request, const char *command)
{
    return strcmp(request->command, command) == 0;
}

static bool is_change(const struct admin_request *request)
{
    return is(request, "pause") || is(request, "resume") || (is(request, "seek") && request->to) ||
           (is(request, "breaker") && request->open >= 0);
}

static bool apply(const struct view *view, const struct admin_request *request, size_t *count,
                  struct error *err)
{
    if (is(request, "seek"))
        return seek(view, request, count, err);
    if (is(request, "breaker"))
        return engine_set_breaker(view->daemon.engine, request->subscription, request->open, err);
    return engine_pause(view->daemon.engine, request->subscription, request->queue, is(request, "pause"),
                        err);
}

static bool change(const struct view *view, struct admin_request request, struct evbuffer *reply,
                   struct error *err)
{
    struct word_list names = {0};
    size_t count = 0;
    engine_report(view->daemon.engine, on_subscription, &names);
    bool done = choose_subscription(&request, &names, err) && apply(view, &request, &count, err);
    if (done) {
        const char *side = request.open ? "open" : "close";
        log_info("operator command", log_str("command", request.command),
                 log_str("subscription", request.subscription), log_str("queue", request.queue),
                 log_str("to", is(&request, "breaker") ? side : request.to));
        struct json_writer *json = json_writer_new(reply);
        json_write_text(json, "subscription", request.subscription);
        if (is(&request, "seek"))
            json_write_int(json, "queues", (int64_t)count);
        json_writer_free(json);
    }
    word_list_clear(&names);
    return done;
}

static bool answer(const struct view *view, json_t *json, struct evbuffer *reply, struct error *err)
{
    struct admin_request request = {.open = -1};
    json_error_t cause;
    if (!json)
        return error_set(err, "the request is not JSON");
    if (json_unpack_ex(json, &cause, JSON_STRICT, "{s:s s?s s?s s?s s?s s?b}", "command", &request.command,
                       "subscription", &request.subscription, "queue", &request.queue, "to", &request.to,
                       "id", &request.id, "open", &request.open) != 0)
        return error_set(err, "the request is malformed: %s", cause.text);
    if (is_change(&request))
        return change(view, request, reply, err);
    if (is(&request, "status"))
        status_write(view, reply);
    else if (is(&request, "trace") && request.id)
        status_write_history(view->daemon.engine, span_of(request.id), reply);
    else
        return error_set(err, "the daemon, version " VERSION ", does not know this request");
    return true;
}

void control_answer(const struct view *view, struct span line, struct evbuffer *reply)
{
    struct error err;
    json_t *json = json_loadb(line.data, line.size, JSON_REJECT_DUPLICATES, NULL);
    if (!answer(view, json, reply, &err))
        admin_write_error(reply, err.text);
    json_decref(json);
}
