#include "base/http_client.h"

#include "base/memory.h"

#include <curl/curl.h>
#include <event2/event.h>
#include <event2/http.h>
#include <stdlib.h>

enum { DEFAULT_TIMEOUT_MS = 10000, CONNECT_TIMEOUT_MS = 10000, DEFAULT_MAX_BYTES = 64 * 1024 };

struct http_call {
    struct http_client *client;
    CURL *easy;
    struct curl_slist *headers;
    char *body;
    size_t size, max_bytes;
    void (*on_done)(void *ctx, const struct http_response *response);
    void *ctx;
    LIST_ENTRY(http_call) link;
};

struct http_client {
    struct loop *loop;
    CURLM *multi;
    struct timer timer;
    LIST_HEAD(, http_call) calls;
};

static void call_detach(struct http_call *call)
{
    LIST_REMOVE(call, link);
    curl_multi_remove_handle(call->client->multi, call->easy);
}

static void call_free(struct http_call *call)
{
    curl_easy_cleanup(call->easy);
    curl_slist_free_all(call->headers);
    free(call->body);
    free(call);
}

/* libcurl's detailed messages can quote the URL, so only its fixed ones are used. */
static char *describe_failure(const struct http_call *call, CURLcode result)
{
    if (result == CURLE_WRITE_ERROR)
        return xprintf("the response is larger than the limit of %zu bytes", call->max_bytes);
    long cause = 0;
    curl_easy_getinfo(call->easy, CURLINFO_OS_ERRNO, &cause);
    return cause ? xprintf("%s (%s)", curl_easy_strerror(result), strerror((int)cause))
                 : xstrdup(curl_easy_strerror(result));
}

static void call_finish(struct http_call *call, CURLcode result)
{
    long status = 0;
    curl_off_t retry_after_s = 0;
    curl_easy_getinfo(call->easy, CURLINFO_RESPONSE_CODE, &status);
    curl_easy_getinfo(call->easy, CURLINFO_RETRY_AFTER, &retry_after_s);
    char *error = result == CURLE_OK ? NULL : describe_failure(call, result);
    struct http_response response = {.error = error, .body = SPAN("")};
    if (!error) {
        response.status = (int)status;
        response.body = call->body ? (struct span){call->body, call->size} : SPAN("");
        response.retry_after_ms = retry_after_s > 0 && retry_after_s < INT32_MAX ? retry_after_s * 1000 : 0;
    }
    call_detach(call);
    call->on_done(call->ctx, &response);
    call_free(call);
    free(error);
}

static void drive(struct http_client *client, curl_socket_t fd, int ready)
{
    int count = 0;
    curl_multi_socket_action(client->multi, fd, ready, &count);
    for (CURLMsg *done; (done = curl_multi_info_read(client->multi, &count));) {
        char *call = NULL;
        curl_easy_getinfo(done->easy_handle, CURLINFO_PRIVATE, &call);
        call_finish((void *)call, done->data.result);
    }
}

static void on_timer(void *ctx)
{
    drive(ctx, CURL_SOCKET_TIMEOUT, 0);
}

static void on_ready(evutil_socket_t fd, short what, void *ctx)
{
    drive(ctx, fd, (what & EV_READ ? CURL_CSELECT_IN : 0) | (what & EV_WRITE ? CURL_CSELECT_OUT : 0));
}

static int on_socket_wanted(CURL *easy, curl_socket_t fd, int what, void *ctx, void *socket_ctx)
{
    struct http_client *client = ctx;
    struct event *event = NULL;
    if (socket_ctx)
        event_free(socket_ctx);
    if (what != CURL_POLL_REMOVE) {
        int wanted = (what & CURL_POLL_IN ? EV_READ : 0) | (what & CURL_POLL_OUT ? EV_WRITE : 0);
        event = event_new(client->loop->base, fd, (short)(wanted | EV_PERSIST), on_ready, client);
        event_add(event, NULL);
    }
    curl_multi_assign(client->multi, fd, event);
    return 0;
}

static int on_timer_wanted(CURLM *multi, long delay_ms, void *ctx)
{
    struct http_client *client = ctx;
    if (delay_ms < 0)
        timer_stop(&client->timer);
    else /* One more, so that it never fires within this turn, nor early by libcurl's finer clock. */
        timer_after(&client->timer, delay_ms + 1);
    return 0;
}

