/* The `forward` command: an HTTP POST for each message. */
#include "base/memory.h"
#include "base/text.h"
#include "cli/app/fields.h"
#include "cli/app/socket_app.h"
#include "config/address.h"

#include <curl/curl.h>
#include <pthread.h>
#include <stdio.h>

enum {
    COMMON_SERVER_HEADER_BYTES = 8 * 1024, /* many servers refuse more */
    MAX_HEADER_BYTES = 512 * 1024,         /* libcurl cannot build a request head of 1 MiB */
    /* Below the keep-alive timeout of common servers, so that they do not close a connection as we reuse it.
     */
    MAX_IDLE_CONNECTION_S = 1,
    REASON_BYTES = 300,
    MAX_RETRY_AFTER_S = 3600,
};

struct forward {
    const struct call *call;
    const char *url;
    const char *content_type;
    pthread_mutex_t lock;
    CURL *idle[2 * MQ_MAX_CONCURRENCY]; /* each keeps its connection open */
    size_t idle_count;
};

struct exchange {
    struct mq_delivery *delivery;
    struct curl_slist *headers;
    size_t header_bytes;
    bool is_request_sent;
    char start[REASON_BYTES]; /* of the response's body */
    size_t start_size;
};

/* Percent-encodes `reserved` and what a header cannot hold, so that a message's text stays one value. */
static void add_header(struct exchange *exchange, const char *prefix, const char *name, struct span value,
                       const char *reserved)
{
    char *line = xmalloc(strlen(prefix) + strlen(name) + sizeof ": " + 3 * value.size);
    /* "Name;" is libcurl's notation for an empty value. */
    char *end = stpcpy(stpcpy(stpcpy(line, prefix), name), value.size ? ": " : ";");
    end = fields_percent_encode(end, value, reserved);
    *end = '\0';
    exchange->header_bytes += (size_t)(end - line) + strlen("\r\n");
    if (exchange->header_bytes <= MAX_HEADER_BYTES)
        exchange->headers = curl_slist_append(exchange->headers, line);
    free(line);
}

static void on_field(void *ctx, const struct field *field)
{
    bool is_encoded = field->kind == FIELD_TRACE || field->kind == FIELD_REPEATED;
    if (field->value.size || field->kind == FIELD_PROPERTY)
        add_header(ctx, field->kind == FIELD_TRACE ? "" : "Mq-", field->name, field->value,
                   is_encoded ? "" : " %");
}

static void build_headers(const struct forward *forward, struct exchange *exchange,
                          const struct mq_message *message)
{
    exchange->headers = curl_slist_append(curl_slist_append(NULL, "Expect:"), forward->content_type);
    add_header(exchange, "", "Idempotency-Key", span_of(message->id), " %");
    fields_visit(forward->call, exchange->delivery, message, on_field, exchange);
}

static size_t on_body(char *bytes, size_t one, size_t size, void *ctx)
{
    struct exchange *exchange = ctx;
    size_t room = sizeof exchange->start - exchange->start_size;
    size_t kept = size < room ? size : room;
    memcpy(exchange->start + exchange->start_size, bytes, kept);
    exchange->start_size += kept;
    return size;
}

/* Runs once there is a connection, before each transmission. When a reused connection closes with no
 * response, libcurl would transmit the request again, although the server may have started on it. */
static int on_before_request(void *ctx, char *remote_ip, char *local_ip, int remote_port, int local_port)
{
    struct exchange *exchange = ctx;
    if (exchange->is_request_sent || mq_cancelled(exchange->delivery))
        return CURL_PREREQFUNC_ABORT;
    exchange->is_request_sent = true;
    return CURL_PREREQFUNC_OK;
}

/* Most servers run a handler to its end even if the client disconnects. So a cancelled request stays open,
 * and its key busy, until the server responds or closes it. At exit the sidecar is gone and gets no answer.
 */
static int on_progress(void *ctx, curl_off_t down_total, curl_off_t down, curl_off_t up_total, curl_off_t up)
{
    const struct exchange *exchange = ctx;
    return mq_cancelled(exchange->delivery) && (!exchange->is_request_sent || socket_app_leaving());
}

static CURL *take_handle(struct forward *forward)
{
    pthread_mutex_lock(&forward->lock);
    CURL *curl = forward->idle_count ? forward->idle[--forward->idle_count] : NULL;
    pthread_mutex_unlock(&forward->lock);
    if (curl)
        return curl;
    curl = curl_easy_init();
    if (!curl)
        return NULL;
    curl_easy_setopt(curl, CURLOPT_URL, forward->url);
    curl_easy_setopt(curl, CURLOPT_PROXY, ""); /* the handler is local, whatever $http_proxy says */
    curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(curl, CURLOPT_USERAGENT, "mq-sidecar/" VERSION);
    curl_easy_setopt(curl, CURLOPT_MAXAGE_CONN, (long)MAX_IDLE_CONNECTION_S);
    curl_easy_setopt(curl, CURLOPT_TCP_KEEPALIVE, 1L); /* ends a request whose server's host is gone */
    curl_easy_setopt(curl, CURLOPT_PREREQFUNCTION, on_before_request);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, on_body);
    curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, on_progress);
    curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);
    return curl;
}

static void return_handle(struct forward *forward, CURL *curl)
{
    pthread_mutex_lock(&forward->lock);
    forward->idle[forward->idle_count++] = curl;
    pthread_mutex_unlock(&forward->lock);
}

