#include "ops/admin.h"

#include "base/memory.h"
#include "base/unix_socket.h"
#include "config/config.h"
#include "ops/json_writer.h"

#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <event2/event.h>
#include <stdlib.h>

struct caller {
    struct admin *admin;
    struct bufferevent *stream;
    struct timer deadline;
    TAILQ_ENTRY(caller) link;
};

struct admin {
    struct loop *loop;
    struct unix_listener *listener;
    void (*answer)(void *ctx, struct span request, struct evbuffer *reply);
    void *ctx;
    TAILQ_HEAD(, caller) callers; /* oldest first */
    size_t caller_count;
};

char *admin_path(const char *state_dir)
{
    return xprintf("%s" CONFIG_ADMIN_SOCKET, state_dir);
}

void admin_write_error(struct evbuffer *reply, const char *text)
{
    struct json_writer *json = json_writer_new(reply);
    json_write_text(json, "error", text);
    json_writer_free(json);
}

static void hang_up(void *ctx)
{
    struct caller *caller = ctx;
    TAILQ_REMOVE(&caller->admin->callers, caller, link);
    caller->admin->caller_count--;
    timer_stop(&caller->deadline);
    bufferevent_free(caller->stream);
    free(caller);
}

static void on_sent(struct bufferevent *stream, void *ctx)
{
    hang_up(ctx);
}

static void on_closed(struct bufferevent *stream, short what, void *ctx)
{
    hang_up(ctx);
}

static void on_input(struct bufferevent *stream, void *ctx)
{
    struct caller *caller = ctx;
    struct evbuffer *input = bufferevent_get_input(stream);
    size_t size = 0;
    char *line = evbuffer_readln(input, &size, EVBUFFER_EOL_LF);
    if (!line && evbuffer_get_length(input) < ADMIN_MAX_REQUEST_BYTES)
        return;
    bufferevent_disable(stream, EV_READ);
    bufferevent_setcb(stream, NULL, on_sent, on_closed, caller);
    if (line)
        caller->admin->answer(caller->admin->ctx, (struct span){line, size}, bufferevent_get_output(stream));
    else
        admin_write_error(bufferevent_get_output(stream), "the request is too long; the limit is 8 KiB");
    free(line);
}

static void on_accept(void *ctx, int fd)
{
    struct admin *admin = ctx;
    if (admin->caller_count == ADMIN_MAX_CONNECTIONS)
        hang_up(TAILQ_FIRST(&admin->callers));
    struct caller *caller = xcalloc(1, sizeof *caller);
    caller->admin = admin;
    caller->stream = bufferevent_socket_new(admin->loop->base, fd, BEV_OPT_CLOSE_ON_FREE);
    bufferevent_setcb(caller->stream, on_input, NULL, on_closed, caller);
    bufferevent_setwatermark(caller->stream, EV_READ, 0, ADMIN_MAX_REQUEST_BYTES);
    bufferevent_enable(caller->stream, EV_READ);
    timer_init(&caller->deadline, &admin->loop->clock, hang_up, caller);
    timer_after(&caller->deadline, ADMIN_TIMEOUT_MS);
    TAILQ_INSERT_TAIL(&admin->callers, caller, link);
    admin->caller_count++;
}

struct admin *admin_new(struct loop *loop, const char *state_dir,
                        void (*answer)(void *ctx, struct span request, struct evbuffer *reply), void *ctx,
                        struct error *err)
{
    struct admin *admin = xmalloc(sizeof *admin);
    *admin = (struct admin){.loop = loop, .answer = answer, .ctx = ctx};
    TAILQ_INIT(&admin->callers);
    char *path = admin_path(state_dir);
    admin->listener = unix_listen(
        loop, &(struct unix_listener_setup){.path = path, .mode = 0600, .on_accept = on_accept, .ctx = admin},
        err);
    free(path);
    if (admin->listener)
        return admin;
    free(admin);
    return NULL;
}

void admin_free(struct admin *admin)
{
    if (!admin)
        return;
    struct caller *caller = NULL;
    struct caller *next = NULL;
    TAILQ_FOREACH_SAFE (caller, &admin->callers, link, next)
        hang_up(caller);
    unix_listener_free(admin->listener);
    free(admin);
}
