/* A stream against a scripted server on loopback, for replies that a real broker gives too rarely to test. */
#include "broker/open.h"
#include "broker/rocketmq/frame.h"
#include "unit/rocketmq_record.h"
#include "unit/unit.h"

#include "base/memory.h"

#include <arpa/inet.h>
#include <event2/event.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <unistd.h>

enum { MAX_PEERS = 8, MAX_PULLS = 64, PATIENCE_MS = 30000 };

struct peer {
    int fd;
    struct event *event;
    struct rmq_buffer in;
};

struct pull {
    int fd;
    uint32_t opaque;
    int64_t offset, count;
};

static struct {
    struct loop *loop;
    struct config config;
    char *address;
    struct broker *broker;
    struct stream *stream;
    struct peer listener, peers[MAX_PEERS];
    size_t peer_count;
    struct pull pulls[MAX_PULLS];
    size_t pull_count, most_pulls;
    struct task answer;
    unsigned seed;
    int64_t first, end; /* of the queue */
    bool erratic;       /* replies are short or busy at times, and messages are refused */
    bool holding;
    int64_t next, wanted, moved_to;
    bool done;
} world;

static void send_reply(int fd, struct rmq_frame *reply)
{
    reply->flags = RMQ_FLAG_REPLY;
    struct rmq_buffer bytes = rmq_frame_encode(reply, &world.config.broker);
    ck_assert_int_eq(write(fd, bytes.data, bytes.size), (ssize_t)bytes.size);
    rmq_buffer_clear(&bytes);
}

static bool by_chance(int one_in)
{
    return world.erratic && rand_r(&world.seed) % one_in == 0;
}

static void answer_pull(struct pull pull)
{
    struct rmq_frame reply = {.opaque = pull.opaque, .code = RMQ_OFFSET_MOVED};
    struct rmq_buffer body = {0};
    int64_t next = pull.offset < world.first ? world.first : world.end;
    if (pull.offset >= world.first && pull.offset <= world.end) {
        int64_t limit = by_chance(5) ? 1 + rand_r(&world.seed) % 31 : 32;
        for (next = pull.offset;
             next < world.end && next - pull.offset < limit && next - pull.offset < pull.count;)
            stored_record_put(&body, (struct stored_record){next++, SPAN("body")});
        reply.code = body.size ? RMQ_SUCCESS : RMQ_NOTHING_NEW;
    }
    reply.code = by_chance(200) ? RMQ_BUSY : reply.code;
    reply.body = rmq_buffer_span(&body);
    rmq_frame_add_int(&reply, "nextBeginOffset", next);
    rmq_frame_add_int(&reply, "maxOffset", world.end);
    send_reply(pull.fd, &reply);
    rmq_buffer_clear(&body);
}

/* In any order, as a broker's thread pool does. */
static void on_answer(void *ctx)
{
    world.most_pulls = world.pull_count > world.most_pulls ? world.pull_count : world.most_pulls;
    while (world.pull_count) {
        size_t chosen = (size_t)rand_r(&world.seed) % world.pull_count;
        answer_pull(world.pulls[chosen]);
        world.pulls[chosen] = world.pulls[--world.pull_count];
    }
}

static void serve(int fd, const struct rmq_frame *request)
{
    if (request->code == RMQ_ROUTE) {
        char *route = xprintf("{\"brokerDatas\":[{\"brokerAddrs\":{0:\"%s\"},\"brokerName\":\"a\"}],"
                              "\"queueDatas\":[{\"brokerName\":\"a\",\"perm\":6,\"readQueueNums\":1}]}",
                              world.address);
        send_reply(fd, &(struct rmq_frame){.opaque = request->opaque, .body = span_of(route)});
        free(route);
        return;
    }
    struct pull pull = {fd, request->opaque};
    int64_t hold_ms = 0;
    ck_assert(rmq_frame_int(request, "queueOffset", &pull.offset) &&
              rmq_frame_int(request, "maxMsgNums", &pull.count) &&
              rmq_frame_int(request, "suspendTimeoutMillis", &hold_ms));
    if (hold_ms && pull.offset == world.end) {
        /* The message that arrives just now does not wake the pull. */
        world.end += !world.holding && world.end < world.wanted;
        world.holding = true;
        return;
    }
    ck_assert_uint_lt(world.pull_count, MAX_PULLS);
    world.pulls[world.pull_count++] = pull;
    task_soon(&world.answer);
}

