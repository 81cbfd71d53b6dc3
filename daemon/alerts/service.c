#include "alerts/service.h"

#include "base/memory.h"
#include "base/sign.h"

#include <inttypes.h>
#include <stdlib.h>

enum {
    MINUTE_MS = 60000,
    WECOM_TEXT_BYTES = 2048,
    /* As much as anyone reads. The others' limits are 20,000 and up, JSON escapes included. */
    TEXT_BYTES = 4000,
    MAX_CAUSE_BYTES = 48,
};

static const struct {
    struct pace_limits limits;
    enum markup markup;
    size_t text_bytes;
    const char *code_field; /* where a 200 says whether it worked */
} services[] = {
    [ALERT_JSON] = {{1000, 1000}},
    [ALERT_WECOM] = {{3000, MINUTE_MS}, MARKUP_LOOKALIKES, WECOM_TEXT_BYTES, "errcode"},
    [ALERT_DINGTALK] = {{3000, MINUTE_MS}, MARKUP_LOOKALIKES, TEXT_BYTES, "errcode"},
    [ALERT_FEISHU] = {{1000, MINUTE_MS}, MARKUP_LOOKALIKES, TEXT_BYTES, "code"},
    [ALERT_SLACK] = {{1000, MINUTE_MS}, MARKUP_ENTITIES, TEXT_BYTES},
};

static const struct {
    enum alert_format format;
    int code;
    const char *meaning;
    int ban_ms;
} refusals[] = {
    {ALERT_WECOM, 45009, "the robot's rate limit is used up", MINUTE_MS},
    {ALERT_WECOM, 93000, "the URL's key is not valid"},
    {ALERT_DINGTALK, 130101, "the robot's rate limit is used up", 10 * MINUTE_MS},
    {ALERT_DINGTALK, 310000, "check the robot's secret, keyword and IP list, and this machine's clock"},
    {ALERT_FEISHU, 11232, "the robot's rate limit is used up", MINUTE_MS},
    {ALERT_FEISHU, 19021, "check the robot's secret, and this machine's clock"},
};

struct pace_limits service_limits(enum alert_format format)
{
    return services[format].limits;
}

static char *sign_dingtalk_url(const struct alert_config *config, int64_t unix_ms)
{
    char signature[SIGN_BYTES];
    char *message = xprintf("%" PRId64 "\n%s", unix_ms, config->secret);
    char *escaped =
        http_client_escape(sign_hmac(signature, SIGN_SHA256, span_of(config->secret), span_of(message)));
    char *url = xprintf("%s%ctimestamp=%" PRId64 "&sign=%s", config->url,
                        strchr(config->url, '?') ? '&' : '?', unix_ms, escaped);
    free(escaped);
    free(message);
    return url;
}

/* Feishu signs an empty message, and has the time in the key. */
static void sign_feishu_body(json_t *body, const char *secret, int64_t unix_ms)
{
    char signature[SIGN_BYTES];
    char *key = xprintf("%" PRId64 "\n%s", unix_ms / 1000, secret);
    json_object_set_new(body, "timestamp", json_sprintf("%" PRId64, unix_ms / 1000));
    json_object_set_new(body, "sign", json_string(sign_hmac(signature, SIGN_SHA256, span_of(key), SPAN(""))));
    free(key);
}

static json_t *chat_body(enum alert_format format, const struct digest *digest, const struct sender *sender)
{
    char *text = render_text(digest, sender, services[format].markup, services[format].text_bytes);
    json_t *body = NULL;
    if (format == ALERT_SLACK)
        body = json_pack("{s:s, s:b, s:b, s:b}", "text", text, "mrkdwn", 0, "unfurl_links", 0, "unfurl_media",
                         0);
    else if (format == ALERT_FEISHU)
        body = json_pack("{s:s, s:{s:s}}", "msg_type", "text", "content", "text", text);
    else
        body = json_pack("{s:s, s:{s:s}}", "msgtype", "text", "text", "content", text);
    free(text);
    return body;
}

struct post service_post(const struct alert_config *config, const struct digest *digest,
                         const struct sender *sender, int64_t unix_ms)
{
    enum alert_format format = config->format;
    json_t *body = format == ALERT_JSON ? render_json(digest, sender) : chat_body(format, digest, sender);
    if (config->secret && format == ALERT_FEISHU)
        sign_feishu_body(body, config->secret, unix_ms);
    struct post post = {.url = config->secret && format == ALERT_DINGTALK ? sign_dingtalk_url(config, unix_ms)
                                                                          : xstrdup(config->url),
                        .body = json_dumps(body, JSON_COMPACT)};
    json_decref(body);
    return post;
}

static bool read_code(enum alert_format format, struct span body, int64_t *code)
{
    if (!services[format].code_field)
        return false;
    json_t *answer = json_loadb(body.data, body.size, 0, NULL);
    json_t *field = json_object_get(answer, services[format].code_field);
    *code = json_integer_value(field);
    bool found = json_is_integer(field);
    json_decref(answer);
    return found;
}

static bool explain_code(enum alert_format format, int64_t code, int64_t *ban_ms, struct error *err)
{
    error_set(err, "%s %" PRId64, services[format].code_field, code);
    for (size_t i = 0; i < ARRAY_COUNT(refusals); i++) {
        if (refusals[i].format == format && refusals[i].code == code) {
            error_set(err, "%s: %s", err->text, refusals[i].meaning);
            *ban_ms = *ban_ms ? *ban_ms : refusals[i].ban_ms;
        }
    }
    return false;
}

bool service_accepted(enum alert_format format, const struct http_response *response, int64_t *ban_ms,
                      struct error *err)
{
    struct span body = response->body;
    *ban_ms = response->status == 429 && !response->retry_after_ms ? MINUTE_MS : response->retry_after_ms;
    if (response->error)
        return error_set(err, "%s", response->error);
    int64_t code = 0;
    bool has_code = read_code(format, body, &code);
    if (has_code && code)
        return explain_code(format, code, ban_ms, err);
    if (response->status / 100 != 2) {
        bool is_cause = format == ALERT_SLACK && body.size && body.size <= MAX_CAUSE_BYTES &&
                        strspn(body.data, "abcdefghijklmnopqrstuvwxyz_") == body.size;
        return error_set(err, "HTTP %d%s%s", response->status, is_cause ? ": " : "",
                         is_cause ? body.data : "");
    }
    return has_code || !services[format].code_field ||
           error_set(err, "the answer has no %s; check url and format", services[format].code_field);
}
