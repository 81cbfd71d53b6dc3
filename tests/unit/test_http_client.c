/* Against a server of the test's own, on the same loop. */
#include "base/http_client.h"
#include "base/memory.h"
#include "unit/unit.h"

#include <arpa/inet.h>
#include <event2/buffer.h>
#include <event2/http.h>
#include <event2/keyvalq_struct.h>
#include <stdio.h>
#include <stdlib.h>

static struct loop *loop;
static struct evhttp *server;
static struct http_client *client;
static int port;
static bool asked, done;
static char outcome[256];

static void on_request(struct evhttp_request *request, void *ctx)
{
    asked = true;
    if (strstr(evhttp_request_get_uri(request), "silent"))
        return;
    const char *note = evhttp_find_header(evhttp_request_get_input_headers(request), "Note");
    struct evbuffer *body = evhttp_request_get_input_buffer(request);
    evbuffer_add_printf(body, "+%s", note ? note : "none");
    evhttp_add_header(evhttp_request_get_output_headers(request), "Retry-After", "7");
    evhttp_send_reply(request, 429, "Later", body);
}

static void on_done(void *ctx, const struct http_response *response)
{
    (void)snprintf(outcome, sizeof outcome, "%d %d %s", response->status, (int)response->retry_after_ms,
                   response->error ? response->error : response->body.data);
    done = true;
}

static void set_up(void)
{
    setenv("no_proxy", "*", 1);
    loop = loop_new();
    server = evhttp_new(loop->base);
    evhttp_set_gencb(server, on_request, NULL);
    int fd = evhttp_bound_socket_get_fd(evhttp_bind_socket_with_handle(server, "127.0.0.1", 0));
    struct sockaddr_in address = {0};
    ck_assert_int_eq(getsockname(fd, (struct sockaddr *)&address, &(socklen_t){sizeof address}), 0);
    port = ntohs(address.sin_port);
    client = http_client_new(loop);
}

static void tear_down(void)
{
    http_client_free(client);
    evhttp_free(server);
    loop_free(loop);
}

static struct http_call *start(const char *scheme, const char *path, struct http_request request)
{
    char *url = xprintf("%s://127.0.0.1:%d/%s", scheme, port, path);
    request.url = url;
    request.on_done = on_done;
    asked = done = false;
    struct http_call *call = http_client_start(client, &request);
    free(url);
    ck_assert(!done);
    return call;
}

static const char *fetch(const char *scheme, const char *path, struct http_request request)
{
    start(scheme, path, request);
    ck_assert(loop_until(loop, &done, 60000));
    return outcome;
}

START_TEST(any_status_is_a_response)
{
    set_up();
    ck_assert_str_eq(fetch("http", "", (struct http_request){0}), "429 7000 +none");
    const char *const headers[] = {"Note: hi", NULL};
    ck_assert_str_eq(fetch("http", "", (struct http_request){.headers = headers, .body = SPAN("b")}),
                     "429 7000 b+hi");
    tear_down();
}
END_TEST

START_TEST(failures_name_the_cause_and_not_the_url)
{
    set_up();
    ck_assert_str_eq(fetch("http", "", (struct http_request){.max_bytes = 4}),
                     "0 0 the response is larger than the limit of 4 bytes");
    ck_assert_str_eq(fetch("http", "silent?key=k", (struct http_request){.timeout_ms = 50}),
                     "0 0 Timeout was reached");
    ck_assert_str_eq(fetch("ftp", "", (struct http_request){.timeout_ms = 2000}), "0 0 Unsupported protocol");
    tear_down();
}
END_TEST

START_TEST(a_cancelled_call_is_never_heard_of)
{
    set_up();
    struct http_call *call = start("http", "", (struct http_request){0});
    ck_assert(loop_until(loop, &asked, 60000));
    http_client_cancel(call);
    ck_assert(!loop_until(loop, &done, 100));
    start("http", "silent", (struct http_request){0});
    tear_down();
    ck_assert(!done);
}
END_TEST

UNIT_MAIN("http_client", any_status_is_a_response, failures_name_the_cause_and_not_the_url,
          a_cancelled_call_is_never_heard_of)
