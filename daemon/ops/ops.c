#include "ops/ops.h"

#include "base/memory.h"
#include "ops/admin.h"
#include "ops/control.h"
#include "ops/http.h"
#include "ops/metrics.h"
#include "ops/page.h"
#include "ops/status.h"
#include "ops/timeline.h"

#include <event2/buffer.h>
#include <event2/http.h>
#include <stdlib.h>

struct ops {
    struct view view;
    bool stopping;
    struct admin *admin;
    struct http *http;
    struct timeline *timeline;
};

static struct http_reply say(struct evbuffer *body, int status, const char *text)
{
    evbuffer_add_printf(body, "%s\n", text);
    return (struct http_reply){status, "text/plain"};
}

static struct http_reply on_http(void *ctx, const char *path, struct evbuffer *body)
{
    struct ops *ops = ctx;
    struct http_reply reply = {HTTP_OK, "application/json"};
    struct span file;
    /* Neither probe looks at apps or the broker: a native sidecar must be ready before its app is started. */
    if (strcmp(path, "/healthz") == 0)
        return say(body, HTTP_OK, "ok");
    if (strcmp(path, "/readyz") == 0)
        return ops->stopping ? say(body, HTTP_SERVUNAVAIL, "stopping") : say(body, HTTP_OK, "ok");
    if (strcmp(path, "/metrics") == 0) {
        metrics_write(&ops->view, body);
        reply.type = "text/plain; version=0.0.4; charset=utf-8";
    } else if (strcmp(path, "/status.json") == 0) {
        status_write(&ops->view, body);
    } else if (strcmp(path, "/timeline.json") == 0) {
        timeline_write(ops->timeline, body);
    } else if (page_find(path, &file, &reply.type)) {
        evbuffer_add(body, file.data, file.size);
    } else {
        return say(body, HTTP_NOTFOUND, "not found; try /, /metrics, /status.json, /healthz or /readyz");
    }
    return reply;
}

static void on_admin(void *ctx, struct span request, struct evbuffer *reply)
{
    struct ops *ops = ctx;
    control_answer(&ops->view, request, reply);
}

static bool serve_http(struct ops *ops, const char *address, struct error *err)
{
    struct error cause;
    ops->http = http_new(ops->view.daemon.loop, address, on_http, ops, &cause);
    if (!ops->http)
        return error_set(
            err, "cannot listen on http = %s: %s; set `http` in [sidecar] to another address, or to off",
            address, cause.text);
    ops->view.http = http_address(ops->http);
    log_info("serving HTTP", log_str("address", ops->view.http));
    ops->timeline = timeline_new(&ops->view.daemon.loop->clock, ops->view.daemon.engine);
    return true;
}

struct ops *ops_new(const struct ops_setup *setup, struct error *err)
{
    struct ops *ops = xmalloc(sizeof *ops);
    *ops = (struct ops){.view = {.daemon = *setup, .started_ms = clock_now_ms(&setup->loop->clock)}};
    const char *address = setup->config->sidecar.http;
    ops->admin = admin_new(setup->loop, setup->config->sidecar.state_dir, on_admin, ops, err);
    if (ops->admin && (!address || serve_http(ops, address, err)))
        return ops;
    ops_free(ops);
    return NULL;
}

void ops_stopping(struct ops *ops)
{
    ops->stopping = true;
}

void ops_free(struct ops *ops)
{
    if (!ops)
        return;
    timeline_free(ops->timeline);
    http_free(ops->http);
    admin_free(ops->admin);
    free(ops);
}
