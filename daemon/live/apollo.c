#include "live/apollo.h"

#include "base/http_client.h"
#include "base/memory.h"
#include "base/sign.h"

#include <inttypes.h>
#include <stdlib.h>
#include <sys/param.h>

enum {
    FETCH_TIMEOUT_MS = 10000,
    POLL_TIMEOUT_MS = 90000, /* the server holds a poll for 60 s */
    MIN_ROUND_MS = 250,      /* against a proxy that answers polls at once */
    FIRST_RETRY_MS = 500,
    LAST_RETRY_MS = 15000,
    MAX_RELEASE_BYTES = 1 << 20,
};

struct apollo {
    struct clock *clock;
    const struct apollo_config *config;
    struct http_client *http;
    struct timer timer;
    size_t server; /* of config->url */
    int64_t round_started_ms, retry_ms;
    int64_t notification_id;
    char *messages; /* JSON from the last notification, so that no cache answers with an older release */
    char *release_key;
    bool answered, failing, unpublished;
    struct error failure;
    void (*on_release)(void *ctx, json_t *values);
    void *ctx;
};

/* Adds `prefix` and the escaped value to a path, unless the value is NULL. */
static void extend(char **target, const char *prefix, const char *value)
{
    if (!value)
        return;
    char *escaped = http_client_escape(value);
    char *longer = xprintf("%s%s%s", *target ? *target : "", prefix, escaped);
    free(escaped);
    free(*target);
    *target = longer;
}

static void get(struct apollo *apollo, const char *target, int64_t timeout_ms,
                void (*on_done)(void *ctx, const struct http_response *response))
{
    const struct apollo_config *config = apollo->config;
    const char *base = config->url.words[apollo->server];
    size_t base_size = strlen(base);
    while (base[base_size - 1] == '/')
        base_size--;
    char *url = xprintf("%.*s%s", (int)base_size, base, target);
    char *headers[3] = {0};
    if (config->secret) {
        int64_t now_ms = clock_unix_ms(apollo->clock);
        char *signed_text = xprintf("%" PRId64 "\n%s", now_ms, strchr(strstr(url, "//") + 2, '/'));
        char signature[SIGN_BYTES];
        sign_hmac(signature, SIGN_SHA1, span_of(config->secret), span_of(signed_text));
        headers[0] = xprintf("Timestamp: %" PRId64, now_ms);
        headers[1] = xprintf("Authorization: Apollo %s:%s", config->app_id, signature);
        free(signed_text);
    }
    http_client_start(apollo->http, &(struct http_request){.url = url,
                                                           .headers = (const char *const *)headers,
                                                           .timeout_ms = timeout_ms,
                                                           .max_bytes = MAX_RELEASE_BYTES,
                                                           .on_done = on_done,
                                                           .ctx = apollo});
    free(headers[0]);
    free(headers[1]);
    free(url);
}

static void fail(struct apollo *apollo, const struct http_response *response)
{
    struct error *failure = &apollo->failure;
    if (response->error)
        error_set(failure, "%s", response->error);
    else if (response->status == 401)
        error_set(failure, "HTTP 401: check the secret in [apollo], and that the clocks are within a minute");
    else if (response->status == 200)
        error_set(failure, "the answer is not that of an Apollo config service");
    else
        error_set(failure, "HTTP %d", response->status);
    error_wrap(failure, "%s", apollo->config->url.words[apollo->server]);
    if (!apollo->failing)
        log_warning("cannot follow Apollo; its last values stay in force", log_str("error", failure->text));
    apollo->failing = true;
    apollo->server = (apollo->server + 1) % apollo->config->url.count;
    if (clock_now_ms(apollo->clock) - apollo->round_started_ms > LAST_RETRY_MS)
        apollo->retry_ms = 0; /* it has waited enough: this may be a gateway that cuts long polls short */
    apollo->retry_ms = MIN(MAX(apollo->retry_ms * 2, FIRST_RETRY_MS), LAST_RETRY_MS);
    timer_after(&apollo->timer, apollo->retry_ms);
}