/* A server that refuses large headers often responds with a bare 400, or closes the connection. */
static void set_reason(const struct exchange *exchange, const char *summary, const char *detail)
{
    char size_note[64] = "";
    if (exchange->header_bytes > COMMON_SERVER_HEADER_BYTES)
        (void)snprintf(size_note, sizeof size_note, " (the request had %zu bytes of headers)",
                       exchange->header_bytes);
    mq_retry(exchange->delivery, "%s%s%s%s", summary, size_note, *detail ? ": " : "", detail);
}

static enum mq_result answer_failure(const struct forward *forward, CURLcode code,
                                     const struct exchange *exchange)
{
    const char *cause = curl_easy_strerror(code);
    if (code == CURLE_ABORTED_BY_CALLBACK)
        cause = mq_cancelled(exchange->delivery) ? "the delivery was cancelled"
                                                 : "the server closed the connection";
    call_note(forward->call, "no response: %s", cause);
    set_reason(exchange, "no HTTP response", cause);
    /* Once the request is out, it may be this message that brought the server down. */
    return exchange->is_request_sent || code == CURLE_ABORTED_BY_CALLBACK ? MQ_RETRY : MQ_UNAVAILABLE;
}

/* Only 422 rejects: a wrong path or credential gives every message a 4xx, and that must trip the breaker. */
static enum mq_result answer_status(CURL *curl, const struct exchange *exchange)
{
    long status = 0;
    curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &status);
    if (status / 100 == 2)
        return MQ_ACK;
    curl_off_t delay_s = 0;
    curl_easy_getinfo(curl, CURLINFO_RETRY_AFTER, &delay_s);
    if (delay_s > 0)
        mq_set_retry_delay(exchange->delivery,
                           1000 * (uint32_t)(delay_s < MAX_RETRY_AFTER_S ? delay_s : MAX_RETRY_AFTER_S));
    char *said = text_printable((struct span){exchange->start, exchange->start_size}, REASON_BYTES);
    char summary[32];
    (void)snprintf(summary, sizeof summary, "HTTP %ld", status);
    set_reason(exchange, summary, said);
    free(said);
    if (status == 422)
        return MQ_REJECT;
    return status == 429 || status == 503 ? MQ_UNAVAILABLE : MQ_RETRY;
}

static enum mq_result post_message(struct forward *forward, struct exchange *exchange, struct mq_bytes body)
{
    if (exchange->header_bytes > MAX_HEADER_BYTES)
        return mq_reject(exchange->delivery,
                         "the message needs %zu bytes of HTTP headers, and the limit is %d; --omit-property "
                         "leaves a property out",
                         exchange->header_bytes, MAX_HEADER_BYTES);
    CURL *curl = take_handle(forward);
    if (!curl)
        return mq_unavailable(exchange->delivery, "cannot set up an HTTP request");
    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, exchange->headers);
    curl_easy_setopt(curl, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)body.size);
    curl_easy_setopt(curl, CURLOPT_POSTFIELDS, body.data);
    curl_easy_setopt(curl, CURLOPT_PREREQDATA, exchange);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, exchange);
    curl_easy_setopt(curl, CURLOPT_XFERINFODATA, exchange);
    CURLcode code = curl_easy_perform(curl);
    enum mq_result result =
        code == CURLE_OK ? answer_status(curl, exchange) : answer_failure(forward, code, exchange);
    return_handle(forward, curl);
    return result;
}

static enum mq_result on_message(void *ctx, struct mq_delivery *delivery, const struct mq_message *message)
{
    struct exchange exchange = {.delivery = delivery};
    build_headers(ctx, &exchange, message);
    enum mq_result result = post_message(ctx, &exchange, message->body);
    curl_slist_free_all(exchange.headers);
    return result;
}

static int run(struct call *call)
{
    struct error err;
    if (!address_check_url(call->operands[0], &err))
        return call_misuse(call, "the URL must look like http://127.0.0.1:8080/orders");
    const char *type = call_option(call, "content-type");
    if (type && (!*type || strpbrk(type, "\r\n")))
        return call_misuse(call, "--content-type must look like text/plain");
    if (curl_global_init(CURL_GLOBAL_DEFAULT) != CURLE_OK)
        return call_fail(call, "cannot set up libcurl");
    char *content_type = xprintf("Content-Type: %s", type ? type : "application/json");
    struct forward forward = {.call = call,
                              .url = call->operands[0],
                              .content_type = content_type,
                              .lock = PTHREAD_MUTEX_INITIALIZER};
    int status = socket_app_run(call, &(struct socket_app){.handle = on_message, .ctx = &forward});
    for (size_t i = 0; i < forward.idle_count; i++)
        curl_easy_cleanup(forward.idle[i]);
    free(content_type);
    curl_global_cleanup();
    return status;
}

const struct command command_forward = {
    .name = "forward",
    .operands = "URL",
    .min_operands = 1,
    .max_operands = 1,
    .summary = "post each message to a local HTTP handler",
    .details =
        "Connects to a running daemon as an app. Each POST carries the body, the message's id as "
        "Idempotency-Key, and Mq-Topic, Mq-Queue, Mq-Offset, Mq-Key, Mq-Record-Key, Mq-Tag, Mq-Tombstone, "
        "Mq-Attempt, Mq-Replay, Mq-Lease-Epoch and Mq-Property-NAME, percent-encoded.\n"
        "A 2xx acks the message and 422 rejects it. 429, 503 and a failure to connect say that the "
        "service is down. Anything else retries it, after Retry-After if that is given. Past the "
        "deadline a request stays open until the server ends it, and a 2xx is then a late ack.",
    .flags = COMMAND_SUBSCRIPTION,
    .options = (const struct command_option[]){SOCKET_APP_OPTIONS,
                                               {"content-type", "TYPE",
                                                "The bodies' Content-Type; application/json by default."},
                                               {0}},
    .run = run,
};
