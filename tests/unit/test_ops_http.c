/* The bound on replies that nobody reads. It takes a reply larger than the kernel's buffers, which no real
 * path gives. */
#include "base/memory.h"
#include "ops/http.h"
#include "unit/unit.h"

#include <event2/buffer.h>
#include <event2/util.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

enum { REPLY_BYTES = 32 << 20 };

static struct http_reply on_request(void *answered, const char *path, struct evbuffer *body)
{
    char *zeroes = xcalloc(1, REPLY_BYTES);
    evbuffer_add(body, zeroes, REPLY_BYTES);
    free(zeroes);
    *(bool *)answered = true;
    return (struct http_reply){200, "text/plain"};
}

static int ask(struct loop *loop, const struct http *http, bool *answered)
{
    struct span request = SPAN("GET / HTTP/1.1\r\n\r\n");
    struct sockaddr_storage address;
    int size = sizeof address;
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    ck_assert_int_ge(fd, 0);
    ck_assert_int_eq(evutil_parse_sockaddr_port(http_address(http), (struct sockaddr *)&address, &size), 0);
    ck_assert_int_eq(connect(fd, (struct sockaddr *)&address, (socklen_t)size), 0);
    ck_assert_int_eq(write(fd, request.data, request.size), request.size);
    *answered = false;
    ck_assert(loop_until(loop, answered, 5000));
    return fd;
}

static size_t read_to_end(struct loop *loop, int fd)
{
    static char buffer[1 << 20];
    const bool never = false;
    size_t total = 0;
    ssize_t size = 0;
    while ((size = recv(fd, buffer, sizeof buffer, MSG_DONTWAIT)) != 0) {
        if (size > 0)
            total += (size_t)size;
        else
            loop_until(loop, &never, 1);
    }
    close(fd);
    return total;
}

START_TEST(an_unread_reply_makes_way_for_the_next)
{
    struct error err;
    bool answered = false;
    struct loop *loop = loop_new();
    struct http *http = http_new(loop, "127.0.0.1:0", on_request, &answered, &err);
    ck_assert_ptr_nonnull(http);
    int first = ask(loop, http, &answered);
    int second = ask(loop, http, &answered);
    ck_assert_uint_gt(read_to_end(loop, second), REPLY_BYTES);
    ck_assert_uint_lt(read_to_end(loop, first), REPLY_BYTES);
    http_free(http);
    loop_free(loop);
}
END_TEST

UNIT_MAIN("ops_http", an_unread_reply_makes_way_for_the_next)