static void on_bytes(evutil_socket_t fd, short what, void *ctx)
{
    struct rmq_buffer *in = &((struct peer *)ctx)->in;
    ssize_t count = read(fd, rmq_buffer_reserve(in, 65536), 65536);
    ck_assert_int_gt(count, 0);
    struct rmq_cursor cursor = {{in->data, in->size + (size_t)count}};
    for (size_t size = 0; (size = rmq_frame_size(cursor.rest)) && size <= cursor.rest.size;) {
        struct rmq_frame request;
        ck_assert(rmq_frame_decode(rmq_take(&cursor, size), &request));
        serve(fd, &request);
    }
    memmove(in->data, cursor.rest.data, cursor.rest.size);
    in->size = cursor.rest.size;
}

static void watch(struct peer *peer, int fd, event_callback_fn on_readable)
{
    ck_assert_int_ge(fd, 0);
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    *peer = (struct peer){fd, event_new(world.loop->base, fd, EV_READ | EV_PERSIST, on_readable, peer)};
    event_add(peer->event, NULL);
}

static void on_client(evutil_socket_t fd, short what, void *ctx)
{
    ck_assert_uint_lt(world.peer_count, MAX_PEERS);
    watch(&world.peers[world.peer_count++], accept4(fd, NULL, NULL, SOCK_CLOEXEC), on_bytes);
}

static bool on_message(void *ctx, const struct message *message)
{
    ck_assert_int_eq(message->offset, world.next);
    bool taken = !by_chance(300);
    world.next += taken;
    return taken;
}

static void on_progress(void *ctx, int64_t next_offset, int64_t end_offset)
{
    ck_assert_int_eq(next_offset, world.next);
    world.broker->ops->set_room(world.stream, by_chance(10) ? 1 : 100000);
    world.done = next_offset == world.wanted;
}

static void on_moved(void *ctx, int64_t offset, const char *why)
{
    world.moved_to = offset;
    world.done = true;
    world.broker->ops->close_stream(world.stream);
}

static void on_trouble(void *ctx, enum broker_status status, const char *why)
{
    ck_assert_msg(world.erratic && strstr(why, "busy"), "%s", why);
}

static void close_peer(struct peer *peer)
{
    event_free(peer->event);
    close(peer->fd);
    rmq_buffer_clear(&peer->in);
}

/* Reads from world.next until world.wanted, or until the stream is moved. */
static void run(void)
{
    static const struct stream_events events = {on_message, on_progress, on_moved, on_trouble};
    world.loop = loop_new();
    task_init(&world.answer, &world.loop->clock, on_answer, NULL);
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    watch(&world.listener, socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0), on_client);
    int fd = world.listener.fd;
    ck_assert(bind(fd, (void *)&address, sizeof address) == 0 && listen(fd, MAX_PEERS) == 0 &&
              getsockname(fd, (void *)&address, &(socklen_t){sizeof address}) == 0);
    world.address = xprintf("127.0.0.1:%d", ntohs(address.sin_port));
    world.config.broker.address = (struct word_list){&world.address, 1};

    world.broker = rocketmq_open(&(struct broker_setup){world.loop, &world.config}, &(struct error){""});
    world.stream = world.broker->ops->open_stream(
        world.broker, &(struct stream_options){
                          .place = {"orders", "a/0"}, .offset = world.next, .group = "g", .events = &events});
    world.broker->ops->set_room(world.stream, 100000);
    world.done = false;
    ck_assert_msg(loop_until(world.loop, &world.done, PATIENCE_MS), "stuck at %ld", (long)world.next);

    world.broker->ops->free(world.broker);
    close_peer(&world.listener);
    while (world.peer_count)
        close_peer(&world.peers[--world.peer_count]);
    loop_free(world.loop);
    free(world.address);
}

START_TEST(a_backlog_is_read_with_several_pulls_in_flight)
{
    world.end = world.wanted = 5000;
    run();
    ck_assert_uint_ge(world.most_pulls, 4);
}
END_TEST

START_TEST(short_busy_and_shuffled_replies_and_refusals_lose_and_repeat_nothing)
{
    world.erratic = true;
    world.seed = 11;
    world.end = world.wanted = 40000;
    run();
    ck_assert_int_eq(world.next, 40000);
}
END_TEST

START_TEST(a_message_that_does_not_wake_the_held_pull_still_arrives)
{
    world.end = 3;
    world.wanted = 4;
    run();
    ck_assert(world.holding);
}
END_TEST

START_TEST(an_offset_outside_the_queue_is_reported_and_not_passed_over)
{
    world.first = 50;
    world.end = world.wanted = 60;
    run();
    ck_assert_int_eq(world.moved_to, 50);
    world.next = 70;
    run();
    ck_assert_int_eq(world.moved_to, 60);
}
END_TEST

UNIT_MAIN("rocketmq_stream", a_backlog_is_read_with_several_pulls_in_flight,
          short_busy_and_shuffled_replies_and_refusals_lose_and_repeat_nothing,
          a_message_that_does_not_wake_the_held_pull_still_arrives,
          an_offset_outside_the_queue_is_reported_and_not_passed_over)