static bool read_notification(struct apollo *apollo, struct span body)
{
    json_t *list = json_loadb(body.data, body.size, 0, NULL);
    json_int_t id = 0;
    json_t *messages = NULL;
    bool ok = list && json_unpack(list, "[{s:I, s?o}]", "notificationId", &id, "messages", &messages) == 0;
    if (ok) {
        apollo->notification_id = id;
        free(apollo->messages);
        apollo->messages = json_is_object(messages) ? json_dumps(messages, JSON_COMPACT) : NULL;
    }
    json_decref(list);
    return ok;
}

/* Fetches even after a 304, in case a notification was lost. */
static void on_polled(void *ctx, const struct http_response *response)
{
    struct apollo *apollo = ctx;
    if (response->status == 304 || (response->status == 200 && read_notification(apollo, response->body))) {
        apollo->retry_ms = 0;
        timer_at(&apollo->timer, apollo->round_started_ms + MIN_ROUND_MS);
    } else {
        fail(apollo, response);
    }
}

static void start_poll(struct apollo *apollo)
{
    const struct apollo_config *config = apollo->config;
    json_t *known = json_pack("[{s:s, s:I}]", "namespaceName", config->namespace, "notificationId",
                              (json_int_t)apollo->notification_id);
    char *notifications = json_dumps(known, JSON_COMPACT);
    char *target = NULL;
    extend(&target, "/notifications/v2?appId=", config->app_id);
    extend(&target, "&cluster=", config->cluster);
    extend(&target, "&notifications=", notifications);
    get(apollo, target, POLL_TIMEOUT_MS, on_polled);
    free(target);
    free(notifications);
    json_decref(known);
}

static bool read_release(struct apollo *apollo, struct span body)
{
    json_t *release = json_loadb(body.data, body.size, 0, NULL);
    json_t *values = json_object_get(release, "configurations");
    bool ok = json_is_object(values);
    if (ok) {
        const char *key = json_string_value(json_object_get(release, "releaseKey"));
        free(apollo->release_key);
        apollo->release_key = key ? xstrdup(key) : NULL;
        apollo->on_release(apollo->ctx, values);
    }
    json_decref(release);
    return ok;
}

static void on_fetched(void *ctx, const struct http_response *response)
{
    struct apollo *apollo = ctx;
    int status = response->status;
    if (status != 304 && status != 404 && !(status == 200 && read_release(apollo, response->body))) {
        fail(apollo, response);
        return;
    }
    if (apollo->failing || !apollo->answered)
        log_info("following Apollo", log_str("url", apollo->config->url.words[apollo->server]));
    apollo->answered = true;
    apollo->failing = false;
    apollo->unpublished = status == 404;
    start_poll(apollo);
}

static void on_round_due(void *ctx)
{
    struct apollo *apollo = ctx;
    apollo->round_started_ms = clock_now_ms(apollo->clock);
    char *target = NULL;
    extend(&target, "/configs/", apollo->config->app_id);
    extend(&target, "/", apollo->config->cluster);
    extend(&target, "/", apollo->config->namespace);
    extend(&target, "?releaseKey=", apollo->release_key);
    extend(&target, apollo->release_key ? "&messages=" : "?messages=", apollo->messages);
    get(apollo, target, FETCH_TIMEOUT_MS, on_fetched);
    free(target);
}

struct apollo *apollo_new(struct loop *loop, const struct apollo_config *config,
                          void (*on_release)(void *ctx, json_t *values), void *ctx)
{
    struct apollo *apollo = xmalloc(sizeof *apollo);
    *apollo = (struct apollo){.clock = &loop->clock,
                              .config = config,
                              .http = http_client_new(loop),
                              .notification_id = -1,
                              .on_release = on_release,
                              .ctx = ctx};
    timer_init(&apollo->timer, &loop->clock, on_round_due, apollo);
    timer_after(&apollo->timer, 0);
    return apollo;
}

void apollo_free(struct apollo *apollo)
{
    if (!apollo)
        return;
    timer_stop(&apollo->timer);
    http_client_free(apollo->http);
    free(apollo->messages);
    free(apollo->release_key);
    free(apollo);
}

const char *apollo_state(const struct apollo *apollo)
{
    return apollo->failing ? "unreachable" : apollo->answered ? "connected" : "connecting";
}

const char *apollo_error(const struct apollo *apollo)
{
    if (apollo->failing)
        return apollo->failure.text;
    return apollo->unpublished ? "HTTP 404: nothing is published under this app_id, cluster and namespace"
                               : NULL;
}