static size_t on_body(char *data, size_t one, size_t size, void *ctx)
{
    struct http_call *call = ctx;
    if (size > call->max_bytes - call->size)
        return 0;
    call->body = xrealloc(call->body, call->size + size + 1);
    memcpy(call->body + call->size, data, size);
    call->size += size;
    call->body[call->size] = '\0';
    return size;
}

struct http_client *http_client_new(struct loop *loop)
{
    struct http_client *client = xcalloc(1, sizeof *client);
    client->loop = loop;
    timer_init(&client->timer, &loop->clock, on_timer, client);
    return client;
}

void http_client_free(struct http_client *client)
{
    if (!client)
        return;
    for (struct http_call *call = LIST_FIRST(&client->calls), *next; call; call = next) {
        next = LIST_NEXT(call, link);
        http_client_cancel(call);
    }
    if (client->multi) {
        curl_multi_cleanup(client->multi);
        curl_global_cleanup();
    }
    timer_stop(&client->timer);
    free(client);
}

static void start_curl(struct http_client *client)
{
    curl_global_init(CURL_GLOBAL_DEFAULT);
    client->multi = curl_multi_init();
    curl_multi_setopt(client->multi, CURLMOPT_SOCKETFUNCTION, on_socket_wanted);
    curl_multi_setopt(client->multi, CURLMOPT_SOCKETDATA, client);
    curl_multi_setopt(client->multi, CURLMOPT_TIMERFUNCTION, on_timer_wanted);
    curl_multi_setopt(client->multi, CURLMOPT_TIMERDATA, client);
}

static void set_policy(CURL *easy)
{
    curl_easy_setopt(easy, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(easy, CURLOPT_USERAGENT, "mq-sidecar/" VERSION);
    curl_easy_setopt(easy, CURLOPT_CONNECTTIMEOUT_MS, (long)CONNECT_TIMEOUT_MS);
#if CURL_AT_LEAST_VERSION(7, 87, 0)
    curl_easy_setopt(easy, CURLOPT_PROTOCOLS_STR, "http,https");
    /* Without this, giving up on a slow name look-up blocks the loop until the look-up ends. */
    curl_easy_setopt(easy, CURLOPT_QUICK_EXIT, 1L);
#else
    curl_easy_setopt(easy, CURLOPT_PROTOCOLS, (long)(CURLPROTO_HTTP | CURLPROTO_HTTPS));
#endif
    /* With a directory as well as a bundle, libcurl parses the whole bundle again for each connection. */
    curl_easy_setopt(easy, CURLOPT_CAPATH, NULL);
    const char *bundle = getenv("SSL_CERT_FILE");
    if (bundle && *bundle)
        curl_easy_setopt(easy, CURLOPT_CAINFO, bundle);
}

struct http_call *http_client_start(struct http_client *client, const struct http_request *request)
{
    if (!client->multi)
        start_curl(client);
    struct http_call *call = xmalloc(sizeof *call);
    *call = (struct http_call){.client = client,
                               .easy = curl_easy_init(),
                               .headers = curl_slist_append(NULL, "Expect:"),
                               .max_bytes = request->max_bytes ? request->max_bytes : DEFAULT_MAX_BYTES,
                               .on_done = request->on_done,
                               .ctx = request->ctx};
    for (const char *const *header = request->headers; header && *header; header++)
        call->headers = curl_slist_append(call->headers, *header);

    CURL *easy = call->easy;
    set_policy(easy);
    curl_easy_setopt(easy, CURLOPT_URL, request->url);
    curl_easy_setopt(easy, CURLOPT_HTTPHEADER, call->headers);
    curl_easy_setopt(easy, CURLOPT_TIMEOUT_MS,
                     (long)(request->timeout_ms ? request->timeout_ms : DEFAULT_TIMEOUT_MS));
    curl_easy_setopt(easy, CURLOPT_WRITEFUNCTION, on_body);
    curl_easy_setopt(easy, CURLOPT_WRITEDATA, call);
    curl_easy_setopt(easy, CURLOPT_PRIVATE, call);
    if (request->body.data) {
        curl_easy_setopt(easy, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)request->body.size);
        curl_easy_setopt(easy, CURLOPT_COPYPOSTFIELDS, request->body.data);
    }
    LIST_INSERT_HEAD(&client->calls, call, link);
    curl_multi_add_handle(client->multi, easy);
    return call;
}

void http_client_cancel(struct http_call *call)
{
    if (!call)
        return;
    call_detach(call);
    call_free(call);
}

char *http_client_escape(const char *text)
{
    return evhttp_uriencode(text, -1, 0);
}
